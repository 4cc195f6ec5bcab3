"""Hydra's errors, in the terms of what the user typed."""

import re
from importlib.util import find_spec
from typing import Any

from hydra.errors import HydraException

from mcsx.cli.hydra.schema import choices, declared_options, groups
from mcsx.cli.hydra.study_files import WHERE_STUDIES_ARE
from mcsx.components.options import options_of
from mcsx.errors import McsxError, suggestion

_EXTRAS = {
    "dask": ("dask", "distributed"),
    "submitit_local": ("slurm", "submitit"),
    "submitit_slurm": ("slurm", "submitit"),
}


def check_launcher(config: Any) -> None:
    launcher = config.hydra.runtime.choices["hydra/launcher"]
    if launcher in _EXTRAS and not find_spec(_EXTRAS[launcher][1]):
        raise McsxError(_missing_extra(launcher))


def _missing_extra(launcher: str) -> str:
    return (
        f"hydra/launcher={launcher} needs an extra. In the mcsx checkout, run: pip install '.[{_EXTRAS[launcher][0]}]'"
    )


def translated(error: HydraException, hydra: Any) -> str:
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
        known = hydra.config_loader.get_group_options(found[1])
        where = f" {WHERE_STUDIES_ARE}" * (found[1] == "experiment")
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
    guess = suggestion(key, siblings or [*general, *declared]).partition("Choose from")[0]
    return f"There is no option '{key}'. {guess}mcsx --help shows the options in force."
