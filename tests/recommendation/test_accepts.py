"""A rule with a guarantee accepts only the rows that the guarantee covers, and is saved in its own format."""

import json
from dataclasses import replace

import numpy as np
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


def test_the_gaps_of_a_member_that_answers_far_less_often_are_not_covered():
    rows = {"a": ["no"] * 40, "b": ["no"] * 40, "c": ["no"] * 5 + [None] * 35}
    assert guaranteed(0.9).accepts(rows).tolist() == [True] * 5 + [False] * 35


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
