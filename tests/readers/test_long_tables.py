"""Exports of annotation and evaluation tools: each is read rightly, or refused with options that read it rightly."""

import ast
import re
import shlex
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import mcsx
from mcsx import McsxError, read_predictions

CLASSES = np.array(["A", "B", "C", "D"])
MODELS = ["ant", "bee", "cow"]


def answers(n_items=60, members=MODELS, per_item=3, classes=CLASSES, seed=0):
    """Return a long table with the columns item, who, said and gold, whose members are right on about 80%."""
    rng = np.random.default_rng(seed)
    gold = rng.choice(classes, n_items)
    lines = [(f"q{item}", who, gold[item]) for item in range(n_items) for who in rng.permutation(members)[:per_item]]
    table = pd.DataFrame(lines, columns=["item", "who", "gold"])
    return table.assign(said=table.gold.where(rng.random(len(table)) < 0.75, rng.choice(classes, len(table))))


def with_metadata(table, seed=0):
    """Add 18 columns that describe the member, the item or the single answer."""
    rng, n_lines = np.random.default_rng(seed), len(table)
    rate = table.who.map({who: f"{90 + index}% ok" for index, who in enumerate(table.who.unique())})
    columns = {f"rate_{days}": rate for days in (7, 30, 365)} | {f"setting_{index}": "on" for index in range(8)}
    columns |= {f"flag_{index}": rng.random(n_lines) < 0.3 for index in range(3)}
    columns |= {"status": rng.choice(["kept", "paid"], n_lines), "duration": rng.integers(20, 400, n_lines)}
    return table.assign(line=[f"s{line}" for line in range(n_lines)], text="About " + table["item"], **columns)


def save(table, name="p.csv"):
    table.to_csv(name, index=False)
    return name


def accuracies(p):
    return dict(zip(p.names, p.correct.sum(axis=0) / p.answered.sum(axis=0), strict=True))


def planted_accuracies(table):
    return (table.said == table.gold).groupby(table.who).mean().to_dict()


def suggested_flags(cli, *arguments):
    """Run `mcsx read`, which must fail, and return the first options that its error suggests."""
    ended = cli("read", *arguments, status=2)
    return shlex.split(re.search(r"(--(id|member|classes) .*?)\.(\s|$)", " ".join(ended.err.split()))[1])


def wide(table):
    return table.pivot(index=["item", "gold"], columns="who", values="said").reset_index()


@pytest.mark.parametrize("who", ["WorkerId", "annotator_email", "source"])
def test_a_long_table_with_many_columns_is_audited(who):
    table = answers()
    p = read_predictions(save(with_metadata(table).rename(columns={"who": who})))
    assert accuracies(p) == planted_accuracies(table)


@pytest.mark.parametrize("seed", range(5))
def test_a_crowd_with_many_columns_has_the_same_consensus(seed):
    table = answers(members=[f"w{index}" for index in range(7)], seed=seed).drop(columns="gold")
    export = with_metadata(table, seed).sample(frac=1, axis=1, random_state=seed)
    export = export.rename(columns={"who": "Rater", "item": "HITId"})
    export.loc[0, "text"] = "A corrected text"
    assert mcsx.consensus(export).to_frame().equals(mcsx.consensus(table).to_frame())


def test_a_crowd_with_many_columns_may_have_unusual_names():
    table = with_metadata(answers(members=[f"w{index}" for index in range(7)])).drop(columns="gold")
    assert len(mcsx.consensus(table.rename(columns={"who": "person"})).recommendation.members) == 7


def test_two_columns_of_answers_are_asked_about():
    table = answers().drop(columns="gold")
    with pytest.raises(McsxError, match="said, guessed"):
        mcsx.consensus(table.assign(guessed=np.random.default_rng(0).permutation(table.said)))


