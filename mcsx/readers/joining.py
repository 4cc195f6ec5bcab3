"""Rules that find the columns that identify rows, and that join several files by id or by row position."""

import re
from dataclasses import dataclass

import numpy as np

from mcsx.errors import McsxError, counted, listing, warn
from mcsx.predictions.labels import Vocabulary
from mcsx.readers.settings import TableSettings
from mcsx.readers.sheet import Column, Sheet, columns_named

# The usual names of an id column, such as "id", "row_number", "user_key" or "PassengerId".
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|idx|index|uuid|guid|key)|id[\W_].*|row([\W_]?(id|no|num|number))?)|.*[a-z]I[dD]"
)
_QUESTION_NAME = re.compile(r"(?i)question|problem|prompt|query|input|task|item")
# The usual names of a column that records how the rows were split, and the usual text values of such a column.
_SPLIT_NAME = re.compile(r"(?i)(cv[\W_]?|k)?fold([\W_]?id)?|split|repeat|seed|is[\W_](train|test)")
_SPLIT_VALUE = re.compile(r"(?i)(train|test|val|dev|hold|fold|true|false).*")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})([ T].*)?")
# The fewest rows needed to recognise an id by its values. With fewer, values may be distinct or consecutive by chance.
_MIN_ROWS_FOR_ID = 20


def named_like_id(column: Column) -> bool:
    return bool(_ID_NAME.fullmatch(column.name))


def is_prose(column: Column) -> bool:
    """Return whether the column looks like free text: most of its first 50 distinct values contain a space."""
    if column.is_typed:
        return False
    sample = column.distinct[:50]
    return 2 * sum(" " in text for text in sample) > len(sample)


def _whole_numbers(column: Column) -> np.ndarray | None:
    """Return the column's distinct values if every cell holds a whole number, and None otherwise."""
    is_whole = column.positions.min() >= 0 and all(isinstance(label, int) for label in column.distinct_labels)
    return np.array(column.distinct_labels, dtype=float) if is_whole else None


def metadata_kind(column: Column) -> str | None:
    """Return "an id", "dates" or "metadata" if the column is clearly not a feature or a prediction, or else None."""
    if column.fractions:
        return None
    n_rows, n_distinct = len(column.positions), len(column.distinct)
    if _SPLIT_NAME.fullmatch(column.name) and (
        column.is_numeric or all(_SPLIT_VALUE.fullmatch(str(value)) for value in column.distinct)
    ):
        return "metadata"
    if column.distinct.dtype == object and n_distinct and all(map(_DATE.fullmatch, column.distinct[:50])):
        return "dates"
    if 2 * n_distinct <= n_rows:
        return None
    if column.is_numeric:
        numbers = _whole_numbers(column)
        if numbers is None:
            return None
        # The numbers must be distinct and consecutive, like row numbers.
        has_id_values = n_distinct == n_rows == np.ptp(numbers) + 1
    else:
        has_id_values = n_distinct > 0.9 * n_rows and not _may_hold_open_answers(column)
    return "an id" if named_like_id(column) or (has_id_values and n_rows >= _MIN_ROWS_FOR_ID) else None


def _may_hold_open_answers(column: Column) -> bool:
    """Return whether a column with a different value in every row may still be a member's, and not an id."""
    return column.sheet.settings.is_open and not _QUESTION_NAME.fullmatch(column.name)


def may_be_id(column: Column, is_first: bool) -> bool:
    """Return whether a column might hold row ids, as "user_id" might. Such a column is used, with a warning."""
    if re.search(r"(?i:^|[\W_])(?i:id)$|[a-z]I[dD]$", column.name):
        return True
    n_rows = len(column.positions)
    if not is_first or n_rows < _MIN_ROWS_FOR_ID:
        return False
    return len(column.distinct) > 0.8 * n_rows and _whole_numbers(column) is not None


def add_combined_id(sheets: list[Sheet], id_name: str) -> list[Column]:
    """Give each table an id column called `id_name`, if that names several columns, and return those columns.

    For "question,turn", the ids look like "81/2". A table may instead have such ids in a column "id", as the files that
    mcsx writes do.
    """
    names = [name.strip() for name in id_name.split(",")]
    all_parts = []
    for sheet in sheets if len(names) > 1 else ():
        # The command line splits a column's name that contains a comma.
        whole = sheet.find(id_name) or sheet.find(", ".join(names))
        if not whole and "id" not in names and not all(map(sheet.find, names)):
            whole = sheet.find("id")
        parts = [whole] if whole else [columns_named([sheet], name)[0] for name in names]
        values = list(zip(*(map(str, part.complete_labels("id")) for part in parts), strict=True))
        ids = ["/".join(row) for row in values]
        if len(set(ids)) < len(set(values)):
            raise McsxError(
                f"Different rows of '{sheet.path}' get the same id when the columns {listing(names)} are joined with "
                "'/'. Replace the '/' in those columns with another character."
            )
        if not sheet.find(id_name):
            sheet.columns[id_name] = Column(sheet, id_name, np.array(ids, dtype=object))
            all_parts += parts
    return all_parts


