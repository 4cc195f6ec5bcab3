"""Protocols: how the rows are split into trials. Splits depend on the seed and the rows alone, never on the method."""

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

# The options that every protocol has, as they are where a run does not record them.
CONDITIONS = {"label_noise": 0.0, "train_share": 1.0}


@dataclass(frozen=True)
class Rows:
    """What a protocol may know of the data.

    Attributes
    ----------
    truth : ndarray of shape (rows,)
        The true class codes.
    classes : ndarray
        The labels that they stand for.
    groups : ndarray of shape (rows,) or None
        Each row's group.
    n_own : int
        The number of the data set's own rows; any after them came from `Protocol.test_paths`.
    """

    truth: np.ndarray
    classes: np.ndarray
    groups: np.ndarray | None
    n_own: int


@dataclass(frozen=True)
class Trial:
    number: int
    train: np.ndarray
    test: np.ndarray
    seed: int
    # The training rows' class codes as the members are given them, which may be noisy.
    labels: np.ndarray


@dataclass(kw_only=True)
class Protocol(Component):
    """Splits the rows into trials. Implement `split`; with an option `repeats`, it is called that often.

    Attributes
    ----------
    uses_groups : bool, default False
        Whether it keeps each group on one side. If not, data with groups gets a note.
    holds_out : bool, default True
        False if test rows may be training rows too.
    one_test_set : bool, default False
        Whether its trials share their test rows. A comparison then makes no significance test on that one data set.
    label_noise, train_share : float
        Options of every protocol, which mcsx applies to its splits.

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
    label_noise: float = option(0.0, "The share of training labels changed to another class.", minimum=0, maximum=1)
    train_share: float = option(1.0, "The share of each class's training rows that is used.", above=0, maximum=1)

    @property
    def test_paths(self) -> list[Path]:
        """Files of further rows, which the data set reads and appends to its own."""
        return []

    def split(self, rows: Rows, seed: int, repeat: int) -> Iterable[Fold]:
        """One repeat's splits.

        Parameters
        ----------
        rows : Rows
            The rows' classes and groups.
        seed : int
            The run's; draw from `toolkit.derive_seed(seed, repeat=repeat)`.
        repeat : int
            Counted from 0.

        Returns
        -------
        iterable of (ndarray, ndarray)
            The training and the test row numbers of each trial.
        """
        raise McsxError(f"The protocol '{self.name}' must implement split.")


def trials_of(protocol: Protocol, rows: Rows, seed: int) -> list[Trial]:
    """Every repeat's splits, checked, each with a seed of its own."""
    if rows.groups is not None and not protocol.uses_groups:
        warn(f"protocol={protocol.name} ignores the groups; protocol=grouped keeps each in one fold.")
    trials: list[Trial] = []
    for repeat in range(getattr(protocol, "repeats", 1)):
        for fold, parts in enumerate(protocol.split(rows, seed, repeat)):
            train, test = _checked_split(protocol, parts, len(rows.truth))
            own_seed = derive_seed(seed, repeat=repeat, fold=fold)
            train = train[_share_of(rows.truth[train], protocol.train_share, own_seed)]
            labels = _corrupted(rows.truth[train], len(rows.classes), protocol.label_noise, own_seed)
            trials.append(Trial(len(trials), train, test, own_seed, labels))
    if not trials:
        raise McsxError(f"The protocol '{protocol.name}' gave no split of these {len(rows.truth)} rows.")
    return trials


def _share_of(truth: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask with at least one row of each class. A smaller share's rows are among a larger one's."""
    rng, kept = np.random.default_rng(derive_seed(seed, use="train share")), np.zeros(len(truth), dtype=bool)
    for label in np.unique(truth):
        rows = rng.permutation(np.flatnonzero(truth == label))
        kept[rows[: max(1, round(share * len(rows)))]] = True
    return kept


def _corrupted(truth: np.ndarray, n_classes: int, share: float, seed: int) -> np.ndarray:
    """Exactly that share of the labels, each changed to another class at random. More noise only adds to less."""
    rng = np.random.default_rng(derive_seed(seed, use="label noise"))
    is_changed = rng.permutation(len(truth)) < round(share * len(truth))
    others = (truth + rng.integers(1, n_classes, len(truth))) % n_classes
    return np.where(is_changed, others, truth).astype(truth.dtype)


def _checked_split(protocol: Protocol, parts: Any, n_rows: int) -> list[np.ndarray]:
    def are_row_numbers(part: np.ndarray) -> bool:
        is_vector = part.ndim == 1 and part.dtype.kind in "iu" and len(part) > 0
        return is_vector and part.min() >= 0 and part.max() < n_rows

    arrays = [np.asarray(part) for part in parts]
    if len(arrays) != 2 or not all(map(are_row_numbers, arrays)):
        raise McsxError(
            f"The protocol '{protocol.name}' must give a list of (training rows, test rows), each at least one row "
            f"number from 0 to {n_rows - 1}. np.flatnonzero turns a mask into row numbers."
        )
    if protocol.holds_out and np.isin(arrays[0], arrays[1]).any():
        raise McsxError(
            f"The protocol '{protocol.name}' gives a row to both training and test. If that is meant, set "
            "holds_out = False in its class."
        )
    return [part.astype(np.int64) for part in arrays]
