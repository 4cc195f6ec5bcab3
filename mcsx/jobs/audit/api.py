"""The public function `mcsx.audit`, and the `Audit` that it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Meaning, Objective
from mcsx.components.options import build_settings, option_values
from mcsx.components.registry import Spec, as_list
from mcsx.errors import McsxError, collecting_notes
from mcsx.jobs.audit import cost_page
from mcsx.jobs.audit.outcome import AuditOutcome, NestedCV
from mcsx.jobs.audit.page import background_findings, main_findings, page_blocks
from mcsx.jobs.audit.plan_reasons import with_plan_reasons
from mcsx.jobs.audit.settings import AuditSettings
from mcsx.jobs.guarantee import page as guarantee_page
from mcsx.maths.stats.reproducibility import one_thread
from mcsx.predictions import Predictions, check_predictions
from mcsx.readers.settings import PredictionSettings
from mcsx.readers.suspects import warn_about_suspect_members
from mcsx.recommendation import api as recommendation
from mcsx.recommendation.observing import with_baseline
from mcsx.results.files import Files, csv_text, json_text, records_text
from mcsx.results.html.page import Page
from mcsx.results.mlflow.process import autologging_paused
from mcsx.results.provenance import describe_pool
from mcsx.results.publish import Progress, Report, Request, publish, record_metrics, save
from mcsx.results.result import Band, Result

if TYPE_CHECKING:
    import pandas as pd

# The version of the layout of audit.json.
FORMAT = 1
# The attributes of `Audit` that are written to audit.json as they are.
_STORED_ATTRIBUTES = (
    *("duplicates", "selected", "selector", "combiner", "held_out", "use_ensemble", "best_single", "objective"),
    *("scores", "gain", "by_size", "combiners", "reasons", "notes"),
    *("verdict", "best_ensemble", "keep", "more_members", "slices"),
)


@dataclass(repr=False)
class Audit(AuditOutcome, Report):
    """The result of `mcsx.audit`: which members to keep, how to combine them, and the evidence for that choice.

    In a notebook it is displayed as a report. Log-loss is stored in bits in the attributes, but printed in nats.

    Attributes
    ----------
    selected : list of str
        The names of the members to keep. These are the members in `recommendation`.
    combiner : str
        The name of the combiner in `recommendation`.
    recommendation : Recommendation
        The kept members and their fitted combiner, ready to save or to apply to new rows.
    verdict : {"shown", "likely", "none"}
        Whether an ensemble beats the best single member on held-out rows. "shown" means that the whole 95% interval of
        the gain is above zero. "likely" means that the ensemble leads, but the gain could be chance. "none" means
        that it does not lead.
    best_ensemble : list of str
        The members of the best ensemble found, even if a single member is recommended instead.
    selector : str
        The name of the selector that chose `best_ensemble`.
    best_single : str
        The name of the best single member.
    objective, goal
        The score that was optimised. `objective` is its name, and `goal` is the `Objective` itself.
    n_rows, n_scored : int
        The number of rows, and the number that were held out and scored. The second is smaller for time-ordered rows,
        because the earliest rows are used only for training.
    keep : int
        The maximum ensemble size that was used.
    scores : dict of str to float
        The objective's value on held-out rows, from nested cross-validation. The keys are "recommended" (the
        ensemble), "best_single" and "vote_of_all" (a majority vote of all the members).
    held_out : dict of str to float
        The accuracy on held-out rows, with the same keys as `scores`.
    gain : dict of str to float
        How much better the ensemble scores than the best single member; positive is better. The keys are "mean", and
        "low" and "high" for the 95% interval.
    by_size : dict of int to float
        The held-out score for several values of the maximum ensemble size.
    more_members : dict of str to float
        The further gain from allowing the largest size in `by_size`, with the same keys as `gain`.
    size_gains : dict of int to dict
        The gain over the recommended ensemble at each size in `by_size`, with the same keys as `gain`.
    members : list of dict
        One record per member, as in members.csv: its scores, its weight, and why it is kept or left out.
    duplicates : list of list of str
        The groups of members that give the same answer on every row.
    redundancy : tuple
        The matrix of mutual information between the members' answers, in bits, and the members' names.
    alike : list of dict
        The ten most similar pairs of members, as in pairs.csv.
    descriptions : dict of str to str
        A short description of each selector and combiner that was tried.
    pricing : Pricing or None
        If costs were given: the recommended plan (which members to call, and when to stop), with its steps, cost and
        saving, and the plans for other budgets. The key "recommended" in `scores` and `held_out` then refers to the
        plan.
    guarantee : GuaranteeOutcome or None
        If a guarantee was asked for: `guarantee.as_dict()` says how the recommendation and the best single member do
        under it, on the calibration rows. All the other attributes then describe the fitting rows only.
    slices : list of dict
        The held-out scores and the gain within each slice of the rows, as in slices.csv.
    information : InformationEstimate or None
        How much all the members' answers together tell about the true label, in bits. Open answers have no classes, so
        this is None, `redundancy` is NaN, and no table has a column of bits.
    combiners : list of dict
        Each combiner's held-out accuracy when it uses all the members, and how much of `information` it loses.
    nobody_right : float or None
        For open answers, the share of the rows on which no member gave the true answer.
    by_samples, early_stopping : list of dict
        If the members gave several samples per row: the accuracy with fewer samples, as in by_samples.csv, and what
        `self_consistency` would save and lose, as in early_stopping.csv.
    notes : list of str
        The warnings that were raised during the audit.
    apply_command : str
        The command that applies the saved recommendation to the audited files. It is empty for an audit from Python.
    result : Result
        The audit's metrics and configuration, in the form that is saved and logged to MLflow.
    """

    result: Result = field(init=False)

    def to_frame(self) -> "pd.DataFrame":
        """Return a table with one row per member, with the columns of members.csv."""
        import pandas as pd

        return pd.DataFrame(self.members).set_index("member")

    def __repr__(self) -> str:
        return "\n".join(self.findings())

    def _page(self) -> Page:
        return self.page(f"Audit of {self.result.data['name']}", self.result.command, self.result.versions)

    def findings(self) -> list[str]:
        """Return the audit's conclusions as short paragraphs, with the recommendation first."""
        return [*main_findings(self), *background_findings(self)]

    def page(self, title: str, command: str = "", versions: dict[str, str] | None = None) -> Page:
        """Build the report's text, tables and figures, without rendering them as HTML.

        Parameters
        ----------
        title : str
            The report's heading.
        command : str, optional
            The command that reproduces the audit.
        versions : dict of str to str, optional
            The package versions to list at the end of the report.
        """
        n_rows = self.n_rows + (self.guarantee.n_calibration if self.guarantee else 0)
        kind = f"{self.information.n_classes} classes" if self.information else "open answers"
        subtitle = f"{len(self.members):,} members, {n_rows:,} rows, {kind}."
        blocks = [*guarantee_page.blocks(self.guarantee), *cost_page.page_blocks(self, command), *page_blocks(self)]
        return Page(title, subtitle, self.findings(), blocks, self.notes, command, versions or {})

    def metrics(self) -> dict[str, tuple[float, Meaning]]:
        """Return the metrics to save and log, by name: each one's value, its unit, and whether higher is better."""
        metrics = {}

        def add(prefix: str, values: Mapping[str, float], meaning: Meaning) -> None:
            for name, value in values.items():
                metrics[f"{prefix}/{name}"] = (value, meaning)

        add("held_out", self.held_out, Meaning("share of rows", "higher"))
        add(self.objective, self.scores, self._score_meaning())
        add("gain", self.gain, Meaning(self.goal.unit, "higher"))
        if self.information:
            information = {name: getattr(self.information, name) for name in ("bits", "low", "high", "plug_in")}
            losses = {record["combiner"]: record["loss_bits"] for record in self.combiners}
            add("information", information, Meaning("bits", "higher"))
            add("combination_loss", losses, Meaning("bits", "lower"))
        if self.pricing:
            add("cost", {"best_single": self.pricing.single_cost} | self.pricing.cost, Meaning("cost per row", "lower"))
            add("saving", self.pricing.saving, Meaning("share of the cost", "higher"))
        return metrics | guarantee_page.metrics(self.guarantee)

    def files(self) -> Files:
        """Return the text of audit.json and of the audit's CSV tables, by file name.

        The report and recommendation.json are not included.
        """
        content = {"format": FORMAT, **{name: getattr(self, name) for name in _STORED_ATTRIBUTES}}
        content |= {"unit": self.goal.unit, "information": self.information and vars(self.information)}
        if self.nobody_right is not None:
            content["nobody_right"] = self.nobody_right
        if self.pricing:
            content["pricing"] = vars(self.pricing)
        matrix, names = self.redundancy
        matrix_rows = [(name, *row) for name, row in zip(names, matrix.round(4).tolist(), strict=True)]
        files: Files = {
            "audit.json": json_text(content),
            "members.csv": records_text(self.members),
            "pairs.csv": records_text(self.alike),
        }
        if self.information:
            files["redundancy.csv"] = csv_text([("", *names), *matrix_rows])
        if self.slices:
            files["slices.csv"] = records_text(self.slices)
        if self.by_samples:
            files["by_samples.csv"] = records_text(self.by_samples)
            files["early_stopping.csv"] = records_text(self.early_stopping)
        if self.pricing:
            files["frontier.csv"] = records_text(self.pricing.frontier)
        return files | guarantee_page.files(self.guarantee)

    def _score_meaning(self) -> Meaning:
        return Meaning(self.goal.unit, "higher" if self.goal.sign > 0 else "lower")

    def fill(self, result: Result) -> None:
        """Record the audit's metrics, warnings and score at each ensemble size in `result`, and set `self.result`."""
        record_metrics(result, self.metrics())
        sizes, scores = np.array(list(self.by_size)), np.array(list(self.by_size.values()))
        name = f"by_members_kept/{self.objective}"
        result.curves[name] = Band("round", sizes, scores, np.full(len(sizes), np.nan), np.ones_like(sizes))
        result.meanings[name] = self._score_meaning()
        result.notes = self.notes
        self.result = result

    def _data_files(self, page: Page) -> Files:
        try:
            saved_rule = self.recommendation.to_json()
        except McsxError as error:
            # The page shares this list of notes and is rendered later, so the new note still appears on it.
            if str(error) not in self.notes:
                self.notes.append(str(error))
            # Write a placeholder, so that an earlier audit's recommendation in the folder is not mistaken for this one.
            saved_rule = json_text({"format": recommendation.FORMAT, "unsaved": str(error)})
        return self.files() | {recommendation.FILE: saved_rule}

    def attachments(self) -> Files:
        """Return the report, the recommendation and the tables that are saved with `result`, by file name."""
        return self._files()

    def save(self, folder: str | Path) -> None:
        """Write the same files as the command `mcsx audit` to `folder`, which is created if necessary."""
        save(folder, self._files(), self.result)


