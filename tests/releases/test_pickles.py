"""What users pickled with a release loads, and predicts as it did. record.py says how the pickles were made."""

import gzip
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from releases.differences import SINGLE_PRECISION, differences
from releases.record import PICKLES, answers_of, toolkit_objects

EXPECTED = json.loads((PICKLES / "expected.json").read_text())


def pickled(name):
    return gzip.decompress((PICKLES / f"{name}.pickle.gz").read_bytes())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", EXPECTED)
def test_each_pickle_answers_as_it_did(name):
    assert differences(EXPECTED[name], answers_of(name, pickle.loads(pickled(name))), SINGLE_PRECISION) == []


@pytest.mark.parametrize(
    "name", ["instances", "recommended-cascade", "recommendation", "predictions", "components", "toolkit"]
)
def test_a_pickle_loads_in_a_program_that_has_not_imported_mcsx(name):
    program = [sys.executable, "-c", "import pickle, sys; pickle.load(sys.stdin.buffer)"]
    ended = subprocess.run(program, input=pickled(name), capture_output=True)
    assert ended.returncode == 0, ended.stderr.decode()


def test_the_toolkit_objects_that_a_plugin_pickled_still_work():
    old, new = pickle.loads(pickled("toolkit")), toolkit_objects()
    assert [type(value) for value in old] == [type(value) for value in new]
    for before, now in zip(old, new, strict=True):
        assert set(vars(before)) <= set(vars(now))
        # An older pickle takes a newer field from the class, whose default must mean what the old object meant.
        assert all(getattr(before, name) is getattr(now, name) for name in vars(now).keys() - vars(before).keys())
    for old_pool, new_pool in zip(old[:2], new[:2], strict=True):
        np.testing.assert_allclose(old_pool.fit([0, 2]).weights, new_pool.fit([0, 2]).weights, atol=1e-4)
