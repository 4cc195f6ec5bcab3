"""A listed class is obeyed, and a decorated answer is read as its class, wherever the answers come from."""

from functools import partial

import numpy as np
import pandas as pd
import polars
import pytest
from support import labelled, soft

import mcsx
from mcsx import McsxError, Predictions, read_predictions
from mcsx.errors import collecting_notes
from mcsx.predictions.labels import Vocabulary

P = labelled(120, 4, 2)
STYLES = {
    "plain": str,
    "stop": lambda word: f"{word.title()}.",
    "bold": lambda word: f"**{word}**",
    "wide": lambda word: "".join(chr(ord(letter) + 0xFEE0) for letter in word),
}


def answers(classes, p=P):
    return pd.DataFrame(np.array(classes)[p.codes], columns=list(STYLES))


def decorated(frame):
    return frame.apply(lambda column: column.map(STYLES[column.name]))


def as_long(frame):
    kept = ["item", *frame.columns.intersection(["gold"])]
    return frame.assign(item=[f"q{row:03}" for row in frame.index]).melt(kept, var_name="judge", value_name="answer")


def save(frame, name="p.csv"):
    frame.to_csv(name, index=False)
    return name


def read_column(path, name):
    return pd.read_csv(path, keep_default_na=False)[name].tolist()


CLEAN = answers(["no", "yes"])
GOLD = np.array(["no", "yes"])[P.truth]
LAYOUTS = [pytest.param(lambda frame: frame, id="wide"), pytest.param(as_long, id="long")]


@pytest.mark.parametrize(
    ("classes", "label", "expected"),
    [
        *((["no", "yes"], text, "yes") for text in ("Yes.", "**Yes.**", "**yes**.", "ＹＥＳ。", '"yes"', "`yes`!")),
        *((["no", "yes"], text, None) for text in ("yes?", "yes*", "~~yes~~", "yes, but", "**yes** or **no**")),
        *((["C", "C++", "C#"], text, "C++") for text in ("C++", "c++.", "**C++**", "Ｃ＋＋")),
        (["C", "Go"], "C++", None),
        (["A", "A*"], "**A***", "A*"),
        (["A", "B"], "[[A]]", "A"),
        (["A", "B"], "A'", None),
        (["e4", "e4!"], "**e4!**", "e4!"),
        (["e4", "e4!"], "e4.", "e4"),
        (["cat", "Cat"], "Cat.", "Cat"),
        (["cat", "Cat"], "CAT.", None),
        (["!", "?"], "!!", None),
        (["x2", "y"], "x²", None),
        (["(0, 1)", "other"], "[0, 1]", None),
        (["U.S.", "U.K."], "u.s", "U.S."),
        ([1, 2], "**２**", 2),
        ([1, 5], ".5", None),
        ([1, 2], "-1", None),
    ],
)
def test_the_class_that_a_label_spells(classes, label, expected):
    assert Vocabulary(classes).find(label) == expected


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("options", [{}, {"classes": ["yes", "no"]}])
def test_decorated_answers_give_the_same_consensus(layout, options):
    clean = mcsx.consensus(layout(CLEAN))
    found = mcsx.consensus(save(layout(decorated(CLEAN))), **options)
    assert found.labels.tolist() == clean.labels.tolist()
    np.testing.assert_allclose(found.probabilities, clean.probabilities)
    (note,) = set(found.notes) - set(clean.notes)
    assert all(spelling in note for spelling in ("Yes.", "**yes**", "ｙｅｓ"))


@pytest.mark.parametrize(
    "read",
    [
        lambda frame: read_predictions(save(frame.assign(gold=GOLD))),
        lambda frame: read_predictions(as_long(frame.assign(gold=GOLD))),
        lambda frame: Predictions.from_labels(frame, GOLD),
    ],
)
def test_decorated_answers_are_read_as_the_true_classes(read):
    with pytest.warns(mcsx.McsxWarning, match=r"'stop', 'bold', 'wide'.*'Yes\.' as 'yes'"):
        p = read(decorated(CLEAN))
    assert p.classes.tolist() == ["no", "yes"]
    assert (p.codes == P.codes).all()


