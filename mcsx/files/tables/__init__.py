"""The one reader for tables as people save them, for features and for predictions."""
