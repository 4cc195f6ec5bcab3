"""Fit an ensemble's members, and collect their predictions on new rows and on folds of the training rows."""

from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from mcsx.components import Ensemble, Learner, Member, Selection, Training
from mcsx.components.ensemble import View, apply_view
from mcsx.components.options import changed_options, option_values, options_of
from mcsx.components.registry import build
from mcsx.errors import McsxError, collecting_notes, warn
from mcsx.maths.stats.folds import stratified_folds
from mcsx.maths.stats.reproducibility import derive_seed
from mcsx.predictions import Predictions
from mcsx.predictions.edits import concatenate_rows
from mcsx.predictions.labels import code_type
from mcsx.predictions.validation import are_weights

# The number of folds into which the training rows are split, to get held-out predictions for selectors and combiners.
_N_INNER_FOLDS = 5

DEFAULT_LEARNER = "stump"


def build_learner(spec: Any, ensemble: Ensemble) -> Learner:
    """Build the chosen learner, and warn if the ensemble method will ignore it."""
    learner = build(Learner, spec)
    warn_if_ignored(learner, inherit_max_depth(ensemble, learner))
    return learner


def warn_if_ignored(learner: Learner, ensemble: Ensemble) -> None:
    """Warn if the user chose a learner, but the ensemble method (such as a random forest) builds its own.

    A tree learner that only sets `max_depth` gets no warning, because forests do use that depth.
    """
    if ensemble.uses_learner:
        return
    changed = changed_options(type(learner), option_values(learner))
    is_default = learner.name == DEFAULT_LEARNER and not changed
    depth = getattr(ensemble, "max_depth", None)
    sets_only_depth = learner.is_decision_tree and changed == ({"max_depth": depth} if depth else {})
    if not (is_default or sets_only_depth):
        warn(f"ensemble={ensemble.name} brings its own learners, so learner={learner.title()} is ignored.")


def inherit_max_depth(ensemble: Ensemble, learner: Learner) -> Ensemble:
    """Apply learner.max_depth to an ensemble method that builds its own trees, unless its own max_depth is set."""
    depth_option = options_of(ensemble).get("max_depth")
    learner_depth = getattr(learner, "max_depth", None)
    if not depth_option or not learner_depth or ensemble.uses_learner:
        return ensemble
    if ensemble.config()["max_depth"] != depth_option.default:
        return ensemble
    return build(Ensemble, ensemble, max_depth=learner_depth)


def generate(ensemble: Ensemble, training: Training) -> list[Member]:
    """Run an ensemble method, such as bagging, and return its members. Check their indices, names and weights."""
    members = list(ensemble.generate(training))
    numbered = all(isinstance(member, Member) and member.index == index for index, member in enumerate(members))
    if not members or not numbered or len({member.name for member in members}) < len(members):
        raise McsxError(
            f"The ensemble '{ensemble.name}' must yield training.member(index, ...) from its generate method, for "
            "index 0, 1, 2, …. It must yield at least one member, and no two members may have the same name."
        )
    weights = np.array([member.weight for member in members], dtype=float)
    if not are_weights(weights):
        raise McsxError(
            f"The ensemble '{ensemble.name}' must give its members finite weights. None may be negative, and not all "
            "may be zero."
        )
    return members


@dataclass
class FittedMembers:
    """The members' fitted models, ready to predict. Unlike `Member`, this class does not keep the training data."""

    models: list[Any]
    views: list[View]
    names: tuple[str, ...]
    weights: np.ndarray
    classes: np.ndarray
    probabilities: bool
    stages: bool = False
    soft_voting: bool = False

    @classmethod
    def of(
        cls, members: list[Member], classes: np.ndarray, probabilities: bool, ensemble: Ensemble | None = None
    ) -> "FittedMembers":
        return cls(
            [member.model for member in members],
            [member.view for member in members],
            tuple(member.name for member in members),
            np.array([member.weight for member in members], dtype=float),
            classes,
            probabilities,
            bool(ensemble and ensemble.gives_stages),
            bool(ensemble and ensemble.soft_voting),
        )

    def predict(self, features: np.ndarray, truth: np.ndarray) -> Predictions:
        rows, n_classes = len(features), len(self.classes)
        codes = np.empty((len(self.models), rows), code_type(n_classes))
        probabilities = np.empty((rows, len(self.models), n_classes)) if self.probabilities else None
        for member, (model, view) in enumerate(zip(self.models, self.views, strict=True)):
            inputs = apply_view(view, features)
            codes[member] = model.predict(inputs)
            if probabilities is not None:
                probabilities[:, member] = _replace_nan_rows(_predict_probabilities(model, inputs, n_classes))
        if codes.min() < -1 or codes.max() >= n_classes:
            raise McsxError(
                f"A learner's model must predict each class as an integer from 0 to {n_classes - 1}. Check it with "
                "'mcsx check'."
            )
        p = Predictions(codes.T, truth, self.classes, self.names, self.weights, probabilities)
        return replace(p, stages=self.stages, soft_voting=self.soft_voting)


def _predict_probabilities(model: Any, features: np.ndarray, n_classes: int) -> np.ndarray:
    probabilities = model.predict_proba(features) if hasattr(model, "predict_proba") else None
    if probabilities is None or np.shape(probabilities) != (len(features), n_classes):
        raise McsxError(
            f"The learner declares that it gives probabilities, so its model ({type(model).__name__}) needs "
            f"predict_proba, with a column for each of the {n_classes} classes. Add that method, or make the learner's "
            "gives_probabilities False."
        )
    return probabilities


