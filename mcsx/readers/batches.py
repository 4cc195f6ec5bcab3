"""Put together the files that are batches of one long table."""

from dataclasses import replace

import numpy as np

from mcsx.readers.keys import (
    candidate_keys,
    count_combinations,
    find_item_key,
    named_like_members,
    plainly_names_members,
    repeats_often,
)
from mcsx.readers.settings import TARGET_NAMES, PredictionSettings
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
    if not settings.member and not _is_long(stack, keys, settings):
        return sheets
    return [stack, *(sheet for sheet in sheets if sheet not in batches)]


def _possible_keys(sheet: Sheet, settings: PredictionSettings) -> list[tuple[str, str]]:
    """Return the names of the item and member columns, for each way in which a table could be long."""
    keys = candidate_keys(list(sheet.columns.values()), settings, lambda item: True)
    return [(item.name, member.name) for item, member in keys if named_like_members(member) or not member.is_numeric]


def _is_long(stack: Sheet, keys: list[tuple[str, str]], settings: PredictionSettings) -> bool:
    """Return whether the batches together clearly have one line per answer. `keys` are their `_possible_keys`."""
    for item_name, member_name in set(keys).intersection(_possible_keys(stack, settings)):
        item, member = stack.columns[item_name], stack.columns[member_name]
        if named_like_members(member) or (repeats_often(item) and count_combinations([item, member]) == stack.n_rows):
            return True
    # The batches may repeat the same items, as when each holds one epoch.
    truth = next(filter(None, map(stack.find, [settings.target] if settings.target else TARGET_NAMES)), None)
    members = {stack.columns[name] for _, name in keys}
    return any(find_item_key(member, truth) for member in members if plainly_names_members(member))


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
