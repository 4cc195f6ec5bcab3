"""The built-in components: a plugin like any other. Importing it loads no heavy library."""

from mcsx.builtin import datasets, learners, selectors
from mcsx.builtin.combiners import fixed, trained
from mcsx.builtin.ensembles import boosting, mixed, pools, randomised
from mcsx.builtin.metrics import information, performance, robustness, structure
from mcsx.builtin.stump import Stump
from mcsx.builtin.tracking.observer import mcsx_run_ended, mcsx_run_started  # noqa: F401
from mcsx.hookspecs import hookimpl


@hookimpl
def mcsx_datasets() -> list[type]:
    return [
        datasets.BreastCancer,
        datasets.Iris,
        datasets.Wine,
        datasets.Digits,
        datasets.File,
        datasets.OpenML,
    ]


@hookimpl
def mcsx_learners() -> list[type]:
    return [
        Stump,
        learners.Tree,
        learners.Logistic,
        learners.NaiveBayes,
        learners.Neighbours,
        learners.Imported,
    ]


@hookimpl
def mcsx_ensembles() -> list[type]:
    return [
        boosting.AdaBoost,
        randomised.Bagging,
        randomised.RandomForest,
        randomised.ExtraTrees,
        randomised.RandomSubspace,
        randomised.RotationForest,
        mixed.Heterogeneous,
        mixed.Multiview,
        pools.PredictionFiles,
        pools.HuDamperExample,
    ]


@hookimpl
def mcsx_combiners() -> list[type]:
    return [
        fixed.Vote,
        fixed.Sum,
        fixed.Product,
        fixed.Minimum,
        fixed.Maximum,
        fixed.Median,
        fixed.TrimmedMean,
        fixed.Borda,
        trained.LogOdds,
        trained.LearnedVote,
        trained.NaiveBayes,
        trained.BehaviourKnowledgeSpace,
        trained.DecisionTemplates,
        trained.Stacking,
    ]


@hookimpl
def mcsx_selectors() -> list[type]:
    return [
        selectors.TopK,
        selectors.Mrmr,
        selectors.Jmi,
        selectors.Cmim,
        selectors.Eq8,
        selectors.Greedy,
        selectors.Caruana,
    ]


@hookimpl
def mcsx_metrics() -> list[type]:
    return [
        performance.Error,
        performance.Scores,
        performance.Margins,
        information.PairwiseTerms,
        information.HigherOrders,
        information.Information,
        structure.Diversity,
        structure.RedundancyMap,
        structure.KappaError,
        structure.GoodBad,
        structure.BiasVariance,
        robustness.Attacks,
        robustness.NoPanacea,
        robustness.Duel,
    ]
