"""Pools of the members' opinions, with a weight or two for each member: small convex problems."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcsx.predictions import Predictions
from mcsx.predictions.edits import at_most

# Added before the logarithm, so that a probability of zero is strong evidence and no veto.
_SOFTENING = 1e-3
# With more classes than this, their offsets cost more than all else and are poorly determined.
_MOST_OFFSETS = 64
# A few dozen weights are settled by this many rows × classes, and this many times the terms.
_MOST_CELLS, _MOST_TERM_CELLS = 500_000, 30_000_000
_FEWEST_ROWS = 500
# Candidates are weighed in blocks that stay in the processor's cache.
_BLOCK_CELLS = 200_000
# In nats over all rows: far below what one row more or less would change.
_TOLERANCE = 0.02


def terms_of(p: Predictions, members: Sequence[int]) -> np.ndarray:
    """Members × terms × classes × rows: the vote, or the probability's logarithm and the probability.

    An abstention says the same of every class, and so nothing. NumPy sums over few classes fastest in this layout.
    """
    terms = np.empty((len(members), 1 if p.probabilities is None else 2, p.n_classes, p.n_rows), np.float32)
    for place, member in enumerate(members):
        if p.probabilities is None:
            terms[place, 0] = np.arange(p.n_classes)[:, None] == p.codes[:, member]
        else:
            terms[place, 1] = p.probabilities[:, member].T
            np.log(terms[place, 1] + _SOFTENING, out=terms[place, 0])
    return terms


@dataclass(frozen=True)
class PoolFit:
    """A fitted log-linear pool, as `LogLinearPool.fit` returns it.

    Attributes
    ----------
    members : tuple of int
        Their places.
    weights : ndarray of shape (members, terms)
        Of a member's vote; or of its log-probabilities and of its probabilities. None is negative.
    offsets : ndarray of shape (classes,)
        Added to each class's logit.
    loss : float
        The log-loss in nats, summed over the rows, plus the ridge.
    """

    members: tuple[int, ...]
    weights: np.ndarray
    offsets: np.ndarray
    loss: float = np.nan

    def probabilities(self, p: Predictions) -> np.ndarray:
        """Return rows × classes probabilities. The members of `p` must be in the same order as in the fit."""
        from scipy.special import softmax

        logits = np.repeat(self.offsets[:, None], p.n_rows, axis=1)
        rows = np.arange(p.n_rows)
        for member, weights in zip(self.members, self.weights, strict=True):
            if p.probabilities is None:
                codes = p.codes[:, member]
                logits[codes, rows] += weights[0] * (codes >= 0)
            elif weights.any():
                said = p.probabilities[:, member].T
                logits += weights[0] * np.log(said + _SOFTENING) + weights[1] * said
        return np.ascontiguousarray(softmax(logits, axis=0).T)


class LogLinearPool:
    """Fits a softmax of weighted opinions and class offsets, to any subset of the members, by Newton's method.

    Parameters
    ----------
    p : Predictions
        Held-out predictions. Of very many rows, a sample is used.
    ridge : float, default 1
        The penalty on squared weights and offsets.
    row_weights : ndarray of shape (rows,), optional
        How much each row counts; by default `p.relative_weights`.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 0, 1, 0]}, [0, 1, 1, 0])
    >>> pool = toolkit.LogLinearPool(p)
    >>> pool.gains(pool.fit([]), [0, 1, 2]).argsort().tolist()
    [2, 1, 0]
    """

    def __init__(self, p: Predictions, ridge: float = 1.0, row_weights: np.ndarray | None = None) -> None:
        most_cells = min(_MOST_CELLS, _MOST_TERM_CELLS // (2 * p.n_members))
        rows = at_most(np.arange(p.n_rows), max(_FEWEST_ROWS, most_cells // p.n_classes))
        sample = p if len(rows) == p.n_rows else p.take_rows(rows)
        self._ridge, self._n_classes = ridge, p.n_classes
        self._n_offsets = p.n_classes if p.n_classes <= _MOST_OFFSETS else 0
        self._rows, self._terms = rows, self._terms_for(sample)
        self._counts = (p.relative_weights if row_weights is None else row_weights)[rows].astype(np.float32)
        self._true_cells = sample.known_truth().astype(np.intp), np.arange(len(rows))
        self._class_counts = np.bincount(self._true_cells[0], self._counts, p.n_classes)
        # Measured from the true class, a confident and right row adds nothing to a sum, so rounding costs little.
        self._terms -= self._terms[:, :, *self._true_cells][:, :, None]

    def _terms_for(self, sample: Predictions) -> np.ndarray:
        return terms_of(sample, range(sample.n_members))

    def fit(self, members: Sequence[int], start: PoolFit | None = None) -> PoolFit:
        """The weights of least penalised log-loss.

        Parameters
        ----------
        members : sequence of int
            Their places; with none, the classes' shares are fitted.
        start : PoolFit, optional
            A fit to similar members, from which a step or two will do.
        """
        terms = self._stacked(members)
        values = self._values(members, start)
        loss, shares = self._evaluate(terms, values)
        for _ in range(50):
            gradient, hessian = self._derivatives(terms, values, shares)
            step, expected_gain = _bounded_step(values, gradient, hessian, len(terms))
            if expected_gain < _TOLERANCE:
                break
            before = loss
            for length in 0.5 ** np.arange(12):
                new_loss, new_shares = self._evaluate(terms, values + length * step)
                if new_loss < loss:
                    values, loss, shares = values + length * step, new_loss, new_shares
                    break
            # Where a step gains what it expected, the loss is quadratic and its minimum is reached.
            if loss == before or abs(before - loss - expected_gain) < 5 * _TOLERANCE:
                break
        offsets = values[len(terms) :] if self._n_offsets else np.zeros(self._n_classes)
        weights = values[: len(terms)].reshape(len(members), self._terms.shape[1])
        return PoolFit(tuple(members), weights, offsets, loss)

    def gains(self, fit: PoolFit, candidates: Sequence[int]) -> np.ndarray:
        """About how many nats each candidate would take off the loss, by one Newton step and no refitting.

        Parameters
        ----------
        fit : PoolFit
            Of the members chosen so far.
        candidates : sequence of int
            Other members' places.
        """
        terms, values = self._stacked(fit.members), self._values(fit.members, fit)
        _, shares = self._evaluate(terms, values)
        _, hessian = self._derivatives(terms, values, shares)
        # What the chosen members and the offsets could make up for themselves is no gain.
        inverse = np.linalg.inv(hessian)
        mass = shares * self._counts
        curved = ((terms - _expected(terms, shares)[:, None]) * mass).reshape(len(terms), shares.size)
        n_terms, step = self._terms.shape[1], max(1, _BLOCK_CELLS // self._terms[0].size)
        gains = []
        for first in range(0, len(candidates), step):
            own = self._stacked(candidates[first : first + step])
            weighted, expected = own * mass, _expected(own, shares)
            with_offsets = (weighted.sum(axis=2) - expected @ mass.T)[:, : self._n_offsets]
            shared = np.hstack([own.reshape(len(own), -1) @ curved.T, with_offsets]).astype(float)
            shared = shared.reshape(len(own) // n_terms, n_terms, len(values))
            curvature = _products(weighted, own, n_terms) - _products(expected * self._counts, expected, n_terms)
            left = curvature - shared @ inverse @ shared.transpose(0, 2, 1)
            gains.append(_bounded_gains(-(expected @ self._counts).reshape(-1, n_terms), left, self._ridge))
        return np.concatenate(gains) if gains else np.zeros(0)

    @cached_property
    def lone_gains(self) -> np.ndarray:
        """`gains` of each member over the classes' shares alone."""
        return self.gains(self.fit([]), range(len(self._terms)))

    def informative(self) -> np.ndarray:
        """For each member, whether it alone tells more of the truth than the luckiest of as many guessers would."""
        return self.lone_gains > 2 + np.log(len(self._terms))

    def derivatives(self, fit: PoolFit) -> tuple[np.ndarray, np.ndarray]:
        """The log-loss's gradient and Hessian at `fit`, without the ridge: flattened weights, then any offsets."""
        terms, values = self._stacked(fit.members), self._values(fit.members, fit)
        gradient, hessian = self._derivatives(terms, values, self._evaluate(terms, values)[1])
        return gradient - self._ridge * values, hessian - self._ridge * np.eye(len(values))

    def _stacked(self, members: Sequence[int]) -> np.ndarray:
        return self._terms[list(members)].reshape(-1, *self._terms.shape[2:])

    def _values(self, members: Sequence[int], start: PoolFit | None) -> np.ndarray:
        """The weights and then the offsets, as one vector."""
        weights, offsets = np.zeros((len(members), self._terms.shape[1])), np.zeros(self._n_offsets)
        if start is None:
            weights[:, 0] = 1 / max(1, len(members))
        else:
            known = dict(zip(start.members, start.weights, strict=True))
            weights[:] = [known.get(member, 0 * weights[0]) for member in members] or 0
            offsets = start.offsets[: self._n_offsets]
        return np.concatenate([weights.ravel(), offsets])

    def _evaluate(self, terms: np.ndarray, values: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and classes × rows probabilities."""
        single = values.astype(np.float32)
        logits = np.tensordot(single[: len(terms)], terms, 1)
        if self._n_offsets:
            logits += single[len(terms) :, None]
        logits -= logits.max(axis=0)
        shares = np.exp(logits)
        totals = shares.sum(axis=0)
        shares /= totals
        losses = self._counts * (np.log(totals) - logits[self._true_cells])
        return float(losses.sum(dtype=float) + self._ridge * (values @ values) / 2), shares

    def _derivatives(self, terms: np.ndarray, values: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expected, mass = _expected(terms, shares), shares * self._counts
        gradient, weighted = expected @ self._counts, terms * mass
        flat = (len(terms), shares.size)
        hessian = weighted.reshape(flat) @ terms.reshape(flat).T - (expected * self._counts) @ expected.T
        if self._n_offsets:
            foreseen = mass.sum(axis=1)
            gradient = np.append(gradient, foreseen - self._class_counts)
            mixed = weighted.sum(axis=2) - expected @ mass.T
            hessian = np.block([[hessian, mixed], [mixed.T, np.diag(foreseen) - mass @ shares.T]])
        return gradient + self._ridge * values, hessian + self._ridge * np.eye(len(values))


def _expected(terms: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each term's expectation on each row."""
    return np.einsum("tkr,kr->tr", terms, shares)


def _products(one: np.ndarray, other: np.ndarray, n_terms: int) -> np.ndarray:
    """Members × terms × terms: the inner products within each member."""
    by_member = (len(one) // n_terms, n_terms, -1)
    return one.reshape(by_member) @ other.reshape(by_member).transpose(0, 2, 1)


def _bounded_gains(pulls: np.ndarray, curvatures: np.ndarray, ridge: float) -> np.ndarray:
    """For each member, what a Newton step from zero gains with its one or two weights, none negative."""
    own = np.maximum(np.diagonal(curvatures, axis1=1, axis2=2), 0) + ridge
    singly = (np.maximum(pulls, 0) ** 2 / own).max(axis=1) / 2
    if pulls.shape[1] == 1:
        return singly
    cross = curvatures[:, :1, 1]
    determinants = np.maximum(own.prod(axis=1, keepdims=True) - cross**2, ridge**2)
    steps = (own[:, ::-1] * pulls - cross * pulls[:, ::-1]) / determinants
    return np.where(steps.min(axis=1) > 0, (steps * pulls).sum(axis=1) / 2, singly)


def _bounded_step(
    values: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, n_bounded: int
) -> tuple[np.ndarray, float]:
    """The Newton step that leaves none of the first `n_bounded` values negative, and the gain that it expects."""
    from scipy.optimize import nnls

    if not len(values):
        return values, 0.0
    # Rounding may leave near copies without curvature.
    curvatures, axes = np.linalg.eigh(hessian)
    roots = np.sqrt(np.maximum(curvatures, 1e-9 * max(1.0, curvatures[-1])))
    matrix = roots[:, None] * axes.T
    wanted = matrix @ values - (axes.T @ gradient) / roots
    # A free value is the difference of two that are not negative.
    both_signs = np.hstack([matrix, -matrix[:, n_bounded:]])
    parts = nnls(both_signs, wanted, maxiter=50 * len(values))[0]
    reached = parts[: len(values)]
    reached[n_bounded:] -= parts[len(values) :]
    step = reached - values
    return step, float(-gradient @ step - np.sum((matrix @ step) ** 2) / 2)


def mixture_weights(likelihoods: np.ndarray, row_weights: np.ndarray | None = None, steps: int = 200) -> np.ndarray:
    """The shares under which a mixture best explains the rows, by expectation-maximisation.

    Parameters
    ----------
    likelihoods : ndarray of shape (parts, rows)
        Each part's probability of each row's true class, above zero.
    row_weights : ndarray of shape (rows,), optional
        How much each row counts; by default one.
    steps : int, default 200
        The number of steps, from equal shares.

    Examples
    --------
    >>> toolkit.mixture_weights(np.array([[0.9, 0.9], [0.1, 0.1]])).round(2).tolist()
    [1.0, 0.0]
    """
    counts = np.ones(likelihoods.shape[1]) if row_weights is None else row_weights
    shares = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(steps):
        shares *= likelihoods @ (counts / (shares @ likelihoods)) / counts.sum()
    return shares


def fit_linear_pool(p: Predictions, steps: int = 100) -> np.ndarray:
    """Return the members' weights under which the weighted mean of their probabilities has the least log-loss.

    Parameters
    ----------
    p : Predictions
        Held-out probabilities, with their true labels. Row weights are used if there are any.
    steps : int, default 100
        The number of expectation-maximisation steps.

    Examples
    --------
    >>> p = mcsx.Predictions.from_probabilities([[0.1, 0.6], [0.9, 0.4]], [0, 1])
    >>> toolkit.fit_linear_pool(p).round(2).tolist()
    [1.0, 0.0]
    """
    of_true_class = p.known_probabilities()[np.arange(p.n_rows), :, p.known_truth()]
    # The offset keeps the likelihood positive on a row where every member rules out the true class.
    return mixture_weights(of_true_class.T + 1e-6, p.relative_weights, steps)
