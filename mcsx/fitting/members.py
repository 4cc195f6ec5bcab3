"""Fit a generator's members, and turn their answers into `Predictions`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx.components import Ensemble, Learner, Member, Selection, Training
from mcsx.components.ensemble import View, seen_through
from mcsx.components.options import options_of
from mcsx.components.registry import build
from mcsx.errors import McsxError
from mcsx.predictions import Predictions
from mcsx.predictions.labels import code_type
from mcsx.predictions.validation import are_weights


def following_depth(ensemble: Ensemble, learner: Learner) -> Ensemble:
    """So that one option, learner.max_depth, also reaches the generators that bring their own trees."""
    own, depth = options_of(ensemble).get("max_depth"), getattr(learner, "max_depth", None)
    follows = own and depth and not ensemble.uses_learner and ensemble.config()["max_depth"] == own.default
    return build(Ensemble, ensemble, max_depth=depth) if follows else ensemble


def generate(ensemble: Ensemble, training: Training) -> list[Member]:
    members = list(ensemble.generate(training))
    numbered = all(isinstance(member, Member) and member.index == index for index, member in enumerate(members))
    if not members or not numbered or len({member.name for member in members}) < len(members):
        raise McsxError(
            f"The ensemble '{ensemble.name}' must yield training.member(index, ...) for index 0, 1, 2, …, "
            "at least one, each with its own name."
        )
    weights = np.array([member.weight for member in members], dtype=float)
    if not are_weights(weights):
        raise McsxError(f"The ensemble '{ensemble.name}' must give finite weights, none negative and not all zero.")
    return members


@dataclass
class FittedMembers:
    """The members' models without their training rows."""

    models: list[Any]
    views: list[View]
    names: tuple[str, ...]
    weights: np.ndarray
    classes: np.ndarray
    probabilities: bool
    stages: bool = False

    @classmethod
    def of(
        cls, members: list[Member], classes: np.ndarray, probabilities: bool, stages: bool = False
    ) -> "FittedMembers":
        return cls(
            [member.model for member in members],
            [member.view for member in members],
            tuple(member.name for member in members),
            np.array([member.weight for member in members], dtype=float),
            classes,
            probabilities,
            stages,
        )

    def predict(self, features: np.ndarray, truth: np.ndarray) -> Predictions:
        rows, n_classes = len(features), len(self.classes)
        codes = np.empty((len(self.models), rows), code_type(n_classes))
        probabilities = np.empty((rows, len(self.models), n_classes)) if self.probabilities else None
        for member, (model, view) in enumerate(zip(self.models, self.views, strict=True)):
            seen = seen_through(view, features)
            codes[member] = model.predict(seen)
            if probabilities is not None:
                probabilities[:, member] = _without_gaps(_probabilities(model, seen, n_classes))
        if codes.min() < -1 or codes.max() >= n_classes:
            raise McsxError(
                f"A learner must predict class codes from 0 to {n_classes - 1}. Check it with 'mcsx check'."
            )
        return Predictions(codes.T, truth, self.classes, self.names, self.weights, probabilities, stages=self.stages)


def _probabilities(model: Any, seen: np.ndarray, n_classes: int) -> np.ndarray:
    shares = model.predict_proba(seen) if hasattr(model, "predict_proba") else None
    if shares is None or np.shape(shares) != (len(seen), n_classes):
        raise McsxError(
            f"A member's model ({type(model).__name__}) needs predict_proba, with a column for each of the {n_classes} "
            "classes, unless its learner gives no probabilities."
        )
    return shares


def _without_gaps(probabilities: np.ndarray) -> np.ndarray:
    """Naive Bayes on a constant feature, for one, gives NaN: such a row gets equal shares."""
    if not np.isnan(np.sum(probabilities)):
        return probabilities
    return np.where(np.isnan(probabilities).any(axis=1, keepdims=True), 1 / probabilities.shape[1], probabilities)


def kept_members(members: list[Member], selection: Selection) -> list[Member]:
    """The members that a selection keeps, with the weights that it gives them."""
    kept = [members[index] for index in selection.members]
    if selection.weights is not None:
        for member, weight in zip(kept, selection.weights, strict=True):
            member.weight = weight
    return kept
