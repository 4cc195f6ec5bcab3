"""Which diversity measure follows the ensemble's gain: within data sets, and on the same runs for every measure."""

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
_FEWEST_RUNS = 4
# A measure that fewer of the runs have is left out, in place of the runs that lack it.
_COMMON = 0.8


def _table(runs: list[Result]) -> np.ndarray:
    """Runs × (the gain, then each measure). Left out are stages, and runs that measured no diversity."""
    runs = [run for run in runs if not run.data.get("stages")]
    names = ("member_error", "error", *MEASURES)
    values = np.array([[run.metrics.get(f"test/{name}", np.nan) for name in names] for run in runs]).reshape(
        -1, len(names)
    )
    table = np.column_stack([values[:, 0] - values[:, 1], values[:, 2:]]).round(12)
    return table[np.isfinite(table[:, 1:]).any(axis=1)]


def _spearman(table: np.ndarray) -> np.ndarray:
    """Of the first column with each other. One that never varies follows nothing."""
    ranks = stats.rankdata(table, axis=0)
    ranks -= ranks.mean(axis=0)
    lengths = np.linalg.norm(ranks, axis=0)
    return (ranks[:, 0] @ ranks / np.where(lengths > 0, lengths * lengths[0], np.inf))[1:]


def _interval(correlations: np.ndarray, sizes: list[int]) -> tuple[float, float]:
    """At 95%: Student's over the data sets, or Fisher's over the runs where that is wider or they are under three."""
    mean = float(correlations.mean())
    # Bonett and Wright's variance, for a mean of one z from each data set.
    error = np.sqrt((1 + mean**2 / 2) * np.mean([1 / (size - 3) for size in sizes]) / len(sizes))
    low, high = np.tanh(np.arctanh(np.clip(mean, -0.99, 0.99)) + 1.96 * error * np.array([-1, 1]))
    half = stats.t.ppf(0.975, len(sizes) - 1) * stats.sem(correlations) if len(sizes) > 2 else 0
    return max(-1.0, float(min(low, mean - half))), min(1.0, float(max(high, mean + half)))


def ranked_measures(runs_by_data_set: Iterable[list[Result]]) -> list[dict[str, Any]]:
    """The mean of each measure's correlations with the gain, the strongest first."""
    tables = [table for runs in runs_by_data_set if len(table := _table(runs)) >= _FEWEST_RUNS]
    if not tables:
        return []
    kept = np.isfinite(np.vstack(tables)).mean(axis=0) >= _COMMON
    kept[0] = True
    tables = [table[np.ix_(np.isfinite(table[:, kept]).all(axis=1), kept)] for table in tables]
    tables = [table for table in tables if len(table) >= _FEWEST_RUNS and np.ptp(table[:, 0])]
    if not tables:
        return []
    sizes, records = [len(table) for table in tables], []
    varies = np.any([np.ptp(table[:, 1:], axis=0) > 0 for table in tables], axis=0)
    by_measure = np.array([_spearman(table) for table in tables]).T
    for name, correlations in zip(np.array(MEASURES)[kept[1:]][varies], by_measure[varies], strict=True):
        low, high = _interval(correlations, sizes)
        counts = {"runs": sum(sizes), "data_sets": len(sizes), "positive_in": int((correlations > 0).sum())}
        records.append(
            {"measure": str(name), "spearman": float(correlations.mean()), "low": low, "high": high} | counts
        )
    return sorted(records, key=lambda record: -round(abs(record["spearman"]), 12))
