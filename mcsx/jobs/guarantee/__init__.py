"""Give the rule of an audit or a consensus a guarantee on its error or its recall."""
