"""The decision rule that an audit or a consensus saves, and the code that applies it to new rows."""
