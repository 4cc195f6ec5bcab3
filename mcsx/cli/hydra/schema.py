"""Offer every registered component to Hydra as an option of its group."""

import json
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString

from mcsx.components import Component, Metric
from mcsx.components.options import Option, options_of
from mcsx.components.registry import KINDS, registry
from mcsx.jobs.run.config import DEFAULT_CHOICES, SECTIONS, SETTINGS, RunSettings

_PACKAGE = Path(__file__).resolve().parents[2]
# A wheel carries the folder inside the package; a checkout has it beside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def groups() -> dict[str, dict[str, type[Component]]]:
    """The groups from which one component is chosen."""
    return {kind: registry().classes(base) for kind, base in KINDS.items() if kind in DEFAULT_CHOICES}


def choices() -> dict[str, list[str]]:
    """What may follow each group's `=`."""
    return {
        **{group: list(classes) for group, classes in groups().items()},
        "metrics": list(registry().metric_sets()),
    }


def declared_options() -> dict[str, list[Option]]:
    """By full key; several components of a group may declare the same one."""
    classes = [*SETTINGS, *registry().classes(Metric).values()]
    classes += [cls for group in groups().values() for cls in group.values()]
    found: dict[str, list[Option]] = {}
    for cls in classes:
        for name, spec in options_of(cls).items():
            found.setdefault(cls.option_prefix() + name, []).append(spec)
    return found


def defaults(cls: type[Component]) -> dict[str, Any]:
    """Plain values: a component checks its own types when it is built, and OmegaConf knows too few."""
    return {name: spec.default for name, spec in options_of(cls).items()}


def store_schema() -> None:
    store = ConfigStore.instance()
    store.store("mcsx_settings", {**defaults(RunSettings), **{cls.kind: defaults(cls) for cls in SECTIONS}})
    for group, classes in groups().items():
        for name, cls in classes.items():
            store.store(name, {"name": name, **defaults(cls)}, group)
    metrics = registry().classes(Metric)
    for title, names in registry().metric_sets().items():
        store.store(title, {name: defaults(metrics[name]) for name in names}, "metrics")


def through_hydra(component: Component) -> Any:
    """The component's configuration after its defaults and its values have passed through Hydra."""
    from hydra import compose, initialize
    from omegaconf import OmegaConf

    config = component.config()
    ConfigStore.instance().store("mcsx_probe", {"probe": {"name": component.name, **defaults(type(component))}})
    overrides = [f"++probe.{name}={typed(value)}" for name, value in config.items()]
    with initialize(version_base=None):
        return OmegaConf.to_container(compose("mcsx_probe", overrides).probe, resolve=True)


def typed(value: Any) -> str:
    """An override's value that means exactly this."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{typed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(typed, value))}]"
    if isinstance(value, str):
        return QuotedString(value.replace("${", "\\${"), Quote.single).with_quotes()
    return json.dumps(value)
