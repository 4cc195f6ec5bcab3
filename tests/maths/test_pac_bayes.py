from dataclasses import replace
from itertools import product
from math import log, sqrt

import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from support import labelled, shared

import mcsx
from mcsx import McsxError, Predictions, toolkit

X, Y = load_breast_cancer(return_X_y=True)


def literal_bounds(p, shares, delta):
    def inverse(q, budget):
        return brentq(lambda r: q * log(q / r) + (1 - q) * log((1 - q) / (1 - r)) - budget, q, 1 - 1e-12)

    out, wrong, members = ~p.in_bag, ~p.correct, range(p.n_members)
    both = {(i, j): out[:, i] & out[:, j] for i, j in product(members, members)}
    alone = sum(shares[i] * wrong[out[:, i], i].mean() for i in members)
    tandem = sum(shares[i] * shares[j] * (wrong[rows, i] & wrong[rows, j]).mean() for (i, j), rows in both.items())
    n1, n2 = out.sum(axis=0).min(), min(rows.sum() for rows in both.values())
    divergence = sum(share * log(share * p.n_members) for share in shares)
    return (
        2 * inverse(alone, (divergence + log(2 * sqrt(n1) / delta)) / n1),
        4 * inverse(tandem, (2 * divergence + log(2 * sqrt(n2) / delta)) / n2),
    )


@pytest.fixture(scope="module")
def bagged():
    return Predictions.from_estimator(RandomForestClassifier(12, random_state=0).fit(X, Y), X, Y, in_bag=True)


def test_the_bounds_equal_their_definitions(bagged):
    shares = np.random.default_rng(0).dirichlet(np.full(12, 5))
    assert mcsx.vote_bounds(bagged, 7 * shares, delta=0.1) == pytest.approx(literal_bounds(bagged, shares, 0.1))


def test_no_other_weights_give_a_lower_tandem_bound(bagged):
    best, rng = toolkit.tandem_weights(bagged), np.random.default_rng(0)
    others = [np.ones(12), *(best * np.exp(rng.normal(0, 0.05, 12)) for _ in range(30))]
    assert mcsx.vote_bounds(bagged, best).tandem < min(mcsx.vote_bounds(bagged, w).tandem for w in others)


def test_chance_level_members_get_bounds_of_one():
    p = labelled(500)
    noise = replace(p, truth=np.roll(p.truth, 1), in_bag=np.random.default_rng(0).random(p.codes.shape) < 0.6)
    assert mcsx.vote_bounds(noise) == (1, 1)


@pytest.mark.parametrize("kind", [RandomForestClassifier, BaggingClassifier])
def test_the_out_of_bag_error_matches_scikit_learn(kind):
    fitted = kind(n_estimators=30, oob_score=True, random_state=0).fit(X, Y)
    p = Predictions.from_estimator(fitted, X, Y, in_bag=True)
    result = mcsx.run(ensemble=p, combiner="sum", protocol="resubstitution", metrics="vote_bounds")
    assert result.metrics["oob/error"] == pytest.approx(1 - fitted.oob_score_)
    out_of_first_bag = ~p.in_bag[:, 0]
    assert result.curves["oob/error"].mean[0] == pytest.approx(1 - p.correct[out_of_first_bag, 0].mean())
    assert any("bounds" in note and " sum" in note for note in result.notes)


def test_other_rows_and_other_ensembles_are_refused():
    forest = RandomForestClassifier(5, random_state=0).fit(X[:400], Y[:400])
    for rows in (slice(400, None), slice(None), slice(399, None, -1)):
        with pytest.raises(McsxError, match="rows that the ensemble was fitted on"):
            Predictions.from_estimator(forest, X[rows], Y[rows], in_bag=True)
    with pytest.raises(McsxError, match="forest or bagging"):
        Predictions.from_estimator(AdaBoostClassifier(n_estimators=2).fit(X, Y), X, Y, in_bag=True)
    with pytest.raises(McsxError, match="in_bag=True"):
        mcsx.vote_bounds(labelled())


@pytest.mark.parametrize("method", [{"learner": "knn"}, {"ensemble": "bagging", "selector": "top_k"}])
def test_rows_that_influenced_the_ensemble_are_not_out_of_bag(method):
    """Rows that a member never sampled still influence it through boosting's weights, or through a selector."""
    result = mcsx.run(**method, **{"ensemble.size": 8}, protocol="holdout", metrics="vote_bounds")
    assert "bound/tandem" not in result.metrics
    assert any("out-of-bag" in note for note in result.notes)


def test_tandem_vote_lowers_the_bound_and_the_bound_still_holds():
    options = {"ensemble": {"name": "random_forest", "size": 15}, "protocol": "holdout", "metrics": "vote_bounds"}
    plain, tuned = (mcsx.run(combiner=rule, **options).metrics for rule in ("vote", "tandem_vote"))
    assert tuned["test/error"] < tuned["bound/tandem"] < plain["bound/tandem"]
    model = mcsx.EnsembleClassifier("bagging", "tandem_vote", size=10, random_state=0).fit(X[::2], Y[::2])
    assert model.score(X[1::2], Y[1::2]) > 0.88
    assert np.ptp(model.combiner_.weights) > 0


@pytest.mark.slow
def test_the_published_bounds_on_letter():
    data = {"name": "file", "path": shared("tables/letter.csv.gz")}
    holdout = {"name": "holdout", "test_size": 0.2}
    results = mcsx.run(dataset=data, ensemble="random_forest", protocol=holdout, metrics="vote_bounds").metrics
    assert results["bound/first_order"] == pytest.approx(0.415, abs=0.02)
    assert results["bound/tandem"] == pytest.approx(0.466, abs=0.03)
