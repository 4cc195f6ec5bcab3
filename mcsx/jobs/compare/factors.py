"""Compare methods separately for each value of an option, such as the label noise, and build the report.

Such an option is called a *factor*. A *level* is one value of a factor, or a combination of several factors' values.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product
from typing import Any

import numpy as np

from mcsx.components.protocol import COMMON_OPTION_DEFAULTS
from mcsx.errors import McsxError, counted, listing, suggestion
from mcsx.jobs.compare import page as pages
from mcsx.jobs.compare import verdict
from mcsx.jobs.compare.comparison import Comparison, Exportable
from mcsx.jobs.compare.naming import (
    MethodName,
    by_data_set,
    control_name,
    display_names,
    with_current_name,
    with_shared_rows,
)
from mcsx.jobs.compare.table import check_alpha
from mcsx.results.configs import settings_of, varying_keys
from mcsx.results.files import ALL_CURVES
from mcsx.results.html.charts import BANDS, Block, Figure, Line, Lines
from mcsx.results.html.page import Page
from mcsx.results.result import Result

_DEPTH = "learner.max_depth"
# The default values of protocol.label_noise and protocol.train_share. These options become factors whenever they vary.
_CONDITIONS = {f"protocol.{name}": str(value) for name, value in COMMON_OPTION_DEFAULTS.items()}


def _settings(run: Result) -> dict[str, str]:
    """Return a run's options as strings, such as {"protocol.folds": "5"}.

    Some ensemble methods, such as a random forest, build their own trees, so their configuration has no `learner`
    section. For them, the value of `learner.max_depth` is read from `run.data` instead.
    """
    requested_depth = {_DEPTH: str(run.data[_DEPTH])} if _DEPTH in run.data else {}
    return _CONDITIONS | requested_depth | settings_of(run.config)


def _sort_values(values: set[str]) -> list[str]:
    """Sort an option's values: numbers first, by size, and then other text, such as "None" for an unlimited depth."""

    def sort_key(value: str) -> tuple[float, str]:
        try:
            return float(value), value
        except ValueError:
            return math.inf, value

    return sorted(values, key=sort_key)


def _name_within_level(run: Result, keys: Sequence[str]) -> MethodName:
    """Return the name of a run's method, leaving the options in `keys` out of the name.

    For example, if `keys` holds the tree depth, bagging with depth 1 and bagging with depth 3 get one name.
    """
    requested_depth = run.data.get(_DEPTH) if _DEPTH in keys else None
    if requested_depth is not None and requested_depth == run.config["ensemble"].get("max_depth"):
        # The generator copied its depth from the learner, so its depth option is the same factor.
        keys = [*keys, "ensemble.max_depth"]
    return MethodName.of(run).without(keys)


def _level_text(keys: Sequence[str], values: Sequence[str]) -> str:
    return listing(f"{key.rpartition('.')[2]}={value}" for key, value in zip(keys, values, strict=True))


