"""Get the predictions of a fitted ensemble's members or boosting stages, using only the estimator's public API."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions.labels import Vocabulary, as_vector, label_key
from mcsx.predictions.validation import softmax_of

# Functions through which plugins support more boosting libraries. Each takes a fitted model and features, and returns
# the scores that each stage adds, or None if it does not recognise the model.
STAGE_SCORE_READERS: list[Callable[[Any, Any], np.ndarray | None]] = []
# How far the probabilities rebuilt from the stages may differ from the model's. XGBoost sums in single precision.
_TOLERANCE = 1e-4


def _sklearn_stage_scores(model: Any, X: Any) -> np.ndarray | None:
    """Return the scores that each stage of a scikit-learn gradient boosting model adds, or None for other models."""
    from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier

    if not isinstance(model, GradientBoostingClassifier | HistGradientBoostingClassifier):
        return None
    totals = np.stack([scores.reshape(len(scores), -1) for scores in model.staged_decision_function(X)], axis=1)
    scores = np.diff(totals, axis=1, prepend=0)
    # With the exponential loss, the model's scores are half the log-odds.
    return 2 * scores if model.loss == "exponential" else scores


def stage_probabilities(model: Any, X: Any) -> np.ndarray | None:
    """Return the softmax of the scores that each boosting stage (iteration) adds, as rows × stages × classes.

    Returns None if neither mcsx nor a plugin recognises the model.
    """
    for read_scores in (_sklearn_stage_scores, *STAGE_SCORE_READERS):
        scores = read_scores(model, X)
        if scores is not None:
            break
    if scores is None:
        return None
    scores = np.asarray(scores, dtype=float).reshape(*np.shape(scores)[:2], -1)
    if scores.shape[2] == 1:
        scores = np.concatenate([np.zeros_like(scores), scores], axis=2)
    rebuilt = softmax_of(scores.sum(axis=1, keepdims=True))[:, 0]
    if not np.allclose(rebuilt, model.predict_proba(X), rtol=0, atol=_TOLERANCE):
        raise McsxError(
            f"This {type(model).__name__} cannot be split into stages (one member per boosting iteration). mcsx needs "
            "predict_proba to equal the softmax of the sum of the stages' scores, which is not true for this "
            "objective or type of boosting. To treat the whole model as one member, pass it in a list: [model]."
        )
    return softmax_of(scores)


@dataclass
class MemberOutputs:
    """The raw predictions of fitted models, before labels become class indices. Each list has an entry per model."""

    names: list[str]
    labels: list[np.ndarray]
    # The classes that each member was fitted on. The columns of its probabilities follow this order.
    classes: list[np.ndarray]
    weights: np.ndarray | None
    probabilities: list[np.ndarray] | None
    features: np.ndarray | None
    stages: bool = False

    def in_terms_of(self, y: np.ndarray, by_row: bool = True) -> "MemberOutputs":
        """Translate the answers of members that were fitted on the codes 0, 1, 2, … into the classes of `y`.

        The codes are taken to be the classes in sorted order, as `LabelEncoder` assigns them. `y` holds each row's true
        label if `by_row` is True, and otherwise only lists the classes.
        """
        vocabulary = Vocabulary.of_target(y)
        true_classes = vocabulary.in_numpy_order
        true_keys = [label_key(label) for label in true_classes]
        labels, classes = list(self.labels), list(self.classes)
        decoded_members = []
        for member, member_classes in enumerate(self.classes):
            member_keys = [label_key(label) for label in member_classes]
            if member_keys != list(range(len(true_classes))) or member_keys == true_keys:
                continue
            decoded = true_classes[labels[member].astype(int)]
            if all(vocabulary.find(label) is not None for label in member_classes):
                # The classes are numbers stored as strings, where "10" sorts before "2". The member's answers could be
                # codes or classes, so decode them only if the true labels show that this is more accurate.
                if not by_row or member_classes.dtype.kind not in "iuf":
                    continue
                correct_as_given = vocabulary.encode(labels[member], "A label") == vocabulary.encode(y, "y")
                if np.mean(correct_as_given) >= np.mean(decoded == y):
                    continue
            labels[member], classes[member] = decoded, true_classes
            decoded_members.append(member)
        if decoded_members:
            if by_row:
                truth = np.argsort(vocabulary.encode(true_classes, "y"))[vocabulary.encode(y, "y")]
                answers = [self.labels[member].astype(int) for member in decoded_members]
                _check_class_order(answers, truth, true_classes)
            names = listing((self.names[member] for member in decoded_members), 3)
            warn(
                f"The predictions of {names} are the codes 0, 1, …, not class labels. mcsx assumes that they stand for "
                f"the classes in sorted order: {listing(true_classes)}."
            )
        return replace(self, labels=labels, classes=classes)


def _check_class_order(answers: list[np.ndarray], truth: np.ndarray, classes: np.ndarray) -> None:
    """Raise an error if the predicted integers 0, 1, … do not seem to stand for the classes in sorted order.

    The error is raised if another mapping from integers to classes makes the members much more accurate.
    """
    from scipy.optimize import linear_sum_assignment

    size = len(classes)
    confusions = [np.bincount(codes * size + truth, minlength=size**2) for codes in answers]
    counts = np.mean(confusions, axis=0).reshape(size, size)
    best = linear_sum_assignment(counts, maximize=True)
    if counts[best].sum() - counts.trace() > 2 * np.sqrt(len(truth)):
        raise McsxError(
            "The models predict the codes 0, 1, …, which mcsx reads as the classes in sorted order. But judging by y, "
            f"the codes stand for {listing(classes[best[1]])}. Encode y with the codes that the models were fitted on."
        )


def unwrap_estimator(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Return the ensemble inside a parameter search or a pipeline, and `X` after the pipeline's transformers."""
    from sklearn.frozen import FrozenEstimator
    from sklearn.pipeline import Pipeline

    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(estimator, FrozenEstimator):
        return unwrap_estimator(estimator.estimator, X)
    X = _align_features(estimator, X, type(estimator).__name__)
    if not isinstance(estimator, Pipeline):
        return estimator, X
    for name, step in estimator.steps[:-1]:
        # Resampling steps are skipped, because they apply only during fitting.
        if step not in (None, "passthrough") and not hasattr(step, "fit_resample"):
            with _explaining_errors(name):
                X = step.transform(na_to_nan(X))
    return unwrap_estimator(estimator.steps[-1][1], X)


