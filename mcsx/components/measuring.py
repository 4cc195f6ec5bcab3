"""Metrics, what they are given and what they return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from mcsx.components.base import Component
from mcsx.components.combining import Combiner
from mcsx.measures.classical import right_counts
from mcsx.measures.pairs import PairCounts, count_pairs
from mcsx.predictions import Predictions

DIRECTIONS = ("lower", "higher", "none")


def log_rounds(size: int) -> list[int]:
    """1, 2, 3, 5, 7, 10, 15, 20, … and `size`. Ensembles of all sizes share these rounds."""
    steps = {tenths * 10**power // 10 for power in range(len(str(size))) for tenths in (10, 15, 20, 30, 50, 70)}
    return sorted({step for step in steps if step < size} | {size})


class Meaning(NamedTuple):
    """A result's unit, and whether "lower", "higher" or "none" is better."""

    unit: str
    direction: str = "none"


@dataclass(frozen=True)
class Curve:
    """Values along an axis; `x` defaults to 1, 2, 3, …"""

    y: Sequence[float] | np.ndarray
    x: Sequence[float] | np.ndarray | None = None
    axis: str = "round"

    @property
    def points(self) -> tuple[np.ndarray, np.ndarray]:
        y = np.asarray(self.y, dtype=float)
        return np.arange(1, len(y) + 1) if self.x is None else np.asarray(self.x), y


@dataclass(frozen=True)
class Table:
    """Rows of plain values. Over trials, keep the "first", "stack" all, or average within the columns named."""

    rows: list[dict[str, Any]]
    merge: Literal["first", "stack"] | tuple[str, ...] = "first"


Results = Mapping[str, float | Curve | Table]


@dataclass
class Evaluation:
    """One split of one trial. `training` is what a combiner may learn from; `rule` is the combiner unfitted."""

    predictions: Predictions
    rule: Combiner
    training: Predictions
    split: str = "test"
    seed: int = 0
    trial: int = 0
    # Fitted combiners by round, shared between a trial's splits.
    fits: dict[int, Combiner] = field(default_factory=dict)

    @property
    def combiner(self) -> Combiner:
        """The fitted combiner."""
        size = self.predictions.n_members
        if size not in self.fits:
            self.fits[size] = self.rule.fitted(self.training)
        return self.fits[size]

    @cached_property
    def decisions(self) -> np.ndarray:
        """The combiner's class code for each row."""
        return self.combiner.decide(self.predictions)

    @cached_property
    def pairs(self) -> PairCounts:
        return count_pairs(self.predictions)

    @cached_property
    def right_counts(self) -> np.ndarray:
        return right_counts(self.predictions)

    def at_round(self, size: int) -> "Evaluation":
        if size >= self.predictions.n_members:
            return self
        return replace(self, predictions=self.predictions.first(size), training=self.training.first(size))


class Metric(Component):
    kind = "metric"
    unit: ClassVar[str] = ""
    direction: ClassVar[str] = "none"
    # Results whose unit or direction differs from the above, by name or glob pattern; the first match holds.
    meanings: ClassVar[dict[str, Meaning]] = {}
    splits: ClassVar[tuple[str, ...]] = ("train", "test")
    # True: `measure` runs afresh at log-spaced rounds, and its numbers become curves.
    # False: it runs once, on all members, and returns any curves itself.
    by_round: ClassVar[bool] = True
    # The values of `metrics=` that include this metric, besides its own name.
    sets: ClassVar[tuple[str, ...]] = ()
    # The results to show at the terminal and to draw in the report, as glob patterns of full names.
    headline: ClassVar[tuple[str, ...]] = ("*",)

    @classmethod
    def option_prefix(cls) -> str:
        return f"metrics.{cls.name}."

    def measure(self, case: Evaluation) -> Results:
        """Results by name. A name without a "/" is filed under the split's."""
        return {}

    def across_trials(self, trials: list[Predictions]) -> Results:
        """For a metric that needs a "fixed_test_set": results from every trial's predictions on it."""
        return {}

    def meaning(self, name: str) -> Meaning:
        matches = (meaning for pattern, meaning in self.meanings.items() if fnmatchcase(name, pattern))
        return next(matches, Meaning(self.unit, self.direction))
