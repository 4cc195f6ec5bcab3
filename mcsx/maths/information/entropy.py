"""Compute entropy and mutual information from counts, and the error bounds that follow from them."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from mcsx.errors import McsxError
from mcsx.predictions import Predictions


class ErrorBounds(NamedTuple):
    """What `error_bounds` returns.

    Attributes
    ----------
    lower, upper : float
        The best combiner's error lies between them.
    """

    lower: float
    upper: float


def fano(conditional_entropy: np.ndarray, n_classes: int) -> np.ndarray:
    """The smallest error e with h(e) + e·log₂(K − 1) ≥ H(Y | X), by bisection."""
    low = np.zeros_like(conditional_entropy, dtype=float)
    high = low + 1 - 1 / n_classes
    for _ in range(52):
        e = (low + high) / 2
        enough = -e * np.log2(e / (n_classes - 1)) - (1 - e) * np.log2(1 - e) >= conditional_entropy
        low, high = np.where(enough, low, e), np.where(enough, e, high)
    # The curve is flat at its top, where rounding would cost half the digits.
    return np.where(conditional_entropy >= np.log2(n_classes), 1 - 1 / n_classes, low)


def hellman_raviv(conditional_entropy: np.ndarray, n_classes: int) -> np.ndarray:
    return np.clip(conditional_entropy / 2, 0, 1 - 1 / n_classes)


def error_bounds(
    conditional_entropy: float, n_classes: int, form: Literal["tight", "printed"] = "tight"
) -> ErrorBounds:
    """Fano's lower and Hellman and Raviv's upper bound on the best combiner's error.

    Parameters
    ----------
    conditional_entropy : float
        H(Y | X), in bits.
    n_classes : int
        The number of classes.
    form : {"tight", "printed"}, default "tight"
        "printed" gives the lower bound as Brown's eq. 5 prints it, which is vacuous for two classes.

    Returns
    -------
    ErrorBounds
        As shares of rows.

    Examples
    --------
    >>> [round(bound, 3) for bound in mcsx.error_bounds(0.4, n_classes=2)]
    [0.079, 0.2]
    """
    if n_classes < 2 or n_classes != int(n_classes):
        raise McsxError(f"n_classes must be a whole number of at least 2, not {n_classes}.")
    if not -1e-9 <= conditional_entropy <= np.log2(n_classes) + 1e-9:
        raise McsxError(
            f"With {n_classes} classes the conditional entropy lies between 0 and "
            f"{np.log2(n_classes):.3f} bits, not {conditional_entropy}."
        )
    if form not in ("tight", "printed"):
        raise McsxError(f"form must be 'tight' or 'printed', not '{form}'.")
    bits = np.array(float(conditional_entropy))
    lower = fano(bits, n_classes) if form == "tight" else (bits - 1) / np.log2(n_classes)
    return ErrorBounds(float(lower), float(hellman_raviv(bits, n_classes)))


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
    from mcsx.maths import kernels

    counts, fixed = class_counts(p), FixedPoint(p.n_rows)
    order = np.argsort(p.truth, kind="stable")
    whole, by_class = kernels.in_threads(
        lambda start: kernels.refine_in_turn(p.codes.T, order, start, p.n_classes, fixed.nlogn),
        [np.array([0, p.n_rows]), bounds_of(counts)],
        p.codes.size,
    )
    difference = by_class[0] - whole[0] + (fixed.nlogn[-1] - fixed.of(counts))
    return JointByRound(np.maximum(fixed.bits(difference), 0), whole[1], p.n_rows)
