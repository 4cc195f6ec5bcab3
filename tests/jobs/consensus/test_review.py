"""Tests of what a consensus says about its members and the given labels, on planted answers and on noise."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import knowing, panel

import mcsx
from mcsx import Predictions


def near_chance(consensus):
    return {member["member"] for member in consensus.members if member["near_chance"]}


@pytest.mark.parametrize(("n_known", "score"), [(0, "agreement"), (5, "agreement"), (100, "accuracy")])
def test_guessers_are_named_and_scores_are_called_what_they_are(n_known, score):
    p = panel([0.85] * 6 + [0.5, 0.2], rows=600)
    consensus = mcsx.consensus(knowing(p, range(n_known)))
    assert near_chance(consensus) == set(p.names[6:])
    (sentence,) = (text for text in consensus.findings() if "below chance" in text)
    assert all(fact in sentence for fact in (score, *p.names[6:]))
    assert (f"{100 - n_known} random rows" in consensus.findings()[0]) == (score == "agreement")


def test_a_member_that_always_gives_the_common_class_is_near_chance_but_a_rule_for_one_class_is_not():
    rng = np.random.default_rng(0)
    y = (rng.random(1000) < 0.1).astype(int)
    answers = {f"good{index}": np.where(rng.random(1000) < 0.97, y, 1 - y) for index in range(5)}
    answers |= {"lazy": np.zeros(1000, int), "rule": np.where(y, 1, None), "unlucky": [1 - y[0], *[None] * 999]}
    consensus = mcsx.consensus(Predictions.from_labels(answers, y))
    assert near_chance(consensus) == {"lazy"}
    assert [member["chance"] for member in consensus.members[5:7]] == pytest.approx([1 - y.mean(), y.mean()])


@pytest.mark.parametrize("n_known", [0, 100])
def test_in_noise_every_member_is_near_chance_and_no_pair_is_clear(n_known):
    p = panel([0.5] * 12, rows=600)
    consensus = mcsx.consensus(knowing(p, range(n_known)))
    assert near_chance(consensus) == set(p.names)
    assert "(correlation" not in repr(consensus)


def test_in_a_good_sparse_crowd_nobody_is_named_for_a_few_rows():
    consensus = mcsx.consensus(knowing(panel([0.8] * 60, rows=1000, silent=0.85), []))
    assert not near_chance(consensus)
    assert consensus.pairs[0]["error_correlation"] > 0.5
    assert not any(pair["clear"] for pair in consensus.pairs)
    assert "(correlation" not in repr(consensus)


def test_wrong_labels_lead_the_disputed_list_even_when_there_are_many():
    p = panel([0.85] * 9, rows=600)
    truth = knowing(p, range(200)).truth.copy()
    truth[:24] = 1 - truth[:24]
    consensus = mcsx.consensus(replace(p, truth=truth))
    listed = [row["id"] for row in consensus.disputed]
    assert len(set(listed[:24]) & set(p.ids[:24])) >= 22
    assert np.all(np.diff([row["probability_of_known"] for row in consensus.disputed]) >= 0)
    assert "weak evidence" not in repr(consensus)


def test_the_weakest_of_many_members_is_named_even_if_it_is_above_chance():
    p = panel([0.9] * 11 + [0.72], rows=600)
    (sentence,) = (text for text in mcsx.consensus(knowing(p, range(100))).findings() if "near chance" in text)
    assert f"be {p.names[-1]} (" in sentence


def test_a_good_member_is_not_near_chance_for_bad_luck_on_a_few_labelled_rows():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    answers = {f"m{index}": np.where(rng.random(600) < 0.7, y, 1 - y).astype(object) for index in range(40)}
    for column in answers.values():
        column[rng.random(600) < 0.85] = None
    consensus = mcsx.consensus(knowing(Predictions.from_labels(answers, y), range(60)))
    assert all(member["high"] < 0.76 for member in consensus.members if member["near_chance"])


@pytest.mark.parametrize("copies", [0, 6])
def test_members_are_said_to_share_mistakes_only_if_they_do(copies):
    consensus = mcsx.consensus(knowing(panel([0.8] * 5, rows=600, copies=copies), range(200)))
    assert ("same mistakes" in repr(consensus)) == bool(copies)


def test_the_advice_names_random_rows_only_if_there_are_some_to_label():
    p = panel([0.8] * 5, rows=300)
    assert "the random rows" not in mcsx.consensus(knowing(p, range(150)))._page().files()["report.html"]
    few_left = mcsx.consensus(knowing(p, range(295)), chosen="all")
    assert "ten percentage points" not in repr(few_left)


def test_the_printed_apply_command_reads_the_file_as_the_consensus_did(cli):
    p = panel([0.8] * 4, rows=60)
    p.to_frame()[list(p.names)].to_csv("answers.csv", header=False, index=False)
    cli("consensus", "answers.csv", "--header", "false", "--out", "out", "--no-tracking")
    (command,) = re.findall("<pre>(mcsx apply .*)</pre>", Path("out/report.html").read_text("utf-8"))
    cli(*shlex.split(command)[1:])
    assert pd.read_csv("out/decided.csv").prediction.tolist() == pd.read_csv("out/labels.csv").label.tolist()


@pytest.mark.parametrize("answer_files", [["answers.csv"], ["ana.csv", "ben.csv", "cho.csv"]])
def test_the_printed_apply_command_runs_when_the_true_labels_have_their_own_file(cli, answer_files):
    p = panel([0.8] * 3, rows=120)
    answers = pd.DataFrame(p.labels, columns=["ana", "ben", "cho"])
    answers.to_csv("answers.csv", index_label="id")
    for name in answers:
        answers[name].rename("prediction").to_csv(f"{name}.csv", index_label="id")
    pd.DataFrame({"gold": p.y[:40]}).to_csv("gold.csv", index_label="id")
    cli("consensus", *answer_files, "gold.csv", "--out", "out", "--no-tracking")
    (command,) = re.findall("<pre>(mcsx apply .*)</pre>", Path("out/report.html").read_text("utf-8"))
    cli(*shlex.split(command)[1:])
    assert pd.read_csv("out/decided.csv").prediction[40:].tolist() == pd.read_csv("out/labels.csv").label[40:].tolist()
