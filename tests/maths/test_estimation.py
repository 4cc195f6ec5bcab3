import numpy as np
import pytest
from scipy.special import xlogy
from scipy.stats import binom

import mcsx
from mcsx import Predictions

ROWS = 5000


def binary_entropy(q):
    return -(xlogy(q, q) + xlogy(1 - q, 1 - q)) / np.log(2)


def exchangeable(members, accuracies, shares, rng):
    """Each row has an accuracy, shared by all members. The number right is then sufficient, and the truth exact."""
    y = rng.integers(2, size=ROWS)
    right = rng.random((ROWS, members)) < rng.choice(accuracies, (ROWS, 1), p=shares)
    chance = sum(s * binom.pmf(np.arange(members + 1), members, a) for a, s in zip(accuracies, shares, strict=True))
    return np.where(right, y[:, None], 1 - y[:, None]), y, 1 - chance @ binary_entropy(chance / (chance + chance[::-1]))


def assert_estimates(labels, y, truth):
    found = mcsx.estimate_information(Predictions.from_labels(labels, y))
    assert found.bits == pytest.approx(truth, abs=0.08)


@pytest.mark.parametrize(
    ("members", "accuracies", "shares"),
    [(5, [0.7], [1]), (200, [0.54], [1]), (50, [0.9, 0.5, 0.25], [0.75, 0.15, 0.1]), (200, [0.8, 0.45], [0.7, 0.3])],
)
def test_independent_members_and_those_that_fail_together(members, accuracies, shares):
    assert_estimates(*exchangeable(members, accuracies, shares, np.random.default_rng(0)))


def test_copies():
    labels, y, truth = exchangeable(5, [0.7], [1], np.random.default_rng(0))
    assert_estimates(np.repeat(labels, [150, 30, 10, 9, 1], axis=1), y, truth)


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
def test_coin_flips_know_nothing_although_the_plug_in_says_all(seed):
    rng = np.random.default_rng(seed)
    with pytest.warns(mcsx.McsxWarning, match="saturated"):
        found = mcsx.estimate_information(
            Predictions.from_labels(rng.integers(2, size=(500, 50)), rng.integers(2, size=500))
        )
    assert found.bits < 0.03
    assert found.plug_in > 0.98


def test_groups_keep_repeated_rows_from_leaking():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 10)
    labels, y = rng.integers(2, size=(100, 20))[groups], rng.integers(2, size=100)[groups]
    assert mcsx.estimate_information(Predictions.from_labels(labels, y)).bits > 0.8
    assert mcsx.estimate_information(Predictions.from_labels(labels, y, groups=groups)).bits < 0.1


def test_the_interval_covers_the_true_information_and_is_no_wider_than_it_need_be():
    found, truth = [], None
    for seed in range(60):
        labels, y, truth = exchangeable(3, [0.75], [1], np.random.default_rng(seed))
        found.append(mcsx.estimate_information(Predictions.from_labels(labels[:1000], y[:1000]), folds=3, seed=seed))
    assert np.mean([estimate.low <= truth <= estimate.high for estimate in found]) >= 0.88
    half_width = np.mean([estimate.high - estimate.low for estimate in found]) / 2
    assert half_width == pytest.approx(1.96 * np.std([estimate.bits for estimate in found]), rel=0.25)
