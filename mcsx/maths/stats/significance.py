"""Compute intervals for proportions, and test whether answers beat chance and whether methods differ."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np


def exact_interval(successes: float, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """Return the Clopper-Pearson interval of a proportion. With no trials, it is (0, 1)."""
    # scipy.stats.binomtest finds the same beta quantiles by root finding, which is too slow for a crowd of annotators.
    from scipy.special import betaincinv

    failures = trials - successes
    tail = (1 - confidence) / 2
    low = betaincinv(successes, failures + 1, tail) if successes else 0.0
    high = betaincinv(successes + 1, failures, 1 - tail) if failures else 1.0
    return float(low), float(high)


def agreement_z(codes: np.ndarray, truth: np.ndarray) -> float:
    """Cohen's kappa against its spread under chance. Rows whose truth is -1 do not count."""
    codes, truth = codes[truth >= 0].astype(int), truth[truth >= 0].astype(int)
    if not len(truth):
        return 0.0
    size = max(codes.max(), truth.max()) + 2
    said, actual = (np.bincount(values + 1, minlength=size) / len(truth) for values in (codes, truth))
    chance = said @ actual
    variance = (chance + chance**2 - (said * actual) @ (said + actual)) / len(truth)
    return float((np.mean(codes == truth) - chance) / np.sqrt(variance)) if variance > 1e-15 else 0.0


def ranking_z(scores: np.ndarray, truth: np.ndarray) -> float:
    """Of the rank correlation between scores and being of the second class."""
    from scipy.stats import rankdata

    known = (truth >= 0) & ~np.isnan(scores)
    scores, second = scores[known], truth[known] == 1
    if not known.any() or not np.ptp(scores) or second.all() or not second.any():
        return 0.0
    return float(np.corrcoef(rankdata(scores), second)[0, 1] * np.sqrt(len(scores) - 1))


@dataclass
class Tests:
    """`pairs` has a record for each pair of methods: first, second, p and p_holm."""

    name: str
    pairs: list[dict]
    p: float | None = None
    ranks: dict[str, float] = field(default_factory=dict)
    critical_difference: float | None = None


def mean_and_spread(values: np.ndarray) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    return float(values.mean()) if len(values) else np.nan, float(values.std(ddof=1)) if len(values) > 1 else np.nan


def holm(p_values: list[float]) -> list[float]:
    """Holm's step-down adjustment, which SciPy lacks."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def _adjusted(pairs: list[dict]) -> list[dict]:
    return [{**pair, "p_holm": p} for pair, p in zip(pairs, holm([pair["p"] for pair in pairs]), strict=True)]


def corrected_t(differences: np.ndarray, test_share: float) -> float:
    """Nadeau and Bengio's two-sided p-value, which allows for the overlap of the trials' training rows."""
    from scipy import stats

    differences = differences[~np.isnan(differences)]
    if len(differences) < 2 or not differences.any():
        return 1.0
    if np.ptp(differences) < 1e-12:
        # Equal differences leave no variance to judge by, so only their signs count.
        return 2.0 ** (1 - len(differences))
    variance = differences.var(ddof=1) * (1 / len(differences) + test_share / (1 - test_share))
    return float(2 * stats.t.sf(abs(differences.mean()) / np.sqrt(variance), len(differences) - 1))


def on_one_data_set(trials: dict[str, np.ndarray], test_share: float) -> Tests:
    pairs = [
        {"first": first, "second": second, "p": corrected_t(trials[first] - trials[second], test_share)}
        for first, second in combinations(trials, 2)
    ]
    return Tests("the corrected resampled t-test", _adjusted(pairs))


def across_data_sets(methods: list[str], scores: np.ndarray, alpha: float) -> Tests:
    """Demšar's procedure, on data sets × methods."""
    from scipy import stats

    scores = scores.round(12)  # Means that differ by the order of summation are ties.
    n_sets, count = scores.shape
    mean_ranks = stats.rankdata(scores, axis=1).mean(axis=0)
    ranks = dict(sorted(zip(methods, mean_ranks.tolist(), strict=True), key=lambda item: item[1]))
    all_tied = not np.ptp(scores, axis=1).any()
    if count == 2:
        p = 1.0 if all_tied else float(stats.wilcoxon((scores[:, 0] - scores[:, 1]).round(12)).pvalue)
        return Tests(
            "Wilcoxon's signed-rank test",
            _adjusted([{"first": methods[0], "second": methods[1], "p": p}]),
            p,
            ranks,
        )
    error = np.sqrt(count * (count + 1) / (6 * n_sets))
    names = list(combinations(ranks, 2))
    z = np.array([abs(ranks[first] - ranks[second]) / error for first, second in names])
    # Each value is an integral, and many pairs share a gap.
    gaps, places = np.unique(z.round(12), return_inverse=True)
    nemenyi = stats.studentized_range.sf(gaps * np.sqrt(2), count, np.inf)[places]
    pairs = [
        {"first": first, "second": second, "p": float(2 * stats.norm.sf(gap)), "p_nemenyi": float(p)}
        for (first, second), gap, p in zip(names, z, nemenyi, strict=True)
    ]
    critical = float(stats.studentized_range.ppf(1 - alpha, count, np.inf) / np.sqrt(2) * error)
    p = 1.0 if all_tied else float(stats.friedmanchisquare(*scores.T).pvalue)
    return Tests("Friedman's test", _adjusted(pairs), p, ranks, critical)
