import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import shared

import mcsx
from mcsx import McsxError
from mcsx.components.registry import build
from mcsx.predictions.limits import LIMITS

FRAME = pd.DataFrame(
    {
        "größe": [1.5, 2.25, np.nan, 1234.5, -0.5, 7.0] * 5,
        "count": [3.0, 1, 2, 2, 9, 4] * 5,
        "colour": ["red", "none", None, "café", "red", "a, b"] * 5,
        "class": ["yes", "no", "no", "yes", "né", "né"] * 5,
    }
)
CLEAN = FRAME.to_csv(index=False)
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",")


def load(content, name="data.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return build(mcsx.Dataset, "file", path=name, **options).load()


def assert_clean(data):
    assert list(data.features) == ["größe", "count", "colour"]
    np.testing.assert_array_equal(data.features.iloc[:, :2].to_numpy(), FRAME.iloc[:, :2].to_numpy())
    assert data.features["colour"].fillna("").tolist() == FRAME["colour"].fillna("").tolist()
    assert data.y.tolist() == FRAME["class"].tolist()


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "thousands": EUROPEAN.replace("1234,5", "1.234,5"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "excel's unicode text": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "excel's sep line": "sep=;\n" + EUROPEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n", 3) + "\n\n",
    "title": "Results, 2024\n\n" + CLEAN,
    "padded title": "Results;;;\nby the lab;;;\n;;;\n" + EUROPEAN,
    "stray spaces": FRAME.to_csv(index=False, sep=";").replace(";", " ; "),
    "saved index": FRAME.to_csv(),
    "index saved twice": pd.concat([pd.Series(range(30), name="Unnamed: 0"), FRAME], axis=1).to_csv(),
    "r's row names": FRAME.to_csv(index_label=False),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "repeated header": FRAME[:9].to_csv(index=False) + FRAME[9:].to_csv(index=False),
    **{f"{mark} for missing": FRAME.to_csv(index=False, na_rep=mark) for mark in ("?", "NA", "n/a")},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(variant):
    assert_clean(load(VARIANTS[variant]))


def test_other_formats_read_as_the_clean_csv():
    assert_clean(load(gzip.compress(CLEAN.encode()), "data.csv.gz"))
    assert_clean(load(FRAME.set_axis(np.arange(30)[::-1] ** 2).to_parquet(), "data.parquet"))
    FRAME.to_excel("book.xlsx", startrow=2, startcol=1)
    assert_clean(load(Path("book.xlsx").read_bytes(), "book.xlsx"))
    header = "% a comment\n@relation r\n@attribute größe real\n@attribute count integer [1,9]\n"
    header += "@attribute colour {red, none, café, 'a, b'}\n@attribute class {yes,no,né}\n@data\n"
    assert_clean(load(header + FRAME.to_csv(index=False, header=False, na_rep="?", quotechar="'"), "data.arff"))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            CLEAN.replace("2.25", "oops", 1),
            {},
            r"Line 3 of 'data.csv' has 'oops' in column 'größe'.*dataset.text=\[größe\]",
        ),
        (CLEAN.replace("2.25", "inf", 1), {}, "Line 3 .* 'inf'"),
        ("x;class\n1,234;a\n2,345;b\n", {}, "dataset.decimal=point or dataset.decimal=comma"),
        ("x;class\n1.234;a\n2.345;b\n", {}, "dataset.decimal=point"),
        ("x;class\n1,5;a\n2,5;b\n3.5;b\n", {}, "Line 4 .* '3.5'"),
        ("x,class\n1,1\n2,2\n3,2\n4,two\n", {}, "Line 5 .* 'two'"),
        (CLEAN + "Notes,12\n", {}, "Line 32 .* 2 cells.* 4 columns"),
        (CLEAN.replace("yes", "", 1), {}, "Line 2 .* no value in column 'class'"),
        (CLEAN.replace("count", "colour"), {}, "several columns named 'colour'"),
        (CLEAN, {"target": "clas"}, "'clas'.*mean 'class'"),
        (CLEAN, {"drop": ["id"]}, "no column 'id'"),
        (CLEAN.replace("class", "outcome"), {}, "dataset.target=outcome"),
        (CLEAN, {"encoding": "ascii"}, "cannot be read as text"),
        (b"PK\x03\x04\x00\x00", {}, "not plain text"),
        ("", {}, "is empty"),
        ("x,class\n", {}, "no rows"),
    ],
)
def test_what_is_wrong_or_ambiguous_gets_a_message(content, options, message):
    with pytest.raises(McsxError, match=message):
        load(content, **options)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.arff", "a.csv.gz"])
