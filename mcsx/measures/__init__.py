"""Pure mathematics on arrays. Numba loads on first use, not on import."""
