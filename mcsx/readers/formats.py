"""From a file in any supported format to named columns of cells."""

import csv
import gzip
import io
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, suggestion
from mcsx.predictions.labels import Vocabulary
from mcsx.predictions.limits import check_limit
from mcsx.readers.layout import Cells, lay_out
from mcsx.readers.settings import TARGET_NAMES, TableSettings, stem, uncompressed

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
NUMPY_FILES = (".npy", ".npz")
_WHOLE_POOL = ("labels", "predictions")
# Where several delimiters fit, the comma loses: it may be the decimal mark.
_DELIMITERS = "\t;|,"
_QUOTED = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_SMALLER = "Use a sample of the rows."


@contextmanager
def reading(path: Path, what: str, *faults: type[BaseException]) -> Iterator[None]:
    """Turn a library's complaint about a file into a message."""
    if not path.is_file():
        problem = "is a folder; name the files in it" if path.is_dir() else "does not exist; check the path"
        raise McsxError(f"'{path}' {problem}.")
    faults += (OSError, EOFError, ValueError, zlib.error)
    try:
        yield
    except McsxError:
        raise
    except faults as error:
        raise McsxError(f"'{path}' cannot be read as {what} ({error}). Check the file, or save it again.") from None


def read_cells(path: Path, settings: TableSettings) -> Cells:
    suffix = uncompressed(path).suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _parquet(path)
    if suffix in WORKBOOKS:
        return _workbook(path, settings)
    text = _text(path, settings)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json_lines(path, text)
    return _arff(path, text) if suffix == ".arff" else _delimited(path, text, settings)


def _text(path: Path, settings: TableSettings) -> str:
    from bs4 import UnicodeDammit

    with reading(path, "text", LookupError):
        data = gzip.decompress(path.read_bytes()) if path.suffix.lower() in (".gz", ".gzip") else path.read_bytes()
        if settings.encoding:
            text = data.decode(settings.encoding)
        else:
            text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise McsxError(
            f"'{path}' is not plain text. Give it the ending of its format (.xlsx, .parquet, .gz), "
            f"or name its encoding, as in {settings.spell('encoding', 'utf-16-le')}."
        )
    return text.lstrip("\ufeff").rstrip("\x1a")


def _delimited(path: Path, text: str, settings: TableSettings) -> Cells:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    stream = io.StringIO(text, newline=None)
    declared = re.match(r'"?sep=(.)"?\s*[\r\n]', text)
    if declared:
        stream.readline()
    start = stream.tell()
    delimiter = settings.delimiter or (declared[1] if declared else _delimiter(list(islice(stream, 200))))
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter, delimiter)
    if len(delimiter) != 1:
        raise McsxError(f"The delimiter must be one character, 'tab' or 'space', not '{delimiter}'.")
    check_limit("file cells", text.count(delimiter), _SMALLER)
    stream.seek(start)
    # Spaces that pad a line would read as empty cells where the space is the delimiter.
    source = (line.strip(" \n") + "\n" for line in stream) if delimiter == " " else stream
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1 + bool(declared)
    with reading(path, "a table", csv.Error):
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1 + bool(declared)
    return lay_out(path, rows, settings, delimiter)


