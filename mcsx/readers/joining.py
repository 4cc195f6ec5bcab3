"""Find the columns that identify rows, and line up the rows of several files by id or by position."""

import re
from dataclasses import dataclass

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.predictions.labels import Vocabulary
from mcsx.readers.settings import TableSettings
from mcsx.readers.sheet import Column, Sheet, columns_named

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


@dataclass
class Join:
    """`rows[sheet]` gives that sheet's row for each joined row, or -1 where it has none."""

    rows: dict[Sheet, np.ndarray]
    id_columns: list[Column]
    ids: np.ndarray | None

    def take(self, column: Column, values: np.ndarray) -> np.ndarray:
        """A column's values in the joined order; None or NaN where its file lacks the row."""
        gap = np.array([None if values.dtype == object else np.nan])
        return np.append(values, gap)[self.rows[column.sheet]]

    def agreed(self, columns: list[Column], what: str) -> np.ndarray:
        """The labels of a column that several files may hold, and on which they must agree."""
        readings = [column.true_labels() if what == "target" else column.complete_labels(what) for column in columns]
        labels = self.take(columns[0], readings[0])
        vocabulary = Vocabulary(set(readings[0])) if what == "target" and len(columns) > 1 else None
        for column, reading in zip(columns[1:], readings[1:], strict=True):
            theirs, rows = self.take(column, reading), self.rows[column.sheet]
            labels = np.where(np.equal(labels, None), theirs, labels)  # type: ignore[call-overload]
            for row in np.flatnonzero((theirs != labels) & np.not_equal(theirs, None)):  # type: ignore[call-overload]
                if vocabulary is None or vocabulary.find(theirs[row]) != labels[row]:
                    raise McsxError(
                        f"{column.sheet.place(rows[row])} has the {what} '{theirs[row]}', but an earlier file has "
                        f"'{labels[row]}' for that row. Mend the cell, or check "
                        "how the rows are matched: the option id names a column, or none."
                    )
        return labels


def join(
    sheets: list[Sheet],
    settings: TableSettings,
    id_name: str | None,
    targets: list[Column],
    leading: list[Sheet] | None = None,
) -> Join:
    """Line up the sheets' rows. If `leading` sheets are given, keep only the rows that they have."""
    id_columns = _id_columns(sheets, settings, id_name)
    if len(sheets) == 1 or not id_columns:
        for sheet in sheets:
            if sheet.n_rows != sheets[0].n_rows:
                raise McsxError(
                    f"'{sheet.path}' has {sheet.n_rows} rows and '{sheets[0].path}' has {sheets[0].n_rows}, "
                    "and they share no id column. Add one, or give the same rows in the same order."
                    + f" If a first line is a header, give {settings.spell('header', 'true')}."
                    * (sheet.cells.has_header != sheets[0].cells.has_header)
                )
        if len(targets) < len(sheets) > 1:
            warn("The files share no id column, so their rows are matched by position.")
        ids = id_columns[0].labels() if id_columns else None
        return Join({sheet: np.arange(sheet.n_rows) for sheet in sheets}, id_columns, ids)
    by_position = f" To match rows by position, not on '{id_columns[0].name}', give {settings.spell('id', 'none')}."
    places = {column.sheet: _places(column) for column in id_columns}
    # Unless it is for a consensus, a row counts only where its truth is known.
    leading = leading or [column.sheet for column in targets if not settings.may_lack_truth] or sheets
    keys = list(dict.fromkeys(key for sheet in leading for key in places[sheet]))
    rows = {sheet: np.array([places[sheet].get(key, -1) for key in keys]) for sheet in sheets}
    for sheet in sheets:
        found = int((rows[sheet] >= 0).sum())
        if not found or (sheet is not sheets[0] and not ((rows[sheet] >= 0) & (rows[sheets[0]] >= 0)).any()):
            raise McsxError(f"'{sheet.path}' shares no id with the other files. Check their rows.{by_position}")
        if found < len(keys) and not (settings.may_lack_truth and sheet in [column.sheet for column in targets]):
            warn(f"'{sheet.path.name}' lacks {len(keys) - found} of the {len(keys)} ids, which count as empty cells.")
        if found < sheet.n_rows and settings.may_lack_truth:
            warn(f"Rows of '{sheet.path.name}' that no member answered ({sheet.n_rows - found:,}) are left out.")
        elif found < sheet.n_rows:
            warn(f"Rows of '{sheet.path.name}' that have no true label ({sheet.n_rows - found}) are left out.")
    return Join(rows, id_columns, np.array(keys, dtype=object))


def _id_columns(sheets: list[Sheet], settings: TableSettings, id_name: str | None) -> list[Column]:
    if id_name == "none" and not sheets[0].find(id_name):
        return []
    if id_name is not None:
        return [columns_named([sheet], id_name)[0] for sheet in sheets]
    passed = {*settings.listed("drop"), *settings.forced(), settings.target, *settings.row_columns().values()}
    free = [c for sheet in sheets for c in sheet.columns.values() if c.name not in passed and not c.fractions]
    candidates = [
        column
        for column in free
        if (named_like_id(column) and len(column.distinct) == column.sheet.n_rows)
        or (not_data(column) == "an id" and not is_prose(column))
    ]
    shared = [column for column in candidates if all(sheet.find(column.name) for sheet in sheets)]
    if not shared and len(sheets) > 1:
        shared = [column for column in free if column.sheet is sheets[0] and is_key(column, sheets)]
    elif not shared and len(prose := [column for column in free if not_data(column) == "an id"]) == 1:
        shared = prose
    if shared:
        return columns_named(sheets, max(shared, key=lambda column: len(column.distinct)).name)
    if candidates:
        lacking = next(sheet for sheet in sheets if not sheet.find(candidates[0].name))
        raise McsxError(
            f"'{candidates[0].sheet.path}' has the id column '{candidates[0].name}' and '{lacking.path}' does not. "
            f"Give it one name in all files, or match rows by position with {settings.spell('id', 'none')}."
            + " A list of rows to label must keep its column 'kind'."
            * settings.may_lack_truth
        )
    return _indices(sheets)


def _indices(sheets: list[Sheet]) -> list[Column]:
    """Rows that are merely counted have an index too, where another file holds those numbers in its own order."""
    saved = [set(sheet.index.distinct_labels) for sheet in sheets if sheet.index]
    indices = []
    for sheet in sheets:
        if not (sheet.index or (sheet.cells.counts_rows and set(range(sheet.n_rows)) in saved)):
            return []
        sheet.index = sheet.index or Column(sheet, "index", np.arange(sheet.n_rows))
        indices.append(sheet.index)
    return indices


def is_key(column: Column, sheets: list[Sheet]) -> bool:
    """Whatever its name: it is in every file, with a value of its own for each row, and mostly the same values."""
    if column.fractions:
        return False
    twins = [sheet.find(column.name) for sheet in sheets]
    values = set(column.distinct_labels)
    return len(values) >= 20 and all(
        twin and len(twin.distinct) == twin.sheet.n_rows and 2 * len(values & set(twin.distinct_labels)) > len(values)
        for twin in twins
    )


def _places(column: Column) -> dict[object, int]:
    places: dict[object, int] = {}
    for row, key in enumerate(column.complete_labels("id")):
        if places.setdefault(key, row) != row:
            raise McsxError(f"{column.sheet.place(row)} repeats the id '{key}'. Give each row its own id.")
    return places
