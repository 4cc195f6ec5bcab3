"""Readers that turn a file in any supported format into named columns of cells."""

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

from mcsx.errors import McsxError, listing, suggestion, warn
from mcsx.predictions.labels import Vocabulary, factorize_array
from mcsx.predictions.limits import check_limit
from mcsx.predictions.validation import SUM_TOLERANCE
from mcsx.readers.layout import Cells, find_table
from mcsx.readers.settings import TARGET_NAMES, TableSettings, stem, uncompressed

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
NUMPY_FILES = (".npy", ".npz")
# A 2-D array with one of these names is always read as rows × members, never as one model's probabilities.
_MEMBER_MATRIX_NAMES = ("labels", "predictions")
# The delimiters to try, in order of preference. The comma is last, because it may be the decimal mark.
_DELIMITERS = "\t;|,"
# A regular expression for a string in single or double quotes.
_QUOTED = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
# The usual names of a workbook's sheet that explains the data.
_NOTES_SHEET = re.compile(
    r"(?i)[\W\d_]*(read[\W_]?me.*|notes?|about|info(rmation)?|instructions?|guidelines?|cover|legend|description"
    r"|code ?book|(data )?dictionary|licen[cs]e)"
)
_SIZE_ADVICE = "Use a sample of the rows."


@contextmanager
def _explaining_errors(path: Path, format_name: str, *error_types: type[BaseException]) -> Iterator[None]:
    """Check that the file exists, and turn a library's error in reading it into an `McsxError`."""
    if path.is_dir():
        raise McsxError(f"'{path}' is a folder. Give the paths of the files in it.")
    if not path.is_file():
        raise McsxError(f"'{path}' does not exist. Check the path.")
    error_types += (OSError, EOFError, ValueError, zlib.error)
    try:
        yield
    except McsxError:
        raise
    except error_types as error:
        raise McsxError(
            f"'{path}' cannot be read as {format_name} ({error}). Check the file, or save it again."
        ) from None


def read_cells(path: Path, settings: TableSettings) -> Cells:
    """Read a table, choosing the format by the file's suffix. An unknown suffix means delimited text."""
    suffix = uncompressed(path).suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, settings.is_open)
    if suffix in WORKBOOKS:
        return _read_workbook(path, settings)
    text = _read_text(path, settings)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _parse_json_lines(path, text, settings.is_open)
    if suffix == ".arff":
        return _parse_arff(path, text)
    return _parse_delimited(path, text, settings)


def _read_text(path: Path, settings: TableSettings) -> str:
    from bs4 import UnicodeDammit

    with _explaining_errors(path, "text", LookupError):
        data = path.read_bytes()
        if path.suffix.lower() in (".gz", ".gzip"):
            data = gzip.decompress(data)
        if settings.encoding:
            text = data.decode(settings.encoding)
        else:
            text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise McsxError(
            f"'{path}' is not plain text. If it is in another format, give it the matching suffix (.xlsx, .parquet, "
            f".gz). If it is text, name its encoding, as in {settings.spell('encoding', 'utf-16-le')}."
        )
    # Strip a byte order mark, and the end-of-file character that DOS programs write.
    return text.lstrip("\ufeff").rstrip("\x1a")


