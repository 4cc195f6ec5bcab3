"""The base class of protocols, which split the rows into training and test rows for each trial.

The splits depend only on the seed and the data, so all methods are compared on the same splits.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mcsx.components.base import Component
from mcsx.components.options import option
from mcsx.errors import McsxError, warn
from mcsx.maths.stats.folds import Fold
from mcsx.maths.stats.reproducibility import derive_seed

# The defaults of the options that every protocol has. They are assumed for a stored run that does not record them.
COMMON_OPTION_DEFAULTS = {"label_noise": 0.0, "train_share": 1.0}


@dataclass(frozen=True)
class Rows:
    """The input of an evaluation protocol, such as k-fold: the labels and groups of the rows to split.

    Attributes
    ----------
    truth : ndarray of shape (rows,)
        The true labels, as class codes.
    classes : ndarray
        The label that each class code stands for.
    groups : ndarray of shape (rows,) or None
        The group of each row, if the data has groups.
    n_own : int
        The number of rows that came from the data set itself. Any later rows were read from `Protocol.test_paths`.
    """

    truth: np.ndarray
    classes: np.ndarray
    groups: np.ndarray | None
    n_own: int


@dataclass(frozen=True)
class Trial:
    """One split into training and test rows, given as row indices, with the seed for fitting on it."""

    number: int
    train: np.ndarray
    test: np.ndarray
    seed: int
    # The training labels that the members are fitted to, as class codes. They include any label noise.
    labels: np.ndarray


@dataclass(kw_only=True)
class Protocol(Component):
    """The base class of protocols, which split the rows into training and test rows for each trial.

    Implement `split`. If the subclass has an option `repeats`, mcsx calls `split` that many times.

    Attributes
    ----------
    uses_groups : bool, default False
        Whether the protocol avoids splitting a group between training and test rows. If it does not, a run on data with
        groups gets a warning in its report.
    holds_out : bool, default True
        Set it to False if a test row may also be a training row.
    one_test_set : bool, default False
        Whether all trials share the same test rows. If they do, a comparison on a single data set makes no significance
        test.
    label_noise, train_share : float
        Two options that every protocol inherits: the fraction of training labels to corrupt, and the fraction of
        training rows to use. mcsx applies them after `split`.

    Examples
    --------
    >>> @dataclass
    ... class EveryThird(mcsx.Protocol):
    ...     name = "every_third"
    ...     def split(self, rows, seed, repeat):
    ...         tested = np.arange(len(rows.truth)) % 3 == 0
    ...         return [(np.flatnonzero(~tested), np.flatnonzero(tested))]
    >>> mcsx.run(dataset="iris", protocol=EveryThird(), metrics="error").data["trials"]
    1
    """

    kind = "protocol"
    uses_groups: ClassVar[bool] = False
    holds_out: ClassVar[bool] = True
    one_test_set: ClassVar[bool] = False
    label_noise: float = option(0.0, "The fraction of training labels to set to a wrong class.", minimum=0, maximum=1)
    train_share: float = option(1.0, "The fraction of each class's training rows to use.", above=0, maximum=1)

    @property
    def test_paths(self) -> list[Path]:
        """The paths of extra test files. The data set reads them and appends their rows to its own rows."""
        return []

    def split(self, rows: Rows, seed: int, repeat: int) -> Iterable[Fold]:
        """Return the splits of one repeat, such as the k folds of one cross-validation.

        Parameters
        ----------
        rows : Rows
            The labels and groups of the rows to split.
        seed : int
            The run's seed. Use `toolkit.derive_seed(seed, repeat=repeat)` to get a different seed for each repeat.
        repeat : int
            The number of the repeat, counted from 0.

        Returns
        -------
        iterable of (ndarray, ndarray)
            For each trial, the indices of the training rows and the indices of the test rows.
        """
        raise McsxError(f"The protocol '{self.name}' must implement split.")


def make_trials(protocol: Protocol, rows: Rows, seed: int) -> list[Trial]:
    """Build every train/test split (trial): validate it, give it a seed, and apply `train_share` and `label_noise`."""
    if rows.groups is not None and not protocol.uses_groups:
        warn(
            f"protocol={protocol.name} ignores the data's groups, so rows of one group may be used for both training "
            "and testing. Use protocol=grouped to keep each group in one fold."
        )
    trials: list[Trial] = []
    for repeat in range(getattr(protocol, "repeats", 1)):
        for fold, parts in enumerate(protocol.split(rows, seed, repeat)):
            train, test = _checked_split(protocol, parts, len(rows.truth))
            trial_seed = derive_seed(seed, repeat=repeat, fold=fold)
            train = train[_stratified_sample(rows.truth[train], protocol.train_share, trial_seed)]
            labels = _add_label_noise(rows.truth[train], len(rows.classes), protocol.label_noise, trial_seed)
            trials.append(Trial(len(trials), train, test, trial_seed, labels))
    if not trials:
        raise McsxError(f"The protocol '{protocol.name}' returned no splits for these {len(rows.truth)} rows.")
    return trials


def _stratified_sample(truth: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Return a mask that keeps the fraction `share` of each class's rows, and at least one row per class.

    For a fixed seed, a smaller sample is a subset of a larger one.
    """
    rng = np.random.default_rng(derive_seed(seed, use="train share"))
    kept = np.zeros(len(truth), dtype=bool)
    for label in np.unique(truth):
        rows = rng.permutation(np.flatnonzero(truth == label))
        kept[rows[: max(1, round(share * len(rows)))]] = True
    return kept


def _add_label_noise(truth: np.ndarray, n_classes: int, share: float, seed: int) -> np.ndarray:
    """Return the labels with the fraction `share` of them changed to another class at random.

    For a fixed seed, the changes at a lower noise level are a subset of the changes at a higher level.
    """
    rng = np.random.default_rng(derive_seed(seed, use="label noise"))
    is_changed = rng.permutation(len(truth)) < round(share * len(truth))
    wrong_labels = (truth + rng.integers(1, n_classes, len(truth))) % n_classes
    return np.where(is_changed, wrong_labels, truth).astype(truth.dtype)


def _checked_split(protocol: Protocol, parts: Any, n_rows: int) -> list[np.ndarray]:
    def are_row_numbers(part: np.ndarray) -> bool:
        is_vector = part.ndim == 1 and part.dtype.kind in "iu" and len(part) > 0
        return is_vector and part.min() >= 0 and part.max() < n_rows

    arrays = [np.asarray(part) for part in parts]
    if len(arrays) != 2 or not all(map(are_row_numbers, arrays)):
        raise McsxError(
            f"The protocol '{protocol.name}' must return a list of (training rows, test rows) pairs. Each part must "
            f"be a non-empty array of row numbers from 0 to {n_rows - 1}. Use np.flatnonzero to convert a mask."
        )
    if protocol.holds_out and np.isin(arrays[0], arrays[1]).any():
        raise McsxError(
            f"The protocol '{protocol.name}' puts a row in both the training and the test rows. If that is intended, "
            "set holds_out = False in its class."
        )
    return [part.astype(np.int64) for part in arrays]
