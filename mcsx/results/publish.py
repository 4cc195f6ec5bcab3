"""Publish what a job found: save it, show it, and tell the observer plugins, one of which logs it to MLflow."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from mcsx.components import Component, Meaning
from mcsx.components.hooks import Run
from mcsx.components.options import T, build_settings, option, option_values, options_of
from mcsx.components.registry import registry
from mcsx.errors import McsxError, collecting_notes, listing, warn
from mcsx.results.configs import redacted_config
from mcsx.results.files import Files, make_folder
from mcsx.results.folders import locked_folder, write_result
from mcsx.results.html.page import Page
from mcsx.results.mlflow import caller
from mcsx.results.provenance import versions
from mcsx.results.result import Result

# Called with the number of steps done and the total.
Progress = Callable[[int, int], None]


def silent(done: int, total: int) -> None:
    """Do nothing. This is the default progress callback, for when progress is not shown."""


@dataclass
class TrackingSettings(Component):
    kind = name = "tracking"
    enabled: bool = option(True, "Log the run to MLflow.")
    uri: str | None = option(
        None, "An MLflow tracking URI or an SQLite file. The default is MLFLOW_TRACKING_URI, or else ./mlflow.db."
    )
    experiment: str = option(
        "mcsx", "The MLflow experiment. MLflow's active experiment or MLFLOW_EXPERIMENT_NAME replaces the default."
    )
    label: str | None = option(
        None,
        "Text that starts the run's name in MLflow. In a sweep, the default is the job's number and its swept values.",
    )
    parent: str | None = option(None, "The id of the MLflow run to nest this run under. The default is the active run.")


def experiment_name(given: str | None, uri: str | None = None, tracked: bool = True) -> str:
    """Return the given experiment, or else MLflow's active one at `uri`, MLFLOW_EXPERIMENT_NAME or the default.

    Finding the active experiment's name opens the store, so it is skipped for a job that is not `tracked`.
    """
    name = given or (caller.active_experiment(uri) if tracked else None)
    return name or os.environ.get("MLFLOW_EXPERIMENT_NAME") or TrackingSettings.experiment


def build_section(cls: type[T], given: Any) -> T:
    """Build a settings object from a dict of its options. True or False is short for {"enabled": ...}."""
    prefix = cls.option_prefix()  # type: ignore[attr-defined]
    if isinstance(given, bool) and "enabled" in options_of(cls):
        given = {"enabled": given}
    if not isinstance(given, Mapping):
        raise McsxError(
            f"{prefix[:-1]}={given!r} is not valid. Give a dict with any of these keys: {listing(options_of(cls))}."
        )
    settings = build_settings(cls, prefix, **given)
    if isinstance(settings, TrackingSettings):
        # These are looked up now, because a sweep's workers do not share this process's MLflow settings.
        settings.experiment = experiment_name(given.get("experiment"), settings.uri, settings.enabled)
        if settings.enabled and "parent" not in given:
            settings.parent = caller.active_run_id(settings.uri)
    return settings


@dataclass(frozen=True)
class Request:
    """The output settings of a job: its folder, its MLflow logging, and callbacks to show progress and the report."""

    out: Path | None = None
    tracking: TrackingSettings = field(default_factory=lambda: TrackingSettings(enabled=False))
    # The command or Python call that repeats the job.
    command: str = ""
    progress: Progress = silent
    # Called with the job's `Report` once it is saved, and before it is logged, which takes seconds.
    show: Callable[[Any], None] | None = None
    # A cluster may run a job twice. MLflow keeps one run for each id.
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def from_python(cls, out: str | Path | None, tracking: bool | Mapping[str, Any]) -> "Request":
        """Build a job's output settings from the `out` (folder) and `tracking` (MLflow) arguments of a Python call."""
        return cls(Path(out).expanduser() if out else None, build_section(TrackingSettings, tracking))


class Report:
    """The base class of reports, which can be saved or shown in a notebook.

    A subclass provides the report's HTML page and its data files.
    """

    def _page(self) -> Page:
        raise NotImplementedError

    def _data_files(self, page: Page) -> Files:
        """Return the data files to save beside the report's HTML page."""
        raise NotImplementedError

    def _files(self, figure_formats: Sequence[str] = (), page: Page | None = None) -> Files:
        """Return all the report's files. `page`, if given, replaces the report's own HTML page."""
        page = page or self._page()
        return self._data_files(page) | page.files(figure_formats)

    def _check_folder(self, folder: Path) -> None:
        """Raise an error if saving in `folder` would destroy a user's work. It is called just before files change."""

    def _repr_html_(self) -> str:
        return self._page().notebook_html()


