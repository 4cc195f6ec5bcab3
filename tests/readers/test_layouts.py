"""The file layouts that common tools write. In every layout, three members are right on 56, 52 and 49 of 60 rows."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import shared

import mcsx
from mcsx import McsxError, read_predictions
from mcsx.components.registry import build

RNG = np.random.default_rng(0)
Y = RNG.permutation(60) % 2
WORDS = np.array(["no", "yes"])
CORRECT_COUNTS = {"rf": 56, "glm": 52, "svm": 49}
LABELS = pd.DataFrame({name: np.where(RNG.permutation(60) < right, Y, 1 - Y) for name, right in CORRECT_COUNTS.items()})
SCORES = (0.5 + (LABELS - 0.5) * RNG.uniform(0.1, 0.95, (60, 3))).round(4)
LONG = (
    LABELS.map(WORDS.__getitem__).assign(item=range(60), gold=WORDS[Y]).melt(["item", "gold"], None, "model", "answer")
)


def correct_counts(p):
    return dict(zip(p.names, p.correct.sum(axis=0).tolist(), strict=True))


def save_csv(frame, name="p.csv"):
    frame.to_csv(name, index=False)
    return name


@pytest.mark.parametrize(
    ("case", "options"),
    [
        *((name, {}) for name in ("exponents.csv", "model-names.csv", "class-first.csv", "long.csv", "long.jsonl")),
        *((name, {}) for name in ("tuning-columns/*", "parquet-index/*", "numeric-header/*", "weka/*")),
        ("competition/[ot][or]*", {}),
        ("tuning-columns/*", {"target": "obs"}),
    ],
)
def test_the_sample_files_from_other_tools_are_read(case, options):
    p = read_predictions(sorted(shared("cases").glob(case)), **options)
    assert sorted(correct_counts(p).values()) == [49, 52, 56]


@pytest.mark.parametrize("delimiter", [",", " "])
def test_text_from_numpy_savetxt_is_read(delimiter):
    np.savetxt("p.csv", SCORES.assign(y=Y), delimiter=delimiter, header=delimiter.join([*CORRECT_COUNTS, "y"]))
    p = read_predictions("p.csv")
    assert correct_counts(p) == CORRECT_COUNTS
    assert p.classes.tolist() == [0, 1]


@pytest.mark.parametrize("answers", [LABELS, SCORES])
def test_a_predictive_column_is_kept_despite_a_name_like_metadata(answers):
    names = ["tree_entropy", "gini_index", "n_gram"]
    assert list(correct_counts(read_predictions(save_csv(answers.set_axis(names, axis=1).assign(y=Y)))).values()) == [
        56,
        52,
        49,
    ]


def test_columns_computed_from_the_true_labels_are_not_members():
    y = np.where(np.arange(600) % 6, 0, 1)
    scores = (0.3 * y[:, None] + 0.6 * np.random.default_rng(0).random((600, 2))).round(5)
    frame = pd.DataFrame(scores, columns=["a", "b"]).assign(y=y, weight=0.1 + 0.5 * y, alpha=0.55, zero=0)
    frame = frame.assign(a_loss=abs(frame.a - y), a_correct=1 * ((frame.a > 0.5) == y), latency=scores[::-1, 0] % 0.1)
    assert read_predictions(save_csv(frame)).names == ("a", "b")
    assert "zero" in read_predictions("p.csv", use="zero").names


@pytest.mark.parametrize("classes", [WORDS, np.arange(2)])
def test_the_class_may_come_before_the_member(classes):
    columns = {f".pred_{classes[k]}_{name}_1_1": abs(1 - k - SCORES[name]) for name in CORRECT_COUNTS for k in (0, 1)}
    p = read_predictions(save_csv(pd.DataFrame(columns).assign(y=classes[Y])))
    assert correct_counts(p) == {f"{name}_1_1": count for name, count in CORRECT_COUNTS.items()}


def test_two_columns_that_sum_to_one_are_one_member_whatever_their_names():
    frame = pd.DataFrame({"V1": 1 - SCORES.rf, "V2": SCORES.rf, "glm": SCORES.glm, "y": Y})
    assert correct_counts(read_predictions(save_csv(frame))) == {"V2": 56, "glm": 52}


def test_files_from_caret_are_read():
    for place, name in enumerate(CORRECT_COUNTS):
        frame = pd.DataFrame(
            {"pred": WORDS[LABELS[name]], "obs": WORDS[Y], "no": 1 - SCORES[name], "yes": SCORES[name]}
        )
        frame = frame.assign(rowIndex=range(1, 61), alpha=0.55, Resample="Fold1")
        save_csv(frame.sample(frac=1, random_state=place), f"{name}.csv")
    p = read_predictions([f"{name}.csv" for name in CORRECT_COUNTS])
    assert correct_counts(p) == CORRECT_COUNTS
    assert p.probabilities is not None


def test_a_confidence_is_not_read_as_a_probability():
    confidences = np.maximum(SCORES, 1 - SCORES)
    for name in CORRECT_COUNTS:
        columns = {"inst#": range(1, 61), "actual": WORDS[Y], "predicted": WORDS[LABELS[name]]}
        save_csv(pd.DataFrame(columns).assign(prediction=confidences[name]), f"{name}.csv")
    wide = save_csv(LABELS.join(confidences.add_suffix(":confidence")).assign(y=Y))
    assert (
        correct_counts(read_predictions([f"{name}.csv" for name in CORRECT_COUNTS]))
        == correct_counts(read_predictions(wide))
        == CORRECT_COUNTS
    )
    assert "confidences  of rf" in mcsx.describe_files(wide)
    assert np.allclose(read_predictions(wide).confidences, confidences)
    both = read_predictions(save_csv(LABELS.join(SCORES.add_suffix("_proba")).assign(y=Y)))
    assert correct_counts(both) == CORRECT_COUNTS
    assert both.probabilities is not None


def test_each_role_has_an_option():
    save_csv(pd.DataFrame({"a": SCORES.rf, "b": LABELS.glm, "c": SCORES.svm, "key": Y[::-1], "y": Y}))
    p = read_predictions("p.csv", as_probabilities="b", as_confidences="c", drop="key")
    assert correct_counts(p) == {"a": 56, "b": 52}
    assert p.probabilities is not None


def test_a_long_table_reads_the_same_in_every_form():
    shuffled = LONG.sample(frac=1, random_state=0)
    shuffled.to_json("p.jsonl", orient="records", lines=True)
    truth = save_csv(LONG[["item", "gold"]][:60], "truth.csv")
    for files in (save_csv(shuffled), "p.jsonl", [save_csv(shuffled.drop(columns="gold"), "answers.csv"), truth]):
        assert correct_counts(read_predictions(files)) == CORRECT_COUNTS
    assert correct_counts(read_predictions("p.csv", member="model", id="item")) == CORRECT_COUNTS
    assert read_predictions(save_csv(LONG[5:])).answered.sum(axis=0).tolist() == [55, 60, 60]
    scored = LONG.assign(answer=SCORES.to_numpy().T.ravel())
    assert correct_counts(read_predictions(save_csv(scored))) == CORRECT_COUNTS


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.concat([LONG, LONG[:1]]), "Line 2 .* 'rf'.*'0'"),
        (LONG.assign(gold=LONG.gold.mask(LONG.index == 60, WORDS[1 - Y[0]])), "Line 62 .*'gold'.*'item'"),
    ],
)
def test_a_long_table_that_contradicts_itself_is_an_error(frame, message):
    with pytest.raises(McsxError, match=message):
        read_predictions(save_csv(frame))


def test_repeated_visits_do_not_make_a_wide_table_long():
    order = np.argsort(Y, kind="stable")
    frame = LABELS.assign(y=Y).iloc[order].assign(patient=np.arange(60) // 3 + 10, visit=["u", "v", "w"] * 20)
    assert correct_counts(read_predictions(save_csv(frame))) == CORRECT_COUNTS


def test_a_long_table_is_audited_and_applied(cli):
    output = cli("audit", save_csv(LONG), "--out", "out", "--no-tracking").out
    assert output.startswith(cli("read", "p.csv").out)
    assert "'model'" in output.splitlines()[0]
    assert len(cli("apply", "out", save_csv(LONG.drop(columns="gold"), "new.csv")).out.split()) == 61


def test_json_lines_may_hold_nested_objects():
    records = [
        {"y": WORDS[y], **{m: {"no": 1 - row[m], "yes": row[m]} for m in CORRECT_COUNTS}}
        for y, (_, row) in zip(Y, SCORES.iterrows(), strict=True)
    ]
    Path("p.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert correct_counts(read_predictions("p.jsonl")) == CORRECT_COUNTS
    Path("p.jsonl").write_text('{"y": 1}\n\n{"y": \n')
    with pytest.raises(McsxError, match="Line 3 .* JSON"):
        read_predictions("p.jsonl")


@pytest.mark.parametrize("order", [slice(None, None, -1), RNG.permutation(60)])
def test_parquet_files_are_joined_on_their_index_however_it_is_stored(order):
    pd.DataFrame({"y": Y}).to_parquet("truth.parquet.gzip", compression="gzip")
    LABELS[["rf"]].to_parquet("rf.parquet")
    LABELS[["glm"]].iloc[order].to_parquet("glm.parquet")
    assert correct_counts(read_predictions(["truth.parquet.gzip", "rf.parquet", "glm.parquet"])) == {
        "rf": 56,
        "glm": 52,
    }


def test_a_default_index_and_an_unrelated_index_are_joined_by_position():
    pd.DataFrame({"y": Y}, index=RNG.permutation(200)[:60]).to_parquet("truth.parquet")
    LABELS.to_parquet("all.parquet")
    assert list(correct_counts(read_predictions(["truth.parquet", "all.parquet"])).values()) == [56, 52, 49]


def test_models_named_by_numbers():
    files = [save_csv(SCORES.set_axis([1400, 1300, 1200], axis=1)), save_csv(pd.DataFrame({"y": Y}), "truth.csv")]
    assert list(correct_counts(read_predictions(files)).values()) == [56, 52, 49]
    save_csv(LABELS.set_axis([1, 2, 3], axis=1))
    with pytest.raises(McsxError, match="header=True"):
        read_predictions(files)


def test_missing_applies_to_numeric_columns_and_drop_to_any_column():
    frame = LABELS.assign(y=Y, tokens=[[1, 2]] * 60)
    frame.loc[:2, "rf"] = -999
    frame.to_parquet("p.parquet")
    assert (~read_predictions("p.parquet", missing=[-999], drop="tokens").answered).sum(axis=0).tolist() == [3, 0, 0]
    with pytest.raises(McsxError, match="'tokens'.* lists"):
        build(mcsx.Dataset, "file", path="p.parquet").load()
    assert list(build(mcsx.Dataset, "file", path="p.parquet", drop="tokens").load().features) == list(CORRECT_COUNTS)
    assert (
        correct_counts(read_predictions(save_csv(LABELS.assign(y=Y, text=["x" * 200_000] + [""] * 59)), drop="text"))
        == CORRECT_COUNTS
    )


def test_the_error_for_free_text_quotes_an_example():
    frame = LABELS.apply(lambda column: [f"After {row} steps I say {WORDS[k]}." for row, k in enumerate(column)])
    with pytest.raises(McsxError, match="free text.*'After 0 steps"):
        read_predictions(save_csv(frame.assign(y=WORDS[Y])))


def test_snorkel_abstentions_need_the_abstain_option():
    rules = pd.DataFrame({"for": np.where(Y & (np.arange(60) < 30), 1, -1), "against": np.where(Y, -1, 0), "y": Y})
    with pytest.raises(McsxError, match="--abstain=-1"):
        read_predictions(save_csv(rules))
    p = read_predictions("p.csv", abstain=-1)
    assert (p.answered == (rules.iloc[:, :2] >= 0)).all(axis=None)
    recommendation = mcsx.audit(p).recommendation
    assert recommendation.predict({"for": [1, -1, -1], "against": [-1, 0, -1]}).tolist() == [1, 0, None]


def test_arff_as_weka_reads_it():
    header = (
        "@relation r\n@attribute x integer % in metres\n@attribute region {NA,EU}\n@attribute class {no,yes}\n@data\n"
    )
    Path("p.arff").write_text(header + "1.23\tNA\tyes % a remark\n?\tEU\tno\n2,?,no\n")
    features = build(mcsx.Dataset, "file", path="p.arff").load().features
    assert features.x.fillna(0).tolist() == [1.23, 0, 2]
    assert features.region.tolist() == ["NA", "EU", None]


def test_many_classes_are_read_without_a_python_object_per_number():
    probabilities = RNG.dirichlet(np.ones(200), (2000, 3))
    np.savez("p.npz", probabilities=probabilities, y=np.arange(2000) % 200)
    read_predictions("p.npz")
    tracemalloc.start()
    read_predictions("p.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * probabilities.nbytes


def test_correctness_flags_and_extra_columns_do_not_hide_a_long_table():
    numbered = LONG.assign(answer=1 * (LONG.answer == "yes"), gold=1 * (LONG.gold == "yes"))
    frame = numbered.assign(acc=1 * (LONG.answer == LONG.gold), cached=np.arange(180) // 7 % 2)
    assert correct_counts(read_predictions(save_csv(frame))) == CORRECT_COUNTS
    assert correct_counts(read_predictions(save_csv(LABELS.assign(y=Y, hit=1 * (LABELS.rf == Y))))) == CORRECT_COUNTS
    with pytest.raises(McsxError, match="member='model'"):
        read_predictions(save_csv(LONG.drop(columns="item")))


def test_numbered_visits_are_not_mistaken_for_members():
    frame = pd.DataFrame({"patient": np.arange(60) // 3 + 10, "visit": np.arange(60) % 3 + 5, "y": np.arange(60) // 30})
    assert read_predictions(save_csv(frame.assign(net=frame.y))).n_rows == 60


def test_a_label_column_holds_answers_if_the_true_labels_have_their_own_file():
    truth = save_csv(pd.DataFrame({"item": range(60), "label": WORDS[Y]}), "truth.csv")
    crowd = save_csv(LONG.drop(columns="gold").rename(columns={"answer": "label"}))
    assert correct_counts(read_predictions([crowd, truth])) == CORRECT_COUNTS


def test_a_multi_index_is_joined_on_and_a_stale_index_is_ignored():
    index = pd.MultiIndex.from_product([range(20), list("uvw")], names=["patient", "visit"])
    pd.DataFrame({"y": Y}, index=index).to_parquet("truth.parquet")
    LABELS.set_axis(index).sample(frac=1, random_state=0).to_parquet("all.parquet")
    assert list(correct_counts(read_predictions(["truth.parquet", "all.parquet"])).values()) == [56, 52, 49]
    pd.DataFrame({"y": Y}, index=RNG.permutation(60)).to_parquet("truth.parquet")
    LABELS.to_parquet("all.parquet")
    with pytest.warns(mcsx.McsxWarning, match="by position.* index"):
        assert list(correct_counts(read_predictions(["truth.parquet", "all.parquet"])).values()) == [56, 52, 49]


def test_a_training_table_of_nothing_but_models_is_read():
    files = [save_csv(LABELS[["rf", "glm"]].assign(y=Y), "train.csv"), save_csv(LABELS[["svm"]], "svm.csv")]
    assert read_predictions(files).n_members == 3
    save_csv(LABELS[["rf", "glm"]].assign(y=Y, age=np.arange(60) % 7 + 20), "train.csv")
    assert read_predictions(files).names == ("svm",)


def test_copied_features_and_a_lone_confidence_are_not_members():
    for name in CORRECT_COUNTS:
        save_csv(pd.DataFrame({"male": np.arange(60) % 2, "y": Y, "pred": LABELS[name]}), f"{name}.csv")
    assert correct_counts(read_predictions([f"{name}.csv" for name in CORRECT_COUNTS])) == CORRECT_COUNTS
    with pytest.raises(McsxError, match="'score'.* confidence"):
        read_predictions(save_csv(pd.DataFrame({"y": Y, "score": np.maximum(SCORES.rf, 1 - SCORES.rf)})))
