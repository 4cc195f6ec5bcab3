"""Tests of turning an audit's recommendation into a competition submission or a classifier."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import mcsx

OOF = ["oof_glm.csv", "oof_rf.csv", "train.csv", "--out", "out", "--no-tracking"]


@pytest.fixture
def competition():
    """Write a competition's files. Each has its rows in a different order, and two features look like predictions."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    features = {"age": rng.integers(18, 90, 400), "share": rng.random(400), "member": rng.integers(2, size=400)}
    pd.DataFrame({"id": range(400), **features, "target": y})[:300].to_csv("train.csv", index=False)
    for name in ("glm", "rf"):
        scores = pd.DataFrame({"id": range(400), "target": expit(2 * y - 1 + rng.normal(size=400))})
        scores[:300].sample(frac=1, random_state=rng).to_csv(f"oof_{name}.csv", index=False)
        scores[300:].sample(frac=1, random_state=rng).to_csv(f"test_{name}.csv", index=False)
    pd.DataFrame({"id": range(399, 299, -1), "target": 0.5}).to_csv("sample.csv", index=False)
    return y[:299:-1]


def test_two_commands_give_a_submission(cli, competition):
    assert "2 of the 2" in cli("audit", *OOF).out
    apply = ("apply", "out", "test_rf.csv", "test_glm.csv", "--like", "sample.csv", "--out", "submission.csv")
    assert "100 rows of probabilities" in cli(*apply).out
    made = pd.read_csv("submission.csv")
    assert list(made) == ["id", "target"]
    assert made.id.tolist() == list(range(399, 299, -1))
    assert np.mean((made.target > 0.5) == competition) > 0.85
    assert made.target.nunique() == 100
    assert "100 rows of labels" in cli(*apply, "--labels").out
    assert pd.read_csv("submission.csv").target.tolist() == (made.target > 0.5).tolist()
    assert "100 of the ids" in cli("apply", "out", *OOF[:2], "--like", "sample.csv", status=2).err


def test_a_sample_with_a_column_for_each_class_is_filled_by_name(cli, competition):
    cli("audit", *OOF)
    Path("sample.csv").write_text("id,class_1,class_0\n300,0,1\n")
    row = cli("apply", "out", "test_rf.csv", "test_glm.csv", "--like", "sample.csv").out.split()[1].split(",")
    assert row[0] == "300"
    assert float(row[1]) + float(row[2]) == pytest.approx(1)
    assert round(float(row[1])) == competition[-1]


def test_a_single_model_is_applied_to_its_file_alone_and_to_no_other(cli, competition):
    cli("audit", *OOF, "--keep", 1)
    (kept,) = mcsx.Recommendation.load("out").members
    kept_file, other = sorted(["test_glm.csv", "test_rf.csv"], key=lambda name: kept[4:] not in name)
    assert len(cli("apply", "out", kept_file).out.split()) == 101
    assert kept in cli("apply", "out", other, status=2).err


def test_a_recommendation_and_its_models_are_one_classifier():
    X, y = load_breast_cancer(return_X_y=True)
    y = np.array(["malignant", "benign"])[y]
    models = {"bayes": GaussianNB(), "near": KNeighborsClassifier(), "tree": DecisionTreeClassifier(random_state=0)}
    held_out = {
        name: cross_val_predict(model, X[::2], y[::2], method="predict_proba") for name, model in models.items()
    }
    saved = mcsx.audit(mcsx.Predictions.from_probabilities(held_out, y[::2]), objective="mcc").recommendation
    classifier = saved.to_classifier({name: model.fit(X[::2], y[::2]) for name, model in models.items()})
    asked = {name: model.predict_proba(X[1::2]) for name, model in models.items()}
    by_hand = mcsx.Predictions.from_probabilities(asked, None, saved.classes)
    assert classifier.predict(X[1::2]).tolist() == saved.predict(by_hand).tolist()
    np.testing.assert_allclose(classifier.predict_proba(X[1::2]), saved.predict_proba(by_hand))
    assert classifier.score(X[1::2], y[1::2]) > 0.92


def test_how_a_file_was_read_reaches_the_objective_and_the_recommendation():
    rng = np.random.default_rng(0)
    fraud = rng.random(300) < 0.3
    frame = pd.DataFrame(4 * fraud[:, None] - 2 + rng.normal(size=(300, 2)), columns=["a", "b"])
    frame.assign(y=np.where(fraud, "fraud", "ok")).to_csv("logits.csv", index=False)
    audit = mcsx.audit(
        mcsx.read_predictions("logits.csv", positive="fraud", logits=True),
        objective=f1_score,
        folds=2,
        selectors="stepwise",
        combiners="blend",
    )
    assert audit.goal.positive == "fraud"
    assert np.mean((audit.recommendation.predict(frame) == "fraud") == fraud) > 0.95
    with pytest.raises(mcsx.McsxError, match="look like probabilities"):
        audit.recommendation.predict(expit(frame))
