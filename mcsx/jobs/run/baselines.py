"""Summarise a run's baselines over its trials, and decide which of them clearly differ from the ensemble."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from mcsx.results.result import Result

TABLE = "test/baselines"
# A smaller difference between two error rates would print as 0.0 percentage points.
MIN_DIFFERENCE = 5e-4
# An error rate or a share of rows must exceed this (half a percentage point) to be worth a sentence.
HALF_A_POINT = 0.005


@dataclass(frozen=True)
class Baseline:
    """Something that the ensemble is compared with, such as guessing or a single model.

    `difference` is the baseline's error minus the ensemble's, and `noise` is the half-width of its 95% interval. `name`
    is the class, model or combiner that the baseline used in most trials, or "" if no name has a majority.
    """

    kind: str
    name: str
    error: float
    difference: float
    noise: float

    @property
    def is_clearly_worse(self) -> bool:
        return self.difference > max(self.noise, MIN_DIFFERENCE)

    @property
    def is_clearly_better(self) -> bool:
        return -self.difference > max(self.noise, MIN_DIFFERENCE)


@dataclass(frozen=True)
class MemberBaselines:
    """Three baselines: a single model, the average member, and the ensemble if its members were independent."""

    single: Baseline
    average: Baseline
    independent: Baseline

    @property
    def single_name(self) -> str:
        """The single model as a phrase, such as "the best member (logistic) alone"."""
        if self.single.kind == "learner":
            return f"one {self.single.name} alone"
        if self.single.kind == "first_member":
            return "the first member alone"
        return f"the best member ({self.single.name}) alone" if self.single.name else "the best member alone"

    @property
    def possible_gain(self) -> float:
        """The average member's error, minus the error that the ensemble would have with independent members."""
        return self.average.error - self.independent.error

    @property
    def combining_gains(self) -> bool:
        return self.single.is_clearly_worse and self.average.is_clearly_worse

    @property
    def lost_share(self) -> float:
        """The fraction of `possible_gain` that is lost because members fail on the same rows, or 0 if unclear."""
        if self.independent.is_clearly_better and self.possible_gain > MIN_DIFFERENCE:
            return -self.independent.difference / self.possible_gain
        return 0.0


@dataclass(frozen=True)
class Baselines:
    """A run's baselines.

    `members` is None for gradient boosting, whose members are not classifiers on their own. `combiners` holds the other
    combiners that were tried, with the lowest error first.
    """

    guess: Baseline
    members: MemberBaselines | None
    combiners: list[Baseline]

    @classmethod
    def of(cls, result: Result) -> "Baselines | None":
        """Read the baselines of a run, or return None if the run did not measure them."""
        if TABLE not in result.tables:
            return None
        by_kind, by_combiner = defaultdict(list), defaultdict(list)
        for row in result.tables[TABLE]:
            if row["baseline"] == "combiner":
                by_combiner[row["name"]].append(row)
            else:
                by_kind[row["baseline"]].append(row)
        members = None
        if by_kind["independent"]:
            members = MemberBaselines(
                _summarise(by_kind["learner"] + by_kind["best_member"] + by_kind["first_member"], result),
                _summarise(by_kind["average_member"], result),
                _summarise(by_kind["independent"], result),
            )
        # Without held-out test rows, a trained combiner would be scored on the rows that it learned from.
        tried = by_combiner.values() if result.data.get("holds_out", True) else ()
        combiners = [_summarise(rows, result, n_tried=len(by_combiner)) for rows in tried]
        return cls(_summarise(by_kind["guess"], result), members, sorted(combiners, key=lambda other: other.error))

    def beats_guessing(self, other: Baseline) -> bool:
        return self.guess.error - other.error > max(self.guess.noise, other.noise)

    @property
    def better_combiner(self) -> Baseline | None:
        """The best of the other combiners that clearly beat both the ensemble and guessing, if there is one."""
        better = (other for other in self.combiners if other.is_clearly_better and self.beats_guessing(other))
        return next(better, None)


def _summarise(rows: list[dict[str, Any]], result: Result, n_tried: int = 1) -> Baseline:
    """Average one baseline's results over the trials. `rows` has one dict per trial.

    The best of several baselines can look good by luck, so the interval is wider if `n_tried` is more than 1.
    """
    ((name, count),) = Counter(row["name"] for row in rows).most_common(1)
    ((kind, _),) = Counter(row["baseline"] for row in rows).most_common(1)
    z = NormalDist().inv_cdf(1 - 0.025 / n_tried)
    return Baseline(
        kind,
        str(name or "") if count > len(rows) / 2 else "",
        error=float(np.mean([row["error"] for row in rows])),
        difference=float(np.mean([row["difference"] for row in rows])),
        noise=z * _standard_error(rows, result),
    )


def _standard_error(rows: list[dict[str, Any]], result: Result) -> float:
    """Return the standard error of a baseline's mean difference from the ensemble.

    It has two parts. The noise of the test rows shrinks only with the number of distinct rows tested, because trials
    reuse the same rows. The noise of training, which shows as the spread between trials, shrinks with every trial.
    """
    variance_in_one_trial = np.mean([row["standard_error"] ** 2 for row in rows])
    from_rows = variance_in_one_trial * result.data["rows"] * result.data["test_share"] / tested_rows(result)
    from_trials = np.var([row["difference"] for row in rows], ddof=1) / len(rows) if len(rows) > 1 else 0
    return math.sqrt(from_rows + from_trials)


def tested_rows(result: Result) -> float:
    """Return roughly how many of the data's rows are a test row in at least one trial."""
    n_test_sets = 1 if result.data["fixed_test_set"] else result.data["trials"]
    return result.data["rows"] * min(1.0, n_test_sets * result.data["test_share"])


def enough_members(result: Result) -> int | None:
    """Return how many members are enough, or None.

    From that size on, the test error is at most 0.5 percentage points above the error of the full ensemble.

    Return None if that takes more than half of the members, or if the members have no natural order, or if there are
    too few test rows to measure so small a difference.
    """
    if "size" not in result.config["ensemble"] or tested_rows(result) * HALF_A_POINT < 2:
        return None
    errors = result.curves["test/error"]
    last_worse_index = np.flatnonzero(errors.mean > errors.mean[-1] + HALF_A_POINT).max(initial=-1)
    enough = int(errors.x[last_worse_index + 1])
    return enough if enough <= result.data["most_members"] / 2 else None
