"""Read small tables of costs: of each decision under each truth, or of each member."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.files.tables.formats import read_cells
from mcsx.files.tables.numerals import CURRENCY_SIGNS
from mcsx.files.tables.reading import PredictionArguments
from mcsx.files.tables.sheet import Column, Sheet


def read_matrix(path: Path) -> dict[str, dict[str, float]]:
    """By the first column's value, then by the other columns' names."""
    settings = PredictionArguments(path=path, header=True, missing=[])
    cells = read_cells(path.expanduser(), settings)
    cells.names[0] = "the rows' names"
    names, *columns = Sheet(cells, settings).columns.values()
    is_square = len(names.distinct) == len(names.positions) == len(columns)
    if not is_square or not all(column.numerals.all() and column.positions.min() >= 0 for column in columns):
        raise McsxError(
            f"'{path}' must name the classes in its header and in its first column, and hold a number in every other "
            "cell, as in the lines ',no,yes', 'no,0,1' and 'yes,5,0'."
        )
    rows = np.column_stack([_numbers(column) for column in columns]).tolist()
    titles = [column.name for column in columns]
    return {name: dict(zip(titles, row, strict=True)) for name, row in zip(names.texts(), rows, strict=True)}


def names_a_cost(title: object) -> bool:
    return str(title).casefold() in ("cost", "price")


def read_costs(path: Path) -> dict[str, Any]:
    """By member. The costs are in the column called cost or price, or else the second; the names in the first other."""
    settings = PredictionArguments(path=path, header=True, missing=[])
    read = Sheet(read_cells(path.expanduser(), settings), settings).columns.values()
    filled = [column for column in read if len(column.distinct) or names_a_cost(column.name)]
    names, *others = sorted(filled, key=lambda column: names_a_cost(column.name))
    columns = [column for column in others if names_a_cost(column.name)] or others
    if len(columns) != 1 or re.fullmatch(r"[\d.,]+", columns[0].name):
        raise McsxError(
            f"'{path}' must have the header 'member,cost', and then a line for each member, such as 'small,1'."
        )
    if names.positions.min() < 0:
        raise McsxError(f"{names.cell(-1)}. Name the member, or remove the line.")
    (column,), members = columns, [str(name) for name in names.texts()]
    if repeated := [name for name, count in Counter(members).items() if count > 1]:
        raise McsxError(f"'{path}' gives '{repeated[0]}' more than one cost. Keep one.")
    if len(currencies := {sign for text in column.distinct for sign in CURRENCY_SIGNS if sign in str(text)}) > 1:
        raise McsxError(f"'{path}' mixes the currencies {' and '.join(sorted(currencies))}. Give all costs in one.")
    if unread := [other.name for other in others if other is not column]:
        warn(f"Of '{path}', only the costs in '{column.name}' are read, and not {listing(unread)}.")
    return {name: cost for name, cost in zip(members, _numbers(column).tolist(), strict=True) if not np.isnan(cost)}


def _numbers(column: Column) -> np.ndarray:
    """The options that the usual message offers do not reach these tables."""
    try:
        return column.numbers()
    except McsxError:
        raise McsxError(f"{column.cell(column.unclear())}. Write a number plainly, as in 2500 or 2.5.") from None
