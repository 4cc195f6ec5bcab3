"""Helpers for using scikit-learn's scorers as objectives.

Importing this module imports scikit-learn. It is the only module that uses the scorers' private attributes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class StoredPredictions(ClassifierMixin, BaseEstimator):
    """A classifier that ignores X and returns stored predictions, because a scorer needs an estimator to call."""

    def __init__(self, classes: np.ndarray, labels: np.ndarray, probabilities: np.ndarray) -> None:
        self.classes = self.classes_ = classes
        self.labels, self.probabilities = labels, probabilities

    def predict(self, X: Any) -> np.ndarray:
        return self.labels

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.probabilities


def reads_decisions(scorer: Any) -> bool:
    """Return whether the scorer calls `predict`, as opposed to `predict_proba` or `decision_function`."""
    return scorer._response_method == "predict"


def score_function(scorer: Any) -> Callable[..., float]:
    """Return the function that was passed to `make_scorer` to create the scorer."""
    return scorer._score_func
