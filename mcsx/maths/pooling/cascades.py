"""The cost and the worth of every way to stop a cascade, from one pass over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# No certainty reaches it.
NEVER = 2.0
_MOST_COMBINATIONS, _MOST_THRESHOLDS = 7_000, 40


@dataclass(frozen=True)
class Step:
    """By row, with the members up to this one asked. `certainty` is negative where this one abstains."""

    cost: float
    certainty: np.ndarray
    worth: np.ndarray


@dataclass(frozen=True)
class Stops:
    """A row of `thresholds` for each way to stop, with its mean worth, mean cost and the cost's deviation."""

    thresholds: np.ndarray
    worth: np.ndarray
    cost: np.ndarray
    spread: np.ndarray


def _thresholds(certainty: np.ndarray, count: int) -> np.ndarray:
    """At quantiles, and between two rows' values so that none sits on one."""
    levels = np.unique(certainty[certainty >= 0].round(5))
    if len(levels) < 2:
        return np.array([0, NEVER])
    places = np.searchsorted(levels, np.quantile(certainty[certainty >= 0], np.linspace(0, 1, count)[1:-1]).round(5))
    places = np.unique(np.clip(np.concatenate([places, places[:1] - 1]), 0, len(levels) - 2))
    return np.concatenate([[0], (levels[places] + levels[places + 1]) / 2, [NEVER]])


def efficient(cost: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """The places of those that nothing as cheap matches, the cheapest first. Of equals, the first."""
    order = np.lexsort((-worth.round(12), cost.round(12)))
    best_before = np.maximum.accumulate(np.append(-np.inf, worth[order][:-1]))
    return order[worth[order] > best_before + 1e-12]


def efficient_stops(steps: Sequence[Step], shares: np.ndarray) -> Stops:
    """A row goes on while it is below every threshold so far, so each total is a histogram's cumulative sum."""
    count = min(_MOST_THRESHOLDS, int(_MOST_COMBINATIONS ** (1 / max(1, len(steps) - 1))))
    grids = [_thresholds(step.certainty, count) for step in steps[:-1]]
    bins = [np.searchsorted(grid, step.certainty, "right") for grid, step in zip(grids, steps, strict=False)]
    spent = np.cumsum([step.cost for step in steps])
    worth, cost, square = (np.array(value) for value in (shares @ steps[0].worth, spent[0], spent[0] ** 2))
    for place in range(1, len(steps)):
        reach = _below(bins[:place], grids[:place], shares)
        gained = _below(bins[:place], grids[:place], shares * (steps[place].worth - steps[place - 1].worth))
        worth = worth[..., None] + gained
        cost = cost[..., None] + reach * steps[place].cost
        square = square[..., None] + reach * (spent[place] ** 2 - spent[place - 1] ** 2)
    kept = efficient(cost.ravel(), worth.ravel())
    places = np.unravel_index(kept, cost.shape) if grids else ()
    thresholds = np.array([grid[own] for grid, own in zip(grids, places, strict=True)]).reshape(-1, len(kept)).T
    spread = np.sqrt(np.maximum(square - cost**2, 0))
    return Stops(thresholds, *(values.ravel()[kept] for values in (worth, cost, spread)))


def _below(bins: list[np.ndarray], grids: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """For each choice of thresholds, the sum of the values of the rows that are below all of them."""
    shape = tuple(map(len, grids))
    sums = np.bincount(np.ravel_multi_index(tuple(bins), shape), values, int(np.prod(shape))).reshape(shape)
    for axis in range(len(shape)):
        sums = sums.cumsum(axis=axis)
    return sums
