"""`mcsx.run`, `mcsx.sweep` and `mcsx.compare`."""

import inspect
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support import ROOT, SMALL, UNTRACKED, labelled, statuses

import mcsx
from mcsx.jobs.run.config import DEFAULT_CHOICES
from mcsx.maths.stats.significance import corrected_t

QUICK = {"dataset": "iris", "ensemble": {"size": 6}, "protocol": {"repeats": 1}, "metrics": "error"}
X, Y = load_iris(return_X_y=True, as_frame=True)


def test_the_defaults_match_the_command():
    listed = yaml.safe_load((ROOT / "conf" / "config.yaml").read_text())["defaults"]
    chosen = {group: name for entry in listed if isinstance(entry, dict) for group, name in entry.items()}
    parameters = inspect.signature(mcsx.run).parameters
    assert {group: chosen[group] for group in DEFAULT_CHOICES} == DEFAULT_CHOICES
    assert {group: parameters[group].default for group in DEFAULT_CHOICES} == DEFAULT_CHOICES


def test_a_run_gives_the_command_s_numbers_and_writes_nothing(cli):
    more = {"metrics": ["default", "study"], "combiner": "stacking", "seed": 3, "metrics.orders.max_order": 4}
    result = mcsx.run(**QUICK | more)
    assert os.listdir() == []
    overrides = ("metrics=[default,study]", "combiner=stacking", "seed=3", "metrics.orders.max_order=4")
    cli(*SMALL, UNTRACKED, *overrides, "out=command")
    result.save("python")
    for file in ("curves.csv", "profiles.csv"):
        assert Path("python", file).read_text() == Path("command", file).read_text()
    stored = mcsx.Result.load("command")
    assert (result.name, result.data, result.files) == (stored.name, stored.data, stored.files)
    np.testing.assert_equal(eval(result.command).metrics, result.metrics)


@pytest.mark.parametrize("features", [X, X.to_numpy(), X.to_numpy().tolist(), X.to_numpy(dtype=object)])
def test_arrays_and_frames_give_the_named_set_s_numbers(features):
    given = mcsx.run(**QUICK | {"dataset": mcsx.Data(features, Y)})
    assert given.trials == mcsx.run(**QUICK).trials
    assert given.name.endswith("on data")


def test_given_predictions_and_a_scikit_learn_learner():
    p = labelled()
    result = mcsx.run(ensemble=p, protocol="resubstitution", metrics="error")
    assert result.metrics["test/error"] == np.mean(mcsx.combine(p) != p.y)
    given, named = (
        mcsx.run(**QUICK, learner=learner)
        for learner in (DecisionTreeClassifier(max_depth=2), {"name": "tree", "max_depth": 2})
    )
    assert given.trials == named.trials


def generator(column):
    @dataclass
    class Edited(mcsx.Ensemble):
        name = "edited"
        size: int = 3

        def generate(self, training):
            for index in range(self.size):
                yield training.member(index, view=np.array([column]))

    return Edited()


def test_a_class_redefined_in_a_notebook_runs_on_workers_and_is_never_served_from_the_cache():
    first, second = (mcsx.run(**QUICK | {"ensemble": generator(column)}, cache=True, n_jobs=2) for column in (1, 3))
    assert first.metrics["test/error"] > 0.4 > second.metrics["test/error"]


def test_a_sweep_and_its_comparison_match_the_command(cli):
    results = mcsx.sweep(**QUICK | {"dataset": ["iris", "wine"], "combiner": ["vote", "sum", "product"]}, out="python")
    cli("-m", *SMALL[1:], UNTRACKED, "dataset=iris,wine", "combiner=vote,sum,product", "out=command")
    assert sorted(os.listdir("python")) == sorted(os.listdir("command"))
    expected = pd.read_csv("command/comparison.csv")
    for given in (results, "python", ["command"]):
        pd.testing.assert_frame_equal(mcsx.compare(given).to_frame(), expected)
    assert mcsx.compare(results).to_latex() == Path("command/comparison.tex").read_text()
    assert results.to_frame()["test/error"].tolist() == [result.metrics["test/error"] for result in results]
    assert "<table" in results._repr_html_()
    assert "Friedman" in repr(mcsx.compare(results))
    assert f"{results[0].metrics['test/error']:.1%} error" in results[0]._repr_html_()
    assert "Friedman" in mcsx.compare(results)._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "jobs"),
    [
        ({"ensemble": {"name": ["adaboost", "bagging"], "size": range(2, 4)}}, 4),
        ({"ensemble": [{"size": [2, 3]}, {"name": "bagging", "size": 2}]}, 3),
        ({"ensemble.size": [2, 3], "metrics": ["error", "margins"]}, 2),
        ({"ensemble": {"name": "heterogeneous", "learners": ["tree", "knn"]}}, 1),
        ({"ensemble": {"name": "heterogeneous", "learners": [["tree", "knn"], ["tree"]]}}, 2),
        ({"selector": [None, "top_k"], "seed": [0, 1]}, 4),
        ({"dataset": [mcsx.Data(X, Y), mcsx.Data(X[10:], Y[10:])]}, 2),
    ],
)
def test_a_list_is_swept_unless_the_option_takes_one(arguments, jobs):
    results = mcsx.sweep(**QUICK | arguments)
    assert len({result.name for result in results}) == len(results) == jobs
    assert os.listdir() == []


