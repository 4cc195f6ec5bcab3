"""Other libraries' data frames and models are either read correctly or rejected."""

import numpy as np
import pandas as pd
import polars
import pytest
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support import labelled, soft

import mcsx
from mcsx import McsxError, Predictions
from mcsx.components.learner import set_random_states

P, CLASSES = soft(60, 2), np.array(["bird", "cat", "dog"])
FRAMES = {name: pd.DataFrame(P.probabilities[:, place], columns=CLASSES) for place, name in enumerate("ab")}
Y = pd.Series(CLASSES[P.truth])
X, CODES = load_iris(return_X_y=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.iloc[:, [2, 0, 1]],
        lambda f: f.iloc[:, ::-1].add_prefix("p_"),
        lambda f: polars.from_pandas(f.iloc[:, ::-1]),
    ],
)
def test_data_frame_columns_are_aligned_by_name(change):
    given = {"a": FRAMES["a"], "b": change(FRAMES["b"])}
    for p in (Predictions.from_probabilities(given, Y), Predictions.from_probabilities(given, Y, CLASSES[::-1])):
        np.testing.assert_allclose(p.probabilities, P.probabilities)


def test_two_levels_of_columns_and_logits_are_aligned_too():
    frame = pd.concat(FRAMES, axis=1).iloc[:, [2, 1, 0, 3, 4, 5]]
    for p in (Predictions.from_probabilities(frame, Y), Predictions.from_logits(np.log(frame), Y)):
        np.testing.assert_allclose(p.probabilities, P.probabilities)


@pytest.mark.parametrize(
    ("given", "y", "message"),
    [
        (FRAMES | {"b": FRAMES["b"][::-1]}, Y.to_numpy(), "'b' and 'a'.*index"),
        (FRAMES, Y[::-1], "y and 'a'.*index"),
        ({"c": P.probabilities[:, 0], **FRAMES, "b": FRAMES["b"][::-1]}, Y.to_numpy(), "'b' and 'a'.*index"),
        ({"a": FRAMES["a"][1:41], "b": FRAMES["b"][2:42]}, Y.to_numpy()[:40], "'a' and 'b'.*index"),
        (FRAMES | {"b": FRAMES["b"].rename(columns={"cat": "kat"})}, Y, "'b'.*kat"),
        (
            {name: f.set_axis(list(o), axis=1) for (name, f), o in zip(FRAMES.items(), ("uvw", "wvu"), strict=True)},
            Y,
            "'b' and 'a'.*columns",
        ),
    ],
)
def test_frames_that_do_not_line_up_are_refused(given, y, message):
    with pytest.raises(McsxError, match=message):
        Predictions.from_probabilities(given, y)


def test_groups_in_another_order_are_refused():
    with pytest.raises(McsxError, match="groups"):
        Predictions.from_labels(pd.DataFrame({"a": Y}), Y.to_numpy(), groups=Y[::-1])


@pytest.mark.parametrize(("first", "mark"), [(0, -1), (-1, 0)])
def test_an_extra_value_is_read_as_an_abstention_or_a_class_and_is_rejected_if_ambiguous(first, mark):
    y = np.where(np.arange(200) % 2, 1, first)
    recoded, rule = np.where(y == 1, 1, mark), np.where((y == 1) & (np.arange(200) < 90), 1, mark)
    with pytest.warns(mcsx.McsxWarning, match=f"class {first}.*svm"):
        assert Predictions.from_labels({"svm": recoded}, y).correct.all()
    for labels in ({"rule": rule}, {"svm": recoded, "against": np.where(y == 1, mark, first)}):
        with pytest.raises(McsxError, match=f"abstain={mark}"):
            Predictions.from_labels(labels, y)
    assert Predictions.from_labels({"rule": rule}, y, abstain=mark).answered.sum() == 45
    assert Predictions.from_labels({"rule": rule}, y, abstain="none").correct.sum() == 145
    with pytest.warns(mcsx.McsxWarning, match="abstention.*both"):
        assert Predictions.from_labels({"both": np.where(np.arange(200) < 9, mark, y)}, y).correct.sum() == 191


def test_class_codes_round_trip_through_from_labels():
    p = labelled(abstain=0.2)
    assert (Predictions.from_labels(p.codes, p.truth).codes == p.codes).all()


