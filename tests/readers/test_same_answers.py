"""Any layout of the same answers reads the same, both as `Predictions` and as the sparse panel of a consensus."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcsx
from mcsx import McsxError, read_predictions
from mcsx.components.options import build_settings
from mcsx.errors import collecting_notes
from mcsx.predictions.panel import Panel
from mcsx.readers.answers import read_sheets
from mcsx.readers.panels import PanelArguments, read_panel

CLASS_SETS = [["no", "yes"], [0, 1, 2], ["bird", "cat", "dog", "fish"]]
N_ITEMS = 60


def random_answers(seed, classes=None, labelled=1.0):
    """Return a long table of the answers of members that are right about 80% of the time and skip some items."""
    rng = np.random.default_rng(seed)
    classes = np.array(classes or CLASS_SETS[seed % len(CLASS_SETS)], dtype=object)
    truth = classes[rng.permutation(N_ITEMS) % len(classes)]
    gold = np.where(rng.random(N_ITEMS) < labelled, truth, None)
    items = [f"q{item}" for item in range(N_ITEMS)]
    parts = []
    for member in range(rng.integers(3, 7)):
        answers = np.where(rng.random(N_ITEMS) < 0.7, truth, rng.choice(classes, N_ITEMS))
        part = pd.DataFrame({"id": items, "model": f"m{member}", "answer": answers, "gold": gold})
        # The first member answers every item, since a long table cannot show one that nobody answered.
        parts.append(part.sample(frac=0.8 if member else 1, random_state=rng))
    return pd.concat(parts, ignore_index=True)


def truth_table(table):
    return table[["id", "gold"]].drop_duplicates()


def wide(table):
    answers = table.pivot(index="id", columns="model", values="answer").reset_index()
    return {"answers": answers.merge(truth_table(table))}


def long(table):
    return {"answers": table}


def long_with_truth_apart(table):
    return {"answers": table.drop(columns="gold"), "truth": truth_table(table)}


def long_with_truth_once_per_item(table):
    return {"answers": table.assign(gold=table.gold.where(~table.id.duplicated()))}


def long_with_other_names(table):
    return {"answers": table.set_axis(["task", "worker", "label", "gold"], axis=1)}


def file_per_model(table):
    return {"truth": truth_table(table), **{name: rows[["id", "answer"]] for name, rows in table.groupby("model")}}


LAYOUTS = [wide, long, long_with_truth_apart, long_with_truth_once_per_item, long_with_other_names, file_per_model]
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
}


def write(frames, suffix="csv", seed=0):
    """Save the frames with their rows and columns shuffled, and return their paths, shuffled too."""
    rng = np.random.default_rng(seed)
    for name, frame in frames.items():
        shuffled = frame.sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)
        WRITERS[suffix](shuffled, f"{name}.{suffix}")
    return [Path(f"{name}.{suffix}") for name in rng.permutation(list(frames))]


def read_dense(paths, **options):
    return Panel.of(read_predictions(paths, **options))


def read_sparse(paths, **options):
    settings = build_settings(PanelArguments, path=paths, **options)
    return read_panel(read_sheets(settings), settings).panel


def answers_of(panel):
    names = np.array(panel.names)
    return set(zip(panel.ids[panel.rows], names[panel.members], panel.classes[panel.codes], strict=True))


def truth_of(panel):
    labelled = panel.truth >= 0
    return set(zip(panel.ids[labelled], panel.classes[panel.truth[labelled]], strict=True))


def rows_of(frame):
    return set(frame.dropna().itertuples(index=False, name=None))


def with_maybe(table, members):
    """Make each of the members answer "maybe" once."""
    lines = [table.index[table.model == member][0] for member in members]
    return table.assign(answer=table.answer.mask(table.index.isin(lines), "maybe"))


def read_with_notes(read, paths, **options):
    with collecting_notes() as notes:
        panel = read(paths, **options)
    return panel, [note for note in notes if "maybe" in note]


both_readers = pytest.mark.parametrize("read", [read_dense, read_sparse])


@both_readers
@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_format_gives_the_same_answers_and_truth(layout, suffix, read):
    for seed in range(3):
        table = random_answers(seed)
        panel = read(write(layout(table), suffix, seed))
        assert answers_of(panel) == rows_of(table[["id", "model", "answer"]])
        assert truth_of(panel) == rows_of(truth_table(table))
        assert panel.classes.tolist() == CLASS_SETS[seed]


@pytest.mark.parametrize("labelled", [0, 0.2])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_panel_with_few_true_labels_or_none(layout, labelled):
    for seed in range(3):
        table = random_answers(seed, labelled=labelled)
        panel = read_sparse(write(layout(table), seed=seed))
        assert answers_of(panel) == rows_of(table[["id", "model", "answer"]])
        assert truth_of(panel) == rows_of(truth_table(table))
        assert panel.classes.tolist() == CLASS_SETS[seed]


@both_readers
def test_a_long_table_of_probabilities_gives_their_likeliest_classes(read):
    table = random_answers(0)
    scores = np.random.default_rng(0).uniform(0.05, 0.45, len(table)) + 0.5 * (table.answer == "yes")
    panel = read(write(long(table.drop(columns="answer").assign(score=scores))))
    assert answers_of(panel) == rows_of(table[["id", "model", "answer"]])


@both_readers
@pytest.mark.parametrize("labelled", [1, 0.3])
@pytest.mark.parametrize("name", ["who", "source"])
def test_the_column_of_members_may_have_any_name(name, labelled, read):
    table = random_answers(0, labelled=labelled)
    panel = read(write(long(table.rename(columns={"model": name}))))
    assert answers_of(panel) == rows_of(table[["id", "model", "answer"]])


def test_with_no_true_labels_an_unusual_name_for_the_members_is_asked_about():
    table = random_answers(0).drop(columns="gold").set_axis(["task", "source", "label"], axis=1)
    paths = write(long(table))
    with pytest.raises(McsxError, match="member="):
        read_sparse(paths)
    assert len(read_sparse(paths, member="source").codes) == len(table)


@both_readers
@pytest.mark.parametrize("labelled", [1, 0.3, 0])
@pytest.mark.parametrize("layout", [wide, long])
def test_an_answer_that_only_one_member_gives_is_an_abstention_with_a_note(layout, labelled, read):
    table = with_maybe(random_answers(0, labelled=labelled), ["m1"])
    panel, notes = read_with_notes(read, write(layout(table)))
    assert panel.classes.tolist() == ["no", "yes"]
    assert len(panel.codes) == len(table) - 1
    assert len(notes) == 1
    assert "abstention" in notes[0]


@both_readers
@pytest.mark.parametrize("labelled", [1, 0.3, 0])
@pytest.mark.parametrize("layout", [wide, long])
def test_an_answer_that_two_members_give_is_a_class_with_a_note(layout, labelled, read):
    table = with_maybe(random_answers(0, labelled=labelled), ["m1", "m2"])
    panel, notes = read_with_notes(read, write(layout(table)))
    assert panel.classes.tolist() == ["maybe", "no", "yes"]
    assert answers_of(panel) == rows_of(table[["id", "model", "answer"]])
    assert len(notes) == 1


@pytest.mark.parametrize("options", [{"classes": ["no", "yes"]}, {"abstain": "maybe"}])
@pytest.mark.parametrize("layout", [wide, long])
def test_the_options_in_the_note_make_that_answer_an_abstention(layout, options):
    table = with_maybe(random_answers(0, labelled=0.3), ["m1", "m2"])
    panel = read_sparse(write(layout(table)), **options)
    assert panel.classes.tolist() == ["no", "yes"]
    assert len(panel.codes) == len(table) - 2


@pytest.mark.parametrize("layout", [wide, long])
def test_declared_classes_keep_an_answer_that_only_one_member_gives(layout):
    table = with_maybe(random_answers(0, labelled=0), ["m1"])
    panel = read_sparse(write(layout(table)), classes=["maybe", "no", "yes"])
    assert len(panel.codes) == len(table)


@pytest.mark.parametrize("layout", [wide, long, long_with_truth_apart])
def test_a_common_class_that_no_labelled_row_has_is_kept_with_a_note(layout):
    table = random_answers(0, classes=["maybe", "no", "yes"])
    table = table.assign(gold=table.gold.mask(table.gold == "maybe"))
    panel, notes = read_with_notes(read_sparse, write(layout(table)))
    assert answers_of(panel) == rows_of(table[["id", "model", "answer"]])
    assert len(notes) == 1


@pytest.mark.parametrize("layout", [wide, long])
def test_a_class_may_come_from_a_single_labelling_rule(layout):
    table = random_answers(2)
    class_of_rule = {"m0": "bird", "m1": "cat", "m2": "dog"}
    table = table[table.answer == table.model.map(class_of_rule)].assign(gold=None)
    assert read_sparse(write(layout(table))).classes.tolist() == ["bird", "cat", "dog"]


def test_a_crowds_other_columns_are_not_taken_for_its_answers():
    table = random_answers(1, labelled=0).drop(columns="gold")
    panel = read_sparse(write(long(table.assign(attempt=np.arange(len(table)) % 3))))
    assert answers_of(panel) == rows_of(table)


def test_the_command_reads_an_unknown_answer_alike_with_and_without_consensus(cli):
    table = with_maybe(random_answers(0), ["m1"]).rename(columns={"model": "who"})
    (path,) = write(long(table))
    for flags in [], ["--consensus"]:
        ended = cli("read", path, *flags)
        assert "2 classes: no, yes" in ended.out
        assert "'maybe'" in ended.out


@both_readers
@pytest.mark.parametrize("column", ["id", "model"])
def test_a_line_without_its_item_or_member_is_named(column, read):
    table = random_answers(0, labelled=0.3)
    table.loc[3, column] = None
    table.to_csv("answers.csv", index=False)
    with pytest.raises(McsxError, match=f"Line 5 .* column '{column}'"):
        read("answers.csv")


@both_readers
def test_a_misspelt_member_is_pointed_out(read):
    table = random_answers(0)
    table.loc[3, "model"] = "M0"
    with collecting_notes() as notes:
        read(write(long(table)))
    assert any("'M0'" in note for note in notes)


def crowd(answers):
    """Build a long table from a dict of each worker's answers, with None where the worker skipped the item."""
    lines = [(f"q{item}", worker, answer) for worker, own in answers.items() for item, answer in enumerate(own)]
    return pd.DataFrame(lines, columns=["item", "worker", "answer"]).dropna()


