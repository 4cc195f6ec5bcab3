"""A gradient-boosted model as an ensemble: each stage's probabilities are the softmax of the scores that it adds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcsx.errors import McsxError
from mcsx.predictions.inputs import softmax_of

# Each gives a fitted model's added scores on some rows, or None for a model that it does not know.
READERS: list[Callable[[Any, Any], np.ndarray | None]] = []
# XGBoost adds in single precision.
_TOLERANCE = 1e-4


def _scikit_learn_s(model: Any, X: Any) -> np.ndarray | None:
    from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier

    if not isinstance(model, GradientBoostingClassifier | HistGradientBoostingClassifier):
        return None
    totals = np.stack([scores.reshape(len(scores), -1) for scores in model.staged_decision_function(X)], axis=1)
    # The exponential loss's scores are half the log-odds.
    return np.diff(totals, axis=1, prepend=0) * (2 if model.loss == "exponential" else 1)


def stage_probabilities(model: Any, X: Any) -> np.ndarray | None:
    """Rows × stages × the model's classes; None if it is no boosted model that mcsx or a plugin knows."""
    found = (scores for read in (_scikit_learn_s, *READERS) if (scores := read(model, X)) is not None)
    if (scores := next(found, None)) is None:
        return None
    scores = np.asarray(scores, dtype=float).reshape(*np.shape(scores)[:2], -1)
    if scores.shape[2] == 1:
        scores = np.concatenate([np.zeros_like(scores), scores], axis=2)
    whole = softmax_of(scores.sum(axis=1, keepdims=True))[:, 0]
    if not np.allclose(whole, model.predict_proba(X), rtol=0, atol=_TOLERANCE):
        raise McsxError(
            f"The stages of this {type(model).__name__} do not multiply to its probabilities: its objective or its "
            "kind of boosting is not a softmax of added scores. Give [model] to read it as one member."
        )
    return softmax_of(scores)
