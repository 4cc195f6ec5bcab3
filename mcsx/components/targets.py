"""What a generator may have a member fit, in place of the true labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcsx.components.learner import seeded, weight_argument
from mcsx.errors import McsxError
from mcsx.measures.voting import softmax


@dataclass
class ScoreModel:
    """A regressor for each class's score, or one for the log-odds of two."""

    regressors: list[Any]

    def scores(self, X: np.ndarray) -> np.ndarray:
        columns = np.column_stack([regressor.predict(X) for regressor in self.regressors])
        return columns if len(self.regressors) > 1 else columns[:, 0]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        scores = self.scores(X)
        return softmax(scores if scores.ndim == 2 else np.column_stack([np.zeros_like(scores), scores]))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class Targets:
    """At most one of `labels`, `scores` and `model`. With none, a member fits the true labels."""

    labels: np.ndarray | None = None
    scores: np.ndarray | None = None
    regressor: Any = None
    model: Any = None

    @classmethod
    def checked(cls, y: np.ndarray, n_classes: int, labels: Any, scores: Any, regressor: Any, model: Any) -> "Targets":
        """Arrays are copied, since a member is fitted later and a generator may write into them meanwhile."""
        if sum(given is not None for given in (labels, scores, model)) > 1:
            raise McsxError("Give a member one of labels=, scores= and model=, not several.")
        if regressor is not None and scores is None:
            raise McsxError("A member's regressor= fits its scores=. Give those too.")
        if labels is not None:
            labels = np.array(labels)
            if labels.shape != y.shape or not np.isin(labels, np.arange(n_classes)).all():
                raise McsxError(
                    f"A member's labels= must be a class code from 0 to {n_classes - 1} for each of the {len(y)} "
                    "training rows. For real numbers, give scores=."
                )
            labels = labels.astype(y.dtype)
        if scores is not None:
            scores = np.array(scores, dtype=float)
            shapes = [(len(y), n_classes), *[y.shape] * (n_classes == 2)]
            if not np.isfinite(scores).all():
                raise McsxError("A member's scores= hold NaN or infinity. Give finite numbers.")
            if scores.shape not in shapes:
                wanted = " or ".join(map(str, shapes))
                raise McsxError(f"A member's scores= must have the shape {wanted}, not {scores.shape}.")
        return cls(labels, scores, regressor, model)

    @property
    def values(self) -> np.ndarray | None:
        return self.scores if self.labels is None else self.labels

    def on_rows(self, rows: np.ndarray) -> "Targets":
        labels, scores = (None if values is None else values[rows] for values in (self.labels, self.scores))
        return replace(self, labels=labels, scores=scores)

    def regressed(self, X: np.ndarray, weights: np.ndarray | None, seed: int) -> ScoreModel:
        from sklearn.base import clone
        from sklearn.tree import DecisionTreeRegressor

        assert self.scores is not None
        columns = self.scores.reshape(len(X), -1)
        by_column = None if weights is None else np.broadcast_to(weights.reshape(len(X), -1), columns.shape)
        template = seeded(DecisionTreeRegressor(max_depth=3) if self.regressor is None else clone(self.regressor), seed)
        regressors = []
        for place, column in enumerate(columns.T):
            if by_column is None:
                regressors.append(clone(template).fit(X, column))
                continue
            if not (argument := weight_argument(template)):
                raise McsxError(f"{type(template).__name__} takes no row weights. Give another regressor, or none.")
            used = by_column[:, place] > 0
            regressors.append(clone(template).fit(X[used], column[used], **{argument: by_column[used, place]}))
        return ScoreModel(regressors)
