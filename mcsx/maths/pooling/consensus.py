"""Infer each row's true label from the members' answers, by averaging several models' class probabilities.

The models are votes and Dawid-Skene models, which estimate each member's error rates without true labels (Dawid and
Skene 1979). If enough rows have true labels, the models are calibrated on those rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mcsx.maths.diversity.dependence import duplicates, independent_members
from mcsx.maths.diversity.families import families
from mcsx.maths.pooling.dawid_skene import fit_dawid_skene, fit_on_voted_classes, fit_one_coin, log_odds_weights
from mcsx.maths.pooling.models import minimise_loss, softmax_in_place
from mcsx.maths.pooling.pools import mixture_weights
from mcsx.maths.pooling.sparse_votes import VotedCells, fit_vote_softmax
from mcsx.maths.pooling.voting import softmax
from mcsx.maths.stats.folds import stratified_folds
from mcsx.maths.stats.prediction_powered import is_one_sided
from mcsx.predictions.edits import sample_rows
from mcsx.predictions.panel import Panel

# A consensus learns from true labels only if at least this many rows have one.
MIN_LABELLED_ROWS = 20
# The number of cross-validation folds over the labelled rows.
FOLDS = 5
# A sample of about this many answers × classes is enough to fit a temperature.
_MAX_SAMPLED_CELLS = 400_000
# Labels are drawn for this many rows at a time.
_BLOCK_ROWS = 500
# The mean pseudo-count per cell of a leave-one-out confusion matrix.
_LEAVE_ONE_OUT_SMOOTHING = 0.5
# Without true labels, confusion matrices are used only if there are at least this many rows per class.
_MIN_ROWS_PER_CLASS = 20
# If members × classes² exceeds this limit, the consensus fits no confusion matrices.
_MAX_CONFUSION_CELLS = 20_000_000
# With more classes than this, confusion matrices are fitted on each row's voted classes only, provided that those are
# at most this fraction of the classes.
_MANY_CLASSES, _MAX_VOTED_FRACTION = 64, 0.2
# The Dawid-Skene model is rejected if a row has more than this many answers per effectively independent answer.
MAX_DESIGN_EFFECT = 2
CORRELATED_ERRORS = "the members' errors are strongly correlated, which would mislead a model that weights the members"
# The pseudo-counts per class that shrink each member's confusion matrix towards the whole panel's matrix. Without
# them, Dawid-Skene overfits a crowd whose members answer only a few rows each, and is less accurate than the vote.
_POOLING = 4
# The prior odds that the answers help to predict the true labels. They are low, so that a few labels which agree with
# useless answers by luck do not produce confident probabilities.
_PRIOR_ODDS_OF_USEFUL = 0.25
# A tied vote should go to the members that are usually right, not to the first class. So each member's estimated
# log-odds of being right, multiplied by this tiny factor, is added to the weight of its vote.
_TIE_BREAK = 1e-5

# One model of a mixture: its share, and the `table` and `offsets` of its `LogLinearModel`.
Part = tuple[float, np.ndarray, np.ndarray]


def _fit_confusion_matrices(cells: VotedCells) -> tuple[np.ndarray, np.ndarray]:
    """Fit the Dawid-Skene model, with a faster approximation if most of many classes get no votes on a row."""
    voted_fraction = cells.per_row[cells.panel.rows].mean() / cells.n_classes if len(cells.rows) else 1
    if cells.n_classes > _MANY_CLASSES and voted_fraction <= _MAX_VOTED_FRACTION:
        return fit_on_voted_classes(cells, _POOLING)
    return fit_dawid_skene(cells.panel, pooling=_POOLING)


def _count_answer_pairs(cells: VotedCells) -> tuple[np.ndarray, np.ndarray]:
    """Return two counts for each row: the ordered pairs of members that agree, and all ordered pairs that answered.

    For example, the answers cat, cat and dog give 2 and 6.
    """
    n_answers = cells.row_sums(cells.counts)
    return cells.row_sums(cells.counts**2) - n_answers, n_answers * (n_answers - 1)


def _agreement_z_score(cells: VotedCells) -> float:
    """Return how far the members' agreement exceeds chance, in standard errors.

    Chance means that each member ignores the row, and draws its answer from its usual distribution of answers.
    """
    from scipy.sparse import csr_array

    panel = cells.panel
    n_rows, n_members, n_classes = panel.shape
    counts = np.bincount(panel.members * n_classes + panel.codes, minlength=n_members * n_classes)
    n_answered = np.bincount(panel.members, minlength=n_members)
    marginals = counts.reshape(n_members, -1) / np.maximum(n_answered, 1)[:, None]
    answered = csr_array((np.ones(len(panel.rows)), (panel.rows, panel.members)), shape=(n_rows, n_members))
    expected_votes = answered @ marginals
    by_chance = np.einsum("rk,rk->r", expected_votes, expected_votes) - answered @ (marginals**2).sum(axis=1)
    agreeing, _ = _count_answer_pairs(cells)
    excess = agreeing - by_chance
    return float(excess.mean() * np.sqrt(n_rows) / max(excess.std(), 1e-9))


def accuracy_from_agreement(cells: VotedCells) -> float:
    """Estimate the members' accuracy from how often they agree, assuming that they are independent and equally good.

    That accuracy is clipped to between a little above chance and 0.99.
    """
    agreeing, pairs = _count_answer_pairs(cells)
    n_classes = cells.n_classes
    agreement = (agreeing.sum() + 1 + 1 / n_classes) / (pairs.sum() + 2)
    accuracy = (1 + np.sqrt(max(0, (n_classes - 1) * (n_classes * agreement - 1)))) / n_classes
    return float(np.clip(accuracy, 1 / n_classes + 0.005, 0.99))


def _best_factor(loss: Callable[[float], float]) -> float:
    from scipy.optimize import minimize_scalar

    return float(minimize_scalar(loss, bounds=(0.01, 1), method="bounded", options={"xatol": 0.005}).x)


def _leave_one_out_factor(panel: Panel, model: "LogLinearModel", posterior: np.ndarray) -> float:
    """Return a factor, at most 1, by which to multiply a Dawid-Skene model's logits to make it less overconfident.

    The model is overconfident because its confusion matrices were fitted to the rows that it labels. The factor is
    found in three steps. First, recompute each row's logits from confusion matrices that leave that row out. Second,
    scale the new logits so that they best predict each member's answer from the other members' answers. Third, find the
    factor for which the model's own logits give the probabilities closest to those of the second step.

    `posterior` holds the model's class probabilities for the panel's rows.
    """
    n_rows, _, n_classes = panel.shape
    counts = panel.confusions(posterior)
    rows = sample_rows(np.arange(n_rows), max(200, _MAX_SAMPLED_CELLS * n_rows // (len(panel.rows) * n_classes)))
    sample = panel.take_rows(rows)
    logits = model.logits(sample)

    # The pseudo-counts are as accurate as the average member. Equal ones would, with many classes, swamp the counts and
    # make every member look like a guesser.
    accuracy = np.clip(posterior[panel.rows, panel.codes].mean(), 0.01, 0.99)
    n_pseudo_counts = _LEAVE_ONE_OUT_SMOOTHING * n_classes
    is_right = sample.codes[:, None] == np.arange(n_classes)
    pseudo_counts = n_pseudo_counts * np.where(is_right, accuracy, (1 - accuracy) / (n_classes - 1))

    # For each answer, compute P(answer | class) after subtracting what the answer's row added to the counts.
    row_counts = posterior[rows][sample.rows]
    totals = counts.sum(axis=1)[sample.members] - row_counts + n_pseudo_counts
    likelihoods = (counts[sample.members, sample.codes] - row_counts + pseudo_counts) / totals
    left_out_logits = np.tile(model.offsets, (len(rows), 1))
    np.add.at(left_out_logits, sample.rows, np.log(likelihoods))

    other_answers_logits = left_out_logits[sample.rows] - np.log(likelihoods)
    factor = _best_factor(lambda f: -np.log((softmax(f * other_answers_logits) * likelihoods).sum(axis=1)).sum())
    target = softmax(factor * left_out_logits)
    return _best_factor(lambda f: -np.sum(target * np.log(softmax(f * logits) + 1e-12)))


@dataclass(frozen=True)
class LogLinearModel:
    """A model that predicts the true label by adding up a score for each class from each member's answer.

    If member m answers a, then `table[m, a, c]` is added to the logit of class c. If `table` is one-dimensional,
    `table[m]` is added to the logit of class a only, as in a weighted vote. `offsets` holds each class's intercept.
    """

    table: np.ndarray
    offsets: np.ndarray

    def logits(self, panel: Panel) -> np.ndarray:
        return panel.logits(self.table, self.offsets)

    def probabilities(self, cells: VotedCells) -> np.ndarray:
        if self.table.ndim == 1:
            return mixed_probabilities([(1.0, self.table, self.offsets)], cells)
        return softmax_in_place(self.logits(cells.panel).T).T

    def scaled(self, factor: float, offsets: np.ndarray | float = 0) -> "LogLinearModel":
        """Return the model whose logits are this model's, multiplied by `factor`, plus `offsets`."""
        return LogLinearModel(factor * self.table, factor * self.offsets + offsets)


