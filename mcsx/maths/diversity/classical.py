"""The diversity measures of Kuncheva and Whitaker and of Meynet and Thiran, for every round at once."""

from typing import TYPE_CHECKING

import numpy as np

from mcsx.errors import warn
from mcsx.maths.diversity.pairs import PairCounts, as_far_as_known, count_pairs, pair_means, ratio, running_mean
from mcsx.predictions import Predictions, checked
from mcsx.predictions.frames import Tabular

if TYPE_CHECKING:
    import pandas as pd

PAIR_MEANS = ("q", "rho", "disagreement", "double_fault", "label_disagreement", "kappa")
_ROWS_PER_TASK = 8192


def right_counts(p: Predictions) -> np.ndarray:
    """[m, l]: the share of rows on which exactly l of the first m + 1 members are right."""
    from mcsx.maths import kernels

    truth = p.known_truth()
    step = max(_ROWS_PER_TASK, -(-p.n_rows // 4))
    parts = kernels.in_threads(
        lambda first: kernels.count_right(p.codes.T, truth, first, min(first + step, p.n_rows)),
        range(0, p.n_rows, step),
        p.codes.size,
    )
    return np.sum(parts, axis=0) / p.n_rows


def diversity_by_round(pairs: PairCounts, shares: np.ndarray) -> dict[str, np.ndarray]:
    """`shares` is `right_counts`."""
    size = np.arange(1.0, len(shares) + 1)
    right = np.arange(len(shares) + 1.0)
    wrong = np.maximum(size[:, None] - right, 0)

    def mean(values: np.ndarray) -> np.ndarray:
        return (shares * values).sum(axis=1)

    mean_right, mean_wrong, split = mean(right), mean(wrong), mean(right * wrong)
    failing = mean(wrong > 0)
    ita = running_mean(pairs.relevancy)
    itd = ratio(1.0, pair_means(pairs.mutual_information))
    return {
        **{name: pair_means(pairs.measures[name]) for name in PAIR_MEANS},
        "kohavi_wolpert": split / size**2,
        "interrater_agreement": 1 - ratio(split * size, (size - 1) * mean_right * mean_wrong),
        "entropy": ratio(mean(np.minimum(right, wrong)), size // 2),
        "difficulty": mean((right - mean_right[:, None]) ** 2) / size**2,
        "generalized": 1 - ratio(mean(wrong * (wrong - 1)), (size - 1) * mean_wrong),
        "coincident_failure": np.where(failing == 0, 0.0, ratio(mean(right * (wrong > 0)), (size - 1) * failing)),
        "ita": ita,
        "itd": itd,
        "its": (1 + ita) ** 3 * (1 + itd),
    }


def undefined_pairs(pairs: PairCounts) -> dict[str, int]:
    """How many pairs each mean leaves out, for the means that leave out any."""
    counts = {name: int(np.tril(np.isnan(pairs.measures[name]), -1).sum()) for name in PAIR_MEANS}
    return {name: count for name, count in counts.items() if count}


class DiversityMeasures(dict[str, float], Tabular):
    """What `diversity` returns: a dict of values by measure.

    Attributes
    ----------
    undefined_pairs : dict of str to int
        How many pairs each mean left out.
    """

    undefined_pairs: dict[str, int] = {}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each measure."""
        import pandas as pd

        return pd.DataFrame({"value": dict(self)}).rename_axis("measure")

    def _caption(self) -> str:
        return "Diversity measures; the pairwise ones are means over the pairs."


def diversity(p: Predictions) -> DiversityMeasures:
    """Every classical diversity measure of the whole ensemble.

    Returns
    -------
    DiversityMeasures
        Kuncheva and Whitaker's ten, label_disagreement, kappa, ita, itd and its; NaN where one is undefined.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> round(mcsx.diversity(p)["disagreement"], 3)
    0.333
    """
    undefined: dict[int, dict[str, int]] = {}

    def measure(rows: Predictions) -> dict[str, float]:
        pairs = count_pairs(rows)
        undefined[rows.n_rows] = undefined_pairs(pairs)
        return {name: float(values[-1]) for name, values in diversity_by_round(pairs, right_counts(rows)).items()}

    measures = DiversityMeasures(as_far_as_known(measure, checked(p)))
    measures.undefined_pairs = {name: count for name, count in undefined[min(undefined)].items() if name in measures}
    if measures.undefined_pairs:
        counts = ", ".join(f"{count} for {name}" for name, count in measures.undefined_pairs.items())
        warn(f"Pairs on which a measure is 0/0 are left out of its mean: {counts}.")
    return measures
