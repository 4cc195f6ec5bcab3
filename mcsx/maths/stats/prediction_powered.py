"""Estimate each member's accuracy from a consensus and a few labelled rows, by prediction-powered inference.

The consensus is an estimate of each row's true label from all the members' answers.
"""

from typing import NamedTuple

import numpy as np

from mcsx.maths.pooling.sparse_votes import VotedCells
from mcsx.maths.stats.significance import exact_interval
from mcsx.predictions.panel import Panel

# A member with fewer answers than this in the labelled sample gets an exact binomial interval from those answers alone.
_MIN_SAMPLED_ANSWERS = 30
# The significance level of each test of whether the labelled rows are a random sample. Together, the tests wrongly
# reject about one random sample in 500.
_ALPHA = 4e-4
# The tests check whether the labelled rows are over-represented in the least certain 1%, 2%, ... of all rows.
_UNCERTAIN_FRACTIONS = (0.01, 0.02, 0.05, 0.1, 0.2)
# Labels can be one-sided only if fewer than this many of them are outside their most common class.
_FEW_OTHER_LABELS = 5


class Accuracy(NamedTuple):
    """A member's accuracy on the rows that it answered, with a 95% interval. A value that is unknown is NaN."""

    estimate: float
    low: float
    high: float


def estimate_accuracy(predicted: np.ndarray, correct: np.ndarray, is_sampled: np.ndarray) -> Accuracy:
    """Estimate one member's accuracy by prediction-powered inference (Angelopoulos et al. 2023).

    `predicted` is the probability that each answer is correct, according to the consensus of all the members. The
    estimated accuracy is the mean of `predicted`, corrected by its mean error on a random sample of labelled rows.
    The worse `predicted` matches the actual outcomes (`correct`) on that sample, the less weight it gets. So with a bad
    consensus the confidence interval is wider, but still valid.
    """
    from scipy.special import stdtrit

    sample_predicted, sample_correct = predicted[is_sampled], correct[is_sampled]
    n_sampled = len(sample_correct)
    if n_sampled < _MIN_SAMPLED_ANSWERS:
        low, high = exact_interval(sample_correct.sum(), n_sampled)
        expected = np.where(is_sampled, correct, predicted).mean()
        estimate = expected if low <= expected <= high else sample_correct.mean()
        return Accuracy(float(estimate), low, high)
    slope = np.cov(sample_predicted, sample_correct)[0, 1] / max(sample_predicted.var(ddof=1), 1e-12)
    weight = np.clip(slope, 0, 1)
    residuals = sample_correct - weight * sample_predicted
    estimate = weight * predicted.mean() + residuals.mean()
    # The variance includes two errors as pseudo-counts, because a sample may contain no example of a rare error.
    variance = (n_sampled * residuals.var() + 2) / n_sampled**2 + weight**2 * predicted.var() / len(predicted)
    margin = stdtrit(n_sampled - 2, 0.975) * np.sqrt(variance)
    return Accuracy(*np.clip([estimate, estimate - margin, estimate + margin], 0, 1).tolist())


def member_accuracies(panel: Panel, probabilities: np.ndarray, sampled: np.ndarray) -> list[Accuracy]:
    """Estimate each member's accuracy, with an interval if some of the labelled rows are a random sample.

    `panel` holds the members' answers, and `sampled` is the mask of the randomly sampled rows. Other labelled rows may
    not be typical, so they count only for themselves, and do not affect the estimate for unlabelled rows.
    `probabilities` holds each row's class probabilities, inferred from the answers by a model that was fitted without
    that row's true label.
    """
    # These arrays have one entry per answer.
    truth = panel.truth[panel.rows]
    predicted = probabilities[panel.rows, panel.codes]
    correct = (panel.codes == truth).astype(float)
    is_sampled = sampled[panel.rows]
    is_chosen = (truth >= 0) & ~is_sampled

    counts = np.bincount(panel.members, minlength=len(panel.names))
    answers_by_member = np.split(np.argsort(panel.members, kind="stable"), np.cumsum(counts)[:-1])
    accuracies = []
    for answers in answers_by_member:
        if not len(answers):
            accuracies.append(Accuracy(np.nan, np.nan, np.nan))
            continue
        chosen, rest = answers[is_chosen[answers]], answers[~is_chosen[answers]]
        on_rest = Accuracy(0, 0, 0)
        if len(rest):
            on_rest = estimate_accuracy(predicted[rest], correct[rest], is_sampled[rest])
        overall = Accuracy(*(float(correct[chosen].sum() + len(rest) * value) / len(answers) for value in on_rest))
        accuracies.append(overall if sampled.any() else Accuracy(overall.estimate, np.nan, np.nan))
    return accuracies


