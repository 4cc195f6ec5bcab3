"""Define `mcsx.monitor`, and the `Monitoring` that it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Meaning
from mcsx.components.options import build_settings, option_values
from mcsx.errors import McsxError
from mcsx.jobs.label_lists import TO_LABEL_FILE, check_list_is_blank
from mcsx.jobs.monitor import page
from mcsx.jobs.monitor.batch import Batch, read_batch
from mcsx.jobs.monitor.outcome import MonitorOutcome, compute_outcome
from mcsx.jobs.monitor.signals import ABSTENTION, DISAGREEMENT
from mcsx.maths.stats.reproducibility import one_thread
from mcsx.predictions import Predictions
from mcsx.readers.answers import name_frames
from mcsx.readers.panels import LIST_COLUMNS, PanelArguments
from mcsx.recommendation.api import Recommendation
from mcsx.recommendation.baseline import Baseline
from mcsx.results.files import RECOMMENDATION, Files, json_text, records_text
from mcsx.results.html.page import Page
from mcsx.results.provenance import fingerprint
from mcsx.results.publish import Progress, Report, Request, publish, record_metrics, save
from mcsx.results.result import Result

# The version of the layout of monitor.json, and the attributes of `Monitoring` that it holds.
FORMAT = 1
_JSON_ATTRIBUTES = (
    *("alarm", "cause", "changed", "alpha", "n_rows", "n_random"),
    *("deferred", "cost", "accuracy", "guarantee", "new_models"),
)
# Each member's numbers are logged as metrics only if there are at most this many members.
_MAX_LOGGED_MEMBERS = 30


@dataclass(repr=False)
class Monitoring(MonitorOutcome, Report):
    """The result of `mcsx.monitor`: whether new rows differ from a recommendation's baseline, and why.

    In a notebook, it displays as its report.

    Attributes
    ----------
    changed : list of str
        The names of the members that changed far more than the others. It may be empty even if there is an alarm.
    cause : {"none", "members", "rows", "members and rows", "unclear"}
        What changed. "none" means that there is no alarm, and "unclear" that mcsx cannot tell what caused the alarm.
    checks : list of dict
        The tests, as in checks.csv. Each has a "subject", a "signal", the proportions in the "baseline" and the "new"
        rows, an uncorrected "p_value", and whether it raised an "alarm".
    n_rows, n_random : int
        The number of new rows, and the number of labelled rows that count as a random sample of them.
    deferred, cost : dict of str to float
        The share of rows that is deferred to a person, and the members' cost per row, with the keys "baseline" and
        "new". Each is empty if the audit had no guarantee, or no costs.
    accuracy : dict of str to float
        The rule's accuracy: an "estimate", and a 95% interval from "low" to "high". It is empty without labelled rows.
    guarantee : dict
        Its "status" is "holds", "unknown", "doubtful" (probably broken, but too few labels for an alarm) or "broken".
        If it covers any labelled "rows", it also has the "estimate" of the error or recall, with a 95% interval from
        "low" to "high". It is empty if the rule has no guarantee.
    new_models : list of dict
        Each "model" that the audit never saw. Its "verdict" says whether a "gain" in accuracy from adding it is "shown"
        or "not shown", or is "unknown" for lack of labels.
    trends : list of dict
        If the rows have times, the proportions in each period, as in trends.csv.
    to_label : list of dict
        Random rows to label next, as in to_label.csv.
    alpha : float
        The highest probability of a false alarm.
    recommendation : Recommendation
        The rule that was monitored.
    notes : list of str
        The warnings that were raised.
    result : Result
        The configuration and metrics that are saved and tracked.
    """

    notes: list[str] = field(kw_only=True)
    result: Result = field(kw_only=True)
    _add_labels_command = ""

    def findings(self) -> list[str]:
        """Return the main findings as text, as `mcsx monitor` prints them."""
        return list(page.sentences(self))

    def __repr__(self) -> str:
        return "\n".join([*self.findings(), *self.notes])

    def _page(self) -> Page:
        result = self.result
        subtitle = f"{self.n_rows:,} new rows, compared with {result.data['baseline_rows']:,} rows in the baseline."
        blocks = list(page.blocks(self, self._add_labels_command))
        title = f"Monitoring of {result.data['name']}"
        return Page(title, subtitle, self.findings(), blocks, self.notes, result.command, result.versions)

    def _metrics(self) -> dict[str, tuple[float, Meaning]]:
        share = Meaning("share of rows")
        metrics = {
            "monitor/alarm": (float(self.alarm), Meaning("alarms", "lower")),
            "monitor/changed_members": (float(len(self.changed)), Meaning("members", "lower")),
            **{f"accuracy/{key}": (value, Meaning("share of rows", "higher")) for key, value in self.accuracy.items()},
        }
        if self.deferred:
            metrics["monitor/deferred"] = (self.deferred["new"], share)
        if self.cost:
            metrics["monitor/cost"] = (self.cost["new"], Meaning("cost per row", "lower"))
        prefixes = {DISAGREEMENT.name: "disagreement", ABSTENTION.name: "abstention"}
        members = self.recommendation.members
        for check in self.checks:
            if check["signal"] in prefixes and check["subject"] in members and len(members) <= _MAX_LOGGED_MEMBERS:
                metrics[f"{prefixes[check['signal']]}/{check['subject']}"] = (check["new"], share)
        return metrics

    def _data_files(self, page: Page) -> Files:
        return {
            "monitor.json": json_text({"format": FORMAT} | {name: getattr(self, name) for name in _JSON_ATTRIBUTES}),
            "checks.csv": records_text(self.checks),
            TO_LABEL_FILE: records_text(self.to_label, columns=LIST_COLUMNS),
            **({"trends.csv": records_text(self.trends)} if self.trends else {}),
        }

    def _check_folder(self, folder: Path) -> None:
        _check_folder(folder)

    def save(self, folder: str | Path) -> None:
        """Write the files that `mcsx monitor` writes into `folder`, which is created if necessary."""
        save(folder, self._files(), self.result, check=self._check_folder)


def _check_folder(folder: Path) -> None:
    if (folder / RECOMMENDATION).is_file() and (folder / "report.html").is_file():
        raise McsxError(
            f"'{folder}' holds an audit or a consensus, whose report the monitor would overwrite. Choose another "
            "output folder."
        )
    check_list_is_blank(folder)


def monitor(
    recommendation: Recommendation | str | Path,
    predictions: Any,
    *,
    costs: Any = None,
    alpha: float = 0.01,
    seed: int = 0,
    out: str | Path | None = None,
    tracking: bool | Mapping[str, Any] = False,
    **options: Any,
) -> Monitoring:
    """Compare new predictions with a recommendation's baseline, and say whether a member or the rows have changed.

    Parameters
    ----------
    recommendation : Recommendation or path
        The deployed rule, from an audit or a consensus.
    predictions : Predictions, data frame, dict, array, path, or list of frames and paths
        The members' predictions for the new rows, with true labels for all of them, a random sample or none. In a list,
        the predictions may be followed by `to_label` tables from earlier results, with their "label" column filled in.
    costs : dict, array, data frame or file, optional
        What the new rows cost, as for `audit`. By default, their columns of costs if the audit read such columns, and
        otherwise the audit's prices.
    alpha : float, default 0.01
        The highest probability of an alarm if nothing has changed, over all the checks together.
    seed : int, default 0
        The seed for drawing the rows to label, and the folds that assess a new model.
    out : str or Path, optional
        A folder in which to save the same files that `mcsx monitor` writes.
    tracking : bool or dict, default False
        Whether to log the result to MLflow. A dict may set the "uri" and the "experiment".
    **options
        Options for reading a table, as in `read_predictions`, such as `target`, `groups` and `time`.

    Returns
    -------
    Monitoring
        Whether there is an alarm, which members changed, and what any true labels show.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=2000)
    >>> answers = y[:, None] ^ (rng.random((2000, 3)) < 0.15)
    >>> audit = mcsx.audit(mcsx.Predictions.from_labels(answers[:1000], y[:1000]))
    >>> answers[1000:1300, 2] = 0
    >>> mcsx.monitor(audit.recommendation, answers[1000:]).changed
    ['m3']
    """
    rule = Recommendation.load(recommendation) if isinstance(recommendation, str | Path) else recommendation
    if not isinstance(rule, Recommendation):
        raise McsxError(
            f"monitor() needs a Recommendation or its path, but got {type(rule).__name__}. For an audit or a "
            "consensus, give its attribute `recommendation`."
        )
    baseline_of(rule)  # Raises an error, before the new rows are read, if the rule has no baseline.
    batch = _batch(rule, predictions, options).priced(rule, costs)
    return run_monitor(rule, batch, alpha, seed, Request.from_python(out, tracking))


def _batch(rule: Recommendation, source: Any, options: dict[str, Any]) -> Batch:
    is_array = isinstance(source, np.ndarray)
    if is_array or (isinstance(source, Mapping) and any(np.ndim(values) == 2 for values in source.values())):
        return Batch.of(rule, rule._read(source, options))
    if not isinstance(source, Predictions):
        path, frames = name_frames(source)
        return read_batch(rule, build_settings(PanelArguments, path=path, **rule.reading | options), frames)
    if options:
        raise McsxError(
            f"monitor() cannot use the argument '{next(iter(options))}' with Predictions, because it says how to read "
            "a table. Give the rows' labels, groups and times when you build the Predictions."
        )
    return Batch.of(rule, source)


def baseline_of(rule: Recommendation) -> Baseline:
    if rule.baseline is None:
        raise McsxError(
            "This recommendation has no baseline to compare new rows with, because an earlier version of mcsx saved "
            "it. It can still be applied. To monitor it, run its audit or consensus again on the original rows."
        )
    return rule.baseline


def run_monitor(
    rule: Recommendation, batch: Batch, alpha: float, seed: int, request: Request, add_labels_command: str = ""
) -> Monitoring:
    """Compare the batch with the rule's baseline, and save and log the result as `request` asks."""
    baseline = baseline_of(rule)
    if not isinstance(alpha, float) or not 0 < alpha <= 0.5:
        raise McsxError(f"alpha, the probability of a false alarm, must be above 0 and at most 0.5, not {alpha!r}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise McsxError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    if request.out:
        _check_folder(request.out)

    def work(result: Result, progress: Progress) -> Monitoring:
        with one_thread():
            outcome = compute_outcome(rule, baseline, batch, alpha, seed)
        report = Monitoring(**vars(outcome), notes=result.notes, result=result)
        report._add_labels_command = add_labels_command
        record_metrics(result, report._metrics())
        return report

    panel, files = batch.panel, batch.files
    label = files.label() if files else "predictions"
    n_rows, n_members, n_classes = panel.shape
    return publish(
        work,
        request,
        kind="monitor",
        name=f"monitoring of {label}",
        config={"monitor": {"alpha": alpha, "seed": seed}, "input": option_values(files) if files else {}},
        data={
            "name": label,
            "rows": n_rows,
            "members": n_members,
            "classes": 0 if panel.open else n_classes,
            "baseline_rows": baseline.observations.n_rows,
            "fingerprint": fingerprint(panel.rows, panel.members, panel.codes, panel.names),
        },
        notes=batch.notes,
        inputs=files.paths if files else [],
    )
