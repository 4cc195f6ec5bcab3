"""What users stored with a release opens whole."""

import json
import pickle
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from support import ROOT

import mcsx
from mcsx.components.registry import registry
from mcsx.jobs.run import saved_trials

FORMAT_1 = ROOT / "tests" / "formats" / "1"


def test_a_result_of_format_1_opens_whole():
    result = mcsx.Result.load(FORMAT_1 / "run")
    summary = json.loads((FORMAT_1 / "run" / "summary.json").read_text())
    assert result.metrics == summary["metrics"]
    assert result.to_frame().shape == (len(result.metrics), 3)
    assert result.curves["test/error"].mean[-1] == result.metrics["test/error"]
    assert result.curves["test/margin_distribution"].axis == "margin"
    assert len(result.tables["test/kappa_error"]) == 3


def test_a_recommendation_of_format_1_decides_as_it_did():
    saved = mcsx.Recommendation.load(FORMAT_1 / "recommendation.json")
    assert saved.predict({"a": ["no", "yes", None], "b": ["yes", "no", "yes"]}).tolist() == ["no", "yes", "yes"]


def test_a_later_format_is_refused_by_name():
    shutil.copytree(FORMAT_1 / "run", "later")
    Path("later/summary.json").write_text('{"format": 99}')
    with pytest.raises(mcsx.McsxError, match="Upgrade mcsx"):
        mcsx.Result.load("later")


@pytest.mark.parametrize(
    "path", sorted(FORMAT_1.parent.glob("*/combiners/*.json")), ids=lambda path: f"{path.parts[-3]}-{path.stem}"
)
def test_each_saved_combiner_decides_as_it_did(path):
    saved, recorded = mcsx.Recommendation.load(path), json.loads(path.parent.with_suffix(".json").read_text())
    rows, decided = np.array(recorded["rows"], dtype=float), recorded["decided"][path.stem]
    p = mcsx.Predictions.from_probabilities(rows, None, saved.classes, slices=np.arange(len(rows)) % 3)
    if not saved.soft:
        p = mcsx.Predictions.from_labels(p.labels, None, classes=saved.classes, confidences=rows.max(axis=2))
    assert saved.predict(p).tolist() == decided["labels"]
    np.testing.assert_allclose(saved.predict_proba(p), decided["probabilities"], atol=1e-11)


def test_every_built_in_trained_combiner_has_a_saved_state_among_the_fixtures():
    built_in = [entry.cls for entry in registry().entries("combiner").values() if entry.package == "mcsx"]
    saved = {path.stem for path in FORMAT_1.parent.glob("*/combiners/*.json")}
    assert {cls.name for cls in built_in if "training" in cls.needs} <= saved


def test_an_audit_of_format_1_opens_whole():
    result, content = mcsx.Result.load(FORMAT_1 / "audit"), json.loads((FORMAT_1 / "audit/audit.json").read_text())
    assert result.metrics["held_out/recommended"] == content["held_out"]["recommended"]
    assert list(mcsx.Recommendation.load(FORMAT_1 / "audit").members) == content["selected"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_classifier_pickled_by_the_first_release_predicts_as_it_did():
    X = load_iris().data[[0, 55, 110]]
    X[:, 2] = np.nan
    expected = [[0.787329, 0.162477, 0.050194], [0.056241, 0.721017, 0.222743], [0.056241, 0.222743, 0.721017]]
    model = pickle.loads((FORMAT_1 / "classifier.pickle").read_bytes())
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)


def test_a_consensus_of_format_1_opens_whole_and_its_chosen_rows_are_remembered():
    shutil.copytree(FORMAT_1 / "consensus", "earlier")
    content, labels = json.loads(Path("earlier/consensus.json").read_text()), pd.read_csv("earlier/labels.csv")
    assert mcsx.Result.load("earlier").metrics["held_out/consensus"] == content["held_out"]["consensus"]
    applied = mcsx.Recommendation.load("earlier").predict("earlier/answers.csv")
    assert applied[labels.known == 0].tolist() == labels.label[labels.known == 0].tolist()
    later = mcsx.consensus("earlier/answers.csv", chosen="earlier/consensus.json")
    assert later.chosen_before == sorted(content["chosen"]) != []


