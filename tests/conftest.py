import logging
import os
import shutil
import sys
import time
from dataclasses import dataclass

import pytest

from mcsx.cli import main
from mcsx.components.registry import registry
from mcsx.results.mlflow.internals import create_database
from mcsx.results.mlflow.store import Store

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Every test has its own working folder and cache, and no tracking server but one that it starts."""
    monkeypatch.chdir(tmp_path)
    # The command line sets a hook of its own.
    monkeypatch.setattr("sys.unraisablehook", sys.unraisablehook)
    # As in a new process, a module that an earlier test wrote does not count as edited.
    monkeypatch.setattr("mcsx.results.provenance.STARTED_AT", time.time_ns())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache" / name)
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID", "MCSX_TRACEBACK"):
        monkeypatch.delenv(name, raising=False)
    yield
    # Optuna's handler would keep writing to this test's captured stream, which is now closed.
    logging.getLogger("optuna").handlers.clear()
    # `mlflow.set_experiment` has no public inverse.
    os.environ.pop("MLFLOW_EXPERIMENT_ID", None)
    if fluent := sys.modules.get("mlflow.tracking.fluent"):
        fluent._active_experiment_id = None


@pytest.fixture(autouse=True)
def stores_are_copies(tmp_path_factory, monkeypatch):
    """Copy each new MLflow store from one template, because creating a store takes seconds."""
    template = tmp_path_factory.getbasetemp() / "template.db"

    def copy_template(uri, artifact_root):
        if not template.exists():
            create_database(Store(template).uri, Store(template).artifact_root)
        shutil.copy(template, Store(uri).file)

    monkeypatch.setattr("mcsx.results.mlflow.internals.create_database", copy_template)


@dataclass
class Ended:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """The command line, in this process. It must succeed unless another status is expected."""

    def call(*arguments, status=0):
        capsys.readouterr()
        ended = Ended(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert ended.status == status, ended.err
        assert "Traceback" not in ended.err
        return ended

    return call


@pytest.fixture
def install():
    """Register classes, or hook functions by name, as a package would, for this test alone."""
    from support import plugin_of

    def add(*classes, package="throwaway", **hooks):
        registry().add(plugin_of(*classes, **hooks), package)

    yield add
    registry.cache_clear()