@pytest.mark.parametrize(("who", "repeat"), [("model", "epoch"), (".config", "id"), ("judge_name", "try")])
def test_repeats_get_options_that_work(who, repeat, cli):
    table = answers()
    table = pd.concat([table.assign(**{repeat: number}) for number in (1, 2)], ignore_index=True)
    table["grade"] = np.where(table.said == table.gold, "C", "I")
    export = with_metadata(table).rename(columns={"who": who})
    flags = suggested_flags(cli, save(export))
    assert set(flags[1].split(",")) == {"item", repeat}
    assert flags[2:] == ["--member", who, "--groups", "item"]
    p = read_predictions("p.csv", id=["item", repeat], groups="item")
    assert (p.n_rows, len(set(p.groups))) == (120, 60)
    assert accuracies(p) == planted_accuracies(table)
    cli("audit", "p.csv", *flags, "--out", "out", "--no-tracking")
    new = export.drop(columns="gold")[:3].assign(said="B")
    assert cli("apply", "out", save(new, "new.csv")).out.split()[1:] in (["q0/1,B"], ["1/q0,B"])


@pytest.mark.parametrize("answer", ["winner", "label"])
def test_an_id_of_four_columns_is_suggested_and_remembered(answer, cli):
    items = [(q, a, b, turn) for q, (a, b), turn in product(range(8), combinations("uvwxyz", 2), (1, 2))]
    table = answers(len(items), [f"e{index}" for index in range(9)])
    parts = pd.DataFrame(np.repeat(items, 3, axis=0), columns=["prompt", "left", "right", "turn"])
    export = parts.assign(judge=table.who, **{answer: table.said})
    flags = suggested_flags(cli, save(export), "--consensus")
    assert flags == ["--id", "prompt,left,right,turn", "--member", "judge"]
    result = mcsx.consensus(export, id=list(parts))
    assert result.labels.tolist() == mcsx.consensus(table.drop(columns="gold")).labels.tolist()
    truth = save(pd.DataFrame({"id": ["0/u/v/1"], "gold": ["A"]}), "truth.csv")
    cli("consensus", "p.csv", truth, *flags, "--out", "out", "--no-tracking")
    assert cli("apply", "out", save(export[:1], "new.csv")).out.split()[1].startswith("0/u/v/1,")


