"""Tests of an audit's errors and warnings."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from support import labelled

import mcsx
from mcsx import McsxError, Predictions

QUICK = {"selectors": "top_k", "combiners": "vote", "folds": 2}
ROWS = np.arange(300)


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        ({"folds": ROWS % 2, "times": ROWS}, "time order"),
        ({"folds": ROWS * 0}, "same fold"),
        ({"slices": ROWS}, "300 slices"),
        ({"row_weights": labelled(300).y == 0}, "one class"),
    ],
)
def test_rows_that_cannot_be_audited(rows, named):
    with pytest.raises(McsxError, match=named):
        mcsx.audit(labelled(300).with_rows(**rows), **QUICK)


def test_the_cost_objective_needs_its_matrix_and_excludes_another_objective(cli):
    with pytest.raises(McsxError, match="--cost-matrix"):
        mcsx.audit(labelled(), objective="cost")
    p = labelled(classes=2)
    p.to_frame().assign(y=p.y).to_csv("p.csv", index=False)
    Path("costs.csv").write_text(",0,1\n0,0,1\n1,5,0\n")
    assert "mcc" in cli("audit", "p.csv", "--cost-matrix", "costs.csv", "--objective", "mcc", status=2).err


def notes_of(p, **options):
    return " ".join(mcsx.audit(p, **QUICK | options).notes)


def test_a_rare_class_is_named():
    p = labelled(classes=2)
    y = np.where(np.arange(p.n_rows) < 3, 2, p.y)
    assert "4 rows: 2" in notes_of(Predictions.from_labels(p.codes, y))
    assert "4 rows" not in notes_of(p)


def test_given_folds_that_split_a_group_get_a_note():
    p = labelled(300, groups=ROWS // 2)
    assert "groups" in notes_of(p.with_rows(folds=ROWS % 2))
    assert "groups" not in notes_of(p.with_rows(folds=ROWS // 2 % 2))


def test_a_guessed_positive_class_is_named():
    p, words = labelled(classes=2), np.array(["ham", "spam"])
    assert "'spam'" in notes_of(Predictions.from_labels(words[p.codes], words[p.y]), objective="f1")


def test_a_combiner_that_cannot_be_saved_gets_one_note_and_leaves_no_earlier_recommendation():
    @dataclass
    class Unsaveable(mcsx.Combiner):
        name = "unsaveable"
        needs = ("training",)

        def fit(self, p):
            self.model = object()

        def support(self, p):
            return mcsx.toolkit.tally(p, p.weights)

    rng, y = np.random.default_rng(0), ROWS % 2
    p = Predictions.from_labels(np.where(rng.random((300, 7)) < 0.75, y[:, None], 1 - y[:, None]), y)
    mcsx.audit(p, **QUICK, out="out")
    audit = mcsx.audit(p, **QUICK | {"combiners": Unsaveable()}, out="out")
    audit.save("out")
    assert sum("cannot be saved" in note for note in mcsx.Result.load("out").notes) == 1
    assert "cannot be saved" in Path("out/report.html").read_text()
    with pytest.raises(McsxError, match="unsaveable"):
        mcsx.Recommendation.load("out")


def test_a_member_whose_only_companion_is_its_duplicate_resembles_it_fully():
    p = labelled(members=1)
    twins = Predictions.from_labels(np.column_stack([p.codes, p.codes]), p.y)
    assert mcsx.audit(twins, **QUICK).to_frame().resemblance.tolist() == [1, 1]