def test_a_damaged_file_gets_a_message(name):
    with pytest.raises(McsxError, match="cannot be read as"):
        load("not this format", name)


def test_options_settle_what_is_ambiguous():
    assert load("x;class\n1,234;a\n2,345;b\n", decimal="comma").features.x.tolist() == [1.234, 2.345]
    assert load("x;class\n1,234;a\n2,345;b\n", decimal="point").features.x.tolist() == [1234, 2345]
    assert load("x,class\n2,a\n4,b\n5more,b\n", text="x").features.x.tolist() == ["2", "4", "5more"]
    assert load("x,class\n2,NA\n4,EU\n", missing=["?"]).y.tolist() == ["NA", "EU"]
    assert load("x,class\n2,да\n4,нет\n".encode("cp1251"), encoding="cp1251").y.tolist() == ["да", "нет"]
    with pd.ExcelWriter("book.xlsx") as book:
        FRAME[:3].to_excel(book, sheet_name="draft", index=False)
        FRAME.to_excel(book, sheet_name="final", index=False)
    with pytest.raises(McsxError, match="draft.*dataset.sheet=final"):
        build(mcsx.Dataset, "file", path="book.xlsx").load()
    assert_clean(build(mcsx.Dataset, "file", path="book.xlsx", sheet="final").load())


@pytest.mark.parametrize(
    "column", [{"patient_id": np.arange(30) * 7}, {"n": np.arange(30)}, {"fold": np.arange(30) % 5}]
)
def test_an_id_or_metadata_is_pointed_out_and_left_out_unless_asked_for(column):
    content, (name,) = FRAME.assign(**column).to_csv(index=False), column
    with pytest.warns(mcsx.McsxWarning, match=f"'{name}'.*dataset.use"):
        assert_clean(load(content))
    assert name in load(content, use=name).features


def test_a_feature_that_is_only_named_like_metadata_is_kept():
    assert "seed" in load(FRAME.assign(seed=["norm", "abnorm"] * 15).to_csv(index=False)).features


def test_too_many_cells_are_refused(monkeypatch):
    monkeypatch.setitem(LIMITS, "file cells", 50)
    with pytest.raises(McsxError, match="limit.* 50"):
        load(CLEAN)


@pytest.mark.parametrize(
    ("published", "clean", "options"),
    [
        ("breast-cancer-wisconsin.data", "breast-w", {"drop": ["1"]}),
        ("breast.w.arff", "breast-w", {}),
        ("credit.g.arff", "credit-g", {}),
        ("ionosphere.csv", "ionosphere", {}),
        ("soybean.arff", "soybean", {}),
    ],
)
def test_files_as_published_equal_their_clean_copies(published, clean, options):
    one = build(mcsx.Dataset, "file", path=shared(f"as-published/{published}"), **options).load()
    other = build(mcsx.Dataset, "file", path=shared(f"tables/{clean}.csv")).load()
    pd.testing.assert_frame_equal(one.features.set_axis(other.features.columns, axis=1), other.features)
    assert (pd.factorize(one.y)[0] == pd.factorize(other.y)[0]).all()


def test_the_id_of_a_headerless_file_is_pointed_out():
    with pytest.warns(mcsx.McsxWarning, match="'1'.* an id.*dataset.drop"):
        build(mcsx.Dataset, "file", path=shared("as-published/breast-cancer-wisconsin.data")).load()


@pytest.mark.parametrize("typo", ["Yes", "yes.", "ｙｅｓ"])
def test_a_rare_spelling_of_a_true_label_stays_distinct_but_is_pointed_out(typo):
    with pytest.warns(mcsx.McsxWarning, match=f"Line 2 .* '{typo}' .*'yes'"):
        assert load(CLEAN.replace("yes", typo, 1)).y[0] == typo


def test_invisible_unicode_differences_are_ignored():
    assert_clean(load(CLEAN.replace("né", "ne\u0301", 1).replace("a, b", "a,\u00a0b", 1)))
