"""Seeds derived from named coordinates, so that no result depends on the order of the work."""

import hashlib


def derive_seed(seed: int, **coordinates: int | str) -> int:
    """A seed for one named piece of work, so that no result depends on the order of the pieces.

    Parameters
    ----------
    seed : int
        The seed that you were given.
    **coordinates : int or str
        What tells this piece from the others.

    Returns
    -------
    int
        31 bits, which every library accepts.

    Examples
    --------
    >>> toolkit.derive_seed(0, fold=1) == toolkit.derive_seed(0, fold=2)
    False
    """
    text = ",".join([str(seed), *(f"{name}={value}" for name, value in sorted(coordinates.items()))])
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=4).digest()) >> 1
