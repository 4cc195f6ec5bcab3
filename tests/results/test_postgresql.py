"""Log to a real PostgreSQL server, which these tests start in a temporary folder."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from urllib.parse import urlparse

import pytest
from support import SMALL, finish, start

import mcsx
from mcsx.results.mlflow import runs
from mcsx.results.mlflow.store import Store
from mcsx.results.mlflow.ui import free_port

psycopg = pytest.importorskip("psycopg")
pytestmark = pytest.mark.slow


def query(uri, sql):
    with psycopg.connect(uri.replace("+psycopg", ""), autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="module")
def server():
    # Debian keeps the server's programs off PATH.
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("PostgreSQL is not installed")
    # PostgreSQL refuses to run as root, and no other user can enter pytest's temporary folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [Path(initdb).with_name(program), "--pgdata", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True)

        port = free_port(0)
        options = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        password = uuid.uuid4().hex
        Path(folder, "password").write_text(password)
        call("initdb", "--username=mcsx", "--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--no-sync")
        call("pg_ctl", "start", "--log", "log", "--options", options)
        try:
            yield f"postgresql+psycopg://mcsx:{password}@127.0.0.1:{port}"
        finally:
            call("pg_ctl", "stop", "--mode", "immediate")


@pytest.fixture
def uri(server):
    """The URI of an empty database."""
    name = f"test_{uuid.uuid4().hex}"
    query(f"{server}/postgres", f"create database {name}")
    return f"{server}/{name}"


def test_jobs_that_start_at_once_on_an_empty_database_are_all_logged(uri, cli):
    combiners = ["vote", "sum", "product"]
    for combiner in combiners:
        cli(*SMALL, f"combiner={combiner}", "tracking.enabled=false", f"out={combiner}")
    # Logging saved results brings the processes to the database at nearly the same moment.
    processes = [start("log", combiner, "--uri", uri) for combiner in combiners]
    for process in processes:
        finish(process)
    assert query(uri, "select status from runs") == [("FINISHED",)] * 3
    assert len(mcsx.compare(uri=uri).methods) == 3


def test_files_go_to_the_experiments_location_or_else_below_the_first_jobs_folder(uri, cli, tmp_path):
    cli(*SMALL, f"tracking.uri={uri}")
    assert len(list(Path("mlruns").rglob("summary.json"))) == 1
    with Store(uri).opened() as client:
        client.create_experiment("team", str(tmp_path / "shared"))
    cli(*SMALL, f"tracking.uri={uri}", "tracking.experiment=team")
    assert len(list(Path("shared").rglob("summary.json"))) == 1


def test_an_older_database_is_left_untouched_until_it_is_upgraded(uri, cli):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    cli(*SMALL, f"tracking.uri={uri}")
    command.downgrade(_get_alembic_config(uri), "-1")
    revision = query(uri, "select * from alembic_version")
    said = cli(*SMALL, "combiner=sum", f"tracking.uri={uri}", "out=out").err
    assert "mlflow db upgrade" in said
    assert urlparse(uri).password not in said
    assert query(uri, "select * from alembic_version") == revision

    command.upgrade(_get_alembic_config(uri), "heads")
    cli("log", "out", "--uri", uri)
    assert query(uri, "select status from runs") == [("FINISHED",)] * 2


def test_a_run_that_finishes_while_another_job_looks_for_dead_ones_stays_finished(uri, monkeypatch):
    store = Store(uri)
    first = runs.begin(store, "mcsx", "first", "title", {})

    def finish_and_exit(pid):
        with store.opened() as client:
            client.set_terminated(first)
        return False

    monkeypatch.setattr(runs, "_is_alive", finish_and_exit)
    runs.begin(store, "mcsx", "second", "title", {})
    assert query(uri, f"select status from runs where run_uuid = '{first}'") == [("FINISHED",)]


def test_a_missing_driver_is_named_with_its_fix(uri, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "pip install 'psycopg[binary]'" in cli(*SMALL, f"tracking.uri={uri}").err
