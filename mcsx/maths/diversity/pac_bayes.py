"""PAC-Bayes bounds on a weighted vote's error, from out-of-bag rows (Masegosa et al. 2020)."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mcsx.errors import McsxError
from mcsx.maths.pooling.voting import softmax
from mcsx.predictions import Predictions, check_predictions
from mcsx.predictions.validation import are_weights

# The number of rows in one matrix product. It is small enough for float32 to count them exactly.
_BLOCK_ROWS = 8192


class VoteBounds(NamedTuple):
    """Two upper bounds on a weighted vote's error rate, as returned by `vote_bounds`.

    Each bound holds with the requested confidence when taken separately. A bound of 1 gives no guarantee.

    Attributes
    ----------
    first_order : float
        The bound computed from the members' individual error rates.
    tandem : float
        The bound computed from how often two members are wrong on the same row.
    """

    first_order: float
    tandem: float


def kl_inverse(observed: float, budget: float) -> float:
    """Return the largest p for which the binary divergence kl(observed ‖ p) is at most `budget` nats."""
    from scipy.special import rel_entr

    low, high = observed, 1.0
    for _ in range(50):
        p = (low + high) / 2
        if rel_entr(observed, p) + rel_entr(1 - observed, 1 - p) <= budget:
            low = p
        else:
            high = p
    return high


@dataclass(frozen=True)
class _TandemLosses:
    """How often each pair of members is wrong together, on out-of-bag rows.

    `rows[i, j]` counts the rows that are out of bag for both members i and j. `tandem[i, j]` is the proportion of those
    rows on which both are wrong.
    """

    tandem: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, p: Predictions) -> "_TandemLosses":
        out_of_bag = p.out_of_bag()
        both_wrong, rows = _count_both_true(out_of_bag & ~p.correct), _count_both_true(out_of_bag)
        return cls(both_wrong / np.maximum(rows, 1), rows)


def _count_both_true(mask: np.ndarray) -> np.ndarray:
    """Count, for each pair of columns of a rows × members mask, the rows in which both are True."""
    blocks = (mask[first : first + _BLOCK_ROWS].astype(np.float32) for first in range(0, len(mask), _BLOCK_ROWS))
    return np.asarray(sum((block.T @ block).astype(float) for block in blocks))


def _kl_from_uniform(weights: np.ndarray) -> float:
    """Return the KL divergence of the vote's weights from equal weights, KL(ρ ‖ π), in nats."""
    from scipy.special import xlogy

    return max(0.0, float(xlogy(weights, weights * len(weights)).sum()))


def _risk_bound(observed: float, divergence: float, rows: float, delta: float) -> float:
    """Return an upper bound on the expected loss on new rows, given the mean loss `observed` on `rows` rows.

    This is the PAC-Bayes-kl bound. It grows with `divergence`, a KL divergence in nats that measures how far the voting
    weights are from equal. The bound fails with probability at most `delta`.
    """
    if not rows:
        return 1.0
    budget = (divergence + math.log(2 * math.sqrt(rows) / delta)) / rows
    return kl_inverse(min(observed, 1), budget)


def vote_bounds(p: Predictions, weights: Any = None, *, delta: float = 0.05) -> VoteBounds:
    """Compute upper bounds on a weighted vote's error rate on new rows from the same distribution.

    These PAC-Bayes bounds use each member's out-of-bag rows, so they need no test set.

    Parameters
    ----------
    p : Predictions
        The members' answers on the training rows. `p.in_bag` must say which rows each member was fitted on.
    weights : array-like of shape (members,), optional
        The members' voting weights; by default `p.weights`. The bounds hold even if the weights were tuned on `p`.
    delta : float, default 0.05
        The probability that a bound does not hold. The default gives 95% confidence.

    Returns
    -------
    VoteBounds
        The first-order bound and the tandem bound, as proportions of rows.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> forest = RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> mcsx.vote_bounds(mcsx.Predictions.from_estimator(forest, X, y, in_bag=True)).first_order < 0.4
    True
    """
    weights = check_predictions(p).weights if weights is None else np.asarray(weights)
    if weights.shape != (p.n_members,) or not are_weights(weights):
        raise McsxError(
            f"Give {p.n_members} weights, one for each member. They must be finite, not negative and not all zero."
        )
    if not 0 < delta < 1:
        raise McsxError(f"delta must lie between 0 and 1, not {delta}.")
    losses, normalised = _TandemLosses.of(p), weights / weights.sum()
    divergence = _kl_from_uniform(normalised)
    member_risk = _risk_bound(normalised @ np.diag(losses.tandem), divergence, np.diag(losses.rows).min(), delta)
    tandem_risk = _risk_bound(normalised @ losses.tandem @ normalised, 2 * divergence, losses.rows.min(), delta)
    return VoteBounds(min(1.0, 2 * float(member_risk)), min(1.0, 4 * float(tandem_risk)))


def tandem_weights(p: Predictions, delta: float = 0.05) -> np.ndarray:
    """Return the voting weights that minimise the tandem bound on the vote's error (see `mcsx.vote_bounds`).

    That bound uses how often two members are wrong on the same row.
    The weights are found by gradient-based optimisation, starting from equal weights.

    Parameters
    ----------
    p : Predictions
        The members' answers on the training rows. `p.in_bag` must say which rows each member was fitted on.
    delta : float, default 0.05
        The probability that the bound does not hold. The default gives 95% confidence.

    Returns
    -------
    ndarray of shape (members,)
        The members' voting weights, which sum to one.

    Examples
    --------
    >>> from dataclasses import replace
    >>> p = mcsx.Predictions.from_labels({"good": [0, 1] * 50, "bad": [1, 1] * 50}, [0, 1] * 50)
    >>> toolkit.tandem_weights(replace(p, in_bag=np.zeros((100, 2), bool))).round(2).tolist()
    [0.99, 0.01]
    """
    from scipy.optimize import minimize

    losses = _TandemLosses.of(p)
    rows = losses.rows.min()

    def bound_and_gradient(logits: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(logits)
        observed = float(np.clip(weights @ losses.tandem @ weights, 1e-12, 1 - 1e-9))
        risk = min(_risk_bound(observed, 2 * _kl_from_uniform(weights), rows, delta), 1 - 1e-12)
        # The partial derivatives of `risk` come from implicit differentiation of kl(observed ‖ risk) = budget.
        d_budget = risk * (1 - risk) / (risk - observed)
        d_observed = d_budget * math.log(risk * (1 - observed) / (observed * (1 - risk)))
        gradient = 2 * d_observed * (losses.tandem @ weights) + 2 * d_budget / max(rows, 1) * logits
        return risk, weights * (gradient - weights @ gradient)

    solution = minimize(bound_and_gradient, np.zeros(p.n_members), jac=True, method="L-BFGS-B", tol=1e-10)
    return softmax(solution.x)
