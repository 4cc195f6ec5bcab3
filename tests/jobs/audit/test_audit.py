import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import Faulty, labelled, query, shared, soft

import mcsx
from mcsx import McsxError, Predictions, Recommendation
from mcsx.components.registry import build, registry

QUICK = {"selectors": ["top_k", "cmim"], "combiners": ["vote", "log_odds"]}


def independent(rows=1500, accuracies=(0.75, 0.72, 0.7, 0.7, 0.68, 0.4, 0.34)):
    """Return the labels of members with independent errors and the given accuracies, and the true labels."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=rows)
    wrong = (y[:, None] + rng.integers(1, 3, (rows, len(accuracies)))) % 3
    return np.where(rng.random(wrong.shape) < accuracies, y[:, None], wrong), y


def test_good_independent_members_are_kept_and_beat_the_best_one():
    audit = mcsx.audit(Predictions.from_labels(*independent(600)), keep=5, folds=3)
    assert sorted(audit.selected) == ["m1", "m2", "m3", "m4", "m5"]
    assert audit.use_ensemble
    assert audit.gain["mean"] == pytest.approx(audit.held_out["recommended"] - audit.held_out["best_single"])
    assert audit.by_size[5] == audit.held_out["recommended"] > 0.85
    assert set(audit.reasons) == {"m6", "m7"}
    assert audit.recommendation.members == tuple(audit.selected)


def test_random_members_give_no_ensemble_and_no_gain():
    rng = np.random.default_rng(0)
    p = Predictions.from_labels(rng.integers(2, size=(500, 50)), rng.integers(2, size=500))
    audit = mcsx.audit(p, selectors=["top_k", "jmi", "caruana"], combiners=["vote", "bks", "learned_vote"])
    assert audit.information.bits < 0.03
    assert not audit.use_ensemble
    assert audit.held_out["recommended"] < 0.56
    assert audit.held_out["best_single"] < 0.56
    assert f"{audit.best_single} alone" in audit.findings()[0]
    assert len(audit.recommendation.members) == 1


@pytest.mark.parametrize("selector", ["top_k", "mrmr", "jmi", "cmim", "eq8", "greedy", "caruana"])
def test_copies_of_the_best_are_named_and_one_at_most_is_kept(selector):
    labels, y = independent(300)
    audit = mcsx.audit(
        Predictions.from_labels(labels[:, [0, 1, 0, 2, 0, 3, 0, 4, 5]], y),
        selectors=selector,
        combiners="vote",
        folds=2,
    )
    assert audit.duplicates == [["m1", "m3", "m5", "m7"]]
    assert len(set(audit.selected)) == 5
    assert len(set(audit.selected) & set(audit.duplicates[0])) == 1
    assert re.search("duplicate.* m1$", audit.reasons["m7"])


def test_groups_stop_a_combiner_from_being_scored_on_what_it_memorised():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 15)
    p = Predictions.from_labels(rng.integers(4, size=(40, 6))[groups], rng.integers(4, size=40)[groups])
    options = {"selectors": "top_k", "combiners": "bks"}
    assert mcsx.audit(p, **options).use_ensemble
    assert not mcsx.audit(replace(p, groups=groups), **options).use_ensemble


def test_the_objective_decides_what_is_best():
    rng = np.random.default_rng(0)
    y = (rng.random(1500) < 0.06).astype(int)
    labels = np.column_stack([0 * y, np.where(rng.random((1500, 5)) < 0.75, y[:, None], 1 - y[:, None])])
    p = Predictions.from_labels(labels, y)
    assert mcsx.audit(p, **QUICK).scores["best_single"] == pytest.approx(np.mean(y == 0))
    balanced = mcsx.audit(p, objective="balanced_accuracy", **QUICK)
    assert "m1" not in [balanced.best_single, *balanced.selected]
    assert balanced.scores["recommended"] > 0.85
    by_loss = mcsx.audit(soft(400), objective="log_loss", selectors="top_k", combiners=["sum", "stacking"])
    assert by_loss.combiner == "stacking"
    assert by_loss.gain["mean"] == pytest.approx(by_loss.scores["best_single"] - by_loss.scores["recommended"])


def test_a_faulty_plugin_is_left_out_with_a_note(install):
    install(Faulty)
    assert "'faulty'" in mcsx.audit(labelled(100), 2, selectors="top_k", folds=2).notes[0]


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        (labelled(10), {}, "30 rows.*10"),
        (labelled(members=1), {}, "two members.*m1"),
        (labelled(), {"keep": 0}, "at least 1"),
        (labelled(), {"objective": "f1"}, "macro_f1"),
        (labelled(), {"objective": "acuracy"}, "Did you mean 'accuracy'"),
        (labelled(), {"objective": "cost"}, "--cost-matrix"),
        (labelled(folds=np.zeros(200)), {}, "the same fold"),
        (labelled(), {"combiners": "sum"}, "needs probabilities"),
        (labelled(groups=np.arange(200) % 2), {}, "2 groups"),
    ],
)
def test_an_impossible_audit_is_refused(p, options, message):
    with pytest.raises(McsxError, match=message):
        mcsx.audit(p, **options)


@pytest.mark.parametrize("name", registry().classes(mcsx.Combiner))
def test_every_combiner_predicts_the_same_after_saving_and_loading(name):
    p = soft(features=np.random.default_rng(0).random((200, 2)), slices=np.arange(200) % 2)
    p = replace(p, in_bag=np.random.default_rng(0).random((200, 5)) < 0.6)
    saved = Recommendation(p.names, p.weights, p.classes, build(mcsx.Combiner, name).fitted(p))
    saved.save("kept.json")
    np.testing.assert_array_equal(
        Recommendation.load("kept.json").predict_proba(p.take_members([4, 2, 3, 0, 1])), saved.predict_proba(p)
    )


def test_a_recommendation_matches_members_by_name_and_classes_by_label():
    p = labelled(classes=3)
    kept = Recommendation(("m2", "m1"), np.array([2.0, 1]), p.classes, build(mcsx.Combiner, "vote"))
    assert kept.predict(pd.DataFrame({"note": "x", "m1": ["1", 2, None], "m2": [2.0, None, None]})).tolist() == [
        2,
        2,
        None,
    ]
    with pytest.raises(McsxError, match="m2"):
        kept.predict({"m1": [1]})
    with pytest.warns(mcsx.McsxWarning, match="Row 2 .* '7' in column 'm2'.* abstention"):
        assert kept.predict({"m1": [1, 0], "m2": [1, 7]}).tolist() == [1, 0]


@pytest.mark.parametrize("row", ["1.0,0.45", "1,0", "0,1", ",0.9"])
def test_one_new_row_is_read_as_probabilities_if_the_audited_file_was(row):
    classes = np.array(["fraud", "ok"])
    kept = Recommendation(("a", "b"), np.ones(2), classes, build(mcsx.Combiner, "sum"), True, "fraud")
    Path("new.csv").write_text(f"a,b\n{row}\n")
    frame = pd.read_csv("new.csv")
    assert (
        kept.predict_proba("new.csv")[0, 0] == kept.predict_proba(frame)[0, 0] == pytest.approx(frame.mean(axis=1)[0])
    )


def test_the_command_writes_tracks_and_applies(cli):
    labels, y = independent(400)
    words = np.array(["=1+1", "b", "c"])
    frame = pd.DataFrame(words[labels], columns=["=cmd", "<script>", *"cdefg"]).assign(
        row_id=np.arange(400) * 2, note="x"
    )
    frame.assign(truth=words[y]).to_csv("my file, é.csv", index=False)
    flags = ("--selectors", "top_k,jmi", "--combiners", "learned_vote", "--drop", "note,g")
    assert "3 of the 6" in cli("audit", "my file, é.csv", "--target", "truth", "--keep", 3, *flags, "--out", "out").out
    saved = json.loads(Path("out/audit.json").read_text())
    assert {"format", "duplicates", "selected", "combiner"} <= set(saved)
    assert "=cmd" in saved["selected"]
    assert query("select value from metrics where key = 'held_out/recommended'") == [
        (saved["held_out"]["recommended"],)
    ]
    assert "'=cmd" in Path("out/members.csv").read_text()
    assert Path("out/report.html").read_text().count("<script>") == 1
    frame.iloc[::-1, ::-1].to_csv("new.csv", index=False)
    applied = pd.read_csv(io.StringIO(cli("apply", "out", "new.csv", "--probabilities").out)).sort_values("id")
    assert applied.prediction.str.lstrip("'").tolist() == Recommendation.load("out").predict(frame).tolist()
    frame[:1].to_csv("one.csv", index=False)
    assert len(cli("apply", "out", "one.csv").out.splitlines()) == 2
    assert "overwrite" in cli("apply", "out", "new.csv", "--out", "new.csv", status=2).err
    assert "is not an audit's" in cli("apply", "out/audit.json", "new.csv", status=2).err


def test_five_language_models_beat_the_best_of_twenty_eight():
    p = mcsx.read_predictions(shared("predictions/mmlu-pro-llm-answers.csv"))
    audit = mcsx.audit(p, keep=5, selectors=["top_k", "jmi"], combiners=["vote", "learned_vote"])
    assert p.n_members == 28
    assert audit.use_ensemble
    assert audit.held_out["recommended"] >= 0.715
    assert (audit.held_out["best_single"], audit.held_out["vote_of_all"]) == pytest.approx((0.7025, 0.582), abs=5e-4)
