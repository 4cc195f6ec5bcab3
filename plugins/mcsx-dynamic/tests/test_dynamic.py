import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.naive_bayes import MultinomialNB

import mcsx
from mcsx import toolkit
from mcsx.testing import parametrize_with_checks


@parametrize_with_checks("mcsx-dynamic")
def test_conformance(check):
    check()


def random_rows(seed, n_classes=3, n_rows=60):
    """Generate six members, each of which is better in some part of the feature space than in the rest."""
    rng = np.random.default_rng(seed)
    y, features = np.arange(n_rows) % n_classes, rng.random((n_rows, 2))
    logits = rng.normal(size=(n_rows, 6, n_classes))
    logits[np.arange(n_rows), :, y] += 2 * np.sin(4 * features[:, :1] + np.arange(6)) + 0.3
    return mcsx.Predictions.from_logits(logits, y, features=features)


def nearest(points, point, k):
    return np.linalg.norm((points - point).reshape(len(points), -1), axis=1).argsort()[:k]


def only_best(scores):
    return np.arange(len(scores)) == np.argmax(scores)


# Each definition below takes the predictions for one row's neighbours, nearest first, and the row's own answers.


def lca(near, answers, measure="precision"):
    scores = []
    for member, answer in enumerate(answers):
        relevant = (near.codes[:, member] if measure == "precision" else near.truth) == answer
        scores.append(near.correct[relevant, member].mean() if relevant.any() else 0)
    return only_best(scores)


def mcb(near, answers, similarity=0.7, margin=0.1, fallback="all"):
    kept = [row for row in range(near.n_rows) if np.mean(near.codes[row] == answers) > similarity]
    accuracy = near.correct[kept or slice(None)].mean(axis=0)
    leaders = accuracy.max() - accuracy < margin
    return leaders if leaders.sum() == 1 or fallback == "leaders" else np.ones(len(answers))


def knora_e(near, answers):
    right = near.correct
    while len(right) and not right.all(axis=0).any():
        right = right[:-1]
    return right.all(axis=0)


def des_knn(near, answers, accurate=0.5, diverse=0.3, among="shortlist"):
    members, wrong = range(len(answers)), ~near.correct
    shortlist = sorted(members, key=lambda member: wrong[:, member].sum())[: int(accurate * len(members))]
    others = shortlist if among == "shortlist" else members
    faults = {i: sum((wrong[:, i] & wrong[:, j]).sum() for j in others if j != i) for i in shortlist}
    return np.isin(members, sorted(shortlist, key=lambda i: (faults[i], i))[: math.ceil(diverse * len(members))])


DEFINITIONS = {
    "ola": lambda near, answers: only_best(near.correct.mean(axis=0)),
    "lca": lca,
    "mcb": mcb,
    "rank": lambda near, answers: only_best([[*right, False].index(False) for right in near.correct.T]),
    "knora_e": knora_e,
    "knora_u": lambda near, answers: near.correct.sum(axis=0),
    "des_p": lambda near, answers: near.correct.mean(axis=0) > 1 / near.n_classes,
    "des_knn": des_knn,
    "knop": lambda near, answers: near.correct.sum(axis=0),
}
NAMES = [*DEFINITIONS, "meta_des"]
VARIANTS = [
    ("lca", {"measure": "recall"}),
    ("mcb", {"similarity": 0.5, "margin": 0.3, "fallback": "leaders"}),
    ("des_knn", {"among": "all", "accurate": 0.8, "diverse": 0.5}),
]


def fitted(name, train, **options):
    return toolkit.build(mcsx.Combiner, name, **options).fitted(train)


def assert_votes(rule, test, expected):
    expected = [np.asarray(votes, dtype=int) + (not np.any(votes)) for votes in expected]
    np.testing.assert_array_equal(rule.member_votes(test), expected)
    winners = [np.bincount(answers, votes).argmax() for answers, votes in zip(test.codes, expected, strict=True)]
    np.testing.assert_array_equal(rule.decide(test), winners)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("name", "options"), [*((name, {}) for name in DEFINITIONS), *VARIANTS])
def test_each_combiner_agrees_with_its_definition(name, options, n_classes):
    train, test = random_rows(0, n_classes), random_rows(1, n_classes)
    points, queries = (
        p.probabilities if name == "knop" else p.features / train.features.std(axis=0) for p in (train, test)
    )
    expected = [
        DEFINITIONS[name](train.take_rows(nearest(points, query, 6)), answers, **options)
        for query, answers in zip(queries, test.codes, strict=True)
    ]
    assert_votes(fitted(name, train, k=6, **options), test, expected)


