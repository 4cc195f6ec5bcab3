"""Rules that find the table in a file's cells: its title lines, header and empty rows, and how numbers are written."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mcsx.errors import McsxError, counted, warn
from mcsx.predictions.labels import label_key, loose_key
from mcsx.readers.settings import TableSettings

CURRENCY_SIGNS = "$€£¥"
_CURRENCY = re.compile(rf"^[{CURRENCY_SIGNS}]\s*|\s*[{CURRENCY_SIGNS}]$")
# A space or an apostrophe used as a thousands separator, as in 1 000 or 1'000.
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")


def _number_pattern(decimal_mark: str, thousands_separator: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands_separator}]\d{{3}})+|\d+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


# For each way of writing numbers: the regular expression, the decimal mark and the thousands separator.
_STYLES = {"point": (_number_pattern(".", ","), ".", ","), "comma": (_number_pattern(",", "."), ",", ".")}


def parse_number(text: str, decimal: str) -> float:
    """Parse a number whose decimal mark is a "point" or a "comma". Return NaN if the text is not such a number."""
    pattern, mark, separator = _STYLES[decimal]
    scale = 1
    if not pattern.fullmatch(text):
        text = _CURRENCY.sub("", text.replace("−", "-"))
        text = _SPACED_THOUSANDS.sub("", text)
        if text.endswith("%"):
            text = text[:-1].rstrip()
            scale = 100
        if not pattern.fullmatch(text):
            return math.nan
    return float(text.replace(separator, "").replace(mark, ".")) / scale


def is_number(text: str) -> bool:
    return not (math.isnan(parse_number(text, "point")) and math.isnan(parse_number(text, "comma")))


def decimal_style(text: str) -> str | None:
    """Return the decimal mark that a number must be using: "point" or "comma".

    Return "either" for an ambiguous number such as 1,234, and None if the text has neither mark or is not a number.
    """
    if "," not in text and "." not in text:
        return None
    fits_point = not math.isnan(parse_number(text, "point"))
    fits_comma = not math.isnan(parse_number(text, "comma"))
    if fits_point:
        return "either" if fits_comma else "point"
    return "comma" if fits_comma else None


# A row of a file: its line number and its cells.
Row = tuple[int, list[str]]
# The number of rows that are examined to detect a table's width and header.
_SAMPLE_ROWS = 2000
# The first cell of a row that a spreadsheet's user adds below a table.
_SUMMARY_TITLE = re.compile(r"(?i)((grand |sub)?totals?|sum|count|mean|average|overall|accuracy)( correct| right)?:?")


@dataclass
class Cells:
    """A table's raw cells, column by column, before they are interpreted as numbers or labels."""

    path: Path
    names: list[str]
    columns: Sequence[np.ndarray]
    # Each row's line number in the file. Error messages quote it after `row_word`, which is "line" or "row".
    lines: np.ndarray
    row_word: str = "line"
    has_header: bool = True
    delimiter: str | None = None
    # The names of the columns that the file itself declares as text or categories, as ARFF does.
    declared_text: set[str] = field(default_factory=set)
    # The names of the columns that hold lists or other nested values. Their cells are replaced by zeros.
    nested: set[str] = field(default_factory=set)
    # Whether a file with no saved index implies the index 0, 1, 2, …, as Parquet does.
    has_implicit_index: bool = False
    # The line numbers of the rows that were removed because they have the table's full width but only empty cells.
    empty_lines: list[int] = field(default_factory=list)
    # The rows × columns arrays of floats, none infinite, that some columns are views of, keyed by the columns' names.
    matrices: dict[tuple[str, ...], np.ndarray] = field(default_factory=dict)
    # Each row's file, if the table was put together from several.
    line_paths: np.ndarray | None = None

    def with_empty_rows(self) -> "Cells":
        """Return a copy with the empty rows put back in their original positions."""
        lines = np.append(self.lines, self.empty_lines)
        order = np.argsort(lines)
        blanks = np.full(len(self.empty_lines), "", dtype=object)
        columns = [np.append(column, blanks)[order] for column in self.columns]
        return replace(self, columns=columns, lines=lines[order], empty_lines=[], matrices={})