def audit(
    p: Predictions,
    keep: int | None = 5,
    *,
    objective: Spec | Callable[..., float] = "accuracy",
    costs: Any = None,
    budget: float | None = None,
    plan: str | None = None,
    cautious: bool = False,
    max_error: float | None = None,
    min_recall: float | None = None,
    confidence: float = 0.9,
    selectors: Spec | Sequence[Spec] | None = None,
    combiners: Spec | Sequence[Spec] | None = None,
    folds: int = 5,
    seed: int = 0,
    out: str | Path | None = None,
    tracking: bool | Mapping[str, Any] = False,
) -> Audit:
    """Choose which members to keep and how to combine them, and test whether that beats the best single member.

    Parameters
    ----------
    p : Predictions
        The members' predictions for rows that they were not trained on. The audit respects the rows' groups, weights,
        folds, times and slices; see `Predictions.with_rows`.
    keep : int or None, default 5
        The maximum number of members to keep, or None for no limit.
    objective : component, scorer or function, default "accuracy"
        The score to optimise. The built-in names are accuracy, balanced_accuracy, log_loss, roc_auc,
        average_precision, f1, macro_f1, mcc and brier. You can also give a matrix of error costs as
        {"name": "cost", "matrix": …}, a scikit-learn scorer or its name, or a function like those in sklearn.metrics.
    costs : dict, array, data frame or file, optional
        The cost of calling each member on one row: a price for each member, or a table of rows × members. A table is
        matched to the rows by id if both have ids, and otherwise by position. The default is `p.costs`.
        The audit then recommends a plan: which members to call, in what order, and when to stop. It picks the cheapest
        plan that is as good as the best single member.
    budget : float, optional
        Recommend instead the best plan whose mean cost per row is at most this. Needs `costs`.
    plan : str, optional
        Recommend instead the plan of this name, such as "P7", from `pricing.frontier` of an earlier audit with the same
        predictions and options. Needs `costs`.
    cautious : bool, default False
        Recommend an ensemble only if the whole 95% interval of its gain is above zero. By default, it is enough that
        the ensemble is probably better than the best single member. With `costs` and no `budget`, the plan must instead
        beat that member by one standard error on the training rows.
    max_error : float, optional
        Guarantee at most this error, such as 0.02, on the rows that `recommendation.accepts`. The other rows are for a
        person. Two thirds of the rows are held back to set the threshold, and log_loss replaces the objective accuracy.
    min_recall : float, optional
        Guarantee at least this recall of the positive class, such as 0.95. Rows are held back as for `max_error`, and
        average_precision replaces the objective accuracy.
    confidence : float, default 0.9
        The probability with which the guarantee holds, for new rows that are like the audited ones.
    selectors, combiners : component or list of them, optional
        The methods to try for choosing members and for combining their answers, instead of the default ones.
    folds : int, default 5
        The number of cross-validation folds used to score the recommendation. Ignored if `p` has its own folds.
    seed : int, default 0
        The seed for all random choices.
    out : str or Path, optional
        A folder in which to write the same files as the command `mcsx audit`.
    tracking : bool or dict, default False
        Whether to log the audit to MLflow. A dict turns logging on, and may set "uri" and "experiment".

    Returns
    -------
    Audit
        The recommendation, the verdict on whether it beats the best single member, and the evidence.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(200) % 2
    >>> p = mcsx.Predictions.from_probabilities(0.3 * y[:, None] + 0.7 * rng.random((200, 5)), y)
    >>> audit = mcsx.audit(p, keep=3, objective="roc_auc")
    >>> audit.verdict, len(audit.selected)
    ('shown', 3)
    """
    settings = build_settings(
        AuditSettings,
        keep=keep,
        objective=objective,
        costs=costs,
        budget=budget,
        plan=plan,
        cautious=cautious,
        max_error=max_error,
        min_recall=min_recall,
        confidence=confidence,
        selectors=None if selectors is None else as_list(selectors),
        combiners=None if combiners is None else as_list(combiners),
        folds=folds,
        seed=seed,
    )
    return run_audit(check_predictions(p, allow_open=True), settings, Request.from_python(out, tracking))


