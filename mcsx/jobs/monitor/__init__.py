"""`mcsx monitor`: compare new predictions with the baseline that is saved in a recommendation."""