@dataclass
class Join:
    """The result of matching the rows of several input tables (`Sheet` objects).

    Row i of the joined table comes from row `rows[sheet][i]` of each input table. -1 means that the table lacks it.
    """

    rows: dict[Sheet, np.ndarray]
    id_columns: list[Column]
    ids: np.ndarray | None

    def take(self, column: Column, values: np.ndarray) -> np.ndarray:
        """Reorder one file's column to match the joined table's rows. Rows that the file lacks get None or NaN."""
        missing_value = np.array([None if values.dtype == object else np.nan])
        return np.append(values, missing_value)[self.rows[column.sheet]]

    def merge_labels(self, columns: list[Column], role: str) -> np.ndarray:
        """Merge several files' copies of the "target" or "group" column. Raise an error if the copies disagree."""
        copies = [column.true_labels() if role == "target" else column.complete_labels(role) for column in columns]
        merged = self.take(columns[0], copies[0])
        has_classes = role == "target" and not columns[0].sheet.settings.is_open
        vocabulary = Vocabulary(set(copies[0])) if has_classes and len(columns) > 1 else None
        for column, copy in zip(columns[1:], copies[1:], strict=True):
            labels = self.take(column, copy)
            merged = np.where(np.equal(merged, None), labels, merged)  # type: ignore[call-overload]
            for row in np.flatnonzero((labels != merged) & np.not_equal(labels, None)):  # type: ignore[call-overload]
                if vocabulary is None or vocabulary.find(labels[row]) != merged[row]:
                    location = column.sheet.describe_row(self.rows[column.sheet][row])
                    raise McsxError(
                        f"{location} has the {role} '{labels[row]}', but an earlier file has '{merged[row]}' for that "
                        "row. Fix the cell, or check that the files' rows are matched correctly: set the option 'id' "
                        "to the column to match them on, or to 'none' to match them by position."
                    )
        return merged


def join(
    sheets: list[Sheet],
    settings: TableSettings,
    id_name: str | None,
    targets: list[Column],
    leading: list[Sheet] | None = None,
) -> Join:
    """Match the rows of several tables by id, or by row number if they have no id column.

    `leading` is an optional subset of the tables. When given, only the ids that appear in those tables are kept.
    """
    id_columns = _find_id_columns(sheets, settings, id_name)
    if len(sheets) == 1 or not id_columns:
        _check_same_length(sheets, settings)
        if len(sheets) > 1 and len(targets) < len(sheets):
            warn("The files share no id column, so their rows are matched by position.")
        ids = id_columns[0].labels() if id_columns else None
        return Join({sheet: np.arange(sheet.n_rows) for sheet in sheets}, id_columns, ids)
    row_by_id = {column.sheet: _row_by_id(column) for column in id_columns}
    target_sheets = [column.sheet for column in targets]
    if not leading:
        # Only `mcsx consensus` can use rows that have no true label.
        leading = target_sheets if target_sheets and not settings.may_lack_truth else sheets
    keys = list(dict.fromkeys(key for sheet in leading for key in row_by_id[sheet]))
    rows = {sheet: np.array([row_by_id[sheet].get(key, -1) for key in keys]) for sheet in sheets}
    for sheet in sheets:
        has_row = rows[sheet] >= 0
        if not (has_row & (rows[sheets[0]] >= 0)).any():
            raise McsxError(
                f"'{sheet.path}' shares no id with the other files. Check that the files describe the same rows. To "
                f"match the rows by position instead of by '{id_columns[0].name}', give {settings.spell('id', 'none')}."
            )
        n_matched = int(has_row.sum())
        if n_matched < len(keys) and not (settings.may_lack_truth and sheet in target_sheets):
            warn(
                f"'{sheet.path.name}' lacks {len(keys) - n_matched} of the {len(keys)} ids. "
                "Its values for those ids count as empty cells."
            )
        if n_matched < sheet.n_rows:
            missing_part = "answer from any member" if settings.may_lack_truth else "true label"
            warn(
                f"'{sheet.path.name}' has {counted(sheet.n_rows - n_matched, 'row')} with no {missing_part}. "
                "Such rows are left out."
            )
    return Join(rows, id_columns, np.array(keys, dtype=object))


