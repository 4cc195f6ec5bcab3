"""Explain mistakes in a command line or a study file, in terms of what the user wrote and not of Hydra's internals."""

import re
from importlib.util import find_spec
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from mcsx.cli.hydra.overrides import SWEEP_FUNCTION, key_of
from mcsx.cli.hydra.schema import available_choices, choices, component_name, declared_options, groups
from mcsx.components.options import options_of
from mcsx.errors import McsxError, closest_match, suggestion
from mcsx.jobs.run.config import GENERAL_DEFAULTS, SECTIONS

_STUDY_FILE_HINT = (
    "To use your own file of settings, save it as DIR/experiment/NAME.yaml (not .yml) and add --config-dir DIR "
    "(in Python, config_dir)."
)
# For each optional launcher or sweeper: the pip extra that installs it, and the module that it needs.
_EXTRAS = {
    "dask": ("dask", "distributed"),
    "optuna": ("optuna", "optuna"),
    "submitit_local": ("slurm", "submitit"),
    "submitit_slurm": ("slurm", "submitit"),
}


def check_choices(overrides: list[str], loader: ConfigLoader) -> None:
    """Raise an error if a GROUP=NAME override names neither a component nor a valid file of the user's."""
    components = choices()
    for override in overrides:
        group, equals, value = override.lstrip("+~").partition("=")
        if group not in components or not equals or SWEEP_FUNCTION.fullmatch(value):
            continue
        if "[" in value and group != "metrics":
            sweep = f"-m {group}={value.strip('[]')}"
            raise McsxError(f"A run can have only one {group}. To try several, use a sweep: {sweep}")
        for name in re.findall(r"[^\[\],\s]+", value) or [value]:
            if name in components[group] or (name == "null" and group == "selector"):
                continue
            known = available_choices(loader)[group]
            if name not in known:
                raise McsxError(f"There is no {group} '{name}'. {_file_hint(group, name) or suggestion(name, known)}")
            component_name(loader, group, name)


def _file_hint(group: str, name: str) -> str | None:
    """Say how to use the user's file for GROUP=NAME, if a subfolder of the working folder has one."""
    files = (file for file in sorted(Path().glob(f"*/{group}/*.yaml")) if file.stem == name)
    return next((f"To use {file}, add --config-dir {file.parts[0]} (in Python, config_dir)." for file in files), None)


def check_launcher(config: DictConfig) -> None:
    launcher = config.hydra.runtime.choices["hydra/launcher"]
    if launcher in _EXTRAS and not find_spec(_EXTRAS[launcher][1]):
        raise McsxError(_missing_extra_message(launcher))


def _missing_extra_message(name: str, group: str = "hydra/launcher") -> str:
    extra = _EXTRAS[name][0]
    return f"{group}={name} needs more packages. In mcsx's source folder, run: pip install '.[{extra}]'"


def explain_hydra_error(error: HydraException, loader: ConfigLoader) -> str:
    """Return a message that names the cause of a Hydra error and the fix. An unknown error keeps its first line."""
    text = str(error)
    if match := re.match(r"In '(experiment/.+?)': Could not override 'experiment/(.+?)'", text):
        return f"In {match[1]}.yaml, the group's name needs a slash in front. Write: - override /{match[2]}: NAME"
    if "@experiment." in text.partition("\n")[0]:
        return "The first line of a study file must be: # @package _global_"
    if match := re.match(r"Could not override '([^']+)'", text):
        # OmegaConf's error holds the section that lacks the key, which is the chosen component's options.
        section = getattr(error.__cause__, "parent_node", None)
        if isinstance(section, DictConfig) and "params" in section and "name" in section:
            return _unknown_model_option_message(match[1], section)
        return _unknown_option_message(match[1])
    if match := re.search(r"Could not (?:find|load) '(experiment|.+)/([^']+)'", text):
        if match[1].startswith("hydra/") and match[2] in _EXTRAS:
            return _missing_extra_message(match[2], match[1])
        known = loader.get_group_options(match[1])
        study_hint = f" {_STUDY_FILE_HINT}" if match[1] == "experiment" else ""
        return f"There is no {match[1]} '{match[2]}'. {suggestion(match[2], known)}{study_hint}"
    if match := re.match(r"Ambiguous value for argument '(.+)'", text):
        return (
            f"'{match[1]}' has several values. Add -m to run one job for each value. Brackets, as in [a,b], work only "
            "for 'metrics' and other options that take a list."
        )
    if unparsed := getattr(error, "override", None):
        return (
            f"'{unparsed}' cannot be parsed. If the value has special characters, quote it twice, once for the shell "
            "and once for mcsx: 'key=\"value\"'."
        )
    cause = f" ({str(error.__cause__).splitlines()[0]})" if error.__cause__ else ""
    return f"{text.splitlines()[0]}{cause}"


