"""What a comparison calls its data sets and methods."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import Any

from mcsx.components.options import changed_options, option_text, title_of
from mcsx.components.registry import KINDS, registry
from mcsx.errors import McsxError, listing, suggestion
from mcsx.results.configs import differing, settings_of
from mcsx.results.result import Result

_METHOD_KINDS = ("ensemble", "learner", "selector", "combiner")


def by_data_set(results: list[Result], notes: list[str]) -> dict[str, list[Result]]:
    """By content. Sets of one name gain the options in which they differ, or else the start of their fingerprint."""
    namesakes: dict[str, dict[str, list[Result]]] = defaultdict(dict)
    first_name: dict[str, str] = {}
    for result in results:
        content = result.data["fingerprint"]
        namesakes[first_name.setdefault(content, result.data["name"])].setdefault(content, []).append(result)
    titled: dict[str, list[Result]] = {}
    for name, by_content in namesakes.items():
        marks = _marks(name, [runs[0] for runs in by_content.values()], notes) if len(by_content) > 1 else [""]
        titled |= {f"{name}{mark}": runs for mark, runs in zip(marks, by_content.values(), strict=True)}
    return dict(sorted(titled.items()))


def _marks(name: str, runs: list[Result], notes: list[str]) -> list[str]:
    settings = [{k: v for k, v in settings_of(run.config).items() if k.startswith("dataset.")} for run in runs]
    keys = differing(settings)
    for shorten in (lambda value: Path(value).name, str):
        marks = [", ".join(f"{key.partition('.')[2]}={shorten(own.get(key, ''))}" for key in keys) for own in settings]
        if len(set(marks)) == len(runs):
            notes.append(
                f"The data sets called '{name}' differ in {listing(keys)}, and are tested as independent ones. If that "
                f"is a condition of one data set, compare with --by {keys[-1]}."
            )
            return [f" ({mark})" for mark in marks]
    notes.append(f"Runs on '{name}' saw other data under one name; they are not comparable, and stand apart.")
    return [f" ({run.data['fingerprint'][:6]})" for run in runs]


@dataclass(frozen=True)
class MethodName:
    """A method's components by kind, each as its name and the options that differ from their defaults."""

    parts: dict[str, tuple[str, dict[str, Any]]]

    @classmethod
    def of(cls, run: Result) -> "MethodName":
        """Build the name from the run's configuration. A component that is not installed shows all its options."""
        if not any(run.method.startswith(run.config[kind]["name"]) for kind in _METHOD_KINDS if kind in run.config):
            return cls({"": (run.method, {})})  # The user has renamed the method.
        parts = {}
        for kind in (kind for kind in _METHOD_KINDS if kind in run.config):
            options = dict(run.config[kind])
            name = options.pop("name")
            if kind == "ensemble" and "dataset" not in run.config:
                options = {}  # A pool's options describe its data, not the method.
            elif installed := registry().classes(KINDS[kind]).get(name):
                options = changed_options(installed, options)
            parts[kind] = name, options
        return cls(parts)

    def without(self, keys: Collection[str]) -> "MethodName":
        """Leave out components, such as "combiner", or options, such as "learner.max_depth"."""
        parts = {}
        for kind, (name, options) in self.parts.items():
            if kind not in keys:
                parts[kind] = (
                    name,
                    {option: value for option, value in options.items() if f"{kind}.{option}" not in keys},
                )
        return MethodName(parts)

    def words(self) -> list[str]:
        """List the names and the options. The first is the generator's name."""
        words = []
        for name, options in self.parts.values():
            words += [name, *starmap(option_text, options.items())]
        return words or [""]

    def __str__(self) -> str:
        return "/".join(starmap(title_of, self.parts.values()))


def display_names(names: Mapping[str, str], methods: Mapping[str, MethodName], titles: Iterable[str]) -> dict[str, str]:
    """Map each method and data set to the name that is shown for it, following the user's `names`.

    A generator's new name is used for all its methods, each followed by what distinguishes it from the others.
    """
    titles = list(dict.fromkeys(titles))
    words = {method: name.words() for method, name in methods.items()}
    known = [*dict.fromkeys([*methods, *titles, *(own[0] for own in words.values())])]
    for name in names:
        if name not in known:
            raise McsxError(f"No method or data set is called '{name}'. {suggestion(name, known)}")
    shown = {name: str(names.get(name, name)) for name in (*titles, *methods)}
    for method, own in words.items():
        generator = own[0]
        if generator in names and method not in names:
            siblings = [other for other in words.values() if other[0] == generator]
            distinctive = [word for word in own if not all(word in other for other in siblings)]
            shown[method] = f"{names[generator]} ({', '.join(distinctive)})" if distinctive else str(names[generator])
    for kind in (methods, titles):
        _check_distinct([shown[name] for name in kind])
    return shown


def _check_distinct(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise McsxError(f"Two things would be called '{repeated[0]}'. Give each a name of its own.")
