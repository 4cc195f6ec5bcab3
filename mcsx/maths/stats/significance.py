"""Compute intervals for proportions, and test whether answers beat chance and whether methods differ."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mcsx.predictions import Predictions
from mcsx.predictions.open_answers import shared_codes

OVERALL_COLUMNS = ("test", "statistic", "df", "df_error", "p")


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


def agreement_z_by_member(p: Predictions) -> np.ndarray:
    """Return each member's `agreement_z`. Open answers are compared by their texts, since their codes are per row."""
    codes = np.column_stack([p.codes, p.truth])
    if p.answers is not None:
        codes = shared_codes(p.answers, codes)
    return np.array([agreement_z(column, codes[:, -1]) for column in codes.T[:-1]])


def ranking_z(scores: np.ndarray, truth: np.ndarray) -> float:
    """Return the z-score of the rank correlation between `scores` and whether a row's true class code is 1."""
    from scipy.stats import rankdata

    usable = (truth >= 0) & ~np.isnan(scores)
    scores, is_positive = scores[usable], truth[usable] == 1
    if not usable.any() or not np.ptp(scores) or is_positive.all() or not is_positive.any():
        return 0.0
    return float(np.corrcoef(rankdata(scores), is_positive)[0, 1] * np.sqrt(len(scores) - 1))


class Difference(NamedTuple):
    """A significant difference and its corrected p-value. `data` is None if it holds across the data sets."""

    better: str
    worse: str
    p: float
    data: str | None = None


@dataclass
class Tests:
    """The results of the significance tests that compare several methods.

    `name` is the test's name, for display. `pairs` has a dict for each pair of methods, with their names ("first" and
    "second"), the p-value ("p") and the p-value after Holm's correction ("p_holm"). After Friedman's test without a
    control, each dict also has Nemenyi's p-value ("p_nemenyi"). `differences` is the verdict: the pairs that differ at
    the significance level `alpha`.

    The other fields are set only when comparing across data sets. `p` tests whether the methods differ at all, and
    `ranks` holds their mean ranks. With three or more methods, `overall` has Friedman's and Iman and Davenport's
    statistics, and `critical_difference` is the gap in mean rank above which a pair differs.
    """

    name: str
    pairs: list[dict]
    alpha: float
    differences: list[Difference]
    p: float | None = None
    ranks: dict[str, float] = field(default_factory=dict)
    critical_difference: float | None = None
    overall: list[dict] = field(default_factory=list)

    @property
    def rejects(self) -> bool:
        """Whether the test across the data sets finds that the methods are not all equally good."""
        return self.p is not None and self.p < self.alpha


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
    if len(differences) < 2 or not differences.round(12).any():
        return 1.0
    if np.ptp(differences) < 1e-12:
        # A t-test is undefined when all the differences are equal, so use a sign test.
        return 2.0 ** (1 - len(differences))
    variance = differences.var(ddof=1) * (1 / len(differences) + test_share / (1 - test_share))
    return float(2 * stats.t.sf(abs(differences.mean()) / np.sqrt(variance), len(differences) - 1))


def _pairs_of(methods: Iterable[str], control: str | None) -> list[tuple[str, str]]:
    return [pair for pair in combinations(methods, 2) if control is None or control in pair]


def within_data_sets(
    losses: Mapping[str, Mapping[str, np.ndarray]],
    test_shares: Mapping[str, float],
    alpha: float,
    control: str | None = None,
) -> Tests:
    """Test pairs of methods on each data set, with one Holm's correction for all of these tests.

    `losses[data_set][method]` holds the score in each trial, signed so that lower is better. With a `control`, only the
    pairs that include it are tested.
    """
    pairs: list[dict] = []
    orders = []
    for data, trials in losses.items():
        for first, second in _pairs_of(trials, control):
            gaps = trials[first] - trials[second]
            pairs.append({"data": data, "first": first, "second": second, "p": corrected_t(gaps, test_shares[data])})
            orders.append((first, second) if np.nansum(gaps) < 0 else (second, first))
    pairs = _with_holm(pairs)
    differences = [
        Difference(better, worse, pair["p_holm"], pair["data"])
        for (better, worse), pair in zip(orders, pairs, strict=True)
        if pair["p_holm"] < alpha
    ]
    return Tests("the corrected resampled t-test", pairs, alpha, differences)


def smallest_p(n_sets: int, n_methods: int) -> float:
    """Return the p-value of `across_data_sets` when every data set ranks the methods in the same order."""
    from scipy import stats

    if n_methods == 2:
        return 2.0 ** (1 - n_sets)
    return float(stats.chi2.sf(n_sets * (n_methods - 1), n_methods - 1))


