"""The predictions that a selector or a trained combiner learns from."""

from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from mcsx.components import Ensemble, Member, Training
from mcsx.errors import collecting_notes
from mcsx.fitting.members import FittedMembers
from mcsx.maths.stats.folds import stratified_folds
from mcsx.maths.stats.reproducibility import derive_seed
from mcsx.predictions import Predictions
from mcsx.predictions.edits import stacked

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
