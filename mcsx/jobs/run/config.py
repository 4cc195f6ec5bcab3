"""Define a run's general options, and turn the arguments of `mcsx.run` into a configuration."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from mcsx.components import Component, Data, Dataset, Pool
from mcsx.components.learner import learner_spec
from mcsx.components.options import option, options_of
from mcsx.components.registry import KINDS, as_list, build, registry
from mcsx.errors import McsxError, suggestion
from mcsx.predictions import Predictions
from mcsx.results.configs import redacted
from mcsx.results.publish import TrackingSettings


@dataclass
class RunSettings(Component):
    kind = name = "run"
    seed: int = option(0, "Decides every split and draw.", minimum=0)
    n_jobs: int = option(1, "Trials run at once; -1 for one a core. It changes no number.", minimum=-1)
    out: Path | None = option(None, "The folder for the results; by default a new one under outputs/.")

    @classmethod
    def option_prefix(cls) -> str:
        return ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.out = self.out and self.out.expanduser()
        if not self.n_jobs:
            raise McsxError("n_jobs=0 is not valid: it should be at least 1, or -1 for one a core.")


@dataclass
class CacheSettings(Component):
    kind = name = "cache"
    enabled: bool = option(True, "Keep the members' predictions, so that nothing is fitted twice.")
    dir: Path | None = option(None, "Where; by default in the user's cache folder.")
    max_gb: float = option(5.0, "The size past which the entries least recently used are removed.", above=0)


@dataclass
class ReportSettings(Component):
    kind = name = "report"
    figures: list[Literal["png", "svg", "pdf"]] = option(
        [], "Also save the report's figures as files, in these formats."
    )
    trials: bool = option(False, "Also save each trial's curves and predictions, for mcsx.load_trials.")
    paper: Literal["brown2009", "kuncheva2003"] | None = option(
        None, "Lead a sweep's report with this paper's figures, or its question."
    )
    by: list[str] | str | None = option(
        None, "Compare a sweep's runs within each value of these keys; by default those of label_noise and train_share."
    )
    names: dict[str, str] = option(
        {}, "What a sweep's report calls methods, generators and data sets: {adaboost:SAMME}."
    )


SECTIONS: tuple[type[Component], ...] = (TrackingSettings, CacheSettings, ReportSettings)
SETTINGS: tuple[type[Component], ...] = (RunSettings, *SECTIONS)


# The defaults of conf/config.yaml; a test holds the two together.
DEFAULT_CHOICES = {
    "dataset": "breast_cancer",
    "ensemble": "adaboost",
    "learner": "stump",
    "selector": None,
    "combiner": "vote",
    "protocol": "kfold",
    "metrics": "default",
}
_DEFAULTS: dict[str, Any] = {
    **DEFAULT_CHOICES,
    **{name: spec.default for name, spec in options_of(RunSettings).items()},
    "tracking": False,
    "cache": False,
    "report": None,
}


class InMemory(Component):
    """No dataclass, so that the value is not taken for an option and stored."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def load(self) -> Any:
        return self.value


class _GivenData(InMemory, Dataset):
    name = "data"

    def load(self) -> Data:
        """With whole numbers as a file's reader gives them, so that runs on either can be compared."""
        features = self.value.features
        if hasattr(features, "select_dtypes"):
            features = features.astype(dict.fromkeys(features.select_dtypes("integer"), float))
        return replace(self.value, features=features)

    def label(self) -> str:
        return self.value.name or self.name


class _GivenPredictions(InMemory, Pool):
    name = "predictions"


def config_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    config = dict(_DEFAULTS)
    for key, value in arguments.items():
        group = key.partition(".")[0]
        if group == "experiment":
            raise McsxError("Presets and study files are run by the command: mcsx experiment=NAME.")
        if group not in _DEFAULTS:
            raise McsxError(f"There is no argument '{group}'. {_where_it_belongs(group)}")
        if key == group:
            config[group] = _as_spec(group, value)
    for key, value in arguments.items():
        group, dot, option = key.partition(".")
        if dot:
            config[group] = _with_option(group, config[group], option, value)
    if config["report"] and not config["out"]:
        raise McsxError("report says what to write, so it needs a folder. Give out too.")
    return config


def _where_it_belongs(name: str) -> str:
    for entry in registry().all_entries():
        if entry.cls.kind in DEFAULT_CHOICES and name in options_of(entry.cls):
            return f'It is an option of a component: {entry.cls.kind}={{"name": "{entry.cls.name}", "{name}": …}}.'
    return suggestion(name, _DEFAULTS)


def _as_spec(group: str, value: Any) -> Any:
    if group == "dataset" and isinstance(value, Data):
        return _GivenData(value)
    if group == "dataset" and isinstance(value, str | Path) and Path(value).suffix:
        raise McsxError(f'Give a file as dataset={{"name": "file", "path": "{value}"}}.')
    if group == "dataset" and not isinstance(value, str | Mapping | Component):
        raise McsxError("Give your own data as dataset=mcsx.Data(X, y); several data sets are for mcsx.sweep.")
    if group == "ensemble" and isinstance(value, Predictions):
        return _GivenPredictions(value)
    if group == "learner":
        value = learner_spec(value)
    if group in KINDS and isinstance(value, list):
        raise McsxError(f"A run has one {group}. To try several, use mcsx.sweep.")
    if group in KINDS and isinstance(value, Mapping):
        return {"name": DEFAULT_CHOICES[group], **value}
    return value


def _with_option(group: str, spec: Any, option: str, value: Any) -> Any:
    """`spec` after an override such as ensemble.size=20."""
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
    raise McsxError(f"There is no option '{group}.{option}' while {group} is {spec}.")


def call_text(function: str, arguments: Mapping[str, Any]) -> str:
    """The call as its user would write it, for the report. It lacks `out`, which a second run would overwrite."""
    shown = {key: _shown(value) for key, value in arguments.items() if key != "out"}
    written = [f"{key}={text}" for key, text in shown.items() if key in _DEFAULTS and text != repr(_DEFAULTS[key])]
    if dotted := [f"{key!r}: {text}" for key, text in shown.items() if "." in key]:
        written.append(f"**{{{', '.join(dotted)}}}")
    return redacted(f"mcsx.{function}({', '.join(written)})")


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return "mcsx.Data(X, y)" if isinstance(value, Data) else repr(value)
