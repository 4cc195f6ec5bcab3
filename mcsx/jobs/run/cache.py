"""A disk cache of the members' predictions, so that no member is fitted twice."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.format import read_array, write_array

from mcsx.errors import McsxError, warn
from mcsx.results import provenance
from mcsx.results.files import DRAFT_NAME, make_folder, write_atomically

Arrays = dict[str, np.ndarray]
# The names of the cache's files. The folder may hold other files too, and the cache never touches those.
_CACHE_FILE_NAME = re.compile(rf"[0-9a-f]{{32}}\.entry|{DRAFT_NAME}")
_DIGEST_BYTES = 32


def default_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("mcsx") / "predictions"


@dataclass(frozen=True)
class Cache:
    """A folder of cached arrays, with a size limit. If `folder` is None, nothing is cached.

    Each entry is a file that holds a SHA-256 digest and then a Zstandard stream: the arrays' names, then the arrays.
    """

    folder: Path | None
    limit_bytes: float = 0
    # True if only mcsx's code computes the entries. Other modules then need not be checked for edits.
    own_code_only: bool = False

    def fetch(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """Return the arrays for `key`, computing them if the entry is missing, damaged or made by different code.

        If several jobs ask for the same entry, the first job computes it and the others wait.
        """
        from filelock import FileLock

        if self.folder is None:
            return compute()
        path = self.folder / f"{key}.entry"
        with ExitStack() as stack:
            try:
                make_folder(self.folder / "locks")
                stack.enter_context(FileLock(self.folder / "locks" / key[:3]))
            except (McsxError, OSError):
                warn(f"The cache at '{self.folder}' cannot be used. Set cache.dir, or set cache.enabled=false.")
                return compute()
            if (arrays := self._read(path)) is not None:
                sources = json.loads(arrays.pop("sources").item())
                if provenance.are_unchanged(sources) and provenance.loaded(self.own_code_only) is not None:
                    provenance.inherit(sources)
                    return arrays
            arrays = compute()
            # List the source files after computing, because fitting may import more modules.
            if sources := provenance.loaded(self.own_code_only):
                self._write(path, {**arrays, "sources": np.array(json.dumps(sources).encode())})
            return arrays

    def _read(self, path: Path) -> Arrays | None:
        import pyarrow

        try:
            content = memoryview(path.read_bytes())
            path.touch()
        except OSError:
            return None
        if hashlib.sha256(content[_DIGEST_BYTES:]).digest() != content[:_DIGEST_BYTES]:
            return None
        stream = pyarrow.input_stream(content[_DIGEST_BYTES:], compression="zstd")
        return {name: read_array(stream) for name in read_array(stream).tolist()}

    def _write(self, path: Path, arrays: Arrays) -> None:
        import pyarrow

        sink = pyarrow.BufferOutputStream()
        with pyarrow.CompressedOutputStream(sink, "zstd") as stream:
            for array in (np.array(list(arrays)), *arrays.values()):
                write_array(stream, array, allow_pickle=False)
        body = sink.getvalue().to_pybytes()
        if len(body) > self.limit_bytes:
            warn("A trial's predictions exceed the cache's size limit, so they are not cached. Raise cache.max_gb.")
            return
        self.shrink(self.limit_bytes - len(body) - _DIGEST_BYTES)
        try:
            write_atomically(path, hashlib.sha256(body).digest() + body)
        except McsxError:
            warn(f"The cache at '{self.folder}' cannot be written. Free some disk space, or set cache.dir.")

    def entries(self) -> Iterator[tuple[float, int, Path]]:
        """Yield the time of last use, the size in bytes and the path of each cache file."""
        if self.folder is None or not self.folder.is_dir():
            return
        for path in self.folder.iterdir():
            if _CACHE_FILE_NAME.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    yield status.st_mtime, status.st_size, path

    def shrink(self, to_bytes: float) -> None:
        """Remove the least recently used entries until the cache takes at most `to_bytes`."""
        total = 0
        for _, size, path in sorted(self.entries(), reverse=True):
            total += size
            if total > to_bytes:
                path.unlink(missing_ok=True)