def test_a_failed_job_is_named_and_the_rest_finish():
    with pytest.warns(mcsx.McsxWarning, match="without .*job 0.*does not exist"):
        results = mcsx.sweep(**QUICK | {"dataset": [{"name": "file", "path": "gone.csv"}, "iris"]})
    assert len(results) == len(results.failures) == 1
    with pytest.raises(mcsx.McsxError, match="Did you mean 'sum'"):
        mcsx.sweep(**QUICK, combiner=["vote", "summ"])


def test_tracking_on_request():
    results = mcsx.sweep(**QUICK, combiner=["vote", "sum"], tracking={"experiment": "mine"})
    mcsx.audit(labelled(), 2, selectors="top_k", combiners="vote", tracking=True)
    assert statuses() == {"FINISHED": 3}
    assert not Path("outputs").exists()
    pd.testing.assert_frame_equal(mcsx.compare(experiment="mine").to_frame(), mcsx.compare(results).to_frame())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"combinr": "sum"}, "Did you mean 'combiner'"),
        ({"ensemble.sise": 3}, "Did you mean 'size'"),
        ({"metrics": "studdy"}, "Did you mean 'study'"),
        ({"combiner": ["vote", "sum"]}, "mcsx.sweep"),
        ({"dataset": (X, Y)}, r"mcsx.Data\(X, y\)"),
        ({"dataset": mcsx.Data(X, Y[:9])}, "9 values.* 150"),
        ({"dataset": mcsx.Data(X, Y[::-1])}, "different orders"),
        ({"dataset": mcsx.Data(X, Y, groups=[1, 2])}, "groups has 2 values"),
        ({"tracking": "yes"}, "enabled, uri"),
        ({"ensemble": type(generator(0))}, "an instance"),
    ],
)
def test_bad_arguments_get_a_message(arguments, message):
    with pytest.raises(mcsx.McsxError, match=message):
        mcsx.run(**QUICK | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dataset": "data.csv"}, '"name": "file"'),
        ({"size": 5}, "ensemble={"),
        ({"learner": LinearRegression()}, "LinearRegression.*classifier"),
        ({"learner": StandardScaler()}, "StandardScaler.*classifier"),
        ({"learner": LinearRegression}, "not its class"),
        ({"report": {"figures": ["png"]}}, "Set out="),
        ({"dataset": mcsx.Data([[1]], "class")}, "the labels themselves"),
    ],
)
def test_a_common_mistake_gets_the_right_form_in_its_message(arguments, message):
    with pytest.raises(mcsx.McsxError, match=message):
        mcsx.run(**arguments)


def test_options_without_a_dataclass_and_splits_that_overlap_are_refused():
    class Bare(mcsx.Combiner):
        name = "bare"
        power: float = mcsx.option(2.0)

    class Overlapping(mcsx.Protocol):
        name = "overlapping"

        def split(self, rows, seed, repeat):
            return [(np.arange(100), np.arange(99, 150))]

    with pytest.raises(mcsx.McsxError, match="@dataclass"):
        mcsx.run(combiner=Bare())
    with pytest.raises(mcsx.McsxError, match="holds_out = False"):
        mcsx.run(dataset="iris", protocol=Overlapping())


def test_two_methods_of_one_name_are_pointed_out():
    class Fixed(mcsx.Combiner):
        name = "fixed"

        def __init__(self, member):
            self.member = member

        def predict(self, p):
            return p.codes[:, self.member]

    small = {"dataset": "wine", "ensemble": {"size": 3}, "protocol": {"repeats": 1}, "metrics": "error"}
    assert "two runs of" in mcsx.compare(mcsx.sweep(combiner=(Fixed(0), Fixed(-1)), **small)).notes[0]


def test_equal_differences_count_by_their_signs():
    assert corrected_t(np.array([0.1, 0.1]), 0.5) == 0.5


def test_a_data_frame_is_the_same_data_as_its_file():
    frame = pd.DataFrame({"count": np.arange(40), "word": ["u", "v"] * 20, "class": np.arange(40) // 20})
    frame.to_csv("data.csv", index=False)
    datasets = [{"name": "file", "path": "data.csv", "use": "count"}, mcsx.Data(frame.iloc[:, :2], frame["class"])]
    runs = mcsx.sweep(dataset=datasets, protocol="holdout", metrics="error")
    assert runs[0].data["fingerprint"] == runs[1].data["fingerprint"]
