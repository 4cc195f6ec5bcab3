"""Compose a run or a sweep with Hydra, and run it."""

import argparse
import functools
import os
import re
import string
import textwrap
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from yaml import YAMLError

from mcsx import __version__
from mcsx.cli import COMMANDS, terminal
from mcsx.cli.hydra.adapter import HydraApp, parse_flags
from mcsx.cli.hydra.messages import check_launcher, check_study, translated
from mcsx.cli.hydra.overrides import Grid, key_of, one_of_sweep, rewritten
from mcsx.cli.hydra.schema import CONF, choices, store_schema, typed
from mcsx.cli.hydra.task import SweepTask, job_label, job_of, run_single, without_hydra
from mcsx.cli.summaries import show_places_of, show_sweep
from mcsx.cli.warming import warming_up
from mcsx.errors import McsxError, suggestion, warn
from mcsx.jobs.sweep.engine import Outcome, Sweep
from mcsx.results.files import holding, make_folder, write_atomically
from mcsx.results.mlflow.store import Store
from mcsx.results.publish import TrackingSettings

_GRID_SWEEPER = "hydra_plugins.mcsx_sweeper.GridSweeper"
_UNFINISHED = ".unfinished"


def run(arguments: list[str]) -> int:
    if "--version" in arguments:
        terminal.say(f"mcsx {__version__}")
        return 0
    if arguments and not re.search(r"^[-~]|=", arguments[0]):
        raise McsxError(_no_command(arguments[0]))
    flags = parse_flags(arguments)
    flags.typed = arguments
    store_schema()
    with closing(HydraApp(CONF, flags.config_name or "config", _user_folder(flags.config_dir))) as app:
        try:
            return _dispatch(app, flags)
        except HydraException as error:
            raise McsxError(translated(error, app.config_loader)) from None
        except YAMLError as error:
            raise McsxError(f"A study file is not valid YAML: {' '.join(str(error).split())}") from None


def _no_command(word: str) -> str:
    if word.partition(".")[0] in choices():
        return f"An option is written with no spaces, as {word}=VALUE."
    return f"There is no command '{word}'. {suggestion(word, COMMANDS)}"


def _user_folder(config_dir: str | None) -> Path | None:
    if not config_dir:
        return None
    folder = Path(config_dir).expanduser().resolve()
    if not folder.is_dir():
        raise McsxError(f"'{config_dir}' is not a folder. Check --config-dir.")
    return folder


def _dispatch(app: HydraApp, flags: argparse.Namespace) -> int:
    overrides = [rewritten(override, flags.multirun) for override in flags.overrides]
    if flags.help:
        _show_help(app, app.compose(overrides))
    elif flags.hydra_help or flags.cfg or flags.info:
        app.show(flags, overrides)
    else:
        with warming_up():
            return _launch(app, overrides, flags)
    return 0


def _show_help(app: HydraApp, config: DictConfig) -> None:
    """Hydra's own listing of the groups copies every stored config dozens of times, which takes seconds."""
    listed = {**choices(), "experiment": app.config_loader.get_group_options("experiment")}
    lines = (
        textwrap.fill(f"{group}: {', '.join(names)}", 100, subsequent_indent="    ") for group, names in listed.items()
    )
    template = string.Template(config.hydra.help.template)
    terminal.say(
        template.substitute(APP_CONFIG_GROUPS="\n".join(lines), CONFIG=OmegaConf.to_yaml(without_hydra(config)))
    )


def _launch(app: HydraApp, overrides: list[str], flags: argparse.Namespace) -> int:
    study_is_sweep, params = _sweep_of_study(app, overrides)
    if flags.multirun or study_is_sweep:
        return _run_sweep(app, params, flags)
    config = app.compose(overrides)
    if config.hydra.mode == RunMode.MULTIRUN:
        return _run_sweep(app, config.hydra.sweeper.get("params"), flags)
    check_study(config, overrides, sweep=False)
    out = Path(config.out).expanduser() if config.out else terminal.new_folder()
    overrides = _with_out(_with_tracking_variables(config, overrides), out)
    result = app.run(functools.partial(run_single, _config_flags(flags)), overrides)
    if isinstance(result, Exception):
        raise result
    show_places_of(result, out)
    return 0


def _sweep_of_study(app: HydraApp, overrides: list[str]) -> tuple[bool, Any]:
    """Return whether the study file, if there is one, asks for a sweep, and the keys that it sweeps."""
    study = [text for text in overrides if re.fullmatch(r"experiment=[^,(]+", text)]
    if not study:
        return False, None
    config = app.compose(study)
    return config.hydra.mode == RunMode.MULTIRUN, config.hydra.sweeper.get("params")


