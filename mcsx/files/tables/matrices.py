"""Read a table whose rows and columns are both named, such as a matrix of costs."""

from pathlib import Path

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
