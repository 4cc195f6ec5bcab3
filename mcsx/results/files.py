"""Write and read result files. Writes are atomic, and text is escaped so that no spreadsheet runs it as a formula."""

import csv
import json
import math
import os
import re
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mcsx.components.options import plain
from mcsx.errors import LaterFormatError, McsxError
from mcsx.predictions.formulas import guarded

# The contents of files, by their paths relative to a result's folder.
Files = dict[str, str | bytes]

# The files that hold a run's curves by round, its curves along other axes, and the curves that a comparison draws.
BY_ROUND, PROFILES, ALL_CURVES = "curves.csv", "profiles.csv", "comparison_curves.csv"
REPORT, RECOMMENDATION, SUMMARY = "report.html", "recommendation.json", "summary.json"
# A regular expression for the name under which a file is written, before it is renamed.
DRAFT_NAME = r"\.[0-9a-f]{32}\.draft"


def table_file(name: str) -> str:
    """Return the path of a result's table, relative to the result's folder."""
    return "tables/" + re.sub(r"[^\w-]", "_", name) + ".csv"


def make_folder(folder: Path) -> None:
    """Create a folder if it does not exist, and check that it is writable."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise McsxError(f"The folder '{folder}' cannot be created ({error.strerror}). Choose another folder.") from None
    if not os.access(folder, os.W_OK):
        raise McsxError(f"The folder '{folder}' is read-only. Choose another folder.")


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether two paths lead to one existing file, even through a link or in different case."""
    try:
        return first.expanduser().samefile(second.expanduser())
    except OSError:
        return False


def check_inputs_are_kept(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to write over a file that was read."""
    existing = [path for path in outputs if path.exists()]
    for path in inputs:
        if any(is_same_file(path, output) for output in existing):
            raise McsxError(f"The output would overwrite its input '{path}'. Choose another --out (in Python, out=).")


def as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def write_atomically(path: Path, content: str | bytes) -> None:
    with drafted({path: content}) as drafts:
        replace_with_draft(path, drafts[path])


@contextmanager
def drafted(contents: Mapping[Path, str | bytes]) -> Iterator[dict[Path, Path]]:
    """Write each file under a temporary name, and yield these drafts by final path. Remove any that are not renamed."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            make_folder(path.parent)
            if path.exists() and not path.is_file():
                raise McsxError(f"'{path}' cannot be written, because it is a folder or a device. Choose another name.")
            drafts[path] = path.with_name(f".{uuid.uuid4().hex}.draft")
            with _explaining_write_errors(path):
                drafts[path].write_bytes(as_bytes(content))
        yield drafts
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def replace_with_draft(path: Path, draft: Path) -> None:
    with _explaining_write_errors(path):
        draft.replace(path)


@contextmanager
def _explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise McsxError(
            f"'{path}' cannot be written ({error.strerror}). Free some disk space, or choose another folder."
        ) from None


def _finite(value: Any) -> Any:
    """Replace NaN and infinity with None, in nested dicts and lists too."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_text(value: Any) -> str:
    """Format a value as strict JSON, with null for NaN and infinity."""
    return json.dumps(_finite(plain(value)), indent=1, ensure_ascii=False, default=str) + "\n"


def read_json(path: Path, what: str, newest_format: int) -> dict[str, Any]:
    """Read a JSON file with a format version. `what` describes the expected file in error messages."""
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format"])
    except OSError as error:
        raise McsxError(f"'{path}' cannot be read ({error.strerror}). Give the path of {what}.") from None
    except (ValueError, KeyError, TypeError, OverflowError):
        raise McsxError(f"'{path}' is not {what}, or is damaged.") from None
    if version > newest_format:
        raise LaterFormatError(f"'{path}' has format {version}, from a later release of mcsx. Upgrade mcsx to read it.")
    return content


def _guarded_reversibly(text: str) -> str:
    """Guard a text so that removing one leading apostrophe always restores it, whatever the text is."""
    return f"'{text}" if text.startswith("'") else guarded(text)


def _unguarded(cell: Any) -> Any:
    return cell.removeprefix("'") if isinstance(cell, str) else cell


def csv_text(rows: Iterable[Iterable[Any]], typed: bool = False) -> str:
    """Format rows as CSV that is safe to open in a spreadsheet.

    With `typed`, `read_records` returns exactly the same cells: even the text "1" is not read back as a number.
    """
    guard = _guarded_reversibly if typed else guarded
    return _csv_text(rows, guard, quoting=csv.QUOTE_NONNUMERIC if typed else csv.QUOTE_MINIMAL)


def exact_csv_text(rows: Iterable[Iterable[Any]], delimiter: str) -> str:
    """Format rows as CSV for another program, with every text unchanged."""
    return _csv_text(rows, str, delimiter=delimiter)


def csv_cells(values: Iterable[Any]) -> list[str]:
    """Format each value as `csv_text` writes it in a cell."""
    # A second cell is added, because an empty cell that is alone in its row would be written in quotes.
    return [line.removesuffix(",") for line in _csv_lines(((value, None) for value in values), guarded)]


def _csv_text(rows: Iterable[Iterable[Any]], guard: Callable[[str], str], **dialect: Any) -> str:
    return "".join(line + "\n" for line in _csv_lines(rows, guard, **dialect))


def _csv_lines(rows: Iterable[Iterable[Any]], guard: Callable[[str], str], **dialect: Any) -> list[str]:
    def written(cell: Any) -> Any:
        cell = _finite(cell if type(cell) in (str, float, int) else plain(cell))
        return guard(cell) if isinstance(cell, str) else cell

    lines: list[str] = []
    # The writer quotes a cell that holds a carriage return only if its own lines end with one.
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n", **dialect)
    writer.writerows(map(written, row) for row in rows)
    return [line.removesuffix("\r\n") for line in lines]


def records_text(
    records: list[Mapping[str, Any]] | list[dict[str, Any]], typed: bool = False, columns: Collection[str] = ()
) -> str:
    """Format dicts as CSV. The `columns` come first, and are written even if there are no records."""
    columns = list(dict.fromkeys([*columns, *(key for record in records for key in record)]))
    return csv_text([columns, *([record.get(key) for key in columns] for record in records)], typed)


def read_records(path: Path, typed: bool = False, starting: Collection[str] | None = None) -> list[dict[str, Any]]:
    """Read a CSV file that mcsx wrote. With `starting`, keep only the rows whose first cell is one of those values."""
    with path.open(encoding="utf-8", newline="") as file:
        reader = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC if typed else csv.QUOTE_MINIMAL)
        columns = [*map(_unguarded, next(reader, []))]
        rows = [[*map(_unguarded, row)] for row in reader if starting is None or _unguarded(row[0]) in starting]
    return [{name: None if cell == "" else cell for name, cell in zip(columns, row, strict=True)} for row in rows]
