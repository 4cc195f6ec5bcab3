"""A program written against a release keeps working."""

import json
import pkgutil
from pathlib import Path

import pytest
from releases.surface import surface

import mcsx

RELEASES = {path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("*.json")}


def broken_promises(released, now):
    listed = [part for part in released if part != "signatures"]
    broken = [f"{part}: {name}" for part in listed for name in released[part] if name not in now[part]]
    for function, before in released["signatures"].items():
        after = now["signatures"].get(function, {})
        for name, facts in before.items():
            if not facts.items() <= after.get(name, {}).items():
                broken.append(f"{function}: {name} was {facts}")
        for name in after.keys() - before.keys():
            if "default" not in after[name] and not after[name]["kind"].startswith("VAR_"):
                broken.append(f"{function}: {name} is newly required")
    return broken


def test_all_that_was_released_is_still_there():
    now = surface()
    assert RELEASES
    assert {commit: broken_promises(released, now) for commit, released in RELEASES.items()} == dict.fromkeys(
        RELEASES, []
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda now: now["names"].remove("duel"),
        lambda now: now["names"].remove("Predictions.first"),
        lambda now: now["hooks"].remove("mcsx_run_ended(status)"),
        lambda now: now["flags"].remove("audit --folds"),
        lambda now: now["config"].remove("ensemble=bagging ensemble.sample=1.0"),
        lambda now: now["stored"].remove("run: test/log_loss (bits)"),
        lambda now: now["signatures"]["audit"].pop("folds"),
        lambda now: now["signatures"]["audit"]["keep"].update(default="3"),
        lambda now: now["signatures"]["combine"]["combiner"].update(place=2),
        lambda now: now["signatures"]["combine"].update(weights={"kind": "KEYWORD_ONLY"}),
    ],
)
def test_each_kind_of_break_is_noticed(change):
    now = json.loads(json.dumps(RELEASES["1ec2505"]))
    change(now)
    assert len(broken_promises(RELEASES["1ec2505"], now)) == 1


def test_no_module_hides_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(mcsx.__path__)} & set(mcsx.__all__)
