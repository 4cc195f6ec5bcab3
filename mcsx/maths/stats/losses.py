"""Losses and scores of probabilities, and the error of a mean over rows."""

from collections.abc import Iterable, Iterator

import numpy as np

from mcsx.predictions.labels import factorize

FLOOR = 1e-15


def balancing_weights(truth: np.ndarray, row_weights: np.ndarray | None = None) -> np.ndarray:
    """Row weights of mean one under which every class present weighs the same.

    Parameters
    ----------
    truth : ndarray of shape (rows,)
        The true class codes.
    row_weights : ndarray of shape (rows,), optional
        How much each row counts within its class; by default one.

    Examples
    --------
    >>> toolkit.balancing_weights(np.array([0, 1, 1, 1])).round(2).tolist()
    [2.0, 0.67, 0.67, 0.67]
    """
    counts = np.bincount(truth, row_weights)
    balancing = len(truth) / (np.count_nonzero(counts) * np.where(counts > 0, counts, 1)[truth])
    return balancing if row_weights is None else balancing * row_weights


def log_losses(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each row's log-loss in bits, with probabilities floored at 1e-15.

    Parameters
    ----------
    probabilities : ndarray of shape (rows, classes)
        Each row sums to one.
    truth : ndarray of shape (rows,)
        The true class codes.

    Examples
    --------
    >>> toolkit.log_losses(np.array([[0.25, 0.75]]), np.array([0])).tolist()
    [2.0]
    """
    return -np.log2(np.maximum(probabilities[np.arange(len(truth)), truth], FLOOR))


def brier_scores(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each row's squared error, summed over the classes."""
    actual = np.equal.outer(truth, np.arange(probabilities.shape[1]))
    return ((probabilities - actual) ** 2).sum(axis=1)


def _ranked_counts(scores: np.ndarray, actual: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight of the positive and of the negative rows at each distinct score, the highest first."""
    # Rounding keeps rows that tie in exact arithmetic tied.
    _, level = np.unique(-scores.round(14), return_inverse=True)
    return np.bincount(level, weights * actual), np.bincount(level, weights * ~actual)


def ranked_counts_by_class(
    probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray, classes: Iterable[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of the classes that has rows both in it and outside it."""
    for code in classes:
        positives, negatives = _ranked_counts(probabilities[:, code], truth == code, weights)
        if positives.any() and negatives.any():
            yield positives, negatives


def area_under_roc(probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The mean over the classes present, each against the rest; a tie is half a win."""
    weights = np.ones(len(truth)) if weights is None else weights
    areas = [
        negatives @ (positives.cumsum() - positives / 2) / (positives.sum() * negatives.sum())
        for positives, negatives in ranked_counts_by_class(probabilities, truth, weights, np.unique(truth))
    ]
    return float(np.mean(areas)) if areas else np.nan


def standard_error(values: np.ndarray, groups: np.ndarray | None = None) -> float:
    """Of the mean over rows, where rows of one group need not be independent."""
    deviations = values - values.mean()
    if groups is not None:
        deviations = np.bincount(factorize(groups)[0], deviations)
    return float(np.sqrt((deviations**2).sum() * len(deviations) / max(1, len(deviations) - 1)) / len(values))


def margin_of_error(values: np.ndarray, groups: np.ndarray | None = None) -> float:
    """Half the 95% interval of the mean."""
    from scipy.special import stdtrit

    units = len(values) if groups is None else len(set(groups))
    return float(stdtrit(max(1, units - 1), 0.975)) * standard_error(values, groups)
