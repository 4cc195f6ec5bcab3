"""Combiners that read the members' confidences, and one that stops asking once it is sure."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mcsx import McsxError, Plan, Predictions, option
from mcsx.builtin.combiners.fixed import Rule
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

    def _scale(self, p: Predictions) -> AnswerScale:
        """For these rows, with a warning where their confidences are unlike those that were learned from."""
        lacking, rescaled = [], []
        for member, knots in enumerate(self.knots):
            if np.isfinite(knots).any() and (answered := p.answered[:, member]).any():
                given = np.zeros(0) if p.confidences is None else p.confidences[answered, member]
                if np.isnan(given).all():
                    lacking.append(p.names[member])
                elif _is_rescaled(given[~np.isnan(given)], knots):
                    rescaled.append(f"{p.names[member]} (then {knots[0]:g} to {knots[-1]:g})")
        if lacking:
            warn(f"There are no confidences of {', '.join(lacking)}, as there were before. They count as middling.")
        if rescaled:
            warn(f"Confidences must keep their scale, and these lie far from before: {', '.join(rescaled)}.")
        return AnswerScale(self.counts, self.knots, self.soft)


def _is_rescaled(given: np.ndarray, knots: np.ndarray) -> bool:
    """Whether they mostly lie well outside the known range, or many nearly all at its very ends."""
    is_far = np.abs(given - (knots[0] + knots[-1]) / 2) > 1.5 * np.ptp(knots)
    is_extreme = (given < knots[1]) | (given > knots[-2])
    return bool(is_far.mean() > 0.5 or (len(given) >= 10 and is_extreme.mean() > 0.9))


@dataclass(kw_only=True)
class ConfidencePool(_Scaled):
    """A log_pool of what each member's label has meant, and of how confident it is, on whatever scale."""

    name = "confidence_pool"

    def fit(self, p: Predictions) -> None:
        fit = self._pool(p).fit(range(p.n_members))
        self.weights, self.offsets = fit.weights, fit.offsets

    def support(self, p: Predictions) -> np.ndarray:
        return self._scale(p).probabilities(p, self.weights, self.offsets)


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
        rows, scale = np.arange(p.n_rows), self._scale(p)
        for step, threshold in enumerate([*self.thresholds, 0]):
            if not len(rows):
                break
            first = step * (step + 1) // 2
            open_rows = p.take_rows(rows)
            pooled = scale.probabilities(open_rows, self.weights[first : first + step + 1], self.offsets[step])
            # Without this member's answer, the pool that was fitted without it is the better one.
            is_news = open_rows.answered[:, step] | (step == 0)
            support[rows[is_news]] = pooled[is_news]
            asked[rows] += 1
            worth = support[rows] * self.stakes
            is_sure = worth.max(axis=1) / worth.sum(axis=1) >= threshold
            rows = rows[~(is_sure & open_rows.answered[:, step])]
        return support, asked

    def support(self, p: Predictions) -> np.ndarray:
        return self._walk(p)[0]

    def consulted(self, p: Predictions) -> np.ndarray:
        return np.arange(p.n_members) < self._walk(p)[1][:, None]
