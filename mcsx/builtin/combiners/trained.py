"""Combiners that learn from held-out predictions. All work on labels alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx import McsxError, Plan, Predictions, option
from mcsx.builtin.combiners.fixed import Rule
from mcsx.toolkit import (
    balancing_weights,
    confusion_counts,
    fit_vote_weights,
    logistic_regression,
    look_up_patterns,
    pattern_counts,
    softmax,
    summed_over_members,
    tally,
    tandem_weights,
)

_MOST_PARAMETERS = 50_000_000


@dataclass(kw_only=True)
class _Trained(Rule):
    needs = ("training",)
    balanced: bool = option(False, "Learn as if all classes were equally common.")

    def _row_weights(self, p: Predictions) -> np.ndarray:
        return balancing_weights(p.truth, p.row_weights) if self.balanced else p.relative_weights


@dataclass(kw_only=True)
class _TrainedVote(_Trained):
    learned_attributes = ("weights",)

    def support(self, p: Predictions) -> np.ndarray:
        return softmax(tally(p, self.weights))  # type: ignore[attr-defined]


@dataclass(kw_only=True)
class LogOdds(_TrainedVote):
    """A vote weighted by each member's log-odds of being right: the best vote of independent members."""

    name = "log_odds"

    def fit(self, p: Predictions) -> None:
        counts = self._row_weights(p)
        right, answered = counts @ p.correct, counts @ p.answered
        # One imagined row of guessing keeps a perfect member finite, and a silent one at zero.
        chance = 1 / p.n_classes
        self.weights = np.log((right + chance) / (answered - right + 1 - chance) * (p.n_classes - 1))


@dataclass(kw_only=True)
class LearnedVote(_TrainedVote):
    """A vote whose weights are learned together, by log-loss, so that similar members share one say."""

    name = "learned_vote"
    ridge: float = option(1.0, "The penalty on squared weights.", above=0)

    def fit(self, p: Predictions) -> None:
        self.weights = fit_vote_weights(p, self.ridge, self._row_weights(p))


@dataclass(kw_only=True)
class TandemVote(Rule):
    """A vote whose weights minimise the tandem bound on out-of-bag rows (Masegosa et al. 2020)."""

    name = "tandem_vote"
    needs = ("training", "out_of_bag")
    learned_attributes = ("weights",)
    delta: float = option(0.05, "The chance that the bound fails.", above=0, below=1)

    def fit(self, p: Predictions) -> None:
        self.weights = tandem_weights(p, self.delta)

    def support(self, p: Predictions) -> np.ndarray:
        return tally(p, self.weights)

    def vote_weights(self, p: Predictions) -> np.ndarray | None:
        return self.weights


@dataclass(kw_only=True)
class _ByMemberAndClasses(_Trained):
    """Learns a number for each member, answer and true class."""

    def check(self, plan: Plan) -> None:
        super().check(plan)
        parameters = plan.n_members * plan.n_classes**2
        if parameters > _MOST_PARAMETERS:
            raise McsxError(
                f"{parameters:,} learned parameters are past the limit of {_MOST_PARAMETERS:,}. "
                "Use the combiner learned_vote."
            )


@dataclass(kw_only=True)
class NaiveBayes(_ByMemberAndClasses):
    """Bayes' rule on each member's confusion matrix, as if members were independent given the class."""

    name = "naive_bayes"
    learned_attributes = ("evidence", "prior")
    smoothing: float = option(1.0, "Imagined rows in each cell of a confusion matrix.", above=0)

    def fit(self, p: Predictions) -> None:
        counts = confusion_counts(p, p.relative_weights)[:, :-1] + self.smoothing
        self.evidence = np.zeros((p.n_members, p.n_classes + 1, p.n_classes))
        self.evidence[:, :-1] = np.log(counts / counts.sum(axis=1, keepdims=True))
        self.prior = np.log(np.bincount(p.truth, self._row_weights(p), p.n_classes) + 1e-9)

    def support(self, p: Predictions) -> np.ndarray:
        return softmax(self.prior + summed_over_members(self.evidence, p))


