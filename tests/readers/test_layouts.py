"""Layouts that people's tools write. In each, three members are right on 56, 52 and 49 of 60 rows."""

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
RIGHT = {"rf": 56, "glm": 52, "svm": 49}
LABELS = pd.DataFrame({name: np.where(RNG.permutation(60) < right, Y, 1 - Y) for name, right in RIGHT.items()})
SCORES = (0.5 + (LABELS - 0.5) * RNG.uniform(0.1, 0.95, (60, 3))).round(4)
LONG = (
    LABELS.map(WORDS.__getitem__).assign(item=range(60), gold=WORDS[Y]).melt(["item", "gold"], None, "model", "answer")
)


def right(p):
    return dict(zip(p.names, p.correct.sum(axis=0).tolist(), strict=True))


def saved(frame, name="p.csv"):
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
def test_the_published_cases(case, options):
    p = read_predictions(sorted(shared("cases").glob(case)), **options)
    assert sorted(right(p).values()) == [49, 52, 56]


@pytest.mark.parametrize("delimiter", [",", " "])
def test_numpy_s_own_text(delimiter):
    np.savetxt("p.csv", SCORES.assign(y=Y), delimiter=delimiter, header=delimiter.join([*RIGHT, "y"]))
    p = read_predictions("p.csv")
    assert right(p) == RIGHT
    assert p.classes.tolist() == [0, 1]


@pytest.mark.parametrize("answers", [LABELS, SCORES])
def test_a_name_alone_removes_no_column_that_predicts(answers):
    names = ["tree_entropy", "gini_index", "n_gram"]
    assert list(right(read_predictions(saved(answers.set_axis(names, axis=1).assign(y=Y)))).values()) == [56, 52, 49]


def test_what_was_worked_out_from_the_truth_is_no_member():
    y = np.where(np.arange(600) % 6, 0, 1)
    scores = (0.3 * y[:, None] + 0.6 * np.random.default_rng(0).random((600, 2))).round(5)
    frame = pd.DataFrame(scores, columns=["a", "b"]).assign(y=y, weight=0.1 + 0.5 * y, alpha=0.55, zero=0)
    frame = frame.assign(a_loss=abs(frame.a - y), a_correct=1 * ((frame.a > 0.5) == y), latency=scores[::-1, 0] % 0.1)
    assert read_predictions(saved(frame)).names == ("a", "b")
    assert "zero" in read_predictions("p.csv", use="zero").names


@pytest.mark.parametrize("classes", [WORDS, np.arange(2)])
def test_the_class_may_come_before_the_member(classes):
    columns = {f".pred_{classes[k]}_{name}_1_1": abs(1 - k - SCORES[name]) for name in RIGHT for k in (0, 1)}
    p = read_predictions(saved(pd.DataFrame(columns).assign(y=classes[Y])))
    assert right(p) == {f"{name}_1_1": count for name, count in RIGHT.items()}


def test_two_columns_that_sum_to_one_are_one_member_whatever_their_names():
    frame = pd.DataFrame({"V1": 1 - SCORES.rf, "V2": SCORES.rf, "glm": SCORES.glm, "y": Y})
    assert right(read_predictions(saved(frame))) == {"V2": 56, "glm": 52}


def test_caret_s_files():
    for place, name in enumerate(RIGHT):
        frame = pd.DataFrame(
            {"pred": WORDS[LABELS[name]], "obs": WORDS[Y], "no": 1 - SCORES[name], "yes": SCORES[name]}
        )
        frame = frame.assign(rowIndex=range(1, 61), alpha=0.55, Resample="Fold1")
        saved(frame.sample(frac=1, random_state=place), f"{name}.csv")
    p = read_predictions([f"{name}.csv" for name in RIGHT])
    assert right(p) == RIGHT
    assert p.probabilities is not None


def test_a_confidence_is_no_probability():
    confidences = np.maximum(SCORES, 1 - SCORES)
    for name in RIGHT:
        columns = {"inst#": range(1, 61), "actual": WORDS[Y], "predicted": WORDS[LABELS[name]]}
        saved(pd.DataFrame(columns).assign(prediction=confidences[name]), f"{name}.csv")
    wide = saved(LABELS.join(confidences.add_suffix(":confidence")).assign(y=Y))
    assert right(read_predictions([f"{name}.csv" for name in RIGHT])) == right(read_predictions(wide)) == RIGHT
    assert "confidences  of rf" in mcsx.describe_files(wide)
    assert np.allclose(read_predictions(wide).confidences, confidences)
    both = read_predictions(saved(LABELS.join(SCORES.add_suffix("_proba")).assign(y=Y)))
    assert right(both) == RIGHT
    assert both.probabilities is not None


