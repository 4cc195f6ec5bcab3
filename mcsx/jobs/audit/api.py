"""Define `mcsx.audit`, and the `Audit` that it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Meaning, Objective
from mcsx.components.options import option_values, with_options
from mcsx.components.registry import Spec, as_list
from mcsx.errors import McsxError
from mcsx.jobs.audit.outcome import AuditOutcome, NestedCV
from mcsx.jobs.audit.page import background, blocks, decision
from mcsx.jobs.audit.settings import AuditSettings
from mcsx.maths.stats.reproducibility import one_thread
from mcsx.predictions import Predictions, checked
from mcsx.readers.settings import PredictionSettings
from mcsx.recommendation import api as recommendation
from mcsx.results.files import Files, csv_text, json_text, records_text
from mcsx.results.html.page import Page
from mcsx.results.provenance import describe_pool
from mcsx.results.publish import Progress, Report, Request, publish, record_metrics, save
from mcsx.results.result import Band, Result

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
_STORED = (
    *("duplicates", "selected", "selector", "combiner", "held_out", "use_ensemble", "best_single", "objective"),
    *("scores", "gain", "by_size", "combiners", "reasons", "notes"),
    *("verdict", "best_ensemble", "keep", "more_members", "slices"),
)


@dataclass(repr=False)
class Audit(AuditOutcome, Report):
    """What `audit` returns. In a notebook it shows its report. Log-loss is held in bits, and printed in nats.

    Attributes
    ----------
    selected, combiner
        The members that are kept, and what combines them: just what `recommendation` holds.
    recommendation : Recommendation
        To be saved, or applied to new rows.
    verdict : {"shown", "likely", "none"}
        How sure it is that an ensemble beats the best single member.
    best_ensemble, selector, best_single
        The two contenders, and what chose the first.
    objective, goal
        What was optimised: its name, and the `Objective`.
    n_rows, n_scored, keep
        The rows; those that were held out, which in time order are fewer; and the ceiling in force.
    scores, held_out : dict of str to float
        Nested cross-validation's scores by the objective, and its accuracies. "recommended" is the ensemble.
    gain : dict of str to float
        The ensemble's lead over the best single member, with its 95% interval; plus is better.
    by_size, more_members
        The held-out score under other ceilings, and the lead of the highest of them.
    members, duplicates, redundancy
        Each member's record, the groups of copies, and each pair's mutual information.
    alike : list of dict
        The ten pairs of members that are most alike.
    descriptions : dict of str to str
        What each selector and combiner that was tried does.
    pricing : Pricing or None
        With costs: the plan's steps, its cost and saving, and the frontier. "recommended" is then the plan.
    slices : list of dict
        The scores and the gain within each slice.
    information, combiners
        What the members know, and what each combiner loses of it.
    notes : list of str
        The cautions.
    result : Result
        What is stored and tracked.
    """

    result: Result = field(init=False)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each member."""
        import pandas as pd

        return pd.DataFrame(self.members).set_index("member")

    def __repr__(self) -> str:
        return "\n".join(self.findings())

    def _page(self) -> Page:
        return self.page(f"Audit of {self.result.data['name']}", self.result.command, self.result.versions)

    def findings(self) -> list[str]:
        """What the audit found, in sentences."""
        return [*decision(self), *background(self)]

    def page(self, title: str, command: str = "", versions: dict[str, str] | None = None) -> Page:
        """The report, before it is drawn.

        Parameters
        ----------
        title, command : str
            Its heading, and what repeats the audit.
        versions : dict of str to str, optional
            For its last line.
        """
        subtitle = f"{len(self.members):,} members, {self.n_rows:,} rows, {self.information.n_classes} classes."
        return Page(title, subtitle, self.findings(), list(blocks(self)), self.notes, command, versions or {})

    def metrics(self) -> dict[str, tuple[float, Meaning]]:
        """What is tracked."""
        accuracy, bits = Meaning("share of rows", "higher"), Meaning("bits", "higher")
        lead, score = Meaning(self.goal.unit, "higher"), self._meaning()
        return {
            **{f"held_out/{name}": (value, accuracy) for name, value in self.held_out.items()},
            **{f"{self.objective}/{name}": (value, score) for name, value in self.scores.items()},
            **{f"gain/{name}": (value, lead) for name, value in self.gain.items()},
            **{
                f"information/{name}": (getattr(self.information, name), bits)
                for name in ("bits", "low", "high", "plug_in")
            },
            **{f"combination_loss/{r['combiner']}": (r["loss_bits"], Meaning("bits", "lower")) for r in self.combiners},
            **self._cost_metrics(),
        }

    def _cost_metrics(self) -> dict[str, tuple[float, Meaning]]:
        if not (pricing := self.pricing):
            return {}
        cost, share = Meaning("cost per row", "lower"), Meaning("share of the cost", "higher")
        return {
            "cost/best_single": (pricing.single_cost, cost),
            **{f"cost/{name}": (value, cost) for name, value in pricing.cost.items()},
            **{f"saving/{name}": (value, share) for name, value in pricing.saving.items()},
        }

    def files(self) -> Files:
        """Everything but the page and the recommendation, by name."""
        content = {"format": FORMAT, **{name: getattr(self, name) for name in _STORED}}
        content |= {"unit": self.goal.unit, "information": vars(self.information)}
        optional = {"slices.csv": records_text(self.slices)} if self.slices else {}
        content |= {"pricing": vars(self.pricing)} if self.pricing else {}
        optional |= {"frontier.csv": records_text(self.pricing.frontier)} if self.pricing else {}
        matrix, names = self.redundancy
        shared = [("", *names), *((name, *row) for name, row in zip(names, matrix.round(4).tolist(), strict=True))]
        pairs = {"pairs.csv": records_text(self.alike), "redundancy.csv": csv_text(shared)}
        return {"audit.json": json_text(content), "members.csv": records_text(self.members), **pairs, **optional}

    def _meaning(self) -> Meaning:
        return Meaning(self.goal.unit, "higher" if self.goal.sign > 0 else "lower")

    def fill(self, result: Result) -> None:
        """Put what is tracked into the stored result, and keep it as `self.result`."""
        record_metrics(result, self.metrics())
        sizes, scores = np.array(list(self.by_size)), np.array(list(self.by_size.values()))
        name = f"by_members_kept/{self.objective}"
        result.curves[name] = Band("round", sizes, scores, np.full(len(sizes), np.nan), np.ones_like(sizes))
        result.meanings[name] = self._meaning()
        result.notes = self.notes
        self.result = result

    def _data_files(self, page: Page) -> Files:
        try:
            saved_rule = self.recommendation.to_json()
        except McsxError as error:
            if str(error) not in self.notes:
                self.notes.append(str(error))  # The page holds this same list, and is drawn after this.
            # The file is written all the same, so that an earlier audit's recommendation cannot pass for this one's.
            saved_rule = json_text({"format": recommendation.FORMAT, "unsaved": str(error)})
        return self.files() | {recommendation.FILE: saved_rule}

    def attachments(self) -> Files:
        """Return the files that are saved beside the stored result, by name."""
        return self._files()

    def save(self, folder: str | Path) -> None:
        """Write the files that `mcsx audit` writes to `folder`, which is created if necessary."""
        save(folder, self._files(), self.result)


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
