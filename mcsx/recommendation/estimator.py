"""A scikit-learn classifier made from fitted models and the combiner that an audit recommends for them."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from mcsx.recommendation.call_members import call_members, kept_members
from mcsx.recommendation.fallbacks import Routing
from mcsx.recommendation.rule import DecisionRule
from mcsx.recommendation.serving import decision_frame


class RecommendedClassifier(ClassifierMixin, BaseEstimator):
    """The classifier that `Recommendation.to_classifier` returns. It can predict without a call to `fit`."""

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
        """Fit clones of the models that the audit kept. The combiner and the decision thresholds are not refitted."""
        self.models_ = {name: clone(model).fit(X, y) for name, model in self.models.items()}
        return self

    def _call_models(self, X: Any, slices: Any) -> Routing:
        models = kept_members(self.recommendation, getattr(self, "models_", self.models))
        return call_members(self.recommendation, models, X, slices).route()

    def predict(self, X: Any, slices: Any = None) -> np.ndarray:
        """Predict a label for each row, using the tuned decision thresholds if there are any.

        `slices` gives each row's slice (its subgroup, such as its language). It is needed only if the members are
        weighted differently in each slice. Under a guarantee, a deferred row causes a warning: use `predict_frame`.
        """
        return self.recommendation._labels(self._call_models(X, slices))

    def predict_proba(self, X: Any, slices: Any = None) -> np.ndarray:
        """Predict class probabilities, with a row for each row of X and a column for each class in `classes_`."""
        return self.recommendation._class_probabilities(self._call_models(X, slices))

    def predict_frame(self, X: Any) -> Any:
        """Call the models once, and return all that a server's caller must know about each row of X.

        A model that `mcsx.log_model` logged returns this table.

        Returns
        -------
        DataFrame
            The columns "prediction", "deferred" (True if a person must decide the row), "degraded" (True if a model
            failed on the row), and "probability:LABEL" for each class, or "confidence" for open answers.
        """
        rule, routing = self.recommendation, self._call_models(X, slices=None)
        decisions = routing.decide(rule.gains)
        marks = {"deferred": ~rule._accepts(routing, decisions), "degraded": routing.degraded}
        if rule.open:
            marks["confidence"] = routing.probabilities()[np.arange(len(decisions)), decisions]
        probabilities = np.zeros((len(decisions), 0)) if rule.open else routing.probabilities()
        return decision_frame(X, routing.p.decode(decisions), probabilities, rule.classes, **marks)
