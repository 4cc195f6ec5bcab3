"""Line up the rows of several files: by id where there is one, otherwise by position."""

from dataclasses import dataclass

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.files.tables.metadata import is_prose, named_like_id, not_data
from mcsx.files.tables.reading import TableSettings
from mcsx.files.tables.sheet import Column, Sheet, columns_named
from mcsx.predictions.labels import Vocabulary


def taken(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """None or NaN at row -1."""
    return np.append(values, np.array([None if values.dtype == object else np.nan]))[rows]


@dataclass
class Join:
    """`rows[sheet]` gives that sheet's row for each joined row, or -1 where it has none."""

    rows: dict[Sheet, np.ndarray]
    id_columns: list[Column]
    ids: np.ndarray | None

    def take(self, column: Column, values: np.ndarray) -> np.ndarray:
        """A column's values in the joined order; None or NaN where its file lacks the row."""
        return taken(values, self.rows[column.sheet])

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


def join(sheets: list[Sheet], settings: TableSettings, id_name: str | None, targets: list[Column]) -> Join:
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
    leading = [column.sheet for column in targets if not settings.may_lack_truth] or sheets
    keys = list(dict.fromkeys(key for sheet in leading for key in places[sheet]))
    rows = {sheet: np.array([places[sheet].get(key, -1) for key in keys]) for sheet in sheets}
    for sheet in sheets:
        found = int((rows[sheet] >= 0).sum())
        if not found or (sheet is not sheets[0] and not ((rows[sheet] >= 0) & (rows[sheets[0]] >= 0)).any()):
            raise McsxError(f"'{sheet.path}' shares no id with the other files. Check their rows.{by_position}")
        if found < len(keys) and not (settings.may_lack_truth and sheet in [column.sheet for column in targets]):
            warn(f"'{sheet.path.name}' lacks {len(keys) - found} of the {len(keys)} ids, which count as empty cells.")
        if found < sheet.n_rows:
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
