"""Launch a sweep's jobs, and gather what they send home."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import OmegaConf

from mcsx.cli import terminal
from mcsx.cli.hydra.grid import Grid
from mcsx.cli.hydra.overrides import one_of_sweep
from mcsx.cli.hydra.schema import choices
from mcsx.cli.hydra.survival import Overrides, surviving, why_lost
from mcsx.cli.hydra.task import Outcome, Task, job_label, job_of, without_hydra
from mcsx.cli.summaries import show_sweep
from mcsx.errors import McsxError, status, warn
from mcsx.results.files import holding, make_folder, write_atomically
from mcsx.results.mlflow import runs
from mcsx.results.mlflow.store import Store
from mcsx.results.publish import TrackingSettings

_UNFINISHED = ".unfinished"


@contextmanager
def sweep_folder(given: str | None, command: str) -> Iterator[Path]:
    """Without `out`, the folder that the same command left unfinished, or else a new one."""
    if given:
        make_folder(Path(given).expanduser())
        yield Path(given).expanduser()
        return
    new = terminal.new_folder()
    marks = sorted(new.parent.glob(f"*/{_UNFINISHED}"), reverse=True)
    for out in (*(mark.parent for mark in marks if mark.read_bytes() == command.encode()), new):
        make_folder(out)
        with holding(out, wait=False) as is_free:
            if is_free:
                write_atomically(out / _UNFINISHED, command)
                yield out
                (out / _UNFINISHED).unlink()
                return


def run_sweep(hydra: Any, name: str, overrides: list[str], task: Task, out: Path, command: str) -> int:
    config = hydra.compose_config(name, overrides, RunMode.MULTIRUN, with_log_configuration=False)
    context = HydraContext(config_loader=hydra.config_loader, callbacks=Callbacks(config))
    context.callbacks.on_multirun_start(config=config, config_name=name)
    sweeper = Plugins.instance().instantiate_sweeper(config=config, hydra_context=context, task_function=task.in_sweep)
    if launcher := getattr(sweeper, "launcher", None):
        launcher.launch = surviving(launcher)
    if next_batch := getattr(sweeper, "get_job_batch", None):
        sweeper.get_job_batch = lambda: task.grid.distinct(next_batch())  # type: ignore[attr-defined]
    sweeper.validate_batch_is_legal = _checking_each_choice(sweeper.validate_batch_is_legal, out)  # type: ignore[method-assign,assignment]
    try:
        batches = sweeper.sweep(arguments=list(OmegaConf.to_container(config.hydra.overrides.task, resolve=False)))  # type: ignore[arg-type]
    finally:
        # Hydra's record adds nothing to the summaries, and would keep a tracking URI's password.
        (out / "multirun.yaml").unlink(missing_ok=True)
    context.callbacks.on_multirun_end(config=config, config_name=name)
    jobs = [job for batch in batches for job in batch]
    if config.tracking.enabled and not all(map(_reported, jobs)):
        with suppress(McsxError):
            runs.end_sweep(Store(config.tracking.uri), config.tracking.experiment, task.token)
    return show_sweep([_outcome(number, job, out) for number, job in enumerate(jobs)], out, command)


def _checking_each_choice(check: Callable[[Overrides], None], out: Path) -> Callable[[Overrides], None]:
    """Hydra composes every job before the first runs, though only a group's choice can make one illegal."""

    def check_some(batch: Overrides) -> None:
        status(f"Starting {len(batch)} job{'s' * (len(batch) > 1)}, into {out} …")
        groups = {*choices(), "experiment"}
        first_with: dict[str, tuple[str, ...]] = {}
        for job in batch:
            for override in ("", *(text for text in job if text.lstrip("+").partition("=")[0] in groups)):
                first_with.setdefault(override, tuple(job))
        check(list(dict.fromkeys(first_with.values())))

    return check_some


def _reported(job: Any) -> bool:
    return isinstance(job.return_value, Outcome)


def check_ends(hydra: Any, name: str, overrides: list[str], grid: Grid) -> None:
    """An option that fails the first job and the last alike would fail them all, so it is said once."""
    faults = []
    for place in (0, -1):
        try:
            config = hydra.compose_config(name, one_of_sweep(overrides, place), RunMode.MULTIRUN)
            job = job_of(without_hydra(config), grid)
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
    if _reported(job):
        return job.return_value
    return Outcome(job_label(number, job.overrides), out, failure=why_lost(job.return_value))
