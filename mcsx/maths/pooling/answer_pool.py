"""What a member's answer says of the truth: its label, what that label has meant, and its confidence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcsx.maths.pooling.models import confusion_counts
from mcsx.maths.pooling.pools import LogLinearPool, PoolFit, terms_of
from mcsx.predictions import Predictions

# With more classes than this, a table of class by class is mostly empty, and large.
_MOST_TABLED_CLASSES = 100
_QUANTILES = np.linspace(0, 1, 51)
# A confidence counts by its rank, through a line that may bend at these. Doubt lies mostly in the lowest ranks.
_BENDS = np.array([0, 0.1, 0.3, 0.6, 1])


def label_counts(p: Predictions) -> np.ndarray:
    """Members × answers × true classes: how often each label has meant each class, with a few imagined rows.

    A rare label is so taken to be as trustworthy as the member's others. The last answer is an abstention.

    Examples
    --------
    >>> toolkit.label_counts(mcsx.Predictions.from_labels([[0], [1]], [0, 1]))[0].tolist()
    [[4.0, 1.0], [1.0, 4.0], [2.0, 2.0]]
    """
    size, seen = p.n_classes, confusion_counts(p, p.relative_weights)
    right = (np.einsum("mkk->m", seen[:, :size]) + 1) / (seen[:, :size].sum(axis=(1, 2)) + 2)
    usual = np.where(np.eye(size + 1, size), right[:, None, None], (1 - right[:, None, None]) / (size - 1))
    usual[:, size] = 1 / size
    return seen + 2 * size * usual


def _meaning(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shares = counts / counts.sum(axis=1, keepdims=True)
    return np.log(shares + 1e-3), shares


@dataclass(frozen=True)
class AnswerScale:
    """Turns answers into the terms that an `AnswerPool` weighs. Probabilities are read as they are.

    Attributes
    ----------
    counts : ndarray of shape (members, answers, classes)
        As `label_counts` gives them; without answers if the classes are too many, or the members give probabilities.
    knots : ndarray of shape (members, quantiles)
        Of each member's confidences; NaN for one that gives none, and without quantiles if none does.
    soft : bool
        Whether the members give probabilities.
    """

    counts: np.ndarray
    knots: np.ndarray
    soft: bool

    def of(self, members: Sequence[int]) -> "AnswerScale":
        """Return the scale of only the members with the given indices, in the given order."""
        return AnswerScale(self.counts[list(members)], self.knots[list(members)], self.soft)

    def _terms(self, p: Predictions, member: int, learned_from: bool = False) -> np.ndarray:
        """Terms × classes × rows. They are measured from the member's mean answer, so that silence favours no class."""
        if self.soft:
            p.known_probabilities()
            return terms_of(p, [member])[0]
        codes = p.codes[:, member]
        vote = (np.arange(p.n_classes)[:, None] == codes).astype(np.float32)
        ramps = [vote * height for height in self._heights(p, member)]
        if not self.counts.size:
            return np.array([vote, *ramps], dtype=np.float32)
        counts = self.counts[member, :-1]
        seen, usual = counts[codes], counts.sum(axis=1) / counts.sum()
        if learned_from:  # A row's own truth must not vouch for its answer.
            seen[np.arange(p.n_rows), p.truth] -= p.relative_weights * (codes >= 0)
        terms = [
            (own - usual @ by_answer).T for own, by_answer in zip(_meaning(seen), _meaning(counts), strict=True)
        ] + [vote - usual[:, None]] * bool(self.knots.size)
        return np.array([*(term * (codes >= 0) for term in terms), *ramps], dtype=np.float32)

    def _heights(self, p: Predictions, member: int) -> np.ndarray:
        """A rising ramp between each two bends, and a falling line for a scale that runs the other way.

        Each has a mean of zero, which is also what a missing confidence gets.
        """
        knots = self.knots[member]
        if p.confidences is None or np.isnan(knots).all():
            return np.zeros((len(_BENDS) * bool(self.knots.size), p.n_rows))
        given = p.confidences[:, member]
        ranks = (np.searchsorted(knots, given, "left") + np.searchsorted(knots, given, "right")) / (2 * len(knots))
        low, high = _BENDS[:-1, None], _BENDS[1:, None]
        ramps = np.clip((ranks - low) / (high - low), 0, 1) - (1 - (low + high) / 2)
        return np.vstack([ramps, 0.5 - ranks]) * ~np.isnan(given)

    def probabilities(self, p: Predictions, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Rows × classes, from the first members alone: one for each row of `weights`.

        Parameters
        ----------
        p : Predictions
            Any rows, with the members in this scale's order.
        weights, offsets : ndarray
            As in a `PoolFit`.
        """
        from scipy.special import softmax

        logits = np.repeat(offsets[:, None], p.n_rows, axis=1)
        for member, own in enumerate(weights):
            for weight, term in zip(own, self._terms(p, member), strict=True):
                logits += weight * term
        return np.ascontiguousarray(softmax(logits, axis=0).T)


class AnswerPool(LogLinearPool):
    """A `LogLinearPool` that also reads what each label has meant, and each member's confidence.

    Parameters
    ----------
    p : Predictions
        Held-out predictions.
    ridge : float, default 1
        The penalty on squared weights and offsets.

    Attributes
    ----------
    scale : AnswerScale
        For reading new rows.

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

    def _terms_for(self, sample: Predictions) -> np.ndarray:
        soft = sample.probabilities is not None
        is_tabled = not soft and sample.n_classes <= _MOST_TABLED_CLASSES
        counts = label_counts(sample) if is_tabled else np.zeros((sample.n_members, 0, sample.n_classes))
        knots = np.zeros((sample.n_members, 0)) if soft else _knots(sample)
        self.scale = AnswerScale(counts, knots, soft)
        return np.array([self.scale._terms(sample, member, learned_from=True) for member in range(sample.n_members)])

    def fitted_probabilities(self, fit: PoolFit) -> tuple[np.ndarray, np.ndarray]:
        """The rows that `fit` learned from, and their probabilities, with no row vouching for its own label."""
        _, shares = self._evaluate(self._stacked(fit.members), self._values(fit.members, fit))
        return self._rows, shares.T.astype(float)


def _knots(p: Predictions) -> np.ndarray:
    if p.confidences is None:
        return np.zeros((p.n_members, 0))
    knots = np.full((p.n_members, len(_QUANTILES)), np.nan)
    for member, given in enumerate(np.where(p.answered, p.confidences, np.nan).T):
        if len(given := given[~np.isnan(given)]):
            knots[member] = np.quantile(given, _QUANTILES, method="nearest")
    return knots
