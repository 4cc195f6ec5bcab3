import functools
import importlib
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import SMALL, UNTRACKED, finish, package_on_path, start

import mcsx
from mcsx.builtin.learners import Stump
from mcsx.jobs.run.cache import Cache
from mcsx.results import provenance


@pytest.fixture
def fits(cli, monkeypatch):
    """Return a function that runs a command, and returns the number of stumps fitted and the text of the curves."""
    calls, fit = [], Stump.fit
    monkeypatch.setattr(Stump, "fit", lambda *arguments: calls.append(1) or fit(*arguments))

    def call(*overrides):
        calls.clear()
        cli(*SMALL, UNTRACKED, "cache.dir=kept", *overrides, "out=out")
        return len(calls), Path("out/curves.csv").read_text()

    return call


def test_other_combiners_selectors_and_metrics_fit_nothing_twice(fits):
    bagged = functools.partial(fits, "ensemble=bagging")
    assert bagged()[0] == 2 * 6
    # The explanation fits the learner alone, once in each of the two trials.
    assert bagged("combiner=product", "metrics=default")[0] == 2
    assert bagged("combiner=sum", "metrics=study")[0] == 0
    inner, curves = bagged("combiner=stacking")
    assert inner == 2 * 6 * 5
    assert bagged("selector=jmi", "combiner=bks")[0] == 0
    assert bagged("combiner=stacking", "cache.enabled=false") == (2 * 6 * 6, curves)
    assert fits()[0] == fits("ensemble.learning_rate=0.5")[0] == fits("seed=1")[0] == 12
    assert fits("combiner=stacking")[1] == fits("combiner=stacking", "cache.enabled=false")[1]


@pytest.mark.parametrize(
    "damage", [lambda content: content[:50], lambda content: content[:-9] + b"\0" * 9, lambda content: b""]
)
def test_a_damaged_entry_is_recomputed(fits, damage):
    _, curves = fits()
    entry = next(Path("kept").glob("*.entry"))
    entry.write_bytes(damage(entry.read_bytes()))
    assert fits() == (6, curves)
    assert fits() == (0, curves)


def test_an_edited_file_is_not_served_stale(fits):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"]).assign(y=np.arange(40) % 2)
    for value, expected in ((0.0, 12), (0.0, 0), (1e-6, 12)):
        frame.iloc[7, 1] = value
        frame.to_csv("data.csv", index=False)
        assert fits("ensemble=bagging", "dataset=file", "dataset.path=data.csv")[0] == expected


PLUGIN = """
import dataclasses, mcsx
@dataclasses.dataclass
class Edited(mcsx.Ensemble):
    name = "edited"
    size: int = 1
    def generate(self, training):
        yield training.member(0)
"""


@pytest.fixture
def restart(monkeypatch):
    """Return a function that resets what a process remembers about its source files."""

    def reset():
        provenance._package_source.cache_clear()
        monkeypatch.setattr(provenance, "STARTED_AT", time.time_ns())
        monkeypatch.setattr(provenance, "_inherited", {})

    return reset


@pytest.fixture
def plugin_file(install, restart, monkeypatch, tmp_path):
    """Install a plugin as if before the process started, and return its source file."""
    file = tmp_path / "edited_plugin.py"
    file.write_text(PLUGIN)
    restart()
    monkeypatch.syspath_prepend(tmp_path)
    install(importlib.import_module("edited_plugin").Edited)
    yield file
    del sys.modules["edited_plugin"]


def test_an_edited_plugin_is_not_served_stale(fits, plugin_file, restart):
    assert [fits("ensemble=edited")[0], fits("ensemble=edited")[0]] == [2, 0]
    plugin_file.write_text(PLUGIN.replace("member(0)", "member(0, name='new')"))
    restart()
    assert fits("ensemble=edited")[0] == 2


def test_a_process_that_runs_an_older_version_of_a_file_caches_nothing(fits, plugin_file):
    plugin_file.write_text(PLUGIN.replace("member(0)", "member(0, name='new')"))
    # The clock that stamps files may lag by a few milliseconds.
    os.utime(plugin_file, ns=(time.time_ns(),) * 2)
    assert fits("ensemble=edited")[0] == 2
    assert not list(Path("kept").glob("*.entry"))


def test_a_cached_run_gives_the_same_notes(fits):
    notes = [fits("learner=tree") and mcsx.Result.load("out").notes for _ in range(2)]
    assert notes[0] == notes[1]
    assert "no training error" in notes[0][0]


def test_the_limit_evicts_the_least_recently_used_and_clearing_spares_other_files(cli, tmp_path):
    cache = Cache(tmp_path, 30_000, own_code_only=True)
    (tmp_path / "mine.txt").write_text("keep")
    for age, key in enumerate("abac"):
        cache.fetch(key * 32, lambda: {"x": np.random.default_rng(0).random(1200)})
        os.utime(tmp_path / f"{key * 32}.entry", (age, age))
    assert sorted(path.name[0] for *_, path in cache.entries()) == ["a", "c"]
    assert "Removed 2 entries" in cli("cache", "--clear", "--dir", tmp_path).out
    assert not list(cache.entries())
    assert (tmp_path / "mine.txt").exists()


def test_a_cache_that_cannot_be_made_only_adds_a_note(fits):
    Path("kept").write_text("a file in the way")
    assert fits()[0] == 12
    assert "cache.dir" in mcsx.Result.load("out").notes[0]


HELPED = """
from dataclasses import dataclass
from pathlib import Path
import mcsx

@dataclass
class Helped(mcsx.SklearnLearner):
    name = "helped"

    def estimator(self):
        from sklearn.tree import DecisionTreeClassifier
        return DecisionTreeClassifier(max_depth=1)

    def prepare(self, X, y, n_classes):
        from elsewhere import settings
        if Path("edit now").exists():
            Path(settings.__file__).write_text("SCALE = 1.0")
        return X * settings.SCALE, y, n_classes

@mcsx.hookimpl
def mcsx_learners():
    return [Helped]
"""


@pytest.mark.slow
def test_an_edit_to_a_helper_is_never_served_stale(tmp_path):
    plugin, helper = package_on_path(tmp_path / "site", "mcsx-helped", HELPED), tmp_path / "site/elsewhere/settings.py"
    helper.parent.mkdir()

    def error():
        finish(start("-m", *SMALL, "learner=helped", UNTRACKED, "out=out", environment=plugin))
        return mcsx.Result.load(next(Path("out").glob("0-*"))).metrics["test/error"]

    helper.write_text("SCALE = 1")
    original_error = error()
    helper.write_text("SCALE = 0")
    # This run fits with the old helper, and edits the helper's file while it runs.
    Path("edit now").touch()
    assert error() > original_error + 0.3
    Path("edit now").unlink()
    assert error() == original_error
