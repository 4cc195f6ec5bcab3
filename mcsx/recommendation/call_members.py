"""Call the models of a recommended ensemble on new rows. A model is skipped on rows where its answer is not needed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mcsx.errors import McsxError, counted, error_text, listing, warn
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.estimators import collect_member_outputs, numeric_features
from mcsx.predictions.labels import Vocabulary, as_array, factorize
from mcsx.recommendation.rule import DecisionRule

_ACCEPTED_ANSWERS = (
    "A member must return a label for each row, a tuple (labels, confidences), or probabilities of shape "
    "(rows, classes)."
)


def kept_members(rule: DecisionRule, members: Mapping[str, Any]) -> dict[str, Any]:
    """Return the models in `members` that the ensemble `rule` uses, in its order.

    Raise an error if one is missing, or is neither a function nor a classifier.
    """
    if not isinstance(members, Mapping):
        raise McsxError(f"Give the fitted models in a dict with the keys {listing(rule.members)}.")
    missing = [name for name in rule.members if name not in members]
    if missing:
        raise McsxError(
            f"The recommendation needs models that were not given: {listing(missing)}. Add them to your dict of "
            f"models, which has the keys {listing(members)}."
        )
    for name in rule.members:
        if not (hasattr(members[name], "predict") or callable(members[name])):
            raise McsxError(f"The member '{name}' cannot be called. Give a function or a fitted classifier for it.")
    return {name: members[name] for name in rule.members}


def _call_classifier(rule: DecisionRule, name: str, model: Any, X: Any) -> Predictions:
    """Call a fitted classifier on X, and return its predictions.

    They are probabilities if the ensemble `rule` was fitted on probabilities. Otherwise they are labels, with
    confidences if the classifier gives any.
    """
    output = collect_member_outputs({name: model}, X).in_terms_of(rule.classes, by_row=False)
    labels = output.labels[0]
    if output.probabilities is None:
        return _parse_answer(rule, name, labels)
    columns = Vocabulary(rule.classes).encode(output.classes[0], f"The classes_ of '{name}'")
    probabilities = np.zeros((len(labels), len(rule.classes)))
    probabilities[:, columns] = output.probabilities[0]
    if rule.soft:
        return _parse_answer(rule, name, probabilities)
    return _parse_answer(rule, name, (labels, probabilities.max(axis=1)))


def _split_confidences(answer: Any) -> tuple[Any, Any]:
    """Split what a member returned into labels and confidences. The confidences are None if it gave none.

    A member may give confidences as a tuple (labels, confidences), or as a list of (label, confidence) pairs.
    """
    if isinstance(answer, tuple) and len(answer) == 2 and np.ndim(answer[0]):
        return answer[0], answer[1]
    # A pair that starts with a float is a row of two probabilities, and not a label with its confidence.
    if isinstance(answer, list) and all(
        isinstance(pair, tuple) and len(pair) == 2 and not isinstance(pair[0], float) for pair in answer
    ):
        return [label for label, _ in answer], [confidence for _, confidence in answer]
    return answer, None


def _parse_answer(rule: DecisionRule, name: str, answer: Any) -> Predictions:
    """Convert what one member returned (labels, labels with confidences, or probabilities) into `Predictions`."""
    values, confidences = _split_confidences(answer)
    if not np.ndim(values):
        raise McsxError(f"It returned the single value {values!r}.")
    are_probabilities = np.ndim(values) == 2 or (rule.soft and np.asarray(values).dtype.kind == "f")
    if are_probabilities:
        p = Predictions.from_probabilities({name: values}, None, rule.classes)
        if rule.soft:
            return p
        # The rule was fitted to labels, so keep the most probable class, with its probability as the confidence.
        confidences = np.where(p.answered, p.known_probabilities().max(axis=2), np.nan)
        return replace(p, probabilities=None, confidences=confidences)
    if rule.soft:
        raise McsxError(
            "It returned labels, but the recommendation combines probabilities. Give a classifier that has "
            "predict_proba, or a function that returns probabilities."
        )
    p = Predictions.from_labels(
        {name: _drop_unknown_labels(rule, name, values)},
        None,
        classes=rule.classes,
        abstain=rule.abstain,
        confidences=None if confidences is None else {name: confidences},
    )
    return p.aligned([name], rule.classes)


def _drop_unknown_labels(rule: DecisionRule, name: str, labels: Any) -> np.ndarray:
    """Replace each label that is not one of the rule's classes with None (an abstention), and warn about it."""
    vocabulary = Vocabulary(rule.classes)
    labels = as_array(labels)
    indices, distinct = factorize(labels)
    is_unknown = np.isin(indices, vocabulary.unknown_places(distinct, vocabulary.abstention_marks(rule.abstain)))
    if is_unknown.any():
        warn(
            f"The member '{name}' answered {listing(labels[is_unknown][:1])}, which is not one of the classes. Such "
            "answers count as abstentions, so the other members decide those rows."
        )
    return np.where(is_unknown, np.array(None), labels)


