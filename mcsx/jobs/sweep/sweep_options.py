"""Drop the sweep options that a job's component does not accept, and then drop any duplicate jobs.

An option is *partial* if some of the swept components accept it and others do not. For example, `learner.n_neighbors`
is partial in the sweep `learner=knn,stump`. Only partial options are dropped, so an option that no component accepts is
still an error.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from mcsx.components.options import options_of
from mcsx.components.registry import KINDS, registry


def _accepted_options(group: str, name: Any) -> Collection[str]:
    cls = registry().classes(KINDS[group]).get(name) if group in KINDS and isinstance(name, str) else None
    return options_of(cls) if cls else ()


def partial_options(choices: Mapping[str, Iterable[Any]]) -> frozenset[str]:
    """Return the keys of the options that only some swept components accept. `choices` lists components by group."""
    partial = set()
    for group, names in choices.items():
        accepted = [set(_accepted_options(group, name)) for name in names]
        by_some = set().union(*accepted)
        by_all = by_some.intersection(*accepted)
        partial |= {f"{group}.{option}" for option in by_some - by_all}
    return frozenset(partial)


def _is_dropped(key: str, choice: Any, partial: Collection[str]) -> bool:
    """Return whether to drop the option `key` from a job. `choice` is the job's component in the option's group."""
    if key not in partial or not isinstance(choice, str | None):
        return False
    group, _, option = key.partition(".")
    return option not in _accepted_options(group, choice)


def distinct_jobs(jobs: Iterable[Mapping[str, Any]], partial: Collection[str]) -> dict[int, dict[str, Any]]:
    """Drop the options that each job does not accept, and then drop the jobs that have become duplicates.

    A job maps each group to its component, and each dotted key to its value. The jobs that remain are returned by their
    position in `jobs`.
    """
    distinct = {}
    seen = set()
    for position, job in enumerate(jobs):
        kept = {key: job[key] for key in job if not _is_dropped(key, job.get(key.partition(".")[0]), partial)}
        # Compare objects by identity. The jobs share them, and `==` is not reliable for data sets or estimators.
        identity = frozenset((key, value if isinstance(value, str) else id(value)) for key, value in kept.items())
        if len(kept) == len(job) or identity not in seen:
            distinct[position] = kept
        seen.add(identity)
    return distinct


def accepted_config(config: Mapping[str, Any], partial: Collection[str]) -> dict[str, Any]:
    """Return a nested configuration without those option keys in `partial` that its components do not accept."""
    accepted = dict(config)
    for group, spec in config.items():
        if isinstance(spec, Mapping):
            kept = {key: spec[key] for key in spec if not _is_dropped(f"{group}.{key}", spec.get("name"), partial)}
            if len(kept) < len(spec):
                accepted[group] = kept or None
    return accepted