def test_files_are_joined_on_an_id_of_several_columns():
    table = wide(answers()).drop(columns="item").assign(page=np.arange(60) // 6, box=np.arange(60) % 6)
    files = [save(table[["page", "box", name]].sample(frac=1), f"{name}.csv") for name in ("gold", *MODELS)]
    for key in ["page", "box"], "page,box":
        assert accuracies(read_predictions(files, id=key)) == planted_accuracies(answers())
    with pytest.raises(McsxError, match="'boxes'"):
        read_predictions(files, id=["page", "boxes"])


def test_ids_that_would_be_joined_into_one_are_refused():
    table = pd.DataFrame({"a": ["x/y", "x"], "b": ["z", "y/z"], "rf": [0, 1], "y": [0, 1]})
    with pytest.raises(McsxError, match="'/'"):
        read_predictions(save(table), id=["a", "b"])


def test_an_id_column_may_have_a_comma_in_its_name(cli):
    path = save(wide(answers()).rename(columns={"item": "name, first"}))
    assert "3 members" in cli("read", path, "--id", "name, first").out


@pytest.mark.parametrize("who", ["worker", "source"])
@pytest.mark.parametrize("by_item", [True, False])
def test_batches_are_read_as_one_table(who, by_item):
    table = answers() if by_item else answers().sample(frac=1, random_state=0)
    export = table.rename(columns={"who": who})
    files = [save(export[:90], "one.csv"), save(export[90:].assign(remark="late").iloc[:, ::-1], "two.csv")]
    assert accuracies(read_predictions(files)) == planted_accuracies(table)
    assert mcsx.consensus(files).answers_per_row == 3


def test_batches_that_repeat_the_items_get_options_that_work(cli):
    files = [save(answers().assign(epoch=n, line=np.arange(180) + 180 * n), f"{n}.csv") for n in (1, 2)]
    assert cli("read", *files, *suggested_flags(cli, *files)).out.split()[1] == "120,"


def test_an_error_in_a_batch_names_its_file():
    table = answers()
    with pytest.raises(McsxError, match="Line 2 of 'two.csv'.* several answers"):
        read_predictions([save(table[:90], "one.csv"), save(pd.concat([table[90:], table[90:91]]), "two.csv")])


@pytest.mark.parametrize("n_lines", [1, 3, 4, 6])
@pytest.mark.parametrize("command", ["audit", "consensus"])
def test_a_few_new_lines_are_labelled_as_in_the_whole_table(command, n_lines):
    table = answers().rename(columns={"who": "source"})
    result = mcsx.audit(read_predictions(save(table))) if command == "audit" else mcsx.consensus(table)
    result.recommendation.save("rule.json")
    rule = mcsx.Recommendation.load("rule.json")
    new = table[table.source.isin(rule.members)].drop(columns="gold")[:n_lines]
    as_wide = new.pivot(index="item", columns="source", values="said").reindex(columns=rule.members)
    assert rule.predict(save(new, "new.csv")).tolist() == rule.predict(as_wide).tolist()


@pytest.mark.parametrize("marks", [("C", "I"), (True, False), ("correct", "incorrect"), (1, 0)])
def test_marks_are_never_scored_as_answers(marks):
    table = answers()
    table = table.assign(said=np.where(table.said == table.gold, *marks))
    with pytest.raises(McsxError, match="right/wrong"):
        read_predictions(save(wide(table).drop(columns="gold")))
    with pytest.raises(McsxError, match="right/wrong"):
        read_predictions(save(table.rename(columns={"said": "is_correct"})))


@pytest.mark.parametrize("marks", [("yes", "no"), ("no", "yes"), (True, False)])
def test_marks_beside_the_answers_are_not_members(marks):
    table = wide(answers(classes=["no", "yes"]))
    assert read_predictions(save(table.assign(ok=np.where(table.ant == table.gold, *marks)))).names == tuple(MODELS)


def test_verdicts_that_are_spelled_like_marks_are_answers():
    table = answers(classes=["correct", "incorrect"])
    assert accuracies(read_predictions(save(table.rename(columns={"said": "correct"})))) == planted_accuracies(table)


def test_a_flag_votes_only_if_it_agrees_with_the_raters(cli):
    table = wide(answers(classes=["no", "yes"]))
    flag, other_flag = np.random.default_rng(1).random((2, 60)) < 0.2
    raters = table.drop(columns="gold").assign(starred=flag)
    assert mcsx.consensus(raters).recommendation.members == tuple(MODELS)
    assert "bot" in mcsx.consensus(table.drop(columns="gold").assign(bot=table.gold == "yes")).recommendation.members
    flags = suggested_flags(cli, save(raters.assign(seen=other_flag)), "--consensus")
    assert "3 members: ant, bee, cow" in cli("read", "p.csv", "--consensus", *flags).out


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_lists_are_named_and_the_suggested_call_works(suffix):
    table = answers().rename(columns={"who": "raters"})
    records = table.groupby("item", sort=False)[["raters", "said"]].agg(lambda x: list(map(str, x))).reset_index()
    records.to_json("p.jsonl", orient="records", lines=True)
    save(records)
    with pytest.raises(McsxError, match="lists") as caught:
        mcsx.consensus(f"p.{suffix}")
    names = ast.literal_eval(re.search(r"explode\((.*?)\)", str(caught.value))[1])
    assert mcsx.consensus(records.explode(names)).answers_per_row == 3


@pytest.mark.parametrize("name", ["response", "decision"])
def test_a_label_beside_its_own_probabilities_is_one_member(name):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(4), 60)
    table = pd.DataFrame(probabilities, columns=[f"prob.{label}" for label in CLASSES])
    table = table.assign(truth=np.resize(CLASSES, 60), **{name: CLASSES[probabilities.argmax(axis=1)]})
    np.testing.assert_allclose(read_predictions(save(table)).probabilities, probabilities[:, None])