@dataclass(frozen=True)
class ExternalModel:
    """A model that was fitted elsewhere without true labels, such as a plugin's combiner.

    Its logits are the logarithms of the probabilities that `predict` returns, multiplied by `factor`, plus `offsets`.
    """

    predict: Callable[[Panel], np.ndarray]
    factor: float = 1
    offsets: np.ndarray | float = 0

    def logits(self, panel: Panel) -> np.ndarray:
        # The floor keeps the logits finite for a model that gives some classes no probability.
        return self.factor * np.log(self.predict(panel) + 1e-6) + self.offsets

    def scaled(self, factor: float, offsets: np.ndarray | float = 0) -> "ExternalModel":
        """Return the model whose logits are this model's, multiplied by `factor`, plus `offsets`."""
        return ExternalModel(self.predict, factor * self.factor, factor * self.offsets + offsets)


Model = LogLinearModel | ExternalModel


def mixed_probabilities(parts: Sequence[Part], cells: VotedCells) -> np.ndarray:
    """Return the sum of several models' class probabilities, each multiplied by its share, as rows × classes."""
    if cells.panel.open:
        return np.sum([share * softmax(cells.panel.logits(table, offsets)) for share, table, offsets in parts], axis=0)
    votes = [(share, cells.softmax(cells.votes(table), offsets)) for share, table, offsets in parts if table.ndim == 1]
    probabilities = cells.mixed_probabilities(votes)
    for share, table, offsets in parts:
        if table.ndim > 1:
            weighted = LogLinearModel(table, offsets).probabilities(cells)
            weighted *= share
            probabilities += weighted
    return probabilities