def test_each_role_has_an_option():
    saved(pd.DataFrame({"a": SCORES.rf, "b": LABELS.glm, "c": SCORES.svm, "key": Y[::-1], "y": Y}))
    p = read_predictions("p.csv", as_probabilities="b", as_confidences="c", drop="key")
    assert right(p) == {"a": 56, "b": 52}
    assert p.probabilities is not None


def test_a_long_table_by_any_route():
    shuffled = LONG.sample(frac=1, random_state=0)
    shuffled.to_json("p.jsonl", orient="records", lines=True)
    truth = saved(LONG[["item", "gold"]][:60], "truth.csv")
    for files in (saved(shuffled), "p.jsonl", [saved(shuffled.drop(columns="gold"), "answers.csv"), truth]):
        assert right(read_predictions(files)) == RIGHT
    assert right(read_predictions("p.csv", member="model", id="item")) == RIGHT
    assert read_predictions(saved(LONG[5:])).answered.sum(axis=0).tolist() == [55, 60, 60]
    scored = LONG.assign(answer=SCORES.to_numpy().T.ravel())
    assert right(read_predictions(saved(scored))) == RIGHT


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.concat([LONG, LONG[:1]]), "Line 2 .* several answers by 'rf' about '0'"),
        (LONG.assign(gold=LONG.gold.mask(LONG.index == 60, WORDS[1 - Y[0]])), "Line 62 .* another 'gold'"),
    ],
)
def test_a_long_table_that_contradicts_itself(frame, message):
    with pytest.raises(McsxError, match=message):
        read_predictions(saved(frame))


