"""Carry out one run: build its components, fit and evaluate the ensemble on each split, and save the results."""

import json
import os
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Combiner, Component, Dataset, Ensemble, Learner, Meaning, Metric, Pool, Protocol, Selector
from mcsx.components.options import option_values, options_of
from mcsx.components.protocol import Trial, make_trials
from mcsx.components.registry import as_list, build, registry
from mcsx.errors import McsxError, collecting_notes, suggestion, warn
from mcsx.fitting.combination import check_combination
from mcsx.fitting.members import inherit_max_depth, warn_if_ignored
from mcsx.jobs.run.cache import Cache, default_folder
from mcsx.jobs.run.class_errors import hidden_failure
from mcsx.jobs.run.config import CacheSettings, InMemory, ReportSettings, RunSettings
from mcsx.jobs.run.further_tests import FurtherTests
from mcsx.jobs.run.page import run_page
from mcsx.jobs.run.saved_trials import CURVES, curves_text
from mcsx.jobs.run.sources import FittedSource, PoolSource, Source
from mcsx.jobs.run.trials import TrialResult, gather, named_by_split, run_trial_in_worker
from mcsx.results import provenance
from mcsx.results.configs import redacted_config
from mcsx.results.files import Files, write_atomically
from mcsx.results.folders import locked_folder
from mcsx.results.html.page import Page
from mcsx.results.mlflow import runs
from mcsx.results.mlflow.process import autologging_paused
from mcsx.results.mlflow.store import Store
from mcsx.results.provenance import are_built_in, code_version, fingerprint
from mcsx.results.publish import Progress, Report, Request, TrackingSettings, build_section, publish, silent
from mcsx.results.result import Result

_RESUME_RECORD = ".resume.json"


@dataclass
class RunReport(Report):
    """The report of one run. It also writes the curves and predictions of each trial in `saved_trials`."""

    result: Result
    saved_trials: list[TrialResult]

    def _page(self) -> Page:
        return run_page(self.result)

    def _data_files(self, page: Page) -> Files:
        if not self.saved_trials:
            return {}
        files: Files = {CURVES: curves_text([trial.by_name() for trial in self.saved_trials])}
        for trial in self.saved_trials:
            files |= trial.files
        return files


