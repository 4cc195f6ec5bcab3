"""Predictions for the training rows, by members that did not learn from them."""

from dataclasses import replace

import numpy as np

from mcsx.components import Member
from mcsx.fitting.members import FittedMembers
from mcsx.measures.folds import stratified_folds
from mcsx.measures.seeds import derive_seed
from mcsx.predictions import Predictions
from mcsx.predictions.edits import stacked

INNER_FOLDS = 5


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
