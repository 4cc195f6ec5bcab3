"""Replace the result in a folder, so that the folder never passes off a mix of two results as one."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from mcsx.results.files import (
    DRAFT_NAME,
    RECOMMENDATION,
    REPORT,
    SUMMARY,
    Files,
    as_bytes,
    check_inputs_are_kept,
    drafted,
    is_same_file,
    make_folder,
    replace_with_draft,
)

# People and programs open a result through these files. They are removed first and written last, in this order.
_ENTRY_FILES = (REPORT, RECOMMENDATION, SUMMARY)
# The folders that this thread has locked.
_LOCKED: ContextVar[tuple[Path, ...]] = ContextVar("mcsx_locked_folders", default=())


@contextmanager
def locked_folder(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Lock a folder against other mcsx commands, if the operating system can lock folders.

    Without `wait`, yield False at once if the folder is locked. A thread never waits for its own lock.
    """
    if folder.resolve() in _LOCKED.get():
        yield wait
        return
    with ExitStack() as stack:
        has_lock = True
        try:
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            stack.callback(_LOCKED.reset, _LOCKED.set((*_LOCKED.get(), folder.resolve())))
        except (ImportError, OSError) as error:
            has_lock = not isinstance(error, BlockingIOError)
        yield has_lock


def write_result(
    folder: Path, kind: str, files: Files, inputs: Collection[Path] = (), check: Callable[[Path], None] | None = None
) -> None:
    """Write a result's files to `folder`, and remove what is left of an earlier result of the same `kind`.

    No existing file is touched until all the new ones are on disk. At that moment `check(folder)` may still refuse, by
    raising an error. The files in `inputs` are never replaced or removed.
    """
    check_inputs_are_kept((folder / name for name in files), inputs)
    make_folder(folder)
    record = folder / f".mcsx-{kind}-files"
    entries = [name for name in _ENTRY_FILES if name in files]
    names = [*(name for name in files if name not in entries), *entries]
    contents = {folder / name: as_bytes(files[name]) for name in names}
    hashes = {name: _hash(contents[folder / name]) for name in names}
    with locked_folder(folder):
        # Only a process that was killed can have left drafts in a folder that is now locked.
        for path in {path.parent for path in contents}:
            _remove_drafts(path)
        with drafted({record: json.dumps(hashes), **contents}) as drafts:
            stale = [path for path in _unchanged_files(record, except_for=files) if not _is_among(path, inputs)]
            obsolete = [*(folder / name for name in reversed(entries)), *stale]
            if check:
                check(folder)
            try:
                _switch(obsolete, drafts)
            except KeyboardInterrupt:
                # Stopping halfway would lose both results, and finishing takes only a moment.
                _switch(obsolete, drafts)
                raise
        for subfolder in {path.parent for path in stale} - {folder}:
            with suppress(OSError):  # The subfolder is not empty.
                subfolder.rmdir()


def _switch(obsolete: list[Path], drafts: dict[Path, Path]) -> None:
    """Remove the obsolete files, and rename the drafts. A second call continues where an interrupted one stopped."""
    while obsolete:
        obsolete[0].unlink(missing_ok=True)
        del obsolete[0]
    for path, draft in drafts.items():
        if draft.exists():
            replace_with_draft(path, draft)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_among(path: Path, others: Collection[Path]) -> bool:
    return any(is_same_file(path, other) for other in others)


def _remove_drafts(folder: Path) -> None:
    for path in folder.glob(".*.draft"):
        if re.fullmatch(DRAFT_NAME, path.name):
            path.unlink(missing_ok=True)


def _unchanged_files(record: Path, except_for: Collection[str]) -> list[Path]:
    """List the files in `record`, the hashes of an earlier result's files, that are still as mcsx wrote them."""
    try:
        hashes = dict(json.loads(record.read_bytes()))
    except (OSError, ValueError, TypeError):
        return []
    unchanged = []
    for name in hashes.keys() - set(except_for):
        path = record.parent / name
        with suppress(OSError):
            is_inside = path.resolve().is_relative_to(record.parent.resolve())
            if is_inside and _hash(path.read_bytes()) == hashes[name]:
                unchanged.append(path)
    return unchanged
