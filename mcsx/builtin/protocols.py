"""Cross-validation, holdouts, and a test file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcsx import McsxError, Protocol, Rows, option
from mcsx.toolkit import Fold, derive_seed, stratified_folds


def _check_class_sizes(rows: Rows, fewest: int) -> None:
    counts = np.bincount(rows.truth)
    small = np.flatnonzero((counts > 0) & (counts < fewest))
    if len(small) > max(10, np.count_nonzero(counts) / 3):
        raise McsxError(
            f"The target looks continuous or like an id: {len(small)} of its {np.count_nonzero(counts)} values have "
            f"fewer than {fewest} rows. Choose a column of classes, or cut this one into classes."
        )
    if len(small):
        rarest = small[counts[small].argmin()]
        if counts[rarest] > 1:
            fix = "Lower protocol.folds, or merge or remove the class."
        else:
            fix = "Merge it with another class, or remove it."
        raise McsxError(
            f"The class '{rows.classes[rarest]}' has too few rows ({counts[rarest]}) for {fewest} folds. {fix}"
        )


@dataclass
class KFold(Protocol):
    """Repeated stratified k-fold cross-validation."""

    name = "kfold"
    folds: int = option(2, "The number of folds.", minimum=2)
    repeats: int = option(10, "How often the rows are shuffled and split.", minimum=1)

    def split(self, rows: Rows, seed: int, repeat: int) -> list[Fold]:
        _check_class_sizes(rows, self.folds)
        return stratified_folds(rows.truth, self.folds, derive_seed(seed, repeat=repeat))


@dataclass
class Grouped(Protocol):
    """Stratified folds that keep each group whole; name the column with dataset.groups or ensemble.groups."""

    name = "grouped"
    uses_groups = True
    folds: int = option(5, "The number of folds.", minimum=2)
    repeats: int = option(1, "How often the groups are shuffled and split.", minimum=1)

    def split(self, rows: Rows, seed: int, repeat: int) -> list[Fold]:
        if rows.groups is None:
            raise McsxError(
                "protocol=grouped needs groups. Give dataset.groups=COLUMN, ensemble.groups for predictions, or in "
                "Python mcsx.Data(X, y, groups=…)."
            )
        if (n_groups := len(set(rows.groups))) < self.folds:
            raise McsxError(f"There are {n_groups} groups for {self.folds} folds. Lower protocol.folds.")
        _check_class_sizes(rows, self.folds)
        return stratified_folds(rows.truth, self.folds, derive_seed(seed, repeat=repeat), rows.groups)


def _stratified_part(truth: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask of about this share of each class: at least one row, and never all of several."""
    rng, chosen = np.random.default_rng(seed), np.zeros(len(truth), dtype=bool)
    for label in np.unique(truth):
        rows = np.flatnonzero(truth == label)
        chosen[rng.choice(rows, max(1, min(round(share * len(rows)), len(rows) - 1)), replace=False)] = True
    return chosen


@dataclass
class Holdout(Protocol):
    """One stratified split into training and test rows, or several."""

    name = "holdout"
    test_size: float = option(0.3, "The share of the rows held out.", above=0, below=1)
    repeats: int = option(1, "How many such splits.", minimum=1)

    def split(self, rows: Rows, seed: int, repeat: int) -> list[Fold]:
        _check_class_sizes(rows, 2)
        test = _stratified_part(rows.truth, self.test_size, derive_seed(seed, repeat=repeat))
        return [(np.flatnonzero(~test), np.flatnonzero(test))]


@dataclass
class Resample(Holdout):
    """One fixed test set, and a fresh sample of the other rows for each trial, as bias and variance need."""

    name = "resample"
    one_test_set = True
    repeats: int = option(20, "The number of training samples.", minimum=2)
    sample: float = option(0.9, "Each sample's share of the training rows, without replacement.", above=0, below=1)

    def split(self, rows: Rows, seed: int, repeat: int) -> list[Fold]:
        ((train, test),) = super().split(rows, seed, 0)
        return [(train[_stratified_part(rows.truth[train], self.sample, derive_seed(seed, sample=repeat))], test)]


@dataclass
class TestFile(Protocol):
    """Train on all of the data, and test on a file with the same columns."""

    name = "test_file"
    one_test_set = True
    example = {"path": "test.csv"}
    uses_groups = True
    path: Path | list[Path] = option(help="The test file; one for each training file.")
    repeats: int = option(1, "How often to fit, each time with other seeds.", minimum=1)

    @property
    def test_paths(self) -> list[Path]:
        return self.path if isinstance(self.path, list) else [self.path]

    def split(self, rows: Rows, seed: int, repeat: int) -> list[Fold]:
        return [(np.arange(rows.n_own), np.arange(rows.n_own, len(rows.truth)))]


@dataclass
class Resubstitution(Protocol):
    """Train and test on all rows: for describing given predictions. Whatever is learned is flattered."""

    name = "resubstitution"
    one_test_set = True
    holds_out = False
    uses_groups = True

    def split(self, rows: Rows, seed: int, repeat: int) -> list[Fold]:
        return [(np.arange(len(rows.truth)), np.arange(len(rows.truth)))]