@dataclass(frozen=True)
class Mixture:
    """A weighted mean of several models' class probabilities. The models and their weights are keyed by name."""

    models: dict[str, Model]
    weights: dict[str, float]

    def parts(self) -> list[Part]:
        """Return one tuple per log-linear model: its weight in the mixture, its `table` and its `offsets`.

        `table` holds what each member's answer adds to each class's logit, and `offsets` holds each class's intercept.
        The `consensus` combiner uses these tuples to predict.
        """
        return [
            (self.weights[name], model.table, model.offsets)
            for name, model in self.models.items()
            if isinstance(model, LogLinearModel)
        ]

    def external(self) -> dict[str, ExternalModel]:
        """Return the models that `parts` leaves out."""
        return {name: model for name, model in self.models.items() if isinstance(model, ExternalModel)}


def mean_probabilities(mixtures: Sequence[Mixture], cells: VotedCells) -> np.ndarray:
    """Return the mean of the mixtures' class probabilities, as rows × classes."""
    parts = [(share / len(mixtures), table, offsets) for one in mixtures for share, table, offsets in one.parts()]
    probabilities = mixed_probabilities(parts, cells)
    for mixture in mixtures:
        for name, model in mixture.external().items():
            probabilities += mixture.weights[name] / len(mixtures) * softmax(model.logits(cells.panel))
    return probabilities


