"""Where a combiner breaks. Everything here treats it as a black box."""
