"""Tests of what `mcsx apply` warns about, what it writes, and what it refuses to write over."""

import io
import shutil
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import long_table, panel

import mcsx

P = panel((0.85, 0.8, 0.8), rows=300)
IDS = [f"-v{row}x" for row in range(300)]
SIGNS = {"yes": "+", "no": "-"}
ANSWERS = P.to_frame().reset_index(drop=True).replace(SIGNS).assign(id=IDS)
TRUTH = [SIGNS[label] for label in P.y]


def audit(answers=ANSWERS, truth=TRUTH, combiner="learned_vote"):
    answers.to_csv("new.csv", index=False)
    answers.assign(y=truth).to_csv("old.csv", index=False)
    p = mcsx.read_predictions("old.csv")
    found = mcsx.audit(p, selectors="top_k", combiners=combiner, folds=2, out="out")
    assert len(found.recommendation.members) == 3
    return found.recommendation


@pytest.mark.parametrize("job", ["audit", "consensus"])
@pytest.mark.parametrize("n_blank", [300, 200])
def test_a_member_that_stopped_answering_is_named(cli, job, n_blank):
    rule = audit() if job == "audit" else mcsx.consensus(ANSWERS, out="out").recommendation
    new = ANSWERS.assign(m2=ANSWERS.m2.mask(ANSWERS.index < n_blank))
    new.to_csv("blank.csv", index=False)
    (warning,) = cli("apply", "out", "blank.csv", "--probabilities").err.splitlines()
    assert f"m2 on {n_blank} of 300" in warning
    assert "m1" not in warning
    with pytest.warns(mcsx.McsxWarning, match=f"m2 on {n_blank}"):
        rule.predict(new)


def test_an_older_recommendation_names_a_member_that_answers_nothing():
    with pytest.warns(mcsx.McsxWarning, match="m2 on 300"):
        replace(audit(), answer_rates=None).predict(ANSWERS.assign(m2=None))


def test_members_that_abstain_as_often_as_before_cause_no_warning():
    rule = mcsx.consensus(long_table(panel(rows=600, silent=0.5))).recommendation
    with warnings.catch_warnings(action="error"):
        for seed in range(20):
            rule.predict(panel(rows=4 + 10 * seed, seed=seed + 1, silent=0.5))


def test_a_warning_is_printed_once(cli, install):
    @dataclass
    class Worried(mcsx.Combiner):
        name = "worried"

        def support(self, p):
            # Python forgets which warnings it has shown when the filters change, as they do during many imports.
            with warnings.catch_warnings():
                mcsx.toolkit.warn("Check the members.")
            return mcsx.toolkit.tally(p, p.weights)

    install(Worried)
    mcsx.Recommendation(P.names, P.weights, np.array(["+", "-"]), Worried()).save("rule.json")
    ANSWERS.to_csv("new.csv", index=False)
    assert cli("apply", "rule.json", "new.csv", "--probabilities").err.count("Warning") == 1


def test_the_output_replaces_only_ordinary_files(cli):
    ANSWERS.to_csv("new.csv", index=False)
    mcsx.consensus("new.csv", out="out")
    Path("mine.csv").write_text("id,kind,label\n1,random,+\n")
    shutil.copy("out/recommendation.json", "copy.json")
    Path("link.csv").hardlink_to("new.csv")
    kept = ["out/recommendation.json", "out/to_label.csv", "out/labels.csv", "mine.csv", "copy.json", "link.csv"]
    for name in kept:
        before = Path(name).read_bytes()
        assert "overwrite" in cli("apply", "out", "new.csv", "--out", name, status=2).err
        assert Path(name).read_bytes() == before
    assert "folder" in cli("apply", "out", "new.csv", "--out", "out", status=2).err
    for _ in range(2):
        cli("apply", "out", "new.csv", "--out", "out/decided.csv")


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_submission_matches_its_sample_exactly(cli, delimiter):
    ids = ["'-guarded", "e\u0301", "spaced ", "007", *IDS[4:]]
    labels = audit(ANSWERS.assign(id=ids)).predict("new.csv")
    sample = pd.DataFrame({"@id": ids[::-1], "+/-": "+"})
    sample.to_csv("sample.csv", index=False, sep=delimiter)
    ended = cli("apply", "out", "new.csv", "--like", "sample.csv")
    assert ended.out == sample.assign(**{"+/-": labels[::-1]}).to_csv(index=False, sep=delimiter)
    assert set(labels) == {"+", "-"}
    assert not ended.err


@pytest.mark.parametrize(
    ("ids", "options"),
    [
        ({"id": [f"1.{row}" for row in range(300)]}, ()),
        ({"doc": np.repeat(IDS[:150], 2), "turn": [1, 2] * 150}, ("--id", "doc,turn")),
    ],
)
def test_a_submission_is_matched_by_ids_that_are_fractions_or_several_columns(cli, ids, options):
    labels = audit().predict("new.csv")
    ANSWERS.drop(columns="id").assign(**ids).to_csv("new.csv", index=False)
    expected = pd.DataFrame(ids).assign(y=labels)[::-1]
    expected.assign(y="+").to_csv("sample.csv", index=False)
    assert cli("apply", "out", "new.csv", "--like", "sample.csv", *options).out == expected.to_csv(index=False)


def test_a_submission_never_guesses_silently_which_row_an_id_means(cli):
    labels = audit().predict("new.csv")
    sample = pd.DataFrame({"id": np.repeat(IDS[:150], 2), "y": "+"})
    sample.to_csv("sample.csv", index=False)
    apply = ("apply", "out", "new.csv", "--like", "sample.csv")
    ANSWERS.assign(id=sample.id).to_csv("new.csv", index=False)
    assert cli(*apply).out == sample.assign(y=labels).to_csv(index=False)
    ANSWERS.assign(id=sample.id)[::-1].to_csv("new.csv", index=False)
    assert IDS[0] in cli(*apply, status=2).err
    ANSWERS.drop(columns="id").to_csv("new.csv", index=False)
    assert "position" in cli(*apply).err


def test_a_formula_is_guarded_in_predictions_and_pointed_out_in_a_submission(cli):
    audit(ANSWERS.replace({"+": "=1+1"}), [label.replace("+", "=1+1") for label in TRUTH])
    assert set(pd.read_csv(io.StringIO(cli("apply", "out", "new.csv").out)).prediction) == {"'=1+1", "'-"}
    pd.DataFrame({"id": IDS, "y": "-"}).to_csv("sample.csv", index=False)
    assert "=1+1" in cli("apply", "out", "new.csv", "--like", "sample.csv").err


def test_the_labels_of_a_consensus_join_back_to_its_answers():
    ids = ["'tis", "''", "'", "=a", "@b", "'-1'", *IDS[6:]]
    ANSWERS.assign(id=ids).to_csv("new.csv", index=False)
    consensus = mcsx.consensus("new.csv", out="out")
    pd.read_csv("out/labels.csv")[["id", "label"]][::-1].to_csv("truth.csv", index=False)
    p = mcsx.read_predictions(["new.csv", "truth.csv"], target="label")
    assert p.classes.tolist() == ["+", "-"]
    assert dict(zip(p.ids, p.y, strict=True)) == dict(zip(consensus.ids, consensus.labels, strict=True))
