"""Tests of the example plugin. It must be installed, because mcsx finds it through its entry point."""

import subprocess
import sys

import numpy as np
import pytest

import mcsx
from mcsx.testing import parametrize_with_checks


@parametrize_with_checks("mcsx-example")
def test_conformance(check):
    check()


def test_a_power_of_one_is_the_sum_rule_and_a_high_one_the_max_rule():
    draws = np.random.default_rng(0).dirichlet([1, 1, 1], size=(30, 4))
    p = mcsx.Predictions.from_probabilities(draws, np.arange(30) % 3)
    assert (mcsx.combine(p, "power_mean", power=1) == mcsx.combine(p, "sum")).all()
    assert (mcsx.combine(p, "power_mean", power=500) == mcsx.combine(p, "max")).all()


def test_the_generator_combiner_and_metric_work_together_in_a_run(tmp_path):
    chosen = ["ensemble=pasting", "ensemble.size=10", "combiner=power_mean", "combiner.power=3", "metrics=unanimity"]
    quick = ["protocol.repeats=1", "tracking.enabled=false", "cache.enabled=false", "out=out"]
    subprocess.run([sys.executable, "-m", "mcsx", *chosen, *quick], cwd=tmp_path, check=True)
    result = mcsx.Result.load(tmp_path / "out")
    unanimity = result.curves["test/unanimity"]
    assert unanimity.x.tolist() == [1, 2, 3, 5, 7, 10]
    assert 1 == unanimity.mean[0] > unanimity.mean[-1]
    assert result.config["combiner"]["power"] == 3
    assert result.versions["mcsx-example"] == "0.1.0"


def test_each_group_is_tested_once_and_all_members_stuck_gives_the_error_of_a_constant_answer():
    y = np.arange(90) % 3
    data = mcsx.Data(y[:, None] + np.random.default_rng(0).random((90, 2)), y, groups=np.arange(90) // 30)
    result = mcsx.run(
        dataset=data, ensemble={"name": "pasting", "size": 5}, protocol="leave_group_out", metrics="attacks"
    )
    assert (result.data["trials"], result.data["test_share"]) == pytest.approx((3, 1 / 3))
    assert result.curves["stress/stuck"].mean[-1] == pytest.approx(2 / 3)
