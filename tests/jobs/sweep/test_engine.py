"""Resuming, parallel jobs and failures in `mcsx.sweep`."""

import os
import signal
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier
from support import labelled, statuses

import mcsx
from mcsx.jobs.sweep.engine import launch_with_retries

QUICK = {"dataset": "iris", "ensemble": {"size": 3}, "protocol": {"repeats": 1}, "metrics": "error"}
X, Y = load_iris(return_X_y=True)


def ids(**arguments):
    """Sweep into one folder, and return the results' ids. A resumed job keeps its id."""
    return [result.id for result in mcsx.sweep(**QUICK | arguments, out="out")]


def test_finished_jobs_are_loaded_and_the_others_are_run():
    first = mcsx.sweep(**QUICK, combiner=["vote", "sum"], out="out")
    Path("out/1-adaboost-sum/summary.json").unlink()
    second = mcsx.sweep(**QUICK, combiner=["vote", "sum"], out="out")
    assert second[0].id == first[0].id
    assert second[1].id != first[1].id
    pd.testing.assert_frame_equal(second.to_frame(), first.to_frame())


def test_a_changed_option_is_not_resumed():
    assert ids(seed=0) != ids(seed=1)


def test_data_in_memory_is_compared_by_content():
    features = X.copy()
    first = ids(dataset=mcsx.Data(features, Y))
    assert ids(dataset=mcsx.Data(X.copy(), Y)) == first
    features[70, 2] += 1
    assert ids(dataset=mcsx.Data(features, Y)) != first


@pytest.mark.parametrize("field", ["codes", "truth", "folds"])
def test_predictions_in_memory_are_compared_by_content(field):
    p = labelled(60).with_rows(folds=np.arange(60) % 3)
    first = ids(ensemble=p)
    assert ids(ensemble=p) == first
    assert ids(ensemble=replace(p, **{field: np.roll(getattr(p, field), 1, axis=0)})) != first


class FirstMember(mcsx.Combiner):
    name = "first_member"

    def predict(self, p):
        return p.codes[:, 0]


@pytest.mark.parametrize(
    "arguments",
    [
        {"combiner": FirstMember()},
        {"learner": DecisionTreeClassifier(max_depth=1)},
        {
            "learner": {
                "name": "sklearn",
                "path": "sklearn.ensemble.BaggingClassifier",
                "params": {"estimator": DecisionTreeClassifier(), "n_estimators": 1},
            }
        },
    ],
    ids=["unregistered class", "estimator", "object in an option"],
)
def test_a_job_that_could_change_unnoticed_is_never_resumed(arguments):
    first = ids(**arguments)
    assert ids(**arguments) != first


def test_an_option_goes_only_to_the_components_that_accept_it():
    results = mcsx.sweep(**QUICK, learner={"name": ["knn", "stump"], "n_neighbors": [1, 3]})
    assert [result.config["learner"].get("n_neighbors") for result in results] == [1, 3, None]


def test_the_error_is_raised_if_every_job_fails():
    class Broken(FirstMember):
        def predict(self, p):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        mcsx.sweep(**QUICK, combiner=Broken(), seed=[0, 1])


def test_an_observer_s_warning_reaches_the_caller_once(install):
    install(mcsx_run_ended=lambda run: mcsx.toolkit.warn(f"See {run.out}."))
    with pytest.warns(mcsx.McsxWarning) as caught:
        ids(seed=[0, 1])
    assert [str(warning.message) for warning in caught] == ["See out."]


@pytest.mark.parametrize("n_workers", [0, -2, 1.5, [1, 2]])
def test_a_bad_number_of_workers_is_refused(n_workers):
    with pytest.raises(mcsx.McsxError, match="n_workers"):
        mcsx.sweep(**QUICK, n_workers=n_workers)


def test_only_the_job_that_breaks_the_pool_is_lost():
    error = BrokenExecutor()

    def launch(jobs, first_number):
        if "fatal" in jobs:
            raise error
        return list(enumerate(jobs, first_number))

    assert launch_with_retries(launch, ["a", "b", "fatal", "c"], 10) == [(10, "a"), (11, "b"), error, (13, "c")]


@pytest.mark.slow
def test_parallel_results_equal_serial_ones():
    arguments = QUICK | {"dataset": ["wine", mcsx.Data(X, Y)], "combiner": ["vote", "sum"], "metrics": "default"}
    serial = mcsx.sweep(**arguments, out="serial")
    parallel = mcsx.sweep(**arguments, out="parallel", n_workers=2)
    pd.testing.assert_frame_equal(parallel.to_frame(), serial.to_frame(), check_exact=True)
    assert Path("parallel/comparison.csv").read_text() == Path("serial/comparison.csv").read_text()
    resumed = mcsx.sweep(**arguments, out="parallel")
    assert [result.id for result in resumed] == [result.id for result in parallel]


@pytest.mark.slow
def test_reused_workers_follow_the_working_folder_and_the_tracking_uri(monkeypatch):
    mcsx.sweep(**QUICK, seed=[0, 1], n_workers=2)
    Path("later").mkdir()
    monkeypatch.chdir("later")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///chosen.db")
    mcsx.sweep(**QUICK, seed=[0, 1], n_workers=2, tracking=True)
    assert statuses("chosen.db") == {"FINISHED": 2}


@pytest.mark.slow
def test_a_killed_worker_fails_only_its_own_job():
    @dataclass
    class Fatal(mcsx.Combiner):
        name = "fatal"

        def predict(self, p):
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.warns(mcsx.McsxWarning, match="job 0.*killed"):
        results = mcsx.sweep(**QUICK, combiner=[Fatal(), "vote"], n_workers=2, tracking=True)
    assert [result.config["combiner"]["name"] for result in results] == ["vote"]
    assert len(results.failures) == 1
    assert statuses()["FINISHED"] == 1
    assert not statuses()["RUNNING"]
