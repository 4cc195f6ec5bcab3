"""Seeds derived from named coordinates, so that no result depends on the order of the work."""

import hashlib


def derive_seed(seed: int, **coordinates: int | str) -> int:
    """A 31-bit seed, which every library accepts."""
    text = ",".join([str(seed), *(f"{name}={value}" for name, value in sorted(coordinates.items()))])
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=4).digest()) >> 1
