"""What a scikit-learn scorer takes for a model. It has a file of its own because it loads scikit-learn."""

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
