from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from support import SMALL, UNTRACKED, finish, labelled, package_on_path, plugin_of, start

import mcsx
from mcsx.components.registry import Registry, build


@dataclass
class First(mcsx.Combiner):
    """Trusts one member."""

    name = "first"
    member: int = mcsx.option(0, "Which one.", minimum=0)

    def predict(self, p):
        return p.codes[:, min(self.member, p.n_members - 1)].clip(0)


def test_a_registered_component_is_an_option_everywhere(cli, install):
    install(First)
    assert "first" in cli("--help").out
    assert "member: 0" in cli("combiner=first", "--help").out
    assert "Trusts one member" in cli("plugins").out
    assert {"throwaway", "combiner.member", "Which"} <= set(cli("plugins", "first").out.split())
    cli(*SMALL, UNTRACKED, "combiner=first", "combiner.member=3", "out=out")
    assert mcsx.Result.load("out").method == "adaboost(size=6)/stump/first(member=3)"


def test_a_plugin_that_fails_to_import_is_named_and_stops_nothing_else(tmp_path):
    package_on_path(tmp_path, "a-broken", "import no_such_module")
    good = "import dataclasses, mcsx\n@dataclasses.dataclass\nclass Z(mcsx.Metric):\n    name = 'zed'\n"
    environment = package_on_path(tmp_path, "z-good", good + "@mcsx.hookimpl\ndef mcsx_metrics(): return [Z]\n")
    output = finish(start("plugins", environment=environment))
    assert output.count("'a-broken'") == 1
    assert "no_such_module" in output
    assert "metrics=zed" in output


def test_two_components_of_one_name_are_an_error_naming_both_packages(cli, install):
    install(type("Vote", (First,), {"name": "vote"}), package="rival")
    error = cli(*SMALL, status=2).err
    assert all(name in error for name in ("'vote'", "mcsx", "rival"))


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (plugin_of(First, mcsx_metric=lambda: [First]), "Did you mean 'mcsx_metrics'"),
        (plugin_of(mcsx_metrics=lambda: [First]), "First.*mcsx.Metric"),
        (plugin_of(type("Spaced", (First,), {"name": "a b"})), "Spaced.*name"),
        (plugin_of(type("Needy", (First,), {"needs": ("gpu",)})), "Needy.needs"),
        (type("Module", (), {"mcsx_combiners": staticmethod(lambda: [First])}), "@mcsx.hookimpl"),
    ],
)
def test_a_malformed_plugin_registers_nothing(plugin, message):
    registry = Registry()
    with pytest.raises(mcsx.McsxError, match=message):
        registry.add(plugin, "malformed")
    assert not registry.entries("combiner")


def test_observers_are_notified_of_a_run_and_cannot_break_it(cli, install):
    events = []
    install(
        mcsx_run_started=lambda run: 1 / 0,
        mcsx_run_progress=lambda done, total: events.append((done, total)),
        mcsx_run_ended=lambda run, status: events.append((status, (run.out / "summary.json").exists())),
    )
    warning = cli(*SMALL, UNTRACKED).err
    assert "'throwaway'" in warning
    assert "mcsx_run_started" in warning
    assert events == [(0, 2), (1, 2), (2, 2), ("finished", True)]


def test_options_are_checked_on_construction():
    assert build(mcsx.Combiner, First(), member="2").member == 2
    with pytest.raises(mcsx.McsxError, match="combiner.member=-1.*at least 0"):
        First(-1)


@pytest.mark.parametrize("support", [lambda p: p.answered, lambda p: np.full((p.n_rows, 3), np.nan), lambda p: None])
def test_support_that_is_not_rows_by_classes_is_refused(support):
    rule = type("Odd", (First,), {"support": lambda self, p: support(p), "predict": mcsx.Combiner.predict})()
    with pytest.raises(mcsx.McsxError, match=r"'first'.*\(200, 3\)"):
        mcsx.combine(labelled(), rule)


def test_the_curves_and_tables_of_a_plugin_metric_reach_the_report(cli, install):
    @dataclass
    class Rich(mcsx.Metric):
        name, unit = "rich", "furlongs"

        def measure(self, case):
            return {
                "size": case.predictions.n_members,
                "own/cuts": mcsx.Curve([3, 1], [0, 0.5], "cut"),
                "rows": mcsx.Table([{"zebra": 1}]),
            }

    install(Rich)
    assert "test/size" in cli(*SMALL, UNTRACKED, "metrics=rich", "report.figures=[svg]", "out=out").out
    assert all(word in Path("out/figures/further.svg").read_text() for word in ("own/cuts", "size", "furlongs"))
    assert "zebra" in Path("out/report.html").read_text()
