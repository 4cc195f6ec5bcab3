"""The wheel and a plugin, installed by pip and run away from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, SMALL, UNTRACKED, finish, start

import mcsx

pytestmark = pytest.mark.slow


def pip_install(source, target):
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*command, "--target", target, source], check=True)
    return {"PYTHONPATH": str(Path(target).resolve())}


def test_a_read_only_wheel_runs_from_any_folder(tmp_path):
    environment = pip_install(ROOT, "site")
    # Permissions do not stop root, so each place where Numba could cache is taken by a file.
    for folder in list(Path("site/mcsx").rglob("__pycache__")):
        folder.rename(folder.with_name("moved"))
        folder.touch()
    Path("blocked").touch()
    environment |= dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "blocked"))
    where = subprocess.check_output(
        [sys.executable, "-c", "import mcsx; print(mcsx.__file__)"], env=os.environ | environment
    )
    assert where.decode().startswith(environment["PYTHONPATH"])
    assert Path("site/mcsx/conf/ensemble/bagging.yaml").is_file()
    finish(start(*SMALL, UNTRACKED, "out=out", environment=environment))
    assert mcsx.Result.load("out").metrics["test/error"] < 0.1
    assert not list(tmp_path.rglob("*.nbi"))


def test_the_tutorial_takes_an_empty_folder_to_a_working_combiner():
    text = (ROOT / "docs" / "plugins.md").read_text()
    Path("mine").mkdir()
    files = re.findall(r"^`(mine/[\w.]+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL | re.MULTILINE)
    assert len(files) == 2
    for name, content in files:
        Path(name).write_text(content)
    environment = pip_install("./mine", "site")
    commands = re.search(r"```sh\npip install -e \./mine\n(.*?)```", text, re.DOTALL)[1].splitlines()
    assert [command.split()[1] for command in commands] == ["plugins", "check", "combiner=mine"]
    for command in commands[:2]:
        assert "mine" in finish(start(*command.split()[1:], environment=environment))
    finish(start(*commands[2].split()[1:], *SMALL, UNTRACKED, "out=out", environment=environment))
    assert mcsx.Result.load("out").config["combiner"] == {"name": "mine", "at_least": 0.8}
