"""What a comparison calls its data sets and methods."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mcsx.errors import McsxError, listing, suggestion
from mcsx.results.configs import differing, settings_of
from mcsx.results.result import Result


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


def method_without(run: Result, key: str) -> str:
    """The method's name, less the component or the option that a comparison varies."""
    group, _, option = key.partition(".")
    if group not in ("ensemble", "learner", "selector", "combiner") or group not in run.config:
        return run.method
    name = re.escape(run.config[group]["name"])
    if not option:
        return re.sub(rf"(^|/){name}(\(.*?\))?(?=/|$)", "", run.method, count=1).lstrip("/")
    setting = re.escape(f"{option}={run.config[group].get(option)}".replace("'", ""))
    cut = re.sub(rf"((?:^|/){name}\((?:[^()]*?, )?){setting}(?:, |(?=\)))", r"\1", run.method, count=1)
    return cut.replace(", )", ")").replace("()", "")


def _parts(method: str) -> list[str]:
    return re.findall(r"[^/(), ]+", method) or [method]


def _generator(method: str) -> str:
    return _parts(method)[0]


def display_names(names: Mapping[str, str], methods: Iterable[str], titles: Iterable[str]) -> dict[str, str]:
    """By full name. A generator's new name stands for its methods, each with what tells it from the others."""
    methods, titles = list(dict.fromkeys(methods)), list(dict.fromkeys(titles))
    known = [*dict.fromkeys([*methods, *titles, *map(_generator, methods)])]
    for name in names:
        if name not in known:
            raise McsxError(f"No method or data set is called '{name}'. {suggestion(name, known)}")
    shown = {title: str(names.get(title, title)) for title in titles}
    for method in methods:
        generator = _generator(method)
        siblings = [set(_parts(other)) for other in methods if _generator(other) == generator]
        own = ", ".join(part for part in _parts(method) if not all(part in parts for parts in siblings))
        renamed = f"{names[generator]}{f' ({own})' * bool(own)}" if generator in names else method
        shown[method] = str(names.get(method, renamed))
    for kind in (methods, titles):
        _check_distinct([shown[name] for name in kind])
    return shown


def _check_distinct(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise McsxError(f"Two things would be called '{repeated[0]}'. Give each a name of its own.")
