"""Quote key=value overrides so that Hydra reads them as the user meant, and expand a sweep's overrides into jobs."""

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from mcsx.cli.hydra.schema import choices, component_name, declared_options, to_override_value
from mcsx.components.options import Option
from mcsx.errors import McsxError
from mcsx.jobs.sweep.sweep_options import distinct_jobs, partial_options

# In the values of these keys, a comma is part of the value. It never separates values to sweep.
_SINGLE_VALUE_KEYS = ("out", "tracking.uri", "cache.dir", "dataset.delimiter", "ensemble.delimiter")
SWEEP_FUNCTION = re.compile(r"(range|choice|glob|sort|shuffle|interval)\(.*\)")


def rewrite_override(override: str, sweep: bool) -> str:
    """Check one key=value override from the command line, and return it in a form that Hydra parses correctly.

    Text and paths are put in quotes, because Hydra's grammar rejects accents and brackets, and reads 1.10 as a number.
    """
    prefixed_key, equals, value = override.partition("=")
    key = prefixed_key.lstrip("+~")
    if not equals:
        if override.startswith("~"):
            return override
        raise McsxError(
            f"'{override}' is neither a command nor key=value. If a value has spaces, put quotes around it. "
            "See mcsx --help."
        )
    if key in choices():
        return override
    declared = declared_options()
    if _is_in_dict_option(key, declared):
        # Hydra does not know the keys inside a dict option, and it accepts a new key only with a prefix.
        return f"++{key}={value}" if prefixed_key == key else override
    types = {leaf for spec in declared.get(key, ()) for leaf in spec.leaf_types}
    is_text = bool(types) and types <= {str, Path}
    if is_text and (os.path.lexists(value) or not _is_hydra_syntax(value)):
        may_have_several = key not in _SINGLE_VALUE_KEYS
        values = _split_values(value) if sweep and may_have_several else [value]
        return f"{prefixed_key}={','.join(_quote(text, may_have_several) for text in values)}"
    return override


def _is_in_dict_option(key: str, declared: Mapping[str, list[Option]]) -> bool:
    """Return whether `key` is an option that takes a dict, such as `learner.params`, or a key inside such a dict."""
    specs = (spec for name in declared if f"{key}.".startswith(f"{name}.") for spec in declared[name])
    return any(dict in spec.leaf_types for spec in specs)


def pick_sweep_job(overrides: list[str], index: int) -> list[str]:
    """Reduce a sweep's key=value arguments to one run, by taking the value at `index` from each list of values.

    For example, `seed=4,5,6` with index 0 gives `seed=4`. Arguments that use Hydra's `interval(...)` or `glob(...)` are
    dropped, because their values cannot be listed yet.
    """
    job = []
    for text, parsed in zip(overrides, OverridesParser.create().parse_overrides(overrides), strict=True):
        if parsed.is_interval_sweep() or "=glob(" in text:
            continue
        if parsed.is_sweep_override():
            values = list(parsed.sweep_string_iterator())
            job.append(f"{parsed.get_key_element()}={values[index]}")
        else:
            job.append(text)
    return job


def _is_hydra_syntax(value: str) -> bool:
    """Return whether a value is already in Hydra's syntax: quoted, a ${...} interpolation or a sweep function."""
    if not (value[:1] in ("'", '"') or "${" in value or SWEEP_FUNCTION.fullmatch(value)):
        return False
    try:
        OverridesParser.create().parse_override(f"key={value}")
    except HydraException:
        return False
    return True


def _split_values(text: str) -> list[str]:
    """Split text at commas, except for a comma inside brackets, inside quotes or in the name of an existing file."""
    parts = text.split(",")
    values = []
    while parts:
        count = _count_parts_of_first_value(parts)
        values.append(",".join(parts[:count]).strip())
        parts = parts[count:]
    return values


def _count_parts_of_first_value(parts: list[str]) -> int:
    """Return how many of `parts`, the pieces of a text that was split at commas, make up the text's first value.

    A value can contain commas if it is in brackets, is in quotes, or is the name of an existing file (the longest such
    name wins). For example, ["[a", "b]", "c"] gives 2.
    """
    candidates = {count: ",".join(parts[:count]).strip() for count in range(1, len(parts) + 1)}
    for count, text in reversed(candidates.items()):
        if os.path.lexists(os.path.expanduser(text)):
            return count
    closer = {"[": "]", "'": "'", '"': '"'}.get(candidates[1][:1])
    for count, text in candidates.items():
        if closer and text[1:].endswith(closer):
            return count
    return 1