def test_a_saved_rule_reads_decorated_answers(cli):
    rule = mcsx.audit(Predictions.from_labels(CLEAN, GOLD), out="audit").recommendation
    expected, new = rule.predict(CLEAN).tolist(), decorated(CLEAN)
    functions = {name: partial(lambda name, rows: new[name].to_numpy()[rows], name) for name in new}
    for given in (new, save(new), as_long(new), rule.ask(functions, np.arange(len(new)))):
        assert rule.predict(given).tolist() == expected
    assert (
        "**yes**" in cli("apply", "audit", save(new.assign(plain=new.plain.map(STYLES["bold"]))), "--out", "o.csv").err
    )
    assert read_column("o.csv", "prediction") == expected


def test_probabilities_of_two_spellings_are_added():
    p = Predictions.from_probabilities([[[0.2, 0.3, 0.5]]], None, ["Yes.", "no", "yes"])
    np.testing.assert_allclose(p.aligned(p.names, np.array(["no", "yes"])).probabilities, [[[0.3, 0.7]]])


def test_classes_that_differ_in_a_symbol_stay_apart():
    p = labelled(120, 4, 3)
    found = mcsx.consensus(decorated(answers(["C", "C#", "C++"], p)))
    assert found.classes.tolist() == ["C", "C#", "C++"]
    assert found.labels.tolist() == found.classes[mcsx.consensus(answers([0, 1, 2], p)).labels].tolist()


