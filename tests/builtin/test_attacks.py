import json
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from support import SMALL, UNTRACKED, labelled, query, soft

import mcsx
from mcsx import Predictions
from mcsx.builtin import attacks
from mcsx.components import Victim
from mcsx.components.registry import build, registry
from mcsx.maths.pooling.voting import softmax


def victim(p, rule, rows=10_000):
    return Victim.of(build(mcsx.Combiner, rule).fitted(p), p, p, rows, 0)


def wrong(probabilities, like, rule):
    p = Predictions.from_probabilities(probabilities, like.y, like.classes, weights=like.weights)
    return mcsx.combine(p, rule) != p.y


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("rows", [50, 2000])
def test_every_curve_starts_from_the_clean_error(rows):
    p = soft(300)
    curves = mcsx.stress(p, "product", rows=rows).curves["product"]
    assert len(curves) == len(registry().classes(mcsx.Attack)) >= 9
    for curve in curves.values():
        assert (curve.severity[0], curve.error[0]) == pytest.approx((0, np.mean(mcsx.combine(p, "product") != p.y)))


def test_stress_gives_each_row_s_smallest_shift_where_there_are_probabilities():
    np.testing.assert_array_equal(
        mcsx.stress(soft(), "sum").shifts["sum"], attacks.smallest_shifts(victim(soft(), "sum"))
    )
    assert mcsx.stress(labelled()).shifts == {}


def test_one_liar_ruins_product_and_min_but_not_median_and_vote():
    y = np.arange(300) % 2
    for_truth = rng().uniform(0.05, 0.95, (300, 5))
    for_truth[:150] = rng().uniform(0.51, 0.95, (150, 5))
    p = Predictions.from_probabilities(np.where(y[:, None], for_truth, 1 - for_truth), y)
    for rule in ("product", "min"):
        assert attacks.WorstLiars().run(victim(p, rule), rng()).error[1] == pytest.approx(1)
    for rule in ("median", "vote"):
        assert attacks.WorstLiars().run(victim(p.take_rows(np.arange(150)), rule), rng()).error[1] == 0


@pytest.mark.parametrize("rule", ["vote", "sum", "product", "median"])
def test_worst_liars_against_brute_force(rule, monkeypatch):
    p = soft(60, 5, 3, weights=[1, 2, 1.5, 0.7, 1.1])
    broken, expected = wrong(p.probabilities, p, rule), []
    for count in (1, 2, 3):
        for liars, offset in product(combinations(range(5), count), (1, 2)):
            lied = p.probabilities.copy()
            lied[:, liars] = np.eye(3)[(p.y + offset) % 3][:, None]
            broken = broken | wrong(lied, p, rule)
        expected.append(broken.mean())
    exact = attacks.WorstLiars().run(victim(p, rule), rng())
    assert exact.evidence == "exact"
    assert exact.error[1:] == pytest.approx(expected)
    monkeypatch.setattr(attacks, "_MAX_EXHAUSTIVE", 0)
    searched = attacks.WorstLiars().run(victim(p, rule), rng())
    assert searched.evidence == "lower bound"
    assert (searched.error <= exact.error + 1e-12).all()
    assert searched.error == pytest.approx(exact.error, abs=0.05 if rule == "median" else 1e-12)


def test_the_search_finds_the_member_that_a_trained_combiner_relies_on(monkeypatch):
    p = labelled(200, 6, 2)
    p = Predictions.from_labels(np.column_stack([p.codes, p.y]), p.y)
    monkeypatch.setattr(attacks, "_MAX_EXHAUSTIVE", 0)
    assert attacks.WorstLiars().run(victim(p, "learned_vote"), rng()).error[:2] == pytest.approx([0, 1], abs=0.15)


@pytest.mark.parametrize("rule", ["vote", "sum", "product", "max"])
def test_smallest_shift_against_a_grid_of_all_shifts(rule):
    p = soft(40, 3, 2)
    expected = np.full(40, np.inf)
    for size in np.linspace(1, 0, 101):
        for signs in product((-1, 0, 1), repeat=3):
            shifted = np.clip(p.probabilities + size * np.outer(signs, [-1, 1]), 0, 1)
            expected[wrong(shifted, p, rule)] = size
    found = attacks.smallest_shifts(victim(p, rule))
    assert (found <= expected + 3e-4).all()
    assert (found > expected - 0.0101).all()


def test_for_three_classes_the_sum_rule_flips_at_half_its_margin():
    p = soft(200, 3, 3)
    p = Predictions.from_probabilities(0.25 * p.probabilities + 0.25, p.y)
    mean = p.probabilities.mean(axis=1)
    margin = mean[np.arange(200), p.y] - np.where(np.eye(3)[p.y], 0, mean).max(axis=1)
    np.testing.assert_allclose(attacks.smallest_shifts(victim(p, "sum")), np.maximum(margin, 0) / 2, atol=3e-4)


