"""Build the report of one run."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mcsx.jobs.run import findings
from mcsx.jobs.stress import theorem_page
from mcsx.jobs.stress.summary import StressSummary
from mcsx.maths.information.entropy import ROWS_PER_PATTERN
from mcsx.results.files import BY_ROUND, PROFILES, table_file
from mcsx.results.html.charts import BANDS, ERROR, MEMBERS, Block, Figure, Line, Lines, Listing, Scatter, clustered_map
from mcsx.results.html.page import Page
from mcsx.results.result import Result

BY_ORDER = (
    "Order k is what k members share beyond all their smaller groups. Members that copy one another give signs that "
    "alternate, as the dashed line does: each order corrects the double counting of the one before, so a positive "
    "value that follows that line is no hidden diversity."
)


def panel(result: Result, labels: Mapping[str, str], y_label: str, title: str = "") -> Lines:
    """Those of the named curves that the run has, each with its noise baseline if it has one."""
    lines, x_label = [], MEMBERS
    for name, label in labels.items():
        if (band := result.curves.get(name)) and band.n.any():
            x_label = MEMBERS if band.axis == "round" else band.axis
            lines.append(Line(label, band.x, band.mean, band.std))
            if baseline := result.curves.get(f"{name}_baseline"):
                lines.append(Line("shuffled answers", baseline.x, baseline.mean, reference=True))
    return Lines(lines, x_label, y_label, title)


def errors(result: Result, title: str = "") -> Lines:
    return panel(result, {"test/error": "test error", "train/error": "training error"}, ERROR, title)


def trade_off(result: Result, title: str = "") -> Lines:
    labels = {"train/relevancy": "relevancy (per member)", "train/diversity": "diversity (per pair)"}
    return panel(result, labels, "bits", title)


def components(result: Result, title: str = "") -> Lines:
    labels = {"train/redundancy": "redundancy", "train/conditional_redundancy": "conditional redundancy"}
    return panel(result, labels, "bits per pair", title)


def by_order(result: Result, title: str = "") -> Lines:
    found = panel(result, {"train/diversity_by_order": "diversity"}, "bits per subset", title)
    if found.lines and "train/relevancy" in result.metrics:
        orders = np.asarray(found.lines[0].x)
        # Among copies of X, diversity of order k is (−1)^(k+1) I(X; Y).
        copies = (-1.0) ** (orders + 1) * result.metrics["train/relevancy"]
        found.lines.append(Line("if all members were copies", orders, copies, reference=True))
    return found


def bounds(result: Result) -> Lines:
    """The error, with the plug-in bounds up to the round at which they saturate."""
    labels = {
        "test/error": "error reached",
        "test/hellman_raviv_bound_plug_in": "the best combiner: at most (Hellman-Raviv)",
        "test/fano_bound_plug_in": "any combiner: at least (Fano)",
    }
    if not set(labels) <= set(result.curves):
        return Lines([], MEMBERS, ERROR)
    holds = result.curves["test/pattern_share"].mean * ROWS_PER_PATTERN <= 1
    last, lines = holds.sum(), []
    for name, label in labels.items():
        band = result.curves[name]
        lines.append(Line(label, *(values[band.x <= last] for values in (band.x, band.mean, band.std))))
    return Lines(lines if last > 1 else [], MEMBERS, ERROR)


_HAS_FIGURE = re.compile(
    r"(stress|no_panacea|oob)/.*|bound/(first_order|tandem)|(train|test)/((best_member_|member_|oracle_|kappa_)?error|relevancy|(conditional_)?redundancy"
    r"|(good_|bad_)?diversity|diversity_order3|redundancy_map|members_asked)"
)
_MOST_FURTHER = 12


def run_page(result: Result) -> Page:
    data = result.data
    subtitle = f"{data['rows']:,} rows, {data['classes']} classes, {data['trials']} trial{'s' * (data['trials'] > 1)}."
    siege = StressSummary.of_run(result)
    blocks = [
        *siege.blocks(),
        *theorem_page.blocks(result),
        *_curve_figures(result),
        *_table_blocks(result),
        *_further_blocks(result),
        _final_values(result),
    ]
    sentences = [*leading_findings(result), *findings.details(result)]
    return Page(result.name, subtitle, sentences, blocks, result.notes, result.command, result.versions)


def leading_findings(result: Result) -> list[str]:
    """Whoever asked for a stress test wants its answer first."""
    stress = [*StressSummary.of_run(result).findings(), *theorem_page.findings(result)]
    return [
        *stress,
        findings.gain_over_one_model(result),
        *findings.bounds_and_label_noise(result),
        *findings.explanation(result),
    ]


def _figure(name: str, title: str, reading: str, *panels: Lines) -> Iterator[Figure]:
    if drawn := [found for found in panels if found.lines]:
        numbers = BY_ROUND if drawn[0].x_label == MEMBERS else PROFILES
        yield Figure(name, title, f"{reading} {BANDS}", drawn, numbers)


def _curve_figures(result: Result) -> Iterator[Figure]:
    beside = {"test/member_error": "average member (test)", "test/oracle_error": "oracle (test)"}
    yield from _figure(
        "error",
        "Error",
        "Round m uses the first m members. The oracle is right whenever any member is, so the gap between it and "
        "the average member is the room that a combiner has.",
        errors(result, "The ensemble"),
        panel(result, beside, ERROR, "Its members"),
    )
    if "oob/error" in result.curves or "bound/tandem" in result.curves:
        promises = {"bound/first_order": "first-order bound", "bound/tandem": "tandem bound"}
        yield from _figure(
            "vote_bounds",
            "What the out-of-bag rows promise",
            "A row is out of bag for the members that were fitted without it, so no test row is used here. The "
            "first-order bound rests on the members' errors, the tandem bound on how often two err together.",
            panel(result, {"test/error": "test error", "oob/error": "out-of-bag error", **promises}, ERROR),
        )
    yield from _figure(
        "diversity",
        "Relevancy and diversity",
        "Brown's terms on the training rows. Diversity is conditional redundancy (how a pair's "
        "answers are linked within a class) less redundancy (how far they repeat one another). Dashed lines show what "
        "chance alone would read.",
        trade_off(result),
        components(result),
    )
    yield from _figure(
        "orders",
        "Diversity by order",
        f"On the training rows. {BY_ORDER}",
        by_order(result, "All members"),
        panel(result, {"train/diversity_order3": "diversity"}, "bits per triple", "Order 3, by round"),
    )
    yield from _figure(
        "bounds",
        "What the best combiner could reach",
        "The best combiner of these labels, on these very test rows, errs between the two bounds; an error above both "
        "is room for a better one. The chart ends where the rows become too few for the patterns of answers, since "
        "the bounds would then sink to zero whatever the members know. metrics=[default,information] gives a bound "
        "that holds for all members.",
        bounds(result),
    )
    yield from _figure(
        "members_asked",
        "How soon the vote is settled",
        "The mean number of members asked, in order, until the rest cannot change the vote. Members that repeat one "
        "another settle it soon after half of the weight is cast.",
        panel(result, {"test/members_asked": "members asked"}, "members asked"),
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


def _table_blocks(result: Result) -> Iterator[Block]:
    rows = result.tables.get("test/redundancy_map", [])
    if len(rows) > 2:
        matrix = np.array([list(row.values())[1:] for row in rows])
        yield clustered_map(matrix, [row[""] for row in rows], table_file("test/redundancy_map"))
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
                    [f"{row['first']} and {row['second']}" for row in rows],
                )
            ],
            table_file("test/kappa_error"),
        )
    if rows := result.tables.get("selected", []):
        yield Listing("Members kept", "In how many trials the selector kept each member.", rows, table_file("selected"))


def _further_blocks(result: Result) -> Iterator[Block]:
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
        yield Listing(name, "mcsx plugins NAME describes each metric.", result.tables[name], table_file(name))


def _final_values(result: Result) -> Listing:
    rows: list[dict[str, Any]] = [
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
        patterns = result.metrics.get(f"{row['metric'].partition('/')[0]}/pattern_share", 0)
        if row["metric"].endswith("_plug_in") and patterns * ROWS_PER_PATTERN > 1:
            row["unit"] += "; saturated, so it says nothing of the ensemble"
    return Listing("Final values", "With all members, over the trials.", rows, "summary.json")
