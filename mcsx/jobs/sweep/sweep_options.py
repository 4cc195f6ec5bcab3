"""Options that suit only some of a sweep's components, and which the others are spared."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from mcsx.components.options import options_of
from mcsx.components.registry import KINDS, registry


def _options(group: str, name: Any) -> Collection[str]:
    cls = registry().classes(KINDS[group]).get(name) if group in KINDS and isinstance(name, str) else None
    return options_of(cls) if cls else ()


def spare_options(chosen: Mapping[str, Iterable[str]]) -> frozenset[str]:
    """From each group's swept names: the keys that some of them have, but not all."""
    spare = set()
    for group, names in chosen.items():
        owned = [set(_options(group, name)) for name in set(names)]
        spare |= {f"{group}.{option}" for own in owned for option in own if not all(option in other for other in owned)}
    return frozenset(spare)


def is_spared(key: str, name: Any, spare: Collection[str]) -> bool:
    """`name` is the job's choice in the key's group."""
    group, _, option = key.partition(".")
    return key in spare and option not in _options(group, name)


def without_spare(config: Mapping[str, Any], spare: Collection[str]) -> dict[str, Any]:
    suited = dict(config)
    for group, spec in config.items():
        if isinstance(spec, Mapping):
            own = {
                key: value for key, value in spec.items() if not is_spared(f"{group}.{key}", spec.get("name"), spare)
            }
            suited[group] = spec if len(own) == len(spec) else own or None
    return suited
