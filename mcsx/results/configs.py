"""Compare configurations, and remove passwords from them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

# These settings decide where a result is stored and how fast it is computed, but never its values.
_INCIDENTAL = ("out", "tracking", "cache", "report", "n_jobs")


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield a nested configuration as pairs of dotted key and text.

    A component's name gets the key that the user types: ("ensemble", "adaboost"), not ("ensemble.name", "adaboost").
    """
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            is_component_name = key == "name" and prefix
            yield prefix.removesuffix(".") if is_component_name else f"{prefix}{key}", str(value)


def settings_of(config: Mapping[str, Any]) -> dict[str, str]:
    """Return the configuration values that can affect a run's results, under flat keys such as "ensemble.size"."""
    metrics = {"metrics": f"[{','.join(config['metrics'])}]"} if "metrics" in config else {}
    return metrics | dict(flatten({key: value for key, value in config.items() if key not in _INCIDENTAL}))


def varying_keys(settings: Sequence[Mapping[str, str]]) -> list[str]:
    """List the keys whose value differs between configurations. A missing key does not count as a difference."""
    keys = dict.fromkeys(key for config in settings for key in config)
    return [key for key in keys if len({config[key] for config in settings if key in config}) > 1]


def redacted(text: str) -> str:
    """Replace the password of any URI in the text with ***."""
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1:***@", text)


def redacted_config(value: Any) -> Any:
    """Return a copy of a nested configuration with the passwords in its URIs hidden."""
    if isinstance(value, dict):
        return {key: redacted_config(item) for key, item in value.items()}
    return redacted(value) if isinstance(value, str) else value
