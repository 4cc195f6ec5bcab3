"""Each member's accuracy, from a consensus and a few known rows: prediction-powered inference."""

from typing import NamedTuple

import numpy as np

from mcsx.measures.panels import Panel

# With fewer known answers than this, a member gets the exact binomial interval of those alone.
_FEWEST_ANSWERS = 30


class Accuracy(NamedTuple):
    """On the rows that a member answered, with a 95% interval; NaN where there is none."""

    estimate: float
    low: float
    high: float


def exact_interval(right: float, count: int) -> tuple[float, float]:
    """Clopper and Pearson's, at 95%."""
    from scipy.special import betaincinv

    low = betaincinv(right, count - right + 1, 0.025) if right else 0.0
    return float(low), float(betaincinv(right + 1, count - right, 0.975) if right < count else 1.0)


def _rectified(foreseen: np.ndarray, right: np.ndarray, is_sampled: np.ndarray) -> Accuracy:
    """The model's mean over all answers, corrected by its mean mistake on the sample (Angelopoulos et al. 2023).

    The model counts only as far as it follows the truth there, so a wrong one costs width and never coverage.
    """
    from scipy.special import stdtrit

    own, count = foreseen[is_sampled], int(is_sampled.sum())
    if count < _FEWEST_ANSWERS:
        low, high = exact_interval(right[is_sampled].sum(), count)
        return Accuracy(float(np.clip(foreseen.mean(), low, high)), low, high)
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


def looks_random(panel: Panel, sampled: np.ndarray) -> bool:
    """Whether the members disagree on these rows as they do on the others. A random sample fails once in 1,000."""
    from scipy.stats import mannwhitneyu

    votes = np.sort(panel.votes(), axis=1)
    leads, unknown = (votes[:, -1] - votes[:, -2]) / np.maximum(votes.sum(axis=1), 1), panel.truth < 0
    if not (sampled.any() and unknown.any() and np.ptp(leads[sampled | unknown])):
        return True
    return bool(mannwhitneyu(leads[sampled], leads[unknown]).pvalue > 0.001)
