"""`mcsx.sweep`: a run for every combination of the values listed."""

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
from mcsx.errors import McsxError, warn
from mcsx.jobs.run.config import DEFAULT_CHOICES, SETTINGS, call_text, config_of
from mcsx.jobs.run.job import Job
from mcsx.jobs.sweep.engine import JobInfo, Outcome, Sweep, launch_with_retries
from mcsx.jobs.sweep.sweep_options import distinct_jobs, partial_options
from mcsx.predictions.frames import Tabular
from mcsx.results.configs import differing, settings_of
from mcsx.results.result import Result

if TYPE_CHECKING:
    import pandas as pd


class Results(list[Result], Tabular):
    """What `sweep` returns: a list of `Result`, in the order of the jobs.

    Attributes
    ----------
    failures : dict of str to str
        Why each job that failed did.
    """

    def __init__(self, results: Iterable[Result] = ()) -> None:
        super().__init__(results)
        self.failures: dict[str, str] = {}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each run: its method, data and seed, and its final values."""
        import pandas as pd

        rows = [
            {"method": run.method, "data": run.data["name"], "seed": run.config["seed"], **run.metrics} for run in self
        ]
        return pd.DataFrame(rows)

    def _caption(self) -> str:
        failed = f", and {len(self.failures)} that failed" if self.failures else ""
        return f"{len(self)} runs{failed}; mcsx.compare tests their differences."

    def _shown(self) -> "pd.DataFrame":
        headline = dict.fromkeys(name for run in self for name in run.headline if name in run.metrics)
        return self.to_frame().reindex(columns=["method", "data", "seed", *headline])


def sweep(*, n_workers: int = 1, **arguments: Any) -> Results:
    """A run for every combination of the values listed, as `mcsx -m` makes them.

    Every job's options are checked before the first starts. A job that fails later costs a warning, unless all do.

    Parameters
    ----------
    n_workers : int, default 1
        How many jobs run at once, each in its own process; -1 for one per core. The results do not depend on it.
    **arguments
        Those of `run`. A list is swept, also as a component's option, but not deeper. Where one value is itself a
        list, as for `metrics` or `learners`, a list of lists is. With `out`, each job has a folder in it, beside their
        comparison, and a job that has already finished there with the same options, data and code is not run again.

    Returns
    -------
    Results
        For `compare`.

    Examples
    --------
    >>> results = mcsx.sweep(ensemble={"size": [3, 5]}, combiner=["vote", "sum"], dataset="iris", metrics="error")
    >>> len(results), results[1].method
    (4, 'adaboost(size=3)/stump/sum')
    """
    if not isinstance(n_workers, Integral) or (n_workers < 1 and n_workers != -1):
        raise McsxError(f"n_workers={n_workers!r} is not valid: it should be at least 1, or -1 for one per core.")
    variants = _variants(arguments)
    dotted = [_with_dotted_keys(variant) for variant in variants]
    partial = partial_options({group: [job.get(group) for job in dotted] for group in KINDS})
    distinct = distinct_jobs(dotted, partial)
    with tempfile.TemporaryDirectory() as scratch:
        # Jobs that differ only in their combiner share their members, even where no cache is to be left behind.
        shared_cache = {} if any(key.startswith("cache") for key in arguments) else {"cache": {"dir": scratch}}
        jobs = [Job(config_of(job | shared_cache)) for job in distinct.values()]
        infos = _describe_jobs(jobs, [variants[position] for position in distinct])
        engine = Sweep(jobs[0].settings.out, call_text("sweep", arguments))
        outcomes = _run_jobs(engine, infos, jobs, n_workers)
    summary = engine.finish(outcomes, jobs[0].tracking)
    for message in summary.warnings:
        warn(message)
    if not summary.results:
        raise outcomes[-1].error or McsxError(
            f"Every job failed. The last was {infos[-1].label}: {outcomes[-1].failure}"
        )
    results = Results(summary.results)
    for job, outcome in zip(jobs, outcomes, strict=True):
        if outcome.failure is not None:
            results.failures[outcome.label] = outcome.failure
            warn(f"The sweep goes on without {job.method}, {outcome.label}: {outcome.failure}")
    return results


def _with_dotted_keys(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each component's dict by its name, and a dotted key for each of its options."""
    dotted = dict(arguments)
    for group, spec in arguments.items():
        if group in DEFAULT_CHOICES and group in KINDS and isinstance(spec, Mapping):
            dotted[group] = spec.get("name", DEFAULT_CHOICES[group])
            for option, value in spec.items():
                if option != "name":
                    dotted.setdefault(f"{group}.{option}", value)
    return dotted


def _describe_jobs(jobs: list[Job], variants: list[dict[str, Any]]) -> list[JobInfo]:
    settings = [
        settings_of(job.config(None)) | ({"dataset": job.dataset.label()} if job.dataset else {}) for job in jobs
    ]
    swept_keys = [key for key in differing(settings) if key != "dataset.path"]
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
        # joblib reuses its workers, so this one may have started before the user chose a tracking server.
        for name in _mlflow_variables():
            del os.environ[name]
        os.environ.update(mlflow_variables)
    return engine.run_job(info, lambda: job)


def _mlflow_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("MLFLOW_TRACKING_")}


def _variants(arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The arguments of each run, with the last argument changing fastest."""
    alternatives = [_alternatives(key, value) for key, value in arguments.items()]
    return [dict(zip(arguments, values, strict=True)) for values in itertools.product(*alternatives)]


def _alternatives(key: str, value: Any, owner: str | None = None) -> list[Any]:
    """`owner` is the component that `key` is an option of, where that is known."""
    if isinstance(value, range | tuple):
        value = list(value)
    elif isinstance(value, np.ndarray):
        value = value.tolist()
    if _is_swept(key, value, owner):
        if not value:
            raise McsxError(f"{key}=[] leaves nothing to run. Give it at least one value.")
        return [found for item in _named(value) for found in _options_swept(key, item)]
    return _options_swept(key, value)


def _options_swept(key: str, value: Any) -> list[Any]:
    """A component's dict, once for each combination of its swept options."""
    if key not in KINDS or not isinstance(value, Mapping):
        return [value]
    owner = value.get("name", DEFAULT_CHOICES.get(key))
    owner = owner if isinstance(owner, str) else None
    alternatives = [_alternatives(f"{key}.{name}", item, owner) for name, item in value.items()]
    return [dict(zip(value, items, strict=True)) for items in itertools.product(*alternatives)]


def _is_swept(key: str, value: Any, owner: str | None) -> bool:
    """A list is, unless one value is itself a list there; then a list of lists is."""
    if not isinstance(value, list):
        return False
    classes = [*SETTINGS, *(entry.cls for entry in registry().all_entries() if owner in (None, entry.cls.name))]
    declared = [spec for cls in classes for name, spec in options_of(cls).items() if cls.option_prefix() + name == key]
    # Several paths would be views of one data set, which is the rarer wish.
    depths = [spec.list_depth for spec in declared if Path not in spec.leaf_types]
    return _depth(value) > (1 if key == "metrics" else max(depths, default=0))


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def _named(values: list[Any]) -> list[Any]:
    """Several data sets without a name are told apart by their place in the list."""
    unnamed = [place for place, value in enumerate(values) if isinstance(value, Data) and not value.name]
    if len(unnamed) < 2:
        return values
    return [
        replace(value, name=f"data {place + 1}") if place in unnamed else value for place, value in enumerate(values)
    ]
