"""Trigger each sentence of the stress tests' reports on a case whose answer is known."""

import json
import re
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest
from support import labelled, soft

import mcsx
from mcsx import Predictions
from mcsx.components.registry import build
from mcsx.jobs.stress import theorem_page
from mcsx.jobs.stress.duel import duel_records
from mcsx.jobs.stress.summary import Attacked, StressSummary
from mcsx.results.html.charts import Line

FAILS_AT_1, FAILS_AT_2, HOLDS = [0.05, 0.6, 0.7], [0.05, 0.05, 0.7], [0.05, 0.05, 0.06]


def planted(chosen="", is_bound=False, **errors_by_attack):
    curves = {
        attack: {rule: Attacked(Line(rule, [0, 1, 2], y), "strength", is_bound) for rule, y in by_rule.items()}
        for attack, by_rule in errors_by_attack.items()
    }
    return StressSummary(curves, chosen=chosen)


def test_the_most_fragile_combiner_is_named_with_its_count_and_an_example():
    summary = planted(
        "b",
        x={"a": FAILS_AT_1, "b": FAILS_AT_2, "c": HOLDS},
        y={"a": [0.05, 0.9, 0.9], "b": HOLDS, "c": HOLDS},
        z={"a": HOLDS, "b": FAILS_AT_1, "c": HOLDS},
        calm={"a": HOLDS, "b": HOLDS, "c": HOLDS},
    )
    ranking, scope, own = summary.findings()
    assert re.match(r"a is .* 2 of the 3 .*“y” \(strength: 1\).* 5.0% to 90.0%", ranking)
    assert re.search(r"10 percentage points.* a, b, c", scope)
    assert re.search(r"\bb\b.* 2 of 4 .*“y”, “calm”", own)
    cells = [(row["breaks first"], row["most robust"]) for row in summary.rows()]
    assert cells[0] == ("a: at 1 (60% error)", "c: never breaks")
    assert cells[3] == ("none breaks", "")


def test_combiners_that_fail_together_are_named_together():
    summary = planted(x={"a": FAILS_AT_1, "b": [0.05, 0.55, 0.7], "c": FAILS_AT_2})
    assert re.match(r"a, b are .* one attack", summary.findings()[0])
    assert summary.rows()[0]["breaks first"] == "a, b: at 1 (55% to 60% error)"
    assert summary.rows()[0]["most robust"] == "c: at 2 (70% error)"


def test_combiners_that_each_have_a_weakness_are_not_all_called_the_most_fragile():
    summary = planted(x={"a": FAILS_AT_1, "b": HOLDS}, y={"a": HOLDS, "b": FAILS_AT_1})
    assert re.match(r"No combiner .* 1 of the 2 ", summary.findings()[0])


def test_a_combiner_that_breaks_but_stays_better_is_not_called_fragile():
    summary = planted(x={"good": [0.05, 0.16, 0.16], "poor": [0.2, 0.2, 0.2]})
    assert summary.findings()[0].startswith("No combiner")
    assert re.fullmatch(r"no .* 1\)", summary.rows()[0]["breaks first"])


@pytest.mark.parametrize("seed", range(3))
def test_identical_combiners_are_never_ranked(seed):
    assert repr(mcsx.stress(soft(60, 5, 2, seed), ["min", "max"], seed=seed)).startswith("No combiner")


@pytest.mark.parametrize("is_bound", [False, True])
def test_a_lower_bound_is_marked_as_one(is_bound):
    summary = planted(is_bound=is_bound, x={"a": FAILS_AT_1, "b": HOLDS})
    assert ("at least 60.0%" in summary.findings()[0]) == is_bound
    assert ("≥" in list(summary.blocks())[1].panels[0].title) == is_bound


def test_one_combiner_is_described_and_not_ranked():
    summary = planted(x={"a": FAILS_AT_2}, y={"a": HOLDS})
    assert re.match(r"a .* 1 of 2 .*“y”", summary.findings()[0])
    assert [row["breaks"] for row in summary.rows()] == ["at 2 (70% error)", "never breaks"]


def test_the_theorem_s_attack_is_drawn_but_ranks_nothing():
    hostile = {"a": FAILS_AT_1, "b": FAILS_AT_2}
    summary = planted("a", theorem_mix=hostile, x={"a": HOLDS, "b": HOLDS})
    ranking, scope, own = summary.findings()
    assert ranking.startswith("No combiner")
    assert "Hostile data" in scope
    assert "0 of 1 " in own
    table, figure = summary.blocks()
    assert [row["attack"] for row in table.rows] == ["x"]
    assert len(figure.panels) == 2

    alone = mcsx.stress(soft(), ["sum", "min"], attacks="theorem_mix")
    assert all(curves["theorem_mix"].error[-1] > 0.9 for curves in alone.curves.values())
    (sentence,) = alone._page().findings
    assert not re.search(r"\b(sum|min)\b", sentence)
    assert len(alone._page().blocks) == 1


def test_certain_members_get_a_note_only_if_their_probabilities_are_attacked():
    hard = labelled()
    p = Predictions.from_probabilities(np.eye(3)[hard.codes], hard.y)
    assert not mcsx.stress(p, "sum", attacks="dropout").notes
    found = mcsx.stress(p, "sum", attacks="overconfident")
    assert "probability of 1" in found.notes[0]
    assert np.ptp(found.curves["sum"]["overconfident"].error) < 0.01


def run(p, metric, **options):
    return mcsx.run(ensemble=p, combiner="sum", protocol={"repeats": 1}, metrics={"name": metric, **options})


