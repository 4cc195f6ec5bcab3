from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import soft

import mcsx
from mcsx import McsxError, read_predictions

CLASSES = np.array(["bird", "cat", "wild_dog"])
P = soft(60, 3, 3)
NAMES = ("rf", "svm_2", "net")
Y = CLASSES[P.truth]
LABELS = pd.DataFrame(CLASSES[P.codes], columns=NAMES)


def save_csv(frame, name="p.csv", **options):
    frame.to_csv(name, **{"index": False, **options})
    return name


def assert_same(p, probabilities=False, names=NAMES):
    assert p.names == names
    assert (p.y == Y).all()
    assert (p.codes == P.codes).all()
    if probabilities:
        np.testing.assert_allclose(p.probabilities, P.probabilities)
    else:
        assert p.probabilities is None


def test_metadata_columns_are_skipped_with_a_warning():
    frame = LABELS.assign(
        row_id=np.arange(60) * 3, topic="pets", fold=np.arange(60) % 3, seconds=np.arange(60) / 7, **{"class": Y}
    )
    with pytest.warns(mcsx.McsxWarning) as caught:
        assert_same(read_predictions(save_csv(frame)))
    assert [str(warning.message).split("'")[1] for warning in caught] == ["row_id", "topic", "fold", "seconds"]


@pytest.mark.parametrize("pattern", ["{}:{}", "{}_{}", "{}.{}", "{}[{}]", "{}_proba_{}", "{} {}"])
def test_probability_columns_by_model_and_class(pattern):
    columns = {
        pattern.format(name, CLASSES[k]): P.probabilities[:, m, k] for m, name in enumerate(NAMES) for k in (2, 0, 1)
    }
    assert_same(read_predictions(save_csv(pd.DataFrame({**columns, "y": Y}), sep=";", decimal=",")), probabilities=True)


def test_models_numbered_like_classes_are_still_labels():
    frame = pd.DataFrame(P.codes, columns=["model_0", "model_1", "model_2"]).assign(y=P.truth)
    assert (read_predictions(save_csv(frame)).codes == P.codes).all()


def test_one_column_a_model_for_two_classes():
    two = soft(60, 2, 2)
    frame = pd.DataFrame(two.probabilities[:, :, 1], columns=["a", "b"])
    for y in (two.y, 2 * two.y - 1, two.y.astype(bool)):
        np.testing.assert_allclose(read_predictions(save_csv(frame.assign(y=y))).probabilities, two.probabilities)
    named = save_csv(frame.assign(y=np.array(["well", "ill"])[two.y]))
    with pytest.raises(McsxError, match="'a'.*positive="):
        read_predictions(named)
    np.testing.assert_allclose(read_predictions(named, positive="ill").probabilities, two.probabilities[:, :, ::-1])
    numbered = save_csv(frame.set_axis(["m_0", "m_1"], axis=1).assign(y=two.y))
    with pytest.raises(McsxError, match="do not sum to 1.*positive=1"):
        read_predictions(numbered)
    assert read_predictions(numbered, positive=1).names == ("m_0", "m_1")


def test_empty_cells_are_abstentions_and_case_is_ignored():
    frame = LABELS.assign(rf=LABELS.rf.str.upper().mask(np.arange(60) < 5), y=Y)
    assert (read_predictions(save_csv(frame)).codes[:, 0] == np.where(np.arange(60) < 5, -1, P.codes[:, 0])).all()


def one_file_a_model(ids="id"):
    rng, key = np.random.default_rng(0), {ids: [f"r{row}" for row in range(60)]}
    files = [save_csv(pd.DataFrame({**key, "class": Y}), "truth.csv")]
    for member, name in enumerate(NAMES):
        frame = pd.DataFrame(P.probabilities[:, member], columns=CLASSES).assign(**key, prediction=LABELS[name])
        files.append(save_csv(frame.iloc[rng.permutation(60)], f"{name}.csv"))
    return files


@pytest.mark.parametrize("ids", ["id", "image", "date"])
def test_files_are_joined_on_their_id_never_by_position(ids):
    assert_same(read_predictions(one_file_a_model(ids)), probabilities=True)


def test_a_saved_index_is_an_id_too():
    files = [
        save_csv(LABELS[[name]].assign(y=Y).iloc[::step], f"{name}.csv", index=True)
        for name, step in zip(NAMES, (1, -1, -1), strict=True)
    ]
    assert_same(read_predictions(files))


def test_rows_that_a_file_lacks_are_abstentions():
    files = one_file_a_model()
    save_csv(pd.read_csv("net.csv")[:50], "net.csv")
    with pytest.warns(mcsx.McsxWarning, match="'net.csv'.* 10 .* 60 ids"):
        assert (~read_predictions(files).answered).sum(axis=0).tolist() == [0, 0, 10]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda frame: frame.drop(columns="id"), "id column 'id'.*'net.csv'"),
        (lambda frame: pd.concat([frame, frame[:1]]), "Line 62 of 'net.csv'.* id 'r"),
        (lambda frame: frame.assign(id=frame.id + "x"), "'net.csv'.*id='none'"),
        (lambda frame: frame.assign(**{"class": "cat"}), "'net.csv'.*'cat'.* earlier file"),
        (lambda frame: frame.assign(cat=frame.cat * 100), "do not sum to 1"),
    ],
)
def test_files_that_do_not_fit_get_a_message(edit, message):
    files = one_file_a_model()
    save_csv(edit(pd.read_csv("net.csv")), "net.csv")
    with pytest.raises(McsxError, match=message):
        read_predictions(files)


