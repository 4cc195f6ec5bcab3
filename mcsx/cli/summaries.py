"""What a run, a sweep and a comparison end with at the terminal."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from mcsx.cli import terminal
from mcsx.errors import warn
from mcsx.jobs.run.job import RunReport
from mcsx.jobs.run.page import leading_findings
from mcsx.jobs.stress.summary import StressSummary
from mcsx.results.html.page import REPORT
from mcsx.results.result import Result

if TYPE_CHECKING:
    from mcsx.jobs.compare.comparison import Comparison
    from mcsx.jobs.compare.factors import FactorComparison
    from mcsx.jobs.sweep.engine import SweepSummary


def _fixed(value: float, prefix: str = "") -> str:
    return "" if math.isnan(value) else f"{prefix}{value:.4f}"


def show_places(out: Path, tracked: bool) -> None:
    terminal.say(f"Results: {out}")
    terminal.say(f"Report:  {out / REPORT}")
    if tracked:
        terminal.say("MLflow:  mcsx ui")


def show_places_of(result: Result, out: Path) -> None:
    tracking = result.config["tracking"]
    show_places(out, tracking["enabled"] and not tracking["uri"])


def show_how_to_apply(out: Path) -> None:
    from mcsx.recommendation.api import FILE

    terminal.say(f"Apply:   {terminal.command_line('apply', str(out / FILE), 'NEW_FILE')}")


def show_run(report: RunReport) -> None:
    result = report.result
    trials = result.data["trials"]
    terminal.say(f"{result.name}: {trials} trial{'s' * (trials > 1)}, at round {result.curves['test/error'].x[-1]}\n")
    rows = [
        (
            name,
            _fixed(result.metrics[name]) or "undefined",
            _fixed(result.spread(name), "± "),
            result.meanings[name].unit,
        )
        for name in result.headline
        if name in result.metrics
    ]
    terminal.show_table(("metric", "mean", "std", "unit"), rows, right=(1, 2))
    _show_breaks(StressSummary.of_run(result))
    terminal.say("\n".join(leading_findings(result)) + "\n")
    terminal.show_notes(result.notes)


def show_comparison(comparison: "Comparison | FactorComparison") -> None:
    # Imported here so that `mcsx --help` does not load SciPy.
    from mcsx.jobs.compare.comparison import Comparison
    from mcsx.jobs.compare.page import ranking_finding, sieges

    rows = comparison.table_rows()
    terminal.say(f"{comparison.metric} ({comparison.meaning.unit}), mean ± std over the trials; * marks the best\n")
    terminal.show_table(rows[0], rows[1:], right=range(comparison.name_columns, len(rows[0])))
    for finding in comparison.findings():
        terminal.say(finding)
    if isinstance(comparison, Comparison):
        for finding in ranking_finding(comparison):
            terminal.say(finding)
        for data, siege in sieges(comparison).items():
            terminal.say(f"\nUnder attack, on {data}: {' '.join(siege.findings())}\n")
            _show_breaks(siege)
    terminal.show_notes(comparison.notes)


def _show_breaks(siege: StressSummary) -> None:
    if rows := siege.rows():
        terminal.show_table(list(rows[0]), [list(row.values()) for row in rows])


def show_sweep(summary: "SweepSummary", out: Path) -> int:
    """Show the comparison of the jobs that finished, name those that failed, and return the exit status."""
    if summary.comparison is not None:
        show_comparison(summary.comparison)
        terminal.show_notes(list(dict.fromkeys(note for result in summary.results for note in result.notes)))
        show_places_of(summary.results[0], out)
    for message in summary.warnings:
        warn(message)
    if not summary.failed:
        return 0
    details = "".join(f"\n  {outcome.label}: {outcome.failure}" for outcome in summary.failed)
    terminal.complain(f"{len(summary.failed)} of {len(summary.failed) + len(summary.results)} jobs failed:{details}")
    return 1
