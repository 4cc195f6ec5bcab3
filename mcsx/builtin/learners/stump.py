"""A decision stump that sorts each feature once, however many members are fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx.components import Learner


@dataclass
class Split:
    feature: int
    threshold: float
    shares: np.ndarray

    def _side(self, X: np.ndarray) -> np.ndarray:
        # Values in single precision against a threshold in double, as in scikit-learn.
        return (X[:, self.feature].astype(np.float32) > np.float64(self.threshold)).view(np.uint8)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.shares.argmax(axis=1).take(self._side(X))

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.shares.take(self._side(X), axis=0)


@dataclass
class Stump(Learner):
    """One Gini split: scikit-learn's tree of depth 1, but for exact ties, and much faster."""

    name = "stump"
    takes_weights = True
    gives_probabilities = True

    def prepare(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> Any:
        values = np.ascontiguousarray(X.T, dtype=np.float32)
        order = np.argsort(values, axis=1)
        return (
            np.take_along_axis(values, order, axis=1),
            order.astype(np.uint32),
            y.astype(np.uint16),
            n_classes,
        )

    def fit(self, prepared: Any, weights: np.ndarray | None, seed: int) -> Split:
        from mcsx.measures.kernels import best_split

        values, order, truth, n_classes = prepared
        return Split(*best_split(values, order, truth, np.ones(len(truth)) if weights is None else weights, n_classes))