def _parse_delimited(path: Path, text: str, settings: TableSettings) -> Cells:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    stream = io.StringIO(text, newline=None)
    # Files made for Excel may declare the delimiter in a first line such as "sep=;".
    declaration = re.match(r'"?sep=(.)"?\s*[\r\n]', text)
    first_line = 1
    if declaration:
        stream.readline()
        first_line = 2
    start = stream.tell()
    if settings.delimiter:
        delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(settings.delimiter, settings.delimiter)
    elif declaration:
        delimiter = declaration[1]
    else:
        delimiter = _detect_delimiter(list(islice(stream, 200)))
    if len(delimiter) != 1:
        raise McsxError(f"The delimiter must be one character, 'tab' or 'space', not '{delimiter}'.")
    check_limit("file cells", text.count(delimiter), _SIZE_ADVICE)
    stream.seek(start)
    # If the delimiter is a space, spaces at either end of a line would be read as empty cells.
    source = (line.strip(" \n") + "\n" for line in stream) if delimiter == " " else stream
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    rows = []
    line_number = first_line
    with _explaining_errors(path, "a table", csv.Error):
        for cells in reader:
            rows.append((line_number, cells))
            line_number = first_line + reader.line_num
    return find_table(path, rows, settings, delimiter)


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter that splits the most lines into the same number of cells.

    The space is tried only if no other delimiter fits more than half of the lines.
    """

    def count_matching_lines(delimiter: str) -> int:
        try:
            widths = Counter(len(cells) for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return 0
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max(_DELIMITERS, key=count_matching_lines)
    if count_matching_lines(best) * 2 > sum(bool(line.strip()) for line in lines):
        return best
    return max((best, " "), key=count_matching_lines)


def _read_workbook(path: Path, settings: TableSettings) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    with _explaining_errors(path, "a workbook", CalamineError):
        book = CalamineWorkbook.from_path(str(path))
        sheets = {name: sheet for name in book.sheet_names if (sheet := book.get_sheet_by_name(name)).height}
        if settings.sheet is not None and settings.sheet not in sheets:
            raise McsxError(f"'{path}' has no sheet '{settings.sheet}' with data. {suggestion(settings.sheet, sheets)}")
        values = []
        if sheets:
            sheet = sheets[settings.sheet or _only_table(path, sheets, settings)]
            check_limit("file cells", sheet.height * sheet.width, _SIZE_ADVICE)
            values = sheet.to_python(skip_empty_area=False)
    rows = [(number, [_cell_text(cell) for cell in row]) for number, row in enumerate(values, 1)]
    return find_table(path, rows, settings)


def _only_table(path: Path, sheets: dict[str, Any], settings: TableSettings) -> str:
    """Return the name of a workbook's only sheet of data. The other sheets must be notes, such as "Read me"."""
    tables = [name for name, sheet in sheets.items() if sheet.width > 1 and not _NOTES_SHEET.fullmatch(name.strip())]
    largest = max(sheets, key=lambda name: sheets[name].height * sheets[name].width)
    if len(sheets) == 1:
        return largest
    # A sheet named "Notes" that has more rows than the table may itself be the data, such as doctors' notes.
    longest = max((sheet.height for sheet in sheets.values() if sheet.width > 1), default=0)
    if len(tables) != 1 or sheets[tables[0]].height < longest:
        raise McsxError(
            f"'{path}' has several sheets ({listing(sheets)}). Choose one, as in {settings.spell('sheet', largest)}."
        )
    notes = listing(f"'{name}'" for name in sheets if name not in tables)
    warn(f"The sheet '{tables[0]}' of '{path.name}' is read. The rest of the workbook ({notes}) looks like notes.")
    return tables[0]


def _cell_text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _read_parquet(path: Path, keep_digits: bool) -> Cells:
    """Read a Parquet file. A pandas index with no name, or with several levels, becomes a column named ""."""
    import pyarrow
    import pyarrow.parquet

    with _explaining_errors(path, "Parquet", pyarrow.ArrowException), path.open("rb") as file:
        source = pyarrow.parquet.ParquetFile(file)
        check_limit("file cells", source.metadata.num_rows * source.metadata.num_columns, _SIZE_ADVICE)
        table = source.read()
    nested = {field.name for field in table.schema if pyarrow.types.is_nested(field.type)}
    series = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        values = np.zeros(len(table)) if name in nested else column.to_pandas(integer_object_nulls=keep_digits)
        series.append(("" if name.startswith("__index_level_") else name, values))
    levels = (table.schema.pandas_metadata or {}).get("index_columns", ())
    if len(levels) > 1 and set(levels) <= set(table.column_names):
        level_texts = table.select(levels).to_pandas(ignore_metadata=True).astype(str)
        series.insert(0, ("", level_texts.agg("/".join, axis=1)))
    # pandas saves a RangeIndex in the metadata only, and not as a column.
    for index in levels:
        if isinstance(index, dict) and (index["name"] or (index["start"], index["step"]) != (0, 1)):
            values = np.arange(index["start"], index["stop"], index["step"])
            if len(values) == len(table):
                series.append((str(index["name"] or ""), values))
    return replace(typed_cells(path, series), nested=nested, has_implicit_index=True)


