"""Compute intervals for proportions, and test whether answers beat chance and whether methods differ."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np


def exact_interval(successes: float, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """Return the Clopper-Pearson interval of a proportion. With no trials, it is (0, 1)."""
    # scipy.stats.binomtest finds the same beta quantiles by root finding, which is too slow for many annotators.
    from scipy.special import betaincinv

    failures = trials - successes
    tail = (1 - confidence) / 2
    low = betaincinv(successes, failures + 1, tail) if successes else 0.0
    high = betaincinv(successes + 1, failures, 1 - tail) if failures else 1.0
    return float(low), float(high)


def agreement_z(codes: np.ndarray, truth: np.ndarray) -> float:
    """Return the z-score of Cohen's kappa between answers and true labels, against agreement by chance.

    Rows whose true label is unknown (-1) are ignored.
    """
    codes, truth = codes[truth >= 0].astype(int), truth[truth >= 0].astype(int)
    if not len(truth):
        return 0.0
    size = max(codes.max(), truth.max()) + 2
    predicted = np.bincount(codes + 1, minlength=size) / len(truth)
    actual = np.bincount(truth + 1, minlength=size) / len(truth)
    chance = predicted @ actual
    variance = (chance + chance**2 - (predicted * actual) @ (predicted + actual)) / len(truth)
    return float((np.mean(codes == truth) - chance) / np.sqrt(variance)) if variance > 1e-15 else 0.0


def ranking_z(scores: np.ndarray, truth: np.ndarray) -> float:
    """Return the z-score of the rank correlation between `scores` and whether a row's true class code is 1."""
    from scipy.stats import rankdata

    usable = (truth >= 0) & ~np.isnan(scores)
    scores, is_positive = scores[usable], truth[usable] == 1
    if not usable.any() or not np.ptp(scores) or is_positive.all() or not is_positive.any():
        return 0.0
    return float(np.corrcoef(rankdata(scores), is_positive)[0, 1] * np.sqrt(len(scores) - 1))


@dataclass
class Tests:
    """The results of the significance tests that compare several methods.

    `name` is the test's name, for display. `pairs` has a dict for each pair of methods, with their names ("first" and
    "second"), the p-value ("p") and the p-value after Holm's correction ("p_holm"). After Friedman's test, each dict
    also has Nemenyi's p-value ("p_nemenyi").

    The other fields are set only when comparing across data sets. `p` tests whether the methods differ at all, and
    `ranks` holds their mean ranks. `critical_difference` is the smallest gap in mean rank that Nemenyi's test finds
    significant, for three or more methods.
    """

    name: str
    pairs: list[dict]
    p: float | None = None
    ranks: dict[str, float] = field(default_factory=dict)
    critical_difference: float | None = None


def mean_and_spread(values: np.ndarray) -> tuple[float, float]:
    """Return the mean and the sample standard deviation, ignoring NaN. Each is NaN if there are too few values."""
    values = values[~np.isnan(values)]
    mean = float(values.mean()) if len(values) else np.nan
    spread = float(values.std(ddof=1)) if len(values) > 1 else np.nan
    return mean, spread


def holm(p_values: list[float]) -> list[float]:
    """Adjust p-values for multiple comparisons with Holm's step-down method, which SciPy does not provide."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def _with_holm(pairs: list[dict]) -> list[dict]:
    return [{**pair, "p_holm": p} for pair, p in zip(pairs, holm([pair["p"] for pair in pairs]), strict=True)]


def corrected_t(differences: np.ndarray, test_share: float) -> float:
    """Return the two-sided p-value of Nadeau and Bengio's corrected resampled t-test.

    `differences` holds the difference between two methods' scores in each trial, and `test_share` is the proportion of
    rows that a trial tests on. The correction allows for the overlap of the trials' training rows.
    """
    from scipy import stats

    differences = differences[~np.isnan(differences)]
    if len(differences) < 2 or not differences.any():
        return 1.0
    if np.ptp(differences) < 1e-12:
        # A t-test is undefined when all the differences are equal, so use a sign test.
        return 2.0 ** (1 - len(differences))
    variance = differences.var(ddof=1) * (1 / len(differences) + test_share / (1 - test_share))
    return float(2 * stats.t.sf(abs(differences.mean()) / np.sqrt(variance), len(differences) - 1))


def on_one_data_set(trials: dict[str, np.ndarray], test_share: float) -> Tests:
    """Test every pair of methods on one data set. `trials` maps each method to its score in each trial."""
    pairs = [
        {"first": first, "second": second, "p": corrected_t(trials[first] - trials[second], test_share)}
        for first, second in combinations(trials, 2)
    ]
    return Tests("the corrected resampled t-test", _with_holm(pairs))


def across_data_sets(methods: list[str], scores: np.ndarray, alpha: float) -> Tests:
    """Compare methods across data sets by Demšar's procedure. `scores` is data sets × methods.

    Two methods get Wilcoxon's signed-rank test. More methods get Friedman's test, and then a test of each pair's mean
    ranks. The lowest score has rank 1.
    """
    from scipy import stats

    # Round the scores, so that means which differ only by floating-point error count as ties.
    scores = scores.round(12)
    n_sets, n_methods = scores.shape
    mean_ranks = stats.rankdata(scores, axis=1).mean(axis=0)
    ranks = dict(sorted(zip(methods, mean_ranks.tolist(), strict=True), key=lambda item: item[1]))
    all_tied = not np.ptp(scores, axis=1).any()
    if n_methods == 2:
        p = 1.0 if all_tied else float(stats.wilcoxon((scores[:, 0] - scores[:, 1]).round(12)).pvalue)
        return Tests(
            "Wilcoxon's signed-rank test",
            _with_holm([{"first": methods[0], "second": methods[1], "p": p}]),
            p,
            ranks,
        )
    rank_error = np.sqrt(n_methods * (n_methods + 1) / (6 * n_sets))
    method_pairs = list(combinations(ranks, 2))
    z = np.array([abs(ranks[first] - ranks[second]) / rank_error for first, second in method_pairs])
    # Each Nemenyi p-value needs a numerical integration, so compute it only once for each distinct gap in rank.
    gaps, gap_index = np.unique(z.round(12), return_inverse=True)
    nemenyi = stats.studentized_range.sf(gaps * np.sqrt(2), n_methods, np.inf)[gap_index]
    pairs = [
        {"first": first, "second": second, "p": float(2 * stats.norm.sf(gap)), "p_nemenyi": float(p)}
        for (first, second), gap, p in zip(method_pairs, z, nemenyi, strict=True)
    ]
    critical = float(stats.studentized_range.ppf(1 - alpha, n_methods, np.inf) / np.sqrt(2) * rank_error)
    p = 1.0 if all_tied else float(stats.friedmanchisquare(*scores.T).pvalue)
    return Tests("Friedman's test", _with_holm(pairs), p, ranks, critical)
