"""Build the report of one run."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mcsx.errors import counted
from mcsx.jobs.run import uncertainty_page
from mcsx.jobs.run.baselines import TABLE, Baselines
from mcsx.jobs.run.class_errors import minority_findings
from mcsx.jobs.run.details import bounds_and_label_noise, details, sequential_text
from mcsx.jobs.run.explanation import explain
from mcsx.jobs.stress import theorem_page
from mcsx.jobs.stress.summary import StressSummary
from mcsx.maths.information.entropy import ROWS_PER_PATTERN
from mcsx.results.files import BY_ROUND, PROFILES, table_file
from mcsx.results.html.charts import (
    BANDS,
    ERROR,
    MEMBERS,
    Bars,
    Block,
    Figure,
    Line,
    Lines,
    Listing,
    Scatter,
    clustered_map,
)
from mcsx.results.html.page import Page
from mcsx.results.result import Result

BY_ORDER = (
    "Diversity of order k is the extra information about the true label that k members give together, beyond what "
    "their smaller subgroups give. Order 2 is for pairs, and order 3 for triples. The dashed line shows the values "
    "for identical members. It alternates between negative and positive, because each order corrects what the "
    "previous order counted twice. So a positive value near that line does not mean that the members complement each "
    "other."
)


def panel(result: Result, labels: Mapping[str, str], y_label: str, title: str = "", baselines: bool = True) -> Lines:
    """Build a line chart of a run's curves. `labels` maps the name of each curve to its legend text.

    A curve that the run did not measure is skipped. With `baselines`, a curve's values on shuffled answers are drawn
    too if they were measured, to show what chance alone gives.
    """
    lines, x_label = [], MEMBERS
    for name, label in labels.items():
        if (band := result.curves.get(name)) and band.n.any():
            x_label = MEMBERS if band.axis == "round" else band.axis
            lines.append(Line(label, band.x, band.mean, band.std))
            if baselines and (baseline := result.curves.get(f"{name}_baseline")):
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


def by_order(result: Result, title: str = "", split: str = "train") -> Lines:
    chart = panel(result, {f"{split}/diversity_by_order": "diversity"}, "bits per subset", title)
    if chart.lines and f"{split}/relevancy" in result.metrics:
        orders = np.asarray(chart.lines[0].x)
        # If every member is a copy of X, the diversity of order k is (−1)^(k+1) I(X; Y).
        copies = (-1.0) ** (orders + 1) * result.metrics[f"{split}/relevancy"]
        chart.lines.append(Line("if all members were copies", orders, copies, reference=True))
    return chart


def bounds(result: Result) -> Lines:
    """Chart the combiner's error, and bounds on the lowest error that any combiner could reach, by ensemble size.

    The chart stops at the size where too few rows share each combination of answers for the bounds to be reliable.
    """
    labels = {
        "test/error": "this combiner's error",
        "test/hellman_raviv_bound_plug_in": "the best combiner: at most (Hellman-Raviv)",
        "test/fano_bound_plug_in": "any combiner: at least (Fano)",
    }
    if not set(labels) <= set(result.curves):
        return Lines([], MEMBERS, ERROR)
    has_enough_rows = result.curves["test/pattern_share"].mean * ROWS_PER_PATTERN <= 1
    last = has_enough_rows.sum()
    lines = []
    for name, label in labels.items():
        band = result.curves[name]
        lines.append(Line(label, *(values[band.x <= last] for values in (band.x, band.mean, band.std))))
    return Lines(lines if last > 1 else [], MEMBERS, ERROR)


# The metrics that have a dedicated figure, and so are left out of "Further metrics".
_HAS_FIGURE = re.compile(
    r"(stress|no_panacea|oob|shift)/.*|bound/(first_order|tandem)|(train|test)/("
    r"(best_member_|member_|oracle_|kappa_|guess_|independent_)?error|relevancy|(conditional_)?redundancy"
    r"|g_mean|minority_(recall|precision)|average_precision|total_uncertainty|aleatoric|epistemic|ece|aurc"
    r"|(good_|bad_)?diversity|diversity_(order3|independent)|redundancy_map|members_asked)"
)
_MAX_FURTHER_CHARTS = 12


def run_page(result: Result) -> Page:
    data = result.data
    subtitle = f"{data['rows']:,} rows, {data['classes']} classes, {counted(data['trials'], 'trial')}."
    subtitle = f"{subtitle} {sequential_text(result)}".strip()
    blocks = [
        *StressSummary.of_run(result).blocks(),
        *theorem_page.blocks(result),
        *uncertainty_page.blocks(result),
        *_explanation_figure(result),
        *_imbalance_blocks(result),
        *_curve_figures(result),
        *_table_blocks(result),
        *_further_blocks(result),
        _final_values(result),
    ]
    sentences = [*leading_findings(result), *details(result)]
    return Page(result.name, subtitle, sentences, blocks, result.notes, result.command, result.versions)


def leading_findings(result: Result) -> list[str]:
    """Return sentences that give a run's main results, starting with the results of any stress test that was run."""
    stress = [*StressSummary.of_run(result).findings(), *theorem_page.findings(result)]
    return [
        *stress,
        *explain(result),
        *minority_findings(result),
        *uncertainty_page.findings(result),
        *bounds_and_label_noise(result),
    ]


