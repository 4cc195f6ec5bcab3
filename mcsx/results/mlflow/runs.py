"""Write runs to MLflow, and read them back."""

import hashlib
import math
import os
import re
import socket
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import LaterFormatError, McsxError, status, suggestion, warn
from mcsx.maths.rounds import log_rounds
from mcsx.results.configs import flatten, settings_of, varying_keys
from mcsx.results.files import write_atomically
from mcsx.results.mlflow.internals import StoredRun, finished_runs
from mcsx.results.mlflow.keys import MAX_NAME, valid_keys
from mcsx.results.mlflow.process import mlflow_silenced
from mcsx.results.mlflow.store import Store
from mcsx.results.result import CURVE_FILES, SUMMARY, Result

# MLflow's charts draw at most this many points of a curve. curves.csv has all of them.
_MAX_POINTS = 320


def _storable(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the pairs as a dict that MLflow accepts, with valid names and values cut to 5,000 characters."""
    values = dict(pairs)
    return {key: values[name][:5000] for name, key in valid_keys(values).items()}


def _search(client: Any, experiment_id: str, condition: str) -> Iterator[Any]:
    token = None
    while True:
        page = client.search_runs([experiment_id], condition, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _is_alive(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _end_orphans(client: Any, experiment_id: str, is_over: Callable[[str], bool]) -> None:
    """Mark as KILLED the runs whose process has died, or for which `is_over(job_id)` is true.

    A process that is killed outright cannot end its own MLflow run, so a later process does.
    """
    for run in list(_search(client, experiment_id, "attributes.status = 'RUNNING' and tags.`mcsx.job` != ''")):
        tags = run.data.tags
        is_dead = tags["mcsx.host"] == socket.gethostname() and not _is_alive(int(tags["mcsx.pid"]))
        if is_dead or is_over(tags["mcsx.job"]):
            # Only an SQLite store is locked, so elsewhere the run may have finished since the search.
            is_running = client.get_run(run.info.run_id).info.status == "RUNNING"
            if is_running:
                client.set_terminated(run.info.run_id, "KILLED")


def end_sweep(store: Store, experiment: str, token: str) -> None:
    """Clean up after a sweep (a grid of runs): mark any of its runs that MLflow still shows as running as KILLED.

    A run belongs to the sweep if its job id starts with `token`.
    """
    with store.opened() as client:
        _end_orphans(client, store.experiment_id(client, experiment), lambda job: job.startswith(token))


def _status_after(error: BaseException) -> str:
    return "FAILED" if isinstance(error, Exception) else "KILLED"


def begin(store: Store, experiment: str, job: str, name: str, config: Mapping[str, Any]) -> str | None:
    """Start an MLflow run and return its id. Return None if this job already has a finished run."""
    if not re.fullmatch(r"[\w-]+", job):
        raise McsxError(f"'{job}' is not a valid run id. An id has only letters, digits, _ and -.")
    of_this_job = f"tags.`mcsx.job` = '{job}'"
    with store.opened() as client:
        experiment_id = store.experiment_id(client, experiment)
        _end_orphans(client, experiment_id, lambda other: other == job)
        if any(_search(client, experiment_id, f"attributes.status = 'FINISHED' and {of_this_job}")):
            return None
        try:
            return _create_run(client, experiment_id, job, name, config)
        except BaseException as error:
            # The run is searched for, because it may exist even if the call that created it failed.
            with suppress(Exception):
                for run in _search(client, experiment_id, f"attributes.status = 'RUNNING' and {of_this_job}"):
                    client.set_terminated(run.info.run_id, _status_after(error))
            raise


def _create_run(client: Any, experiment_id: str, job: str, name: str, config: Mapping[str, Any]) -> str:
    from mlflow.entities import Param
    from mlflow.exceptions import MlflowException

    tracking = config.get("tracking", {})
    label = tracking.get("label")
    full_name = _run_name(label, [], name)
    tags = {"mcsx.job": job, "mcsx.host": socket.gethostname(), "mcsx.pid": str(os.getpid())}
    tags["mcsx.title"] = hashlib.sha256(full_name.encode()).hexdigest()[:16]
    tags |= _parent_tag(client, tracking.get("parent"))
    run_id = client.create_run(experiment_id, tags=tags, run_name=full_name[:MAX_NAME]).info.run_id
    params = [Param(*pair) for pair in _storable(settings_of(config).items()).items()]
    client.log_batch(run_id, params=params, synchronous=True)
    # Another job may be renaming the same runs at this moment, and a better name is not worth losing the run for.
    with suppress(MlflowException):
        namesakes = list(_search(client, experiment_id, f"tags.`mcsx.title` = '{tags['mcsx.title']}'"))
        _disambiguate_names(client, namesakes, label, name)
    return run_id


def _parent_tag(client: Any, parent: str | None) -> dict[str, str]:
    """Return the tag that nests a run under the run with the id `parent`, if the store has that run."""
    from mlflow.exceptions import MlflowException

    try:
        return {"mlflow.parentRunId": client.get_run(parent).info.run_id} if parent else {}
    except MlflowException:
        warn(f"The run is logged without a parent, because the MLflow store has no run with the id '{parent}'.")
        return {}


def _run_name(label: str | None, settings: list[str], title: str) -> str:
    """Build a run's name, such as "seed=1 | TITLE".

    The label and settings come first, because MLflow shows only about the first 20 characters.
    """
    start = ", ".join([label, *settings] if label else settings)
    return f"{start} | {title}" if start else title


def _disambiguate_names(client: Any, namesakes: list[Any], label: str | None, title: str) -> None:
    """Rename MLflow runs that share a label and a title, by adding the settings in which they differ.

    An MLflow run that the user has renamed keeps its name.
    """
    keys = varying_keys([run.data.params for run in namesakes])
    first_name = _run_name(label, [], title)[:MAX_NAME]
    for run in namesakes:
        distinctive = [f"{key}={run.data.params[key]}" for key in keys if key in run.data.params]
        new_name = _run_name(label, distinctive, title)[:MAX_NAME]
        has_automatic_name = run.info.run_name in (first_name, run.data.tags.get("mcsx.name"))
        if has_automatic_name and new_name != run.info.run_name:
            client.set_tag(run.info.run_id, "mcsx.name", new_name, synchronous=True)
            # `update_run` also writes back the status that it read, which could set a finished run to RUNNING again.
            client.set_tag(run.info.run_id, "mlflow.runName", new_name, synchronous=True)


def _points(result: Result) -> Iterator[tuple[str, float, int]]:
    """Yield the metric points to log, as (name, value, step). For a long curve, only some points are kept."""
    for name, value in result.metrics.items():
        if name not in result.curves:
            yield name, value, 0
    for name, band in result.curves.items():
        # MLflow's steps are integers, so a fractional axis is logged in hundredths.
        is_integer_axis = band.axis in ("round", "order") or not (band.x % 1).any()
        steps = np.round(band.x * (1 if is_integer_axis else 100)).astype(int).tolist()
        early = [size - 1 for size in log_rounds(len(steps))]
        spaced = np.linspace(0, len(steps) - 1, _MAX_POINTS - len(early)).round().astype(int).tolist()
        group, _, leaf = name.rpartition("/")
        yield from ((name, band.mean[index], steps[index]) for index in sorted({*early, *spaced}))
        yield from ((f"{group}_std/{leaf}", band.std[index], steps[index]) for index in early)


def finish(store: Store, run_id: str, folder: Path) -> None:
    """Log a result from its folder, and then mark the MLflow run as finished."""
    try:
        _log_result(store, run_id, folder)
    except BaseException as error:
        with suppress(McsxError):
            abandon(store, run_id, _status_after(error))
        raise


def _log_result(store: Store, run_id: str, folder: Path) -> None:
    result = Result.load(folder, tables=False)
    with store.opened() as client:
        from mlflow.entities import Metric, RunTag

        now = int(time.time() * 1000)
        points = [(name, float(y), step) for name, y, step in _points(result) if math.isfinite(y)]
        keys = valid_keys(name for name, _, _ in points)
        metrics = [Metric(keys[name], y, now, step) for name, y, step in points]
        tags = _storable(flatten({"data": result.data, "versions": result.versions}))
        tags |= {"mcsx.method": result.method, "mcsx.command": result.command}
        run_tags = [RunTag(key, value[:5000]) for key, value in tags.items()]
        client.log_batch(run_id, metrics, tags=run_tags, synchronous=True)
        local = store.local_files(client.get_run(run_id).info.artifact_uri)
        for file in result.files:
            path = (folder / file).resolve()
            if not path.is_relative_to(folder.resolve()):
                continue
            if local:
                write_atomically(local / path.relative_to(folder.resolve()), path.read_bytes())
            else:
                client.log_artifact(run_id, str(path), Path(file).parent.as_posix() if "/" in file else None)
        client.set_terminated(run_id, "FINISHED")


def log_saved(store: Store, experiment: str, result: Result, folder: Path) -> bool:
    """Log a saved result as a new MLflow run. Return False if the store already has it."""
    if run_id := begin(store, experiment, result.id, result.name, result.config):
        finish(store, run_id, folder)
    return bool(run_id)


def abandon(store: Store, run_id: str, run_status: str) -> None:
    """End an MLflow run without a result, with the status FAILED or KILLED."""
    with store.opened() as client:
        client.set_terminated(run_id, run_status)


def latest_experiment(client: Any) -> Any:
    """Return the experiment that has the latest run, or None if the store has no run."""
    ids = [experiment.experiment_id for experiment in client.search_experiments()]
    latest = client.search_runs(ids, max_results=1) if ids else []
    return client.get_experiment(latest[0].info.experiment_id) if latest else None


def find_experiment(store: Store, client: Any, name: str) -> str:
    """Return the id of the named experiment."""
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        known = [found.name for found in client.search_experiments()]
        raise McsxError(f"The store at {store} has no experiment '{name}'. {suggestion(name, known)}")
    return experiment.experiment_id


def finished_results(store: Store, experiment: str, condition: str | None, curves: Collection[str]) -> list[Result]:
    """Load an experiment's finished mcsx runs, oldest first, with only the named per-round curves.

    `condition` is a filter in MLflow's search syntax. The store is not locked while the runs' files are read.
    """
    store.check_exists()
    listed = finished_runs(store.file, experiment) if store.file and not condition else []
    client = None
    if not (listed and all(store.local_files(run.location) for run in listed)):
        with store.for_reading() as client:
            listed = _search_finished(client, find_experiment(store, client, experiment), condition)
    status(f"Reading the experiment '{experiment}' at {store} …")
    results = []
    with tempfile.TemporaryDirectory() as scratch, mlflow_silenced():
        for run in listed:
            try:
                folder = store.local_files(run.location) or _download(client, run.id, Path(scratch))
                results.append(Result.load(folder, tables=False, curves=curves))
            except (OSError, McsxError) as error:
                reason = error if isinstance(error, LaterFormatError) else f"Its files are not at {run.location}."
                warn(f"The run '{run.name}' is left out of the comparison. {reason}")
    return results


def _search_finished(client: Any, experiment_id: str, condition: str | None) -> list[StoredRun]:
    from mlflow.exceptions import MlflowException

    ours = "attributes.status = 'FINISHED' and tags.`mcsx.job` != ''"
    try:
        found = [run.info for run in _search(client, experiment_id, f"{ours} and {condition}" if condition else ours)]
    except MlflowException as error:
        if condition and error.error_code == "INVALID_PARAMETER_VALUE":
            raise McsxError(
                "The filter is not valid MLflow search syntax. "
                "Write it like this: params.combiner = 'sum' and tags.data = 'iris'"
            ) from None
        raise
    found.sort(key=lambda run: run.start_time)
    return [StoredRun(run.run_id, run.run_name, run.artifact_uri) for run in found]


def _download(client: Any, run_id: str, scratch: Path) -> Path:
    from mlflow.exceptions import MlflowException

    (scratch / run_id).mkdir()
    try:
        for file in (SUMMARY, *CURVE_FILES):
            client.download_artifacts(run_id, file, str(scratch / run_id))
    except MlflowException as error:
        raise McsxError(str(error)) from None
    return scratch / run_id
