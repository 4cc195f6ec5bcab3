"""Find the members in a table of open answers, and recognise such a table when it is read as classes."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations
from typing import Any

import numpy as np

from mcsx.components.options import load_function
from mcsx.errors import McsxError, warn
from mcsx.maths.stats.significance import agreement_z
from mcsx.predictions.labels import ABSTAIN, factorize
from mcsx.predictions.normalising import Normalise, normalise_answer
from mcsx.readers.joining import is_prose, metadata_kind, named_like_id
from mcsx.readers.keys import ANSWER_NAME, repeats_often
from mcsx.readers.member_columns import Expected, MemberColumns
from mcsx.readers.roles import METADATA_NAME, Roles, named_like_confidence
from mcsx.readers.settings import TARGET_NAMES, AuditedSettings, TableSettings
from mcsx.readers.sheet import Column, Sheet

_DESCRIPTION_NAME = re.compile(r"(?i)(question|problem|prompt|remark|comment|note|reasoning|explanation|level|topic)s?")
# With fewer rows, a member may well agree with no other column, and most classes may well occur only once.
_MIN_ROWS = 30
# To recognise open answers, this many of a table's columns are compared, on at most this many rows.
_MAX_COLUMNS, _MAX_ROWS = 8, 10_000
# Two columns answer the same questions if they are equal on this share of the rows.
_MIN_AGREEMENT = 0.2


def normalise_option(settings: TableSettings) -> Normalise:
    """Return the option `normalise`, after loading the function if the option gives its location."""
    assert isinstance(settings, AuditedSettings)
    normalise: Any = settings.normalise
    return load_function(normalise) if isinstance(normalise, str) and ":" in normalise else normalise


def text_codes(answers: np.ndarray) -> np.ndarray:
    """Return a hash of each normalised answer, or -1 for none, so that columns can be compared without any classes."""
    positions, distinct = factorize(answers)
    hashes = [zlib.crc32(normalise_answer(text).encode(errors="replace")) for text in distinct]
    return np.array([*hashes, ABSTAIN])[positions]


class OpenRoles(Roles):
    """The roles of the columns in a table of open answers. Any value can be an answer, so the names count for more."""

    def assign(self, columns: list[Column]) -> "Roles":
        self._hashes = {column: text_codes(column.answers()) for column in columns}
        for column in columns:
            if reason := self._reason_to_skip(column):
                self.skipped[column] = reason
            else:
                self.members.append(MemberColumns(column.name, labels=column))
        named = [m for m in self.members if ANSWER_NAME.fullmatch(m.name) or self._is_requested(m.columns[0])]
        if self.is_one_model and named:
            for member in [member for member in self.members if member not in named]:
                self._skip(member, "does not seem to hold the answers")
        self._attach_confidences()
        return self

    def _reason_to_skip(self, column: Column) -> str | None:
        if column.is_nested:
            return "holds lists"
        if self._is_requested(column):
            return None
        if named_like_confidence(column):
            return "is a confidence"
        if not len(column.distinct):
            return "is empty"
        if METADATA_NAME.fullmatch(column.name) or _DESCRIPTION_NAME.fullmatch(column.name) or named_like_id(column):
            return "looks like metadata"
        if column.name.casefold() in TARGET_NAMES and not self.is_one_model:
            return "looks like true answers"
        if len(self.truth) < _MIN_ROWS:
            return None
        if len(column.distinct) == 1 and column.positions.min() >= 0:
            return "is the same on every row"
        is_description = not column.is_numeric and (is_prose(column) or repeats_often(column))
        if (is_description or metadata_kind(column)) and self._matches_nothing(column):
            return "never equals the true answer or another member's answer"
        return None

    def _matches_nothing(self, column: Column) -> bool:
        """Return whether there are other answers to compare a column with, and it equals none of them on any row."""
        hashes = self._hashes[column]
        others = [] if self.is_one_model else [other for key, other in self._hashes.items() if key is not column]
        if self.truth.max() >= 0:
            others.append(self.truth)
        return bool(others) and not any(((hashes == other) & (hashes >= 0)).any() for other in others)

    def _column_z_score(self, column: Column) -> float:
        hashes = np.array([text_codes(column.answers()), self.truth])
        codes = np.unique(hashes, return_inverse=True)[1].reshape(hashes.shape)
        return agreement_z(*np.where(hashes < 0, ABSTAIN, codes))


def _looks_open(sheet: Sheet) -> bool:
    """Return whether some columns often agree, like members, while most of their values occur in only one row."""
    columns = list(sheet.columns.values())
    compared = dict.fromkeys([*columns[: _MAX_COLUMNS - 1], *columns[-1:]])
    # A column that is mostly fractions holds probabilities or features, and a few values are classes.
    varied = [c for c in compared if not (c.is_typed and c.fractions) and len(c.distinct) >= _MIN_ROWS]
    varied = [c for c in varied if not c.fractions or 2 * sum("." in text for text in c.distinct) < len(c.distinct)]
    texts = [column.texts()[:: 1 + sheet.n_rows // _MAX_ROWS] for column in varied]
    for first, second in combinations(texts, 2):
        if _MIN_AGREEMENT <= np.mean((first == second) & first.astype(bool)) < 1:
            n_rows_by_value = Counter(value for row in zip(first, second, strict=True) for value in set(row))
            return 2 * sum(count == 1 for count in n_rows_by_value.values()) > len(n_rows_by_value)
    return False


def advise_open(sheets: list[Sheet], settings: TableSettings, expected: Expected | None) -> str:
    """Return a line that suggests the option `open`, or "" if the tables do not look like open answers."""
    if not isinstance(settings, AuditedSettings) or settings.open or settings.classes or expected:
        return ""
    if not any(map(_looks_open, sheets)):
        return ""
    return (
        "\nMost of the answers occur in only one row. If each row has its own possible answers, such as a number or a "
        f"phrase, give {settings.spell('open', True)}."
    )


@contextmanager
def suggesting_open(sheets: list[Sheet], settings: TableSettings, expected: Expected | None) -> Iterator[None]:
    """Suggest the option `open` if it suits the tables: in any error from the block, or else in a warning."""
    advice = advise_open(sheets, settings, expected)
    try:
        yield
    except McsxError as error:
        raise (McsxError(f"{error}{advice}") if advice else error) from None
    if advice:
        warn(advice.strip())
