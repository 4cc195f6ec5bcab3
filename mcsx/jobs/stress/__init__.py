"""Stress tests, which find the conditions under which a combiner fails. They treat the combiner as a black box."""
