"""Find the members in a table of open answers."""

import re
import zlib
from typing import Any

import numpy as np

from mcsx.components.options import load_function
from mcsx.maths.stats.significance import agreement_z
from mcsx.predictions.labels import ABSTAIN, factorize
from mcsx.predictions.normalising import Normalise, normalise_answer
from mcsx.readers.joining import is_prose, metadata_kind, named_like_id
from mcsx.readers.keys import ANSWER_NAME, repeats_often
from mcsx.readers.member_columns import MemberColumns
from mcsx.readers.roles import METADATA_NAME, Roles, named_like_confidence
from mcsx.readers.settings import TARGET_NAMES, AuditedSettings, TableSettings
from mcsx.readers.sheet import Column

_DESCRIPTION_NAME = re.compile(r"(?i)(question|problem|prompt|remark|comment|note|reasoning|explanation|level|topic)s?")
# With fewer rows, a member may well agree with no other column, and most classes may well occur only once.
_MIN_ROWS = 30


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