def _figure(name: str, title: str, caption: str, *panels: Lines, labels: Sequence[str] = ()) -> Iterator[Figure]:
    """Yield a figure of the panels that have lines, or nothing if all the panels are empty."""
    if drawn := [chart for chart in panels if chart.lines]:
        data_file = BY_ROUND if drawn[0].x_label == MEMBERS else PROFILES
        yield Figure(name, title, f"{caption} {BANDS}", drawn, data_file, labels=labels)


def _explanation_figure(result: Result) -> Iterator[Figure]:
    """Chart the ensemble's test error beside its baselines, for the full ensemble and at each size."""
    baselines = Baselines.of(result)
    if baselines is None or result.data.get("memorised"):
        return
    bars = {"guessing": baselines.guess.error, "this ensemble": result.metrics["test/error"]}
    if baselines.combiners:
        bars[f"best other combiner ({baselines.combiners[0].name})"] = baselines.combiners[0].error
    curves = {"test/guess_error": "guessing", "test/error": "this ensemble"}
    caption = "Guessing means always predicting the most common class."
    if members := baselines.members:
        bars["average member"] = members.average.error
        bars[members.single_name.removeprefix("the ")] = members.single.error
        bars["if independent"] = members.independent.error
        curves |= {"test/member_error": "average member", "test/independent_error": "if independent"}
        caption += (
            " “If independent” is the same ensemble after each member's outputs are shuffled among the rows of the "
            "same class. The members stay as accurate as before, but no longer tend to fail on the same rows. The "
            "real ensemble's extra error is the cost of the members' shared errors."
        )
    ranked = sorted(bars, key=lambda name: -bars[name])
    yield Figure(
        "explanation",
        "Where the error comes from",
        f"All errors are measured on the test rows. {caption} {BANDS}",
        [
            Bars(ranked, [bars[name] for name in ranked], ERROR, ["this ensemble"], "With all members", kept_suffix=""),
            panel(result, curves, ERROR, "As members are added"),
        ],
        table_file(TABLE),
    )


def _imbalance_blocks(result: Result) -> Iterator[Block]:
    decisions = {"test/g_mean": "G-mean", "test/minority_recall": "recall", "test/minority_precision": "precision"}
    yield from _figure(
        "imbalance",
        "The minority class",
        "Recall is the share of the minority's test rows that the ensemble finds. Precision is the share of its "
        "minority predictions that are right. The G-mean is the geometric mean of all the classes' recalls. Average "
        "precision scores the ranking of the rows. If it is high and recall is low, try a lower threshold.",
        panel(result, decisions, "score", "Decisions"),
        panel(result, {"test/average_precision": "average precision"}, "score", "Ranking"),
    )
    yield from _figure(
        "class_q",
        "Diversity within a class",
        "The Q statistic is 1 if two members fail on the same rows, and 0 if they fail independently. It is noisy, and "
        "biased downward, if a class has few test rows.",
        panel(result, {"test/minority_q": "minority class", "test/majority_q": "majority class"}, "mean Q of a pair"),
    )
    if rows := result.tables.get("test/class_diversity"):
        caption = "Each value is measured on one class's test rows, and averaged over the trials."
        yield Listing("Each class", caption, rows, table_file("test/class_diversity"))


def _beside_independent(result: Result, term: str, title: str) -> Lines:
    """Chart a pairwise measure, such as redundancy, on the test rows for the real members and for independent ones."""
    labels = {f"test/{term}": "these members", f"test/{term}_independent": "if independent"}
    return panel(result, labels, "bits per pair", title, baselines=False)


