"""A recommendation and its fitted models, as one scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from mcsx.predictions import Predictions
from mcsx.recommendation.call_members import asked, kept_members
from mcsx.recommendation.rule import DecisionRule


class RecommendedClassifier(ClassifierMixin, BaseEstimator):
    """What `Recommendation.to_classifier` returns. It is ready to predict; `fit` refits the models alone."""

    def __init__(self, recommendation: DecisionRule, models: dict[str, Any]) -> None:
        self.recommendation = recommendation
        self.models = models

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.recommendation, {name: clone(model) for name, model in self.models.items()})

    @property
    def classes_(self) -> np.ndarray:
        return self.recommendation.classes

    def fit(self, X: Any, y: Any) -> Self:
        """Fit copies of the kept models. The combiner and the thresholds stay as the audit left them."""
        self.models_ = {name: clone(model).fit(X, y) for name, model in self.models.items()}
        return self

    def _predictions(self, X: Any, slices: Any) -> Predictions:
        models = kept_members(self.recommendation, getattr(self, "models_", self.models))
        return asked(self.recommendation, models, X, slices)

    def predict(self, X: Any, slices: Any = None) -> np.ndarray:
        """A label for each row, by the tuned thresholds. `slices` is needed only if the weights differ by slice."""
        return self.recommendation.predict(self._predictions(X, slices))

    def predict_proba(self, X: Any, slices: Any = None) -> np.ndarray:
        """Rows × `classes_`."""
        return self.recommendation.predict_proba(self._predictions(X, slices))
