"""Print the results of a run, a sweep or a comparison: first the answer in words, then the table of numbers."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from mcsx.cli import terminal
from mcsx.errors import counted, warn
from mcsx.jobs.run.job import RunReport
from mcsx.jobs.run.page import leading_findings
from mcsx.jobs.stress.summary import StressSummary
from mcsx.recommendation.guarantee import DEFERS_EVERY_ROW
from mcsx.recommendation.rule import DecisionRule
from mcsx.results.files import REPORT
from mcsx.results.publish import experiment_name
from mcsx.results.result import Result

if TYPE_CHECKING:
    from mcsx.jobs.compare.comparison import Comparison
    from mcsx.jobs.compare.factors import FactorComparison
    from mcsx.jobs.sweep.engine import SweepSummary

# The exit status of a job that finished, but found something that must stop a pipeline.
ALARM_STATUS = 3


def guarantee_status(rule: DecisionRule) -> int:
    """Return the exit status of a job that saved `rule`. If the rule can decide no row, also print an error."""
    if rule.guarantee is None or rule.guarantee.threshold is not None:
        return 0
    terminal.show_error(DEFERS_EVERY_ROW)
    return ALARM_STATUS


def _format_number(value: float, prefix: str = "") -> str:
    return "" if math.isnan(value) else f"{prefix}{value:.4f}"


def show_locations(out: Path, tracked: bool, experiment: str | None = None) -> None:
    terminal.say(f"Results: {out}")
    terminal.say(f"Report:  {out / REPORT}")
    if tracked:
        flags = ["--experiment", experiment] if experiment and experiment != experiment_name(None) else []
        terminal.say(f"MLflow:  {terminal.command_line('ui', *flags)}")


def show_result_locations(result: Result, out: Path) -> None:
    tracking = result.config["tracking"]
    # A plain `mcsx ui` opens only the default store, so it is not suggested for a result that was logged elsewhere.
    show_locations(out, tracking["enabled"] and not tracking["uri"], tracking["experiment"])


def show_run(report: RunReport) -> None:
    result = report.result
    trials = counted(result.data["trials"], "trial")
    members = counted(result.curves["test/error"].x[-1], "member")
    terminal.say("\n".join(leading_findings(result)) + "\n")
    terminal.say(f"{result.name}: {members}, {trials} (a trial is one split into training and test rows)\n")
    rows = []
    for name in result.headline:
        if name in result.metrics:
            mean = _format_number(result.metrics[name]) or "undefined"
            rows.append((name, mean, _format_number(result.spread(name), "± "), result.meanings[name].unit))
    terminal.show_table(("metric", "mean", "std", "unit"), rows, right=(1, 2))
    _show_attack_table(StressSummary.of_run(result))
    terminal.show_notes(result.notes)


def show_comparison(comparison: "Comparison | FactorComparison") -> None:
    # Imported here so that `mcsx --help` does not load SciPy.
    from mcsx.jobs.compare.comparison import Comparison
    from mcsx.jobs.compare.page import main_table, ranking_findings, stress_summaries

    terminal.say("\n".join(comparison.findings()) + "\n")
    table = main_table(comparison.metric, comparison.meaning.unit, comparison.table_rows(), comparison.name_columns)
    terminal.say(f"{table.title}. {table.reading}\n")
    header = list(table.rows[0])
    rows = [list(row.values()) for row in table.rows]
    terminal.show_table(header, rows, right=range(comparison.name_columns, len(header)))
    if isinstance(comparison, Comparison):
        for finding in ranking_findings(comparison):
            terminal.say(finding + "\n")
        for data_set, stress in stress_summaries(comparison).items():
            terminal.say(f"Under attack, on {data_set}: {' '.join(stress.findings())}\n")
            _show_attack_table(stress)
    terminal.show_notes(comparison.notes)


def _show_attack_table(stress: StressSummary) -> None:
    if rows := stress.rows():
        terminal.show_table(list(rows[0]), [list(row.values()) for row in rows])


def show_sweep(summary: "SweepSummary", out: Path) -> int:
    """Show the comparison of the jobs that finished, name the jobs that failed, and return the exit status."""
    if summary.comparison is not None:
        # Imported here so that `mcsx --help` does not load SciPy.
        from mcsx.jobs.sweep.papers import findings_for_paper

        for finding in findings_for_paper(summary.results[0].config["report"].get("paper"), summary.results):
            terminal.say(finding + "\n")
        show_comparison(summary.comparison)
        show_result_locations(summary.results[0], out)
    for message in summary.warnings:
        warn(message)
    if not summary.failed:
        return 0
    details = "".join(f"\n  {outcome.label}: {outcome.failure}" for outcome in summary.failed)
    terminal.show_error(f"{len(summary.failed)} of {len(summary.failed) + len(summary.results)} jobs failed:{details}")
    return 1
