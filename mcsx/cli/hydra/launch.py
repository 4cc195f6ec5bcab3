"""Handle `mcsx key=value ...`: build the configuration with Hydra, then start a single run or a sweep."""

import argparse
import functools
import os
import re
import string
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from mcsx import __version__
from mcsx.cli import COMMANDS, terminal
from mcsx.cli.hydra.adapter import HydraApp, parse_flags, wrapping_launcher
from mcsx.cli.hydra.app import opened_app
from mcsx.cli.hydra.completion import complete
from mcsx.cli.hydra.launcher import SWEEPER_DIRECTIONS, ScoringLauncher, sweeper_direction
from mcsx.cli.hydra.messages import check_choices, check_launcher, check_study
from mcsx.cli.hydra.overrides import Grid, key_of, pick_sweep_job, rewrite_override
from mcsx.cli.hydra.schema import available_choices, choices, to_override_value
from mcsx.cli.hydra.task import SweepTask, build_job, run_single, without_hydra
from mcsx.cli.summaries import show_result_locations, show_sweep
from mcsx.cli.warming import warming_up
from mcsx.errors import McsxError, suggestion, warn
from mcsx.jobs.run.config import Goal
from mcsx.jobs.sweep.engine import ONE_GOAL, Sweep
from mcsx.results.files import make_folder, write_atomically
from mcsx.results.folders import locked_folder
from mcsx.results.mlflow.store import Store
from mcsx.results.publish import TrackingSettings, experiment_name

_GRID_SWEEPER = "hydra_plugins.mcsx_sweeper.GridSweeper"
# A sweep without `out` keeps this file in its folder until it ends. The file holds the sweep's command line.
_UNFINISHED = ".unfinished"


def run(arguments: list[str]) -> int:
    if "--version" in arguments:
        terminal.say(f"mcsx {__version__}")
        return 0
    if arguments and not re.search(r"^[-~]|=", arguments[0]):
        raise McsxError(_unknown_command_message(arguments[0]))
    flags = parse_flags(arguments)
    if flags.shell_completion:
        complete(flags.overrides)
        return 0
    flags.raw_arguments = arguments
    with opened_app(flags.config_dir, flags.config_name) as app:
        return _dispatch(app, flags)


def _unknown_command_message(word: str) -> str:
    if word.partition(".")[0] in choices():
        return f"'{word}' is an option and needs a value. Write it with no spaces, as {word}=VALUE."
    if word in ("run", "sweep"):
        return (
            f"There is no command '{word}'. To start a run, give only its options, as in mcsx ensemble=bagging. For a "
            "sweep, add -m."
        )
    return f"There is no command '{word}'. {suggestion(word, COMMANDS)}"


def _dispatch(app: HydraApp, flags: argparse.Namespace) -> int:
    check_choices(flags.overrides, app.config_loader)
    overrides = [rewrite_override(override, flags.multirun) for override in flags.overrides]
    if flags.help:
        _show_help(app, app.compose(overrides))
    elif flags.hydra_help or flags.cfg or flags.info:
        app.show(flags, overrides)
    else:
        with warming_up():
            return _launch(app, overrides, flags)
    return 0


def _show_help(app: HydraApp, config: DictConfig) -> None:
    """Print the text of `mcsx --help`.

    Hydra could print it, but Hydra copies every stored config dozens of times to list the groups, which takes seconds.
    """
    listed = {**available_choices(app.config_loader), "experiment": app.config_loader.get_group_options("experiment")}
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
    check_study(config, overrides, app.config_loader, sweep=False)
    out = Path(config.out).expanduser() if config.out else terminal.new_folder()
    overrides = _with_out(_with_tracking_variables(config, overrides), out)
    result = app.run(functools.partial(run_single, _config_flags(flags)), overrides)
    if isinstance(result, Exception):
        raise result
    show_result_locations(result, out)
    return 0


def _sweep_of_study(app: HydraApp, overrides: list[str]) -> tuple[bool, Any]:
    """Read the sweep settings from the YAML file that the argument `experiment=NAME` selects.

    Return whether the file turns on Hydra's multirun mode, and the option values that it lists to sweep over.
    """
    study = [text for text in overrides if re.fullmatch(r"experiment=[^,(]+", text)]
    if not study:
        return False, None
    config = app.compose(study)
    return config.hydra.mode == RunMode.MULTIRUN, config.hydra.sweeper.get("params")


def _config_flags(flags: argparse.Namespace) -> list[str]:
    """Return the user's --config-dir and --config-name flags, to include in the command line saved with a result."""
    values = {"--config-dir": flags.config_dir, "--config-name": flags.config_name}
    return [f"{flag}={value}" for flag, value in values.items() if value]


def _with_out(overrides: list[str], out: Path) -> list[str]:
    others = [override for override in overrides if not override.startswith("out=")]
    return [*others, f"out={to_override_value(str(out))}"]


