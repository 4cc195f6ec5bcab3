"""Metrics, what they are given and what they return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from mcsx.components.base import Component
from mcsx.components.combiner import Combiner
from mcsx.maths.diversity.classical import right_counts
from mcsx.maths.diversity.pairs import PairCounts, count_pairs
from mcsx.predictions import Predictions

DIRECTIONS = ("lower", "higher", "none")


class Meaning(NamedTuple):
    """How to read a result.

    Parameters
    ----------
    unit : str
        Such as "bits".
    direction : {"none", "lower", "higher"}, default "none"
        Which is better.

    Examples
    --------
    >>> mcsx.Meaning("bits", "lower").direction
    'lower'
    """

    unit: str
    direction: str = "none"


@dataclass(frozen=True)
class Curve:
    """A metric's values along an axis.

    Parameters
    ----------
    y : sequence of float
        The values.
    x : sequence of float, optional
        Where they are taken; by default 1, 2, 3, …
    axis : str, default "round"
        What `x` counts.

    Examples
    --------
    >>> mcsx.Curve([0.3, 0.2]).points[0].tolist()
    [1, 2]
    """

    y: Sequence[float] | np.ndarray
    x: Sequence[float] | np.ndarray | None = None
    axis: str = "round"

    @property
    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """The arrays x and y."""
        y = np.asarray(self.y, dtype=float)
        return np.arange(1, len(y) + 1) if self.x is None else np.asarray(self.x), y


@dataclass(frozen=True)
class Table:
    """A metric's rows of plain values.

    Parameters
    ----------
    rows : list of dict
        Each by column.
    merge : "first", "stack" or tuple of str, default "first"
        Over the trials: keep the first's rows, stack all, or average within the columns named.

    Examples
    --------
    >>> mcsx.Table([{"member": "a", "votes": 3.0}], merge=("member",)).merge
    ('member',)
    """

    rows: list[dict[str, Any]]
    merge: Literal["first", "stack"] | tuple[str, ...] = "first"


Measurements = Mapping[str, float | Curve | Table]


@dataclass
class Evaluation:
    """One split of one trial, as a metric is given it.

    Parameters
    ----------
    predictions : Predictions
        The split's rows.
    rule : Combiner
        The combiner, unfitted.
    training : Predictions
        What a combiner may learn from.
    split : {"test", "train"}, default "test"
        Which split.
    seed : int, default 0
        Decides every draw.
    trial : int, default 0
        The trial's number.
    fits : dict of int to Combiner
        Fitted combiners by round, shared between a trial's splits.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> mcsx.Evaluation(p, toolkit.build(mcsx.Combiner, "vote"), p).decisions.tolist()
    [0, 1, 1, 0]
    """

    predictions: Predictions
    rule: Combiner
    training: Predictions
    split: str = "test"
    seed: int = 0
    trial: int = 0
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
        """The combiner's class code for each row; -1 where every member abstains."""
        return self.combiner.decide(self.predictions)

    @cached_property
    def pairs(self) -> PairCounts:
        """The members' `toolkit.PairCounts`, counted once for all metrics."""
        return count_pairs(self.predictions)

    @cached_property
    def right_counts(self) -> np.ndarray:
        """At [m, l], the share of rows on which exactly l of the first m + 1 members are right."""
        return right_counts(self.predictions)

    def at_round(self, size: int) -> "Evaluation":
        """The same split with the first members only."""
        if size >= self.predictions.n_members:
            return self
        return replace(self, predictions=self.predictions.first(size), training=self.training.first(size))


class Metric(Component):
    """Measures a trial. Implement `measure`.

    Attributes
    ----------
    unit, direction : str
        Of its results; the direction is "lower", "higher" or "none".
    meanings : dict of str to Meaning
        For results that differ from those, by name or glob pattern; the first match holds.
    splits : tuple of str, default ("train", "test")
        Where it is measured.
    by_round : bool, default True
        True: `measure` runs afresh at log-spaced rounds, and its numbers become curves. False: it runs once, on all
        members, and returns any curves itself.
    sets : tuple of str
        The values of `metrics=` that include it, besides its own name.
    headline : tuple of str, default ("*",)
        Glob patterns of the full names to show at the terminal and to draw in the report.

    Examples
    --------
    >>> @dataclass
    ... class Size(mcsx.Metric):
    ...     name, unit = "size", "members"
    ...     def measure(self, case):
    ...         return {"size": case.predictions.n_members}
    >>> mcsx.run(ensemble={"size": 3}, dataset="iris", protocol={"repeats": 1}, metrics=Size()).metrics["test/size"]
    3.0
    """

    kind = "metric"
    unit: ClassVar[str] = ""
    direction: ClassVar[str] = "none"
    meanings: ClassVar[dict[str, Meaning]] = {}
    splits: ClassVar[tuple[str, ...]] = ("train", "test")
    by_round: ClassVar[bool] = True
    sets: ClassVar[tuple[str, ...]] = ()
    headline: ClassVar[tuple[str, ...]] = ("*",)

    @classmethod
    def option_prefix(cls) -> str:
        return f"metrics.{cls.name}."

    def measure(self, case: Evaluation) -> Measurements:
        """Measure one split.

        Returns
        -------
        dict
            Numbers, `Curve` or `Table` by name. A name without a "/" gets the split's in front.
        """
        return {}

    def across_trials(self, trials: list[Predictions]) -> Measurements:
        """For a metric that needs a "fixed_test_set": results from all trials at once.

        `trials`: Each trial's predictions on that set.
        """
        return {}

    def meaning(self, name: str) -> Meaning:
        """A result's unit and direction.

        `name`: Without its split.
        """
        matches = (meaning for pattern, meaning in self.meanings.items() if fnmatchcase(name, pattern))
        return next(matches, Meaning(self.unit, self.direction))
