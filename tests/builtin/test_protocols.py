import numpy as np
import pytest

import mcsx
from mcsx.components import Rows
from mcsx.components.protocol import make_trials
from mcsx.components.registry import build


@pytest.mark.parametrize("name", ["kfold", "holdout", "grouped", "resample"])
def test_protocols_keep_test_rows_apart_and_classes_in_proportion(name):
    truth, groups = np.repeat([0, 1], [150, 50]), np.arange(200) // 5
    trials = make_trials(build(mcsx.Protocol, name, repeats=2), Rows(truth, np.arange(2), groups, 200), 0)
    assert len({trial.seed for trial in trials}) == len({tuple(trial.train) for trial in trials}) == len(trials)
    for trial in trials:
        assert not set(trial.train) & set(trial.test)
        assert truth[trial.test].mean() == pytest.approx(0.25, abs=0.02)
        assert name != "grouped" or not set(groups[trial.train]) & set(groups[trial.test])