@pytest.mark.parametrize("y", [CLASSES[CODES], CODES + 1])
@pytest.mark.parametrize("kind", [VotingClassifier, StackingClassifier])
def test_a_frozen_member_keeps_its_own_labels(kind, y):
    members = [("frozen", FrozenEstimator(GaussianNB().fit(X, y))), ("tree", DecisionTreeClassifier())]
    p = Predictions.from_estimator(kind(members).fit(X, y), X, y)
    assert p.correct.mean(axis=0).tolist() == [0.96, 1]
    assert (p.probabilities.argmax(axis=2) == p.codes).all()


@pytest.mark.parametrize("y", [CLASSES[CODES], CODES + 1])
def test_members_fitted_on_codes_are_decoded_to_the_true_classes(y):
    forest = RandomForestClassifier(3, random_state=0).fit(X, y)
    with pytest.warns(mcsx.McsxWarning, match="sorted"):
        listed = Predictions.from_estimator(forest.estimators_, X, y)
    assert (listed.labels == Predictions.from_estimator(forest, X, y).labels).all()
    with pytest.raises(McsxError, match=", ".join(map(str, np.roll(np.unique(y), 1)))):
        Predictions.from_estimator([GaussianNB().fit(X, (CODES + 1) % 3)], X, y)


def test_a_pipeline_with_a_sampler_works_with_missing_values_and_no_true_labels():
    class Sampler(BaseEstimator):
        def fit_resample(self, X, y):
            return X, y

    scaler = StandardScaler().fit(X)
    forest = RandomForestClassifier(3, random_state=0).fit(scaler.transform(X), CODES)
    with_missing = pd.DataFrame(X).astype("Float64").mask(X == 5.1)
    p = Predictions.from_estimator(
        Pipeline([("scale", scaler), ("sample", Sampler()), ("forest", forest)]), with_missing
    )
    expected = forest.predict_proba(scaler.transform(np.where(X == 5.1, np.nan, X)))
    np.testing.assert_allclose(p.probabilities.mean(axis=1), expected)
    assert Predictions.from_estimator(forest, with_missing.astype(object), CODES).n_members == 3


def test_a_native_booster_is_rejected_with_an_alternative():
    lightgbm = pytest.importorskip("lightgbm")
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, CODES), 2)
    for given in (booster, [booster]):
        with pytest.raises(McsxError, match="from_probabilities"):
            Predictions.from_estimator(given, X, CODES)


def test_a_recommendation_accepts_polars_frames_and_arrays():
    p = labelled(100, 3)
    frame = polars.from_pandas(p.to_frame().astype(int))
    assert Predictions.from_labels(frame.rename({"m1": "first"}), polars.Series(p.y)).names == ("first", "m2", "m3")
    saved = mcsx.audit(p, 2, combiners="blend").recommendation
    for given in (frame.select("m3", "m1", "m2"), p.labels):
        assert saved.predict(given).tolist() == saved.predict(p).tolist()
    with pytest.raises(McsxError, match="array of shape"):
        saved.predict(p.labels[:, :2])


def test_numbers_held_as_text_sort_as_text():
    y = np.arange(240) % 12
    for fitted_to in (y.astype(str), y):
        forest = RandomForestClassifier(2, bootstrap=False).fit(y[:, None], fitted_to)
        assert Predictions.from_estimator(forest.estimators_, y[:, None], y.astype(str)).correct.all()


def test_class_numbers_in_column_names_named_weights_and_labels_off_by_one():
    assert Predictions.from_probabilities(
        {"a": pd.DataFrame({"p1": [0.9, 0.2], "p0": [0.1, 0.8]})}, [1, 0]
    ).correct.all()
    weighted = Predictions.from_labels({"a": Y, "b": Y}, Y, weights=pd.Series({"b": 1, "a": 3}))
    assert weighted.weights.tolist() == [3, 1]
    with pytest.warns(mcsx.McsxWarning, match="chance: shifted[.]"):
        Predictions.from_labels({"right": CODES, "shifted": CODES + 1}, CODES)


