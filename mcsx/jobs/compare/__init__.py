"""Compare methods across data sets, with significance tests."""
