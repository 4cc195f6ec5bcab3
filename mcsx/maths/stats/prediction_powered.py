"""Estimate accuracies, rates and means from a consensus and a few labelled rows, by prediction-powered inference.

The consensus is an estimate of each row's true label from all the members' answers.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcsx.maths.pooling.sparse_votes import VotedCells
from mcsx.maths.stats.significance import exact_interval
from mcsx.predictions.panel import Panel

# With a smaller labelled sample than this, an interval comes from the true labels alone.
_MIN_SAMPLE_FOR_WEIGHT = 30
# A mean is not estimated from fewer independent labelled rows, or groups of rows, than this.
MIN_SAMPLED_GROUPS = 5
# A variance includes this many errors as pseudo-counts, because a sample may hold too few examples of a rare error.
_PSEUDO_ERRORS = 2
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


def prediction_weight(predicted: np.ndarray, actual: np.ndarray) -> float:
    """Return the weight of the predictions that leaves the least variance in their errors, as in PPI++.

    The arrays hold the labelled sample. If they have a column per class, all the classes share one weight.
    """
    if len(actual) < _MIN_SAMPLE_FOR_WEIGHT:
        return 0.0
    centred = predicted - predicted.mean(axis=0)
    return float(np.clip(np.sum(centred * actual) / max(np.sum(centred**2), 1e-10), 0, 1))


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
    if n_sampled < _MIN_SAMPLE_FOR_WEIGHT:
        low, high = exact_interval(sample_correct.sum(), n_sampled)
        expected = np.where(is_sampled, correct, predicted).mean()
        estimate = expected if low <= expected <= high else sample_correct.mean()
        return Accuracy(float(estimate), low, high)
    weight = prediction_weight(sample_predicted, sample_correct)
    residuals = sample_correct - weight * sample_predicted
    estimate = weight * predicted.mean() + residuals.mean()
    variance = (n_sampled * residuals.var() + _PSEUDO_ERRORS) / n_sampled**2
    variance += weight**2 * predicted.var() / len(predicted)
    margin = stdtrit(n_sampled - 2, 0.975) * np.sqrt(variance)
    return Accuracy(*np.clip([estimate, estimate - margin, estimate + margin], 0, 1).tolist())


def indices_by_code(codes: np.ndarray, n_codes: int) -> list[np.ndarray]:
    """Return the indices at which each of the codes 0, 1, 2, … occurs."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=n_codes))[:-1])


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

    accuracies = []
    for answers in indices_by_code(panel.members, len(panel.names)):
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


@dataclass(frozen=True)
class LabelledSample:
    """Record which rows are labelled, how they were picked, and which group each row belongs to.

    `is_random` marks the rows that were labelled at random. `is_chosen` marks those that were picked for a reason,
    so their labels say nothing about other rows. `groups` numbers each row's group, from 0 to `n_groups` - 1.
    """

    is_random: np.ndarray
    is_chosen: np.ndarray
    groups: np.ndarray
    n_groups: int

    def take_rows(self, rows: np.ndarray) -> "LabelledSample":
        return LabelledSample(self.is_random[rows], self.is_chosen[rows], self.groups[rows], self.n_groups)

    @cached_property
    def random_rows(self) -> np.ndarray:
        return np.flatnonzero(self.is_random)

    @cached_property
    def random_groups(self) -> np.ndarray:
        return np.unique(self.groups[self.random_rows])

    @cached_property
    def has_group(self) -> np.ndarray:
        return np.bincount(self.groups, minlength=self.n_groups) > 0

    @cached_property
    def n_represented(self) -> int:
        """The number of rows that the random rows stand for."""
        return int(np.count_nonzero(~self.is_chosen))


@dataclass(frozen=True)
class MeanEstimate:
    """A prediction-powered estimate of a mean, such as a class's rate, and what its uncertainty depends on.

    `influences` holds each group's contribution to the estimate's error, so their squares add up to its variance.
    `label_variance` is the part of the variance that labelling every row would remove. `unseen_errors` says how far the
    true mean would be above (key 1) or below (key -1) the estimate if every prediction were as wrong as it can be.
    """

    value: float
    scale: tuple[float, float]
    sample: LabelledSample
    influences: np.ndarray
    label_variance: float
    unseen_errors: dict[int, float]

    @cached_property
    def variance(self) -> float:
        return float(self.influences @ self.influences)

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.sample.random_groups) - 1

    def margin_parts(self, side: int, alpha: float) -> tuple[float, float]:
        """Return two allowances for rare errors on one side of the estimate: an extra variance, and a least margin.

        The variance is that of a few pseudo-counts, as large as the sample's errors on that side. The least margin
        allows for the errors that a sample of this size misses altogether with probability `alpha`.
        """
        squares = self.influences[side * self.influences > 0] ** 2
        extra_variance = _PSEUDO_ERRORS * (squares @ squares) / max(self.variance, 1e-300)
        return extra_variance, self.unseen_errors[side] * (1 - alpha ** (1 / len(self.sample.random_groups)))

    def _limits(self, growth: np.ndarray) -> np.ndarray:
        """Return the two limits of the 95% interval that is expected from `growth` times as many random labels."""
        from scipy.special import stdtrit

        labelled_share = len(self.sample.random_rows) / self.sample.n_represented
        removed_share = (1 - 1 / growth) / max(1 - labelled_share, 1e-12)
        variance = np.maximum(self.variance - removed_share * self.label_variance, 0)
        # Once every group has a label, more labels add no groups.
        group_growth = np.minimum(growth, self.sample.has_group.sum() / len(self.sample.random_groups))
        quantile = stdtrit(group_growth * self.degrees_of_freedom, 0.975)
        limits = []
        for side in (-1, 1):
            extra_variance, least_margin = self.margin_parts(side, 0.05)
            spread = np.sqrt(variance + extra_variance / (growth * group_growth))
            margin = np.maximum(quantile * spread, least_margin / group_growth)
            limits.append(self.value + side * margin)
        return np.clip(limits, *self.scale)

    def interval(self) -> tuple[float, float, int | None]:
        """Return the 95% interval's limits, and about how many more random labels would halve its width.

        That number is None if labelling every row would not be enough.
        """
        n_labels = len(self.sample.random_rows)
        growth = np.geomspace(1, self.sample.n_represented / n_labels, 200)
        lows, highs = self._limits(growth)
        enough = growth[highs - lows < (highs[0] - lows[0]) / 2]
        return float(lows[0]), float(highs[0]), round(n_labels * (enough[0] - 1)) if len(enough) else None


