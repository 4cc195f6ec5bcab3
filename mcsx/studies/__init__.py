"""Runs, sweeps and their comparison."""
