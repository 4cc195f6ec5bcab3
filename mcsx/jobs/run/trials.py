"""Measure one trial, and summarise the measurements of all trials."""

import functools
import os
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from numbers import Real
from typing import Any

import numpy as np

from mcsx.components import Combiner, Curve, Evaluation, Metric, Selector, Table
from mcsx.components.metric import Measurements
from mcsx.components.protocol import Trial
from mcsx.errors import McsxError, collecting_notes
from mcsx.fitting.combination import Combination
from mcsx.jobs.run import saved_trials
from mcsx.jobs.run.further_tests import FurtherTests
from mcsx.jobs.run.sources import Source
from mcsx.maths.rounds import log_rounds
from mcsx.maths.stats.reproducibility import derive_seed, one_thread
from mcsx.predictions import Predictions
from mcsx.results.provenance import Sources, loaded
from mcsx.results.result import Band, Result


@dataclass
class TrialResult:
    """Everything that was measured in one trial.

    `results` is keyed by the metric's name and then by the value's full name, such as "test/error". `generated` counts
    the members before selection. `test` is kept only if a metric needs the test predictions of all the trials.
    `sources` lists the source files that a worker process loaded, if their versions are known.
    """

    results: dict[str, dict[str, float | Curve | Table]] = field(default_factory=lambda: defaultdict(dict))
    generated: int = 0
    generator: dict[str, Any] = field(default_factory=dict)
    selected: tuple[str, ...] = ()
    test: Predictions | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sources: Sources | None = field(default_factory=dict)

    def by_name(self) -> dict[str, float | Curve | Table]:
        """Return the results of all the metrics, by full name."""
        return {name: value for values in self.results.values() for name, value in values.items()}


def run_trial(
    source: Source,
    trial: Trial,
    selector: Selector | None,
    rule: Combiner,
    metrics: list[Metric],
    further: FurtherTests,
    save: bool = False,
) -> TrialResult:
    """Select members, fit the combiner and measure one trial. With `save`, also return the predictions as files."""
    # BLAS sums vary with the number of threads. Using one thread makes the results independent of n_jobs.
    with collecting_notes() as notes, one_thread():
        predictions = source.predictions(trial)
        measured = TrialResult(generated=predictions.train.n_members, generator=predictions.generator, notes=notes)
        # After a selection no row is truly out of bag, because the selector has seen every training row.
        train = replace(predictions.train, in_bag=None) if selector else predictions.train
        needs_training = selector or any("training" in component.needs for component in (rule, *metrics))
        # A combiner that learns from out-of-bag rows cannot use inner folds, whose refitted clones have other bags.
        held_out = predictions.held_out() if needs_training and "out_of_bag" not in rule.needs else train
        combination = Combination.learn(held_out, selector, rule, derive_seed(trial.seed, use="selection"))
        select = combination.selection.apply
        splits = {"train": select(train), "test": select(predictions.test), "learning": select(held_out)}
        measured.selected = splits["test"].names
        unseen = alone = None
        if any("baselines" in metric.needs for metric in metrics):
            unseen, alone = source.unseen(predictions, held_out), predictions.learner_alone()
        shifted = {name: select(p) for name, p in further.predictions(source, trial, predictions).items()}
        fits = {len(measured.selected): combination.combiner}
        for split in ("test", "train"):
            seed = derive_seed(trial.seed, split=split)
            case = Evaluation(splits[split], rule, splits["learning"], split, seed, trial.number, fits)
            case.class_sizes = np.bincount(source.rows.truth, minlength=len(source.rows.classes))
            case.held_out = unseen and select(unseen)
            case.learner_alone = alone if split == "test" else None
            case.shifted = shifted if split == "test" else {}
            for metric in metrics:
                if split in metric.splits:
                    measured.results[metric.name] |= named_by_split(measure(metric, case), split, metric)
        if any("fixed_test_set" in metric.needs for metric in metrics):
            measured.test = splits["test"]
        if save:
            for split in ("train", "test"):
                measured.files[saved_trials.predictions_file(trial.number, split)] = saved_trials.to_npz(splits[split])
    measured.results = dict(measured.results)
    return measured


def run_trial_in_worker(parent_pid: int, *arguments: Any) -> TrialResult:
    """Call `run_trial`. In a worker process, also report which source files were loaded, for the parent to record."""
    exit_with_process(parent_pid)
    measured = run_trial(*arguments)
    if parent_pid == os.getpid():
        return measured
    return replace(measured, sources=loaded(own_only=False))