def _curve_figures(result: Result) -> Iterator[Figure]:
    yield from _figure(
        "error",
        "Test and training error",
        "The error of the ensemble of the first m members, as m grows. A large gap between the two curves means that "
        "the ensemble fits its training rows much better than new rows.",
        errors(result),
        labels=["training error", "test error"],
    )
    if "oob/error" in result.curves or "bound/tandem" in result.curves:
        bound_labels = {"bound/first_order": "first-order bound", "bound/tandem": "tandem bound"}
        yield from _figure(
            "vote_bounds",
            "Error bounds from the out-of-bag rows",
            "A training row is out of bag for the members that were fitted without it, so the out-of-bag error and the "
            "bounds need no test rows. The first-order bound is based on the members' error rates. The tandem bound is "
            "based on how often two members are wrong on the same row.",
            panel(result, {"test/error": "test error", "oob/error": "out-of-bag error", **bound_labels}, ERROR),
        )
    yield from _figure(
        "diversity",
        "Relevancy and diversity",
        "These measures, from Brown (2009), are computed on the test rows. Relevancy is how much one member tells "
        "about the true label. Redundancy is how much two members repeat each other, and conditional redundancy is "
        "how much their answers are related within one true class. Diversity is conditional redundancy minus "
        "redundancy. Accurate members must often agree, so even independent members have negative diversity. Judge "
        "each curve by its distance from the curve for independent members, not from zero.",
        panel(result, {"test/relevancy": "these members"}, "bits per member", "Relevancy"),
        _beside_independent(result, "diversity", "Diversity"),
        _beside_independent(result, "redundancy", "Redundancy"),
        _beside_independent(result, "conditional_redundancy", "Conditional redundancy"),
        # This order gives the two lines the colours that they have in the first figure.
        labels=["guessing", "these members", "average member", "if independent"],
    )
    yield from _figure(
        "orders",
        "Diversity by order",
        f"Measured on the test rows. {BY_ORDER}",
        by_order(result, "All members", "test"),
        panel(result, {"test/diversity_order3": "diversity"}, "bits per triple", "Order 3, by round"),
    )
    yield from _figure(
        "bounds",
        "What the best combiner could reach",
        "On these test rows, the lowest error that any combiner could reach lies between the two bounds. If this "
        "combiner's error is above both, a better combiner exists. The chart stops when the members give so many "
        "different combinations of answers that each has too few rows. After that, the bounds would fall to zero even "
        "for poor members. For a bound that covers all the members, run with metrics=[default,information].",
        bounds(result),
    )
    yield from _figure(
        "members_asked",
        "How soon the vote is settled",
        "Members are called one after another, until the remaining ones cannot change the vote. The curve shows how "
        "many are called on average. If all the members agree and have equal weights, that is just over half of them.",
        panel(result, {"test/members_asked": "members asked"}, "members asked"),
    )
    yield from _figure(
        "good_bad",
        "Good and bad diversity",
        "When the ensemble is right, members that are wrong do no harm: this is good diversity. When the ensemble is "
        "wrong, members that are right are wasted: this is bad diversity. Good minus bad diversity is the ensemble's "
        "gain over its average member.",
        panel(result, {"test/good_diversity": "good", "test/bad_diversity": "bad"}, "share of rows"),
    )
    yield from _figure(
        "margins",
        "Margins",
        "A row's margin is the true class's share of the vote, minus the share of the strongest other class. The "
        "curve gives the share of rows whose margin is at most the value on the x-axis. A negative margin means that "
        "the true class loses the vote. A curve that stays low until far to the right means that most rows are won by "
        "a wide margin.",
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
            "Each dot is a pair of members in the first trial. Pairs further left disagree more, and lower pairs have "
            "less error, so the best pairs are at the lower left.",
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
        caption = "The number of trials in which the selector kept each member."
        yield Listing("Members kept", caption, rows, table_file("selected"))


def _further_blocks(result: Result) -> Iterator[Block]:
    """Yield general charts and tables for main results that have no figure of their own, such as a plugin's metric."""
    names = [name for name in result.headline if not _HAS_FIGURE.fullmatch(name)]
    by_title: dict[str, dict[str, str]] = defaultdict(dict)
    for name in (name for name in names if name in result.curves):
        split, _, rest = name.partition("/")
        title, label = (rest, split) if split in ("train", "test") else (name, "test")
        by_title[title][name] = label
    panels = [
        panel(result, labels, result.meanings[next(iter(labels))].unit or "value", title)
        for title, labels in list(by_title.items())[:_MAX_FURTHER_CHARTS]
    ]
    caption = "For a description of a metric, run: mcsx plugins NAME."
    yield from _figure("further", "Further metrics", caption, *panels)
    for name in names:
        if name in result.tables:
            yield Listing(name, caption, result.tables[name], table_file(name))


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
            row["unit"] += "; saturated (too few rows per pattern of answers), so it says nothing about the ensemble"
    caption = "Each metric for the full ensemble: its mean and standard deviation over the trials."
    return Listing("Final values", caption, rows, "summary.json")
