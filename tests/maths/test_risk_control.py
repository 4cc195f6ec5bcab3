"""The thresholds keep their guarantees on rows whose true risk is known."""

import numpy as np
import pytest
from scipy import stats

from mcsx.maths.stats.risk_control import RiskTest, ScoredRows, highest_recalling_threshold, lowest_accepting_threshold

N_TRIALS = 300
# Under a guarantee that fails 10% of the time, more failures than this are very unlikely.
MAX_FAILURES = stats.binom.ppf(0.999, N_TRIALS, 0.1)


def draw(rng, n_groups, levels, risks, size=1):
    """Draw groups of identical rows. Each has one of the scores `levels`, and is wrong with that level's risk."""
    level = rng.integers(len(levels), size=n_groups)
    rows = ScoredRows(levels[level], rng.random(n_groups) < risks[level], np.arange(n_groups))
    return ScoredRows(*(np.repeat(column, size) for column in rows))


@pytest.mark.parametrize(("size", "group_size", "holds"), [(1, None, True), (6, 6, True), (6, None, False)])
def test_the_error_limit_holds_with_ties_and_only_a_grouped_test_holds_on_groups(size, group_size, holds):
    # Every threshold below the top score is just over the limit, which is the hardest case to refuse.
    levels, risks = np.array([0.99, 0.95, 0.9, 0.85]), np.array([0.02, 0.185, 0.102, 0.102])
    rng, test = np.random.default_rng(0), RiskTest(0.1, 0.1, group_size)
    samples = ([draw(rng, n, levels, risks, size) for n in (200, 400)] for _ in range(N_TRIALS))
    thresholds = np.array([lowest_accepting_threshold(*pair, test) for pair in samples], dtype=float)
    assert (np.sum(thresholds <= 0.95) <= MAX_FAILURES) == holds
    assert np.isnan(thresholds).mean() < 0.3


def test_the_grouped_test_counts_rows_and_not_groups():
    # One group in twenty is large and all wrong. That is 5% of the groups, but a third of the rows.
    groups = np.repeat(np.arange(2000), np.where(np.arange(2000) % 20 == 0, 10, 1))
    counted = np.ones(len(groups), dtype=bool)
    assert RiskTest(0.2, 0.1, 10).p_value(counted, groups % 20 == 0, groups) > 0.5
    assert RiskTest(0.5, 0.1, 10).p_value(counted, groups % 20 == 1, groups) < 0.001


@pytest.mark.parametrize("group_size", [None, 1])
def test_fewer_than_the_fewest_rows_cannot_pass_and_a_few_more_can(group_size):
    test = RiskTest(0.02, 0.1, group_size)
    fewest = test.fewest_rows(0.1)
    p_values = [test.p_value(np.ones(n, bool), np.zeros(n, bool), np.arange(n)) for n in (fewest - 1, fewest + 10)]
    assert p_values[0] > 0.1 >= p_values[1]
    assert group_size or fewest == 114


def test_the_recall_threshold_is_the_order_statistic_that_the_beta_distribution_allows():
    scores = np.sort(np.random.default_rng(0).random(200))
    rank = max(k for k in range(1, 201) if stats.beta.sf(0.05, k, 201 - k) <= 0.1)
    found = highest_recalling_threshold(ScoredRows(scores, scores < 0, np.arange(200)), RiskTest(0.05, 0.1))
    assert scores[rank - 1] - 1e-6 < found < scores[rank - 1]


def test_the_recall_limit_holds_on_groups():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(150), 3)
    # The scores are uniform, so a threshold is also the true share of the positive rows that it misses.
    samples = (ScoredRows(rng.random(150)[groups], groups < 0, groups) for _ in range(40))
    missed = np.array([highest_recalling_threshold(sample, RiskTest(0.2, 0.1, 3)) for sample in samples])
    assert np.mean(missed > 0.2) <= 0.1
    assert np.median(missed) > 0.1
