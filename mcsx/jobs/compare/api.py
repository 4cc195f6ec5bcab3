"""The Python function `mcsx.compare`, which compares runs (from memory, folders or MLflow) or a table of scores."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Meaning
from mcsx.components.options import build_settings
from mcsx.errors import McsxError, collecting_notes, suggestion, warn
from mcsx.jobs.compare.comparison import Comparison
from mcsx.jobs.compare.factors import FactorComparison, build_comparison
from mcsx.readers.scores import SCORE_OPTIONS, read_scores
from mcsx.readers.settings import PredictionArguments, TableSettings
from mcsx.results.mlflow.runs import finished_results
from mcsx.results.mlflow.store import Store
from mcsx.results.publish import experiment_name
from mcsx.results.result import SUMMARY, Result, result_folders

_DEFAULT_METRIC = "test/error"


def compare(
    results: Any = None,
    metric: str = _DEFAULT_METRIC,
    *,
    direction: str | None = None,
    alpha: float = 0.05,
    uri: str | None = None,
    experiment: str | None = None,
    filter: str | None = None,
    by: str | Sequence[str] | None = None,
    names: Mapping[str, str] | None = None,
    control: str | None = None,
    **reading: Any,
) -> Comparison | FactorComparison:
    """Compare methods on one or more data sets, and test whether they differ, like the command `mcsx compare`.

    The significance test is chosen to suit the number of methods and data sets.

    Parameters
    ----------
    results : Results, list of Result, folders, data frame or file, optional
        The runs to compare, oldest first. If a run was repeated, the last repeat is used. By default, the finished runs
        in MLflow are compared. A data frame or a file is a table of scores, with a row for each data set and a column
        for each method. Its index or first column names the data sets.
    metric : str, default "test/error"
        The name of the metric to compare. For a table of scores it is only a label, and is "score" by default.
    direction : {"lower", "higher"}, optional
        Whether lower or higher values are better. This is needed for a metric that does not define it. For a table of
        scores, the default is "higher".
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
    control : str, optional
        A method, such as a baseline or your new method, to test every other method against. This finds more real
        differences than the default, which tests all the pairs. Choose it before you see the results.
    **reading
        How to read a table of scores, as in `read_predictions`: `drop`, `header`, `delimiter`, `decimal`, `encoding`,
        `sheet` and `missing`.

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
    >>> scores = {"data": list("abcdef"), "old": [70, 81, 65, 90, 77, 58], "new": [74, 82, 71, 92, 80, 63]}
    >>> mcsx.compare(scores, direction="higher", control="old").findings()[0]
    'new is significantly better than old (p = 0.0312) across the 6 data sets.'
    """
    if results is not None and (uri or experiment or filter):
        raise McsxError("Give either results or the MLflow arguments (uri, experiment and filter), but not both.")
    table = _table_settings(results, reading)
    with collecting_notes() as notes:
        if table:
            if by:
                raise McsxError(
                    "A table of scores does not record the options of runs, so it cannot be grouped by one. Leave out "
                    "--by (in Python, by=)."
                )
            metric = "score" if metric == _DEFAULT_METRIC else metric
            frame = None if isinstance(results, str | Path | TableSettings) else results
            runs = _runs_of_table(table, frame, metric, direction)
        elif results is None:
            store, experiment = Store(uri), experiment_name(experiment, uri)
            runs = finished_results(store, experiment, filter, curves=(metric, "test/diversity"))
            if_empty = f"The experiment '{experiment}' at {store} has no finished run to compare."
        else:
            runs = _load_results(results)
            if_empty = (
                "There is no run to compare. Give the results or the folders of runs or sweeps. Audits and consensuses "
                "cannot be compared."
            )
    runs = [result for result in runs if result.kind == "run"]
    if not runs:
        raise McsxError(" ".join([if_empty, *notes[:1]]))
    comparison = build_comparison(
        runs, by, metric=metric, direction=direction, alpha=alpha, names=names, control=control
    )
    comparison.notes[:0] = notes
    if table and direction is None and isinstance(comparison, Comparison):
        comparison._direction_is_assumed = True
    comparison._inputs = table.paths if table else ()
    return comparison


def _table_settings(given: Any, reading: dict[str, Any]) -> TableSettings | None:
    """Return the settings for reading `given` if it is a table of scores, and None if it is not."""
    for name in reading:
        if name not in SCORE_OPTIONS:
            known = [*inspect.signature(compare).parameters][:-1]
            raise McsxError(f"There is no argument '{name}'. {suggestion(name, [*known, *SCORE_OPTIONS])}")
    # The command line gives its own settings, so that error messages name flags.
    if isinstance(given, TableSettings):
        return given
    if isinstance(given, str | Path) and Path(given).expanduser().is_file():
        return build_settings(PredictionArguments, "", path=given, **reading)
    if isinstance(given, Mapping) or hasattr(given, "columns"):
        return build_settings(PredictionArguments, "", path="the data frame", **reading)
    if reading:
        raise McsxError(f"The option '{next(iter(reading))}' applies only to a table of scores.")
    return None


def _runs_of_table(settings: TableSettings, frame: Any, metric: str, direction: str | None) -> list[Result]:
    """Read a table of scores, and represent each score as a run with one trial."""
    scores = read_scores(settings, frame)
    if direction is None:
        warn(
            "Higher scores are assumed to be better. If the scores are errors or losses, the verdict is the wrong way "
            f"round: give {settings.spell('direction', 'lower')}."
        )
    return [
        Result(
            kind="run",
            id="",
            name=f"{method} on {data_set}",
            method=method,
            command="",
            config={"protocol": {}},
            versions={},
            data={"name": data_set, "fingerprint": data_set, "splits": ""},
            metrics={metric: score},
            trials={metric: [score]},
            meanings={metric: Meaning("", "higher")},
        )
        for data_set, row in zip(scores.data_sets, scores.values.tolist(), strict=True)
        for method, score in zip(scores.methods, row, strict=True)
        if not np.isnan(score)
    ]


def _load_results(given: Any) -> list[Result]:
    """Return a flat list of results from a result, a folder, or nested lists of results and folders."""
    if isinstance(given, Result):
        return [given]
    if isinstance(given, str | Path):
        return [Result.load(folder, tables=False) for folder in _folders_under(Path(given))]
    if not isinstance(given, list | tuple):
        raise McsxError(
            f"Give results, their folders or a table of scores to compare, not {type(given).__name__}. To compare "
            "several Predictions, run them first: mcsx.compare(mcsx.sweep(ensemble=[first, second]))."
        )
    return [result for item in given for result in _load_results(item)]


def _folders_under(path: Path) -> list[Path]:
    if path.expanduser().is_file():
        raise McsxError(f"'{path}' is a file. Compare either one table of scores, or any number of folders of runs.")
    if not path.expanduser().exists():
        raise McsxError(f"'{path}' does not exist. Give the folder of a run or a sweep, or a table of scores.")
    try:
        return result_folders(path)
    except McsxError:
        raise McsxError(
            f"The folder '{path}' holds no finished run (no {SUMMARY} is in it or below it). Give the folder that a "
            "run or a sweep printed after 'Results:', or a table of scores. Give no path to compare the runs in MLflow."
        ) from None
