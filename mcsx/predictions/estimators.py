"""Get the predictions of a fitted ensemble's members or boosting stages, using public API only."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions.labels import Vocabulary, label_key
from mcsx.predictions.validation import softmax_of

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


@dataclass
class MemberOutputs:
    names: list[str]
    labels: list[np.ndarray]
    # For each member, the classes that it saw, and its probabilities for them.
    classes: list[np.ndarray]
    weights: np.ndarray | None
    probabilities: list[np.ndarray] | None
    features: np.ndarray | None
    stages: bool = False

    def in_terms_of(self, y: np.ndarray, by_row: bool = True) -> "MemberOutputs":
        """A member fitted to 0, 1, 2, … where `y` has other classes speaks of those, sorted as `LabelEncoder` does."""
        vocabulary = Vocabulary.of_target(y)
        true_classes = vocabulary.in_numpy_order
        labels, classes, decoded = list(self.labels), list(self.classes), []
        for member, own in enumerate(self.classes):
            are_places = [*map(label_key, own)] == list(range(len(true_classes)))
            if not are_places or [*map(label_key, own)] == [*map(label_key, true_classes)]:
                continue
            sorted_labels = true_classes[labels[member].astype(int)]
            if all(vocabulary.find(label) is not None for label in own):
                # Texts such as "10" sort before "2", so the codes are classes too, and the answers must tell.
                as_given = vocabulary.encode(labels[member], "A label") == vocabulary.encode(y, "y") if by_row else 1
                if own.dtype.kind not in "iuf" or np.mean(as_given) >= (np.mean(sorted_labels == y) if by_row else 0):
                    continue
            labels[member], classes[member] = sorted_labels, true_classes
            decoded.append(member)
        if decoded:
            if by_row:
                places = np.argsort(vocabulary.encode(true_classes, "y"))[vocabulary.encode(y, "y")]
                _check_order([self.labels[member].astype(int) for member in decoded], places, true_classes)
            names = listing((self.names[member] for member in decoded), 3)
            warn(f"The classes 0, 1, … of {names} are read as the true ones in sorted order: {listing(true_classes)}.")
        return replace(self, labels=labels, classes=classes)


def _check_order(said: list[np.ndarray], truth: np.ndarray, classes: np.ndarray) -> None:
    from scipy.optimize import linear_sum_assignment

    size = len(classes)
    counts = np.mean([np.bincount(codes * size + truth, minlength=size**2) for codes in said], axis=0).reshape(size, -1)
    best = linear_sum_assignment(counts, maximize=True)
    if counts[best].sum() - counts.trace() > 2 * np.sqrt(len(truth)):
        raise McsxError(
            f"The models were fitted to codes 0, 1, …, which seem to stand for {listing(classes[best[1]])}, not for "
            "the sorted classes. Give y in the codes that they were fitted to."
        )


def unwrapped(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The ensemble inside a search or a pipeline, and the features as it sees them."""
    from sklearn.frozen import FrozenEstimator
    from sklearn.pipeline import Pipeline

    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(estimator, FrozenEstimator):
        return unwrapped(estimator.estimator, X)
    if not isinstance(estimator, Pipeline):
        return estimator, X
    for name, step in estimator.steps[:-1]:
        # A sampler acts only while fitting.
        if step not in (None, "passthrough") and not hasattr(step, "fit_resample"):
            with _blaming(name):
                X = step.transform(_with_nan(X))
    return unwrapped(estimator.steps[-1][1], X)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    from sklearn.exceptions import NotFittedError

    try:
        yield
    except McsxError:
        raise
    except NotFittedError as error:
        raise McsxError(f"Fit the estimator first: {error}") from None
    except (ValueError, TypeError, KeyError) as error:
        raise McsxError(f"'{name}' cannot read X ({error}). Give the columns that it was fitted on.") from error


def _with_nan(X: Any) -> Any:
    """pandas' NA, which few models can read, as NaN."""
    if not hasattr(X, "select_dtypes") or not X.isna().to_numpy().any():
        return X
    plain = X.copy()
    for name, column in X.items():
        if column.hasnans and (column.dtype == object or column.dtype.kind in "biuf"):
            numeric = column.dtype != object
            plain[name] = column.astype(float) if numeric else column.where(column.notna(), np.nan).infer_objects()
    return plain


def members_of(estimator: Any, X: Any) -> MemberOutputs:
    from sklearn.exceptions import NotFittedError

    X = _with_nan(X)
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
    _check_is_no_booster(fitted)
    if not isinstance(fitted, named + generated):
        return _ask_stages(fitted, X)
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


