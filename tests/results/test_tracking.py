import errno
import os
import re
import signal
import time
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import SMALL, UNTRACKED, finish, labelled, query, start, statuses, wait_for

import mcsx
from mcsx.cli.terminal import describe_error
from mcsx.results.folders import locked_folder
from mcsx.results.mlflow.process import mlflow_silenced
from mcsx.results.mlflow.store import Store
from mcsx.results.mlflow.ui import free_port, serving


def test_a_run_is_logged_whole(cli):
    ended = cli(*SMALL, "ensemble=bagging", "ensemble.size=1000", "out=out")
    result = mcsx.Result.load("out")
    assert "Creating the MLflow store" in ended.err
    assert "Warning" not in ended.err
    assert sorted(os.listdir()) == ["cache", "mlartifacts", "mlflow.db", "mlflow.db.lock", "out"]
    with Store(None).opened() as client:
        (run,) = client.search_runs([client.get_experiment_by_name("mcsx").experiment_id])
        curve = {point.step: point.value for point in client.get_metric_history(run.info.run_id, "test/error")}
        artifacts = [*client.list_artifacts(run.info.run_id), *client.list_artifacts(run.info.run_id, "tables")]
        files = {artifact.path for artifact in artifacts if not artifact.is_dir}
    assert (run.info.run_name, run.info.status) == ("bagging(size=1000)/stump/vote on iris", "FINISHED")
    assert {"ensemble": "bagging", "ensemble.size": "1000", "combiner": "vote"}.items() <= run.data.params.items()
    assert run.data.tags["data.fingerprint"] == result.data["fingerprint"]
    assert "versions.numpy" in run.data.tags
    assert len(curve) <= 320
    assert {1, 2, 1000} <= set(curve)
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
@pytest.mark.slow
def test_an_interrupted_run_is_marked_so(number):
    process = start(*SMALL, "protocol.repeats=5000")
    wait_for(lambda: list(Path("cache").rglob("*.entry")), process)
    process.send_signal(number)
    assert "Interrupted" in finish(process, 130)
    assert statuses() == {"KILLED": 1}


def test_an_interrupt_that_falls_in_a_finaliser_is_not_lost(cli, monkeypatch):
    class Doomed:
        def __del__(self):
            raise KeyboardInterrupt

    def work(arguments):
        Doomed()
        for _ in range(1000):
            time.sleep(0.01)

    monkeypatch.setattr("mcsx.cli.commands.cache.run", work)
    assert "Interrupted" in cli("cache", status=130).err


def test_with_the_server_down_the_results_are_kept_and_logged_later(cli):
    uri = f"http://user:secret@127.0.0.1:{free_port(0)}"
    ended = cli("-m", *SMALL, "combiner=vote,sum", f"tracking.uri={uri}", "out=out")
    assert ended.err.index("does not answer") < ended.err.index("[job 0]")
    assert ended.err.count("mcsx log out") == 1
    assert "secret" not in ended.err + "".join(file.read_text() for file in Path("out").rglob("*.*"))
    assert cli("log", "out", "--uri", "mlflow.db").out.count("logged to") == 2
    assert cli("log", "out", "--uri", "mlflow.db").out.count("already in") == 2
    assert statuses() == {"FINISHED": 2}
    assert len(query("select * from metrics where key = 'test/error'")) == 12


def test_a_damaged_store_or_a_deleted_experiment_costs_a_warning(cli):
    Path("bad.db").write_text("not a database, but somebody's file" * 9)
    assert "mcsx log one" in cli(*SMALL, "tracking.uri=bad.db", "out=one").err
    assert Path("bad.db").read_text().startswith("not a")
    assert Path("one/summary.json").exists()
    store = Store(None)
    with store.opened() as client:
        client.delete_experiment(store.experiment_id(client, "mcsx"))
    assert "is deleted" in cli(*SMALL, "out=two").err


def test_a_store_of_an_older_mlflow_is_left_untouched_and_can_be_compared(cli):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    cli(*SMALL)
    command.downgrade(_get_alembic_config(Store(None).uri), "-1")
    before = Path("mlflow.db").read_bytes()
    said = cli(*SMALL, "combiner=sum", "out=out").err
    assert "left untouched" in said
    assert "mlflow db upgrade" in said
    assert "mcsx log out" in said
    assert mcsx.compare().methods == ["adaboost(size=6)/stump/vote"]
    assert Path("mlflow.db").read_bytes() == before
    assert Path("out/summary.json").exists()


def test_a_renamed_project_keeps_its_runs_and_lost_files_are_named(cli, monkeypatch, tmp_path):
    Path("old").mkdir()
    monkeypatch.chdir("old")
    cli(*SMALL)
    monkeypatch.chdir((tmp_path / "old").rename(tmp_path / "new"))
    cli(*SMALL, "combiner=sum")
    assert len(mcsx.compare().methods) == 2
    assert not (tmp_path / "old").exists()
    assert all("/new/" in uri for (uri,) in query("select artifact_uri from runs"))
    next(Path("mlartifacts").rglob("summary.json")).unlink()
    assert "files are not at" in cli("compare").out


