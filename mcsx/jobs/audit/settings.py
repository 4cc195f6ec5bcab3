"""An audit's options, and the code that turns the `objective` option into an `Objective`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mcsx.components import Objective, Outcomes, Plan
from mcsx.components.options import option, options_of
from mcsx.components.registry import build, registry
from mcsx.errors import McsxError, suggestion
from mcsx.jobs.guarantee.calibration import GuaranteeSettings, guess_positive_class
from mcsx.predictions import Predictions
from mcsx.predictions.edits import sample_rows

# A guarantee needs a rule that ranks the rows well, and accuracy does not measure that. These objectives replace it.
OBJECTIVE_FOR_GUARANTEE = {"max_error": "log_loss", "min_recall": "average_precision"}


@dataclass(kw_only=True)
class AuditSettings(GuaranteeSettings):
    keep: int | Literal["all"] | None = option(
        5, "The maximum number of members to keep, or 'all' for no limit.", minimum=1
    )
    objective: Any = option(
        "accuracy",
        "The score to optimise: accuracy, balanced_accuracy, log_loss, roc_auc, average_precision, f1, macro_f1, mcc "
        "or brier. You can also name a plugin's objective, a scikit-learn scorer, or a function as file.py:name. "
        "With --max-error, log_loss replaces accuracy, and with --min-recall, average_precision does.",
    )
    cost_matrix: Path | None = option(
        None,
        "Minimise the mean cost of errors. The file is a table of costs, with a row for each true class and a column "
        "for each predicted class.",
    )
    costs: Any = option(
        None,
        "A table of what each member costs to call, with the columns member and cost, or a JSON object that maps names "
        "to costs. For costs that differ by row, give a table with the rows' ids and a column for each member. The "
        "audit then plans which members to call, in what order, and when to stop.",
    )
    budget: float | None = option(
        None, "The most that you want to spend on calling members, on average per row. Needs costs.", minimum=0
    )
    plan: str | None = option(
        None,
        "Recommend the plan of this name, such as P7, from the report of an earlier audit with the same predictions "
        "and options. Needs costs.",
    )
    cautious: bool = option(
        False,
        "Recommend an ensemble only if it clearly beats the best single member: the whole 95% interval of its gain "
        "must be above zero. With --costs and no --budget, it must instead beat that member by one standard error on "
        "the training rows.",
    )
    selectors: list[Any] | None = option(
        None, "The selectors (methods that choose members) to try, instead of the default ones."
    )
    combiners: list[Any] | None = option(
        None, "The combiners (methods that merge the members' answers) to try, instead of the default ones."
    )
    folds: int = option(5, "The number of cross-validation folds used to score the recommendation.", minimum=2)
    seed: int = option(0, "The random seed for splitting the rows into folds.", minimum=0)

    @property
    def max_members(self) -> int | None:
        """The maximum ensemble size, or None if there is no limit."""
        return self.keep if isinstance(self.keep, int) else None


def build_objective(settings: AuditSettings, p: Predictions) -> Objective:
    """Build the audit's objective, and check that it can score these predictions.

    The options `positive` (the positive class) and `better` (whether higher or lower is better) are inferred, if the
    objective has them and the user did not set them.
    """
    spec = settings.objective
    if settings.cost_matrix:
        if spec not in ("accuracy", "cost"):
            raise McsxError(f"--cost-matrix and --objective {spec} both set the score to optimise. Give only one.")
        spec = {"name": "cost", "matrix": settings.cost_matrix}
    elif spec == "cost":
        raise McsxError(
            "The objective 'cost' needs a matrix with the cost of each kind of error. Give --cost-matrix FILE or, in "
            "Python, objective={'name': 'cost', 'matrix': ...}."
        )
    elif spec == "accuracy" and not p.open and (promise := settings.promise()):
        spec = OBJECTIVE_FOR_GUARANTEE[promise.kind]
    objective = build(Objective, _to_component_spec(spec))
    objective.check_fully(Plan.of(p))
    if _is_unset(objective, "positive"):
        objective = build(Objective, objective, positive=p.reading.get("positive") or guess_positive_class(p.classes))
    perfect = _perfect_outcomes(p)
    perfect_score = objective.merit(perfect)
    if _is_unset(objective, "better"):
        # If predictions that are all wrong get the higher value, the function must be a loss.
        all_wrong = replace(perfect, truth=(perfect.truth + 1) % p.n_classes)
        is_loss = perfect_score < objective.merit(all_wrong)
        return build(Objective, objective, better="lower" if is_loss else "higher")
    if not np.isfinite(perfect_score):
        raise McsxError(f"The objective '{objective.label()}' is undefined on these rows. Choose another objective.")
    return objective


def _is_unset(objective: Objective, option_name: str) -> bool:
    return option_name in options_of(objective) and getattr(objective, option_name) is None


def _to_component_spec(spec: Any) -> Any:
    """Convert a scoring function, or a scikit-learn scorer or its name, to settings that build an `Objective`."""
    # Scorers and plain functions are both callable, but only a scorer supports scikit-learn's metadata routing.
    if callable(spec) and hasattr(spec, "get_metadata_routing"):
        return {"name": "scorer", "scorer": spec}
    is_function = callable(spec) and not isinstance(spec, type)
    is_path_to_function = isinstance(spec, str) and ":" in spec
    if is_function or is_path_to_function:
        return {"name": "function", "function": spec}
    registered = registry().classes(Objective)
    if not isinstance(spec, str) or spec in registered:
        return spec
    from sklearn.metrics import get_scorer_names

    if spec not in get_scorer_names():
        raise McsxError(
            f"There is no objective '{spec}'. {suggestion(spec, registered)} You can also give the name of a "
            "scikit-learn scorer."
        )
    return {"name": "scorer", "scorer": spec}


def _perfect_outcomes(p: Predictions) -> Outcomes:
    """Build error-free predictions for a few rows of every class, to test that the audit's score can be computed."""
    rows = np.union1d(sample_rows(np.arange(p.n_rows), 500), np.unique(p.truth, return_index=True)[1])
    truth = p.truth[rows].astype(np.intp)
    probabilities = 0.9 * (truth[:, None] == np.arange(p.n_classes)) + 0.1 / p.n_classes
    return Outcomes(truth, truth, probabilities, p.relative_weights[rows], p.classes)
