"""Build the cross-validation folds that are used wherever mcsx holds rows out."""

import numpy as np

from mcsx.errors import McsxError, collecting_notes
from mcsx.predictions import Predictions
from mcsx.predictions.labels import factorize

# The indices of a fold's training rows and of its held-out rows.
Fold = tuple[np.ndarray, np.ndarray]
# If the user's data has more folds than this, they are merged into this many.
_MAX_GIVEN_FOLDS = 10


def folds_of(p: Predictions, n_folds: int, seed: int) -> list[Fold]:
    """Return cross-validation folds that suit the rows of `p`.

    If `p.times` varies, each fold trains on earlier rows and holds out later rows, so the earliest rows are never held
    out. Otherwise, if `p.folds` varies, those folds are used. Otherwise the folds are stratified by true class, and
    rows with the same value in `p.groups` stay together.

    Parameters
    ----------
    p : Predictions
        The predictions whose rows are split.
    n_folds : int
        The number of folds. It is ignored if the folds come from `p.folds`.
    seed : int
        The random seed for shuffling the rows.

    Returns
    -------
    list of (ndarray, ndarray)
        The indices of the training rows and of the held-out rows, for each fold.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels([[0], [1], [1]], [0, 1, 0], times=[2003, 2001, 2002])
    >>> [(past.tolist(), future.tolist()) for past, future in toolkit.folds_of(p, 2, seed=0)]
    [([1], [2]), ([1, 2], [0])]
    """
    if p.times is not None and len(np.unique(p.times)) > 1:
        return _forward_folds(p.times, n_folds)
    if p.folds is not None and len(set(p.folds)) > 1:
        return _folds_from_assignment(np.unique(p.folds, return_inverse=True)[1] % _MAX_GIVEN_FOLDS)
    several_groups = p.groups is not None and len(set(p.groups)) > 1
    return stratified_folds(strata(p), n_folds, seed, p.groups if several_groups else None)


def strata(p: Predictions) -> np.ndarray:
    """Return the codes to balance among folds: the true classes, or all zeros for open answers, which have none."""
    return np.zeros_like(p.known_truth()) if p.open else p.known_truth()


def _forward_folds(times: np.ndarray, n_folds: int) -> list[Fold]:
    """Split the rows into periods of about equal size, and hold out each period after training on the earlier ones.

    Rows with the same time stay in the same period.
    """
    sorted_times = np.sort(times)
    starts = sorted_times[np.arange(1, n_folds + 1) * len(times) // (n_folds + 1)]
    second_time = sorted_times[np.searchsorted(sorted_times, sorted_times[0], side="right")]
    period = np.searchsorted(np.unique(np.maximum(starts, second_time)), times, side="right")
    return [
        (np.flatnonzero(period < current), np.flatnonzero(period == current)) for current in range(1, period.max() + 1)
    ]


def _folds_from_assignment(assignment: np.ndarray) -> list[Fold]:
    return [(np.flatnonzero(assignment != fold), np.flatnonzero(assignment == fold)) for fold in np.unique(assignment)]


def stratified_folds(truth: np.ndarray, n_folds: int, seed: int, groups: np.ndarray | None = None) -> list[Fold]:
    """Return cross-validation folds that each have about the same class proportions.

    There are fewer than `n_folds` folds if there are too few rows or groups.

    Parameters
    ----------
    truth : ndarray of shape (rows,)
        The true class codes.
    n_folds : int
        The number of folds. A class may have fewer rows than this.
    seed : int
        The random seed for shuffling the rows.
    groups : array-like of shape (rows,), optional
        Each row's group. Rows of the same group stay in the same fold.

    Returns
    -------
    list of (ndarray, ndarray)
        The indices of the training rows and of the held-out rows, for each fold.

    Examples
    --------
    >>> [held_out.tolist() for _, held_out in toolkit.stratified_folds(np.array([0, 0, 1, 1]), 2, seed=0)]
    [[0, 2], [1, 3]]
    """
    rng = np.random.default_rng(seed)
    if groups is None:
        # Assigning each class's shuffled rows to the folds in rotation balances both the classes and the fold sizes.
        shuffled = rng.permutation(len(truth))
        assignment = np.empty(len(truth), dtype=int)
        by_class = shuffled[np.argsort(truth[shuffled], kind="stable")]
        assignment[by_class] = np.arange(len(truth)) % n_folds
    else:
        assignment = _assign_groups(truth, n_folds, rng, groups)
    if len(np.unique(assignment)) < 2:
        unit = "rows" if groups is None else "groups"
        raise McsxError(f"There are too few {unit} to hold any out for cross-validation. Give more {unit}.")
    return _folds_from_assignment(assignment)


def _assign_groups(truth: np.ndarray, n_folds: int, rng: np.random.Generator, groups: np.ndarray) -> np.ndarray:
    """Return each row's fold number, keeping every group in one fold and balancing the classes."""
    from sklearn.model_selection import StratifiedGroupKFold

    positions, distinct = factorize(groups)
    if positions.min() < 0:
        raise McsxError(f"Row {positions.argmin() + 1} has no group. Give every row a group.")
    assignment = np.zeros(len(truth), dtype=int)
    n_folds = min(n_folds, len(distinct), int(np.bincount(truth).max()))
    if n_folds > 1:
        splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=int(rng.integers(2**31)))
        # scikit-learn warns of a class with fewer rows than folds. That is allowed here, so the note is discarded.
        with collecting_notes():
            for fold, (_, held_out) in enumerate(splitter.split(truth, truth, positions)):
                assignment[held_out] = fold
    return assignment
