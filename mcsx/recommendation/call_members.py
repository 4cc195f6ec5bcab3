"""Call a recommendation's members, each on the rows that need it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, located, warn
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.estimators import members_of, numbers_of
from mcsx.predictions.labels import Vocabulary, as_array, factorize, label_key
from mcsx.recommendation.rule import DecisionRule

_FORMS = "A member returns a label for each row, a tuple (labels, confidences), or rows × classes of probabilities."


def kept_members(saved: DecisionRule, members: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(members, Mapping):
        raise McsxError(f"Give the fitted models in a dict, by the names {listing(saved.members)}.")
    if lacking := [name for name in saved.members if name not in members]:
        raise McsxError(f"The models lack {listing(lacking)}. They are named {listing(members)}.")
    if unusable := [
        name for name in saved.members if not (hasattr(members[name], "predict") or callable(members[name]))
    ]:
        raise McsxError(f"'{unusable[0]}' is neither a function nor a fitted classifier.")
    return {name: members[name] for name in saved.members}


def _from_model(saved: DecisionRule, name: str, model: Any, X: Any) -> Predictions:
    said = members_of({name: model}, X).in_terms_of(saved.classes, by_row=False)
    if said.probabilities is None:
        return _from_answer(saved, name, said.labels[0])
    aligned = np.zeros((len(said.labels[0]), len(saved.classes)))
    aligned[:, Vocabulary(saved.classes).encode(said.classes[0], f"The classes_ of '{name}'")] = said.probabilities[0]
    return _from_answer(saved, name, aligned if saved.soft else (said.labels[0], aligned.max(axis=1)))


def _labels_and_confidences(answer: Any) -> tuple[Any, Any]:
    """Given as two sequences, or as a pair for each row; or else with no confidences."""
    if isinstance(answer, tuple) and len(answer) == 2 and np.ndim(answer[0]):
        return answer[0], answer[1]
    if isinstance(answer, list) and all(
        isinstance(pair, tuple) and len(pair) == 2 and not isinstance(pair[0], float) for pair in answer
    ):
        return [label for label, _ in answer], [confidence for _, confidence in answer]
    return answer, None


def _from_answer(saved: DecisionRule, name: str, answer: Any) -> Predictions:
    labels, confidences = _labels_and_confidences(answer)
    if not np.ndim(labels):
        raise McsxError(f"It returned {labels!r}.")
    if np.ndim(labels) == 2 or (saved.soft and np.asarray(labels).dtype.kind == "f"):
        p = Predictions.from_probabilities({name: labels}, None, saved.classes)
        confidences = np.where(p.answered, p.known_probabilities().max(axis=2), np.nan)
        return p if saved.soft else replace(p, probabilities=None, confidences=confidences)
    if saved.soft:
        raise McsxError("The audit combined probabilities, so it must give them; a model needs predict_proba.")
    given = None if confidences is None else {name: confidences}
    labels = _without_strays(saved, name, labels)
    p = Predictions.from_labels({name: labels}, None, classes=saved.classes, abstain=saved.abstain, confidences=given)
    return p.aligned([name], saved.classes)


def _without_strays(saved: DecisionRule, name: str, labels: Any) -> np.ndarray:
    vocabulary, labels = Vocabulary(saved.classes), as_array(labels)
    positions, distinct = factorize(labels)
    marks = vocabulary.abstention_marks(saved.abstain)
    strays = [place for place in vocabulary.unknown_places(distinct) if label_key(distinct[place]) not in marks]
    if (is_stray := np.isin(positions, strays)).any():
        warn(f"'{name}' answered {listing(labels[is_stray][:1])}, which is no class. Such rows pass on.")
    return np.where(is_stray, np.array(None), labels)


def _answer(saved: DecisionRule, name: str, member: Any, X: Any, is_first: bool) -> Predictions | None:
    """None if the member fails. An unreadable answer is an error only while no other has been paid for."""
    try:
        p = _from_model(saved, name, member, X) if hasattr(member, "predict") else _from_answer(saved, name, member(X))
        if p.n_rows != _length(X):
            raise McsxError(f"It was given {_length(X)} rows, but answered {p.n_rows}.")
        return p
    except McsxError as error:
        fault = f"The answer of '{name}' cannot be read. {error} {_FORMS}"
        if is_first:
            raise McsxError(fault) from None
        warn(f"{fault} Its rows are passed on.")
    except Exception as error:
        warn(f"'{name}' failed, so its rows are passed on: {located(error)}")
    return None


def _length(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def asked(saved: DecisionRule, members: dict[str, Any], X: Any, slices: Any) -> Predictions:
    from sklearn.utils import _safe_indexing

    if not (n_rows := _length(X)):
        raise McsxError("X has no rows. Give one at least.")
    shape = (n_rows, len(members))
    codes, confidences = np.full(shape, ABSTAIN), np.full(shape, np.nan)
    probabilities = np.full((*shape, len(saved.classes)), 1 / len(saved.classes)) if saved.soft else None
    if slices is None and (column := saved.reading["slices"]) in getattr(X, "columns", ()):
        slices = X[column]
    features = numbers_of(X) if "features" in saved.combiner.needs else None

    def so_far() -> Predictions:
        unknown, given = np.full(n_rows, ABSTAIN), None if np.isnan(confidences).all() else confidences
        p = Predictions(codes, unknown, saved.classes, saved.members, saved.weights, probabilities, features=features)
        return replace(p, confidences=given).with_rows(slices=slices)

    for place, (name, member) in enumerate(members.items()):
        rows = np.flatnonzero(saved.combiner.consulted(so_far())[:, place]) if place else np.arange(n_rows)
        if not len(rows):
            continue
        answer = _answer(saved, name, member, X if len(rows) == n_rows else _safe_indexing(X, rows), not place)
        if answer is None:
            continue
        codes[rows, place] = answer.codes[:, 0]
        if answer.confidences is not None:
            confidences[rows, place] = answer.confidences[:, 0]
        if probabilities is not None:
            probabilities[rows, place] = answer.known_probabilities()[:, 0]
    return so_far()
