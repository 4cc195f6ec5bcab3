"""Read a separate table with a cost for each row and member, and match it to the rows of the predictions."""

from collections.abc import Collection
from typing import Any

import numpy as np

from mcsx.errors import McsxError, counted, listing, suggestion, warn
from mcsx.predictions import Predictions
from mcsx.predictions.labels import label_key
from mcsx.readers.cost_columns import COST_NAMES, owner_name, read_row_costs
from mcsx.readers.joining import named_like_id
from mcsx.readers.member_columns import MemberColumns
from mcsx.readers.sheet import Column, Sheet

# The column that holds a member's costs, and the lines of that column that are the member's.
Source = tuple[Column, np.ndarray]


def read_cost_table(sheet: Sheet, p: Predictions, known_members: Collection[str]) -> np.ndarray | None:
    """Return the costs as rows × members, or None if the table lists only one price for each member."""
    who, sources = _long_sources(sheet, known_members) or (None, _wide_sources(sheet, known_members, p.n_rows))
    if not sources:
        return None
    if missing := [name for name in p.names if name not in sources]:
        hint = suggestion(missing[0], who.distinct.tolist() if who else list(sheet.columns))
        raise McsxError(f"'{sheet.path}' has no costs for {listing(missing)}. Give costs for every member. {hint}")
    used = {who, *(column for column, _ in sources.values())}
    others = [column for column in (sheet.index, *sheet.columns.values()) if column and column not in used]
    keys = None if p.ids is None else [label_key(key) for key in p.ids]
    id_column = _find_id_column(others, keys)
    members = []
    for index, name in enumerate(p.names):
        column, lines = sources[name]
        line_of_row = _match_by_id(id_column, lines, keys) if id_column and keys else _in_order(column, lines, p)
        if (is_absent := (line_of_row < 0) & p.answered[:, index]).any() and keys:
            raise McsxError(
                f"'{sheet.path}' has no cost of '{name}' for {counted(int(is_absent.sum()), 'row')}, such as the id "
                f"'{keys[is_absent.argmax()]}'. Give a cost for every answer."
            )
        rows = np.flatnonzero(line_of_row >= 0)
        members.append(MemberColumns(name, lines=line_of_row[rows], rows=rows, cost=column))
    if others and not id_column:
        warn(f"The predictions have no row ids, so the costs in '{sheet.path}' are matched to the rows by position.")
    return read_row_costs(members, p.answered)


def _wide_sources(sheet: Sheet, members: Collection[str], n_rows: int) -> dict[str, Source]:
    """Find a column for each member, named like "rf:cost" or just "rf"."""
    found = {name: column for name in members if (column := sheet.find(name))}
    # `find` ignores case, so it could give a member the column of another.
    columns = {name: column for name, column in found.items() if column.name == name or column.name not in members}
    for column in sheet.columns.values():
        columns |= {owner: column for name in COST_NAMES if (owner := owner_name(column, name)) and owner in members}
    # A list of prices has columns such as "model" and "price", or 1 and 2, and members may have those names too.
    is_price_list = sheet.n_rows != n_rows and (len(columns) < 2 or not all(c.is_numeric for c in columns.values()))
    if is_price_list or not sheet.cells.has_header:
        return {}
    return {name: (column, np.arange(sheet.n_rows)) for name, column in columns.items()}


def _long_sources(sheet: Sheet, members: Collection[str]) -> tuple[Column, dict[str, Source]] | None:
    """Find the column that names the members, and their lines, if the table has a line for each row and member."""
    costs = next(filter(None, map(sheet.find, COST_NAMES)), None)
    # A table that lists one price twice by mistake has few lines, or no third column for the rows' ids.
    if not costs or len(sheet.columns) < 3 or sheet.n_rows < 2 * len(members):
        return None
    others = [column for column in sheet.columns.values() if column is not costs]
    who = max(others, key=lambda column: np.isin(column.distinct.astype(str), list(members)).mean())
    if 2 * len(who.distinct) > sheet.n_rows:
        return None
    return who, {str(name): (costs, np.flatnonzero(who.positions == i)) for i, name in enumerate(who.distinct)}


def _find_id_column(columns: list[Column], keys: list[Any] | None) -> Column | None:
    """Return the column that holds most of the predictions' row ids, or None if either side has no ids."""
    if not columns or keys is None:
        return None
    n_shared = {column: len(set(keys).intersection(column.distinct_labels)) for column in columns}
    # A saved index may hold the same numbers as the ids, in another order, so a named column goes first.
    best = max(columns, key=lambda column: (n_shared[column], named_like_id(column), column is not column.sheet.index))
    if not n_shared[best]:
        raise McsxError(
            f"No column of '{best.sheet.path}' holds the predictions' row ids, such as '{keys[0]}'. Add such a column. "
            f"To match the rows by position instead, remove {listing(column.name for column in columns)}."
        )
    return best


def _match_by_id(ids: Column, lines: np.ndarray, keys: list[Any]) -> np.ndarray:
    """Return the line that has each of the `keys` as its id, or -1 if none of `lines` has."""
    line_by_id: dict[Any, int] = {}
    for line, key in zip(lines.tolist(), ids.labels()[lines], strict=True):
        if key is not None and line_by_id.setdefault(key, line) != line:
            raise McsxError(
                f"{ids.sheet.describe_row(line)} repeats the id '{key}'. Give one cost for each row and member."
            )
    return np.array([line_by_id.get(key, -1) for key in keys])


def _in_order(column: Column, lines: np.ndarray, p: Predictions) -> np.ndarray:
    if len(lines) != p.n_rows:
        raise McsxError(
            f"'{column.sheet.path}' has costs for {counted(len(lines), 'row')}, but the predictions have {p.n_rows:,}. "
            "Give the same rows in the same order, or give both tables a column of row ids."
        )
    return lines
