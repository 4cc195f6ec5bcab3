"""Long tables: a row for each answer, with a column for the item and one for who gave it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from mcsx.errors import McsxError
from mcsx.predictions.limits import check_size
from mcsx.readers.settings import PredictionSettings
from mcsx.readers.sheet import Column, Sheet, columns_named

# With more columns of whole values than this, a table is wide.
_MOST_KEYS = 12
_WHO = re.compile(
    r"(?i).*(model|member|worker|annotator|judge|rater|labell?er|classifier|learner|method|system|coder|reviewer|voter).*"
)


def named_like_members(column: Column) -> bool:
    return bool(_WHO.fullmatch(column.name)) and not column.fractions and 1 < len(column.distinct) < len(column.cells)


@dataclass
class Long:
    item: Column
    member: Column

    def items(self, describing: list[Column]) -> Sheet:
        """A row for each item, with the columns that are the same in all of its rows."""
        self.item.complete_labels("id")
        first = np.unique(self.item.positions, return_index=True)[1]
        for column in describing:
            if (differs := column.positions != column.positions[first][self.item.positions]).any():
                raise McsxError(
                    f"{column.sheet.place(int(differs.argmax()))} has another '{column.name}' than an earlier row of "
                    f"the same '{self.item.name}'. Mend the cell."
                )
        return self.item.sheet.part(first, [self.item, *describing])

    def check_answers_once(self) -> None:
        self.item.complete_labels("id")
        self.member.complete_labels("member")
        pairs = self.member.positions * len(self.item.distinct) + self.item.positions
        _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
        if counts.max() > 1:
            row = int(firsts[counts > 1].min())
            raise McsxError(
                f"{self.item.sheet.place(row)} is one of several answers by '{self.member.texts()[row]}' about "
                f"'{self.item.texts()[row]}'. Keep one, or give each repeat a member's name of its own."
            )

    def rows_by_member(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each member's row for each item; -1 where it gave no answer."""
        self.check_answers_once()
        check_size(len(self.item.distinct), len(self.member.distinct))
        rows = np.full((len(self.member.distinct), len(self.item.distinct)), -1)
        rows[self.member.positions, self.item.positions] = np.arange(self.item.sheet.n_rows)
        return zip(map(str, self.member.distinct_labels), rows, strict=True)


def long_layout(
    columns: list[Column], settings: PredictionSettings, is_item: Callable[[Column], bool]
) -> Iterator[Long]:
    """The pairs of columns that could be the item and the member: both repeat, but hardly ever together."""
    keys = [column for column in columns if not column.fractions and not column.is_nested]
    if settings.member and settings.id:
        sheets = [columns[0].sheet]
        yield Long(columns_named(sheets, settings.id)[0], columns_named(sheets, settings.member)[0])
    elif settings.member or len(keys) <= _MOST_KEYS:
        repeating = [column for column in keys if 1 < len(column.distinct) < len(column.positions) or settings.member]
        for item, member in permutations(repeating, 2):
            named = all(
                name is None or c is c.sheet.find(name) for c, name in ((item, settings.id), (member, settings.member))
            )
            are_enough = len(item.distinct) * len(member.distinct) >= 0.95 * len(item.cells)
            if named and are_enough and is_item(item) and _tell_rows_apart(item, member):
                yield Long(item, member)


def _distinct_pairs(one: Column, other: Column) -> int:
    return len(np.unique(one.positions * (len(other.distinct) + 1) + other.positions))


def _tell_rows_apart(item: Column, member: Column) -> bool:
    are_complete = min(item.positions.min(), member.positions.min()) >= 0
    return are_complete and _distinct_pairs(item, member) >= 0.95 * len(item.positions) > len(item.distinct)


def determines(item: Column, other: Column) -> bool:
    """Whether nearly every item has one value of the other column."""
    return _distinct_pairs(item, other) <= 1.05 * len(item.distinct)
