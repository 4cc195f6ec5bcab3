"""One run: fit an ensemble in each trial, and measure it as members are added one by one."""
