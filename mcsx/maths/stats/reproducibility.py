"""Make results independent of the order of the work and of the number of threads."""

import hashlib
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from mcsx.predictions import Predictions


def derive_seed(seed: int, **coordinates: int | str) -> int:
    """Derive a separate random seed for one task, such as one fold or one member.

    When each task has its own seed, results do not depend on the order in which the tasks run.

    Parameters
    ----------
    seed : int
        The parent seed, such as the one passed to your component.
    **coordinates : int or str
        Names and values that identify the task, such as `fold=1`.

    Returns
    -------
    int
        A 31-bit seed, which is small enough for every library.

    Examples
    --------
    >>> toolkit.derive_seed(0, fold=1) == toolkit.derive_seed(0, fold=2)
    False
    """
    text = ",".join([str(seed), *(f"{name}={value}" for name, value in sorted(coordinates.items()))])
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=4).digest()) >> 1


def row_draws(p: Predictions, seed: int) -> np.ndarray:
    """Return a pseudo-random number in [0, 1) for each row. A row's number does not depend on the other rows.

    Parameters
    ----------
    p : Predictions
        The rows. Each number is a hash of the members' answers for the row, and of the row's id. If there are no ids,
        the row's features replace the id, or else its original position does.
    seed : int
        The random seed.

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
    # Hash a second time, because the way that pandas combines the columns' hashes leaves patterns in the result.
    hashes = pd.util.hash_array(pd.util.hash_pandas_object(table, index=False).to_numpy())
    return (hashes >> 11) / 2**53


def one_thread() -> AbstractContextManager[Any]:
    """Return a context manager that limits BLAS and OpenMP to one thread.

    Floating-point sums vary with the number of threads, and the models fitted here are too small to gain from more
    threads.
    """
    # SciPy bundles a separate BLAS library, which must be loaded before its threads can be limited.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)
