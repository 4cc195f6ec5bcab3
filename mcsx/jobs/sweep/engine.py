"""Run a sweep's jobs and compare their results, for both `mcsx -m` and `mcsx.sweep`.

The caller lists the jobs and decides where they run. It calls `Sweep.run_job` for each one, in any process, and passes
the outcomes to `Sweep.finish`.
"""

import gc
import os
import re
import traceback
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, chdir, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from mcsx.components.registry import KINDS, registry
from mcsx.errors import McsxError, collecting_notes, error_text
from mcsx.jobs.run.config import Goal, ReportSettings
from mcsx.jobs.run.job import Job
from mcsx.jobs.run.trials import exit_with_process
from mcsx.jobs.sweep.earlier_jobs import set_aside_earlier_jobs
from mcsx.results.mlflow import runs
from mcsx.results.mlflow.store import Store
from mcsx.results.publish import Progress, TrackingSettings, build_section, save, silent
from mcsx.results.result import Result

if TYPE_CHECKING:
    from mcsx.jobs.compare.comparison import Comparison
    from mcsx.jobs.compare.factors import FactorComparison

J = TypeVar("J")
R = TypeVar("R")
ONE_GOAL = "A sweep has one value of optimize and of direction. To rank its runs by another metric, compare them again."
_TUNING_NOTE = (
    "The sweeper chose these options by their scores on the same rows. The best score is therefore optimistic, and the "
    "significance tests do not allow for the search. Measure the chosen options on a fresh test set."
)


@dataclass(frozen=True)
class JobInfo:
    number: int
    # The job's name in messages.
    label: str
    # The command or Python call that repeats this job alone.
    command: str
    ensemble: str
    combiner: str
    # The job's values of the keys that vary in the sweep.
    swept: Mapping[str, str]

    def folder_name(self) -> str:
        """Return the name of the job's folder, such as "0-adaboost-vote-seed=1"."""
        others = [_short_setting(*pair) for pair in self.swept.items() if pair[0] not in ("ensemble", "combiner")]
        parts = [str(self.number), self.ensemble, self.combiner, *others]
        return re.sub(r"[^\w.=+-]+", "_", "-".join(parts))[:80].rstrip("._")

    def tracking_label(self) -> str:
        """Return the start of the job's name in MLflow, such as "3: bagging, seed=1"."""
        values = ", ".join(_short_setting(key, value) for key, value in self.swept.items())
        return f"{self.number}: {values}" if values else str(self.number)


def _short_setting(key: str, value: str) -> str:
    """Abbreviate a setting: a component to its name, a file to its stem, and an option to "max_depth=3"."""
    if key.endswith("path"):
        # The import path of a class, such as sklearn.svm.SVC, is known by its last part.
        if re.fullmatch(r"(\w+\.)+[A-Z]\w*", value) and not Path(value).exists():
            return value.rpartition(".")[2]
        return Path(value.strip("'\"[]")).stem
    return value if key in KINDS else f"{key.rpartition('.')[2]}={value}"


@dataclass
class Outcome:
    """The result of one job of a sweep, or the reason that the job failed."""

    label: str
    result: Result | None = None
    failure: str | None = None
    # The exception behind `failure`. A worker leaves it out, because not every exception can be pickled.
    error: BaseException | None = None
    # Warnings that are not among the result's notes, such as a tracking server that is down.
    warnings: list[str] = field(default_factory=list)
    # Whether an earlier sweep computed the result.
    resumed: bool = False
    # Whether the job's process ended without reporting back.
    lost: bool = False


@dataclass(frozen=True)
class SweepSummary:
    results: list[Result]
    failed: list[Outcome]
    warnings: list[str]
    # None if the sweep has no folder, or no job finished.
    comparison: "Comparison | FactorComparison | None"