def test_listing_two_spellings_keeps_them_apart():
    assert mcsx.consensus(answers(["e4", "e4!"]), classes=["e4", "e4!"]).classes.tolist() == ["e4", "e4!"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_judges_spellings_of_a_stray_answer_do_not_make_a_class(layout):
    frame = CLEAN.copy()
    frame.loc[:1, "plain"] = ["maybe", "Maybe."]
    assert mcsx.consensus(layout(frame)).classes.tolist() == ["no", "yes"]
    assert read_predictions(layout(frame.assign(gold=GOLD))).classes.tolist() == ["no", "yes"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_decorated_abstention_is_an_abstention(layout):
    frame = CLEAN.copy()
    frame.loc[:9, ["stop", "bold"]] = "unsure"
    found = mcsx.consensus(layout(decorated(frame)), abstain="unsure")
    assert (found.classes.tolist(), len(found.panel.codes)) == (["no", "yes"], frame.size - 20)


@pytest.mark.parametrize(
    "read", [lambda frame, y, **options: read_predictions(frame.assign(gold=y), **options), Predictions.from_labels]
)
def test_an_unlisted_answer_adds_a_class_only_if_no_classes_are_listed(read):
    frame = CLEAN.copy()
    frame.loc[:4, ["plain", "stop", "bold"]] = ["maybe", "Maybe.", "maybe"]
    with pytest.warns(mcsx.McsxWarning, match="'plain', 'stop', 'bold'.*maybe"):
        assert read(frame, GOLD).classes.tolist() == ["maybe", "no", "yes"]
    gold = [*(f"{word.title()}." for word in GOLD[:9]), *GOLD[9:]]
    with collecting_notes() as notes:
        p = read(frame, gold, classes=["yes", "no"])
    assert (p.classes.tolist(), p.y.tolist(), (~p.answered).sum()) == (["no", "yes"], GOLD.tolist(), 15)
    assert any("maybe" in note and "abstention" in note for note in notes)
    assert not any("typo" in note for note in notes)


def test_an_unlisted_true_label_is_reported():
    with pytest.warns(mcsx.McsxWarning, match="listed: maybe"):
        read_predictions(CLEAN.assign(gold=["maybe", *GOLD[1:]]), classes=["yes", "no"])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("word", ["NA", "null"])
def test_a_listed_class_is_not_a_missing_value(cli, layout, word):
    frame = answers([word, "yes"])
    expected = [word if label == "no" else label for label in mcsx.consensus(layout(CLEAN)).labels]
    cli("consensus", save(layout(frame)), "--classes", f"{word},yes", "--out", "first")
    assert read_column("first/labels.csv", "label") == expected
    cli("apply", "first", "p.csv", "--out", "new.csv")
    assert read_column("new.csv", "prediction") == expected
    assert mcsx.Recommendation.load("first").predict(layout(frame)).tolist() == expected
    save(pd.read_csv("first/to_label.csv")[:3].assign(label=word), "filled.csv")
    assert mcsx.consensus(["p.csv", "filled.csv"], classes=[word, "yes"]).is_known.sum() == 3
    p = read_predictions(save(layout(frame.assign(gold=np.array([word, "yes"])[P.truth]))), classes=[word, "yes"])
    assert (p.codes == P.codes).all()
    assert (p.truth == P.truth).all()


def test_other_gaps_stay_gaps_when_na_is_a_class():
    p = soft(60, 2, 2)
    frame = pd.DataFrame(p.probabilities[:, :, 1], columns=["a:yes", "b:yes"]).astype(str)
    frame.iloc[0] = ["NA", "?"]
    found = read_predictions(
        save(frame.assign(gold=["?", *np.array(["NA", "yes"])[p.truth[1:]]])), classes=["NA", "yes"]
    )
    np.testing.assert_allclose(found.probabilities[1:], p.probabilities[1:])
    assert (found.codes[0].tolist(), found.truth.tolist()) == ([-1, -1], [-1, *p.truth[1:]])


def test_a_word_that_may_be_a_class_is_pointed_out():
    frame = answers(["NA", "a", "b"], labelled(120, 4, 3))
    assert any("'NA'" in note and "classes=" in note for note in mcsx.consensus(save(frame)).notes)
    notes = mcsx.consensus(pd.read_csv("p.csv"), classes=["NA", "a", "b"]).notes
    assert any("keep_default_na" in note for note in notes)
    gaps = CLEAN.mask(np.random.default_rng(0).random(CLEAN.shape) < 0.2, "NA")
    assert not any("'NA'" in note for note in mcsx.consensus(save(gaps)).notes)


@pytest.mark.parametrize("convert", [pd.DataFrame, polars.from_pandas, dict, as_long])
def test_a_data_frame_is_read_like_a_file(convert):
    frame = convert(CLEAN.assign(gold=GOLD))
    p = read_predictions(frame)
    assert p.names == tuple(STYLES)
    assert (p.codes == P.codes).all()
    assert "4 members" in mcsx.describe_files(frame)


def test_data_frames_keep_their_index_and_are_not_joined_out_of_order():
    frame = CLEAN.assign(gold=GOLD).set_axis(np.arange(120) * 2)
    assert read_predictions(frame).ids.tolist() == frame.index.tolist()
    assert read_predictions([frame[["plain", "gold"]], frame[["stop"]]]).n_members == 2
    with pytest.raises(McsxError, match="index"):
        read_predictions([frame[["plain", "gold"]], frame[["stop"]][::-1]])


@pytest.mark.parametrize("given", [P.codes, P.codes.tolist(), {"a": np.eye(2), "y": [0, 1]}, {"a": [0], "y": [0, 1]}])
def test_what_is_not_a_table_is_refused(given):
    with pytest.raises(McsxError, match="from_probabilities"):
        read_predictions(given)


@pytest.mark.parametrize(
    "audit",
    [
        lambda frame, cli: mcsx.audit(Predictions.from_labels(frame, GOLD), keep=2).notes,
        lambda frame, cli: cli("read", save(frame.assign(gold=GOLD))).out.splitlines(),
        lambda frame, cli: cli("read", save(as_long(frame.assign(gold=GOLD)))).out.splitlines(),
    ],
)
def test_a_member_that_is_always_right_is_pointed_out(cli, audit):
    (note,) = [note for note in audit(CLEAN.assign(leak=GOLD), cli) if "every row" in note]
    assert "'leak'" in note


def test_the_audit_points_out_shuffled_and_inverted_members():
    p = soft(200, 3, 2)
    good, shuffled, inverted = p.probabilities[:, :, 1].T
    given = {"good": good, "shuffled": np.random.default_rng(0).permutation(shuffled), "inverted": 1 - inverted}
    notes = mcsx.audit(Predictions.from_probabilities(given, p.y), keep=2).notes
    assert any("chance: shuffled." in note for note in notes)
    assert any("'inverted' is mostly wrong" in note for note in notes)
    assert not any("good" in note for note in notes)
