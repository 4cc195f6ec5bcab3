"""`mcsx.audit`, and the one path from predictions to an audit's stored result."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mcsx.components import Objective
from mcsx.components.options import option_values, with_options
from mcsx.components.registry import Spec, as_list
from mcsx.jobs.audit.nested_cv import NestedCV
from mcsx.jobs.audit.report import Audit
from mcsx.jobs.audit.settings import AuditSettings
from mcsx.maths.stats.reproducibility import one_thread
from mcsx.predictions import Predictions, checked
from mcsx.readers.settings import PredictionSettings
from mcsx.results.provenance import describe_pool
from mcsx.results.publish import Progress, Request, publish
from mcsx.results.result import Result


def audit(
    p: Predictions,
    keep: int | None = 5,
    *,
    objective: Spec | Callable[..., float] = "accuracy",
    costs: Mapping[str, float] | Sequence[float] | str | Path | None = None,
    budget: float | None = None,
    cautious: bool = False,
    selectors: Spec | Sequence[Spec] | None = None,
    combiners: Spec | Sequence[Spec] | None = None,
    folds: int = 5,
    seed: int = 0,
    out: str | Path | None = None,
    tracking: bool | Mapping[str, Any] = False,
) -> Audit:
    """Which members to keep and how to combine them, and whether that beats the best single one.

    Parameters
    ----------
    p : Predictions
        Held-out predictions. Their groups, row weights, folds, times and slices count: see `Predictions.with_rows`.
    keep : int or None, default 5
        The most members to keep; None lifts the ceiling.
    objective : component, scorer or function, default "accuracy"
        What to optimise: balanced_accuracy, log_loss, roc_auc, average_precision, f1, macro_f1, mcc, brier,
        {"name": "cost", "matrix": …}, a scikit-learn scorer or its name, or a function like those of sklearn.metrics.
    costs : dict of str to float, or a file, optional
        What it costs to ask each member about a row. The recommendation is then a plan of whom to ask and when to
        stop: the cheapest that is as good as the best single member.
    budget : float, optional
        With costs: recommend the best plan within this mean cost a row.
    cautious : bool, default False
        Recommend an ensemble only if its gain is shown; by default also if it is likely. With costs and no budget,
        the plan must lead the best single member by a standard error.
    selectors, combiners : component or list of them, optional
        Those to try, in place of the audit's own choice.
    folds : int, default 5
        The outer folds, which score the recommendation, unless `p` gives its own.
    seed : int, default 0
        Decides every draw.
    out : str or Path, optional
        A folder for the files that `mcsx audit` writes.
    tracking : bool or dict, default False
        Log the audit to MLflow; a dict may give "uri" and "experiment".

    Returns
    -------
    Audit
        The verdict, its evidence and the recommendation.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(200) % 2
    >>> p = mcsx.Predictions.from_probabilities(0.3 * y[:, None] + 0.7 * rng.random((200, 5)), y)
    >>> found = mcsx.audit(p, keep=3, objective="roc_auc")
    >>> found.verdict, len(found.selected)
    ('shown', 3)
    """
    settings = with_options(
        AuditSettings,
        keep=keep,
        objective=objective,
        costs=costs,
        budget=budget,
        cautious=cautious,
        selectors=None if selectors is None else as_list(selectors),
        combiners=None if combiners is None else as_list(combiners),
        folds=folds,
        seed=seed,
    )
    return run_audit(checked(p), settings, Request.from_python(out, tracking))


def run_audit(
    p: Predictions,
    settings: AuditSettings,
    request: Request,
    files: PredictionSettings | None = None,
    notes: Sequence[str] = (),
) -> Audit:
    """Audit the predictions and publish the result. `files` and `notes` describe how the predictions were read."""
    nested_cv = NestedCV(p, settings)
    costs = nested_cv.terms and dict(zip(p.names, nested_cv.terms.costs.tolist(), strict=True))
    label = files.label() if files else "predictions"

    def work(result: Result, progress: Progress) -> Audit:
        with one_thread():
            report = Audit(**vars(nested_cv.run(progress, result.notes)))
        report.fill(result)
        return report

    return publish(
        work,
        request,
        kind="audit",
        name=f"audit of {label}",
        config={
            "audit": option_values(settings) | {"objective": _recorded(nested_cv.objective), "costs": costs},
            "input": option_values(files) if files else {},
        },
        data={"name": label, **describe_pool(p)},
        notes=[*notes, *nested_cv.notes],
        inputs=files.paths if files else [],
    )


def _recorded(objective: Objective) -> str | dict[str, Any]:
    """The name where it says all. A function or a scorer is recorded by its own name."""
    options = {name: value for name, value in option_values(objective).items() if value is not None}
    named = {name: objective.label() if callable(value) else value for name, value in options.items()}
    return {"name": objective.name, **named} if options else objective.name
