"""All that mcsx needs from MLflow beyond its public API. tests/results/test_mlflow_internals.py checks each part.

| what is used | why the public client is not enough |
|---|---|
| `SqlAlchemyStore` | the client cannot close a new database, or set where its default experiment keeps files |
| the migrations folder | the client upgrades an older database as it opens it |
| SQL that reads runs | the client takes seconds to import, and loads the metrics of every run |
| SQL that updates paths | the client cannot change where artifacts are, so a moved project would lose them in the UI |
| `disable_autologging` | `autolog(disable=True)` forgets the user's options, and must be called for each library |
| the UI's saved views | there is no other way to link to chosen charts |
"""

import json
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple


@contextmanager
def _transaction(uri: str) -> Iterator[Any]:
    import sqlalchemy

    with sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).begin() as connection:
        yield connection


def create_database(uri: str, artifact_root: str) -> None:
    """Create MLflow's tables, and close the database so that its file can be renamed."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    SqlAlchemyStore(uri, artifact_root).engine.dispose()


def has_current_schema(uri: str) -> bool:
    """Return whether the database is empty or has the schema of the installed MLflow. Nothing is written to it."""
    import sqlalchemy
    from alembic.migration import MigrationContext

    with _transaction(uri) as connection:
        if not sqlalchemy.inspect(connection).get_table_names():
            return True
        revision = MigrationContext.configure(connection).get_current_revision()
    return revision == _installed_revision()


@cache
def _installed_revision() -> str | None:
    import mlflow
    from alembic.script import ScriptDirectory

    migrations = Path(mlflow.__file__).parent / "store" / "db_migrations"
    return ScriptDirectory(str(migrations)).get_current_head()


def autologging_disabled() -> AbstractContextManager[object]:
    """Return a context manager that turns off MLflow's autologging in the whole process, without importing MLflow."""
    module: Any = sys.modules.get("mlflow.utils.autologging_utils")
    # MLflow's context manager always turns autologging back on, even if the caller had turned it off.
    is_off = getattr(module, "_AUTOLOGGING_GLOBALLY_DISABLED", True)
    return nullcontext() if is_off else module.disable_autologging()


class StoredRun(NamedTuple):
    id: str
    name: str
    location: str


def finished_runs(file: Path, experiment: str) -> list[StoredRun]:
    """List an experiment's finished mcsx runs, oldest first.

    The list is empty if the tables are not as expected. The caller then falls back on MLflow's client.
    """
    query = """select run_uuid, runs.name, artifact_uri from runs
        join experiments using (experiment_id) join tags using (run_uuid)
        where experiments.name = ? and key = 'mcsx.job' and status = 'FINISHED' and runs.lifecycle_stage = 'active'
        order by start_time"""
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", 60, uri=True)) as connection:
        return [StoredRun(*row) for row in connection.execute(query, [experiment])]
    return []


def artifact_locations(uri: str) -> dict[int, str]:
    """Map the id of each experiment that has mcsx runs to the location of its artifacts."""
    from sqlalchemy import text

    query = """select experiment_id, artifact_location from experiments where experiment_id in
        (select experiment_id from runs join tags using (run_uuid) where key = 'mcsx.job')"""
    with _transaction(uri) as connection:
        return dict(connection.execute(text(query)).all())


def set_artifact_location(uri: str, experiment_id: int, old: str, new: str) -> None:
    """Replace the location `old` with `new`, in an experiment and in its runs."""
    from sqlalchemy import text

    update_experiment = "update experiments set artifact_location = :new where experiment_id = :id"
    update_runs = """update runs set artifact_uri = :new || substr(artifact_uri, length(:old) + 1)
        where experiment_id = :id and substr(artifact_uri, 1, length(:old)) = :old"""
    with _transaction(uri) as connection:
        for update in (update_experiment, update_runs):
            connection.execute(text(update), {"id": experiment_id, "old": old, "new": new})


class View(NamedTuple):
    """A set of charts to show in MLflow's web UI. `runs` is an MLflow search filter that selects the runs to plot."""

    key: str
    runs: str
    heading: str
    chart_type: str
    metrics: tuple[str, ...]


def charts_route(experiment_id: str) -> str:
    """Return the part of a link, after the server's address, that opens an experiment's charts."""
    return f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning&compareRunsMode=CHART"


def save_view(client: Any, experiment_id: str, view: View) -> str:
    """Store a layout of charts for MLflow's UI as an experiment tag, and return the relative URL that opens it."""
    client.set_experiment_tag(experiment_id, f"mlflow.sharedViewState.{view.key}", json.dumps(_view_state(view)))
    return f"{charts_route(experiment_id)}&viewStateShareKey={view.key}"


def _view_state(view: View) -> dict[str, Any]:
    """Convert `view`, which lists the charts to show, to the layout format of MLflow's web UI.

    The UI shows these charts first, and its default charts for all other metrics below them.
    """
    common = {"deleted": False, "isGenerated": False, "metricSectionId": view.key, "type": view.chart_type}
    axes = {"xAxisKey": "step", "xAxisScaleType": "linear", "scaleType": "linear", "lineSmoothness": 0}
    charts = [
        {**common, **axes, "uuid": f"{view.key}-{metric}", "metricKey": metric, "displayName": metric}
        for metric in view.metrics
    ]
    section = {"uuid": view.key, "name": view.heading, "display": True, "isReordered": True}
    return {
        "searchFilter": view.runs,
        "compareRunCharts": charts,
        # MLflow's menu, list of runs and assistant leave about 370 pixels of a laptop's screen, enough for one chart.
        "compareRunSections": [section | {"columns": 1, "cardHeight": 360}],
        "isAccordionReordered": True,
        "runsHiddenMode": "FIRST_20_RUNS",
    }
