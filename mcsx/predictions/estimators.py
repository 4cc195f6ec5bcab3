"""Ask the members of a fitted scikit-learn ensemble for their predictions, by public API alone."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx.errors import McsxError


@dataclass
class MemberOutputs:
    names: list[str]
    labels: list[np.ndarray]
    classes: np.ndarray
    weights: np.ndarray | None
    # For each member, the classes that it saw and its probabilities for them.
    probabilities: list[tuple[np.ndarray, np.ndarray]] | None
    features: np.ndarray | None


def unwrapped(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The ensemble inside a search or a pipeline, and the features as it sees them."""
    from sklearn.pipeline import Pipeline

    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Pipeline):
        return estimator, X
    return unwrapped(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)


def members_of(estimator: Any, X: Any) -> MemberOutputs:
    from sklearn.exceptions import NotFittedError

    try:
        if isinstance(estimator, Mapping):
            return _ask([str(name) for name in estimator], list(estimator.values()), X)
        if isinstance(estimator, list | tuple):
            if estimator and all(isinstance(item, tuple) for item in estimator):
                return _ask([str(name) for name, _ in estimator], [model for _, model in estimator], X)
            return _ask(unique_names([type(model).__name__ for model in estimator]), list(estimator), X)
        return _ask_ensemble(estimator, X)
    except NotFittedError as error:
        raise McsxError(f"Fit the estimator first: {error}") from None


def _ask_ensemble(fitted: Any, X: Any) -> MemberOutputs:
    from sklearn import ensemble
    from sklearn.utils.validation import check_is_fitted

    named = (ensemble.VotingClassifier, ensemble.StackingClassifier)
    generated = (
        ensemble.BaggingClassifier,
        ensemble.RandomForestClassifier,
        ensemble.ExtraTreesClassifier,
        ensemble.AdaBoostClassifier,
    )
    if not isinstance(fitted, named + generated):
        raise McsxError(
            f"{type(fitted).__name__} is not an ensemble of classifiers. Give a fitted bagging, forest, "
            "AdaBoost, voting or stacking classifier, or a list of fitted classifiers."
        )
    check_is_fitted(fitted)
    models = list(fitted.estimators_)
    if isinstance(fitted, named):
        kept = [place for place, (_, model) in enumerate(fitted.estimators) if model != "drop"]
        weights = getattr(fitted, "weights", None)
        # A stack of prefitted models keeps their own labels; the others are fitted on indices.
        encoded = getattr(fitted, "cv", None) != "prefit"
        return _ask(
            [fitted.estimators[place][0] for place in kept],
            models,
            X,
            weights=None if weights is None else np.asarray(weights, dtype=float)[kept],
            decoding=fitted.classes_ if encoded else None,
        )
    names = [f"m{member + 1}" for member in range(len(models))]
    X = _plain_matrix(fitted, X)
    if isinstance(fitted, ensemble.AdaBoostClassifier):
        return _ask(names, models, X, weights=fitted.estimator_weights_[: len(models)])
    return _ask(names, models, X, decoding=fitted.classes_, columns=getattr(fitted, "estimators_features_", None))


def _plain_matrix(fitted: Any, X: Any) -> Any:
    """Generated members saw an array, so a DataFrame's columns must come in the order of the fit."""
    if hasattr(X, "columns") and hasattr(fitted, "feature_names_in_"):
        if missing := [name for name in fitted.feature_names_in_ if name not in X.columns]:
            raise McsxError(f"X lacks the column '{missing[0]}', which the ensemble was fitted on.")
        X = X[list(fitted.feature_names_in_)]
    X = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
    if X.ndim != 2 or X.shape[1] != fitted.n_features_in_:
        raise McsxError(f"X has shape {X.shape}, but the ensemble was fitted on {fitted.n_features_in_} columns.")
    return X


def _ask(
    names: list[str],
    models: list[Any],
    X: Any,
    *,
    weights: np.ndarray | None = None,
    decoding: np.ndarray | None = None,
    columns: list[np.ndarray] | None = None,
) -> MemberOutputs:
    def decode(values: Any) -> np.ndarray:
        return np.asarray(values) if decoding is None else decoding[np.asarray(values).astype(int)]

    if not models or not all(hasattr(model, "predict") for model in models):
        raise McsxError("Give one or more fitted classifiers, each with a predict method.")
    soft = all(hasattr(model, "predict_proba") and hasattr(model, "classes_") for model in models)
    labels, seen, probabilities = [], [], []
    for member, model in enumerate(models):
        view = X if columns is None else X[:, columns[member]]
        labels.append(decode(model.predict(view)))
        seen.append(decode(model.classes_) if hasattr(model, "classes_") else np.unique(labels[-1]))
        if soft:
            probabilities.append((seen[-1], model.predict_proba(view)))
    numeric = not hasattr(X, "tocsr") and np.asarray(X[:1]).dtype.kind in "biuf"
    return MemberOutputs(
        names,
        labels,
        np.concatenate([classes.astype(object) for classes in seen]),
        weights,
        probabilities if soft else None,
        np.asarray(X) if numeric else None,
    )


def unique_names(names: list[str]) -> list[str]:
    """Names for members, with the place added to those that repeat.

    Parameters
    ----------
    names : list of str
        One for each member.

    Examples
    --------
    >>> toolkit.unique_names(["knn", "tree", "knn"])
    ['knn_1', 'tree', 'knn_3']
    """
    counts = Counter(names)
    return [f"{name}_{place + 1}" if counts[name] > 1 else name for place, name in enumerate(names)]
