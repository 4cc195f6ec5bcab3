"""Test the coverage of prediction-powered intervals for rates, and for differences between them."""

import numpy as np
import pytest
from scipy.stats import binom

from mcsx.maths.stats.prediction_powered import LabelledSample, difference_interval, estimate_mean, prediction_weight


def rate(predicted, actual, is_random, groups=None, is_chosen=None):
    groups = np.arange(len(actual)) if groups is None else groups
    sample = LabelledSample(
        is_random, np.zeros_like(is_random) if is_chosen is None else is_chosen, groups, groups.max() + 1
    )
    weight = prediction_weight(predicted[is_random], actual[is_random] * 1.0)
    return estimate_mean(weight * predicted, actual, sample, (0, 1))


def judged(rng, actual):
    """Return the verdicts of a judge who misses a third of the positives, and flags 2% of the negatives."""
    return (rng.random(len(actual)) < np.where(actual, 2 / 3, 0.02)).astype(float)


def test_labels_alone_cover_every_rate_and_stay_inside_the_scale():
    rows, counts = np.arange(1000), np.arange(101)
    lows, highs = np.array([rate(np.zeros(1000), rows < k, rows < 100).interval()[:2] for k in counts]).T
    assert (lows.min(), highs.max()) == (0, 1)
    for true in np.linspace(0.001, 0.999, 500):
        assert binom.pmf(counts, 100, true) @ ((lows <= true) & (true <= highs)) >= 0.93


@pytest.mark.parametrize("true", [0.01, 0.03, 0.5, 0.97])
def test_a_biased_judge_does_not_spoil_the_coverage(true):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(300):
        actual = rng.random(1000) < true
        low, high, _ = rate(judged(rng, actual), actual, np.arange(1000) < 100).interval()
        covered.append(low <= true <= high)
    assert np.mean(covered) >= 0.93


def test_rows_of_one_group_count_as_one():
    rng, groups = np.random.default_rng(0), np.arange(1000) // 25
    covered = []
    for _ in range(300):
        actual = (rng.random(40) < 0.7)[groups]
        low, high, _ = rate(judged(rng, actual), actual, rng.random(1000) < 0.2, groups).interval()
        covered.append(low <= 0.7 <= high)
    assert np.mean(covered) >= 0.93


def test_chosen_rows_count_only_for_themselves():
    rows = np.arange(1000)
    actual = (rows >= 900) | (rows % 5 == 0)
    assert rate(np.zeros(1000), actual, rows < 100, is_chosen=rows >= 900).value == pytest.approx(0.1 + 0.9 * 0.2)


def test_the_promised_labels_halve_the_interval():
    rng, rows = np.random.default_rng(0), np.arange(3000)
    ratios = []
    for _ in range(30):
        actual = rng.random(3000) < 0.5
        predicted = judged(rng, actual)
        low, high, more = rate(predicted, actual, rows < 100).interval()
        new_low, new_high, _ = rate(predicted, actual, rows < 100 + more).interval()
        ratios.append((new_high - new_low) / (high - low))
    assert np.mean(ratios) == pytest.approx(0.5, abs=0.03)
    assert rate(predicted, actual, rows < 2000).interval()[2] is None


@pytest.mark.parametrize(("true", "n_labels"), [(0.5, 10), (0.8, 10), (0.8, 50), (0.97, 50)])
def test_equal_systems_seldom_differ(true, n_labels):
    rng = np.random.default_rng(0)
    differ = []
    for _ in range(300):
        systems = rng.random((2, 300)) < true
        means = [rate(judged(rng, actual), actual, rng.permutation(300) < n_labels) for actual in systems]
        low, high = difference_interval(*means, 0.05)
        differ.append(not low <= 0 <= high)
    assert np.mean(differ) <= 0.07


def test_pairing_finds_a_small_difference():
    rows, everything = np.arange(400), np.ones(400, dtype=bool)
    better, worse = (rate(np.zeros(400), rows < count, everything) for count in (220, 200))
    assert difference_interval(better, worse, 0.05) == pytest.approx((0.028, 0.072), abs=0.003)


@pytest.mark.parametrize("draws_groups", [False, True])
def test_more_labels_are_promised_to_halve_an_interval_only_if_they_can(draws_groups):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(400), 20)
    actual = rng.normal(size=400)[groups] + rng.normal(size=8000)
    order = rng.permutation(400)[groups] * 20 if draws_groups else rng.permutation(8000)

    def interval(n_labels):
        sample = LabelledSample(order < n_labels, np.zeros(8000, bool), groups, 400)
        low, high, more = estimate_mean(np.zeros(8000), actual, sample, (-6, 6)).interval()
        return high - low, more

    width, more = interval(1200)
    if draws_groups:
        assert interval(1200 + more)[0] == pytest.approx(width / 2, rel=0.2)
    else:
        assert more is None
        assert interval(8000)[0] > width / 2


def test_more_labels_in_the_same_groups_do_not_shrink_the_room_for_unseen_errors():
    rows, nothing = np.arange(2000), np.zeros(2000)
    few, every = (rate(nothing, nothing, rows < n, groups=rows % 50).interval() for n in (100, 2000))
    assert few == every == (0, pytest.approx(1 - 0.05 ** (1 / 50)), None)
