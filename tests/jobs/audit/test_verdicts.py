"""Tests that an audit reports real gains, and does not report gains that come from noise."""

import re
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss
from support import Faulty, labelled, soft

import mcsx
from mcsx import McsxError, Predictions
from mcsx.components.registry import build
from mcsx.jobs.audit.scoring import FoldScorer


def rare_class(rows=1500, seed=0):
    """Simulate 6% positives, one model with AUC 0.85 and four columns of noise. All probabilities are below 0.5."""
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < 0.06).astype(int)
    real = 0.49 * expit(1.5 * y + rng.normal(size=rows) - 1)
    return np.column_stack([real, 0.49 * rng.random((rows, 4))]), y


@pytest.mark.parametrize("objective", ["accuracy", "balanced_accuracy", "log_loss", "roc_auc", "f1"])
def test_recalibration_is_not_credited_to_noise(objective):
    audit = mcsx.audit(Predictions.from_probabilities(*rare_class()), 10, objective=objective)
    assert (audit.verdict, audit.selected, audit.recommendation.members) == ("none", ["m1"], ("m1",))
    assert audit.gain["mean"] == pytest.approx(0, abs=0.01)
    assert not audit.duplicates
    assert all(reason.startswith("no better than chance") for reason in audit.reasons.values())
    if objective == "balanced_accuracy":
        assert audit.scores["best_single"] > 0.72


def test_a_single_model_keeps_its_probabilities():
    saved = mcsx.audit(Predictions.from_probabilities(*rare_class()), objective="log_loss").recommendation
    scores, y = rare_class(seed=1)
    assert log_loss(y, saved.predict_proba({"m1": scores[:, 0]})) < 0.8 * log_loss(y, scores[:, 0])


def test_a_model_that_never_names_the_rare_class_is_not_called_chance():
    scores, y = rare_class()
    np.savez("pool.npz", real=scores[:, 0], noise=scores[:, 1], y=y)
    with pytest.warns(mcsx.McsxWarning, match="as chance: noise[.]"):
        mcsx.read_predictions("pool.npz")


def test_keep_limits_the_size_and_the_gain_from_more_members_is_reported():
    p = soft(800, 8)
    few, every = mcsx.audit(p, 2, folds=3), mcsx.audit(p, None, folds=3)
    assert (len(few.selected), len(every.selected)) == (2, 8)
    assert few.more_members["mean"] == pytest.approx(few.by_size[4] - few.by_size[2])
    assert few.more_members["low"] > 0
    assert re.search(f"4 members.* 2 .*--keep.*{100 * few.more_members['mean']:.2f}", repr(few))
    assert "Allowing up to" not in repr(every)
    assert sum("limit of 2" in reason for reason in few.reasons.values()) == 2


def test_a_likely_gain_is_kept_unless_the_audit_is_cautious():
    p = soft(60, 2, 2, seed=3)
    bold, cautious = mcsx.audit(p), mcsx.audit(p, cautious=True)
    assert bold.verdict == cautious.verdict == "likely"
    assert (bold.use_ensemble, cautious.use_ensemble) == (True, False)
    for audit in (bold, cautious):
        kept = [record["member"] for record in audit.members if record["kept"] == "yes"]
        assert kept == audit.selected == list(audit.recommendation.members)


@pytest.mark.parametrize(("wins", "shown"), [(4, False), (5, False), (8, True)])
def test_a_few_wins_and_no_losses_are_not_significant(wins, shown):
    y = np.arange(500) % 2
    p = Predictions.from_labels(np.column_stack([y, np.where(np.arange(500) < wins, 1 - y, y)]), y)
    scorer = FoldScorer(build(mcsx.Objective, "accuracy"), p, np.arange(500))
    first, second = (scorer.evaluate(mcsx.Outcomes.of(p, np.eye(2)[codes])) for codes in p.codes.T)
    assert (first.gain_over(second)["low"] > 0) == shown


def test_a_selector_keeps_its_options_and_gets_the_objective():
    seen = set()

    @dataclass
    class Spy(mcsx.Selector):
        name = "spy"
        keep: int = 5
        objective: str = "accuracy"

        def select(self, p, seed):
            seen.add(self.objective)
            return mcsx.Selection(range(min(self.keep, p.n_members)))

    assert len(mcsx.audit(soft(), 4, selectors=Spy(keep=2), objective="brier", folds=2).selected) == 2
    assert seen == {"brier"}
    mcsx.audit(soft(), 4, selectors=Spy(objective="mcc"), objective="log_loss", folds=2)
    assert seen == {"brier", "mcc"}


def test_an_error_in_a_component_that_was_named_stops_the_audit(install):
    install(Faulty)
    with pytest.raises(McsxError, match=r"'faulty'.*RuntimeError.*oops"):
        mcsx.audit(labelled(), combiners=["vote", "faulty"])


def test_a_row_on_which_all_abstain_is_undecided_and_wrong():
    y = np.arange(200) % 2
    labels = np.where(np.arange(200)[:, None] < 20, None, np.column_stack([y, y]))
    p = Predictions.from_labels(labels, y)
    audit = mcsx.audit(p, objective="balanced_accuracy")
    assert list(audit.held_out.values()) == pytest.approx([0.9] * 3)
    assert audit.recommendation.predict(p)[:21].tolist() == [None] * 20 + [0]


def test_members_are_taken_by_a_mask():
    assert labelled(members=3).take_members(np.array([False, True, True])).names == ("m2", "m3")


def test_random_ties_differ_among_rows_that_are_decided_one_at_a_time():
    p = Predictions.from_labels([[0, 1]] * 200, np.arange(200) % 2)
    decided = [mcsx.combine(p.take_rows([row]), ties="random")[0] for row in range(200)]
    assert 70 < sum(decided) < 130
    assert decided == mcsx.combine(p, ties="random").tolist()


def test_rules_are_chosen_to_leave_few_rows_undecided():
    """Check that a rule for class 0 is kept. The other rules' silence implies class 0, but counts as wrong."""
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    for_one = np.where((y[:, None] == 1) & (rng.random((600, 3)) < 0.7), 1, None)
    for_zero = np.where((y == 0) & (rng.random(600) < 0.6), 0, None)
    audit = mcsx.audit(Predictions.from_labels(np.column_stack([for_one, for_zero]), y), 2)
    assert "m4" in audit.selected
    assert re.search(r"\b3\d% of the rows", " ".join(audit.notes))


def test_a_member_is_trusted_only_for_the_labels_on_which_it_is_reliable():
    """Check a first member that answers 0 whenever it does not know, and is otherwise always right."""
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=1000)
    lost, other = (
        np.where(rng.random(1000) < 0.5, 0, y),
        np.where(rng.random(1000) < 0.6, y, rng.integers(4, size=1000)),
    )
    audit = mcsx.audit(Predictions.from_labels(np.column_stack([lost, other]), y))
    assert audit.scores["recommended"] == pytest.approx(np.mean(np.where(lost == 0, other, lost) == y), abs=0.01)
