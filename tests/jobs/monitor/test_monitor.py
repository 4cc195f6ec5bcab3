"""The monitor finds planted changes, names their cause only when it can, and finds nothing in noise."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from support import ROOT

import mcsx
from mcsx.components import Combiner
from mcsx.components.registry import build
from mcsx.jobs.monitor.signals import DISAGREEMENT, LONE_DISSENT
from mcsx.maths.stats.rates import Rates, compare_rates
from mcsx.recommendation.guarantee import Guarantee
from mcsx.recommendation.observing import observe, with_baseline

STORED = ROOT / "tests" / "formats" / "2" / "baseline" / "rule.json"
MAX_ERROR = Guarantee("max_error", 0.03, 0.9, 0.7, (1,) * 5)
MIN_RECALL = Guarantee("min_recall", 0.95, 0.9, 0.5, (1,) * 5, positive=1)


def draw(n_rows=1000, errors=(0.1,) * 5, seed=1, group_size=1):
    """Return a table of three classes. A group's rows are copies of one another."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n_rows // group_size)
    mistakes = rng.integers(1, 3, (len(y), len(errors))) * (rng.random((len(y), len(errors))) < errors)
    names = np.array(["cat", "dog", "fox"])
    table = pd.DataFrame(names[(y[:, None] + mistakes) % 3], columns=list("abcdefg")[: len(errors)])
    table["class"] = names[y]
    if group_size > 1:
        table = table.loc[table.index.repeat(group_size)].reset_index(names="patient")
    return table


def unlabelled(*arguments, **options):
    return draw(*arguments, **options).drop(columns="class")


def rule_of(table, combiner="vote", guarantee=None, costs=None, **options):
    p = mcsx.read_predictions(table, **options)
    rule = mcsx.Recommendation(p.names, p.weights, p.classes, build(Combiner, combiner).fitted(p), guarantee=guarantee)
    return with_baseline(rule, p, np.mean(rule.predict(p) == p.y), p.n_rows, costs)


@pytest.fixture(scope="module")
def rule():
    return rule_of(draw(2000, seed=0))


def test_independent_rates_get_fishers_test():
    before, after = (Rates(np.array([hits]), np.array([n]), np.ones(1), np.inf) for hits, n in ((20, 400), (15, 100)))
    expected = 2 * fisher_exact([[15, 85], [20, 380]], alternative="greater").pvalue
    assert compare_rates(before, after).p_values[0] == pytest.approx(expected)


def test_copied_rows_have_their_number_as_design_effect():
    hits, groups = np.repeat(np.arange(500) % 4 == 0, 6), np.repeat(np.arange(500), 6)
    rates = Rates.count(hits, np.ones(3000), groups, np.zeros_like(groups), 1)
    assert rates.design_effects[0] == pytest.approx(6, rel=0.01)


def test_the_agreement_signals_match_their_definitions(rule):
    codes = np.random.default_rng(0).integers(-1, 3, (200, 5))
    p = mcsx.Predictions(codes, np.full(200, -1), rule.classes, rule.members, rule.weights)
    seen = observe(rule, p)
    rows = [(row[0], [code for code in row[1:] if code >= 0]) for row in codes.tolist() if row[0] >= 0]
    disagreements = [np.mean(np.array(others) != own) for own, others in rows if others]
    dissents = [own != others[0] for own, others in rows if len(others) > 1 and len(set(others)) == 1]
    assert DISAGREEMENT.by_member(seen, 5).values[0] == pytest.approx(np.mean(disagreements))
    assert LONE_DISSENT.by_member(seen, 5).values[0] == pytest.approx(np.mean(dissents))


def test_unchanged_rows_raise_no_alarm_and_get_no_accuracy(rule):
    found = mcsx.monitor(rule, unlabelled())
    assert (found.alarm, found.changed, found.accuracy, len(found.to_label)) == (False, [], {}, 100)
    assert "accuracy on these rows is unknown" in found.findings()[1]


@pytest.mark.parametrize(
    ("errors", "cause", "changed"),
    [
        ((0.1, 0.1, 0.3, 0.1, 0.1), "members", ["c"]),
        ((0.1, 0.1, 0.0, 0.1, 0.1), "members", ["c"]),
        ((0.5, 0.1, 0.1, 0.1, 0.4), "members", ["a", "e"]),
        ((0.2,) * 5, "rows", []),
        ((0.6, 0.16, 0.16, 0.16, 0.16), "members and rows", ["a"]),
    ],
)
def test_a_changed_member_is_told_from_changed_rows(rule, errors, cause, changed):
    found = mcsx.monitor(rule, unlabelled(errors=errors))
    assert (found.cause, found.changed) == (cause, changed)
    assert found.findings()[0].startswith(f"Alarm: {', '.join(changed) or 'the rows'} ha")


