"""Read small tables of costs: of each decision under each truth, or of each member."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError
from mcsx.files.tables.formats import read_cells
from mcsx.files.tables.reading import PredictionArguments
from mcsx.files.tables.sheet import Sheet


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
    rows = np.column_stack([column.numbers() for column in columns]).tolist()
    titles = [column.name for column in columns]
    return {name: dict(zip(titles, row, strict=True)) for name, row in zip(names.texts(), rows, strict=True)}


def read_costs(path: Path) -> dict[str, Any]:
    """By member. The names are in the first column, and the costs in the second or in one called cost or price."""
    settings = PredictionArguments(path=path, header=True, missing=[])
    names, *columns = Sheet(read_cells(path.expanduser(), settings), settings).columns.values()
    columns = [column for column in columns if column.name.casefold() in ("cost", "price")] or columns
    if len(columns) != 1 or re.fullmatch(r"[\d.,]+", columns[0].name):
        raise McsxError(
            f"'{path}' must have the header 'member,cost', and then a line for each member, such as 'small,1'."
        )
    (column,), members = columns, [str(name) for name in names.texts()]
    if repeated := [name for name, count in Counter(members).items() if count > 1]:
        raise McsxError(f"'{path}' gives '{repeated[0]}' more than one cost. Keep one.")
    costs = column.numbers("Give a number.").tolist()
    return {name: cost for name, cost in zip(members, costs, strict=True) if not np.isnan(cost)}
