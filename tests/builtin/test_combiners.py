from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB
from support import labelled, soft

import mcsx
from mcsx import McsxError, Predictions
from mcsx.components.registry import build
from mcsx.predictions.edits import overruled

# Each fixed rule's class scores for one row, from the members × classes probabilities q and the members' weights w.
DEFINITIONS = {
    "vote": lambda q, w: w @ (q == q.max(axis=1, keepdims=True)),
    "sum": lambda q, w: w @ q,
    "product": lambda q, w: np.prod(q ** w[:, None], axis=0),
    "min": lambda q, w: q.min(axis=0),
    "max": lambda q, w: q.max(axis=0),
    "median": lambda q, w: np.median(q, axis=0),
    "trimmed_mean": lambda q, w: stats.trim_mean(q, 0.2),
    "borda": lambda q, w: w @ stats.rankdata(q, axis=1),
}


@pytest.mark.parametrize("name", DEFINITIONS)
@pytest.mark.parametrize("classes", [3, 20])
def test_fixed_rules_agree_with_their_definitions_and_skip_abstentions(name, classes):
    rng = np.random.default_rng(0)
    p = soft(100, 8, classes, weights=rng.random(8))
    p = overruled(p, rng.random(p.codes.shape) < 0.25, -1)
    expected = [
        DEFINITIONS[name](q[answered], p.weights[answered]).argmax()
        for q, answered in zip(p.probabilities, p.answered, strict=True)
    ]
    assert mcsx.combine(p, name).tolist() == expected


@pytest.mark.parametrize("name", ["vote", "sum", "product", "borda"])
@pytest.mark.parametrize("weights", [np.ones(6), [0, 0.1, 0.2, 0.3, 0.3, 0.1]])
def test_staged_decisions_equal_separate_predictions_even_with_ties(name, weights):
    p = soft(300, 6, 3, weights=weights)
    p = overruled(p, np.random.default_rng(0).random(p.codes.shape) < 0.2, -1)
    rule = build(mcsx.Combiner, name)
    assert (rule.staged(p) == np.column_stack([rule.predict(p.first(size)) for size in range(1, 7)])).all()


def test_weights_ties_and_the_floor():
    p = Predictions.from_labels([["b", "a", "a"]] * 200, ["a", "b"] * 100, weights=[5, 1, 1])
    assert set(mcsx.combine(p)) == {"b"}
    assert set(mcsx.combine(p, weighted=False)) == {"a"}
    tied = replace(p, weights=np.array([0.1 + 0.2, 0.3, 0]))
    assert set(mcsx.combine(tied)) == {"a"}
    drawn = mcsx.combine(tied, ties="random", seed=1)
    assert 70 < (drawn == "a").sum() < 130
    assert (drawn == mcsx.combine(tied, ties="random", seed=1)).all()
    vetoed = Predictions.from_probabilities([[[1, 0], [0, 1], [0, 1]]], [1], classes=[0, 1])
    assert mcsx.combine(vetoed, "product").tolist() == [1]


def test_a_rule_that_needs_probabilities_refuses_labels():
    with pytest.raises(McsxError, match="probabilities"):
        mcsx.combine(labelled(), "sum")


def test_naive_bayes_and_stacking_agree_with_scikit_learn():
    train, test = labelled(400, seed=1), labelled(seed=2)
    bayes = CategoricalNB().fit(train.codes, train.y).predict_proba(test.codes)
    np.testing.assert_allclose(build(mcsx.Combiner, "naive_bayes").fitted(train).probabilities(test), bayes, atol=1e-8)
    for classes in (2, 3):
        train, test = soft(classes=classes, seed=1), soft(classes=classes, seed=2)
        reference = LogisticRegression().fit(train.probabilities.reshape(200, -1), train.y)
        assert (
            mcsx.combine(test, "stacking", train=train) == reference.predict(test.probabilities.reshape(200, -1))
        ).all()


def test_bks_and_templates_agree_with_their_definitions():
    train, test = labelled(600, 3, seed=1), labelled(100, 3, seed=2)
    for pattern, decided in zip(test.codes, mcsx.combine(test, "bks", train=train), strict=True):
        seen = Counter(train.y[(train.codes == pattern).all(axis=1)].tolist()) or Counter(pattern.tolist())
        assert seen[decided] == max(seen.values())
    for train, test in ((soft(seed=1), soft(seed=2)), (labelled(seed=1), labelled(seed=2))):
        known, asked = (np.eye(3)[p.codes] if p.probabilities is None else p.probabilities for p in (train, test))
        distances = [((asked - known[train.y == label].mean(axis=0)) ** 2).sum(axis=(1, 2)) for label in range(3)]
        assert (mcsx.combine(test, "decision_templates", train=train) == np.argmin(distances, axis=0)).all()


def test_learned_weights_are_the_log_odds_for_independent_members_and_are_shared_among_copies():
    rng, accuracy = np.random.default_rng(0), np.array([0.9, 0.75, 0.6])
    y = rng.integers(2, size=20_000)
    labels = np.where(rng.random((20_000, 3)) < accuracy, y[:, None], 1 - y[:, None])
    p, odds = Predictions.from_labels(labels[:, [0, 1, 2, 2]], y), np.log(accuracy / (1 - accuracy))
    np.testing.assert_allclose(build(mcsx.Combiner, "log_odds").fitted(p).weights, odds[[0, 1, 2, 2]], atol=0.06)
    np.testing.assert_allclose(
        build(mcsx.Combiner, "learned_vote").fitted(p).weights, odds[[0, 1, 2, 2]] / [1, 1, 2, 2], atol=0.08
    )


def test_without_training_rows_a_trained_combiner_is_cross_fitted():
    rng = np.random.default_rng(0)
    p = Predictions.from_labels(rng.integers(2, size=(400, 30)), rng.integers(2, size=400))
    assert (mcsx.combine(p, "bks", train=p) == p.y).all()
    assert (mcsx.combine(p, "bks") == p.y).mean() < 0.6


@pytest.mark.parametrize("name", ["naive_bayes", "bks", "stacking"])
def test_balanced_training_finds_the_rare_class(name):
    rng = np.random.default_rng(0)
    y = (rng.random(3000) < 0.04).astype(int)
    p = Predictions.from_labels(np.where(rng.random((3000, 3)) < 0.7, y[:, None], 1 - y[:, None]), y)
    assert mcsx.combine(p, name)[y == 1].mean() < 0.3 < 0.65 < mcsx.combine(p, name, balanced=True)[y == 1].mean()
