"""`mcsx.run`: the command's run, from Python."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mcsx.components import Data
from mcsx.components.registry import Spec
from mcsx.jobs.run.config import call_text, config_of
from mcsx.jobs.run.job import Job
from mcsx.predictions import Predictions
from mcsx.results.result import Result


def run(
    *,
    dataset: Spec | Data = "breast_cancer",
    ensemble: Spec | Predictions = "adaboost",
    learner: Any = "stump",
    selector: Spec | None = None,
    combiner: Spec = "vote",
    protocol: Spec = "kfold",
    metrics: Spec | Sequence[Spec] = "default",
    seed: int = 0,
    n_jobs: int = 1,
    out: str | Path | None = None,
    tracking: bool | Mapping[str, Any] = False,
    cache: bool | Mapping[str, Any] = False,
    report: Mapping[str, Any] | None = None,
    **options: Any,
) -> Result:
    """One run, with the defaults and the numbers of the command `mcsx`.

    A component is a registered name, a dict of "name" and options, or an instance, which need not be installed. A
    dict without "name" sets options of the default. Nothing is written unless `out`, `tracking` or `cache` asks.

    Parameters
    ----------
    dataset : component or Data, default "breast_cancer"
        The features and true labels.
    ensemble : component or Predictions, default "adaboost"
        The generator; or predictions made elsewhere, in which case dataset and learner play no part.
    learner : component or scikit-learn classifier, default "stump"
        How a member is fitted.
    selector : component, optional
        Which members are kept; by default all.
    combiner : component, default "vote"
        How their answers become one.
    protocol : component, default "kfold"
        The splits.
    metrics : component, the name of a set, or a list of them, default "default"
        What is measured, besides the error.
    seed : int, default 0
        Decides every draw.
    n_jobs : int, default 1
        Trials run at once; -1 for one a core. It changes no number.
    out : str or Path, optional
        A folder for the results and the report.
    tracking : bool or dict, default False
        Log the run to MLflow; a dict may give "uri" and "experiment".
    cache : bool or dict, default False
        Keep the members' predictions on disk; a dict may give "dir" and "max_gb".
    report : dict, optional
        With "figures", the formats in which to save the figures under `out`.
    **options
        Dotted keys as on the command line: `**{"metrics.orders.max_order": 2}`.

    Returns
    -------
    Result
        Means over the trials, curves by round, and notes.

    Examples
    --------
    >>> result = mcsx.run(ensemble={"name": "bagging", "size": 20}, dataset="iris", protocol={"repeats": 2})
    >>> result.name, result.curves["test/error"].x[-1].item()
    ('bagging(size=20)/stump/vote on iris', 20)
    """
    arguments = {name: value for name, value in locals().items() if name != "options"} | options
    job = Job(config_of(arguments))
    return job.run(uuid.uuid4().hex, job.settings.out, call_text("run", arguments))
