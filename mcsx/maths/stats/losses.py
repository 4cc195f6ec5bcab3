"""Losses and scores for predicted probabilities, and the standard error of a mean over rows."""

from collections.abc import Iterable, Iterator

import numpy as np

from mcsx.predictions.labels import factorize

# Probabilities are raised to at least this value before taking logarithms, so that the log-loss stays finite.
FLOOR = 1e-15


def balancing_weights(truth: np.ndarray, row_weights: np.ndarray | None = None) -> np.ndarray:
    """Return row weights, with mean one, that give every class in `truth` the same total weight.

    Parameters
    ----------
    truth : ndarray of shape (rows,)
        The index of each row's true class.
    row_weights : ndarray of shape (rows,), optional
        The weight of each row relative to the other rows of its class. By default, all rows have equal weight.

    Examples
    --------
    >>> toolkit.balancing_weights(np.array([0, 1, 1, 1])).round(2).tolist()
    [2.0, 0.67, 0.67, 0.67]
    """
    counts = np.bincount(truth, row_weights)
    balancing = len(truth) / (np.count_nonzero(counts) * np.where(counts > 0, counts, 1)[truth])
    return balancing if row_weights is None else balancing * row_weights


def log_losses(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return each row's log-loss in bits. Probabilities below 1e-15 are treated as 1e-15.

    Parameters
    ----------
    probabilities : ndarray of shape (rows, classes)
        The predicted probabilities. Each row sums to one.
    truth : ndarray of shape (rows,)
        The index of each row's true class.

    Examples
    --------
    >>> toolkit.log_losses(np.array([[0.25, 0.75]]), np.array([0])).tolist()
    [2.0]
    """
    return -np.log2(np.maximum(probabilities[np.arange(len(truth)), truth], FLOOR))


def brier_scores(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return each row's Brier score: the squared error of its probabilities, summed over the classes."""
    one_hot = np.equal.outer(truth, np.arange(probabilities.shape[1]))
    return ((probabilities - one_hot) ** 2).sum(axis=1)


def _ranked_counts(scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the total weight of the positive rows and of the negative rows at each distinct score, highest first."""
    # Round the scores, so that floating-point error does not break ties.
    _, rank = np.unique(-scores.round(14), return_inverse=True)
    return np.bincount(rank, weights * is_positive), np.bincount(rank, weights * ~is_positive)


def ranked_counts_by_class(
    probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray, classes: Iterable[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each class, the weighted counts from which its ROC or precision-recall curve is computed.

    The rows are grouped by their predicted probability of the class, highest first. Each group has two counts: the
    total weight of its rows that belong to the class, and of those that do not. A class is skipped if all rows or no
    rows belong to it.
    """
    for code in classes:
        positives, negatives = _ranked_counts(probabilities[:, code], truth == code, weights)
        if positives.any() and negatives.any():
            yield positives, negatives


def area_under_roc(probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the one-against-rest ROC AUC, averaged over the classes in `truth`.

    A positive and a negative row with equal probabilities count as half of a correctly ordered pair.
    """
    weights = np.ones(len(truth)) if weights is None else weights
    areas = [
        negatives @ (positives.cumsum() - positives / 2) / (positives.sum() * negatives.sum())
        for positives, negatives in ranked_counts_by_class(probabilities, truth, weights, np.unique(truth))
    ]
    return float(np.mean(areas)) if areas else np.nan


def average_precision(
    probabilities: np.ndarray, truth: np.ndarray, classes: Iterable[int], weights: np.ndarray | None = None
) -> float:
    """Return the area under the one-against-rest precision-recall curve, averaged over `classes`."""
    weights = np.ones(len(truth)) if weights is None else weights
    areas = []
    for positives, negatives in ranked_counts_by_class(probabilities, truth, weights, classes):
        precision = positives.cumsum() / np.maximum((positives + negatives).cumsum(), 1e-300)
        areas.append(positives @ precision / positives.sum())
    return float(np.mean(areas)) if areas else np.nan


def standard_error(values: np.ndarray, groups: np.ndarray | None = None) -> float:
    """Return the standard error of the mean of `values`, when rows of the same group may be correlated."""
    deviations = values - values.mean()
    if groups is not None:
        deviations = np.bincount(factorize(groups)[0], deviations)
    return float(np.sqrt((deviations**2).sum() * len(deviations) / max(1, len(deviations) - 1)) / len(values))


def margin_of_error(values: np.ndarray, groups: np.ndarray | None = None) -> float:
    """Return the half-width of the 95% confidence interval for the mean of `values`."""
    from scipy.special import stdtrit

    units = len(values) if groups is None else len(set(groups))
    return float(stdtrit(max(1, units - 1), 0.975)) * standard_error(values, groups)
