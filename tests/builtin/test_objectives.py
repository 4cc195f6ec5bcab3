from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics
from support import soft

import mcsx
from mcsx import McsxError, Objective, Outcomes
from mcsx.components.registry import build
from mcsx.fitting.thresholds import tuned_gains


def outcomes(classes, weighted=True, rows=300):
    p = soft(rows, 1, classes, row_weights=np.random.default_rng(1).random(rows) if weighted else None)
    # Round the probabilities, so that there are ties.
    rounded = p.probabilities[:, 0].round(1) + 0.01
    return Outcomes.of(p, (rounded / rounded.sum(axis=1, keepdims=True)).round(12))


BY_DECISIONS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "macro_f1": partial(metrics.f1_score, average="macro"),
    "mcc": metrics.matthews_corrcoef,
}
BY_PROBABILITIES = {
    "log_loss": lambda *given, **weights: metrics.log_loss(*given, **weights) / np.log(2),
    "brier": metrics.brier_score_loss,
    "roc_auc": partial(metrics.roc_auc_score, multi_class="ovr"),
    "average_precision": metrics.average_precision_score,
}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", BY_DECISIONS | BY_PROBABILITIES)
def test_scores_match_scikit_learn(name, classes):
    o = outcomes(classes)
    predicted = o.decisions if name in BY_DECISIONS else o.probabilities[:, 1] if classes == 2 else o.probabilities
    expected = (BY_DECISIONS | BY_PROBABILITIES)[name](o.truth, predicted, sample_weight=o.weights)
    assert build(Objective, name).score(o) == pytest.approx(expected)


@pytest.mark.parametrize("positive", [0, 1])
def test_the_built_in_f1_and_the_f1_scorer_both_use_the_named_positive_class(positive):
    o = outcomes(2)
    expected = metrics.f1_score(o.truth, o.decisions, pos_label=positive, sample_weight=o.weights)
    assert build(Objective, "f1", positive=positive).score(o) == pytest.approx(expected)
    assert build(Objective, "scorer", scorer="f1", positive=positive).score(o) == pytest.approx(expected)


def test_a_cost_is_the_confusion_matrix_times_the_costs():
    o, costs = outcomes(3, weighted=False), np.array([[0, 1, 2], [5, 0, 1], [9, 3, 0]])
    Path("costs.csv").write_text(",2,0,1\n1,1,5,0\n0,2,0,1\n2,0,9,3\n")
    expected = (metrics.confusion_matrix(o.truth, o.decisions) * costs).sum() / 300
    for matrix in (costs, "costs.csv"):
        assert build(Objective, "cost", matrix=matrix).score(o) == pytest.approx(expected)
    with pytest.raises(McsxError, match="a row and a column for each"):
        build(Objective, "cost", matrix=[[0, 1], [1, 0]]).score(o)


@pytest.mark.parametrize("calibrated", [True, False])
@pytest.mark.parametrize("name", ["f1", "mcc", "balanced_accuracy"])
def test_tuned_thresholds_come_close_to_the_best_threshold_on_a_fine_grid(name, calibrated):
    rng = np.random.default_rng(0)
    chance = rng.beta(0.5, 5, 4000)
    p = mcsx.Predictions.from_probabilities(chance[:, None], (rng.random(4000) < chance).astype(int))
    o, objective = Outcomes.of(p, p.probabilities[:, 0]), build(Objective, name)
    best = max(objective.score(o.under(np.array([cut, 1 - cut]))) for cut in np.linspace(0.01, 0.99, 99))
    assert (
        objective.score(o) < best - 0.1 < best - 0.015 < objective.score(o.under(tuned_gains(objective, o, calibrated)))
    )


@pytest.mark.slow
def test_a_function_and_a_scorer_give_the_same_audit_as_the_built_in_objective():
    p, options = soft(150, 3, 2), {"keep": 2, "folds": 2, "selectors": "stepwise"}
    expected = mcsx.audit(p, objective="brier", **options).scores["recommended"]
    by_function = mcsx.audit(p, objective=metrics.brier_score_loss, **options)
    assert (by_function.goal.direction, by_function.scores["recommended"]) == ("lower", pytest.approx(expected))
    for scorer in ("neg_brier_score", metrics.get_scorer("neg_brier_score")):
        assert mcsx.audit(p, objective=scorer, **options).scores["recommended"] == pytest.approx(-expected)
