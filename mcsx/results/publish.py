"""Publish a job's result: save it, show it, and tell the observer plugins, including MLflow tracking."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcsx.components import Component
from mcsx.components.hooks import Run
from mcsx.components.options import T, option, options_of, with_options
from mcsx.components.registry import registry
from mcsx.errors import McsxError, listing
from mcsx.results.files import holding, make_folder
from mcsx.results.result import CURVE_FILES, Result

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


@dataclass
class TrackingSettings(Component):
    kind = name = "tracking"
    enabled: bool = option(True, "Log the run to MLflow.")
    uri: str | None = option(
        None, "A tracking URI or an SQLite file; by default MLFLOW_TRACKING_URI, then ./mlflow.db."
    )
    experiment: str = option("mcsx", "The MLflow experiment; unless it is given, MLFLOW_EXPERIMENT_NAME goes first.")


def experiment_name(given: str | None) -> str:
    return given or os.environ.get("MLFLOW_EXPERIMENT_NAME") or TrackingSettings.experiment


def section(cls: type[T], given: Any) -> T:
    """Settings from a dict of their options, or from True or False for `enabled`."""
    prefix = cls.option_prefix()  # type: ignore[attr-defined]
    if isinstance(given, bool) and "enabled" in options_of(cls):
        given = {"enabled": given}
    if not isinstance(given, Mapping):
        raise McsxError(f"{prefix[:-1]}={given!r} is not valid: give a dict of {listing(options_of(cls))}.")
    from_environment = {"experiment": experiment_name(None)} if cls is TrackingSettings else {}
    return with_options(cls, prefix, **{**from_environment, **given})


@contextmanager
def recording(
    result: Result,
    config: dict[str, Any],
    files: Callable[[], dict[str, str | bytes]],
    progress: Progress,
    show: Callable[[Result], None] | None = None,
    inputs: Iterable[Path] = (),
) -> Iterator[Progress]:
    """Around the work that fills `result`; yields the function to call as it gets done.

    The result is then saved with `files` to config["out"] and given to `show`, and the observers are told.
    None of `inputs` is written over. With no folder and no tracking, nothing is written and nobody is told.
    """
    if config["out"] is None and not config["tracking"]["enabled"]:
        yield progress
        return
    with ExitStack() as stack:
        out = Path(config["out"] or stack.enter_context(tempfile.TemporaryDirectory()))
        make_folder(out)
        unread = None
        with observed(Run(result.id, result.name, config, out), progress) as advance:
            yield advance
            others = files()
            written = {(out / name).resolve() for name in (*others, *CURVE_FILES)}
            if lost := [path for path in inputs if path.resolve() in written]:
                raise McsxError(f"The result in '{out}' would replace its input '{lost[0]}'. Choose another folder.")
            # Until the observers have read the folder, no other command may write its own result there.
            stack.enter_context(holding(out))
            result.save(out, others)
            try:
                if show:
                    show(result)
            except BrokenPipeError as error:
                # A reader that has gone, such as `head`, must not cost the run its record.
                unread = error
        if unread:
            raise unread
