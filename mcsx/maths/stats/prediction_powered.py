"""Each member's accuracy, from a consensus and a few known rows: prediction-powered inference."""

from typing import NamedTuple

import numpy as np

from mcsx.maths.stats.significance import exact_interval
from mcsx.predictions.panel import Panel

# With fewer known answers than this, a member gets the exact binomial interval of those alone.
_FEWEST_ANSWERS = 30
# Each sign of a picked sample must be this unlikely, so that a random one is doubted about once in 500.
_CHANCE = 4e-4
_DOUBTFUL_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2)


class Accuracy(NamedTuple):
    """On the rows that a member answered, with a 95% interval; NaN where there is none."""

    estimate: float
    low: float
    high: float


def _rectified(foreseen: np.ndarray, right: np.ndarray, is_sampled: np.ndarray) -> Accuracy:
    """The model's mean over all answers, corrected by its mean mistake on the sample (Angelopoulos et al. 2023).

    The model counts only as far as it follows the truth there, so a wrong one costs width and never coverage.
    """
    from scipy.special import stdtrit

    own, count = foreseen[is_sampled], int(is_sampled.sum())
    if count < _FEWEST_ANSWERS:
        low, high = exact_interval(right[is_sampled].sum(), count)
        expected = np.where(is_sampled, right, foreseen).mean()
        estimate = expected if low <= expected <= high else right[is_sampled].mean()
        return Accuracy(float(estimate), low, high)
    trust = np.clip(np.cov(own, right[is_sampled])[0, 1] / max(own.var(ddof=1), 1e-12), 0, 1)
    mistakes = right[is_sampled] - trust * own
    estimate = trust * foreseen.mean() + mistakes.mean()
    # Two imagined mistakes: a sample may hold none of a rare kind.
    variance = (count * mistakes.var() + 2) / count**2 + trust**2 * foreseen.var() / len(foreseen)
    margin = stdtrit(count - 2, 0.975) * np.sqrt(variance)
    return Accuracy(*np.clip([estimate, estimate - margin, estimate + margin], 0, 1).tolist())


def member_accuracies(panel: Panel, probabilities: np.ndarray, sampled: np.ndarray) -> list[Accuracy]:
    """`sampled` marks the known rows that are a random sample; the other known rows stand for themselves alone.

    `probabilities` must not have been learned from the row that they are for.
    """
    truth, accuracies = panel.truth[panel.rows], []
    foreseen, right = probabilities[panel.rows, panel.codes], (panel.codes == truth).astype(float)
    is_sampled = sampled[panel.rows]
    is_chosen = (truth >= 0) & ~is_sampled
    counts = np.bincount(panel.members, minlength=len(panel.names))
    for own in np.split(np.argsort(panel.members, kind="stable"), np.cumsum(counts)[:-1]):
        chosen, rest = own[is_chosen[own]], own[~is_chosen[own]]
        if not len(own):
            accuracies.append(Accuracy(np.nan, np.nan, np.nan))
            continue
        found = _rectified(foreseen[rest], right[rest], is_sampled[rest]) if len(rest) else Accuracy(0, 0, 0)
        whole = Accuracy(*(float(right[chosen].sum() + len(rest) * value) / len(own) for value in found))
        accuracies.append(whole if sampled.any() else Accuracy(whole.estimate, np.nan, np.nan))
    return accuracies


def looks_random(panel: Panel, sampled: np.ndarray, probabilities: np.ndarray) -> bool:
    """They may have been drawn from all rows, or from those left once the other known ones were picked."""
    return any(
        _are_alike(panel, sampled, compared, probabilities)
        for compared in (np.ones_like(sampled), sampled | (panel.truth < 0))
    )


def _are_alike(panel: Panel, sampled: np.ndarray, compared: np.ndarray, probabilities: np.ndarray) -> bool:
    """In the members' agreement, in their class, and in doubt."""
    from scipy.stats import chi2_contingency, hypergeom, mannwhitneyu

    votes, certainty, is_sampled = panel.votes()[compared], probabilities[compared].max(axis=1), sampled[compared]
    if is_sampled.all() or not is_sampled.any():
        return True
    ranked = np.sort(votes, axis=1)
    leads = (ranked[:, -1] - ranked[:, -2]) / np.maximum(votes.sum(axis=1), 1)
    chances = [mannwhitneyu(leads[is_sampled], leads[~is_sampled]).pvalue] if np.ptp(leads) else []
    by_class = np.array(
        [np.bincount(votes[own].argmax(axis=1), None, votes.shape[1]) for own in (is_sampled, ~is_sampled)]
    )
    if (is_common := by_class.sum(axis=0) * min(is_sampled.mean(), 1 - is_sampled.mean()) >= 5).any():
        table = np.column_stack([by_class[:, is_common], by_class[:, ~is_common].sum(axis=1)])
        chances.append(chi2_contingency(table[:, table.any(axis=0)]).pvalue)
    for share in _DOUBTFUL_SHARES:
        in_doubt = certainty <= np.quantile(certainty, share)
        chances.append(hypergeom.sf(np.sum(in_doubt & is_sampled) - 1, len(in_doubt), in_doubt.sum(), is_sampled.sum()))
    return bool(min(chances) > _CHANCE)
