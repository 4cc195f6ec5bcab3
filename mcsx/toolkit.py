"""Helpers for writing components, to use with the base classes in `mcsx`.

The built-in generators, combiners, selectors and protocols import from mcsx only these helpers and the public names in
`mcsx`. Importing this module loads no heavy library.
"""

from mcsx.components.registry import build
from mcsx.errors import suggestion, warn
from mcsx.fitting.member_scores import member_scores
from mcsx.maths.diversity.pac_bayes import tandem_weights
from mcsx.maths.diversity.pairs import PairCounts, count_pairs
from mcsx.maths.pooling.answer_pool import AnswerPool, AnswerScale, label_counts
from mcsx.maths.pooling.dawid_skene import fit_dawid_skene
from mcsx.maths.pooling.fitters import fit_consensus
from mcsx.maths.pooling.models import (
    confusion_counts,
    fit_vote_weights,
    logistic_regression,
    look_up_patterns,
    pattern_counts,
    summed_over_members,
)
from mcsx.maths.pooling.pools import LogLinearPool, PoolFit, fit_linear_pool, mixture_weights
from mcsx.maths.pooling.voting import softmax, staged_vote, tally, tied_for_best, winners
from mcsx.maths.rounds import log_rounds
from mcsx.maths.stats.folds import Fold, folds_of, stratified_folds
from mcsx.maths.stats.losses import balancing_weights, log_losses
from mcsx.maths.stats.reproducibility import derive_seed, row_draws
from mcsx.predictions import ABSTAIN
from mcsx.predictions.edits import overruled, with_probabilities
from mcsx.predictions.estimators import unique_names
from mcsx.predictions.panel import Panel

__all__ = [
    "ABSTAIN",
    "AnswerPool",
    "AnswerScale",
    "Fold",
    "LogLinearPool",
    "PairCounts",
    "Panel",
    "PoolFit",
    "balancing_weights",
    "build",
    "confusion_counts",
    "count_pairs",
    "derive_seed",
    "fit_consensus",
    "fit_dawid_skene",
    "fit_linear_pool",
    "fit_vote_weights",
    "folds_of",
    "label_counts",
    "log_losses",
    "log_rounds",
    "logistic_regression",
    "look_up_patterns",
    "member_scores",
    "mixture_weights",
    "overruled",
    "pattern_counts",
    "row_draws",
    "softmax",
    "staged_vote",
    "stratified_folds",
    "suggestion",
    "summed_over_members",
    "tally",
    "tandem_weights",
    "tied_for_best",
    "unique_names",
    "warn",
    "winners",
    "with_probabilities",
]
