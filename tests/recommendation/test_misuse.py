"""Tests of unusable members, and of the classifier under scikit-learn's `clone`."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

import mcsx
from mcsx import McsxError


@pytest.fixture
def rule():
    return mcsx.Recommendation(("a", "b"), np.ones(2), np.arange(3), mcsx.toolkit.build(mcsx.Combiner, "vote"))


def zeros(rows):
    return [0] * len(rows)


@pytest.mark.parametrize(
    ("members", "rows", "named"),
    [
        ([zeros, zeros], [1], "dict"),
        ({"a": zeros}, [1], r"\bb\b"),
        ({"a": zeros, "b": 7}, [1], "'b'"),
        ({"a": lambda rows: 0, "b": lambda rows: 0}, [1], "'a'"),
        ({"a": lambda rows: [0, 0], "b": lambda rows: [0, 0]}, [1], "answered 2"),
        ({"a": zeros, "b": zeros}, [], "no rows"),
    ],
)
def test_members_that_cannot_be_called_are_named(rule, members, rows, named):
    with pytest.raises(McsxError, match=named):
        rule.ask(members, rows)


@pytest.mark.parametrize("name", ["a", "b"])
def test_unreadable_output_does_not_discard_the_other_answers(rule, name):
    with pytest.warns(mcsx.McsxWarning, match=f"'{name}'.*answered 2"):
        answers = rule.ask({"a": zeros, "b": zeros, name: lambda rows: [0, 0]}, [1])
    assert rule.predict(answers).tolist() == [0]


def test_a_clone_of_the_classifier_refits_its_models_and_leaves_the_original_alone(rule):
    X, y = load_iris(return_X_y=True)
    original = rule.to_classifier({name: GaussianNB().fit(X, y) for name in rule.members})
    shifted = (y + 1) % 3
    assert clone(original).fit(X, shifted).score(X, shifted) > 0.9
    assert original.score(X, y) > 0.9
    assert original.classes_.tolist() == [0, 1, 2]