def _column_names(X: Any) -> list[Any]:
    """Return the names of a data frame's columns, or an empty list for an array."""
    if hasattr(X, "iloc") and X.ndim == 2:
        return np.asarray(X.columns).tolist()  # This is far faster than iterating over a pandas index.
    return list(getattr(X, "column_names", getattr(X, "columns", ())))


def _fitted_columns(model: Any, X: Any) -> dict[str, Any]:
    """Map each feature name that `model` was fitted on, in order, to the column of `X` with that name, or to None.

    The result is empty if either the model or `X` has no names, so that the columns must be matched by position.
    """
    if steps := [step for _, step in getattr(model, "steps", ()) if step not in (None, "passthrough")]:
        return _fitted_columns(steps[0], X)
    names = list(getattr(model, "feature_names_in_", ()))
    columns = _column_names(X)
    # LightGBM replaces the spaces in a name with underscores. Some versions also invent names for an array's columns.
    by_name = {str(column).replace(" ", "_"): column for column in columns} | {str(c): c for c in columns}
    has_no_names = columns == list(range(len(columns))) or names == [f"Column_{index}" for index in range(len(names))]
    if has_no_names and by_name.keys().isdisjoint(names):
        return {}
    return {name: by_name.get(name) for name in names}


def _align_features(model: Any, X: Any, name: str) -> Any:
    """Return the columns of the data frame `X` that `model` was fitted on, in the order that it was fitted on.

    Some models, such as LightGBM's, record their features' names but read a data frame by position.
    """
    if list(getattr(model, "feature_names_in_", ())) == _column_names(X):
        return X
    fitted = _fitted_columns(model, X)
    columns = list(fitted.values())
    if missing := [feature for feature, column in fitted.items() if column is None]:
        # A pipeline may not need every column. A model that does will itself reject the wrong number of columns.
        if len(columns) != len(_column_names(X)):
            return X
        raise McsxError(
            f"X lacks the column '{missing[0]}', which '{name}' was fitted on. Give X the same column names, or give "
            "an array to match the columns by position."
        )
    if not columns or columns == _column_names(X):
        return X
    return X[columns] if hasattr(X, "iloc") else X.select(columns)


