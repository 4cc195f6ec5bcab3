"""Make results independent of the order of the work and of the number of threads."""

import hashlib
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from mcsx.predictions import Predictions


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


def row_draws(p: Predictions, seed: int) -> np.ndarray:
    """A number in [0, 1) for each row, which is the same whatever other rows come with it.

    Parameters
    ----------
    p : Predictions
        A row is told from the others by its answers, and by its id, else its features, else its place.
    seed : int
        Decides the draws.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels([[0, 1]] * 4, [0, 1, 1, 0])
    >>> bool(toolkit.row_draws(p.take_rows([2]), seed=0)[0] == toolkit.row_draws(p, seed=0)[2])
    True
    """
    import pandas as pd

    identity = next(given for given in (p.ids, p.features, p.places, np.arange(p.n_rows)) if given is not None)
    parts = [np.full(p.n_rows, derive_seed(seed)), identity, p.codes]
    if p.probabilities is not None:
        parts.append(p.probabilities.max(axis=2))
    table = pd.concat([pd.DataFrame(part) for part in parts], axis=1, ignore_index=True)
    # Mixed once more, since pandas joins the columns' hashes by a rule that leaves patterns.
    hashes = pd.util.hash_array(pd.util.hash_pandas_object(table, index=False).to_numpy())
    return (hashes >> 11) / 2**53


def one_thread() -> AbstractContextManager[Any]:
    """Their sums vary with the count, and these models are too small for threads to pay."""
    # SciPy has a BLAS of its own, which can be limited only once it is loaded.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)