@autologging_paused()
def run_audit(
    p: Predictions,
    settings: AuditSettings,
    request: Request,
    files: PredictionSettings | None = None,
    notes: Sequence[str] = (),
    apply_command: str = "",
) -> Audit:
    """Audit the predictions, and save and log the result as `request` asks.

    `files` holds the settings with which the predictions were read, and `notes` holds the warnings from reading them.
    `apply_command` is the command that the report gives for applying the recommendation.
    """
    nested_cv = NestedCV(p, settings)
    costs = None
    if nested_cv.constraints:
        costs = dict(zip(p.names, nested_cv.constraints.costs.tolist(), strict=True))
    label = files.label() if files else "predictions"
    if not files:
        # For a file, the reader has already made these checks, with advice that names its options.
        with collecting_notes(nested_cv.notes):
            warn_about_suspect_members(p)
    cost_files = [Path(given) for given in (settings.costs, settings.cost_matrix) if isinstance(given, str | Path)]

    def work(result: Result, progress: Progress) -> Audit:
        with one_thread():
            report = Audit(**vars(nested_cv.run(progress, result.notes)))
        if report.pricing:
            report.members = with_plan_reasons(report, report.pricing)
        # The monitor cannot compare with a weighted accuracy, or with one from before the recall set the threshold.
        scored = "recommended" if report.use_ensemble or report.pricing else "best_single"
        accuracy = report.held_out[scored] if p.row_weights is None and settings.min_recall is None else None
        # A cascade's later members see the hard rows, so the monitor needs their prices on those rows.
        prices = {step["member"]: step["cost"] for step in report.pricing.steps} if report.pricing else None
        report.recommendation = with_baseline(report.recommendation, p, accuracy, report.n_scored, prices)
        report.apply_command = apply_command
        report.fill(result)
        return report

    return publish(
        work,
        request,
        kind="audit",
        name=f"audit of {label}",
        config={
            "audit": option_values(settings) | {"objective": _objective_config(nested_cv.objective), "costs": costs},
            "input": option_values(files) if files else {},
        },
        data={"name": label, **describe_pool(p)},
        notes=[*notes, *nested_cv.notes],
        inputs=[*(files.paths if files else []), *cost_files],
    )


def _objective_config(objective: Objective) -> str | dict[str, Any]:
    """Describe the objective for the saved configuration: its name alone, or a dict if it has options that are set.

    A function or a scorer cannot be stored in JSON, so its name is stored instead.
    """
    options = {name: value for name, value in option_values(objective).items() if value is not None}
    storable = {name: objective.label() if callable(value) else value for name, value in options.items()}
    return {"name": objective.name, **storable} if options else objective.name
