import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("mcsx aud", ["audit"]),
        ("mcsx ensemble=bag", ["ensemble=bagging"]),
        ("mcsx -m ensemble=bagging,adaboost ensemble.sa", ["ensemble.sample="]),
        ("mcsx --config-dir 'my conf' ensemble=sm", ["ensemble=small"]),
        ("mcsx audit e", []),
        ("mcsx --config-dir missing e", []),
        ("mcsx ensemble=wrong ensemble.s", []),
    ],
)
def test_a_query_lists_the_completions_and_never_an_error(cli, monkeypatch, line, expected):
    Path("my conf/ensemble").mkdir(parents=True)
    Path("my conf/ensemble/small.yaml").write_text("defaults: [bagging]")
    monkeypatch.setenv("COMP_LINE", line)
    ended = cli("-sc", "query=bash")
    assert (ended.out.split(), ended.err) == (expected, "")


def test_an_unknown_shell_is_refused(cli):
    assert "bash, zsh or fish" in cli("-sc", "install=csh", status=2).err


@pytest.mark.slow
def test_bash_completes_a_choice(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    script = """
        eval "$(python -m mcsx -sc install=bash)"
        complete -p mcsx
        COMP_LINE="mcsx combiner=prod" COMP_CWORD=1
        hydra_bash_completion
        echo "${COMPREPLY[@]}"
    """
    registered, completed = subprocess.check_output(["bash", "-c", script], text=True).splitlines()
    assert registered.endswith("hydra_bash_completion mcsx")
    assert completed == "combiner=product"
