"""mcsx: why a classifier ensemble works, which members it needs and where it breaks.

Start with `audit` for predictions that you hold, with `consensus` if their truth is mostly unknown, and with
`run`, `sweep` and `compare` for a study.

The public API is the names in `__all__`, in `mcsx.toolkit` and in `mcsx.testing`; other modules are private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from mcsx.components import (
    Attack,
    AttackCurve,
    Combiner,
    Component,
    Curve,
    Data,
    Dataset,
    Ensemble,
    Evaluation,
    Learner,
    Meaning,
    Member,
    Metric,
    Objective,
    Outcomes,
    Plan,
    Pool,
    Protocol,
    Rows,
    Selection,
    Selector,
    SklearnLearner,
    Table,
    Training,
    Victim,
)
from mcsx.components.hooks import Run, hookimpl
from mcsx.components.options import option
from mcsx.components.registry import BUNDLED
from mcsx.errors import McsxError, McsxWarning
from mcsx.files.results import Band, Result
from mcsx.measures.bounds import ErrorBounds, error_bounds
from mcsx.measures.decomposition import Decomposition, decompose
from mcsx.measures.diversity import DiversityMeasures, diversity
from mcsx.measures.estimation import InformationEstimate, estimate_information
from mcsx.measures.pac_bayes import VoteBounds, vote_bounds
from mcsx.measures.pairs import PairMatrices, pairwise
from mcsx.predictions import Predictions

if TYPE_CHECKING:
    from mcsx.auditing.audit import audit
    from mcsx.auditing.outcome import Audit
    from mcsx.auditing.panels.consensus import consensus
    from mcsx.auditing.panels.outcome import Consensus
    from mcsx.auditing.pricing import Pricing
    from mcsx.auditing.recommendation import Recommendation
    from mcsx.classifier import EnsembleClassifier
    from mcsx.files.tables.answers import describe_files, read_predictions
    from mcsx.files.trials import SavedTrial, load_trials
    from mcsx.fitting.combination import combine
    from mcsx.robustness.duel import duel
    from mcsx.robustness.stress import Stress, stress
    from mcsx.robustness.theorem import Certificate, no_panacea
    from mcsx.studies.compare import compare
    from mcsx.studies.comparison import Comparison
    from mcsx.studies.factors import FactorComparison
    from mcsx.studies.run import run
    from mcsx.studies.sweep import Results, sweep

__version__ = "0.1.0"

BUNDLED.append(("mcsx.builtin", "mcsx", __version__))

# Loaded on first use, so that importing mcsx, as every plugin does, stays quick.
_LAZY = {
    "Audit": "auditing.outcome",
    "audit": "auditing.audit",
    "Consensus": "auditing.panels.outcome",
    "consensus": "auditing.panels.consensus",
    "Pricing": "auditing.pricing",
    "Recommendation": "auditing.recommendation",
    "EnsembleClassifier": "classifier",
    "read_predictions": "files.tables.answers",
    "describe_files": "files.tables.answers",
    "SavedTrial": "files.trials",
    "load_trials": "files.trials",
    "combine": "fitting.combination",
    "duel": "robustness.duel",
    "Stress": "robustness.stress",
    "stress": "robustness.stress",
    "Certificate": "robustness.theorem",
    "no_panacea": "robustness.theorem",
    "Comparison": "studies.comparison",
    "compare": "studies.compare",
    "FactorComparison": "studies.factors",
    "run": "studies.run",
    "Results": "studies.sweep",
    "sweep": "studies.sweep",
}

__all__ = [
    "Attack",
    "AttackCurve",
    "Audit",
    "Band",
    "Certificate",
    "Combiner",
    "Comparison",
    "Component",
    "Consensus",
    "Curve",
    "Data",
    "Dataset",
    "Decomposition",
    "DiversityMeasures",
    "Ensemble",
    "EnsembleClassifier",
    "ErrorBounds",
    "Evaluation",
    "FactorComparison",
    "InformationEstimate",
    "Learner",
    "McsxError",
    "McsxWarning",
    "Meaning",
    "Member",
    "Metric",
    "Objective",
    "Outcomes",
    "PairMatrices",
    "Plan",
    "Pool",
    "Predictions",
    "Pricing",
    "Protocol",
    "Recommendation",
    "Result",
    "Results",
    "Rows",
    "Run",
    "SavedTrial",
    "Selection",
    "Selector",
    "SklearnLearner",
    "Stress",
    "Table",
    "Training",
    "Victim",
    "VoteBounds",
    "audit",
    "combine",
    "compare",
    "consensus",
    "decompose",
    "describe_files",
    "diversity",
    "duel",
    "error_bounds",
    "estimate_information",
    "hookimpl",
    "load_trials",
    "no_panacea",
    "option",
    "pairwise",
    "read_predictions",
    "run",
    "stress",
    "sweep",
    "vote_bounds",
]


def __getattr__(name: str) -> Any:
    if name in ("testing", "toolkit"):
        return importlib.import_module(f"mcsx.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'mcsx' has no attribute '{name}'")
    return getattr(importlib.import_module(f"mcsx.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "testing", "toolkit"]