@functools.cache
def exit_with_process(pid: int) -> None:
    """Make this worker exit when the process `pid`, on the same machine, ends."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            owner = psutil.Process(pid)
            while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    if pid != os.getpid():
        threading.Thread(target=watch, daemon=True).start()


def measure(metric: Metric, case: Evaluation) -> Measurements:
    """Compute a metric. If it sets `by_round`, return each of its numbers as a curve over the ensemble size."""
    final = metric.measure(case)
    numbers = [name for name, value in checked_measurements(final, metric).items() if isinstance(value, float)]
    if not metric.by_round or not numbers:
        return final
    rounds = log_rounds(case.predictions.n_members)
    by_round = [*(metric.measure(case.at_round(size)) for size in rounds[:-1]), final]
    return {**final, **{name: Curve([step.get(name) for step in by_round], rounds) for name in numbers}}  # type: ignore[misc]


def checked_measurements(results: Measurements, metric: Metric) -> dict[str, float | Curve | Table]:
    """Check that a metric returned a dict of numbers, curves or tables, and convert the numbers to floats."""
    named = results.items() if hasattr(results, "items") else [(type(results).__name__, None)]
    checked: dict[str, float | Curve | Table] = {}
    for name, value in named:
        if not isinstance(value, Real | Curve | Table):
            raise McsxError(
                f"The metric '{metric.name}' must return a dict that maps each name to a number, an mcsx.Curve or an "
                f"mcsx.Table, but '{name}' is none of these."
            )
        checked[name] = value if isinstance(value, Curve | Table) else float(value)
    return checked


def named_by_split(results: Measurements, split: str, metric: Metric) -> dict[str, float | Curve | Table]:
    """Check a metric's results, and add the split to each name that has no prefix: "error" becomes "test/error"."""
    checked = checked_measurements(results, metric)
    return {name if "/" in name else f"{split}/{name}": value for name, value in checked.items()}


def gather(result: Result, metric: Metric, trials: list[dict[str, Any]], size: int) -> None:
    """Summarise one metric's values over all trials (train/test splits), and store the summary in `result`.

    A curve over the ensemble size that stops before `size` members is padded with its last value.
    """
    for name in dict.fromkeys(name for trial in trials for name in trial):
        if name in result.meanings:
            raise McsxError(f"Two metrics give the result '{name}'. Leave out either '{metric.name}' or the other one.")
        values = [trial.get(name) for trial in trials]
        present = [value for value in values if value is not None]
        result.meanings[name] = metric.meaning(name.removeprefix("train/").removeprefix("test/"))
        if any(fnmatchcase(name, pattern) for pattern in metric.headline):
            result.headline.append(name)
        if isinstance(present[0], Table):
            result.tables[name] = _merge_tables(present)
            continue
        if isinstance(present[0], Curve):
            result.curves[name] = _band(present, size)
            if present[0].axis != "round":
                continue
            values = [None if curve is None else curve.points[1][-1] for curve in values]
        finals = np.array(values, dtype=float)
        result.trials[name] = finals.tolist()
        result.metrics[name] = float(_mean_and_spread(finals)[0])


def _mean_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and standard deviation over the trials that have a value; NaN where there are too few."""
    is_known = ~np.isnan(values)
    counts = is_known.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(is_known, values, 0).sum(axis=0) / counts
        squares = np.where(is_known, (values - mean) ** 2, 0).sum(axis=0)
        return mean, np.sqrt(squares / np.maximum(counts - 1, 0))


def _band(curves: list[Curve], size: int) -> Band:
    """Return the mean and spread of the trials' curves. One that ends before `size` members keeps its last value."""
    axis = curves[0].axis
    points = [curve.points for curve in curves]
    x = np.unique(np.concatenate([xs for xs, _ in points]))
    if axis == "round":
        every_round = all(len(xs) == xs[-1] for xs, _ in points)
        x = np.union1d(x, np.arange(1, size + 1) if every_round else log_rounds(size))
        # Keep the last round of a trial that stopped early only if the longer trials were measured at that round too.
        x = x[np.all([np.isin(x, xs) | (x > xs[-1]) for xs, _ in points], axis=0)]
    values = np.full((len(points), len(x)), np.nan)
    for row, (xs, ys) in zip(values, points, strict=True):
        _, in_band, in_curve = np.intersect1d(x, xs, return_indices=True)
        row[in_band] = ys[in_curve]
        if axis == "round":
            row[x > xs[-1]] = ys[-1]
    return Band(axis, x, *_mean_and_spread(values), n=(~np.isnan(values)).sum(axis=0))


def _merge_tables(tables: list[Table]) -> list[dict[str, Any]]:
    """Merge the tables that a metric returned in different trials into one, as the tables' `merge` attribute says.

    "first" keeps only the first table, and "stack" concatenates the tables. Otherwise `merge` lists column names, and
    rows with equal values in those columns are averaged.
    """
    merge = tables[0].merge
    if merge == "first":
        return tables[0].rows
    if merge == "stack":
        return [{"trial": trial + 1, **row} for trial, table in enumerate(tables) for row in table.rows]
    groups = defaultdict(list)
    for table in tables:
        for row in table.rows:
            groups[tuple(row[column] for column in merge)].append(row)
    return [_average_rows(rows, merge) for rows in groups.values()]


def _average_rows(rows: list[dict[str, Any]], keys: tuple[str, ...]) -> dict[str, Any]:
    """Merge several table rows into one, by averaging each float column that is not in `keys`. NaN is ignored.

    The other values are copied from the row that has the fewest empty or zero values (the first, if several tie).
    """
    merged = dict(max(rows, key=lambda row: sum(map(bool, row.values()))))
    for column, cell in merged.items():
        if isinstance(cell, float) and column not in keys:
            merged[column] = float(_mean_and_spread(np.array([row[column] for row in rows]))[0])
    return merged
