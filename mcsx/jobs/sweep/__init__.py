"""A run for each combination of options."""
