"""Fit a generator's members, and collect their predictions on new rows and on inner folds."""

from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from mcsx.components import Ensemble, Learner, Member, Selection, Training
from mcsx.components.ensemble import View, seen_through
from mcsx.components.options import options_of
from mcsx.components.registry import build
from mcsx.errors import McsxError, collecting_notes
from mcsx.maths.stats.folds import stratified_folds
from mcsx.maths.stats.reproducibility import derive_seed
from mcsx.predictions import Predictions
from mcsx.predictions.edits import stacked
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


INNER_FOLDS = 5


def predictions_to_learn_from(
    ensemble: Ensemble, members: list[Member], classes: np.ndarray, probabilities: bool, groups: np.ndarray | None
) -> Predictions:
    """From inner folds, unless the members were fitted to one another's mistakes.

    Then their recipes tell of the held-out labels, and twins fitted by them are wrong just where those lie.
    """
    if not is_sequential(ensemble, members):
        return inner_fold_predictions(members, classes, probabilities, groups)
    whole = members[0].training
    own = FittedMembers.of(members, classes, probabilities, ensemble.gives_stages).predict(whole.features, whole.y)
    return replace(own, groups=groups, features=whole.features)


def in_bag(ensemble: Ensemble, members: list[Member]) -> np.ndarray:
    """Rows × members. A row that steered a member's recipe is in its bag, even if it was not drawn."""
    drawn = np.column_stack([member.in_bag for member in members])
    return drawn if drawn.all() or not is_sequential(ensemble, members) else np.ones_like(drawn)


def is_sequential(ensemble: Ensemble, members: list[Member]) -> bool:
    """Whether the recipes depend on the labels and on the features: as boosting's do, and class balancing's not."""
    if any(member.targets.model is not None for member in members):
        return True
    whole = replace(members[0].training, known_codes=None)
    order = np.random.default_rng(0).permutation(len(whole.y))
    shuffled = replace(whole, features=whole.features[order]), replace(whole, y=whole.y[order])
    steered = any(part is not None for member in members for part in _recipe(member))
    return steered and all(_recipes_differ(ensemble, training, members) for training in shuffled)


def _recipe(member: Member) -> tuple[Any, Any]:
    return member.row_weights, member.targets.values


def _recipes_differ(ensemble: Ensemble, training: Training, members: list[Member]) -> bool:
    """Generating stops at the first difference, which for boosting is the second member."""
    with collecting_notes():
        return any(
            one is None or other is None or not all(map(np.array_equal, _recipe(one), _recipe(other)))
            for one, other in zip_longest(members, ensemble.generate(training))
        )


def inner_fold_predictions(
    members: list[Member], classes: np.ndarray, probabilities: bool, groups: np.ndarray | None
) -> Predictions:
    """Each training row's answers from twins of the members that did not see it.

    A twin keeps its member's learner, view, seed, row weights and targets, so column j still describes member j.
    """
    whole = members[0].training
    parts, order = [], []
    for rows, held_out in stratified_folds(whole.y, INNER_FOLDS, derive_seed(whole.seed, use="inner folds"), groups):
        training = replace(whole, features=whole.features[rows], y=whole.y[rows], known_codes=None)
        twins = FittedMembers.of([member.on_rows(training, rows) for member in members], classes, probabilities)
        parts.append(twins.predict(whole.features[held_out], whole.y[held_out]))
        order.append(held_out)
    in_order = stacked(parts).take_rows(np.argsort(np.concatenate(order)))
    return replace(in_order, groups=groups, features=whole.features)
