"""Fit a panel's consensus: a mixture of votes and Dawid-Skene models (1979), calibrated on any labelled rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcsx.maths.diversity.dependence import duplicates, independent_members
from mcsx.maths.pooling.models import fit_softmax
from mcsx.maths.pooling.pools import mixture_weights
from mcsx.maths.pooling.voting import softmax
from mcsx.maths.stats.folds import stratified_folds
from mcsx.predictions.edits import at_most
from mcsx.predictions.panel import Panel

# Imagined answers in each cell of a confusion matrix: just enough that no answer is a veto.
_SMOOTHING = 0.01
_MOST_STEPS, _TOLERANCE = 100, 1e-6


def log_odds(right: np.ndarray, answered: np.ndarray, n_classes: int, usual: float, strength: float) -> np.ndarray:
    """The best weights for independent members, each accuracy drawn to `usual` by so many imagined answers."""
    accuracy = (right + strength * usual) / (answered + strength)
    return np.log(accuracy / (1 - accuracy) * (n_classes - 1))


def fit_dawid_skene(panel: Panel, one_coin: bool = False, pooling: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Expectation-maximisation from the vote. It assumes that members err independently, given the class.

    Parameters
    ----------
    panel : Panel
        Its truth is not read.
    one_coin : bool, default False
        Give each member one accuracy, in place of a confusion matrix, and take the classes as equally likely.
    pooling : float, default 0
        Imagined answers to each class, spread as all members' are against the vote. They steady a sparse crowd.

    Returns
    -------
    table, offsets : ndarray
        A row's probabilities are the softmax of `panel.evidence(table) + offsets`.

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
    shares = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
    answered = np.bincount(panel.members, minlength=n_members)
    imagined = _SMOOTHING + (pooling * _pooled_confusion(panel, shares) if pooling else 0)
    for _ in range(_MOST_STEPS):
        if one_coin:
            # Were the classes' shares learned too, a member that always gives one class could explain everything.
            offsets = np.zeros(n_classes)
            right = np.bincount(panel.members, shares[panel.rows, panel.codes], n_members)
            table = log_odds(right, answered, n_classes, 1 / n_classes, 1)
        else:
            prior = is_answered @ shares + _SMOOTHING
            offsets = np.log(prior / prior.sum())
            counts = panel.confusions(shares) + imagined
            table = np.log(counts / counts.sum(axis=1, keepdims=True))
        before, shares = shares, _softmax(panel.evidence(table) + offsets)
        if np.abs(shares - before).mean() < _TOLERANCE:
            break
    return table, offsets


def _pooled_confusion(panel: Panel, shares: np.ndarray) -> np.ndarray:
    counts = panel.confusions(shares).sum(axis=0) + _SMOOTHING
    return counts / counts.sum(axis=0)


def _softmax(logits: np.ndarray) -> np.ndarray:
    """With the classes first, NumPy reduces over a few of them several times faster."""
    from scipy.special import softmax

    return np.ascontiguousarray(softmax(np.ascontiguousarray(logits.T), axis=0).T)


# One factor is settled by about this many answers × classes.
_MOST_SAMPLED_CELLS = 400_000
_IMAGINED = 0.5


def _pairs_by_row(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """Each row's ordered pairs of answers that agree, and all its pairs."""
    votes = panel.votes()
    answers = votes.sum(axis=1)
    return (votes**2).sum(axis=1) - answers, answers * (answers - 1)


def agreement_beyond_chance(panel: Panel) -> float:
    """In standard errors, against members that each answer by their own habit and ignore the row."""
    from scipy.sparse import csr_array

    n_rows, n_members, n_classes = panel.shape
    given = np.bincount(panel.members * n_classes + panel.codes, minlength=n_members * n_classes)
    habits = given.reshape(n_members, -1) / np.maximum(np.bincount(panel.members, minlength=n_members), 1)[:, None]
    answering = csr_array((np.ones(len(panel.rows)), (panel.rows, panel.members)), shape=(n_rows, n_members))
    by_chance = ((answering @ habits) ** 2).sum(axis=1) - answering @ (habits**2).sum(axis=1)
    excess = _pairs_by_row(panel)[0] - by_chance
    return float(excess.mean() * np.sqrt(n_rows) / max(excess.std(), 1e-9))


def common_accuracy(panel: Panel) -> float:
    """That of equal, independent members that agree as often as these; a little above chance at least."""
    (agreeing, pairs), size = _pairs_by_row(panel), len(panel.classes)
    rate = (agreeing.sum() + 1 + 1 / size) / (pairs.sum() + 2)
    return float(np.clip((1 + np.sqrt(max(0, (size - 1) * (size * rate - 1)))) / size, 1 / size + 0.005, 0.99))


def _best_factor(loss: Callable[[float], float]) -> float:
    from scipy.optimize import minimize_scalar

    return float(minimize_scalar(loss, bounds=(0.01, 1), method="bounded", options={"xatol": 0.005}).x)


