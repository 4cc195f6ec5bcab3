"""Combiners that use the members' confidences: a weighted vote, and a cascade that stops early once it is sure."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mcsx import McsxError, Plan, Predictions, option
from mcsx.builtin.combiners.fixed import Rule
from mcsx.toolkit import AnswerPool, AnswerScale, warn

# The maximum number of members in a cascade. Fitting a cascade fits a separate pool for each of its steps.
_MAX_CASCADE_MEMBERS = 30


@dataclass(kw_only=True)
class _AnswerPoolRule(Rule):
    """A base for combiners that fit an `AnswerPool`, a softmax model of the members' labels and confidences.

    They store the members' confusion matrices and confidence quantiles from training (an `AnswerScale`), to compute the
    same features for new rows.
    """

    needs = ("training",)
    calibrated = True
    learned_attributes: ClassVar[tuple[str, ...]] = ("counts", "knots", "soft", "weights", "offsets")
    ridge: float = option(1.0, "The strength of the L2 penalty on the learned weights.", above=0)

    def _build_pool(self, p: Predictions) -> AnswerPool:
        """Build the softmax model that predicts the true label from the members' answers in the training rows `p`.

        Also store the members' confusion matrices and confidence quantiles, which are needed to predict new rows.
        """
        pool = AnswerPool(p, self.ridge)
        self.counts, self.knots, self.soft = pool.scale.counts, pool.scale.knots, pool.scale.soft
        return pool

    def _checked_scale(self, p: Predictions) -> AnswerScale:
        """Return the members' confusion matrices and confidence quantiles that were stored during training.

        Warn if a member gave confidences in training, but in `p` gives none or gives them on a different scale.
        """
        missing, rescaled = [], []
        for member, knots in enumerate(self.knots if self.knots.size else ()):
            answered = p.codes[:, member] >= 0
            if not np.isfinite(knots).any() or not answered.any():
                continue
            confidences = np.zeros(0) if p.confidences is None else p.confidences[answered, member]
            confidences = confidences[~np.isnan(confidences)]
            if not len(confidences):
                missing.append(p.names[member])
            elif _is_rescaled(confidences, knots):
                rescaled.append(f"{p.names[member]} ({knots[0]:g} to {knots[-1]:g} in training)")
        if missing:
            warn(
                f"The combiner was trained with confidences from {', '.join(missing)}, but the new rows have none. It "
                "treats each answer from these members as having average confidence."
            )
        if rescaled:
            warn(
                "These members' confidences are very different from those that the combiner was trained on: "
                f"{', '.join(rescaled)}. Give the confidences on the same scale as in training."
            )
        return AnswerScale(self.counts, self.knots, self.soft)


def _is_rescaled(confidences: np.ndarray, knots: np.ndarray) -> bool:
    """Return whether new confidences seem to be on a different scale from the training quantiles in `knots`.

    That is the case if most of them are far outside the training range, or if there are at least ten and nearly all of
    them are in the extreme tails of the training distribution.
    """
    is_far = np.abs(confidences - (knots[0] + knots[-1]) / 2) > 1.5 * np.ptp(knots)
    is_extreme = (confidences < knots[1]) | (confidences > knots[-2])
    return bool(is_far.mean() > 0.5 or (len(confidences) >= 10 and is_extreme.mean() > 0.9))


@dataclass(kw_only=True)
class ConfidencePool(_AnswerPoolRule):
    """A learned, weighted combination of the members' labels that also uses how confident each member is.

    Like the combiner `log_pool`, it takes the softmax of a weighted sum over the members. It also learns how much to
    trust each member when it predicts each class. Confidences may be on any scale.
    """

    name = "confidence_pool"
    needs_classes = False

    def fit(self, p: Predictions) -> None:
        fit = self._build_pool(p).fit(range(p.n_members))
        self.weights, self.offsets = fit.weights, fit.offsets

    def support(self, p: Predictions) -> np.ndarray:
        return self._checked_scale(p).probabilities(p, self.weights, self.offsets)


@dataclass(kw_only=True)
class Cascade(_AnswerPoolRule):
    """Calls the members one at a time, in order, and stops as soon as their combined answer is confident enough."""

    name = "cascade"
    needs_classes = False
    listed = False
    learned_attributes = (*_AnswerPoolRule.learned_attributes, "thresholds", "stakes")
    stop_at: float = option(
        0.9,
        "Stop calling more members for a row once a class has this probability. A cascade recommended by "
        "`mcsx audit` ignores this option, and uses its own tuned thresholds.",
        minimum=0,
        maximum=1,
    )

    def check(self, plan: Plan) -> None:
        super().check(plan)
        if plan.n_members > _MAX_CASCADE_MEMBERS and not hasattr(self, "thresholds"):
            raise McsxError(
                f"A cascade can have at most {_MAX_CASCADE_MEMBERS} members, but there are {plan.n_members}. "
                "Add a selector to choose fewer members."
            )

    def fit(self, p: Predictions) -> None:
        pool = self._build_pool(p)
        fits = [pool.fit(range(step + 1)) for step in range(p.n_members)]
        # Each step has a separate pool of the members called so far. The pools' weights are stacked in step order.
        self.weights = np.vstack([fit.weights for fit in fits])
        self.offsets = np.array([fit.offsets for fit in fits])
        self.thresholds = np.full(p.n_members - 1, self.stop_at)
        # `stakes` weights the classes when the cascade decides whether to stop. An audit may set unequal weights.
        self.stakes = np.ones(1 if p.open else p.n_classes)

    def _run(self, p: Predictions) -> tuple[np.ndarray, np.ndarray]:
        """Run the cascade, and return each row's class probabilities and the number of members called for the row.

        A row's probabilities never depend on the answers of members that were not called for it.
        """
        support = np.empty((p.n_rows, p.n_classes))
        n_called = np.zeros(p.n_rows, dtype=int)
        scale = self._checked_scale(p)
        rows = np.arange(p.n_rows)
        for step, threshold in enumerate([*self.thresholds, 0]):
            if not len(rows):
                break
            n_called[rows] += 1
            if step and p.codes[rows, step].max() < 0:
                continue
            first = step * (step + 1) // 2
            undecided = p if len(rows) == p.n_rows else p.take_rows(rows)
            pooled = scale.probabilities(undecided, self.weights[first : first + step + 1], self.offsets[step])
            # If this step's member abstains, keep the earlier probabilities: their pool was fitted without the member.
            is_updated = undecided.answered[:, step] | (step == 0)
            support[rows[is_updated]] = pooled[is_updated]
            weighted = support[rows] * self.stakes
            is_sure = undecided.eligible(weighted).max(axis=1) / weighted.sum(axis=1) >= threshold
            rows = rows[~(is_sure & undecided.answered[:, step])]
        return support, n_called

    def support(self, p: Predictions) -> np.ndarray:
        support, _ = self._run(p)
        return support

    def consulted(self, p: Predictions) -> np.ndarray:
        _, n_called = self._run(p)
        return np.arange(p.n_members) < n_called[:, None]

    def may_stop_after(self, member: int) -> bool:
        return bool(self.thresholds[member] <= 1)
