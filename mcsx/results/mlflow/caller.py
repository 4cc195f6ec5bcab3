"""Find the experiment and the run that the calling program has made active in MLflow."""

import os
import sys
from typing import Any

from mcsx.errors import McsxError, warn
from mcsx.results.mlflow.store import Store


def _is_callers_store(uri: str | None) -> bool:
    """Return whether `uri` is the store that MLflow itself is set to. The caller's ids mean nothing in any other."""
    try:
        # `mlflow.set_tracking_uri` sets MLFLOW_TRACKING_URI, which is the default of `Store`.
        return str(Store(uri)).rstrip("/") == str(Store(None)).rstrip("/")
    except McsxError:
        return False


def _active_run() -> Any:
    # A program that has not imported MLflow has no active run, and the import takes seconds.
    return sys.modules["mlflow"].active_run() if "mlflow" in sys.modules else None


def active_run_id(uri: str | None) -> str | None:
    """Return the id of the caller's active run, if it has one in the store at `uri`."""
    run = _active_run()
    return run.info.run_id if run and _is_callers_store(uri) else None


def active_experiment(uri: str | None) -> str | None:
    """Return the name of the active run's experiment, or else of the one that `mlflow.set_experiment` chose."""
    run = _active_run()
    experiment_id = run.info.experiment_id if run else os.environ.get("MLFLOW_EXPERIMENT_ID")
    if not experiment_id or not _is_callers_store(uri):
        return None
    store = Store(uri)
    try:
        store.check_exists()
        with store.for_reading() as client:
            return client.get_experiment(experiment_id).name
    except McsxError as error:
        warn(f"MLflow's active experiment (id {experiment_id}) is not used, because it could not be read. {error}")
        return None
