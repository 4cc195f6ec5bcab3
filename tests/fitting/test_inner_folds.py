from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.datasets import make_classification

import mcsx
from mcsx.components.registry import build
from mcsx.fitting.members import generate, is_sequential

X, Y = make_classification(200, 40, n_informative=12, n_clusters_per_class=1, class_sep=0.8, random_state=0)


@dataclass
class Arcing(mcsx.Ensemble):
    """A plugin's boosting method, which does not tell mcsx that it is sequential."""

    name = "arcing"
    size: int = 60

    def generate(self, training):
        mistakes = np.zeros(len(training.y))
        for index in range(self.size):
            member = training.member(index, row_weights=1 + mistakes**4)
            mistakes = mistakes + (member.model.predict(training.features) != training.y)
            yield member


@dataclass
class BalancedAndWeighted(mcsx.Ensemble):
    """A generator that uses the labels and its members' answers, but fits no member to another member's mistakes."""

    name = "balanced"

    def generate(self, training):
        chances = 1 / np.bincount(training.y)[training.y]
        for index in range(4):
            member = training.member(index, row_weights=training.bootstrap(index, 1, chances / chances.sum()))
            member.weight = np.mean(member.training_codes == training.y)
            yield member


@pytest.mark.parametrize(
    ("ensemble", "sequential"),
    [
        ("adaboost", True),
        (Arcing(), True),
        (BalancedAndWeighted(), False),
        ("bagging", False),
        ("random_subspace", False),
    ],
)
def test_sequential_generators_are_detected_from_their_behaviour(ensemble, sequential):
    ensemble = build(mcsx.Ensemble, ensemble)
    members = generate(ensemble, mcsx.Training(X, Y, 2, build(mcsx.Learner, "stump"), 0))
    assert is_sequential(ensemble, members) == sequential


@pytest.mark.parametrize(
    ("declared", "expected"), [(None, (True, "detected")), (False, (False, "declared")), (True, (True, "declared"))]
)
def test_a_result_says_whether_the_generator_is_sequential_and_how_that_is_known(declared, expected, monkeypatch):
    monkeypatch.setattr(Arcing, "sequential", declared)
    data = mcsx.run(ensemble=Arcing(), dataset="iris", protocol="holdout", metrics="error").data
    assert (data["sequential"], data["sequential_basis"]) == expected


@pytest.mark.parametrize("ensemble", [{"name": "adaboost", "size": 60}, Arcing()])
def test_trained_combiners_on_boosted_members_are_about_as_accurate_as_the_vote(ensemble):
    def error(**options):
        run = mcsx.run(dataset=mcsx.Data(X, Y), ensemble=ensemble, protocol={"repeats": 3}, metrics="error", **options)
        return run.metrics["test/error"]

    vote = error()
    assert error(combiner="stacking") < vote + 0.03
    assert error(selector={"name": "cmim", "keep": 40}, combiner="learned_vote") < vote + 0.04
