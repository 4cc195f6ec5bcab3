"""The report of a comparison."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from mcsx.report.charts import Bars, Figure, Line, Lines, Listing, Ranks
from mcsx.report.curves import BANDS, MEMBERS
from mcsx.report.page import Page
from mcsx.report.stress_blocks import attacks_of

if TYPE_CHECKING:
    from mcsx.studies.comparison import Comparison

_MOST_PANELS = 12


def _overlay(comparison: Comparison, metric: str, title: str, reading: str) -> Iterator[Figure]:
    panels, few = [], len(comparison.methods) <= 4
    for data, row in list(comparison.cells.items())[:_MOST_PANELS]:
        runs = {method: cell[-1] for method, cell in row.items() if metric in cell[-1].curves}
        lines = [
            Line(method, band.x, band.mean, band.std if few else None, colour=comparison.methods.index(method))
            for method, run in runs.items()
            if (band := run.curves[metric]).n.any()
        ]
        if lines:
            panels.append(Lines(lines, MEMBERS, next(iter(runs.values())).meanings[metric].unit, data))
    if panels:
        yield Figure(re.sub(r"\W", "_", metric), title, f"{reading} {BANDS * few}", panels)


def _blocks(comparison: Comparison) -> Iterator[Figure | Listing]:
    metric, tests = comparison.metric, comparison.tests
    header, *rows = comparison.table_rows()
    # Spaces keep a data set that is named like another column apart from it.
    columns = [title + " " * header[:place].count(title) for place, title in enumerate(header)]
    yield Listing(
        f"{metric} ({comparison.meaning.unit})",
        "Mean ± standard deviation over the trials. A star marks the best on a data set, whether or not its lead is "
        "significant.",
        [dict(zip(columns, row, strict=True)) for row in rows],
    )
    if tests and tests.critical_difference:
        yield Figure(
            "critical_difference",
            "Which methods differ",
            "Methods stand at their mean rank over the data sets, the best on the left. Nemenyi's test cannot tell "
            "apart those that a thick bar joins.",
            [Ranks(tests.ranks, tests.critical_difference)],
        )
    yield from _overlay(
        comparison,
        metric,
        f"{metric} by round",
        f"Round m uses the first m members; {comparison.direction} is better.",
    )
    if metric != "test/diversity":
        reading = (
            "Brown's pairwise diversity on the test rows. The nearer zero, the less the members repeat one another."
        )
        yield from _overlay(comparison, "test/diversity", "Diversity by round", reading)
    for place, (data, row) in enumerate(list(comparison.cells.items())[:4]):
        for figure in attacks_of({method: cell[-1] for method, cell in row.items()}):
            figure.name, figure.title = f"stress_{place + 1}", f"Which breaks first on {data}"
            yield figure
    if correlations := comparison.diversity_against_gain():
        yield Figure(
            "diversity_against_gain",
            "Which diversity measure predicts the gain",
            "The rank correlation, across the runs, of each measure with the ensemble's gain over its average member. "
            "Size matters here, not sign. Runs that share data or members are not independent, so no p-value is given.",
            [Bars(list(correlations), list(correlations.values()), "Spearman's ρ with the gain")],
        )
    if tests:
        reading = "p is for the pair alone; p_holm allows for all the pairs tested."
        yield Listing(
            f"Pairs, after {tests.name}" if tests.critical_difference else f"Pairs, by {tests.name}",
            reading,
            tests.pairs,
        )


def comparison_page(comparison: Comparison, leading: Sequence[Figure] = ()) -> Page:
    return Page(
        "Comparison",
        f"Methods: {len(comparison.methods)}. Data sets: {len(comparison.cells)}.",
        comparison.findings(),
        [*leading, *_blocks(comparison)],
        comparison.notes,
        comparison.command,
        comparison.versions,
    )
