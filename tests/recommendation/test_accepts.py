"""A rule with a guarantee accepts only the rows that the guarantee covers, and is saved in its own format."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mcsx
from mcsx.components.registry import build
from mcsx.recommendation.guarantee import Guarantee

VOTE = mcsx.Recommendation(("a", "b", "c"), np.ones(3), np.array(["no", "yes"]), build(mcsx.Combiner, "vote"))
ROWS = {
    "a": ["yes", "yes", None, "no", None],
    "b": ["yes", "no", "no", "no", None],
    "c": ["yes", "no", "no", None, None],
}


def guaranteed(threshold, answer_rates=(1, 1, 0.8)):
    return replace(VOTE, guarantee=Guarantee("max_error", 0.02, 0.9, threshold, answer_rates))


def test_a_row_is_deferred_if_it_is_unsure_or_lacks_an_answer_that_was_never_missing():
    assert guaranteed(0.9).accepts(ROWS).tolist() == [True, False, False, True, False]
    assert not guaranteed(None).accepts(ROWS).any()
    assert VOTE.accepts(ROWS).tolist() == [True, True, True, True, False]


def test_a_row_gets_the_same_marks_alone_as_in_a_batch_with_many_gaps():
    rule = replace(guaranteed(0.9), answer_rates=np.array([1, 1, 0.8]))
    rows = {name: answers + [None if name == "c" else "no"] * 35 for name, answers in ROWS.items()}
    batch = mcsx.Predictions.from_labels(rows, None, classes=VOTE.classes)
    for mark in (rule.accepts, rule.degraded):
        assert mark(batch).tolist() == [mark(batch.take_rows([row]))[0] for row in range(batch.n_rows)]
    with pytest.warns(mcsx.McsxWarning, match="guarantee may not hold.*answers of c are missing"):
        assert rule.accepts(batch)[5:].all()


def test_a_label_for_a_deferred_row_comes_with_a_warning():
    rule, rows = guaranteed(0.9), np.array([["no", "no", "no"], ["no", "yes", "no"]])
    members = {name: lambda X, column=column: X[:, column] for column, name in enumerate("abc")}
    classifier = rule.to_classifier(members)
    for predict in (classifier.predict, lambda X: rule.predict(rule.ask(members, X))):
        with pytest.warns(mcsx.McsxWarning, match="only guesses"):
            assert predict(rows).tolist() == ["no", "no"]
    with warnings.catch_warnings(action="error"):
        classifier.predict(rows[:1])
        rule.predict(rule.ask(members, rows), warn_deferred=False)
        assert classifier.predict_frame(rows).deferred.tolist() == [False, True]


def test_apply_marks_the_degraded_rows_of_a_consensus_as_python_does(cli):
    answers = pd.DataFrame(np.random.default_rng(0).choice(["no", "yes"], (60, 3)), columns=list("abc"))
    rule = mcsx.consensus(answers).recommendation
    rule.save("rule.json")
    pd.DataFrame(ROWS)[:4].to_csv("new.csv", index=False)
    cli("apply", "rule.json", "new.csv", "--out", "labels.csv")
    assert pd.read_csv("labels.csv").degraded.tolist() == rule.degraded("new.csv").tolist() == [0, 0, 1, 1]


def test_a_rule_that_defers_every_row_says_so():
    assert repr(guaranteed(None)).endswith("max_error=0.02 was not met, so every row is deferred)")
    with pytest.warns(mcsx.McsxWarning, match="defers every row"):
        guaranteed(None).accepts(ROWS)


def test_only_a_rule_with_a_guarantee_is_saved_as_format_3():
    assert [json.loads(rule.to_json())["format"] for rule in (VOTE, guaranteed(0.9))] == [2, 3]
    guaranteed(0.9).save("rule.json")
    assert mcsx.Recommendation.load("rule.json").guarantee == guaranteed(0.9).guarantee


@pytest.mark.parametrize("change", [{"kind": "other"}, {"threshold": -1}, {"answer_rates": [1]}, None])
def test_a_damaged_guarantee_is_refused(change, tmp_path):
    content = json.loads(guaranteed(0.9).to_json())
    del content["checksum"]
    stored = content.pop("guarantee")
    (tmp_path / "rule.json").write_text(json.dumps(content | ({"guarantee": stored | change} if change else {})))
    with pytest.raises(mcsx.McsxError, match="damaged.*guarantee"):
        mcsx.Recommendation.load(tmp_path / "rule.json")