R = TypeVar("R", bound=Report)


def save(
    folder: str | Path,
    files: Files,
    result: Result | None = None,
    inputs: Iterable[Path] = (),
    check: Callable[[Path], None] | None = None,
) -> None:
    """Write a report's `files` to `folder`, with the files of `result`. Only a comparison has no `result`.

    `inputs` and `check` protect the user's files, as in `write_result`.
    """
    kind, files = (result.kind, result._with_own_files(files)) if result else ("comparison", files)
    write_result(Path(folder).expanduser(), kind, files, list(inputs), check)


def record_metrics(result: Result, metrics: Mapping[str, tuple[float, Meaning]]) -> None:
    """Store each metric's value in `result`, with its unit and whether higher or lower is better."""
    for name, (value, meaning) in metrics.items():
        result.metrics[name] = value
        result.meanings[name] = meaning


def publish(
    work: Callable[[Result, Progress], R],
    request: Request,
    *,
    kind: str,
    name: str,
    config: Mapping[str, Any],
    data: dict[str, Any],
    method: str | None = None,
    notes: Iterable[str] = (),
    inputs: Iterable[Path] = (),
    figure_formats: Sequence[str] = (),
) -> R:
    """Run a job's `work`, and then save, show and log its report as `request` asks.

    `work` fills in the metrics and curves of the `Result` that it is given, and returns the report. The report lists
    the warnings in `notes` first, and then those that `work` raises. With no folder and no tracking, nothing is written
    and no observer plugin is notified. `kind`, `name`, `method`, `config` and `data` are stored in the `Result`. The
    files in `inputs` are never overwritten.
    """
    config = {**config, "tracking": option_values(request.tracking), "out": request.out and str(request.out)}
    result = Result(kind, request.id, name, method or kind, request.command, redacted_config(config), versions(), data)
    result.notes = list(dict.fromkeys(notes))
    if request.out is None and not request.tracking.enabled:
        with collecting_notes(result.notes):
            return work(result, request.progress)

    with ExitStack() as stack:
        folder = request.out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        make_folder(folder)
        closed_output = None
        with _observed(Run(result.id, result.name, config, folder), request.progress) as progress:
            with collecting_notes(result.notes):
                report = work(result, progress)
            try:
                files = report._files(figure_formats)
            except Exception:
                _save_without_page(report, folder, result, inputs)
                raise
            # Until the observers have read the folder, no other command may write its own result there.
            stack.enter_context(locked_folder(folder))
            save(folder, files, result, inputs, report._check_folder)
            try:
                if request.show:
                    request.show(report)
            except BrokenPipeError as error:
                # The result must still be logged when the reader of the output, such as `head`, has exited.
                closed_output = error
        if closed_output:
            raise closed_output
    return report


def _save_without_page(report: Report, folder: Path, result: Result, inputs: Iterable[Path]) -> None:
    """Save the numbers of a job whose report page could not be built."""
    finding = "This report could not be built. The results are in the files beside it."
    page = Page(result.name, "", [finding], [], result.notes, result.command, result.versions)
    save(folder, report._files(page=page), result, inputs, report._check_folder)
    if result.config["out"]:
        warn(f"The report could not be built, but the results are saved in '{folder}'.")


@contextmanager
def _observed(run: Run, progress: Progress) -> Iterator[Progress]:
    """Notify the observer plugins, such as the MLflow logger, when the `with` block starts and ends.

    Yield a callback that sends progress updates both to `progress` and to those plugins.
    """
    notify = registry().notify

    def report_progress(done: int, total: int) -> None:
        progress(done, total)
        notify("mcsx_run_progress", run=run, done=done, total=total)

    try:
        notify("mcsx_run_started", run=run)
        yield report_progress
        notify("mcsx_run_ended", run=run, status="finished")
    except BaseException as error:
        notify("mcsx_run_ended", run=run, status="failed" if isinstance(error, Exception) else "interrupted")
        raise