@contextmanager
def _explaining_errors(name: str) -> Iterator[None]:
    """Turn the errors that the estimator called `name` raises on bad input into `McsxError`s that suggest a fix."""
    from sklearn.exceptions import NotFittedError

    try:
        yield
    except McsxError:
        raise
    except NotFittedError as error:
        raise McsxError(f"Fit the estimator first: {error}") from None
    except (ValueError, TypeError, KeyError) as error:
        raise McsxError(f"'{name}' cannot read X ({error}). Give the columns that it was fitted on.") from error


def na_to_nan(X: Any) -> Any:
    """Replace pandas' NA with NaN in a data frame, because few models can read NA."""
    if not hasattr(X, "select_dtypes"):
        return X
    # A column of NumPy's numbers cannot hold NA, and the types are much faster to check than the values.
    is_plain = all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in set(X.dtypes.tolist()))
    if is_plain or not X.isna().to_numpy().any():
        return X
    converted = X.copy()
    for name, column in X.items():
        if not column.hasnans:
            continue
        if column.dtype == object:
            converted[name] = column.where(column.notna(), np.nan).infer_objects()
        elif column.dtype.kind in "biuf":
            converted[name] = column.astype(float)
    return converted


def collect_member_outputs(estimator: Any, X: Any) -> MemberOutputs:
    """Predict `X` with each member of a fitted ensemble, or with each classifier in a list or dict."""
    from sklearn.exceptions import NotFittedError

    X = na_to_nan(X)
    try:
        if isinstance(estimator, Mapping):
            return _predict_each([str(name) for name in estimator], list(estimator.values()), X)
        if isinstance(estimator, list | tuple):
            if estimator and all(isinstance(item, tuple) for item in estimator):
                return _predict_each([str(name) for name, _ in estimator], [model for _, model in estimator], X)
            return _predict_each(unique_names([type(model).__name__ for model in estimator]), list(estimator), X)
        return _predict_members(estimator, X)
    except NotFittedError as error:
        raise McsxError(f"Fit the estimator first: {error}") from None


def classifier_labels(model: Any, X: Any, name: str, classes: np.ndarray) -> np.ndarray:
    """Call a model's `predict` once, and return its labels in terms of `classes`. `name` names the model in errors."""
    _reject_native_booster(model)
    with _explaining_errors(name):
        labels = as_vector(model.predict(_align_features(model, X, name)), f"The output of '{name}'")
    if not hasattr(model, "classes_"):
        return (
            _in_terms_of(name, labels, np.unique(labels), classes).labels[0] if labels.dtype.kind in "iuf" else labels
        )
    if np.array_equal(model.classes_, classes):
        return labels
    return _in_terms_of(name, labels, np.asarray(model.classes_), classes).labels[0]


def classifier_probabilities(model: Any, X: Any, name: str, classes: np.ndarray) -> np.ndarray:
    """Call a model's `predict_proba` once, and return its probabilities with a column for each of `classes`."""
    with _explaining_errors(name):
        given = np.asarray(model.predict_proba(_align_features(model, X, name)))
    if np.array_equal(model.classes_, classes):
        return given
    own_classes = np.asarray(model.classes_)
    own_classes = _in_terms_of(name, own_classes, own_classes, classes).classes[0]
    probabilities = np.zeros((len(given), len(classes)))
    probabilities[:, Vocabulary(classes).encode(own_classes, f"The classes_ of '{name}'")] = given
    return probabilities


def _in_terms_of(name: str, labels: np.ndarray, own_classes: np.ndarray, classes: np.ndarray) -> MemberOutputs:
    return MemberOutputs([name], [labels], [own_classes], None, None, None).in_terms_of(classes, by_row=False)


