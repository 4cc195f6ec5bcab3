"""Runs, audits and the estimator all select and combine members in the same way."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import labelled

import mcsx
from mcsx.recommendation.api import decoded_state, encoded_state


def test_a_row_on_which_all_abstain_is_undecided_and_wrong_everywhere():
    y = np.arange(100) % 2
    labels = np.column_stack([y, y, y]).astype(float)
    labels[:20] = np.nan
    labels[20, 0] = labels[21, 1] = np.nan
    p = mcsx.Predictions.from_labels(labels, y)
    for combiner in ("vote", "log_odds"):
        assert mcsx.combine(p, combiner).tolist() == [None] * 20 + y[20:].tolist()
        result = mcsx.run(ensemble=p, combiner=combiner, protocol="resubstitution", metrics="scores")
        assert result.curves["test/error"].mean.tolist() == pytest.approx([0.21, 0.2, 0.2])
        assert (result.metrics["test/balanced_accuracy"], result.metrics["test/tie_share"]) == pytest.approx((0.8, 0))
    assert mcsx.audit(p, selectors="top_k", combiners="vote").held_out["vote_of_all"] == pytest.approx(0.8)


@dataclass
class AbstainingLearner(mcsx.Learner):
    name = "abstaining"

    def fit(self, prepared, weights, seed):
        return self

    def predict(self, X):
        return X[:, 0].astype(int)


def test_the_estimator_leaves_a_row_undecided_if_every_member_abstains():
    X, y = [[0], [1], [-1], [-1]], ["a", "b", "a", "b"]
    model = mcsx.EnsembleClassifier("bagging", size=2, learner=AbstainingLearner()).fit(X, y)
    assert model.predict(X).tolist() == ["a", "b", None, None]
    assert model.score(X, y) == 0.5


def test_groups_reach_the_inner_folds_of_runs_and_of_the_estimator():
    seen = []

    @dataclass
    class Spy(mcsx.Selector):
        name = "spy"
        keep: int = 1

        def select(self, p, seed):
            seen.append((p.groups is not None, p.correct.mean()))
            return mcsx.Selection([0])

    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    X, y = rng.normal(size=(60, 6))[groups], (np.arange(60) % 2)[groups]
    method = {"ensemble": {"name": "extra_trees", "size": 3}, "selector": Spy()}
    mcsx.EnsembleClassifier(**method, random_state=0).fit(X, y, groups=groups)
    mcsx.run(**method, dataset=mcsx.Data(X, y, groups), protocol={"name": "grouped", "folds": 2}, metrics="error")
    assert len(seen) == 3
    assert all(grouped and accuracy < 0.7 for grouped, accuracy in seen)


def test_a_combiner_can_define_how_its_state_is_saved():
    @dataclass
    class Boxed(mcsx.Combiner):
        name, needs = "boxed", ("training",)

        def fit(self, p):
            self.box = {"best": p.correct.mean(axis=0).argmax()}

        def predict(self, p):
            return p.codes[:, self.box["best"]].clip(0)

        def get_state(self):
            return self.box

        def set_state(self, state):
            self.box = dict(state)

    restored = Boxed()
    restored.set_state(decoded_state(encoded_state(Boxed().fitted(labelled()))))
    assert restored.box == {"best": 4}
