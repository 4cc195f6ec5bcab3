"""Check what a consensus claims, and whom it trusts, on panels whose truth is planted."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from panels import knowing, long_table, panel

import mcsx
from mcsx import McsxError, Predictions
from mcsx.components.registry import registry
from mcsx.maths.pooling.sparse_votes import VotedCells
from mcsx.maths.stats.prediction_powered import is_one_sided
from mcsx.toolkit import Panel


def noisy(rng, labels, accuracy, n_classes):
    wrong = (labels + rng.integers(1, n_classes, len(labels))) % n_classes
    return np.where(rng.random(len(labels)) < accuracy, labels, wrong)


def independent(accuracies, n_classes, rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=rows)
    answers = np.column_stack([noisy(rng, y, accuracy, n_classes) for accuracy in accuracies])
    return Predictions.from_labels(answers, y, classes=range(n_classes))


def sharing_difficulty(skills, n_classes=4, rows=1000, seed=0):
    """Generate members that tend to fail on the same rows, and often with the same wrong answer."""
    rng = np.random.default_rng(seed)
    y, difficulty = rng.integers(n_classes, size=rows), rng.normal(0, 1.5, rows)
    lure = noisy(rng, y, 0, n_classes)
    answers = [
        np.where(rng.logistic(size=rows) + difficulty < skill, y, noisy(rng, lure, 0.6, n_classes)) for skill in skills
    ]
    return Predictions.from_labels(np.column_stack(answers), y)


def probabilities(p):
    return mcsx.toolkit.build(mcsx.Combiner, "consensus").fitted(p).probabilities(p)


@pytest.mark.parametrize("silent", [0, 0.15])
def test_near_copies_of_a_weak_member_share_one_vote_and_are_shown(silent):
    p = panel([0.85] * 3, rows=600, copies=4, silent=silent)
    consensus = mcsx.consensus(knowing(p, []), out="out")
    assert consensus.families == [["m4", "m5", "m6", "m7"]]
    assert "m4, m5, m6, m7" in repr(consensus)
    assert np.mean(consensus.labels == p.y) > 0.88 > 0.7 > np.mean(mcsx.combine(p, "vote") == p.y)
    true = p.correct.sum(axis=0) / p.answered.sum(axis=0)
    assert [member["accuracy"] for member in consensus.members] == pytest.approx(true, abs=0.05)
    assert mcsx.Recommendation.load("out").predict(p).tolist() == consensus.labels.tolist()


@pytest.mark.parametrize("others", [[0.6] * 4, [0.5] * 3, [0.9] * 4])
def test_members_that_agree_because_they_are_accurate_are_no_family(others):
    for seed in range(5):
        assert not mcsx.consensus(knowing(panel([0.97] * 3 + others, rows=400, seed=seed), [])).families


def test_accurate_members_are_no_family_when_the_others_share_errors():
    assert not mcsx.consensus(knowing(sharing_difficulty([5, 5, 5, 0, 0, 0, 0, 0, 0]), [])).families


def test_correlated_members_cause_a_fallback_to_the_vote():
    consensus = mcsx.consensus(knowing(sharing_difficulty([0.5] * 40), []))
    assert list(consensus.trust) == ["vote"]
    assert "correlated" in consensus.doubt


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_panel_of_noise_claims_little_more_than_chance_with_25_labels(n_classes):
    panels = (independent([1 / n_classes] * 8, n_classes, 100, seed) for seed in range(40))
    claims = [probabilities(knowing(p, range(25)))[25:].max(axis=1).mean() for p in panels]
    assert np.mean(claims) < 1 / n_classes + 0.05


def test_25_labels_are_enough_to_trust_a_good_panel():
    p = panel([0.85] * 5, rows=300)
    assert mcsx.consensus(knowing(p, range(25))).trust["chance"] < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_nineteen_labels_of_one_class_are_neither_measured_on_nor_learned_from(seed):
    p = panel([0.75] * 5, rows=400, seed=seed)
    consensus = mcsx.consensus(knowing(p, [*np.flatnonzero(p.truth)[:19], p.truth.argmin()]))
    assert not consensus.held_out
    assert not consensus.is_calibrated
    assert np.mean(consensus.labels == p.y) > 0.85


def test_a_random_sample_with_a_rare_class_is_seldom_one_sided():
    rng = np.random.default_rng(0)
    y = (rng.random(2000) < 0.04).astype(int)
    answers = np.column_stack([noisy(rng, y, 0.7, 2) for _ in range(5)])
    cells = VotedCells(Panel.of(Predictions.from_labels(answers, y)))
    assert np.mean([is_one_sided(cells, rng.permutation(2000)[:40]) for _ in range(200)]) < 0.08


@pytest.mark.parametrize(("n_classes", "rows", "accuracy"), [(77, 300, 0.8), (77, 300, 0.5), (30, 700, 0.8)])
def test_members_get_their_true_accuracy_with_few_rows_per_class(n_classes, rows, accuracy):
    p = independent([accuracy] * 6, n_classes, rows)
    estimates = [member["accuracy"] for member in mcsx.consensus(knowing(p, [])).members]
    assert estimates == pytest.approx(p.correct.mean(axis=0), abs=0.03)


def test_with_100_labels_the_consensus_follows_a_member_that_is_far_better():
    gaps = []
    for seed in range(4):
        p = sharing_difficulty([2.5, *np.linspace(-1.5, 0.5, 25)], n_classes=8, seed=seed)
        is_right = probabilities(knowing(p, range(100))).argmax(axis=1) == p.truth
        gaps.append(is_right[100:].mean() - p.correct[100:, 0].mean())
    assert np.mean(gaps) > -0.01


@dataclass(kw_only=True)
class Parity(mcsx.Combiner):
    """Decides by the parity of the answers, which no built-in model can represent."""

    name = "parity"
    needs = ("training",)
    needs_truth = False

    def fit(self, p):
        self.n_labels_seen = int(np.sum(p.truth >= 0))

    def support(self, p):
        return np.eye(2)[(p.codes.sum(axis=1) + self.n_labels_seen) % 2]


def parity_panel():
    p = panel([0.5] * 3, rows=300)
    return replace(p, truth=p.codes.sum(axis=1) % 2)


def test_a_plugin_that_needs_no_truth_joins_the_mixture_and_is_saved_with_it(install, cli):
    install(Parity)
    p = parity_panel()
    consensus = mcsx.consensus(knowing(p, range(61)), out="out")
    assert consensus.trust["plugin:parity"] > 0.9
    assert consensus.held_out["consensus"] == 1
    assert "'parity' from a plugin" in repr(consensus)
    long_table(p).to_csv("new.csv", index=False)
    cli("apply", "out", "new.csv", "--probabilities", "--out", "new_labels.csv")
    applied = pd.read_csv("new_labels.csv", index_col="id").loc[p.ids[61:], "probability:yes"]
    assert applied.tolist() == pytest.approx(consensus.probabilities[61:, 1].tolist())
    registry.cache_clear()
    with pytest.raises(McsxError, match="not installed.*'parity'") as error:
        mcsx.Recommendation.load("out")
    assert "Choose from" not in str(error.value)


def test_a_plugin_with_little_weight_is_named_because_the_saved_rule_needs_it(install):
    install(Parity)
    consensus = mcsx.consensus(knowing(panel([0.85] * 4, rows=300), range(100)))
    assert consensus.trust["plugin:parity"] < 0.05
    assert "you need that plugin installed" in repr(consensus)


def test_a_plugin_that_fails_is_left_out_with_a_note(install):
    @dataclass(kw_only=True)
    class Broken(Parity):
        name = "broken"

        def support(self, p):
            raise RuntimeError("no licence")

    install(Broken)
    consensus = mcsx.consensus(knowing(parity_panel(), range(61)))
    assert "plugin:broken" not in consensus.trust
    assert any("'broken'" in note and "no licence" in note for note in consensus.notes)
