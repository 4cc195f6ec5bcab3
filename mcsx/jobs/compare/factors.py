"""Compare methods within each level of an option, such as the label noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from mcsx.components.protocol import CONDITIONS
from mcsx.errors import McsxError, listing, suggestion
from mcsx.jobs.compare.comparison import Comparison
from mcsx.jobs.compare.exports import Exportable
from mcsx.jobs.compare.factor_page import factor_page, trend_findings
from mcsx.jobs.compare.naming import by_data_set, display_names, method_without
from mcsx.results.configs import differing, settings_of
from mcsx.results.html.page import Page
from mcsx.results.result import Result

_DEPTH = "learner.max_depth"
_CONDITIONS = {f"protocol.{name}": str(value) for name, value in CONDITIONS.items()}


def _settings(run: Result) -> dict[str, str]:
    """A generator that brings its own trees records the depth that it was offered beside its data."""
    offered = {_DEPTH: str(run.data[_DEPTH])} if _DEPTH in run.data else {}
    return _CONDITIONS | offered | settings_of(run.config)


def varied_conditions(results: list[Result]) -> list[str]:
    """Runs under other label noise, or on another share of the rows, are never comparable."""
    return [key for key in differing([_settings(run) for run in results]) if key in _CONDITIONS]


def _in_order(values: set[str]) -> list[str]:
    """Numbers by size, and then the rest: no limit on the depth comes last."""

    def place(value: str) -> tuple[float, str]:
        try:
            return float(value), value
        except ValueError:
            return math.inf, value

    return sorted(values, key=place)


def _without(run: Result, keys: Sequence[str]) -> Result:
    took_the_depth = (
        _DEPTH in keys and _DEPTH in run.data and run.data[_DEPTH] == run.config["ensemble"].get("max_depth")
    )
    for key in (*keys, *["ensemble.max_depth"] * took_the_depth):
        run = replace(run, method=method_without(run, key))
    return run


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
        methods = (run.method for runs in by_level.values() for run in runs)
        shown = display_names(names or {}, methods, (title for own in titles.values() for title in own))
        self.levels = {}
        for level, runs in by_level.items():
            own = {name: shown[name] for name in (*titles[level], *(run.method for run in runs))}
            self.levels[level] = Comparison(runs, metric, direction, alpha, names=own)
        first = next(iter(self.levels.values()))
        self.metric, self.meaning, self.direction, self.versions = (
            metric,
            first.meaning,
            first.direction,
            first.versions,
        )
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
                levels[level] = [_without(run, self.by) for run in runs]
        return levels

    def label(self, level: tuple[str, ...]) -> str:
        """A level in words, such as "label_noise=0.2".

        Parameters
        ----------
        level : tuple of str
            A key of `levels`.
        """
        return listing(f"{key.rpartition('.')[2]}={value}" for key, value in zip(self.by, level, strict=True))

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
        return factor_page(self)

    def _tables(self) -> dict[str, list[dict[str, Any]]]:
        tables = {level: within._tables() for level, within in self.levels.items()}
        names = next(iter(tables.values()))
        return {name: self._with_levels({level: own[name] for level, own in tables.items()}) for name in names}


def compared(
    results: list[Result], by: str | Sequence[str] | None = None, **options: Any
) -> Comparison | FactorComparison:
    """Within the levels of `by`, and of any condition that varies."""
    asked = [by] if isinstance(by, str) else list(by or ())
    keys = list(dict.fromkeys([*asked, *varied_conditions(results)]))
    return FactorComparison(results, keys, **options) if keys else Comparison(results, **options)
