"""Decide when a vote of one model's samples may stop."""

from typing import Any

import numpy as np

from mcsx.predictions.labels import ABSTAIN
from mcsx.predictions.samples import count_drawn, running_votes

DEFAULT_CONFIDENCE = 0.95


def lead_probability(first: Any, second: Any) -> Any:
    """Return the probability that the model gives the leading answer more often than the runner-up, from their votes.

    This is P(Beta(first + 1, second + 1) > ½), the Beta rule of Aggarwal et al. (2023).
    """
    from scipy.special import betainc

    return betainc(second + 1, first + 1, 0.5)


def may_stop(first: Any, second: Any, n_left: Any, confidence: float = DEFAULT_CONFIDENCE) -> Any:
    """Return whether the leader is probably the model's commonest answer, or `n_left` more samples cannot change it.

    A tie goes to the answer that reached that number of votes first, so drawing level does not overtake the leader.
    """
    is_likely = lead_probability(first, second) >= confidence
    # With a long lead the probability is rounded to 1, although it never gets there.
    return (is_likely & (confidence < 1)) | (first - second >= n_left)


def replay_early_stopping(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Stop early on recorded rows × samples. Return each row's number drawn, its answer then, and its final answer."""
    n_recorded = count_drawn(samples)
    n_drawn, answers = np.zeros(len(samples), int), np.full(len(samples), ABSTAIN)
    is_drawing = n_recorded > 0
    for size, (leader, first, second) in enumerate(running_votes(samples), 1):
        rows = np.flatnonzero(is_drawing)
        n_drawn[rows], answers[rows] = size, leader[rows]
        is_drawing[rows] = ~may_stop(first[rows], second[rows], n_recorded[rows] - size)
    return n_drawn, answers, leader
