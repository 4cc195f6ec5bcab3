"""Tests that the reasons, weights and sentences in an audit's report match planted answers, and stay quiet on noise."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from support import soft

import mcsx
from mcsx import Predictions, Selection
from mcsx.components.registry import build
from mcsx.fitting.combination import Combination
from mcsx.jobs.audit import page
from mcsx.jobs.audit.diagnosis import clear_slices
from mcsx.jobs.audit.member_contributions import member_weights
from mcsx.jobs.audit.scoring import Estimate


def voters(accuracies, rows=900, seed=0):
    """Simulate independent members on three classes. `accuracies` has a value per member, or per row and member."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=rows)
    wrong = (y[:, None] + rng.integers(1, 3, (rows, np.shape(accuracies)[-1]))) % 3
    return np.where(rng.random(wrong.shape) < accuracies, y[:, None], wrong), y


def run(labels, y, keep=5, **options):
    return mcsx.audit(Predictions.from_labels(labels, y), keep, **{"folds": 3, "selectors": "stepwise"} | options)


def reasons(audit):
    return {record["member"]: record["reason"] for record in audit.members}


def finding(audit, words):
    return next((text for text in audit.findings() if words in text), "")


def test_each_member_gets_the_reason_that_decided_it():
    labels, y = voters([0.85, 0.8, 0.75, 0.7, 0.45, 1 / 3])
    audit = run(np.column_stack([labels, labels[:, 0]]), y, keep=2)
    why = reasons(audit)
    assert audit.selected == ["m1", "m2"]
    assert re.match("choice 1.*lowest log-loss", why["m1"])
    assert re.match("choice 3.*limit of 2", why["m3"])
    assert "others" in why["m5"]
    assert "chance" in why["m6"]
    assert "duplicate of m1" in why["m7"]

    def loss(n_members):
        def penalised(parameters):
            logits = np.einsum("rmk,m->rk", np.eye(3)[labels[:, :n_members]], parameters[3:]) + parameters[:3]
            return parameters @ parameters / 2 - log_softmax(logits, axis=1)[np.arange(len(y)), y].sum()

        return minimize(penalised, np.zeros(3 + n_members)).fun

    stated = float(re.match("choice 2.* by ([0-9.]+)%", why["m2"])[1])
    assert stated == pytest.approx(100 * (1 - loss(2) / loss(1)), abs=0.05)


def test_a_member_that_only_repeats_another_adds_too_little():
    p = soft(300, 2)
    repeated = 0.999 * p.probabilities[:, :1] + 0.001 / 3
    p = Predictions.from_probabilities(np.concatenate([p.probabilities, repeated], axis=1), p.truth)
    audit = mcsx.audit(p, folds=2, selectors="stepwise")
    (reason,) = audit.reasons.values()
    assert re.search("not expected.*near copy", reason)


def test_members_that_only_fill_the_ensemble_are_not_said_to_help():
    p = soft(300, 2)
    tripled = np.concatenate([p.probabilities, 0.999 * p.probabilities + 0.001 / 3], axis=1)
    audit = mcsx.audit(Predictions.from_probabilities(tripled, p.truth), None, folds=2, selectors="stepwise")
    assert len(audit.selected) == 4
    assert all("steady" in reasons(audit)[name] for name in audit.selected[2:])


def test_a_rejected_ensemble_is_the_reason_for_its_members():
    audit = mcsx.audit(soft(60, 2, 2, seed=3), cautious=True)
    assert "best single" in reasons(audit)[audit.best_single]
    assert all(f"did not beat {audit.best_single}" in reason for reason in audit.reasons.values())


def test_other_selectors_are_named_or_give_their_own_reasons(install):
    @dataclass
    class Last(mcsx.Selector):
        """Keep the last members."""

        name = "last"
        keep: int = 3

        def select(self, p, seed):
            return Selection(range(p.n_members)[-self.keep :], reasons={p.names[0]: "comes first"})

    install(Last)
    why = reasons(run(*voters([0.7] * 5), keep=3, selectors="last"))
    assert why["m1"] == "comes first"
    assert re.match("not chosen.*'last'", why["m2"])
    assert re.match("choice 1.*'last'", why["m3"])


def test_members_outside_the_shortlist_are_told_so():
    audit = run(*voters([0.8] * 64 + [0.55], rows=300), keep=2, folds=2, combiners="log_pool")
    assert "64 most informative" in audit.reasons["m65"]


