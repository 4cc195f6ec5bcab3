"""Define the built-in protocols, which split the rows into training and test sets."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcsx import McsxError, Protocol, Rows, option
from mcsx.toolkit import Fold, derive_seed, stratified_folds


def _check_class_sizes(rows: Rows, n_folds: int) -> None:
    counts = np.bincount(rows.truth)
    small = np.flatnonzero((counts > 0) & (counts < n_folds))
    if len(small) > max(10, np.count_nonzero(counts) / 3):
        raise McsxError(
            f"The target column looks continuous or like an id: {len(small)} of its {np.count_nonzero(counts)} "
            f"distinct values occur in fewer than {n_folds} rows each. Choose a column of classes, or bin this column "
            "into classes."
        )
    if len(small):
        rarest = small[counts[small].argmin()]
        if counts[rarest] > 1:
            advice = "Lower protocol.folds, or merge or remove the class."
        else:
            advice = "Merge this class with another class, or remove its rows."
        raise McsxError(
            f"The class '{rows.classes[rarest]}' has too few rows ({counts[rarest]}) for {n_folds} folds. {advice}"
        )


@dataclass
class KFold(Protocol):
    """Repeated stratified k-fold cross-validation."""

    name = "kfold"
    folds: int = option(2, "The number of folds.", minimum=2)
    repeats: int = option(10, "How many times the rows are shuffled and split into folds.", minimum=1)

    def split(self, rows: Rows, seed: int, repeat: int) -> list[Fold]:
        _check_class_sizes(rows, self.folds)
        return stratified_folds(rows.truth, self.folds, derive_seed(seed, repeat=repeat))


@dataclass
class Grouped(Protocol):
    """Stratified k-fold that never splits a group. Name the group column in dataset.groups or ensemble.groups."""

    name = "grouped"
    uses_groups = True
    folds: int = option(5, "The number of folds.", minimum=2)
    repeats: int = option(1, "How many times the groups of rows are shuffled and split into folds.", minimum=1)

    def split(self, rows: Rows, seed: int, repeat: int) -> list[Fold]:
        if rows.groups is None:
            raise McsxError(
                "protocol=grouped needs groups. Give dataset.groups=COLUMN for a data file, ensemble.groups=COLUMN for "
                "a file of predictions, or mcsx.Data(X, y, groups=…) in Python."
            )
        if (n_groups := len(set(rows.groups))) < self.folds:
            raise McsxError(f"There are {n_groups} groups for {self.folds} folds. Lower protocol.folds.")
        _check_class_sizes(rows, self.folds)
        return stratified_folds(rows.truth, self.folds, derive_seed(seed, repeat=repeat), rows.groups)


def _stratified_sample(truth: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Return a mask that selects about `fraction` of each class's rows at random.

    At least one row of each class is selected. If a class has several rows, at least one is also left out.
    """
    rng = np.random.default_rng(seed)
    chosen = np.zeros(len(truth), dtype=bool)
    for label in np.unique(truth):
        rows = np.flatnonzero(truth == label)
        n_chosen = max(1, min(round(fraction * len(rows)), len(rows) - 1))
        chosen[rng.choice(rows, n_chosen, replace=False)] = True
    return chosen


@dataclass
class Holdout(Protocol):
    """A random stratified split into training and test rows, which can be repeated."""

    name = "holdout"
    test_size: float = option(0.3, "The fraction of the rows that are used for testing.", above=0, below=1)
    repeats: int = option(1, "The number of random splits.", minimum=1)

    def split(self, rows: Rows, seed: int, repeat: int) -> list[Fold]:
        _check_class_sizes(rows, 2)
        test = _stratified_sample(rows.truth, self.test_size, derive_seed(seed, repeat=repeat))
        return [(np.flatnonzero(~test), np.flatnonzero(test))]


@dataclass
class Resample(Holdout):
    """One fixed test set, with a new sample of the training rows in each trial. Use it to measure bias and variance."""

    name = "resample"
    one_test_set = True
    repeats: int = option(20, "The number of training samples.", minimum=2)
    sample: float = option(
        0.9,
        "The fraction of the training rows that each repeat draws, without replacement, to fit the ensemble on.",
        above=0,
        below=1,
    )

    def split(self, rows: Rows, seed: int, repeat: int) -> list[Fold]:
        ((train, test),) = super().split(rows, seed, 0)
        sampled = _stratified_sample(rows.truth[train], self.sample, derive_seed(seed, sample=repeat))
        return [(train[sampled], test)]


@dataclass
class TestFile(Protocol):
    """Train on all of the data, and test on a file with the same columns."""

    name = "test_file"
    one_test_set = True
    example = {"path": "test.csv"}
    uses_groups = True
    path: Path | list[Path] = option(help="The test file, or a list with one test file for each training file.")
    repeats: int = option(1, "How many times to fit the ensemble, with a different seed each time.", minimum=1)

    @property
    def test_paths(self) -> list[Path]:
        return self.path if isinstance(self.path, list) else [self.path]

    def split(self, rows: Rows, seed: int, repeat: int) -> list[Fold]:
        return [(np.arange(rows.n_own), np.arange(rows.n_own, len(rows.truth)))]


@dataclass
class Resubstitution(Protocol):
    """Train and test on the same rows, to describe existing predictions. Scores of fitted methods are optimistic."""

    name = "resubstitution"
    one_test_set = True
    holds_out = False
    uses_groups = True

    def split(self, rows: Rows, seed: int, repeat: int) -> list[Fold]:
        return [(np.arange(len(rows.truth)), np.arange(len(rows.truth)))]
