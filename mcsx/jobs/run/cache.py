"""Members' predictions kept on disk, so that nothing is fitted twice."""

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
from mcsx.results.files import make_folder, write_atomically

Arrays = dict[str, np.ndarray]
# The folder may be shared with other files, which are never touched.
_OURS = re.compile(r"[0-9a-f]{32}\.entry|\.[0-9a-f]{32}\.draft")
_DIGEST = 32


def default_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("mcsx") / "predictions"


@dataclass(frozen=True)
class Cache:
    """An entry is a SHA-256 digest, then a Zstandard stream of arrays, names first. `folder` None turns it off."""

    folder: Path | None
    limit_bytes: float = 0
    # Whether mcsx's code alone computes the entries, so that no other module need be watched.
    own_code_only: bool = False

    def fetch(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """The entry, computed if absent, damaged or made by other code. Jobs that want one entry wait for the first."""
        from filelock import FileLock

        if self.folder is None:
            return compute()
        path = self.folder / f"{key}.entry"
        with ExitStack() as stack:
            try:
                make_folder(self.folder / "locks")
                stack.enter_context(FileLock(self.folder / "locks" / key[:3]))
            except (McsxError, OSError):
                warn(f"The cache at '{self.folder}' cannot be used. Set cache.dir, or cache.enabled=false.")
                return compute()
            if (arrays := self._read(path)) is not None:
                behind = json.loads(arrays.pop("sources").item())
                if provenance.are_unchanged(behind) and provenance.loaded(self.own_code_only) is not None:
                    provenance.inherit(behind)
                    return arrays
            arrays = compute()
            # Only now is it known which modules the fit imported.
            if behind := provenance.loaded(self.own_code_only):
                self._write(path, {**arrays, "sources": np.array(json.dumps(behind).encode())})
            return arrays

    def _read(self, path: Path) -> Arrays | None:
        import pyarrow

        try:
            content = memoryview(path.read_bytes())
            path.touch()
        except OSError:
            return None
        if hashlib.sha256(content[_DIGEST:]).digest() != content[:_DIGEST]:
            return None
        stream = pyarrow.input_stream(content[_DIGEST:], compression="zstd")
        return {name: read_array(stream) for name in read_array(stream).tolist()}

    def _write(self, path: Path, arrays: Arrays) -> None:
        import pyarrow

        sink = pyarrow.BufferOutputStream()
        with pyarrow.CompressedOutputStream(sink, "zstd") as stream:
            for array in (np.array(list(arrays)), *arrays.values()):
                write_array(stream, array, allow_pickle=False)
        body = sink.getvalue().to_pybytes()
        if len(body) > self.limit_bytes:
            warn("A trial's predictions are larger than the whole cache, so they are not kept. Raise cache.max_gb.")
            return
        self.shrink(self.limit_bytes - len(body) - _DIGEST)
        try:
            write_atomically(path, hashlib.sha256(body).digest() + body)
        except McsxError:
            warn(f"The cache at '{self.folder}' cannot be written. Make room, or set cache.dir.")

    def entries(self) -> Iterator[tuple[float, int, Path]]:
        """Each file's time of last use, size and path."""
        for path in self.folder.iterdir() if self.folder and self.folder.is_dir() else ():
            if _OURS.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    yield status.st_mtime, status.st_size, path

    def shrink(self, to_bytes: float) -> None:
        """Remove the entries least recently used."""
        total = 0
        for _, size, path in sorted(self.entries(), reverse=True):
            total += size
            if total > to_bytes:
                path.unlink(missing_ok=True)
