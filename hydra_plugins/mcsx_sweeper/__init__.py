"""The sweeper behind `mcsx -m`. Every Hydra application imports this module at start, so mcsx is imported late."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class GridSweeper(Sweeper):
    """Run every combination of the swept values, with the options of Hydra's basic sweeper.

    Unlike that sweeper, it gives each job only the options that its components accept, and goes on when a worker dies.
    """

    def __init__(self, max_batch_size: int | None, params: Mapping[str, str] | None = None) -> None:
        self.max_batch_size = max_batch_size
        self.params = params

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context = hydra_context
        self.config = config
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments: list[str]) -> list[list[JobReturn]]:
        from mcsx.cli.hydra.overrides import Grid, one_job_per_choice
        from mcsx.errors import counted, status

        jobs = Grid(self.params, arguments, self.hydra_context.config_loader).jobs()
        status(f"Starting {counted(len(jobs), 'job')}, into {self.config.hydra.sweep.dir} …")
        # Composing is slow, and only the choice of a component can make a job illegal.
        self.validate_batch_is_legal(one_job_per_choice(jobs))
        size = self.max_batch_size or len(jobs)
        return [self._launch(jobs[first : first + size], first) for first in range(0, len(jobs), size)]

    def _launch(self, jobs: Sequence[Sequence[str]], first_number: int) -> list[JobReturn]:
        from mcsx.cli.hydra.adapter import returning_submitit_errors
        from mcsx.jobs.sweep.engine import launch_with_retries

        is_submitit = "submitit" in type(self.launcher).__module__
        with returning_submitit_errors() if is_submitit else nullcontext():
            returned = launch_with_retries(self.launcher.launch, jobs, first_number)
        return [_as_job_return(value, overrides) for value, overrides in zip(returned, jobs, strict=True)]


def _as_job_return(value: Any, overrides: Sequence[str]) -> JobReturn:
    """Wrap the error that stands for a lost job. It is marked as completed, so that reading it does not raise."""
    if not isinstance(value, Exception):
        return value
    lost = JobReturn(overrides=overrides, status=JobStatus.COMPLETED)
    lost.return_value = value
    return lost
