"""The base class of metrics, the `Evaluation` that a metric receives, and the types that it can return."""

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
    """The unit of a metric's result, and whether lower or higher values are better.

    Parameters
    ----------
    unit : str
        The unit, such as "bits".
    direction : {"none", "lower", "higher"}, default "none"
        Which values are better. "none" means that neither direction is better.

    Examples
    --------
    >>> mcsx.Meaning("bits", "lower").direction
    'lower'
    """

    unit: str
    direction: str = "none"


@dataclass(frozen=True)
class Curve:
    """A metric's result that is a series of values, such as the error at each ensemble size.

    Parameters
    ----------
    y : sequence of float
        The values.
    x : sequence of float, optional
        The position of each value on the x axis. By default the positions are 1, 2, 3 and so on.
    axis : str, default "round"
        The name of the x axis. A round is a number of members.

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
        """The curve's x and y values, as two arrays. If no x values were given, they are 1, 2, 3 and so on."""
        y = np.asarray(self.y, dtype=float)
        x = np.arange(1, len(y) + 1) if self.x is None else np.asarray(self.x)
        return x, y


@dataclass(frozen=True)
class Table:
    """A metric's result that is a table of plain values, such as numbers and strings.

    Parameters
    ----------
    rows : list of dict
        The table's rows. Each row maps column names to values.
    merge : "first", "stack" or tuple of str, default "first"
        How to merge the tables of several trials. "first" keeps the first trial's table, and "stack" concatenates all
        the tables. A tuple of column names averages the rows that have equal values in those columns.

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
    """The input of a metric: the predictions and the combiner for the training or test split of one trial.

    Parameters
    ----------
    predictions : Predictions
        The members' predictions on the rows of this split.
    rule : Combiner
        The unfitted combiner. The `combiner` property gives the fitted one.
    training : Predictions
        The predictions that a combiner may be fitted on.
    split : {"test", "train"}, default "test"
        Whether `predictions` holds the test rows or the training rows.
    seed : int, default 0
        The seed for any random numbers that a metric needs.
    trial : int, default 0
        The trial's number.
    fits : dict of int to Combiner
        A cache of fitted combiners, keyed by the number of members. The splits of one trial share it.
    class_sizes : ndarray of shape (classes,), optional
        The number of rows of each class in the whole data set. It is the same in every trial.
    held_out : Predictions, optional
        Predictions for the training rows, made by models that were not fitted on them. A run gives them to a metric
        that lists "baselines" in its `needs`, unless that would mean refitting a large ensemble.
    learner_alone : Predictions, optional
        The test predictions of the members' learner, fitted once on all the training rows and features. A run gives
        them to a metric that lists "baselines" in its `needs`, if all the members have the same learner.
    shifted : dict of str to Predictions
        The same members' predictions on the further test sets that `Metric.test_sets` names. A run gives them with the
        test split. Some of their true labels may be unknown.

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
    class_sizes: np.ndarray | None = field(default=None, kw_only=True)
    held_out: Predictions | None = None
    learner_alone: Predictions | None = None
    shifted: dict[str, Predictions] = field(default_factory=dict)

    @property
    def combiner(self) -> Combiner:
        """The combiner, fitted to `training` on first use."""
        size = self.predictions.n_members
        if size not in self.fits:
            self.fits[size] = self.rule.fitted(self.training)
        return self.fits[size]

    @cached_property
    def decisions(self) -> np.ndarray:
        """The index of the class that the combiner predicts for each row, or -1 where every member abstains."""
        return self.combiner.decide(self.predictions)

    @cached_property
    def pairs(self) -> PairCounts:
        """The agreement counts and mutual information of every pair of members, computed once for all metrics."""
        return count_pairs(self.predictions)

    @cached_property
    def right_counts(self) -> np.ndarray:
        """An array whose entry [m, k] is the fraction of rows where exactly k of the first m + 1 members are right."""
        return right_counts(self.predictions)

    def at_round(self, size: int) -> "Evaluation":
        """Return this evaluation restricted to the first `size` members."""
        if size >= self.predictions.n_members:
            return self
        held_out = self.held_out and self.held_out.first(size)
        return replace(
            self,
            predictions=self.predictions.first(size),
            training=self.training.first(size),
            held_out=held_out,
            shifted={name: p.first(size) for name, p in self.shifted.items()},
        )


class Metric(Component):
    """The base class of metrics, which measure an ensemble in each trial of a run. Implement `measure`.

    Attributes
    ----------
    unit : str
        The unit of the metric's results, such as "bits".
    direction : {"none", "lower", "higher"}, default "none"
        Which values of the results are better.
    meanings : dict of str to Meaning
        The unit and direction of any results that differ from `unit` and `direction`. Each key is a result's name or a
        glob pattern, and the first matching key is used.
    splits : tuple of str, default ("train", "test")
        The splits on which the metric is measured.
    by_round : bool, default True
        If True, mcsx calls `measure` at log-spaced ensemble sizes and joins the numbers into curves. If False, mcsx
        calls `measure` once with all members, and the metric returns any curves itself.
    sets : tuple of str
        The names of the metric sets that include this metric. Users can pass a set's name to `metrics=`, as well as the
        metric's name.
    headline : tuple of str, default ("*",)
        Glob patterns that choose the results to print at the terminal and to draw in the report. They are matched
        against full names, such as "test/error".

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
        """Measure the ensemble on the training rows or the test rows of one trial (train/test split).

        Returns
        -------
        dict
            A mapping from each result's name to a number, a `Curve` or a `Table`. A name without a "/" is prefixed with
            the split, so "error" becomes "test/error".
        """
        return {}

    def test_sets(self) -> Mapping[str, Any]:
        """Name further test sets for the fitted members to predict. `measure` finds the predictions in `case.shifted`.

        Returns
        -------
        dict
            The sets by name. Each is a list of paths, `Data`, `Predictions`, or a function `(train, test, rng)` that
            returns a changed copy of the test rows' features. `train` and `test` are data frames.
        """
        return {}

    def across_trials(self, trials: list[Predictions]) -> Measurements:
        """Compute results that compare the trials (repeated trainings of the ensemble), such as bias and variance.

        Implement this method instead of `measure` if the metric's `needs` attribute includes "fixed_test_set", which
        means that all trials use the same test rows. `trials` holds each trial's predictions on those rows.
        """
        return {}

    def meaning(self, name: str) -> Meaning:
        """Return the unit and direction of a result, given its name without the "train/" or "test/" prefix."""
        matches = (meaning for pattern, meaning in self.meanings.items() if fnmatchcase(name, pattern))
        return next(matches, Meaning(self.unit, self.direction))