def test_new_class_proportions_blame_no_member(rule):
    table = draw(1500)
    assert mcsx.monitor(rule, table[table["class"] != "fox"].drop(columns="class")).cause == "rows"


def test_a_member_that_stops_answering_is_named(rule):
    table = unlabelled()
    table.loc[:99, "b"] = None
    found = mcsx.monitor(rule, table)
    assert found.changed == ["b"]
    assert "b gives no answer in 10.0% of cases, against 0.0%" in found.findings()[0]


@pytest.mark.parametrize("n_members", [1, 2])
def test_too_few_members_leave_the_cause_unclear(n_members):
    errors = (0.1,) * n_members
    found = mcsx.monitor(rule_of(draw(errors=errors, seed=0)), unlabelled(errors=errors).assign(a="cat"))
    assert (found.alarm, found.cause, found.changed) == (True, "unclear", [])
    assert "cannot tell" in found.findings()[0]


def test_groups_cause_no_false_alarms_even_if_the_new_rows_lack_them():
    grouped = rule_of(draw(2000, seed=0, group_size=20), groups="patient")
    ungrouped = rule_of(draw(2000, seed=0, group_size=20), drop="patient")
    new = unlabelled(group_size=20)
    assert mcsx.monitor(ungrouped, new, drop="patient").alarm
    assert not mcsx.monitor(grouped, new, groups="patient").alarm
    without_groups = mcsx.monitor(grouped, new, drop="patient")
    assert not without_groups.alarm
    assert "--groups" in without_groups.notes[0]


def test_a_cascade_s_unasked_members_raise_no_alarm():
    cascade = rule_of(draw(2000, seed=0), {"name": "cascade", "stop_at": 0.97}, costs=dict.fromkeys("abcde", 2.0))
    table = unlabelled()
    is_asked = cascade.consulted(table)
    assert not is_asked.all()
    found = mcsx.monitor(cascade, table.where(is_asked))
    assert not found.alarm
    assert found.cost["new"] == pytest.approx(2 * is_asked.sum(axis=1).mean())
    table = unlabelled(errors=(0.4, 0.1, 0.1, 0.1, 0.1))
    assert mcsx.monitor(cascade, table).changed == ["a"]
    assert "call every member" in mcsx.monitor(cascade, table.where(cascade.consulted(table))).findings()[0]


def test_labels_show_a_fall_that_the_answers_hide(rule):
    table = draw()
    table.loc[::4, "class"] = "cat"
    true_accuracy = np.mean(rule.predict(table.drop(columns="class")) == table["class"])
    table.loc[200:, "class"] = None
    found = mcsx.monitor(rule, table)
    assert found.accuracy["low"] < true_accuracy < found.accuracy["high"] < 0.92
    assert "labelled rows show more errors" in found.findings()[0]


@pytest.mark.parametrize("guarantee", [MAX_ERROR, MIN_RECALL])
def test_labels_confirm_or_refute_a_guarantee(guarantee):
    guaranteed, table = rule_of(draw(2000, seed=0), guarantee=guarantee), draw()
    found = mcsx.monitor(guaranteed, table)
    assert (found.alarm, found.guarantee["status"]) == (False, "holds")
    assert found.deferred["new"] == np.mean(~guaranteed.accepts(table.drop(columns="class")))
    assert mcsx.monitor(guaranteed, table[:40]).guarantee["status"] == "unknown"
    table.loc[::5, "class"] = "dog"
    found = mcsx.monitor(guaranteed, table)
    assert (found.alarm, found.guarantee["status"]) == (True, "broken")


def test_labels_of_only_the_deferred_rows_are_not_a_sample():
    guaranteed, table = rule_of(draw(seed=0), guarantee=MAX_ERROR), draw()
    table.loc[guaranteed.accepts(table.drop(columns="class")), "class"] = None
    found = mcsx.monitor(guaranteed, table)
    assert (found.alarm, found.accuracy) == (False, {})
    assert "do not look like a random sample" in found.notes[0]


def test_only_a_new_model_that_helps_is_recommended():
    weak, table = rule_of(draw(errors=(0.3,) * 3, seed=0)), draw(400, errors=(0.3, 0.3, 0.3, 0.02, 0.66))
    verdicts = {record["model"]: record["verdict"] for record in mcsx.monitor(weak, table).new_models}
    assert verdicts == {"d": "shown", "e": "not shown"}
    assert "d is a new model" in mcsx.monitor(weak, table.drop(columns="class")).findings()[2]


