"""What an audit is asked for, and the objective that this names."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mcsx.components import Objective, Outcomes, Plan
from mcsx.components.options import option, options_of
from mcsx.components.registry import build, registry
from mcsx.errors import McsxError, suggestion, warn
from mcsx.predictions import Predictions
from mcsx.predictions.edits import at_most
from mcsx.predictions.labels import Vocabulary


@dataclass(kw_only=True)
class AuditSettings:
    keep: int | Literal["all"] | None = option(5, "The most members to keep, or all to lift the ceiling.", minimum=1)
    objective: Any = option(
        "accuracy",
        "What to optimise: accuracy, balanced_accuracy, log_loss, roc_auc, average_precision, f1, macro_f1, mcc, "
        "brier, a plugin's, a scikit-learn scorer's name, or a function as file.py:name.",
    )
    cost_matrix: Path | None = option(
        None, "Optimise the mean cost: a table with a row for each true class and a column for each decision."
    )
    costs: Any = option(None, "A table with the columns member and cost: the audit then plans whom to ask, and when.")
    budget: float | None = option(None, "With costs: the most to spend on a row, on average.", minimum=0)
    cautious: bool = option(False, "Recommend an ensemble only if its gain is shown; with costs, a plan that leads.")
    selectors: list[Any] | None = option(None, "The selectors to try, in place of the audit's own choice.")
    combiners: list[Any] | None = option(None, "The combiners to try, in place of the audit's own choice.")
    folds: int = option(5, "The outer folds, which score the recommendation.", minimum=2)
    seed: int = option(0, "Decides the folds.", minimum=0)

    @property
    def ceiling(self) -> int | None:
        return self.keep if isinstance(self.keep, int) else None


def objective_for(settings: AuditSettings, p: Predictions) -> Objective:
    """The objective, with what it leaves open settled for these predictions, and tried on them."""
    spec = settings.objective
    if settings.cost_matrix:
        if spec not in ("accuracy", "cost"):
            raise McsxError(f"A matrix of costs is an objective, and so is {spec}. Give one of them.")
        spec = {"name": "cost", "matrix": settings.cost_matrix}
    elif spec == "cost":
        raise McsxError("The objective 'cost' needs its matrix. Give --cost-matrix FILE; in Python, its option matrix.")
    objective = build(Objective, _as_component(spec))
    objective.check(Plan.of(p))
    if _is_left_open(objective, "positive"):
        objective = build(Objective, objective, positive=p.reading.get("positive") or _usual_positive(p))
    flawless = _flawless(p)
    perfect = objective.merit(flawless)
    if _is_left_open(objective, "better"):
        shifted = replace(flawless, truth=(flawless.truth + 1) % p.n_classes)
        return build(Objective, objective, better="lower" if perfect < objective.merit(shifted) else "higher")
    if not np.isfinite(perfect):
        raise McsxError(f"The objective '{objective.label()}' is undefined on these rows. Choose another.")
    return objective


def _is_left_open(objective: Objective, option_name: str) -> bool:
    return option_name in options_of(objective) and getattr(objective, option_name) is None


def _as_component(spec: Any) -> Any:
    # A scikit-learn scorer is callable too, but unlike a function it takes part in metadata routing.
    if callable(spec) and hasattr(spec, "get_metadata_routing"):
        return {"name": "scorer", "scorer": spec}
    if (callable(spec) and not isinstance(spec, type)) or (isinstance(spec, str) and ":" in spec):
        return {"name": "function", "function": spec}
    registered = registry().classes(Objective)
    if not isinstance(spec, str) or spec in registered:
        return spec
    from sklearn.metrics import get_scorer_names

    if spec not in get_scorer_names():
        raise McsxError(
            f"There is no objective '{spec}'. {suggestion(spec, registered)} A scikit-learn scorer's name will do too."
        )
    return {"name": "scorer", "scorer": spec}


def _usual_positive(p: Predictions) -> str | None:
    if p.n_classes > 2 or Vocabulary(p.classes).positive_key == Vocabulary(p.classes).keys[1]:
        return None
    warn(
        f"'{p.classes[1]}' is taken as the positive class. For '{p.classes[0]}' give --positive; in Python, the "
        "objective's option positive."
    )
    return str(p.classes[1])


def _flawless(p: Predictions) -> Outcomes:
    """Some rows of every class, all decided rightly."""
    rows = np.union1d(at_most(np.arange(p.n_rows), 500), np.unique(p.truth, return_index=True)[1])
    truth = p.truth[rows].astype(np.intp)
    probabilities = 0.9 * (truth[:, None] == np.arange(p.n_classes)) + 0.1 / p.n_classes
    return Outcomes(truth, truth, probabilities, p.relative_weights[rows], p.classes)
