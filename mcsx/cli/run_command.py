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

from mcsx import __version__
from mcsx.builtin.tracking.store import Store
from mcsx.cli import COMMANDS, terminal
from mcsx.cli.jobs import Outcome, Task, job_label, job_of
from mcsx.cli.summaries import show_run, show_sweep
from mcsx.composing.overrides import first_of_sweep, rewritten
from mcsx.composing.schema import CONF, choices, declared_options, groups, store_schema, typed
from mcsx.errors import McsxError, suggestion, warn
from mcsx.experiment.settings import TrackingSettings
from mcsx.files import make_folder
from mcsx.options import options_of

_EXTRAS = {
    "dask": ("dask", "distributed"),
    "submitit_local": ("slurm", "submitit"),
    "submitit_slurm": ("slurm", "submitit"),
}


def run(arguments: list[str]) -> int:
    if "--version" in arguments:
        terminal.say(f"mcsx {__version__}")
        return 0
    if arguments and not re.search(r"^[-~]|=", arguments[0]):
        raise McsxError(f"There is no command '{arguments[0]}'. {suggestion(arguments[0], COMMANDS)}")
    parser = get_args_parser()
    parser.prog = "mcsx"
    parser.error = terminal.Parser("", None).error  # type: ignore[method-assign]
    flags = parser.parse_intermixed_args(arguments)
    flags.typed = arguments
    store_schema()
    search_path = create_config_search_path(str(CONF))
    if flags.config_dir:
        if not os.path.isdir(flags.config_dir):
            raise McsxError(f"'{flags.config_dir}' is not a folder. Check --config-dir.")
        search_path.append("command-line", f"file://{os.path.abspath(flags.config_dir)}")
    overrides = [rewritten(override, flags.multirun) for override in flags.overrides]
    hydra = Hydra.create_main_hydra2("mcsx", search_path)
    try:
        return _dispatch(hydra, flags, overrides)
    except HydraException as error:
        raise McsxError(_translated(error, hydra)) from None
    finally:
        GlobalHydra.instance().clear()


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
        template.substitute(APP_CONFIG_GROUPS="\n".join(lines), CONFIG=OmegaConf.to_yaml(_without_hydra(config)))
    )


def _launch(hydra: Hydra, name: str, overrides: list[str], flags: argparse.Namespace) -> int:
    config = hydra.compose_config(name, overrides, RunMode.MULTIRUN if flags.multirun else RunMode.RUN)
    # Workers share neither the clock nor the environment, so both are read here.
    out = Path(config.out).expanduser() if config.out else terminal.new_folder()
    settled = [f"out={typed(str(out))}"]
    if config.tracking.uri is None and (uri := os.environ.get("MLFLOW_TRACKING_URI")):
        settled.append(f"tracking.uri={typed(uri)}")
    overrides = [*(override for override in overrides if not override.startswith("out=")), *settled]
    kept_flags = [
        f"--{flag}={value}"
        for flag in ("config-dir", "config-name")
        if (value := getattr(flags, flag.replace("-", "_")))
    ]
    task = Task(uuid.uuid4().hex, os.getpid(), os.getcwd(), tuple(kept_flags))
    if not (flags.multirun or config.hydra.mode == RunMode.MULTIRUN):
        outcome = hydra.run(name, task.single, overrides, with_log_configuration=False).return_value
        if isinstance(outcome, Exception):
            raise outcome
        show_run(outcome)
        return 0
    _check_launcher(config)
    # A bad option would fail every job alike, so the first job's are checked before any starts.
    first = job_of(_without_hydra(hydra.compose_config(name, first_of_sweep(overrides), RunMode.MULTIRUN)))
    _warn_if_untracked(first.tracking)
    make_folder(out)
    try:
        batches = hydra.multirun(name, task.in_sweep, overrides, with_log_configuration=False)
    finally:
        # Hydra's record adds nothing to the summaries, and would keep a tracking URI's password.
        (out / "multirun.yaml").unlink(missing_ok=True)
    outcomes = [_outcome(number, job, out) for number, job in enumerate(job for batch in batches for job in batch)]
    return show_sweep(outcomes, out, terminal.command_line(*flags.typed))


def _warn_if_untracked(tracking: TrackingSettings) -> None:
    """Now, rather than with the jobs' own warnings when the sweep is over."""
    try:
        if tracking.enabled:
            Store(tracking.uri).check_answers()
    except McsxError as error:
        warn(f"{error} The sweep goes on, and keeps its results on disk.")


def _outcome(number: int, job: Any, out: Path) -> Outcome:
    """A launcher returns the error itself where a job could not even report."""
    if isinstance(job.return_value, Outcome):
        return job.return_value
    return Outcome(
        job_label(number, job.overrides),
        out,
        failure=f"{type(job.return_value).__name__}: {job.return_value}",
    )


def _without_hydra(config: Any) -> Any:
    return OmegaConf.masked_copy(config, [key for key in config if key != "hydra"])


def _check_launcher(config: Any) -> None:
    from importlib.util import find_spec

    launcher = config.hydra.runtime.choices["hydra/launcher"]
    if launcher in _EXTRAS and not find_spec(_EXTRAS[launcher][1]):
        raise McsxError(_missing_extra(launcher))


def _missing_extra(launcher: str) -> str:
    return (
        f"hydra/launcher={launcher} needs an extra. In the mcsx checkout, run: pip install '.[{_EXTRAS[launcher][0]}]'"
    )


def _translated(error: HydraException, hydra: Hydra) -> str:
    text = str(error)
    if found := re.match(r"Could not override '([^']+)'", text):
        return _unknown_option(found[1])
    if found := re.search(r"Could not find '(.+)/([^/']+)'", text):
        if found[2] in _EXTRAS:
            return _missing_extra(found[2])
        return (
            f"There is no {found[1]} '{found[2]}'. "
            f"{suggestion(found[2], hydra.config_loader.get_group_options(found[1]))}"
        )
    if found := re.match(r"Ambiguous value for argument '(.+)'", text):
        return (
            f"'{found[1]}' holds several values. Add -m to sweep over them; only metrics and list options take a "
            "[list]."
        )
    if unparsed := getattr(error, "override", None):
        return f"'{unparsed}' cannot be read. Put unusual values in quotes inside the shell's own: 'key=\"value\"'."
    cause = f" ({str(error.__cause__).splitlines()[0]})" if error.__cause__ else ""
    return f"{text.splitlines()[0]}{cause}"


def _unknown_option(key: str) -> str:
    declared, (group, _, rest) = declared_options(), key.partition(".")
    if key in declared:
        owners = [f"{group}={name}" for name, cls in groups().get(group, {}).items() if rest in options_of(cls)]
        needed = " or ".join(owners) or f"metrics=[default,{rest.partition('.')[0]}]"
        return f"The {group} in use (in a sweep, one of them) has no option '{key}'. It belongs to {needed}."
    siblings = [name for name in declared if name.startswith(f"{group}.")]
    general = [*choices(), "experiment", *(name for name in declared if "." not in name)]
    guess = suggestion(key, siblings or [*general, *declared]).partition("Choose from")[0]
    return f"There is no option '{key}'. {guess}mcsx --help shows the options in force."
