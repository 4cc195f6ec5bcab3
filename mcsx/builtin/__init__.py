"""The built-in components: a plugin like any other. Importing it loads no heavy library."""

from mcsx import hookimpl
from mcsx.builtin import datasets, pools, protocols, selectors
from mcsx.builtin.attacks import accidents, searches
from mcsx.builtin.combiners import confident, fixed, panels, pooled, trained
from mcsx.builtin.ensembles import boosting, mixed, randomised
from mcsx.builtin.learners import classifiers
from mcsx.builtin.learners.stump import Stump
from mcsx.builtin.metrics import information, out_of_bag, performance, robustness, structure
from mcsx.builtin.objectives import borrowed, standard
from mcsx.builtin.observers import mcsx_run_ended, mcsx_run_started  # noqa: F401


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
        classifiers.Tree,
        classifiers.Logistic,
        classifiers.NaiveBayes,
        classifiers.Neighbours,
        classifiers.Imported,
    ]


@hookimpl
def mcsx_ensembles() -> list[type]:
    return [
        boosting.AdaBoost,
        boosting.GradientBoosting,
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
        fixed.Usual,
        trained.LogOdds,
        trained.LearnedVote,
        trained.TandemVote,
        trained.NaiveBayes,
        trained.BehaviourKnowledgeSpace,
        trained.DecisionTemplates,
        trained.Stacking,
        pooled.LinearPool,
        pooled.LogPool,
        pooled.ConfusionPool,
        pooled.Calibrated,
        pooled.Blend,
        pooled.SlicedPool,
        confident.ConfidencePool,
        confident.Cascade,
        panels.DawidSkene,
        panels.OneCoin,
        panels.Consensus,
    ]


@hookimpl
def mcsx_selectors() -> list[type]:
    return [
        selectors.Stepwise,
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
        performance.EarlyStopping,
        information.PairwiseTerms,
        information.HigherOrders,
        information.Information,
        structure.Diversity,
        structure.RedundancyMap,
        structure.KappaError,
        structure.GoodBad,
        structure.BiasVariance,
        out_of_bag.OutOfBagError,
        out_of_bag.VoteBounds,
        robustness.Attacks,
        robustness.NoPanacea,
        robustness.Duel,
    ]


@hookimpl
def mcsx_protocols() -> list[type]:
    return [
        protocols.KFold,
        protocols.Holdout,
        protocols.TestFile,
        protocols.Grouped,
        protocols.Resample,
        protocols.Resubstitution,
    ]


@hookimpl
def mcsx_attacks() -> list[type]:
    return [
        searches.Shift,
        searches.WorstLiars,
        accidents.RandomLiars,
        accidents.Dropout,
        accidents.Abstention,
        accidents.Noise,
        searches.Overconfident,
        accidents.PriorShift,
        accidents.TheoremMix,
    ]


@hookimpl
def mcsx_objectives() -> list[type]:
    return [
        standard.Accuracy,
        standard.BalancedAccuracy,
        standard.LogLoss,
        standard.Brier,
        standard.RocAuc,
        standard.AveragePrecision,
        standard.F1,
        standard.MacroF1,
        standard.Mcc,
        standard.Cost,
        borrowed.Scorer,
        borrowed.Function,
    ]