@dataclass(kw_only=True)
class BehaviourKnowledgeSpace(_Trained):
    """The class most often true for this exact pattern of answers; the vote settles ties and new patterns."""

    name = "bks"
    # For members that tell the truth only together, which no pool can read.
    tried_by_default = True
    learned_attributes = ("patterns", "counts")

    def fit(self, p: Predictions) -> None:
        weights = self._row_weights(p)
        self.patterns, self.counts = pattern_counts(p, weights / weights[weights > 0].min())

    def support(self, p: Predictions) -> np.ndarray:
        # Less than one row's worth, so it never overrules the table.
        votes = (tally(p, np.ones(p.n_members)) + 1 / p.n_classes) / (p.n_members + 2)
        return look_up_patterns(self.patterns, self.counts, p) + votes


def _profile(p: Predictions, soft: bool) -> Any:
    """Rows × (members · classes): the probabilities, or the labels one-hot and sparse. An abstention is all zeros."""
    from scipy.sparse import csr_array

    if soft:
        return (p.known_probabilities() * p.answered[:, :, None]).reshape(p.n_rows, -1)
    rows, members = np.nonzero(p.answered)
    columns = members * p.n_classes + p.codes[rows, members]
    cells = (rows.astype(np.int32), columns.astype(np.int32))
    return csr_array((np.ones(len(rows)), cells), shape=(p.n_rows, p.n_members * p.n_classes))


@dataclass(kw_only=True)
class DecisionTemplates(_ByMemberAndClasses):
    """The class whose mean profile of the members' outputs is nearest (Kuncheva et al. 2001)."""

    name = "decision_templates"
    learned_attributes = ("soft", "seen", "templates")

    def fit(self, p: Predictions) -> None:
        self.soft = p.probabilities is not None
        membership = np.equal.outer(np.arange(p.n_classes), p.truth) * p.relative_weights
        self.seen = membership.any(axis=1)
        totals = np.where(self.seen, membership.sum(axis=1), 1)
        self.templates = (membership / totals[:, None]) @ _profile(p, self.soft)

    def support(self, p: Predictions) -> np.ndarray:
        lengths = (self.templates.reshape(p.n_classes, p.n_members, -1) ** 2).sum(axis=2)
        # The squared distance over the members that answered, less the part that all classes share.
        distances = p.answered @ lengths.T - 2 * (_profile(p, self.soft) @ self.templates.T)
        return softmax(np.where(self.seen, -distances, -np.inf))


@dataclass(kw_only=True)
class Stacking(_ByMemberAndClasses):
    """A second model (logistic regression) learns the truth from the members' probabilities, or their labels."""

    name = "stacking"
    learned_attributes = ("soft", "seen", "slopes", "intercepts")
    C: float = option(1.0, "The inverse of the ridge penalty.", above=0)

    @property
    def calibrated(self) -> bool:  # type: ignore[override]
        return not self.balanced

    def fit(self, p: Predictions) -> None:
        self.soft = p.probabilities is not None
        self.seen = np.unique(p.truth)
        self.slopes = np.zeros((len(self.seen), p.n_members * p.n_classes))
        self.intercepts = np.zeros(len(self.seen))
        if len(self.seen) > 1:
            model = logistic_regression(self.C, max_iter=1000)
            model.fit(_profile(p, self.soft), p.truth, sample_weight=self._row_weights(p))
            # With two classes scikit-learn gives the second's logit alone.
            self.slopes[-len(model.coef_) :] = model.coef_
            self.intercepts[-len(model.coef_) :] = model.intercept_

    def support(self, p: Predictions) -> np.ndarray:
        support = np.zeros((p.n_rows, p.n_classes))
        support[:, self.seen] = softmax(_profile(p, self.soft) @ self.slopes.T + self.intercepts)
        return support
