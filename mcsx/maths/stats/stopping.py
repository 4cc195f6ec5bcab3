"""Decide when a vote of one model's samples may stop."""

from typing import Any

from scipy.special import betainc

DEFAULT_CONFIDENCE = 0.95


def lead_probability(first: Any, second: Any) -> Any:
    """Return the probability that the model gives the leading answer more often than the runner-up, from their votes.

    This is P(Beta(first + 1, second + 1) > ½), the Beta rule of Aggarwal et al. (2023).
    """
    return betainc(second + 1, first + 1, 0.5)


def may_stop(first: Any, second: Any, n_left: Any, confidence: float = DEFAULT_CONFIDENCE) -> Any:
    """Return whether the leader is probably the model's commonest answer, or `n_left` more samples cannot change it.

    A tie goes to the answer that reached that number of votes first, so drawing level does not overtake the leader.
    """
    is_likely = lead_probability(first, second) >= confidence
    # With a long lead the probability is rounded to 1, although it never gets there.
    return (is_likely & (confidence < 1)) | (first - second >= n_left)
