"""Tell whether a sweep's job has finished already, with the same options, data and code."""

import json
from contextlib import suppress
from pathlib import Path

from mcsx.errors import McsxError
from mcsx.files import sources
from mcsx.files.results import Result
from mcsx.files.writing import write_atomically

_RECORD = ".resume.json"


def remember(out: Path, key: str, result: Result, own_code_only: bool) -> None:
    """Before the result is saved: the record counts only beside a summary with its id."""
    if behind := sources.loaded(own_code_only):
        write_atomically(out / _RECORD, json.dumps({"key": key, "id": result.id, "sources": behind}))


def finished(out: Path, key: str) -> Result | None:
    with suppress(OSError, ValueError, KeyError, McsxError):
        record, result = json.loads((out / _RECORD).read_bytes()), Result.load(out)
        is_whole = all((out / file).is_file() for file in result.files)
        if (record["key"], record["id"]) == (key, result.id) and is_whole and sources.are_unchanged(record["sources"]):
            return result
    return None
