"""The files in conf/, and users' own files in a --config-dir."""

import runpy
from dataclasses import dataclass
from pathlib import Path

import pytest
from omegaconf import OmegaConf
from support import UNTRACKED

import mcsx
from mcsx.cli.hydra.schema import CONF, built_in_classes, classes_by_choice, defaults

QUICK = ("--config-dir", "conf", "dataset=iris", "protocol.repeats=1", "metrics=error", UNTRACKED, "out=out")


def write(name, text):
    path = Path("conf", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_the_files_in_conf_are_up_to_date():
    expected = runpy.run_path(CONF.parent / "docs" / "write_conf.py")["group_files"]()
    found = {path: path.read_text("utf-8") for path in CONF.glob("*/*.yaml") if path.parent.name != "experiment"}
    assert found == expected, "Run: make docs"


def test_hydra_reads_each_file_as_the_defaults_in_python():
    built_in = built_in_classes()
    for (group, name), classes in classes_by_choice().items():
        if options := {cls.name: defaults(cls) for cls in classes if cls in built_in}:
            expected = options if group == "metrics" else {"name": name, **options[name]}
            assert repr(OmegaConf.to_container(OmegaConf.load(CONF / group / f"{name}.yaml"))) == repr(expected)


def test_a_plugin_joins_a_built_in_set_of_metrics(cli, install):
    @dataclass
    class Mine(mcsx.Metric):
        name, sets = "mine", ("default",)
        power: int = 2

    install(Mine)
    ended = cli("metrics.mine.power=3", "--cfg", "job")
    assert OmegaConf.create(ended.out).metrics.mine.power == 3
    assert not ended.err


def test_a_user_s_file_extends_a_plugin_and_can_be_chosen_by_a_study(cli, install):
    @dataclass
    class Mine(type(mcsx.toolkit.build(mcsx.Ensemble, "bagging"))):
        name = "mine"

    install(Mine)
    write("ensemble/small", "defaults: [mine]\nsize: 3\n")
    write("experiment/study", "# @package _global_\ndefaults:\n  - override /ensemble: small\n")
    cli(*QUICK, "experiment=study")
    assert mcsx.Result.load("out").method == "mine(size=3)/stump/vote"


def test_a_sweep_gives_a_user_s_file_the_options_of_its_component(cli):
    write("ensemble/small", "defaults: [bagging]\nsize: 3\n")
    write("learner/near", "defaults: [knn]\n")
    cli("-m", *QUICK, "ensemble=small", "learner=near,stump", "learner.n_neighbors=1")
    assert mcsx.compare("out").methods == ["bagging(size=3)/knn(n_neighbors=1)/vote", "bagging(size=3)/stump/vote"]
    assert Path("out/0-small-vote-near").is_dir()


@pytest.mark.parametrize(
    ("text", "choice", "message"),
    [
        ("defaults: [small]", "small", "leads back to the file itself"),
        ("[1]", "small", "must say which ensemble it extends"),
        ("size: 3", "small", "must say which ensemble it extends"),
        ("defaults: [bagging]\nname: small", "small", "must not give the ensemble a new 'name'"),
        ("defaults: [baging]", "small", "Did you mean 'bagging'"),
        ("defaults: [bagging]\nsise: 3", "small", "Did you mean 'size'"),
        ("defaults: [bagging]", "smal", "Did you mean 'small'"),
    ],
)
def test_a_mistake_in_a_user_s_file_gets_a_message(cli, text, choice, message):
    write("ensemble/small", text)
    assert message in cli(*QUICK, f"ensemble={choice}", status=2).err
