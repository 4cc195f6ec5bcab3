"""Read runs back from MLflow."""

import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from mcsx.errors import LaterFormatError, McsxError, suggestion, warn
from mcsx.results.mlflow import database
from mcsx.results.mlflow.database import StoredRun
from mcsx.results.mlflow.runs import search
from mcsx.results.mlflow.store import Store
from mcsx.results.result import CURVE_FILES, SUMMARY, Result


def find_experiment(store: Store, client: Any, name: str | None) -> str:
    """The id of the experiment of this name; without one, of that with the latest run."""
    if name is None:
        ids = [experiment.experiment_id for experiment in client.search_experiments()]
        latest = client.search_runs(ids, max_results=1) if ids else []
        return latest[0].info.experiment_id if latest else "0"
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        known = [found.name for found in client.search_experiments()]
        raise McsxError(f"The store at {store} has no experiment '{name}'. {suggestion(name, known)}")
    return experiment.experiment_id


def finished_results(store: Store, experiment: str, condition: str | None, curves: Collection[str]) -> list[Result]:
    """An experiment's finished mcsx runs, oldest first, with those curves by round.

    `condition` is in MLflow's search syntax. The files are read with the store unlocked.
    """
    store.check_exists()
    listed = database.finished_runs(store.file, experiment) if store.file and not condition else []
    client = None
    if not (listed and all(store.local_files(run.location) for run in listed)):
        with store.for_reading() as client:
            listed = _searched(client, find_experiment(store, client, experiment), condition)
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for run in listed:
            try:
                folder = store.local_files(run.location) or _downloaded(client, run.id, Path(scratch))
                results.append(Result.load(folder, tables=False, curves=curves))
            except (OSError, McsxError) as error:
                why = error if isinstance(error, LaterFormatError) else f"its files are not at {run.location}."
                warn(f"The run '{run.name}' is left out: {why}")
    return results


def _searched(client: Any, experiment_id: str, condition: str | None) -> list[StoredRun]:
    from mlflow.exceptions import MlflowException
    from mlflow.utils.search_utils import SearchUtils

    try:
        SearchUtils.parse_search_filter(condition)
    except MlflowException:
        raise McsxError(
            "The filter cannot be read. Write it like: params.combiner = 'sum' and tags.data = 'iris'"
        ) from None
    ours = "attributes.status = 'FINISHED' and tags.`mcsx.job` != ''"
    found = [run.info for run in search(client, experiment_id, f"{ours} and {condition}" if condition else ours)]
    found.sort(key=lambda run: run.start_time)
    return [StoredRun(run.run_id, run.run_name, run.artifact_uri) for run in found]


def _downloaded(client: Any, run_id: str, scratch: Path) -> Path:
    from mlflow.exceptions import MlflowException

    (scratch / run_id).mkdir()
    try:
        for file in (SUMMARY, *CURVE_FILES):
            client.download_artifacts(run_id, file, str(scratch / run_id))
    except MlflowException as error:
        raise McsxError(str(error)) from None
    return scratch / run_id
