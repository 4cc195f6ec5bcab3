"""Learners: how one member is fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx.components.base import Component
from mcsx.errors import McsxError


class Learner(Component):
    """Fits a model with `predict(X)`, which gives class codes, and perhaps `predict_proba(X)`, rows × all classes."""

    kind = "learner"

    @property
    def takes_weights(self) -> bool:
        return False

    @property
    def gives_probabilities(self) -> bool:
        return False

    def prepare(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> Any:
        """Work that every member fitted on these rows can share."""
        return X, y, n_classes

    def fit(self, prepared: Any, weights: np.ndarray | None, seed: int) -> Any:
        """`weights` is None unless `takes_weights`; a row of weight zero must have no effect."""
        raise NotImplementedError


class SklearnLearner(Learner):
    """A learner made from a scikit-learn classifier or pipeline. Implement `estimator`."""

    def estimator(self) -> Any:
        raise NotImplementedError

    @property
    def takes_weights(self) -> bool:
        return _weight_argument(self.estimator()) is not None

    @property
    def gives_probabilities(self) -> bool:
        return hasattr(self.estimator(), "predict_proba")

    def fit(self, prepared: Any, weights: np.ndarray | None, seed: int) -> Any:
        X, y, n_classes = prepared
        estimator = self.estimator()
        arguments = {}
        if weights is not None:
            used = weights > 0
            X, y, arguments = X[used], y[used], {str(_weight_argument(estimator)): weights[used]}
        # Some libraries insist on classes 0, 1, 2, … with none missing.
        seen, y = np.unique(y, return_inverse=True)
        if len(seen) == 1:
            from sklearn.dummy import DummyClassifier

            return _Aligned(DummyClassifier().fit(X, y), seen, n_classes)
        parameters = estimator.get_params()
        unset = [name for name, value in parameters.items() if name.endswith("random_state") and value is None]
        estimator.set_params(**dict.fromkeys(unset, seed))
        try:
            estimator.fit(X, y, **arguments)
            estimator.predict(X[:1])
        except (ValueError, TypeError) as error:
            raise McsxError(f"The learner '{self.name}' could not be fitted; check its options. {error}") from None
        return _Aligned(estimator, seen, n_classes)


def _weight_argument(estimator: Any) -> str | None:
    from sklearn.utils.validation import has_fit_parameter

    step, final = estimator.steps[-1] if hasattr(estimator, "steps") else (None, estimator)
    if not has_fit_parameter(final, "sample_weight"):
        return None
    return f"{step}__sample_weight" if step else "sample_weight"


@dataclass
class _Aligned:
    """An estimator that may have seen only some classes, answering in terms of all."""

    estimator: Any
    seen: np.ndarray
    n_classes: int

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.seen[np.ravel(self.estimator.predict(X)).astype(int)]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        aligned = np.zeros((len(X), self.n_classes))
        aligned[:, self.seen] = self.estimator.predict_proba(X)
        return aligned