@dataclass(frozen=True)
class Sweep:
    """The state that a sweep's jobs share. Create it in the launching process, and send it to the workers."""

    out: Path | None
    # The command or Python call that repeats the sweep.
    command: str
    # Whether the workers exit when the launching process does. This is false on a cluster, where jobs should continue.
    has_local_workers: bool = True
    describe_error: Callable[[BaseException], str] = error_text
    goal: Goal = field(default_factory=Goal)
    # Whether a sweeper, such as Optuna's, chooses each job's options from the scores of the earlier jobs.
    is_tuning: bool = False
    # The prefix of every job's id. If a cluster runs a job twice, the id lets the second attempt find the first.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    pid: int = field(default_factory=os.getpid)
    working_folder: str = field(default_factory=os.getcwd)

    @property
    def in_worker(self) -> bool:
        return os.getpid() != self.pid

    def run_job(self, info: JobInfo, build: Callable[[], Job], progress: Progress = silent) -> Outcome:
        """Build and run a job, or load its result if it has already finished. A failure is returned and not raised."""
        outcome = Outcome(info.label)
        folder = self.out / info.folder_name() if self.out else None
        with ExitStack() as stack:
            self._prepare_process(stack)
            notes = stack.enter_context(collecting_notes())
            try:
                job_id = f"{self.token}-{info.number}"
                job = build()
                job.tracking = replace(job.tracking, label=job.tracking.label or info.tracking_label())
                outcome.result = job.run(job_id, folder, info.command, progress, resume=True)
                outcome.resumed = not outcome.result.id.startswith(self.token)
            except (Exception, SystemExit) as error:
                if _is_requeue(error):
                    raise
                outcome.failure = self.describe_error(error)
                outcome.error = None if self.in_worker else error
        # The command line collects garbage rarely, so reference cycles could keep the data of many jobs in memory.
        gc.collect(generation=1)
        # Name the sweep's folder in place of the job's, so that the same warning from many jobs is shown only once.
        outcome.warnings = [note.replace(str(folder), str(self.out)) for note in notes]
        return outcome

    def _prepare_process(self, stack: ExitStack) -> None:
        """Set up the current process to run a job.

        A local worker is made to exit when the process that started the sweep exits. Any worker changes to that
        process's working folder and loads the plugins.
        """
        if self.has_local_workers:
            exit_with_process(self.pid)
        if self.in_worker and os.path.isdir(self.working_folder):
            stack.enter_context(chdir(self.working_folder))
        # Discard warnings about broken plugins, because the launching process has already shown them.
        with collecting_notes():
            registry()

    def lost_job(self, label: str, error: BaseException) -> Outcome:
        """Return the `Outcome` of a job whose process ended without a result. `error` is what the launcher reported."""
        if isinstance(error, OSError | MemoryError):
            return Outcome(label, failure=self.describe_error(error), lost=True)
        last_error = next((line.strip() for line in reversed(str(error).splitlines()) if "Error" in line), "")
        failure = f"The job's process was killed, or ran out of memory or time, before it gave a result. {last_error}"
        return Outcome(label, failure=failure.strip(), lost=True)

    def finish(self, outcomes: Sequence[Outcome], tracking: TrackingSettings | None) -> SweepSummary:
        """End the MLflow runs of jobs whose process died, and save a comparison of the jobs that finished."""
        if tracking and tracking.enabled and any(outcome.lost for outcome in outcomes):
            with suppress(McsxError):
                runs.end_sweep(Store(tracking.uri), tracking.experiment, self.token)
        results = [outcome.result for outcome in outcomes if outcome.result]
        comparison = None
        with collecting_notes() as notes:
            if results and self.out:
                set_aside_earlier_jobs(self.out, results)
                comparison = _save_comparison(results, self.out, self)
        messages = [*(message for outcome in outcomes for message in outcome.warnings), *notes]
        return SweepSummary(
            results,
            failed=[outcome for outcome in outcomes if not outcome.result],
            warnings=list(dict.fromkeys(messages)),
            comparison=comparison,
        )


def launch_with_retries(
    launch: Callable[[Sequence[J], int], Sequence[R]], jobs: Sequence[J], first_number: int = 0
) -> list[R | BrokenExecutor]:
    """Call `launch(jobs, first_number)`, and return an error in place of each job that kills its worker.

    One dead worker breaks a whole process pool, and the pool does not say which job caused it. So the jobs are split in
    half and launched again, until the failing job is alone. Jobs that had finished are resumed or read from the cache.
    """
    try:
        return list(launch(jobs, first_number))
    except BrokenExecutor as error:
        if len(jobs) == 1:
            return [error]
    half = len(jobs) // 2
    first_half = launch_with_retries(launch, jobs[:half], first_number)
    return first_half + launch_with_retries(launch, jobs[half:], first_number + half)


def _is_requeue(error: BaseException) -> bool:
    """Return whether the error is the `SystemExit` with which submitit ends a preempted job after requeueing it."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return isinstance(error, SystemExit) and any(name.startswith("submitit.") for name in modules)


def _save_comparison(results: list[Result], out: Path, sweep: Sweep) -> "Comparison | FactorComparison":
    """Compare the results of a sweep's jobs, using the first job's `report.*` options, and save the files in `out`."""
    # Imported here so that `mcsx --help` does not load the numerical libraries.
    from mcsx.jobs.compare.factors import build_comparison
    from mcsx.jobs.sweep.papers import page_for_paper

    report = build_section(ReportSettings, results[0].config["report"])
    notes = [_TUNING_NOTE] if sweep.is_tuning else []
    options = {"command": sweep.command}
    # After a mistake in an option, still save a plain comparison. The jobs may have taken hours, and a metric or a name
    # in `report.names` may be unknown only because its job failed.
    try:
        options |= {"direction": sweep.goal.checked_direction(results), "metric": sweep.goal.optimize}
    except McsxError as error:
        notes.append(f"The comparison uses test/error. {error}")
    try:
        comparison = build_comparison(results, report.by, names=report.names, **options)
    except McsxError as error:
        comparison = build_comparison(results, **options)
        notes.append(f"The comparison ignores report.by and report.names. {error}")
    comparison.notes += notes
    page = page_for_paper(report.paper, comparison, results)
    save(out, comparison._files(report.figures, page))
    return comparison
