"""The report of a comparison within the levels of an option."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from mcsx.errors import listing
from mcsx.jobs.compare import page as pages
from mcsx.results.files import ALL_CURVES
from mcsx.results.html.charts import Block, Figure, Line, Lines
from mcsx.results.html.page import Page

if TYPE_CHECKING:
    from mcsx.jobs.compare.comparison import Comparison
    from mcsx.jobs.compare.factors import FactorComparison

# For each method, its value at each level of the first key.
Series = dict[str, dict[str, float]]
_BESIDE = {
    "test/kappa": "How far two members agree, beyond chance: lower is more diverse.",
    "test/diversity": pages.DIVERSITY,
}


def _value(within: Comparison, title: str, method: str, metric: str, compared: str) -> float:
    """How stages differ from one another cannot be set beside how whole classifiers do."""
    runs = within.cells[title][method]
    if metric != compared and runs[0].data.get("stages"):
        return np.nan
    return float(np.mean([run.metrics.get(metric, np.nan) for run in runs]))


def _series(
    comparison: FactorComparison, metric: str, summary: Callable[..., float] = _value
) -> dict[str, dict[str, Series]]:
    """Under each level of the further keys, for each data set."""
    found: dict[str, dict[str, Series]] = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    for level, within in comparison.levels.items():
        further = comparison.label(level).partition(", ")[2]
        for title, row in within.cells.items():
            for method in row:
                if not np.isnan(value := summary(within, title, method, metric, comparison.metric)):
                    found[further][title][method][level[0]] = value
    return found


def _means(by_title: dict[str, Series], levels: list[str]) -> Series:
    """Over the data sets that have every method at every level."""
    methods = list(dict.fromkeys(method for series in by_title.values() for method in series))
    full = [s for s in by_title.values() if all(len(s.get(method, ())) == len(levels) for method in methods)]
    return {m: {level: float(np.mean([s[m][level] for s in full])) for level in levels} for m in methods if full}


def _levels(comparison: FactorComparison) -> list[str]:
    return list(dict.fromkeys(level[0] for level in comparison.levels))


def trend_findings(comparison: FactorComparison) -> Iterator[str]:
    levels, metric = _levels(comparison), comparison.metric
    best, kappas = min if comparison.direction == "lower" else max, _series(comparison, "test/kappa")
    for further, by_title in _series(comparison, metric).items():
        means, under = _means(by_title, levels), f" at {further}" * bool(further)
        if len(levels) < 2 or not means:
            continue
        if len(means) > 1:
            leaders = [best((own[level], method) for method, own in means.items())[1] for level in levels]
            spans = groupby(zip(leaders, levels, strict=True), lambda pair: pair[0])
            listed = "; and to ".join(f"{method} at {listing(level for _, level in span)}" for method, span in spans)
            yield f"By {comparison.by[0]}{under}, the best {metric}, as a mean of the data sets, belongs to {listed}."
        trends = {metric: means, "κ (how far members agree; lower is more diverse)": _means(kappas[further], levels)}
        for name, series in trends.items():
            if moves := [f"{own[levels[0]]:.3f} to {own[levels[-1]]:.3f} for {m}" for m, own in series.items()]:
                yield f"From {levels[0]} to {levels[-1]}{under}, {name} goes from {listing(moves, 6)}."


def _spread(within: Comparison, title: str, method: str, metric: str, compared: str) -> float:
    return within.cell(title, method)[1] if metric == compared else np.nan


def _panel(series: Series, spreads: Series, levels: list[str], key: str, y_label: str, title: str) -> Lines:
    try:
        places, names = {level: float(level) for level in levels}, []
    except ValueError:
        places, names = {level: place for place, level in enumerate(levels)}, levels
    lines = []
    for method, own in series.items():
        spread = [spreads[method].get(level, np.nan) for level in own] if method in spreads else None
        lines.append(Line(method, [places[level] for level in own], list(own.values()), spread))
    return Lines(lines, key.rpartition(".")[2].replace("_", " "), y_label, title, names)


def _against_factor(comparison: FactorComparison, metric: str, reading: str) -> Iterator[Figure]:
    found, key = _series(comparison, metric), comparison.by[0]
    if not found:
        return
    runs = (
        run
        for within in comparison.levels.values()
        for row in within.cells.values()
        for cell in row.values()
        for run in cell
    )
    y_label = pages.axis_label(metric, next(run.meanings[metric].unit for run in runs if metric in run.meanings))
    levels, spreads = _levels(comparison), _series(comparison, metric, _spread)
    shown = [("mean of the data sets", further, _means(own, levels)) for further, own in found.items() if len(own) > 1]
    shown += [(title, further, series) for further, own in found.items() for title, series in own.items()]
    panels = [
        _panel(series, spreads[further][title], levels, key, y_label, f"{title}, {further}" if further else title)
        for title, further, series in shown[: pages.MOST_PANELS]
        if series
    ]
    methods = list(dict.fromkeys(method for within in comparison.levels.values() for method in within.methods))
    name = re.sub(r"\W", "_", f"{metric}_by_{key.rpartition('.')[2]}")
    yield Figure(name, f"{metric} by {key}", reading, panels, ALL_CURVES, labels=methods)


def _blocks(comparison: FactorComparison) -> Iterator[Block]:
    means = f"Means over the trials; {comparison.direction} is better. A band is one standard deviation either way."
    yield from _against_factor(comparison, comparison.metric, means)
    yield pages.table(comparison)
    for metric, reading in _BESIDE.items():
        if metric != comparison.metric:
            yield from _against_factor(comparison, metric, reading)
    for level, within in comparison.levels.items():
        for block in (*pages.significance_blocks(within), *pages.ranking_figure(within)):
            block = replace(block, title=f"{block.title}, at {comparison.label(level)}")
            suffix = re.sub(r"[^\w.]+", "_", "_".join(level))
            yield replace(block, name=f"{block.name}_{suffix}") if isinstance(block, Figure) else block


def factor_page(comparison: FactorComparison) -> Page:
    return Page(
        f"Comparison by {listing(comparison.by)}",
        f"{len(comparison.levels)} levels, each tested on its own.",
        comparison.findings(),
        list(_blocks(comparison)),
        comparison.notes,
        comparison.command,
        comparison.versions,
    )
