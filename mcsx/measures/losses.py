"""Losses by row, whose mean is the objective."""

from typing import Literal

import numpy as np

from mcsx.predictions import Predictions
from mcsx.predictions.labels import factorize

Objective = Literal["accuracy", "balanced_accuracy", "log_loss"]
FLOOR = 1e-15


def balancing_weights(truth: np.ndarray) -> np.ndarray:
    """Row weights of mean one under which every class present weighs the same.

    Parameters
    ----------
    truth : ndarray of shape (rows,)
        The true class codes.

    Examples
    --------
    >>> toolkit.balancing_weights(np.array([0, 1, 1, 1])).round(2).tolist()
    [2.0, 0.67, 0.67, 0.67]
    """
    counts = np.bincount(truth)
    return len(truth) / (np.count_nonzero(counts) * counts[truth])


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


def area_under_roc(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The mean over the classes present, each against the rest, by Mann and Whitney's rank sum."""
    from scipy.stats import rankdata

    actual = np.equal.outer(truth, np.arange(probabilities.shape[1]))
    positives = actual.sum(axis=0)
    pairs = positives * (len(truth) - positives)
    # Rounding keeps rows that tie in exact arithmetic tied.
    ranks = rankdata(probabilities.round(14), axis=0)
    wins = (ranks * actual).sum(axis=0) - positives * (positives + 1) / 2
    return float(np.mean(wins[pairs > 0] / pairs[pairs > 0])) if pairs.any() else np.nan


def row_weights(objective: Objective, truth: np.ndarray) -> np.ndarray:
    """The weights under which the mean of the rows' losses is the objective.

    Parameters
    ----------
    objective : str
        accuracy, balanced_accuracy or log_loss.
    truth : ndarray of shape (rows,)
        The true class codes.

    Examples
    --------
    >>> toolkit.row_weights("accuracy", np.array([0, 1, 1])).tolist()
    [1.0, 1.0, 1.0]
    """
    return balancing_weights(truth) if objective == "balanced_accuracy" else np.ones(len(truth))


def member_losses(p: Predictions, objective: Objective) -> np.ndarray:
    """Each member's own loss.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    objective : str
        accuracy, balanced_accuracy or log_loss.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.member_losses(p, "accuracy").tolist()
    [0.0, 0.25, 0.25]
    """
    if objective == "log_loss" and p.probabilities is not None:
        return -np.log2(np.maximum(p.probabilities[np.arange(p.n_rows), :, p.truth], FLOOR)).mean(axis=0)
    return row_weights(objective, p.truth) @ ~p.correct / p.n_rows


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
