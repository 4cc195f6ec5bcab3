"""Fit members, predict on inner folds, then select and combine."""