def test_a_filter_selects_runs_and_a_malformed_one_is_explained(cli):
    cli("-m", *SMALL, "combiner=vote,sum")
    assert mcsx.compare(filter="params.combiner = 'sum'").methods == ["adaboost(size=6)/stump/sum"]
    with pytest.raises(mcsx.McsxError, match=r"params\.combiner"):
        mcsx.compare(filter="combiner is sum")


@pytest.mark.parametrize(
    ("module", "category", "is_shown"),
    [
        ("mlflow.tracking.client", UserWarning, False),
        ("sqlalchemy.orm.query", DeprecationWarning, False),
        ("mcsx.results.mlflow.runs", FutureWarning, False),
        ("mcsx.results.mlflow.runs", mcsx.McsxWarning, True),
        ("users_script", FutureWarning, True),
    ],
)
def test_only_the_warnings_of_mlflow_are_hidden_and_only_while_mcsx_calls_it(module, category, is_shown):
    with warnings.catch_warnings(record=True, action="always") as shown:
        with mlflow_silenced():
            warnings.warn_explicit("during", category, "file.py", 1, module)
        warnings.warn_explicit("after", category, "file.py", 1, module)
    assert [str(warning.message) for warning in shown] == (["during", "after"] if is_shown else ["after"])


@pytest.mark.slow
def test_runs_logged_through_the_server_are_compared_and_joined_from_the_file(cli):
    store, port = Store(None), free_port(0)
    with store.opened():
        pass
    with serving(store, port):
        cli(*SMALL, f"tracking.uri=http://127.0.0.1:{port}")
    assert "Warning" not in cli(*SMALL, "combiner=sum").err
    assert len(mcsx.compare().methods) == 2


def test_no_other_command_writes_between_saving_and_logging(cli, install):
    free = []

    def mcsx_run_ended(run, status):
        with locked_folder(run.out, wait=False) as is_free:
            free.append(is_free)

    install(mcsx_run_ended=mcsx_run_ended)
    cli(*SMALL, UNTRACKED)
    assert free == [False]


def test_a_rerun_on_a_full_disk_loses_nothing(cli, monkeypatch):
    cli(*SMALL, UNTRACKED, "out=out")
    before, write = {path: path.read_bytes() for path in Path("out").rglob("*.*")}, Path.write_bytes

    def until_full(path, content):
        if b"<html" in content:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", until_full)
    assert "disk space" in cli(*SMALL, UNTRACKED, "combiner=sum", "out=out", status=2).err
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == before
    assert describe_error(OSError(errno.ENOSPC, "No space left on device")).startswith("The disk is full")


@pytest.mark.parametrize("uri", ["file:./mlruns", "mlruns", "file:///nowhere/mlruns"])
def test_a_folder_store_is_refused_at_once_and_makes_nothing(cli, uri):
    assert "Give an SQLite file" in cli(*SMALL, f"tracking.uri={uri}", "out=out").err
    assert sorted(os.listdir()) == ["cache", "out"]


def test_options_in_a_uri_and_odd_experiments(cli, monkeypatch):
    names = ["..", "実" * 30]
    for name in names:
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", name)
        assert "Warning" not in cli(*SMALL, "tracking.uri=sqlite:///team.db?timeout=30", "out=out").err
        assert len(mcsx.compare(uri="team.db").methods) == 1
    assert sorted(os.listdir()) == ["cache", "mlartifacts", "out", "team.db", "team.db.lock"]
    assert statuses("team.db") == {"FINISHED": 2}
    assert {name for (name,) in query("select name from experiments", "team.db")} == {"Default", *names}


def test_runs_and_folders_that_differ_get_names_that_differ(cli):
    said = cli("-m", *SMALL, "protocol.folds=2,3", "seed=0,1", "out=out").err
    assert said.index("Starting 4 jobs") < said.index("[job 0] adaboost(size=6)/stump/vote on iris, protocol.folds=2")
    assert Path("out/3-adaboost-vote-folds=3-seed=1").is_dir()
    cli(*SMALL, "metrics=margins")
    cli(*SMALL, "protocol.folds=3")
    cli(*SMALL, "tracking.label=mine")
    title = "adaboost(size=6)/stump/vote on iris"
    assert sorted(name for (name,) in query("select name from runs")) == [
        f"0: folds=2, seed=0 | {title}",
        f"1: folds=2, seed=1 | {title}, seed 1",
        f"2: folds=3, seed=0 | {title}",
        f"3: folds=3, seed=1 | {title}, seed 1",
        f"metrics=[error,margins], protocol.folds=2 | {title}",
        f"metrics=[error], protocol.folds=3 | {title}",
        f"mine | {title}",
    ]


