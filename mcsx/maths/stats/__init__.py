"""Folds, seeds, losses, intervals and significance tests."""
