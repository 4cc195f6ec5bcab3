"""The predictions that a selector or a trained combiner learns from."""

import warnings
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from mcsx.components import Ensemble, Member, Training
from mcsx.fitting.members import FittedMembers
from mcsx.measures.folds import stratified_folds
from mcsx.measures.seeds import derive_seed
from mcsx.predictions import Predictions
from mcsx.predictions.edits import stacked

INNER_FOLDS = 5


def predictions_to_learn_from(
    ensemble: Ensemble, members: list[Member], classes: np.ndarray, probabilities: bool, groups: np.ndarray | None
) -> Predictions:
    """From inner folds, unless the members were fitted to one another's mistakes.

    Then their row weights tell of the held-out labels, and twins fitted with them are wrong just where those lie.
    """
    if not is_sequential(ensemble, members):
        return inner_fold_predictions(members, classes, probabilities, groups)
    whole = members[0].training
    own = FittedMembers.of(members, classes, probabilities).predict(whole.features, whole.y)
    return replace(own, groups=groups, features=whole.features)


def is_sequential(ensemble: Ensemble, members: list[Member]) -> bool:
    """Whether the row weights depend on the labels and on the features: as boosting's do, and class balancing's not."""
    whole = replace(members[0].training, known_codes=None)
    order = np.random.default_rng(0).permutation(len(whole.y))
    shuffled = replace(whole, y=whole.y[order]), replace(whole, features=whole.features[order])
    weighted = any(member.row_weights is not None for member in members)
    return weighted and all(_weights_differ(ensemble, training, members) for training in shuffled)


def _weights_differ(ensemble: Ensemble, training: Training, members: list[Member]) -> bool:
    """Generating stops at the first difference, which for boosting is the second member."""
    with warnings.catch_warnings(action="ignore"):
        return any(
            one is None or other is None or not np.array_equal(one.row_weights, other.row_weights)  # type: ignore[arg-type]
            for one, other in zip_longest(members, ensemble.generate(training))
        )


def inner_fold_predictions(
    members: list[Member], classes: np.ndarray, probabilities: bool, groups: np.ndarray | None
) -> Predictions:
    """Each training row's answers from twins of the members that did not see it.

    A twin keeps its member's learner, view, seed and row weights, so column j still describes member j.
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