def _predict_members(fitted: Any, X: Any) -> MemberOutputs:
    from sklearn import ensemble
    from sklearn.utils.validation import check_is_fitted

    with_named_members = (ensemble.VotingClassifier, ensemble.StackingClassifier)
    with_generated_members = (
        ensemble.BaggingClassifier,
        ensemble.RandomForestClassifier,
        ensemble.ExtraTreesClassifier,
        ensemble.AdaBoostClassifier,
    )
    _reject_native_booster(fitted)
    if not isinstance(fitted, with_named_members + with_generated_members):
        return _predict_stages(fitted, X)
    check_is_fitted(fitted)
    models = list(fitted.estimators_)
    if isinstance(fitted, with_named_members):
        kept = [index for index, (_, model) in enumerate(fitted.estimators) if model != "drop"]
        weights = getattr(fitted, "weights", None)
        # scikit-learn fits these members on class indices. Only prefitted members keep their original labels.
        is_prefitted = getattr(fitted, "cv", None) == "prefit"
        return _predict_each(
            [fitted.estimators[index][0] for index in kept],
            models,
            X,
            weights=None if weights is None else np.asarray(weights, dtype=float)[kept],
            decoding=None if is_prefitted else fitted.classes_,
        )
    names = [f"m{member + 1}" for member in range(len(models))]
    X = _as_fitted_matrix(fitted, X)
    if isinstance(fitted, ensemble.AdaBoostClassifier):
        return _predict_each(names, models, X, weights=fitted.estimator_weights_[: len(models)])
    columns = getattr(fitted, "estimators_features_", None)
    return _predict_each(names, models, X, decoding=fitted.classes_, columns=columns)


def _predict_stages(fitted: Any, X: Any) -> MemberOutputs:
    with _explaining_errors(type(fitted).__name__):
        probabilities = stage_probabilities(fitted, X)
    if probabilities is None:
        raise McsxError(
            f"{type(fitted).__name__} is not an ensemble of classifiers. Give a fitted bagging, forest, AdaBoost, "
            "gradient boosting, voting or stacking classifier, or a list of fitted classifiers. For LightGBM, "
            "XGBoost and CatBoost models, install the package mcsx-boosters."
        )
    classes = np.asarray(fitted.classes_)
    by_stage = list(probabilities.transpose(1, 0, 2))
    names = [f"m{stage + 1}" for stage in range(len(by_stage))]
    labels = [classes[stage.argmax(axis=1)] for stage in by_stage]
    return MemberOutputs(names, labels, [classes] * len(names), None, by_stage, numeric_features(X), stages=True)


def training_samples(fitted: Any) -> list[np.ndarray] | None:
    """Return the indices of the rows that each member of a forest or bagging model was fitted on, if they are known."""
    # A balanced forest resamples the rows before it draws a tree's sample, so its indices are not those of the data.
    return None if hasattr(fitted, "samplers_") else getattr(fitted, "estimators_samples_", None)


def in_bag_mask(fitted: Any, X: Any, n_rows: int) -> np.ndarray:
    """Return a rows × members mask that is True where a member of a forest or bagging model was fitted on the row."""
    samples = training_samples(fitted)
    if samples is None:
        raise McsxError(f"in_bag=True needs a fitted forest or bagging classifier, not {type(fitted).__name__}.")
    max_samples = fitted.max_samples
    full_size_samples = max_samples is None or (isinstance(max_samples, float) and max_samples == 1)
    min_training_rows = 1 + max(sample.max() for sample in samples)
    sample_size = len(samples[0])
    has_too_few_rows = n_rows < min_training_rows
    has_too_many_rows = full_size_samples and n_rows > min_training_rows and n_rows != sample_size
    requirement = "in_bag=True needs the rows that the ensemble was fitted on, in their original order."
    if has_too_few_rows or has_too_many_rows:
        raise McsxError(
            f"{requirement} But X has {n_rows:,} rows and the ensemble saw about "
            f"{max(min_training_rows, sample_size):,}. To predict other rows, leave out in_bag."
        )
    if not _leaf_counts_match(fitted, X, np.unique(samples[0])):
        raise McsxError(f"{requirement} But X has different rows or a different order.")
    return np.column_stack([np.bincount(sample, minlength=n_rows) > 0 for sample in samples])


def _leaf_counts_match(fitted: Any, X: Any, drawn: np.ndarray) -> bool:
    """Return whether `X` seems to be the training data, in its original order.

    `drawn` holds the indices of the rows that the first tree was fitted on. If `X` is the training data, these rows
    fill each leaf with as many rows as in training. If the first member is not a tree, no check is possible, and the
    result is True.
    """
    first = fitted.estimators_[0]
    if not hasattr(first, "tree_") or first.tree_.n_node_samples[0] != len(drawn):
        return True
    columns = getattr(fitted, "estimators_features_", [slice(None)])[0]
    features = _as_fitted_matrix(fitted, na_to_nan(X))[drawn][:, columns]
    leaves, counts = np.unique(first.apply(features), return_counts=True)
    return np.array_equal(counts, first.tree_.n_node_samples[leaves])


