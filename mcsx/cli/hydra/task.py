"""The function that Hydra runs for each job, here or on a worker."""

import os
import re
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, chdir, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mcsx.cli import terminal
from mcsx.cli.hydra.grid import Grid
from mcsx.cli.summaries import show_run
from mcsx.components.registry import registry
from mcsx.errors import McsxError, McsxWarning
from mcsx.jobs.run.job import Job, job_folder
from mcsx.jobs.run.workers import end_with
from mcsx.jobs.sweep.engine import Outcome
from mcsx.jobs.sweep.sweep_options import without_spare
from mcsx.results.configs import redacted


def without_hydra(config: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


def job_of(config: DictConfig, grid: Grid) -> Job:
    try:
        return Job(without_spare(OmegaConf.to_container(config, resolve=True), grid.spare))  # type: ignore[arg-type]
    except OmegaConfBaseException as error:
        raise McsxError(f"The configuration cannot be resolved: {str(error).splitlines()[0]}") from None


def _overrides() -> list[str]:
    """This job's, with any interpolation left as it was written."""
    return cast(list[str], OmegaConf.to_container(HydraConfig.get().overrides.task, resolve=False))


def _as_typed(overrides: Sequence[str]) -> list[str]:
    """Without `out`, which a second run would overwrite, and without the quotes that would be added again."""
    kept = (text for text in overrides if not text.startswith(("out=", "hydra.", "hydra/")))
    return [re.sub(r"'([\w./@:+ -]+)'", r"\1", text) for text in kept]


def job_label(number: int, overrides: Sequence[str]) -> str:
    return f"job {number} ({redacted(' '.join(_as_typed(overrides)))})"


@dataclass(frozen=True)
class Task:
    """`token` is this command's own, so that a job run twice by a cluster is still tracked once."""

    token: str
    pid: int
    folder: str
    flags: tuple[str, ...]
    # Whether the workers run beside the command, and end with it. A cluster's jobs are meant to go on alone.
    is_local: bool
    grid: Grid

    def single(self, config: DictConfig) -> Outcome | Exception:
        """An error is returned, since Hydra would print its own line before it."""
        try:
            job, out = job_of(config, self.grid), Path(config.out).expanduser()
            with terminal.progress_bar("Trials") as progress:
                return Outcome("", out, job.run(self.token, out, self._command(), progress, show=show_run))
        except Exception as error:
            return error

    def _command(self) -> str:
        return terminal.command_line(*self.flags, *_as_typed(_overrides()))

    def in_sweep(self, config: DictConfig) -> Outcome:
        if self.is_local:
            end_with(self.pid)
        hydra = HydraConfig.get()
        chosen = hydra.runtime.choices
        given = dict(text.lstrip("+").partition("=")[::2] for text in _as_typed(_overrides()))
        swept = {key: given[key] for key in self.grid.swept if key in given}
        out = Path(config.out).expanduser() / job_folder(hydra.job.num, chosen["ensemble"], chosen["combiner"], swept)
        outcome = Outcome(job_label(hydra.job.num, _overrides()), out)
        with warnings.catch_warnings(action="ignore"):
            registry()  # The launching process has named any broken plugin already.
        with ExitStack() as stack:
            caught = stack.enter_context(warnings.catch_warnings(record=True, action="always", category=McsxWarning))
            if os.path.isdir(self.folder):
                stack.enter_context(chdir(self.folder))
            # submitit has a handler of its own, since Slurm sends SIGTERM ahead of a requeue.
            is_unhandled = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
            if is_unhandled and threading.current_thread() is threading.main_thread():
                stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
            # Workers that share a terminal would draw over each other's bars.
            progress = stack.enter_context(terminal.progress_bar(f"Job {hydra.job.num}", shown=os.getpid() == self.pid))
            try:
                job_id = f"{self.token}-{hydra.job.num}"
                result = job_of(config, self.grid).run(job_id, out, self._command(), progress, resume=True)
                outcome.result = replace(result, tables={})
            except (Exception, SystemExit) as error:
                if _is_requeue(error):
                    raise
                outcome.failure = terminal.explained(error)
        outcome.warnings = [str(warning.message) for warning in caught if warning.category is McsxWarning]
        summary = (
            f"{_told_apart(outcome.result.name, swept)}: test error {outcome.result.metrics['test/error']:.4f}"
            if outcome.result
            else "failed"
        )
        was_done = outcome.result is not None and not outcome.result.id.startswith(self.token)
        with suppress(OSError):  # A worker's log may be on a full disk.
            terminal.say(f"[job {hydra.job.num}] {summary}{', finished earlier' * was_done}", sys.stderr)
        return outcome


def _told_apart(name: str, swept: dict[str, str]) -> str:
    """A run's name shows its method, data and seed, but not how it is split or measured."""
    unnamed = (key for key in swept if key.startswith(("protocol", "metrics", "dataset.")) and key != "dataset.path")
    return ", ".join([name, *(f"{key}={swept[key]}" for key in unnamed)])


def _is_requeue(error: BaseException) -> bool:
    """submitit ends a preempted job from its signal handler, having queued it again."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return isinstance(error, SystemExit) and any(name.startswith("submitit.") for name in modules)
