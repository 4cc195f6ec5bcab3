"""Measure one trial."""

import os
from collections import defaultdict
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from mcsx.components import Combiner, Curve, Evaluation, Metric, Selector, Table
from mcsx.components.metric import Measurements
from mcsx.components.protocol import Trial
from mcsx.errors import McsxError, collecting_notes
from mcsx.files import trials
from mcsx.files.sources import Sources, loaded
from mcsx.fitting.combination import Combination
from mcsx.measures.rounds import log_rounds
from mcsx.measures.seeds import derive_seed
from mcsx.measures.threads import one_thread
from mcsx.predictions import Predictions
from mcsx.studies.sources import Source
from mcsx.studies.workers import end_with


@dataclass
class Measured:
    """`results` goes by metric, then by full name. `test` is kept only for metrics that span trials."""

    results: dict[str, dict[str, float | Curve | Table]] = field(default_factory=lambda: defaultdict(dict))
    generated: int = 0
    selected: tuple[str, ...] = ()
    test: Predictions | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sources: Sources | None = field(default_factory=dict)


def run_trial(
    source: Source, trial: Trial, selector: Selector | None, rule: Combiner, metrics: list[Metric], saves: bool = False
) -> Measured:
    # Sums in BLAS depend on the number of threads; with one, n_jobs changes no number.
    with collecting_notes() as notes, one_thread():
        made = source.predictions(trial)
        measured = Measured(generated=made.train.n_members, notes=notes)
        learns = selector or any("training" in component.needs for component in (rule, *metrics))
        # Inner folds' twins have other bags than the members, and after a selection no row is truly out of bag.
        train = replace(made.train, in_bag=None) if selector else made.train
        held_out = made.held_out() if learns and "out_of_bag" not in rule.needs else train
        combination = Combination.learn(held_out, selector, rule, derive_seed(trial.seed, use="selection"))
        kept = combination.selection.apply
        splits = {"train": kept(train), "test": kept(made.test), "learning": kept(held_out)}
        measured.selected = splits["test"].names
        fits = {len(measured.selected): combination.combiner}
        for split in ("test", "train"):
            seed = derive_seed(trial.seed, split=split)
            case = Evaluation(splits[split], rule, splits["learning"], split, seed, trial.number, fits)
            for metric in metrics:
                if split in metric.splits:
                    measured.results[metric.name] |= named_by_split(measure(metric, case), split, metric)
        if any("fixed_test_set" in metric.needs for metric in metrics):
            measured.test = splits["test"]
        if saves:
            measured.files = {trials.file_of(trial.number, s): trials.packed(splits[s]) for s in ("train", "test")}
    measured.results = dict(measured.results)
    return measured


def run_trial_for(owner: int, *arguments: Any) -> Measured:
    """In a worker of that process, which must learn what code was run."""
    end_with(owner)
    measured = run_trial(*arguments)
    return measured if owner == os.getpid() else replace(measured, sources=loaded(own_only=False))


def measure(metric: Metric, case: Evaluation) -> Measurements:
    """A metric's results; the numbers of one that goes by round become curves."""
    final = metric.measure(case)
    numbers = [name for name, value in checked_measurements(final, metric).items() if isinstance(value, float)]
    if not metric.by_round or not numbers:
        return final
    rounds = log_rounds(case.predictions.n_members)
    by_round = [*(metric.measure(case.at_round(size)) for size in rounds[:-1]), final]
    return {**final, **{name: Curve([step.get(name) for step in by_round], rounds) for name in numbers}}  # type: ignore[misc]


def checked_measurements(results: Measurements, metric: Metric) -> dict[str, float | Curve | Table]:
    named = results.items() if hasattr(results, "items") else [(type(results).__name__, None)]
    checked: dict[str, float | Curve | Table] = {}
    for name, value in named:
        if not isinstance(value, Real | Curve | Table):
            raise McsxError(
                f"The metric '{metric.name}' must return a dict of numbers, mcsx.Curve or mcsx.Table by name; "
                f"'{name}' is not one."
            )
        checked[name] = value if isinstance(value, Curve | Table) else float(value)
    return checked


def named_by_split(results: Measurements, split: str, metric: Metric) -> dict[str, float | Curve | Table]:
    """The results, checked, under their full names."""
    checked = checked_measurements(results, metric)
    return {name if "/" in name else f"{split}/{name}": value for name, value in checked.items()}
