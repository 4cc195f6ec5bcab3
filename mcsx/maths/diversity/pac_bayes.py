"""PAC-Bayes bounds on a weighted vote's error, from out-of-bag rows (Masegosa et al. 2020)."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mcsx.errors import McsxError
from mcsx.maths.pooling.voting import softmax
from mcsx.predictions import Predictions, checked
from mcsx.predictions.validation import are_weights

_ROWS_AT_A_TIME = 8192


class VoteBounds(NamedTuple):
    """What `vote_bounds` returns. Each holds on its own with the confidence asked for; 1 promises nothing.

    Attributes
    ----------
    first_order : float
        From the members' errors.
    tandem : float
        From how often two members err together.
    """

    first_order: float
    tandem: float


def kl_inverse(observed: float, budget: float) -> float:
    """The largest p whose binary divergence kl(observed ‖ p) is at most `budget` nats."""
    from scipy.special import rel_entr

    low, high = observed, 1.0
    for _ in range(50):
        p = (low + high) / 2
        within = rel_entr(observed, p) + rel_entr(1 - observed, 1 - p) <= budget
        low, high = (p, high) if within else (low, p)
    return high


@dataclass(frozen=True)
class _Losses:
    """`tandem[i, j]` is the share of the rows out of both bags on which both err; `rows` counts those rows."""

    tandem: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, p: Predictions) -> "_Losses":
        out = p.out_of_bag()
        both_wrong, rows = _both(out & ~p.correct), _both(out)
        return cls(both_wrong / np.maximum(rows, 1), rows)


def _both(marks: np.ndarray) -> np.ndarray:
    """Members × members counts. Single precision is exact within a block."""
    blocks = (
        marks[first : first + _ROWS_AT_A_TIME].astype(np.float32) for first in range(0, len(marks), _ROWS_AT_A_TIME)
    )
    return np.asarray(sum((block.T @ block).astype(float) for block in blocks))


def _from_uniform(shares: np.ndarray) -> float:
    """KL(ρ ‖ π), in nats."""
    from scipy.special import xlogy

    return max(0.0, float(xlogy(shares, shares * len(shares)).sum()))


def _risk(observed: float, divergence: float, rows: float, delta: float) -> float:
    return kl_inverse(min(observed, 1), (divergence + math.log(2 * math.sqrt(rows) / delta)) / rows) if rows else 1.0


def vote_bounds(p: Predictions, weights: Any = None, *, delta: float = 0.05) -> VoteBounds:
    """Upper bounds on the vote's error on new rows from the same distribution. No test rows are needed.

    Parameters
    ----------
    p : Predictions
        The members' answers on their training rows, with `in_bag`.
    weights : array-like of shape (members,), optional
        The vote's; by default those of `p`. They may have been chosen from these rows.
    delta : float, default 0.05
        The chance that a bound fails.

    Returns
    -------
    VoteBounds
        As shares of rows.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> forest = RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> mcsx.vote_bounds(mcsx.Predictions.from_estimator(forest, X, y, in_bag=True)).first_order < 0.4
    True
    """
    weights = checked(p).weights if weights is None else np.asarray(weights)
    if weights.shape != (p.n_members,) or not are_weights(weights):
        raise McsxError(f"Give {p.n_members} weights, one for each member: finite, none negative and not all zero.")
    if not 0 < delta < 1:
        raise McsxError(f"delta must lie between 0 and 1, not {delta}.")
    losses, shares = _Losses.of(p), weights / weights.sum()
    divergence = _from_uniform(shares)
    alone = _risk(shares @ np.diag(losses.tandem), divergence, np.diag(losses.rows).min(), delta)
    together = _risk(shares @ losses.tandem @ shares, 2 * divergence, losses.rows.min(), delta)
    return VoteBounds(min(1.0, 2 * float(alone)), min(1.0, 4 * float(together)))


def tandem_weights(p: Predictions, delta: float = 0.05) -> np.ndarray:
    """The vote's weights that minimise the tandem bound, found by descent from equal ones.

    Parameters
    ----------
    p : Predictions
        The members' answers on their training rows, with `in_bag`.
    delta : float, default 0.05
        The chance that the bound fails.

    Returns
    -------
    ndarray of shape (members,)
        They sum to one.

    Examples
    --------
    >>> from dataclasses import replace
    >>> p = mcsx.Predictions.from_labels({"good": [0, 1] * 50, "bad": [1, 1] * 50}, [0, 1] * 50)
    >>> toolkit.tandem_weights(replace(p, in_bag=np.zeros((100, 2), bool))).round(2).tolist()
    [0.99, 0.01]
    """
    from scipy.optimize import minimize

    losses = _Losses.of(p)
    rows = losses.rows.min()

    def bound_and_slope(logits: np.ndarray) -> tuple[float, np.ndarray]:
        shares = softmax(logits)
        observed = float(np.clip(shares @ losses.tandem @ shares, 1e-12, 1 - 1e-9))
        risk = min(_risk(observed, 2 * _from_uniform(shares), rows, delta), 1 - 1e-12)
        # By differentiating kl(observed ‖ risk) = budget.
        by_budget = risk * (1 - risk) / (risk - observed)
        by_observed = by_budget * math.log(risk * (1 - observed) / (observed * (1 - risk)))
        slope = 2 * by_observed * (losses.tandem @ shares) + 2 * by_budget / max(rows, 1) * logits
        return risk, shares * (slope - shares @ slope)

    found = minimize(bound_and_slope, np.zeros(p.n_members), jac=True, method="L-BFGS-B", tol=1e-10)
    return softmax(found.x)