def test_the_error_for_a_word_among_numeric_labels_names_its_cell():
    Path("p.csv").write_text("a,b,y\n0,1,1\n1,timeout,0\n1,1,1\n0,0,0\n")
    with pytest.raises(McsxError, match="Line 3 of 'p.csv' has 'timeout' in column 'b'"):
        read_predictions("p.csv")
    assert read_predictions("p.csv", missing=["timeout"]).codes[1, 1] == -1


def test_numpy_files():
    np.savez("a.npz", labels=CLASSES[P.codes], y=Y, names=NAMES)
    assert_same(read_predictions("a.npz"))
    np.savez("indices.npz", probabilities=P.probabilities, classes=CLASSES, y=P.truth, names=NAMES)
    assert_same(read_predictions("indices.npz"), probabilities=True)
    np.savez("merged.npz", probabilities=P.probabilities, classes=CLASSES, y=P.truth % 2, names=NAMES)
    with pytest.raises(McsxError, match="unclear which class each number means"):
        read_predictions("merged.npz")
    np.savez("b.npz", probabilities=P.probabilities[:, :, ::-1], classes=CLASSES[::-1], y=Y, names=NAMES)
    assert_same(read_predictions("b.npz"), probabilities=True)
    for member, name in enumerate(NAMES):
        np.save(name, P.probabilities[:, member])
    np.save("y", Y)
    assert_same(read_predictions([*(f"{name}.npy" for name in NAMES), "y.npy"]), probabilities=True)
    np.save("table", CLASSES[np.column_stack([P.codes, P.truth])])
    assert_same(read_predictions("table.npy"), names=("1", "2", "3"))
    np.savez("pickled.npz", y=Y.astype(object))
    with pytest.raises(McsxError, match="without pickled objects"):
        read_predictions("pickled.npz")


@pytest.mark.parametrize("options", [{}, {"missing": [-9]}, {"logits": True}])
@pytest.mark.parametrize("order", [[0, 1, 2], [1, 2, 0]])
def test_an_array_of_probabilities_is_read_like_a_table_of_its_columns(options, order):
    values = P.probabilities[:, :, order].astype(np.float32)
    values = np.log(values) if "logits" in options else values
    values[0, 1] = -9 if "missing" in options else np.nan
    np.savez("p.npz", probabilities=values, classes=CLASSES[order], y=Y, names=NAMES)
    titles = [f"{name}:{label}" for name in NAMES for label in CLASSES[order]]
    table = read_predictions(pd.DataFrame(values.reshape(60, -1), columns=titles).assign(y=Y), **options)
    p = read_predictions("p.npz", **options)
    assert p.codes[0, 1] == -1
    np.testing.assert_allclose(p.probabilities, table.probabilities)
    np.testing.assert_allclose(p.probabilities[1:], P.probabilities[1:], atol=1e-6)


def test_a_shared_key_of_any_name_is_an_id_and_submission_files_need_a_truth_file():
    key = {"sample": np.arange(60) ** 2}
    files = [save_csv(pd.DataFrame({**key, "label": LABELS[name]})[::-1], f"{name}.csv") for name in NAMES]
    with pytest.raises(McsxError, match="truth.csv"):
        read_predictions(files)
    assert_same(read_predictions([*files, save_csv(pd.DataFrame({**key, "label": Y}), "truth.csv")]))


@pytest.mark.parametrize("name", ["confidence", "score"])
def test_the_confidence_in_a_label_does_not_replace_the_label(name):
    two = soft(60, 2, 2)
    columns = [{"y": two.y, "pred": two.codes[:, m], name: two.probabilities[:, m].max(axis=1)} for m in (0, 1)]
    with pytest.warns(mcsx.McsxWarning, match=name) if name == "score" else nullcontext():
        p = read_predictions([save_csv(pd.DataFrame(frame), f"{m}.csv") for m, frame in enumerate(columns)])
    assert (p.codes == two.codes).all()
    assert (p.confidences is None) == (name == "score")


def test_a_chance_level_column_gets_a_warning():
    with pytest.warns(mcsx.McsxWarning, match="chance.*drop=\\['cv'"):
        read_predictions(save_csv(pd.DataFrame({"good": P.truth, "cv": np.arange(60) // 20, "y": P.truth})))


def test_two_columns_named_like_the_truth_need_a_choice():
    with pytest.raises(McsxError, match="true labels.*target="):
        read_predictions(save_csv(LABELS.assign(label=LABELS.rf, true_label=Y)))


def test_probabilities_of_exactly_zero_and_one_stay_probabilities():
    frame = pd.DataFrame({"tree": [0.0, 1.0, 1.0], "net": [0.2, 1.0000001, 0.4], "y": [0, 1, 1]})
    np.testing.assert_allclose(
        read_predictions(save_csv(frame)).probabilities[:, :, 1], [[0, 0.2], [1, 1], [1, 0.4]], atol=1e-6
    )


def test_an_unknown_answer_is_an_abstention_unless_several_models_give_it():
    frame = LABELS.assign(y=Y)
    frame.loc[0, "rf"], frame.loc[1, ["rf", "net"]] = "Let me think", "fish"
    with pytest.warns(mcsx.McsxWarning, match="Line 2 .* 'Let me think'"):
        p = read_predictions(save_csv(frame))
    assert p.labels[:2, 0].tolist() == [None, "fish"]
    assert p.n_classes == 4
