"""Let a sweep go on when a job's process is killed. Hydra's own launchers end it there."""

from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

from hydra.core.utils import JobReturn, JobStatus

from mcsx.cli import terminal

Overrides = Sequence[Sequence[str]]
Launch = Callable[..., Sequence[JobReturn]]


def _lost(overrides: Sequence[str], error: Exception) -> JobReturn:
    return JobReturn(overrides=overrides, status=JobStatus.COMPLETED, _return_value=error)


def why_lost(error: BaseException) -> str:
    if isinstance(error, OSError | MemoryError):
        return terminal.explained(error)
    last_words = next((line.strip() for line in reversed(str(error).splitlines()) if "Error" in line), "")
    return f"Its process ended without a result: it was killed, or ran out of memory or time. {last_words}".strip()


def surviving(launcher: Any) -> Launch:
    wrap = _asking_each_job if "submitit" in type(launcher).__module__ else _halving
    return wrap(launcher.launch)


def _halving(launch: Launch) -> Launch:
    """One death breaks a pool of workers. Its jobs are launched again by halves; those that finished are skipped."""

    def launch_again(job_overrides: Overrides, initial_job_idx: int) -> Sequence[JobReturn]:
        try:
            return launch(job_overrides, initial_job_idx)
        except BrokenExecutor as error:
            if len(job_overrides) == 1:
                return [_lost(job_overrides[0], error)]
        half = len(job_overrides) // 2
        first = launch_again(job_overrides[:half], initial_job_idx)
        return [*first, *launch_again(job_overrides[half:], initial_job_idx + half)]

    return launch_again


def _asking_each_job(launch: Launch) -> Launch:
    """The launcher stops at the first job that has no result, while the others are still running."""
    from unittest.mock import patch

    import submitit

    results = submitit.Job.results

    def results_or_loss(job: Any) -> list[Any]:
        try:
            return results(job)
        except RuntimeError as error:
            return [error]

    def launch_all(job_overrides: Overrides, initial_job_idx: int) -> Sequence[JobReturn]:
        with patch.object(submitit.Job, "results", results_or_loss):
            returned: Sequence[Any] = launch(job_overrides, initial_job_idx)
        pairs = zip(job_overrides, returned, strict=True)
        return [_lost(overrides, sent) if isinstance(sent, Exception) else sent for overrides, sent in pairs]

    return launch_all
