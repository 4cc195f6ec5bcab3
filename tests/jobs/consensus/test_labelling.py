"""Tests of labelling the rows that a consensus suggests, and then running the consensus again."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import knowing, long_table, panel

import mcsx
from mcsx import McsxError

P = panel((0.85, 0.8, 0.75, 0.7, 0.6, 0.55), rows=400)
ANSWERS = P.to_frame()[list(P.names)].reset_index(drop=True)
FORMULAS = [f"-r{row}" for row in range(400)]
LAYOUTS = {
    "wide": (ANSWERS.assign(item_id=P.ids), P.ids),
    "long": (long_table(P), P.ids),
    "no ids": (ANSWERS, range(400)),
    "ids like formulas": (ANSWERS.assign(id=FORMULAS), [f"'{name}" for name in FORMULAS]),
}


def fill_in(folder, ids=P.ids, **more):
    path = Path(folder, "to_label.csv")
    listed = pd.read_csv(path)
    listed.assign(label=listed.id.map(dict(zip(ids, P.y, strict=True))), **more).to_csv(path, index=False)
    return path


@pytest.fixture
def answers():
    LAYOUTS["wide"][0].to_csv("a.csv", index=False)
    return "a.csv"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_filled_in_lists_are_read_back_and_the_sample_stays_random(layout):
    table, ids = LAYOUTS[layout]
    table.to_csv("a.csv", index=False)
    files = ["a.csv"]
    for turn in range(3):
        mcsx.consensus(files, out=f"{turn}/out")
        files.append(fill_in(f"{turn}/out", ids, remark="hard"))
    consensus = mcsx.consensus(files)
    assert (consensus.is_known.sum(), consensus.n_random, consensus.panel.names) == (160, 100, P.names)
    assert np.array_equal(consensus.labels[consensus.is_known], P.y[consensus.is_known])


def test_a_filled_in_list_is_never_written_over(cli, answers):
    first = mcsx.consensus(answers, out="out")
    mcsx.consensus(answers, out="out")
    filled = fill_in("out").read_text()
    for files in [answers], [answers, "out/to_label.csv"]:
        assert "'out-2'" in cli("consensus", *files, "--out", "out", "--no-tracking", status=2).err
    with pytest.raises(McsxError, match=r"to_label\.csv.*'out-2'"):
        first.save("out")
    assert Path("out/to_label.csv").read_text() == filled


def test_a_users_own_labels_file_is_never_overwritten(answers):
    Path("labels.csv").write_text("mine")
    with pytest.raises(McsxError, match=r"labels\.csv.*overwrite"):
        mcsx.consensus(answers, out=".")
    assert Path("labels.csv").read_text() == "mine"


@pytest.mark.parametrize("command", ["audit", "consensus"])
def test_no_result_replaces_its_input(cli, command):
    ANSWERS.assign(gold=P.y).to_csv("members.csv", index=False)
    before = Path("members.csv").read_text()
    assert "would overwrite its input" in cli(command, "members.csv", "--out", ".", "--no-tracking", status=2).err
    assert Path("members.csv").read_text() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,kind,label\nr1,random,yess\n", "Line 2 .* has 'yess'"),
        ("id,kind,label\nq1,random,yes\n", "'q1' in column 'id'"),
        ("id,kind,label,mine\nr1,random,,yes\n", "in its column 'label'"),
        ("id,kind,label\nr1,random,yes\nr1,random,no\n", "'no'.*'r1'.*'yes'"),
    ],
)
def test_a_wrongly_filled_list_gets_a_message(answers, text, message):
    Path("list.csv").write_text(text)
    with pytest.raises(McsxError, match=message):
        mcsx.consensus([answers, "list.csv"])


def test_chosen_accepts_records_a_frame_a_path_or_a_mask():
    first = mcsx.consensus(knowing(P, []), out="out")
    more = knowing(P, [int(row["id"][1:]) for row in first.to_label])
    for chosen in first.to_label, pd.DataFrame(first.to_label), "out/to_label.csv", np.isin(P.ids, first.chosen):
        assert set(mcsx.consensus(more, chosen=chosen).chosen_before) == set(first.chosen)


@pytest.mark.parametrize("out", ["earlier", "later"])
def test_an_earlier_result_gets_a_note_but_changes_no_number(out):
    p = knowing(P, range(100))
    mcsx.consensus(p, out="far/away")
    mcsx.consensus(p, chosen="all", out="earlier")
    assert mcsx.consensus(p, chosen="earlier/consensus.json").n_random == 0
    (note,) = mcsx.consensus(p, out=out).notes
    assert all(fact in note for fact in ("100", "--chosen earlier/consensus.json", "--chosen none"))
    for name in "labels.csv", "members.csv", "to_label.csv", "consensus.json", "recommendation.json":
        assert Path(out, name).read_text() == Path("far/away", name).read_text()
    assert not mcsx.consensus(p, chosen="none", out=out).notes


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_the_list_shows_each_row_s_text_and_answers_and_is_still_read_back(layout):
    table = LAYOUTS[layout][0].sample(frac=1, random_state=0)
    ids = table.item_id if layout == "wide" else table.task
    table = table.assign(
        question=[f'=Is row {key}, the "long" one,\nabout cats or about something else?' for key in ids]
    )
    if layout == "long":
        table["comment"] = [f"this is only what I think about line number {line}" for line in range(len(table))]
    table.to_csv("a.csv", index=False)
    for _ in range(2):
        mcsx.consensus("a.csv", out="out")
    listed = pd.read_csv("out/to_label.csv")
    assert list(listed) == ["id", "kind", "label", "text:question", "answers"]
    for key, text, summary in listed[["id", "text:question", "answers"]].to_numpy():
        assert text.startswith(f"'=Is row {key},")
        counts = ANSWERS.iloc[int(key[1:])].value_counts()
        assert summary.startswith(f"{counts.iloc[0]} vote")
        assert all(re.search(rf"{count} votes? for {label} \(", summary) for label, count in counts.items())
    assert mcsx.consensus(["a.csv", fill_in("out")]).n_random == 100


def test_the_kind_column_of_a_list_overrides_earlier_results(answers):
    mcsx.consensus(answers, out="first")
    files = [answers, fill_in("first")]
    mcsx.consensus(files[:1], seed=1, out="stray")
    mcsx.consensus(knowing(P, range(400)), chosen="all", out="another")
    assert [mcsx.consensus(files, chosen=chosen, out="next").n_random for chosen in (None, "none")] == [100, 100]


def test_a_row_left_blank_in_a_frame_may_be_drawn_at_random_later():
    tables, truth = [ANSWERS.set_axis(P.ids)], dict(zip(P.ids, P.y, strict=True))
    for n_filled in 10, 120:
        listed = pd.DataFrame(mcsx.consensus(tables).to_label)
        tables.append(listed.assign(label=listed.id[:n_filled].map(truth), kind=listed.kind.str.title()))
    assert set(tables[1].query("kind == 'Chosen'").id) & set(tables[2].query("kind == 'Random'").id)
    assert mcsx.consensus(tables).n_random == 100


def test_a_forgotten_list_is_pointed_out(answers):
    mcsx.consensus(answers, out="first")
    filled = fill_in("first")
    for files, expects_note in ([answers], True), ([answers, filled], False):
        assert any(str(filled) in note for note in mcsx.consensus(files, out="next").notes) == expects_note


@pytest.mark.parametrize(
    ("table", "note"),
    [(ANSWERS, None), (ANSWERS[::-1], "order"), (ANSWERS.add_prefix("other_"), "different members")],
)
def test_a_list_for_other_answers_is_pointed_out(table, note):
    mcsx.consensus(ANSWERS, out="first")
    table.to_csv("a.csv", index=False)
    notes = [text for text in mcsx.consensus(["a.csv", fill_in("first", range(400))]).notes if "to_label" in text]
    assert len(notes) == (1 if note else 0)
    assert all(note in text for text in notes)


def test_a_blank_list_is_pointed_out_once(answers):
    mcsx.consensus(answers, out="first")
    assert repr(mcsx.consensus([answers, "first/to_label.csv"])).count("has no labels yet") == 1
