"""One seed gives the numbers that it gave at the first release, which is taken from git and run beside this code."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, UNTRACKED

RELEASE = "1ec2505"
SMALL = ["dataset=wine", "protocol.repeats=1", "cache.enabled=false", UNTRACKED]
SIZED = ["adaboost", "bagging", "random_forest", "extra_trees", "random_subspace", "rotation_forest"]
COMBINERS = [
    *("vote", "sum", "product", "min", "max", "median", "trimmed_mean", "borda"),
    *("log_odds", "learned_vote", "naive_bayes", "bks", "decision_templates", "stacking"),
]
BAGGED = ["ensemble=bagging", "ensemble.size=5"]
RUNS = {
    **{name: [f"ensemble={name}", "ensemble.size=5", "metrics=[default,study]"] for name in SIZED},
    "heterogeneous": ["ensemble=heterogeneous"],
    "multiview": ["ensemble=multiview", "ensemble.views={a:[a*],m:[m*],p:[p*]}"],
    **{name: [*BAGGED, f"combiner={name}", "metrics=scores"] for name in COMBINERS},
    **{name: [*BAGGED, f"selector={name}", "selector.keep=3"] for name in ("top_k", "mrmr", "jmi", "cmim", "eq8")},
    "stress": ["ensemble.size=5", "combiner=sum", "metrics=stress"],
    "resample": [*BAGGED, "protocol=resample", "protocol.repeats=2", "metrics=bias_variance"],
}
# Rows on which every member abstains were decided, and sometimes counted as right.
CORRECTED = ["stress/abstention"]
DRIVER = """
import json, sys
import mcsx.cli, mcsx.report.drawing
mcsx.report.drawing.render = lambda figure, formats: dict.fromkeys(formats, b"")
assert mcsx.__file__.startswith(sys.argv[1])
sys.exit(max(mcsx.cli.main(arguments) for arguments in json.loads(sys.argv[2])))
"""


def commands(out):
    return [[*SMALL, *overrides, f"out={out}/{name}"] for name, overrides in RUNS.items()]


def test_each_generator_combiner_and_attack_gives_the_released_curves(cli, tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE, "mcsx", "conf"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"the commit {RELEASE} is not in this checkout")
    subprocess.run(["tar", "-x"], input=archive.stdout, check=True)
    driver = [sys.executable, "-c", DRIVER, str(tmp_path), json.dumps(commands("then"))]
    subprocess.run(driver, env={**os.environ, "PYTHONPATH": str(tmp_path)}, check=True, capture_output=True)
    for arguments in commands("now"):
        cli(*arguments)
    for name in RUNS:
        for file in ("curves.csv", "profiles.csv"):
            then, now = (pd.read_csv(Path(out, name, file), dtype=str) for out in ("then", "now"))
            then = then[~then.metric.isin(CORRECTED)]
            assert now[now.metric.isin(then.metric)].to_csv(index=False) == then.to_csv(index=False), name
