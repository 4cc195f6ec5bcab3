"""Stratified folds, for every place that holds rows out."""

import warnings

import numpy as np

from mcsx.errors import McsxError
from mcsx.predictions.labels import factorize

Fold = tuple[np.ndarray, np.ndarray]


def stratified_folds(truth: np.ndarray, n_folds: int, seed: int, groups: np.ndarray | None = None) -> list[Fold]:
    """Folds with the classes in proportion; fewer where rows or groups run out.

    Parameters
    ----------
    truth : ndarray of shape (rows,)
        The true class codes.
    n_folds : int
        The number of folds. A class may have fewer rows than this.
    seed : int
        Decides the shuffle.
    groups : array-like of shape (rows,), optional
        Rows with equal values stay in one fold.

    Returns
    -------
    list of (ndarray, ndarray)
        The training rows and the held-out rows of each fold.

    Examples
    --------
    >>> [held_out.tolist() for _, held_out in toolkit.stratified_folds(np.array([0, 0, 1, 1]), 2, seed=0)]
    [[0, 2], [1, 3]]
    """
    rng = np.random.default_rng(seed)
    if groups is None:
        # Dealing each class's shuffled rows in turn balances both the classes and the folds' sizes.
        shuffled = rng.permutation(len(truth))
        fold_of = np.empty(len(truth), dtype=int)
        fold_of[shuffled[np.argsort(truth[shuffled], kind="stable")]] = np.arange(len(truth)) % n_folds
    else:
        fold_of = _group_folds(truth, n_folds, rng, groups)
    used = np.unique(fold_of)
    if len(used) < 2:
        unit = "rows" if groups is None else "groups"
        raise McsxError(f"There are too few {unit} to hold any out. Give more {unit}.")
    return [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in used]


def _group_folds(truth: np.ndarray, n_folds: int, rng: np.random.Generator, groups: np.ndarray) -> np.ndarray:
    from sklearn.model_selection import StratifiedGroupKFold

    positions, distinct = factorize(groups)
    if positions.min() < 0:
        raise McsxError(f"Row {positions.argmin() + 1} has no group. Give every row one.")
    fold_of = np.zeros(len(truth), dtype=int)
    n_folds = min(n_folds, len(distinct), int(np.bincount(truth).max()))
    if n_folds > 1:
        splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=int(rng.integers(2**31)))
        with warnings.catch_warnings(action="ignore"):
            for fold, (_, held_out) in enumerate(splitter.split(truth, truth, positions)):
                fold_of[held_out] = fold
    return fold_of
