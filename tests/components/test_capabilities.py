"""A plugin that declares a capability is treated like the built-in component that has it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, make_scorer, roc_auc_score
from support import labelled

import mcsx
from mcsx.builtin.combiners.fixed import Vote
from mcsx.builtin.learners import Logistic, Tree
from mcsx.builtin.objectives import sklearn_scorers
from mcsx.builtin.protocols import Holdout
from mcsx.fitting.thresholds import has_thresholds

SMALL = {"dataset": "iris", "protocol": "holdout", "metrics": "error"}


@dataclass
class FirstThenAll(mcsx.Combiner):
    name = "first_then_all"

    def support(self, p):
        return mcsx.toolkit.tally(p, np.ones(p.n_members)) + p.n_members * np.eye(p.n_classes)[p.codes[:, 0]]

    def consulted(self, p):
        return np.broadcast_to(np.arange(p.n_members) == 0, p.codes.shape)


def test_apply_records_which_members_a_plugin_combiner_consulted(cli, install):
    install(FirstThenAll)
    p = labelled(20, 3)
    mcsx.Recommendation(p.names, p.weights, p.classes, FirstThenAll()).save("rule.json")
    p.to_frame().to_csv("new.csv", index=False)
    cli("apply", "rule.json", "new.csv", "--out", "labels.csv")
    assert pd.read_csv("labels.csv").filter(like="consulted").sum().tolist() == [20, 0, 0]


def test_a_plugin_vote_gets_the_early_stopping_finding(install):
    @dataclass(kw_only=True)
    class MyVote(Vote):
        name = "my_vote"

    install(MyVote, FirstThenAll)
    options = SMALL | {"ensemble": {"size": 5}, "metrics": ["explanation", "early_stopping"]}
    pages = [mcsx.run(**options, combiner=name)._page() for name in ("my_vote", "first_then_all")]
    assert [any("stop calling members" in finding for finding in page.findings) for page in pages] == [True, False]


def test_a_forest_takes_the_depth_of_a_plugin_tree_without_a_note():
    @dataclass
    class MyTree(Tree):
        name = "my_tree"

    forest = SMALL | {"ensemble": {"name": "random_forest", "size": 2}}
    assert mcsx.run(**forest, learner=MyTree(max_depth=2)).notes == []
    assert "ignored" in mcsx.run(**forest, learner=MyTree(min_samples_leaf=2)).notes[0]
    assert "ignored" in mcsx.run(**forest, learner=Logistic()).notes[0]


@pytest.mark.parametrize("shares_test_rows", [True, False])
def test_trials_on_one_test_set_get_no_significance_test(install, shares_test_rows):
    @dataclass(kw_only=True)
    class MyHoldout(Holdout):
        name = "my_holdout"
        one_test_set = shares_test_rows

    install(MyHoldout)
    options = SMALL | {"protocol": "my_holdout", "ensemble": {"size": 2}}
    runs = [mcsx.run(**options, combiner=rule, seed=seed) for rule in ("vote", "sum") for seed in (0, 1)]
    assert (mcsx.compare(runs).tests is None) == shares_test_rows


def test_an_objective_can_turn_off_threshold_tuning():
    class Tuned(mcsx.Objective):
        name = "tuned"

    class Untuned(Tuned):
        tunes_thresholds = False

    assert [has_thresholds(Tuned()), has_thresholds(Untuned())] == [True, False]


def test_sklearn_scorers_still_have_the_private_attributes_that_the_adapter_reads():
    advice = "scikit-learn has changed its scorers; update mcsx/builtin/objectives/sklearn_scorers.py"
    by_label, by_rank = make_scorer(f1_score), make_scorer(roc_auc_score, response_method="predict_proba")
    assert {"_score_func", "_response_method"} <= set(vars(by_label)), advice
    assert sklearn_scorers.score_function(by_label) is f1_score, advice
    assert [sklearn_scorers.reads_decisions(scorer) for scorer in (by_label, by_rank)] == [True, False], advice
