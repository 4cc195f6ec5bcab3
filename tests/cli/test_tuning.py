"""`optimize=METRIC`, with the grid sweeper and with Optuna's."""

import logging
from pathlib import Path

import pandas as pd
import pytest
import yaml
from support import UNTRACKED

import mcsx

SWEEP = ("-m", "dataset=iris", "ensemble=bagging", "combiner=sum", "protocol.repeats=1", UNTRACKED, "out=out")
GRID = (*SWEEP, "ensemble.size=1,3", "metrics=scores")
OPTUNA = (*SWEEP, "hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "hydra.sweeper.sampler.seed=0")


@pytest.fixture(autouse=True)
def optuna_logs_nothing():
    """Optuna's logger keeps the stderr of the test that imported it, which is closed when that test ends."""
    logging.disable(logging.INFO)
    yield
    logging.disable(logging.NOTSET)


def test_the_table_ranks_by_the_metric_and_no_job_is_run_again_for_it(cli):
    assert "lower test/log_loss is better" in cli(*GRID, "optimize=test/log_loss").out
    assert set(pd.read_csv("out/comparison.csv").metric) == {"test/log_loss"}
    ended = cli(*GRID, "optimize=test/log_los", status=2)
    assert "Did you mean 'test/log_loss'" in ended.err
    assert ended.err.count("finished earlier") == 2
    assert set(pd.read_csv("out/comparison.csv").metric) == {"test/error"}
    assert "optimize" not in mcsx.Result.load(next(Path("out").glob("0-*"))).config


def test_a_sweep_has_one_goal(cli):
    assert "one value of optimize" in cli(*GRID, "optimize=test/error,test/auc", status=2).err
    with pytest.raises(mcsx.McsxError, match="one value of optimize"):
        mcsx.sweep(optimize=["test/error", "test/auc"])


def test_a_metric_without_a_direction_needs_one():
    arguments = {"dataset": "iris", "ensemble.size": [2, 3], "protocol.repeats": 1, "metrics": "diversity"}
    with pytest.warns(mcsx.McsxWarning, match="Add direction=lower or direction=higher"):
        mcsx.sweep(**arguments, optimize="test/disagreement")
    mcsx.sweep(**arguments, optimize="test/disagreement", direction="higher", out="out")
    assert set(pd.read_csv("out/comparison.csv").metric) == {"test/disagreement"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "more", "best"), [("test/log_loss", "hydra/launcher=joblib", min), ("test/auc", "direction=higher", max)]
)
def test_optuna_finds_the_best_of_its_jobs(cli, metric, more, best):
    ended = cli(*OPTUNA, "ensemble.size=range(1,9)", "metrics=scores", f"optimize={metric}", more)
    scores = [mcsx.Result.load(path.parent).metrics[metric] for path in Path("out").glob("*/summary.json")]
    assert len(scores) == 3
    assert len(set(scores)) > 1
    assert yaml.safe_load(Path("out/optimization_results.yaml").read_text())["best_value"] == best(scores)
    assert "fresh test set" in ended.out


@pytest.mark.slow
def test_optuna_is_stopped_if_it_goes_the_wrong_way(cli):
    ended = cli(*OPTUNA, "ensemble.size=range(1,9)", "metrics=scores", "optimize=test/auc", status=2)
    assert "Add direction=higher" in ended.err
    assert "[job 2]" not in ended.err


@pytest.mark.slow
def test_optuna_continues_after_a_job_fails(cli):
    ended = cli(*OPTUNA, "hydra.sweeper.n_trials=4", "ensemble.size=0,2", "metrics=error", status=1)
    assert "of 4 jobs failed" in ended.err
    assert yaml.safe_load(Path("out/optimization_results.yaml").read_text())["best_params"] == {"ensemble.size": 2}


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("test/g_mean", "imbalance"),
        ("test/auc", "scores"),
        ("test/ece", "uncertainty"),
        ("shift/a/auroc_total", "shift"),
    ],
)
def test_a_result_that_was_not_measured_names_its_metric(name, metric):
    advice = rf"metrics=\[default,{metric}\]"
    with pytest.warns(UserWarning, match=advice):
        results = mcsx.sweep(dataset="iris", ensemble={"size": 2}, protocol="holdout", metrics="error", optimize=name)
    with pytest.raises(mcsx.McsxError, match=advice):
        mcsx.compare(results, name)
