"""The hooks that a plugin may implement. A plugin registers its module under the entry-point group `mcsx`."""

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
    """The description of a run or of an `mcsx audit` job, which the `mcsx_run_*` hooks receive.

    Attributes
    ----------
    id : str
        The run's identifier. It stays the same when a cluster runs the job again.
    name : str
        The run's name, as shown in MLflow.
    config : dict
        The value of every option.
    out : Path
        The folder that the run's files are written to.
    """

    id: str
    name: str
    config: dict[str, Any]
    out: Path


@hookspec
def mcsx_datasets() -> Iterable[type[Dataset]]:
    """Return the plugin's data set classes, which users choose with `dataset=`."""


@hookspec
def mcsx_learners() -> Iterable[type[Learner]]:
    """Return the plugin's learner classes, which users choose with `learner=`."""


@hookspec
def mcsx_ensembles() -> Iterable[type[Ensemble]]:
    """Return the plugin's classes that supply an ensemble's members, which users choose with `ensemble=`.

    Such a class either trains the members, as bagging does, or loads predictions that already exist.
    """


@hookspec
def mcsx_combiners() -> Iterable[type[Combiner]]:
    """Return the plugin's combiner classes, which users choose with `combiner=`."""


@hookspec
def mcsx_selectors() -> Iterable[type[Selector]]:
    """Return the plugin's selector classes, which users choose with `selector=`."""


@hookspec
def mcsx_metrics() -> Iterable[type[Metric]]:
    """Return the plugin's metric classes, which users choose with `metrics=`."""


@hookspec
def mcsx_protocols() -> Iterable[type[Protocol]]:
    """Return the plugin's protocols (ways to split rows for training and testing), chosen with `protocol=`."""


@hookspec
def mcsx_attacks() -> Iterable[type[Attack]]:
    """Return the plugin's attack classes, which corrupt the members' outputs to test how robust a combiner is."""


@hookspec
def mcsx_objectives() -> Iterable[type[Objective]]:
    """Return the plugin's objective classes, which users choose with `mcsx audit --objective`."""


@hookspec(firstresult=True)
def mcsx_stage_scores(estimator: Any, X: Any) -> np.ndarray | None:
    """Return the scores that each stage (round) of a boosted model adds, or None if the plugin cannot read it.

    The shape is (rows, stages, classes). For two classes it may be (rows, stages), holding log-odds. Add the model's
    initial scores to the first stage.
    """


@hookspec(firstresult=True)
def mcsx_stage_count(estimator: Any) -> int | None:
    """Return the most stages that an unfitted boosted model will have, or None if the plugin cannot read the model.

    With this hook and `mcsx_stage_scores`, `ensemble=sklearn` can split the model into stages.
    """


@hookspec
def mcsx_run_started(run: Run) -> None:
    """Observe the start of a run or of `mcsx audit`. The input has been read and checked, but nothing is fitted yet."""


@hookspec
def mcsx_run_progress(run: Run, done: int, total: int) -> None:
    """Observe progress: `done` of the `total` trials of a run, or folds of `mcsx audit`, have finished."""


@hookspec
def mcsx_run_ended(run: Run, status: Status) -> None:
    """Observe the end of a run or of `mcsx audit`. If `status` is "finished", the result's files are in `run.out`."""
