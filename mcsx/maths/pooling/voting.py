"""Count votes, choose the winning class, and find how many members must vote before the winner cannot change."""

import numpy as np

from mcsx.errors import is_installed
from mcsx.predictions import Predictions

# A class is tied with the best class if their supports differ by less than this fraction. Sums of weights that should
# be equal can differ by rounding error.
TIE = 1e-12


def tied_for_best(support: np.ndarray) -> np.ndarray:
    """Mark the classes with the highest score in each row of `support`, ignoring differences from rounding error.

    Returns
    -------
    ndarray of bool, shape (rows, classes)
        At least one True in each row.

    Examples
    --------
    >>> toolkit.tied_for_best(np.array([[0.1 + 0.2, 0.3, 0.1]])).tolist()
    [[True, True, False]]
    """
    best = support.max(axis=1, keepdims=True)
    return support >= best - TIE * np.abs(np.where(np.isfinite(best), best, 0))


def winners(support: np.ndarray) -> np.ndarray:
    """Return the index of each row's highest class score in `support` (rows × classes). Ties go to the first.

    Examples
    --------
    >>> toolkit.winners(np.array([[1, 2], [3, 3]])).tolist()
    [1, 0]
    """
    return tied_for_best(support).argmax(axis=1)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of `logits` along the last axis.

    This function imports SciPy only when it is first called, so a plugin can import it without slowing down start-up.

    Examples
    --------
    >>> toolkit.softmax(np.log([1, 3])).round(2).tolist()
    [0.25, 0.75]
    """
    from scipy import special

    return special.softmax(logits, axis=-1)


def _row_blocks(p: Predictions) -> list[tuple[int, int]]:
    """Split the rows into (start, stop) blocks whose vote counts fit in the CPU cache."""
    step = max(256, 32_768 // p.n_classes)
    return [(first, min(first + step, p.n_rows)) for first in range(0, p.n_rows, step)]


def tally(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return the total weight of the members that voted for each class, on each row.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    weights : ndarray of shape (members,)
        The weight of each member's vote.

    Returns
    -------
    ndarray of shape (rows, classes)
        The weighted vote counts. A member that abstains on a row adds nothing to that row.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.tally(p, p.weights)[0].tolist()
    [2.0, 1.0]
    """
    weights = np.array(weights, dtype=float)
    votes = np.zeros((p.n_rows, p.n_classes))
    if not is_installed("numba"):
        rows, members = np.nonzero(p.answered)
        np.add.at(votes, (rows, p.codes[rows, members]), weights[members])
        return votes
    from mcsx.maths import kernels

    kernels.in_threads(lambda rows: kernels.tally_votes(p.codes.T, weights, *rows, votes), _row_blocks(p), p.codes.size)
    return votes


def staged_vote(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return the winner of the weighted vote of the first m members, for every m.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    weights : ndarray of shape (members,)
        The weight of each member's vote.

    Returns
    -------
    ndarray of shape (rows, members)
        The winning class codes. A tie goes to the first class.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.staged_vote(p, p.weights)[2].tolist()
    [1, 0, 1]
    """
    from mcsx.maths import kernels

    weights = np.array(weights, dtype=float)
    out = np.empty(p.codes.T.shape, p.codes.dtype)
    kernels.in_threads(
        lambda rows: kernels.stage_votes(p.codes.T, weights, p.n_classes, TIE, *rows, out),
        _row_blocks(p),
        p.codes.size,
    )
    return out.T


def members_asked(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return how many members must vote, on average, before the winner is certain, for each ensemble size m.

    Members are called in order, until the leading class is ahead by more than the weight of the remaining members.
    That is, the vote is decided once `lead + weight of the members called so far` exceeds the total weight of all m
    members. This expression never decreases and does not depend on m, so one pass gives the result for every m.
    """
    weight_cast = np.cumsum(weights)
    rows = np.arange(p.n_rows)
    # A tie goes to the first class, so each class starts very slightly behind the previous class.
    handicap = 1e-10 * weight_cast[-1]
    totals = np.tile(-handicap * np.arange(p.n_classes), (p.n_rows, 1))
    leader = np.zeros(p.n_rows, dtype=int)
    best, runner_up = totals[:, 0].copy(), totals[:, 1].copy()
    has_answer = np.zeros(p.n_rows, dtype=bool)
    asked = np.ones(p.n_members)
    for member, (codes, weight) in enumerate(zip(p.codes.T[:-1], weights, strict=False)):
        has_answer |= codes >= 0
        totals[rows, codes] += weight * (codes >= 0)
        votes = totals[rows, codes]
        is_for_leader = codes % p.n_classes == leader
        runner_up = np.where(is_for_leader, runner_up, np.maximum(runner_up, np.minimum(best, votes)))
        leader = np.where(votes > best, codes, leader)
        best = np.maximum(best, votes)
        # A row's vote is now decided in every round whose total weight is at most the row's value here.
        decided_up_to = np.sort(np.where(has_answer, best - runner_up + weight_cast[member], -np.inf))
        asked[member + 1 :] += np.searchsorted(decided_up_to, weight_cast[member + 1 :]) / p.n_rows
    return asked
