"""A saved rule gives the same results with only the packages of requirements-apply.txt."""

import json
import os
import subprocess
import sys
import tomllib
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from packaging.requirements import Requirement
from support import ROOT, soft

import mcsx
from mcsx.components.registry import registry
from mcsx.recommendation.guarantee import Guarantee
from mcsx.toolkit import build

REQUIREMENTS = [line for line in (ROOT / "requirements-apply.txt").read_text().splitlines() if line[0] != "#"]
# Applies every rule in rules/ in each of the ways that the manual promises, and saves the results.
APPLY_ALL = """
import json, pathlib, warnings
import numpy as np
import mcsx, mcsx.cli

warnings.simplefilter("ignore")
results = {}
for path in sorted(pathlib.Path("rules").iterdir()):
    rule = mcsx.Recommendation.load(path)
    answers = json.loads(pathlib.Path(f"{rule.soft}.json").read_text())
    status = mcsx.cli.main(["apply", str(path), f"{rule.soft}.csv", "--probabilities", "--out", "out.csv"])
    members = {name: lambda rows, name=name: [answers[name][row] for row in rows] for name in rule.members}
    asked = rule.ask(members, np.arange(len(answers["slice"])), answers["slice"])
    sources = [asked] if rule.soft else [asked, answers]
    methods = (rule.predict, rule.predict_proba, rule.accepts, rule.degraded)
    results[path.name] = [status, pathlib.Path("out.csv").read_text()]
    results[path.name] += [method(source).tolist() for method in methods for source in sources]
pathlib.Path("results.json").write_text(json.dumps(results))
"""


def link_with_dependencies(requirement, folder):
    package = distribution(requirement.name)
    for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
        if not (folder / name).exists():
            (folder / name).symlink_to(package.locate_file(name))
    for needed in map(Requirement, package.requires or []):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            link_with_dependencies(needed, folder)


@pytest.fixture
def light_python(tmp_path_factory):
    """Run a Python that sees only the standard library, mcsx and the packages of a light install."""
    site = tmp_path_factory.mktemp("site")
    (site / "mcsx").symlink_to(ROOT / "mcsx")
    for requirement in REQUIREMENTS:
        link_with_dependencies(Requirement(requirement), site)

    def run(*arguments, status=0):
        environment = os.environ | {"PYTHONPATH": str(site)}
        ended = subprocess.run([sys.executable, "-S", *arguments], env=environment, capture_output=True, text=True)
        assert ended.returncode == status, ended.stderr
        return ended.stderr

    return run


def save_a_rule_for_each_combiner():
    """Save a rule for each built-in combiner and each kind of answer that it accepts, and new answers of each kind."""
    slices = ["north", "south"] * 30
    with_probabilities = soft(60, 3, 3, slices=slices)
    labels = np.where(np.arange(180).reshape(60, 3) % 7, with_probabilities.labels, None)
    with_labels = mcsx.Predictions.from_labels(labels, with_probabilities.y, slices=slices)
    names = [name for name, entry in registry().entries("combiner").items() if entry.package == "mcsx"]
    guarantee = Guarantee("max_error", 0.1, 0.9, threshold=0.6, answer_rates=(0.8, 0.8, 0.8))
    Path("rules").mkdir()
    for p, is_soft in ((with_labels, False), (with_probabilities, True)):
        outputs = p.probabilities.swapaxes(0, 1) if is_soft else labels.T
        answers = dict(zip(p.names, outputs.tolist(), strict=True))
        Path(f"{is_soft}.json").write_text(json.dumps(answers | {"slice": slices}))
        if is_soft:
            answers = {f"{name}:{c}": np.array(answers[name])[:, c] for name in p.names for c in range(3)}
        pd.DataFrame({"id": range(60), **answers, "slice": slices}).to_csv(f"{is_soft}.csv", index=False)
        for name in names:
            combiner = build(mcsx.Combiner, name, **registry().entries("combiner")[name].cls.example)
            if is_soft or "probabilities" not in combiner.needs:
                fitted = combiner.fitted(replace(p, in_bag=np.zeros((60, 3), bool)))
                rule = mcsx.Recommendation(p.names, p.weights, p.classes, fitted, is_soft, slices="slice")
                replace(rule, guarantee=guarantee).save(f"rules/{name}_{is_soft}.json")


def test_the_light_requirements_are_among_the_full_ones():
    assert set(REQUIREMENTS) < set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])


def test_every_built_in_combiner_decides_as_in_a_full_install(light_python):
    save_a_rule_for_each_combiner()
    exec(APPLY_ALL, {})
    expected = Path("results.json").rename("full.json").read_text()
    assert {results[0] for results in json.loads(expected).values()} == {0}
    light_python("-c", APPLY_ALL)
    assert Path("results.json").read_text() == expected


def test_a_stored_rule_for_open_answers_decides_as_it_did(light_python):
    folder = ROOT / "tests" / "formats" / "3" / "open_answers"
    light_python("-m", "mcsx", "apply", folder, folder / "new.csv", "--out", "applied.csv")
    assert Path("applied.csv").read_text() == (folder / "applied.csv").read_text()


@pytest.mark.parametrize("arguments", [["audit", "rows.csv"], ["ensemble=bagging"]])
def test_other_commands_say_what_to_install(light_python, arguments):
    assert "install mcsx again without --no-deps" in light_python("-m", "mcsx", *arguments, status=2)


def test_a_file_that_needs_another_package_names_it(light_python):
    rule = ROOT / "tests" / "formats" / "1" / "recommendation.json"
    message = light_python("-m", "mcsx", "apply", rule, "new.parquet", status=1)
    assert message.startswith("Error: This needs the Python module 'pyarrow', which is not installed.")
