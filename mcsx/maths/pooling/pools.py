"""Fit weighted means (linear pools) and softmax models (log-linear pools) of the members' predictions.

Each has only one or two weights per member.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcsx.maths.pooling.models import softmax_in_place
from mcsx.maths.stats.significance import agreement_z_by_member
from mcsx.predictions import Predictions
from mcsx.predictions.edits import sample_rows
from mcsx.predictions.open_answers import NOBODY
from mcsx.predictions.samples import vote_shares

# This is added to a probability before taking its logarithm, so that a zero cannot rule out a class completely.
_LOG_EPSILON = 1e-3
# With more classes than this, a pool has no class offsets. They would dominate the fitting time and be poorly fitted.
_MAX_OFFSETS = 64
# NumPy sums over at most this many classes faster if the rows are the last axis.
_FEW_CLASSES = 32
# A pool has only a few dozen weights, so a sample of the rows is enough to fit it. The sample has at most _MAX_CELLS
# rows × classes and at most _MAX_TERM_CELLS rows × classes × terms, but is never cut below _MIN_SAMPLE_ROWS rows.
_MAX_CELLS, _MAX_TERM_CELLS = 500_000, 30_000_000
_MIN_SAMPLE_ROWS = 500
# Large arrays are processed in blocks of about this many array cells, which fit in the CPU cache.
_BLOCK_CELLS = 200_000
# Newton's method stops when it expects to reduce the total log-loss by less than this many nats. Adding or removing one
# row would change the loss by far more.
_TOLERANCE = 0.02
# A pool without offsets tries longer steps if a Newton step gains this many times as much as expected.
_UNDERSHOOT = 1.15
# With open answers, "nobody is right" does not name the true answer, so its loss is that of a further guess among this
# many answers. Otherwise a member that is always wrong would have no loss, because that outcome would be certain.
OTHER_ANSWERS = 20


def votes_of(p: Predictions, member: int) -> np.ndarray:
    """Return a member's one-hot vote as classes × rows. A member with several samples divides its vote among them."""
    if p.samples is None:
        return np.arange(p.n_classes)[:, None] == p.codes[:, member]
    return vote_shares(p.samples[:, member], p.n_classes) * (p.codes[:, member] >= 0)


def terms_of(p: Predictions, members: Sequence[int]) -> np.ndarray:
    """Turn members' predictions into inputs ("terms") for a softmax model, as members × terms × classes × rows.

    A member that gives only a class has one term, its one-hot vote. A member that gives probabilities has two terms,
    the log-probability and the probability. An abstention has the same value for every class, so it favours no class.
    The rows come last because NumPy sums over a few classes fastest in that layout.
    """
    n_terms = 1 if p.probabilities is None else 2
    terms = np.empty((len(members), n_terms, p.n_classes, p.n_rows), np.float32)
    for index, member in enumerate(members):
        if p.probabilities is None:
            terms[index, 0] = votes_of(p, member)
        else:
            terms[index, 1] = p.probabilities[:, member].T
            np.log(terms[index, 1] + _LOG_EPSILON, out=terms[index, 0])
    return terms


def _open_mask(p: Predictions, members: Sequence[int]) -> np.ndarray:
    """Return logits of codes × rows: 0 for an answer of the members and for "nobody is right", and otherwise -inf."""
    logits = np.where(p._given(list(members)).T, 0.0, -np.inf)
    logits[NOBODY] = 0
    return logits


def offset_logits(offsets: np.ndarray, p: Predictions, members: Sequence[int]) -> np.ndarray:
    """Repeat the class offsets as classes × rows, in the memory order that is fastest for this number of classes.

    For open answers, only "nobody is right" has an offset, and answers that `members` did not give are ruled out.
    """
    if p.open:
        logits = _open_mask(p, members)
        logits[NOBODY] = offsets.item()
        return logits
    logits = np.empty((len(offsets), p.n_rows), order="F" if len(offsets) > _FEW_CLASSES else "C")
    logits[:] = offsets[:, None]
    return logits


