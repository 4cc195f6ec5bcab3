import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import SMALL, UNTRACKED

import mcsx
from mcsx.results.html.drawing import chart_script

FRAME = pd.DataFrame({"x": np.arange(60) % 7, "price": np.linspace(0, 9, 60), "same": 1, "class": np.arange(60) % 2})
FILE = ("dataset=file", "dataset.path=data.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ensemble=adabost"], "Did you mean 'adaboost'"),
        (["-m", "combiner=vote,summ"], "Did you mean 'sum'"),
        (["ensemble.sise=3"], "Did you mean 'ensemble.size'"),
        (["ensemble=sklearn", "ensemble.size=3"], "ensemble.params.NAME=VALUE"),
        (["learner=sklearn", "learner.pth=x"], "Did you mean 'path'"),
        (["combinr=vote"], "Did you mean 'combiner'"),
        (["experiment=brown"], "Did you mean 'brown2009'"),
        (["dataset.path=data.csv"], "dataset=file"),
        (["+combiner.extra=1"], "'extra'"),
        (["audti", "file"], "Did you mean 'audit'"),
        (["--frobnicate"], "--help"),
        (["ensemble.size=many"], "ensemble.size"),
        (["ensemble.size=0"], "at least 1"),
        (["-m", "ensemble=adaboost,bagging", "protocol.folds=1"], "at least 2"),
        (["ensemble.size=20000"], "10,000"),
        (["combiner.ties=last"], "'first' or 'random'"),
        (["ensemble=adaboost,bagging"], " -m "),
        (["combiner=[vote,sum]"], "-m combiner=vote,sum"),
        (["report.figures=png"], "[png]"),
        (["dataset=file"], "dataset.path="),
        (["dataset=file", "dataset.path=gone.csv"], "gone.csv"),
        ([*FILE, "dataset.target=klass"], "Did you mean 'class'"),
        ([*FILE, "dataset.target=same"], "one class"),
        ([*FILE, "dataset.target=price"], "continuous"),
        ([*FILE, "dataset.target=x", "protocol.folds=9"], "9 folds"),
        ([*FILE, "protocol=grouped"], "dataset.groups=COLUMN"),
        (["learner=sklearn", "learner.path=sklearn.svm.SVC", "combiner=sum"], "probabilities"),
        (["learner=sklearn", "learner.path=sklearn.svm.SVR"], "classifier"),
        (["metrics.orders.max_order=null"], "metrics.orders.max_order"),
        (["metrics=bias_variance"], "protocol=resample"),
        (["ensemble=multiview"], "views"),
        (["out=data.csv"], "data.csv"),
        (["ui"], "mlflow.db"),
        (["compare"], "mlflow.db"),
        (["log", "."], "summary.json"),
        (["audit", "data.csv", "--keep", "none"], "--keep"),
        (["plugins", "vot"], "Did you mean 'vote'"),
    ],
)
def test_bad_input_gets_one_clear_message_and_leaves_nothing(cli, arguments, message):
    chart_script()  # Until the script is built, the command also prints that this is its first run.
    FRAME.to_csv("data.csv", index=False)
    ended = cli(*arguments, status=2)
    assert message in ended.err
    assert len(ended.err.splitlines()) == 1
    assert os.listdir() == ["data.csv"]


@pytest.mark.parametrize("name", ["my data, v2 (é).csv", "a=b#1&2.csv", "[x].csv", "it's ${HOME}.csv", "1.10"])
def test_paths_work_as_typed_and_the_recorded_command_repeats_the_run(cli, name):
    FRAME.rename(columns={"class": "Größe, klein"}).to_csv(name, index=False)
    given = (*SMALL[1:], UNTRACKED, "dataset=file", f"dataset.path={name}", "dataset.target=Größe, klein")
    cli(*given, "dataset.drop=[price]", "out=résultat, 1")
    first = mcsx.Result.load("résultat, 1")
    assert first.config["dataset"]["path"] == name
    assert first.data["features"] == 2
    cli(*shlex.split(first.command)[1:], "out=again")
    assert mcsx.Result.load("again").metrics == first.metrics


def test_a_sweep_does_not_split_a_file_name_at_its_comma(cli):
    for rows, name in ((40, "a,b.csv"), (60, "é.csv")):
        FRAME[:rows].to_csv(name, index=False)
    cli(*SMALL[1:], UNTRACKED, "dataset=file", "-m", "dataset.path=a,b.csv,é.csv", "out=x,y")
    assert [mcsx.Result.load(job).data["name"] for job in sorted(Path("x,y").glob("*-vote-*"))] == ["a,b", "é"]


def test_a_sweep_names_every_failure_and_finishes_the_rest(cli):
    FRAME.to_csv("good.csv", index=False)
    ended = cli(
        "-m", *SMALL[1:], UNTRACKED, "dataset=file", "dataset.path=gone.csv,good.csv,lost.csv", "out=out", status=1
    )
    assert "2 of 3 jobs failed" in ended.err
    assert "'gone.csv'" in ended.err
    assert "'lost.csv'" in ended.err
    assert [path.parent.name for path in Path("out").glob("*/summary.json")] == ["1-adaboost-vote-good"]
    assert "2 of 3 jobs failed" in cli("-m", *SMALL[::2], UNTRACKED, "ensemble.size=0,3,-1", status=1).err


def test_help_loads_no_heavy_library():
    code = "import sys; from mcsx.cli import main; main(['combiner=product', '--help']); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "floor: 1.0e-15" in output
    assert "brown2009" in output
    assert not {"numba", "pandas", "sklearn", "scipy", "matplotlib", "mlflow", "dask"} & set(
        output.splitlines()[-1].split()
    )


def test_what_is_ignored_or_degenerate_gets_a_note(cli):
    ended = cli(*SMALL, UNTRACKED, "ensemble=extra_trees", "learner=knn", "combiner=min", "dataset=wine")
    assert "learner=knn is ignored" in ended.out
    assert "tie_share" in ended.out


def test_a_sweep_of_attacks_says_which_combiner_breaks_first(cli):
    ended = cli(
        "-m", *SMALL, UNTRACKED, "ensemble=bagging", "learner=logistic", "metrics=attacks", "combiner=median,product"
    )
    (row,) = [line for line in ended.out.splitlines() if "worst case" in line and "members that lie  " in line]
    assert row.index("product") < row.index("median")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(["run", "ensemble=bagging"], "mcsx ensemble=bagging"), (["audit", "a.csv", "--cost", "c.csv"], "mean --costs")],
)
def test_a_natural_mistake_on_the_command_line_gets_its_fix(cli, arguments, named):
    assert named in cli(*arguments, status=2).err


def test_a_forgotten_config_dir_is_named(cli):
    Path("mine/ensemble").mkdir(parents=True)
    Path("mine/ensemble/small.yaml").write_text("defaults: [bagging]")
    assert "add --config-dir mine" in cli("ensemble=small", status=2).err
