import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_classification
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import mcsx
from mcsx.components.registry import build
from mcsx.errors import collecting_notes
from mcsx.fitting.members import generate, in_bag, inner_fold_predictions


def members_of(ensemble, X, y, learner="stump", **options):
    training = mcsx.Training(X, y, y.max() + 1, build(mcsx.Learner, learner), 0, [f"x{n}" for n in range(X.shape[1])])
    return generate(build(mcsx.Ensemble, ensemble, **options), training)


@pytest.mark.parametrize(
    "data",
    [load_breast_cancer(return_X_y=True), make_classification(400, 8, n_informative=5, n_classes=4, random_state=0)],
)
def test_adaboost_agrees_with_scikit_learn(data):
    X, y = data[0][::2], data[1][::2]
    ours = members_of("adaboost", X, y, size=100)
    theirs = AdaBoostClassifier(n_estimators=100, random_state=0).fit(X, y)
    np.testing.assert_allclose([member.weight for member in ours], theirs.estimator_weights_, atol=1e-9, rtol=0)
    for member, tree in zip(ours, theirs.estimators_, strict=True):
        assert (member.training_codes == tree.predict(X)).all()


@pytest.mark.parametrize("seed", range(12))
def test_the_stump_splits_like_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(80, 4)).round(1 + seed % 3), rng.integers(2 + seed % 4, size=80)
    weights = rng.random(80) * (rng.random(80) < 0.7)
    stump = build(mcsx.Learner, "stump")
    ours = stump.fit(stump.prepare(X, y, y.max() + 1), weights, 0)
    theirs = DecisionTreeClassifier(max_depth=1).fit(X, y, weights)
    assert (ours.feature, ours.threshold) == (theirs.tree_.feature[0], theirs.tree_.threshold[0])
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


def test_a_stump_with_nothing_to_split_gives_the_prior():
    stump = build(mcsx.Learner, "stump")
    model = stump.fit(stump.prepare(np.ones((4, 2)), np.array([0, 1, 1, 1]), 2), None, 0)
    assert model.predict_proba(np.array([[0.0, 0], [5, 5]])).tolist() == [[0.25, 0.75]] * 2


@pytest.mark.parametrize(("X", "reason"), [(np.arange(8.0), "training error"), (np.ones(8), "chance")])
def test_boosting_that_stops_early_says_why(X, reason):
    with pytest.warns(mcsx.McsxWarning, match=reason):
        assert len(members_of("adaboost", X[:, None], np.arange(8) // 4)) == 1


def test_a_learner_without_weights_is_boosted_by_resampling_the_hard_rows():
    X, y = load_breast_cancer(return_X_y=True)
    first, second = members_of("adaboost", X, y, "knn", size=2)
    assert second.row_weights.sum() == len(y)
    assert second.row_weights[first.training_codes != y].sum() / len(y) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(
    ("name", "peer"), [("random_forest", RandomForestClassifier), ("extra_trees", ExtraTreesClassifier)]
)
def test_forests_score_like_scikit_learn(name, peer):
    X, y = load_digits(return_X_y=True)
    ours = mcsx.EnsembleClassifier(name, "sum", 40, random_state=0).fit(X[::2], y[::2])
    theirs = peer(40, random_state=0).fit(X[::2], y[::2])
    assert ours.score(X[1::2], y[1::2]) == pytest.approx(theirs.score(X[1::2], y[1::2]), abs=0.02)


def test_a_rotation_keeps_the_distances_of_standardised_rows():
    X, y = load_wine(return_X_y=True)
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    one, other = (member.view(X) for member in members_of("rotation_forest", X, y, size=2))
    np.testing.assert_allclose(one @ one.T, standard @ standard.T, atol=1e-9)
    assert not np.allclose(one, other)


def test_views_subspaces_and_mixed_learners():
    X, y = load_wine(return_X_y=True)
    assert {len(member.view) for member in members_of("random_subspace", X, y, size=5, features=0.3)} == {4}
    views = members_of("multiview", X, y, views={"early": ["x0", "x2"], "late": "x1?"})
    assert {member.name: member.view.tolist() for member in views} == {"early": [0, 2], "late": [10, 11, 12]}
    mixed = members_of("heterogeneous", X, y, learners=["knn", "tree", {"name": "knn", "n_neighbors": 1}])
    assert [member.name for member in mixed] == ["knn_1", "tree", "knn_3"]
    assert (mixed[2].training_codes == y).all()


def test_undersampling_balances_each_bootstrap_sample_and_keeps_its_out_of_bag_rows():
    y = np.repeat([0, 1, 2], [900, 40, 60])
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    plain, balanced = (members_of("bagging", X, y, size=30, undersample=flag) for flag in (False, True))
    for whole, member in zip(plain, balanced, strict=True):
        assert (member.row_weights <= whole.row_weights).all()
        assert (np.bincount(y, member.row_weights) == np.bincount(y, whole.row_weights).min()).all()
    # The bounds need out-of-bag rows that are a fair sample, so every class must be out of bag equally often.
    out_of_bag = ~in_bag(balanced, sequential=False)
    assert [out_of_bag[y == code].mean() for code in range(3)] == pytest.approx([np.exp(-1)] * 3, abs=0.04)
    assert not np.column_stack([member.row_weights for member in balanced])[out_of_bag].any()


def test_seeds_use_the_learner_that_was_asked_for():
    shared = {"ensemble": {"name": "seeds", "size": 2}, "dataset": "wine", "protocol": "holdout", "metrics": "error"}
    networks = mcsx.run(learner="mlp", **shared)
    assert (networks.method, networks.notes) == ("seeds(size=2)/mlp/vote", [])
    assert networks.metrics["test/error"] < 0.1
    stumps = mcsx.run(learner="stump", **shared)
    assert stumps.method == "seeds(size=2)/stump/vote"
    assert "such as learner=mlp" in stumps.notes[0]


def test_a_classifier_warns_if_its_generator_ignores_the_learner():
    with pytest.warns(UserWarning, match="learner=knn is ignored"):
        mcsx.EnsembleClassifier("random_forest", size=2, learner="knn").fit(*load_wine(return_X_y=True))


@pytest.mark.parametrize(
    ("learner", "copies"),
    [
        ("logistic", True),
        ({"name": "sklearn", "path": "sklearn.svm.SVC"}, True),
        ({"name": "tree", "splitter": "random"}, False),  # These trees agree on every training row.
    ],
)
def test_seeds_warn_only_if_the_learner_ignores_its_seed(learner, copies):
    with collecting_notes() as notes:
        members = members_of("seeds", *load_wine(return_X_y=True), learner, size=3)
    assert all(member.row_weights is None and member.view is None for member in members)
    assert ["copies of one model" in note for note in notes] == [True] * copies


def test_inner_fold_predictions_are_held_out_and_do_not_change_the_members():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 4)), rng.integers(2, size=300)
    members = members_of("random_subspace", X, y, "tree", size=5)
    models = [member.model for member in members]
    held_out = inner_fold_predictions(build(mcsx.Ensemble, "random_subspace"), members, np.arange(2), True, None)
    assert (held_out.truth == y).all()
    assert held_out.correct.mean() < 0.6
    assert all(m.model is model and (m.training_codes == y).all() for m, model in zip(members, models, strict=True))
