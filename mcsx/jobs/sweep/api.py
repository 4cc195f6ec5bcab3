"""`mcsx.sweep`: a run for every combination of the values listed."""

import itertools
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Data
from mcsx.components.options import options_of
from mcsx.components.registry import KINDS, registry
from mcsx.errors import McsxError, located, warn
from mcsx.jobs.compare.comparison import Comparison
from mcsx.jobs.compare.factors import FactorComparison, compared
from mcsx.jobs.run.config import DEFAULT_CHOICES, SETTINGS, ReportSettings, call_text, config_of
from mcsx.jobs.run.job import Job, job_folder
from mcsx.jobs.sweep.papers import page_for_paper
from mcsx.jobs.sweep.sweep_options import spare_options, without_spare
from mcsx.predictions.frames import Tabular
from mcsx.results.configs import differing, settings_of
from mcsx.results.publish import save, section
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


def sweep(**arguments: Any) -> Results:
    """A run for every combination of the values listed, as `mcsx -m` makes them.

    Every job's options are checked before the first starts. A job that fails later costs a warning, unless all do.

    Parameters
    ----------
    **arguments
        Those of `run`. A list is swept, also as a component's option, but not deeper. Where one value is itself a
        list, as for `metrics` or `learners`, a list of lists is. With `out`, each job has a folder in it, beside their
        comparison.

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
    variants = _variants(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        # Jobs that differ only in their combiner share their members, even where no cache is to be left behind.
        shared_cache = {} if any(key.startswith("cache") for key in arguments) else {"cache": {"dir": scratch}}
        jobs, variants = _distinct_jobs([config_of(variant | shared_cache) for variant in variants], variants)
        out = jobs[0].settings.out
        results = _run_all(jobs, variants, out)
    if out:
        save_sweep(results, out, call_text("sweep", arguments))
    return results


def _distinct_jobs(configs: list[dict[str, Any]], variants: list[dict[str, Any]]) -> tuple[list[Job], list[Any]]:
    """An option goes to the components that have it. Jobs that differed only in one that they lack are one job."""
    chosen = {group: [_name_of(config.get(group)) for config in configs] for group in KINDS}
    spare, jobs, kept = spare_options(chosen), [], []
    seen: list[dict[str, Any]] = []
    for config, variant in zip(configs, variants, strict=True):
        suited = without_spare(config, spare)
        job = Job(suited)
        spared = any(suited[key] is not config[key] for key in config)
        identity = {**job.config(None), "data": id(getattr(job.dataset, "value", None))}
        if not (spared and identity in seen):
            seen.append(identity)
            jobs.append(job)
            kept.append(variant)
    return jobs, kept


def _name_of(spec: Any) -> str:
    return str(spec.get("name") if isinstance(spec, Mapping) else spec if isinstance(spec, str) else "")


def _run_all(jobs: list[Job], variants: list[dict[str, Any]], out: Path | None) -> Results:
    results, token = Results(), uuid.uuid4().hex
    settings = [
        settings_of(job.config(None)) | ({"dataset": job.dataset.label()} if job.dataset else {}) for job in jobs
    ]
    keys = [key for key in differing(settings) if key != "dataset.path"]
    for number, (job, variant) in enumerate(zip(jobs, variants, strict=True)):
        swept = {key: settings[number][key] for key in keys if key in settings[number]}
        folder = out and out / job_folder(number, job.ensemble.name, job.combiner.name, swept)
        call = call_text("run", variant)
        try:
            results.append(job.run(f"{token}-{number}", folder, call))
        except Exception as error:
            label = f"job {number}, {call}"
            results.failures[label] = located(error)
            if len(results.failures) == len(jobs):
                raise
            warn(f"The sweep goes on without {job.method}, {label}: {located(error)}")
    return results


def save_sweep(results: list[Result], out: Path, command: str) -> Comparison | FactorComparison:
    """Compare a sweep's own runs, as its `report` options ask."""
    report = section(ReportSettings, results[0].config["report"])
    try:
        comparison = compared(results, report.by, command=command, names=report.names)
    except McsxError as error:
        # The jobs may have taken hours, and a name may be missing only because its job failed.
        comparison = compared(results, command=command)
        comparison.notes.append(f"report.by and report.names are not applied. {error}")
    page = page_for_paper(report.paper, comparison, results)
    save(out, comparison._files(report.figures, page))
    return comparison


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
