"""Folds, for every place that holds rows out."""

import numpy as np

from mcsx.errors import McsxError, collecting_notes
from mcsx.predictions import Predictions
from mcsx.predictions.labels import factorize

Fold = tuple[np.ndarray, np.ndarray]
# More given folds than this are held out several at a time.
_MOST_GIVEN_FOLDS = 10


def folds_of(p: Predictions, n_folds: int, seed: int) -> list[Fold]:
    """The folds that suit the rows: the past against the future, those given, or stratified ones.

    Parameters
    ----------
    p : Predictions
        Its `times` decide, else its `folds`, else its truth and `groups`. With times the earliest rows are in no
        held-out part.
    n_folds : int
        The number of folds, unless they are given.
    seed : int
        Decides the shuffle.

    Returns
    -------
    list of (ndarray, ndarray)
        The training rows and the held-out rows of each fold.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels([[0], [1], [1]], [0, 1, 0], times=[2003, 2001, 2002])
    >>> [(past.tolist(), future.tolist()) for past, future in toolkit.folds_of(p, 2, seed=0)]
    [([1], [2]), ([1, 2], [0])]
    """
    if p.times is not None and len(np.unique(p.times)) > 1:
        return _forward_folds(p.times, n_folds)
    if p.folds is not None and len(set(p.folds)) > 1:
        return _each_held_out(np.unique(p.folds, return_inverse=True)[1] % _MOST_GIVEN_FOLDS)
    several_groups = p.groups is not None and len(set(p.groups)) > 1
    return stratified_folds(p.known_truth(), n_folds, seed, p.groups if several_groups else None)


def _forward_folds(times: np.ndarray, n_folds: int) -> list[Fold]:
    """Periods of about equal size, each held out from those before it. Rows of one time stay together."""
    in_order = np.sort(times)
    starts = in_order[np.arange(1, n_folds + 1) * len(times) // (n_folds + 1)]
    second_time = in_order[np.searchsorted(in_order, in_order[0], side="right")]
    period = np.searchsorted(np.unique(np.maximum(starts, second_time)), times, side="right")
    return [(np.flatnonzero(period < now), np.flatnonzero(period == now)) for now in range(1, period.max() + 1)]


def _each_held_out(fold_of: np.ndarray) -> list[Fold]:
    return [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in np.unique(fold_of)]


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
    if len(np.unique(fold_of)) < 2:
        unit = "rows" if groups is None else "groups"
        raise McsxError(f"There are too few {unit} to hold any out. Give more {unit}.")
    return _each_held_out(fold_of)


def _group_folds(truth: np.ndarray, n_folds: int, rng: np.random.Generator, groups: np.ndarray) -> np.ndarray:
    from sklearn.model_selection import StratifiedGroupKFold

    positions, distinct = factorize(groups)
    if positions.min() < 0:
        raise McsxError(f"Row {positions.argmin() + 1} has no group. Give every row one.")
    fold_of = np.zeros(len(truth), dtype=int)
    n_folds = min(n_folds, len(distinct), int(np.bincount(truth).max()))
    if n_folds > 1:
        splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=int(rng.integers(2**31)))
        # scikit-learn warns of a class with fewer rows than folds. That is allowed here, so the note is discarded.
        with collecting_notes():
            for fold, (_, held_out) in enumerate(splitter.split(truth, truth, positions)):
                fold_of[held_out] = fold
    return fold_of
