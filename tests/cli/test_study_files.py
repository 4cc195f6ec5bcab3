from pathlib import Path

import hydra
import pytest
from hydra.core.config_store import ConfigStore
from support import UNTRACKED

import mcsx

HEADER = "# @package _global_\n"
STUDY = """
defaults:
  - override /dataset: iris
  - override /ensemble: bagging
  - override /metrics: error
members: 4
ensemble:
  size: ${members}
protocol:
  repeats: 1
"""


@pytest.fixture
def study(cli):
    def call(text, *arguments, name="mine", status=0):
        Path("my studies/experiment").mkdir(parents=True, exist_ok=True)
        Path(f"my studies/experiment/{name}.yaml").write_text(text)
        return cli("--config-dir", "my studies", f"experiment={name}", UNTRACKED, *arguments, status=status)

    return call


@pytest.mark.parametrize("name", ["mine", "brown2009"])
def test_a_study_file_sets_the_run_and_the_command_line_overrides_it(study, name):
    study(HEADER + STUDY, "combiner=sum", "out=out", name=name)
    assert mcsx.Result.load("out").name == "bagging(size=4)/stump/sum on iris"


@pytest.mark.parametrize("launcher", [(), ("hydra/launcher=joblib",)])
def test_a_study_file_sweeps(study, launcher):
    sweep = "hydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      combiner: vote,sum\n"
    study(HEADER + STUDY + sweep, *launcher, "out=out")
    assert mcsx.compare("out").methods == ["bagging(size=4)/stump/sum", "bagging(size=4)/stump/vote"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\n", "# @package _global_"),
        (HEADER + "sede: 1\n", "Did you mean 'seed'"),
        (HEADER + "ensemble:\n  sise: 3\n", "Did you mean 'size'"),
        (HEADER + "ensemble: bagging\n", "- override /ensemble: bagging"),
        (HEADER + "combiner:\n  name: sum\n", "- override /combiner: sum"),
        (HEADER + "defaults:\n  - override /ensemble: baging\n", "Did you mean 'bagging'"),
        (HEADER + "hydra:\n  sweeper:\n    params:\n      seed: 1,2\n", "mode: MULTIRUN"),
        (HEADER + "hydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      seed: [1, 2]\n", "seed: 1,2"),
        (HEADER + "defaults:\n  - override learner: tree\n", "- override /learner"),
        ("defaults:\n  - override /learner: tree\n", "# @package _global_"),
        (HEADER + "selector:\n  keep: 2\n", "selector"),
        (HEADER + "seed: [1\n", "not valid YAML"),
    ],
)
def test_a_mistake_in_a_study_file_gets_a_message(study, text, message):
    assert message in study(text, status=2).err


def write_study(text):
    Path("studies/experiment").mkdir(parents=True)
    Path("studies/experiment/mine.yaml").write_text(HEADER + STUDY + text)
    return {"experiment": "mine", "config_dir": "studies"}


def test_python_runs_a_study_as_the_command_line_does_and_writes_nothing(cli):
    named = write_study("out: out\nreport:\n  trials: true\n")
    result = mcsx.run(**named)
    assert [path.name for path in Path().iterdir()] == ["studies"]
    cli("--config-dir", "studies", "experiment=mine", UNTRACKED)
    assert result.metrics == mcsx.Result.load("out").metrics


@pytest.mark.parametrize(
    ("arguments", "method"),
    [
        ({"ensemble": "adaboost"}, "adaboost(size=4)/stump/vote"),
        ({"ensemble": {"sample": 0.5}, "combiner": "sum"}, "bagging(size=4, sample=0.5)/stump/sum"),
        ({"ensemble.size": 2}, "bagging(size=2)/stump/vote"),
        ({"ensemble": mcsx.toolkit.build(mcsx.Ensemble, "bagging", size=2)}, "bagging(size=2)/stump/vote"),
    ],
)
def test_python_s_arguments_override_a_study(arguments, method):
    assert mcsx.run(**write_study(""), **arguments).name == f"{method} on iris"


def test_a_path_in_place_of_a_study_s_name_gets_a_message():
    with pytest.raises(mcsx.McsxError, match="save it as DIR/experiment/NAME.yaml"):
        mcsx.run(experiment="studies/experiment/mine.yaml")


def test_python_sweeps_a_study():
    named = write_study("hydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      combiner: vote,sum\n")
    jobs = [(run.config["seed"], run.config["combiner"]["name"]) for run in mcsx.sweep(**named, seed=[1, 2])]
    assert jobs == [(1, "vote"), (1, "sum"), (2, "vote"), (2, "sum")]
    assert mcsx.run(**named, combiner="sum").method.endswith("/sum")
    with pytest.raises(mcsx.McsxError, match="sweep of 2 runs. Use mcsx.sweep"):
        mcsx.run(**named)


def test_python_runs_a_study_inside_the_caller_s_own_hydra_application(monkeypatch):
    monkeypatch.setitem(ConfigStore.instance().repo, "config.yaml", None)
    ConfigStore.instance().store("config", {"x": 1})
    with hydra.initialize(version_base=None):
        assert mcsx.run(**write_study("")).data["name"] == "iris"
        assert hydra.compose("config") == {"x": 1}
