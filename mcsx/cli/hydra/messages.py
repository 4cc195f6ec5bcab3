"""Explain mistakes in a command line or a study file, in the terms of what the user wrote."""

import re
from importlib.util import find_spec

from hydra.core.config_loader import ConfigLoader
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from mcsx.cli.hydra.overrides import key_of
from mcsx.cli.hydra.schema import choices, declared_options, groups
from mcsx.components.options import options_of
from mcsx.errors import McsxError, closest_match, suggestion
from mcsx.jobs.run.config import SECTIONS, RunSettings

_WHERE_STUDIES_ARE = "A study of your own is DIR/experiment/NAME.yaml (not .yml), with --config-dir DIR."
_EXTRAS = {
    "dask": ("dask", "distributed"),
    "submitit_local": ("slurm", "submitit"),
    "submitit_slurm": ("slurm", "submitit"),
}


def check_launcher(config: DictConfig) -> None:
    launcher = config.hydra.runtime.choices["hydra/launcher"]
    if launcher in _EXTRAS and not find_spec(_EXTRAS[launcher][1]):
        raise McsxError(_missing_extra(launcher))


def _missing_extra(launcher: str) -> str:
    return (
        f"hydra/launcher={launcher} needs an extra. In the mcsx checkout, run: pip install '.[{_EXTRAS[launcher][0]}]'"
    )


def translated(error: HydraException, loader: ConfigLoader) -> str:
    text = str(error)
    if found := re.match(r"In '(experiment/.+?)': Could not override 'experiment/(.+?)'", text):
        return f"In {found[1]}.yaml, a group takes a slash: - override /{found[2]}: NAME"
    if "@experiment." in text.partition("\n")[0]:
        return "The first line of a study file must be: # @package _global_"
    if found := re.match(r"Could not override '([^']+)'", text):
        return _unknown_option(found[1])
    if found := re.search(r"Could not find '(.+)/([^/']+)'", text):
        if found[2] in _EXTRAS:
            return _missing_extra(found[2])
        known = loader.get_group_options(found[1])
        where = f" {_WHERE_STUDIES_ARE}" if found[1] == "experiment" else ""
        return f"There is no {found[1]} '{found[2]}'. {suggestion(found[2], known)}{where}"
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
        return f"The {group} in use has no option '{key}'. It belongs to {needed}."
    siblings = [name for name in declared if name.startswith(f"{group}.")]
    general = [*choices(), "experiment", *(name for name in declared if "." not in name)]
    close = closest_match(key, siblings or [*general, *declared])
    guess = f"Did you mean '{close}'? " if close else ""
    return f"There is no option '{key}'. {guess}mcsx --help shows the options in force."


def check_study(config: DictConfig, overrides: list[str], sweep: bool) -> None:
    """Hydra merges whatever a file holds, so a key in the wrong place would be ignored without a word."""
    study = config.hydra.runtime.choices.get("experiment")
    if not study:
        return
    if "experiment" in config:
        raise McsxError(f"The first line of experiment/{study}.yaml must be: # @package _global_")
    known = ["hydra", *choices(), *options_of(RunSettings), *(cls.kind for cls in SECTIONS)]
    added = [key_of(override).partition(".")[0] for override in overrides]
    text = str(OmegaConf.to_container(config, resolve=False))
    for key in map(str, config):
        is_variable = f"${{{key}" in text
        if key not in (*known, *added) and not is_variable:
            raise McsxError(f"experiment/{study}.yaml sets '{key}', which is no option. {suggestion(key, known)}")
    for group in choices():
        _check_choice(config, group, study)
    swept = config.hydra.sweeper.get("params") or {}
    if swept and config.hydra.mode != RunMode.MULTIRUN and not sweep:
        raise McsxError(
            f"experiment/{study}.yaml lists values to sweep, but this is one run. Add -m, or 'mode: MULTIRUN' under "
            "'hydra:'."
        )
    for key, values in swept.items():
        if OmegaConf.is_list(values):
            raise McsxError(f"In experiment/{study}.yaml, write the values as: {key}: {','.join(map(str, values))}")


def _check_choice(config: DictConfig, group: str, study: str) -> None:
    """A name written among the options would get the options of the default component."""
    written = config.get(group)
    name = written.get("name") if isinstance(written, DictConfig) else written
    if isinstance(name, str) and name != config.hydra.runtime.choices.get(group):
        raise McsxError(
            f"In experiment/{study}.yaml, choose the {group} under 'defaults:', with: - override /{group}: {name}"
        )