def numeric_features(X: Any, models: Iterable[Any] = ()) -> np.ndarray | None:
    """Return the features as an array if they are dense and numeric, and None otherwise.

    The columns are in the order of the first of `models` that was fitted on all of them, if there is one.
    """
    columns = set(_column_names(X))
    for model in models:
        if columns and set(_fitted_columns(model, X).values()) == columns:
            X = _align_features(model, X, type(model).__name__)
            break
    is_numeric = not hasattr(X, "tocsr") and np.asarray(X[:1]).dtype.kind in "biuf"
    return np.asarray(X) if is_numeric else None


def _as_fitted_matrix(fitted: Any, X: Any) -> Any:
    """Convert `X`, which `unwrap_estimator` has aligned, to a matrix, and check that it has the ensemble's columns.

    The members of a forest, bagging or AdaBoost model were fitted on arrays, so they cannot check the columns' names.
    """
    if missing := [name for name, column in _fitted_columns(fitted, X).items() if column is None]:
        raise McsxError(f"X lacks the column '{missing[0]}', which the ensemble was fitted on.")
    X = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
    if X.ndim != 2 or X.shape[1] != fitted.n_features_in_:
        raise McsxError(f"X has shape {X.shape}, but the ensemble was fitted on {fitted.n_features_in_} columns.")
    return X


def _predict_each(
    names: list[str],
    models: list[Any],
    X: Any,
    *,
    weights: np.ndarray | None = None,
    decoding: np.ndarray | None = None,
    columns: list[np.ndarray] | None = None,
) -> MemberOutputs:
    """Predict `X` with each model. Probabilities are included only if every model gives them.

    `decoding` holds the class labels, for models that predict class indices. `columns` holds the feature columns that
    each model was fitted on.
    """
    if not models or not all(hasattr(model, "predict") for model in models):
        raise McsxError("Give one or more fitted classifiers, each with a predict method.")
    has_probabilities = all(hasattr(model, "predict_proba") and hasattr(model, "classes_") for model in models)
    labels, classes, probabilities = [], [], []
    for member, (name, model) in enumerate(zip(names, models, strict=True)):
        _reject_native_booster(model)
        with _explaining_errors(name):
            view = _align_features(model, X, name) if columns is None else X[:, columns[member]]
            answers = np.asarray(model.predict(view))
            if has_probabilities:
                probabilities.append(model.predict_proba(view))
        model_classes = np.asarray(model.classes_) if hasattr(model, "classes_") else np.unique(answers)
        if decoding is not None and _predicts_class_indices(model, model_classes, len(decoding)):
            answers = decoding[answers.astype(int)]
            model_classes = decoding[model_classes.astype(int)]
        labels.append(answers)
        classes.append(model_classes)
    features = numeric_features(X, models)
    return MemberOutputs(names, labels, classes, weights, probabilities if has_probabilities else None, features)


def _predicts_class_indices(model: Any, model_classes: np.ndarray, n_classes: int) -> bool:
    """Return whether an ensemble's member predicts class indices, not labels.

    An ensemble fits its members on class indices, but a `FrozenEstimator` is never refitted and keeps its labels.
    """
    from sklearn.frozen import FrozenEstimator

    last_step = model.steps[-1][1] if hasattr(model, "steps") else model
    if isinstance(model, FrozenEstimator) or isinstance(last_step, FrozenEstimator):
        return False
    return model_classes.dtype.kind in "iuf" and set(model_classes.tolist()) <= set(range(n_classes))


def _reject_native_booster(model: Any) -> None:
    if type(model).__name__ == "Booster":
        raise McsxError(
            "A Booster object does not store its class labels. Use a classifier such as XGBClassifier or "
            "LGBMClassifier, or pass the booster's predictions to Predictions.from_probabilities."
        )


def unique_names(names: list[str]) -> list[str]:
    """Make a list of member names unique, by adding the position (counted from 1) to each name that repeats.

    Examples
    --------
    >>> toolkit.unique_names(["knn", "tree", "knn"])
    ['knn_1', 'tree', 'knn_3']
    """
    counts = Counter(names)
    return [f"{name}_{index + 1}" if counts[name] > 1 else name for index, name in enumerate(names)]
