"""Sweeps, which do one run for every combination of some options and then compare the results."""
