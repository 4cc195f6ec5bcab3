"""Find a threshold whose risk is below a limit, with a finite-sample guarantee (Learn then Test, Angelopoulos et al.).

A threshold's *risk* is the share of its counted rows that are wrong. Each candidate threshold gets a p-value for the
hypothesis that its risk exceeds the limit. The candidates are tested in an order that is fixed in advance, so that the
chance of passing any bad one is at most `delta`.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np

# The number of candidate thresholds for a limit on the error.
_N_CANDIDATES = 100
# The candidate thresholds for a limit on the recall of grouped rows, as log-odds.
_LOG_ODDS = np.linspace(-15, 15, 1001)
# A threshold lies this far below a row's score, so that rounding error cannot split the rows that share the score.
_TIE_MARGIN = 1e-9
# The share of `delta` that is kept for a second, stricter starting point, in case the first one fails.
_SECOND_START = 0.1
# A bet never stakes more than this share of its capital on one group.
_MAX_STAKE = 0.9


class ScoredRows(NamedTuple):
    """The rows' scores, whether each row is wrong, and each row's group. Groups are numbered in random order."""

    scores: np.ndarray
    wrong: np.ndarray
    groups: np.ndarray


@dataclass(frozen=True)
class RiskTest:
    """A test that the risk is at most `limit`, which wrongly passes with a probability of at most `delta`.

    If `group_size` is None, the rows must be independent. Otherwise only the groups must be, and a group of more than
    `group_size` rows counts as that many rows. Without such a cap, one rare and huge group could break any limit.
    """

    limit: float
    delta: float
    group_size: int | None = None

    def p_value(self, counted: np.ndarray, wrong: np.ndarray, groups: np.ndarray) -> float:
        """Return a p-value for the hypothesis that more than `limit` of rows like the counted ones are wrong."""
        from scipy.special import bdtr

        if not counted.any():
            return 1.0
        if self.group_size is None:
            return float(bdtr(np.count_nonzero(counted & wrong), np.count_nonzero(counted), self.limit))
        slack = np.bincount(groups, counted * (self.limit - wrong)) / np.maximum(np.bincount(groups), self.group_size)
        return self._betting_p_value(slack)

    def _betting_p_value(self, slack: np.ndarray) -> float:
        """Bet on each group in turn that its slack is positive, and return the inverse of the highest capital.

        If the risk exceeds the limit, the mean slack is negative. The capital is then a supermartingale, which Ville's
        inequality bounds. The stakes follow Waudby-Smith and Ramdas, and depend only on the earlier groups.
        """
        prior = self.limit * (1 - self.limit)
        mean_square = (prior + np.cumsum(np.append(0, slack[:-1] ** 2))) / np.arange(1, len(slack) + 1)
        stakes = np.minimum(np.sqrt(-2 * math.log(self.delta) / (len(slack) * mean_square)), self._max_stake)
        return math.exp(-np.cumsum(np.log1p(stakes * slack)).max(initial=0))

    @property
    def _max_stake(self) -> float:
        return _MAX_STAKE / (1 - self.limit)

    def fewest_rows(self, delta: float) -> int:
        """Return the number of counted rows below which no p-value can be as small as `delta`."""
        if self.group_size is None:
            return math.ceil(math.log(delta) / math.log1p(-self.limit))
        return math.ceil(-math.log(delta) / (self._max_stake * self.limit) * self.group_size)

    @property
    def first_delta(self) -> float:
        """The level at which `lowest_accepting_threshold` tests its most promising candidate."""
        return (1 - _SECOND_START) * self.delta


def candidate_thresholds(scores: np.ndarray) -> np.ndarray:
    """Return thresholds at evenly spaced quantiles of the scores, from high to low. Negative scores are left out."""
    usable = scores[scores >= 0]
    quantiles = np.quantile(usable, np.arange(_N_CANDIDATES) / _N_CANDIDATES, method="lower") if len(usable) else []
    return np.unique(np.maximum(np.append(quantiles, 0) - _TIE_MARGIN, 0))[::-1]


def error_curve(sample: ScoredRows, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of rows whose score reaches each threshold, and the number of those that are wrong."""

    def count(scores: np.ndarray) -> np.ndarray:
        return len(scores) - np.searchsorted(np.sort(scores), thresholds)

    return count(sample.scores), count(sample.scores[sample.wrong])


