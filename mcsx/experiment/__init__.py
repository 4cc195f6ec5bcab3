"""A run: splits, fitting, measuring and gathering the trials."""