def _parse_json_lines(path: Path, text: str, keep_digits: bool) -> Cells:
    """Parse JSON Lines. A nested object gives a column for each of its keys, with a name such as "model:class"."""
    import pandas as pd

    check_limit("file cells", text.count(":"), _SIZE_ADVICE)
    lines = {number: line for number, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()}
    records = []
    as_number = str if keep_digits else None
    for number, line in lines.items():
        try:
            records.append(dict(_flatten(json.loads(line, parse_int=as_number, parse_float=as_number))))
        except (ValueError, AttributeError):
            raise McsxError(
                f"Line {number} of '{path}' is not a JSON object. Put one complete JSON object on each line."
            ) from None
    frame = pd.DataFrame(records, dtype=object)
    nested = {name for name, values in frame.items() if any(isinstance(value, list) for value in values)}
    series = [(name, np.zeros(len(frame)) if name in nested else s.infer_objects()) for name, s in frame.items()]
    return replace(typed_cells(path, series), lines=np.array(list(lines)), row_word="line", nested=nested)


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}:")
        else:
            yield prefix + key, value


def typed_cells(path: Path, series: list[tuple[str, Any]]) -> Cells:
    """Build a table from pairs of a name and an array or pandas Series. Numeric columns keep their type."""
    columns = []
    for _, values in series:
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
            columns.append(np.asarray(values))
        elif isinstance(values, np.ndarray):
            columns.append(np.where(factorize_array(values)[0] < 0, "", values.astype(object)))
        else:
            columns.append(values.to_numpy(object, na_value=""))
    n_rows = len(columns[0]) if columns else 0
    return Cells(path, [name for name, _ in series], columns, np.arange(1, n_rows + 1), row_word="row")


def _normalise_arff_line(line: str) -> str:
    """Rewrite a line of an ARFF file so that the `arff` library can read it.

    Weka accepts more than the library does: comments anywhere, tabs instead of commas, ranges after a type, and
    fractions in an integer attribute.
    """
    line = re.sub(rf"({_QUOTED})|%.*", r"\1", line).strip()
    if attribute := re.match(rf"(?i)(@attribute\s+(?:{_QUOTED}|\S+)\s+)(integer|real|numeric|date)\b", line):
        line = attribute[1] + ("string" if attribute[2].lower() == "date" else "real")
    elif not line.startswith(("@", "{")) and "," not in re.sub(_QUOTED, "", line):
        line = ",".join(re.findall(rf"{_QUOTED}|\S+", line))
    return line.replace("\t", " ")


def _parse_arff(path: Path, text: str) -> Cells:
    import arff

    with _explaining_errors(path, "ARFF", arff.ArffException):
        check_limit("file cells", text.count(","), _SIZE_ADVICE)
        content = arff.loads("\n".join(map(_normalise_arff_line, re.split(r"\r\n?|\n", text))))
    rows, attributes = content["data"], content["attributes"]
    names = [name for name, _ in attributes]
    text_names = {name for name, kind in attributes if isinstance(kind, list) or kind == "STRING"}
    columns = []
    for index, name in enumerate(names):
        if name in text_names:
            columns.append(np.array([row[index] or "" for row in rows], dtype=object))
        else:
            columns.append(np.array([row[index] for row in rows], dtype=float))
    return Cells(path, names, columns, np.arange(1, len(rows) + 1), row_word="row", declared_text=text_names)


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """Return the arrays in a NumPy file, by name. The single array in an .npy file is named after the file."""
    with _explaining_errors(path, "NumPy arrays without pickled objects", zipfile.BadZipFile):
        content = np.load(path, allow_pickle=False, mmap_mode="r")
        if isinstance(content, np.ndarray):
            return {stem(path): content}
        with content:
            return dict(content)


def array_cells(
    files: dict[Path, dict[str, np.ndarray]], settings: TableSettings, classes: np.ndarray | None
) -> dict[Path, Cells]:
    """Turn NumPy files of predictions into the columns that a table of the same predictions would have."""
    files = {path: _with_named_target(path, content, settings) for path, content in files.items()}
    arrays = {name: array for content in files.values() for name, array in content.items()}
    target = next((arrays[name] for name in (settings.target, *TARGET_NAMES) if name in arrays), None)
    classes = arrays.get("classes", classes)
    if classes is None and target is not None and target.ndim == 1 and not settings.is_open:
        Vocabulary.of_target(np.asarray(target))  # Raises an error if the target has gaps or is continuous.
        classes = np.unique(target)
    return {path: _arrays_to_cells(path, content, classes) for path, content in files.items()}


