"""Compute entropy and mutual information from counts, and the error bounds that follow from them."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from mcsx.errors import McsxError
from mcsx.predictions import Predictions


class ErrorBounds(NamedTuple):
    """Bounds on the error rate of the best possible combiner, as returned by `error_bounds`.

    Attributes
    ----------
    lower, upper : float
        The error rate of the best possible combiner lies between these two values.
    """

    lower: float
    upper: float


def fano(conditional_entropy: np.ndarray, n_classes: int) -> np.ndarray:
    """Return Fano's lower bound on the error rate, found by bisection.

    The bound is the smallest error e with h(e) + e·log₂(K − 1) ≥ H(Y | X), where h is the binary entropy and K is the
    number of classes.
    """
    low = np.zeros_like(conditional_entropy, dtype=float)
    high = low + 1 - 1 / n_classes
    for _ in range(52):
        e = (low + high) / 2
        enough = -e * np.log2(e / (n_classes - 1)) - (1 - e) * np.log2(1 - e) >= conditional_entropy
        low, high = np.where(enough, low, e), np.where(enough, e, high)
    # Near its maximum the function is flat, so bisection would lose half the digits. Use the exact value there.
    return np.where(conditional_entropy >= np.log2(n_classes), 1 - 1 / n_classes, low)


def hellman_raviv(conditional_entropy: np.ndarray, n_classes: int) -> np.ndarray:
    """Return Hellman and Raviv's upper bound on the best error rate: H(Y | X) / 2, capped at chance level."""
    return np.clip(conditional_entropy / 2, 0, 1 - 1 / n_classes)


def error_bounds(
    conditional_entropy: float, n_classes: int, form: Literal["tight", "printed"] = "tight"
) -> ErrorBounds:
    """Return a lower and an upper bound on the error rate of the best possible combiner.

    The lower bound is Fano's, and the upper bound is Hellman and Raviv's.

    Parameters
    ----------
    conditional_entropy : float
        H(Y | X): the uncertainty about the true label Y that remains once the members' answers X are known, in bits.
    n_classes : int
        The number of classes.
    form : {"tight", "printed"}, default "tight"
        The form of the lower bound. "tight" solves Fano's inequality. "printed" is the looser formula in equation 5 of
        Brown (2009), (H(Y | X) − 1) / log₂(n_classes), which is never above zero for two classes.

    Returns
    -------
    ErrorBounds
        The two bounds, as proportions of rows.

    Examples
    --------
    >>> [round(bound, 3) for bound in mcsx.error_bounds(0.4, n_classes=2)]
    [0.079, 0.2]
    """
    if n_classes < 2 or n_classes != int(n_classes):
        raise McsxError(f"n_classes must be a whole number of at least 2, not {n_classes}.")
    if not -1e-9 <= conditional_entropy <= np.log2(n_classes) + 1e-9:
        raise McsxError(
            f"With {n_classes} classes the conditional entropy must lie between 0 and "
            f"{np.log2(n_classes):.3f} bits, not {conditional_entropy}."
        )
    if form not in ("tight", "printed"):
        raise McsxError(f"form must be 'tight' or 'printed', not '{form}'.")
    bits = np.array(float(conditional_entropy))
    lower = fano(bits, n_classes) if form == "tight" else (bits - 1) / np.log2(n_classes)
    return ErrorBounds(float(lower), float(hellman_raviv(bits, n_classes)))


# The minimum mean number of rows per pattern (a distinct combination of the members' answers). With fewer, the
# information computed from raw counts is saturated: it reflects the small sample more than the members.
ROWS_PER_PATTERN = 10


class FixedPoint:
    """A lookup table of n·log₂n for every count n up to the number of rows, stored as scaled integers.

    If N rows are split into groups of sizes n₁, n₂, …, the entropy of the split is (nlogn[N] − Σ nlogn[nᵢ]) / `unit`.
    Integers keep sums exact. This matters because mcsx adds and subtracts very large multiples of entropies, and
    floating-point rounding errors would be larger than the result.
    """

    def __init__(self, n_rows: int) -> None:
        counts = np.arange(n_rows + 1.0)
        values = counts * np.log2(np.maximum(counts, 1))
        scale = 2 ** (60 - int(values[-1] + 1).bit_length())
        self.nlogn = np.round(values * scale).astype(np.int64)
        self.unit = n_rows * scale

    def total(self, counts: np.ndarray) -> int:
        return int(self.nlogn[counts].sum())

    def bits(self, difference: Any) -> Any:
        """Convert a difference between two results of `total` to a difference of entropies, in bits."""
        return difference / float(self.unit)


def entropy(counts: np.ndarray) -> float:
    """Return the entropy, in bits, of the distribution with these counts."""
    proportions = counts[counts > 0] / counts.sum()
    return float(-(proportions * np.log2(proportions)).sum()) + 0.0


def mutual_information(one: np.ndarray, other: np.ndarray) -> float:
    """Return the mutual information between two vectors of class codes, in bits, computed from raw counts."""
    one, other = one.astype(np.int64) + 1, other.astype(np.int64) + 1
    joint = np.unique(one * (other.max() + 1) + other, return_counts=True)[1]
    return max(0.0, entropy(np.bincount(one)) + entropy(np.bincount(other)) - entropy(joint))


def class_counts(p: Predictions) -> np.ndarray:
    return np.bincount(p.known_truth(), minlength=p.n_classes)


def bounds_of(counts: np.ndarray) -> np.ndarray:
    """Return the boundaries of consecutive segments with these lengths: [2, 3] gives [0, 2, 5]."""
    return np.concatenate([[0], np.cumsum(counts)])


@dataclass(frozen=True)
class JointByRound:
    """The information that the first m members together have about the true label, for each m.

    `bits` is I(X₁…Xₘ; Y), computed from raw counts (the plug-in estimate). `patterns` is the number of distinct
    combinations of those members' answers.
    """

    bits: np.ndarray
    patterns: np.ndarray
    n_rows: int

    @property
    def saturated(self) -> bool:
        """Whether there are too few rows per distinct combination of answers to trust `bits[-1]`."""
        return bool(self.patterns[-1] * ROWS_PER_PATTERN > self.n_rows)


def joint_by_round(p: Predictions) -> JointByRound:
    from mcsx.maths import kernels

    counts, fixed = class_counts(p), FixedPoint(p.n_rows)
    order = np.argsort(p.truth, kind="stable")
    overall, by_class = kernels.in_threads(
        lambda start: kernels.refine_in_turn(p.codes.T, order, start, p.n_classes, fixed.nlogn),
        [np.array([0, p.n_rows]), bounds_of(counts)],
        p.codes.size,
    )
    difference = by_class[0] - overall[0] + (fixed.nlogn[-1] - fixed.total(counts))
    return JointByRound(np.maximum(fixed.bits(difference), 0), overall[1], p.n_rows)