def _config_flags(flags: argparse.Namespace) -> list[str]:
    """Return the flags that say where the configuration files are, for the command that repeats a job."""
    values = {"--config-dir": flags.config_dir, "--config-name": flags.config_name}
    return [f"{flag}={value}" for flag, value in values.items() if value]


def _with_out(overrides: list[str], out: Path) -> list[str]:
    return [*(override for override in overrides if not override.startswith("out=")), f"out={typed(str(out))}"]


def _with_tracking_variables(config: DictConfig, overrides: list[str]) -> list[str]:
    """Add MLflow's environment variables as overrides, because workers do not share this process's environment."""
    settled = list(overrides)
    for option, variable in (("uri", "MLFLOW_TRACKING_URI"), ("experiment", "MLFLOW_EXPERIMENT_NAME")):
        is_typed = any(key_of(override) == f"tracking.{option}" for override in overrides)
        is_default = not is_typed and config.tracking[option] == getattr(TrackingSettings, option)
        if is_default and (value := os.environ.get(variable)):
            settled.append(f"tracking.{option}={typed(value)}")
    return settled


def _run_sweep(app: HydraApp, params: Any, flags: argparse.Namespace) -> int:
    overrides = [rewritten(override, sweep=True) for override in flags.overrides]
    grid = Grid(params, overrides, app.config_loader)
    overrides = grid.forcing_partial(overrides)
    config = app.compose(overrides, is_sweep=True)
    check_study(config, overrides, sweep=True)
    check_launcher(config)
    overrides = _with_tracking_variables(config, overrides)
    tracking = _check_first_and_last_job(app, overrides, grid)
    command = terminal.command_line(*flags.typed)
    with _sweep_folder(config.out, command) as out:
        overrides = _with_out(overrides, out)
        # Any other sweeper is the user's own choice, and is left in place.
        if config.hydra.runtime.choices["hydra/sweeper"] == "basic":
            overrides.append(f"hydra.sweeper._target_={_GRID_SWEEPER}")
        sweep = Sweep(out, command, _has_local_workers(config), terminal.explained)
        try:
            batches = app.multirun(SweepTask(sweep, _config_flags(flags), grid.swept, grid.partial), overrides)
        finally:
            # Some sweepers save the configuration here, with any password in the tracking URI.
            (out / "multirun.yaml").unlink(missing_ok=True)
        return show_sweep(sweep.finish(_outcomes(sweep, batches), tracking), out)


def _has_local_workers(config: DictConfig) -> bool:
    launcher = config.hydra.runtime.choices["hydra/launcher"]
    return launcher in ("joblib", "submitit_local") or (launcher == "dask" and not config.hydra.launcher.address)


def _outcomes(sweep: Sweep, batches: Any) -> list[Outcome]:
    """Unpack what the sweeper returned. A job that could not report back has an error as its return value."""
    outcomes = []
    for number, job in enumerate(job for batch in batches for job in batch):
        if isinstance(job.return_value, Outcome):
            outcomes.append(job.return_value)
        else:
            outcomes.append(sweep.lost_job(job_label(number, job.overrides), job.return_value))
    return outcomes


def _check_first_and_last_job(app: HydraApp, overrides: list[str], grid: Grid) -> TrackingSettings | None:
    """Raise an error that both jobs share, because every job between them would repeat it.

    Return the tracking settings of whichever job is valid.
    """
    faults = []
    for place in (0, -1):
        try:
            config = app.compose(one_of_sweep(overrides, place), is_sweep=True)
            job = job_of(without_hydra(config), grid.partial)
        except McsxError as error:
            faults.append(str(error))
        else:
            _warn_if_untracked(job.tracking)
            return job.tracking
    if faults[0] == faults[1]:
        raise McsxError(faults[0])
    return None


def _warn_if_untracked(tracking: TrackingSettings) -> None:
    """Now, rather than with the jobs' own warnings when the sweep is over."""
    try:
        if tracking.enabled:
            Store(tracking.uri).check_answers()
    except McsxError as error:
        warn(f"{error} The sweep goes on, and keeps its results on disk.")


@contextmanager
def _sweep_folder(given: str | None, command: str) -> Iterator[Path]:
    """Without `out`, the folder that the same command left unfinished, or else a new one."""
    if given:
        make_folder(Path(given).expanduser())
        yield Path(given).expanduser()
        return
    new = terminal.new_folder()
    marks = sorted(new.parent.glob(f"*/{_UNFINISHED}"), reverse=True)
    for out in (*(mark.parent for mark in marks if mark.read_bytes() == command.encode()), new):
        make_folder(out)
        with holding(out, wait=False) as is_free:
            if is_free:
                write_atomically(out / _UNFINISHED, command)
                yield out
                (out / _UNFINISHED).unlink()
                return
