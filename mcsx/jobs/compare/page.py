"""Build the HTML report of a comparison: its findings, tables and figures."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from mcsx.errors import counted, listing
from mcsx.jobs.compare import verdict
from mcsx.jobs.compare.pooling import with_pooled_curves
from mcsx.jobs.compare.ranking import is_clear
from mcsx.jobs.compare.table import MethodTable
from mcsx.jobs.stress.summary import StressSummary
from mcsx.maths.stats.significance import Difference, Tests
from mcsx.results.files import ALL_CURVES
from mcsx.results.html.charts import BANDS, MEMBERS, Bars, Block, Figure, Line, Lines, Listing, Ranks
from mcsx.results.html.page import Page

# The most panels in one figure. Each data set normally has one panel.
MAX_PANELS = 12
_MAX_ATTACKED_DATA_SETS = 4
# A table of results with more columns than this is shown with a row for each data set, if that makes it narrower.
_MAX_COLUMNS = 8
# With more methods than this, a chart has no standard deviation bands, because they would hide one another.
_MAX_METHODS_WITH_BANDS = 4
_RANKING_NAME = "diversity_against_gain"
DIVERSITY_CAPTION = (
    "Diversity is what two members tell about the true label together, minus what they tell separately. It is "
    "measured on the test rows. Two accurate members give mostly the same information, so their diversity is negative "
    "even if their errors are independent. So a value nearer zero does not by itself mean a better ensemble."
)


def metric_title(metric: str, unit: str) -> str:
    return f"{metric} ({unit})" if unit else metric


def axis_label(metric: str, unit: str) -> str:
    """Return a metric's name as an axis label, such as "test error (share of rows)"."""
    return metric_title(re.sub(r"[/_]", " ", metric), unit)


def _curves_figure(comparison: MethodTable, metric: str, title: str, caption: str) -> Iterator[Figure]:
    """Yield a figure of a metric against the number of members, with a line per method and a subplot per data set.

    Yield nothing if no run recorded the metric as a curve.
    """
    has_bands = len(comparison.methods) <= _MAX_METHODS_WITH_BANDS
    panels = []
    for data_set, row in list(comparison.cells.items())[:MAX_PANELS]:
        runs = {method: with_pooled_curves(cell) for method, cell in row.items() if metric in cell[-1].curves}
        lines = []
        for method, run in runs.items():
            curve = run.curves[metric]
            if curve.n.any():
                lines.append(Line(method, curve.x, curve.mean, curve.std if has_bands else None))
        if lines:
            unit = next(iter(runs.values())).meanings[metric].unit
            panels.append(Lines(lines, MEMBERS, axis_label(metric, unit), data_set))
    if not panels:
        return
    if len(comparison.cells) > MAX_PANELS:
        caption += f" Only the first {MAX_PANELS} data sets are drawn."
    if has_bands:
        caption += f" {BANDS}"
    yield Figure(re.sub(r"\W", "_", metric), title, caption, panels, ALL_CURVES, labels=comparison.methods)


def stress_summaries(comparison: MethodTable) -> dict[str, StressSummary]:
    """Summarise the stress tests (error under corrupted predictions) for each data set with several tested methods."""
    summaries = {
        data_set: StressSummary.of_runs({method: with_pooled_curves(cell) for method, cell in row.items()})
        for data_set, row in comparison.cells.items()
    }
    return {data_set: summary for data_set, summary in summaries.items() if len(summary.rules) > 1}


def main_table(metric: str, unit: str, table_rows: list[list[str]], name_columns: int = 1) -> Listing:
    header, *rows = table_rows
    has_spread = any("±" in cell for row in rows for cell in row[name_columns:])
    if name_columns == 1 and len(header) > max(_MAX_COLUMNS, len(table_rows)):
        header, *rows = map(list, zip(["data set", *header[1:]], *rows, strict=True))
    # Column names must be unique, so add trailing spaces to a repeated name, such as a data set called "method".
    columns = [title + " " * header[:index].count(title) for index, title in enumerate(header)]
    caption = "A star marks the best value on a data set, even if its lead is not significant."
    if has_spread:
        caption = f"Each cell is the mean ± standard deviation over the trials. {caption}"
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    return Listing(metric_title(metric, unit), caption, records, "comparison.csv")


def rank_figure(comparison: MethodTable) -> Iterator[Figure]:
    """Yield a figure of the mean ranks that shows which methods differ, if Friedman's test found that some do."""
    tests = comparison.tests
    if not (tests and tests.critical_difference and tests.rejects):
        return
    gap, control = tests.critical_difference, comparison.control
    panel: Ranks | Bars
    if control is None:
        panel = Ranks(tests.ranks, gap)
        caption = (
            "Each method is placed at its mean rank over the data sets, with the best on the left. Methods joined by a "
            "thick bar are closer than the critical difference, so Nemenyi's test finds no significant difference "
            "between them."
        )
    else:
        leads = {method: tests.ranks[control] - rank for method, rank in tests.ranks.items() if method != control}
        intervals = [(lead - gap, lead + gap) for lead in leads.values()]
        panel = Bars(list(leads), list(leads.values()), "lead in mean rank over the control", intervals=intervals)
        caption = (
            f"A bar to the right means a better mean rank than the control, {control}. The whiskers show the critical "
            f"difference of Holm's test, {gap:.2f}. A method differs significantly if its whiskers do not cross zero."
        )
    yield Figure("critical_difference", "Which methods differ", caption, [panel], "tests.csv")