def test_an_item_s_only_answer_is_never_dropped_as_a_mistake():
    usual = ["yes", "no"] * 20
    table = crowd({"ann": [*usual, None], "bob": [*usual, "spam"], "cat": [*usual, None]})
    assert mcsx.consensus(table).labels.tolist() == [*usual, "spam"]


def test_with_many_classes_no_answer_is_dropped_for_having_one_member():
    answers = {worker: [f"c{item}" for item in range(40)] for worker in ("ann", "bob")}
    answers["cat"] = [f"d{item}" for item in range(40)]
    assert mcsx.consensus(crowd(answers)).answers_per_row == 3


def test_a_file_of_true_labels_may_repeat_its_ids_if_the_labels_agree():
    table = crowd({worker: ["yes", "no"] * 20 for worker in ("ann", "bob", "cat")})
    table.to_csv("answers.csv", index=False)
    truth = table[table["item"].isin(["q0", "q1"])].rename(columns={"answer": "gold"}).drop(columns="worker")
    truth.to_csv("truth.csv", index=False)
    assert mcsx.consensus(["answers.csv", "truth.csv"]).is_known.sum() == 2
    truth.assign(gold=["yes", "no", "no", "no", "yes", "no"]).to_csv("truth.csv", index=False)
    with pytest.raises(mcsx.McsxError, match="Line 4 of 'truth.csv'"):
        mcsx.consensus(["answers.csv", "truth.csv"])


def test_the_reading_of_a_long_table_names_the_column_of_answers(cli):
    table = crowd({worker: ["yes", "no"] * 20 for worker in ("ann", "bob", "cat")})
    table.rename(columns={"answer": "choice"}).to_csv("answers.csv", index=False)
    assert "'choice'" in cli("read", "--consensus", "answers.csv").out
