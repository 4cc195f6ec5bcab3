"""Put together the files that are batches of one long table."""

from dataclasses import replace

import numpy as np

from mcsx.readers.keys import candidate_keys, count_combinations, named_like_members, repeats_often
from mcsx.readers.settings import PredictionSettings
from mcsx.readers.sheet import Sheet

# A long table has columns for the item, the member and the answer.
_MIN_COLUMNS = 3


def stack_batches(sheets: list[Sheet], settings: PredictionSettings) -> list[Sheet]:
    """Replace the files that have the same columns with one table, if together they have one line per answer."""
    widest = max(sheets, key=lambda sheet: len(sheet.columns))
    # A batch may lack a column that only some lines fill, as happens in JSON Lines.
    batches = [s for s in sheets if len(s.columns) >= _MIN_COLUMNS and s.columns.keys() <= widest.columns.keys()]
    if len(batches) < 2:
        return sheets
    keys = [] if settings.member else [key for sheet in batches for key in _possible_keys(sheet, settings)]
    member = settings.member or next((member for _, member in keys), None)
    batches = [sheet for sheet in batches if member and sheet.find(member)]
    if len(batches) < 2:
        return sheets
    stack = _stack(batches, list(widest.columns))
    shared_keys = (key for key in _possible_keys(stack, settings) if key in keys) if keys else ()
    if not settings.member and not any(_is_clearly_long(stack, *key) for key in shared_keys):
        return sheets
    return [stack, *(sheet for sheet in sheets if sheet not in batches)]


def _possible_keys(sheet: Sheet, settings: PredictionSettings) -> list[tuple[str, str]]:
    """Return the names of the item and member columns, for each way in which a table could be long."""
    keys = candidate_keys(list(sheet.columns.values()), settings, lambda item: True)
    return [(item.name, member.name) for item, member in keys if named_like_members(member) or not member.is_numeric]


def _is_clearly_long(sheet: Sheet, item_name: str, member_name: str) -> bool:
    item, member = sheet.columns[item_name], sheet.columns[member_name]
    return named_like_members(member) or (repeats_often(item) and count_combinations([item, member]) == sheet.n_rows)


def _stack(batches: list[Sheet], names: list[str]) -> Sheet:
    columns = []
    for name in names:
        parts = [s.columns[name].cells if name in s.columns else np.full(s.n_rows, "", dtype=object) for s in batches]
        columns.append(np.concatenate(parts))
    cells = replace(
        batches[0].cells,
        names=names,
        columns=columns,
        lines=np.concatenate([sheet.cells.lines for sheet in batches]),
        line_paths=np.concatenate([np.full(sheet.n_rows, sheet.path) for sheet in batches]),
        nested={name for sheet in batches for name in sheet.cells.nested},
        empty_lines=[],
    )
    return Sheet(cells, batches[0].settings)