def _quote(text: str, may_be_list: bool) -> str:
    """Quote a value for Hydra, or each item if it is a [list]. Leave null and Hydra's own syntax unchanged."""
    if not os.path.lexists(text):
        if text == "null" or _is_hydra_syntax(text):
            return text
        if may_be_list and text.startswith("[") and text.endswith("]"):
            items = [_quote(item, may_be_list=False) for item in _split_values(text[1:-1]) if item]
            return f"[{','.join(items)}]"
    return to_override_value(text)


def key_of(override: str) -> str:
    return override.lstrip("+").partition("=")[0]


class Grid:
    """The values that each configuration key takes in a sweep (a series of runs with different settings).

    The values come from `params`, which is read from a YAML file, and from the command line's `overrides`. If both set
    a key, the command line wins. `swept` lists the keys that take several values. `partial` lists the options that
    apply to only some runs, such as `learner.max_depth` in a sweep over `learner=tree,knn`.
    """

    def __init__(self, params: Mapping[str, str] | None, overrides: Sequence[str], loader: ConfigLoader) -> None:
        listed = [f"{key}={values}" for key, values in (params or {}).items()]
        parsed = OverridesParser.create(loader).parse_overrides([*listed, *overrides])
        self._overrides = {key_of(override.get_key_element()): override for override in parsed}
        self.swept = tuple(key for key, override in self._overrides.items() if override.is_sweep_override())
        # The component behind each swept choice, such as {"ensemble": {"small": "bagging"}} for a user's own file.
        self._components = {
            key: {choice: component_name(loader, key, choice) for choice in self._values(key)}
            for key in self.swept
            if key in choices()
        }
        self.partial = partial_options({group: names.values() for group, names in self._components.items()})

    def _values(self, key: str) -> list[str]:
        override = self._overrides[key]
        if not override.is_sweep_override():
            return [override.get_value_element_as_str()]
        if not override.is_discrete_sweep():
            raise McsxError(f"'{override.input_line}' is not a list of values. Give a list, or range(START,STOP,STEP).")
        return list(override.sweep_string_iterator())

    def force_partial_options(self, overrides: Sequence[str]) -> list[str]:
        """Prefix ++ to each option that applies to only some runs of the sweep, so that Hydra does not reject it.

        For example, in a sweep over `learner=tree,knn`, `learner.max_depth=3` becomes `++learner.max_depth=3`.
        """
        return [f"++{text.lstrip('+')}" if key_of(text) in self.partial else text for text in overrides]

    def without_unused_options(self, job: Sequence[str]) -> list[str]:
        """Drop the options that a job's components do not accept, from a job that another sweeper has chosen."""
        values = {key_of(text): text.partition("=")[2] for text in job}
        kept = distinct_jobs([values], self.partial, self._components)[0]
        return [text.lstrip("+") if key_of(text) in self.partial else text for text in job if key_of(text) in kept]

    def jobs(self) -> list[list[str]]:
        """Return the key=value settings of each run of the sweep, without duplicate runs.

        For example, `a=1,2 b=3,4` gives [a=1, b=3], [a=1, b=4], [a=2, b=3] and [a=2, b=4], in that order.
        """
        keys = list(self._overrides)
        combinations = [dict(zip(keys, values, strict=True)) for values in itertools.product(*map(self._values, keys))]
        # A job keeps a partial option only if its component accepts the option, so the ++ prefix can be removed.
        job_keys = {key: key if key in self.partial else self._overrides[key].get_key_element() for key in keys}
        distinct = distinct_jobs(combinations, self.partial, self._components).values()
        return [[f"{job_keys[key]}={value}" for key, value in job.items()] for job in distinct]


def one_job_per_choice(jobs: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Return a few of a sweep's runs that together use every component and experiment file that the sweep names.

    For example, `learner=tree,knn seed=0,1,2` gives the first run with `tree` and the first run with `knn`.
    """
    groups = {*choices(), "experiment"}
    sample: list[Sequence[str]] = []
    seen: set[str] = set()
    for job in jobs:
        chosen = {override for override in job if key_of(override) in groups}
        if not sample or chosen - seen:
            sample.append(job)
        seen |= chosen
    return sample
