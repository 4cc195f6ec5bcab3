import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import SMALL, UNTRACKED, labelled, shared

import mcsx
from mcsx.components import Rows
from mcsx.components.protocol import make_trials
from mcsx.components.registry import build
from mcsx.jobs.run.trials import _band
from mcsx.maths.rounds import log_rounds


@pytest.fixture
def run(cli):
    def call(*overrides):
        cli(*SMALL, UNTRACKED, "cache.enabled=false", *overrides, "out=out")
        return mcsx.Result.load("out")

    return call


def test_the_files_have_the_promised_shape(run):
    run("metrics=default")
    curves, summary = pd.read_csv("out/curves.csv"), json.loads(Path("out/summary.json").read_text())
    assert list(curves) == ["metric", "round", "mean", "std", "n"]
    names = ["error", "relevancy", "redundancy", "conditional_redundancy", "diversity", "q", "its", "diversity_order3"]
    assert {f"{split}/{name}" for split in ("train", "test") for name in names} <= set(curves.metric)
    assert curves[curves.metric == "train/redundancy"]["round"].tolist() == [2, 3, 4, 5, 6]
    assert summary["metrics"]["test/error"] == pytest.approx(curves[curves.metric == "test/error"]["mean"].iloc[-1])
    assert (summary["format"], summary["data"]["rows"], summary["config"]["ensemble"]["size"]) == (1, 150, 6)
    assert summary["versions"]["mcsx"] == mcsx.__version__
    run("metrics=default", "ensemble.size=1")
    assert json.loads(Path("out/summary.json").read_text())["metrics"]["test/q"] is None


def test_one_seed_gives_one_result_on_any_number_of_workers(run):
    def curves(*overrides):
        run("ensemble=bagging", "learner=tree", "combiner=stacking", "metrics=default", *overrides)
        return Path("out/curves.csv").read_text()

    assert curves() == curves("n_jobs=2") != curves("seed=1")


def test_methods_under_one_seed_see_the_same_splits(run):
    assert run().data["splits"] == run("ensemble=bagging", "learner=knn").data["splits"] != run("seed=1").data["splits"]


@pytest.mark.parametrize(
    "overrides",
    [
        ("learner=logistic", "combiner=product", "protocol=holdout"),
        ("learner=naive_bayes", "ensemble=random_subspace", "metrics=[study,information]"),
        ("learner=sklearn", "learner.path=sklearn.svm.SVC", "learner.params={C:10}", "learner.params.kernel=linear"),
        ("ensemble=rotation_forest", "selector=greedy", "selector.keep=3", "combiner=naive_bayes"),
        ("ensemble=extra_trees", "protocol=resample", "protocol.repeats=3", "metrics=bias_variance"),
    ],
)
def test_components_compose(run, overrides):
    assert run(*overrides).metrics["test/error"] < 0.12


def test_trials_that_stop_early_carry_their_last_value():
    dense = _band([mcsx.Curve([0.5, 0.3]), mcsx.Curve([0.4, 0.2, 0.1])], 4)
    assert (dense.mean.tolist(), dense.n.tolist()) == (pytest.approx([0.45, 0.25, 0.2, 0.2]), [2] * 4)
    sparse = _band([mcsx.Curve(log_rounds(size), log_rounds(size)) for size in (4, 12)], 20)
    assert dict(zip(sparse.x, sparse.mean, strict=True)) == {
        1: 1,
        2: 2,
        3: 3,
        5: 4.5,
        7: 5.5,
        10: 7,
        12: 8,
        15: 8,
        20: 8,
    }


def test_boosting_that_stops_early_is_reported(run):
    result = run("learner=tree", "metrics=default")
    assert any("2 of 2 trials" in note and "1 of 6 members" in note for note in result.notes)
    assert result.curves["test/error"].mean.tolist() == [result.metrics["test/error"]] * 6


def test_nothing_is_learned_from_the_test_rows(run, install):
    seen = []

    @dataclass
    class Spy(mcsx.Metric):
        name, by_round, splits = "spy", False, ("test",)

        def measure(self, case):
            seen.append((set(case.training.ids), set(case.predictions.ids), case.training.correct.mean()))
            return {}

    install(Spy)
    run("ensemble=random_subspace", "learner=tree", "combiner=bks", "selector=top_k", "metrics=spy", "dataset=wine")
    assert len(seen) == 2
    for learned, tested, accuracy in seen:
        assert len(learned | tested) == 178
        assert not learned & tested
        assert accuracy < 0.95


