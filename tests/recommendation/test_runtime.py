"""Tests of calling members that are slow, asynchronous, down, or wrong on a few rows."""

import asyncio
import json
import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import mcsx
from mcsx import McsxError, Predictions, Recommendation
from mcsx.recommendation.guarantee import Guarantee
from mcsx.toolkit import ABSTAIN, build, overruled

pytestmark = pytest.mark.filterwarnings("ignore::mcsx.McsxWarning")
QUICK = {"folds": 2, "selectors": "stepwise", "combiners": "blend"}
RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=1200)
STRENGTHS = {"a": 0.8, "b": 1.0, "c": 1.3, "d": 1.2}
SCORES = {name: strength * (2 * Y - 1) + RNG.normal(size=len(Y)) for name, strength in STRENGTHS.items()}
SOFT = Predictions.from_probabilities({name: expit(2 * score) for name, score in SCORES.items()}, Y)
HARD = replace(SOFT, probabilities=None, confidences=SOFT.probabilities.max(axis=2))
TRAIN, NEW = np.arange(600), np.arange(600, 1200)


@pytest.fixture(scope="module")
def ensemble():
    return mcsx.audit(SOFT.take_rows(TRAIN), keep=3, objective="log_loss", **QUICK).recommendation


@pytest.fixture(scope="module")
def cascade():
    costs = {"a": 1, "b": 100, "c": 10, "d": 100}
    rule = mcsx.audit(HARD.take_rows(TRAIN), costs=costs, budget=6, keep=2, folds=2).recommendation
    assert rule.members == ("a", "c")
    return rule


@pytest.fixture(params=["ensemble", "cascade"])
def rule(request):
    return request.getfixturevalue(request.param)


def services(rule):
    """Return a function for each member. It takes row numbers, and returns lists, as JSON would give them."""

    def service(member):
        if rule.soft:
            return lambda rows: SOFT.probabilities[rows, member].tolist()
        return lambda rows: [[int(HARD.codes[row, member]), float(HARD.confidences[row, member])] for row in rows]

    return {name: service(member) for member, name in enumerate(SOFT.names)}


def refused(rows):
    raise ConnectionError("refused")


def without(p, *names):
    return overruled(p, np.broadcast_to(np.isin(p.names, names), p.codes.shape), ABSTAIN)


def vote(classes=(0, 1), **fields):
    return Recommendation(("a",), np.ones(1), np.array(classes), build(mcsx.Combiner, "vote"), **fields)


def test_sync_and_async_calls_agree_with_the_stored_answers(rule):
    def asynchronous(function):
        async def call(rows):
            await asyncio.sleep(0)
            return function(rows)

        return call

    members = services(rule)
    expected = rule.predict_proba((SOFT if rule.soft else HARD).take_rows(NEW))
    mixed = members | {"a": asynchronous(members["a"]), "c": lambda rows: asynchronous(members["c"])(rows)}
    for answers in (rule.ask(members, NEW), asyncio.run(rule.ask_async(mixed, NEW))):
        np.testing.assert_allclose(rule.predict_proba(answers), expected, atol=1e-6)
        assert answers.names == rule.members
        assert not rule.degraded(answers).any()


@pytest.mark.parametrize("place", [0, -1])
def test_an_async_member_in_a_plain_call_is_an_error_wherever_it_stands(rule, place):
    async def member(rows):
        return [0] * len(rows)

    for given in (member, lambda rows: member(rows)):
        with pytest.raises(McsxError, match=f"'{rule.members[place]}'.*ask_async"):
            rule.ask(services(rule) | {rule.members[place]: given}, NEW)


