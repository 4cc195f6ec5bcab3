"""If a test here fails after an upgrade, Hydra or submitit has changed: update mcsx/cli/hydra/adapter.py."""

import logging
from pathlib import Path

import pytest

from mcsx.cli.hydra.adapter import HydraApp, parse_flags, returning_submitit_errors


@pytest.fixture
def app(tmp_path, monkeypatch):
    # --info adds a handler to the root logger, which must not outlive the test.
    monkeypatch.setattr(logging.root, "handlers", [])
    level = logging.root.level
    for folder, value in (("own", 1), ("user", 2)):
        Path(folder).mkdir()
        Path(folder, "config.yaml").write_text(
            f"defaults: [_self_, override hydra/job_logging: none, override hydra/hydra_logging: none]\n"
            f"x: {value}\nhydra: {{job: {{chdir: false}}}}"
        )
    yield HydraApp(tmp_path / "own", "config", tmp_path / "user")
    logging.root.setLevel(level)


def test_hydra_has_the_flags_that_mcsx_reads():
    flags = parse_flags(["a=1", "-m", "b=2"])
    assert flags.overrides == ["a=1", "b=2"]
    assert flags.multirun
    assert {"help", "hydra_help", "cfg", "package", "resolve", "info", "config_dir", "config_name"} <= set(vars(flags))


def test_hydra_searches_the_user_s_folder_first(app):
    assert app.compose([]).x == 2


def test_hydra_returns_a_run_s_value(app):
    assert app.run(lambda config: config.x, ["x=3"]) == 3


def test_hydra_returns_a_sweep_s_values(app):
    (batch,) = app.multirun(lambda config: config.x, ["x=3,4"])
    assert [job.return_value for job in batch] == [3, 4]


@pytest.mark.parametrize(
    ("flag", "expected"), [("--cfg=job", "x: 2"), ("--info=searchpath", "command-line"), ("--hydra-help", "--multirun")]
)
def test_hydra_shows_what_a_flag_asks_for(app, capsys, flag, expected):
    app.show(parse_flags([flag]), [])
    assert expected in capsys.readouterr().out


def test_the_submitit_launcher_returns_the_error_of_a_job_without_a_result(app, monkeypatch):
    import submitit
    from hydra.core.plugins import Plugins

    Path("logs").mkdir()
    job = submitit.Job("logs", "1")
    monkeypatch.setattr(submitit.Job, "wait", lambda self: None)
    monkeypatch.setattr(submitit.Job, "_results_timeout_s", 0)
    monkeypatch.setattr(submitit.Job, "state", "FAILED")
    monkeypatch.setattr(submitit.AutoExecutor, "map_array", lambda *arguments: [job])
    config = app.compose(["hydra/launcher=submitit_local", "hydra.sweep.dir=out"], is_sweep=True)
    launcher = Plugins.instance().instantiate_launcher(None, print, config)
    with returning_submitit_errors():
        (returned,) = launcher.launch([["x=3"]], 0)
    assert isinstance(returned, RuntimeError)
    with pytest.raises(RuntimeError):
        job.results()
