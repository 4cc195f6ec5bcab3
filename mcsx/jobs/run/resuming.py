"""Tell whether a sweep's job has finished already, with the same options, data and code."""

import json
from contextlib import suppress
from pathlib import Path

from mcsx.errors import McsxError
from mcsx.results import provenance
from mcsx.results.files import write_atomically
from mcsx.results.result import Result

_RECORD = ".resume.json"


def remember(out: Path, key: str, result: Result, own_code_only: bool) -> None:
    """Before the result is saved: the record counts only beside a summary with its id."""
    if behind := provenance.loaded(own_code_only):
        write_atomically(out / _RECORD, json.dumps({"key": key, "id": result.id, "sources": behind}))


def finished(out: Path, key: str) -> Result | None:
    with suppress(OSError, ValueError, KeyError, McsxError):
        record, result = json.loads((out / _RECORD).read_bytes()), Result.load(out)
        is_whole = all((out / file).is_file() for file in result.files)
        if (
            (record["key"], record["id"]) == (key, result.id)
            and is_whole
            and provenance.are_unchanged(record["sources"])
        ):
            return result
    return None
