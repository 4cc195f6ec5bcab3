"""Warnings become a result's notes, without disturbing other warnings or other threads."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

import mcsx
from mcsx.errors import collecting_notes

SMALL = {"dataset": "iris", "ensemble": {"size": 2}, "protocol": "holdout", "metrics": "error"}


def warning_combiner(text, category):
    @dataclass
    class Warns(mcsx.Combiner):
        name = "warns"

        def predict(self, p):
            warnings.warn(text, category, stacklevel=1)
            return p.codes[:, 0]

    return Warns()


@pytest.mark.parametrize("category", [DeprecationWarning, FutureWarning])
def test_a_warning_of_a_coming_change_reaches_the_user_once(category):
    with pytest.warns(category, match="going away") as shown:
        result = mcsx.run(**SMALL, combiner=warning_combiner("going away", category))
    assert result.notes == []
    assert len(shown) == 1


def test_the_command_prints_a_warning_of_a_coming_change(cli, install):
    install(type(warning_combiner("going away", FutureWarning)))
    ended = cli("dataset=iris", "ensemble.size=2", "metrics=error", "combiner=warns", "tracking.enabled=false")
    assert "FutureWarning: going away" in ended.err


@pytest.mark.parametrize("action", ["ignore", "error", "default"])
@pytest.mark.parametrize(("category", "note"), [(mcsx.McsxWarning, "careful"), (UserWarning, "UserWarning: careful")])
def test_every_run_gets_its_note_whatever_the_user_s_filters(action, category, note):
    warnings.simplefilter(action, UserWarning)
    combiner = warning_combiner("careful", category)
    assert [mcsx.run(**SMALL, combiner=combiner).notes for _ in range(2)] == [[note], [note]]


def test_collecting_leaves_the_warnings_module_as_it_was():
    before = list(warnings.filters), warnings.showwarning
    with collecting_notes(), collecting_notes():
        pass
    assert (warnings.filters, warnings.showwarning) == before


def test_threads_keep_their_own_notes_and_a_bystander_keeps_its_warning():
    all_started, all_warned = threading.Barrier(3, timeout=60), threading.Barrier(3, timeout=60)

    def raise_warning(text):
        all_started.wait()
        warnings.warn(text, mcsx.McsxWarning, stacklevel=1)
        all_warned.wait()

    def collect(text):
        with collecting_notes() as notes:
            raise_warning(text)
        return notes

    with pytest.warns(mcsx.McsxWarning) as shown, ThreadPoolExecutor(2) as pool:
        notes = pool.map(collect, ["first", "second"])
        raise_warning("bystander")
    assert list(notes) == [["first"], ["second"]]
    assert [str(warning.message) for warning in shown] == ["bystander"]
