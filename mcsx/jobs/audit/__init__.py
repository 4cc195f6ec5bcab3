"""Choose which members to keep and how to combine them, by nested cross-validation."""