def test_members_that_are_always_needed_are_called_at_the_same_time(ensemble, cascade):
    never_stops = build(mcsx.Combiner, "cascade")
    never_stops.set_state(cascade.combiner.get_state() | {"thresholds": np.array([2.0])})
    for rule in (ensemble, replace(cascade, combiner=never_stops)):
        all_started = threading.Barrier(len(rule.members), timeout=30)

        def waiting(function, barrier=all_started):
            return lambda rows: (barrier.wait(), function(rows))[1]

        members = {name: waiting(function) for name, function in services(rule).items()}
        assert asyncio.run(rule.ask_async(members, NEW)).answered.all()


@pytest.mark.parametrize("blocks", [False, True])
def test_a_member_that_times_out_is_down(rule, blocks):
    released, name = threading.Event(), rule.members[0]

    async def hangs(rows):
        await asyncio.Event().wait()

    members = services(rule) | {name: (lambda rows: released.wait(60)) if blocks else hangs}
    with pytest.warns(mcsx.McsxWarning, match=f"'{name}' failed on 600 rows.*0.01 s"):
        answers = asyncio.run(rule.ask_async(members, NEW, timeout={name: 0.01}))
    released.set()
    assert rule.degraded(answers).all()
    assert np.array_equal(rule.predict(answers), rule.predict(rule.ask(members | {name: refused}, NEW)))


@pytest.mark.parametrize(("timeout", "named"), [(0, "positive"), ("2", "positive"), ({"z": 1}, "'z'")])
def test_a_wrong_timeout_is_refused(ensemble, timeout, named):
    with pytest.raises(McsxError, match=named):
        asyncio.run(ensemble.ask_async(services(ensemble), NEW, timeout=timeout))


@pytest.mark.parametrize("place", [0, -1])
@pytest.mark.parametrize("bad", [None, np.nan, "error", {"error": 429}, [0.3], [0.7, 0.7], [1, "high"], ValueError])
def test_a_bad_row_changes_no_other_row(rule, place, bad):
    members, name = services(rule), rule.members[place]
    healthy = rule.ask(members, NEW[:100])
    is_bad = healthy.answered[:, place] & (np.arange(100) % 7 == 3)
    bad_rows = set(NEW[:100][is_bad])

    def flaky(rows):
        if bad is ValueError and bad_rows & set(rows):
            raise ValueError("too long")
        return [bad if row in bad_rows else answer for row, answer in zip(rows, members[name](rows), strict=True)]

    answers = rule.ask(members | {name: flaky}, NEW[:100])
    assert bad_rows
    assert np.array_equal(rule.degraded(answers), is_bad)
    probabilities = rule.predict_proba(answers)
    np.testing.assert_allclose(probabilities[~is_bad], rule.predict_proba(healthy)[~is_bad])
    down = rule.predict_proba(rule.ask(members | {name: refused}, NEW[:100]))
    np.testing.assert_allclose(probabilities[is_bad], down[is_bad])


@pytest.mark.parametrize(("error", "n_calls"), [(ConnectionError, 1), (ValueError, 9)])
def test_a_member_that_is_down_is_not_called_for_every_row(ensemble, error, n_calls):
    calls = []

    def down(rows):
        calls.append(rows)
        raise error("down")

    ensemble.ask(services(ensemble) | {ensemble.members[0]: down}, NEW)
    assert len(calls) == n_calls


@pytest.mark.parametrize("soft", [True, False])
def test_a_classifier_calls_each_model_once_and_a_missing_feature_affects_one_row(soft):
    calls = Counter()

    class Counted(LogisticRegression):
        def decision_function(self, X):
            calls[id(self)] += 1
            return super().decision_function(X)

    X = pd.DataFrame(SCORES)
    models = {"ab": Counted().fit(X[["a", "b"]], Y), "cd": Counted().fit(X[["c", "d"]], Y)}
    p = Predictions.from_estimator(models, X, Y)
    rule = mcsx.audit(p if soft else replace(p, probabilities=None), objective="log_loss", **QUICK).recommendation
    classifier = rule.to_classifier(models)
    calls.clear()
    healthy = classifier.predict_proba(X)
    assert list(calls.values()) == [1, 1]
    X.loc[5, "a"] = np.nan
    X.loc[9, ["a", "c"]] = np.nan
    assert np.flatnonzero((classifier.predict_proba(X) != healthy).any(axis=1)).tolist() == [5, 9]
    assert [label is None for label in classifier.predict(X)[[5, 9]]] == [False, True]


