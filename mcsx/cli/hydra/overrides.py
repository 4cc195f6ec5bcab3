"""Rewrite overrides so that Hydra reads what the user meant, and expand a sweep's overrides into jobs."""

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from mcsx.cli.hydra.schema import choices, declared_options, typed
from mcsx.errors import McsxError, suggestion
from mcsx.jobs.sweep.sweep_options import distinct_jobs, partial_options

# A comma in these is never a sweep.
_ONE_VALUE = ("out", "tracking.uri", "cache.dir", "dataset.delimiter", "ensemble.delimiter")
_SWEEP_FUNCTION = re.compile(r"(range|choice|glob|sort|shuffle|interval)\(.*\)")


def rewritten(override: str, sweep: bool) -> str:
    """Text and paths are quoted: Hydra's grammar rejects accents and brackets, and reads 1.10 as a number."""
    marked, equals, value = override.partition("=")
    key = marked.lstrip("+~")
    if not equals:
        if override.startswith("~"):
            return override
        raise McsxError(
            f"'{override}' is neither a command nor key=value. Put quotes around a value with spaces; see mcsx --help."
        )
    if key in choices():
        _check_choice(key, value)
        return override
    declared = declared_options()
    # Keys inside a dict option are new to Hydra, which wants to be told so.
    if any(dict in spec.leaf_types for name in declared if f"{key}.".startswith(f"{name}.") for spec in declared[name]):
        return f"++{key}={value}" if marked == key else override
    types = {leaf for spec in declared.get(key, ()) for leaf in spec.leaf_types}
    textual = bool(types) and types <= {str, Path}
    if textual and (os.path.lexists(value) or not _is_hydra_syntax(value)):
        whole = not sweep or key in _ONE_VALUE
        pieces = [value] if whole else _split(value)
        return f"{marked}={','.join(_quoted(piece, key not in _ONE_VALUE) for piece in pieces)}"
    return override


def one_of_sweep(overrides: list[str], place: int) -> list[str]:
    """The overrides with each list of values cut to one; a glob, which Hydra expands later, is left out."""
    return [
        f"{parsed.get_key_element()}={list(parsed.sweep_string_iterator())[place]}"
        if parsed.is_sweep_override()
        else text
        for text, parsed in zip(overrides, OverridesParser.create().parse_overrides(overrides), strict=True)
        if not parsed.is_interval_sweep() and "=glob(" not in text
    ]


def _check_choice(group: str, value: str) -> None:
    if _SWEEP_FUNCTION.fullmatch(value):
        return
    if "[" in value and group != "metrics":
        raise McsxError(f"A run has one {group}. To try several, sweep: -m {group}={value.strip('[]')}")
    for name in re.findall(r"[^\[\],\s]+", value) or [value]:
        if name not in choices()[group] and not (name == "null" and group == "selector"):
            raise McsxError(f"There is no {group} '{name}'. {suggestion(name, choices()[group])}")


def _is_hydra_syntax(value: str) -> bool:
    """Whether the user has quoted the value, or asked for an interpolation or a sweep function."""
    if not (value[:1] in ("'", '"') or "${" in value or _SWEEP_FUNCTION.fullmatch(value)):
        return False
    try:
        OverridesParser.create().parse_override(f"key={value}")
    except HydraException:
        return False
    return True


def _split(text: str) -> list[str]:
    """At commas, but for those inside a list, inside quotes or inside the name of a file that exists."""
    parts, pieces = text.split(","), []
    while parts:
        joined = [",".join(parts[:end]) for end in range(1, len(parts) + 1)]
        closer = {"[": "]", "'": "'", '"': '"'}.get(parts[0].strip()[:1])
        ends = [end for end, piece in enumerate(joined) if os.path.lexists(os.path.expanduser(piece.strip()))][-1:]
        ends += [end for end, piece in enumerate(joined) if closer and piece.strip()[1:].endswith(closer)]
        end = ends[0] if ends else 0
        pieces.append(joined[end].strip())
        parts = parts[end + 1 :]
    return pieces


def _quoted(text: str, may_be_list: bool) -> str:
    if not os.path.lexists(text):
        if text == "null" or _is_hydra_syntax(text):
            return text
        if may_be_list and text.startswith("[") and text.endswith("]"):
            return f"[{','.join(_quoted(piece, False) for piece in _split(text[1:-1]) if piece)}]"
    return typed(text)


def key_of(override: str) -> str:
    return override.lstrip("+").partition("=")[0]


class Grid:
    """The values that a sweep gives each key. `overrides` take precedence over `params`, from a study file."""

    def __init__(self, params: Mapping[str, str] | None, overrides: Sequence[str], loader: ConfigLoader) -> None:
        listed = [f"{key}={values}" for key, values in (params or {}).items()]
        parsed = OverridesParser.create(loader).parse_overrides([*listed, *overrides])
        self._overrides = {key_of(override.get_key_element()): override for override in parsed}
        self.swept = tuple(key for key, override in self._overrides.items() if override.is_sweep_override())
        self.partial = partial_options({key: self._values(key) for key in self.swept if key in choices()})

    def _values(self, key: str) -> list[str]:
        override = self._overrides[key]
        if not override.is_sweep_override():
            return [override.get_value_element_as_str()]
        if not override.is_discrete_sweep():
            raise McsxError(f"'{override.input_line}' is not a list of values. Give a list, or range(START,STOP,STEP).")
        return list(override.sweep_string_iterator())

    def forcing_partial(self, overrides: Sequence[str]) -> list[str]:
        """Prefix the partial options with ++, so that Hydra accepts them whichever component it composes first."""
        return [f"++{text.lstrip('+')}" if key_of(text) in self.partial else text for text in overrides]

    def jobs(self) -> list[list[str]]:
        """Return the overrides of each distinct job, with the last key changing fastest."""
        keys = list(self._overrides)
        combinations = [dict(zip(keys, values, strict=True)) for values in itertools.product(*map(self._values, keys))]
        # A job keeps a partial option only if its component has it, so the ++ is no longer needed.
        written = {key: key if key in self.partial else self._overrides[key].get_key_element() for key in keys}
        distinct = distinct_jobs(combinations, self.partial).values()
        return [[f"{written[key]}={value}" for key, value in job.items()] for job in distinct]


def one_job_per_choice(jobs: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Return the first job, and each later job that is the first to choose some component or study."""
    groups = {*choices(), "experiment"}
    sample: list[Sequence[str]] = []
    seen: set[str] = set()
    for job in jobs:
        chosen = {override for override in job if key_of(override) in groups}
        if not sample or chosen - seen:
            sample.append(job)
        seen |= chosen
    return sample
