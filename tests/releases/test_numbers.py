"""One seed gives the numbers and decisions that it gave in each release. record.py says how they were recorded."""

import gzip
import json
from itertools import compress
from math import nan

import pandas as pd
import pytest
from releases.differences import DOUBLE_PRECISION, POOL_WEIGHTS, SINGLE_PRECISION, differences
from releases.record import COMMANDS, CURVES, FIRST_RUNS, OUTPUTS, as_value, curves_of, outputs_of

# Rows on which every member abstains were decided, and sometimes counted as right.
CORRECTED = ["stress/abstention"]


@pytest.fixture(scope="module")
def first_curves():
    curves = pd.read_csv(CURVES, dtype=str)
    return curves[~curves.metric.isin(CORRECTED)]


def columns_of(table):
    return {name: [as_value(cell) for cell in column] for name, column in table.fillna("").items()}


@pytest.mark.parametrize("name", FIRST_RUNS)
def test_each_generator_combiner_and_attack_gives_the_first_releases_curves(cli, first_curves, name):
    then, now = first_curves[first_curves.run == name], curves_of(name, cli)
    assert len(then) > 0
    assert differences(columns_of(then), columns_of(now[now.metric.isin(then.metric)])) == []


def drop_new_metrics(then, now):
    """Remove from a run's outputs the metrics that were added after the release, and their files."""
    for listed in ("headline", "files"):
        now["summary.json"][listed] = [
            name for name in now["summary.json"][listed] if name in then["summary.json"][listed]
        ]
    for file in ("curves.csv", "profiles.csv"):
        columns, released = now[file]["values"], set(then[file]["values"]["metric"])
        is_released = [metric in released for metric in columns["metric"]]
        now[file]["values"] = {name: list(compress(values, is_released)) for name, values in columns.items()}


def drop_new_plans(then, now):
    """Remove from a cascade's outputs the frontier's added row and columns, and check the corrected score by size."""
    pricing, table = now["audit.json"]["pricing"], now["frontier.csv"]
    is_released = [name != "recommended" for name in table["values"]["plan"]]
    pricing["frontier"] = list(compress(pricing["frontier"], is_released))
    table["values"] = {name: list(compress(values, is_released)) for name, values in table["values"].items()}
    table["columns"] = table["columns"][: len(then["frontier.csv"]["columns"])]
    # The score by size was that of an ensemble that ignores costs, and not that of the plan.
    audit, score = then["audit.json"], then["audit.json"]["scores"]["recommended"]
    audit["by_size"] = dict.fromkeys(audit["by_size"], score)
    audit["more_members"] = dict.fromkeys(audit["more_members"], 0.0)
    then["curves.csv"]["values"]["mean"] = [score]


def drop_new_review_cells(then, now):
    """Remove from a consensus's tables the added columns, and the less doubtful rows that disputed.csv now lists."""
    for file in ("members.csv", "pairs.csv", "disputed.csv", "to_label.csv"):
        now[file]["columns"] = now[file]["columns"][: len(then[file]["columns"])]
    n_disputed = len(then["disputed.csv"]["values"]["id"])
    now["disputed.csv"]["values"] = {name: cells[:n_disputed] for name, cells in now["disputed.csv"]["values"].items()}


def drop_remixed_numbers(then, now):
    """Check that what depends on a consensus's mixture, which has gained models, is close, and remove it.

    The labels and each released model's learned arrays stay, and must be the same.
    """

    def pop_numbers(files):
        labels, learned = files["labels.csv"]["values"], files["recommendation.json"]["learned"]
        # These follow from the order of nearly equal probabilities, or from labels drawn with those probabilities.
        del files["consensus.json"]["chosen"], files["to_label.csv"]["values"]["id"], files["pairs.csv"]["values"]
        del files["confusion.csv"]["values"]["rows"]
        return {
            "probabilities": {name: labels.pop(name) for name in list(labels) if name.startswith("probability")},
            "shares": {name: learned.pop(name) for name in list(learned) if name.endswith("share")},
            "members": files["members.csv"].pop("values"),
            "doubts": files["disputed.csv"]["values"].pop("probability_of_known"),
            "metrics": files["summary.json"].pop("metrics"),
            **{key: files["consensus.json"].pop(key) for key in ("trust", "held_out")},
        }

    assert differences(pop_numbers(then), pop_numbers(now), tolerance=0.1) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_writes_the_released_numbers_and_decisions(cli, name):
    then = json.loads(gzip.decompress((OUTPUTS / f"{name}.json.gz").read_bytes()))
    now, fits_pools = outputs_of(name, cli), name in ("audit", "cascade")
    if name in ("run", "stress"):
        drop_new_metrics(then, now)
    if name == "cascade":
        drop_new_plans(then, now)
    if name == "consensus":
        now["summary.json"]["files"].remove("rates.csv")
        drop_new_review_cells(then, now)
        drop_remixed_numbers(then, now)
    if fits_pools:
        learned = [files["recommendation.json"].pop("learned") for files in (then, now)]
        assert differences(*learned, POOL_WEIGHTS) == []
        # A column may be added after the released ones.
        del now["members.csv"]["columns"][len(then["members.csv"]["columns"]) :]
    assert differences(then, now, SINGLE_PRECISION if fits_pools else DOUBLE_PRECISION) == []


@pytest.mark.parametrize("now", [{}, {"a": [0.5]}, {"a": [0.500001, "x"]}, {"a": [0.5, "y"]}, {"a": [nan, "x"]}])
def test_each_kind_of_difference_is_noticed(now):
    assert len(differences({"a": [0.5, "x"]}, now)) == 1


def test_rounding_and_new_keys_make_no_difference():
    assert differences({"a": [0.5, nan]}, {"a": [0.5 + 1e-12, nan], "b": 1}) == []