@pytest.mark.parametrize(
    ("output", "gives_confidences", "labels", "confidence"),
    [
        ([[0, 0.99]], ("a",), [0], 0.99),
        ([[0, 0.99]], None, [0], 0.99),
        ([(0, 0.99)], (), [0], 0.99),
        ([(0, 1.0)], (), [0], 1),
        ([[0, 1.0]], ("a",), [0], 1),
        ([[1, 0]], ("a",), [1], 0),
        ([["1", 0.6], None], ("a",), [1, None], 0.6),
        ([[0.0, 1.0]], (), [1], 1),
        ([[0.2, 0.8]], ("a",), [1], 0.8),
        ([[0, 1], [0.2, 0.8]], ("a",), [1, 1], 1),
        (np.array([[0.0, 1.0]]), ("a",), [1], 1),
        (np.array([[0, 1.0], [1, 0.7]]), ("a",), [0, 1], 1),
        (([0, 1], [0.9, None]), ("a",), [0, 1], 0.9),
    ],
)
def test_output_is_read_as_the_audit_saw_it(output, gives_confidences, labels, confidence):
    answers = vote(gives_confidences=gives_confidences).ask({"a": lambda rows: output}, labels)
    assert answers.labels[:, 0].tolist() == labels
    assert answers.confidences[0, 0] == pytest.approx(confidence)


@pytest.mark.parametrize(
    ("output", "gives_confidences"),
    [([[0, 1.0]], None), ([[0, 1]], ()), ([[0.0, 1.0]], ("a",)), (np.array([[0, 0.99]]), ("a",))],
)
def test_output_with_two_readings_is_an_error(output, gives_confidences):
    with pytest.raises(McsxError, match=r"'a'.*could be a label with its confidence"):
        vote(gives_confidences=gives_confidences).ask({"a": lambda rows: output}, [0])


def test_a_rule_for_probabilities_reads_no_label_as_one():
    rule = vote(soft=True)
    assert rule.predict(rule.ask({"a": lambda rows: [[0, 1], [0.9, 0.1], None]}, range(3))).tolist() == [1, 0, None]
    assert rule.predict(rule.ask({"a": lambda rows: [0.2, 1, None]}, range(3))).tolist() == [0, 1, None]
    for output in ([[0, 0.99]], [(0, 1.0)], [1]):
        answers = replace(rule, members=("a", "b"), weights=np.ones(2)).ask(
            {"a": lambda rows, output=output: output, "b": lambda rows: [0.2]}, [0]
        )
        assert answers.failed.tolist() == [[True, False]]


def test_a_label_is_read_alike_alone_and_in_a_batch():
    rule = vote(("no", "yes"))
    assert rule.ask({"a": list}, [0, 1]).labels[:, 0].tolist() == ["no", "yes"]
    assert rule.ask({"a": list}, [1]).labels[:, 0].tolist() == ["yes"]


def test_a_saved_fallback_is_a_refit_without_the_member(ensemble):
    ensemble.save("rule.json")
    saved, new = Recommendation.load("rule.json"), SOFT.take_rows(NEW)
    for name in saved.members:
        rest = [other for other in saved.members if other != name]
        refit = build(mcsx.Combiner, "blend").fitted(SOFT.take_rows(TRAIN).aligned(rest, SOFT.classes))
        expected = refit.probabilities(new.aligned(rest, SOFT.classes))
        np.testing.assert_allclose(saved.predict_proba(without(new, name)), expected, atol=1e-6)


