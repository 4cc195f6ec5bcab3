"""The report of a comparison."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from mcsx.report.charts import Bars, Block, Figure, Line, Lines, Listing, Ranks
from mcsx.report.curves import ALL_CURVES, BANDS, MEMBERS
from mcsx.report.page import Page
from mcsx.report.stress_blocks import Siege

if TYPE_CHECKING:
    from mcsx.studies.comparison import Comparison

_MOST_PANELS, _MOST_SIEGES = 12, 4


def _words(metric: str) -> str:
    return re.sub(r"[/_]", " ", metric)


def _overlay(comparison: Comparison, metric: str, title: str, reading: str) -> Iterator[Figure]:
    panels, few = [], len(comparison.methods) <= 4
    for data, row in list(comparison.cells.items())[:_MOST_PANELS]:
        runs = {method: cell[-1] for method, cell in row.items() if metric in cell[-1].curves}
        lines = [
            Line(method, band.x, band.mean, band.std if few else None)
            for method, run in runs.items()
            if (band := run.curves[metric]).n.any()
        ]
        if lines:
            unit = next(iter(runs.values())).meanings[metric].unit
            panels.append(Lines(lines, MEMBERS, f"{_words(metric)} ({unit})" if unit else _words(metric), data))
    if panels:
        rest = f" The first {_MOST_PANELS} data sets are drawn." * (len(comparison.cells) > _MOST_PANELS)
        reading = f"{reading}{rest} {BANDS * few}"
        yield Figure(re.sub(r"\W", "_", metric), title, reading, panels, ALL_CURVES, labels=comparison.methods)


def sieges(comparison: Comparison) -> dict[str, Siege]:
    """For each data set on which several methods were attacked."""
    found = {
        data: Siege.of_runs({method: cell[-1] for method, cell in row.items()})
        for data, row in comparison.cells.items()
    }
    return {data: siege for data, siege in found.items() if len(siege.rules) > 1}


def _blocks(comparison: Comparison) -> Iterator[Block]:
    metric, tests = comparison.metric, comparison.tests
    header, *rows = comparison.table_rows()
    # Spaces keep a data set that is named like another column apart from it.
    columns = [title + " " * header[:place].count(title) for place, title in enumerate(header)]
    yield Listing(
        f"{metric} ({comparison.meaning.unit})",
        "Mean ± standard deviation over the trials. A star marks the best on a data set, whether or not its lead is "
        "significant.",
        [dict(zip(columns, row, strict=True)) for row in rows],
        "comparison.csv",
    )
    if tests and tests.critical_difference:
        yield Figure(
            "critical_difference",
            "Which methods differ",
            "Methods stand at their mean rank over the data sets, the best on the left. Those that a thick bar joins "
            "are closer than the critical difference, so Nemenyi's test cannot tell them apart.",
            [Ranks(tests.ranks, tests.critical_difference)],
            "tests.csv",
        )
    yield from _overlay(
        comparison,
        metric,
        f"{metric} by round",
        f"Round m uses the first m members; {comparison.direction} is better.",
    )
    if metric != "test/diversity":
        reading = (
            "What a pair of members tells about the truth, less what the two tell singly, on the test rows. It is "
            "negative while members repeat one another, so nearer zero is better."
        )
        yield from _overlay(comparison, "test/diversity", "Diversity by round", reading)
    for place, (data, siege) in enumerate(list(sieges(comparison).items())[:_MOST_SIEGES], 1):
        yield from siege.blocks(f"stress_{place}", f" on {data}")
    if correlations := comparison.diversity_against_gain():
        yield Figure(
            "diversity_against_gain",
            "Which diversity measure predicts the gain",
            "The rank correlation, across the runs, of each measure with the ensemble's gain over its average member. "
            "Size matters here, not sign. Runs that share data or members are not independent, so no p-value is given.",
            [Bars(list(correlations), list(correlations.values()), "Spearman's ρ with the gain")],
            "diversity_against_gain.csv",
        )
    if tests:
        reading = "p is the chance of so large a gap between equal methods; p_holm allows for all the pairs tested."
        yield Listing(
            f"Pairs, after {tests.name}" if tests.critical_difference else f"Pairs, by {tests.name}",
            reading,
            tests.pairs,
            "tests.csv",
        )


def comparison_page(comparison: Comparison, leading: Sequence[Figure] = ()) -> Page:
    attacked = [f"Under attack, on {data}: {siege.findings()[0]}" for data, siege in sieges(comparison).items()]
    return Page(
        "Comparison",
        f"Methods: {len(comparison.methods)}. Data sets: {len(comparison.cells)}.",
        [*comparison.findings(), *attacked[:_MOST_SIEGES]],
        [*leading, *_blocks(comparison)],
        comparison.notes,
        comparison.command,
        comparison.versions,
    )
