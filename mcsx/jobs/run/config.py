"""Define a run's general options, and turn the arguments of `mcsx.run` into a configuration."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from mcsx.components import Component, Data, Dataset, Pool
from mcsx.components.learner import learner_spec
from mcsx.components.options import option, options_of
from mcsx.components.registry import KINDS, as_list, build, missing_result_hint, registry
from mcsx.errors import McsxError, suggestion
from mcsx.fitting.estimator_ensemble import ensemble_spec
from mcsx.fitting.members import DEFAULT_LEARNER
from mcsx.predictions import Predictions
from mcsx.results.configs import redacted
from mcsx.results.publish import TrackingSettings
from mcsx.results.result import Result


@dataclass
class RunSettings(Component):
    kind = name = "run"
    seed: int = option(0, "The seed for all splits and random draws.", minimum=0)
    n_jobs: int = option(
        1, "The number of trials to run in parallel, or -1 to use every core. It does not affect results.", minimum=-1
    )
    out: Path | None = option(None, "The folder for the results. The default is a new folder under outputs/.")

    @classmethod
    def option_prefix(cls) -> str:
        return ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.out:
            self.out = self.out.expanduser()
        if not self.n_jobs:
            raise McsxError("n_jobs=0 is not valid: it should be at least 1, or -1 to use every core.")


@dataclass
class CacheSettings(Component):
    kind = name = "cache"
    enabled: bool = option(True, "Cache the members' predictions on disk, so that no member is fitted twice.")
    dir: Path | None = option(None, "The cache's folder. The default is inside the user's cache folder.")
    max_gb: float = option(
        5.0, "The cache's size limit in GB. Above it, the least recently used entries are removed.", above=0
    )


@dataclass
class ReportSettings(Component):
    kind = name = "report"
    figures: list[Literal["png", "svg", "pdf"]] = option(
        [], "Also save the report's figures as files, in these formats."
    )
    trials: bool = option(False, "Also save each trial's curves and predictions, for mcsx.load_trials.")
    paper: Literal["brown2009", "kuncheva2003"] | None = option(
        None,
        "Start a sweep's report with the analysis from a published paper. brown2009 plots error and diversity. "
        "kuncheva2003 ranks diversity measures by their correlation with the ensemble's gain in accuracy.",
    )
    by: list[str] | str | None = option(
        None,
        "Compare a sweep's runs separately for each value of these config keys. protocol.label_noise and "
        "protocol.train_share are added automatically if they vary.",
    )
    names: dict[str, str] = option(
        {}, "New names for methods, ensemble algorithms and data sets in a sweep's report, such as {adaboost:SAMME}."
    )


@dataclass
class Goal(Component):
    """The metric by which a sweep judges its runs. It cannot change a run, so it is not stored with one."""

    kind = name = "goal"
    optimize: str = option(
        "test/error", "The metric that a sweep's table ranks by, and that each job returns to a sweeper such as Optuna."
    )
    direction: Literal["lower", "higher"] | None = option(
        None, "Which values of that metric are better. By default, the metric decides."
    )

    @classmethod
    def option_prefix(cls) -> str:
        return ""

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Goal":
        return cls(**{name: config[name] for name in options_of(cls) if name in config})

    def checked_direction(self, results: Sequence[Result]) -> str:
        """Return which values are better. Raise an error if that is unknown, or if no result has the metric."""
        measured = ((run, name) for run in results for name, value in run.metrics.items() if not math.isnan(value))
        meanings = {name: run.meanings[name] for run, name in measured if name in run.meanings}
        if self.optimize not in meanings:
            hint = missing_result_hint(self.optimize, meanings)
            raise McsxError(f"optimize={self.optimize} has no value in any run. {hint}")
        direction = self.direction or meanings[self.optimize].direction
        if direction == "none":
            raise McsxError(
                f"{self.optimize} does not define which values are better. Add direction=lower or direction=higher."
            )
        return direction


SECTIONS: tuple[type[Component], ...] = (TrackingSettings, CacheSettings, ReportSettings)
SETTINGS: tuple[type[Component], ...] = (RunSettings, Goal, *SECTIONS)
# The options that belong to no group or section.
GENERAL_DEFAULTS = {name: spec.default for cls in (RunSettings, Goal) for name, spec in options_of(cls).items()}


# The default component of each kind. A test checks that these match conf/config.yaml.
DEFAULT_CHOICES = {
    "dataset": "breast_cancer",
    "ensemble": "adaboost",
    "learner": DEFAULT_LEARNER,
    "selector": None,
    "combiner": "vote",
    "protocol": "kfold",
    "metrics": "default",
}
_DEFAULTS: dict[str, Any] = {
    **DEFAULT_CHOICES,
    **GENERAL_DEFAULTS,
    "tracking": False,
    "cache": False,
    "report": None,
}


class InMemory(Component):
    """A component that wraps data or predictions given from Python.

    It is not a dataclass, because a dataclass field would be treated as an option and saved in the configuration.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    def load(self) -> Any:
        return self.value


