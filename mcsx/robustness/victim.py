"""A fitted combiner and the rows that it is attacked on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from mcsx.components import Combiner
from mcsx.predictions import Predictions

# A search tries this many of the wrong classes, those with the most support.
RIVALS = 3
Evidence = Literal["exact", "lower bound", "sampled"]


@dataclass(frozen=True)
class AttackCurve:
    """Error against severity, from the clean error at zero. A search can only give a "lower bound" on the error."""

    axis: str
    severity: np.ndarray
    error: np.ndarray
    evidence: Evidence
    # The least severity found to flip each row, from an attack that goes row by row.
    by_row: np.ndarray | None = None

    @property
    def mean_error(self) -> float:
        """The area under the curve, over the range of severity."""
        return float(np.trapezoid(self.error, self.severity) / self.severity[-1])


@dataclass
class Victim:
    """`p` may be a sample of `everything`; `shares` then weights its rows so that the clean error is unchanged."""

    combiner: Combiner
    everything: Predictions
    training: Predictions
    p: Predictions
    shares: np.ndarray

    @classmethod
    def of(cls, combiner: Combiner, p: Predictions, training: Predictions, most_rows: int, seed: int) -> "Victim":
        if p.n_rows <= most_rows:
            return cls(combiner, p, training, p, np.full(p.n_rows, 1 / p.n_rows))
        rng, wrong = np.random.default_rng(seed), combiner.decide(p) != p.known_truth()
        rows, shares = [], []
        for stratum in (np.flatnonzero(wrong), np.flatnonzero(~wrong)):
            if len(stratum):
                rows.append(rng.choice(stratum, max(1, len(stratum) * most_rows // p.n_rows), replace=False))
                shares.append(np.full(len(rows[-1]), len(stratum) / p.n_rows / len(rows[-1])))
        return cls(combiner, p, training, p.take_rows(np.concatenate(rows)), np.concatenate(shares))

    def wrong(self, attacked: Predictions) -> np.ndarray:
        return self.combiner.decide(attacked) != attacked.known_truth()

    def error(self, attacked: Predictions) -> float:
        return float(self.shares @ self.wrong(attacked))

    @cached_property
    def clean(self) -> np.ndarray:
        """Which rows are wrong before any attack."""
        return self.wrong(self.p)

    @cached_property
    def rivals(self) -> np.ndarray:
        """(Classes − 1) × rows: each row's wrong classes, the best supported first."""
        support = self.combiner.checked_support(self.p)
        is_truth = np.equal.outer(self.p.truth, np.arange(self.p.n_classes))
        return np.lexsort((-support, is_truth), axis=1)[:, :-1].T

    def curve(
        self, axis: str, severities: list[float] | list[int], errors: list[float], evidence: Evidence
    ) -> AttackCurve:
        return AttackCurve(axis, np.array([0, *severities]), np.array([self.shares @ self.clean, *errors]), evidence)
