"""A recommendation and its fitted models, as one scikit-learn classifier."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from mcsx.errors import McsxError, listing
from mcsx.predictions import Predictions
from mcsx.predictions.estimators import members_of
from mcsx.predictions.labels import Vocabulary

if TYPE_CHECKING:
    from mcsx.auditing.recommendation import Recommendation


def kept_models(recommendation: "Recommendation", models: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(models, Mapping):
        raise McsxError(f"Give the fitted models in a dict, by the names {listing(recommendation.members)}.")
    if lacking := [name for name in recommendation.members if name not in models]:
        raise McsxError(f"The models lack {listing(lacking)}. They are named {listing(models)}.")
    return {name: models[name] for name in recommendation.members}


class RecommendedClassifier(ClassifierMixin, BaseEstimator):
    """What `Recommendation.to_classifier` returns. It is ready to predict; `fit` refits the models alone."""

    def __init__(self, recommendation: "Recommendation", models: dict[str, Any]) -> None:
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
        saved, asked = self.recommendation, members_of(getattr(self, "models_", self.models), X)
        asked = asked.in_terms_of(saved.classes, by_row=False)
        if slices is None and (column := saved.reading["slices"]) in getattr(X, "columns", ()):
            slices = X[column]
        given = {"names": asked.names, "features": asked.features, "slices": slices}
        if not saved.soft:
            return Predictions.from_labels(dict(enumerate(asked.labels)), None, classes=saved.classes, **given)
        if asked.probabilities is None:
            raise McsxError("The audit combined probabilities, so every kept model needs predict_proba and classes_.")
        vocabulary = Vocabulary(saved.classes)
        aligned = np.zeros((len(asked.labels[0]), len(asked.names), len(saved.classes)))
        for member, (classes, values) in enumerate(zip(asked.classes, asked.probabilities, strict=True)):
            aligned[:, member, vocabulary.encode(classes, f"The classes_ of '{asked.names[member]}'")] = values
        return Predictions.from_probabilities(aligned, None, saved.classes, **given)

    def predict(self, X: Any, slices: Any = None) -> np.ndarray:
        """A label for each row, by the tuned thresholds. `slices` is needed only if the weights differ by slice."""
        return self.recommendation.predict(self._predictions(X, slices))

    def predict_proba(self, X: Any, slices: Any = None) -> np.ndarray:
        """Rows × `classes_`."""
        return self.recommendation.predict_proba(self._predictions(X, slices))