def find_table(path: Path, rows: list[Row], settings: TableSettings, delimiter: str | None = None) -> Cells:
    """Extract the table from a file's rows: skip title lines and empty rows, and read the header if there is one."""
    empty_rows = [(line, len(cells)) for line, cells in rows if not _has_text(cells)]
    if empty_rows:
        rows = [(line, cells) for line, cells in rows if _has_text(cells)]
    if not rows:
        raise McsxError(f"'{path}' is empty.")
    width = _most_common_width(rows)
    first_line, first_cells = rows[0]
    rows[0] = (first_line, _uncomment_header(first_cells, width))
    rows = rows[_count_title_rows(rows, width) :]
    has_header = _detect_header(path, rows, width, settings) if settings.header is None else settings.header
    names = [str(index + 1) for index in range(width)]
    empty_lines = [line for line, length in empty_rows if length >= width and line > rows[0][0]]
    if has_header:
        _, header = rows[0]
        # Remove every copy of the header, because concatenated files repeat it.
        rows = [(line, cells) for line, cells in rows if cells != header]
        names = _column_names(header, rows, width)
    if not rows:
        raise McsxError(f"'{path}' has a header but no rows.")
    while len(rows) > 2 and _is_summary_row(rows[-1][1], rows[-_SAMPLE_ROWS:-1]):
        line, cells = rows.pop()
        warn(f"Row {line} of '{path.name}' ('{_nonempty(cells)[0]}') sums up the rows above it, so it is not read.")
    table = _to_array(path, rows, len(names), settings)
    used = [index for index, name in enumerate(names) if (name and has_header) or _has_text(table[:, index])]
    names = [names[index] for index in used] if has_header else names[: len(used)]
    lines = np.array([line for line, _ in rows])
    row_word = "line" if delimiter else "row"
    columns = [table[:, index] for index in used]
    return Cells(path, names, columns, lines, row_word, has_header, delimiter, empty_lines=empty_lines)


def _is_summary_row(cells: list[str], above: list[Row]) -> bool:
    """Return whether a row is a word such as "Total" followed by numbers, and does not fit the rows above it."""
    title, *values = _nonempty(cells)
    if not _SUMMARY_TITLE.fullmatch(title) or not values or not all(map(is_number, values)):
        return False
    columns = [{row[index].strip() for _, row in above if index < len(row)} for index in range(len(cells))]
    if any(title in column for column in columns):
        return False
    # A method or a model may be called "Mean", so its row must also have a cell that none of the others could have.
    pairs = list(zip(map(str.strip, cells), columns, strict=True))
    has_number_below_text = any(is_number(cell) and not any(map(is_number, column)) for cell, column in pairs)
    has_new_gap = any(not cell and "" not in column for cell, column in pairs)
    has_new_total = "total" in title.casefold() and sum(cell not in column for cell, column in pairs) > 1
    return has_number_below_text or has_new_gap or has_new_total


def _uncomment_header(cells: list[str], width: int) -> list[str]:
    """Remove the "#" that `numpy.savetxt` writes before a header. Leave any other row unchanged."""
    names = cells[1:] if cells[0] == "#" and len(cells) > width else [cells[0].removeprefix("# "), *cells[1:]]
    return names if len(names) == width and width > 1 else cells


def _most_common_width(rows: list[Row]) -> int:
    """Return the most common number of cells per row.

    In a tie, prefer the number seen nearest the end of the file, because the first rows may be titles.
    """
    widths = Counter(len(cells) for _, cells in reversed(rows[-_SAMPLE_ROWS:]))
    return max(widths, key=widths.__getitem__)


def _to_array(path: Path, rows: list[Row], width: int, settings: TableSettings) -> np.ndarray:
    table = np.empty((len(rows), width), dtype=object)
    for index, (line, cells) in enumerate(rows):
        if len(cells) < width or _has_text(cells[width:]):
            raise McsxError(
                f"Line {line} of '{path}' has {counted(len(cells), 'cell')}, but the table has "
                f"{counted(width, 'column')}. Fix or remove the line, and put quotes around any cell that contains the "
                f"delimiter. If the wrong delimiter was detected, set it, as in {settings.spell('delimiter', 'tab')}."
            )
        table[index] = cells[:width]
    return table


def _has_text(cells: Iterable[str]) -> bool:
    return any(map(str.strip, cells))


def _nonempty(cells: list[str]) -> list[str]:
    return [text for cell in cells if (text := cell.strip())]


