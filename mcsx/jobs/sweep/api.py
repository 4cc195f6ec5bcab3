"""The Python function `mcsx.sweep`, which does one run for every combination of the listed values."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Data
from mcsx.components.options import options_of
from mcsx.components.registry import KINDS, registry
from mcsx.errors import McsxError, counted, warn
from mcsx.jobs.run.config import DEFAULT_CHOICES, SETTINGS, Goal, call_text, config_of
from mcsx.jobs.run.job import Job
from mcsx.jobs.run.studies import study_jobs
from mcsx.jobs.sweep.engine import ONE_GOAL, JobInfo, Outcome, Sweep, launch_with_retries
from mcsx.jobs.sweep.sweep_options import distinct_jobs, partial_options
from mcsx.predictions.frames import Tabular
from mcsx.results.configs import settings_of, varying_keys
from mcsx.results.result import Result

if TYPE_CHECKING:
    import pandas as pd


class Results(list[Result], Tabular):
    """The list that `sweep` returns, with a `Result` for each job that finished, in the order of the jobs.

    Attributes
    ----------
    failures : dict of str to str
        The error message of each job that failed, by the job's label.
    """

    def __init__(self, results: Iterable[Result] = ()) -> None:
        super().__init__(results)
        self.failures: dict[str, str] = {}

    def to_frame(self) -> "pd.DataFrame":
        """Return a table with one row per run: its method, data set and seed, and the final value of each metric."""
        import pandas as pd

        rows = [
            {"method": run.method, "data": run.data["name"], "seed": run.config["seed"], **run.metrics} for run in self
        ]
        return pd.DataFrame(rows)

    def _caption(self) -> str:
        runs = counted(len(self), "run")
        status = f"{runs} finished, and {len(self.failures)} failed." if self.failures else f"{runs} finished."
        if n_warned := sum(bool(run.notes) for run in self):
            status += f" {counted(n_warned, 'run')} gave warnings, which a comparison lists."
        return f"{status} Use mcsx.compare to test whether the methods differ."

    def _shown(self) -> "pd.DataFrame":
        headline = dict.fromkeys(name for run in self for name in run.headline if name in run.metrics)
        return self.to_frame().reindex(columns=["method", "data", "seed", *headline])


def sweep(*, n_workers: int = 1, **arguments: Any) -> Results:
    """Do one run for every combination of the listed values, like the command `mcsx -m`.

    Each run is called a job. The options of all the jobs are checked before the first job starts. If a job fails after
    that, the sweep gives a warning and continues. It raises an error only if every job fails.

    Parameters
    ----------
    n_workers : int, default 1
        How many jobs run at once, each in its own process. Use -1 for one per core. The results are the same for any
        number of workers.
    **arguments
        The same arguments as for `run`. Give a list to sweep over its values, either as an argument or as an option in
        a component's dict. Lists that are nested deeper are not swept. If an argument already takes a list, as
        `metrics` and `learners` do, give a list of lists to sweep it.

        With `experiment`, the sweep runs the jobs of that preset or study file. `optimize` names the metric by which
        the comparison in `out` ranks the jobs, and `direction` says whether "lower" or "higher" values are better.

        With `out`, that folder gets one subfolder per job and a comparison of the jobs. A job that has already finished
        there with the same options, data and code is not run again. The exception is a job that uses a function, an
        estimator object or a component that no package registers: mcsx cannot tell whether those have changed.

    Returns
    -------
    Results
        The results of the jobs that finished. Pass them to `compare` to test whether the methods differ.

    Examples
    --------
    >>> results = mcsx.sweep(ensemble={"size": [3, 5]}, combiner=["vote", "sum"], dataset="iris", metrics="error")
    >>> len(results), results[1].method
    (4, 'adaboost(size=3)/stump/sum')
    """
    if not isinstance(n_workers, Integral) or (n_workers < 1 and n_workers != -1):
        raise McsxError(
            f"n_workers={n_workers!r} is not valid: use a whole number of at least 1, or -1 for one per core."
        )
    variants = [job for variant in _expand_arguments(arguments) for job in study_jobs(variant)]
    goal = Goal.of(variants[0])
    if any(Goal.of(variant) != goal for variant in variants):
        raise McsxError(ONE_GOAL)
    dotted = [_with_dotted_keys(variant) for variant in variants]
    partial = partial_options({group: [job.get(group) for job in dotted] for group in KINDS})
    distinct = distinct_jobs(dotted, partial)
    with tempfile.TemporaryDirectory() as scratch:
        # Unless the caller set up the cache, use a temporary one. Jobs that differ only in their combiner can then
        # share their fitted members, and nothing is left on disk.
        shared_cache = {} if any(key.startswith("cache") for key in arguments) else {"cache": {"dir": scratch}}
        jobs = [Job(config_of(job | shared_cache)) for job in distinct.values()]
        infos = _describe_jobs(jobs, [variants[position] for position in distinct])
        engine = Sweep(jobs[0].settings.out, call_text("sweep", arguments), goal=goal)
        outcomes = _run_jobs(engine, infos, jobs, n_workers)
    summary = engine.finish(outcomes, jobs[0].tracking)
    for message in summary.warnings:
        warn(message)
    if not summary.results:
        raise outcomes[-1].error or McsxError(
            f"Every job failed. The last was {infos[-1].label}: {outcomes[-1].failure}"
        )
    try:
        goal.checked_direction(summary.results)
    except McsxError as error:
        # An exception would lose the results.
        warn(str(error))
    results = Results(summary.results)
    for job, outcome in zip(jobs, outcomes, strict=True):
        if outcome.failure is not None:
            results.failures[outcome.label] = outcome.failure
            warn(f"The sweep continues without {job.method}, {outcome.label}: {outcome.failure}")
    return results


def _with_dotted_keys(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten the arguments that are dicts of a component's name and options.

    For example, {"ensemble": {"name": "bagging", "size": 20}} gives {"ensemble": "bagging", "ensemble.size": 20}.
    """
    dotted = dict(arguments)
    for group, spec in arguments.items():
        if group in DEFAULT_CHOICES and group in KINDS and isinstance(spec, Mapping):
            dotted[group] = spec.get("name", DEFAULT_CHOICES[group])
            for option, value in spec.items():
                if option != "name":
                    dotted.setdefault(f"{group}.{option}", value)
    return dotted


