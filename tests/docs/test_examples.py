"""Every command and Python example in the manual runs, page by page, at small sizes."""

import itertools
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import ROOT, SMALL, labelled, model_server

import mcsx
from mcsx.cli import COMMANDS
from mcsx.components.protocol import make_trials
from mcsx.fitting.members import generate

pytestmark = pytest.mark.slow
GENERATED = ("api.md", "reference.md")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *sorted(ROOT.glob("plugins/*/README.md"))]
# A block, with the name of the file that it is if the line before it says so.
BLOCK = re.compile(r"^(?:`([\w./-]+)`:\n\n)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture
def small(monkeypatch):
    """Two trials of eight members; and no server, which tests/report starts for real."""

    def few_members(ensemble, training):
        first = SimpleNamespace(name=ensemble.name, generate=lambda rows: itertools.islice(ensemble.generate(rows), 8))
        return generate(first, training)

    @contextmanager
    def serving(store, port):
        yield SimpleNamespace(wait=lambda: 0)

    monkeypatch.setattr("mcsx.jobs.run.sources.generate", few_members)
    # The check for sequential members generates them again, and would find more than eight.
    monkeypatch.setattr("mcsx.fitting.members.zip_longest", zip)
    monkeypatch.setattr("mcsx.jobs.run.job.make_trials", lambda *arguments: make_trials(*arguments)[:2])
    monkeypatch.setattr("mcsx.results.mlflow.ui.serving", serving)


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield stack


def check_production(session):
    served, rule, changed_models = session["served"], session["rule"], session["models"]
    assert 0.5 < len(session["decided"]) / len(served) < 1
    assert session["error"] < 0.035
    assert served.deferred.tolist() == session["classifier"].predict_frame(session["X_new"]).deferred.tolist()
    assert not served.degraded.any()
    assert not mcsx.monitor(rule, rule.ask(session["classifier"].models, session["X_new"])).alarm
    assert mcsx.monitor(rule, rule.ask(changed_models, session["X_new"])).changed == ["neighbours"]


def check_language_models(session):
    plan, difference = pd.read_csv("plan/frontier.csv").set_index("plan"), pd.read_csv("rates/differences.csv").iloc[0]
    assert plan.members["recommended"] == "medium → small → large"
    assert plan.price["recommended"] / plan.price.max() == pytest.approx(0.5, abs=0.05)
    assert round(np.mean([vote.n_samples for vote in session["votes"]])) == 7
    assert difference["first"] == "new"
    assert 0 < difference.low < 0.15 < difference.high


# The checks of what a page's examples have computed.
CHECKS = {"production.md": check_production, "language-models.md": check_language_models}


def write_the_files_that_the_manual_names():
    p, rng = labelled(90, 6), np.random.default_rng(0)
    p.to_frame().assign(**{"class": p.y}).to_csv("predictions.csv", index=False)
    p.to_frame()[:5].to_csv("new.csv", index=False)
    calls = p.to_frame().assign(id=range(90), **{"class": p.y}).melt(["id", "class"], None, "model", "answer")
    calls.assign(dollars=np.linspace(0.001, 0.03, len(calls))).to_csv("calls.csv", index=False)
    pd.DataFrame(p.y[:, None] + rng.normal(size=(90, 3))).add_prefix("x").assign(**{"class": p.y}).to_csv("data.csv")
    rows = pd.DataFrame({"id": np.arange(90), "target": p.y % 2})
    rows.to_csv("train.csv", index=False)
    for name in ("oof_glm", "oof_rf", "test_glm", "test_rf", "sample_submission"):
        rows.assign(target=0.3 * rows.target + 0.7 * rng.random(90)).to_csv(f"{name}.csv", index=False)


def run_line(line, cli):
    program, *arguments = shlex.split(line, comments=True)
    if program == "mcsx":
        # tests/cli starts each launcher's workers for real; here its options are only composed.
        on_workers = any(argument.startswith("hydra/launcher") for argument in arguments)
        cli(*([a.partition(",")[0] for a in arguments if a != "-m"] + ["--cfg", "hydra"] if on_workers else arguments))
    elif program == "make":
        subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
    elif arguments[:2] == ["install", "-r"]:
        assert (ROOT / arguments[2]).exists()
    else:
        assert (program, arguments[0]) == ("pip", "install")
        folder = re.sub(r"\[.*", "", arguments[-1])
        assert (ROOT / folder / "pyproject.toml").exists() or Path(folder, "pyproject.toml").exists()


def test_each_command_s_help_has_an_example_that_runs(cli, small, capsys):
    write_the_files_that_the_manual_names()
    cli(*SMALL)
    # The examples of some commands use what those of others have written.
    for command in sorted(COMMANDS, key=lambda name: name in ("apply", "monitor")):
        with pytest.raises(SystemExit):
            cli(command, "--help")
        example = capsys.readouterr().out.partition("example:")[2].strip()
        assert example.startswith(f"mcsx {command}")
        run_line(example, cli)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name not in GENERATED], ids=lambda page: str(page.relative_to(ROOT))
)
def test_the_page_s_examples_run(page, cli, install, small, monkeypatch, servers):
    write_the_files_that_the_manual_names()
    monkeypatch.setitem(sys.modules, "example", ModuleType("example"))
    session = vars(sys.modules["example"])
    address = "no server has started"
    for file, language, text in BLOCK.findall(page.read_text()):
        # The manual's port may be taken, so the server gets a free one.
        text = text.replace("127.0.0.1:5001", address).replace(" --port 5001", "")
        namespace = session
        if file.endswith(".py"):
            # A file is a module of its own: the page's other examples must import what they use from it.
            module = ModuleType(Path(file).stem)
            monkeypatch.setitem(sys.modules, module.__name__, module)
            namespace = vars(module)
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(text)
        if language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        if file.endswith(".py"):  # tests/test_installing.py installs it with pip.
            hooks = {name: value for name, value in namespace.items() if name.startswith("mcsx_")}
            install(package=Path(file).stem.replace("_", "-"), **hooks)
        if language == "sh" and text.startswith("mlflow models serve"):
            address = servers.enter_context(model_server(*shlex.split(text)[3:]))
        elif language == "sh":
            for line in text.replace("\\\n", " ").splitlines():
                run_line(line, cli)
        assert file or language in ("sh", "python", "text"), f"a block of '{language}' would go untested"
    if page.name in CHECKS:
        CHECKS[page.name](session)
