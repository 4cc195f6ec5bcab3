"""The source files that this process has run, and whether they are still as they were."""

import os
import sys
import sysconfig
from collections.abc import Mapping

from mcsx.components.registry import IMPORTED_AT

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


def loaded() -> Sources:
    files = set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and name.partition(".")[0] not in _LIBRARIES:
            is_standard = file.startswith(_STANDARD) and not any(part in file for part in _INSTALLED)
            files |= set() if is_standard else {os.path.abspath(file)}
    return {file: _changed_at(file) for file in files} | _inherited


def inherit(sources: Mapping[str, int]) -> None:
    _inherited.update(sources)


def are_unchanged(sources: Mapping[str, int]) -> bool:
    return all(_changed_at(file) == changed for file, changed in sources.items())


def are_what_runs(sources: Mapping[str, int]) -> bool:
    """A file edited since this process began may hold other code than the process runs."""
    return all(changed < IMPORTED_AT for changed in sources.values()) and are_unchanged(sources)