def test_two_members_down_lose_less_than_with_no_fallback(ensemble):
    new = without(SOFT.take_rows(NEW), *ensemble.members[:2])
    losses = [log_loss(new.y, rule.predict_proba(new)) for rule in (ensemble, replace(ensemble, fallbacks=None))]
    assert losses[0] < losses[1]


def test_a_cascade_calls_its_standby_only_on_the_rows_that_lack_an_answer(cascade):
    members, standby = services(cascade), cascade.fallbacks.standby
    goes_on = cascade.ask(members, NEW).answered[:, 1]
    answers = cascade.ask(members | {"c": refused}, NEW)
    assert answers.names == ("a", "c", standby)
    assert np.array_equal(answers.answered[:, 2], goes_on)
    assert np.array_equal(cascade.consulted(answers)[:, 2], goes_on)
    assert np.array_equal(cascade.degraded(answers), goes_on)
    no_standby = cascade.ask({"a": members["a"], "c": refused}, NEW)
    assert np.mean(cascade.predict(answers) == Y[NEW]) > np.mean(cascade.predict(no_standby) == Y[NEW]) + 0.03
    assert cascade.ask(members | {"a": refused}, NEW).names == ("a", "c")
    assert None not in cascade.predict(cascade.ask(members | {"a": refused, "c": refused}, NEW))


def test_a_single_member_has_a_standby():
    rule = mcsx.audit(HARD.take_rows(TRAIN), keep=1, **QUICK).recommendation
    assert {*rule.members, rule.fallbacks.standby} == {"c", "d"}
    assert np.mean(rule.predict(rule.ask(services(rule) | {rule.members[0]: refused}, NEW)) == Y[NEW]) > 0.85
    assert set(rule.predict(rule.ask({rule.members[0]: refused}, NEW))) == {None}


def test_no_answer_gives_no_probabilities(rule):
    for saved in (rule, replace(rule, fallbacks=None, answer_rates=None, gives_confidences=None)):
        answers = saved.ask(dict.fromkeys(SOFT.names, refused), NEW[:3])
        assert np.isnan(saved.predict_proba(answers)).all()
        assert saved.predict(answers).tolist() == [None] * 3
        assert saved.degraded(answers).all()


def test_apply_marks_the_degraded_rows(cli):
    replace(vote(answer_rates=np.ones(2)), members=("a", "b"), weights=np.ones(2)).save("rule.json")
    pd.DataFrame({"id": ["x", "y", "z"], "a": [0, 1, None], "b": [0, None, None]}).to_csv("new.csv", index=False)
    lines = cli("apply", "rule.json", "new.csv", "--probabilities").out.split()
    assert lines[0] == "id,prediction,degraded,probability:0,probability:1"
    assert lines[1:] == ["x,0,0,1.0,0.0", "y,1,1,0.0,1.0", "z,,1,,"]


def test_a_guarantee_covers_a_usual_abstention_but_not_a_failure(ensemble):
    rates = (0.9,) * len(ensemble.members)
    rule = replace(ensemble, guarantee=Guarantee("max_error", 0.1, 0.9, 0.0, rates))
    members = services(rule) | {rule.members[0]: lambda rows: [[0.5, 0.5], None, "error"]}
    answers = rule.ask(members, NEW[:3])
    assert rule.degraded(answers).tolist() == [False, False, True]
    assert rule.accepts(answers).tolist() == [True, True, False]


@pytest.mark.parametrize("damage", [lambda rules: rules[1:], lambda rules: [{**rules[0], "learned": {}}, *rules[1:]]])
def test_a_damaged_fallback_is_refused(rule, damage, tmp_path):
    content = json.loads(rule.to_json())
    del content["checksum"]
    path = tmp_path / "rule.json"
    path.write_text(json.dumps(content))
    assert Recommendation.load(path).fallbacks.standby == rule.fallbacks.standby
    path.write_text(json.dumps(content | {"fallbacks": damage(content["fallbacks"])}))
    with pytest.raises(McsxError, match="damaged"):
        Recommendation.load(path)
