from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from support import labelled

import mcsx
from mcsx.maths.diversity.dependence import independent_members
from mcsx.maths.stats.prediction_powered import looks_random, member_accuracies
from mcsx.maths.stats.significance import exact_interval
from mcsx.toolkit import Panel


def reference_dawid_skene(codes, n_classes, steps=100):
    posterior = np.array([[np.sum(row == k) / np.sum(row >= 0) for k in range(n_classes)] for row in codes])
    for _ in range(steps):
        likelihoods = np.tile(posterior.mean(axis=0), (len(codes), 1))
        for answers in codes.T:
            counts = np.array([posterior[answers == answer].sum(axis=0) + 0.01 for answer in range(n_classes)])
            likelihoods[answers >= 0] *= (counts / counts.sum(axis=0))[answers[answers >= 0]]
        posterior = likelihoods / likelihoods.sum(axis=1, keepdims=True)
    return posterior


def test_dawid_skene_matches_a_direct_implementation_and_ignores_true_labels():
    p = labelled(300, 7, abstain=0.2)
    unlabelled = replace(p, truth=np.full(p.n_rows, -1))
    fitted = mcsx.toolkit.build(mcsx.Combiner, "dawid_skene").fitted(unlabelled)
    np.testing.assert_allclose(fitted.probabilities(p), reference_dawid_skene(p.codes, 3), atol=2e-3)


def test_one_coin_finds_the_log_odds_of_each_accuracy():
    rng, accuracies = np.random.default_rng(0), np.array([0.9, 0.8, 0.7, 0.6, 0.5])
    y = rng.integers(3, size=20_000)
    answers = (y[:, None] + (rng.random((len(y), 5)) > accuracies) * rng.integers(1, 3, (len(y), 5))) % 3
    weights, _ = mcsx.toolkit.fit_dawid_skene(Panel.of(mcsx.Predictions.from_labels(answers, y)), one_coin=True)
    assert weights == pytest.approx(np.log(2 * accuracies / (1 - accuracies)), abs=0.12)


def test_copies_count_as_one_independent_member():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=5000)
    answers = y[:, None] ^ (rng.random((len(y), 3)) < 0.3)
    for copies in (1, 4):
        panel = Panel.of(mcsx.Predictions.from_labels(np.tile(answers, copies), y))
        assert independent_members(panel, y) == pytest.approx((3 * copies, 3), abs=0.15)


@pytest.mark.parametrize("model", ["good", "backwards", "random"])
def test_the_intervals_cover_however_wrong_the_model_is(model):
    p, rng = labelled(1000, 5), np.random.default_rng(1)
    whole, true = Panel.of(p), p.correct.mean(axis=0)
    votes = whole.votes() / 5
    probabilities = {"good": votes, "backwards": (1 - votes) / 2, "random": rng.dirichlet([0.2] * 3, 1000)}[model]
    covered, rejected = [], []
    for _ in range(100):
        sampled = rng.permutation(1000) < 80
        panel = replace(whole, truth=np.where(sampled, p.truth, -1))
        _, low, high = np.array(member_accuracies(panel, probabilities, sampled)).T
        covered.append((low <= true) & (true <= high))
        rejected.append(not looks_random(panel, sampled, probabilities))
    assert np.mean(covered) > 0.93
    assert sum(rejected) <= 1


@pytest.mark.parametrize(("right", "count"), [(0, 7), (7, 7), (31, 40)])
@pytest.mark.parametrize("confidence", [0.95, 0.99])
def test_the_exact_interval_is_scipys(right, count, confidence):
    expected = tuple(binomtest(right, count).proportion_ci(confidence))
    assert exact_interval(right, count, confidence) == pytest.approx(expected)
