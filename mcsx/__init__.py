"""mcsx: why a classifier ensemble works, which members it needs and where it breaks.

The names in `__all__` and in `mcsx.testing` are the public API; modules are private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from mcsx.components import (
    Combiner,
    Curve,
    Data,
    Dataset,
    Ensemble,
    Evaluation,
    Learner,
    Meaning,
    Member,
    Metric,
    Plan,
    Pool,
    Selection,
    Selector,
    SklearnLearner,
    Table,
    Training,
)
from mcsx.errors import McsxError, McsxWarning
from mcsx.hookspecs import Run, hookimpl
from mcsx.measures.bounds import error_bounds
from mcsx.measures.decomposition import decompose
from mcsx.measures.estimation import estimate_information
from mcsx.options import option
from mcsx.predictions import Predictions
from mcsx.results import Result

if TYPE_CHECKING:
    from mcsx.api import combine, diversity, pairwise, read_predictions
    from mcsx.auditing.procedure import audit
    from mcsx.auditing.recommendation import Recommendation
    from mcsx.classifier import EnsembleClassifier
    from mcsx.stressing import duel, no_panacea, stress

__version__ = "0.1.0"

# Loaded on first use, so that importing mcsx, as every plugin does, stays quick.
_LAZY = {
    **dict.fromkeys(("combine", "diversity", "pairwise", "read_predictions"), "api"),
    **dict.fromkeys(("duel", "no_panacea", "stress"), "stressing"),
    "audit": "auditing.procedure",
    "Recommendation": "auditing.recommendation",
    "EnsembleClassifier": "classifier",
}

__all__ = [
    "Combiner",
    "Curve",
    "Data",
    "Dataset",
    "Ensemble",
    "EnsembleClassifier",
    "Evaluation",
    "Learner",
    "McsxError",
    "McsxWarning",
    "Meaning",
    "Member",
    "Metric",
    "Plan",
    "Pool",
    "Predictions",
    "Recommendation",
    "Result",
    "Run",
    "Selection",
    "Selector",
    "SklearnLearner",
    "Table",
    "Training",
    "audit",
    "combine",
    "decompose",
    "diversity",
    "duel",
    "error_bounds",
    "estimate_information",
    "hookimpl",
    "no_panacea",
    "option",
    "pairwise",
    "read_predictions",
    "stress",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'mcsx' has no attribute '{name}'")
    return getattr(importlib.import_module(f"mcsx.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
