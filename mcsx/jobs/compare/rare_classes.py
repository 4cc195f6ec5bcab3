"""Warn when the method that a comparison stars misses most rows of a rare class."""

from collections.abc import Iterator
from statistics import fmean

from mcsx.errors import counted
from mcsx.jobs.compare.table import MethodTable
from mcsx.results.result import Result

_LOW_RECALL = 0.5
# The metrics that already give a rare class its full weight.
_BALANCED_METRICS = ("test/g_mean", "test/balanced_accuracy", "test/minority_recall")


def rare_class_warnings(table: MethodTable) -> list[str]:
    """Name the starred method with the lowest recall on a rare class, if it is low, and say what to do instead."""
    failures = sorted(_starred_failures(table))
    if not failures:
        return []
    recall, title, method = failures[0]
    run = table.cells[title][method][0]
    rare = run.data["failing_class"]
    warning = (
        f"Warning: {method} has the best {table.metric} on {title}, but misses {1 - recall:.0%} of the rare class "
        f"'{rare['label']}', which has {rare['share']:.1%} of the rows."
    )
    if others := {other for _, other, _ in failures} - {title}:
        warning += f" On {counted(len(others), 'more data set')}, the best method also misses most of a rare class."
    return [f"{warning} {_advice(table.metric, run)}"]


def _starred_failures(table: MethodTable) -> Iterator[tuple[float, str, str]]:
    """Yield the recall, the data set and the method for each starred cell whose runs all fail on a rare class."""
    for title, row in table.cells.items():
        for method in table.best(title) if len(row) > 1 else ():
            classes = [run.data.get("failing_class") for run in row[method]]
            recalls = [rare["recall"] for rare in classes if rare]
            if all(classes) and fmean(recalls) < _LOW_RECALL:
                yield fmean(recalls), title, method


def _advice(metric: str, run: Result) -> str:
    if metric in _BALANCED_METRICS:
        return "Add a method that balances the classes, such as ensemble=bagging ensemble.undersample=true."
    # With many classes, one class that every method misses would make all the G-means zero.
    better, source = ("test/g_mean", "imbalance") if run.data["classes"] == 2 else ("test/balanced_accuracy", "scores")
    if better not in run.metrics:
        return f"If that class matters, run the sweep again with metrics=[default,{source}] optimize={better}."
    return f"If that class matters, rank with mcsx compare FOLDER --metric {better}, or sweep with optimize={better}."
