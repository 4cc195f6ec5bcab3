"""Losses by row, whose mean is the objective."""

from typing import Literal

import numpy as np

from mcsx.labels import factorize
from mcsx.predictions import Predictions

Objective = Literal["accuracy", "balanced_accuracy", "log_loss"]
FLOOR = 1e-15


def balancing_weights(truth: np.ndarray) -> np.ndarray:
    """Row weights of mean one under which every class present weighs the same."""
    counts = np.bincount(truth)
    return len(truth) / (np.count_nonzero(counts) * counts[truth])


def surprise(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each row's log-loss, in bits."""
    return -np.log2(np.maximum(probabilities[np.arange(len(truth)), truth], FLOOR))


def row_weights(objective: Objective, truth: np.ndarray) -> np.ndarray:
    return balancing_weights(truth) if objective == "balanced_accuracy" else np.ones(len(truth))


def member_losses(p: Predictions, objective: Objective) -> np.ndarray:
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
