"""What conditional entropy says about the error of the best combiner."""

from typing import Literal, NamedTuple

import numpy as np

from mcsx.errors import McsxError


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
