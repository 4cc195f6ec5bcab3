"""The audit, which uses nested cross-validation to choose the members to keep and the way to combine them."""
