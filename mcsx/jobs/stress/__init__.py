"""Find where a combiner breaks. Everything here treats the combiner as a black box."""
