import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import SMALL, finish, query, start, statuses, wait_for

import mcsx
from mcsx.tracking.server import free_port
from mcsx.tracking.store import Store


def test_a_run_is_logged_whole(cli, undrawn):
    ended = cli(*SMALL, "ensemble=bagging", "ensemble.size=1000", "out=out")
    result = mcsx.Result.load("out")
    assert ended.err == "" and sorted(os.listdir()) == ["cache", "mlartifacts", "mlflow.db", "mlflow.db.lock", "out"]
    with Store(None).opened() as client:
        (run,) = client.search_runs([client.get_experiment_by_name("mcsx").experiment_id])
        curve = {point.step: point.value for point in client.get_metric_history(run.info.run_id, "test/error")}
        files = {artifact.path for artifact in client.list_artifacts(run.info.run_id)}
    assert (run.info.run_name, run.info.status) == ("bagging(size=1000)/stump/vote on iris", "FINISHED")
    assert {"ensemble": "bagging", "ensemble.size": "1000", "combiner": "vote"}.items() <= run.data.params.items()
    assert run.data.tags["data.fingerprint"] == result.data["fingerprint"] and "versions.numpy" in run.data.tags
    assert len(curve) <= 320 and {1, 2, 1000} <= set(curve)
    assert all(value == result.curves["test/error"].mean[step - 1] for step, value in curve.items())
    assert files == set(result.files)


def test_a_failed_run_is_marked_so_in_a_store_with_an_odd_path(cli, install):
    @dataclass
    class Faulty(mcsx.Metric):
        name = "faulty"

        def measure(self, case):
            return {"x": 1 // 0}

    install(Faulty)
    assert "ZeroDivisionError" in cli(*SMALL, "metrics=faulty", "tracking.uri=a b?%20é/runs.db", status=1).err
    assert statuses("a b?%20é/runs.db") == {"FAILED": 1}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_marked_so(number):
    process = start(*SMALL, "protocol.repeats=5000")
    wait_for(lambda: list(Path("cache").rglob("*.entry")), process)
    process.send_signal(number)
    assert "Interrupted" in finish(process, 130)
    assert statuses() == {"KILLED": 1}


def test_with_the_server_down_the_results_are_kept_and_logged_later(cli, undrawn):
    uri = f"http://user:secret@127.0.0.1:{free_port(0)}"
    ended = cli("-m", *SMALL, "combiner=vote,sum", f"tracking.uri={uri}", "out=out")
    assert ended.err.index("does not answer") < ended.err.index("[job 0]") and ended.err.count("mcsx log out") == 1
    assert "secret" not in ended.err + "".join(file.read_text() for file in Path("out").rglob("*.*"))
    assert cli("log", "out", "--uri", "mlflow.db").out.count("logged to") == 2
    assert cli("log", "out", "--uri", "mlflow.db").out.count("already in") == 2
    assert statuses() == {"FINISHED": 2} and len(query("select * from metrics where key = 'test/error'")) == 12


def test_a_damaged_store_or_a_deleted_experiment_costs_a_warning(cli, undrawn):
    Path("bad.db").write_text("not a database, but somebody's file" * 9)
    assert "mcsx log one" in cli(*SMALL, "tracking.uri=bad.db", "out=one").err
    assert Path("bad.db").read_text().startswith("not a") and Path("one/summary.json").exists()
    store = Store(None)
    with store.opened() as client:
        client.delete_experiment(store.experiment_id(client, "mcsx"))
    assert "is deleted" in cli(*SMALL, "out=two").err
