"""Combiners that are trained on held-out predictions. None of them requires the members to give probabilities."""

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

# The maximum of members × classes², for combiners that learn a parameter for each member, answer and true class.
_MAX_PARAMETERS = 50_000_000


@dataclass(kw_only=True)
class _Trained(Rule):
    needs = ("training",)
    balanced: bool = option(False, "Weight the training rows as if all classes were equally common.")

    def _row_weights(self, p: Predictions) -> np.ndarray:
        return balancing_weights(p.truth, p.row_weights) if self.balanced else p.relative_weights


@dataclass(kw_only=True)
class _TrainedVote(_Trained):
    learned_attributes = ("weights",)

    def support(self, p: Predictions) -> np.ndarray:
        return softmax(tally(p, self.weights))  # type: ignore[attr-defined]


@dataclass(kw_only=True)
class LogOdds(_TrainedVote):
    """A vote weighted by each member's log-odds of being right, which is optimal if the members are independent."""

    name = "log_odds"

    def fit(self, p: Predictions) -> None:
        row_weights = self._row_weights(p)
        n_correct, n_answered = row_weights @ p.correct, row_weights @ p.answered
        # One pseudo-count at chance accuracy keeps a perfect member's weight finite, and gives weight zero to a member
        # that never answers.
        chance = 1 / p.n_classes
        self.weights = np.log((n_correct + chance) / (n_answered - n_correct + 1 - chance) * (p.n_classes - 1))


@dataclass(kw_only=True)
class LearnedVote(_TrainedVote):
    """A vote whose weights are fitted jointly to minimise log-loss, so that similar members share their weight."""

    name = "learned_vote"
    ridge: float = option(1.0, "The strength of the L2 penalty on the learned weights.", above=0)

    def fit(self, p: Predictions) -> None:
        self.weights = fit_vote_weights(p, self.ridge, self._row_weights(p))


@dataclass(kw_only=True)
class TandemVote(Rule):
    """A vote whose weights minimise an upper bound on its error: the tandem bound of Masegosa et al. (2020).

    The bound is computed from how often pairs of members are both wrong on rows that neither was fitted on.
    """

    name = "tandem_vote"
    needs = ("training", "out_of_bag")
    learned_attributes = ("weights",)
    delta: float = option(
        0.05,
        "The weights minimise an upper bound on the vote's error. This is the probability that the bound does not "
        "hold: 0.05 gives 95% confidence.",
        above=0,
        below=1,
    )

    def fit(self, p: Predictions) -> None:
        self.weights = tandem_weights(p, self.delta)

    def support(self, p: Predictions) -> np.ndarray:
        return tally(p, self.weights)

    def vote_weights(self, p: Predictions) -> np.ndarray | None:
        return self.weights


@dataclass(kw_only=True)
class _SizeLimited(_Trained):
    """A base class for combiners that learn members × classes² parameters. It raises an error if that is too many."""

    def check(self, plan: Plan) -> None:
        super().check(plan)
        parameters = plan.n_members * plan.n_classes**2
        if parameters > _MAX_PARAMETERS:
            raise McsxError(
                f"The combiner '{self.name}' would have to learn {parameters:,} parameters (members × classes²), but "
                f"the limit is {_MAX_PARAMETERS:,}. Use the combiner 'learned_vote' instead."
            )


@dataclass(kw_only=True)
class NaiveBayes(_SizeLimited):
    """Applies Bayes' rule to the members' confusion matrices, assuming that members are independent given the class."""

    name = "naive_bayes"
    learned_attributes = ("evidence", "prior")
    smoothing: float = option(1.0, "The pseudo-count that is added to each cell of a confusion matrix.", above=0)

    def fit(self, p: Predictions) -> None:
        counts = confusion_counts(p, p.relative_weights)[:, :-1] + self.smoothing
        self.evidence = np.zeros((p.n_members, p.n_classes + 1, p.n_classes))
        self.evidence[:, :-1] = np.log(counts / counts.sum(axis=1, keepdims=True))
        self.prior = np.log(np.bincount(p.truth, self._row_weights(p), p.n_classes) + 1e-9)

    def support(self, p: Predictions) -> np.ndarray:
        return softmax(self.prior + summed_over_members(self.evidence, p))


