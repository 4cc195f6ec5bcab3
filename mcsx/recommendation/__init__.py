"""The decision rule that `mcsx audit` or `mcsx consensus` saves, and the code that applies it to new rows."""
