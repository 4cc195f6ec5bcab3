"""What MLflow's client cannot do with its database: look before it migrates, list runs fast, follow a move."""

import os
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlparse
from urllib.request import url2pathname

ARTIFACTS = "mlartifacts"


@contextmanager
def _connected(uri: str) -> Iterator[Any]:
    import sqlalchemy

    with sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).begin() as connection:
        yield connection


def is_current(uri: str) -> bool:
    """Whether it is empty, or at the schema of the MLflow that is installed."""
    import sqlalchemy
    from alembic.migration import MigrationContext

    with _connected(uri) as connection:
        if not sqlalchemy.inspect(connection).get_table_names():
            return True
        revision = MigrationContext.configure(connection).get_current_revision()
    return revision == _installed_revision()


@cache
def _installed_revision() -> str | None:
    import mlflow
    from alembic.script import ScriptDirectory

    return ScriptDirectory(str(Path(mlflow.__file__).parent / "store" / "db_migrations")).get_current_head()


class StoredRun(NamedTuple):
    id: str
    name: str
    location: str


def finished_runs(file: Path, experiment: str) -> list[StoredRun]:
    """mcsx's, oldest first; none if the file is not as expected, which MLflow's client will then explain.

    That client takes seconds to import, and loads every run's metrics.
    """
    query = """select run_uuid, runs.name, artifact_uri from runs
        join experiments using (experiment_id) join tags using (run_uuid)
        where experiments.name = ? and key = 'mcsx.job' and status = 'FINISHED' and runs.lifecycle_stage = 'active'
        order by start_time"""
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", 60, uri=True)) as connection:
        return [StoredRun(*row) for row in connection.execute(query, [experiment])]
    return []


def upgraded_copy(file: Path, copy: Path, copy_uri: str) -> bool:
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as old, closing(sqlite3.connect(copy)) as new:
        old.backup(new)
    upgrade = [sys.executable, "-m", "mlflow", "db", "upgrade", copy_uri]
    return subprocess.run(upgrade, capture_output=True, check=False).returncode == 0


def follow_move(uri: str, root: str) -> None:
    """MLflow stores absolute paths. Those of mcsx's experiments are pointed at the folder beside the store."""
    from sqlalchemy import text
    from sqlalchemy.exc import OperationalError

    ours = """select experiment_id, artifact_location from experiments where experiment_id in
        (select experiment_id from runs join tags using (run_uuid) where key = 'mcsx.job')"""
    updates = (
        "update experiments set artifact_location = :new where experiment_id = :id",
        """update runs set artifact_uri = :new || substr(artifact_uri, length(:old) + 1)
        where experiment_id = :id and substr(artifact_uri, 1, length(:old)) = :old""",
    )
    # A store that is read-only can still be read.
    with suppress(OperationalError), _connected(uri) as connection:
        for experiment, old in connection.execute(text(ours)).all():
            _, beside_a_store, name = old.rpartition(f"/{ARTIFACTS}/")
            new = f"{root}/{name}"
            if old.startswith("file:") and beside_a_store and new != old and (_exists(new) or not _exists(old)):
                for update in updates:
                    connection.execute(text(update), {"id": experiment, "old": old, "new": new})


def _exists(location: str) -> bool:
    return os.path.isdir(url2pathname(urlparse(location).path))
