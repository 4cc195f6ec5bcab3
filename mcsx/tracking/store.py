"""Open an MLflow store safely: the embedded SQLite file, or a server."""

import logging
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mcsx.errors import McsxError
from mcsx.files.redaction import redacted

DEFAULT_STORE = "mlflow.db"
# MLflow would otherwise report usage, and wait four minutes for a server that is down.
QUIET_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "60",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
}
_PATIENCE = 5


class Store:
    """`uri` is a tracking URI or the path of an SQLite file; None means MLFLOW_TRACKING_URI, then ./mlflow.db."""

    def __init__(self, uri: str | None) -> None:
        self.uri = str(uri or os.environ.get("MLFLOW_TRACKING_URI") or DEFAULT_STORE)
        self.file: Path | None = None
        if self.uri.startswith("sqlite:///") or not ("://" in self.uri or self.uri == "databricks"):
            from sqlalchemy import URL

            self.file = Path(self.uri.removeprefix("sqlite:///")).expanduser().resolve()
            self.uri = URL.create("sqlite", database=str(self.file)).render_as_string()
        self._client: Any = None

    def __str__(self) -> str:
        return str(self.file) if self.file else redacted(self.uri)

    def check_exists(self) -> None:
        if self.file and not self.file.is_file():
            raise McsxError(f"There is no store at '{self.file}'. Make a run in this folder first, or give --uri.")

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """The client, with the store to this process alone. Any failure inside becomes a message."""
        for name, value in QUIET_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.check_answers()
                import mlflow

                logging.getLogger("alembic").setLevel(logging.CRITICAL)
                with self._lock():
                    if self._client is None:
                        self._create()
                        self._client = mlflow.MlflowClient(self.uri, self.uri)
                    yield self._client
        except McsxError:
            raise
        except Exception as error:
            reason = redacted(str(error).strip().partition("\n")[0])[:300]
            raise McsxError(f"The MLflow store at {self} failed ({reason}).") from error

    def check_answers(self) -> None:
        """MLflow's own timeout must allow for large uploads, so a silent server is found out here."""
        if not self.uri.startswith(("http://", "https://")):
            return
        import requests

        try:
            requests.get(f"{self.uri.rstrip('/')}/health", timeout=_PATIENCE, allow_redirects=False)
        except requests.exceptions.SSLError:
            pass  # It answers, and MLflow has certificate settings of its own.
        except requests.RequestException:
            raise McsxError(f"The MLflow server at {self} does not answer.") from None

    def _lock(self) -> AbstractContextManager[Any]:
        from filelock import FileLock

        if self.file is None:
            return nullcontext()
        self.file.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{self.file}.lock", timeout=600)

    def _create(self) -> None:
        """Build the schema under another name: a store killed halfway through is unusable for good."""
        if self.file is None or (self.file.exists() and self.file.stat().st_size):
            return
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        prefix = f"{self.file.name}.creating-"
        for leftover in self.file.parent.iterdir():
            if leftover.name.startswith(prefix):
                shutil.rmtree(leftover, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=self.file.parent) as folder:
            draft = Store(f"{folder}/store.db")
            SqlAlchemyStore(draft.uri, self.artifact_root).engine.dispose()
            os.replace(f"{folder}/store.db", self.file)

    @property
    def artifact_root(self) -> str:
        assert self.file is not None
        return (self.file.parent / "mlartifacts").as_uri()

    def experiment_id(self, client: Any, name: str) -> str:
        """The experiment's id; it is created if need be."""
        from mlflow.exceptions import MlflowException

        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            location = f"{self.artifact_root}/{quote(quote(name, safe=''))}" if self.file else None
            try:
                return client.create_experiment(name, location)
            except MlflowException:
                # On a server, another job may have been quicker.
                if (experiment := client.get_experiment_by_name(name)) is None:
                    raise
        if experiment.lifecycle_stage != "active":
            raise McsxError(f"The MLflow experiment '{name}' is deleted. Restore it, or set tracking.experiment.")
        return experiment.experiment_id
