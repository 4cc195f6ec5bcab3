"""Compare configurations, and remove passwords from them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

# These decide where a result goes and how fast, never what it is.
_INCIDENTAL = ("out", "tracking", "cache", "report", "n_jobs")


def flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """By dotted key. A component's name stands under its group, as it is typed: ensemble=adaboost."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flat(value, f"{prefix}{key}.")
        else:
            yield prefix[:-1] if key == "name" and prefix else f"{prefix}{key}", str(value)


def settings_of(config: Mapping[str, Any]) -> dict[str, str]:
    """Those that can change a result."""
    metrics = {"metrics": f"[{','.join(config['metrics'])}]"} if "metrics" in config else {}
    return metrics | dict(flat({key: value for key, value in config.items() if key not in _INCIDENTAL}))


def differing(settings: Sequence[Mapping[str, str]]) -> list[str]:
    """The keys with several values. An option that only some have is compared among those."""
    keys = dict.fromkeys(key for own in settings for key in own)
    return [key for key in keys if len({own[key] for own in settings if key in own}) > 1]


def redacted(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1:***@", text)


def redacted_config(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: redacted_config(item) for key, item in value.items()}
    return redacted(value) if isinstance(value, str) else value
