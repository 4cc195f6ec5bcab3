"""Find what a run's overall error hides when its classes are imbalanced."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcsx.jobs.run.baselines import tested_rows
from mcsx.results.result import Result

# A class is rare if the most common class has at least this many times as many rows.
_RARE_RATIO = 2
# A rare class is pointed out if its error is at least this much higher than the error on all rows.
_HIDDEN_ERROR = 0.15
# The number of standard errors that a difference must exceed. It is above 2 because several classes are tested.
_Z = 3


class ClassError(NamedTuple):
    label: str
    share_of_rows: float
    error: float
    is_rare: bool


def _class_errors(result: Result) -> list[ClassError]:
    rows = result.tables["test/classes"]
    largest_rare_share = max(row["share_of_rows"] for row in rows) / _RARE_RATIO
    return [
        ClassError(row["class"], row["share_of_rows"], row["error"], row["share_of_rows"] <= largest_rare_share)
        for row in rows
    ]


def hidden_failure(result: Result) -> ClassError | None:
    """Return the rare class with the highest error, if that error is clearly far above the overall error."""
    error = result.metrics["test/error"]
    threshold = min(error + _HIDDEN_ERROR, 1)

    def is_hidden(rare: ClassError) -> bool:
        noise = _Z * math.sqrt(threshold * (1 - threshold) / (rare.share_of_rows * tested_rows(result)))
        return rare.is_rare and rare.error > max(threshold, error + noise)

    return max(filter(is_hidden, _class_errors(result)), key=lambda rare: rare.error, default=None)


def hidden_success(result: Result) -> tuple[float, float] | None:
    """Return the balanced errors of the ensemble and of guessing. In a balanced error, every class counts equally.

    Return None unless some class is rare and the ensemble's balanced error is clearly the lower one.
    """
    classes = _class_errors(result)
    if not any(each.is_rare for each in classes):
        return None
    balanced_error = float(np.mean([each.error for each in classes]))
    chance = 1 - 1 / len(classes)
    variances = [chance * (1 - chance) / (each.share_of_rows * tested_rows(result)) for each in classes]
    noise = _Z * math.sqrt(sum(variances)) / len(classes)
    return (balanced_error, chance) if balanced_error < chance - noise else None


def minority_findings(result: Result) -> Iterator[str]:
    """Yield the results of metrics=imbalance in words, if it was measured on held-out rows."""
    if "test/class_diversity" not in result.tables or result.data.get("memorised"):
        return
    minority = next(row for row in result.tables["test/class_diversity"] if row["role"] == "minority")
    metrics, share = result.metrics, minority["share_of_rows"]
    yield (
        f"The minority class, '{minority['class']}', has {share:.1%} of the test rows. The ensemble finds "
        f"{metrics['test/minority_recall']:.0%} of them (recall), with a precision of "
        f"{metrics['test/minority_precision']:.0%}. Its average precision is {metrics['test/average_precision']:.2f}, "
        f"against {share:.2f} for giving every row the same score."
    )
