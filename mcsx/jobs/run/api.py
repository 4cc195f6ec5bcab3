"""`mcsx.run`, the Python counterpart of the `mcsx` command."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mcsx.components import Data
from mcsx.components.registry import Spec
from mcsx.jobs.run.config import call_text, config_of
from mcsx.jobs.run.job import Job
from mcsx.jobs.run.studies import filling_from_study
from mcsx.results.result import Result


@filling_from_study
def run(
    *,
    dataset: Spec | Data = "breast_cancer",
    ensemble: Any = "adaboost",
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
    experiment: str | None = None,
    config_dir: str | Path | None = None,
    **options: Any,
) -> Result:
    """Fit and evaluate one ensemble, with the same defaults and results as the `mcsx` command.

    Give each component as a registered name, as a dict of "name" and options, or as an instance, which need not be
    installed as a plugin. A dict without "name" sets options of the default component. Nothing is written to disk
    unless you set `out`, `tracking` or `cache`.

    Parameters
    ----------
    dataset : component or Data, default "breast_cancer"
        The features and true labels.
    ensemble : component, scikit-learn ensemble or Predictions, default "adaboost"
        The method that creates the members. If you give existing predictions, `dataset` and `learner` are ignored.
    learner : component or scikit-learn classifier, default "stump"
        The algorithm that fits each member.
    selector : component, optional
        The method that chooses which members to keep. By default all members are kept.
    combiner : component, default "vote"
        The rule that turns the members' answers into one decision.
    protocol : component, default "kfold"
        How the rows are split into training and test rows. Each split is called a trial.
    metrics : component, the name of a set, or a list of them, default "default"
        What to measure. The error is always measured.
    seed : int, default 0
        The seed for all splits and random draws.
    n_jobs : int, default 1
        The number of trials to run in parallel, or -1 to use every core. It does not affect the results.
    out : str or Path, optional
        A folder for the results and the report.
    tracking : bool or dict, default False
        Whether to log the run to MLflow. A dict turns logging on, and may set "uri" and "experiment".
    cache : bool or dict, default False
        Whether to cache the members' predictions on disk. A dict turns the cache on, and may set "dir" and "max_gb".
    report : dict, optional
        Options for the files in `out`, such as "figures": a list of formats in which to save the figures.
    experiment : str, optional
        The name of a preset or study file, which supplies the arguments that you leave out. Its `out`, `tracking` and
        `cache` apply only if you give that argument too. For a study that has several runs, use `sweep`.
    config_dir : str or Path, optional
        A folder with your own study files and components' files, like `--config-dir` on the command line.
    **options
        Options with dotted keys, as on the command line: `**{"metrics.orders.max_order": 2}`.

    Returns
    -------
    Result
        Each metric's mean over the trials, its curve as members are added, and any warnings as notes.

    Examples
    --------
    >>> result = mcsx.run(ensemble={"name": "bagging", "size": 20}, dataset="iris", protocol={"repeats": 2})
    >>> result.name, result.curves["test/error"].x[-1].item()
    ('bagging(size=20)/stump/vote on iris', 20)
    """
    # The decorator has already applied `experiment` and `config_dir`.
    arguments = {key: value for key, value in locals().items() if key not in ("options", "experiment", "config_dir")}
    arguments |= options
    job = Job(config_of(arguments))
    return job.run(uuid.uuid4().hex, job.settings.out, call_text("run", arguments))
