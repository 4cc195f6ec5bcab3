"""The hooks that a plugin may implement, under the entry-point group `mcsx`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pluggy

from mcsx.components.attack import Attack
from mcsx.components.combiner import Combiner
from mcsx.components.dataset import Dataset
from mcsx.components.ensemble import Ensemble
from mcsx.components.learner import Learner
from mcsx.components.metric import Metric
from mcsx.components.objective import Objective
from mcsx.components.protocol import Protocol
from mcsx.components.selector import Selector

hookspec = pluggy.HookspecMarker("mcsx")
hookimpl = pluggy.HookimplMarker("mcsx")

Status = Literal["finished", "failed", "interrupted"]


@dataclass(frozen=True)
class Run:
    """A run or an audit, as the observer hooks are told of it.

    Attributes
    ----------
    id : str
        Stays the same when a cluster runs the job again.
    name : str
        As in MLflow.
    config : dict
        Every option in force.
    out : Path
        Where its files go.
    """

    id: str
    name: str
    config: dict[str, Any]
    out: Path


@hookspec
def mcsx_datasets() -> Iterable[type[Dataset]]:
    """Classes for `dataset=`."""


@hookspec
def mcsx_learners() -> Iterable[type[Learner]]:
    """Classes for `learner=`."""


@hookspec
def mcsx_ensembles() -> Iterable[type[Ensemble]]:
    """Classes for `ensemble=`."""


@hookspec
def mcsx_combiners() -> Iterable[type[Combiner]]:
    """Classes for `combiner=`."""


@hookspec
def mcsx_selectors() -> Iterable[type[Selector]]:
    """Classes for `selector=`."""


@hookspec
def mcsx_metrics() -> Iterable[type[Metric]]:
    """Classes for `metrics=`."""


@hookspec
def mcsx_protocols() -> Iterable[type[Protocol]]:
    """Classes for `protocol=`."""


@hookspec
def mcsx_attacks() -> Iterable[type[Attack]]:
    """Classes for the stress tests."""


@hookspec
def mcsx_objectives() -> Iterable[type[Objective]]:
    """Classes for an audit's `--objective`."""


@hookspec(firstresult=True)
def mcsx_stage_scores(estimator: Any, X: Any) -> np.ndarray | None:
    """The scores that each stage of a fitted boosted model adds; None for a model of another library.

    Rows × stages × classes, or for two classes rows × stages log-odds. The initial scores go to the first stage.
    """


@hookspec
def mcsx_run_started(run: Run) -> None:
    """The input is read and checked; nothing is fitted yet."""


@hookspec
def mcsx_run_progress(run: Run, done: int, total: int) -> None:
    """A trial, or a fold of an audit, is done."""


@hookspec
def mcsx_run_ended(run: Run, status: Status) -> None:
    """The run is over. If it finished, its files are in `run.out`."""
