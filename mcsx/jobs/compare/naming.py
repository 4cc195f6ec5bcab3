"""Choose the names under which a comparison shows its data sets and methods."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import Any

from mcsx.components import Component
from mcsx.components.options import changed_options, option_text, title_of
from mcsx.components.registry import KINDS, registry
from mcsx.components.wrapped import parse_estimator, shortened
from mcsx.errors import McsxError, counted, listing, suggestion
from mcsx.results.configs import settings_of, varying_keys
from mcsx.results.result import Result

_METHOD_KINDS = ("ensemble", "learner", "selector", "combiner")
# How earlier releases named a scikit-learn learner, which was given by its path or as an instance.
_EARLIER_LEARNER_TITLE = re.compile(r"/(sklearn\(path|given\(model)=")


def with_current_name(run: Result) -> Result:
    """Give a run from an earlier release the name that its method has today, so that both count as one method."""
    if not _EARLIER_LEARNER_TITLE.search(run.method):
        return run
    parts, config = MethodName.of(run).parts, run.config
    if "model" in config.get("learner", {}) and "learner" in parts:
        try:
            name, parameters = parse_estimator(str(config["learner"]["model"]))
        except (SyntaxError, ValueError):
            return run
        parts = parts | {"learner": (name, shortened(parameters))}
        config = config | {"learner": parameters | {"name": name}}
    return replace(run, method=str(MethodName(parts)), config=config)


def with_shared_rows(results: list[Result], notes: list[str]) -> list[Result]:
    """Treat different predictions for the same rows as several methods on one data set, and name them.

    A run on a file of predictions records that file as its data set. Without this step, two files about the same rows
    would count as two data sets, and could not be compared.
    """
    by_rows: dict[str, dict[str, Result]] = defaultdict(dict)
    # A sweep's jobs may finish in any order, and the names must not depend on that.
    for run in sorted(results, key=_job_number):
        if "rows_fingerprint" in run.data:
            by_rows[run.data["rows_fingerprint"]].setdefault(run.data["fingerprint"], run)
    new_names: dict[tuple[str, str], tuple[str, str]] = {}
    for rows, pools in by_rows.items():
        if len(pools) < 2:
            continue
        runs = list(pools.values())
        labels = _pool_labels(runs)
        names = {run.data["name"] for run in runs}
        title = names.pop() if len(names) == 1 else counted(runs[0].data["rows"], "row")
        new_names |= {(rows, pool): (label, title) for pool, label in zip(pools, labels, strict=True)}
        notes.append(
            f"These predictions have the same true labels in the same order, so they are compared as methods on one "
            f"data set, '{title}': {listing(labels)}."
        )
    keys = [(run.data.get("rows_fingerprint", ""), run.data["fingerprint"]) for run in results]
    return [
        _as_method(run, *new_names[key]) if key in new_names else run for run, key in zip(results, keys, strict=True)
    ]


def _job_number(run: Result) -> int:
    """Return a run's job number, which is the last part of its id, or 0 if the run was not part of a sweep."""
    number = run.id.partition("-")[2]
    return int(number) if number.isdecimal() else 0


def _pool_labels(runs: list[Result]) -> list[str]:
    """Give each run's predictions a distinct name.

    Use the file names if they all differ. Otherwise try the folder names, then the options, and finally add numbers.
    """
    names = [run.data["name"] for run in runs]
    settings = [settings_of(run.config["ensemble"]) for run in runs]
    folders = [Path(options.get("path", "")).parent.name for options in settings]
    keys = varying_keys(settings)
    options_texts = [", ".join(f"{key}={options.get(key)}" for key in keys) for options in settings]
    for labels in (names, folders, options_texts):
        if all(labels) and len(set(labels)) == len(runs):
            return labels
    return [f"{name} {number}" for number, name in enumerate(names, 1)]


def _as_method(run: Result, label: str, title: str) -> Result:
    """Return a copy of `run` with its ensemble renamed to `label` and its data set renamed to `title`."""
    ensemble = run.config["ensemble"]
    pool, _, rest = run.method.partition("/")
    return replace(
        run,
        method=f"{label}/{rest}" if pool == ensemble["name"] else run.method,
        config=run.config | {"ensemble": ensemble | {"name": label}},
        data=run.data | {"name": title, "fingerprint": run.data["rows_fingerprint"]},
    )


def by_data_set(results: list[Result], notes: list[str]) -> dict[str, list[Result]]:
    """Group the runs by the content of their data, and return the groups under distinct titles.

    A title is normally the data set's name. Different data sets with the same name also get a suffix, and a warning is
    added to `notes`.
    """
    by_name: dict[str, dict[str, list[Result]]] = defaultdict(dict)
    first_names: dict[str, str] = {}
    for result in results:
        fingerprint = result.data["fingerprint"]
        name = first_names.setdefault(fingerprint, result.data["name"])
        by_name[name].setdefault(fingerprint, []).append(result)
    by_title: dict[str, list[Result]] = {}
    for name, by_fingerprint in by_name.items():
        groups = list(by_fingerprint.values())
        suffixes = _title_suffixes(name, [runs[0] for runs in groups], notes) if len(groups) > 1 else [""]
        for suffix, runs in zip(suffixes, groups, strict=True):
            by_title[f"{name}{suffix}"] = runs
    return dict(sorted(by_title.items()))