class _GivenData(InMemory, Dataset):
    name = "data"

    def load(self) -> Data:
        """Return the data with integer columns as floats, so that a DataFrame and its file count as the same data."""
        features = self.value.features
        if hasattr(features, "select_dtypes"):
            features = features.astype(dict.fromkeys(features.select_dtypes("integer"), float))
        return replace(self.value, features=features)

    def label(self) -> str:
        return self.value.name or self.name


class _GivenPredictions(InMemory, Pool):
    name = "predictions"


def config_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the arguments of `mcsx.run` into a full configuration, with defaults for those not given.

    An argument with a dot in its name, such as "ensemble.size", sets one option of a component.
    """
    config = dict(_DEFAULTS)
    for key, value in arguments.items():
        group = key.partition(".")[0]
        if group not in _DEFAULTS:
            raise McsxError(f"There is no argument '{group}'. {_unknown_argument_hint(group)}")
        if key == group:
            config[group] = _as_spec(group, value)
    for key, value in arguments.items():
        group, dot, option = key.partition(".")
        if dot:
            config[group] = _with_option(group, config[group], option, value)
    if config["report"] and not config["out"]:
        raise McsxError("The report argument chooses files to write, so it needs a folder. Set out=FOLDER too.")
    return config


def _unknown_argument_hint(name: str) -> str:
    for entry in registry().all_entries():
        if entry.cls.kind in DEFAULT_CHOICES and name in options_of(entry.cls):
            return f'Give it as an option of a component: {entry.cls.kind}={{"name": "{entry.cls.name}", "{name}": …}}.'
    return suggestion(name, [*_DEFAULTS, "experiment", "config_dir"])


def _as_spec(group: str, value: Any) -> Any:
    """Convert an argument of `mcsx.run`, such as `dataset`, to a component's configuration.

    Common mistakes, such as a list where one component is expected, raise an error.
    """
    if group == "dataset" and isinstance(value, Data):
        return _GivenData(value)
    if group == "dataset" and isinstance(value, str | Path) and Path(value).suffix:
        raise McsxError(f'Give a file as dataset={{"name": "file", "path": "{value}"}}.')
    if group == "dataset" and not isinstance(value, str | Mapping | Component):
        raise McsxError("Give your own data as dataset=mcsx.Data(X, y). For several data sets, use mcsx.sweep.")
    if group == "ensemble" and isinstance(value, Predictions):
        return _GivenPredictions(value)
    if group == "ensemble":
        value = ensemble_spec(value)
    if group == "learner":
        value = learner_spec(value)
    if group in KINDS and isinstance(value, list):
        raise McsxError(f"A run has one {group}. To try several, use mcsx.sweep.")
    if group in KINDS and isinstance(value, Mapping):
        return {"name": DEFAULT_CHOICES[group], **value}
    return value


def _with_option(group: str, spec: Any, option: str, value: Any) -> Any:
    """Return a component's configuration, `spec`, with one option set to `value`.

    For example, ("ensemble", "bagging", "size", 20) gives {"name": "bagging", "size": 20}.
    """
    if group == "metrics":
        metric, _, name = option.partition(".")
        return [*as_list(spec), {metric: {name: value} if name else value}]
    if isinstance(spec, Component):
        return build(KINDS[group], spec, **{option: value})
    if isinstance(spec, Mapping):
        return {**spec, option: value}
    if group in KINDS and isinstance(spec, str):
        return {"name": spec, option: value}
    if isinstance(spec, bool) or group == "report":
        return {option: value}
    raise McsxError(f"The option '{group}.{option}' cannot be set, because {group}={spec} has no options.")


def call_text(function: str, arguments: Mapping[str, Any]) -> str:
    """Return the Python call that repeats this job. It omits `out`, so that a repeat does not overwrite the results."""
    texts = {key: _argument_text(value) for key, value in arguments.items() if key != "out"}
    written = [f"{key}={text}" for key, text in texts.items() if "." not in key and text != repr(_DEFAULTS.get(key))]
    if dotted := [f"{key!r}: {text}" for key, text in texts.items() if "." in key]:
        written.append(f"**{{{', '.join(dotted)}}}")
    return redacted(f"mcsx.{function}({', '.join(written)})")


def _argument_text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_argument_text, value))}]"
    if isinstance(value, Path):
        return repr(str(value))
    return "mcsx.Data(X, y)" if isinstance(value, Data) else repr(value)