@dataclass(kw_only=True)
class Agreeing(mcsx.Combiner):
    """Weights each member by how often it agrees with the others."""

    name = "agreeing"
    needs = ("training",)
    needs_truth = False
    learned_attributes = ("agreement",)

    def fit(self, p):
        self.agreement = (p.codes[:, :, None] == p.codes[:, None, :]).mean(axis=(0, 2))

    def support(self, p):
        return np.einsum("rmc,m->rc", np.eye(p.n_classes)[p.codes], self.agreement)


def test_a_consensus_that_holds_a_plugin_decides_as_it_did_and_needs_the_plugin(install):
    folder = FORMAT_1.parent / "2" / "consensus_with_plugin"
    with pytest.raises(mcsx.McsxError, match="not installed.*'agreeing'"):
        mcsx.Recommendation.load(folder / "recommendation.json")
    install(Agreeing)
    saved = mcsx.Recommendation.load(folder / "recommendation.json")
    recorded = json.loads((folder / "expected.json").read_text())
    np.testing.assert_allclose(saved.predict_proba(recorded["answers"]), recorded["probabilities"], atol=1e-11)


@pytest.mark.parametrize(
    ("folder", "learner"),
    [
        ("path", {"name": "sklearn", "path": "sklearn.svm.SVC", "params": {"kernel": "linear", "C": 10}}),
        ("instance", DecisionTreeClassifier(max_depth=2, criterion="entropy")),
        ("pipeline", make_pipeline(StandardScaler(), SVC(C=10))),
    ],
)
@pytest.mark.parametrize("by", [None, "ensemble.size"])
def test_a_run_with_a_long_name_is_the_same_method_as_today(folder, learner, by):
    earlier = mcsx.Result.load(FORMAT_1 / "long_names" / folder)
    ensemble = {"name": "bagging", "size": 3}
    today = mcsx.run(dataset="iris", ensemble=ensemble, learner=learner, protocol={"repeats": 1}, metrics="error")
    assert earlier.method != today.method
    together = mcsx.compare([earlier, today], by=by)
    assert together.table_rows() == mcsx.compare([today], by=by).table_rows()
    assert not together.notes


def test_a_stored_model_that_cannot_be_parsed_keeps_its_name():
    earlier = mcsx.Result.load(FORMAT_1 / "long_names" / "instance")
    earlier.config["learner"]["model"] = "SVC(kernel=<function mine at 0x7f>)"
    assert mcsx.compare([earlier]).methods == [earlier.method]


def test_trials_of_format_2_are_still_combined_by_soft_voting():
    (trial,) = mcsx.load_trials(FORMAT_1.parent / "2" / "trials")
    usual, vote = (mcsx.toolkit.build(mcsx.Combiner, name).probabilities(trial.test) for name in ("usual", "vote"))
    np.testing.assert_allclose(usual, trial.test.probabilities.mean(axis=1), atol=1e-6)
    assert not np.allclose(usual, vote)


def test_a_release_that_knows_only_format_1_refuses_just_the_trials_with_soft_voting(monkeypatch):
    monkeypatch.setattr(saved_trials, "FORMAT", 1)
    forest = {"name": "sklearn", "path": "sklearn.ensemble.RandomForestClassifier", "params": {"n_estimators": 2}}
    shared = {"dataset": "iris", "protocol": "holdout", "metrics": "error", "report": {"trials": True}}
    mcsx.run(ensemble=forest, out="soft", **shared)
    mcsx.run(ensemble={"size": 2}, out="hard", **shared)
    assert mcsx.load_trials("hard")[0].test.n_members == 2
    with pytest.raises(mcsx.McsxError, match="Upgrade mcsx"):
        _ = mcsx.load_trials("soft")[0].test