def evidence(n_counted: np.ndarray, n_wrong: np.ndarray, limit: float) -> np.ndarray:
    """Approximate -log(p-value) by the Chernoff bound. It is negative where the observed risk exceeds the limit.

    Half a wrong row is added, so that a few rows without an error do not look safe.
    """
    from scipy.special import rel_entr

    risk = (n_wrong + 0.5) / (n_counted + 1)
    return np.sign(limit - risk) * n_counted * (rel_entr(risk, limit) + rel_entr(1 - risk, 1 - limit))


def lowest_accepting_threshold(fitting: ScoredRows, calibration: ScoredRows, test: RiskTest) -> float | None:
    """Return the lowest threshold that passes the test of the error among the rows that reach it, or None.

    The fitting rows give the candidates and the starting points. The calibration rows only test them.
    """
    thresholds = candidate_thresholds(fitting.scores)
    n_accepted, n_wrong = error_curve(fitting, thresholds)
    # The errors that the scores predict are less noisy than the few that are seen, but may be biased. So use both.
    n_predicted = np.append(0, np.cumsum(1 - np.sort(fitting.scores)[::-1]))[n_accepted]
    n_wrong = (n_wrong + n_predicted) / 2
    expected_rows = n_accepted * len(calibration.scores) / len(fitting.scores)
    is_large_enough = expected_rows >= min(1.2 * test.fewest_rows(test.first_delta), expected_rows.max())
    start = int(np.where(is_large_enough, evidence(n_accepted, n_wrong, test.limit), -np.inf).argmax())
    levels = np.zeros(len(thresholds))
    levels[start] = test.first_delta
    levels[np.searchsorted(n_accepted, n_accepted[start] / 2)] += test.delta - test.first_delta
    p_values = (test.p_value(calibration.scores >= t, calibration.wrong, calibration.groups) for t in thresholds)
    return _last_to_pass(thresholds, p_values, levels)


def _last_to_pass(thresholds: np.ndarray, p_values: Iterable[float], levels: np.ndarray) -> float | None:
    """Test the thresholds in order. One that passes hands its level on to the next (Wiens's fallback procedure)."""
    best, inherited = None, 0.0
    for threshold, p_value, own in zip(thresholds, p_values, levels, strict=True):
        level = own + inherited
        if level > 0 and p_value <= level:
            best, inherited = float(threshold), level
        else:
            inherited = 0.0
    return best


def highest_recalling_threshold(positives: ScoredRows, test: RiskTest) -> float | None:
    """Return the highest threshold that passes the test of the share of positive rows below it, or None.

    A row of `positives` with a negative score is not counted. The share can only grow with the threshold, so the
    thresholds are tested from zero upwards, until one fails.
    """
    counted = positives.scores >= 0

    def fails(threshold: float) -> bool:
        return test.p_value(counted, positives.scores < threshold, positives.groups) > test.delta

    if test.group_size is None:
        # The binomial p-value changes only at the rows' own scores, and never falls.
        thresholds = np.unique(positives.scores[counted])
        n_passed = bisect_left(thresholds, True, key=fails)
    else:
        thresholds = 1 / (1 + np.exp(-_LOG_ODDS))
        n_passed = sum(1 for _ in takewhile(lambda threshold: not fails(threshold), thresholds))
    return max(float(thresholds[n_passed - 1]) - _TIE_MARGIN, 0) if n_passed else None


def growth_needed(calibration: ScoredRows, thresholds: np.ndarray, test: RiskTest) -> float | None:
    """Estimate roughly how many times more rows a threshold needs to pass, or return None if none is near passing."""
    n_accepted, n_wrong = error_curve(calibration, thresholds)
    best = int(evidence(n_accepted, n_wrong, test.limit).argmax())
    strength = evidence(n_accepted[best], n_wrong[best], test.limit)
    if strength <= 0:
        return None
    needed = test.fewest_rows(test.first_delta) / n_accepted[best]
    # The best of many thresholds looks better than it is, and a test with just enough rows fails half of the time.
    return 2 * float(max(-math.log(test.first_delta) / strength, needed, 1))