def _describe_jobs(jobs: list[Job], variants: list[dict[str, Any]]) -> list[JobInfo]:
    """Return a `JobInfo` for each run of a sweep, with its number, its label and its values of the swept options.

    `variants[i]` holds the keyword arguments of the call to `mcsx.run` that is equivalent to `jobs[i]`.
    """
    settings = []
    for job in jobs:
        data_set = {"dataset": job.dataset.label()} if job.dataset else {}
        settings.append(settings_of(job.config(None)) | data_set)
    swept_keys = [key for key in varying_keys(settings) if key != "dataset.path"]
    infos = []
    for number, (job, variant) in enumerate(zip(jobs, variants, strict=True)):
        swept = {key: settings[number][key] for key in swept_keys if key in settings[number]}
        call = call_text("run", variant)
        infos.append(JobInfo(number, f"job {number}, {call}", call, job.ensemble.name, job.combiner.name, swept))
    return infos


def _run_jobs(engine: Sweep, infos: list[JobInfo], jobs: list[Job], n_workers: int) -> list[Outcome]:
    """Run the jobs in `n_workers` processes, or in this process if `n_workers` is 1."""
    from joblib import Parallel, delayed

    mlflow_variables = _mlflow_variables()

    def launch(batch: Sequence[JobInfo], first_number: int) -> list[Outcome]:
        parallel = Parallel(n_workers, backend="loky", max_nbytes=None)
        return parallel(delayed(_run_job)(engine, info, jobs[info.number], mlflow_variables) for info in batch)

    return [
        returned if isinstance(returned, Outcome) else engine.lost_job(info.label, returned)
        for info, returned in zip(infos, launch_with_retries(launch, infos), strict=True)
    ]


def _run_job(engine: Sweep, info: JobInfo, job: Job, mlflow_variables: dict[str, str]) -> Outcome:
    if engine.in_worker:
        # joblib reuses its workers, so this worker may have started before the user chose a tracking server.
        for name in _mlflow_variables():
            del os.environ[name]
        os.environ.update(mlflow_variables)
    return engine.run_job(info, lambda: job)


def _mlflow_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("MLFLOW_TRACKING_")}


def _expand_arguments(arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the arguments of each job of a sweep, with the last argument changing fastest."""
    alternatives = [_alternatives(key, value) for key, value in arguments.items()]
    return [dict(zip(arguments, values, strict=True)) for values in itertools.product(*alternatives)]


def _alternatives(key: str, value: Any, owner: str | None = None) -> list[Any]:
    """List the values that a sweep tries for the option `key`, such as 10 and 20 for `size=[10, 20]`.

    `owner` is the name of the component that has this option, such as "bagging", if it is known.
    """
    if isinstance(value, range | tuple):
        value = list(value)
    elif isinstance(value, np.ndarray):
        value = value.tolist()
    if _is_swept(key, value, owner):
        if not value:
            raise McsxError(f"{key}=[] leaves nothing to run. Give it at least one value.")
        return [variant for item in _name_data_sets(value) for variant in _expand_component(key, item)]
    return _expand_component(key, value)


def _expand_component(key: str, value: Any) -> list[Any]:
    """Turn a component's dict that contains lists into one dict for each combination of the listed values.

    For example, {"size": [10, 20]} gives [{"size": 10}, {"size": 20}]. Any other `value` is returned as [value].
    """
    if key not in KINDS or not isinstance(value, Mapping):
        return [value]
    owner = value.get("name", DEFAULT_CHOICES.get(key))
    owner = owner if isinstance(owner, str) else None
    alternatives = [_alternatives(f"{key}.{name}", item, owner) for name, item in value.items()]
    return [dict(zip(value, items, strict=True)) for items in itertools.product(*alternatives)]


def _is_swept(key: str, value: Any, owner: str | None) -> bool:
    """Return whether `value` lists several values to try for the option `key`, one per run.

    This is normally true of any list. If the option itself takes a list, as `metrics` does, it is true only of a list
    of lists.
    """
    if not isinstance(value, list):
        return False
    classes = [*SETTINGS, *(entry.cls for entry in registry().all_entries() if owner in (None, entry.cls.name))]
    declared = [spec for cls in classes for name, spec in options_of(cls).items() if cls.option_prefix() + name == key]
    # A list of paths could also mean several views of one data set. That use is rarer, so a list of paths is swept.
    depths = [spec.list_depth for spec in declared if Path not in spec.leaf_types]
    single_value_depth = 1 if key == "metrics" else max(depths, default=0)
    return _list_depth(value) > single_value_depth


def _list_depth(value: Any) -> int:
    return 1 + max(map(_list_depth, value), default=0) if isinstance(value, list) else 0


def _name_data_sets(values: list[Any]) -> list[Any]:
    """If several data sets in a list have no name, name them by their position: "data 1", "data 2" and so on."""
    unnamed = [index for index, value in enumerate(values) if isinstance(value, Data) and not value.name]
    if len(unnamed) < 2:
        return values
    return [
        replace(value, name=f"data {index + 1}") if index in unnamed else value for index, value in enumerate(values)
    ]
