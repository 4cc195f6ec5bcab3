"""Compute a cascade's mean cost and score for every combination of stopping thresholds, in one pass over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

# A threshold that means "never stop at this step", because a certainty is at most 1.
NEVER = 2.0
# Approximate limits on the search: the combinations of thresholds in all, and the candidate thresholds per step.
_MAX_COMBINATIONS, _MAX_THRESHOLDS = 7_000, 40


@dataclass(frozen=True)
class Step:
    """One step of a cascade, which calls one more member.

    For each row, `cost` is the cost of that call, and `certainty` is the top-class probability after it, or negative if
    the member abstains. `worth` is the row's utility (higher is better) if the cascade stops after this step.
    """

    cost: np.ndarray
    certainty: np.ndarray
    worth: np.ndarray


@dataclass(frozen=True)
class Stops:
    """Alternative rules for when a cascade stops calling more members.

    Rule i stops at step j if the top-class probability reaches `thresholds[i, j]`. Over the data rows, its mean utility
    is `worth[i]`, its mean cost is `cost[i]`, and the standard deviation of its cost is `spread[i]`.
    """

    thresholds: np.ndarray
    worth: np.ndarray
    cost: np.ndarray
    spread: np.ndarray


def mean_cost(costs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted mean over the rows (the first axis). For a fixed price it is that price, with no rounding."""
    return costs[0] + weights @ (costs - costs[0]) / weights.sum()


def cost_per_call(costs: np.ndarray, called: np.ndarray, weights: np.ndarray) -> list[float]:
    """Return each member's mean cost on the rows where it is `called`, or on all the rows if it never is."""
    counted = called | ~called.any(axis=0)
    return [float(mean_cost(column, weights * rows)) for column, rows in zip(costs.T, counted.T, strict=True)]


def _candidate_thresholds(certainty: np.ndarray, count: int) -> np.ndarray:
    """Return candidate stopping thresholds for a cascade step, near the quantiles of the confidences `certainty`.

    Each threshold is halfway between two values, so that no row's confidence equals it.
    """
    answered = certainty[certainty >= 0]
    levels = np.unique(answered.round(5))
    if len(levels) < 2:
        return np.array([0, NEVER])
    quantiles = np.quantile(answered, np.linspace(0, 1, count)[1:-1])
    indices = np.searchsorted(levels, quantiles.round(5))
    indices = np.unique(np.clip(np.concatenate([indices, indices[:1] - 1]), 0, len(levels) - 2))
    return np.concatenate([[0], (levels[indices] + levels[indices + 1]) / 2, [NEVER]])


def efficient(cost: np.ndarray, utility: np.ndarray) -> np.ndarray:
    """Return the indices of the points on the Pareto front of low cost and high utility, cheapest first.

    If several points have the same cost and utility, only the first is kept.
    """
    order = np.lexsort((-utility.round(12), cost.round(12)))
    best_before = np.maximum.accumulate(np.append(-np.inf, utility[order][:-1]))
    return order[utility[order] > best_before + 1e-12]


def efficient_stops(steps: Sequence[Step], row_weights: np.ndarray, lowest: float = 0.0) -> Stops:
    """Find the stopping thresholds that give a cascade the best trade-offs (Pareto front) of cost and utility.

    A cascade calls members one by one, and stops on a row when the top-class probability reaches that step's threshold.
    All combinations of thresholds are scored at once, from cumulative sums of a histogram of those probabilities.
    `row_weights` must sum to one. No threshold is below `lowest`.
    """
    n_thresholds = min(_MAX_THRESHOLDS, int(_MAX_COMBINATIONS ** (1 / max(1, len(steps) - 1))))
    grids = [np.unique(np.maximum(_candidate_thresholds(step.certainty, n_thresholds), lowest)) for step in steps[:-1]]
    bins = [np.searchsorted(grid, step.certainty, "right") for grid, step in zip(grids, steps, strict=False)]
    spent = np.cumsum([step.cost for step in steps], axis=0)
    utility = np.array(row_weights @ steps[0].worth)
    cost = np.array(mean_cost(spent[0], row_weights))
    squared_cost = np.array(mean_cost(spent[0] ** 2, row_weights))
    for index in range(1, len(steps)):
        sum_where_reached = partial(_sum_below_thresholds, bins[:index], grids[:index])
        utility = utility[..., None] + sum_where_reached(row_weights * (steps[index].worth - steps[index - 1].worth))
        cost = cost[..., None] + sum_where_reached(row_weights * steps[index].cost)
        added_square = spent[index] ** 2 - spent[index - 1] ** 2
        squared_cost = squared_cost[..., None] + sum_where_reached(row_weights * added_square)
    kept = efficient(cost.ravel(), utility.ravel())
    grid_indices = np.unravel_index(kept, cost.shape) if grids else ()
    by_step = [grid[indices] for grid, indices in zip(grids, grid_indices, strict=True)]
    thresholds = np.array(by_step).reshape(-1, len(kept)).T
    cost_std = np.sqrt(np.maximum(squared_cost - cost**2, 0))
    return Stops(thresholds, utility.ravel()[kept], cost.ravel()[kept], cost_std.ravel()[kept])


def _sum_below_thresholds(bins: list[np.ndarray], grids: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Sum the per-row `values` over the rows whose confidence is below the stopping threshold at every step.

    There is one sum for each combination of thresholds. `grids[j]` lists the candidate thresholds of cascade step j.
    `bins[j]` holds, for each row, the index of the first of them that exceeds the row's confidence.
    """
    shape = tuple(map(len, grids))
    sums = np.bincount(np.ravel_multi_index(tuple(bins), shape), values, int(np.prod(shape))).reshape(shape)
    for axis in range(len(shape)):
        sums = sums.cumsum(axis=axis)
    return sums
