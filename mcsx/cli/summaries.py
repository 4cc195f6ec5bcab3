"""What a run, a sweep and a comparison end with at the terminal."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from mcsx.cli import terminal
from mcsx.errors import listing, warn
from mcsx.files.results import Result
from mcsx.report.page import REPORT
from mcsx.report.stress_blocks import attack_names

if TYPE_CHECKING:
    from mcsx.cli.hydra.task import Outcome
    from mcsx.studies.comparison import Comparison


def _fixed(value: float, prefix: str = "") -> str:
    return "" if math.isnan(value) else f"{prefix}{value:.4f}"


def show_places(out: Path, tracked: bool) -> None:
    terminal.say(f"Results: {out}")
    terminal.say(f"Report:  {out / REPORT}")
    if tracked:
        terminal.say("MLflow:  mcsx ui")


def show_run(outcome: "Outcome") -> None:
    result = outcome.result
    assert result is not None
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
    terminal.show_notes(result.notes)
    tracking = result.config["tracking"]
    show_places(outcome.out, tracking["enabled"] and tracking["uri"] is None)


def show_comparison(comparison: "Comparison") -> None:
    rows = comparison.table_rows()
    terminal.say(f"{comparison.metric} ({comparison.meaning.unit}), mean ± std over the trials; * marks the best\n")
    terminal.show_table(rows[0], rows[1:], right=range(1, len(rows[0])))
    for finding in comparison.findings():
        terminal.say(finding)
    for data, row in comparison.cells.items():
        _show_attacks(data, {method: cell[-1] for method, cell in row.items()})
    terminal.show_notes(comparison.notes)


def _show_attacks(data: str, runs: dict[str, Result]) -> None:
    rows = []
    for attack in dict.fromkeys(name for run in runs.values() for name in attack_names(run)):
        errors = {
            method: round(run.metrics[key], 4)
            for method, run in runs.items()
            if (key := f"stress/{attack}_mean_error") in run.metrics
        }
        if len(errors) > 1:
            extremes = (max(errors.values()), min(errors.values()))
            rows.append([attack, *(f"{listing([m for m in errors if errors[m] == e], 2)}: {e:.4f}" for e in extremes)])
    if rows:
        terminal.say(f"\nMean error under attack, on {data}:\n")
        terminal.show_table(("attack", "breaks first", "holds best"), rows)


def show_sweep(outcomes: list["Outcome"], out: Path, command: str) -> int:
    """Compare the jobs that finished, and name those that did not. Returns the exit status."""
    from mcsx.studies.sweep import save_sweep

    if results := [outcome.result for outcome in outcomes if outcome.result]:
        comparison = save_sweep(results, out, command)
        show_comparison(comparison)
        terminal.show_notes(list(dict.fromkeys(note for result in results for note in result.notes)))
        tracking = results[0].config["tracking"]
        show_places(out, tracking["enabled"] and tracking["uri"] is None)
    # Each job's advice names its own folder; one command on the sweep's folder logs them all.
    for message in dict.fromkeys(text.replace(str(o.out), str(out)) for o in outcomes for text in o.warnings):
        warn(message)
    failed = [outcome for outcome in outcomes if outcome.failure]
    if failed:
        details = "".join(f"\n  {outcome.label}: {outcome.failure}" for outcome in failed)
        terminal.complain(f"{len(failed)} of {len(outcomes)} jobs failed:{details}")
    return 1 if failed else 0
