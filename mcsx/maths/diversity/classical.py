"""The classical diversity measures (Kuncheva and Whitaker; Meynet and Thiran), for every ensemble size at once."""

from typing import TYPE_CHECKING

import numpy as np

from mcsx.errors import warn
from mcsx.maths.diversity.pairs import (
    PairCounts,
    count_pairs,
    measure_with_partial_labels,
    pair_means,
    ratio,
    running_mean,
)
from mcsx.predictions import Predictions
from mcsx.predictions.frames import Tabular

if TYPE_CHECKING:
    import pandas as pd

# The measures that are defined for a pair of members. An ensemble's value is the mean over its pairs.
PAIR_MEANS = ("q", "rho", "disagreement", "double_fault", "label_disagreement", "kappa")
# The minimum number of rows that one thread counts at a time.
_ROWS_PER_TASK = 8192


def right_counts(p: Predictions) -> np.ndarray:
    """Return a matrix whose entry [m, k] is the proportion of rows on which exactly k of members 0 to m are right."""
    from mcsx.maths import kernels

    truth = p.known_truth()
    step = max(_ROWS_PER_TASK, -(-p.n_rows // 4))
    parts = kernels.in_threads(
        lambda first: kernels.count_right(p.codes.T, truth, first, min(first + step, p.n_rows)),
        range(0, p.n_rows, step),
        p.codes.size,
    )
    return np.sum(parts, axis=0) / p.n_rows


def diversity_by_round(pairs: PairCounts, right_proportions: np.ndarray) -> dict[str, np.ndarray]:
    """Compute every diversity measure for the first m members, for each m.

    `right_proportions[m, k]` is the proportion of rows on which exactly k of members 0 to m are right. docs/metrics.md
    defines the measures.
    """
    size = np.arange(1.0, len(right_proportions) + 1)
    right = np.arange(len(right_proportions) + 1.0)
    wrong = np.maximum(size[:, None] - right, 0)

    def mean(values: np.ndarray) -> np.ndarray:
        return (right_proportions * values).sum(axis=1)

    mean_right, mean_wrong, mean_product = mean(right), mean(wrong), mean(right * wrong)
    any_wrong = mean(wrong > 0)
    ita = running_mean(pairs.relevancy)
    itd = ratio(1.0, pair_means(pairs.mutual_information))
    return {
        **{name: pair_means(pairs.measures[name]) for name in PAIR_MEANS},
        "kohavi_wolpert": mean_product / size**2,
        "interrater_agreement": 1 - ratio(mean_product * size, (size - 1) * mean_right * mean_wrong),
        "entropy": ratio(mean(np.minimum(right, wrong)), size // 2),
        "difficulty": mean((right - mean_right[:, None]) ** 2) / size**2,
        "generalized": 1 - ratio(mean(wrong * (wrong - 1)), (size - 1) * mean_wrong),
        "coincident_failure": np.where(any_wrong == 0, 0.0, ratio(mean(right * (wrong > 0)), (size - 1) * any_wrong)),
        "ita": ita,
        "itd": itd,
        "its": (1 + ita) ** 3 * (1 + itd),
    }


def undefined_pairs(pairs: PairCounts) -> dict[str, int]:
    """Count the pairs of members for which each measure is 0/0. Omit the measures with no such pairs."""
    counts = {name: int(np.tril(np.isnan(pairs.measures[name]), -1).sum()) for name in PAIR_MEANS}
    return {name: count for name, count in counts.items() if count}


class DiversityMeasures(dict[str, float], Tabular):
    """A dict from the name of each diversity measure to its value, as returned by `diversity`.

    Attributes
    ----------
    undefined_pairs : dict of str to int
        For each measure, the number of pairs of members left out of its mean because their value is 0/0.
    """

    undefined_pairs: dict[str, int] = {}

    def to_frame(self) -> "pd.DataFrame":
        """Return the values as a DataFrame with one row per measure."""
        import pandas as pd

        return pd.DataFrame({"value": dict(self)}).rename_axis("measure")

    def _caption(self) -> str:
        return "The ensemble's diversity. A measure that is defined for two members is averaged over all pairs."


def diversity(p: Predictions) -> DiversityMeasures:
    """Compute the classical measures of how much an ensemble's members differ from one another.

    Returns
    -------
    DiversityMeasures
        Kuncheva and Whitaker's ten measures, such as "q" and "disagreement"; "label_disagreement" and Cohen's "kappa";
        and Meynet and Thiran's information-theoretic accuracy, diversity and score ("ita", "itd" and "its"). An
        undefined measure is NaN. Open answers have no "kappa" and no information-theoretic measures.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> round(mcsx.diversity(p)["disagreement"], 3)
    0.333
    """
    # If some rows are unlabelled, `measure` can run twice: on all rows and on the labelled rows.
    undefined_by_n_rows: dict[int, dict[str, int]] = {}

    def measure(rows: Predictions) -> dict[str, float]:
        pairs = count_pairs(rows)
        undefined_by_n_rows[rows.n_rows] = undefined_pairs(pairs)
        return {name: float(values[-1]) for name, values in diversity_by_round(pairs, right_counts(rows)).items()}

    measures = DiversityMeasures(measure_with_partial_labels(measure, p))
    undefined = undefined_by_n_rows[min(undefined_by_n_rows)]
    measures.undefined_pairs = {name: count for name, count in undefined.items() if name in measures}
    if measures.undefined_pairs:
        pairs_per_measure = ", ".join(f"{count} for {name}" for name, count in measures.undefined_pairs.items())
        warn(
            "Some pairs of members are left out of the mean of a diversity measure, because it is undefined (0/0) for "
            f"them. Pairs left out: {pairs_per_measure}."
        )
    return measures
