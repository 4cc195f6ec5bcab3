"""Measures of how members differ, and the error bounds that follow from them."""
