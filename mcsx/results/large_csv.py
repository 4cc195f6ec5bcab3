"""Format a table of millions of cells as CSV, without making a Python object for each cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcsx.results.files import csv_cells, csv_text

# About this many cells are formatted at a time, which limits the memory that is needed.
_BLOCK_CELLS = 1_000_000


def large_csv(header: Sequence[str], labels: Sequence[tuple[Sequence[Any], np.ndarray]], numbers: np.ndarray) -> bytes:
    """Format columns of labels, followed by columns of numbers, as CSV that is safe to open in a spreadsheet.

    Each column in `labels` is a list of values, with each row's index into that list. `numbers` has the shape rows ×
    columns, and must be finite. Each number is written with enough digits to be read back exactly.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    def join(cells: Any, width: int, separator: str) -> Any:
        starts = np.arange(0, len(cells) + 1, width, dtype=np.int32)
        return pc.binary_join(pa.ListArray.from_arrays(starts, cells), separator)

    texts = [(pa.array(csv_cells(values), pa.string()), indices) for values, indices in labels]
    chunks = [csv_text([header]).encode()]
    block_size = _BLOCK_CELLS // len(header) + 1
    for first in range(0, len(numbers), block_size):
        rows = slice(first, first + block_size)
        flat = numbers[rows].ravel()
        cells = pc.cast(pa.array(flat), pa.string())
        # Arrow writes 1.0 as "1". A column of only such numbers would be read back as integers.
        is_whole = pc.utf8_is_decimal(cells)
        cells = pc.replace_with_mask(cells, is_whole, pc.binary_join_element_wise(cells.filter(is_whole), ".0", ""))
        columns = [values.take(indices[rows]) for values, indices in texts]
        lines = pc.binary_join_element_wise(*columns, join(cells, numbers.shape[1], ","), ",")
        chunks += [join(lines, len(lines), "\n")[0].as_buffer().to_pybytes(), b"\n"]
    return b"".join(chunks)
