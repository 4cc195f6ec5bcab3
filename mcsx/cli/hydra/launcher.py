"""Stand between any Hydra sweeper and its launcher, to keep the jobs' outcomes and give the sweeper their scores."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf

from mcsx.cli.hydra.adapter import returning_submitit_errors
from mcsx.cli.hydra.overrides import Grid
from mcsx.cli.hydra.task import job_label
from mcsx.errors import McsxError, warn
from mcsx.jobs.sweep.engine import Outcome, Sweep, launch_with_retries

# The values of `hydra.sweeper.direction`, as Optuna's sweeper spells them.
SWEEPER_DIRECTIONS = {"lower": "minimize", "higher": "maximize"}


def sweeper_direction(config: DictConfig) -> str | None:
    """Return whether the sweeper looks for "lower" or "higher" values, or None if it has no such setting."""
    setting = config.hydra.sweeper.get("direction")
    if OmegaConf.is_list(setting):
        raise McsxError("mcsx optimizes one metric, so hydra.sweeper.direction cannot be a list.")
    directions = {word: direction for direction, word in SWEEPER_DIRECTIONS.items()}
    return directions.get(getattr(setting, "name", setting))


@dataclass
class ScoringLauncher:
    """A wrapper of Hydra's `launcher`. A sweeper need not return its jobs' values, so `outcomes` collects them."""

    sweep: Sweep
    grid: Grid
    sweeper_direction: str | None
    launcher: Any = None
    outcomes: list[Outcome] = field(default_factory=list)

    def wrap(self, launcher: Any) -> "ScoringLauncher":
        self.launcher = launcher
        return self

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        jobs = [self.grid.without_unused_options(job) for job in job_overrides]
        is_submitit = "submitit" in type(self.launcher).__module__
        with returning_submitit_errors() if is_submitit else nullcontext():
            returned = launch_with_retries(self.launcher.launch, jobs, initial_job_idx)
        batch = []
        for number, (job, value) in enumerate(zip(jobs, returned, strict=True), initial_job_idx):
            # An exception in place of an outcome means that the job's process died.
            outcome = value if isinstance(value, Exception) else value.return_value
            if not isinstance(outcome, Outcome):
                outcome = self.sweep.lost_job(job_label(number, job), outcome)
            self.outcomes.append(outcome)
            batch.append(JobReturn(job, status=JobStatus.COMPLETED, _return_value=self._score(outcome)))
        if self.sweep.is_tuning:
            self._check_direction()
        return batch

    def _score(self, outcome: Outcome) -> float:
        """Return the job's value of the metric, or the worst possible value if it has none, so the search goes on."""
        value = outcome.result.metrics.get(self.sweep.goal.optimize, math.nan) if outcome.result else math.nan
        worst = -math.inf if self.sweeper_direction == "higher" else math.inf
        return worst if math.isnan(value) else float(value)

    def _check_direction(self) -> None:
        """Stop a search that is going the wrong way. A metric's direction is known only when a job has measured it."""
        results = [outcome.result for outcome in self.outcomes if outcome.result]
        if not results:
            return
        direction = self.sweep.goal.checked_direction(results)
        better = f"A {direction} {self.sweep.goal.optimize} is better"
        if self.sweeper_direction not in (None, direction):
            raise McsxError(
                f"{better}, but the sweeper is set to {SWEEPER_DIRECTIONS[self.sweeper_direction]} it. Add "
                f"direction={direction}."
            )
        if self.sweeper_direction is None and direction == "higher":
            warn(f"{better}. Check that the sweeper is set to maximize it.")
