"""Define a softmax model of the true class from each member's label, its past reliability, and its confidence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcsx.maths.pooling.models import confusion_counts, softmax_in_place
from mcsx.maths.pooling.pools import LogLinearPool, PoolFit, offset_logits, terms_of, votes_of
from mcsx.predictions import Predictions

# With more classes than this, no confusion matrices are used, because they would be large and mostly empty.
_MAX_CONFUSION_CLASSES = 100
# The quantiles of each member's confidences that are stored, so that a new confidence can be converted to a rank.
_QUANTILES = np.linspace(0, 1, 51)
# The pool learns a piecewise linear function of a confidence's rank, with these breakpoints. They are closer together
# at the low ranks, where most of a member's uncertain answers are.
_BREAKPOINTS = np.array([0, 0.1, 0.3, 0.6, 1])


def label_counts(p: Predictions) -> np.ndarray:
    """Return each member's smoothed confusion matrix, as counts of shape (members, answers, true classes).

    The smoothing adds a few pseudo-counts, split between right and wrong answers by the member's overall accuracy. A
    label that a member rarely gives is therefore assumed to be about as reliable as the member's other labels. The last
    index on the answers axis counts the rows on which the member abstained.

    Examples
    --------
    >>> toolkit.label_counts(mcsx.Predictions.from_labels([[0], [1]], [0, 1]))[0].tolist()
    [[4.0, 1.0], [1.0, 4.0], [2.0, 2.0]]
    """
    n_classes = p.n_classes
    counts = confusion_counts(p, p.relative_weights)
    answered = counts[:, :n_classes]
    accuracy = ((np.einsum("mkk->m", answered) + 1) / (answered.sum(axis=(1, 2)) + 2))[:, None, None]
    prior = np.where(np.eye(n_classes + 1, n_classes), accuracy, (1 - accuracy) / (n_classes - 1))
    prior[:, n_classes] = 1 / n_classes
    return counts + 2 * n_classes * prior


def _left_out_counts(
    counts: np.ndarray, codes: np.ndarray, p: Predictions
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Remove each row of `p` from the class counts of its answer, so that its true label cannot leak into them.

    `counts` and `codes` are one member's confusion matrix and answers. Rows with the same answer, true label and weight
    are one case. Return each case's answer, each case's class counts, and each row's case.
    """
    weights = p.relative_weights
    _, weight_ranks = np.unique(weights, return_inverse=True)
    keys = (weight_ranks * len(counts) + codes + 1) * p.n_classes + p.truth
    _, rows, case_of_row = np.unique(keys, return_index=True, return_inverse=True)
    case_counts = counts[codes[rows]]
    case_counts[np.arange(len(rows)), p.truth[rows]] -= weights[rows]
    return codes[rows], case_counts, case_of_row