def is_one_sided(cells: VotedCells, labelled_rows: np.ndarray) -> bool:
    """Return whether the labelled rows seem to have been picked from one class, with only a few exceptions.

    Nearly all the labels must have that class, which must be far more than its share of the members' answers. A random
    sample can look like that too, if the other classes are rare and the members give them too often. So the class must
    also get more of the votes on the labelled rows than on the other rows.
    """
    from scipy.stats import binom, mannwhitneyu

    counts = np.bincount(cells.panel.truth[labelled_rows], minlength=1)
    if cells.panel.open:
        return False
    if len(labelled_rows) in (0, cells.n_rows) or len(labelled_rows) - counts.max() >= _FEW_OTHER_LABELS:
        return False
    shares = cells.row_sums(cells.vote_fractions() * (cells.codes == counts.argmax()))
    mean_share = shares.sum() / max(np.count_nonzero(cells.per_row), 1)
    if not np.ptp(shares) or binom.sf(counts.max() - 1, len(labelled_rows), mean_share) > _ALPHA / cells.n_classes:
        return False
    others = np.delete(shares, labelled_rows)
    return bool(mannwhitneyu(shares[labelled_rows], others, alternative="greater").pvalue < 0.05)


def looks_random(panel: Panel, sampled: np.ndarray, probabilities: np.ndarray) -> bool:
    """Return whether the rows in the mask `sampled` could be a random sample.

    A user may first label some chosen rows, such as the hardest, and then draw the sample from the rest. So the sample
    passes if it resembles either all the rows, or the rows that were not chosen.
    """
    if is_one_sided(VotedCells(panel), np.flatnonzero(sampled)):
        return False
    populations = (np.ones_like(sampled), sampled | (panel.truth < 0))
    return any(_resembles_population(panel, sampled, population, probabilities) for population in populations)


def _resembles_population(panel: Panel, sampled: np.ndarray, population: np.ndarray, probabilities: np.ndarray) -> bool:
    """Test whether the `sampled` rows could be a random sample of the `population` rows.

    The two sets are compared on the margin of the members' vote, the winning class and the highest class probability.
    """
    from scipy.stats import chi2_contingency, hypergeom, mannwhitneyu

    is_sampled = sampled[population]
    if is_sampled.all() or not is_sampled.any():
        return True
    cells = VotedCells(panel.take_rows(np.flatnonzero(population)))
    winners, leads = cells.winners()
    p_values = []

    margins = leads / np.maximum(cells.row_sums(cells.counts), 1)
    if np.ptp(margins):
        p_values.append(mannwhitneyu(margins[is_sampled], margins[~is_sampled]).pvalue)

    by_class = np.array([np.bincount(winners[mask], minlength=cells.n_classes) for mask in (is_sampled, ~is_sampled)])
    # The chi-squared test needs an expected count of five in each cell, so rarer classes are merged into one column.
    is_common = by_class.sum(axis=0) * min(is_sampled.mean(), 1 - is_sampled.mean()) >= 5
    if is_common.any() and not panel.open:
        table = np.column_stack([by_class[:, is_common], by_class[:, ~is_common].sum(axis=1)])
        p_values.append(chi2_contingency(table[:, table.any(axis=0)]).pvalue)

    certainty = probabilities.max(axis=1)[population]
    for fraction in _UNCERTAIN_FRACTIONS:
        is_uncertain = certainty <= np.quantile(certainty, fraction)
        overlap = np.sum(is_uncertain & is_sampled)
        p_values.append(hypergeom.sf(overlap - 1, len(is_uncertain), is_uncertain.sum(), is_sampled.sum()))
    return bool(min(p_values) > _ALPHA)
