"""Infer each row's true label from the members' answers, by averaging several models' class probabilities.

The models are votes and Dawid-Skene models, which estimate each member's error rates without true labels (Dawid and
Skene 1979). If enough rows have true labels, the models are calibrated on those rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcsx.maths.diversity.dependence import duplicates, independent_members
from mcsx.maths.pooling.models import fit_softmax
from mcsx.maths.pooling.pools import mixture_weights
from mcsx.maths.pooling.voting import softmax
from mcsx.maths.stats.folds import stratified_folds
from mcsx.predictions.edits import sample_rows
from mcsx.predictions.panel import Panel

# A consensus learns from true labels only if at least this many rows have one.
MIN_LABELLED_ROWS = 20
# The number of cross-validation folds over the labelled rows.
FOLDS = 5
# The pseudo-count in each cell of a confusion matrix. It is just large enough that no answer can rule out a class.
_SMOOTHING = 0.01
# Expectation-maximisation stops after this many steps, or once the probabilities change by less than this on average.
_MAX_STEPS, _TOLERANCE = 100, 1e-6
# A sample of about this many answers × classes is enough to fit a temperature.
_MAX_SAMPLED_CELLS = 400_000
# The pseudo-count in each cell of a leave-one-out confusion matrix.
_LEAVE_ONE_OUT_SMOOTHING = 0.5
# If members × classes² exceeds this limit, the consensus fits no confusion matrices.
_MAX_CONFUSION_CELLS = 20_000_000
# The Dawid-Skene model is rejected if a row has more than this many answers per effectively independent answer.
_MAX_DESIGN_EFFECT = 2
# The pseudo-counts per class that shrink each member's confusion matrix towards the whole panel's matrix. Without
# them, Dawid-Skene overfits a crowd whose members answer only a few rows each, and is less accurate than the vote.
_POOLING = 4
# A tied vote should go to the members that are usually right, not to the first class. So each member's estimated
# log-odds of being right, multiplied by this tiny factor, is added to the weight of its vote.
_TIE_BREAK = 1e-5


def _log_odds_weights(
    n_correct: np.ndarray, n_answered: np.ndarray, n_classes: int, prior_accuracy: float, pseudo_counts: float
) -> np.ndarray:
    """Return the optimal vote weights for independent members, with each accuracy shrunk towards `prior_accuracy`."""
    accuracy = (n_correct + pseudo_counts * prior_accuracy) / (n_answered + pseudo_counts)
    return np.log(accuracy / (1 - accuracy) * (n_classes - 1))


def fit_dawid_skene(panel: Panel, one_coin: bool = False, pooling: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Fit the Dawid-Skene model by expectation-maximisation, starting from the majority vote.

    The model assumes that the members make their errors independently, given the true class.

    Parameters
    ----------
    panel : Panel
        The members' answers. Any true labels are ignored.
    one_coin : bool, default False
        Fit one accuracy per member instead of a confusion matrix, and assume that the classes are equally likely.
    pooling : float, default 0
        The number of pseudo-counts to add for each true class in a member's confusion matrix. They pull that matrix
        towards the confusion matrix of all the members together, which takes the majority vote as the true label. Use
        this when each member answers only a few rows.

    Returns
    -------
    table, offsets : ndarray
        `table` holds what each member's answer adds to each class's logit, and `offsets` holds each class's intercept.
        A row's class probabilities are the softmax of `panel.evidence(table) + offsets`.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels([[0, 0, 1], [1, 1, 0], [1, 1, 1], [0, 0, 0]], None, classes=[0, 1])
    >>> weights, _ = toolkit.fit_dawid_skene(toolkit.Panel.of(p), one_coin=True)
    >>> int(weights.argmin())
    2
    """
    _, n_members, n_classes = panel.shape
    votes = panel.votes()
    is_answered = votes.any(axis=1)
    posterior = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
    n_answered = np.bincount(panel.members, minlength=n_members)
    pseudo_counts = _SMOOTHING + (pooling * _pooled_confusion(panel, posterior) if pooling else 0)
    for _ in range(_MAX_STEPS):
        if one_coin:
            # The class prior stays uniform. If it were learned, the model could decide that every row has the same
            # class, and that a member who always gives that class is perfect.
            offsets = np.zeros(n_classes)
            n_correct = np.bincount(panel.members, posterior[panel.rows, panel.codes], n_members)
            table = _log_odds_weights(n_correct, n_answered, n_classes, 1 / n_classes, pseudo_counts=1)
        else:
            prior = is_answered @ posterior + _SMOOTHING
            offsets = np.log(prior / prior.sum())
            counts = panel.confusions(posterior) + pseudo_counts
            table = np.log(counts / counts.sum(axis=1, keepdims=True))
        previous = posterior
        posterior = _fast_softmax(panel.evidence(table) + offsets)
        if np.abs(posterior - previous).mean() < _TOLERANCE:
            break
    return table, offsets


