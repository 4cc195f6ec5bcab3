"""Fingerprint data and code, and record the versions and source files behind a result."""

import functools
import hashlib
import json
import os
import platform
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Component
from mcsx.components.registry import STARTED_AT, registry
from mcsx.predictions import Predictions

_RECORDED_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "hydra-core", "mlflow")


def fingerprint(*parts: Any) -> str:
    """Return a hash of arrays, bytes and values that JSON can hold."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            digest.update(f"{part.dtype}{part.shape}".encode())
            part = np.ascontiguousarray(part).data
        elif not isinstance(part, bytes):
            part = json.dumps(part.tolist() if isinstance(part, np.ndarray) else part, default=str).encode()
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()[:32]


def describe_pool(p: Predictions) -> dict[str, Any]:
    """Return the shape and the fingerprint of some predictions, for `Result.data`."""
    return {
        "rows": p.n_rows,
        "members": p.n_members,
        "classes": 0 if p.open else p.n_classes,
        "fingerprint": fingerprint(p.codes.T, p.truth, p.classes, p.names, p.weights, p.probabilities, p.groups),
    }


@functools.cache
def _package_source(package: str) -> str:
    """Hash a package's Python files.

    If `package` is a single module, hash every Python file in its folder, because the module may import them.
    """
    module = sys.modules[package]
    if hasattr(module, "__path__"):
        files = [file for folder in module.__path__ for file in Path(folder).rglob("*.py")]
    else:
        files = list(Path(module.__file__).parent.glob("*.py")) if getattr(module, "__file__", None) else []  # type: ignore[arg-type]
    return fingerprint(*(file.read_bytes() for file in sorted(files)))


@functools.cache
def _installed() -> list[str]:
    """List every installed distribution with its version, since a learner may use any library.

    The names are read from the .dist-info folders.
    """
    names: set[str] = set()
    for folder in sys.path:
        with suppress(OSError):
            names.update(path.name for path in Path(folder).glob("*.dist-info"))
    return sorted(names)


def _packages(components: Iterable[Component]) -> set[str]:
    return {"mcsx"} | {module.partition(".")[0] for component in components for module in component.code_modules()}


def are_built_in(components: Iterable[Component]) -> bool:
    return _packages(components) == {"mcsx"}


def code_version(components: Iterable[Component]) -> str:
    """Return a hash of the code behind some components: Python, the installed libraries and the components' source."""
    packages = _packages(components)
    # With a different PYTHONPATH, a plugin may import a different helper module of the same name.
    path = os.environ.get("PYTHONPATH") if len(packages) > 1 else None
    return fingerprint(
        platform.python_version(), _installed(), path, [_package_source(name) for name in sorted(packages)]
    )


def versions() -> dict[str, str]:
    """Return the versions of Python, the main libraries, and every package that registers a component."""
    plugins = {entry.package: entry.version for entry in registry().all_entries()}
    return {**plugins, "python": platform.python_version(), **{name: version(name) for name in _RECORDED_LIBRARIES}}


# The time of each source file's last change, in nanoseconds, by path.
Sources = dict[str, int]
# These libraries' files are not watched: there are too many, and their versions are already in every cache key.
_UNWATCHED_LIBRARIES = {
    *("numpy", "scipy", "pandas", "sklearn", "numba", "llvmlite", "pyarrow", "matplotlib", "joblib", "pydantic"),
    *("mlflow", "sqlalchemy", "alembic", "google", "opentelemetry", "hydra", "omegaconf", "dask", "distributed"),
}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_INSTALL_FOLDERS = ("site-packages", "dist-packages")
# The source files behind results that this process took from a worker or from the cache.
_inherited: Sources = {}


def _changed_at(file: str) -> int:
    try:
        status = os.stat(file)
    except OSError:
        return -1
    return max(status.st_mtime_ns, status.st_ctime_ns)


def _module_files(own_only: bool) -> Iterator[str]:
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        package = name.partition(".")[0]
        is_watched = package == "mcsx" if own_only else package not in _UNWATCHED_LIBRARIES
        if isinstance(file, str) and is_watched:
            is_standard = file.startswith(_STANDARD_LIBRARY) and not any(part in file for part in _INSTALL_FOLDERS)
            if not is_standard and name not in ("__main__", "__mp_main__"):
                yield os.path.abspath(file)


def loaded(own_only: bool) -> Sources | None:
    """Return when each loaded source file last changed; with `own_only`, only mcsx's own files.

    Return None if one of them changed after mcsx was imported. The process may then be running an older version of
    that file, so its results must not be stored as those of the version on disk.
    """
    found = {file: _changed_at(file) for file in _module_files(own_only)}
    if any(changed >= STARTED_AT for changed in found.values()):
        return None
    return found if own_only else _inherited | found


def inherit(sources: Mapping[str, int]) -> None:
    """Remember which Python files computed a result that came from a worker process or from the cache.

    This process may not have imported those files itself. `sources` maps each file to its modification time.
    """
    _inherited.update(sources)


def are_unchanged(sources: Mapping[str, int]) -> bool:
    """Return whether each source file still has the recorded time of its last change."""
    return all(_changed_at(file) == changed for file, changed in sources.items())
