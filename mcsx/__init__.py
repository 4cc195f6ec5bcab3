"""mcsx: why a classifier ensemble works, which members it needs and where it breaks.

If you have predictions and their true labels, start with `audit`. If most true labels are unknown, start with
`consensus`. To fit and study ensembles, use `run`, `sweep` and `compare`.

The public API is the `__all__` of this module, `mcsx.toolkit` and `mcsx.testing`. All other modules are private.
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
from mcsx.jobs.run.studies import STUDY_READERS
from mcsx.maths.diversity.classical import DiversityMeasures, diversity
from mcsx.maths.diversity.pac_bayes import VoteBounds, vote_bounds
from mcsx.maths.diversity.pairs import PairMatrices, pairwise
from mcsx.maths.information.decomposition import Decomposition, decompose
from mcsx.maths.information.entropy import ErrorBounds, error_bounds
from mcsx.maths.information.estimation import InformationEstimate, estimate_information
from mcsx.maths.stats.uncertainty import Uncertainty, uncertainty
from mcsx.moved import register_old_modules
from mcsx.predictions import Predictions
from mcsx.results.result import PAGE_BUILDERS, Band, Result

if TYPE_CHECKING:
    from mcsx.classifier import EnsembleClassifier
    from mcsx.fitting.combination import combine
    from mcsx.jobs.audit.api import Audit, audit
    from mcsx.jobs.audit.pricing import Pricing
    from mcsx.jobs.compare.api import compare
    from mcsx.jobs.compare.comparison import Comparison
    from mcsx.jobs.compare.factors import FactorComparison
    from mcsx.jobs.consensus.api import Consensus, consensus
    from mcsx.jobs.monitor.api import Monitoring, monitor
    from mcsx.jobs.run.api import run
    from mcsx.jobs.run.saved_trials import SavedTrial, load_trials
    from mcsx.jobs.stress.api import Stress, stress
    from mcsx.jobs.stress.duel import duel
    from mcsx.jobs.stress.theorem import Certificate, no_panacea
    from mcsx.jobs.sweep.api import Results, sweep
    from mcsx.readers.answers import describe_files, read_predictions
    from mcsx.recommendation.api import Recommendation
    from mcsx.recommendation.sampling import SampledAnswer, self_consistency, self_consistency_async
    from mcsx.results.mlflow.models import log_model

__version__ = "0.1.0"

register_old_modules()
# The registry, `Result` and `run` may not import from higher layers, so they are given the names of what they need.
BUNDLED.append(("mcsx.builtin", "mcsx", __version__))
PAGE_BUILDERS["run"] = "mcsx.jobs.run.page:run_page"
STUDY_READERS.append("mcsx.cli.hydra.studies:study_jobs")

# These modules are imported on first use, so that importing mcsx, as every plugin does, stays quick.
_LAZY = {
    "classifier": ("EnsembleClassifier",),
    "fitting.combination": ("combine",),
    "jobs.audit.api": ("Audit", "audit"),
    "jobs.audit.pricing": ("Pricing",),
    "jobs.compare.api": ("compare",),
    "jobs.compare.comparison": ("Comparison",),
    "jobs.compare.factors": ("FactorComparison",),
    "jobs.consensus.api": ("Consensus", "consensus"),
    "jobs.monitor.api": ("Monitoring", "monitor"),
    "jobs.run.api": ("run",),
    "jobs.run.saved_trials": ("SavedTrial", "load_trials"),
    "jobs.stress.api": ("Stress", "stress"),
    "jobs.stress.duel": ("duel",),
    "jobs.stress.theorem": ("Certificate", "no_panacea"),
    "jobs.sweep.api": ("Results", "sweep"),
    "readers.answers": ("describe_files", "read_predictions"),
    "recommendation.api": ("Recommendation",),
    "recommendation.sampling": ("SampledAnswer", "self_consistency", "self_consistency_async"),
    "results.mlflow.models": ("log_model",),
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
    "SampledAnswer",
    "SavedTrial",
    "Selection",
    "Selector",
    "SklearnLearner",
    "Stress",
    "Table",
    "Training",
    "Uncertainty",
    "Victim",
    "VoteBounds",
    "audit",
    "combine",
    "compare",
    "consensus",
    "monitor",
    "Monitoring",
    "decompose",
    "describe_files",
    "diversity",
    "duel",
    "error_bounds",
    "estimate_information",
    "hookimpl",
    "load_trials",
    "log_model",
    "no_panacea",
    "option",
    "pairwise",
    "read_predictions",
    "run",
    "self_consistency",
    "self_consistency_async",
    "stress",
    "sweep",
    "uncertainty",
    "vote_bounds",
]


def __getattr__(name: str) -> Any:
    if name in ("testing", "toolkit"):
        return importlib.import_module(f"mcsx.{name}")
    for module, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f"mcsx.{module}"), name)
    raise AttributeError(f"module 'mcsx' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__", "testing", "toolkit"]