@pytest.mark.parametrize(("options", "defeats"), [({}, 2), ({"epsilon": 0.01, "samples": 100}, 0)])
def test_a_defeat_is_claimed_only_in_the_trials_that_confirm_it(options, defeats):
    result = run(soft(60, 2, 2), "no_panacea", **options)
    trials = result.tables["no_panacea/certificate"]
    assert sum(trial["low"] > 1 - trial["epsilon"] for trial in trials) == defeats
    (sentence,) = theorem_page.findings(result)
    assert f"{defeats} of 2 " in sentence
    assert f"{np.mean([trial['error'] for trial in trials]):.1%}" in sentence


def test_the_drawn_densities_have_their_mass_where_the_combiner_is_wrong():
    result = run(soft(60, 2, 2), "no_panacea")
    result.tables["no_panacea/certificate"][0]["radius"] = "sampled"
    figure, table = theorem_page.blocks(result)
    for surface, sign in zip(figure.panels, (-1, 1), strict=True):
        # With two members, `sum` chooses the first class where the two scores have a positive sum.
        assert surface.z[sign * (surface.x + surface.y) > 0].sum() > 0.8 * surface.z.sum()
    values = {row["quantity"]: row["value"] for row in table.rows}
    assert (values["ε"], values["P"], values["wrong region"]) == ("0.1", "2", "proved or sampled")


@pytest.mark.parametrize("rule", ["sum", "stacking"])
@pytest.mark.parametrize("samples", [100, 20_000])
def test_a_certificate_says_what_is_certified_and_what_is_proved(rule, samples):
    found = mcsx.no_panacea(soft(60, 2, 2), rule, 0.01, samples=samples)
    assert f"{found.error:.1%}" in repr(found)
    assert ("not certified" in repr(found)) == (samples == 100)
    assert ("sampled points" in repr(found)) == (rule == "stacking")


def duel_tables(p, rules):
    """Return the duel's records by pair, and its example rows and coinciding groups as the report lists them."""
    records = duel_records(p, {name: build(mcsx.Combiner, rule).fitted(p) for name, rule in rules.items()}, 400, 0)
    _, *tables = theorem_page._duel_blocks(records)
    rows = [row for table in tables for row in table.rows]
    groups = [set(row["group"].split(", ")) for row in rows if "group" in row]
    by_pair = {(record["right"], record["wrong"]): record for record in records}
    return by_pair, [row for row in rows if "right" in row], groups


@pytest.mark.parametrize("seed", range(3))
def test_every_pair_in_the_table_of_examples_is_true_and_separate_coincidences_stay_separate(seed):
    p = soft(30, 5, 2, seed, weights=[3, 1, 1.3, 0.6, 2.2])
    names = ["vote", "borda", "min", "max", "sum", "product"]
    records, rows, groups = duel_tables(p, {name: name for name in names})
    assert groups == [{"vote", "borda"}, {"min", "max"}]
    listed = []
    for row in rows:
        pairs = list(product(row["right"].split(", "), row["wrong"].split(", ")))
        example = records[pairs[0]]
        q = Predictions.from_probabilities(
            [json.loads(example["witness"])], [int(example["truth"])], p.classes, weights=p.weights
        )
        assert all(mcsx.combine(q, right) == q.y != mcsx.combine(q, wrong) for right, wrong in pairs)
        assert example["in_words"] in row["what the members said"]
        listed += pairs
    assert sorted(listed) == sorted(pair for pair in records if set(pair) not in groups)


@dataclass
class Last(mcsx.Combiner):
    """Follow the last member."""

    name = "last"

    def support(self, p):
        return np.equal.outer(p.codes[:, -1], np.arange(p.n_classes)).astype(float)


def test_an_example_s_counts_respect_weights_and_abstentions():
    outputs = [[[0.8, 0.2], [np.nan, np.nan], [0.4, 0.6], [0.3, 0.7]]]
    p = Predictions.from_probabilities(outputs, [0], [0, 1], weights=[6, 50, 1, 1])
    words = duel_tables(p, {"vote": "vote", "last": Last()})[0]["vote", "last"]["in_words"]
    numbers = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", words)]
    for_truth, for_mistake = [0, 1, 3, 75, 0.3, 0.8, 5.5 / 8], [1, 2, 3, 25, 0.2, 0.7, 2.5 / 8]
    assert numbers == pytest.approx(for_truth + for_mistake, abs=0.001)


def test_equal_weights_and_plain_labels_give_plain_counts():
    p = Predictions.from_labels([["a", "a", "b"], ["b", "b", "b"]], ["a", "b"])
    words = duel_tables(p, {"vote": "vote", "last": Last()})[0]["vote", "last"]["in_words"]
    assert re.findall(r"\d+", words) == ["2", "3", "1", "3"]


def test_combiners_that_differ_only_on_ties_do_not_coincide():
    class VoteThenLast(Last):
        def support(self, p):
            return build(mcsx.Combiner, "vote").probabilities(p) + 0.01 * super().support(p)

    p = Predictions.from_labels([[np.nan, 0, 1], [0, 0, 0]], [1, 0])
    records, rows, groups = duel_tables(p, {"vote": "vote", "other": VoteThenLast()})
    assert "coincide" in records["vote", "other"]["found"]
    assert not groups
    assert "real row" in rows[0]["what the members said"]


def test_a_combiner_that_cannot_be_searched_is_not_said_to_coincide():
    local = type("Local", (type(build(mcsx.Combiner, "vote")),), {"needs": ("features",)})()
    _, rows, groups = duel_tables(replace(soft(), features=np.zeros((200, 1))), {"vote": "vote", "local": local})
    assert not groups
    assert ["features" in row["what the members said"] for row in rows] == [True, True]