def test_a_sweep_from_python_that_is_logged_later_has_names_that_start_with_what_varies(cli):
    mcsx.sweep(ensemble={"size": 3}, dataset=["iris", "wine"], protocol={"repeats": 1}, metrics="error", out="out")
    cli("log", "out")
    assert sorted(name.partition(" | ")[0] for (name,) in query("select name from runs")) == ["0: iris", "1: wine"]


def test_ui_and_compare_use_the_same_experiment_and_name_it(cli, monkeypatch):
    monkeypatch.setattr("mcsx.results.mlflow.ui.serving", lambda *_: nullcontext(SimpleNamespace(wait=int)))

    def shown(*flags):
        """Return the name of the experiment that the link of `mcsx ui` opens, and the command's output."""
        said = cli("ui", "--port", 0, *flags).out
        number = re.search(r"/experiments/(\d+)/", said)[1]
        ((name,),) = query(f"select name from experiments where experiment_id = {number}")
        assert f"'{name}'" in said.splitlines()[0]
        return name, said

    assert "mcsx ui --experiment 'my study'" in cli(*SMALL, "tracking.experiment=my study").out
    assert shown()[0] == "my study"
    assert "my study" in cli("compare", status=2).err

    assert "--experiment" not in cli(*SMALL).out
    assert "my study" not in shown()[1]
    cli(*SMALL, "tracking.experiment=my study", "seed=1")
    name, said = shown()
    assert name == "mcsx"
    assert "--experiment 'my study'" in said
    assert "'mcsx'" in cli("compare").err
    assert shown("--experiment", "my study")[0] == "my study"

    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "my study")
    assert shown()[0] == "my study"
    assert "'my study'" in cli("compare").err


def test_the_table_is_printed_before_the_run_is_logged(cli, install, capsys):
    printed = []
    install(mcsx_run_ended=lambda run, status: printed.append(capsys.readouterr().out))
    cli(*SMALL, UNTRACKED)
    assert "test/error" in printed[0]


def test_runs_are_compared_while_another_process_holds_the_store(cli):
    cli(*SMALL)
    with Store(None).opened():
        assert "one method" in finish(start("compare"))


def logged_costs(names):
    """Audit members with these names and the costs 1, 2, 3 and so on. Return the costs that MLflow has, by key."""
    costs = {name: float(cost) for cost, name in enumerate(names, 1)}
    mcsx.audit(labelled(members=len(names), names=names), costs=costs, tracking=True)
    assert statuses() == {"FINISHED": 1}
    logged = query("select key, value from params where key like 'audit.costs.%'")
    return {key.removeprefix("audit.costs."): float(value) for key, value in logged}


def test_every_member_has_its_own_parameter_whatever_its_name():
    names = ["hf://org/a", "hf://org/b", "模型甲", "模型乙", "a/", "a/./b", "x:1", "x_1", "n" * 300, "n" * 301]
    logged = logged_costs(names)
    assert sorted(logged.values()) == list(range(1, 11))
    assert (logged["模型甲"], logged["模型乙"], logged["x_1"]) == (3, 4, 8)


def test_keys_that_a_release_logged_keep_their_names():
    logged = logged_costs(["org/a", "llama3:8b", "modèle (v2)", "a..b"])
    assert logged == {"org/a": 1, "llama3_8b": 2, "mod_le _v2_": 3, "a_.b": 4}


def test_every_metric_has_its_own_key_whatever_its_name(cli, install):
    names = ["甲", "乙", "hf://org/a", "a/", "b/."]

    @dataclass
    class Odd(mcsx.Metric):
        name = "odd"

        def measure(self, case):
            return dict.fromkeys(names, 100.0)

    install(Odd)
    cli(*SMALL, "metrics=odd")
    assert len(query("select distinct key from metrics where value = 100 and key not like 'train/%'")) == len(names)


@pytest.mark.parametrize(("error", "status"), [(RuntimeError, "FAILED"), (KeyboardInterrupt, "KILLED")])
@pytest.mark.parametrize("step", ["create_run", "log_batch", "get_run"])
@pytest.mark.parametrize("command", [SMALL, ("log", "out")], ids=["run", "log"])
def test_a_failure_while_logging_ends_the_run(cli, monkeypatch, command, step, error, status):
    from mlflow import MlflowClient

    original = getattr(MlflowClient, step)

    def fail_afterwards(*arguments, **options):
        original(*arguments, **options)
        raise error

    cli(*SMALL, UNTRACKED, "out=out")
    monkeypatch.setattr(MlflowClient, step, fail_afterwards)
    status_of_error = 2 if "log" in command else 0
    cli(*command, status=130 if error is KeyboardInterrupt else status_of_error)
    assert statuses() == {status: 1}