def estimate_mean(
    predicted: np.ndarray, actual: np.ndarray, sample: LabelledSample, scale: tuple[float, float]
) -> MeanEstimate | None:
    """Estimate the mean true value of rows like these, or return None if too few were labelled at random.

    `predicted` has a cross-fitted prediction for each row, already multiplied by its `prediction_weight`. Their mean
    is corrected by their mean error on the random rows. `actual` is read only on the labelled rows. `scale` holds the
    lowest and highest possible values. The variance is cluster-robust.
    """
    n_random_groups, random, n_rows = len(sample.random_groups), sample.random_rows, len(predicted)
    if n_random_groups < MIN_SAMPLED_GROUPS:
        return None
    fitted = predicted + np.mean(actual[random] - predicted[random])
    corrections = (actual[random] - fitted[random]) * sample.n_represented / len(random)
    values = np.where(sample.is_chosen, actual, fitted)
    values[random] += corrections
    mean = values.mean()

    factor = np.sqrt(n_random_groups / (n_random_groups - 1)) / n_rows
    influences = factor * np.bincount(sample.groups, values - mean, sample.n_groups)
    label_variance = _label_variance(factor * corrections, sample)

    unseen_errors = {}
    for side, end in zip((-1, 1), scale, strict=True):
        # A row can be wrong by its distance from the end of the scale. The rows with more room matter more.
        room = np.maximum(side * (end - fitted), 0)
        unseen_errors[side] = (room @ room) / max(room.sum(), 1e-12) * sample.n_represented / n_rows
    return MeanEstimate(float(np.clip(mean, *scale)), scale, sample, influences, label_variance, unseen_errors)


def _label_variance(influences: np.ndarray, sample: LabelledSample) -> float:
    """Return the variance that comes from labelling only some rows, given each random row's influence on the mean.

    An error that a group's rows share stays when every row is labelled. It comes from the sampling only as far as the
    rows of a group were labelled together more often than chance, as they are if whole groups were drawn.
    """
    groups = sample.groups[sample.random_rows]
    labelled_share = len(groups) / sample.n_represented
    of_rows = influences @ influences
    of_pairs = np.sum(np.bincount(groups, influences) ** 2) - of_rows
    n_labelled, n_rows = np.bincount(groups), np.bincount(sample.groups[~sample.is_chosen])
    pairs_by_chance = labelled_share**2 * (n_rows @ (n_rows - 1))
    excess_share = max(1 - pairs_by_chance / max(n_labelled @ (n_labelled - 1), 1), 0)
    return float(of_rows * (1 - labelled_share) + of_pairs * excess_share)


def difference_interval(first: MeanEstimate, second: MeanEstimate, alpha: float) -> tuple[float, float]:
    """Return an interval for `first` minus `second`, at level 1 - `alpha`. Rows of the same group are paired."""
    from scipy.special import stdtrit

    influences = first.influences - second.influences
    # The degrees of freedom are Welch's, unless the two samples share so many groups that there are fewer.
    variances = np.array([first.variance, second.variance]) + 1e-30
    welch = variances.sum() ** 2 / np.sum(variances**2 / [first.degrees_of_freedom, second.degrees_of_freedom])
    n_groups = len(np.union1d(first.sample.random_groups, second.sample.random_groups))
    quantile = stdtrit(min(welch, n_groups - 1), 1 - alpha / 2)
    limits = []
    for side in (-1, 1):
        variance = influences @ influences
        for mean, own_side in (first, side), (second, -side):
            extra_variance, least_margin = mean.margin_parts(own_side, alpha)
            variance += max(extra_variance, (least_margin / quantile) ** 2 - mean.variance)
        limits.append(first.value - second.value + side * quantile * np.sqrt(variance))
    span = first.scale[1] - first.scale[0]
    return max(float(limits[0]), -span), min(float(limits[1]), span)


def labels_are_spread_evenly(slices: list[LabelledSample]) -> bool:
    """Return whether each slice of the rows has about its share of the random labels, as in a sample of all rows."""
    from scipy.stats import hypergeom

    n_random = np.array([len(sample.random_rows) for sample in slices])
    n_rows = np.array([sample.n_represented for sample in slices])
    if not n_random.any():
        return True
    draw = hypergeom(n_rows.sum(), n_rows, n_random.sum())
    return bool(np.minimum(draw.cdf(n_random), draw.sf(n_random - 1)).min() > _ALPHA / len(slices))


def is_one_sided(cells: VotedCells, labelled_rows: np.ndarray) -> bool:
    """Return whether the labelled rows seem to have been picked from one class, with only a few exceptions.

    Nearly all the labels must have that class, which must be far more than its share of the members' answers. A random
    sample can look like that too, if the other classes are rare and the members give them too often. So the class must
    also get more of the votes on the labelled rows than on the other rows.
    """
    from scipy.stats import binom, mannwhitneyu

    if cells.panel.open:
        return False
    counts = np.bincount(cells.panel.truth[labelled_rows], minlength=1)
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