def pair_tables(comparison: MethodTable) -> Iterator[Listing]:
    """Yield a table of p-values for each kind of test that the verdict uses."""
    tests = comparison.tests
    if tests and comparison._can_test_across and (tests.rejects or not tests.overall):
        name = verdict.pair_test_name(comparison) if tests.overall else tests.name
        yield _pair_table(f"Pairs across the data sets, by {name}", tests, "tests.csv")
    if tests := comparison._data_set_tests:
        yield _pair_table(f"Pairs on each data set, by {tests.name}", tests, "tests_by_data_set.csv")


def _pair_table(title: str, tests: Tests, file: str) -> Listing:
    """Build a table with each pair of methods, its corrected p-value and its winner. The lowest p comes first."""

    def key(difference: Difference) -> tuple[str | None, frozenset[str]]:
        return difference.data, frozenset((difference.better, difference.worse))

    winners = {key(difference): difference.better for difference in tests.differences}
    rows: list[dict[str, Any]] = []
    for pair in tests.pairs:
        winner = winners.get((pair.get("data"), frozenset((pair["first"], pair["second"]))))
        row = {name: pair[name] for name in ("data", "first", "second") if name in pair}
        row["p"] = pair.get("p_nemenyi", pair["p_holm"])
        row["better"] = {pair["first"]: "first", pair["second"]: "second"}.get(winner, "neither")
        rows.append(row)
    caption = (
        "p is the probability of a gap at least this large if the two methods were equally good. It is corrected for "
        f"the number of pairs tested. One method is significantly better if p is below {tests.alpha:.3g}."
    )
    return Listing(title, caption, sorted(rows, key=lambda row: row["p"]), file)


def ranking_findings(comparison: MethodTable) -> list[str]:
    """Name the diversity measure, if any, that correlates best with the ensemble's gain over its average member."""
    if not comparison.diversity_ranking:
        return []
    best, *others = comparison.diversity_ranking
    correlation = (
        f"a rank correlation of {best['spearman']:+.2f} (95% interval {best['low']:+.2f} to {best['high']:+.2f}), from "
        f"{best['runs']} runs on {counted(best['data_sets'], 'data set')}"
    )
    gain = "the ensemble's gain over its average member"
    if not is_clear(best, len(comparison.diversity_ranking)):
        return [
            f"No diversity measure is clearly correlated with {gain}, after a correction for testing several "
            f"measures. The strongest is '{best['measure']}', with {correlation}."
        ]
    finding = f"The diversity measure that correlates best with {gain} is '{best['measure']}', with {correlation}."
    weakest_in_interval = min(abs(best["low"]), abs(best["high"]))
    similar = [record["measure"] for record in others if abs(record["spearman"]) >= weakest_in_interval]
    if similar:
        finding += f" Ignoring the sign, these measures also lie within that interval: {listing(similar, 6)}."
    return [finding]


def ranking_figure(comparison: MethodTable) -> Iterator[Figure]:
    ranking = comparison.diversity_ranking
    if not ranking:
        return
    names = [record["measure"] for record in ranking]
    correlations = [record["spearman"] for record in ranking]
    intervals = [(record["low"], record["high"]) for record in ranking]
    yield Figure(
        _RANKING_NAME,
        "Which diversity measure follows the gain",
        "Each bar is a measure's rank correlation with the ensemble's gain over its average member. It is computed "
        f"within each data set and then averaged, on the same {ranking[0]['runs']} runs for every measure. A longer "
        "bar means a stronger correlation, whether positive or negative. Whiskers are 95% intervals. An ensemble of "
        "weak members can have a large gain and still a high error, so a measure that predicts the gain may not "
        "predict a low error.",
        [Bars(names, correlations, "Spearman's ρ with the gain", intervals=intervals)],
        f"{_RANKING_NAME}.csv",
    )


def _blocks(comparison: MethodTable, ranking_first: bool) -> Iterator[Block]:
    """Yield the report's tables and figures in order. The tables of p-values, which can be long, come last."""
    metric = comparison.metric
    if ranking_first:
        yield from ranking_figure(comparison)
    yield main_table(metric, comparison.meaning.unit, comparison.table_rows())
    yield from rank_figure(comparison)
    caption = f"At round m, the ensemble uses its first m members. A {comparison.direction} value is better."
    yield from _curves_figure(comparison, metric, f"{metric} by round", caption)
    if metric != "test/diversity":
        yield from _curves_figure(comparison, "test/diversity", "Diversity by round", DIVERSITY_CAPTION)
    attacked = list(stress_summaries(comparison).items())[:_MAX_ATTACKED_DATA_SETS]
    for number, (data_set, stress) in enumerate(attacked, 1):
        yield from stress.blocks(f"stress_{number}", f" on {data_set}")
    if not ranking_first:
        yield from ranking_figure(comparison)
    yield from pair_tables(comparison)


def comparison_page(comparison: MethodTable, ranking_first: bool = False) -> Page:
    """Build a comparison's report. With `ranking_first`, it opens with the ranking of the diversity measures."""
    attacked = [
        f"Under attack, on {data_set}: {stress.findings()[0]}"
        for data_set, stress in stress_summaries(comparison).items()
    ]
    about_methods = [*verdict.findings(comparison), *attacked[:_MAX_ATTACKED_DATA_SETS]]
    ranking = ranking_findings(comparison)
    return Page(
        "Comparison",
        f"{counted(len(comparison.methods), 'method')} on {counted(len(comparison.cells), 'data set')}.",
        [*ranking, *about_methods] if ranking_first else [*about_methods, *ranking],
        list(_blocks(comparison, ranking_first)),
        comparison.notes,
        comparison.command,
        comparison.versions,
    )