class FactorComparison(Exportable):
    """A separate comparison of the methods for each value of some options. A notebook shows its report.

    `compare` returns it when given `by`, or when the runs differ in label noise or in the share of training rows. Each
    combination of the options' values is called a level.

    Attributes
    ----------
    by : list of str
        The options that define the levels, such as "protocol.label_noise". The first is the x axis of the figures.
    levels : dict of tuple of str to Comparison
        The comparison at each level, by the options' values, such as ("0.2",). A method without one of the options,
        such as a baseline, is repeated for every value of that option. Each level is tested at `alpha` divided by the
        number of levels, so that `alpha` limits the chance of a false claim in the whole report.
    metric, direction, notes
        The metric that is compared, whether "lower" or "higher" values are better, and the warnings from all levels.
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
        control: str | None = None,
    ) -> None:
        check_alpha(alpha)
        self.notes = []
        self.by = list(by)
        self.command = command
        self.name_columns = len(by) + 1
        # If no run has the metric, keep all the runs, so that `Comparison` raises its error about the metric.
        results = [run for run in results if not math.isnan(run.metrics.get(metric, math.nan))] or results
        results = with_shared_rows(results, self.notes)
        by_level = self._group_by_level(results)
        titles = {level: list(by_data_set(runs, [])) for level, runs in by_level.items()}
        method_names = {str(name): name for name in (_name_within_level(run, self.by) for run in results)}
        shown = display_names(names or {}, method_names, chain(*titles.values()))
        control = control_name(control, method_names, shown)
        level_alpha = alpha / len(by_level)
        self.levels = {}
        for level, runs in by_level.items():
            used_names = [*titles[level], *(run.method for run in runs)]
            level_names = {name: shown[name] for name in used_names}
            if control is not None and control not in level_names.values():
                raise McsxError(f"The control '{control}' was not run at {self.label(level)}. Run it there too.")
            self.levels[level] = Comparison(runs, metric, direction, level_alpha, names=level_names, control=control)
        first = next(iter(self.levels.values()))
        self.metric = metric
        self.meaning = first.meaning
        self.direction = first.direction
        self.versions = first.versions
        self.notes += self._at_levels(lambda within: within.notes)

    def _at_levels(self, sentences_of: Callable[[Comparison], list[str]]) -> list[str]:
        """Collect the sentences of the comparisons at all the option values, without repeats.

        A sentence that is true for only some values gets a prefix, such as "At label_noise=0.2:".
        """
        labels = defaultdict(list)
        for level, within in self.levels.items():
            for sentence in dict.fromkeys(sentences_of(within)):
                labels[sentence].append(self.label(level))
        return [
            sentence if len(places) == len(self.levels) else f"At {'; '.join(places)}: {sentence}"
            for sentence, places in labels.items()
        ]

    def _factors(self) -> list[str]:
        return self.by

    def _group_by_level(self, results: list[Result]) -> dict[tuple[str, ...], list[Result]]:
        """Group the runs by their values of the options named in `self.by`.

        A run that does not have such an option, such as a baseline with no tree depth, is put in the group of every
        value of that option.
        """
        settings = [_settings(run) for run in results]
        values_by_key = []
        for key in self.by:
            values = {options[key] for options in settings if key in options}
            if not values:
                raise McsxError(
                    f"No run has the option '{key}' to compare by. {suggestion(key, varying_keys(settings))}"
                )
            values_by_key.append(_sort_values(values))
        levels: dict[tuple[str, ...], list[Result]] = {}
        for level in product(*values_by_key):
            for run, options in zip(results, settings, strict=True):
                if all(options.get(key, value) == value for key, value in zip(self.by, level, strict=True)):
                    renamed = replace(run, method=str(_name_within_level(run, self.by)))
                    levels.setdefault(level, []).append(renamed)
        return levels

    def label(self, level: tuple[str, ...]) -> str:
        """Format the option values in `level` with their names: for example, ("0.2",) gives "label_noise=0.2"."""
        return _level_text(self.by, level)

    def _with_levels(self, by_level: Mapping[tuple[str, ...], list[dict[str, Any]]]) -> list[dict[str, Any]]:
        """Concatenate tables that were computed for different option values, such as one table per label noise rate.

        Each row gets one extra column for each option named in `self.by`, which holds that option's value.
        """
        return [dict(zip(self.by, level, strict=True)) | row for level, rows in by_level.items() for row in rows]

    def records(self) -> list[dict[str, Any]]:
        """Return the rows of `to_frame` as a list of dicts."""
        return self._with_levels({level: within.records() for level, within in self.levels.items()})

    def table_rows(self) -> list[list[str]]:
        """Return the table of results as rows of strings, starting with a header.

        There is one row for each method at each value of the varied options (`by`), such as each label noise rate.
        Among the rows with equal option values, a star marks the best mean on each data set.
        """
        titles = list(dict.fromkeys(title for within in self.levels.values() for title in within.cells))
        is_ranked = any(within.tests and within.tests.ranks for within in self.levels.values())
        header = [*(key.rpartition(".")[2] for key in self.by), "method", *titles]
        if is_ranked:
            header.append("mean rank")
        rows = [header]
        for level, within in self.levels.items():
            for method, *cells in within.table_rows()[1:]:
                by_title = dict(zip(within.cells, cells, strict=False))
                row = [*level, method, *(by_title.get(title, "–") for title in titles)]
                if is_ranked:
                    has_rank = len(cells) > len(within.cells)
                    row.append(cells[-1] if has_rank else "–")
                rows.append(row)
        return rows

    def findings(self) -> list[str]:
        """Return the verdict for each option value, the trend as the first option changes, and the tests used."""
        verdicts = [
            f"At {self.label(level)}: {' '.join(verdict.conclusions(within))}" for level, within in self.levels.items()
        ]
        evidence = self._at_levels(verdict.evidence)
        if evidence and len(self.levels) > 1:
            evidence.append(
                f"There are {len(self.levels)} comparisons, and each could find a difference by chance. So the "
                f"significance level is divided by {len(self.levels)}."
            )
        return [*verdicts, *_trend_findings(self), *evidence]

    def _page(self) -> Page:
        return Page(
            f"Comparison by {listing(self.by)}",
            f"The methods are compared and tested separately at {counted(len(self.levels), 'level')} (values of "
            f"{listing(self.by)}).",
            self.findings(),
            list(_blocks(self)),
            self.notes,
            self.command,
            self.versions,
        )

    def _tables(self) -> dict[str, list[dict[str, Any]]]:
        tables = {level: within._tables() for level, within in self.levels.items()}
        file_names = next(iter(tables.values()))
        return {name: self._with_levels({level: tables[level][name] for level in tables}) for name in file_names}


def build_comparison(
    results: list[Result], by: str | Sequence[str] | None = None, **options: Any
) -> Comparison | FactorComparison:
    """Compare the methods that were run in `results`.

    Return a `FactorComparison`, which compares them separately for each value of an option, if `by` names an option or
    if the runs differ in label noise or in the fraction of training rows used. Otherwise return one `Comparison`.
    """
    results = [with_current_name(run) for run in results]
    requested = [by] if isinstance(by, str) else list(by or ())
    # Runs with different label noise, or a different share of the training rows, are never comparable.
    varied = [key for key in varying_keys([_settings(run) for run in results]) if key in _CONDITIONS]
    keys = list(dict.fromkeys([*requested, *varied]))
    comparison = FactorComparison(results, keys, **options) if keys else Comparison(results, **options)
    if key := _unused_factor(results, keys):
        comparison.notes.insert(
            0,
            f"Each value of {key} counts as a separate method. To compare the methods at each value instead, use "
            f"mcsx compare --by {key} (in a sweep, report.by={key}; in Python, by='{key}').",
        )
    return comparison


def _unused_factor(results: list[Result], keys: list[str]) -> str | None:
    """Return the option to suggest for `--by`, or None if no option would help.

    For example, bagging at three tree depths counts as three methods, but as one with `--by learner.max_depth`. The
    option that leaves the fewest methods is chosen.
    """
    runs = list({run.method: run for run in results}.values())

    def count_methods(more_keys: list[str]) -> int:
        return len({str(_name_within_level(run, [*keys, *more_keys])) for run in runs})

    def names_the_generator(key: str) -> bool:
        return any(name.without([key]).words()[0] != name.words()[0] for name in map(MethodName.of, runs))

    options = [key for key in varying_keys([_settings(run) for run in runs]) if "." in key]
    counts = {key: count_methods([key]) for key in options if not names_the_generator(key)}
    best = min(counts, key=counts.__getitem__, default=None)
    return best if best and counts[best] < count_methods([]) else None


# `series[method][value]` is a method's result at one value of the first factor.
Series = dict[str, dict[str, float]]
# The diversity metrics that the report draws in addition to the compared metric, with their captions.
_EXTRA_FIGURES = {
    "test/kappa": "Kappa is how much two members agree, beyond chance. A lower value means more diverse members.",
    "test/diversity": pages.DIVERSITY_CAPTION,
}


def _cell_mean(within: Comparison, title: str, method: str, metric: str) -> float:
    """Return a metric's mean for one method on the data set named `title`.

    For gradient boosting, return NaN unless `metric` is the one by which the methods are ranked. The other metrics
    measure diversity. A gradient boosting member only corrects earlier members, so its diversity cannot be compared
    with that of complete classifiers.
    """
    runs = within.cells[title][method]
    if metric == within.metric:
        return within.cell(title, method)[0]
    if runs[0].data.get("stages"):
        return np.nan
    return float(np.mean([run.metrics.get(metric, np.nan) for run in runs]))


def _cell_std(within: Comparison, title: str, method: str, metric: str) -> float:
    """Return a metric's standard deviation for one method on the data set named `title`.

    Return NaN unless `metric` is the one by which the methods are ranked.
    """
    return within.cell(title, method)[1] if metric == within.metric else np.nan


def _series(
    comparison: FactorComparison, metric: str, statistic: Callable[[Comparison, str, str, str], float] = _cell_mean
) -> dict[str, dict[str, Series]]:
    """Collect a metric at each value of the option on a chart's x axis, which is `comparison.by[0]`.

    The result is indexed as `series[other_options][data_set][method][x_value]`. `other_options` describes any further
    options in `comparison.by`, such as "max_depth=3", and is "" if there are none.
    """
    series: dict[str, dict[str, Series]] = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    for level, within in comparison.levels.items():
        other_factors = _level_text(comparison.by[1:], level[1:])
        for title, row in within.cells.items():
            for method in row:
                value = statistic(within, title, method, metric)
                if not np.isnan(value):
                    series[other_factors][title][method][level[0]] = value
    return series


def _mean_over_data_sets(by_title: dict[str, Series], levels: list[str]) -> Series:
    """Average each method's results over the data sets, separately for each option value in `levels`.

    A data set is left out if it lacks a result for any method at any of these values.
    """
    methods = list(dict.fromkeys(method for series in by_title.values() for method in series))
    complete = [
        series for series in by_title.values() if all(len(series.get(method, ())) == len(levels) for method in methods)
    ]
    if not complete:
        return {}
    return {
        method: {level: float(np.mean([series[method][level] for series in complete])) for level in levels}
        for method in methods
    }


def _first_factor_levels(comparison: FactorComparison) -> list[str]:
    return list(dict.fromkeys(level[0] for level in comparison.levels))


def _trend_findings(comparison: FactorComparison) -> Iterator[str]:
    """Yield sentences on how each method's mean results change as an option varies.

    The option is `comparison.by[0]`, such as the label noise.
    """
    levels = _first_factor_levels(comparison)
    if len(levels) < 2:
        return
    factor, metric = comparison.by[0], comparison.metric
    first, last = levels[0], levels[-1]
    kappas = _series(comparison, "test/kappa")
    for other_factors, by_title in _series(comparison, metric).items():
        means = _mean_over_data_sets(by_title, levels)
        if not means:
            continue
        other_values = f" (with {other_factors})" if other_factors else ""
        mean_kappas = _mean_over_data_sets(kappas[other_factors], levels)
        for measure, series in ((metric, means), ("κ (how much members agree; lower is more diverse)", mean_kappas)):
            changes = [f"{values[first]:.3f} to {values[last]:.3f} for {method}" for method, values in series.items()]
            if changes:
                yield (
                    f"As {factor} goes from {first} to {last}{other_values}, the mean {measure} goes from "
                    f"{listing(changes, 6)}."
                )


def _panel(series: Series, stds: Series, levels: list[str], key: str, y_label: str, title: str) -> Lines:
    """Build one chart, with a line per method. The x values, `levels`, are evenly spaced unless all are numbers."""
    try:
        positions = {level: float(level) for level in levels}
        x_names = []
    except ValueError:
        positions = {level: index for index, level in enumerate(levels)}
        x_names = levels
    lines = []
    for method, values in series.items():
        std = [stds[method].get(level, np.nan) for level in values] if method in stds else None
        lines.append(Line(method, [positions[level] for level in values], list(values.values()), std))
    return Lines(lines, key.rpartition(".")[2].replace("_", " "), y_label, title, x_names)


def _unit(comparison: FactorComparison, metric: str) -> str:
    cells = (cell for within in comparison.levels.values() for row in within.cells.values() for cell in row.values())
    return next(run.meanings[metric].unit for cell in cells for run in cell if metric in run.meanings)


def _factor_figure(comparison: FactorComparison, metric: str, caption: str) -> Iterator[Figure]:
    """Yield a figure that plots `metric` against the varied option `comparison.by[0]`, such as the label noise.

    It has a chart for each data set, and one for the mean over the data sets. Yield nothing if no run has the metric.
    """
    means = _series(comparison, metric)
    if not means:
        return
    stds = _series(comparison, metric, _cell_std)
    key = comparison.by[0]
    levels = _first_factor_levels(comparison)
    y_label = pages.axis_label(metric, _unit(comparison, metric))
    averages, data_sets = [], []
    for other_factors, by_title in means.items():
        if len(by_title) > 1:
            averages.append(("mean of the data sets", other_factors, _mean_over_data_sets(by_title, levels)))
        data_sets += [(title, other_factors, series) for title, series in by_title.items()]
    panels = []
    for title, other_factors, series in (averages + data_sets)[: pages.MAX_PANELS]:
        if series:
            heading = f"{title}, {other_factors}" if other_factors else title
            panels.append(_panel(series, stds[other_factors][title], levels, key, y_label, heading))
    methods = list(dict.fromkeys(method for within in comparison.levels.values() for method in within.methods))
    name = re.sub(r"\W", "_", f"{metric}_by_{key.rpartition('.')[2]}")
    yield Figure(name, f"{metric} by {key}", caption, panels, ALL_CURVES, labels=methods)


def _blocks(comparison: FactorComparison) -> Iterator[Block]:
    """Yield the report's figures and tables: first the overall results, then each option value's significance tests."""
    caption = f"Each point is a mean over the trials, and a {comparison.direction} value is better. {BANDS}"
    yield from _factor_figure(comparison, comparison.metric, caption)
    yield pages.main_table(comparison.metric, comparison.meaning.unit, comparison.table_rows(), comparison.name_columns)
    for metric, caption in _EXTRA_FIGURES.items():
        if metric != comparison.metric:
            yield from _factor_figure(comparison, metric, caption)
    for level, within in comparison.levels.items():
        suffix = re.sub(r"[^\w.]+", "_", "_".join(level))
        blocks: list[Block] = [*pages.rank_figure(within), *pages.pair_tables(within), *pages.ranking_figure(within)]
        for block in blocks:
            block = replace(block, title=f"{block.title}, at {comparison.label(level)}")
            yield replace(block, name=f"{block.name}_{suffix}") if isinstance(block, Figure) else block