def test_repeated_visits_do_not_make_a_wide_table_long():
    order = np.argsort(Y, kind="stable")
    frame = LABELS.assign(y=Y).iloc[order].assign(patient=np.arange(60) // 3 + 10, visit=["u", "v", "w"] * 20)
    assert right(read_predictions(saved(frame))) == RIGHT


def test_a_long_table_is_audited_and_applied(cli):
    said = cli("audit", saved(LONG), "--out", "out", "--no-tracking").out
    assert said.startswith(cli("read", "p.csv").out)
    assert "a line for each 'model'" in said
    assert len(cli("apply", "out", saved(LONG.drop(columns="gold"), "new.csv")).out.split()) == 61


def test_json_lines_with_objects_inside():
    records = [
        {"y": WORDS[y], **{m: {"no": 1 - row[m], "yes": row[m]} for m in RIGHT}}
        for y, (_, row) in zip(Y, SCORES.iterrows(), strict=True)
    ]
    Path("p.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert right(read_predictions("p.jsonl")) == RIGHT
    Path("p.jsonl").write_text('{"y": 1}\n\n{"y": \n')
    with pytest.raises(McsxError, match="Line 3 .* no JSON object"):
        read_predictions("p.jsonl")


@pytest.mark.parametrize("order", [slice(None, None, -1), RNG.permutation(60)])
def test_parquet_s_index_is_joined_on_wherever_it_is_kept(order):
    pd.DataFrame({"y": Y}).to_parquet("truth.parquet.gzip", compression="gzip")
    LABELS[["rf"]].to_parquet("rf.parquet")
    LABELS[["glm"]].iloc[order].to_parquet("glm.parquet")
    assert right(read_predictions(["truth.parquet.gzip", "rf.parquet", "glm.parquet"])) == {"rf": 56, "glm": 52}


def test_fresh_frames_beside_a_split_s_index_are_joined_by_position():
    pd.DataFrame({"y": Y}, index=RNG.permutation(200)[:60]).to_parquet("truth.parquet")
    LABELS.to_parquet("all.parquet")
    assert list(right(read_predictions(["truth.parquet", "all.parquet"])).values()) == [56, 52, 49]


def test_models_named_by_numbers():
    files = [saved(SCORES.set_axis([1400, 1300, 1200], axis=1)), saved(pd.DataFrame({"y": Y}), "truth.csv")]
    assert list(right(read_predictions(files)).values()) == [56, 52, 49]
    saved(LABELS.set_axis([1, 2, 3], axis=1))
    with pytest.raises(McsxError, match="header=True"):
        read_predictions(files)


def test_missing_holds_for_typed_numbers_and_drop_skips_anything():
    frame = LABELS.assign(y=Y, tokens=[[1, 2]] * 60)
    frame.loc[:2, "rf"] = -999
    frame.to_parquet("p.parquet")
    assert (~read_predictions("p.parquet", missing=[-999], drop="tokens").answered).sum(axis=0).tolist() == [3, 0, 0]
    with pytest.raises(McsxError, match="holds lists"):
        build(mcsx.Dataset, "file", path="p.parquet").load()
    assert list(build(mcsx.Dataset, "file", path="p.parquet", drop="tokens").load().features) == list(RIGHT)
    assert right(read_predictions(saved(LABELS.assign(y=Y, text=["x" * 200_000] + [""] * 59)), drop="text")) == RIGHT


def test_free_text_is_called_so():
    frame = LABELS.apply(lambda column: [f"After {row} steps I say {WORDS[k]}." for row, k in enumerate(column)])
    with pytest.raises(McsxError, match="free text such as 'After 0 steps"):
        read_predictions(saved(frame.assign(y=WORDS[Y])))


def test_snorkel_s_abstentions():
    rules = pd.DataFrame({"for": np.where(Y & (np.arange(60) < 30), 1, -1), "against": np.where(Y, -1, 0), "y": Y})
    with pytest.raises(McsxError, match="--abstain=-1"):
        read_predictions(saved(rules))
    p = read_predictions("p.csv", abstain=-1)
    assert (p.answered == (rules.iloc[:, :2] >= 0)).all(axis=None)
    saved_advice = mcsx.audit(p).recommendation
    assert saved_advice.predict({"for": [1, -1, -1], "against": [-1, 0, -1]}).tolist() == [1, 0, None]


def test_arff_as_weka_reads_it():
    header = (
        "@relation r\n@attribute x integer % in metres\n@attribute region {NA,EU}\n@attribute class {no,yes}\n@data\n"
    )
    Path("p.arff").write_text(header + "1.23\tNA\tyes % a remark\n?\tEU\tno\n2,?,no\n")
    features = build(mcsx.Dataset, "file", path="p.arff").load().features
    assert features.x.fillna(0).tolist() == [1.23, 0, 2]
    assert features.region.tolist() == ["NA", "EU", None]


def test_many_classes_are_read_without_an_object_for_each_number():
    probabilities = RNG.dirichlet(np.ones(200), (2000, 3))
    np.savez("p.npz", probabilities=probabilities, y=np.arange(2000) % 200)
    read_predictions("p.npz")
    tracemalloc.start()
    read_predictions("p.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * probabilities.nbytes


def test_marks_and_other_extras_do_not_hide_a_long_table():
    numbered = LONG.assign(answer=1 * (LONG.answer == "yes"), gold=1 * (LONG.gold == "yes"))
    frame = numbered.assign(acc=1 * (LONG.answer == LONG.gold), cached=np.arange(180) // 7 % 2)
    assert right(read_predictions(saved(frame))) == RIGHT
    assert right(read_predictions(saved(LABELS.assign(y=Y, hit=1 * (LABELS.rf == Y))))) == RIGHT
    with pytest.raises(McsxError, match="member='model'"):
        read_predictions(saved(LONG.drop(columns="item")))


def test_one_model_s_numbered_visits_stay_rows():
    frame = pd.DataFrame({"patient": np.arange(60) // 3 + 10, "visit": np.arange(60) % 3 + 5, "y": np.arange(60) // 30})
    assert read_predictions(saved(frame.assign(net=frame.y))).n_rows == 60


def test_answers_named_like_the_truth_beside_its_own_file():
    truth = saved(pd.DataFrame({"item": range(60), "label": WORDS[Y]}), "truth.csv")
    crowd = saved(LONG.drop(columns="gold").rename(columns={"answer": "label"}))
    assert right(read_predictions([crowd, truth])) == RIGHT


def test_indices_of_two_levels_and_an_index_that_was_left_behind():
    index = pd.MultiIndex.from_product([range(20), list("uvw")], names=["patient", "visit"])
    pd.DataFrame({"y": Y}, index=index).to_parquet("truth.parquet")
    LABELS.set_axis(index).sample(frac=1, random_state=0).to_parquet("all.parquet")
    assert list(right(read_predictions(["truth.parquet", "all.parquet"])).values()) == [56, 52, 49]
    pd.DataFrame({"y": Y}, index=RNG.permutation(60)).to_parquet("truth.parquet")
    LABELS.to_parquet("all.parquet")
    with pytest.warns(mcsx.McsxWarning, match="by position, which is used"):
        assert list(right(read_predictions(["truth.parquet", "all.parquet"])).values()) == [56, 52, 49]


def test_a_training_table_of_nothing_but_models_is_read():
    files = [saved(LABELS[["rf", "glm"]].assign(y=Y), "train.csv"), saved(LABELS[["svm"]], "svm.csv")]
    assert read_predictions(files).n_members == 3
    saved(LABELS[["rf", "glm"]].assign(y=Y, age=np.arange(60) % 7 + 20), "train.csv")
    assert read_predictions(files).names == ("svm",)


def test_copied_features_and_a_lone_confidence_are_no_members():
    for name in RIGHT:
        saved(pd.DataFrame({"male": np.arange(60) % 2, "y": Y, "pred": LABELS[name]}), f"{name}.csv")
    assert right(read_predictions([f"{name}.csv" for name in RIGHT])) == RIGHT
    with pytest.raises(McsxError, match="'score' is never below one half"):
        read_predictions(saved(pd.DataFrame({"y": Y, "score": np.maximum(SCORES.rf, 1 - SCORES.rf)})))
