import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support import labelled

import mcsx
from mcsx import McsxError, Predictions


@pytest.mark.parametrize(
    ("y", "answers"),
    [
        ([0, 1, 1], ["0", "1.0", 1.0]),
        (["0", "1", "1"], [0, 1, True]),
        ([False, True, True], ["FALSE", "true", 1]),
        ([-1, 1, 1], ["-1", "+1", 1.0]),
        ([0, 1, 1], [-1, 1, 1]),
        (["no", "yes", "yes"], [0, 1, 1]),
        ([-1, 1, 1], [False, True, True]),
        (["cat", "dog", "big dog"], [" Cat", "DOG ", "big  dog"]),
        (["hid", "hId", "had"], ["hid", "hId", "HAD"]),
        (["1.1", "1.10", "01"], ["1.1", "1.10", "01"]),
    ],
)
def test_different_spellings_of_a_label_match_and_are_decoded_as_in_the_true_labels(y, answers):
    p = Predictions.from_labels({"m": answers}, y)
    assert p.n_classes == len(set(y))
    assert p.y.tolist() == mcsx.combine(p).tolist() == y


def test_missing_values_are_abstentions():
    p = Predictions.from_labels([["a", None], [np.nan, "b"], ["", pd.NA]], ["a", "b", "a"])
    assert p.codes.tolist() == [[0, -1], [-1, 1], [-1, -1]]
    assert p.labels.tolist() == [["a", None], [None, "b"], [None, None]]


def test_a_label_that_is_never_true_becomes_a_class_with_a_warning():
    with pytest.warns(mcsx.McsxWarning, match=r"'m1'.* a\b"):
        p = Predictions.from_labels([["a"], ["c"]], ["b", "c"])
    assert (p.classes.tolist(), p.truth.tolist(), p.codes[:, 0].tolist()) == (["a", "b", "c"], [1, 2], [0, 2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Predictions.from_labels([["HID"], ["hid"]], ["hid", "hId"]), "HID.*hid, hId"),
        (lambda: Predictions.from_labels([[0], [1]], ["cat", "dog"]), "0, 1.*cat, dog"),
        (lambda: Predictions.from_labels([[0.2], [0.7], [1.0]], [0, 1, 1]), "fractions"),
        (lambda: Predictions.from_labels([[0, 1]], [0, 1]), "y has 2 values.* 1"),
        (lambda: Predictions.from_labels([[0], [1, 0]], [0, 1]), "length"),
        (lambda: Predictions.from_labels([[0], [0]], [0, 0]), "one class"),
        (lambda: mcsx.decompose(Predictions.from_labels([[0], [1], [1]], [0, None, 1])), "row 2"),
        (lambda: Predictions.from_labels(np.zeros((50, 1)), np.linspace(0, 1, 50)), "continuous"),
        (lambda: Predictions.from_labels([[0], [1]], [0, 1], weights=[-1]), "weights.*negative"),
        (lambda: Predictions.from_labels(np.zeros((2, 10_001)), [0, 1]), "10,001 members.*10,000"),
        (lambda: Predictions.from_labels(np.zeros((5000, 1)), np.arange(5000)), "5,000 classes.*4,096"),
        (lambda: Predictions.from_probabilities([[[2.0, -1]], [[0.5, 0.5]]], [0, 1]), "in row 1"),
        (lambda: Predictions.from_probabilities(np.full((2, 1, 3), 1 / 3), [0, 1]), "3 columns"),
        (lambda: Predictions.from_labels(pd.DataFrame({"m": [0, 1]}), pd.Series([1, 0], [1, 0])), "index"),
        (lambda: Predictions.from_estimator(ensemble.BaggingClassifier(), [[0]], [0]), "BaggingClassifier.*not fitted"),
        (lambda: Predictions.from_labels({"a": pd.Series([0, 1]), "b": pd.Series([1, 0], [1, 0])}, [0, 1]), "'b' and"),
        (lambda: Predictions.from_probabilities([[0.2, 0.8], [0.6, 0.4]], [0, 1]), "sum to 1"),
        (lambda: Predictions.from_estimator(GaussianNB(), [[0]], [0]), "GaussianNB.*ensemble"),
        (
            lambda: Predictions.from_estimator([GaussianNB().fit([[0], [1]], ["a", "b"])], [[0], [1]], [0, 1]),
            "0, 1.*a, b",
        ),
        (lambda: mcsx.decompose(np.zeros((3, 3)), np.zeros(3)), "from_labels"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(McsxError, match=message):
        make()


def test_predictions_are_immutable_and_do_not_change_their_input():
    given = np.array([[[0.33, 0.66]], [[0.5, 0.5]]])
    p = Predictions.from_probabilities(given, [0, 1])
    given[1] = 7
    assert given[0, 0, 0] == 0.33
    np.testing.assert_allclose(p.probabilities[:, 0], [[1 / 3, 2 / 3], [0.5, 0.5]])
    with pytest.raises(ValueError, match="read-only"):
        p.codes[0, 0] = 1


def test_probability_columns_follow_the_classes_given():
    p = Predictions.from_probabilities([[[0.9, 0.1]], [[np.nan, np.nan]]], ["z", "a"], classes=["z", "a"])
    assert p.labels[:, 0].tolist() == ["z", None]
    assert p.probabilities[0, 0].tolist() == [0.1, 0.9]


def test_labels_of_a_thousand_classes_need_no_probability_array():
    p = labelled(3000, 70, 1000)
    assert p.n_classes == 1000
    assert p.probabilities is None
    assert (mcsx.combine(p) == p.y).mean() > 0.8


_MEMBERS = [("tree", DecisionTreeClassifier(max_depth=2)), ("gone", "drop"), ("bayes", GaussianNB())]


@pytest.mark.parametrize(
    ("estimator", "rule"),
    [
        (ensemble.BaggingClassifier(max_features=0.4, max_samples=6, random_state=0), "sum"),
        (ensemble.RandomForestClassifier(9, max_depth=2, random_state=0), "sum"),
        (make_pipeline(StandardScaler(), ensemble.ExtraTreesClassifier(9, max_depth=2, random_state=0)), "sum"),
        (ensemble.AdaBoostClassifier(n_estimators=9, random_state=0), "vote"),
        (ensemble.VotingClassifier(_MEMBERS, voting="soft", weights=[1, 5, 2]), "sum"),
        (mcsx.EnsembleClassifier(size=9, random_state=0), "vote"),
    ],
)
def test_combining_the_members_reproduces_the_fitted_ensemble(estimator, rule):
    X, y = load_wine(return_X_y=True, as_frame=True)
    y = np.array(["red", "amber", "green"])[y]
    p = Predictions.from_estimator(estimator.fit(X[::2], y[::2]), X[1::2], y[1::2])
    assert (mcsx.combine(p, rule) == estimator.predict(X[1::2])).all()


def test_stacks_and_lists_keep_their_members_labels():
    X, y = load_wine(return_X_y=True)
    X, y = StandardScaler().fit_transform(X), np.array([30, 10, 20])[y]
    stack = ensemble.StackingClassifier(_MEMBERS, LogisticRegression(), cv=2).fit(X, y)
    p = Predictions.from_estimator(stack, X, y)
    assert p.names == ("tree", "bayes")
    assert (p.labels[:, 1] == GaussianNB().fit(X, y).predict(X)).all()
    partial = GaussianNB().fit(X[y != 10], y[y != 10])
    assert not Predictions.from_estimator([partial], X, y).probabilities[:, 0, 0].any()
    assert Predictions.from_estimator([partial, RidgeClassifier().fit(X, y)], X, y).probabilities is None