def _check_same_length(sheets: list[Sheet], settings: TableSettings) -> None:
    first = sheets[0]
    for sheet in sheets:
        if sheet.n_rows != first.n_rows:
            message = (
                f"'{sheet.path}' has {sheet.n_rows} rows and '{first.path}' has {first.n_rows}, and they share no id "
                "column. Add an id column to both files, or give the same rows in the same order."
            )
            if sheet.cells.has_header != first.cells.has_header:
                message += f" If every file's first line is a header, give {settings.spell('header', 'true')}."
            raise McsxError(message)


def _find_id_columns(sheets: list[Sheet], settings: TableSettings, id_name: str | None) -> list[Column]:
    """Return each input table's id column, or an empty list if the rows must be matched by position."""
    if id_name == "none" and not sheets[0].find(id_name):
        return []
    if id_name is not None:
        return [columns_named([sheet], id_name)[0] for sheet in sheets]
    reserved = {*settings.listed("drop"), *settings.forced_columns(), settings.target, *settings.row_columns().values()}
    eligible = [c for sheet in sheets for c in sheet.columns.values() if c.name not in reserved and not c.fractions]
    candidates = [
        column
        for column in eligible
        if (named_like_id(column) and len(column.distinct) == column.sheet.n_rows)
        or (metadata_kind(column) == "an id" and not is_prose(column))
    ]
    shared = [column for column in candidates if all(sheet.find(column.name) for sheet in sheets)]
    if not shared and len(sheets) > 1:
        shared = [column for column in eligible if column.sheet is sheets[0] and is_join_key(column, sheets)]
    elif not shared:
        # In a single file, free text such as a question may serve as the id, if there is only one such column.
        text_ids = [column for column in eligible if metadata_kind(column) == "an id"]
        if len(text_ids) == 1:
            shared = text_ids
    if shared:
        return columns_named(sheets, max(shared, key=lambda column: len(column.distinct)).name)
    if candidates:
        lacking = next(sheet for sheet in sheets if not sheet.find(candidates[0].name))
        message = (
            f"'{candidates[0].sheet.path}' has the id column '{candidates[0].name}' and '{lacking.path}' does not. "
            f"Give the id column the same name in all files, or match rows by position with "
            f"{settings.spell('id', 'none')}."
        )
        if settings.may_lack_truth:
            message += (
                " If one of the files is a to_label.csv from mcsx consensus, keep its column 'kind', by which mcsx "
                "recognises it."
            )
        raise McsxError(message)
    return _saved_indices(sheets)


def _saved_indices(sheets: list[Sheet]) -> list[Column]:
    """Return the pandas index that was saved in each input file, or an empty list if any file has none.

    pandas does not write the default index 0, 1, 2, … as a column in Parquet. Such a file counts as having that index
    if another file's index holds the same numbers, in any order.
    """
    saved = [set(sheet.index.distinct_labels) for sheet in sheets if sheet.index]
    indices = []
    for sheet in sheets:
        if not (sheet.index or (sheet.cells.has_implicit_index and set(range(sheet.n_rows)) in saved)):
            return []
        sheet.index = sheet.index or Column(sheet, "index", np.arange(sheet.n_rows))
        indices.append(sheet.index)
    return indices


def is_join_key(column: Column, sheets: list[Sheet]) -> bool:
    """Return whether a column can join the input tables, whatever its name.

    Every table must have the column, with a different value in each row, and with mostly the same set of values.
    """
    if column.fractions or _may_hold_open_answers(column):
        return False
    values = set(column.distinct_labels)
    if len(values) < _MIN_ROWS_FOR_ID:
        return False
    for sheet in sheets:
        copy = sheet.find(column.name)
        if not copy or len(copy.distinct) != sheet.n_rows or 2 * len(values & set(copy.distinct_labels)) <= len(values):
            return False
    return True


def _row_by_id(column: Column) -> dict[object, int]:
    rows: dict[object, int] = {}
    for row, key in enumerate(column.complete_labels("id")):
        if key in rows:
            raise McsxError(
                f"{column.sheet.describe_row(row)} repeats the id '{key}'. Give each row a unique id. If several "
                "columns identify a row of predictions together, list them all in the option 'id'."
            )
        rows[key] = row
    return rows
