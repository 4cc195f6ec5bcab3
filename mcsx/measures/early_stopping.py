"""How soon a vote is settled."""

import numpy as np

from mcsx.predictions import Predictions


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