def _delimiter(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""

    def lines_that_agree(delimiter: str) -> int:
        try:
            widths = Counter(len(cells) for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return 0
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max(_DELIMITERS, key=lines_that_agree)
    if lines_that_agree(best) * 2 > sum(bool(line.strip()) for line in lines):
        return best
    return max(best + " ", key=lines_that_agree)


def _workbook(path: Path, settings: TableSettings) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    with reading(path, "a workbook", CalamineError):
        book = CalamineWorkbook.from_path(str(path))
        sheets = {name: sheet for name in book.sheet_names if (sheet := book.get_sheet_by_name(name)).height}
        if settings.sheet is None and len(sheets) > 1:
            raise McsxError(
                f"'{path}' has several sheets ({listing(sheets)}). "
                f"Choose one, as in {settings.spell('sheet', next(iter(sheets)))}."
            )
        if settings.sheet is not None and settings.sheet not in sheets:
            raise McsxError(f"'{path}' has no sheet '{settings.sheet}' with data. {suggestion(settings.sheet, sheets)}")
        values = []
        if sheets:
            sheet = sheets[settings.sheet or next(iter(sheets))]
            check_limit("file cells", sheet.height * sheet.width, _SMALLER)
            values = sheet.to_python(skip_empty_area=False)
    return lay_out(path, [(n, [_cell_text(cell) for cell in row]) for n, row in enumerate(values, 1)], settings)


def _cell_text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _parquet(path: Path) -> Cells:
    import pyarrow
    import pyarrow.parquet

    with reading(path, "Parquet", pyarrow.ArrowException), path.open("rb") as file:
        source = pyarrow.parquet.ParquetFile(file)
        check_limit("file cells", source.metadata.num_rows * source.metadata.num_columns, _SMALLER)
        table = source.read()
    nested = {field.name for field in table.schema if pyarrow.types.is_nested(field.type)}
    series = [
        ("" if name.startswith("__index_level_") else name, np.zeros(len(table)) if name in nested else c.to_pandas())
        for name, c in zip(table.column_names, table.columns, strict=True)
    ]
    levels = (table.schema.pandas_metadata or {}).get("index_columns", ())
    if len(levels) > 1 and set(levels) <= set(table.column_names):
        series.insert(0, ("", table.select(levels).to_pandas(ignore_metadata=True).astype(str).agg("/".join, axis=1)))
    # pandas keeps an index that is a range in the metadata alone.
    for index in levels:
        if isinstance(index, dict) and (index["name"] or (index["start"], index["step"]) != (0, 1)):
            values = np.arange(index["start"], index["stop"], index["step"])
            series += [(str(index["name"] or ""), values)] if len(values) == len(table) else []
    return replace(typed_cells(path, series), nested=nested, counts_rows=True)


def _json_lines(path: Path, text: str) -> Cells:
    """An object inside a record gives a column for each of its keys, as model:class."""
    import pandas as pd

    check_limit("file cells", text.count(":"), _SMALLER)
    lines = {number: line for number, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()}
    records = []
    for number, line in lines.items():
        try:
            records.append(dict(_flattened(json.loads(line))))
        except (ValueError, AttributeError):
            raise McsxError(f"Line {number} of '{path}' is no JSON object. Give one whole object a line.") from None
    frame = pd.DataFrame(records, dtype=object)
    nested = {name for name, values in frame.items() if any(isinstance(value, list) for value in values)}
    series = [(name, np.zeros(len(frame)) if name in nested else s.infer_objects()) for name, s in frame.items()]
    return replace(typed_cells(path, series), lines=np.array(list(lines)), row_word="line", nested=nested)


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        yield from _flattened(value, f"{prefix}{key}:") if isinstance(value, dict) else [(prefix + key, value)]


def typed_cells(path: Path, series: list[tuple[str, Any]]) -> Cells:
    """From arrays or pandas Series, by name."""
    columns = [
        np.asarray(s) if isinstance(s.dtype, np.dtype) and s.dtype.kind in "biuf" else s.to_numpy(object, na_value="")
        for _, s in series
    ]
    lines = np.arange(len(columns[0]) if columns else 0) + 1
    return Cells(path, [name for name, _ in series], columns, lines, row_word="row")


def _arff_line(line: str) -> str:
    """As the library can read it. Weka allows more: comments anywhere, tabs for commas, ranges, fractional integers."""
    line = re.sub(rf"({_QUOTED})|%.*", r"\1", line).strip()
    if declared := re.match(rf"(?i)(@attribute\s+(?:{_QUOTED}|\S+)\s+)(integer|real|numeric|date)\b", line):
        line = declared[1] + ("string" if declared[2].lower() == "date" else "real")
    elif not line.startswith(("@", "{")) and "," not in re.sub(_QUOTED, "", line):
        line = ",".join(re.findall(rf"{_QUOTED}|\S+", line))
    return line.replace("\t", " ")


def _arff(path: Path, text: str) -> Cells:
    import arff

    with reading(path, "ARFF", arff.ArffException):
        check_limit("file cells", text.count(","), _SMALLER)
        content = arff.loads("\n".join(map(_arff_line, re.split(r"\r\n?|\n", text))))
    rows, attributes = content["data"], content["attributes"]
    texts = {name for name, kind in attributes if isinstance(kind, list) or kind == "STRING"}
    columns = [
        np.array([row[place] or "" for row in rows], dtype=object)
        if name in texts
        else np.array([row[place] for row in rows], dtype=float)
        for place, (name, _) in enumerate(attributes)
    ]
    names = [name for name, _ in attributes]
    return Cells(path, names, columns, np.arange(1, len(rows) + 1), row_word="row", declared_text=texts)


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    with reading(path, "NumPy arrays without pickled objects", zipfile.BadZipFile):
        content = np.load(path, allow_pickle=False, mmap_mode="r")
        if isinstance(content, np.ndarray):
            return {stem(path): content}
        with content:
            return dict(content)


def array_cells(
    files: dict[Path, dict[str, np.ndarray]], settings: TableSettings, classes: np.ndarray | None
) -> dict[Path, Cells]:
    """Turn NumPy files of predictions into the columns that a table of the same predictions would have."""
    arrays = {name: array for content in files.values() for name, array in content.items()}
    target = next((arrays[name] for name in (settings.target, *TARGET_NAMES) if name in arrays), None)
    classes = arrays.get("classes", classes)
    if classes is None and target is not None and target.ndim == 1:
        Vocabulary.of_target(np.asarray(target))
        classes = np.unique(target)
    return {path: _cells(path, content, classes) for path, content in files.items()}


def _cells(path: Path, content: dict[str, np.ndarray], classes: np.ndarray | None) -> Cells:
    content = {name: array for name, array in content.items() if name != "classes"}
    given_names = content.pop("names", None)
    check_limit("file cells", sum(array.size for array in content.values()), _SMALLER)
    columns: dict[str, np.ndarray] = {}
    for key, array in content.items():
        array = array.astype(str) if array.dtype.kind == "S" else np.asarray(array)
        if not 1 <= array.ndim <= 3:
            raise McsxError(
                f"'{key}' in '{path}' has shape {array.shape}. Give rows, rows × members or rows × members × classes."
            )
        if array.ndim == 1 or array.shape[1:] == (1,):
            columns[key] = array.ravel()
            continue
        one_model = array.ndim == 2 and key not in _WHOLE_POOL and _sums_to_one(array)
        array, names = (array[:, None], [key]) if one_model else (array, _names(key, array, given_names, content))
        if array.ndim == 2:
            columns.update(zip(names, array.T, strict=True))
            continue
        titles = np.arange(array.shape[2]) if classes is None else classes
        if len(titles) != array.shape[2]:
            raise McsxError(
                f"'{key}' in '{path}' has {array.shape[2]} probabilities a member, but the classes are "
                f"{listing(titles)}. Save rows × members × classes, with an array 'classes' that names the last axis."
            )
        for member, name in enumerate(names):
            columns.update({f"{name}:{title}": array[:, member, place] for place, title in enumerate(titles)})
    lengths = {len(column) for column in columns.values()}
    if len(lengths) != 1:
        shapes = listing(f"{key} {array.shape}" for key, array in content.items())
        raise McsxError(f"The arrays in '{path}' differ in length ({shapes}). The first axis of each must be the rows.")
    lone_matrix = path.suffix.lower() == ".npy" and next(iter(columns)) == "1"
    rows = np.arange(1, lengths.pop() + 1)
    return Cells(path, list(columns), list(columns.values()), rows, row_word="row", has_header=not lone_matrix)


def _sums_to_one(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" and bool(np.allclose(array[~np.isnan(array).all(axis=1)].sum(axis=1), 1, atol=0.03))


def _names(key: str, array: np.ndarray, given: np.ndarray | None, content: dict[str, np.ndarray]) -> list[str]:
    check_limit("members", array.shape[1], "Check that the first axis is the rows.")
    if given is not None:
        if len(given) != array.shape[1]:
            raise McsxError(f"There are {len(given)} names for the {array.shape[1]} members in '{key}'.")
        return given.astype(str).tolist()
    several = sum(other.ndim > 1 for other in content.values()) > 1
    return [f"{key}-m{member + 1}" if several else str(member + 1) for member in range(array.shape[1])]
