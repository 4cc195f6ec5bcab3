"""Tests of reading files of open answers."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import mcsx
from mcsx import McsxError
from mcsx.readers.answers import name_frames, read_sheets
from mcsx.readers.panels import PanelArguments, read_panel

pytestmark = pytest.mark.filterwarnings("ignore::mcsx.McsxWarning")
LONG = 2**60 + 1


def questions(n_rows=60):
    rng = np.random.default_rng(0)
    truth = [f"word{row}" for row in range(n_rows)]
    members = {
        f"model_{name}": [text if rng.random() < 0.7 else f"{text}{name}" for text in truth] for name in ("a", "b", "c")
    }
    return pd.DataFrame({"id": range(n_rows), **members, "target": truth})


def test_words_for_missing_values_are_answers_and_digits_are_kept(tmp_path):
    path = tmp_path / "answers.csv"
    path.write_text(f'id,a,b,target\n1,None,NA,NA\n2,,007,7\n3,{LONG},{LONG + 1},{LONG}\n4,"1,000",0.50,1000.0\n')
    p = mcsx.read_predictions(path, open=True)
    assert p.labels.tolist() == [["None", "NA"], [None, "007"], [str(LONG), str(LONG + 1)], ["1000", "0.5"]]
    assert p.correct.tolist() == [[False, True], [False, False], [True, False], [True, False]]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_long_integers_beside_a_gap_are_not_rounded(tmp_path, suffix):
    import pyarrow.parquet

    records = [{"a": LONG, "b": 1, "target": LONG}, {"a": None, "b": 2, "target": 2}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "a.parquet")
    assert mcsx.read_predictions(tmp_path / f"a.{suffix}", open=True).labels[:, 0].tolist() == [str(LONG), None]


def test_wide_long_and_separate_tables_give_the_same_answers(tmp_path):
    wide = questions()
    long = wide.melt(["id", "target"], var_name="model", value_name="answer")
    for name, part in long.groupby("model"):
        part.drop(columns="model").sample(frac=1, random_state=0).to_csv(tmp_path / f"{name}.csv", index=False)
    described = wide.assign(text=[f"What is number {row}?" for row in wide.id], topic=["sums", "words"] * 30, tokens=9)
    for source in (described, long.assign(tokens=range(180)), sorted(tmp_path.glob("*.csv"))):
        p = mcsx.read_predictions(source, open=True)
        assert p.to_frame().sort_index().to_dict() == wide.drop(columns=["id", "target"]).to_dict()


def test_a_member_whose_answers_all_differ_is_not_taken_for_the_id():
    assert mcsx.read_predictions(questions().drop(columns="id"), open=True).n_members == 3


def messages(function, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            function(*arguments)
        except McsxError as error:
            return str(error)
    return " ".join(str(warning.message) for warning in caught)


def layouts(wide):
    long = wide.melt(wide.columns.intersection(["id", "target"]), var_name="model", value_name="answer")
    files = [part.drop(columns="model").sample(frac=1, random_state=part.index[0]) for _, part in long.groupby("model")]
    return {"wide": wide, "long": long, "files": files, "samples": pd.concat([long.assign(sample=n) for n in (1, 2)])}


def read_for_consensus(source):
    path, frames = name_frames(source)
    settings = PanelArguments(path=path)
    return read_panel(read_sheets(settings, frames=frames), settings)


@pytest.mark.parametrize("layout", ["wide", "long", "files", "samples"])
@pytest.mark.parametrize("has_truth", [True, False])
@pytest.mark.parametrize(
    "spell", [lambda n: n, lambda n: n / 4, lambda n: f"word{n}"], ids=["whole", "fraction", "text"]
)
def test_open_is_suggested_for_open_answers_but_not_for_many_classes(layout, has_truth, spell):
    def advice(truth):
        rng = np.random.default_rng(0)
        # Each wrong answer is a stray reply that occurs only once.
        strays = rng.permutation(3 * len(truth)).reshape(3, -1) + 5000
        columns = dict(zip("abc", np.where(rng.random(strays.shape) < 0.75, truth, strays), strict=True))
        wide = pd.DataFrame(columns | ({"target": truth} if has_truth else {})).map(spell)
        source = layouts(wide.assign(id=[f"q{row}" for row in wide.index]))[layout]
        return messages(mcsx.read_predictions if has_truth else read_for_consensus, source)

    assert advice(np.arange(25) * 7 + 3).count("give open=True") == 1
    assert "open=True" not in advice(np.arange(200) % 40)


def test_open_is_not_suggested_for_sparse_features():
    first = np.append(np.zeros(100), np.arange(1, 21) * 1.37)
    features = pd.DataFrame({"first": first, "second": np.append(first[:-1], 0), "target": ["no", "yes"] * 60})
    error = messages(mcsx.read_predictions, features)
    assert "features" in error
    assert "open=True" not in error


def test_from_labels_suggests_from_answers():
    table = questions()
    assert "from_answers" in messages(mcsx.Predictions.from_labels, table[["model_a", "model_b"]], table.target)
    table = pd.concat([table] * 2)
    assert "from_answers" not in messages(mcsx.Predictions.from_labels, table[["model_a", "model_b"]], table.target)
    assert "from_answers" not in messages(mcsx.read_predictions, questions())


def test_a_function_is_loaded_from_its_file(tmp_path):
    (tmp_path / "clean.py").write_text("def upper(text):\n    return text.upper()\n")
    p = mcsx.read_predictions(questions(), open=True, normalise=f"{tmp_path / 'clean.py'}:upper")
    assert p.y[0] == "WORD0"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normalise": "none"}, "only for open answers"),
        ({"open": True, "decimal": "comma"}, "reads 1,500 as 1500"),
        ({"open": True, "classes": ["a", "b"]}, "have no classes"),
        ({"open": True, "normalise": "lower"}, "must be 'standard', 'none' or a function"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(McsxError, match=message):
        mcsx.read_predictions(questions(), **options)