def _title_suffixes(name: str, runs: list[Result], notes: list[str]) -> list[str]:
    """Return a suffix for each of several data sets that share `name`, so that their titles differ.

    The suffix lists the data set options whose values differ. If the options do not tell the data sets apart, it is the
    start of a hash of the data.
    """
    settings = [{k: v for k, v in settings_of(run.config).items() if k.startswith("dataset.")} for run in runs]
    keys = varying_keys(settings)
    # Show only the file name of a path, unless the full path is needed to distinguish the data sets.
    for shorten in (lambda value: Path(value).name, str):
        suffixes = [
            ", ".join(f"{key.partition('.')[2]}={shorten(options.get(key, ''))}" for key in keys)
            for options in settings
        ]
        if len(set(suffixes)) == len(runs):
            notes.append(
                f"The data sets called '{name}' differ in {listing(keys)}, and the statistical tests treat them as "
                f"independent. If they are variants of one data set, compare with --by {keys[-1]}."
            )
            return [f" ({suffix})" for suffix in suffixes]
    notes.append(
        f"The runs on '{name}' used different data under the same name. They are not comparable, so each version of "
        "the data has a separate column."
    )
    return [f" ({run.data['fingerprint'][:6]})" for run in runs]


@dataclass(frozen=True)
class MethodName:
    """The parts of a method's name, such as "adaboost(size=10)/stump/vote".

    `parts` maps each kind of component to the component's name and its options that differ from their defaults.
    """

    parts: dict[str, tuple[str, dict[str, Any]]]

    @classmethod
    def of(cls, run: Result) -> "MethodName":
        """Build the name from the run's configuration. A component that is not installed shows all its options."""
        parts = {}
        for kind in (kind for kind in _METHOD_KINDS if kind in run.config):
            options = dict(run.config[kind])
            name = options.pop("name")
            if kind == "ensemble" and "dataset" not in run.config:
                # This ensemble is a pool of existing predictions, so its options describe the data and not the method.
                options = {}
            elif installed := _installed(kind, name):
                options = changed_options(installed, options)
            parts[kind] = name, options
        method = cls(parts)
        if not run.method.startswith(tuple(name for name, _ in (*parts.values(), *method._shown()))):
            return cls({"": (run.method, {})})  # The user has renamed the method.
        return method

    def without(self, keys: Collection[str]) -> "MethodName":
        """Return the name without some components, such as "combiner", or options, such as "learner.max_depth"."""
        kept = {kind: part for kind, part in self.parts.items() if kind not in keys}
        return MethodName({kind: (name, _without(options, kind, keys)) for kind, (name, options) in kept.items()})

    def _shown(self) -> list[tuple[str, dict[str, Any]]]:
        """Return each component's name and options as its title shows them, which may be shorter."""
        shown = []
        for kind, (name, options) in self.parts.items():
            installed = _installed(kind, name)
            shown.append(installed.title_parts(options) if installed else (name, options))
        return shown

    def words(self) -> list[str]:
        """Return the parts of the name as a list, such as ["adaboost", "size=10", "stump", "vote"].

        The first item is always the algorithm that creates the members.
        """
        words = []
        for name, options in self._shown():
            words += [name, *starmap(option_text, options.items())]
        return words or [""]

    def __str__(self) -> str:
        return "/".join(starmap(title_of, self._shown()))


def _installed(kind: str, name: str) -> type[Component] | None:
    return registry().classes(KINDS[kind]).get(name) if kind in KINDS else None


def _without(options: Mapping[str, Any], prefix: str, keys: Collection[str]) -> dict[str, Any]:
    """Remove the options whose dotted keys are in `keys`, at any depth, such as "ensemble.params.max_depth"."""
    return {
        name: _without(value, f"{prefix}.{name}", keys) if isinstance(value, Mapping) else value
        for name, value in options.items()
        if f"{prefix}.{name}" not in keys
    }


def display_names(names: Mapping[str, str], methods: Mapping[str, MethodName], titles: Iterable[str]) -> dict[str, str]:
    """Return the name to display for each method and data set. `names` maps old names to the user's new ones.

    A key of `names` may also be an ensemble algorithm, such as "bagging", which renames every method that uses it. If
    several methods do, each also shows what sets it apart: with {"bagging": "Bag"}, they might become "Bag (stump)" and
    "Bag (tree)".
    """
    titles = list(dict.fromkeys(titles))
    words = {method: name.words() for method, name in methods.items()}
    generators = [method_words[0] for method_words in words.values()]
    known = list(dict.fromkeys([*methods, *titles, *generators]))
    for name in names:
        if name not in known:
            raise McsxError(f"No method or data set is called '{name}'. {suggestion(name, known)}")
    shown = {name: str(names.get(name, name)) for name in (*titles, *methods)}
    for method, method_words in words.items():
        generator = method_words[0]
        if generator in names and method not in names:
            siblings = [other for other in words.values() if other[0] == generator]
            distinctive = [word for word in method_words if not all(word in other for other in siblings)]
            shown[method] = f"{names[generator]} ({', '.join(distinctive)})" if distinctive else str(names[generator])
    for kind in (methods, titles):
        _check_distinct([shown[name] for name in kind])
    return shown


def control_name(control: str | None, methods: Mapping[str, MethodName], shown: Mapping[str, str]) -> str | None:
    """Return the displayed name of the control, the method that all the others are tested against.

    `control` may be the displayed name, the full name, or only the ensemble algorithm, such as "bagging".
    """
    if control is None:
        return None
    control = str(control)
    displayed = [shown[method] for method in methods]
    if control in displayed:
        return control
    matches = [shown[method] for method, name in methods.items() if control in (method, name.words()[0])]
    if len(matches) == 1:
        return matches[0]
    problem = "Several methods match" if matches else "No method matches"
    raise McsxError(f"{problem} the control '{control}'. {suggestion(control, matches or displayed)}")


def _check_distinct(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise McsxError(f"Two methods or data sets would both be called '{repeated[0]}'. Give them different names.")
