"""Register the built-in components, as any plugin does. Importing this module loads no heavy library."""

from mcsx import hookimpl
from mcsx.builtin import attacks, datasets, ensembles, imported, learners, pools, protocols, selectors
from mcsx.builtin.combiners import confident, fixed, panels, pooled, trained
from mcsx.builtin.learners import Stump
from mcsx.builtin.metrics import explanation, imbalance, information, performance, robustness, structure, uncertainty
from mcsx.builtin.objectives import borrowed, standard
from mcsx.builtin.tracking import mcsx_run_ended, mcsx_run_started  # noqa: F401


@hookimpl
def mcsx_datasets() -> list[type]:
    return [
        datasets.BreastCancer,
        datasets.Iris,
        datasets.Wine,
        datasets.Digits,
        datasets.RareDigit,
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
        learners.NeuralNetwork,
        learners.Imported,
    ]


@hookimpl
def mcsx_ensembles() -> list[type]:
    return [
        ensembles.AdaBoost,
        ensembles.GradientBoosting,
        ensembles.Bagging,
        ensembles.RandomForest,
        ensembles.ExtraTrees,
        ensembles.RandomSubspace,
        ensembles.RotationForest,
        ensembles.Seeds,
        ensembles.Heterogeneous,
        ensembles.Multiview,
        imported.ImportedEnsemble,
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
        explanation.Explanation,
        performance.Scores,
        imbalance.Imbalance,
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
        performance.OutOfBagError,
        performance.VoteBounds,
        robustness.Attacks,
        robustness.NoPanacea,
        robustness.Duel,
        uncertainty.UncertaintyMetric,
        uncertainty.Shift,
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
        attacks.Shift,
        attacks.WorstLiars,
        attacks.RandomLiars,
        attacks.Dropout,
        attacks.Abstention,
        attacks.Noise,
        attacks.Overconfident,
        attacks.PriorShift,
        attacks.TheoremMix,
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