def _ask_stages(fitted: Any, X: Any) -> MemberOutputs:
    with _blaming(type(fitted).__name__):
        probabilities = stage_probabilities(fitted, X)
    if probabilities is None:
        raise McsxError(
            f"{type(fitted).__name__} is not an ensemble of classifiers. Give a fitted bagging, forest, AdaBoost, "
            "gradient boosting, voting or stacking classifier, or a list of fitted classifiers. LightGBM's and "
            "XGBoost's need the package mcsx-boosters."
        )
    classes, by_stage = np.asarray(fitted.classes_), list(probabilities.transpose(1, 0, 2))
    names = [f"m{stage + 1}" for stage in range(len(by_stage))]
    labels = [classes[shares.argmax(axis=1)] for shares in by_stage]
    return MemberOutputs(names, labels, [classes] * len(names), None, by_stage, numbers_of(X), stages=True)


def bags_of(fitted: Any, X: Any, n_rows: int) -> np.ndarray:
    """Rows × members: True where a member was fitted on the row."""
    samples = getattr(fitted, "estimators_samples_", None)
    if samples is None:
        raise McsxError(f"in_bag=True needs a fitted forest or bagging classifier, not {type(fitted).__name__}.")
    draws_as_many = fitted.max_samples is None or (fitted.max_samples == 1 and isinstance(fitted.max_samples, float))
    reached = 1 + max(sample.max() for sample in samples)
    if reached > n_rows or (draws_as_many and reached < n_rows != len(samples[0])):
        raise McsxError(
            f"in_bag=True needs the rows that the ensemble was fitted on, in their order, but X has {n_rows:,} and "
            f"the ensemble saw about {max(reached, len(samples[0])):,}. For other rows, leave in_bag out."
        )
    if not _fills_the_leaves(fitted, X, np.unique(samples[0])):
        raise McsxError(
            "in_bag=True needs the rows that the ensemble was fitted on, in their order, and these are not."
        )
    return np.column_stack([np.bincount(sample, minlength=n_rows) > 0 for sample in samples])


def _fills_the_leaves(fitted: Any, X: Any, drawn: np.ndarray) -> bool:
    """A tree remembers how many rows reached each leaf. Other members cannot be checked."""
    first = fitted.estimators_[0]
    if not hasattr(first, "tree_") or first.tree_.n_node_samples[0] != len(drawn):
        return True
    columns = getattr(fitted, "estimators_features_", [slice(None)])[0]
    leaves, counts = np.unique(first.apply(_plain_matrix(fitted, _with_nan(X))[drawn][:, columns]), return_counts=True)
    return np.array_equal(counts, first.tree_.n_node_samples[leaves])


def numbers_of(X: Any) -> np.ndarray | None:
    is_numeric = not hasattr(X, "tocsr") and np.asarray(X[:1]).dtype.kind in "biuf"
    return np.asarray(X) if is_numeric else None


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
    if not models or not all(hasattr(model, "predict") for model in models):
        raise McsxError("Give one or more fitted classifiers, each with a predict method.")
    soft = all(hasattr(model, "predict_proba") and hasattr(model, "classes_") for model in models)
    labels, classes, probabilities = [], [], []
    for member, (name, model) in enumerate(zip(names, models, strict=True)):
        _check_is_no_booster(model)
        with _blaming(name):
            view = X if columns is None else X[:, columns[member]]
            said = np.asarray(model.predict(view))
            probabilities += [model.predict_proba(view)] if soft else []
        own = np.asarray(model.classes_) if hasattr(model, "classes_") else np.unique(said)
        if decoding is not None and _speaks_in_places(model, own, len(decoding)):
            said, own = decoding[said.astype(int)], decoding[own.astype(int)]
        labels.append(said)
        classes.append(own)
    return MemberOutputs(names, labels, classes, weights, probabilities if soft else None, numbers_of(X))


def _speaks_in_places(model: Any, own_classes: np.ndarray, n_classes: int) -> bool:
    """An ensemble fits its members to the classes' places, but a frozen one keeps the labels that it had."""
    from sklearn.frozen import FrozenEstimator

    is_frozen = isinstance(model.steps[-1][1] if hasattr(model, "steps") else model, FrozenEstimator)
    is_frozen = is_frozen or isinstance(model, FrozenEstimator)
    return not is_frozen and own_classes.dtype.kind in "iuf" and set(own_classes.tolist()) <= set(range(n_classes))


def _check_is_no_booster(model: Any) -> None:
    if type(model).__name__ == "Booster":
        raise McsxError(
            "A native Booster knows no classes. Use the library's scikit-learn classifier, or give what the booster "
            "predicts to Predictions.from_probabilities."
        )


def unique_names(names: list[str]) -> list[str]:
    """Make a list of member names unique, by adding the position (counted from 1) to each name that repeats.

    Examples
    --------
    >>> toolkit.unique_names(["knn", "tree", "knn"])
    ['knn_1', 'tree', 'knn_3']
    """
    counts = Counter(names)
    return [f"{name}_{place + 1}" if counts[name] > 1 else name for place, name in enumerate(names)]
