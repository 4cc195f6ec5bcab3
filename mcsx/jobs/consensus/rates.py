"""Estimate each class's rate and the mean rating, for all rows and for each slice, and compare the slices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from mcsx.errors import warn
from mcsx.jobs.consensus.judges import judge_records, predict_ratings, warn_of_copied_truth
from mcsx.maths.pooling.sparse_votes import VotedCells
from mcsx.maths.stats.krippendorff import nominal_alpha, ordinal_alpha
from mcsx.maths.stats.prediction_powered import (
    LabelledSample,
    MeanEstimate,
    difference_interval,
    estimate_mean,
    indices_by_code,
    labels_are_spread_evenly,
    prediction_weight,
)
from mcsx.predictions.labels import factorize
from mcsx.predictions.panel import Panel
from mcsx.predictions.ratings import Ratings

# More slices than this have too few labels each, and too many pairs to compare.
_MAX_SLICES = 50
# Slices are compared on at most this many classes: those that the members answer most often.
_MAX_COMPARED_CLASSES = 10
_NO_SLICE = "(empty)"
# The probability that any interval of a difference misses the true difference.
_ALPHA = 0.05

Record = dict[str, Any]


@dataclass(frozen=True)
class RateDesign:
    """Hold the optional inputs for estimating rates: each row's group and slice, and an ordinal panel's ratings."""

    groups: np.ndarray | None = None
    slices: np.ndarray | None = None
    ratings: Ratings | None = None


@dataclass(frozen=True)
class MeasuredRates:
    """The rates of a consensus, as `Consensus` documents them.

    In a record, the slice None stands for all rows, and the class None for the mean rating. `n_groups` is None unless
    the rows are grouped. `is_uneven` says that some slices have far more than their share of the random labels.
    """

    estimates: Sequence[Record] = ()
    differences: Sequence[Record] = ()
    judges: Sequence[Record] = ()
    alpha: float = np.nan
    n_groups: int | None = None
    is_uneven: bool = False

    @property
    def overall(self) -> dict[Any, Record]:
        return {record["class"]: record for record in self.estimates if record["slice"] is None}

    @property
    def n_slices(self) -> int:
        return len({record["slice"] for record in self.estimates} - {None})

    @property
    def rates(self) -> dict[Any, dict[str, float]]:
        return {label: _interval(record) for label, record in self.overall.items() if label is not None}

    @property
    def mean(self) -> dict[str, float] | None:
        return _interval(self.overall[None]) if None in self.overall else None


def _interval(record: Record) -> dict[str, float]:
    return {key: record[key] for key in ("estimate", "low", "high")}


class _Quantity(NamedTuple):
    """Hold a predicted and an actual value for each row, from which to estimate a mean.

    The value is 1 if the row has the class `label`, and 0 otherwise. If `label` is None, it is the row's rating.
    """

    label: Any
    predicted: np.ndarray
    actual: np.ndarray
    scale: tuple[float, float]

    def estimate(self, rows: np.ndarray | slice, sample: LabelledSample) -> MeanEstimate | None:
        return estimate_mean(self.predicted[rows], self.actual[rows], sample, self.scale)


def _quantities(
    panel: Panel, probabilities: np.ndarray, sampled: np.ndarray, ratings: Ratings | None
) -> Iterator[_Quantity]:
    if ratings:
        predicted = predict_ratings(panel, ratings)
        weight = prediction_weight(predicted[sampled], ratings.truth[sampled])
        yield _Quantity(None, weight * predicted, ratings.truth, ratings.scale)
    # The classes share one weight, so that their rates add up to 1.
    weight = prediction_weight(probabilities[sampled], panel.truth[sampled, None] == np.arange(len(panel.classes)))
    for code, label in enumerate(panel.classes.tolist()):
        yield _Quantity(label, weight * probabilities[:, code], panel.truth == code, (0.0, 1.0))


def _compared_labels(panel: Panel, ratings: Ratings | None) -> list[Any]:
    """Return the classes whose rates are compared between slices, or [None] to compare the mean rating.

    With two classes, only the second is compared, because the two rates add up to 1.
    """
    if ratings:
        return [None]
    if len(panel.classes) == 2:
        return panel.classes[1:].tolist()
    return panel.classes[np.argsort(-np.bincount(panel.codes), kind="stable")[:_MAX_COMPARED_CLASSES]].tolist()


def _slice_rows(slices: np.ndarray | None) -> dict[str, np.ndarray]:
    if slices is None:
        return {}
    codes, names = factorize(np.array([_NO_SLICE if name is None else str(name) for name in slices], dtype=object))
    if len(names) > _MAX_SLICES:
        warn(
            f"There are {len(names):,} slices, and at most {_MAX_SLICES} can have their own rates. If the column says "
            "which rows are related, such as their prompt, give it as --groups (in Python, groups=)."
        )
        return {}
    return dict(zip(names, indices_by_code(codes, len(names)), strict=True))


def _record(name: str | None, label: Any, sample: LabelledSample, mean: MeanEstimate | None) -> Record:
    low, high, more_labels = mean.interval() if mean else (np.nan, np.nan, None)
    return {
        "slice": name,
        "class": label,
        "estimate": mean.value if mean else np.nan,
        "low": low,
        "high": high,
        "rows": len(sample.groups),
        "random_labels": len(sample.random_rows),
        "more_labels": more_labels,
    }


def _differences(means: dict[Any, dict[str, MeanEstimate]]) -> list[Record]:
    """Compare every pair of slices on each quantity, with Bonferroni's correction. `means` is keyed by label and slice.

    The slice with the higher estimate comes first in a pair.
    """
    pairs = [
        (label, *pair)
        for label, by_slice in means.items()
        for pair in combinations(sorted(by_slice.items(), key=lambda item: -item[1].value), 2)
    ]
    records = []
    for label, (first_name, first), (second_name, second) in pairs:
        low, high = difference_interval(first, second, _ALPHA / len(pairs))
        records.append(
            {
                "first": first_name,
                "second": second_name,
                "class": label,
                "estimate": first.value - second.value,
                "low": low,
                "high": high,
                "shared_groups": int(np.count_nonzero(first.sample.has_group & second.sample.has_group)),
                "clear": int(low > 0),
            }
        )
    return sorted(records, key=lambda record: -record["low"])


def measure_rates(
    cells: VotedCells, probabilities: np.ndarray, sampled: np.ndarray, design: RateDesign
) -> MeasuredRates:
    """Estimate the rates from each row's cross-fitted class `probabilities`, and the randomly `sampled` rows' labels.

    Each slice is corrected by its own labels only, because judges may favour one system over another.
    """
    panel, ratings = cells.panel, design.ratings
    if panel.open:
        if design.slices is not None:
            warn("Open answers have no classes, so the slices have no rates to compare.")
        return MeasuredRates()
    if ratings:
        warn_of_copied_truth(panel)
    groups = np.arange(len(sampled)) if design.groups is None else factorize(design.groups)[0]
    sample = LabelledSample(sampled, (panel.truth >= 0) & ~sampled, groups, int(groups.max()) + 1)
    slice_rows = _slice_rows(design.slices)
    slice_samples = {name: sample.take_rows(rows) for name, rows in slice_rows.items()}
    is_uneven = not labels_are_spread_evenly(list(slice_samples.values()))
    compared: dict[Any, dict[str, MeanEstimate]] = {label: {} for label in _compared_labels(panel, ratings)}

    estimates = []
    for quantity in _quantities(panel, probabilities, sampled, ratings):
        overall = None if is_uneven else quantity.estimate(slice(None), sample)
        estimates.append(_record(None, quantity.label, sample, overall))
        if quantity.label not in compared:
            continue
        for name, rows in slice_rows.items():
            mean = quantity.estimate(rows, slice_samples[name])
            estimates.append(_record(name, quantity.label, slice_samples[name], mean))
            if mean:
                compared[quantity.label][name] = mean
    return MeasuredRates(
        estimates,
        _differences(compared),
        judge_records(panel, ratings, sampled, groups) if ratings else [],
        ordinal_alpha(panel.rows, ratings.answers) if ratings else nominal_alpha(cells),
        None if design.groups is None else sample.n_groups,
        is_uneven,
    )
