"""Fingerprints of data and code, and the versions behind a result."""

import functools
import hashlib
import json
import os
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Component
from mcsx.components.registry import registry
from mcsx.predictions import Predictions

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "hydra-core", "mlflow")


def fingerprint(*parts: Any) -> str:
    """Of arrays, bytes and anything that JSON can hold."""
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
    return {
        "rows": p.n_rows,
        "members": p.n_members,
        "classes": p.n_classes,
        "fingerprint": fingerprint(p.codes.T, p.truth, p.classes, p.names, p.weights, p.probabilities, p.groups),
    }


@functools.cache
def _package_source(package: str) -> str:
    """A package's Python files; for a lone module, those beside it, which it may import."""
    module = sys.modules[package]
    if hasattr(module, "__path__"):
        files = [file for folder in module.__path__ for file in Path(folder).rglob("*.py")]
    else:
        files = list(Path(module.__file__).parent.glob("*.py")) if getattr(module, "__file__", None) else []  # type: ignore[arg-type]
    return fingerprint(*(file.read_bytes() for file in sorted(files)))


@functools.cache
def _installed() -> list[str]:
    """Every distribution with its version, from folder names: any library may lie behind a learner."""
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
    packages = _packages(components)
    # Another path may lead to another helper of the same name.
    path = os.environ.get("PYTHONPATH") if len(packages) > 1 else None
    return fingerprint(
        platform.python_version(), _installed(), path, [_package_source(name) for name in sorted(packages)]
    )


def versions() -> dict[str, str]:
    """Of Python, the main libraries, and every package that registers a component."""
    plugins = {entry.package: entry.version for entry in registry().all_entries()}
    return {**plugins, "python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}