def _count_correct(labelled: Panel) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each member's numbers of correct answers and of all answers, and the accuracy of all members together."""
    _, n_members, n_classes = labelled.shape
    is_correct = labelled.codes == labelled.truth[labelled.rows]
    n_correct = np.bincount(labelled.members, is_correct, n_members)
    n_answered = np.bincount(labelled.members, minlength=n_members)
    return n_correct, n_answered, (is_correct.sum() + 1 / n_classes) / (len(is_correct) + 1)


def fit_accuracy_vote(labelled: Panel) -> LogLinearModel:
    """Fit a vote weighted by each member's log-odds of being right, with accuracies shrunk towards their mean."""
    n_classes = len(labelled.classes)
    n_correct, n_answered, mean_accuracy = _count_correct(labelled)
    weights = log_odds_weights(n_correct, n_answered, n_classes, mean_accuracy, pseudo_counts=4)
    return LogLinearModel(weights, np.zeros(n_classes))


def fit_best_members(labelled: Panel) -> LogLinearModel:
    """Fit a vote in which only the members that may be the most accurate have much weight.

    A member's weight falls exponentially with its distance from the best accuracy, measured in standard errors.
    """
    n_correct, n_answered, mean_accuracy = _count_correct(labelled)
    accuracies = (n_correct + 4 * mean_accuracy) / (n_answered + 4)
    best = accuracies.argmax()
    standard_error = np.sqrt(accuracies[best] * (1 - accuracies[best]) / (n_answered[best] + 4))
    weights = np.exp(2 * (accuracies - accuracies[best]) / standard_error)
    return LogLinearModel(weights, np.zeros(len(labelled.classes)))


