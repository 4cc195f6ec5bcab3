import csv
import io

import numpy as np

from mcsx.results import large_csv
from mcsx.results.files import csv_text

VALUES = ["=1+1", 'a,"b"\n', "", None, 3, "猫", "\rx"]


def test_a_large_table_has_the_cells_that_the_plain_writer_gives(monkeypatch):
    monkeypatch.setattr(large_csv, "_BLOCK_CELLS", 10)
    numbers = np.random.default_rng(0).random((9, 2)) ** 40
    numbers[4] = 0, 1
    indices, header = np.arange(9) % len(VALUES), ["-name", "a", "b"]
    written = large_csv.large_csv(header, [(VALUES, indices)], numbers).decode()
    plain = csv_text([header, *([VALUES[index], *row] for index, row in zip(indices, numbers.tolist(), strict=True))])
    rows, plain_rows = (list(csv.reader(io.StringIO(text, newline=""))) for text in (written, plain))
    assert [row[0] for row in rows] == [row[0] for row in plain_rows]
    assert [list(map(float, row[1:])) for row in rows[1:]] == numbers.tolist()
    assert rows[5][1:] == ["0.0", "1.0"]


def test_a_table_with_no_rows_has_only_its_header():
    assert large_csv.large_csv(["a", "b"], [([], np.zeros(0, int))], np.zeros((0, 1))) == b"a,b\n"
