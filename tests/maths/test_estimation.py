import numpy as np
import pytest
from scipy.special import xlogy
from scipy.stats import binom

import mcsx
from mcsx import Predictions

ROWS = 5000


def binary_entropy(q):
    return -(xlogy(q, q) + xlogy(1 - q, 1 - q)) / np.log(2)


def exchangeable(members, accuracies, proportions, rng):
    """Simulate members that share one random accuracy per row. Return their labels, y and the true information.

    The number of members that are right is a sufficient statistic, so the information can be computed exactly.
    """
    y = rng.integers(2, size=ROWS)
    right = rng.random((ROWS, members)) < rng.choice(accuracies, (ROWS, 1), p=proportions)
    chance = sum(
        s * binom.pmf(np.arange(members + 1), members, a) for a, s in zip(accuracies, proportions, strict=True)
    )
    return np.where(right, y[:, None], 1 - y[:, None]), y, 1 - chance @ binary_entropy(chance / (chance + chance[::-1]))


def assert_estimates(labels, y, true_bits):
    result = mcsx.estimate_information(Predictions.from_labels(labels, y))
    assert result.bits == pytest.approx(true_bits, abs=0.08)


@pytest.mark.parametrize(
    ("members", "accuracies", "proportions"),
    [(5, [0.7], [1]), (200, [0.54], [1]), (50, [0.9, 0.5, 0.25], [0.75, 0.15, 0.1]), (200, [0.8, 0.45], [0.7, 0.3])],
)
def test_independent_members_and_those_that_fail_together(members, accuracies, proportions):
    assert_estimates(*exchangeable(members, accuracies, proportions, np.random.default_rng(0)))


def test_copies():
    labels, y, true_bits = exchangeable(5, [0.7], [1], np.random.default_rng(0))
    assert_estimates(np.repeat(labels, [150, 30, 10, 9, 1], axis=1), y, true_bits)


@pytest.mark.parametrize(("members", "classes"), [(200, 2), (20, 5)])
def test_independent_members_of_unequal_skill(members, classes):
    rng = np.random.default_rng(0)
    y, accuracy = rng.integers(classes, size=ROWS), 1 / classes + 0.3 * rng.random(members) ** (members / 20)
    wrong = (y[:, None] + rng.integers(1, classes, (ROWS, members))) % classes
    labels = np.where(rng.random((ROWS, members)) < accuracy, y[:, None], wrong)
    odds = np.exp(np.eye(classes)[labels].transpose(0, 2, 1) @ np.log(accuracy * (classes - 1) / (1 - accuracy)))
    assert_estimates(labels, y, np.log2(classes * odds[np.arange(ROWS), y] / odds.sum(axis=1)).mean())


@pytest.mark.parametrize(("members", "involved", "noise"), [(2, 2, 0), (8, 8, 0), (8, 8, 0.1), (8, 3, 0.1)])
def test_parity(members, involved, noise):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(ROWS, members))
    assert_estimates(
        labels, (labels[:, :involved].sum(axis=1) + (rng.random(ROWS) < noise)) % 2, 1 - binary_entropy(noise)
    )


@pytest.mark.parametrize("seed", range(3))
def test_random_members_get_no_information_although_the_plug_in_value_saturates(seed):
    rng = np.random.default_rng(seed)
    with pytest.warns(mcsx.McsxWarning, match="saturated"):
        result = mcsx.estimate_information(
            Predictions.from_labels(rng.integers(2, size=(500, 50)), rng.integers(2, size=500))
        )
    assert result.bits < 0.03
    assert result.plug_in > 0.98


def test_groups_keep_repeated_rows_from_leaking():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 10)
    labels, y = rng.integers(2, size=(100, 20))[groups], rng.integers(2, size=100)[groups]
    assert mcsx.estimate_information(Predictions.from_labels(labels, y)).bits > 0.8
    assert mcsx.estimate_information(Predictions.from_labels(labels, y, groups=groups)).bits < 0.1


def test_the_interval_covers_the_true_information_and_is_not_too_wide():
    result, true_bits = [], None
    for seed in range(60):
        labels, y, true_bits = exchangeable(3, [0.75], [1], np.random.default_rng(seed))
        result.append(mcsx.estimate_information(Predictions.from_labels(labels[:1000], y[:1000]), folds=3, seed=seed))
    assert np.mean([estimate.low <= true_bits <= estimate.high for estimate in result]) >= 0.88
    half_width = np.mean([estimate.high - estimate.low for estimate in result]) / 2
    assert half_width == pytest.approx(1.96 * np.std([estimate.bits for estimate in result]), rel=0.25)
