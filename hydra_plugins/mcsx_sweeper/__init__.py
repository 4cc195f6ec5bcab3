"""The Hydra sweeper that `mcsx -m` uses to list and launch its jobs.

Every Hydra application imports this module when it starts, so mcsx is imported only inside the methods that need it.
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class GridSweeper(Sweeper):
    """A sweeper that runs every combination of the swept values. It has the same options as Hydra's basic sweeper.

    Unlike the basic sweeper, it gives each job only the options that the job's components accept, and it continues when
    a worker dies.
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
        status(f"Starting {counted(len(jobs), 'job')}, with results in {self.config.hydra.sweep.dir} …")
        # Composing a configuration is slow, and Hydra can only reject a job for its choice of components. So check a
        # sample of the jobs that includes every choice.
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
    """Return a launcher's value as a `JobReturn`. The value is an exception if the job's process died.

    Such a job is marked as completed, because Hydra raises an error when the value of a failed job is read.
    """
    if not isinstance(value, Exception):
        return value
    lost = JobReturn(overrides=overrides, status=JobStatus.COMPLETED)
    lost.return_value = value
    return lost