def _posterior_terms(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log P(true class | answer) and P(true class | answer), from a row of class counts for each answer."""
    posterior = counts / counts.sum(axis=1, keepdims=True)
    return np.log(posterior + 1e-3), posterior


@dataclass(frozen=True)
class AnswerScale:
    """Each member's confusion matrix and confidence quantiles, measured on training rows.

    `AnswerPool`, a softmax model that predicts the true class, uses them to turn the members' labels and confidences
    into numeric features. They are not needed if the members give probabilities.

    Attributes
    ----------
    counts : ndarray of shape (members, answers, classes)
        Each member's confusion matrix, from `label_counts`. The answers axis is empty if there are too many classes, or
        if the members give probabilities.
    knots : ndarray of shape (members, quantiles)
        The quantiles of each member's confidences, or NaN for a member that gives no confidences. The quantiles axis is
        empty if no member gives any.
    soft : bool
        Whether the members give probabilities.
    """

    counts: np.ndarray
    knots: np.ndarray
    soft: bool

    def of(self, members: Sequence[int]) -> "AnswerScale":
        """Return the confusion matrices and confidence quantiles of only the given members, in the given order."""
        return AnswerScale(self.counts[list(members)], self.knots[list(members)], self.soft)

    def _terms(self, p: Predictions, member: int, leave_one_out: bool = False) -> np.ndarray:
        """Turn one member's answers into inputs for a softmax model, with shape (features, classes, rows).

        Some features come from the member's confusion matrix, such as P(true class | answer). Each of these has its
        mean subtracted, and is zero where the member abstains, so an abstention favours no class.
        Set `leave_one_out` if `p` holds the same rows that the confusion matrix was counted on.
        """
        if self.soft:
            p.known_probabilities()  # This raises an error if the new rows have no probabilities.
            return terms_of(p, [member])[0]
        vote = votes_of(p, member)
        label_terms = self._label_terms(p, member, leave_one_out) if self.counts.size else [vote]
        confidence_terms = [vote * feature for feature in self._confidence_features(p, member)]
        return np.array([*label_terms, *confidence_terms], dtype=np.float32)

    def _label_terms(self, p: Predictions, member: int, leave_one_out: bool) -> list[np.ndarray]:
        """Return the features that come from a member's confusion matrix, each as classes × rows.

        Rows with the same answer have the same features, so each answer's features are computed only once. With
        `leave_one_out`, the rows must also have the same true label and weight.
        """
        counts = self.counts[member, :-1]
        answer_frequencies = counts.sum(axis=1) / counts.sum()
        codes = p.codes[:, member]
        if leave_one_out:
            answers, case_counts, case_of_row = _left_out_counts(self.counts[member], codes, p)
        else:
            answers, case_of_row = np.unique(codes, return_inverse=True)
            case_counts = self.counts[member, answers]
        terms = [
            by_case - answer_frequencies @ by_answer
            for by_case, by_answer in zip(_posterior_terms(case_counts), _posterior_terms(counts), strict=True)
        ]
        if self.knots.size:
            terms.append((np.arange(p.n_classes) == answers[:, None]) - answer_frequencies)
        return [(term.T * (answers >= 0)).astype(np.float32, order="C").take(case_of_row, axis=1) for term in terms]

    def _confidence_features(self, p: Predictions, member: int) -> np.ndarray:
        """Return piecewise linear features of the rank of a member's confidence, as features × rows.

        One feature rises linearly between each pair of neighbouring breakpoints. One more feature falls with the rank,
        in case a lower number means more confidence. Every feature has mean zero, and is zero where the confidence is
        missing.
        """
        knots = self.knots[member]
        if p.confidences is None or np.isnan(knots).all():
            n_features = len(_BREAKPOINTS) if self.knots.size else 0
            return np.zeros((n_features, p.n_rows))
        confidences = p.confidences[:, member]
        n_below = np.searchsorted(knots, confidences, "left")
        n_below_or_equal = np.searchsorted(knots, confidences, "right")
        ranks = (n_below + n_below_or_equal) / (2 * len(knots))
        low, high = _BREAKPOINTS[:-1, None], _BREAKPOINTS[1:, None]
        ramps = np.clip((ranks - low) / (high - low), 0, 1) - (1 - (low + high) / 2)
        return np.vstack([ramps, 0.5 - ranks]) * ~np.isnan(confidences)

    def probabilities(self, p: Predictions, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Combine the answers of the first `len(weights)` members into class probabilities, as rows × classes.

        Parameters
        ----------
        p : Predictions
            The rows to predict. Their members must be in the same order as in training.
        weights, offsets : ndarray
            The members' weights and the class offsets, as in a `PoolFit`.
        """
        logits = np.ascontiguousarray(offset_logits(offsets, p, range(len(weights))))
        for member, member_weights in enumerate(weights):
            for weight, term in zip(member_weights, self._terms(p, member), strict=True):
                logits += weight * term
        return np.ascontiguousarray(softmax_in_place(logits).T)


class AnswerPool(LogLinearPool):
    """A softmax model of the true class, which can use the members' confusion matrices and confidences.

    Parameters
    ----------
    p : Predictions
        Held-out predictions, with their true labels.
    ridge : float, default 1
        The strength of the L2 penalty on the weights and offsets.

    Attributes
    ----------
    scale : AnswerScale
        The statistics learned from `p`. Use `scale.probabilities` to apply a fit to new rows.

    Examples
    --------
    >>> y = np.arange(100) % 2
    >>> is_sure = np.arange(100) >= 30
    >>> p = mcsx.Predictions.from_labels(np.where(is_sure, y, 0)[:, None], y, confidences=is_sure[:, None])
    >>> pool = toolkit.AnswerPool(p)
    >>> fit = pool.fit([0])
    >>> bool(pool.scale.probabilities(p, fit.weights, fit.offsets)[[0, 98], 0].argmax())
    True
    """

    def __init__(self, p: Predictions, ridge: float = 1.0) -> None:
        super().__init__(p, ridge)

    def _build_terms(self, sample: Predictions) -> np.ndarray:
        soft = sample.probabilities is not None
        if soft or sample.open or sample.samples is not None or sample.n_classes > _MAX_CONFUSION_CLASSES:
            counts = np.zeros((sample.n_members, 0, sample.n_classes))
        else:
            counts = label_counts(sample)
        knots = np.zeros((sample.n_members, 0)) if soft else _confidence_quantiles(sample)
        self.scale = AnswerScale(counts, knots, soft)
        return np.array([self.scale._terms(sample, member, leave_one_out=True) for member in range(sample.n_members)])

    def fitted_probabilities(self, fit: PoolFit) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of this model's training rows, and the class probabilities that `fit` gives those rows.

        The model's features come from the members' confusion matrices. To keep a row's true label from leaking into its
        own probabilities, that row is first subtracted from the matrices.
        """
        terms, parameters = self._stack_terms(fit.members), self._parameter_vector(fit.members, fit)
        _, probabilities = self._for_members(fit.members)._evaluate(terms, parameters)
        return self._rows, probabilities.T.astype(float)


def _confidence_quantiles(p: Predictions) -> np.ndarray:
    """Return the quantiles of each member's confidences on the rows that it answered, or NaN if it gave none."""
    if p.confidences is None:
        return np.zeros((p.n_members, 0))
    quantiles = np.full((p.n_members, len(_QUANTILES)), np.nan)
    for member, column in enumerate(np.where(p.answered, p.confidences, np.nan).T):
        confidences = column[~np.isnan(column)]
        if len(confidences):
            quantiles[member] = np.quantile(confidences, _QUANTILES, method="nearest")
    return quantiles