def _merge_unvoted_classes(p: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """Return the members' votes as terms over slots instead of classes, and the number of classes in each slot.

    Without class offsets, a softmax of votes cannot tell apart the wrong classes that get no votes on a row. So each
    row has one slot for its true class (the first), one for each wrong answer, and one for all the other classes (the
    last). A row with fewer wrong answers than another has some empty slots. The sizes have shape slots × rows.
    """
    is_wrong = p.answered & ~p.correct
    wrong_codes = np.where(is_wrong, p.codes, -1)
    order = np.argsort(wrong_codes, axis=1)
    is_new = np.diff(np.take_along_axis(wrong_codes, order, axis=1), axis=1, prepend=-1) > 0
    slots = np.empty(p.codes.shape, np.intp)
    np.put_along_axis(slots, order, is_new.cumsum(axis=1), axis=1)
    slots[~p.answered] = -1
    n_wrong = is_new.sum(axis=1)
    all_slots = np.arange(n_wrong.max(initial=0) + 2)[:, None]
    sizes = (all_slots <= n_wrong).astype(np.float32)
    sizes[-1] = p.n_classes - 1 - n_wrong
    terms = all_slots == slots.T[:, None, None, :]
    return terms.astype(np.float32, order="C"), sizes


@dataclass(frozen=True)
class PoolFit:
    """A fitted log-linear pool (a softmax of the members' weighted predictions), as `LogLinearPool.fit` returns it.

    Attributes
    ----------
    members : tuple of int
        The indices of the members in the pool.
    weights : ndarray of shape (members, terms)
        The non-negative weights. A member that gives only a class has one weight, for its vote. A member that gives
        probabilities has two: one for its log-probabilities and one for its probabilities.
    offsets : ndarray of shape (classes,)
        The intercept that is added to each class's logit. Open answers have only one, for "nobody is right".
    loss : float
        The log-loss in nats, summed over the rows, plus the L2 penalty.
    """

    members: tuple[int, ...]
    weights: np.ndarray
    offsets: np.ndarray
    loss: float = np.nan

    def probabilities(self, p: Predictions) -> np.ndarray:
        """Return rows × classes probabilities. The members of `p` must be in the same order as in the fit."""
        logits = offset_logits(self.offsets, p, self.members)
        rows = np.arange(p.n_rows)
        for member, weights in zip(self.members, self.weights, strict=True):
            if p.samples is not None:
                logits += weights[0] * votes_of(p, member)
            elif p.probabilities is None:
                codes = p.codes[:, member]
                logits[codes, rows] += weights[0] * (codes >= 0)
            elif weights.any():
                predicted = p.probabilities[:, member].T
                logits += weights[0] * np.log(predicted + _LOG_EPSILON) + weights[1] * predicted
        return np.ascontiguousarray(softmax_in_place(logits).T)


class LogLinearPool:
    """A log-linear pool that can be fitted quickly, by Newton's method, to any subset of the members.

    The pool's class probabilities are the softmax of a weighted sum of the members' predictions plus an offset for each
    class. For open answers, the softmax is over the answers that the pooled members gave, and one outcome for "nobody
    is right", which alone has an offset.

    Parameters
    ----------
    p : Predictions
        Held-out predictions, with their true labels. If there are very many rows, a sample of them is used.
    ridge : float, default 1
        The strength of the L2 penalty on the weights and offsets.
    row_weights : ndarray of shape (rows,), optional
        The weight of each row. The default is `p.relative_weights`.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 0, 1, 0]}, [0, 1, 1, 0])
    >>> pool = toolkit.LogLinearPool(p)
    >>> pool.gains(pool.fit([]), [0, 1, 2]).argsort().tolist()
    [2, 1, 0]
    """

    # If the terms run over slots that merge several classes, this holds the log of the number of classes in each slot.
    _log_slot_sizes: np.ndarray | None = None
    # The training rows, if they hold open answers. The outcomes of a row then depend on which members are pooled.
    _open: Predictions | None = None

    def __init__(self, p: Predictions, ridge: float = 1.0, row_weights: np.ndarray | None = None) -> None:
        max_cells = min(_MAX_CELLS, _MAX_TERM_CELLS // (2 * p.n_members))
        rows = sample_rows(np.arange(p.n_rows), max(_MIN_SAMPLE_ROWS, max_cells // p.n_classes))
        sample = p if len(rows) == p.n_rows else p.take_rows(rows)
        if row_weights is None:
            row_weights = p.relative_weights
        self._ridge = ridge
        self._n_classes = p.n_classes
        self._n_offsets = p.n_classes if p.n_classes <= _MAX_OFFSETS else 0
        if p.open:
            self._open, self._n_offsets = sample, NOBODY + 1
        self._rows = rows
        # These are the row weights. A pickled pool holds them under this name, so it must not change.
        self._counts = row_weights[rows].astype(np.float32)
        self._true_cells = sample.known_truth().astype(np.intp), np.arange(len(rows))
        self._class_counts = np.bincount(self._true_cells[0], self._counts, p.n_classes)
        self._terms = self._build_terms(sample)
        # Subtracting the true class's value leaves the softmax unchanged. A row that is predicted confidently and
        # correctly then adds almost nothing to any sum, which keeps the float32 rounding error small.
        self._terms -= self._terms[:, :, *self._true_cells][:, :, None]

    def _build_terms(self, sample: Predictions) -> np.ndarray:
        if self._n_offsets or sample.probabilities is not None or sample.samples is not None:
            return terms_of(sample, range(sample.n_members))
        terms, sizes = _merge_unvoted_classes(sample)
        self._true_cells = np.zeros(sample.n_rows, np.intp), np.arange(sample.n_rows)
        with np.errstate(divide="ignore"):
            self._log_slot_sizes = np.log(sizes)
        return terms

    def _for_members(self, members: Sequence[int]) -> "LogLinearPool":
        """Return a view of a pool of open answers in which a true answer that `members` did not give is `NOBODY`."""
        if self._open is None:
            return self
        view, (truth, rows) = copy.copy(self), self._true_cells
        view._log_slot_sizes = _open_mask(self._open, members).astype(np.float32)
        view._true_cells = np.where(view._log_slot_sizes[truth, rows] == 0, truth, NOBODY), rows
        view._class_counts = np.bincount(view._true_cells[0], self._counts, self._n_classes)
        return view

    def fit(self, members: Sequence[int], start: PoolFit | None = None) -> PoolFit:
        """Fit the weights and offsets that minimise the penalised log-loss.

        Parameters
        ----------
        members : sequence of int
            The indices of the members to pool. If it is empty, only the class frequencies are fitted.
        start : PoolFit, optional
            An earlier fit to start from. If it has similar members, one or two Newton steps are enough.
        """
        return self._for_members(members)._fit(members, start)

    def _fit(self, members: Sequence[int], start: PoolFit | None) -> PoolFit:
        terms = self._stack_terms(members)
        parameters = self._parameter_vector(members, start)
        loss, probabilities = self._evaluate(terms, parameters)
        for _ in range(50):
            gradient, hessian = self._derivatives(terms, parameters, probabilities)
            step, expected_gain = _bounded_step(parameters, gradient, hessian, len(terms))
            if expected_gain < _TOLERANCE:
                break
            previous_loss = loss
            for length in 0.5 ** np.arange(12):
                new_parameters = parameters + length * step
                new_loss, new_probabilities = self._evaluate(terms, new_parameters)
                if new_loss < loss:
                    parameters, loss, probabilities = new_parameters, new_loss, new_probabilities
                    break
            # With many classes, the loss often falls exponentially, and then Newton's steps are far too short.
            while not self._n_offsets and previous_loss - loss > _UNDERSHOOT * expected_gain:
                new_parameters = np.maximum(parameters + step, 0)
                new_loss, new_probabilities = self._evaluate(terms, new_parameters)
                if new_loss >= loss:
                    break
                parameters, loss, probabilities = new_parameters, new_loss, new_probabilities
                step *= 2
            # If the step gained as much as Newton's method predicted, the loss is nearly quadratic here, so the step
            # has reached the minimum.
            if loss == previous_loss or abs(previous_loss - loss - expected_gain) < 5 * _TOLERANCE:
                break
        offsets = parameters[len(terms) :] if self._n_offsets else np.zeros(self._n_classes)
        weights = parameters[: len(terms)].reshape(len(members), self._terms.shape[1])
        if self._open is not None:
            loss += self._class_counts[NOBODY] * np.log(OTHER_ANSWERS)
        return PoolFit(tuple(members), weights, offsets, loss)

    def gains(self, fit: PoolFit, candidates: Sequence[int]) -> np.ndarray:
        """Estimate how much adding each candidate member to a fitted model would reduce its log-loss, in nats.

        The estimate comes from one Newton step, so the model is not refitted.

        Parameters
        ----------
        fit : PoolFit
            The fit of the members that have been chosen so far.
        candidates : sequence of int
            The indices of the other members to score.
        """
        if self._open is not None:
            # A candidate brings new outcomes, which no derivative shows, so here the model is refitted after all.
            return np.array([fit.loss - self.fit([*fit.members, member], fit).loss for member in candidates])
        terms = self._stack_terms(fit.members)
        parameters = self._parameter_vector(fit.members, fit)
        _, probabilities = self._evaluate(terms, parameters)
        _, hessian = self._derivatives(terms, parameters, probabilities)
        inverse = np.linalg.inv(hessian)
        mass = probabilities * self._counts
        centred = ((terms - _expected(terms, probabilities)[:, None]) * mass).reshape(len(terms), probabilities.size)
        n_terms = self._terms.shape[1]
        block_size = max(1, _BLOCK_CELLS // self._terms[0].size)
        gains = []
        for first in range(0, len(candidates), block_size):
            block = self._stack_terms(candidates[first : first + block_size])
            weighted = block * mass
            expected = _expected(block, probabilities)
            # `cross` holds the second derivatives between each candidate's weights and the fitted parameters.
            cross_offsets = (weighted.sum(axis=2) - expected @ mass.T)[:, : self._n_offsets]
            cross = np.hstack([block.reshape(len(block), -1) @ centred.T, cross_offsets]).astype(float)
            cross = cross.reshape(len(block) // n_terms, n_terms, len(parameters))
            second_moments = _inner_products(weighted, block, n_terms)
            curvature = second_moments - _inner_products(expected * self._counts, expected, n_terms)
            # The Schur complement gives a candidate no credit for what the fitted members and offsets could also do.
            remaining_curvature = curvature - cross @ inverse @ cross.transpose(0, 2, 1)
            negative_gradients = -(expected @ self._counts).reshape(-1, n_terms)
            gains.append(_bounded_gains(negative_gradients, remaining_curvature, self._ridge))
        return np.concatenate(gains) if gains else np.zeros(0)

    @cached_property
    def lone_gains(self) -> np.ndarray:
        """The estimated loss reduction of each member alone, in nats, compared with predicting class frequencies."""
        return self.gains(self.fit([]), range(len(self._terms)))

    def informative(self) -> np.ndarray:
        """Return a mask of the members that predict the true label better than luck can explain.

        Used alone, such a member lowers the log-loss by more than the luckiest member would be expected to, if all the
        members guessed at random.
        """
        if self._open is not None:
            # A z-score of z amounts to a gain of z² / 2 nats.
            return agreement_z_by_member(self._open) > np.sqrt(2 * (2 + np.log(len(self._terms))))
        return self.lone_gains > 2 + np.log(len(self._terms))

    def derivatives(self, fit: PoolFit) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and Hessian of the unpenalised log-loss on the training rows, at the parameters of `fit`.

        The parameters are ordered with the flattened weights first, and then any class offsets.
        """
        terms = self._stack_terms(fit.members)
        parameters = self._parameter_vector(fit.members, fit)
        view = self._for_members(fit.members)
        _, probabilities = view._evaluate(terms, parameters)
        gradient, hessian = view._derivatives(terms, parameters, probabilities)
        return gradient - self._ridge * parameters, hessian - self._ridge * np.eye(len(parameters))

    def _stack_terms(self, members: Sequence[int]) -> np.ndarray:
        """Return the softmax model's inputs from the given members, as an array of inputs × classes × rows.

        Each member has one input (its one-hot vote) or two (its log-probabilities and its probabilities).
        """
        is_every_member = list(members) == list(range(len(self._terms)))
        terms = self._terms if is_every_member else self._terms[list(members)]
        return terms.reshape(-1, *terms.shape[2:])

    def _parameter_vector(self, members: Sequence[int], start: PoolFit | None) -> np.ndarray:
        """Return the members' weights followed by the class offsets, taken from `start` if it is given."""
        weights = np.zeros((len(members), self._terms.shape[1]))
        if start is None:
            # Among many classes, a vote needs a weight of about log(classes) to give its class half the probability.
            total_weight = 1 if self._log_slot_sizes is None or self._n_offsets else np.log(self._n_classes)
            weights[:, 0] = total_weight / max(1, len(members))
            offsets = np.zeros(self._n_offsets)
        else:
            fitted = dict(zip(start.members, start.weights, strict=True))
            for index, member in enumerate(members):
                weights[index] = fitted.get(member, 0)
            offsets = start.offsets[: self._n_offsets]
        return np.concatenate([weights.ravel(), offsets])

    def _evaluate(self, terms: np.ndarray, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalised log-loss, and the combined class probabilities as classes × rows."""
        as_float32 = parameters.astype(np.float32)
        logits = np.tensordot(as_float32[: len(terms)], terms, 1)
        if self._n_offsets:
            logits[: self._n_offsets] += as_float32[len(terms) :, None]
        if self._log_slot_sizes is not None:
            logits += self._log_slot_sizes
        logits -= logits.max(axis=0)
        probabilities = np.exp(logits)
        totals = probabilities.sum(axis=0)
        probabilities /= totals
        losses = self._counts * (np.log(totals) - logits[self._true_cells])
        return float(losses.sum(dtype=float) + self._ridge * (parameters @ parameters) / 2), probabilities

    def _derivatives(
        self, terms: np.ndarray, parameters: np.ndarray, probabilities: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and Hessian of the penalised log-loss."""
        expected = _expected(terms, probabilities)
        mass = probabilities * self._counts
        gradient = expected @ self._counts
        hessian = _second_moments(terms, mass) - (expected * self._counts) @ expected.T
        if self._n_offsets:
            with_offset = slice(self._n_offsets)
            terms, mass, probabilities = terms[:, with_offset], mass[with_offset], probabilities[with_offset]
            predicted_counts = mass.sum(axis=1)
            gradient = np.append(gradient, predicted_counts - self._class_counts[with_offset])
            cross = np.einsum("tkr,kr->tk", terms, mass) - expected @ mass.T
            hessian = np.block([[hessian, cross], [cross.T, np.diag(predicted_counts) - mass @ probabilities.T]])
        return gradient + self._ridge * parameters, hessian + self._ridge * np.eye(len(parameters))


def _expected(terms: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Average `terms` (features × classes × rows) over the classes, weighted by `probabilities` (classes × rows)."""
    return np.einsum("tkr,kr->tr", terms, probabilities)


def _second_moments(terms: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Return the sum, weighted by `mass` (classes × rows), of the product of each pair of features in `terms`."""
    flat, roots = terms.reshape(len(terms), mass.size), np.sqrt(mass.ravel())
    block_size = _BLOCK_CELLS // max(1, len(terms)) + 1
    moments = np.zeros((len(terms), len(terms)))
    for first in range(0, mass.size, block_size):
        block = flat[:, first : first + block_size] * roots[first : first + block_size]
        moments += block @ block.T
    return moments


def _inner_products(left: np.ndarray, right: np.ndarray, n_terms: int) -> np.ndarray:
    """Return, for each member, the dot product of each of its vectors in `left` with each of its vectors in `right`.

    Along the first axis, both arrays hold `n_terms` consecutive entries per member, and each entry is flattened to a
    vector. The result has shape members × n_terms × n_terms.
    """
    by_member = (len(left) // n_terms, n_terms, -1)
    return left.reshape(by_member) @ right.reshape(by_member).transpose(0, 2, 1)


def _bounded_gains(negative_gradients: np.ndarray, curvatures: np.ndarray, ridge: float) -> np.ndarray:
    """Return how much adding each member would reduce the loss, estimated by one Newton step.

    The new member's weights start at zero, and may not become negative.
    """
    diagonal = np.maximum(np.diagonal(curvatures, axis1=1, axis2=2), 0) + ridge
    one_weight_gains = (np.maximum(negative_gradients, 0) ** 2 / diagonal).max(axis=1) / 2
    if negative_gradients.shape[1] == 1:
        return one_weight_gains
    # With two weights, solve the 2 × 2 system directly. Its solution is allowed only if both weights are positive.
    cross = curvatures[:, :1, 1]
    determinants = np.maximum(diagonal.prod(axis=1, keepdims=True) - cross**2, ridge**2)
    steps = (diagonal[:, ::-1] * negative_gradients - cross * negative_gradients[:, ::-1]) / determinants
    return np.where(steps.min(axis=1) > 0, (steps * negative_gradients).sum(axis=1) / 2, one_weight_gains)


def _bounded_step(
    parameters: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, n_bounded: int
) -> tuple[np.ndarray, float]:
    """Return the Newton step that keeps the first `n_bounded` parameters ≥ 0, and its expected loss reduction."""
    from scipy.optimize import nnls

    if not len(parameters):
        return parameters, 0.0
    # Nearly identical members can make the Hessian singular after rounding, so its eigenvalues get a floor.
    eigenvalues, eigenvectors = np.linalg.eigh(hessian)
    roots = np.sqrt(np.maximum(eigenvalues, 1e-9 * max(1.0, eigenvalues[-1])))
    matrix = roots[:, None] * eigenvectors.T
    target = matrix @ parameters - (eigenvectors.T @ gradient) / roots
    # nnls allows only non-negative variables, so each unbounded parameter is written as the difference of two.
    both_signs = np.hstack([matrix, -matrix[:, n_bounded:]])
    solution = nnls(both_signs, target, maxiter=50 * len(parameters))[0]
    new_parameters = solution[: len(parameters)]
    new_parameters[n_bounded:] -= solution[len(parameters) :]
    step = new_parameters - parameters
    return step, float(-gradient @ step - np.sum((matrix @ step) ** 2) / 2)


def mixture_weights(likelihoods: np.ndarray, row_weights: np.ndarray | None = None, steps: int = 200) -> np.ndarray:
    """Fit the maximum-likelihood weights of a mixture of models, by expectation-maximisation. They sum to one.

    Parameters
    ----------
    likelihoods : ndarray of shape (models, rows)
        The probability that each model gives to each row's true class. Every value must be above zero.
    row_weights : ndarray of shape (rows,), optional
        The weight of each row. By default, every row has weight one.
    steps : int, default 200
        The number of expectation-maximisation steps. The first step starts from equal weights.

    Examples
    --------
    >>> toolkit.mixture_weights(np.array([[0.9, 0.9], [0.1, 0.1]])).round(2).tolist()
    [1.0, 0.0]
    """
    counts = np.ones(likelihoods.shape[1]) if row_weights is None else row_weights
    weights = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(steps):
        weights *= likelihoods @ (counts / (weights @ likelihoods)) / counts.sum()
    return weights


def fit_linear_pool(p: Predictions, steps: int = 100) -> np.ndarray:
    """Fit a weight for each member, to minimise the log-loss of the weighted mean of the members' probabilities.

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
