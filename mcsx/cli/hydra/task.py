"""The functions that Hydra calls for a single run, and for each job of a sweep."""

import re
import signal
import sys
import threading
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mcsx.cli import terminal
from mcsx.cli.hydra.overrides import key_of
from mcsx.cli.summaries import show_run
from mcsx.errors import McsxError
from mcsx.jobs.run.job import Job
from mcsx.jobs.sweep.engine import JobInfo, Outcome, Sweep
from mcsx.jobs.sweep.sweep_options import accepted_config
from mcsx.results.configs import redacted
from mcsx.results.result import Result


def without_hydra(config: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


def build_job(config: DictConfig, partial: Collection[str] = ()) -> Job:
    """Build a `Job` from a Hydra configuration.

    `partial` lists options, such as "learner.max_depth", to ignore if this job's component does not have them.
    """
    return Job(accepted_config(resolved(config), partial))


def resolved(config: DictConfig) -> dict[str, Any]:
    """Return the configuration as plain dicts and lists, with each ${...} replaced by its value."""
    try:
        return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
    except OmegaConfBaseException as error:
        raise McsxError(f"The configuration cannot be resolved: {str(error).splitlines()[0]}") from None


def _current_overrides() -> list[str]:
    """Return the current job's overrides, with any ${...} interpolation left unresolved."""
    return cast(list[str], OmegaConf.to_container(HydraConfig.get().overrides.task, resolve=False))


def _repeatable_overrides(overrides: Sequence[str]) -> list[str]:
    """Return the overrides that a user would type to repeat a job.

    Hydra's settings are left out, and so is `out`, so that a repeat does not overwrite the result. Quotes around simple
    values are removed, because mcsx adds them again when it reads the command.
    """
    kept = (text for text in overrides if not text.startswith(("out=", "hydra.", "hydra/")))
    return [re.sub(r"'([\w./@:+ -]+)'", r"\1", text) for text in kept]


def job_label(number: int, overrides: Sequence[str]) -> str:
    return f"job {number} ({redacted(' '.join(_repeatable_overrides(overrides)))})"


def run_single(flags: Sequence[str], config: DictConfig) -> Result | Exception:
    """Run one job, and return its result or the exception that stopped it.

    The exception is not raised, because Hydra would then print an extra line.
    """
    try:
        job = build_job(config)
        command = terminal.command_line(*flags, *_repeatable_overrides(_current_overrides()))
        with terminal.progress_bar("Trials") as progress:
            return job.run(uuid.uuid4().hex, Path(config.out).expanduser(), command, progress, show=show_run)
    except Exception as error:
        return error


@dataclass(frozen=True)
class SweepTask:
    """The function that Hydra calls for each job of a sweep, in this process or in a worker."""

    sweep: Sweep
    # The --config-dir and --config-name flags, for the command that is recorded with each job.
    flags: Sequence[str]
    swept_keys: Sequence[str]
    partial_options: Collection[str]

    def __call__(self, config: DictConfig) -> Outcome:
        info = self._describe_job()
        # Workers that share a terminal would draw over each other's progress bars.
        bar = terminal.progress_bar(f"Job {info.number}", shown=not self.sweep.in_worker)
        with _interrupting_on_sigterm(), bar as progress:
            outcome = self.sweep.run_job(info, lambda: build_job(config, self.partial_options), progress)
        with suppress(OSError):  # A worker's log may be on a full disk.
            terminal.say(
                f"[job {info.number}] {_summary_line(outcome, info.swept, self.sweep.goal.optimize)}", sys.stderr
            )
        # Do not send the result's tables back, because they can be large and the comparison does not use them.
        result = replace(outcome.result, tables={}) if outcome.result else None
        return replace(outcome, result=result, error=None)

    def _describe_job(self) -> JobInfo:
        hydra = HydraConfig.get()
        overrides = _repeatable_overrides(_current_overrides())
        values = {key_of(text): text.partition("=")[2] for text in overrides}
        return JobInfo(
            hydra.job.num,
            job_label(hydra.job.num, _current_overrides()),
            terminal.command_line(*self.flags, *overrides),
            hydra.runtime.choices["ensemble"],
            hydra.runtime.choices["combiner"],
            swept={key: values[key] for key in self.swept_keys if key in values},
        )


@contextmanager
def _interrupting_on_sigterm() -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C, so that a terminated worker can mark its MLflow run as killed."""
    # Keep any existing handler. submitit needs its handler, because Slurm sends SIGTERM before it requeues a job.
    is_handled = signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
    if is_handled or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _summary_line(outcome: Outcome, swept: Mapping[str, str], metric: str) -> str:
    if not outcome.result:
        return "failed"
    # A run's name shows its method, data set and seed, so add the swept options for its splits, metrics and data.
    extra_keys = (key for key in swept if key.startswith(("protocol", "metrics", "dataset.")) and key != "dataset.path")
    name = ", ".join([outcome.result.name, *(f"{key}={swept[key]}" for key in extra_keys)])
    value = outcome.result.metrics.get(metric)
    score = f"no value for {metric}" if value is None else f"{metric.replace('/', ' ')} {value:.4f}"
    line = f"{name}: {score}"
    return f"{line}, finished earlier" if outcome.resumed else line
