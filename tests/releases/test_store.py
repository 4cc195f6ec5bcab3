"""An MLflow store that a release logged to can be read and added to in another folder."""

import json
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest
from releases.record import SMALL, STORE

import mcsx

MOVED = "moved/mlflow.db"


@pytest.fixture(autouse=True)
def moved_store(isolated):
    with tarfile.open(STORE) as archive:
        archive.extractall("moved", filter="data")


def test_a_released_store_is_compared():
    table = mcsx.compare(uri=MOVED).to_frame()
    assert table.method.tolist() == ["adaboost(size=3)/stump/vote"]
    assert table["mean"].tolist() == pytest.approx([29 / 178])


def test_a_released_store_takes_a_new_run(cli):
    summary = json.loads(next(Path("moved").rglob("summary.json")).read_text())
    if summary["versions"]["mlflow"] != version("mlflow"):
        # mcsx leaves it to the user to bring a store up to a later MLflow.
        subprocess.run([sys.executable, "-m", "mlflow", "db", "upgrade", f"sqlite:///{MOVED}"], check=True)
    cli(*SMALL, "ensemble.size=3", "combiner=sum", "metrics=error", f"tracking.uri={MOVED}", "out=new")
    with closing(sqlite3.connect(MOVED)) as connection:
        assert connection.execute("select status from runs").fetchall() == [("FINISHED",)] * 3
    assert len(list(Path("moved/mlartifacts").rglob("summary.json"))) == 3
    methods = sorted(mcsx.compare(uri=MOVED).to_frame().method)
    assert methods == ["adaboost(size=3)/stump/sum", "adaboost(size=3)/stump/vote"]