def _unknown_model_option_message(key: str, section: DictConfig) -> str:
    """Return the message for an unknown option of a component that passes `params` on to another library's model."""
    group, _, option = key.partition(".")
    known = [str(name) for name in section if name != "name"]
    return (
        f"{group}={section.name} has no option '{option}'. {suggestion(option, known)} Set a parameter of the model "
        f"itself with {group}.params.NAME=VALUE."
    )


def _unknown_option_message(key: str) -> str:
    """Return the message for a key that is misspelt, or that belongs to a component which was not chosen."""
    declared = declared_options()
    group, _, rest = key.partition(".")
    if key in declared:
        owners = [f"{group}={name}" for name, cls in groups().get(group, {}).items() if rest in options_of(cls)]
        needed = " or ".join(owners) or f"metrics=[default,{rest.partition('.')[0]}]"
        return f"The chosen {group} has no option '{key}'. To use this option, choose {needed}."
    siblings = [name for name in declared if name.startswith(f"{group}.")]
    general = [*choices(), "experiment", *(name for name in declared if "." not in name)]
    close = closest_match(key, siblings or [*general, *declared])
    guess = f"Did you mean '{close}'? " if close else ""
    return f"There is no option '{key}'. {guess}Run mcsx --help to see the options of the chosen components."


def check_study(config: DictConfig, overrides: list[str], loader: ConfigLoader, sweep: bool) -> None:
    """Raise an error if a study file (an experiment's YAML configuration) has an unknown or misplaced key.

    Hydra accepts any key in a file, so without this check such a mistake would be silently ignored.
    """
    study = config.hydra.runtime.choices.get("experiment")
    if not study:
        return
    if "experiment" in config:
        raise McsxError(f"The first line of experiment/{study}.yaml must be: # @package _global_")
    known = ["hydra", *choices(), *GENERAL_DEFAULTS, *(cls.kind for cls in SECTIONS)]
    added = [key_of(override).partition(".")[0] for override in overrides]
    text = str(OmegaConf.to_container(config, resolve=False))
    for key in map(str, config):
        is_variable = f"${{{key}" in text
        if key not in (*known, *added) and not is_variable:
            raise McsxError(f"experiment/{study}.yaml sets '{key}', which is not an option. {suggestion(key, known)}")
    for group in choices():
        _check_choice(config, group, study, loader)
    swept = config.hydra.sweeper.get("params") or {}
    if swept and config.hydra.mode != RunMode.MULTIRUN and not sweep:
        raise McsxError(
            f"experiment/{study}.yaml lists values to sweep, but this command is a single run. Add -m to the command, "
            "or add 'mode: MULTIRUN' under 'hydra:' in the file."
        )
    for key, values in swept.items():
        if OmegaConf.is_list(values):
            joined = ",".join(map(str, values))
            raise McsxError(f"In experiment/{study}.yaml, write the values to sweep without brackets: {key}: {joined}")


def _check_choice(config: DictConfig, group: str, study: str, loader: ConfigLoader) -> None:
    """Raise an error if a study's YAML file has a line like `ensemble: bagging` outside its `defaults` list.

    Hydra would not load bagging's options. It would keep the default ensemble's options, and change only the name.
    """
    written = config.get(group)
    name = written.get("name") if isinstance(written, DictConfig) else written
    choice = config.hydra.runtime.choices.get(group) or "null"
    if isinstance(name, str) and name != component_name(loader, group, choice):
        raise McsxError(
            f"In experiment/{study}.yaml, choose the {group} under 'defaults:', with: - override /{group}: {name}"
        )