def test_a_test_file_may_have_its_columns_in_another_order(run):
    frame = pd.DataFrame({"x": np.arange(40) % 10, "t": ["a", "7", "b", "c"] * 10, "class": np.arange(40) % 10 > 4})
    frame.to_csv("train.csv", index=False)
    frame[frame.t == "7"].iloc[:, ::-1].assign(**{"class": lambda part: ~part["class"]}).to_csv("test.csv", index=False)
    result = run("dataset=file", "dataset.path=train.csv", "protocol=test_file", "protocol.path=test.csv")
    assert (result.metrics["train/error"], result.metrics["test/error"]) == (0, 1)


def test_given_predictions_run_as_an_ensemble(cli):
    p = labelled(300)
    p.to_frame().assign(y=p.y, site=np.arange(300) % 10).to_csv("p.csv", index=False)
    given = ("ensemble=predictions", "ensemble.path=p.csv", "ensemble.groups=site", UNTRACKED, "out=out")
    cli(*given, "protocol=test_file", "protocol.path=p.csv")
    assert mcsx.Result.load("out").metrics["test/error"] == np.mean(mcsx.combine(p) != p.y)
    cli(*given, "protocol=grouped", "selector=top_k", "selector.keep=1")
    assert mcsx.Result.load("out").tables["selected"][0]["member"] == "m5"


@pytest.mark.slow
def test_brown_s_values_on_the_wisconsin_data(cli):
    reference = {
        "0-adaboost-vote": [[0.539, 0.349, 0.191], [0.374, 0.178, 0.071], [0.021, 0.018, 0.017], [0.085, 0.050, 0.045]],
        "1-bagging-vote": [[0.578, 0.574, 0.575], [0.717, 0.669, 0.674], [0.201, 0.169, 0.170], [0.090, 0.075, 0.073]],
    }
    data = ("dataset=file", f"dataset.path={shared('tables/breast-w.csv')}")
    cli("experiment=brown2009", *data, "metrics.orders.max_order=2", UNTRACKED, "out=out")
    for job, table in reference.items():
        curves = pd.read_csv(f"out/{job}/curves.csv").set_index(["metric", "round"])
        for name, values in zip(
            ["train/relevancy", "train/redundancy", "train/conditional_redundancy", "test/error"], table, strict=True
        ):
            found = curves.loc[name].loc[[2, 10, 100]]
            # Three standard errors of a difference of two such means.
            assert (abs(found["mean"] - values) < 3 * found["std"] * np.sqrt(2 / 20) + 0.001).all(), (job, name)
    assert {"figure3.png", "figure4.png", "figure5.png", "diversity_by_order.png"} <= {
        f.name for f in Path("out/figures").iterdir()
    }


@pytest.mark.slow
def test_the_six_views_of_mfeat_give_what_a_plain_script_gives(cli):
    files = sorted(shared("tables").glob("mfeat-*"))
    paths = f"dataset.path=[{','.join(map(str, files))}]"
    cli(
        "ensemble=multiview",
        "learner=logistic",
        "combiner=product",
        "dataset=file",
        paths,
        "protocol.repeats=1",
        UNTRACKED,
        "metrics=error",
        "out=out",
    )
    views = [pd.read_csv(file) for file in files]
    y, errors = views[0]["class"].to_numpy(), []
    for trial in make_trials(build(mcsx.Protocol, "kfold", repeats=1), Rows(y, np.arange(10), None, 2000), 0):
        model, logs = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)), 0
        for X in (view.drop(columns="class").to_numpy() for view in views):
            logs += np.log(model.fit(X[trial.train], y[trial.train]).predict_proba(X[trial.test]).clip(1e-15))
        errors.append(np.mean(logs.argmax(axis=1) != y[trial.test]))
    assert mcsx.Result.load("out").trials["test/error"] == pytest.approx(errors, abs=0.0011)
