"""The baseline in a recommendation: how the members and the rule answered the rows that the rule was made from.

It holds only small integers, and no text, id or true label of a row. `mcsx monitor` compares new rows with it.
"""

import base64
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Observations:
    """Record the members' answers on some rows, and whether the rule decided or deferred each row."""

    # These have an entry for each member that could have answered a row. A code of -1 is a missing answer, and
    # `consulted` is False where a cascade does not need the answer.
    rows: np.ndarray
    members: np.ndarray
    codes: np.ndarray
    consulted: np.ndarray
    # These have an entry for each row. Rows with the same group number depend on one another.
    groups: np.ndarray
    decisions: np.ndarray
    deferred: np.ndarray

    @property
    def n_rows(self) -> int:
        return len(self.groups)

    @cached_property
    def n_groups(self) -> int:
        return len(np.unique(self.groups))

    def take_entries(self, kept: np.ndarray) -> "Observations":
        """Return all the rows, with only the entries that `kept` indexes."""
        entries = self.rows[kept], self.members[kept], self.codes[kept], self.consulted[kept]
        return Observations(*entries, self.groups, self.decisions, self.deferred)

    def take_rows(self, rows: np.ndarray) -> "Observations":
        """Return the given rows in the given order. `rows` holds their indices, with no repeats."""
        new_index = np.full(self.n_rows, -1)
        new_index[rows] = np.arange(len(rows))
        order = np.lexsort((self.members, new_index[self.rows]))
        kept = self.take_entries(order[new_index[self.rows[order]] >= 0])
        entries = new_index[kept.rows], kept.members, kept.codes, kept.consulted
        return Observations(*entries, self.groups[rows], self.decisions[rows], self.deferred[rows])


@dataclass(frozen=True, eq=False)
class Baseline:
    """The members' answers on a sample of rows, with the rule's held-out accuracy and the members' costs if known.

    `n_scored` is the number of independent rows or groups on which the accuracy was measured.
    """

    observations: Observations
    accuracy: float | None = None
    n_scored: int = 0
    costs: list[float] | None = None

    def to_content(self) -> dict[str, Any]:
        """Return the baseline as values for a JSON file, with each array compressed."""
        # The entries are in row order, so the steps between their row numbers compress to almost nothing.
        arrays = asdict(self.observations) | {"rows": np.diff(self.observations.rows, prepend=0)}
        return vars(self) | {"observations": {name: _packed(array) for name, array in arrays.items()}}

    @classmethod
    def of_content(cls, content: Mapping[str, Any]) -> "Baseline":
        arrays = {name: _unpacked(text) for name, text in content["observations"].items()}
        arrays["rows"] = arrays["rows"].cumsum()
        for mask in ("consulted", "deferred"):
            arrays[mask] = arrays[mask].astype(bool)
        return cls(Observations(**arrays), content["accuracy"], content["n_scored"], content["costs"])

    def check(self, n_members: int, n_classes: int) -> None:
        """Raise a `ValueError` if the baseline does not fit a rule with these numbers of members and classes."""
        seen = self.observations
        limits = ((seen.rows, seen.n_rows), (seen.members, n_members), (seen.codes + 1, n_classes + 1))
        has_valid_entries = all(len(a) == len(seen.consulted) and np.all((a >= 0) & (a < end)) for a, end in limits)
        has_valid_rows = 0 < seen.n_rows == len(seen.decisions) == len(seen.deferred)
        if not (has_valid_entries and has_valid_rows and (self.costs is None or len(self.costs) == n_members)):
            raise ValueError("'baseline' does not fit its members and classes")


def _packed(array: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(array.astype("<i4").tobytes())).decode()


def _unpacked(text: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text, validate=True)), "<i4").astype(np.intp)
