"""Launch a sweep's jobs, and gather what they send home."""

from pathlib import Path
from typing import Any

from hydra.types import RunMode

from mcsx.cli.hydra.overrides import one_of_sweep
from mcsx.cli.hydra.task import Outcome, Task, job_label, job_of, without_hydra
from mcsx.cli.summaries import show_sweep
from mcsx.errors import McsxError, warn
from mcsx.files.writing import make_folder
from mcsx.tracking.recording import TrackingSettings
from mcsx.tracking.store import Store


def run_sweep(hydra: Any, name: str, overrides: list[str], task: Task, out: Path, command: str) -> int:
    _check_ends(hydra, name, overrides)
    make_folder(out)
    try:
        batches = hydra.multirun(name, task.in_sweep, overrides, with_log_configuration=False)
    finally:
        # Hydra's record adds nothing to the summaries, and would keep a tracking URI's password.
        (out / "multirun.yaml").unlink(missing_ok=True)
    jobs = (job for batch in batches for job in batch)
    return show_sweep([_outcome(number, job, out) for number, job in enumerate(jobs)], out, command)


def _check_ends(hydra: Any, name: str, overrides: list[str]) -> None:
    """An option that fails the first job and the last alike would fail them all, so it is said once."""
    faults = []
    for place in (0, -1):
        try:
            job = job_of(without_hydra(hydra.compose_config(name, one_of_sweep(overrides, place), RunMode.MULTIRUN)))
        except McsxError as error:
            faults.append(str(error))
        else:
            return _warn_if_untracked(job.tracking)
    if faults[0] == faults[1]:
        raise McsxError(faults[0])
    return None


def _warn_if_untracked(tracking: TrackingSettings) -> None:
    """Now, rather than with the jobs' own warnings when the sweep is over."""
    try:
        if tracking.enabled:
            Store(tracking.uri).check_answers()
    except McsxError as error:
        warn(f"{error} The sweep goes on, and keeps its results on disk.")


def _outcome(number: int, job: Any, out: Path) -> Outcome:
    """A launcher returns the error itself where a job could not even report."""
    sent = job.return_value
    if isinstance(sent, Outcome):
        return sent
    return Outcome(job_label(number, job.overrides), out, failure=f"{type(sent).__name__}: {sent}")
