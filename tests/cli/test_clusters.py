"""Real processes, started together and killed."""

import os
import signal
from pathlib import Path

import psutil
import pytest
from support import SMALL, UNTRACKED, finish, query, start, statuses, wait_for

from mcsx.tracking.server import free_port, serving
from mcsx.tracking.store import Store

SWEEP = ("-m", *SMALL, "ensemble=adaboost,bagging")


def curves(out):
    return {path.parent.name: path.read_text() for path in Path(out).glob("*/curves.csv")}


@pytest.fixture
def serial(cli, undrawn):
    def call(*overrides):
        cli(*SWEEP, *overrides, UNTRACKED, "cache.enabled=false", "out=serial")
        return curves("serial")

    return call


def test_eight_jobs_start_at_once_on_a_store_that_does_not_exist():
    for process in [start(*SMALL, f"seed={seed}") for seed in range(8)]:
        assert "Warning" not in finish(process)
    assert statuses() == {"FINISHED": 8} and len(query("select * from metrics where key = 'test/error'")) == 8 * 6


def test_after_sigkill_at_any_stage_the_next_command_resumes(serial):
    def entries():
        return {path: path.stat().st_ino for path in Path("cache").rglob("*.entry")}

    long = "protocol.repeats=30"
    moments = [
        lambda: list(Path().glob("mlflow.db.creating-*/store.db")),
        lambda: len(entries()) > 10,
        lambda: list(Path("out").glob("*/summary.json")),
    ]
    for moment in moments:
        process = start(*SWEEP, long, "out=out")
        wait_for(moment, process)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    before = entries()
    assert "Warning" not in finish(start(*SWEEP, long, "out=out"))
    assert before.items() <= entries().items()
    assert curves("out") == serial(long)
    assert statuses()["FINISHED"] >= 2 and not statuses()["RUNNING"] and not list(Path().glob("*creating*"))


@pytest.mark.parametrize("launcher", [("joblib", "n_jobs=2"), ("submitit_local", "timeout_min=10")])
def test_launchers_change_no_number(serial, launcher):
    finish(start(*SWEEP, f"hydra/launcher={launcher[0]}", f"hydra.launcher.{launcher[1]}", "out=out"))
    assert curves("out") == serial() and statuses() == {"FINISHED": 2}


def test_a_dask_sweep_logs_to_a_server_and_survives_a_killed_worker(serial, cli):
    store, port, more = Store("server/runs.db"), free_port(0), ("combiner=vote,sum", "protocol.repeats=20")
    with store.opened():
        pass
    with serving(store, port):
        uri = f"http://127.0.0.1:{port}"
        process = start(
            *SWEEP, *more, "hydra/launcher=dask", "hydra.launcher.n_workers=2", f"tracking.uri={uri}", "out=out"
        )
        ((pid,), *_) = wait_for(lambda: query("select value from tags where key = 'mcsx.pid'", store.file), process)
        (worker,) = [child for child in psutil.Process(process.pid).children(recursive=True) if child.pid == int(pid)]
        worker.kill()
        finish(process)
        cli("compare", "--uri", uri, "--out", "compared")
    assert statuses(store.file) == {"FINISHED": 4, "KILLED": 1}
    assert curves("out") == serial(*more)
    assert Path("compared/comparison.csv").read_text() == Path("serial/comparison.csv").read_text()


def test_a_scheduler_that_does_not_answer_gets_a_message(cli):
    address = f"hydra.launcher.address=tcp://127.0.0.1:{free_port(0)}"
    assert "No Dask scheduler" in cli(*SWEEP, "hydra/launcher=dask", address, "hydra.launcher.timeout=1", status=2).err


def test_a_sweep_runs_on_a_scheduler_given_by_address(serial, cli):
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster:
        cli(*SWEEP, UNTRACKED, "hydra/launcher=dask", f"hydra.launcher.address={cluster.scheduler_address}", "out=out")
    assert curves("out") == serial()
