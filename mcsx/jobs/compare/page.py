"""The report of a comparison."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mcsx.errors import listing
from mcsx.jobs.compare.table import MethodTable
from mcsx.jobs.stress.summary import StressSummary
from mcsx.results.files import ALL_CURVES
from mcsx.results.html.charts import BANDS, MEMBERS, Bars, Block, Figure, Line, Lines, Listing, Ranks
from mcsx.results.html.page import Page

MOST_PANELS, _MOST_SIEGES = 12, 4
RANKING = "diversity_against_gain"
DIVERSITY = (
    "What a pair of members tells about the truth, less what the two tell singly, on the test rows. It is negative "
    "while members repeat one another, so nearer zero is better."
)


def axis_label(metric: str, unit: str) -> str:
    return re.sub(r"[/_]", " ", metric) + f" ({unit})" * bool(unit)


def _overlay(comparison: MethodTable, metric: str, title: str, reading: str) -> Iterator[Figure]:
    panels, few = [], len(comparison.methods) <= 4
    for data, row in list(comparison.cells.items())[:MOST_PANELS]:
        runs = {method: cell[-1] for method, cell in row.items() if metric in cell[-1].curves}
        lines = [
            Line(method, band.x, band.mean, band.std if few else None)
            for method, run in runs.items()
            if (band := run.curves[metric]).n.any()
        ]
        if lines:
            unit = next(iter(runs.values())).meanings[metric].unit
            panels.append(Lines(lines, MEMBERS, axis_label(metric, unit), data))
    if panels:
        rest = f" The first {MOST_PANELS} data sets are drawn." * (len(comparison.cells) > MOST_PANELS)
        reading = f"{reading}{rest} {BANDS * few}"
        yield Figure(re.sub(r"\W", "_", metric), title, reading, panels, ALL_CURVES, labels=comparison.methods)


def sieges(comparison: MethodTable) -> dict[str, StressSummary]:
    """For each data set on which several methods were attacked."""
    found = {
        data: StressSummary.of_runs({method: cell[-1] for method, cell in row.items()})
        for data, row in comparison.cells.items()
    }
    return {data: siege for data, siege in found.items() if len(siege.rules) > 1}


def main_table(metric: str, unit: str, table_rows: list[list[str]]) -> Listing:
    header, *rows = table_rows
    # Spaces keep a data set that is named like another column apart from it.
    columns = [title + " " * header[:place].count(title) for place, title in enumerate(header)]
    return Listing(
        f"{metric} ({unit})",
        "Mean ± standard deviation over the trials. A star marks the best on a data set, whether or not its lead is "
        "significant.",
        [dict(zip(columns, row, strict=True)) for row in rows],
        "comparison.csv",
    )


def significance_blocks(comparison: MethodTable) -> Iterator[Block]:
    tests = comparison.tests
    if tests and tests.critical_difference:
        yield Figure(
            "critical_difference",
            "Which methods differ",
            "Methods stand at their mean rank over the data sets, the best on the left. Those that a thick bar joins "
            "are closer than the critical difference, so Nemenyi's test cannot tell them apart.",
            [Ranks(tests.ranks, tests.critical_difference)],
            "tests.csv",
        )
    if tests:
        yield Listing(
            f"Pairs, after {tests.name}" if tests.critical_difference else f"Pairs, by {tests.name}",
            "p is the chance of so large a gap between equal methods; p_holm allows for all the pairs tested.",
            tests.pairs,
            "tests.csv",
        )


def ranking_finding(comparison: MethodTable) -> list[str]:
    if not (ranking := comparison.diversity_ranking):
        return []
    best = ranking[0]
    evidence = (
        f"a rank correlation of {best['spearman']:+.2f} (95% interval {best['low']:+.2f} to {best['high']:+.2f}), from "
        f"{best['runs']} runs on {best['data_sets']} data set{'s' * (best['data_sets'] > 1)}"
    )
    gain = "the gain over the average member"
    if best["low"] <= 0 <= best["high"]:
        return [f"No diversity measure is shown to follow {gain}. {best['measure']} comes nearest, with {evidence}."]
    least = min(abs(best["low"]), abs(best["high"]))
    close = [record["measure"] for record in ranking[1:] if abs(record["spearman"]) >= least]
    rest = f" As strong, within that interval: {listing(close, 6)}." if close else ""
    return [f"The diversity measure that best follows {gain} is {best['measure']}, with {evidence}.{rest}"]


def ranking_figure(comparison: MethodTable) -> Iterator[Figure]:
    if ranking := comparison.diversity_ranking:
        names, values, low, high = ([r[key] for r in ranking] for key in ("measure", "spearman", "low", "high"))
        yield Figure(
            RANKING,
            "Which diversity measure follows the gain",
            "Each measure's rank correlation with the ensemble's gain over its average member, taken within each "
            f"data set and then averaged, on the same {ranking[0]['runs']} runs. Size matters, not sign; whiskers are "
            "95% intervals. Weak members make a large gain, so following it need not mean a low error.",
            [Bars(names, values, "Spearman's ρ with the gain", intervals=list(zip(low, high, strict=True)))],
            f"{RANKING}.csv",
        )


def _blocks(comparison: MethodTable, ranking_first: bool) -> Iterator[Block]:
    metric, tests = comparison.metric, list(significance_blocks(comparison))
    if ranking_first:
        yield from ranking_figure(comparison)
    yield main_table(metric, comparison.meaning.unit, comparison.table_rows())
    yield from tests[:-1]
    reading = f"Round m uses the first m members; {comparison.direction} is better."
    yield from _overlay(comparison, metric, f"{metric} by round", reading)
    if metric != "test/diversity":
        yield from _overlay(comparison, "test/diversity", "Diversity by round", DIVERSITY)
    for place, (data, siege) in enumerate(list(sieges(comparison).items())[:_MOST_SIEGES], 1):
        yield from siege.blocks(f"stress_{place}", f" on {data}")
    if not ranking_first:
        yield from ranking_figure(comparison)
    yield from tests[-1:]


def comparison_page(comparison: MethodTable, ranking_first: bool = False) -> Page:
    """Build the page. With `ranking_first`, it opens with the diversity measure that best follows the gain."""
    attacked = [f"Under attack, on {data}: {siege.findings()[0]}" for data, siege in sieges(comparison).items()]
    about_methods = [*comparison.findings(), *attacked[:_MOST_SIEGES]]
    ranking = ranking_finding(comparison)
    return Page(
        "Comparison",
        f"Methods: {len(comparison.methods)}. Data sets: {len(comparison.cells)}.",
        [*ranking, *about_methods] if ranking_first else [*about_methods, *ranking],
        list(_blocks(comparison, ranking_first)),
        comparison.notes,
        comparison.command,
        comparison.versions,
    )
