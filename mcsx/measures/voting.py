"""Counting votes, and choosing among classes."""

import numpy as np

from mcsx.predictions import Predictions

# Supports this close, relative to the best, are tied: sums of weights differ by rounding alone.
TIE = 1e-12


def tied_for_best(support: np.ndarray) -> np.ndarray:
    """Rows × classes: True for each class with the row's highest support."""
    best = support.max(axis=1, keepdims=True)
    return support >= best - TIE * np.abs(np.where(np.isfinite(best), best, 0))


def winners(support: np.ndarray) -> np.ndarray:
    """Each row's best class; a tie goes to the first."""
    return tied_for_best(support).argmax(axis=1)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    values = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return values / values.sum(axis=-1, keepdims=True)


def _row_blocks(p: Predictions) -> list[tuple[int, int]]:
    """Blocks whose tallies stay in the processor's cache."""
    step = max(256, 32_768 // p.n_classes)
    return [(first, min(first + step, p.n_rows)) for first in range(0, p.n_rows, step)]


def tally(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Rows × classes: the weight of the members that voted for each class."""
    from mcsx.measures import kernels

    votes, weights = np.zeros((p.n_rows, p.n_classes)), np.array(weights, dtype=float)
    kernels.in_threads(lambda rows: kernels.tally_votes(p.codes.T, weights, *rows, votes), _row_blocks(p), p.codes.size)
    return votes


def staged_vote(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Rows × rounds: the vote's winner after each member."""
    from mcsx.measures import kernels

    out, weights = np.empty(p.codes.T.shape, p.codes.dtype), np.array(weights, dtype=float)
    kernels.in_threads(
        lambda rows: kernels.stage_votes(p.codes.T, weights, p.n_classes, TIE, *rows, out),
        _row_blocks(p),
        p.codes.size,
    )
    return out.T
