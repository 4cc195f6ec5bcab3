"""Tests of audits with row weights, given folds, time order, logits and slices."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from support import labelled

import mcsx
from mcsx import McsxError, Predictions


def specialists(rows=900):
    """Build a table in which each of two members is always right on one topic, and guesses on the other."""
    rng = np.random.default_rng(0)
    y, kind = rng.integers(3, size=rows), np.arange(rows) % 2
    labels = np.where(kind[:, None] == [0, 1], y[:, None], rng.integers(3, size=(rows, 2)))
    return pd.DataFrame({"a": labels[:, 0], "b": labels[:, 1], "topic": np.array(["law", "art"])[kind], "class": y})


@pytest.mark.parametrize(("heavy", "best"), [("law", "a"), ("art", "b")])
def test_row_weights_decide_who_is_best(heavy, best):
    frame = specialists()
    weights = np.where(frame.topic == heavy, 9, 1)
    frame.drop(columns="topic").assign(w=weights).to_csv("rows.csv", index=False)
    audit = mcsx.audit(mcsx.read_predictions("rows.csv", weight="w"), 1)
    assert audit.selected == [best]
    assert audit.scores["best_single"] == pytest.approx(np.average(frame[best] == frame["class"], weights=weights))


def test_weights_differ_by_slice_where_that_wins(cli):
    specialists().to_csv("rows.csv", index=False)
    said = cli("audit", "rows.csv", "--slices", "topic", "--keep", "all", "--out", "out", "--no-tracking").out
    assert "'sliced_pool'" in said
    assert pd.read_csv("out/slices.csv").recommended.tolist() == [1, 1]
    Path("new.csv").write_text("a,b,topic\n0,1,law\n0,1,art\n")
    assert cli("apply", "out", "new.csv").out.split() == ["prediction", "0", "1"]
    Path("new.csv").write_text("a,b\n0,1\n")
    assert "no column 'topic'" in cli("apply", "out", "new.csv", status=2).err


def test_irrelevant_slices_do_not_get_their_own_weights():
    audit = mcsx.audit(labelled(600, slices=np.arange(600) % 4))
    assert audit.combiner == "blend"
    assert [record["rows"] for record in audit.slices] == [150] * 4


def learned_and_decided(p):
    """Run an audit, and return the ids of the training rows and the predicted rows for each held-out prediction."""
    pairs = []

    @dataclass
    class Spy(mcsx.Combiner):
        name, needs = "spy", ("training",)

        def fit(self, p):
            self.learned = p.ids

        def support(self, p):
            pairs.append((self.learned, p.ids))
            return mcsx.toolkit.tally(p, p.weights)

    mcsx.audit(p, combiners=Spy())
    return [(learned, decided) for learned, decided in pairs if len(learned) < p.n_rows]


def test_in_time_order_only_the_past_is_learned_from():
    days = np.random.default_rng(0).integers(50, size=300)
    p = labelled(300, ids=np.arange(300), times=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"))
    pairs = learned_and_decided(p)
    assert pairs
    assert all(days[learned].max() < days[decided].min() for learned, decided in pairs)


def test_given_folds_are_held_out_whole():
    folds = np.arange(300) // 75
    pairs = learned_and_decided(labelled(300, ids=np.arange(300), folds=folds))
    assert pairs
    assert not any(set(folds[learned]) & set(folds[decided]) for learned, decided in pairs)


def test_the_columns_of_a_file_describe_its_rows():
    Path("rows.csv").write_text("a,b,k,when,class\n0,1,1,2024-02-01,0\n1,0,0,2024-01-15,1\n")
    p = mcsx.read_predictions("rows.csv", fold="k", time="when")
    assert (p.names, p.folds.tolist(), p.times.argsort().tolist()) == (("a", "b"), ["1", "0"], [1, 0])
    with pytest.raises(McsxError, match="'2024-02-01' in column 'when'"):
        mcsx.read_predictions("rows.csv", weight="when")


def test_logits_are_read_from_files_and_arrays():
    logits, y = np.random.default_rng(0).normal(0, 3, (60, 2, 3)), np.arange(60) % 3
    columns = {f"{name}:{label}": logits[:, member, label] for member, name in enumerate("ab") for label in range(3)}
    pd.DataFrame(columns).assign(y=y).to_csv("three.csv", index=False)
    for p in (mcsx.read_predictions("three.csv", logits=True), Predictions.from_logits(logits, y)):
        np.testing.assert_allclose(p.probabilities, softmax(logits, axis=2))
    with pytest.raises(McsxError, match="logits=True"):
        mcsx.read_predictions("three.csv")
    pd.DataFrame(logits[:, :, 0], columns=["a", "b"]).assign(y=y % 2).to_csv("two.csv", index=False)
    np.testing.assert_allclose(
        mcsx.read_predictions("two.csv", logits=True).probabilities[..., 1], expit(logits[..., 0])
    )


@pytest.mark.parametrize(
    ("objective", "positives", "heavy_weight", "effective"),
    [
        ("accuracy", 150, 1, None),
        ("accuracy", 12, 1, None),
        ("roc_auc", 150, 1, None),
        ("accuracy", 150, 50, (6 * 50 + 294) ** 2 / (6 * 50**2 + 294)),
        ("roc_auc", 12, 1, 4 / (1 / 12 + 1 / 288)),
        ("balanced_accuracy", 12, 1, 4 / (1 / 12 + 1 / 288)),
    ],
)
def test_too_few_effective_rows_are_pointed_out(objective, positives, heavy_weight, effective):
    rng = np.random.default_rng(0)
    y = np.arange(300) < positives
    weights = np.where(np.arange(300) % 50, 1, heavy_weight)
    p = Predictions.from_probabilities(expit(2 * y[:, None] - 1 + rng.normal(size=(300, 3))), y, row_weights=weights)
    notes = [note for note in mcsx.audit(p, objective=objective).notes if "effective rows" in note]
    assert [f"about {effective:.0f} " in note for note in notes] == ([True] if effective else [])