class Job:
    """One configured run. The constructor checks every option, but no data is read until `run` is called."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.settings = RunSettings(**{name: config[name] for name in options_of(RunSettings)})
        self.tracking = build_section(TrackingSettings, config["tracking"])
        self.cache = build_section(CacheSettings, config["cache"])
        self.report = build_section(ReportSettings, config["report"] or {})
        self.ensemble = build(Ensemble, config["ensemble"])
        self.dataset = None if isinstance(self.ensemble, Pool) else build(Dataset, config["dataset"])
        self.learner = build(Learner, config["learner"])
        self.ensemble = inherit_max_depth(self.ensemble, self.learner)
        self.selector = build(Selector, config["selector"]) if config.get("selector") else None
        self.combiner = build(Combiner, config["combiner"])
        self.protocol = build(Protocol, config["protocol"])
        self.metrics = chosen_metrics(config["metrics"])

    @property
    def _method_parts(self) -> list[Component]:
        learner = self.learner if self.ensemble.uses_learner else None
        return [part for part in (self.ensemble, learner, self.selector, self.combiner) if part]

    @property
    def _learners(self) -> list[Learner]:
        return [] if isinstance(self.ensemble, Pool) else self.ensemble.member_learners(self.learner)

    @property
    def _parts(self) -> list[Component]:
        return [
            part for part in (self.dataset, *self._method_parts, *self._learners, self.protocol, *self.metrics) if part
        ]

    @property
    def method(self) -> str:
        """Return the method's name, such as "adaboost/stump/vote", with any options that differ from the defaults."""
        return "/".join(part.name if isinstance(part, Pool) else part.title() for part in self._method_parts)

    def config(self, out: Path | None) -> dict[str, Any]:
        """Return the full configuration, with the value of every option."""
        components = [part for part in (self.dataset, *self._method_parts, self.protocol) if part]
        return {
            **{part.kind: part.config() for part in components},
            "metrics": {metric.name: option_values(metric) for metric in self.metrics},
            **option_values(self.settings),
            "out": str(out) if out else None,
            **{settings.kind: option_values(settings) for settings in (self.tracking, self.cache, self.report)},
        }

    @autologging_paused()
    def run(
        self,
        job_id: str,
        out: Path | None,
        command: str,
        progress: Progress = silent,
        resume: bool = False,
        show: Callable[[RunReport], None] | None = None,
    ) -> Result:
        """Fit and evaluate the ensemble on every train/test split, then save, log and return the result.

        With `resume`, a matching result that is already in `out` is reused, and is logged if it has not been yet.
        `show` is called with the report after the report is saved and before it is logged.
        """
        with collecting_notes() as notes:
            warn_if_ignored(self.learner, self.ensemble)
            source = self._source()
            trials = make_trials(self.protocol, source.rows, self.settings.seed)
            size = self._check(source, trials)
            further = FurtherTests(self.metrics, source, self.dataset, self.ensemble)
        data = self._describe(source, trials)
        if fingerprints := further.fingerprints():
            data["test_sets"] = fingerprints
        key = self._resume_key(source, data) if resume and out else None
        if out and key and (earlier := _finished_result(out, key)):
            return self._reuse_result(earlier, out)

        def work(result: Result, progress: Progress) -> RunReport:
            measured = self._measure(source, trials, further, progress)
            for trial in measured:
                for note in trial.notes:
                    warn(note)
            _warn_of_short_trials(measured, source.plan.n_members)
            self._gather(result, measured, size)
            if out and key and all(trial.sources is not None for trial in measured):
                _write_resume_record(out, key, result, are_built_in(self._parts))
            return RunReport(result, measured if self.report.trials else [])

        seed = f", seed {self.settings.seed}" if self.settings.seed else ""
        report = publish(
            work,
            Request(out, self.tracking, command, progress, show, job_id),
            kind="run",
            name=f"{self.method} on {source.description['name']}{seed}",
            method=self.method,
            config=self.config(out),
            data=data,
            notes=notes,
            inputs=[*self._input_paths(), *further.paths],
            figure_formats=self.report.figures,
        )
        return report.result

    def _input_paths(self) -> list[Path]:
        values = (value for part in self._parts for name in options_of(part) for value in as_list(getattr(part, name)))
        return [value for value in values if isinstance(value, Path)]

    def _describe(self, source: Source, trials: list[Trial]) -> dict[str, Any]:
        """Describe the data and its splits, for `Result.data`."""
        data = {**source.description, **_describe_trials(trials, self.protocol.label_noise)}
        if source.plan.stages:
            data["stages"] = True
        if self.ensemble.soft_voting:
            data["soft_voting"] = True
        if not self.protocol.holds_out:
            data["holds_out"] = False
            data["memorised"] = bool(self.dataset or self.selector or self.combiner.trained)
        if not self.ensemble.uses_learner and "max_depth" in options_of(self.learner):
            data["learner.max_depth"] = self.learner.config()["max_depth"]
        return data

    def _resume_key(self, source: Source, data: dict[str, Any]) -> str | None:
        """Return a hash of the configuration, data and code, or None if such a hash could miss a change to the job."""
        # Data in memory needs no source file, because `source.key` is a hash of its content.
        if not all(isinstance(part, InMemory) or _is_reproducible(part) for part in self._parts):
            return None
        config = {
            name: value for name, value in self.config(None).items() if name not in ("tracking", "cache", "n_jobs")
        }
        return fingerprint(config, source.key, data, code_version(self._parts))

    def _reuse_result(self, result: Result, out: Path) -> Result:
        """Return an earlier run's saved result, after logging it to MLflow if tracking is on."""
        result.config["tracking"] = redacted_config(self.config(out))["tracking"]
        if self.tracking.enabled:
            try:
                with locked_folder(out):
                    runs.log_saved(Store(self.tracking.uri), self.tracking.experiment, result, out)
            except McsxError as error:
                warn(f"{error} The results are kept on disk.")
        return result

    def _source(self) -> Source:
        if isinstance(self.ensemble, Pool):
            return PoolSource(self.ensemble, self.protocol.test_paths)
        assert self.dataset is not None
        folder = (self.cache.dir or default_folder()).expanduser() if self.cache.enabled else None
        cache = Cache(folder, self.cache.max_gb * 1e9)
        return FittedSource(self.dataset, self.ensemble, self.learner, self.protocol.test_paths, cache)

    def _check(self, source: Source, trials: list[Trial]) -> int:
        """Check that the components suit the data before any fitting, and return the ensemble size after selection."""
        rows = max(len(part) for trial in trials for part in (trial.train, trial.test))
        plan = replace(
            source.plan, n_rows=rows, fixed_test_set=_share_one_test_set(trials), label_noise=self.protocol.label_noise
        )
        for component in (self.protocol, self.ensemble, *self._learners):
            component.check(plan)
        if self.selector and self.selector.keep > plan.n_members:
            warn(f"selector.keep={self.selector.keep} is more than the {plan.n_members} members of the ensemble.")
        plan = check_combination(self.selector, self.combiner, plan)
        for metric in self.metrics:
            metric.check(plan)
        return plan.n_members

    def _measure(
        self, source: Source, trials: list[Trial], further: FurtherTests, progress: Progress
    ) -> list[TrialResult]:
        from joblib import Parallel, delayed, parallel_config

        method = self.selector, self.combiner, self.metrics, further, self.report.trials
        tasks = (delayed(run_trial_in_worker)(os.getpid(), source, trial, *method) for trial in trials)
        measured: list[TrialResult] = []
        progress(0, len(trials))
        # Ask for loky by name, because inside a launcher's worker joblib would default to threads. loky also divides
        # the cores among its processes.
        with parallel_config(backend="loky"):
            for outcome in Parallel(self.settings.n_jobs, return_as="generator")(tasks):
                measured.append(outcome)
                provenance.inherit(outcome.sources or {})
                progress(len(measured), len(trials))
        return measured

    def _gather(self, result: Result, measured: list[TrialResult], size: int) -> None:
        # Boosting can stop early, and the curves are then padded to the planned size.
        result.data["most_members"] = max(len(trial.selected) for trial in measured)
        # Detection can miss in a trial where boosting stops at once, so one sequential trial is enough.
        result.data |= max((trial.generator for trial in measured), key=lambda found: found.get("sequential", False))
        for metric in self.metrics:
            gather(result, metric, [trial.results.get(metric.name, {}) for trial in measured], size)
            if "fixed_test_set" in metric.needs:
                across_trials = metric.across_trials([trial.test for trial in measured if trial.test])
                gather(result, metric, [named_by_split(across_trials, "test", metric)], size)
        # A comparison reads no tables, so it needs this in the summary.
        if rare := hidden_failure(result):
            result.data["failing_class"] = {"label": rare.label, "share": rare.share_of_rows, "recall": 1 - rare.error}
        if self.selector:
            kept = Counter(name for trial in measured for name in trial.selected)
            result.tables["selected"] = [{"member": name, "trials": count} for name, count in kept.most_common()]
            result.meanings["selected"] = Meaning("trials")


