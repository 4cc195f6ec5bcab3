"""`ensemble=sklearn`: an ensemble from another library, refitted in every trial."""

import pickle

import numpy as np
import pytest
from imblearn import ensemble as imbalanced
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import mcsx
from mcsx.errors import collecting_notes
from mcsx.jobs.compare.naming import MethodName
from mcsx.jobs.run.details import details
from mcsx.jobs.sweep.engine import _short_setting

TREE = DecisionTreeClassifier(max_depth=2)
VOTERS = [("tree", TREE), ("bayes", GaussianNB()), ("random", ExtraTreeClassifier(max_depth=3))]
MODELS = {
    "bagging": (ensemble.BaggingClassifier(TREE, 4, max_features=0.6), 4),
    "bagged labels": (ensemble.BaggingClassifier(RidgeClassifier(), 4, max_samples=0.3), 4),
    "forest": (ensemble.RandomForestClassifier(4, max_depth=3), 4),
    "extra trees": (ensemble.ExtraTreesClassifier(4, max_depth=3), 4),
    "adaboost": (ensemble.AdaBoostClassifier(n_estimators=4), 4),
    "gradient boosting": (ensemble.GradientBoostingClassifier(n_estimators=4, learning_rate=0.5), 4),
    "hist": (ensemble.HistGradientBoostingClassifier(max_iter=4, learning_rate=0.5), 4),
    "hard voting": (ensemble.VotingClassifier([*VOTERS, ("ridge", RidgeClassifier()), ("none", "drop")]), 4),
    "soft voting": (ensemble.VotingClassifier(VOTERS, voting="soft", weights=[1, 3, 2]), 3),
    "stacking": (ensemble.StackingClassifier(VOTERS, cv=2), 1),
    "rusboost": (imbalanced.RUSBoostClassifier(TREE, n_estimators=3, learning_rate=0.3), 3),
    "balanced bagging": (imbalanced.BalancedBaggingClassifier(TREE, 3), 3),
    "balanced forest": (imbalanced.BalancedRandomForestClassifier(3, max_depth=3), 3),
    "easy ensemble": (imbalanced.EasyEnsembleClassifier(2, ensemble.AdaBoostClassifier(n_estimators=2)), 2),
    "pipeline": (make_pipeline(StandardScaler(), RandomUnderSampler(), ensemble.BaggingClassifier(TREE, 3)), 3),
}
FOREST = {"name": "sklearn", "path": "sklearn.ensemble.RandomForestClassifier", "params": {"n_estimators": 5}}


def imbalanced_data(n_classes):
    shares = [0.7, 0.3] if n_classes == 2 else [0.5, 0.3, 0.2]
    return make_classification(240, 6, n_informative=4, n_classes=n_classes, weights=shares, flip_y=0.1, random_state=0)


def run(model, **arguments):
    defaults = {"dataset": "wine", "combiner": "usual", "protocol": "holdout", "metrics": "error"}
    return mcsx.run(ensemble=model, **defaults | arguments)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_the_usual_combiner_gives_the_models_own_predictions(name, n_classes):
    X, y = imbalanced_data(n_classes)
    model, size = MODELS[name]
    with collecting_notes() as notes:
        wrapped = mcsx.EnsembleClassifier(model, "usual", random_state=0).fit(X[::2], y[::2])
        p = wrapped.member_predictions(X, y)
    own = wrapped.members_.models[0].fitted.estimator
    assert p.n_members == size
    assert not [note for note in notes if "combiner=usual" in note]
    np.testing.assert_array_equal(wrapped.predict(X), own.predict(X))
    if p.soft_voting or p.stages:
        np.testing.assert_allclose(wrapped.predict_proba(X), own.predict_proba(X), atol=1e-9)


@pytest.mark.slow
def test_a_run_scores_the_model_that_was_fitted_with_each_trials_seed(tmp_path):
    X, y = imbalanced_data(3)
    fits = []

    class Recorded(ensemble.RandomForestClassifier):
        def fit(self, X, y):
            fits.append(self)
            return super().fit(X, y)

    arguments = {"protocol": {"repeats": 1}, "out": tmp_path, "report": {"trials": True}}
    result = run(Recorded(4, max_depth=2, random_state=0), dataset=mcsx.Data(X, y), **arguments)
    assert len({model.random_state for model in fits}) == 2
    for model, trial, error in zip(fits, mcsx.load_trials(tmp_path), result.trials["test/error"], strict=True):
        rows = trial.test.ids
        assert error == np.mean(model.predict(X[rows]) != y[rows])
        np.testing.assert_array_equal(mcsx.combine(trial.test, "usual"), model.predict(X[rows]))
    assert result.curves["test/error"].x.tolist() == [1, 2, 3, 4]
    assert "not sequential (declared by the generator)" in (tmp_path / "report.html").read_text()