def test_an_overconfident_member_against_brute_force():
    p, errors = soft(100, 3, 3), []
    for member in range(3):
        sharpened = p.probabilities.copy()
        sharpened[:, member] = softmax(5 * np.log(sharpened[:, member]))
        errors.append(wrong(sharpened, p, "product").mean())
    assert attacks.Overconfident().run(victim(p, "product"), rng()).error[3] == pytest.approx(max(errors))


def test_random_attacks_match_their_expected_errors(monkeypatch):
    from scipy.stats import norm

    p = soft(1000, 3, 2)
    attacked = victim(p, "vote")
    lied = [np.where(np.arange(3) == liar, 1 - p.y[:, None], p.codes) for liar in range(3)]
    expected = np.mean([(codes == p.y[:, None]).sum(axis=1) < 2 for codes in lied])
    assert attacks.RandomLiars().run(attacked, rng()).error[1] == pytest.approx(expected, abs=0.035)
    left = {
        kept: np.mean(mcsx.combine(p.take_members(kept)) != p.y)
        for n in (1, 2, 3)
        for kept in combinations(range(3), n)
    }
    assert attacks.Abstention().run(attacked, rng()).error[5] == pytest.approx((sum(left.values()) + 1) / 8, abs=0.035)
    assert attacks.Dropout().run(attacked, rng()).error[2] == pytest.approx(
        np.mean([left[k] for k in left if len(k) == 2]), abs=0.015
    )
    logs = np.log(p.probabilities).sum(axis=1)
    lead = (logs[:, 1] - logs[:, 0]) * (2 * p.y - 1)
    assert attacks.Noise().run(victim(p, "product"), rng()).error[4] == pytest.approx(
        norm.sf(lead / (2 * 6**0.5)).mean(), abs=0.035
    )


def test_mixtures_are_linear_towards_the_hardest_class_and_the_theorem():
    p = soft(300)
    errors = mcsx.combine(p, "sum") != p.y
    hardest = max(errors[p.y == label].mean() for label in range(3))
    assert attacks.PriorShift().run(victim(p, "sum"), rng()).error[5] == pytest.approx((errors.mean() + hardest) / 2)
    assert attacks.TheoremMix().run(victim(p, "sum"), rng()).error[-1] > 0.9


def test_labels_and_trained_combiners_get_the_attacks_that_apply():
    found = mcsx.stress(labelled(), ["vote", "stacking"])
    assert {"dropout", "liars_worst"} <= set(found.summary.index)
    assert "noise" not in found.summary.index
    assert list(found.summary) == ["vote", "stacking"]
    assert len(found.notes) == 2
    assert "<iframe" in found._repr_html_()
    assert set(found.to_frame().evidence) == {"exact", "sampled"}


def test_the_duel_s_witnesses_are_true():
    p = soft(30, 3, 3)
    duels = mcsx.duel(p, ["vote", "sum", "product", "min", "max", "median", "borda"])
    assert set(duels.found) == {"real row", "search"}
    for duel in duels.itertuples():
        row = Predictions.from_probabilities([json.loads(duel.witness)], [duel.truth], p.classes)
        assert mcsx.combine(row, duel.right) == row.y != mcsx.combine(row, duel.wrong)
        assert duel.share_of_rows == np.mean(
            (mcsx.combine(p, duel.right) == p.y) & (mcsx.combine(p, duel.wrong) != p.y)
        )


@pytest.mark.parametrize(
    ("members", "classes", "rules"),
    [
        (2, 2, ["sum", "product", "min", "max", "median"]),
        (5, 2, ["min", "max"]),
        (5, 2, ["median", "vote"]),
        (2, 4, ["median", "sum"]),
    ],
)
def test_identical_rules_are_reported_as_coinciding(members, classes, rules):
    assert mcsx.duel(soft(50, members, classes), rules).found.str.contains("coincide").all()


def test_a_combiner_that_reads_features_skips_the_theorem_attack():
    p = replace(soft(), features=np.zeros((200, 1)))
    local = type("Local", (type(build(mcsx.Combiner, "vote")),), {"needs": ("features",)})()
    found = mcsx.stress(p, local)
    assert "theorem_mix" not in found.summary.index
    assert "features" in found.notes[0]
    assert "No Panacea" in found.notes[0]


def test_a_stress_run_leaves_curves_and_certificate_in_its_files_and_in_mlflow(cli):
    cli(*SMALL, "metrics=stress", "combiner=log_odds", "out=out")
    result = mcsx.Result.load("out")
    assert result.curves["stress/noise"].mean[0] == pytest.approx(result.metrics["test/error"])
    assert [row["certified"] for row in result.tables["no_panacea/certificate"]] == ["yes", "yes"]
    assert all((row["found"] == "real row") == (row["share_of_rows"] > 0) for row in result.tables["stress/duel"])
    assert query("select step from metrics where key = 'stress/noise' order by step")[:3] == [(0,), (25,), (50,)]
    assert query("select value from metrics where key = 'no_panacea/certified'") == [(1,)]
    cli(*SMALL, UNTRACKED, "metrics=duel", "metrics.duel.combiners=[bks]", "out=duel")
    assert len(mcsx.Result.load("duel").tables["stress/duel"]) == 2
