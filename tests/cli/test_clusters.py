"""Tests that start real processes and workers, run them at the same time, and kill them."""

import os
import random
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import SMALL, UNTRACKED, finish, package_on_path, query, start, statuses, wait_for

from mcsx.results.mlflow.store import Store
from mcsx.results.mlflow.ui import free_port, serving

pytestmark = pytest.mark.slow

SWEEP = ("-m", *SMALL, "ensemble=adaboost,bagging")


def curves(out):
    return {path.parent.name: path.read_text() for path in Path(out).glob("*/curves.csv")}


@pytest.fixture
def serial(cli):
    """Return a function that runs the sweep in this process, and returns the curves to compare with."""

    def call(*overrides):
        cli(*SWEEP, *overrides, UNTRACKED, "cache.enabled=false", "out=serial")
        return curves("serial")

    return call


def test_eight_jobs_start_at_once_on_a_store_that_does_not_exist():
    for process in [start(*SMALL, f"seed={seed}") for seed in range(8)]:
        assert "Warning" not in finish(process)
    assert statuses() == {"FINISHED": 8}
    assert len(query("select * from metrics where key = 'test/error'")) == 8 * 6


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
    assert statuses()["FINISHED"] == 2
    assert not statuses()["RUNNING"]
    assert not list(Path().glob("*creating*"))


@pytest.mark.parametrize("launcher", [("joblib", "n_jobs=2"), ("submitit_local", "timeout_min=10")])
def test_launchers_change_no_number(serial, launcher):
    finish(start(*SWEEP, f"hydra/launcher={launcher[0]}", f"hydra.launcher.{launcher[1]}", "out=out"))
    assert curves("out") == serial()
    assert statuses() == {"FINISHED": 2}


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


@pytest.mark.parametrize("seed", range(int(os.environ.get("MCSX_KILLS", "2"))))
def test_a_sweep_killed_at_a_seeded_moment_ends_with_one_run_for_each_job(serial, seed):
    """Kill a sweep a random time after it reaches a chosen stage, so that the test suits a machine of any speed.

    Set MCSX_KILLS=30 to try more moments.
    """
    stages = ["outputs/*/.unfinished", "mlflow.db", "cache/**/*.entry", "outputs/*/0*/.resume.json"]
    stages += ["mlartifacts/**/summary.json", "outputs/*/1*/.resume.json"]
    rng, process = random.Random(seed), start(*SWEEP)
    stage = stages[(3 + 2 * seed + seed // 3) % len(stages)]
    wait_for(lambda: list(Path().glob(stage)), process)
    time.sleep(rng.uniform(0, 0.4))
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    # Resume only an unfinished sweep. If it ended before it was killed, the same command would start a new sweep.
    if list(Path().glob(stages[0])):
        finish(start(*SWEEP))
    (out,) = Path("outputs").iterdir()
    assert curves(out) == serial()
    assert statuses()["FINISHED"] == 2
    assert not statuses()["RUNNING"]


FAILING_PLUGIN = """
import os, signal, time
from dataclasses import dataclass
from pathlib import Path
import mcsx

@dataclass
class Fate(mcsx.Combiner):
    name = "fate"
    end: str = "none"

    def support(self, p):
        if self.end == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.end == "preempted" and not Path("once").exists():
            Path("once").touch()
            os.kill(os.getpid(), signal.SIGUSR2)
            time.sleep(60)
        if self.end == "stuck":
            Path(f"{os.getpid()}.pid").touch()
            time.sleep(300)
        return mcsx.toolkit.tally(p, p.weights)

@mcsx.hookimpl
def mcsx_combiners():
    return [Fate]
"""
JOBLIB, SUBMITIT = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2"), ("hydra/launcher=submitit_local",)


def start_with_failing_plugin(tmp_path, *arguments):
    plugin = package_on_path(tmp_path / "site", "mcsx-fate", FAILING_PLUGIN)
    return start(*SMALL, "combiner=fate", *arguments, "out=out", environment=plugin)


@pytest.mark.parametrize("launcher", [JOBLIB, SUBMITIT])
def test_a_job_that_is_killed_is_named_and_the_others_finish(tmp_path, launcher):
    output = finish(start_with_failing_plugin(tmp_path, "-m", "combiner.end=killed,none", *launcher), 1)
    assert "1 of 2 jobs failed" in output
    assert "end=killed" in output
    assert "was killed" in output
    assert "MCSX_TRACEBACK" not in output
    assert statuses()["FINISHED"] == 1
    assert not statuses()["RUNNING"]


def test_a_preempted_job_is_queued_again(tmp_path):
    finish(start_with_failing_plugin(tmp_path, "-m", "combiner.end=preempted", *SUBMITIT))
    assert statuses() == {"FINISHED": 1, "KILLED": 1}


@pytest.mark.parametrize("workers", [("-m", *JOBLIB), ("-m", *SUBMITIT), ("n_jobs=2",)])
def test_workers_end_with_their_command(tmp_path, workers):
    process = start_with_failing_plugin(tmp_path, "combiner.end=stuck", UNTRACKED, *workers)
    worker = psutil.Process(int(wait_for(lambda: list(Path().glob("*.pid")), process)[0].stem))
    process.kill()
    deadline = time.monotonic() + 60
    with suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.1)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
