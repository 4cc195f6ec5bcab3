"""Register every component with Hydra, so that it can be chosen with GROUP=NAME, such as `ensemble=bagging`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from omegaconf import OmegaConf

from mcsx.cli.hydra.adapter import separate_config_store
from mcsx.components import Component, Metric
from mcsx.components.options import Option, options_of
from mcsx.components.registry import KINDS, registry
from mcsx.errors import McsxError
from mcsx.jobs.run.config import DEFAULT_CHOICES, GENERAL_DEFAULTS, SECTIONS, SETTINGS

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


def available_choices(loader: ConfigLoader) -> dict[str, list[str]]:
    """Return `choices`, followed in each group by the names of the user's own files, such as ensemble/small.yaml."""
    return {
        group: list(dict.fromkeys([*names, *loader.get_group_options(group)])) for group, names in choices().items()
    }


def component_name(loader: ConfigLoader, group: str, choice: str) -> str:
    """Return the name of the component that GROUP=CHOICE builds, such as "bagging" for a file that extends it."""
    if group not in groups() or choice in groups()[group] or choice == "null":
        return choice
    config = loader.load_configuration("config", [f"{group}={choice}"], RunMode.RUN)
    name = config[group].get("name") if OmegaConf.is_dict(config.get(group)) else None
    if name not in groups()[group]:
        raise McsxError(
            f"{group}/{choice}.yaml must say which {group} it extends, with a line such as "
            f"'defaults: [{next(iter(groups()[group]))}]'. It must not give the {group} a new 'name'."
        )
    return name


def classes_by_choice() -> dict[tuple[str, str], list[type[Component]]]:
    """Map each (group, name) to the classes that it selects. Only a set of metrics selects more than one."""
    selected = {(group, name): [cls] for group, classes in groups().items() for name, cls in classes.items()}
    metrics = registry().classes(Metric)
    for title, names in registry().metric_sets().items():
        selected["metrics", title] = [metrics[name] for name in names]
    return selected


def built_in_classes() -> set[type[Component]]:
    return {entry.cls for entry in registry().all_entries() if entry.package == "mcsx"}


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


@contextmanager
def stored_schema(user_folder: Path | None) -> Iterator[None]:
    """Put the defaults that have no file in conf/ into Hydra's config store: the general settings and the plugins'.

    A built-in component is stored only if a file in `user_folder` hides its own. Hydra then merges the two.
    """
    built_in = built_in_classes()
    with separate_config_store() as store:
        store.store("mcsx_settings", {**GENERAL_DEFAULTS, **{cls.kind: defaults(cls) for cls in SECTIONS}})
        for (group, name), classes in classes_by_choice().items():
            file = Path(group, f"{name}.yaml")
            is_hidden = user_folder and (user_folder / file).is_file()
            if built_in.issuperset(classes) and (CONF / file).is_file() and not is_hidden:
                continue
            if group == "metrics":
                store.store(name, {cls.name: defaults(cls) for cls in classes}, group)
            else:
                store.store(name, {"name": name, **defaults(classes[0])}, group)
        yield


def round_trip_through_hydra(component: Component) -> Any:
    """Pass a component's defaults and option values through Hydra, and return the configuration that comes out."""
    from hydra import compose, initialize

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
