"""The part of an audit's report that says how many samples to pay for."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mcsx.errors import counted
from mcsx.jobs.audit.outcome import AuditOutcome
from mcsx.results.html.charts import Block, Figure, Line, Lines, Listing

# The report suggests the fewest samples that lose at most this much accuracy.
_SMALL_LOSS = 0.005
# The chart has at most this many lines.
_MAX_LINES = 8

SIZES_CAPTION = (
    "Accuracy with at most this many samples per row, averaged over random choices among the recorded samples. A model "
    "answers with the vote of its samples."
)


def _curves(audit: AuditOutcome) -> dict[str, list[dict[str, Any]]]:
    """Group the records by member, with the ensemble first under the name "", and then the kept members."""
    curves = defaultdict(list)
    for record in sorted(audit.by_samples, key=lambda record: record["member"] not in ("", *audit.selected)):
        curves[record["member"]].append(record)
    return curves


def _describe_loss(record: dict[str, Any]) -> str:
    change, low, high = (round(-100 * record[key], 2) + 0.0 for key in ("loss", "high", "low"))
    return f"{change:+.2f} points (95% interval {low:+.2f} to {high:+.2f})"


def findings(audit: AuditOutcome) -> Iterator[str]:
    """Say what the recommended rule gains from its samples, and what early stopping would save."""
    name, curve = next(iter(_curves(audit).items()), (None, []))
    if name not in ("", *audit.selected):
        return
    subject, per = ("The ensemble", " per model") if name == "" else (f"The member '{name}'", "")
    one, full = curve[0], curve[-1]
    text = (
        f"{subject} has an accuracy of {one['accuracy']:.1%} with 1 sample{per}, and {full['accuracy']:.1%} with all "
        f"the samples (up to {full['samples']:,})."
    )
    # If every smaller number loses too much, say what the next smaller one loses.
    fewer = next((record for record in curve[:-1] if record["loss"] <= _SMALL_LOSS), curve[-2])
    yield f"{text} Using {counted(fewer['samples'], 'sample')}{per} instead changes it by {_describe_loss(fewer)}."
    stopping = next(record for record in audit.early_stopping if record["member"] == name)
    yield (
        f"Stopping early with mcsx.self_consistency would draw {stopping['drawn']:.1f} of the "
        f"{stopping['recorded']:.1f} samples per row, which saves {1 - stopping['drawn'] / stopping['recorded']:.0%}. "
        f"The accuracy would change by {_describe_loss(stopping)}."
    )


def size_rows(audit: AuditOutcome) -> list[dict[str, str]]:
    sizes = sorted({record["samples"] for record in audit.by_samples})
    return [
        {"samples": name or "the ensemble"}
        | dict.fromkeys(map(str, sizes), "")
        | {str(record["samples"]): f"{record['accuracy']:.1%}" for record in curve}
        for name, curve in _curves(audit).items()
    ]


def blocks(audit: AuditOutcome) -> Iterator[Block]:
    if not audit.by_samples:
        return
    lines = [
        Line(name or "the ensemble", [r["samples"] for r in curve], [100 * r["accuracy"] for r in curve])
        for name, curve in _curves(audit).items()
    ]
    yield Figure(
        "samples",
        "What each further sample is worth",
        f"{SIZES_CAPTION} Where a curve levels off, more samples add cost but no gain.",
        [Lines(lines[:_MAX_LINES], "samples per row and model", "accuracy (%)")],
        "by_samples.csv",
    )
    rows = [
        {
            "member": record["member"] or "the ensemble",
            "samples recorded": f"{record['recorded']:.1f}",
            "samples drawn": f"{record['drawn']:.1f}",
            "accuracy": f"{record['accuracy']:.1%}",
            "change from using all": _describe_loss(record),
        }
        for record in audit.early_stopping
    ]
    caption = (
        "The default rule of mcsx.self_consistency, replayed on each model's samples. "
        "The counts are means per row, and those of the ensemble add up its members."
    )
    yield Listing("What stopping early would save", caption, rows, "early_stopping.csv")