def _replace_nan_rows(probabilities: np.ndarray) -> np.ndarray:
    """Give uniform probabilities to each row that has a NaN. Naive Bayes, for one, gives NaN on a constant feature."""
    if not np.isnan(np.sum(probabilities)):
        return probabilities
    return np.where(np.isnan(probabilities).any(axis=1, keepdims=True), 1 / probabilities.shape[1], probabilities)


def kept_members(members: list[Member], selection: Selection) -> list[Member]:
    """Return the selected members. If the selection has weights, they replace the members' voting weights."""
    kept = [members[index] for index in selection.members]
    if selection.weights is not None:
        for member, weight in zip(kept, selection.weights, strict=True):
            member.weight = weight
    return kept


def predictions_to_learn_from(
    ensemble: Ensemble, members: list[Member], classes: np.ndarray, probabilities: bool, groups: np.ndarray | None
) -> Predictions:
    """Return the members' predictions on the training rows, for fitting a selector or a trained combiner.

    Normally these are cross-validated: each row is predicted by copies of the members that were fitted without it. For
    methods such as boosting, the original members predict their own training rows instead. The reason is that copies
    would reuse boosting's row weights, which were computed from all the labels, including the held-out ones. That makes
    the copies misleadingly bad on exactly the held-out rows.
    """
    if not is_sequential(ensemble, members):
        ensemble.check_inner_folds()
        return inner_fold_predictions(ensemble, members, classes, probabilities, groups)
    training = members[0].training
    fitted = FittedMembers.of(members, classes, probabilities, ensemble)
    return replace(fitted.predict(training.features, training.y), groups=groups, features=training.features)


def in_bag(members: list[Member], sequential: bool) -> np.ndarray:
    """Return a rows × members mask that is True where a training row influenced a member.

    If the members are `sequential`, as in boosting, the whole mask is True: even a row outside a member's training
    sample influences that member.
    """
    drawn = np.column_stack([member.in_bag for member in members])
    return np.ones_like(drawn) if sequential else drawn


def is_sequential(ensemble: Ensemble, members: list[Member]) -> bool:
    """Return whether an ensemble method fits each member to earlier members' mistakes, as boosting does.

    Unless the method declares this, a test runs it twice more: once with shuffled labels, and once with shuffled
    features. The method is sequential if both runs change the row weights or the targets that its members are trained
    on. A method that only balances the classes is not sequential, because its row weights ignore the features. A method
    that supplies already fitted models cannot be tested, so it is assumed to be sequential.
    """
    if ensemble.sequential is not None:
        return ensemble.sequential
    if _are_prefitted(members):
        return True
    if all(array is None for member in members for array in _weights_and_targets(member)):
        return False
    training = replace(members[0].training, known_codes=None)
    order = np.random.default_rng(0).permutation(len(training.y))
    shuffled_features = replace(training, features=training.features[order])
    shuffled_labels = replace(training, y=training.y[order])
    return all(_members_change(ensemble, shuffled, members) for shuffled in (shuffled_features, shuffled_labels))


def sequential_basis(ensemble: Ensemble, members: list[Member]) -> str:
    """Return how `is_sequential` gets its answer: "declared", "assumed" or "detected"."""
    if ensemble.sequential is not None:
        return "declared"
    return "assumed" if _are_prefitted(members) else "detected"


def _are_prefitted(members: list[Member]) -> bool:
    return any(member.targets.model is not None for member in members)


def _weights_and_targets(member: Member) -> tuple[Any, Any]:
    return member.row_weights, member.targets.values


def _members_change(ensemble: Ensemble, training: Training, members: list[Member]) -> bool:
    """Run the ensemble method again on `training`, and return whether the new members differ from `members`.

    Only the row weights and the targets that each member is trained on are compared. The run stops at the first
    difference, which for boosting is at the second member.
    """
    with collecting_notes():
        for old, new in zip_longest(members, ensemble.generate(training)):
            if old is None or new is None:
                return True
            if not all(map(np.array_equal, _weights_and_targets(old), _weights_and_targets(new))):
                return True
    return False


def inner_fold_predictions(
    ensemble: Ensemble, members: list[Member], classes: np.ndarray, probabilities: bool, groups: np.ndarray | None
) -> Predictions:
    """Return the members' cross-validated predictions for every training row.

    The training rows are split into folds. Each fold is predicted by copies of the members, fitted on the other folds.
    A copy has the same learning algorithm, input features, seed, row weights and training targets as the original, so
    column j of the result still describes member j. If the generator fits the models itself, it is run again on each
    fold instead.
    """
    training = members[0].training
    seed = derive_seed(training.seed, use="inner folds")
    parts, order = [], []
    for rows, held_out in stratified_folds(training.y, _N_INNER_FOLDS, seed, groups):
        fold_training = replace(training, features=training.features[rows], y=training.y[rows], known_codes=None)
        clones = FittedMembers.of(_copies(ensemble, members, fold_training, rows), classes, probabilities, ensemble)
        parts.append(clones.predict(training.features[held_out], training.y[held_out]))
        order.append(held_out)
    in_order = concatenate_rows(parts).take_rows(np.argsort(np.concatenate(order)))
    return replace(in_order, groups=groups, features=training.features)


def _copies(ensemble: Ensemble, members: list[Member], training: Training, rows: np.ndarray) -> list[Member]:
    """Return a copy of each member for an inner fold. `training` holds the fold's training rows, `rows`."""
    if not _are_prefitted(members):
        return [member.on_rows(training, rows) for member in members]
    copies = generate(ensemble, training)
    if [copy.name for copy in copies] != [member.name for member in members]:
        raise McsxError(
            f"The ensemble '{ensemble.name}' yields different members on a part of the training rows, so a selector or "
            "a trained combiner cannot learn about them. Use a combiner that needs no training, and no selector."
        )
    return copies
