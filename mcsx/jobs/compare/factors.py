"""Compare methods within each level of an option, such as the label noise, and build the report of that."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, product
from typing import Any

import numpy as np

from mcsx.components.protocol import CONDITIONS
from mcsx.errors import McsxError, listing, suggestion
from mcsx.jobs.compare import page as pages
from mcsx.jobs.compare.comparison import Comparison, Exportable
from mcsx.jobs.compare.naming import MethodName, by_data_set, display_names
from mcsx.results.configs import differing, settings_of
from mcsx.results.files import ALL_CURVES
from mcsx.results.html.charts import Block, Figure, Line, Lines
from mcsx.results.html.page import Page
from mcsx.results.result import Result

_DEPTH = "learner.max_depth"
_CONDITIONS = {f"protocol.{name}": str(value) for name, value in CONDITIONS.items()}


def _settings(run: Result) -> dict[str, str]:
    """A generator that brings its own trees records the depth that it was offered beside its data."""
    offered = {_DEPTH: str(run.data[_DEPTH])} if _DEPTH in run.data else {}
    return _CONDITIONS | offered | settings_of(run.config)


def _in_order(values: set[str]) -> list[str]:
    """Numbers by size, and then the rest: no limit on the depth comes last."""

    def place(value: str) -> tuple[float, str]:
        try:
            return float(value), value
        except ValueError:
            return math.inf, value

    return sorted(values, key=place)


def _name_within_level(run: Result, keys: Sequence[str]) -> MethodName:
    """Name the run's method without the options that define the levels."""
    offered_depth = run.data.get(_DEPTH) if _DEPTH in keys else None
    if offered_depth is not None and offered_depth == run.config["ensemble"].get("max_depth"):
        keys = [*keys, "ensemble.max_depth"]
    return MethodName.of(run).without(keys)


def _level_text(keys: Sequence[str], values: Sequence[str]) -> str:
    return listing(f"{key.rpartition('.')[2]}={value}" for key, value in zip(keys, values, strict=True))


class FactorComparison(Exportable):
    """What `compare` returns with `by`: a comparison within each level. In a notebook it shows its report.

    Attributes
    ----------
    by : list of str
        The keys. The first is drawn along the x axis.
    levels : dict of tuple of str to Comparison
        By their values, such as ("0.2",). A method that lacks a key stands at each of its levels.
    metric, direction, notes
        As for `Comparison`.
    """

    def __init__(
        self,
        results: list[Result],
        by: Sequence[str],
        metric: str = "test/error",
        direction: str | None = None,
        alpha: float = 0.05,
        command: str = "",
        names: Mapping[str, str] | None = None,
    ) -> None:
        self.by, self.command, self.name_columns = list(by), command, len(by) + 1
        results = [run for run in results if not math.isnan(run.metrics.get(metric, math.nan))] or results
        by_level = self._by_level(results)
        titles = {level: list(by_data_set(runs, [])) for level, runs in by_level.items()}
        methods = {str(name): name for name in (_name_within_level(run, self.by) for run in results)}
        shown = display_names(names or {}, methods, (title for own in titles.values() for title in own))
        self.levels = {}
        for level, runs in by_level.items():
            own = {name: shown[name] for name in (*titles[level], *(run.method for run in runs))}
            self.levels[level] = Comparison(runs, metric, direction, alpha, names=own)
        first = next(iter(self.levels.values()))
        self.metric = metric
        self.meaning = first.meaning
        self.direction = first.direction
        self.versions = first.versions
        self.notes = list(dict.fromkeys(note for level in self.levels.values() for note in level.notes))

    def _by_level(self, results: list[Result]) -> dict[tuple[str, ...], list[Result]]:
        settings = [_settings(run) for run in results]
        values = [_in_order({own[key] for own in settings if key in own}) for key in self.by]
        for key, found in zip(self.by, values, strict=True):
            if not found:
                raise McsxError(f"No run has the option '{key}' to compare by. {suggestion(key, differing(settings))}")
        levels = {}
        for level in product(*values):
            wanted = dict(zip(self.by, level, strict=True))
            runs = [run for run, own in zip(results, settings, strict=True) if (wanted | own).items() >= wanted.items()]
            if runs:
                levels[level] = [replace(run, method=str(_name_within_level(run, self.by))) for run in runs]
        return levels

    def label(self, level: tuple[str, ...]) -> str:
        """Return a key of `levels` as text, such as "label_noise=0.2"."""
        return _level_text(self.by, level)

    def _with_levels(self, by_level: Mapping[tuple[str, ...], list[dict[str, Any]]]) -> list[dict[str, Any]]:
        return [dict(zip(self.by, level, strict=True)) | row for level, rows in by_level.items() for row in rows]

    def records(self) -> list[dict[str, Any]]:
        """The rows of `to_frame`, as dicts."""
        return self._with_levels({level: within.records() for level, within in self.levels.items()})

    def table_rows(self) -> list[list[str]]:
        """A header, then a row for each method at each level; a star marks the best within a level."""
        tables = {level: within.table_rows() for level, within in self.levels.items()}
        titles = list(dict.fromkeys(title for within in self.levels.values() for title in within.cells))
        is_ranked = any(within.tests and within.tests.ranks for within in self.levels.values())
        rows = [[*(key.rpartition(".")[2] for key in self.by), "method", *titles, *["mean rank"] * is_ranked]]
        for level, (_, *body) in tables.items():
            own = list(self.levels[level].cells)
            for method, *cells in body:
                by_title = dict(zip(own, cells, strict=False))
                rank = cells[len(own) :] or ["–"] * is_ranked
                rows.append([*level, method, *(by_title.get(title, "–") for title in titles), *rank])
        return rows

    def findings(self) -> list[str]:
        """How the result moves with the first key, and what the tests say within each level."""
        within = [f"At {self.label(level)}: {' '.join(own.findings())}" for level, own in self.levels.items()]
        return [*trend_findings(self), *within]

    def _page(self) -> Page:
        return Page(
            f"Comparison by {listing(self.by)}",
            f"{len(self.levels)} levels, each tested on its own.",
            self.findings(),
            list(_blocks(self)),
            self.notes,
            self.command,
            self.versions,
        )

    def _tables(self) -> dict[str, list[dict[str, Any]]]:
        tables = {level: within._tables() for level, within in self.levels.items()}
        names = next(iter(tables.values()))
        return {name: self._with_levels({level: own[name] for level, own in tables.items()}) for name in names}


def compared(
    results: list[Result], by: str | Sequence[str] | None = None, **options: Any
) -> Comparison | FactorComparison:
    """Within the levels of `by`, and of any condition that varies."""
    asked = [by] if isinstance(by, str) else list(by or ())
    # Runs with different label noise, or a different share of the training rows, are never comparable.
    varied = [key for key in differing([_settings(run) for run in results]) if key in _CONDITIONS]
    keys = list(dict.fromkeys([*asked, *varied]))
    return FactorComparison(results, keys, **options) if keys else Comparison(results, **options)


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
        further = _level_text(comparison.by[1:], level[1:])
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
    yield pages.main_table(comparison.metric, comparison.meaning.unit, comparison.table_rows())
    for metric, reading in _BESIDE.items():
        if metric != comparison.metric:
            yield from _against_factor(comparison, metric, reading)
    for level, within in comparison.levels.items():
        for block in (*pages.significance_blocks(within), *pages.ranking_figure(within)):
            block = replace(block, title=f"{block.title}, at {comparison.label(level)}")
            suffix = re.sub(r"[^\w.]+", "_", "_".join(level))
            yield replace(block, name=f"{block.name}_{suffix}") if isinstance(block, Figure) else block
