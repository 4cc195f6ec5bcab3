"""The Hydra sweeper that `mcsx -m` uses to list and launch its jobs.

Every Hydra application imports this module when it starts, so mcsx is imported only inside the methods that need it.
"""

from collections.abc import Mapping, Sequence

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class GridSweeper(Sweeper):
    """A sweeper that runs every combination of the swept values. It has the same options as Hydra's basic sweeper.

    Unlike the basic sweeper, it gives each job only the options that the job's components accept.
    """

    def __init__(self, max_batch_size: int | None, params: Mapping[str, str] | None = None) -> None:
        self.max_batch_size = max_batch_size
        self.params = params

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context = hydra_context
        self.config = config
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments: list[str]) -> list[Sequence[JobReturn]]:
        from mcsx.cli.hydra.overrides import Grid, one_job_per_choice
        from mcsx.errors import counted, status

        jobs = Grid(self.params, arguments, self.hydra_context.config_loader).jobs()
        status(f"Starting {counted(len(jobs), 'job')}, with results in {self.config.hydra.sweep.dir} …")
        # Composing a configuration is slow, and Hydra can only reject a job for its choice of components. So check a
        # sample of the jobs that includes every choice.
        self.validate_batch_is_legal(one_job_per_choice(jobs))
        size = self.max_batch_size or len(jobs)
        return [self.launcher.launch(jobs[first : first + size], first) for first in range(0, len(jobs), size)]
