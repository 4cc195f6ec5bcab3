"""Register every component with Hydra, so that it can be chosen with GROUP=NAME, such as `ensemble=bagging`."""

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
# The conf folder is inside the package when it is installed from a wheel, and next to it in a source checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def groups() -> dict[str, dict[str, type[Component]]]:
    """Return the classes that a user can choose from in each Hydra config group.

    For example, `groups()["ensemble"]["bagging"]` is the class that `ensemble=bagging` selects.
    """
    return {kind: registry().classes(base) for kind, base in KINDS.items() if kind in DEFAULT_CHOICES}


def choices() -> dict[str, list[str]]:
    """Return the names that each config group accepts, such as "adaboost" and "bagging" for "ensemble"."""
    return {
        **{group: list(classes) for group, classes in groups().items()},
        "metrics": list(registry().metric_sets()),
    }


def declared_options() -> dict[str, list[Option]]:
    """Map each option's full name, such as "ensemble.size", to a list of its `Option` definitions.

    There can be several, because different components, such as bagging and AdaBoost, can each define that option.
    """
    classes = [*SETTINGS, *registry().classes(Metric).values()]
    classes += [cls for group in groups().values() for cls in group.values()]
    declared: dict[str, list[Option]] = {}
    for cls in classes:
        for name, spec in options_of(cls).items():
            declared.setdefault(cls.option_prefix() + name, []).append(spec)
    return declared


def defaults(cls: type[Component]) -> dict[str, Any]:
    """Return a component's default options as a plain dict.

    The types are left out because OmegaConf does not support all of them. A component checks them when it is built.
    """
    return {name: spec.default for name, spec in options_of(cls).items()}


def store_schema() -> None:
    """Put the default options of the general settings and of every component into Hydra's config store."""
    store = ConfigStore.instance()
    store.store("mcsx_settings", {**defaults(RunSettings), **{cls.kind: defaults(cls) for cls in SECTIONS}})
    for group, classes in groups().items():
        for name, cls in classes.items():
            store.store(name, {"name": name, **defaults(cls)}, group)
    metrics = registry().classes(Metric)
    for title, names in registry().metric_sets().items():
        store.store(title, {name: defaults(metrics[name]) for name in names}, "metrics")


def round_trip_through_hydra(component: Component) -> Any:
    """Pass a component's defaults and option values through Hydra, and return the configuration that comes out."""
    from hydra import compose, initialize
    from omegaconf import OmegaConf

    config = component.config()
    ConfigStore.instance().store("mcsx_probe", {"probe": {"name": component.name, **defaults(type(component))}})
    overrides = [f"++probe.{name}={to_override_value(value)}" for name, value in config.items()]
    with initialize(version_base=None):
        return OmegaConf.to_container(compose("mcsx_probe", overrides).probe, resolve=True)


def to_override_value(value: Any) -> str:
    """Write a Python value in Hydra's override syntax, so that Hydra parses it back to exactly the same value."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{to_override_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(to_override_value, value))}]"
    if isinstance(value, str):
        return QuotedString(value.replace("${", "\\${"), Quote.single).with_quotes()
    return json.dumps(value)
