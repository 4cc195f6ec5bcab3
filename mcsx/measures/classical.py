"""The diversity measures of Kuncheva and Whitaker and of Meynet and Thiran, for every round at once."""

import numpy as np

from mcsx.measures.pairs import PairCounts, pair_means, ratio, running_mean
from mcsx.predictions import Predictions

PAIR_MEANS = ("q", "rho", "disagreement", "double_fault", "label_disagreement", "kappa")
_ROWS_PER_TASK = 8192


def right_counts(p: Predictions) -> np.ndarray:
    """[m, l]: the share of rows on which exactly l of the first m + 1 members are right."""
    from mcsx.measures import kernels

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
