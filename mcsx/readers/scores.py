"""Read a table of scores, such as a paper's, with a row for each data set and a column for each method."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.readers.settings import TableSettings
from mcsx.readers.sheet import Column, Sheet, columns_named

# The options of `TableSettings` that apply to a table of scores.
SCORE_OPTIONS = ("drop", "header", "delimiter", "decimal", "encoding", "sheet", "missing")
_DATA_SET_HEADER = re.compile(r"(?i)(data([\W_]?set)?|task|problem|benchmark)s?([\W_]?(name|id))?")
# The headers of a column that identifies the rows. Only some of them say that the rows are data sets.
_NAME_HEADER = re.compile(rf"{_DATA_SET_HEADER.pattern}|name|id|no\.?|#")
_METHOD_HEADER = re.compile(r"(?i)(method|model|algorithm|classifier)s?([\W_]?name)?")
_SUMMARY = re.compile(
    r"(?i)((average|avg|mean|median|overall|total|std|rank(ing)?s?|wins|score|accuracy|error)[\W_]*)+"
)


@dataclass(frozen=True)
class Scores:
    """`values` is data sets × methods, with NaN for a missing score."""

    data_sets: list[str]
    methods: list[str]
    values: np.ndarray


def read_scores(settings: TableSettings, frame: Any = None) -> Scores:
    """Read each method's score on each data set, from `frame` or else from the file that `settings` names."""
    sheet = Sheet.read(settings.paths[0], settings) if frame is None else Sheet.of_frame(_with_index(frame), settings)
    if "" in sheet.cells.names[1:] or (sheet.index and sheet.index.fractions):
        raise McsxError(f"'{sheet.path}' has a column of scores with no name. Write the method's name in the header.")
    dropped = [column for name in settings.listed("drop") for column in columns_named([sheet], name)]
    columns = [column for column in sheet.columns.values() if column not in dropped]
    name_column = _name_column(sheet, columns)
    columns = [column for column in columns if column is not name_column]
    if len(columns) < 2:
        raise McsxError(
            f"'{sheet.path}' has fewer than two columns of scores. Give a table with a row for each data set and a "
            "column for each method."
        )
    row_names = _row_names(sheet, name_column)
    column_names = [column.name for column in columns]
    if name_column and _METHOD_HEADER.fullmatch(name_column.name):
        warn(f"The first column is called '{name_column.name}', so rows are read as methods and columns as data sets.")
        kept = _without_summaries(column_names)
        values = np.array([_numbers(columns[index]) for index in kept])
        scores = Scores([column_names[index] for index in kept], row_names, values.reshape(len(kept), len(row_names)))
    else:
        if name_column and not _DATA_SET_HEADER.fullmatch(name_column.name):
            warn(
                f"The rows ({listing(row_names, 3)}) are read as data sets, and the columns as methods. If the rows "
                "are the methods, name the first column (or the index) 'method'."
            )
        kept = _without_summaries(row_names)
        # A summary row may hold text such as "9/1/4", so it is removed before the numbers are parsed.
        body = sheet.subset(np.array(kept), columns).columns if kept else {}
        values = np.array([_numbers(column) for column in body.values()]).T
        scores = Scores([row_names[index] for index in kept], column_names, values)
    _check(scores, sheet)
    return scores


def _with_index(frame: Any) -> Any:
    """Turn a pandas index into the first column, unless it only numbers the rows."""
    if not hasattr(frame, "reset_index") or (frame.index.dtype.kind in "iu" and frame.index.name is None):
        return frame
    frame = frame.set_axis(frame.index.to_flat_index().map(str))
    return frame.reset_index(names=frame.index.name or "name", allow_duplicates=True)


def _name_column(sheet: Sheet, columns: list[Column]) -> Column | None:
    """Return the column that names the rows: one with a name such as "dataset", or the first if it holds text."""
    if not columns or (sheet.index and not sheet.index.is_numeric):
        return sheet.index
    for column in columns:
        if _NAME_HEADER.fullmatch(column.name) and not column.is_numeric:
            return column
    first = columns[0]
    is_text = len(first.distinct) and not first.is_numeric
    if is_text or _NAME_HEADER.fullmatch(first.name) or _METHOD_HEADER.fullmatch(first.name):
        return first
    return sheet.index


def _row_names(sheet: Sheet, column: Column | None) -> list[str]:
    if column is None:
        return [f"row {number:0{len(str(sheet.n_rows))}}" for number in range(1, sheet.n_rows + 1)]
    if column.positions.min() < 0:
        raise McsxError(f"{column.describe_cell(-1)}. Fill in the name, or remove the row.")
    names = column.texts().tolist()
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise McsxError(
            f"'{sheet.path}' has several rows for '{repeated[0]}'. Give one row for each data set, with the mean over "
            "its folds, and one column for each method."
        )
    return names


def _without_summaries(data_sets: list[str]) -> list[int]:
    """Return the positions of the names that are data sets, and not summaries such as "average rank"."""
    if summaries := [name for name in data_sets if _SUMMARY.fullmatch(name)]:
        warn(f"Left out {listing(map(repr, summaries))}, because a summary of the data sets is not a data set.")
    return [index for index, name in enumerate(data_sets) if name not in summaries]


def _numbers(column: Column) -> np.ndarray:
    drop = column.sheet.settings.spell("drop", [column.name])
    return column.numbers(f" Each score must be one plain number. If the column holds no scores, give {drop}.")


def _check(scores: Scores, sheet: Sheet) -> None:
    if np.isnan(scores.values).all():
        raise McsxError(f"'{sheet.path}' has no scores. Give a row for each data set and a column for each method.")
    has_fractions = np.any(scores.values % 1 > 0)
    for method, values in zip(scores.methods, scores.values.T, strict=True):
        if np.isnan(values).all():
            warn(f"Left out '{method}', which has no scores.")
        elif _SUMMARY.fullmatch(method):
            # It is kept because "mean" and "median" are also the names of combiners.
            warn(f"'{method}' is compared as a method. If it only summarises the other methods, remove it.")
        elif has_fractions and not np.any(values % 1 > 0):
            warn(
                f"'{method}' is compared as a method, but it has only whole numbers. If it describes the data sets, as "
                "an id or a number of rows does, remove it."
            )
