"""One run: fit an ensemble in each trial, and measure it round by round."""
