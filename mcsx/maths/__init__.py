"""Mathematics on arrays, with no I/O. Numba is loaded on first use, not on import."""
