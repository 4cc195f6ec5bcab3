"""Read a study file for `mcsx.run` and `mcsx.sweep`, with the same result as on the command line."""

from collections.abc import Mapping
from typing import Any

from mcsx.cli.hydra.app import opened_app
from mcsx.cli.hydra.messages import check_choices, check_study
from mcsx.cli.hydra.overrides import Grid
from mcsx.cli.hydra.schema import choices, defaults, groups, to_override_value
from mcsx.cli.hydra.task import resolved, without_hydra
from mcsx.components import Component, Metric
from mcsx.components.registry import registry
from mcsx.errors import McsxError
from mcsx.jobs.run.config import GENERAL_DEFAULTS, SECTIONS


def study_jobs(arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the arguments of each job of the study that `arguments` names. The other arguments override the study."""
    given = {key: value for key, value in arguments.items() if key not in ("experiment", "config_dir")}
    chosen = {group: name for group in choices() if (name := _choice(group, given.get(group)))}
    overrides = [f"{group}={name}" for group, name in chosen.items()]
    if experiment := arguments.get("experiment"):
        overrides.append(f"experiment={to_override_value(str(experiment))}")
    if isinstance(given.get("seed"), int):
        # The study may refer to it as ${seed}.
        overrides.append(f"seed={given['seed']}")
    with opened_app(arguments.get("config_dir")) as app:
        check_choices(overrides, app.config_loader)
        config = app.compose(overrides, is_sweep=True)
        check_study(config, overrides, app.config_loader, sweep=True)
        if config.hydra.runtime.choices["hydra/sweeper"] != "basic":
            raise McsxError(f"The study '{experiment}' chooses a Hydra sweeper, so it runs only on the command line.")
        params = config.hydra.sweeper.get("params") or {}
        swept = {key: values for key, values in params.items() if not _is_given(key.lstrip("+"), given)}
        jobs = Grid(swept, overrides, app.config_loader).jobs()
        return [_overlay(_as_arguments(resolved(without_hydra(app.compose(job)))), given) for job in jobs]


def _choice(group: str, value: Any) -> str | None:
    """Return the NAME in GROUP=NAME for an argument of `mcsx.run`, or None if it names nothing, as an instance does."""
    if isinstance(value, Mapping):
        value = value.get("name")
    if group == "metrics" and isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
        return f"[{','.join(value)}]"
    return value if isinstance(value, str) else None


def _is_given(key: str, given: Mapping[str, Any]) -> bool:
    """Return whether the caller's arguments decide the value of `key`, such as "learner" or "learner.max_depth"."""
    group, _, option = key.partition(".")
    value = given.get(group)
    if isinstance(value, Mapping):
        return key in given or (option or "name") in value
    is_instance = group in given and not _choice(group, value)
    return key in given or is_instance


def _as_arguments(config: dict[str, Any]) -> dict[str, Any]:
    """Turn a job's configuration into arguments of `mcsx.run`. Default options are left out, as a caller would."""
    arguments = {key: config[key] for key in GENERAL_DEFAULTS}
    arguments |= {cls.kind: _without_defaults(config[cls.kind], cls) for cls in SECTIONS}
    for group, classes in groups().items():
        spec = config.get(group)
        arguments[group] = spec and _without_defaults(spec, classes.get(spec.get("name")))
    metrics = registry().classes(Metric)
    chosen = {name: _without_defaults(options, metrics.get(name)) for name, options in config["metrics"].items()}
    return arguments | {"metrics": chosen}


def _without_defaults(options: Any, cls: type[Component] | None) -> Any:
    if cls is None or not isinstance(options, dict):
        return options  # Building the job reports the mistake.
    return {name: value for name, value in options.items() if (name, value) not in defaults(cls).items()}


def _overlay(study: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of one job of a `study`, changed by the arguments that the caller has `given`."""
    # A Python call writes nothing unless its own arguments ask for it.
    unasked = {"out", "tracking", "cache"} - {key.partition(".")[0] for key in given}
    if not given.get("out"):
        unasked.add("report")
    job = {key: value for key, value in study.items() if key not in unasked}
    for key, value in given.items():
        is_in_study = key in choices() and _choice(key, value)
        if isinstance(value, Mapping) and key == "metrics":
            job[key] = [job[key], value]
        elif isinstance(value, Mapping) and isinstance(job.get(key), dict):
            job[key] |= {name: item for name, item in value.items() if name != "name"}
        elif value is True:
            job[key] = job.get(key) or True
        elif not is_in_study:
            job[key] = value
    return job
