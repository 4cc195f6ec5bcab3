"""What a method's author needs beside the base classes. The built-in methods are written with nothing else.

Importing it loads no heavy library.
"""

from mcsx.components.registry import build
from mcsx.errors import suggestion, warn
from mcsx.measures.folds import Fold, stratified_folds
from mcsx.measures.losses import Objective, balancing_weights, log_losses, member_losses, row_weights
from mcsx.measures.models import (
    confusion_counts,
    fit_vote_weights,
    logistic_regression,
    look_up_patterns,
    pattern_counts,
    summed_over_members,
)
from mcsx.measures.pairs import PairCounts, count_pairs
from mcsx.measures.rounds import log_rounds
from mcsx.measures.seeds import derive_seed
from mcsx.measures.voting import softmax, staged_vote, tally, tied_for_best, winners
from mcsx.predictions import ABSTAIN
from mcsx.predictions.edits import overruled, with_probabilities
from mcsx.predictions.estimators import unique_names

__all__ = [
    "ABSTAIN",
    "Fold",
    "Objective",
    "PairCounts",
    "balancing_weights",
    "build",
    "confusion_counts",
    "count_pairs",
    "derive_seed",
    "fit_vote_weights",
    "log_losses",
    "log_rounds",
    "logistic_regression",
    "look_up_patterns",
    "member_losses",
    "overruled",
    "pattern_counts",
    "row_weights",
    "softmax",
    "staged_vote",
    "stratified_folds",
    "suggestion",
    "summed_over_members",
    "tally",
    "tied_for_best",
    "unique_names",
    "warn",
    "winners",
    "with_probabilities",
]
