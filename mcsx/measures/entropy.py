"""Entropy from counts, and the plug-in joint information."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx.predictions import Predictions

# With fewer rows than this to a pattern of answers, the plug-in value mostly counts rows.
ROWS_PER_PATTERN = 10


class FixedPoint:
    """n·log₂n for every count up to the number of rows, scaled to integers.

    A partition's entropy is (that of one cell − the sum over its cells) / unit. The decomposition's
    binomial sums cancel by many orders of magnitude, and in integers they cancel exactly.
    """

    def __init__(self, n_rows: int) -> None:
        counts = np.arange(n_rows + 1.0)
        values = counts * np.log2(np.maximum(counts, 1))
        scale = 2 ** (60 - int(values[-1] + 1).bit_length())
        self.nlogn = np.round(values * scale).astype(np.int64)
        self.unit = n_rows * scale

    def of(self, counts: np.ndarray) -> int:
        return int(self.nlogn[counts].sum())

    def bits(self, difference: Any) -> Any:
        return difference / float(self.unit)


def entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log2(shares)).sum()) + 0.0


def mutual_information(one: np.ndarray, other: np.ndarray) -> float:
    """The plug-in value for two vectors of codes."""
    one, other = one.astype(np.int64) + 1, other.astype(np.int64) + 1
    joint = np.unique(one * (other.max() + 1) + other, return_counts=True)[1]
    return max(0.0, entropy(np.bincount(one)) + entropy(np.bincount(other)) - entropy(joint))


def class_counts(p: Predictions) -> np.ndarray:
    return np.bincount(p.known_truth(), minlength=p.n_classes)


def bounds_of(counts: np.ndarray) -> np.ndarray:
    """Where each run starts and ends, for runs of these lengths."""
    return np.concatenate([[0], np.cumsum(counts)])


@dataclass(frozen=True)
class JointByRound:
    """The plug-in I(X₁…Xₘ; Y) for each m, and the number of distinct patterns of answers."""

    bits: np.ndarray
    patterns: np.ndarray
    n_rows: int

    @property
    def saturated(self) -> bool:
        return bool(self.patterns[-1] * ROWS_PER_PATTERN > self.n_rows)


def joint_by_round(p: Predictions) -> JointByRound:
    from mcsx.measures import kernels

    counts, fixed = class_counts(p), FixedPoint(p.n_rows)
    order = np.argsort(p.truth, kind="stable")
    whole, by_class = kernels.in_threads(
        lambda start: kernels.refine_in_turn(p.codes.T, order, start, p.n_classes, fixed.nlogn),
        [np.array([0, p.n_rows]), bounds_of(counts)],
        p.codes.size,
    )
    difference = by_class[0] - whole[0] + (fixed.nlogn[-1] - fixed.of(counts))
    return JointByRound(np.maximum(fixed.bits(difference), 0), whole[1], p.n_rows)
