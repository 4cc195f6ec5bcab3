"""Open an MLflow store safely: the embedded SQLite file, or a server."""

import hashlib
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from mcsx.errors import McsxError, status
from mcsx.results.configs import redacted
from mcsx.results.mlflow import internals
from mcsx.results.mlflow.process import QUIET_ENVIRONMENT, mlflow_silenced

DEFAULT_STORE = "mlflow.db"
# The folder beside an SQLite store that holds its runs' files.
ARTIFACTS = "mlartifacts"
# Seconds to wait for another process to release a store.
_LOCK_TIMEOUT = 600
# The number that identifies mcsx's advisory lock in a PostgreSQL database.
_POSTGRESQL_LOCK = int.from_bytes(b"mcsx")
# Seconds to wait for a tracking server to answer.
_HEALTH_TIMEOUT = 5


class OtherSchema(McsxError):
    """The database does not have the schema of the installed MLflow."""


def _folder_name(experiment: str) -> str:
    """Return a safe and unique folder name for an experiment's artifacts."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "", experiment)[:60]
    # A server names its folders by experiment id, so a name made only of digits could clash with one.
    is_plain = plain == experiment and not plain.isdecimal()
    return plain if is_plain else f"{plain}-{hashlib.sha256(experiment.encode()).hexdigest()[:12]}".lstrip("-")


@contextmanager
def _postgresql_lock(uri: str) -> Iterator[None]:
    """Hold a lock that excludes other mcsx processes on any machine. The server releases it if this process dies."""
    import sqlalchemy

    try:
        engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    except ImportError as error:
        raise McsxError(
            f"The PostgreSQL driver is missing ({error}). Run `pip install 'psycopg[binary]'`, and start the tracking "
            "URI with postgresql+psycopg://."
        ) from None
    with engine.begin() as connection:
        connection.execute(sqlalchemy.text(f"set local lock_timeout = '{_LOCK_TIMEOUT}s'"))
        connection.execute(sqlalchemy.text(f"select pg_advisory_xact_lock({_POSTGRESQL_LOCK})"))
        yield


def _is_folder(file_uri: str) -> bool:
    return os.path.isdir(url2pathname(urlparse(file_uri).path))


class Store:
    """An MLflow store.

    `uri` is a tracking URI or the path of an SQLite file. None means MLFLOW_TRACKING_URI, or else ./mlflow.db.
    """

    def __init__(self, uri: str | None) -> None:
        self.uri = str(uri or os.environ.get("MLFLOW_TRACKING_URI") or DEFAULT_STORE)
        self.file: Path | None = None
        self._client: Any = None
        if self.uri.startswith("sqlite:") or not ("://" in self.uri or re.match(r"file:|databricks$", self.uri)):
            from sqlalchemy import URL, make_url

            if self.uri.startswith("sqlite:") and not re.match(r"sqlite:///[^?]", self.uri):
                raise McsxError(f"'{self.uri}' names no file. Write it as sqlite:///NAME.db, or give the path alone.")
            url = make_url(self.uri) if self.uri.startswith("sqlite:") else URL.create("sqlite", database=self.uri)
            self.file = Path(str(url.database)).expanduser().resolve()
            self.uri = url.set(database=str(self.file)).render_as_string()

    def __str__(self) -> str:
        return str(self.file) if self.file else redacted(self.uri)

    def _reject_file_store(self) -> None:
        is_folder = bool(self.file and (self.file.is_dir() or (self.file.name == "mlruns" and not self.file.exists())))
        if is_folder or (self.uri.startswith("file:") and not os.environ.get("MLFLOW_ALLOW_FILE_STORE")):
            raise McsxError(
                f"'{self}' is a file-based store, which MLflow no longer supports. Give an SQLite file, such as "
                "mlflow.db. To move old runs into one, use `mlflow migrate-filestore`."
            )

    def check_exists(self) -> None:
        self._reject_file_store()
        if self.file and not self.file.is_file():
            raise McsxError(
                f"There is no MLflow store at '{self.file}'. Run mcsx in this folder first, or give the store with "
                "--uri."
            )

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """Yield an MLflow client, with an SQLite store locked against other processes.

        Any error inside the block is raised as an `McsxError` that names the store.
        """
        try:
            self._reject_file_store()
            self.check_answers()
            with mlflow_silenced():
                # The import takes seconds, so it is done before other processes are made to wait.
                import mlflow

                with self._lock():
                    if self._client is None:
                        with self._schema_lock():
                            self._create()
                            self._check_schema()
                            self._follow_move()
                            self._client = mlflow.MlflowClient(self.uri, self.uri)
                    yield self._client
        except McsxError:
            raise
        except Exception as error:
            reason = redacted(str(error).strip().partition("\n")[0])[:300]
            raise McsxError(f"The MLflow store at {self} failed ({reason}).") from error

    def check_answers(self) -> None:
        """Raise an error within seconds if the tracking server is down.

        MLflow's own timeout is long, because it must allow for large uploads.
        """
        if not self.uri.startswith(("http://", "https://")):
            return
        import requests

        try:
            requests.get(f"{self.uri.rstrip('/')}/health", timeout=_HEALTH_TIMEOUT, allow_redirects=False)
        except requests.exceptions.SSLError:
            pass  # The server is up. MLflow checks the certificate later, with its own settings.
        except requests.RequestException:
            raise McsxError(f"The MLflow server at {self} does not answer.") from None

    def _lock(self) -> AbstractContextManager[Any]:
        from filelock import FileLock

        if self.file is None:
            return nullcontext()
        self.file.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{self.file}.lock", timeout=_LOCK_TIMEOUT)

    def _schema_lock(self) -> AbstractContextManager[Any]:
        """Return the lock to hold while connecting, because MLflow's client creates the tables of an empty database."""
        return _postgresql_lock(self.uri) if self.uri.startswith("postgresql") else nullcontext()

    def _create(self) -> None:
        """Create an SQLite store under a temporary name, and then rename it.

        A store whose creation is killed halfway can never be opened again.
        """
        if self.file is None or (self.file.exists() and self.file.stat().st_size):
            return
        status(f"Creating the MLflow store at {self} …")
        prefix = f"{self.file.name}.creating-"
        for leftover in self.file.parent.iterdir():
            if leftover.name.startswith(prefix):
                shutil.rmtree(leftover, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=self.file.parent) as folder:
            draft = Store(f"{folder}/store.db")
            internals.create_database(draft.uri, self.artifact_root)
            os.replace(f"{folder}/store.db", self.file)

    def _check_schema(self) -> None:
        """Refuse a database that another version of MLflow created.

        Opening it would upgrade it, and the older MLflow could then no longer open it.
        """
        is_database = self.uri.startswith(("sqlite", "postgresql", "mysql", "mssql"))
        if is_database and not internals.has_current_schema(self.uri):
            raise OtherSchema(
                f"The store at {self} was made by another version of MLflow, or by another program, and is left "
                "untouched. Choose another store with tracking.uri or --uri. Or, if no older MLflow needs this one, "
                f"back it up and run `mlflow db upgrade {shlex.quote(redacted(self.uri))}`."
            )

    def _follow_move(self) -> None:
        """Update the absolute artifact paths that MLflow recorded, if the SQLite store's folder has been moved."""
        from sqlalchemy.exc import OperationalError

        if self.file is None:
            return
        # A read-only store cannot be updated, but can still be read.
        with suppress(OperationalError):
            for experiment_id, old in internals.artifact_locations(self.uri).items():
                _, separator, folder = old.rpartition(f"/{ARTIFACTS}/")
                new = f"{self.artifact_root}/{folder}"
                has_moved = old.startswith("file:") and separator and new != old
                # If the database was moved without its artifacts, they are still at the old location.
                if has_moved and (_is_folder(new) or not _is_folder(old)):
                    internals.set_artifact_location(self.uri, experiment_id, old, new)

    def _upgraded_copy(self, path: str) -> "Store | None":
        """Copy an SQLite store to `path`, and upgrade the copy to the installed MLflow. Return None on failure."""
        if self.file is None:
            return None
        read_only = f"{self.file.as_uri()}?mode=ro"
        with closing(sqlite3.connect(read_only, uri=True)) as original, closing(sqlite3.connect(path)) as backup:
            original.backup(backup)
        copy = Store(path)
        command = [sys.executable, "-m", "mlflow", "db", "upgrade", copy.uri]
        upgrade = subprocess.run(command, env=QUIET_ENVIRONMENT | os.environ, capture_output=True, check=False)
        return copy if upgrade.returncode == 0 else None

    @contextmanager
    def for_reading(self) -> Iterator[Any]:
        """Yield an MLflow client for reading. An SQLite store from an older MLflow is read from an upgraded copy."""
        with ExitStack() as stack:
            try:
                client = stack.enter_context(self.opened())
            except OtherSchema:
                scratch = stack.enter_context(tempfile.TemporaryDirectory())
                copy = self._upgraded_copy(f"{scratch}/copy.db")
                if copy is None:
                    raise
                client = stack.enter_context(copy.opened())
            yield client

    def local_files(self, artifact_uri: str) -> Path | None:
        """Return the local folder that holds a run's artifacts, or None if they are not local.

        This also finds them if the run was logged through a server, or if the project has moved.
        """
        location = urlparse(artifact_uri)
        if self.file is None or location.scheme not in ("", "file", "mlflow-artifacts"):
            return None
        root = self.file.parent / ARTIFACTS
        path = url2pathname(location.path) if location.scheme else location.path
        if location.scheme == "mlflow-artifacts":
            return root / path.lstrip("/")
        moved = root / path.rpartition(f"/{ARTIFACTS}/")[2]
        return moved if moved.is_dir() else Path(path)

    @property
    def artifact_root(self) -> str:
        assert self.file is not None
        return (self.file.parent / ARTIFACTS).as_uri()

    def experiment_id(self, client: Any, name: str) -> str:
        """Return the id of the named experiment, creating the experiment if it does not exist."""
        from mlflow.exceptions import MlflowException

        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            location = f"{self.artifact_root}/{_folder_name(name)}" if self.file else None
            try:
                return client.create_experiment(name, location)
            except MlflowException:
                # On a server, another job may have just created the same experiment.
                if (experiment := client.get_experiment_by_name(name)) is None:
                    raise
        if experiment.lifecycle_stage != "active":
            raise McsxError(f"The MLflow experiment '{name}' is deleted. Restore it, or set tracking.experiment.")
        return experiment.experiment_id
