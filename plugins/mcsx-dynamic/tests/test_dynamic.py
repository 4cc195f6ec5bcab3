from collections import Counter

import numpy as np
import pytest
from sklearn.datasets import make_moons

import mcsx
from mcsx.testing import parametrize_with_checks


@parametrize_with_checks("mcsx-dynamic")
def test_conformance(check):
    check()


def random_rows(seed):
    rng = np.random.default_rng(seed)
    return mcsx.Predictions.from_labels(rng.integers(3, size=(80, 4)), np.arange(80) % 3, features=rng.random((80, 2)))


def knora_e_votes(right):
    while len(right) and not right.all(axis=0).any():
        right = right[:-1]
    return right.all(axis=0)


VOTES = {
    "ola": lambda right: np.arange(4) == right.mean(axis=0).argmax(),
    "knora_e": knora_e_votes,
    "knora_u": lambda right: right.sum(axis=0) + (not right.any()),
}


@pytest.mark.parametrize("name", VOTES)
def test_each_combiner_agrees_with_its_definition(name):
    train, test = random_rows(0), random_rows(1)
    decided = mcsx.combine(test, name, train=train, k=5, standardise=False)
    for point, answers, label in zip(test.features, test.labels, decided, strict=True):
        nearest = np.linalg.norm(train.features - point, axis=1).argsort()[:5]
        votes = Counter(np.repeat(answers, VOTES[name](train.correct[nearest]).astype(int)))
        assert label == min(votes, key=lambda answer: (-votes[answer], answer))


@pytest.mark.parametrize("name", ["ola", "knora_e"])
def test_dynamic_selection_beats_the_vote_on_a_curved_boundary(name):
    X, y = make_moons(800, noise=0.15, random_state=0)
    ensemble = {"name": "bagging", "sample": 0.05}
    dynamic, static = (
        mcsx.EnsembleClassifier(ensemble, rule, 30, random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:])
        for rule in (name, "vote")
    )
    assert dynamic > static + 0.08


def test_the_combiners_need_features_and_are_outside_the_no_panacea_theorem():
    p = random_rows(0)
    with pytest.raises(mcsx.McsxError, match="'ola'.*features="):
        mcsx.combine(mcsx.Predictions.from_labels(p.labels, p.y), "ola")
    with pytest.raises(mcsx.McsxError, match="features.*No Panacea"):
        mcsx.no_panacea(p, "ola")
