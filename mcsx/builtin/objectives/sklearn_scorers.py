"""Adapt scikit-learn's scorers. This module loads scikit-learn, and holds mcsx's only use of its private names."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class Replay(ClassifierMixin, BaseEstimator):
    """Gives the answers that it was handed, whatever it is asked."""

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
    """Return the function that `make_scorer` was given."""
    return scorer._score_func
