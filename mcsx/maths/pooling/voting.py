"""Count votes, choose the winning class, and find how early a vote is settled."""

import numpy as np

from mcsx.predictions import Predictions

# Supports this close, relative to the best, are tied: sums of weights differ by rounding alone.
TIE = 1e-12


def tied_for_best(support: np.ndarray) -> np.ndarray:
    """Mark the classes that have a row's highest support, apart from rounding error.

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
    """Return each row's best class code, given rows × classes support. A tie goes to the first class.

    Examples
    --------
    >>> toolkit.winners(np.array([[1, 2], [3, 3]])).tolist()
    [1, 0]
    """
    return tied_for_best(support).argmax(axis=1)


def softmax(logits: np.ndarray) -> np.ndarray:
    """SciPy's softmax along the last axis. SciPy loads on first use, so a plugin may import this at its top.

    Examples
    --------
    >>> toolkit.softmax(np.log([1, 3])).round(2).tolist()
    [0.25, 0.75]
    """
    from scipy import special

    return special.softmax(logits, axis=-1)


def _row_blocks(p: Predictions) -> list[tuple[int, int]]:
    """Blocks whose tallies stay in the processor's cache."""
    step = max(256, 32_768 // p.n_classes)
    return [(first, min(first + step, p.n_rows)) for first in range(0, p.n_rows, step)]


def tally(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """The weight of the members that voted for each class.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    weights : ndarray of shape (members,)
        Each member's votes.

    Returns
    -------
    ndarray of shape (rows, classes)
        An abstention adds nothing.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.tally(p, p.weights)[0].tolist()
    [2.0, 1.0]
    """
    from mcsx.maths import kernels

    votes, weights = np.zeros((p.n_rows, p.n_classes)), np.array(weights, dtype=float)
    kernels.in_threads(lambda rows: kernels.tally_votes(p.codes.T, weights, *rows, votes), _row_blocks(p), p.codes.size)
    return votes


def staged_vote(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """The vote's winner after each member.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    weights : ndarray of shape (members,)
        Each member's votes.

    Returns
    -------
    ndarray of shape (rows, members)
        Class codes; a tie goes to the first.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.staged_vote(p, p.weights)[2].tolist()
    [1, 0, 1]
    """
    from mcsx.maths import kernels

    out, weights = np.empty(p.codes.T.shape, p.codes.dtype), np.array(weights, dtype=float)
    kernels.in_threads(
        lambda rows: kernels.stage_votes(p.codes.T, weights, p.n_classes, TIE, *rows, out),
        _row_blocks(p),
        p.codes.size,
    )
    return out.T


def members_asked(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """For each round m, the mean number of the first m members asked, in order, until the rest cannot change the vote.

    The vote is settled after member j once its lead exceeds the weight still to come, that is, once lead plus the
    weight cast exceeds the round's total. That sum never falls, so one pass serves every round.
    """
    cast, rows = np.cumsum(weights), np.arange(p.n_rows)
    # A tie goes to the first class, so each starts a hair behind the one before.
    hair = 1e-10 * cast[-1]
    tally = np.tile(-hair * np.arange(p.n_classes), (p.n_rows, 1))
    leader, first, second = np.zeros(p.n_rows, dtype=int), tally[:, 0].copy(), tally[:, 1].copy()
    asked, has_answer = np.ones(p.n_members), np.zeros(p.n_rows, dtype=bool)
    for member, (said, weight) in enumerate(zip(p.codes.T[:-1], weights, strict=False)):
        has_answer |= said >= 0
        tally[rows, said] += weight * (said >= 0)
        votes = tally[rows, said]
        second = np.where(said % p.n_classes == leader, second, np.maximum(second, np.minimum(first, votes)))
        leader = np.where(votes > first, said, leader)
        first = np.maximum(first, votes)
        settles_up_to = np.sort(np.where(has_answer, first - second + cast[member], -np.inf))
        asked[member + 1 :] += np.searchsorted(settles_up_to, cast[member + 1 :]) / p.n_rows
    return asked
