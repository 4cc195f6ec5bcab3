"""One run, from its configuration to its files."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Combiner, Component, Dataset, Ensemble, Learner, Meaning, Metric, Pool, Selector
from mcsx.errors import collecting_notes, warn
from mcsx.experiment.cache import Cache, default_folder
from mcsx.experiment.gathering import gather
from mcsx.experiment.protocols import PROTOCOLS, Trial
from mcsx.experiment.settings import CacheSettings, ReportSettings, RunSettings, TrackingSettings
from mcsx.experiment.sources import FittedSource, PoolSource, Source
from mcsx.experiment.trials import Measured, filed, run_trial
from mcsx.files import make_folder
from mcsx.hookspecs import Run
from mcsx.observing import Progress, observed
from mcsx.options import option_values, options_of, with_options
from mcsx.provenance import fingerprint, versions
from mcsx.redaction import redacted_config
from mcsx.registry import build, construct
from mcsx.report.run_page import run_page
from mcsx.results import Result


class Job:
    """Building a job checks every option; no data is read until it runs."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.settings = RunSettings(**{name: config[name] for name in options_of(RunSettings)})
        self.tracking = with_options(TrackingSettings, "tracking.", **config["tracking"])
        self.cache = with_options(CacheSettings, "cache.", **config["cache"])
        self.report = with_options(ReportSettings, "report.", **config["report"])
        self.ensemble = build(Ensemble, config["ensemble"])
        self.dataset = None if isinstance(self.ensemble, Pool) else build(Dataset, config["dataset"])
        self.learner = build(Learner, config["learner"])
        self.selector = build(Selector, config["selector"]) if config.get("selector") else None
        self.combiner = build(Combiner, config["combiner"])
        self.protocol = construct(PROTOCOLS, "protocol", config["protocol"])
        self.metrics = [build(Metric, name, **options) for name, options in {"error": {}, **config["metrics"]}.items()]

    @property
    def _method_parts(self) -> list[Component]:
        learner = self.learner if self.ensemble.uses_learner else None
        return [part for part in (self.ensemble, learner, self.selector, self.combiner) if part]

    @property
    def method(self) -> str:
        """The components that make the predictions, with the options that differ from their defaults."""
        return "/".join(part.name if isinstance(part, Pool) else part.title() for part in self._method_parts)

    def config(self, out: Path) -> dict[str, Any]:
        """Every option in force."""
        components = [part for part in (self.dataset, *self._method_parts, self.protocol) if part]
        return {
            **{part.kind: part.config() for part in components},
            "metrics": {metric.name: option_values(metric) for metric in self.metrics},
            **option_values(self.settings),
            "out": str(out),
            **{section.kind: option_values(section) for section in (self.tracking, self.cache, self.report)},
        }

    def run(self, job_id: str, out: Path, command: str, progress: Progress) -> Result:
        with collecting_notes() as notes:
            if not self.ensemble.uses_learner and self.learner.title() != "stump":
                warn(
                    f"ensemble={self.ensemble.name} does not use the run's learner, so learner={self.learner.name} is "
                    "ignored."
                )
            source = self._source()
            trials = self.protocol.trials(source.rows, self.settings.seed)
            size = self._check(source, trials)
        make_folder(out)
        seed = f", seed {self.settings.seed}" if self.settings.seed else ""
        run = Run(job_id, f"{self.method} on {source.description['name']}{seed}", self.config(out), out)
        data = {
            **source.description,
            "trials": len(trials),
            "test_share": float(np.mean([len(t.test) / (len(t.test) + len(t.train)) for t in trials])),
            "splits": fingerprint(*(rows for trial in trials for rows in (trial.train, trial.test))),
        }
        result = Result("run", job_id, run.name, self.method, command, redacted_config(run.config), versions(), data)
        with observed(run, progress) as advance:
            measured = self._measure(source, trials, advance)
            with collecting_notes() as late_notes:
                self._gather(result, measured, size)
            found = (note for trial in measured for note in trial.notes)
            result.notes = list(
                dict.fromkeys([*notes, *found, *_short_trials(measured, source.plan.n_members), *late_notes])
            )
            result.save(out, run_page(result).files(self.report.figures))
        return result

    def _source(self) -> Source:
        if isinstance(self.ensemble, Pool):
            return PoolSource(self.ensemble, self.protocol.test_paths)
        assert self.dataset is not None
        folder = (self.cache.dir or default_folder()).expanduser() if self.cache.enabled else None
        cache = Cache(folder, self.cache.max_gb * 1e9)
        return FittedSource(self.dataset, self.ensemble, self.learner, self.protocol.test_paths, cache)

    def _check(self, source: Source, trials: list[Trial]) -> int:
        """Refuse what cannot work, before anything is fitted. Returns the number of members measured."""
        fixed = len(trials) > 1 and all(np.array_equal(trial.test, trials[0].test) for trial in trials)
        rows = max(len(part) for trial in trials for part in (trial.train, trial.test))
        plan = replace(source.plan, n_rows=rows, fixed_test_set=fixed)
        self.ensemble.check(plan)
        for learner in [] if isinstance(self.ensemble, Pool) else self.ensemble.member_learners(self.learner):
            learner.check(plan)
        if self.selector:
            self.selector.check(plan)
            if self.selector.keep > plan.n_members:
                warn(f"selector.keep={self.selector.keep} is more than the {plan.n_members} members.")
            plan = replace(plan, n_members=min(plan.n_members, self.selector.keep))
        for component in (self.combiner, *self.metrics):
            component.check(plan)
        return plan.n_members

    def _measure(self, source: Source, trials: list[Trial], advance: Progress) -> list[Measured]:
        from joblib import Parallel, delayed, parallel_config

        tasks = (delayed(run_trial)(source, trial, self.selector, self.combiner, self.metrics) for trial in trials)
        measured: list[Measured] = []
        advance(0, len(trials))
        # Named, since joblib would use threads inside a launcher's worker. It shares the cores among its processes.
        with parallel_config(backend="loky"):
            for outcome in Parallel(self.settings.n_jobs, return_as="generator")(tasks):
                measured.append(outcome)
                advance(len(measured), len(trials))
        return measured

    def _gather(self, result: Result, measured: list[Measured], size: int) -> None:
        for metric in self.metrics:
            gather(result, metric, [trial.results.get(metric.name, {}) for trial in measured], size)
            if "fixed_test_set" in metric.needs:
                spanning = metric.across_trials([trial.test for trial in measured if trial.test])
                gather(result, metric, [filed(spanning, "test", metric)], size)
        if self.selector:
            kept = Counter(name for trial in measured for name in trial.selected)
            result.tables["selected"] = [{"member": name, "trials": count} for name, count in kept.most_common()]
            result.meanings["selected"] = Meaning("trials")


def _short_trials(measured: list[Measured], planned: int) -> list[str]:
    short = [trial.generated for trial in measured if trial.generated < planned]
    if not short:
        return []
    span = f"{min(short)} to {max(short)}" if min(short) < max(short) else str(short[0])
    return [
        f"{len(short)} of {len(measured)} trials stopped early, with {span} of {planned} members; "
        "the curves carry their last values forward."
    ]
