"""Log each run or audit to MLflow, through the same observer hooks that a plugin can use."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from mcsx.components.hooks import Run, Status, hookimpl
from mcsx.errors import McsxError
from mcsx.results.mlflow import runs
from mcsx.results.mlflow.store import Store

# The store and the MLflow run id of each job that has started and not yet ended.
_open_runs: dict[str, tuple[Store, str]] = {}


@contextmanager
def _offering_to_log_later(run: Run) -> Iterator[None]:
    """Catch an error from logging to MLflow, and raise it again with advice on how to keep or log the result."""
    try:
        yield
    except McsxError as error:
        if run.config.get("out") is None:
            raise McsxError(f"{error} The result was not logged. Pass out= to keep it on disk.") from None
        raise McsxError(
            f"{error} The results are kept on disk. To log them later, run: mcsx log {shlex.quote(str(run.out))}"
        ) from None


@hookimpl
def mcsx_run_started(run: Run) -> None:
    settings = run.config["tracking"]
    if settings["enabled"]:
        with _offering_to_log_later(run):
            store = Store(settings["uri"])
            if run_id := runs.begin(store, settings["experiment"], run.id, run.name, run.config):
                _open_runs[run.id] = store, run_id


@hookimpl
def mcsx_run_ended(run: Run, status: Status) -> None:
    if run.id not in _open_runs:
        return
    store, run_id = _open_runs[run.id]
    if status == "finished":
        with _offering_to_log_later(run):
            runs.finish(store, run_id, run.out)
    else:
        runs.abandon(store, run_id, "FAILED" if status == "failed" else "KILLED")
    del _open_runs[run.id]
