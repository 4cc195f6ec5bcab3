"""Columns that identify or describe rows, and so are neither features nor models."""

import re

import numpy as np

from mcsx.files.tables.sheet import Column

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|idx|index|uuid|guid|key)|id[\W_].*|row([\W_]?(id|no|num|number))?)|.*[a-z]I[dD]"
)
_METADATA_NAME = re.compile(r"(?i)(cv[\W_]?|k)?fold([\W_]?id)?|split|repeat|seed|is[\W_](train|test)")
_SPLIT = re.compile(r"(?i)(train|test|val|dev|hold|fold|true|false).*")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})([ T].*)?")
# With fewer rows, distinct or consecutive values may be chance.
_ENOUGH_ROWS = 20


def named_like_id(column: Column) -> bool:
    return bool(_ID_NAME.fullmatch(column.name))


def is_prose(column: Column) -> bool:
    return not column.is_typed and 2 * sum(" " in text for text in column.distinct[:50]) > len(column.distinct[:50])


def _whole_numbers(column: Column) -> np.ndarray | None:
    whole = column.positions.min() >= 0 and all(isinstance(label, int) for label in column.distinct_labels)
    return np.array(column.distinct_labels, dtype=float) if whole else None


def not_data(column: Column) -> str | None:
    """What the column looks like, if surely not a feature or a model."""
    if column.fractions:
        return None
    rows, distinct = len(column.positions), len(column.distinct)
    if _METADATA_NAME.fullmatch(column.name) and (
        column.is_numeric or all(map(_SPLIT.fullmatch, map(str, column.distinct)))
    ):
        return "metadata"
    if column.distinct.dtype == object and distinct and all(map(_DATE.fullmatch, column.distinct[:50])):
        return "dates"
    if 2 * distinct <= rows:
        return None
    if not column.is_numeric:
        return "an id" if named_like_id(column) or (rows >= _ENOUGH_ROWS and distinct > 0.9 * rows) else None
    whole = _whole_numbers(column)
    counter = whole is not None and rows >= _ENOUGH_ROWS and distinct == rows == np.ptp(whole) + 1
    return "an id" if counter or (whole is not None and named_like_id(column)) else None


def may_be_id(column: Column, first: bool) -> bool:
    """A doubt worth a warning, though not enough to leave the column out."""
    rows = len(column.positions)
    if re.search(r"(?i:^|[\W_])(?i:id)$|[a-z]I[dD]$", column.name):
        return True
    return first and rows >= _ENOUGH_ROWS and len(column.distinct) > 0.8 * rows and _whole_numbers(column) is not None