def test_trends_show_when_a_change_began(rule):
    table = pd.concat([unlabelled(300), unlabelled(300, errors=(0.6, 0.1, 0.1, 0.1, 0.1))], ignore_index=True)
    table["day"] = np.repeat([f"2025-03-0{day}" for day in range(1, 7)], 100)
    trends = mcsx.monitor(rule, table, time="day").trends
    curve = {r["start"]: r["value"] for r in trends if (r["subject"], r["signal"]) == ("a", DISAGREEMENT.name)}
    assert [day for day, value in curve.items() if value > 0.4] == ["2025-03-04", "2025-03-05", "2025-03-06"]


def test_a_crowd_s_consensus_is_monitored_from_a_long_table():
    def long(errors, seed):
        lines = unlabelled(2000, errors, seed).reset_index(names="item").melt("item", None, "annotator", "answer")
        return lines.sample(frac=0.45, random_state=seed)

    crowd = mcsx.consensus(long((0.1,) * 7, 0)).recommendation
    usual = long((0.1,) * 7, 1)
    assert not mcsx.monitor(crowd, usual[usual.annotator != "g"]).alarm
    assert mcsx.monitor(crowd, long((0.4,) + (0.1,) * 6, 1)).changed == ["a"]


def test_a_crowd_s_rule_is_monitored_with_the_threshold_of_its_recall_guarantee():
    rows = unlabelled(600, (0.3,) * 7, 0).reset_index(names="item")
    lines = rows.melt("item", None, "annotator", "answer").sample(frac=0.45, random_state=0)
    rule = mcsx.consensus(lines).recommendation
    guarantee = Guarantee("min_recall", 0.9, 0.9, 0.001, rule.answer_rates, positive=1)
    found = mcsx.monitor(replace(rule, gains=np.array([0.001, 0.999, 0.001]), guarantee=guarantee), lines)
    assert max(check["new"] for check in found.checks if check["signal"].startswith("predicts")) > 0.9


def test_the_baseline_is_small_survives_saving_and_ignores_the_rows_order(rule):
    rule.save("rule.json")
    assert len(json.dumps(json.loads(Path("rule.json").read_text())["baseline"])) < 15_000
    assert mcsx.monitor("rule.json", unlabelled()).checks == mcsx.monitor(rule, unlabelled()).checks
    assert rule_of(draw(2000, seed=0)[::-1]).baseline.to_content() == rule.baseline.to_content()


def test_a_stored_baseline_still_reads_as_the_rows_that_it_was_made_from():
    found = mcsx.monitor(STORED, draw(300, errors=(0.1,) * 3, seed=0))
    assert [check["new"] for check in found.checks] == pytest.approx([check["baseline"] for check in found.checks])


def test_a_baseline_that_does_not_fit_its_rule_is_refused():
    content = json.loads(STORED.read_text())
    del content["checksum"]
    observations = content["baseline"]["observations"]
    observations["codes"] = observations["decisions"]
    Path("rule.json").write_text(json.dumps(content))
    with pytest.raises(mcsx.McsxError, match="'baseline' does not fit"):
        mcsx.Recommendation.load("rule.json")


def test_a_recommendation_without_a_baseline_is_explained(rule):
    with pytest.raises(mcsx.McsxError, match="has no baseline"):
        mcsx.monitor(replace(rule, baseline=None), unlabelled())


@pytest.mark.slow
def test_the_command_from_an_audit_to_labelled_rows(cli):
    draw(400, seed=0).to_csv("old.csv", index=False)
    cli("audit", "old.csv", "--out", "audit", "--folds", "2", "--no-tracking")
    new = draw(errors=(0.1, 0.5, 0.1, 0.1, 0.1))
    new.drop(columns="class").to_csv("new.csv", index=False)
    command = ("monitor", "audit", "new.csv", "--no-tracking")
    assert "Alarm: b has changed" in cli(*command, "--out", "day").out
    listed = pd.read_csv("day/to_label.csv")
    listed.assign(label=new["class"][listed.id].to_numpy()).to_csv("day/to_label.csv", index=False)
    assert "has been edited" in cli(*command, "--out", "day", status=2).err
    assert "holds an audit" in cli(*command, "--out", "audit", status=2).err
    assert "from 100 labelled rows" in cli(*command, "day/to_label.csv", "--fail-on-alarm", status=3).out
    unlabelled(seed=2).to_csv("new.csv", index=False)
    assert "written for other rows" in cli(*command, "day/to_label.csv", status=2).err
    assert "No alarm" in cli(*command, "--fail-on-alarm").out