def honest_factor(panel: Panel, logits: np.ndarray, offsets: np.ndarray) -> float:
    """What shrinks the logits of Dawid and Skene's model, whose matrices were fitted to the very rows that they judge.

    Each row is judged again by matrices counted without it, and softened until its answers best foretell one another.
    """
    n_rows, _, n_classes = panel.shape
    shares = softmax(logits)
    counts = panel.confusions(shares)
    rows = at_most(np.arange(n_rows), max(200, _MOST_SAMPLED_CELLS * n_rows // (len(panel.rows) * n_classes)))
    some, logits = panel.take_rows(rows), logits[rows]
    own = shares[rows][some.rows]
    totals = counts.sum(axis=1)[some.members] - own + _IMAGINED * n_classes
    likelihoods = (counts[some.members, some.codes] - own + _IMAGINED) / totals
    left_out = np.tile(offsets, (len(rows), 1))
    np.add.at(left_out, some.rows, np.log(likelihoods))
    by_the_others = left_out[some.rows] - np.log(likelihoods)
    softening = _best_factor(lambda f: -np.log((softmax(f * by_the_others) * likelihoods).sum(axis=1)).sum())
    honest = softmax(softening * left_out)
    return _best_factor(lambda f: -np.sum(honest * np.log(softmax(f * logits) + 1e-12)))


# With fewer known rows than this, nothing is learned from them.
FEWEST_KNOWN = 20
FOLDS = 5
# Past this many members × classes², no member has a confusion matrix.
_MOST_CELLS = 20_000_000
# Members plainly depend on one another where Dawid and Skene's model would count each opinion more often than this.
_MOST_COUNTED = 2
# Without these imagined answers, a crowd whose members each answer a few rows is overfitted, and loses to the vote.
_POOLING = 4
# Enough to settle a tied vote by who is usually right, and not by the order of the classes.
_TIE_BREAK = 1e-5


@dataclass(frozen=True)
class LogLinearModel:
    """A row's probabilities are the softmax of `Panel.evidence(table)` plus the offsets."""

    table: np.ndarray
    offsets: np.ndarray

    def logits(self, panel: Panel) -> np.ndarray:
        return panel.evidence(self.table) + self.offsets


@dataclass(frozen=True)
class Mixture:
    """Models by name, each with its mixture weight."""

    models: dict[str, LogLinearModel]
    shares: dict[str, float]

    def probabilities(self, panel: Panel) -> np.ndarray:
        return np.sum([self.shares[name] * softmax(own.logits(panel)) for name, own in self.models.items()], axis=0)

    def parts(self) -> list[tuple[float, np.ndarray, np.ndarray]]:
        return [(self.shares[name], own.table, own.offsets) for name, own in self.models.items()]


def _by_accuracy(known: Panel) -> LogLinearModel:
    """Each member's vote weighs its log-odds of being right, drawn to the panel's."""
    _, n_members, n_classes = known.shape
    is_right = known.codes == known.truth[known.rows]
    right, answered = (np.bincount(known.members, counts, n_members) for counts in (is_right, None))
    usual = (is_right.sum() + 1 / n_classes) / (len(is_right) + 1)
    return LogLinearModel(log_odds(right, answered, n_classes, usual, 4), np.zeros(n_classes))


def _learned_together(known: Panel) -> LogLinearModel:
    """Weights by log-loss, so that members that repeat one another share one say. Each departs from a common one."""
    from scipy.sparse import csr_array, eye_array, hstack, kron

    n_rows, n_members, n_classes = known.shape
    heard, places = np.unique(known.members, return_inverse=True)
    own = csr_array(
        (np.ones(len(places)), (known.codes * n_rows + known.rows, places)), (n_classes * n_rows, len(heard))
    )
    per_row = max(1.0, len(known.rows) / n_rows)
    design = hstack([own, own.sum(axis=1)[:, None] / per_row, kron(eye_array(n_classes), np.ones((n_rows, 1)))], "csr")
    ridge = np.concatenate([np.ones(len(heard)), [0.01], np.full(n_classes, 0.5)])
    values = fit_softmax(design, known.truth, ridge, tolerance=1e-6)
    weights = np.full(n_members, values[len(heard)] / per_row)
    weights[heard] += values[: len(heard)]
    return LogLinearModel(weights, values[len(heard) + 1 :])


def _calibration(logits: np.ndarray, truth: np.ndarray) -> tuple[float, np.ndarray]:
    """A factor on the logits, and an offset for each class."""
    n_rows, n_classes = logits.shape
    centred = logits - logits.mean(axis=1, keepdims=True)
    scale = max(float(centred.std()), 1e-9)
    design = np.column_stack([centred.T.ravel() / scale, np.repeat(np.eye(n_classes), n_rows, axis=0)])
    values = fit_softmax(design, truth, np.append(0.05, np.full(n_classes, 1.0)), tolerance=1e-6)
    return values[0] / scale, values[1:]


class ConsensusFitter:
    """Fits mixtures to a panel, with or without labelled rows. Only the first of a group of duplicates is used."""

    def __init__(self, panel: Panel, seed: int) -> None:
        self.duplicates, self.seed = duplicates(panel), seed
        self._unheard = [member for group in self.duplicates for member in group[1:]]
        heard = ~np.isin(panel.members, self._unheard)
        self.panel = panel = replace(
            panel, rows=panel.rows[heard], members=panel.members[heard], codes=panel.codes[heard]
        )
        _, n_members, n_classes = panel.shape
        self.unsupervised = {
            "vote": LogLinearModel(np.ones(n_members), np.zeros(n_classes)),
            "one_coin": LogLinearModel(*fit_dawid_skene(panel, one_coin=True)),
        }
        if n_members * n_classes**2 <= _MOST_CELLS:
            self.unsupervised["dawid_skene"] = LogLinearModel(*fit_dawid_skene(panel, pooling=_POOLING))

    def drawn_truth(self, probabilities: np.ndarray) -> np.ndarray:
        """The likeliest classes would understate how often members err together."""
        luck = np.random.default_rng(self.seed).random((len(probabilities), 1))
        return np.minimum((probabilities.cumsum(axis=1) < luck).sum(axis=1), probabilities.shape[1] - 1)

    @cached_property
    def doubt(self) -> str | None:
        """Why Dawid and Skene's model is not to be trusted on these answers; None if nothing speaks against it."""
        panel, model = self.panel, list(self.unsupervised.values())[-1]
        given = np.bincount(np.unique(panel.members * len(panel.classes) + panel.codes) // len(panel.classes))
        if np.mean(given[panel.members] == 1) > 0.5:
            return "most answers come from members that only ever give one class, as labelling rules do"
        heard = len(np.unique(panel.members))
        if heard > 1 and agreement_beyond_chance(panel) < 3:
            return "these rows do not show that the members agree more often than by chance"
        if heard < 5:
            return "so few members leave no way to check that they are independent"
        answers, worth = independent_members(panel, self.drawn_truth(softmax(model.logits(panel))))
        if answers > _MOST_COUNTED * worth:
            return "the members plainly depend on one another, which misleads a model that weighs them"
        return None

    @cached_property
    def _without_truth(self) -> Mixture:
        """Dawid and Skene's model, or the vote where that is in doubt; softened to the independent answers' worth."""
        name = "vote" if self.doubt else list(self.unsupervised)[-1]
        panel, model = self.panel, self.unsupervised[name]
        if name == "vote":
            accuracy, weights = common_accuracy(panel), 1 + _TIE_BREAK * self.unsupervised["one_coin"].table
            vote_weight = np.log(accuracy / (1 - accuracy) * (len(panel.classes) - 1))
            model = LogLinearModel(weights * vote_weight, model.offsets)
        logits = model.logits(panel)
        answers, worth = independent_members(panel, self.drawn_truth(softmax(logits)))
        factor = min(worth / answers, honest_factor(panel, logits, model.offsets) if name == "dawid_skene" else 1)
        return Mixture({name: LogLinearModel(model.table * factor, model.offsets * factor)}, {name: 1.0})

    def can_learn(self, known: np.ndarray) -> bool:
        return len(known) >= FEWEST_KNOWN and bool(np.ptp(self.panel.truth[known]))

    def mixture(self, known: np.ndarray) -> Mixture:
        """With the truth of these rows, if they are enough."""
        mixture = self.with_truth(self.panel.take_rows(known)) if self.can_learn(known) else self._without_truth
        for model in mixture.models.values():
            model.table[self._unheard] = 0
        return mixture

    def with_truth(self, known: Panel) -> Mixture:
        """A model that learns from the known rows is calibrated and judged on those that it did not see."""
        learners: dict[str, Callable[[Panel], LogLinearModel]] = {
            "by_accuracy": _by_accuracy,
            "learned_vote": _learned_together,
        }
        models = self.unsupervised | {name: learn(known) for name, learn in learners.items()}
        logits = {name: model.logits(known) for name, model in models.items()}
        for rows, held_out in stratified_folds(known.truth, FOLDS, self.seed):
            training, test = known.take_rows(rows), known.take_rows(held_out)
            for name, learn in learners.items():
                logits[name][held_out] = learn(training).logits(test)
        calibrated, likelihoods = {}, []
        for name, model in models.items():
            factor, offsets = _calibration(logits[name], known.truth)
            calibrated[name] = LogLinearModel(factor * model.table, factor * model.offsets + offsets)
            likelihoods.append(softmax(factor * logits[name] + offsets)[np.arange(len(known.truth)), known.truth])
        shares = mixture_weights(np.array(likelihoods) + 1e-9)
        return Mixture(calibrated, dict(zip(calibrated, shares.tolist(), strict=True)))


def fit_consensus(panel: Panel, seed: int = 0) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """The model behind `mcsx.consensus`, from all answers and whatever truth is known.

    Parameters
    ----------
    panel : Panel
        The answers.
    seed : int, default 0
        Decides the folds.

    Returns
    -------
    list of (share, table, offsets)
        A row's probabilities are the sum of each share times the softmax of `panel.evidence(table) + offsets`.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels([[0, 0, 1], [1, 1, 0]], None, classes=[0, 1])
    >>> [share for share, table, offsets in toolkit.fit_consensus(toolkit.Panel.of(p))]
    [1.0]
    """
    return ConsensusFitter(panel, seed).mixture(np.flatnonzero(panel.truth >= 0)).parts()
