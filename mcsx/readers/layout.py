"""Find the table in a file's cells: its titles, header and empty rows, and how its numbers are written."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.predictions.labels import label_key, loose_key
from mcsx.readers.settings import TableSettings

CURRENCY_SIGNS = "$€£¥"
_CURRENCY = re.compile(rf"^[{CURRENCY_SIGNS}]\s*|\s*[{CURRENCY_SIGNS}]$")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")


def _pattern(mark: str, separator: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{separator}]\d{{3}})+|\d+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_STYLES = {"point": (_pattern(".", ","), ".", ","), "comma": (_pattern(",", "."), ",", ".")}


def parse(text: str, decimal: str) -> float:
    """The value under a decimal "point" or "comma"; NaN if the text is no number in that style."""
    pattern, mark, separator = _STYLES[decimal]
    scale = 1
    if not pattern.fullmatch(text):
        text = _SPACED_THOUSANDS.sub("", _CURRENCY.sub("", text.replace("−", "-")))
        if text.endswith("%"):
            text, scale = text[:-1].rstrip(), 100
        if not pattern.fullmatch(text):
            return math.nan
    return float(text.replace(separator, "").replace(mark, ".")) / scale


def is_numeral(text: str) -> bool:
    return not (math.isnan(parse(text, "point")) and math.isnan(parse(text, "comma")))


def style_shown(text: str) -> str | None:
    """The decimal mark that this text proves; "either" if it reads differently under each; else None."""
    if "," not in text and "." not in text:
        return None
    point, comma = not math.isnan(parse(text, "point")), not math.isnan(parse(text, "comma"))
    return "either" if point and comma else "point" if point else "comma" if comma else None


Row = tuple[int, list[str]]
_SAMPLE = 2000


@dataclass
class Cells:
    """A table before its cells have any meaning. `lines` tells where each row stands in the file."""

    path: Path
    names: list[str]
    columns: Sequence[np.ndarray]
    lines: np.ndarray
    row_word: str = "line"
    has_header: bool = True
    delimiter: str | None = None
    declared_text: set[str] = field(default_factory=set)
    nested: set[str] = field(default_factory=set)
    # Whether the format numbers the rows from 0 where it holds no index.
    counts_rows: bool = False
    # Where a row of the table has every cell, and all are empty.
    empty_lines: list[int] = field(default_factory=list)

    def with_empty_rows(self) -> "Cells":
        lines = np.append(self.lines, self.empty_lines)
        order, blanks = np.argsort(lines), np.full(len(self.empty_lines), "", dtype=object)
        columns = [np.append(column, blanks)[order] for column in self.columns]
        return replace(self, columns=columns, lines=lines[order], empty_lines=[])


def lay_out(path: Path, rows: list[Row], settings: TableSettings, delimiter: str | None = None) -> Cells:
    empty = [(line, len(cells)) for line, cells in rows if not _has_text(cells)]
    rows = [(line, cells) for line, cells in rows if _has_text(cells)] if empty else rows
    if not rows:
        raise McsxError(f"'{path}' is empty.")
    width = _usual_width(rows)
    rows[0] = rows[0][0], _uncommented(rows[0][1], width)
    rows = rows[_title_length(rows, width) :]
    has_header = _has_header(path, rows, width, settings) if settings.header is None else settings.header
    names = [str(place + 1) for place in range(width)]
    empty_lines = [line for line, length in empty if length >= width and line > rows[0][0]]
    if has_header:
        _, header = rows[0]
        rows = [(line, cells) for line, cells in rows if cells != header]  # Joined files repeat it.
        names = _names(header, rows, width)
    if not rows:
        raise McsxError(f"'{path}' has a header but no rows.")
    table = _rectangle(path, rows, len(names), settings)
    used = [place for place, name in enumerate(names) if (name and has_header) or _has_text(table[:, place])]
    names = [names[place] for place in used] if has_header else names[: len(used)]
    lines = np.array([line for line, _ in rows])
    row_word = "line" if delimiter else "row"
    columns = [table[:, place] for place in used]
    return Cells(path, names, columns, lines, row_word, has_header, delimiter, empty_lines=empty_lines)


def _uncommented(cells: list[str], width: int) -> list[str]:
    """NumPy writes its header as a comment."""
    names = cells[1:] if cells[0] == "#" and len(cells) > width else [cells[0].removeprefix("# "), *cells[1:]]
    return names if len(names) == width > 1 else cells


def _usual_width(rows: list[Row]) -> int:
    """Of equally common widths, that of the later row, since titles come first."""
    widths = Counter(len(cells) for _, cells in reversed(rows[-_SAMPLE:]))
    return max(widths, key=widths.__getitem__)


def _rectangle(path: Path, rows: list[Row], width: int, settings: TableSettings) -> np.ndarray:
    table = np.empty((len(rows), width), dtype=object)
    for place, (line, cells) in enumerate(rows):
        if len(cells) < width or _has_text(cells[width:]):
            raise McsxError(
                f"Line {line} of '{path}' has {len(cells)} cells where the table has {width}. Mend or remove "
                f"the line, quote cells that hold the delimiter, or set it, as in {settings.spell('delimiter', 'tab')}."
            )
        table[place] = cells[:width]
    return table


def _has_text(cells: Iterable[str]) -> bool:
    return any(map(str.strip, cells))


def _filled(cells: list[str]) -> list[str]:
    return [text for cell in cells if (text := cell.strip())]


def _title_length(rows: list[Row], width: int) -> int:
    """Leading rows that fill far fewer cells than a header would."""
    fullest = max(len(_filled(cells)) for _, cells in rows[-_SAMPLE:])
    for place, (_, cells) in enumerate(rows[:50]):
        is_comment = cells[0].startswith("#") and len(cells) != width
        following = rows[place + 1 : place + 2]
        if not (is_comment or _is_too_empty(cells, width, fullest) or _is_title_of(cells, following, width)):
            return place
    return 0


def _is_too_empty(cells: list[str], width: int, fullest: int) -> bool:
    filled = _filled(cells)
    numbers = sum(map(is_numeral, filled))
    full_width = len(cells) == width
    is_header_after_index = fullest == 2 and not cells[0].strip()
    is_header_with_blanks = full_width and not numbers and len(filled) > max(2, fullest // 2)
    is_sparse_data = full_width and numbers > 1
    if is_header_after_index or is_header_with_blanks or is_sparse_data:
        return False
    return len(filled) < min(fullest, max(2, fullest - 1))


def _is_title_of(cells: list[str], following: list[Row], width: int) -> bool:
    """A short line above a full row of names, which a header that only omits its index column is not."""
    if len(cells) >= width or not following:
        return False
    names = _filled(following[0][1])
    fills_the_row = width > 2 and len(names) >= width - 1
    return fills_the_row and _all_differ(names) and all(name[0].isalpha() for name in names)


def _all_differ(texts: list[str]) -> bool:
    return len(set(texts)) == len(texts)


def _spelling(text: str) -> object:
    return loose_key(label_key(text) or 0)


def _is_share(text: str) -> bool:
    return 0 <= parse(text.replace(",", "."), "point") <= 1


def _has_header(path: Path, rows: list[Row], width: int, settings: TableSettings) -> bool:
    """A header's cells are unlike those beneath them."""
    first = [cell.strip() for cell in rows[0][1]]
    body = [cells for _, cells in rows[1 : _SAMPLE + 1] if len(cells) == len(first) and cells != rows[0][1]]
    if not body or len(first) != width or settings.target in [cell for cell in first if not is_numeral(cell)]:
        return True
    missing = {"", *settings.listed("missing")}
    like_names = like_data = 0
    for place, cell in enumerate(first):
        if cell in missing:
            continue
        below = {text for cells in body if (text := cells[place].strip()) not in missing}
        numeric = 2 * sum(map(is_numeral, below)) > len(below)
        recurs = _spelling(cell) in map(_spelling, below)
        few_values = 2 * len(below) <= max(len(body), 10)
        above_shares = cell.isdecimal() and int(cell) > 1 and len(below) > 10 and all(map(_is_share, below))
        if above_shares:
            like_names += 1
        elif recurs or (numeric and is_numeral(cell)):
            like_data += 1
        elif numeric or few_values:
            like_names += 1
    names = _filled(first)
    counts_from_zero = width > 3 and names == [str(place) for place in range(len(names))]
    mostly_names = like_names > like_data and _all_differ(names)
    if counts_from_zero or mostly_names or not like_data:
        return True
    if like_names:
        raise McsxError(
            f"Line {rows[0][0]} of '{path}' could be a header or data. "
            f"Say which: {settings.spell('header', 'true')} or {settings.spell('header', 'false')}."
        )
    warn(f"'{path.name}' has no header row, so its columns are named 1, 2, 3, …")
    return False


def _names(header: list[str], rows: list[Row], width: int) -> list[str]:
    names = [" ".join(name.split()) for name in header]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1 and all(cells[-1].strip() for _, cells in rows[:_SAMPLE]):
        # R writes no name above its row names; those are distinct, where a lost header cell's column need not be.
        row_names = [cells[0] for _, cells in rows]
        if _all_differ(row_names):
            return ["", *names]
    return names
