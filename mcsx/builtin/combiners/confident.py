"""Combiners that read the members' confidences, and one that stops asking once it is sure."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mcsx import McsxError, Plan, Predictions, option
from mcsx.builtin.combiners.rule import Rule
from mcsx.toolkit import AnswerPool, AnswerScale, warn

_MOST_STEPS = 30


@dataclass(kw_only=True)
class _Scaled(Rule):
    needs = ("training",)
    calibrated = True
    learned_attributes: ClassVar[tuple[str, ...]] = ("counts", "knots", "soft", "weights", "offsets")
    ridge: float = option(1.0, "The penalty on squared weights.", above=0)

    def _pool(self, p: Predictions) -> AnswerPool:
        pool = AnswerPool(p, self.ridge)
        self.counts, self.knots, self.soft = pool.scale.counts, pool.scale.knots, pool.scale.soft
        return pool

    def _probabilities(self, p: Predictions, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        given = np.zeros(p.n_members, bool) if p.confidences is None else ~np.isnan(p.confidences).all(axis=0)
        lacking = np.isfinite(self.knots).any(axis=1) & p.answered.any(axis=0) & ~given
        if lacking.any():
            warn(
                f"'{p.names[lacking.argmax()]}' came with confidences before, but has none here: it counts as middling."
            )
        return AnswerScale(self.counts, self.knots, self.soft).probabilities(p, weights, offsets)


@dataclass(kw_only=True)
class ConfidencePool(_Scaled):
    """A log_pool of what each member's label has meant, and of how confident it is, on whatever scale."""

    name = "confidence_pool"

    def fit(self, p: Predictions) -> None:
        fit = self._pool(p).fit(range(p.n_members))
        self.weights, self.offsets = fit.weights, fit.offsets

    def support(self, p: Predictions) -> np.ndarray:
        return self._probabilities(p, self.weights, self.offsets)


@dataclass(kw_only=True)
class Cascade(_Scaled):
    """Asks the members in their order, and stops once the pooled answers are sure enough."""

    name = "cascade"
    listed = False
    learned_attributes = (*_Scaled.learned_attributes, "thresholds", "stakes")
    stop_at: float = option(
        0.9, "The probability that is sure enough. An audit's plan has its own.", minimum=0, maximum=1
    )

    def check(self, plan: Plan) -> None:
        super().check(plan)
        if plan.n_members > _MOST_STEPS and not hasattr(self, "thresholds"):
            raise McsxError(f"A cascade takes up to {_MOST_STEPS} members, not {plan.n_members}. Add a selector.")

    def fit(self, p: Predictions) -> None:
        pool = self._pool(p)
        fits = [pool.fit(range(asked + 1)) for asked in range(p.n_members)]
        # The weights of every step's pool, one step after another.
        self.weights, self.offsets = np.vstack([fit.weights for fit in fits]), np.array([fit.offsets for fit in fits])
        self.thresholds, self.stakes = np.full(p.n_members - 1, self.stop_at), np.ones(p.n_classes)

    def _walk(self, p: Predictions) -> tuple[np.ndarray, np.ndarray]:
        """Each row's probabilities, and how many members it asks. No row sees an answer past those."""
        support, asked = np.empty((p.n_rows, p.n_classes)), np.zeros(p.n_rows, dtype=int)
        rows = np.arange(p.n_rows)
        for step, threshold in enumerate([*self.thresholds, 0]):
            if not len(rows):
                break
            first = step * (step + 1) // 2
            open_rows = p.take_rows(rows)
            support[rows] = self._probabilities(open_rows, self.weights[first : first + step + 1], self.offsets[step])
            asked[rows] += 1
            worth = support[rows] * self.stakes
            is_sure = worth.max(axis=1) / worth.sum(axis=1) >= threshold
            rows = rows[~(is_sure & open_rows.answered[:, step])]
        return support, asked

    def support(self, p: Predictions) -> np.ndarray:
        return self._walk(p)[0]

    def consulted(self, p: Predictions) -> np.ndarray:
        return np.arange(p.n_members) < self._walk(p)[1][:, None]
