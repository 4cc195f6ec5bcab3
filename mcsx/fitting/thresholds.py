"""Thresholds for an objective, as the gains by which probabilities are weighed before the likeliest class is taken."""

from collections.abc import Sequence

import numpy as np

from mcsx.components import Objective, Outcomes
from mcsx.predictions.edits import at_most

_MOST_CELLS = 100_000
_STEPS = 32
# With more classes than this, a threshold for each would fit noise; one exponent on their shares serves all.
_MOST_TUNED_CLASSES = 6


def has_thresholds(objective: Objective) -> bool:
    return objective.reads == "decisions" and objective.tunes_thresholds


def tuned_gains(objective: Objective, outcomes: Outcomes, calibrated: bool) -> np.ndarray | None:
    """From theory for calibrated probabilities, and else by a search. None leaves the decisions as they are."""
    if not has_thresholds(objective):
        return None
    theory = objective.gains(outcomes)
    if theory is not None and calibrated:
        return np.asarray(theory, dtype=float)
    n_classes = len(outcomes.classes)
    sample = outcomes.take(at_most(np.arange(len(outcomes.truth)), max(2000, _MOST_CELLS // n_classes)))
    gains = np.ones(n_classes)
    if n_classes > 2:
        shares = np.bincount(sample.truth, sample.weights / sample.weights.mean(), n_classes) + 1
        gains = _best_of([shares**-exponent for exponent in np.linspace(-0.5, 1.5, 17)], objective, sample)
    if n_classes <= _MOST_TUNED_CLASSES:
        for code in [1] if n_classes == 2 else range(n_classes):
            gains = _best_of(_varied(gains, code, sample), objective, sample)
    improves = objective.merit(sample.under(gains)) > objective.merit(sample)
    return gains / gains.sum() if improves else None


def _varied(gains: np.ndarray, code: int, outcomes: Outcomes) -> list[np.ndarray]:
    """The gains, with that of one class at steps that are fine where its own rows lie."""
    worth = np.log(outcomes.probabilities + 1e-300) + np.log(gains)
    leads = np.clip(worth[:, code] - np.delete(worth, code, axis=1).max(axis=1), -40, 40)
    levels, level = np.unique(leads.round(9), return_inverse=True)
    own = outcomes.truth == code
    mass = np.bincount(level, own / max(1, own.sum()) + 1 / len(own)).cumsum()
    # Between two levels, so that no row sits on a threshold.
    cuts = np.concatenate([levels[:1] - 1, (levels[:-1] + levels[1:]) / 2, levels[-1:] + 1])
    places = np.searchsorted(np.append(0, mass), np.linspace(0, mass[-1], _STEPS))
    return [gains * np.exp(-cut * (np.arange(len(gains)) == code)) for cut in cuts[places]]


def _best_of(candidates: Sequence[np.ndarray], objective: Objective, outcomes: Outcomes) -> np.ndarray:
    """Each is judged with its neighbours, since the highest single point of a rough curve is mostly luck."""
    merits = np.array([objective.merit(outcomes.under(gains)) for gains in candidates])
    smoothed = np.convolve(np.pad(merits, 1, mode="edge"), [1, 2, 1], "valid")
    best = np.flatnonzero(smoothed == smoothed.max())
    return candidates[best[len(best) // 2]]
