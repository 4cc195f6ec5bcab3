"""Write and read result files. Writes are atomic, and text is escaped so that no spreadsheet runs it as a formula."""

import csv
import io
import json
import math
import os
import re
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mcsx.components.options import plain
from mcsx.errors import LaterFormatError, McsxError

# The contents of files, by their paths relative to a result's folder.
Files = dict[str, str | bytes]

# The files that hold a run's curves by round, its curves along other axes, and the curves that a comparison draws.
BY_ROUND, PROFILES, ALL_CURVES = "curves.csv", "profiles.csv", "comparison_curves.csv"
# A spreadsheet runs a cell that starts with one of these; the apostrophe is here so that the guard can be undone.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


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


def check_inputs_are_kept(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to write over a file that was read."""
    written = {path.resolve() for path in outputs}
    for path in inputs:
        if path.resolve() in written:
            raise McsxError(f"The output would overwrite its input '{path}'. Choose another --out (in Python, out=).")


def write_atomically(path: Path, content: str | bytes) -> None:
    write_all(path.parent, {path.name: content})


def write_all(folder: Path, contents: Mapping[str, str | bytes], marker: str | None = None) -> None:
    """Write several files, replacing no existing file until all the new ones are on disk.

    The file named `marker` is removed first and written last, so a folder that has it is always complete.
    """
    drafts: dict[Path, Path] = {}
    try:
        for name in sorted(contents, key=lambda name: name == marker):
            path, content = folder / name, contents[name]
            make_folder(path.parent)
            drafts[path] = path.with_name(f".{uuid.uuid4().hex}.draft")
            drafts[path].write_bytes(content.encode() if isinstance(content, str) else content)
        if marker:
            (folder / marker).unlink(missing_ok=True)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise McsxError(
            f"'{path}' cannot be written ({error.strerror}). Free some disk space, or choose another folder."
        ) from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


@contextmanager
def locked_folder(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Lock a folder against other mcsx commands, if the operating system can lock folders.

    Without `wait`, yield False at once if another command holds the lock.
    """
    with ExitStack() as stack:
        has_lock = True
        try:
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except (ImportError, OSError) as error:
            has_lock = not isinstance(error, BlockingIOError)
        yield has_lock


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
    except (ValueError, KeyError, TypeError):
        raise McsxError(f"'{path}' is not {what}, or is damaged.") from None
    if version > newest_format:
        raise LaterFormatError(f"'{path}' has format {version}, from a later release of mcsx. Upgrade mcsx to read it.")
    return content


def _guarded(cell: Any) -> Any:
    cell = _finite(cell if type(cell) in (str, float, int) else plain(cell))
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def unguarded(cell: Any) -> Any:
    return cell.removeprefix("'") if isinstance(cell, str) else cell


def csv_text(rows: Iterable[Iterable[Any]], typed: bool = False) -> str:
    """Format rows as CSV. With `typed`, quote all text, so that the text "1" is not read back as a number."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC if typed else csv.QUOTE_MINIMAL)
    writer.writerows([_guarded(cell) for cell in row] for row in rows)
    return buffer.getvalue()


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
        columns = [*map(unguarded, next(reader, []))]
        rows = [[*map(unguarded, row)] for row in reader if starting is None or unguarded(row[0]) in starting]
    return [{name: None if cell == "" else cell for name, cell in zip(columns, row, strict=True)} for row in rows]
