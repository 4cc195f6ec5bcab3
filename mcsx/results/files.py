"""Writing files: whole or not at all, and with users' text kept as text."""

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
    """Where a result's table is stored, beside its page."""
    return "tables/" + re.sub(r"[^\w-]", "_", name) + ".csv"


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise McsxError(f"The folder '{folder}' cannot be made ({error.strerror}). Choose another.") from None
    if not os.access(folder, os.W_OK):
        raise McsxError(f"The folder '{folder}' is read-only. Choose another.")


def check_inputs_are_kept(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to write over a file that was read."""
    written = {path.resolve() for path in outputs}
    for path in inputs:
        if path.resolve() in written:
            raise McsxError(f"The output would overwrite its input '{path}'. Choose another --out (in Python, out=).")


def write_atomically(path: Path, content: str | bytes) -> None:
    write_all(path.parent, {path.name: content})


def write_all(folder: Path, contents: Mapping[str, str | bytes], seal: str | None = None) -> None:
    """Nothing is replaced until all is on disk. The file `seal` is absent while the others are exchanged."""
    drafts: dict[Path, Path] = {}
    try:
        for name in sorted(contents, key=lambda name: name == seal):
            path, content = folder / name, contents[name]
            make_folder(path.parent)
            drafts[path] = path.with_name(f".{uuid.uuid4().hex}.draft")
            drafts[path].write_bytes(content.encode() if isinstance(content, str) else content)
        if seal:
            (folder / seal).unlink(missing_ok=True)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise McsxError(f"'{path}' cannot be written ({error.strerror}). Make room, or choose another place.") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


@contextmanager
def holding(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Keep other commands out of a folder, where the system can lock one. Yields False if it is taken."""
    with ExitStack() as stack:
        is_ours = True
        try:
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except (ImportError, OSError) as error:
            is_ours = not isinstance(error, BlockingIOError)
        yield is_ours


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_text(value: Any) -> str:
    """Strict JSON, with null for what is undefined."""
    return json.dumps(_finite(plain(value)), indent=1, ensure_ascii=False, default=str) + "\n"


def read_json(path: Path, what: str, newest_format: int) -> dict[str, Any]:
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
    """With `typed`, every text is quoted, so that reading back tells it from a number."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC if typed else csv.QUOTE_MINIMAL)
    writer.writerows([_guarded(cell) for cell in row] for row in rows)
    return buffer.getvalue()


def records_text(
    records: list[Mapping[str, Any]] | list[dict[str, Any]], typed: bool = False, columns: Collection[str] = ()
) -> str:
    """`columns` come first, and are written even where there are no records."""
    columns = list(dict.fromkeys([*columns, *(key for record in records for key in record)]))
    return csv_text([columns, *([record.get(key) for key in columns] for record in records)], typed)


def read_records(path: Path, typed: bool = False, starting: Collection[str] | None = None) -> list[dict[str, Any]]:
    """With `starting`, only the rows whose first cell is among those."""
    firsts = None if starting is None else {_guarded(cell) for cell in starting}
    with path.open(encoding="utf-8", newline="") as file:
        lines = enumerate(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC if typed else 0))
        rows = [[*map(unguarded, row)] for place, row in lines if firsts is None or not place or row[0] in firsts]
    return [{key: None if cell == "" else cell for key, cell in zip(rows[0], row, strict=True)} for row in rows[1:]]
