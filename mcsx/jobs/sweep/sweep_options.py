"""Remove from each job of a sweep the options that do not apply to it, and then remove duplicate jobs.

A sweep runs one job for each combination of settings. In the sweep `learner=knn,stump`, the option
`learner.n_neighbors` applies to knn only, so it is removed from the stump jobs. An option that some of the swept
components accept and others do not is called *partial*. An option that none of them accepts is still an error.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from mcsx.components.options import options_of
from mcsx.components.registry import KINDS, registry


def _accepted_options(group: str, name: Any) -> Collection[str]:
    cls = registry().classes(KINDS[group]).get(name) if group in KINDS and isinstance(name, str) else None
    return options_of(cls) if cls else ()


def partial_options(choices: Mapping[str, Iterable[Any]]) -> frozenset[str]:
    """Return the options that some, but not all, of the components compared in a sweep accept.

    For example, if `choices` is {"learner": ["knn", "stump"]}, the result includes "learner.n_neighbors".
    """
    partial = set()
    for group, names in choices.items():
        accepted = [set(_accepted_options(group, name)) for name in names]
        by_some = set().union(*accepted)
        by_all = by_some.intersection(*accepted)
        partial |= {f"{group}.{option}" for option in by_some - by_all}
    return frozenset(partial)


def _is_dropped(key: str, choice: Any, partial: Collection[str]) -> bool:
    """Return whether the option `key` is listed in `partial` and the component named `choice` does not accept it.

    For example, "learner.n_neighbors" is dropped if `choice` is "stump", but not if it is "knn".
    """
    if key not in partial or not isinstance(choice, str | None):
        return False
    group, _, option = key.partition(".")
    return option not in _accepted_options(group, choice)


def distinct_jobs(
    jobs: Iterable[Mapping[str, Any]],
    partial: Collection[str],
    components: Mapping[str, Mapping[str, str]] | None = None,
) -> dict[int, dict[str, Any]]:
    """Remove unusable options from each job of a sweep, and then remove the jobs that have become duplicates.

    A job is a dict of settings, such as {"learner": "stump", "learner.n_neighbors": "3"}. Here the second setting is
    removed if `partial` lists it, because a stump has no such option. The result maps each remaining job's index in
    `jobs` to its settings. If a group's choices are the user's own files, `components[group][choice]` names the
    component that each one extends.
    """
    distinct = {}
    seen = set()
    for position, job in enumerate(jobs):
        chosen = {**job, **{group: names.get(job[group], job[group]) for group, names in (components or {}).items()}}
        kept = {key: job[key] for key in job if not _is_dropped(key, chosen.get(key.partition(".")[0]), partial)}
        # Compare objects by identity. The jobs share them, and `==` is not reliable for data sets or estimators.
        identity = frozenset((key, value if isinstance(value, str) else id(value)) for key, value in kept.items())
        if len(kept) == len(job) or identity not in seen:
            distinct[position] = kept
        seen.add(identity)
    return distinct


def accepted_config(config: Mapping[str, Any], partial: Collection[str]) -> dict[str, Any]:
    """Return a copy of `config` without the options that are listed in `partial` and cannot be used.

    For example, if `partial` lists "learner.n_neighbors", then {"learner": {"name": "stump", "n_neighbors": 3}} becomes
    {"learner": {"name": "stump"}}, because a stump has no such option.
    """
    accepted = dict(config)
    for group, spec in config.items():
        if isinstance(spec, Mapping):
            kept = {key: spec[key] for key in spec if not _is_dropped(f"{group}.{key}", spec.get("name"), partial)}
            if len(kept) < len(spec):
                accepted[group] = kept or None
    return accepted