def _with_named_target(path: Path, content: dict[str, np.ndarray], settings: TableSettings) -> dict[str, np.ndarray]:
    """If a file's classes are words and its true labels are integers, read the integers as indices of the classes."""
    key = next((name for name in (settings.target, *TARGET_NAMES) if name in content), None)
    classes = content.get("classes")
    if key is None or classes is None or classes.dtype.kind != "U" or content[key].dtype.kind not in "iu":
        return content
    indices, vocabulary = np.unique(content[key]).tolist(), Vocabulary(classes)
    if any(vocabulary.find(index) is not None for index in indices):
        return content
    # With a class unused, the integers could follow another scheme, such as one that merges two of the classes.
    if indices != list(range(len(classes))):
        raise McsxError(
            f"The array '{key}' in '{path}' holds {listing(indices)}, but the classes are {listing(classes)}, so it is "
            f"unclear which class each number means. Save '{key}' as the classes' names. If one number covers several "
            "classes, also add up those classes' probabilities."
        )
    return {**content, key: classes[content[key]]}


def _arrays_to_cells(path: Path, content: dict[str, np.ndarray], classes: np.ndarray | None) -> Cells:
    content = {name: array for name, array in content.items() if name != "classes"}
    given_names = content.pop("names", None)
    check_limit("file cells", sum(array.size for array in content.values()), _SIZE_ADVICE)
    columns: dict[str, np.ndarray] = {}
    matrices = {}
    for key, array in content.items():
        array = array.astype(str) if array.dtype.kind == "S" else np.asarray(array)
        if not 1 <= array.ndim <= 3:
            raise McsxError(
                f"The array '{key}' in '{path}' has shape {array.shape}. Save it with shape (rows,), "
                "(rows, members) or (rows, members, classes)."
            )
        if array.ndim == 1 or array.shape[1:] == (1,):
            columns[key] = array.ravel()
            continue
        if array.ndim == 2 and key not in _MEMBER_MATRIX_NAMES and _rows_sum_to_one(array):
            # The array holds one model's probabilities, as rows × classes.
            array = array[:, None]
            names = [key]
        else:
            names = _member_names(key, array, given_names, content)
        if array.ndim == 2:
            columns.update(zip(names, array.T, strict=True))
            continue
        labels = np.arange(array.shape[2]) if classes is None else classes
        if len(labels) != array.shape[2]:
            raise McsxError(
                f"The array '{key}' in '{path}' has {array.shape[2]} probabilities per member, but the classes are "
                f"{listing(labels)}. Save it as rows × members × classes, with an array 'classes' that lists the "
                "classes along its last axis."
            )
        is_plain = array.dtype.kind == "f" and not np.isinf(array).any()
        for member, name in enumerate(names):
            titles = tuple(f"{name}:{label}" for label in labels)
            if is_plain:
                matrices[titles] = array[:, member]
            columns.update(zip(titles, array[:, member].T, strict=True))
    lengths = {len(column) for column in columns.values()}
    if len(lengths) != 1:
        shapes = listing(f"{key} {array.shape}" for key, array in content.items())
        raise McsxError(
            f"The arrays in '{path}' differ in length ({shapes}). The first axis of every array must be the rows."
        )
    is_unnamed_matrix = path.suffix.lower() == ".npy" and next(iter(columns)) == "1"
    rows = np.arange(1, lengths.pop() + 1)
    return Cells(
        path,
        list(columns),
        list(columns.values()),
        rows,
        row_word="row",
        has_header=not is_unnamed_matrix,
        matrices=matrices,
    )


def _rows_sum_to_one(array: np.ndarray) -> bool:
    if array.dtype.kind != "f":
        return False
    answered_rows = array[~np.isnan(array).all(axis=1)]
    return bool(np.allclose(answered_rows.sum(axis=1), 1, atol=SUM_TOLERANCE))


def _member_names(key: str, array: np.ndarray, given: np.ndarray | None, content: dict[str, np.ndarray]) -> list[str]:
    """Return names for the members along the array's second axis: the `given` names, or else numbers."""
    n_members = array.shape[1]
    check_limit("members", n_members, "Check that the first axis is the rows.")
    if given is not None:
        if len(given) != n_members:
            raise McsxError(
                f"The array 'names' has {len(given)} names, but '{key}' has {n_members} members. "
                "Give one name per member."
            )
        return given.astype(str).tolist()
    has_several_matrices = sum(other.ndim > 1 for other in content.values()) > 1
    prefix = f"{key}-m" if has_several_matrices else ""
    return [f"{prefix}{member + 1}" for member in range(n_members)]
