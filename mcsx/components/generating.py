"""Ensembles: generators that fit members, and pools of predictions already made."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mcsx.components.base import Component
from mcsx.components.data import Data
from mcsx.components.learning import Learner
from mcsx.errors import McsxError
from mcsx.predictions import Predictions
from mcsx.seeds import derive_seed

View = Callable[[np.ndarray], np.ndarray] | np.ndarray | None


def seen_through(view: View, features: np.ndarray) -> np.ndarray:
    if view is None:
        return features
    return view(features) if callable(view) else features[:, view]


@dataclass
class Training:
    """One trial's training rows: numeric `features` without gaps, and `y` as class codes.

    `columns` names the data's column behind each feature (a text column has several), and
    `views` the data's groups of columns.
    """

    features: np.ndarray
    y: np.ndarray
    n_classes: int
    learner: Learner
    seed: int
    columns: Sequence[str] = ()
    views: dict[str, list[str]] = field(default_factory=dict)
    # The members' answers on these rows, where an earlier fit left them: a generator replays without refitting.
    known_codes: np.ndarray | None = None
    _prepared: dict[int, tuple[Learner, Any]] = field(default_factory=dict, init=False, repr=False)

    def rng(self, index: int) -> np.random.Generator:
        """The random numbers for one member's draw of rows or columns."""
        return np.random.default_rng(derive_seed(self.seed, draw=index))

    def bootstrap(self, index: int, share: float = 1.0, probabilities: np.ndarray | None = None) -> np.ndarray:
        """How often each row is drawn, with replacement, for one member."""
        rows, draws = len(self.y), max(1, round(share * len(self.y)))
        rng = self.rng(index)
        drawn = rng.integers(rows, size=draws) if probabilities is None else rng.choice(rows, draws, p=probabilities)
        return np.bincount(drawn, minlength=rows)

    def member(
        self,
        index: int,
        *,
        row_weights: np.ndarray | None = None,
        view: View = None,
        learner: Learner | None = None,
        name: str | None = None,
    ) -> "Member":
        """The member at `index`, counted from 0.

        `row_weights` must be whole counts for a learner that takes no weights. `view` is the
        member's columns, or a function of the features.
        """
        return Member(self, index, learner or self.learner, row_weights, view, name or f"m{index + 1}")

    def prepared(self, learner: Learner) -> Any:
        if id(learner) not in self._prepared:
            self._prepared[id(learner)] = learner, learner.prepare(self.features, self.y, self.n_classes)
        return self._prepared[id(learner)][1]


@dataclass
class Member:
    """A recipe for one classifier, fitted when first needed. A generator may set its voting `weight`."""

    training: Training
    index: int
    learner: Learner
    row_weights: np.ndarray | None
    view: View
    name: str
    weight: float = 1.0

    @cached_property
    def model(self) -> Any:
        training, learner, weights = self.training, self.learner, self.row_weights
        rows: Any = slice(None)
        if weights is not None and not learner.takes_weights:
            if (weights % 1).any():
                raise McsxError(f"The learner '{learner.name}' takes no weights: give it whole counts of rows.")
            rows, weights = np.repeat(np.arange(len(weights)), weights.astype(int)), None
        if self.view is None and isinstance(rows, slice):
            prepared = training.prepared(learner)
        else:
            prepared = learner.prepare(
                seen_through(self.view, training.features[rows]), training.y[rows], training.n_classes
            )
        weights = None if weights is None else weights.astype(float)
        return learner.fit(prepared, weights, derive_seed(training.seed, member=self.index))

    @cached_property
    def training_codes(self) -> np.ndarray:
        """The member's answer for each training row."""
        known = self.training.known_codes
        if known is not None and self.index < known.shape[1]:
            return known[:, self.index]
        return self.model.predict(seen_through(self.view, self.training.features))

    def on_rows(self, training: Training, rows: np.ndarray) -> "Member":
        """The same recipe for `training`, which holds only these of the rows."""
        weights = None if self.row_weights is None else self.row_weights[rows]
        return replace(self, training=training, row_weights=weights if weights is None or weights.any() else None)


class Ensemble(Component):
    kind = "ensemble"
    # False for a generator that brings its own learners and ignores the run's.
    uses_learner: ClassVar[bool] = True

    def generate(self, training: Training) -> Iterator[Member]:
        """Yield `training.member(index, ...)` for index 0, 1, 2, …"""
        raise NotImplementedError

    def n_members(self, data: Data) -> int:
        """How many members a trial has unless it stops early."""
        if not hasattr(self, "size"):
            raise McsxError(f"The ensemble '{self.name}' must have an option 'size' or implement n_members.")
        return self.size

    def member_learners(self, learner: Learner) -> list[Learner]:
        """The learners that the members use, given the run's."""
        return [learner]


class Pool(Ensemble):
    """Members whose held-out predictions exist already. A run's dataset and learner play no part."""

    uses_learner = False

    def load(self) -> Predictions:
        raise NotImplementedError

    def load_test(self, paths: list[Path], like: Predictions) -> Predictions:
        """Further rows with the members and classes of `like`, for `protocol=test_file`."""
        raise McsxError(f"The ensemble '{self.name}' cannot read a test file. Use another protocol.")

    def label(self) -> str:
        """What runs and tables call this data."""
        return self.name