def _count_title_rows(rows: list[Row], width: int) -> int:
    """Count the titles and comments above the table: the leading rows that fill far fewer cells than a header would."""
    max_filled = max(len(_nonempty(cells)) for _, cells in rows[-_SAMPLE_ROWS:])
    for index, (_, cells) in enumerate(rows[:50]):
        is_comment = cells[0].startswith("#") and len(cells) != width
        following = rows[index + 1 : index + 2]
        if not (is_comment or _is_too_empty(cells, width, max_filled) or _is_title_above(cells, following, width)):
            return index
    return 0


def _is_too_empty(cells: list[str], width: int, max_filled: int) -> bool:
    """Return whether a row has too few non-empty cells to be a header or data, and so is probably a title.

    `max_filled` is the number of non-empty cells in the fullest row.
    """
    filled = _nonempty(cells)
    n_numbers = sum(map(is_number, filled))
    has_full_width = len(cells) == width
    is_header_after_index = max_filled == 2 and not cells[0].strip()
    is_header_with_blanks = has_full_width and not n_numbers and len(filled) > max(2, max_filled // 2)
    is_sparse_data = has_full_width and n_numbers > 1
    if is_header_after_index or is_header_with_blanks or is_sparse_data:
        return False
    return len(filled) < min(max_filled, max(2, max_filled - 1))


def _is_title_above(cells: list[str], following: list[Row], width: int) -> bool:
    """Return whether a short row is a title, judging by whether the next row is a full row of column names.

    A header that omits the name of its index column is short too, but the row after it holds data.
    """
    if len(cells) >= width or not following:
        return False
    names = _nonempty(following[0][1])
    fills_the_row = width > 2 and len(names) >= width - 1
    return fills_the_row and _all_differ(names) and all(name[0].isalpha() for name in names)


def _all_differ(texts: list[str]) -> bool:
    return len(set(texts)) == len(texts)


def _comparison_key(text: str) -> object:
    """Return a key for comparing cells that ignores case, spaces and how a number is written."""
    return loose_key(label_key(text) or 0)


def _is_probability(text: str) -> bool:
    return 0 <= parse_number(text.replace(",", "."), "point") <= 1


def _detect_header(path: Path, rows: list[Row], width: int, settings: TableSettings) -> bool:
    """Guess whether the first row is a header, by comparing it with the rows below (such as text above numbers)."""
    first = [cell.strip() for cell in rows[0][1]]
    body = [cells for _, cells in rows[1 : _SAMPLE_ROWS + 1] if len(cells) == len(first) and cells != rows[0][1]]
    if not body or len(first) != width or settings.target in [cell for cell in first if not is_number(cell)]:
        return True
    missing = {"", *settings.listed("missing")}
    n_like_names = n_like_data = 0
    for index, cell in enumerate(first):
        if cell in missing:
            continue
        below = {text for cells in body if (text := cells[index].strip()) not in missing}
        is_numeric = 2 * sum(map(is_number, below)) > len(below)
        occurs_below = _comparison_key(cell) in map(_comparison_key, below)
        has_few_values = 2 * len(below) <= max(len(body), 10)
        # A whole number such as 1400 above a column of probabilities is a model's name.
        if cell.isdecimal() and int(cell) > 1 and len(below) > 10 and all(map(_is_probability, below)):
            n_like_names += 1
        elif occurs_below or (is_numeric and is_number(cell)):
            n_like_data += 1
        elif is_numeric or has_few_values:
            n_like_names += 1
    names = _nonempty(first)
    counts_from_zero = width > 3 and names == [str(index) for index in range(len(names))]
    is_mostly_names = n_like_names > n_like_data and _all_differ(names)
    if counts_from_zero or is_mostly_names or not n_like_data:
        return True
    if n_like_names:
        raise McsxError(
            f"Line {rows[0][0]} of '{path}' could be a header or a row of data. If it is a header, give "
            f"{settings.spell('header', 'true')}. If it is data, give {settings.spell('header', 'false')}."
        )
    warn(f"'{path.name}' has no header row, so its columns are named 1, 2, 3, …")
    return False


def _column_names(header: list[str], rows: list[Row], width: int) -> list[str]:
    names = [" ".join(name.split()) for name in header]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1 and all(cells[-1].strip() for _, cells in rows[:_SAMPLE_ROWS]):
        # R writes no header cell above its row names. Row names are always distinct, which helps to tell this case
        # from a header that has lost a cell by mistake.
        row_names = [cells[0] for _, cells in rows]
        if _all_differ(row_names):
            return ["", *names]
    return names
