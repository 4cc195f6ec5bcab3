"""Compose a run or a sweep with Hydra, and run it."""

import argparse
import os
import re
import string
import textwrap
import uuid
from pathlib import Path
from typing import Any

# `hydra.main` prints tracebacks and drops the jobs' results, so its three steps are taken here. Hydra is pinned for it.
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from yaml import YAMLError

from mcsx import __version__
from mcsx.cli import COMMANDS, terminal
from mcsx.cli.hydra.grid import Grid
from mcsx.cli.hydra.messages import check_launcher, translated
from mcsx.cli.hydra.multirun import check_ends, run_sweep, sweep_folder
from mcsx.cli.hydra.overrides import rewritten
from mcsx.cli.hydra.schema import CONF, choices, store_schema, typed
from mcsx.cli.hydra.study_files import add_config_dir, check_study
from mcsx.cli.hydra.task import Task, without_hydra
from mcsx.cli.summaries import show_places_of
from mcsx.cli.warming import warming_up
from mcsx.errors import McsxError, suggestion
from mcsx.results.publish import TrackingSettings


def run(arguments: list[str]) -> int:
    if "--version" in arguments:
        terminal.say(f"mcsx {__version__}")
        return 0
    if arguments and not re.search(r"^[-~]|=", arguments[0]):
        raise McsxError(_no_command(arguments[0]))
    parser = get_args_parser()
    parser.prog = "mcsx"
    parser.error = terminal.Parser("", None).error  # type: ignore[method-assign]
    flags = parser.parse_intermixed_args(arguments)
    flags.typed = arguments
    store_schema()
    search_path = create_config_search_path(str(CONF))
    if flags.config_dir:
        add_config_dir(search_path, flags.config_dir)
    overrides = [rewritten(override, flags.multirun) for override in flags.overrides]
    hydra = Hydra.create_main_hydra2("mcsx", search_path)
    try:
        return _dispatch(hydra, flags, overrides)
    except HydraException as error:
        raise McsxError(translated(error, hydra)) from None
    except YAMLError as error:
        raise McsxError(f"A study file is not valid YAML: {' '.join(str(error).split())}") from None
    finally:
        GlobalHydra.instance().clear()


def _no_command(word: str) -> str:
    if word.partition(".")[0] in choices():
        return f"An option is written with no spaces, as {word}=VALUE."
    return f"There is no command '{word}'. {suggestion(word, COMMANDS)}"


def _dispatch(hydra: Hydra, flags: argparse.Namespace, overrides: list[str]) -> int:
    name = flags.config_name or "config"
    if flags.help:
        _show_help(hydra, hydra.compose_config(name, overrides, RunMode.RUN))
    elif flags.hydra_help:
        hydra.hydra_help(name, get_args_parser(), flags)
    elif flags.cfg:
        hydra.show_cfg(name, overrides, flags.cfg, flags.package, flags.resolve)
    elif flags.info:
        hydra.show_info(flags.info, name, overrides)
    else:
        with warming_up():
            return _launch(hydra, name, overrides, flags)
    return 0


def _show_help(hydra: Hydra, config: Any) -> None:
    """Hydra's own listing of the groups copies every stored config dozens of times, which takes seconds."""
    listed = {**choices(), "experiment": hydra.config_loader.get_group_options("experiment")}
    lines = (
        textwrap.fill(f"{group}: {', '.join(names)}", 100, subsequent_indent="    ") for group, names in listed.items()
    )
    template = string.Template(config.hydra.help.template)
    terminal.say(
        template.substitute(APP_CONFIG_GROUPS="\n".join(lines), CONFIG=OmegaConf.to_yaml(without_hydra(config)))
    )


def _launch(hydra: Hydra, name: str, overrides: list[str], flags: argparse.Namespace) -> int:
    is_sweep, params = _study_s_sweep(hydra, name, overrides)
    is_sweep, grid = is_sweep or flags.multirun, Grid()
    if is_sweep:
        overrides = [rewritten(override, True) for override in flags.overrides]
        grid = Grid.of(params, overrides, hydra.config_loader)
        overrides = grid.loosened(overrides)
    config = hydra.compose_config(name, overrides, RunMode.MULTIRUN if is_sweep else RunMode.RUN)
    check_study(config, overrides, is_sweep)
    if not (is_sweep or config.hydra.mode == RunMode.MULTIRUN):
        out = Path(config.out).expanduser() if config.out else terminal.new_folder()
        settled = _settled(config, overrides, out)
        outcome = hydra.run(name, _task(config, flags, grid).single, settled, with_log_configuration=False).return_value
        if isinstance(outcome, Exception):
            raise outcome
        show_places_of(outcome.result, outcome.out)
        return 0
    check_launcher(config)
    check_ends(hydra, name, overrides, grid)
    command = terminal.command_line(*flags.typed)
    with sweep_folder(config.out, command) as out:
        return run_sweep(hydra, name, _settled(config, overrides, out), _task(config, flags, grid), out, command)


def _study_s_sweep(hydra: Hydra, name: str, overrides: list[str]) -> tuple[bool, Any]:
    """Whether the study file, if there is one, asks for a sweep; and its swept keys."""
    study = [text for text in overrides if re.fullmatch(r"experiment=[^,(]+", text)]
    if not study:
        return False, None
    config = hydra.compose_config(name, study, RunMode.RUN)
    return config.hydra.mode == RunMode.MULTIRUN, config.hydra.sweeper.get("params")


def _settled(config: Any, overrides: list[str], out: Path) -> list[str]:
    """Workers share neither the clock nor the environment, so both are read here."""
    settled = [*(override for override in overrides if not override.startswith("out=")), f"out={typed(str(out))}"]
    for option, variable in (("uri", "MLFLOW_TRACKING_URI"), ("experiment", "MLFLOW_EXPERIMENT_NAME")):
        is_typed = any(override.lstrip("+").startswith(f"tracking.{option}=") for override in overrides)
        is_default = not is_typed and config.tracking[option] == getattr(TrackingSettings, option)
        if is_default and (value := os.environ.get(variable)):
            settled.append(f"tracking.{option}={typed(value)}")
    return settled


def _task(config: Any, flags: argparse.Namespace, grid: Grid) -> Task:
    located_by = {"--config-dir": flags.config_dir, "--config-name": flags.config_name}
    kept_flags = tuple(f"{flag}={value}" for flag, value in located_by.items() if value)
    launcher = config.hydra.runtime.choices["hydra/launcher"]
    is_local = launcher in ("joblib", "submitit_local") or (launcher == "dask" and not config.hydra.launcher.address)
    return Task(uuid.uuid4().hex, os.getpid(), os.getcwd(), kept_flags, is_local, grid)