def test_keep_1_names_the_limit_and_does_not_deny_the_gain_from_more():
    audit = run(*voters([0.8, 0.7, 0.7]), keep=1, objective="log_loss")
    assert re.search("m1 alone.*--keep 1", audit.findings()[0])
    assert "would add" in finding(audit, "--keep 2")
    assert not re.search("No gain|not improve|worth adding", repr(audit))
    assert all("--keep 1" in reason for reason in audit.reasons.values())


@pytest.mark.parametrize(("accuracies", "enough"), [([0.8, 0.8, 0.8, 0.42, 0.42], True), ([0.7] * 5, False)])
def test_fewer_members_are_offered_only_if_they_do_as_well(accuracies, enough):
    audit = run(*voters(accuracies, rows=4000), objective="log_loss")
    assert len(audit.selected) == 5
    assert bool(re.match("3 members.* 5.*--keep 3", finding(audit, "smaller ensemble"))) == enough
    assert ("--keep 3" in finding(audit, "scored worse")) != enough
    assert f"best single member ({audit.best_single})" in repr(audit)


def test_weights_recover_those_of_a_weighted_mean():
    p = soft(3000, 3)
    combination = Combination(Selection([2, 0, 1], [0.6, 0.4, 0.0]), build(mcsx.Combiner, "sum"))
    np.testing.assert_allclose(member_weights(p, combination), [0.6, 0.4, 0], atol=0.02)


def test_a_better_member_has_more_weight_and_a_dropped_one_has_none():
    weights = run(*voters([0.9, 0.75, 0.6, 1 / 3]), objective="log_loss").to_frame()["weight"]
    assert weights["m1"] > weights["m2"] > weights["m3"] > weights["m4"] == 0
    assert weights.sum() == pytest.approx(1)


def test_the_slice_sentence_names_the_planted_gain_and_loss():
    slices = np.repeat(["gain", "same", "loss"], [900, 300, 300])
    by_slice = {"gain": [0.7, 0.75, 0.75, 0.75], "same": [1, 1, 1, 1], "loss": [1, 0.4, 0.4, 0.4]}
    p = Predictions.from_labels(*voters([by_slice[name] for name in slices], rows=1500)).with_rows(slices=slices)
    text = finding(mcsx.audit(p, folds=3, selectors="stepwise", combiners="log_pool"), "3 slices")
    assert re.search(r"in 'loss' to 100.00% in 'same'.*beats [^']*'gain' \(\+[^']*worse in 'loss' \(-[^']*alike", text)


@pytest.mark.parametrize("rows", [1, 3, 200])
def test_slices_of_noise_are_seldom_called_clear(rows):
    rng = np.random.default_rng(0)

    def noise_slice():
        differences = rng.choice([-1, 0, 1], rows, p=[0.2, 0.6, 0.2])
        gain, low, high = Estimate(differences.mean(), (differences - differences.mean()) / rows).interval().values()
        return {"rows": rows, "gain": gain, "low": low, "high": high}

    assert sum(any(clear_slices([noise_slice() for _ in range(20)])) for _ in range(100)) <= 5


@pytest.mark.parametrize("seed", range(3))
def test_on_noise_no_member_is_said_to_help(seed):
    p = Predictions.from_labels(*voters([1 / 3] * 8, 300, seed)).with_rows(slices=np.arange(300) % 10)
    audit = mcsx.audit(p, folds=3)
    assert not re.search("clearly beats|smaller ensemble|would add", repr(audit))
    assert not re.search("lowered|adds", " ".join(reasons(audit).values()))


def test_a_lower_bound_that_the_ensemble_beats_is_not_claimed():
    audit = run(*voters([0.8, 0.7, 0.7]))
    for error, is_claimed in (0.01, 1), (-0.01, 0):
        audit.held_out = dict.fromkeys(audit.held_out, 1 - audit.information.error_bounds.lower - error)
        assert repr(audit).count("no combiner can") == is_claimed


def test_the_report_of_a_plan_describes_a_plan():
    p = Predictions.from_labels(*voters([0.8, 0.8, 0.8, 0.88], rows=400)).with_rows(slices=np.arange(400) % 2)
    options = {"costs": [1, 2, 2, 30], "folds": 3}
    audit = mcsx.audit(p, **options)
    assert "cheap" in page.members_caption(audit)
    assert "plan" in page.slice_rows(audit)[0]
    assert (f"up to {-100 * audit.gain['low']:.2f} points" in audit.findings()[0]) == (audit.gain["low"] < 0)
    mcsx.audit(p, plan="P1", out="out", **options)
    assert "The recommended plan" not in Path("out/report.html").read_text()