def _call_member(rule: DecisionRule, name: str, member: Any, X: Any, is_first: bool) -> Predictions | None:
    """Call one member on the rows X, and return its answers. If the member fails, warn and return None.

    Output of the wrong type or shape raises an error only if this is the first member to be called. For a later member,
    an error would lose the answers collected so far, which may have come from a paid API.
    """
    try:
        if hasattr(member, "predict"):
            p = _call_classifier(rule, name, member, X)
        else:
            p = _parse_answer(rule, name, member(X))
        if p.n_rows != _count_rows(X):
            raise McsxError(f"It was given {counted(_count_rows(X), 'row')}, but answered {p.n_rows}.")
        return p
    except McsxError as error:
        message = f"The answer of the member '{name}' cannot be read. {error} {_ACCEPTED_ANSWERS}"
        if is_first:
            raise McsxError(message) from None
        warn(f"{message} The other members decide the rows that it was given.")
    except Exception as error:
        warn(f"The member '{name}' failed, so the other members decide the rows that it was given: {error_text(error)}")
    return None


def _count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def call_members(rule: DecisionRule, members: dict[str, Any], X: Any, slices: Any) -> Predictions:
    """Call the ensemble's members on X, one after another, and return their answers.

    A member is not called on rows that the combiner has already decided from the earlier members' answers.
    """
    from sklearn.utils import _safe_indexing

    n_rows = _count_rows(X)
    if n_rows == 0:
        raise McsxError("X has no rows. Give at least one row to predict.")
    # Every member starts as abstaining on every row, and its answers are filled in when it is called.
    shape = (n_rows, len(members))
    codes = np.full(shape, ABSTAIN)
    confidences = np.full(shape, np.nan)
    probabilities = np.full((*shape, len(rule.classes)), 1 / len(rule.classes)) if rule.soft else None
    slice_column = rule.reading["slices"]
    if slices is None and slice_column in getattr(X, "columns", ()):
        slices = X[slice_column]
    features = numeric_features(X, members.values()) if "features" in rule.combiner.needs else None

    def answers_so_far() -> Predictions:
        no_truth = np.full(n_rows, ABSTAIN)
        p = Predictions(codes, no_truth, rule.classes, rule.members, rule.weights, probabilities, features=features)
        known_confidences = None if np.isnan(confidences).all() else confidences
        return replace(p, confidences=known_confidences).with_rows(slices=slices)

    for index, (name, member) in enumerate(members.items()):
        is_first = index == 0
        rows = np.arange(n_rows) if is_first else np.flatnonzero(rule.combiner.consulted(answers_so_far())[:, index])
        if not len(rows):
            continue
        inputs = X if len(rows) == n_rows else _safe_indexing(X, rows)
        answer = _call_member(rule, name, member, inputs, is_first)
        if answer is None:
            continue
        codes[rows, index] = answer.codes[:, 0]
        if answer.confidences is not None:
            confidences[rows, index] = answer.confidences[:, 0]
        if probabilities is not None:
            probabilities[rows, index] = answer.known_probabilities()[:, 0]
    return answers_so_far()