def across_data_sets(methods: list[str], losses: np.ndarray, alpha: float, control: str | None = None) -> Tests:
    """Compare methods across data sets by Demšar's (2006) procedure. `losses` is data sets × methods.

    Two methods get Wilcoxon's signed-rank test. More methods get Friedman's test. If that finds a difference, Nemenyi's
    test decides which pairs differ, or Holm's test if there is a `control`. The lowest loss has rank 1.
    """
    from scipy import stats

    # Round the losses, so that means which differ only by floating-point error count as ties.
    losses = losses.round(12)
    n_sets, n_methods = losses.shape
    mean_ranks = stats.rankdata(losses, axis=1).mean(axis=0)
    ranks = dict(sorted(zip(methods, mean_ranks.tolist(), strict=True), key=lambda item: item[1]))
    if n_methods == 2:
        return _wilcoxon(methods, (losses[:, 0] - losses[:, 1]).round(12), alpha, ranks)
    overall = _friedman(losses, mean_ranks)
    rank_error = np.sqrt(n_methods * (n_methods + 1) / (6 * n_sets))
    method_pairs = _pairs_of(ranks, control)
    z = np.array([(ranks[second] - ranks[first]) / rank_error for first, second in method_pairs])
    pairs: list[dict] = [
        {"first": first, "second": second, "p": p}
        for (first, second), p in zip(method_pairs, (2 * stats.norm.sf(z)).tolist(), strict=True)
    ]
    if control is None:
        corrected, critical_z = _nemenyi(z, n_methods, alpha)
        pairs = [pair | {"p_nemenyi": p} for pair, p in zip(pairs, corrected, strict=True)]
    else:
        corrected = holm([pair["p"] for pair in pairs])
        # Holm's method stops at the first p-value above alpha / (the number of tests left), which sets the threshold.
        n_left = max(1, sum(p >= alpha for p in corrected))
        critical_z = stats.norm.isf(alpha / n_left / 2)
    p = overall[0]["p"]
    differences = [
        Difference(first, second, pair_p)
        for (first, second), pair_p in zip(method_pairs, corrected, strict=True)
        if p < alpha and pair_p < alpha
    ]
    critical_difference = float(critical_z * rank_error)
    return Tests("Friedman's test", _with_holm(pairs), alpha, differences, p, ranks, critical_difference, overall)


def _wilcoxon(methods: list[str], gaps: np.ndarray, alpha: float, ranks: dict[str, float]) -> Tests:
    """Run Wilcoxon's signed-rank test. `gaps` is the first method's loss minus the second's, on each data set."""
    from scipy import stats

    gaps = gaps[gaps != 0]
    # With ties SciPy may use a normal approximation, which can fall below the exact test's smallest p-value.
    p = max(float(stats.wilcoxon(gaps).pvalue), smallest_p(len(gaps), 2)) if len(gaps) else 1.0
    first, second = methods
    better, worse = (first, second) if np.sign(gaps) @ stats.rankdata(abs(gaps)) < 0 else (second, first)
    differences = [Difference(better, worse, p)] if p < alpha else []
    pairs = _with_holm([{"first": first, "second": second, "p": p}])
    return Tests("Wilcoxon's signed-rank test", pairs, alpha, differences, p, ranks)


def _friedman(losses: np.ndarray, mean_ranks: np.ndarray) -> list[dict]:
    """Return Friedman's test with and without the correction for ties, and then Iman and Davenport's test.

    The last two are the forms in Demšar (2006), which papers usually quote.
    """
    from scipy import stats

    n_sets, n_methods = losses.shape
    df, error_df = n_methods - 1, (n_methods - 1) * (n_sets - 1)
    corrected = float(stats.friedmanchisquare(*losses.T).statistic) if np.ptp(losses, axis=1).any() else 0.0
    plain = float(12 * n_sets / (n_methods + 1) * mean_ranks.var())
    unexplained = round(n_sets * df - plain, 9)
    f = (n_sets - 1) * plain / unexplained if unexplained else np.inf
    rows = [
        ("friedman", corrected, df, None, float(stats.chi2.sf(corrected, df))),
        ("friedman_uncorrected", plain, df, None, float(stats.chi2.sf(plain, df))),
        ("iman_davenport", f, df, error_df, float(stats.f.sf(f, df, error_df))),
    ]
    return [dict(zip(OVERALL_COLUMNS, row, strict=True)) for row in rows]


def _nemenyi(z: np.ndarray, n_methods: int, alpha: float) -> tuple[list[float], float]:
    """Return Nemenyi's p-value for each z-score of a gap in mean rank, and the z-score at which p equals `alpha`."""
    from scipy import stats

    # Each p-value needs a numerical integration, so compute it only once for each distinct gap in rank.
    gaps, gap_index = np.unique(z.round(12), return_inverse=True)
    p_values = stats.studentized_range.sf(gaps * np.sqrt(2), n_methods, np.inf)[gap_index]
    return p_values.tolist(), float(stats.studentized_range.ppf(1 - alpha, n_methods, np.inf) / np.sqrt(2))
