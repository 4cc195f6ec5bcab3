"""Rank the diversity measures by their correlation with the gain, the ensemble's lead over its average member.

Correlations are computed within each data set and then averaged. Every measure is computed on the same runs.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import stats

from mcsx.results.result import Result

MEASURES = (
    *("diversity", "redundancy", "conditional_redundancy", "diversity_order3", "q", "rho", "disagreement"),
    *("double_fault", "label_disagreement", "kappa", "kohavi_wolpert", "interrater_agreement", "entropy"),
    *("difficulty", "generalized", "coincident_failure", "ita", "itd", "its"),
)
# A data set with fewer runs than this gives no correlation.
_MIN_RUNS = 4
# A measure is ranked only if at least this share of the runs have it.
_MIN_COVERAGE = 0.8


def _gain_and_measures(runs: list[Result]) -> np.ndarray:
    """Return a matrix with one row per run: the ensemble's gain over its average member, then each diversity measure.

    Runs that have no diversity measure are left out. So are gradient-boosted runs, whose members only correct one
    another and are not classifiers on their own.
    """
    runs = [run for run in runs if not run.data.get("stages")]
    names = ("member_error", "error", *MEASURES)
    rows = [[run.metrics.get(f"test/{name}", np.nan) for name in names] for run in runs]
    values = np.array(rows).reshape(-1, len(names))
    gain = values[:, 0] - values[:, 1]
    table = np.column_stack([gain, values[:, 2:]]).round(12)
    return table[np.isfinite(table[:, 1:]).any(axis=1)]


def _spearman(table: np.ndarray) -> np.ndarray:
    """Return the Spearman correlation of the first column with each other column. A constant column gets 0."""
    ranks = stats.rankdata(table, axis=0)
    ranks -= ranks.mean(axis=0)
    lengths = np.linalg.norm(ranks, axis=0)
    return (ranks[:, 0] @ ranks / np.where(lengths > 0, lengths * lengths[0], np.inf))[1:]


def _interval(correlations: np.ndarray, sizes: list[int]) -> tuple[float, float]:
    """Return a 95% confidence interval for the mean of the data sets' correlations. `sizes` counts their runs.

    The interval uses Fisher's z transform and the numbers of runs. With three or more data sets, it is widened to also
    cover Student's t interval over the data sets.
    """
    mean = float(correlations.mean())
    # This is Bonett and Wright's variance of Fisher's z for Spearman's correlation, for a mean over the data sets.
    standard_error = np.sqrt((1 + mean**2 / 2) * np.mean([1 / (size - 3) for size in sizes]) / len(sizes))
    low, high = np.tanh(np.arctanh(np.clip(mean, -0.99, 0.99)) + 1.96 * standard_error * np.array([-1, 1]))
    t_margin = stats.t.ppf(0.975, len(sizes) - 1) * stats.sem(correlations) if len(sizes) > 2 else 0
    return max(-1.0, float(min(low, mean - t_margin))), min(1.0, float(max(high, mean + t_margin)))


def is_clear(record: dict[str, Any], n_measures: int) -> bool:
    """Return whether a correlation is significant, given that it was picked as the strongest of `n_measures`.

    Bonferroni's correction widens the 95% interval, on Fisher's z scale. The wider interval must exclude zero.
    """
    sign = np.sign(record["spearman"])
    nearest_zero = min(sign * record["low"], sign * record["high"])
    centre, end = np.arctanh(np.clip([abs(record["spearman"]), nearest_zero], -0.99, 0.99))
    return bool(centre > (centre - end) * stats.norm.isf(0.025 / n_measures) / 1.96)


def ranked_measures(runs_by_data_set: Iterable[list[Result]]) -> list[dict[str, Any]]:
    """Rank the diversity measures by how well they predict how much an ensemble beats its average member.

    Each measure's correlation is averaged over the data sets, and the largest absolute value comes first.
    """
    tables = [_gain_and_measures(runs) for runs in runs_by_data_set]
    tables = [table for table in tables if len(table) >= _MIN_RUNS]
    if not tables:
        return []
    # Keep the gain and the measures that most runs have, and then the runs that have all of those measures.
    kept = np.isfinite(np.vstack(tables)).mean(axis=0) >= _MIN_COVERAGE
    kept[0] = True
    tables = [table[np.ix_(np.isfinite(table[:, kept]).all(axis=1), kept)] for table in tables]
    tables = [table for table in tables if len(table) >= _MIN_RUNS and np.ptp(table[:, 0])]
    if not tables:
        return []
    sizes = [len(table) for table in tables]
    varies = np.any([np.ptp(table[:, 1:], axis=0) > 0 for table in tables], axis=0)
    names = np.array(MEASURES)[kept[1:]]
    by_measure = np.array([_spearman(table) for table in tables]).T
    records: list[dict[str, Any]] = []
    for name, correlations in zip(names[varies], by_measure[varies], strict=True):
        low, high = _interval(correlations, sizes)
        records.append(
            {
                "measure": str(name),
                "spearman": float(correlations.mean()),
                "low": low,
                "high": high,
                "runs": sum(sizes),
                "data_sets": len(sizes),
                "positive_in": int((correlations > 0).sum()),
            }
        )
    return sorted(records, key=lambda record: -round(abs(record["spearman"]), 12))
