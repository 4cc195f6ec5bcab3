"""The report of one run."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from mcsx.report import curves
from mcsx.report.charts import Figure, Lines, Listing, Scatter, clustered_map
from mcsx.report.curves import BANDS, ERROR, panel
from mcsx.report.page import Page
from mcsx.report.stress_blocks import stress_blocks, stress_findings

if TYPE_CHECKING:
    from mcsx.files.results import Result

_HAS_FIGURE = re.compile(
    r"(stress|no_panacea)/.*|(train|test)/((member_|oracle_|kappa_)?error|relevancy|(conditional_)?redundancy"
    r"|(good_|bad_)?diversity|diversity_order3|redundancy_map)"
)
_MOST_FURTHER = 12


def run_page(result: Result) -> Page:
    data = result.data
    subtitle = f"{data['rows']:,} rows, {data['classes']} classes, {data['trials']} trial{'s' * (data['trials'] > 1)}."
    blocks = [
        *_curve_figures(result),
        *_table_blocks(result),
        *stress_blocks(result),
        *_further_blocks(result),
        _final_values(result),
    ]
    findings = [*_findings(result), *stress_findings(result)]
    return Page(result.name, subtitle, findings, blocks, result.notes, result.command, result.versions)


def _change(first: float, last: float) -> str:
    verb = (
        "stays near" if abs(last - first) < max(0.01, 0.1 * abs(first)) else "falls to" if last < first else "rises to"
    )
    return f"starts at {first:.3f} bits and {verb} {last:.3f}"


def _findings(result: Result) -> Iterator[str]:
    values, errors = result.metrics, result.curves["test/error"]
    gain = values["test/member_error"] - values["test/error"]
    verdict = (
        "combining makes no difference"
        if abs(gain) < 5e-4
        else f"combining {'gains' if gain > 0 else 'loses'} {100 * abs(gain):.1f} points"
    )
    yield (
        f"The ensemble errs on {values['test/error']:.1%} of test rows, and its average member on "
        f"{values['test/member_error']:.1%}: {verdict}. On {values['test/oracle_error']:.1%} no member is right."
    )
    enough = int(errors.x[np.flatnonzero(errors.mean > errors.mean[-1] + 0.005).max(initial=-1) + 1])
    if enough <= errors.x[-1] / 2:
        yield (
            f"From round {enough} of {errors.x[-1]} on, the test error is never over half a point above its final "
            "value."
        )
    if (redundancy := result.curves.get("train/redundancy")) and redundancy.n.sum() > redundancy.n.max():
        start, relevancy = redundancy.mean[redundancy.n > 0][0], result.curves["train/relevancy"].mean
        yield (
            f"As members join, the redundancy of a pair {_change(start, redundancy.mean[-1])}, "
            f"while a member's relevancy {_change(relevancy[0], relevancy[-1])}."
        )
    if not math.isnan(third := values.get("train/diversity_order3", math.nan)) and "train/diversity" in values:
        yield (
            f"Diversity is {values['train/diversity']:+.3f} bits a pair, and {third:+.3f} a triple, which no pairwise "
            "measure sees."
        )
    if "test/information" in values:
        yield (
            f"The members' labels carry at least about {values['test/information']:.3f} bits on the truth, enough for "
            f"an error of {values['test/best_error_at_most']:.1%} or less. The combiner leaves "
            f"{values['test/combination_loss']:.3f} bits undecoded; even the best leaves some."
        )
    if values["test/tie_share"] > 0.005:
        yield f"{values['test/tie_share']:.1%} of test rows are ties, so the rule that breaks them matters."


def _figure(name: str, title: str, reading: str, *panels: Lines) -> Iterator[Figure]:
    if drawn := [found for found in panels if found.lines]:
        yield Figure(name, title, f"{reading} {BANDS}", drawn)


def _curve_figures(result: Result) -> Iterator[Figure]:
    beside = {"test/member_error": "average member (test)", "test/oracle_error": "oracle (test)"}
    yield from _figure(
        "error",
        "Error",
        "Round m uses the first m members. The oracle is right whenever any member is, so the gap between it and "
        "the average member is the room that a combiner has.",
        curves.errors(result, "The ensemble"),
        panel(result, beside, ERROR, "Its members", first_colour=2),
    )
    yield from _figure(
        "diversity",
        "Relevancy and diversity",
        "Brown's terms on the training rows. Relevancy is what a member knows; redundancy is what a pair repeats, "
        "and counts against the ensemble; conditional redundancy counts for it. Diversity is their difference. "
        "Dashed lines show what counting noise alone would read.",
        curves.trade_off(result),
        curves.components(result),
    )
    yield from _figure(
        "orders",
        "The decomposition by order",
        "Order k is what k members share beyond all their smaller groups, as a mean per subset on the training rows. "
        "Signs that alternate are the mark of members that copy one another.",
        curves.by_order(result, "All members"),
        panel(
            result,
            {"train/diversity_order3": "diversity"},
            "bits per triple",
            "Order 3, by round",
            first_colour=1,
        ),
    )
    if "test/fano_bound_plug_in" in result.curves:
        bounds = {
            "test/error": "error reached",
            "test/hellman_raviv_bound_plug_in": "upper bound (Hellman-Raviv)",
            "test/fano_bound_plug_in": "lower bound (Fano)",
        }
        yield from _figure(
            "bounds",
            "The bounds against the error reached",
            "The best combiner of these labels on these very test rows errs between the two bounds. They come from the "
            "plug-in information, which saturates: as the patterns of answers near one a row, they sink to zero "
            "whatever the members know.",
            panel(result, bounds, ERROR),
            panel(result, {"test/pattern_share": "distinct patterns"}, "patterns per row", first_colour=3),
        )
    yield from _figure(
        "good_bad",
        "Good and bad diversity",
        "Disagreement is good on rows that the ensemble gets right, and bad on the others. The ensemble's gain over "
        "its average member is the gap between the two.",
        panel(result, {"test/good_diversity": "good", "test/bad_diversity": "bad"}, "share of rows"),
    )
    yield from _figure(
        "margins",
        "Margins",
        "The share of rows whose voting margin is at most the value shown. Rows left of zero are outvoted; the "
        "further right the curve rises, the safer the vote.",
        panel(
            result,
            {"test/margin_distribution": "test", "train/margin_distribution": "training"},
            "share of rows",
        ),
    )


def _table_blocks(result: Result) -> Iterator[Figure | Listing]:
    rows = result.tables.get("test/redundancy_map", [])
    if len(rows) > 2:
        yield clustered_map(np.array([list(row.values())[1:] for row in rows]), [row[""] for row in rows])
    if rows := result.tables.get("test/kappa_error", []):
        yield Figure(
            "kappa_error",
            "The κ-error diagram",
            "A dot for each pair of members in the first trial. Pairs to the left disagree more, and lower ones err "
            "less: the best are at the lower left.",
            [
                Scatter(
                    [row["kappa"] for row in rows],
                    [row["error"] for row in rows],
                    "κ (agreement beyond chance)",
                    f"mean {ERROR}",
                )
            ],
        )
    if rows := result.tables.get("selected", []):
        yield Listing("Members kept", "In how many trials the selector kept each member.", rows)


def _further_blocks(result: Result) -> Iterator[Figure | Listing]:
    """Headline curves and tables that have no figure of their own, such as a plugin's."""
    names = [name for name in result.headline if not _HAS_FIGURE.fullmatch(name)]
    by_title: dict[str, dict[str, str]] = defaultdict(dict)
    for name in (name for name in names if name in result.curves):
        split, _, rest = name.partition("/")
        title, label = (rest, split) if split in ("train", "test") else (name, "test")
        by_title[title][name] = label
    panels = [
        panel(result, labels, result.meanings[next(iter(labels))].unit or "value", title)
        for title, labels in list(by_title.items())[:_MOST_FURTHER]
    ]
    yield from _figure("further", "Further metrics", "mcsx plugins NAME describes each metric.", *panels)
    for name in (name for name in names if name in result.tables):
        yield Listing(name, "Also in the folder tables/, beside this page.", result.tables[name])


def _final_values(result: Result) -> Listing:
    rows = [
        {
            "metric": name,
            "mean": result.metrics[name],
            "std": result.spread(name),
            **result.meanings[name]._asdict(),
        }
        for name in dict.fromkeys([*result.headline, *sorted(result.metrics)])
        if name in result.metrics
    ]
    for row in rows:
        row["better"] = row.pop("direction").replace("none", "")
    return Listing("Final values", "With all members, over the trials.", rows)
