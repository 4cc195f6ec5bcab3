"""Turn users' labels, probabilities, logits and fitted estimators into the fields of `Predictions`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions import validation
from mcsx.predictions.alignment import class_order
from mcsx.predictions.estimators import collect_member_outputs
from mcsx.predictions.labels import ABSTAIN, Vocabulary, as_vector, encode_members, warn_if_miscoded
from mcsx.predictions.limits import check_size
from mcsx.predictions.open_answers import advise_open_answers, look_like_open_answers

# Keyword arguments for the constructor of `Predictions`.
Fields = dict[str, Any]


def encode_labels(
    labels: Any, y: Any, classes: Any, names: Sequence[str] | None, abstain: Any = None, confidences: Any = None
) -> Fields:
    """Check and encode the members' labels and the true labels."""
    columns, found_names, (n_rows, n_members) = validation.label_columns(labels)
    check_size(n_rows, n_members)
    names = validation.member_names(found_names if names is None else names, n_members)
    if y is not None:
        y = validation.blank_abstentions(as_vector(y, "y", n_rows), abstain)
    vocabulary = validation.build_vocabulary(y, classes)
    codes, marks = encode_members(columns, names, n_rows, vocabulary, y, abstain)
    fields = _answer_fields(codes, y, vocabulary, names)
    warn_if_miscoded(codes, fields["truth"], names)
    if classes is None and look_like_open_answers(np.unique(fields["truth"], return_counts=True)[1]):
        warn(advise_open_answers("use Predictions.from_answers"))
    fields["reading"] = {"abstain": marks}
    fields["confidences"] = validation.confidence_array(confidences, names, n_rows)
    return fields


def encode_probabilities(probabilities: Any, y: Any, classes: Any, names: Sequence[str] | None) -> Fields:
    """Check the members' probabilities and put their columns in sorted class order.

    The returned fields also hold the codes of the true labels, and of each member's most probable class.
    """
    vocabulary = validation.build_vocabulary(y, classes)
    order = class_order(classes, vocabulary)
    values, found_names = validation.member_values(probabilities, vocabulary, order, fill=0.0)
    values = validation.probability_array(values)
    names = validation.member_names(found_names if names is None else names, values.shape[1])
    y = None if y is None else as_vector(y, "y", len(values))
    if len(order) != values.shape[2] or len(set(order)) != len(order):
        raise McsxError(
            f"The probabilities have {values.shape[2]} columns, but the distinct classes are "
            f"{listing(vocabulary.keys)}. Give an array of shape (rows, members, classes), and list the class of each "
            "column in classes=."
        )
    values = values.take(np.argsort(order), axis=2)
    abstains = validation.normalise(values, names)
    codes = np.where(abstains, ABSTAIN, values.argmax(axis=2))
    return {**_answer_fields(codes, y, vocabulary, names), "probabilities": values}


def probabilities_from_logits(logits: Any, y: Any, classes: Any) -> tuple[np.ndarray, list[str] | None]:
    """Return the softmax of the members' logits, and the members' names if the logits have any."""
    vocabulary = validation.build_vocabulary(y, classes)
    values, names = validation.member_values(logits, vocabulary, class_order(classes, vocabulary), fill=-np.inf)
    return validation.softmax_of(values), names


def estimator_fields(estimator: Any, X: Any, y: Any, ids: Any, groups: Any) -> Fields:
    """Predict with each member of a fitted ensemble, and return the fields of the resulting `Predictions`."""
    members = collect_member_outputs(estimator, X)
    if y is not None:
        members = members.in_terms_of(as_vector(y, "y", len(members.labels[0])))
    vocabulary = Vocabulary(np.concatenate([classes.astype(object) for classes in members.classes]))
    if y is not None:
        vocabulary.admit({"y": list(Vocabulary.of_target(as_vector(y, "y")).classes)}, "holds")
    labels = dict(zip(members.names, members.labels, strict=True))
    answers = encode_labels(labels, y, vocabulary, names=None)
    fields = complete_fields(answers, members.weights, ids, groups, members.features)
    if members.probabilities is None:
        return fields
    shape = (*fields["codes"].shape, len(fields["classes"]))
    check_size(*shape)
    # A member gives probabilities only for the classes in its training data, so the other classes stay at zero.
    aligned = np.zeros(shape)
    for member, (classes, values) in enumerate(zip(members.classes, members.probabilities, strict=True)):
        aligned[:, member, vocabulary.encode(classes, f"'{members.names[member]}'")] = values
    return {**fields, "probabilities": aligned, "stages": members.stages}


def complete_fields(answers: Fields, weights: Any, ids: Any, groups: Any, features: Any) -> Fields:
    """Check the members' weights and the rows' ids, groups and features, and add them to `answers`.

    `answers` holds the fields of a `Predictions` object that is being built.
    """
    n_rows, names = len(answers["codes"]), answers["names"]
    if hasattr(weights, "items") and set(map(str, weights.keys())) >= set(names):
        by_name = {str(name): weight for name, weight in weights.items()}
        weights = [by_name[name] for name in names]
    weights = np.ones(len(names)) if weights is None else as_vector(weights, "weights", len(names))
    if not validation.are_weights(weights):
        raise McsxError("The members' weights must be finite numbers. None may be negative, and not all may be zero.")
    if features is not None and len(features) != n_rows:
        raise McsxError(
            f"The argument 'features' has {len(features)} rows, but the predictions have {n_rows}. Give the same rows."
        )
    return {
        **answers,
        "weights": weights.astype(float),
        "ids": validation.optional_row_vector(ids, "ids", n_rows),
        "groups": validation.optional_row_vector(groups, "groups", n_rows),
        "features": None if features is None else np.array(features),
    }


def _answer_fields(codes: np.ndarray, y: np.ndarray | None, vocabulary: Vocabulary, names: tuple[str, ...]) -> Fields:
    if len(vocabulary.keys) < 2:
        raise McsxError(f"There is only one class ({listing(vocabulary.keys)}). Give at least two.")
    truth = np.full(len(codes), ABSTAIN) if y is None else vocabulary.encode(y, "y")
    return {"codes": codes, "truth": truth, "classes": vocabulary.classes, "names": names}
