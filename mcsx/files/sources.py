"""The source files that this process has run, and whether they are still as they were."""

import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping

from mcsx.components.imports import imported_at

# For each file, when it last changed.
Sources = dict[str, int]
# Their versions are part of every key, and their files are many.
_LIBRARIES = {
    *("numpy", "scipy", "pandas", "sklearn", "numba", "llvmlite", "pyarrow", "matplotlib", "joblib", "pydantic"),
    *("mlflow", "sqlalchemy", "alembic", "google", "opentelemetry", "hydra", "omegaconf", "dask", "distributed"),
}
_STANDARD, _INSTALLED = sysconfig.get_path("stdlib"), ("site-packages", "dist-packages")
# What lies behind results that this process took over from another.
_inherited: Sources = {}


def _changed_at(file: str) -> int:
    try:
        status = os.stat(file)
    except OSError:
        return -1
    return max(status.st_mtime_ns, status.st_ctime_ns)


def _modules(own_only: bool) -> Iterator[tuple[str, str]]:
    for name, module in list(sys.modules.items()):
        file, package = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
        if isinstance(file, str) and (package == "mcsx" if own_only else package not in _LIBRARIES):
            is_standard = file.startswith(_STANDARD) and not any(part in file for part in _INSTALLED)
            if not is_standard and name not in ("__main__", "__mp_main__"):
                yield name, os.path.abspath(file)


def loaded(own_only: bool) -> Sources | None:
    """With `own_only`, mcsx's. None if a file was edited after its import, and so may hold other code than runs."""
    found = {} if own_only else dict(_inherited)
    for name, file in _modules(own_only):
        found[file] = _changed_at(file)
        if found[file] >= imported_at(name):
            return None
    return found


def inherit(sources: Mapping[str, int]) -> None:
    _inherited.update(sources)


def are_unchanged(sources: Mapping[str, int]) -> bool:
    return all(_changed_at(file) == changed for file, changed in sources.items())