def vote_design(cells: VotedCells) -> tuple[Any, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Return a weighted vote's features, their L2 penalties, and a function from coefficients to the members' weights.

    Each weight is a value common to all members plus an adjustment for that member, which is penalised far more.
    """
    from scipy.sparse import csr_array, hstack

    labelled = cells.panel
    n_rows, n_members, _ = labelled.shape
    active, columns = np.unique(labelled.members, return_inverse=True)
    member_votes = csr_array((np.ones(len(columns)), (cells.of_answer, columns)), (len(cells.rows), len(active)))
    answers_per_row = max(1.0, len(labelled.rows) / n_rows)
    design = hstack([member_votes, csr_array(cells.counts[:, None] / answers_per_row)], "csr")

    def member_weights(coefficients: np.ndarray) -> np.ndarray:
        weights = np.full(n_members, coefficients[-1] / answers_per_row)
        weights[active] += coefficients[:-1]
        return weights

    return design, np.append(np.ones(len(active)), 0.01), member_weights


def _fit_learned_vote(labelled: Panel) -> LogLinearModel:
    """Fit a weighted vote, choosing all the members' weights together to minimise the log-loss.

    Members that give nearly the same answers then divide one weight among them, and are not counted several times.
    """
    cells = VotedCells(labelled)
    design, ridge, member_weights = vote_design(cells)
    coefficients, offsets = fit_vote_softmax(cells, design, ridge, offset_ridge=0.5, tolerance=1e-6)
    return LogLinearModel(member_weights(coefficients), offsets)


def _fit_calibration(logits: np.ndarray, truth: np.ndarray) -> tuple[float, np.ndarray]:
    """Calibrate logits: return the `factor` and class `offsets` for which `factor * logits + offsets` fits best.

    The fit minimises the log-loss on the true labels `truth`, with an L2 penalty.
    """
    n_rows, n_classes = logits.shape
    centred = logits - logits.mean(axis=1, keepdims=True)
    scale = max(float(centred.std()), 1e-9)
    # The shape is classes × rows, which is faster when there are few classes.
    feature = np.ascontiguousarray(centred.T / scale)
    true_cells = truth, np.arange(n_rows)
    ridge = np.append(0.05, np.ones(n_classes))
    observed = np.append(feature[true_cells].sum(), np.bincount(truth, minlength=n_classes))

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = parameters[0] * feature
        fitted += parameters[1:, None]
        shifts = fitted.max(axis=0)
        fitted -= shifts
        np.exp(fitted, out=fitted)
        totals = fitted.sum(axis=0)
        loss = np.sum(shifts + np.log(totals)) - parameters @ observed + ridge @ parameters**2 / 2
        expected = np.append(np.einsum("kr,kr->r", fitted, feature) @ (1 / totals), fitted @ (1 / totals))
        return loss / n_rows, (expected - observed + ridge * parameters) / n_rows

    parameters = minimise_loss(loss_and_gradient, len(ridge), tolerance=1e-6)
    return parameters[0] / scale, parameters[1:]


def _fit_chance(labelled: Panel, likelihoods: np.ndarray) -> tuple[LogLinearModel, float]:
    """Return a model that ignores the answers, and the posterior probability that the answers are indeed useless.

    On a few rows, one of several calibrated models usually fits well by luck. `likelihoods` holds the probability that
    each of them gives to each row's true label. The returned model averages two hypotheses: that the classes are
    equally common, and that they have unknown frequencies, with Jeffreys' prior.
    """
    from scipy.special import expit, gammaln, logsumexp, xlogy

    n_rows, n_members, n_classes = labelled.shape
    counts = np.bincount(labelled.truth, minlength=n_classes)
    equal = -n_rows * np.log(n_classes)
    unequal = gammaln(n_classes / 2) - gammaln(n_rows + n_classes / 2) + np.sum(gammaln(counts + 0.5) - gammaln(0.5))
    is_equal, is_unequal = softmax(np.array([[equal, unequal]]))[0]
    frequencies = is_equal / n_classes + is_unequal * (counts + 0.5) / (n_rows + n_classes / 2)

    # The models have class offsets too, so each is compared with a fit of offsets alone. Its gain is charged for one
    # more parameter, as in the Bayesian information criterion.
    _, offsets = _fit_calibration(np.zeros((n_rows, n_classes)), labelled.truth)
    gains = np.log(likelihoods).sum(axis=1) - xlogy(counts, softmax(offsets[None])[0]).sum()
    log_odds = np.log(_PRIOR_ODDS_OF_USEFUL) + logsumexp(gains, b=1 / len(gains)) - np.log(n_rows) / 2
    return LogLinearModel(np.zeros(n_members), np.log(frequencies)), float(expit(-log_odds))


def _without_members(cells: VotedCells, members: list[int]) -> VotedCells:
    """Drop the answers of these members. All members keep their indices."""
    if not members:
        return cells
    panel = cells.panel
    kept = ~np.isin(panel.members, members)
    return VotedCells(replace(panel, rows=panel.rows[kept], members=panel.members[kept], codes=panel.codes[kept]))


class ConsensusFitter:
    """A fitter of models that infer each row's true label from the members' answers, with or without labelled rows.

    If several members give identical answers, only the first of them is used. A family of near-copies shares one vote.
    The models that a caller puts in `external` join the mixture if there are enough labelled rows to weigh them.
    """

    def __init__(self, panel: Panel, seed: int) -> None:
        self.seed = seed
        self.external: dict[str, ExternalModel] = {}
        self.duplicates = duplicates(panel)
        self._ignored_members = [member for group in self.duplicates for member in group[1:]]
        # `all_answers` includes the duplicates' answers, which an external model expects. `panel` and `cells` do not.
        self.all_answers = VotedCells(panel)
        self.cells = _without_members(self.all_answers, self._ignored_members)
        self.panel = self.cells.panel
        self._fit_unsupervised(self._find_families())
        # The evidence for a family comes from the other members, and holds only if they are roughly independent.
        # Otherwise the family may be a group of accurate members, which the others would outvote with a shared error.
        if self.families:
            posterior = self.unsupervised[self._detailed_name].probabilities(self._distinct)
            if self._design_effect(posterior) > MAX_DESIGN_EFFECT:
                self._fit_unsupervised([])

    def _find_families(self) -> list[list[int]]:
        return families(self.panel)

    def _fit_unsupervised(self, found: list[list[int]]) -> None:
        """Fit the models that need no true labels, with only the first member of each of the families `found`."""
        self.families = found
        relatives = [member for family in found for member in family[1:]]
        self._distinct = _without_members(self.cells, relatives)
        n_rows, n_members, n_classes = self.panel.shape
        # The models that need no true labels, from the simplest to the most detailed.
        self.unsupervised = {
            "vote": LogLinearModel(np.ones(n_members), np.zeros(n_classes)),
            "one_coin": LogLinearModel(*fit_one_coin(self._distinct)),
        }
        if n_members * n_classes**2 <= _MAX_CONFUSION_CELLS:
            self.unsupervised["dawid_skene"] = LogLinearModel(*_fit_confusion_matrices(self._distinct))
        # This is the most detailed model that the rows can support when no true labels check it.
        self._detailed_name = list(self.unsupervised)[-1] if n_rows >= _MIN_ROWS_PER_CLASS * n_classes else "one_coin"

    def _shared_in_families(self, model: LogLinearModel) -> LogLinearModel:
        """Divide the weight that `model` gives to the first member of each family among all of that family."""
        table = model.table.copy() if self.families else model.table
        for family in self.families:
            table[family] = table[family[0]] / len(family)
        return LogLinearModel(table, model.offsets)

    def sample_labels(self, probabilities: np.ndarray) -> np.ndarray:
        """Draw a class for each row from its probabilities, as a substitute for the unknown true label.

        Taking the most probable class instead would understate how often the members make the same error.
        """
        uniform = np.random.default_rng(self.seed).random((len(probabilities), 1))
        # Working in blocks avoids a second array of rows × classes.
        blocks = [slice(first, first + _BLOCK_ROWS) for first in range(0, len(uniform), _BLOCK_ROWS)]
        labels = [np.count_nonzero(probabilities[rows].cumsum(axis=1) < uniform[rows], axis=1) for rows in blocks]
        return np.minimum(np.concatenate(labels), probabilities.shape[1] - 1)

    def _design_effect(self, probabilities: np.ndarray) -> float:
        """Return the number of answers per effectively independent one, against labels drawn from `probabilities`."""
        n_answers, n_independent = independent_members(self._distinct.panel, self.sample_labels(probabilities))
        return n_answers / n_independent

    @cached_property
    def _detailed_posterior(self) -> np.ndarray:
        """Each row's class probabilities under the most detailed model."""
        return self.unsupervised[self._detailed_name].probabilities(self._distinct)

    @cached_property
    def _detailed_design_effect(self) -> float:
        return self._design_effect(self._detailed_posterior)

    @cached_property
    def fallback_reason(self) -> str | None:
        """The reason to use the plain vote instead of the Dawid-Skene model, or None if there is no reason."""
        panel = self.panel
        n_classes = len(panel.classes)
        n_classes_given = np.bincount(np.unique(panel.members * n_classes + panel.codes) // n_classes)
        if np.mean(n_classes_given[panel.members] == 1) > 0.5:
            return "most answers come from members that only ever give one class, as labelling rules do"
        n_active = len(np.unique(panel.members))
        if n_active > 1 and _agreement_z_score(self._distinct) < 3:
            return "these rows do not show that the members agree more often than by chance"
        if n_active < 5:
            return "there are too few members to check that their errors are independent"
        if self._detailed_design_effect > MAX_DESIGN_EFFECT:
            return CORRELATED_ERRORS
        return None

    def _vote_weight(self) -> float:
        """Return the best weight of a vote if the members are independent and equally accurate."""
        accuracy = accuracy_from_agreement(self._distinct)
        return np.log(accuracy / (1 - accuracy) * (len(self.panel.classes) - 1))

    @cached_property
    def _unsupervised_mixture(self) -> Mixture:
        """The consensus fitted without true labels: the Dawid-Skene model, or the vote if that model is unsuitable.

        The logits are scaled down, so that correlated answers do not count as independent evidence.
        """
        name = "vote" if self.fallback_reason else self._detailed_name
        panel, model = self._distinct.panel, self.unsupervised[name]
        if name == "vote":
            tie_breakers = 1 + _TIE_BREAK * self.unsupervised["one_coin"].table
            model = LogLinearModel(tie_breakers * self._vote_weight(), model.offsets)
            design_effect = self._design_effect(model.probabilities(self._distinct))
        else:
            design_effect = self._detailed_design_effect
        max_factor = _leave_one_out_factor(panel, model, self._detailed_posterior) if name == "dawid_skene" else 1
        factor = min(1 / design_effect, max_factor)
        return Mixture({name: self._shared_in_families(model.scaled(factor))}, {name: 1.0})

    def can_learn(self, labelled_rows: np.ndarray) -> bool:
        """Return whether there are enough labelled rows, and they were not picked from just one class."""
        if len(labelled_rows) < MIN_LABELLED_ROWS or not np.ptp(self.panel.truth[labelled_rows]):
            return False
        return not is_one_sided(self.cells, labelled_rows)

    def fit(self, labelled_rows: np.ndarray) -> Mixture:
        """Fit a model that infers labels from the answers, using `labelled_rows` if there are enough of them."""
        if self.can_learn(labelled_rows):
            return self.fit_supervised(labelled_rows)
        return self._ignoring_duplicates(self._unsupervised_mixture)

    def _ignoring_duplicates(self, mixture: Mixture) -> Mixture:
        for _, table, _ in mixture.parts():
            table[self._ignored_members] = 0
        return mixture

    def fit_supervised(self, labelled_rows: np.ndarray) -> Mixture:
        """Calibrate several models on the labelled rows, and return the mixture of them that best predicts those rows.

        Three of the models are weighted votes that are trained on the same labelled rows. To avoid overfitting, their
        calibration and mixture weights use cross-validated predictions.
        """
        labelled = self.panel.take_rows(labelled_rows)
        learners: dict[str, Callable[[Panel], LogLinearModel]] = {
            "by_accuracy": fit_accuracy_vote,
            "learned_vote": _fit_learned_vote,
            "best_members": fit_best_members,
        }
        models: dict[str, Model] = {name: self._shared_in_families(model) for name, model in self.unsupervised.items()}
        models |= {name: learn(labelled) for name, learn in learners.items()}
        logits = {name: model.logits(labelled) for name, model in models.items()}
        for name, external in self.external.items():
            models[name] = external
            logits[name] = external.logits(self.all_answers.panel.take_rows(labelled_rows))
        for training_rows, test_rows in stratified_folds(labelled.truth, FOLDS, self.seed):
            training, test = labelled.take_rows(training_rows), labelled.take_rows(test_rows)
            for name, learn in learners.items():
                logits[name][test_rows] = learn(training).logits(test)
        calibrated, likelihoods = {}, []
        for name, model in models.items():
            factor, offsets = _fit_calibration(logits[name], labelled.truth)
            if name in learners and factor < 0:
                # On useless answers, cross-validated predictions tend to be backwards. Reversing them would fit noise.
                factor, offsets = _fit_calibration(np.zeros_like(logits[name]), labelled.truth)
            calibrated[name] = model.scaled(factor, offsets)
            probabilities = softmax(factor * logits[name] + offsets)
            likelihoods.append(probabilities[np.arange(len(labelled.truth)), labelled.truth])
        floored = np.array(likelihoods) + 1e-9
        calibrated["chance"], chance_weight = _fit_chance(labelled, floored)
        weights = [*((1 - chance_weight) * mixture_weights(floored)).tolist(), chance_weight]
        return self._ignoring_duplicates(Mixture(calibrated, dict(zip(calibrated, weights, strict=True))))
