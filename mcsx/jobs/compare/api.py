"""The Python function `mcsx.compare`, which compares runs from memory, from folders or from MLflow."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mcsx.errors import McsxError, collecting_notes
from mcsx.jobs.compare.comparison import Comparison
from mcsx.jobs.compare.factors import FactorComparison, build_comparison
from mcsx.results.mlflow.runs import finished_results
from mcsx.results.mlflow.store import Store
from mcsx.results.publish import experiment_name
from mcsx.results.result import Result, result_folders


def compare(
    results: Any = None,
    metric: str = "test/error",
    *,
    direction: str | None = None,
    alpha: float = 0.05,
    uri: str | None = None,
    experiment: str | None = None,
    filter: str | None = None,
    by: str | Sequence[str] | None = None,
    names: Mapping[str, str] | None = None,
) -> Comparison | FactorComparison:
    """Compare methods on one or more data sets, and test whether they differ, like the command `mcsx compare`.

    The significance test is chosen to suit the number of methods and data sets.

    Parameters
    ----------
    results : Results, list of Result, or folders, optional
        The runs to compare, oldest first. If a run was repeated, the last repeat is used. By default, the finished runs
        in MLflow are compared.
    metric : str, default "test/error"
        The name of the metric to compare.
    direction : {"lower", "higher"}, optional
        Whether lower or higher values are better. This is needed only if the metric does not define it.
    alpha : float, default 0.05
        The significance level of the tests.
    uri, experiment, filter : str, optional
        Which runs to read from MLflow when `results` is not given: the tracking URI, the name of the experiment
        ("mcsx" by default) and an MLflow search condition.
    by : str or list of str, optional
        Options such as "learner.max_depth". The methods are compared separately for each value of these options.
        "protocol.label_noise" and "protocol.train_share" are added automatically if they differ between the runs.
    names : dict of str to str, optional
        Names to show in the tables and figures, as {old name: new name}. You can rename a compared method, a data
        set, or an algorithm that creates members, such as bagging.

    Returns
    -------
    Comparison or FactorComparison
        The table of results and its tests. It is a `FactorComparison` if the methods are compared separately for each
        value of an option.

    Examples
    --------
    >>> results = mcsx.sweep(ensemble=["adaboost", "bagging"], dataset="iris", metrics="error")
    >>> mcsx.compare(results).to_frame()[["method", "n"]].values.tolist()
    [['adaboost/stump/vote', 20], ['bagging/stump/vote', 20]]
    """
    if results is not None and (uri or experiment or filter):
        raise McsxError("Give either results, or uri, experiment and filter to read runs from MLflow, but not both.")
    with collecting_notes() as notes:
        if results is None:
            store, experiment = Store(uri), experiment_name(experiment)
            runs = finished_results(store, experiment, filter, curves=(metric, "test/diversity"))
            if_empty = f"The experiment '{experiment}' at {store} has no finished run to compare."
        else:
            runs = _load_results(results)
            if_empty = "There is no run to compare. Give the results of mcsx.run or mcsx.sweep, or their folders."
    runs = [result for result in runs if result.kind == "run"]
    if not runs:
        raise McsxError(" ".join([if_empty, *notes[:1]]))
    comparison = build_comparison(runs, by, metric=metric, direction=direction, alpha=alpha, names=names)
    comparison.notes += notes
    return comparison


def _load_results(given: Any) -> list[Result]:
    """Return a flat list of results from a result, a folder, or nested lists of results and folders."""
    if isinstance(given, Result):
        return [given]
    if isinstance(given, str | Path):
        return [Result.load(folder, tables=False) for folder in result_folders(Path(given))]
    if not isinstance(given, list | tuple):
        raise McsxError(f"Give results or their folders to compare, not {type(given).__name__}.")
    return [result for item in given for result in _load_results(item)]