def _with_tracking_variables(config: DictConfig, overrides: list[str]) -> list[str]:
    """Add MLflow's environment variables as overrides, because workers do not share this process's environment."""
    extended = list(overrides)
    for option in ("uri", "experiment"):
        is_overridden = any(key_of(override) == f"tracking.{option}" for override in overrides)
        is_default = not is_overridden and config.tracking[option] == getattr(TrackingSettings, option)
        if not is_default:
            continue
        if option == "uri":
            value = os.environ.get("MLFLOW_TRACKING_URI")
        else:
            value = experiment_name(None, config.tracking.uri, config.tracking.enabled)
        if value and value != config.tracking[option]:
            extended.append(f"tracking.{option}={to_override_value(value)}")
    return extended


def _run_sweep(app: HydraApp, params: Any, flags: argparse.Namespace) -> int:
    overrides = [rewrite_override(override, sweep=True) for override in flags.overrides]
    grid = Grid(params, overrides, app.config_loader)
    overrides = grid.force_partial_options(overrides)
    config = app.compose(overrides, is_sweep=True)
    check_study(config, overrides, app.config_loader, sweep=True)
    check_launcher(config)
    overrides = _with_tracking_variables(config, overrides)
    tracking = _check_first_and_last_job(app, overrides, grid)
    if {"optimize", "direction"} & set(grid.swept):
        raise McsxError(ONE_GOAL)
    goal = Goal.of(cast(Mapping[str, Any], config))
    direction = sweeper_direction(config)
    if direction and goal.direction:
        direction = goal.direction
        overrides.append(f"hydra.sweeper.direction={SWEEPER_DIRECTIONS[direction]}")
    command = terminal.command_line(*flags.raw_arguments)
    with _sweep_folder(config.out, command) as out:
        overrides = _with_out(overrides, out)
        # Replace only Hydra's default sweeper. If the user chose another sweeper, keep it.
        if config.hydra.runtime.choices["hydra/sweeper"] == "basic":
            overrides.append(f"hydra.sweeper._target_={_GRID_SWEEPER}")
        is_tuning = not config.hydra.sweeper._target_.endswith(".BasicSweeper")
        sweep = Sweep(out, command, _has_local_workers(config), terminal.describe_error, goal, is_tuning)
        launcher = ScoringLauncher(sweep, grid, direction)
        try:
            with wrapping_launcher(launcher.wrap):
                app.multirun(SweepTask(sweep, _config_flags(flags), grid.swept, grid.partial), overrides)
        finally:
            # Some sweepers save the configuration in this file, which would expose a password in the tracking URI.
            (out / "multirun.yaml").unlink(missing_ok=True)
        summary = sweep.finish(launcher.outcomes, tracking)
        status = show_sweep(summary, out)
        if summary.results:
            # The results are saved by now. Raise any error in `optimize`, so that it cannot pass for success.
            goal.checked_direction(summary.results)
        return status


def _has_local_workers(config: DictConfig) -> bool:
    launcher = config.hydra.runtime.choices["hydra/launcher"]
    return launcher in ("joblib", "submitit_local") or (launcher == "dask" and not config.hydra.launcher.address)


def _check_first_and_last_job(app: HydraApp, overrides: list[str], grid: Grid) -> TrackingSettings | None:
    """Find mistakes in a sweep's options before it starts, by building its first job and, if that fails, its last.

    Return the MLflow settings of the job that could be built. If both fail with the same error, raise it, because the
    other jobs would repeat it. If they fail with different errors, return None.
    """
    errors = []
    for index in (0, -1):
        try:
            config = app.compose(pick_sweep_job(overrides, index), is_sweep=True)
            job = build_job(without_hydra(config), grid.partial)
        except McsxError as error:
            errors.append(str(error))
        else:
            _warn_if_untracked(job.tracking)
            return job.tracking
    if errors[0] == errors[1]:
        raise McsxError(errors[0])
    return None


def _warn_if_untracked(tracking: TrackingSettings) -> None:
    """Warn before a sweep starts if MLflow cannot be reached. The jobs' warnings are printed only when it ends."""
    try:
        if tracking.enabled:
            Store(tracking.uri).check_answers()
    except McsxError as error:
        warn(f"{error} The sweep continues, and saves its results on disk.")


@contextmanager
def _sweep_folder(requested: str | None, command: str) -> Iterator[Path]:
    """Yield the folder for a sweep's results, which is `requested` if the user set the `out` option.

    Otherwise, resume the newest folder that the same command left unfinished and no other process is using. If there is
    no such folder, create a new one.
    """
    if requested:
        out = Path(requested).expanduser()
        make_folder(out)
        yield out
        return
    new = terminal.new_folder()
    markers = sorted(new.parent.glob(f"*/{_UNFINISHED}"), reverse=True)
    unfinished = [marker.parent for marker in markers if marker.read_bytes() == command.encode()]
    for out in (*unfinished, new):
        make_folder(out)
        with locked_folder(out, wait=False) as is_free:
            if is_free:
                write_atomically(out / _UNFINISHED, command)
                yield out
                (out / _UNFINISHED).unlink()
                return
