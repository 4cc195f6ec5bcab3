"""Tests that a damaged recommendation is refused, and that one that was only saved again is not."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, labelled

import mcsx
from mcsx import McsxError, Recommendation
from mcsx.recommendation.api import decoded_state, encoded_state

FORMATS = ROOT / "tests" / "formats"
RELEASED = sorted([*FORMATS.glob("*/combiners/*.json"), *FORMATS.rglob("recommendation.json")])
# This file loads only with its plugin, which tests/releases/test_formats.py installs.
RELEASED.remove(FORMATS / "2" / "consensus_with_plugin" / "recommendation.json")
each_released_file = pytest.mark.parametrize("path", RELEASED, ids=lambda path: "-".join(path.parts[-3:]))
P = labelled(members=3)


def rule_of(combiner, p=P):
    return Recommendation(p.names, p.weights, p.classes, mcsx.toolkit.build(mcsx.Combiner, combiner).fitted(p))


def load(content):
    Path("rule.json").write_text(json.dumps(content))
    return Recommendation.load("rule.json")


def without_checksum(rule):
    return {key: value for key, value in json.loads(rule.to_json()).items() if key != "checksum"}


def test_no_flipped_bit_changes_the_predictions_unnoticed():
    rule = rule_of("learned_vote")
    saved = rule.to_json().encode()
    for position in range(len(saved)):
        damaged = bytearray(saved)
        damaged[position] ^= 1 << position % 8
        Path("rule.json").write_bytes(damaged)
        try:
            loaded = Recommendation.load("rule.json")
        except McsxError as error:
            assert "plugin" not in str(error)
        else:
            assert loaded.to_json() == rule.to_json()


@each_released_file
def test_saving_again_in_another_style_keeps_the_checksum_valid(path):
    text = Recommendation.load(path).to_json()
    as_javascript = json.loads(text, parse_float=lambda number: json.loads(number.removesuffix(".0")))
    restyled = json.dumps(as_javascript, indent="\t", sort_keys=True).replace("\n", "\r\n")
    Path("rule.json").write_bytes(restyled.encode("utf-8-sig"))
    assert json.loads(Recommendation.load("rule.json").to_json()) == json.loads(text)


@each_released_file
def test_a_member_that_is_removed_or_repeated_in_a_file_without_a_checksum_is_noticed(path):
    content = json.loads(path.read_text())
    content.pop("checksum", None)
    first, _, *rest = content["members"]
    with pytest.raises(McsxError, match=f"'{first}'.* twice"):
        load(content | {"members": [first, first, *rest]})
    # This combiner is fitted to the members' mean, so nothing that it learns depends on their number.
    if path.stem != "calibrated":
        with pytest.raises(McsxError, match="damaged"):
            load(content | {"members": content["members"][1:], "weights": content["weights"][1:]})


@each_released_file
@pytest.mark.parametrize("number", [np.nan, 1e300])
def test_an_impossible_number_in_any_learned_array_is_noticed(path, number):
    content, combiner = json.loads(path.read_text()), Recommendation.load(path).combiner
    content.pop("checksum", None)
    for name, value in decoded_state(content["learned"]).items():
        if (array := np.array(value)).dtype.kind == "f":
            array.flat[0] = number
            combiner.get_state = lambda name=name, array=array: {name: array}
            with pytest.raises(McsxError, match="damaged"):
                load(content | {"learned": content["learned"] | encoded_state(combiner)})


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ({"gains": [1, 2]}, "gains"),
        ({"weights": [1]}, "weights"),
        ({"weights": [1, None, 1]}, "weights"),
        ({"classes": [0, 1, 1]}, "classes"),
        ({"classes": [8, 1, 2]}, "classes"),
        ({"soft": "no"}, "soft"),
        ({"learned": {"weights": "k05VTVBZ"}}, "weights"),
        ({"combiner": {"name": "learned_vote", "tiez": "first"}}, "tiez"),
    ],
)
def test_a_bad_value_is_named_and_no_plugin_is_blamed(edit, named):
    with pytest.raises(McsxError, match=f"damaged.*{named}") as raised:
        load(without_checksum(rule_of("learned_vote")) | edit)
    assert "plugin" not in str(raised.value)


def test_a_missing_combiner_asks_for_its_plugin():
    with pytest.raises(McsxError, match=r"'gone'.*plugin"):
        load(without_checksum(rule_of("vote")) | {"combiner": {"name": "gone"}})


def test_a_member_can_be_renamed_once_the_checksum_is_removed():
    rule, renamed = rule_of("learned_vote"), {"members": ["x", "y", "z"]}
    with pytest.raises(McsxError, match="checksum"):
        load(json.loads(rule.to_json()) | renamed)
    assert load(without_checksum(rule) | renamed).members == ("x", "y", "z")


def test_nan_is_accepted_where_it_was_learned(install):
    @dataclass
    class Gappy(mcsx.Combiner):
        name = "gappy"
        needs = ("training",)

        def fit(self, p):
            self.weights = np.array([np.nan, 1])

    install(Gappy)
    assert np.isnan(load(without_checksum(rule_of("gappy"))).combiner.weights[0])
    confidences = np.random.default_rng(0).random(P.codes.shape) * [1, np.nan, 1]
    rule = rule_of("confidence_pool", replace(P, confidences=confidences))
    assert np.isnan(load(without_checksum(rule)).combiner.knots[1]).all()
