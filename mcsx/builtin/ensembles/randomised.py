"""Generators whose members differ by chance: in rows, columns, splits or rotation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mcsx import Ensemble, Learner, Member, Training, option
from mcsx.toolkit import build


@dataclass
class _Sized(Ensemble):
    size: int = option(100, "The number of members.", minimum=1)


@dataclass
class Bagging(_Sized):
    """Each member learns from a bootstrap sample of the rows."""

    name = "bagging"
    sample: float = option(1.0, "The sample's size, as a share of the training rows.", above=0, maximum=10)

    def generate(self, training: Training) -> Iterator[Member]:
        for index in range(self.size):
            yield training.member(index, row_weights=training.bootstrap(index, self.sample))


@dataclass
class RandomSubspace(_Sized):
    """Each member learns from a random share of the features."""

    name = "random_subspace"
    features: float = option(0.5, "The share of the features that a member sees.", above=0, maximum=1)

    def generate(self, training: Training) -> Iterator[Member]:
        width = training.features.shape[1]
        for index in range(self.size):
            columns = training.rng(index).choice(width, max(1, round(self.features * width)), replace=False)
            yield training.member(index, view=np.sort(columns))


@dataclass
class _Forest(_Sized):
    uses_learner = False
    max_depth: int | None = option(None, "The trees' depth limit; by default learner.max_depth, or none.", minimum=1)


@dataclass
class RandomForest(_Forest):
    """Bagged trees that try a random few features at each split."""

    name = "random_forest"
    splitter: ClassVar[Literal["best", "random"]] = "best"
    max_features: Literal["sqrt", "log2"] | int | float = option(
        "sqrt", "Features tried at each split: a number, a share, sqrt or log2.", above=0
    )

    def member_learners(self, learner: Learner) -> list[Learner]:
        return [
            build(Learner, "tree", max_depth=self.max_depth, max_features=self.max_features, splitter=self.splitter)
        ]

    def generate(self, training: Training) -> Iterator[Member]:
        (tree,) = self.member_learners(training.learner)
        for index in range(self.size):
            rows = training.bootstrap(index) if self.splitter == "best" else None
            yield training.member(index, row_weights=rows, learner=tree)


@dataclass
class ExtraTrees(RandomForest):
    """Trees on all rows, with random thresholds on a random few features."""

    name = "extra_trees"
    splitter = "random"


@dataclass
class Rotation:
    centre: np.ndarray
    blocks: list[tuple[np.ndarray, np.ndarray]]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        centred = features - self.centre
        return np.hstack([centred[:, columns] @ axes for columns, axes in self.blocks])


@dataclass
class RotationForest(_Forest):
    """Trees on the principal axes of random groups of standardised features (Rodríguez et al. 2006)."""

    name = "rotation_forest"
    group_size: int = option(3, "How many features are rotated together.", minimum=1)
    sample: float = option(
        0.75, "The bootstrap share of a random subset of classes that gives the axes.", above=0, maximum=1
    )

    def member_learners(self, learner: Learner) -> list[Learner]:
        return [build(Learner, "tree", max_depth=self.max_depth)]

    def generate(self, training: Training) -> Iterator[Member]:
        (tree,) = self.member_learners(training.learner)
        X = training.features
        centre, scale = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
        standard, classes = (X - centre) / scale, np.unique(training.y)
        for index in range(self.size):
            rng, blocks = training.rng(index), []
            for columns in np.array_split(rng.permutation(X.shape[1]), -(-X.shape[1] // self.group_size)):
                some = rng.choice(classes, rng.integers(1, len(classes) + 1), replace=False)
                rows = np.flatnonzero(np.isin(training.y, some))
                drawn = standard[np.ix_(rng.choice(rows, max(1, round(self.sample * len(rows)))), columns)]
                drawn -= drawn.mean(axis=0)
                blocks.append((columns, np.linalg.eigh(drawn.T @ drawn)[1] / scale[columns, None]))
            yield training.member(index, view=Rotation(centre, blocks), learner=tree)