def _is_reproducible(value: Any) -> bool:
    """Return whether mcsx can detect any change to this component or option value between two runs.

    mcsx compares only the configuration and the source files. It could therefore miss a change to a function, an
    estimator, or a class defined in a notebook or a script.
    """
    if isinstance(value, Component):
        if not registry().knows(value) or "__main__" in value.code_modules():
            return False
        return all(_is_reproducible(getattr(value, name)) for name in options_of(value))
    if isinstance(value, Mapping):
        return all(map(_is_reproducible, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_reproducible, value))
    return isinstance(value, str | int | float | Path | np.number | None)


def _write_resume_record(out: Path, key: str, result: Result, own_code_only: bool) -> None:
    """Save fingerprints of a job's options, data and code, so that a resumed sweep can tell if they changed.

    The record holds the result's id. It is used only if the result saved in `out` has that id too.
    """
    if sources := provenance.loaded(own_code_only):
        write_atomically(out / _RESUME_RECORD, json.dumps({"key": key, "id": result.id, "sources": sources}))


def _finished_result(out: Path, key: str) -> Result | None:
    """Return the result saved in `out` if it is complete and matches the current job's options, data and code."""
    with suppress(OSError, ValueError, KeyError, McsxError):
        record = json.loads((out / _RESUME_RECORD).read_bytes())
        result = Result.load(out)
        is_same_job = record["key"] == key and record["id"] == result.id
        is_complete = all((out / file).is_file() for file in result.files)
        if is_same_job and is_complete and provenance.are_unchanged(record["sources"]):
            return result
    return None


def chosen_metrics(specs: Any) -> list[Metric]:
    """Build the requested metrics. The `error` metric is always included, and comes first.

    Each spec is the name of a metric or of a set of metrics, an instance, a dict of "name" and options, or a dict
    of {metric: options} as in a configuration.
    """
    sets = registry().metric_sets()
    chosen = {"error": build(Metric, "error")}
    for spec in as_list(specs):
        if isinstance(spec, str):
            if spec not in sets:
                raise McsxError(f"There is no metric '{spec}'. {suggestion(spec, sets)}")
            chosen |= {name: build(Metric, name) for name in sets[spec] if name not in chosen}
        elif isinstance(spec, Mapping) and "name" not in spec:
            for name, options in spec.items():
                if not isinstance(options, Mapping):
                    raise McsxError(f"metrics.{name} is not valid. Write a metric's option as metrics.METRIC.OPTION.")
                chosen[name] = build(Metric, chosen.get(name, name), **options)
        else:
            metric = build(Metric, spec)
            chosen[metric.name] = metric
    return list(chosen.values())


def _share_one_test_set(trials: list[Trial]) -> bool:
    return len(trials) > 1 and all(np.array_equal(trial.test, trials[0].test) for trial in trials)


def _describe_trials(trials: list[Trial], label_noise: float) -> dict[str, Any]:
    test_shares = [len(trial.test) / (len(trial.test) + len(trial.train)) for trial in trials]
    noisy_labels = [trial.labels for trial in trials] if label_noise else []
    return {
        "trials": len(trials),
        "test_share": float(np.mean(test_shares)),
        "splits": fingerprint(*(rows for trial in trials for rows in (trial.train, trial.test)), *noisy_labels),
        "fixed_test_set": _share_one_test_set(trials),
    }


def _warn_of_short_trials(measured: list[TrialResult], planned: int) -> None:
    short = [trial.generated for trial in measured if trial.generated < planned]
    if not short:
        return
    span = f"{min(short)} to {max(short)}" if min(short) < max(short) else str(short[0])
    warn(
        f"{len(short)} of {len(measured)} trials stopped early, with {span} of {planned} members. In the curves, the "
        "last value of such a trial is repeated for the larger ensemble sizes."
    )