def test_a_path_and_an_instance_give_the_same_result_from_the_cache_too(tmp_path):
    tree = {"path": "sklearn.tree.DecisionTreeClassifier", "params": {"max_depth": 2}}
    params = {"estimators": [["a", tree], ["b", {"path": "sklearn.naive_bayes.GaussianNB"}]], "voting": "soft"}
    by_path = {"name": "sklearn", "path": "sklearn.ensemble.VotingClassifier", "params": params}
    given = run(ensemble.VotingClassifier([("a", TREE), ("b", GaussianNB())], voting="soft"))
    for _ in range(2):
        result = run(by_path, cache={"dir": tmp_path})
        assert (result.method, result.metrics, result.data) == (given.method, given.metrics, given.data)


def test_a_model_with_its_own_rule_gets_a_note_and_can_be_kept_whole():
    class Contrary(ensemble.BaggingClassifier):
        def predict(self, X):
            return self.predict_proba(X).argmin(axis=1)

    assert not run(FOREST).notes
    assert "ensemble.whole=true" in run(Contrary(n_estimators=2)).notes[0]
    whole = run(FOREST | {"whole": True})
    assert (whole.data["most_members"], whole.notes) == (1, [])
    assert whole.metrics["test/error"] == run(FOREST).metrics["test/error"]
    assert "single member" in run(MODELS["stacking"][0]).notes[0]


def test_a_selector_learns_from_held_out_rows_of_a_voting_model():
    """The full tree is perfect on its training rows, and worse than naive Bayes on held-out rows."""
    voting = ensemble.VotingClassifier([("memoriser", ExtraTreeClassifier()), ("bayes", GaussianNB())])
    result = run(voting, selector={"name": "top_k", "keep": 1})
    assert result.tables["selected"] == [{"member": "bayes", "trials": 1}]


def test_a_trained_combiner_works_on_boosted_members():
    assert run(MODELS["adaboost"][0], combiner="stacking").metrics["test/error"] < 0.2


@pytest.mark.parametrize("arguments", [{"combiner": "stacking"}, {"selector": "top_k"}])
def test_random_members_cannot_be_refitted_for_a_selector_or_a_trained_combiner(arguments):
    with pytest.raises(mcsx.McsxError, match="draws new, unrelated members"):
        run(FOREST, **arguments)


def test_the_out_of_bag_error_is_the_forests_own():
    X, y = imbalanced_data(2)
    fits = []

    class Recorded(ensemble.RandomForestClassifier):
        def fit(self, X, y):
            fits.append(self)
            return super().fit(X, y)

    result = run(Recorded(25, max_depth=2, oob_score=True), dataset=mcsx.Data(X, y), metrics="out_of_bag")
    assert result.metrics["oob/error"] == pytest.approx(1 - fits[0].oob_score_)


def test_a_balanced_forest_has_no_known_out_of_bag_rows():
    X, y = imbalanced_data(2)
    forest = imbalanced.BalancedRandomForestClassifier(2, bootstrap=True)
    assert "oob/error" not in run(forest, metrics="out_of_bag").metrics
    with pytest.raises(mcsx.McsxError, match="in_bag=True needs"):
        mcsx.Predictions.from_estimator(forest.fit(X, y), X, y, in_bag=True)


def test_voters_that_differ_only_in_their_seeds_stay_different_and_can_be_pickled():
    X, y = imbalanced_data(2)
    voting = ensemble.VotingClassifier([(f"t{seed}", ExtraTreeClassifier(random_state=seed)) for seed in range(2)])
    model = pickle.loads(pickle.dumps(mcsx.EnsembleClassifier(voting, "usual").fit(X[::2], y[::2])))
    assert np.ptp(model.member_predictions(X, y).codes, axis=1).any()


