"""The search for the decision thresholds that give the best value of an objective."""

import heapq
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from mcsx.components import Objective, Outcomes
from mcsx.predictions import ABSTAIN
from mcsx.predictions.edits import sample_rows

# The threshold search samples the rows to keep rows × classes within this size, but never to fewer than 2,000 rows.
_MAX_CELLS = 100_000
# With more classes than this, one threshold per class would overfit. Only a single exponent on the class frequencies is
# tuned instead.
_MAX_TUNED_CLASSES = 6


def has_thresholds(objective: Objective) -> bool:
    return objective.reads == "decisions" and objective.tunes_thresholds


def tuned_gains(objective: Objective, outcomes: Outcomes, calibrated: bool) -> np.ndarray | None:
    """Return the class gains (decision thresholds) that suit the objective, or None to leave the decisions unchanged.

    A gain is the reward for a decision, and each row gets the class with the highest expected gain. If the
    probabilities are calibrated and the objective has a formula for its best gains, that formula is used. Otherwise the
    gains are found by a search.
    """
    if not has_thresholds(objective):
        return None
    optimal = objective.gains(outcomes)
    if optimal is not None and calibrated:
        return np.asarray(optimal, dtype=float)
    n_classes = len(outcomes.classes)
    sample = outcomes.take(sample_rows(np.arange(len(outcomes.truth)), max(2000, _MAX_CELLS // n_classes)))
    gains = np.ones(n_classes) if n_classes == 2 else _gains_by_frequency(objective, sample)
    if n_classes <= _MAX_TUNED_CLASSES:
        for code in [1] if n_classes == 2 else range(n_classes):
            gains = _with_best_threshold(gains, code, objective, sample)
    improves = objective.merit(sample.under(gains)) > objective.merit(sample)
    return gains / gains.sum() if improves else None


def _gains_by_frequency(objective: Objective, outcomes: Outcomes) -> np.ndarray:
    """Return the gains that suit the objective best, among those that are a power of the class frequencies."""
    counts = np.bincount(outcomes.truth, outcomes.weights / outcomes.weights.mean(), len(outcomes.classes)) + 1
    candidates = [counts**-exponent for exponent in np.linspace(-0.5, 1.5, 17)]
    scores = np.array([objective.merit(outcomes.under(gains)) for gains in candidates])
    # Average each score with its neighbours, because a single high score is mostly luck.
    smoothed = np.convolve(np.pad(scores, 1, mode="edge"), [1, 2, 1], "valid")
    best = np.flatnonzero(smoothed == smoothed.max())
    return candidates[best[len(best) // 2]]


def _with_best_threshold(gains: np.ndarray, code: int, objective: Objective, outcomes: Outcomes) -> np.ndarray:
    """Return a copy of `gains` in which the entry for the class with index `code` is tuned for the objective."""
    is_tuned_class = np.arange(len(gains)) == code
    log_utility = np.log(outcomes.probabilities + 1e-300) + np.log(gains)
    of_others = np.where(is_tuned_class, -np.inf, log_utility)
    margins = log_utility[:, code] - of_others.max(axis=1)
    levels = np.unique(margins.clip(-40, 40).round(9))
    # Each threshold lies halfway between two margins, so that no row is exactly on a threshold.
    thresholds = np.concatenate([levels[:1] - 1, (levels[:-1] + levels[1:]) / 2, levels[-1:] + 1])
    is_undecided = outcomes.decisions < 0
    if_above = np.where(is_undecided, ABSTAIN, code)
    if_below = np.where(is_undecided, ABSTAIN, of_others.argmax(axis=1))
    in_class = outcomes.truth == code

    def score(low: int, high: int) -> float:
        is_above = (margins > thresholds[high]) | (in_class & (margins > thresholds[low]))
        return objective.merit(replace(outcomes, decisions=np.where(is_above, if_above, if_below)))

    current = int(np.searchsorted(levels, 0, side="right"))
    best = _branch_and_bound(cache(score), len(thresholds), current)
    return gains if best == current else gains * np.exp(-thresholds[best] * is_tuned_class)


def _branch_and_bound(score: Callable[[int, int], float], n_thresholds: int, current: int) -> int:
    """Return the index of the threshold with the highest score, or `current` if none beats it.

    `score(low, high)` uses threshold `low` for the rows of the class and threshold `high` for the other rows, so it
    decides correctly every row between the two. If correcting a decision never lowers the objective, no threshold from
    `low` to `high` can score more, even if the objective has a cliff there. A range is halved until this bound shows
    that it cannot beat the best threshold so far, so few thresholds are scored.
    """

    def ranked(low: int, high: int) -> tuple[float, int, int]:
        corrected, at_ends = score(low, high), max(score(low, low), score(high, high))
        # Correct decisions can lower an objective that limits, say, the share of positive decisions. There is then no
        # true bound, so assume that the score can rise as far as it fell.
        return -max(corrected, 2 * at_ends - corrected), low, high

    best = max(current, 0, n_thresholds - 1, key=lambda index: score(index, index))
    ranges = [(-np.inf, 0, n_thresholds - 1)]
    while ranges and -ranges[0][0] > score(best, best):
        _, low, high = heapq.heappop(ranges)
        middle = (low + high) // 2
        best = max(best, middle, key=lambda index: score(index, index))
        for start, end in ((low, middle), (middle, high)):
            if end - start > 1:
                heapq.heappush(ranges, ranked(start, end))
    return best


def is_at_cliff(objective: Objective, outcomes: Outcomes) -> bool:
    """Return whether one of the next three errors in some class would cost far more than the errors after it."""
    n_classes = len(outcomes.classes)
    for code in range(n_classes if n_classes <= _MAX_TUNED_CLASSES else 0):
        rows = np.flatnonzero((outcomes.truth == code) & (outcomes.decisions == code))[:9]
        decisions, merits = outcomes.decisions.copy(), [objective.merit(outcomes)]
        for row in rows:
            decisions[row] = (code + 1) % n_classes
            merits.append(objective.merit(replace(outcomes, decisions=decisions)))
        # An undefined score is -inf, which must be finite to be subtracted.
        drops = -np.diff(np.maximum(merits, -1e100)) / outcomes.weights[rows]
        if len(rows) == 9 and drops[:3].max() > 10 * np.median(abs(drops)) + 1e-9:
            return True
    return False
