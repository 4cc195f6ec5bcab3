"""mcsx is called from a program that uses MLflow itself."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier
from support import SMALL, labelled, query, soft, statuses

import mcsx
from mcsx.results.mlflow.process import autologging_paused
from mcsx.results.mlflow.store import Store

QUICK = {"dataset": "iris", "ensemble": {"size": 3}, "protocol": {"repeats": 1}, "metrics": "error"}


@pytest.fixture
def mlflow():
    """MLflow's module, set to the default store."""
    import mlflow

    store = Store(None)
    with store.opened():
        pass
    mlflow.set_tracking_uri(store.uri)
    yield mlflow
    mlflow.set_tracking_uri(None)


@pytest.fixture
def autolog(mlflow):
    mlflow.sklearn.autolog(log_models=False, log_datasets=False, silent=True)
    yield
    mlflow.sklearn.autolog(disable=True)


def experiments(store="mlflow.db"):
    """List the experiment of each run, oldest first."""
    sql = "select experiments.name from runs join experiments using (experiment_id) order by start_time"
    return [name for (name,) in query(sql, store)]


def parents(store="mlflow.db"):
    return [parent for (parent,) in query("select value from tags where key = 'mlflow.parentRunId'", store)]


def test_the_experiment_that_was_set_is_logged_to_and_compared(mlflow, cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "from the shell")
    mlflow.set_experiment("mine")
    result = mcsx.run(**QUICK, tracking=True)
    assert result.config["tracking"]["experiment"] == "mine"
    assert mcsx.compare().methods == [result.method]
    mcsx.audit(labelled(), tracking=True)
    cli(*SMALL)
    mcsx.run(**QUICK, tracking={"experiment": "given"})
    assert experiments() == ["mine", "mine", "mine", "given"]


def test_the_active_run_is_the_parent_and_stays_active(mlflow):
    with mlflow.start_run(experiment_id=mlflow.create_experiment("mine")) as parent:
        mcsx.run(**QUICK, tracking=True)
        mcsx.consensus(labelled(), tracking=True)
        assert mlflow.active_run() is parent
        assert statuses() == {"RUNNING": 1, "FINISHED": 2}
    assert experiments() == ["mine"] * 3
    assert parents() == [parent.info.run_id] * 2


@pytest.mark.slow
def test_the_workers_of_a_sweep_know_the_experiment_and_the_parent(mlflow):
    mlflow.set_experiment("mine")
    with mlflow.start_run() as parent:
        mcsx.sweep(**QUICK, seed=[0, 1], n_workers=2, tracking=True)
    assert experiments() == ["mine"] * 3
    assert parents() == [parent.info.run_id] * 2


def test_ids_are_not_carried_into_another_store(mlflow, cli):
    mlflow.set_experiment("mine")
    with mlflow.start_run():
        mcsx.run(**QUICK, tracking={"uri": "other.db"})
        mcsx.run(**QUICK, tracking={"uri": "mlflow.db"}, out="out")
    assert experiments("other.db") == ["mcsx"]
    assert parents()[0] in cli("log", "out", "--uri", "other.db").err
    assert statuses("other.db") == {"FINISHED": 2}
    assert parents("other.db") == []


def test_an_unknown_experiment_id_costs_a_warning_and_only_when_tracking(mlflow, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "404")
    with pytest.warns(mcsx.McsxWarning, match="404"):
        mcsx.run(**QUICK, tracking=True)
    assert experiments() == ["mcsx"]
    monkeypatch.setattr(Store, "opened", lambda store: pytest.fail("The store was opened."))
    mcsx.run(**QUICK)


def test_autologging_records_the_users_models_and_none_of_mcsx(autolog):
    X, y = load_iris(return_X_y=True)
    mcsx.run(**QUICK, combiner="stacking")
    mcsx.audit(soft(), combiners=["stacking"])
    mcsx.stress(soft(), "stacking")
    mcsx.consensus(labelled())
    mcsx.EnsembleClassifier(size=3).fit(X, y)
    assert statuses() == {}
    DecisionTreeClassifier().fit(X, y)
    assert statuses() == {"FINISHED": 1}


def test_autologging_stays_paused_until_the_last_thread_is_done(autolog):
    has_started, other_is_done = Event(), Event()

    def fit_later():
        with autologging_paused():
            has_started.set()
            other_is_done.wait()
            DecisionTreeClassifier().fit(*load_iris(return_X_y=True))

    with ThreadPoolExecutor(1) as pool:
        with autologging_paused():
            fitting = pool.submit(fit_later)
            has_started.wait()
        other_is_done.set()
        fitting.result()
    assert statuses() == {}


@pytest.mark.parametrize("first_import", ["mcsx", "mlflow"])
@pytest.mark.slow
def test_the_environment_and_mlflows_log_level_are_left_as_they_were(first_import):
    program = f"""
import logging, os, {first_import}, mcsx
def variables():
    return {{name: value for name, value in os.environ.items() if name.startswith("MLFLOW_")}}
before = variables()
mcsx.run(**{QUICK}, tracking=True)
mcsx.compare(filter="params.combiner = 'vote'")
assert variables() == before, variables()
assert logging.getLogger("mlflow").level == logging.INFO
"""
    environment = os.environ | {"MLFLOW_HTTP_REQUEST_TIMEOUT": "7"}
    ended = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "alembic" not in ended.stderr
    assert "mlflow.store" not in ended.stderr
    assert statuses() == {"FINISHED": 1}
