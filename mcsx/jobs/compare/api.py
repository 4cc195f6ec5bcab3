"""`mcsx.compare`: runs from memory, from folders or from MLflow, as one table with its tests."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mcsx.errors import McsxError, collecting_notes
from mcsx.jobs.compare.comparison import Comparison
from mcsx.jobs.compare.factors import FactorComparison, compared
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
    """Methods by data sets, with the test that suits them, as `mcsx compare` gives them.

    Parameters
    ----------
    results : Results, list of Result, or folders, optional
        Oldest first: of a repeated run the last counts. By default, the finished runs in MLflow.
    metric : str, default "test/error"
        What to compare.
    direction : {"lower", "higher"}, optional
        Which is better, for a metric that does not say.
    alpha : float, default 0.05
        The tests' level.
    uri, experiment, filter : str, optional
        Without `results`: the store, its experiment ("mcsx") and an MLflow search condition.
    by : str or list of str, optional
        Keys such as "learner.max_depth": methods are compared within each of their values. Label noise and the
        share of training rows count among them wherever they vary.
    names : dict of str to str, optional
        What to call methods, generators and data sets.

    Returns
    -------
    Comparison or FactorComparison
        The table and its tests; the second where there are levels.

    Examples
    --------
    >>> results = mcsx.sweep(ensemble=["adaboost", "bagging"], dataset="iris", metrics="error")
    >>> mcsx.compare(results).to_frame()[["method", "n"]].values.tolist()
    [['adaboost/stump/vote', 20], ['bagging/stump/vote', 20]]
    """
    if results is not None and (uri or experiment or filter):
        raise McsxError("uri, experiment and filter choose runs in MLflow. Give them or results, not both.")
    with collecting_notes() as notes:
        if results is None:
            store, experiment = Store(uri), experiment_name(experiment)
            found = finished_results(store, experiment, filter, curves=(metric, "test/diversity"))
            lack = f"The experiment '{experiment}' at {store} has no finished run to compare."
        else:
            found = _loaded(results)
            lack = "There is no run to compare. Give what mcsx.run or mcsx.sweep returned, or their folders."
    found = [result for result in found if result.kind == "run"]
    if not found:
        raise McsxError(" ".join([lack, *notes[:1]]))
    comparison = compared(found, by, metric=metric, direction=direction, alpha=alpha, names=names)
    comparison.notes += notes
    return comparison


def _loaded(given: Any) -> list[Result]:
    if isinstance(given, Result):
        return [given]
    if isinstance(given, str | Path):
        return [Result.load(folder, tables=False) for folder in result_folders(Path(given))]
    if not isinstance(given, list | tuple):
        raise McsxError(f"Give results or their folders to compare, not {type(given).__name__}.")
    return [result for item in given for result in _loaded(item)]
