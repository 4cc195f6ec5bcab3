"""The saved rule, and the ways to apply it to new rows."""
