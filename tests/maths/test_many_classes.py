"""The formulas that skip the classes without votes give the results of the plain formulas over all classes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from mcsx import Predictions
from mcsx.maths.pooling.consensus import LogLinearModel, _fit_calibration, mixed_probabilities
from mcsx.maths.pooling.dawid_skene import fit_dawid_skene, fit_on_voted_classes, log_odds_weights
from mcsx.maths.pooling.models import fit_softmax
from mcsx.maths.pooling.pools import terms_of
from mcsx.maths.pooling.sparse_votes import VotedCells, fit_vote_softmax
from mcsx.toolkit import AnswerPool, LogLinearPool, Panel


def answers(n_rows, n_members, n_classes, confused=0.0):
    """Generate members that abstain on some rows. The fraction `confused` of their errors name the next class."""
    rng = np.random.default_rng(0)
    shape = (n_rows, n_members)
    y = rng.integers(n_classes, size=(n_rows, 1))
    wrong = (y + np.where(rng.random(shape) < confused, 1, rng.integers(1, n_classes, shape))) % n_classes
    labels = np.where(rng.random(shape) < np.linspace(0.4, 0.8, n_members), y, wrong).astype(float)
    labels[rng.random(shape) < 0.2] = np.nan
    labels[0] = np.nan
    return Predictions.from_labels(labels, y[:, 0], classes=np.arange(n_classes))


@pytest.mark.parametrize("n_classes", [2, 70])
@pytest.mark.parametrize("scale", [1, 1000, -1000])
def test_a_mixture_equals_the_weighted_mean_of_each_models_softmax(n_classes, scale):
    panel, rng = Panel.of(answers(200, 5, n_classes)), np.random.default_rng(1)
    tables = [scale * rng.random(5), rng.normal(size=5), rng.normal(size=(5, n_classes, n_classes))]
    parts = [(share, table, rng.normal(size=n_classes)) for share, table in zip((0.5, 0.3, 0.2), tables, strict=True)]
    plain = sum(share * softmax(panel.evidence(table) + offsets, axis=1) for share, table, offsets in parts)
    np.testing.assert_allclose(mixed_probabilities(parts, VotedCells(panel)), plain, atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 70])
def test_the_winners_and_their_leads_are_those_of_the_table_of_votes(n_classes):
    panel = Panel.of(answers(200, 5, n_classes))
    winners, leads = VotedCells(panel).winners()
    ranked = np.sort(panel.votes(), axis=1)
    assert winners.tolist() == panel.votes().argmax(axis=1).tolist()
    assert leads.tolist() == (ranked[:, -1] - ranked[:, -2]).tolist()


@pytest.mark.parametrize("n_classes", [2, 70])
def test_a_regression_on_votes_or_logits_equals_the_regression_on_all_classes(n_classes):
    panel = Panel.of(answers(100, 5, n_classes))
    cells = VotedCells(panel)
    intercepts = np.repeat(np.eye(n_classes), 100, axis=0)
    votes = np.stack([panel.votes(weights) for weights in np.eye(5)], axis=2)
    design = np.hstack([votes.transpose(1, 0, 2).reshape(-1, 5), intercepts])
    plain = fit_softmax(design, panel.truth, np.append(np.ones(5), np.full(n_classes, 0.5)))
    fitted = fit_vote_softmax(cells, votes[cells.rows, cells.codes], np.ones(5), 0.5, tolerance=1e-8)
    np.testing.assert_allclose(np.concatenate(fitted), plain, atol=1e-6)

    logits = panel.votes() - panel.votes().mean(axis=1, keepdims=True)
    logits /= logits.std()
    design = np.column_stack([logits.T.ravel(), intercepts])
    plain = fit_softmax(design, panel.truth, np.append(0.05, np.ones(n_classes)), tolerance=1e-6)
    np.testing.assert_allclose(np.append(*_fit_calibration(logits, panel.truth)), plain, atol=1e-6)


def test_the_one_coin_weights_are_a_fixed_point_of_the_plain_update():
    panel = Panel.of(answers(500, 5, 70))
    weights, _ = fit_dawid_skene(panel, one_coin=True)
    posterior = softmax(panel.votes(weights), axis=1)
    n_correct = np.bincount(panel.members, posterior[panel.rows, panel.codes])
    updated = log_odds_weights(n_correct, np.bincount(panel.members), 70, 1 / 70, pseudo_counts=1)
    np.testing.assert_allclose(weights, updated, atol=1e-3)


@pytest.mark.parametrize("confused", [0, 0.6])
def test_confusion_matrices_fitted_on_voted_classes_predict_new_rows_as_well_as_exact_ones(confused):
    panel = Panel.of(answers(4000, 6, 70, confused))
    training, test = panel.take_rows(np.arange(2000)), panel.take_rows(np.arange(2000, 4000))

    def scores(table, offsets):
        logs = log_softmax(LogLinearModel(table, offsets).logits(test), axis=1)
        return np.mean(logs.argmax(axis=1) == test.truth), -logs[np.arange(2000), test.truth].mean()

    accuracy, loss = scores(*fit_on_voted_classes(VotedCells(training), pooling=4))
    exact_accuracy, exact_loss = scores(*fit_dawid_skene(training, pooling=4))
    assert accuracy > exact_accuracy - 0.003
    assert loss < 1.02 * exact_loss


class PlainPool(LogLinearPool):
    def _build_terms(self, sample):
        return terms_of(sample, range(sample.n_members))


@pytest.fixture
def weighted():
    p = answers(400, 6, 70, confused=0.3)
    return replace(p, row_weights=np.random.default_rng(1).integers(1, 4, p.n_rows).astype(float))


def test_a_pool_that_merges_classes_has_the_plain_pools_derivatives_and_gains(weighted):
    pool, plain = LogLinearPool(weighted), PlainPool(weighted)
    fit = pool.fit([4, 1])
    for ours, theirs in zip(pool.derivatives(fit), plain.derivatives(fit), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(pool.gains(fit, [0, 2, 5]), plain.gains(fit, [0, 2, 5]), rtol=1e-3)
    np.testing.assert_allclose(pool.lone_gains, plain.lone_gains, rtol=1e-3)


@pytest.mark.parametrize("n_members", [1, 6, 20])
def test_a_pool_of_many_classes_reaches_the_least_loss(n_members):
    p = answers(400, n_members, 70)
    panel = Panel.of(p)

    def loss(weights):
        return -log_softmax(panel.votes(weights), axis=1)[np.arange(400), p.truth].sum() + weights @ weights / 2

    fit = LogLinearPool(p).fit(range(n_members))
    assert fit.loss == pytest.approx(loss(fit.weights[:, 0]), abs=0.01)
    assert fit.loss < minimize(loss, np.ones(n_members), bounds=[(0, None)] * n_members).fun + 0.2
    np.testing.assert_allclose(fit.probabilities(p), softmax(panel.votes(fit.weights[:, 0]), axis=1))


def test_features_shared_by_rows_with_the_same_answer_equal_those_computed_row_by_row(weighted):
    p, scale = weighted, AnswerPool(weighted).scale
    counts, codes = scale.counts[2, :-1], p.codes[:, 2]
    left_out = counts[codes] - np.eye(70)[p.truth] * p.relative_weights[:, None]
    plain = left_out / left_out.sum(axis=1, keepdims=True) - counts.sum(axis=0) / counts.sum()
    np.testing.assert_allclose(scale._terms(p, 2, leave_one_out=True)[1], plain.T * (codes >= 0), atol=1e-6)