def _pooled_confusion(panel: Panel, posterior: np.ndarray) -> np.ndarray:
    """Return P(answer | true class) for all the members together, as an answers × classes matrix."""
    counts = panel.confusions(posterior).sum(axis=0) + _SMOOTHING
    return counts / counts.sum(axis=0)


def _fast_softmax(logits: np.ndarray) -> np.ndarray:
    """Return each row's softmax. It is computed on the transpose, which is several times faster for few classes."""
    from scipy.special import softmax

    return np.ascontiguousarray(softmax(np.ascontiguousarray(logits.T), axis=0).T)


def _count_answer_pairs(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """Return two counts for each row: the ordered pairs of members that agree, and all ordered pairs that answered.

    For example, the answers cat, cat and dog give 2 and 6.
    """
    votes = panel.votes()
    n_answers = votes.sum(axis=1)
    return (votes**2).sum(axis=1) - n_answers, n_answers * (n_answers - 1)


def _agreement_z_score(panel: Panel) -> float:
    """Return how far the members' agreement exceeds chance, in standard errors.

    Chance means that each member ignores the row, and draws its answer from its usual distribution of answers.
    """
    from scipy.sparse import csr_array

    n_rows, n_members, n_classes = panel.shape
    counts = np.bincount(panel.members * n_classes + panel.codes, minlength=n_members * n_classes)
    n_answered = np.bincount(panel.members, minlength=n_members)
    marginals = counts.reshape(n_members, -1) / np.maximum(n_answered, 1)[:, None]
    answered = csr_array((np.ones(len(panel.rows)), (panel.rows, panel.members)), shape=(n_rows, n_members))
    by_chance = ((answered @ marginals) ** 2).sum(axis=1) - answered @ (marginals**2).sum(axis=1)
    agreeing, _ = _count_answer_pairs(panel)
    excess = agreeing - by_chance
    return float(excess.mean() * np.sqrt(n_rows) / max(excess.std(), 1e-9))


def _accuracy_from_agreement(panel: Panel) -> float:
    """Estimate the members' accuracy from how often they agree, assuming that they are independent and equally good.

    That accuracy is clipped to between a little above chance and 0.99.
    """
    agreeing, pairs = _count_answer_pairs(panel)
    n_classes = len(panel.classes)
    agreement = (agreeing.sum() + 1 + 1 / n_classes) / (pairs.sum() + 2)
    accuracy = (1 + np.sqrt(max(0, (n_classes - 1) * (n_classes * agreement - 1)))) / n_classes
    return float(np.clip(accuracy, 1 / n_classes + 0.005, 0.99))


def _best_factor(loss: Callable[[float], float]) -> float:
    from scipy.optimize import minimize_scalar

    return float(minimize_scalar(loss, bounds=(0.01, 1), method="bounded", options={"xatol": 0.005}).x)


def _leave_one_out_factor(panel: Panel, logits: np.ndarray, offsets: np.ndarray) -> float:
    """Return a factor, at most 1, by which to multiply a Dawid-Skene model's logits to make it less overconfident.

    The model is overconfident because its confusion matrices were fitted to the rows that it labels. The factor is
    found in three steps. First, recompute each row's logits from confusion matrices that leave that row out. Second,
    scale the new logits so that they best predict each member's answer from the other members' answers. Third, find the
    factor for which the original `logits` give the probabilities closest to those of the second step.
    """
    n_rows, _, n_classes = panel.shape
    posterior = softmax(logits)
    counts = panel.confusions(posterior)
    rows = sample_rows(np.arange(n_rows), max(200, _MAX_SAMPLED_CELLS * n_rows // (len(panel.rows) * n_classes)))
    sample, logits = panel.take_rows(rows), logits[rows]

    # For each answer, compute P(answer | class) after subtracting what the answer's row added to the counts.
    row_counts = posterior[rows][sample.rows]
    totals = counts.sum(axis=1)[sample.members] - row_counts + _LEAVE_ONE_OUT_SMOOTHING * n_classes
    likelihoods = (counts[sample.members, sample.codes] - row_counts + _LEAVE_ONE_OUT_SMOOTHING) / totals
    left_out_logits = np.tile(offsets, (len(rows), 1))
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
        return panel.evidence(self.table) + self.offsets


@dataclass(frozen=True)
class Mixture:
    """A weighted mean of several models' class probabilities. The models and their weights are keyed by name."""

    models: dict[str, LogLinearModel]
    weights: dict[str, float]

    def probabilities(self, panel: Panel) -> np.ndarray:
        weighted = [self.weights[name] * softmax(model.logits(panel)) for name, model in self.models.items()]
        return np.sum(weighted, axis=0)

    def parts(self) -> list[tuple[float, np.ndarray, np.ndarray]]:
        """Return one tuple per model: its weight in the mixture, its `table` and its `offsets`.

        `table` holds what each member's answer adds to each class's logit, and `offsets` holds each class's intercept.
        The `consensus` combiner uses these tuples to predict.
        """
        return [(self.weights[name], model.table, model.offsets) for name, model in self.models.items()]


def _fit_accuracy_vote(labelled: Panel) -> LogLinearModel:
    """Fit a vote weighted by each member's log-odds of being right, with accuracies shrunk towards their mean."""
    _, n_members, n_classes = labelled.shape
    is_correct = labelled.codes == labelled.truth[labelled.rows]
    n_correct = np.bincount(labelled.members, is_correct, n_members)
    n_answered = np.bincount(labelled.members, minlength=n_members)
    mean_accuracy = (is_correct.sum() + 1 / n_classes) / (len(is_correct) + 1)
    weights = _log_odds_weights(n_correct, n_answered, n_classes, mean_accuracy, pseudo_counts=4)
    return LogLinearModel(weights, np.zeros(n_classes))


def _fit_learned_vote(labelled: Panel) -> LogLinearModel:
    """Fit a weighted vote, choosing all the members' weights together to minimise the log-loss.

    Members that give nearly the same answers then divide one weight among them, and are not counted several times. Each
    weight is a value common to all members plus an adjustment for that member. The adjustments have an L2 penalty.
    """
    from scipy.sparse import csr_array, eye_array, hstack, kron

    n_rows, n_members, n_classes = labelled.shape
    active, columns = np.unique(labelled.members, return_inverse=True)
    n_active = len(active)
    cells = labelled.codes * n_rows + labelled.rows
    member_votes = csr_array((np.ones(len(columns)), (cells, columns)), (n_classes * n_rows, n_active))
    answers_per_row = max(1.0, len(labelled.rows) / n_rows)
    common_vote = member_votes.sum(axis=1)[:, None] / answers_per_row
    class_indicators = kron(eye_array(n_classes), np.ones((n_rows, 1)))
    design = hstack([member_votes, common_vote, class_indicators], "csr")
    ridge = np.concatenate([np.ones(n_active), [0.01], np.full(n_classes, 0.5)])
    coefficients = fit_softmax(design, labelled.truth, ridge, tolerance=1e-6)
    weights = np.full(n_members, coefficients[n_active] / answers_per_row)
    weights[active] += coefficients[:n_active]
    return LogLinearModel(weights, coefficients[n_active + 1 :])


def _fit_calibration(logits: np.ndarray, truth: np.ndarray) -> tuple[float, np.ndarray]:
    """Calibrate logits: return the `factor` and class `offsets` for which `factor * logits + offsets` fits best.

    The fit minimises the log-loss on the true labels `truth`, with an L2 penalty.
    """
    n_rows, n_classes = logits.shape
    centred = logits - logits.mean(axis=1, keepdims=True)
    scale = max(float(centred.std()), 1e-9)
    design = np.column_stack([centred.T.ravel() / scale, np.repeat(np.eye(n_classes), n_rows, axis=0)])
    coefficients = fit_softmax(design, truth, np.append(0.05, np.full(n_classes, 1.0)), tolerance=1e-6)
    return coefficients[0] / scale, coefficients[1:]


class ConsensusFitter:
    """A fitter of models that infer each row's true label from the members' answers, with or without labelled rows.

    If several members give identical answers, only the first of them is used.
    """

    def __init__(self, panel: Panel, seed: int) -> None:
        self.seed = seed
        self.duplicates = duplicates(panel)
        self._ignored_members = [member for group in self.duplicates for member in group[1:]]
        is_kept = ~np.isin(panel.members, self._ignored_members)
        panel = replace(panel, rows=panel.rows[is_kept], members=panel.members[is_kept], codes=panel.codes[is_kept])
        self.panel = panel
        _, n_members, n_classes = panel.shape
        # The models that need no true labels, from the simplest to the most detailed.
        self.unsupervised = {
            "vote": LogLinearModel(np.ones(n_members), np.zeros(n_classes)),
            "one_coin": LogLinearModel(*fit_dawid_skene(panel, one_coin=True)),
        }
        if n_members * n_classes**2 <= _MAX_CONFUSION_CELLS:
            self.unsupervised["dawid_skene"] = LogLinearModel(*fit_dawid_skene(panel, pooling=_POOLING))

    def sample_labels(self, probabilities: np.ndarray) -> np.ndarray:
        """Draw a class for each row from its probabilities, as a substitute for the unknown true label.

        Taking the most probable class instead would understate how often the members make the same error.
        """
        uniform = np.random.default_rng(self.seed).random((len(probabilities), 1))
        return np.minimum((probabilities.cumsum(axis=1) < uniform).sum(axis=1), probabilities.shape[1] - 1)

    @cached_property
    def fallback_reason(self) -> str | None:
        """The reason to use the plain vote instead of the Dawid-Skene model, or None if there is no reason."""
        panel = self.panel
        n_classes = len(panel.classes)
        n_classes_given = np.bincount(np.unique(panel.members * n_classes + panel.codes) // n_classes)
        if np.mean(n_classes_given[panel.members] == 1) > 0.5:
            return "most answers come from members that only ever give one class, as labelling rules do"
        n_active = len(np.unique(panel.members))
        if n_active > 1 and _agreement_z_score(panel) < 3:
            return "these rows do not show that the members agree more often than by chance"
        if n_active < 5:
            return "there are too few members to check that their errors are independent"
        model = list(self.unsupervised.values())[-1]
        n_answers, n_independent = independent_members(panel, self.sample_labels(softmax(model.logits(panel))))
        if n_answers > _MAX_DESIGN_EFFECT * n_independent:
            return "the members' errors are strongly correlated, which would mislead a model that weights the members"
        return None

    @cached_property
    def _unsupervised_mixture(self) -> Mixture:
        """The consensus fitted without true labels: the Dawid-Skene model, or the vote if that model is unsuitable.

        The logits are scaled down, so that correlated answers do not count as independent evidence.
        """
        name = "vote" if self.fallback_reason else list(self.unsupervised)[-1]
        panel, model = self.panel, self.unsupervised[name]
        if name == "vote":
            accuracy = _accuracy_from_agreement(panel)
            vote_weight = np.log(accuracy / (1 - accuracy) * (len(panel.classes) - 1))
            tie_breakers = 1 + _TIE_BREAK * self.unsupervised["one_coin"].table
            model = LogLinearModel(tie_breakers * vote_weight, model.offsets)
        logits = model.logits(panel)
        n_answers, n_independent = independent_members(panel, self.sample_labels(softmax(logits)))
        max_factor = _leave_one_out_factor(panel, logits, model.offsets) if name == "dawid_skene" else 1
        factor = min(n_independent / n_answers, max_factor)
        return Mixture({name: LogLinearModel(model.table * factor, model.offsets * factor)}, {name: 1.0})

    def can_learn(self, labelled_rows: np.ndarray) -> bool:
        return len(labelled_rows) >= MIN_LABELLED_ROWS and bool(np.ptp(self.panel.truth[labelled_rows]))

    def fit(self, labelled_rows: np.ndarray) -> Mixture:
        """Fit a model that infers labels from the answers, using `labelled_rows` if there are enough of them."""
        if self.can_learn(labelled_rows):
            mixture = self.fit_supervised(self.panel.take_rows(labelled_rows))
        else:
            mixture = self._unsupervised_mixture
        for model in mixture.models.values():
            model.table[self._ignored_members] = 0
        return mixture

    def fit_supervised(self, labelled: Panel) -> Mixture:
        """Calibrate several models on the labelled rows, and return the mixture of them that best predicts those rows.

        Two of the models, `by_accuracy` and `learned_vote`, are weighted votes that are trained on the same labelled
        rows. To avoid overfitting, their calibration and mixture weights use cross-validated predictions.
        """
        learners: dict[str, Callable[[Panel], LogLinearModel]] = {
            "by_accuracy": _fit_accuracy_vote,
            "learned_vote": _fit_learned_vote,
        }
        models = self.unsupervised | {name: learn(labelled) for name, learn in learners.items()}
        logits = {name: model.logits(labelled) for name, model in models.items()}
        for training_rows, test_rows in stratified_folds(labelled.truth, FOLDS, self.seed):
            training, test = labelled.take_rows(training_rows), labelled.take_rows(test_rows)
            for name, learn in learners.items():
                logits[name][test_rows] = learn(training).logits(test)
        calibrated, likelihoods = {}, []
        for name, model in models.items():
            factor, offsets = _fit_calibration(logits[name], labelled.truth)
            calibrated[name] = LogLinearModel(factor * model.table, factor * model.offsets + offsets)
            probabilities = softmax(factor * logits[name] + offsets)
            likelihoods.append(probabilities[np.arange(len(labelled.truth)), labelled.truth])
        weights = mixture_weights(np.array(likelihoods) + 1e-9)
        return Mixture(calibrated, dict(zip(calibrated, weights.tolist(), strict=True)))


def fit_consensus(panel: Panel, seed: int = 0) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """Fit the mixture of models that `mcsx.consensus` uses to label rows.

    Parameters
    ----------
    panel : Panel
        The members' answers, with any true labels that are known.
    seed : int, default 0
        The seed for the cross-validation folds and other random draws.

    Returns
    -------
    list of (share, table, offsets)
        One tuple per model: `share` is its weight in the mixture, `table` holds what each member's answer adds to each
        class's logit, and `offsets` holds each class's intercept. A row's class probabilities are the sum, over the
        models, of `share` times the softmax of `panel.evidence(table) + offsets`.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels([[0, 0, 1], [1, 1, 0]], None, classes=[0, 1])
    >>> [share for share, table, offsets in toolkit.fit_consensus(toolkit.Panel.of(p))]
    [1.0]
    """
    return ConsensusFitter(panel, seed).fit(np.flatnonzero(panel.truth >= 0)).parts()