def test_a_class_that_the_training_rows_lack_is_never_predicted():
    X, y = imbalanced_data(3)
    training = mcsx.Training(X, np.array([0, 2, 3])[y], 4, mcsx.toolkit.build(mcsx.Learner, "stump"), 0)
    member, *_ = mcsx.toolkit.build(mcsx.Ensemble, FOREST).generate(training)
    assert set(member.model.predict(X)) == {0, 2, 3}
    np.testing.assert_array_equal(member.model.predict_proba(X).argmax(axis=1), member.model.predict(X))


def test_class_weights_get_a_note_if_the_labels_are_not_codes():
    X, y = imbalanced_data(2)
    model = ensemble.RandomForestClassifier(3, class_weight={0: 1, 1: 5})
    assert not run(model, dataset=mcsx.Data(X, y)).notes
    assert "class_weight" in run(model, dataset=mcsx.Data(X, y + 1)).notes[0]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (FOREST | {"path": "sklearn.ensemble.Nothing"}, "cannot be imported"),
        (FOREST | {"path": "sklearn.ensemble.RandomForestRegressor"}, "is not a classifier"),
        (FOREST | {"params": {"trees": 3}}, "ensemble.params is not valid"),
        (FOREST | {"params": {"n_estimators": "many"}}, "are not valid"),
        (FOREST | {"params": {"max_depth": -1}}, "could not be fitted.*max_depth"),
        (ensemble.RandomForestClassifier, "not its class"),
        (ensemble.RandomForestRegressor(), "is not a classifier"),
        (ensemble.VotingClassifier([("a", FrozenEstimator(GaussianNB().fit([[0], [1]], [0, 1])))]), "be refitted"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_model_is_refused_with_the_reason(model, message):
    with pytest.raises(mcsx.McsxError, match=message):
        run(model)


def test_methods_have_short_distinct_names():
    trees = [DecisionTreeClassifier(max_depth=2, min_samples_leaf=leaf, criterion="entropy") for leaf in (2, 3)]
    models = [FOREST, *(ensemble.BaggingClassifier(tree, 2) for tree in trees)]
    results = mcsx.sweep(ensemble=models, dataset="iris", combiner="usual", protocol={"repeats": 1}, metrics="error")
    names = [result.method for result in results]
    assert names[0] == "RandomForest(n_estimators=5)/usual"
    assert names[1].startswith("Bagging(n_estimators=2, id=")
    assert len(set(names)) == 3
    assert max(map(len, names)) < 50
    assert names[0] in repr(mcsx.compare(results))


def test_a_tuned_number_is_rounded_in_a_name_and_close_values_stay_distinct():
    def title(rate):
        params = {"n_estimators": 10, "learning_rate": rate}
        return mcsx.toolkit.build(
            mcsx.Ensemble, "sklearn", path="sklearn.ensemble.AdaBoostClassifier", params=params
        ).title()

    assert title(0.03125) == "AdaBoost(learning_rate=0.03125, n_estimators=10)"
    assert title(0.5939321535).startswith("AdaBoost(learning_rate=0.594, n_estimators=10, id=")
    assert title(0.5939321535) != title(0.5939321536)


def test_a_sweep_over_paths_treats_each_class_as_a_method():
    models = [FOREST | {"path": f"sklearn.ensemble.{name}Classifier"} for name in ("Bagging", "ExtraTrees")]
    results = [run(model, protocol={"repeats": 1}) for model in models]
    assert not [note for note in mcsx.compare(results).notes if "--by" in note]
    assert _short_setting("ensemble.path", models[0]["path"]) == "BaggingClassifier"


def test_keeping_an_instance_whole_changes_its_name():
    result = run(ensemble.BaggingClassifier(n_estimators=2), **{"ensemble.whole": True})
    assert result.method == "Bagging(n_estimators=2, whole=True)/usual"


def test_a_mean_of_probabilities_gets_no_advice_on_stopping_the_vote_early():
    result = run(FOREST | {"params": {"n_estimators": 10}}, metrics="default")
    assert not [finding for finding in details(result) if "change the vote" in finding]
    del result.data["soft_voting"]
    assert [finding for finding in details(result) if "change the vote" in finding]


def test_a_comparison_by_a_parameter_leaves_it_out_of_the_names():
    name = MethodName.of(run(FOREST | {"params": {"n_estimators": 2, "max_depth": 3}}))
    assert str(name.without(["ensemble.params.max_depth", "combiner"])) == "RandomForest(n_estimators=2)"
