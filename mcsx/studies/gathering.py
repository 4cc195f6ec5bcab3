"""Gather the trials' measurements into means and spreads."""

import warnings
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from mcsx.components import Curve, Metric, Table
from mcsx.errors import McsxError
from mcsx.files.results import Band, Result
from mcsx.measures.rounds import log_rounds


def gather(result: Result, metric: Metric, trials: list[dict[str, Any]], size: int) -> None:
    """Add one metric's results to `result`. `size` is the round that curves are carried forward to."""
    for name in dict.fromkeys(name for trial in trials for name in trial):
        if name in result.meanings:
            raise McsxError(f"Two metrics give the result '{name}'; '{metric.name}' is one. Leave one of them out.")
        values = [trial.get(name) for trial in trials]
        present = [value for value in values if value is not None]
        result.meanings[name] = metric.meaning(name.removeprefix("train/").removeprefix("test/"))
        if any(fnmatchcase(name, pattern) for pattern in metric.headline):
            result.headline.append(name)
        if isinstance(present[0], Table):
            result.tables[name] = _merged(present)
            continue
        if isinstance(present[0], Curve):
            result.curves[name] = _band(present, size)
            if present[0].axis != "round":
                continue
            values = [value and value.points[1][-1] for value in values]
        finals = np.array(values, dtype=float)
        result.trials[name] = finals.tolist()
        result.metrics[name] = float(_mean_and_spread(finals)[0])


def _mean_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanmean(values, axis=0), np.nanstd(values, axis=0, ddof=1)


def _band(curves: list[Curve], size: int) -> Band:
    axis, points = curves[0].axis, [curve.points for curve in curves]
    x = np.unique(np.concatenate([xs for xs, _ in points]))
    if axis == "round":
        every_round = all(len(xs) == xs[-1] for xs, _ in points)
        x = np.union1d(x, np.arange(1, size + 1) if every_round else log_rounds(size))
        # A short trial's last round is no point of the curve unless the longer trials were measured there too.
        x = x[np.all([np.isin(x, xs) | (x > xs[-1]) for xs, _ in points], axis=0)]
    values = np.full((len(points), len(x)), np.nan)
    for row, (xs, ys) in zip(values, points, strict=True):
        _, places, own = np.intersect1d(x, xs, return_indices=True)
        row[places] = ys[own]
        if axis == "round":
            row[x > xs[-1]] = ys[-1]
    return Band(axis, x, *_mean_and_spread(values), n=(~np.isnan(values)).sum(axis=0))


def _merged(tables: list[Table]) -> list[dict[str, Any]]:
    merge = tables[0].merge
    if merge == "first":
        return tables[0].rows
    if merge == "stack":
        return [{"trial": trial + 1, **row} for trial, table in enumerate(tables) for row in table.rows]
    groups = defaultdict(list)
    for table in tables:
        for row in table.rows:
            groups[tuple(row[column] for column in merge)].append(row)
    return [_pooled(rows, merge) for rows in groups.values()]


def _pooled(rows: list[dict[str, Any]], keys: tuple[str, ...]) -> dict[str, Any]:
    """The numbers' means, with the texts of the first row that has the fewest blanks and zeros."""
    fullest = max(rows, key=lambda row: sum(map(bool, row.values())))
    return {
        column: float(np.mean([row[column] for row in rows]))
        if isinstance(cell, float) and column not in keys
        else cell
        for column, cell in fullest.items()
    }