@pytest.mark.parametrize(("n_classes", "threshold", "max_consensus"), [(2, 0.5, 1), (3, 0.8, 0.6)])
def test_meta_des_agrees_with_its_definition(n_classes, threshold, max_consensus):
    train, test = random_rows(0, n_classes), random_rows(1, n_classes)
    correct = train.correct

    def describe(p, row):
        own = int(p is train)
        near = nearest(train.features, p.features[row], 7 + own)[own:]
        alike = nearest(train.probabilities, p.probabilities[row], 5 + own)[own:]
        for m in range(p.n_members):
            right, true_class = correct[near, m], train.probabilities[near, m, train.truth[near]]
            values = [*right, *true_class, right.mean(), *correct[alike, m], p.probabilities[row, m].max()]
            yield np.floor(10 * np.array(values))

    rows = [row for row in range(train.n_rows) if np.bincount(train.codes[row]).max() / 6 <= max_consensus]
    model = MultinomialNB().fit([values for row in rows for values in describe(train, row)], correct[rows].ravel())
    expected = [model.predict_proba(list(describe(test, row)))[:, 1] > threshold for row in range(test.n_rows)]
    assert 0.1 < np.mean(expected) < 0.9
    rule = fitted("meta_des", train, standardise=False, threshold=threshold, max_consensus=max_consensus)
    assert_votes(rule, test, expected)


@pytest.mark.parametrize("name", NAMES)
def test_only_members_that_answer_are_chosen(name):
    test = random_rows(1)
    test = toolkit.overruled(test, np.random.default_rng(0).random(test.codes.shape) < 0.6, toolkit.ABSTAIN)
    votes = fitted(name, random_rows(0)).member_votes(test)
    assert not votes[~test.answered].any()
    np.testing.assert_array_equal(votes.any(axis=1), ~test.unanswered)


@pytest.mark.parametrize("name", NAMES)
def test_one_perfect_member_is_followed(name):
    p = random_rows(0).first(1)
    p = toolkit.overruled(p, p.answered, p.truth[:, None])
    assert fitted(name, p).member_votes(p).all()


@pytest.mark.parametrize("k", [127, 128, 300])
def test_large_neighbourhoods_are_counted_without_overflow(k):
    p = random_rows(0, n_rows=200)
    p = toolkit.overruled(p, p.answered, p.truth[:, None])
    assert (fitted("knora_u", p, k=k).member_votes(p) == min(k, 200)).all()


@pytest.mark.parametrize("name", ["ola", "knora_e", "knora_u"])
def test_a_state_saved_by_the_first_version_still_loads(name):
    rule = toolkit.build(mcsx.Combiner, name, k=1)
    rule.set_state({"scale": np.ones(1), "points": np.array([[0.0], [9.0]]), "correct": np.eye(2, dtype=bool)})
    p = mcsx.Predictions.from_labels([[0, 1], [0, 1]], [0, 1], features=[[1], [8]])
    assert rule.decide(p).tolist() == [0, 1]


def test_a_classifier_shows_the_members_that_decide_each_row():
    X, y = make_moons(120, noise=0.3, random_state=0)
    X = pd.DataFrame(X, columns=["a", "b"], index=np.arange(120) + 500)
    model = mcsx.EnsembleClassifier("bagging", "lca", 8, random_state=0).fit(X[:80], y[:80])
    votes = model.member_votes(X[80:])
    answers = model.member_predictions(X[80:], None).to_frame().set_index(X.index[80:])
    assert [answers.at[row, member] for row, member in votes.idxmax(axis=1).items()] == model.predict(X[80:]).tolist()
    with pytest.raises(mcsx.McsxError, match="'vote' does not report"):
        model.set_params(combiner="vote").fit(X, y).member_votes(X)


@pytest.mark.parametrize(
    ("name", "options", "change", "message"),
    [
        ("des_knn", {"diverse": 0.6}, {}, "Lower diverse"),
        ("meta_des", {"k": 60}, {}, "more training rows"),
        ("meta_des", {"max_consensus": 0.1}, {}, "Raise max_consensus"),
        ("rank", {}, {"features": None}, "features="),
        ("rank", {}, {"features": np.ones((60, 1))}, "fitted on 2 features"),
        ("rank", {}, {"features": np.full((60, 2), np.nan)}, "Impute"),
        ("rank", {}, {"codes": np.zeros((60, 1))}, "fitted on 6 members"),
        ("knop", {}, {"probabilities": None}, "probabilities"),
    ],
)
def test_bad_input_gets_a_clear_error(name, options, change, message):
    p = random_rows(0)
    with pytest.raises(mcsx.McsxError, match=message):
        fitted(name, p, **options).member_votes(replace(p, **change))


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
