"""The audit: what to keep of given predictions, and how to combine it."""
