import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from support import labelled, soft

from mcsx.toolkit import LogLinearPool, mixture_weights

WEIGHTS = np.random.default_rng(0).random(200)


def reference_loss(values, p, members):
    if p.probabilities is None:
        terms = (p.codes[:, members, None] == np.arange(p.n_classes))[..., None]
    else:
        terms = np.stack([np.log(p.probabilities[:, members] + 1e-3), p.probabilities[:, members]], axis=3)
    weights, offsets = values[: -p.n_classes].reshape(len(members), -1), values[-p.n_classes :]
    logits = np.einsum("rmkt,mt->rk", terms, weights) + offsets
    return -p.relative_weights @ log_softmax(logits, axis=1)[np.arange(p.n_rows), p.truth] + values @ values / 2


@pytest.mark.parametrize(
    "p", [soft(), soft(classes=2, row_weights=WEIGHTS), labelled(abstain=0.2, row_weights=WEIGHTS)]
)
def test_the_fit_minimises_a_direct_implementation_of_the_loss(p):
    members = [0, 2, 4]
    fit = LogLinearPool(p).fit(members)
    values = np.append(fit.weights, fit.offsets)
    bounds = [(0, None)] * fit.weights.size + [(None, None)] * p.n_classes
    minimum = minimize(reference_loss, 0 * values, (p, members), bounds=bounds).fun
    assert fit.loss == pytest.approx(reference_loss(values, p, members), abs=1e-3)
    assert fit.loss == pytest.approx(minimum, abs=0.05)


def test_a_newton_step_predicts_the_gain_of_a_refit():
    pool = LogLinearPool(labelled(2000, 8))
    fit = pool.fit([4, 5, 6, 7])
    refitted = [fit.loss - pool.fit([*fit.members, member]).loss for member in range(4)]
    np.testing.assert_allclose(pool.gains(fit, range(4)), refitted, rtol=0.15, atol=0.1)


def test_mixture_weights_maximise_the_likelihood():
    likelihoods = np.random.default_rng(0).random((2, 300)) ** [[1], [1.3]]
    grid = np.linspace(0, 1, 1001)
    best_weight = grid[np.log(np.column_stack([grid, 1 - grid]) @ likelihoods).sum(axis=1).argmax()]
    assert mixture_weights(likelihoods)[0] == pytest.approx(best_weight, abs=2e-3)
