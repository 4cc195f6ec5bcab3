"""Users' own presets: `--config-dir DIR experiment=NAME`."""

from pathlib import Path

from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from mcsx.cli.hydra.schema import choices
from mcsx.components.options import options_of
from mcsx.errors import McsxError, suggestion
from mcsx.jobs.run.config import SECTIONS, RunSettings

WHERE_STUDIES_ARE = "A study of your own is DIR/experiment/NAME.yaml (not .yml), with --config-dir DIR."


def add_config_dir(search_path: ConfigSearchPath, folder: str) -> None:
    path = Path(folder).expanduser().resolve()
    if not path.is_dir():
        raise McsxError(f"'{folder}' is not a folder. Check --config-dir.")
    # Before mcsx's own, so that a study may have a preset's name.
    search_path.prepend("command-line", f"file://{path}", anchor=SearchPathQuery(provider="main"))


def check_study(config: DictConfig, overrides: list[str], sweep: bool) -> None:
    """Hydra merges whatever a file holds, so a key in the wrong place would be ignored without a word."""
    study = config.hydra.runtime.choices.get("experiment")
    if not study:
        return
    if "experiment" in config:
        raise McsxError(f"The first line of experiment/{study}.yaml must be: # @package _global_")
    known = ["hydra", *choices(), *options_of(RunSettings), *(cls.kind for cls in SECTIONS)]
    added = [override.lstrip("+").partition("=")[0].partition(".")[0] for override in overrides]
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
