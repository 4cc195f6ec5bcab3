"""Check what mcsx assumes about MLflow's internals.

If a test here fails after upgrading MLflow, update mcsx/results/mlflow/internals.py.
"""

from pathlib import Path

import pytest

from mcsx.results.mlflow import internals
from mcsx.results.mlflow.internals import create_database

CHANGED = "MLflow has changed: update mcsx/results/mlflow/internals.py."


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    file = tmp_path_factory.mktemp("store") / "store.db"
    create_database(f"sqlite:///{file}", "file:///root-of-artifacts")
    return file


@pytest.fixture
def client(file):
    from mlflow import MlflowClient

    return MlflowClient(f"sqlite:///{file}")


def add_run(client, experiment_id, name, status="FINISHED", tag="mcsx.job", start_time=1):
    run = client.create_run(experiment_id, start_time, tags={tag: name}, run_name=name).info
    client.set_terminated(run.run_id, status)
    return internals.StoredRun(run.run_id, name, run.artifact_uri)


def test_a_new_database_has_the_given_artifact_root(client):
    assert client.get_experiment("0").artifact_location == "file:///root-of-artifacts/0", CHANGED


def test_the_migrations_folder_names_the_schema_of_a_new_database(file):
    assert internals.has_current_schema(f"sqlite:///{file}"), CHANGED


def test_the_query_lists_the_finished_runs_of_mcsx_in_order(file, client):
    experiment_id = client.create_experiment("listed", "file:///listed")
    second = add_run(client, experiment_id, "second", start_time=2)
    first = add_run(client, experiment_id, "first", start_time=1)
    add_run(client, experiment_id, "failed", status="FAILED")
    add_run(client, experiment_id, "foreign", tag="other")
    client.delete_run(add_run(client, experiment_id, "deleted").id)
    assert internals.finished_runs(file, "listed") == [first, second], CHANGED


def test_the_client_sees_a_changed_artifact_location(file, client):
    uri = f"sqlite:///{file}"
    experiment_id = client.create_experiment("moved", "file:///old")
    run = add_run(client, experiment_id, "run")
    assert internals.artifact_locations(uri)[int(experiment_id)] == "file:///old", CHANGED
    internals.set_artifact_location(uri, int(experiment_id), "file:///old", "file:///new")
    assert client.get_experiment(experiment_id).artifact_location == "file:///new", CHANGED
    assert client.get_run(run.id).info.artifact_uri == f"file:///new/{run.id}/artifacts", CHANGED


def test_autologging_is_disabled_and_then_left_as_it_was():
    from mlflow.utils import autologging_utils

    with internals.autologging_disabled():
        with internals.autologging_disabled():
            pass
        assert autologging_utils._AUTOLOGGING_GLOBALLY_DISABLED, CHANGED
    assert not autologging_utils._AUTOLOGGING_GLOBALLY_DISABLED, CHANGED


def test_the_ui_knows_the_names_in_a_saved_view():
    """A browser test checks that the charts are drawn. This one only finds renamed keys, without a browser."""
    import mlflow

    scripts = Path(mlflow.__file__).parent.glob("server/js/build/static/js/*.js")
    source = b"".join(script.read_bytes() for script in scripts)
    state = internals._view_state(internals.View("key", "", "heading", "LINE", ("metric",)))
    in_link = ["mlflow.sharedViewState.", "viewStateShareKey", "workflowType", "compareRunsMode"]
    names = [*in_link, *state, *state["compareRunCharts"][0], *state["compareRunSections"][0]]
    assert [name for name in names if name.encode() not in source] == [], CHANGED
