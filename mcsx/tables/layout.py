"""Find the table among a file's rows: titles, the header and empty rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.labels import label_key, loose_key
from mcsx.tables.numerals import is_numeral
from mcsx.tables.settings import TableSettings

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


def lay_out(path: Path, rows: list[Row], settings: TableSettings, delimiter: str | None = None) -> Cells:
    rows = [row for row in rows if any(map(str.strip, row[1]))]
    if not rows:
        raise McsxError(f"'{path}' is empty.")
    width = Counter(len(cells) for _, cells in rows[-_SAMPLE:][::-1]).most_common(1)[0][0]
    rows = rows[_title_length(rows, width) :]
    has_header = _has_header(path, rows, width, settings) if settings.header is None else settings.header
    names = [str(place + 1) for place in range(width)]
    if has_header:
        header = rows[0][1]
        rows = [row for row in rows[1:] if row[1] != header]  # Joined files repeat it.
        names = _names(header, rows, width)
    if not rows:
        raise McsxError(f"'{path}' has a header but no rows.")
    table = np.empty((len(rows), len(names)), dtype=object)
    for place, (line, cells) in enumerate(rows):
        if len(cells) < len(names) or any(map(str.strip, cells[len(names) :])):
            raise McsxError(
                f"Line {line} of '{path}' has {len(cells)} cells where the table has {len(names)}. Mend or remove "
                f"the line, quote cells that hold the delimiter, or set it, as in {settings.spell('delimiter', 'tab')}."
            )
        table[place] = cells[: len(names)]
    used = [place for place, name in enumerate(names) if (name and has_header) or any(map(str.strip, table[:, place]))]
    names = [names[place] for place in used] if has_header else names[: len(used)]
    lines = np.array([line for line, _ in rows])
    row_word = "line" if delimiter else "row"
    return Cells(path, names, [table[:, place] for place in used], lines, row_word, has_header, delimiter)


def _filled(cells: list[str]) -> list[str]:
    return [text for cell in cells if (text := cell.strip())]


def _title_length(rows: list[Row], width: int) -> int:
    """Leading rows that fill far fewer cells than a header would."""
    fullest = max(len(_filled(cells)) for _, cells in rows[-_SAMPLE:])
    for place, (_, cells) in enumerate(rows[:50]):
        filled = _filled(cells)
        after_index = fullest == 2 and not cells[0].strip()
        short = len(filled) < min(fullest, max(2, fullest - 1)) and not after_index
        if len(cells) == width and not any(map(is_numeral, filled)) and len(filled) > max(2, fullest // 2):
            short = False  # A header with some names left blank.
        sparse_data = len(cells) == width and sum(map(is_numeral, filled)) > 1
        comment = cells[0].startswith("#") and len(cells) != width
        if not (comment or (short and not sparse_data) or _is_title_of(cells, rows[place + 1 : place + 2], width)):
            return place
    return 0


def _is_title_of(cells: list[str], following: list[Row], width: int) -> bool:
    """A short line above a full row of names, which a header that only omits its index column is not."""
    if len(cells) >= width or not following:
        return False
    names = _filled(following[0][1])
    return len(names) == len(set(names)) >= width - 1 > 1 and all(name[0].isalpha() for name in names)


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
        if (
            numeric
            and is_numeral(cell)
            or loose_key(label_key(cell) or 0) in {loose_key(label_key(text) or 0) for text in below}
        ):
            like_data += 1
        elif numeric or 2 * len(below) <= max(len(body), 10):
            like_names += 1
    counting = _filled(first) == [str(place) for place in range(len(_filled(first)))] and width > 3
    if counting or not like_data or (like_names > like_data and len(set(_filled(first))) == len(_filled(first))):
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
        if len(set(row_names)) == len(row_names):
            return ["", *names]
    return names