@pytest.mark.parametrize("pattern", ["{}", "p{}", "rf_p{}", "class{}", "proba_{}", "rf[{}]", "y={}"])
def test_a_members_columns_are_matched_to_the_classes_that_end_their_names(pattern):
    frame = pd.DataFrame({pattern.format(1): [0.9, 0.2], pattern.format(0): [0.1, 0.8]})
    p = mcsx.Predictions.from_probabilities({"rf": frame}, [1, 0])
    assert p.probabilities[:, 0, 1].tolist() == [0.9, 0.2]


class ByPosition(GaussianNB):
    """Like LightGBM, records its features' names with underscores for spaces, but reads a data frame by position."""

    def fit(self, X, y):
        names = [name.replace(" ", "_") for name in X.columns]
        self.model = GaussianNB().fit(np.asarray(X), y)
        self.classes_, self.feature_names_in_ = self.model.classes_, np.array(names)
        return self

    def predict(self, X):
        return self.model.predict(np.asarray(X))

    def predict_proba(self, X):
        return self.model.predict_proba(np.asarray(X))


def lightgbm_model():
    return pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)


FEATURES = load_iris(as_frame=True).data
REORDERED = FEATURES.iloc[:, ::-1]


@pytest.mark.parametrize(
    "build",
    [
        lambda: [ByPosition().fit(FEATURES, CODES), GaussianNB().fit(FEATURES.iloc[:, 2:], CODES)],
        lambda: [lightgbm_model().fit(FEATURES, CODES)],
        lambda: [Pipeline([("skip", "passthrough"), ("model", ByPosition())]).fit(FEATURES, CODES)],
        lambda: VotingClassifier([("a", ByPosition()), ("b", GaussianNB())], voting="soft").fit(FEATURES, CODES),
        lambda: Pipeline([("scale", StandardScaler()), ("model", RandomForestClassifier(3))]).fit(FEATURES, CODES),
        lambda: mcsx.EnsembleClassifier("bagging", size=3).fit(FEATURES, CODES),
    ],
)
def test_features_are_matched_by_name(build):
    fitted = build()
    expected = Predictions.from_estimator(fitted, FEATURES, CODES)
    for given in (REORDERED, polars.from_pandas(REORDERED), REORDERED.assign(extra=1)):
        np.testing.assert_allclose(
            Predictions.from_estimator(fitted, given, CODES).probabilities, expected.probabilities
        )
    np.testing.assert_allclose(Predictions.from_estimator(fitted, REORDERED).features, expected.features)
    with pytest.raises(McsxError, match=r"lacks the column 'sepal.length"):
        Predictions.from_estimator(fitted, FEATURES.rename(columns={FEATURES.columns[0]: "other"}))


def test_features_without_names_are_matched_by_position():
    model = ByPosition().fit(FEATURES, CODES)
    for given in (X, pd.DataFrame(X)):
        assert (Predictions.from_estimator([model], given).labels[:, 0] == model.predict(FEATURES)).all()


def test_a_recommended_classifier_matches_features_by_name():
    models = {"a": ByPosition().fit(FEATURES, CODES), "b": ByPosition().fit(FEATURES[::7], CODES[::7])}
    rule = mcsx.audit(Predictions.from_estimator(models, FEATURES, CODES)).recommendation
    classifier = rule.to_classifier(models)
    np.testing.assert_allclose(classifier.predict_proba(REORDERED), classifier.predict_proba(FEATURES))
    assert classifier.score(REORDERED, CODES) > 0.9


@pytest.mark.parametrize("wrap", [lambda tree: tree, lambda tree: Pipeline([("tree", tree)])])
def test_a_learner_with_a_fixed_seed_is_reseeded_for_each_member(wrap):
    def members(random_state):
        tree = DecisionTreeClassifier(max_depth=1, max_features=1, splitter="random", random_state=random_state)
        ensemble = mcsx.EnsembleClassifier("bagging", size=12, learner=wrap(tree), random_state=0).fit(X, CODES)
        assert tree.random_state == random_state
        return Predictions.from_estimator(ensemble, X).codes

    assert (members(7) == members(None)).all()


def test_a_seed_under_another_name_is_replaced_too():
    model = lightgbm_model().set_params(seed=7)
    set_random_states(model, 3)
    assert (model.get_params()["seed"], model.random_state) == (3, 3)
