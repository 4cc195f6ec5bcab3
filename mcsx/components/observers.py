"""Tell the observer plugins how a run goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mcsx.components.hooks import Run
from mcsx.components.registry import registry

Progress = Callable[[int, int], None]


def silent(done: int, total: int) -> None:
    """The `Progress` of work that nobody watches."""


@contextmanager
def observed(run: Run, progress: Progress) -> Iterator[Progress]:
    """Yields the function to call as work gets done. The block must leave its files in `run.out`."""
    notify = registry().notify

    def advance(done: int, total: int) -> None:
        progress(done, total)
        notify("mcsx_run_progress", run=run, done=done, total=total)

    try:
        notify("mcsx_run_started", run=run)
        yield advance
        notify("mcsx_run_ended", run=run, status="finished")
    except BaseException as error:
        notify("mcsx_run_ended", run=run, status="failed" if isinstance(error, Exception) else "interrupted")
        raise