@dataclass(kw_only=True)
class BehaviourKnowledgeSpace(_Trained):
    """Behaviour-knowledge space: predicts by looking up the members' combination of answers in the training rows.

    If three members answer (cat, dog, cat), it predicts the commonest true class among the training rows with those
    answers. A majority vote breaks ties, and decides any combination of answers that did not occur in training.
    """

    name = "bks"
    # Audits try this combiner because it can learn interactions between members, such as XOR, which no pool can learn.
    tried_by_default = True
    learned_attributes = ("patterns", "counts")

    def fit(self, p: Predictions) -> None:
        weights = self._row_weights(p)
        self.patterns, self.counts = pattern_counts(p, weights / weights[weights > 0].min())

    def support(self, p: Predictions) -> np.ndarray:
        # The vote is scaled to less than the count of one training row, so that it never overrules the counts.
        votes = (tally(p, np.ones(p.n_members)) + 1 / p.n_classes) / (p.n_members + 2)
        return look_up_patterns(self.patterns, self.counts, p) + votes


def _output_features(p: Predictions, soft: bool) -> Any:
    """Return the members' outputs as a rows × (members · classes) feature matrix, with zeros for an abstention.

    The features are the probabilities if `soft` is true, and otherwise the labels in sparse one-hot form.
    """
    from scipy.sparse import csr_array

    if soft:
        return (p.known_probabilities() * p.answered[:, :, None]).reshape(p.n_rows, -1)
    rows, members = np.nonzero(p.answered)
    columns = members * p.n_classes + p.codes[rows, members]
    cells = (rows.astype(np.int32), columns.astype(np.int32))
    return csr_array((np.ones(len(rows)), cells), shape=(p.n_rows, p.n_members * p.n_classes))


@dataclass(kw_only=True)
class DecisionTemplates(_SizeLimited):
    """Predicts the class whose template is nearest to the members' outputs for the row (Kuncheva et al. 2001).

    A class's template is the mean of the members' outputs over the training rows of that class.
    """

    name = "decision_templates"
    learned_attributes = ("soft", "seen", "templates")

    def fit(self, p: Predictions) -> None:
        self.soft = p.probabilities is not None
        membership = np.equal.outer(np.arange(p.n_classes), p.truth) * p.relative_weights
        self.seen = membership.any(axis=1)
        totals = np.where(self.seen, membership.sum(axis=1), 1)
        self.templates = (membership / totals[:, None]) @ _output_features(p, self.soft)

    def support(self, p: Predictions) -> np.ndarray:
        squared_norms = (self.templates.reshape(p.n_classes, p.n_members, -1) ** 2).sum(axis=2)
        # This is the squared distance to each class's template, over the members that answered. The row's squared norm
        # is left out, because it is the same for every class.
        distances = p.answered @ squared_norms.T - 2 * (_output_features(p, self.soft) @ self.templates.T)
        return softmax(np.where(self.seen, -distances, -np.inf))


@dataclass(kw_only=True)
class Stacking(_SizeLimited):
    """Trains a logistic regression to predict the true label from the members' probabilities, or from their labels."""

    name = "stacking"
    learned_attributes = ("soft", "seen", "slopes", "intercepts")
    C: float = option(1.0, "The inverse of the strength of the logistic regression's L2 penalty.", above=0)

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
            model.fit(_output_features(p, self.soft), p.truth, sample_weight=self._row_weights(p))
            # With two classes, scikit-learn has coefficients only for the second class. The first class's stay zero.
            self.slopes[-len(model.coef_) :] = model.coef_
            self.intercepts[-len(model.coef_) :] = model.intercept_

    def support(self, p: Predictions) -> np.ndarray:
        support = np.zeros((p.n_rows, p.n_classes))
        support[:, self.seen] = softmax(_output_features(p, self.soft) @ self.slopes.T + self.intercepts)
        return support