@pytest.mark.parametrize("title", ["Total", "Accuracy"])
def test_a_sheet_of_notes_and_a_total_row_are_skipped(title):
    table = wide(answers())
    total = pd.DataFrame([{"item": title, "ant": 51, "bee": 48, "cow": 47}])
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"column": ["gold"], "meaning": ["the label"]}).to_excel(book, sheet_name="Read me", index=False)
        pd.concat([table, total]).to_excel(book, sheet_name="Ratings", index=False)
    with pytest.warns(mcsx.McsxWarning) as caught:
        assert accuracies(read_predictions("book.xlsx")) == planted_accuracies(answers())
    assert all(any(fact in str(note.message) for note in caught) for fact in ("Read me", title))


def test_a_long_sheet_is_not_skipped_because_of_its_name():
    table = wide(answers())
    with pd.ExcelWriter("book.xlsx") as book:
        table.to_excel(book, sheet_name="Notes", index=False)
        table[:20].to_excel(book, sheet_name="Pilot", index=False)
    with pytest.raises(McsxError, match="Notes, Pilot"):
        read_predictions("book.xlsx")


@pytest.mark.parametrize("word", ["mean", "total"])
def test_a_last_row_that_fits_the_table_is_kept(word):
    table = pd.DataFrame({"id": ["sum", "max", "vote", word], "rf": [0, 1, 1, 0], "y": [0, 1, 0, 1]})
    assert read_predictions(save(table)).n_rows == 4


def test_repeats_are_noticed_if_the_members_are_in_a_column_named_llm():
    table = pd.concat([answers().assign(epoch=epoch) for epoch in (1, 2)]).rename(columns={"who": "llm"})
    with pytest.raises(McsxError, match=r"member=.llm"):
        read_predictions(save(table))


def test_the_option_suggested_for_a_class_that_is_a_question_mark_works(cli):
    save(wide(answers(classes=np.array([".", "!", "?"]))))
    option = re.search(r"--missing \S+(?=\. )", cli("read", "p.csv", status=2).err)[0]
    assert "3 classes" in cli("read", "p.csv", *shlex.split(option)).out


def test_a_listed_class_is_not_taken_for_a_missing_answer(cli):
    save(wide(answers(classes=np.array(["ok", "error"]))).drop(columns="gold"))
    cli("consensus", "p.csv", "--classes", "ok,error", "--out", "out", "--no-tracking")
    assert set(pd.read_csv("out/labels.csv").label) == {"ok", "error"}


@pytest.mark.parametrize("scale", [1, 100])
def test_a_table_of_features_gets_a_command_that_works(scale, cli):
    table = pd.DataFrame(scale * np.random.default_rng(0).random((60, 3)), columns=["x", "u", "v"])
    with pytest.raises(McsxError) as caught:
        read_predictions(save(table.assign(kind=["rock", "mine"] * 30), "my data.csv"), target="kind")
    command = shlex.split(str(caught.value).rpartition("mcsx ")[2])
    cli(*command, "ensemble.size=2", "protocol.repeats=1", "metrics=error", "tracking.enabled=false")


@pytest.mark.parametrize("seed", range(5))
def test_a_wide_table_with_a_column_of_annotators_stays_wide(seed):
    table = wide(answers(200, seed=seed))
    rng = np.random.default_rng(seed)
    table = table.assign(annotator=rng.choice(list("pqrstu"), 200), topic=rng.choice(list("fghijk"), 200))
    table = table.assign(length=rng.integers(10, 70, 200)).rename(columns={"ant": "base_model"})
    assert read_predictions(save(table)).n_members == 3
    assert len(mcsx.consensus(table.drop(columns="gold")).recommendation.members) == 3
