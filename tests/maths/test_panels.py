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


def literal_dawid_skene(codes, n_classes, steps=100):
    shares = np.array([[np.sum(row == k) / np.sum(row >= 0) for k in range(n_classes)] for row in codes])
    for _ in range(steps):
        likelihoods = np.tile(shares.mean(axis=0), (len(codes), 1))
        for said in codes.T:
            counts = np.array([shares[said == answer].sum(axis=0) + 0.01 for answer in range(n_classes)])
            likelihoods[said >= 0] *= (counts / counts.sum(axis=0))[said[said >= 0]]
        shares = likelihoods / likelihoods.sum(axis=1, keepdims=True)
    return shares


def test_dawid_skene_is_the_literal_algorithm_and_reads_no_truth():
    p = labelled(300, 7, abstain=0.2)
    blind = replace(p, truth=np.full(p.n_rows, -1))
    fitted = mcsx.toolkit.build(mcsx.Combiner, "dawid_skene").fitted(blind)
    np.testing.assert_allclose(fitted.probabilities(p), literal_dawid_skene(p.codes, 3), atol=2e-3)


def test_one_coin_finds_the_log_odds_of_each_accuracy():
    rng, accuracies = np.random.default_rng(0), np.array([0.9, 0.8, 0.7, 0.6, 0.5])
    y = rng.integers(3, size=20_000)
    said = (y[:, None] + (rng.random((len(y), 5)) > accuracies) * rng.integers(1, 3, (len(y), 5))) % 3
    weights, _ = mcsx.toolkit.fit_dawid_skene(Panel.of(mcsx.Predictions.from_labels(said, y)), one_coin=True)
    assert weights == pytest.approx(np.log(2 * accuracies / (1 - accuracies)), abs=0.12)


def test_copies_are_worth_one_member():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=5000)
    said = y[:, None] ^ (rng.random((len(y), 3)) < 0.3)
    for copies in (1, 4):
        panel = Panel.of(mcsx.Predictions.from_labels(np.tile(said, copies), y))
        assert independent_members(panel, y) == pytest.approx((3 * copies, 3), abs=0.15)


@pytest.mark.parametrize("model", ["good", "backwards", "random"])
def test_the_intervals_cover_however_wrong_the_model_is(model):
    p, rng = labelled(1000, 5), np.random.default_rng(1)
    whole, true = Panel.of(p), p.correct.mean(axis=0)
    votes = whole.votes() / 5
    probabilities = {"good": votes, "backwards": (1 - votes) / 2, "random": rng.dirichlet([0.2] * 3, 1000)}[model]
    covered, doubted = [], []
    for _ in range(100):
        sampled = rng.permutation(1000) < 80
        panel = replace(whole, truth=np.where(sampled, p.truth, -1))
        _, low, high = np.array(member_accuracies(panel, probabilities, sampled)).T
        covered.append((low <= true) & (true <= high))
        doubted.append(not looks_random(panel, sampled, probabilities))
    assert np.mean(covered) > 0.93
    assert sum(doubted) <= 1


@pytest.mark.parametrize(("right", "count"), [(0, 7), (7, 7), (31, 40)])
@pytest.mark.parametrize("confidence", [0.95, 0.99])
def test_the_exact_interval_is_scipys(right, count, confidence):
    expected = tuple(binomtest(right, count).proportion_ci(confidence))
    assert exact_interval(right, count, confidence) == pytest.approx(expected)
