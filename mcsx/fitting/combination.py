"""Select members, combine their answers and tune the decision thresholds, for runs, audits and the estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcsx.components import Combiner, Objective, Outcomes, Plan, Selection, Selector
from mcsx.components.objective import best_decisions
from mcsx.components.registry import Spec, build
from mcsx.errors import warn
from mcsx.predictions import ABSTAIN, Predictions, check_predictions
from mcsx.predictions.edits import sample_rows, take_block


def check_combination(selector: Selector | None, rule: Combiner, plan: Plan) -> Plan:
    """Check that the selector and the combiner can work with an ensemble's members.

    `plan` describes the members' predictions before anything is fitted. Returns the same description for the members
    that remain after selection.
    """
    if selector:
        selector.check(plan)
        # The selector sees every training row, so no row is still out of bag for the members that it chooses.
        plan = replace(plan, n_members=min(plan.n_members, selector.keep), out_of_bag=False)
    rule.check(plan)
    if plan.stages and (selector or not rule.suits_stages):
        method = "a selection of the stages" if selector else f"the combiner '{rule.name}'"
        warn(
            "These members are a boosted model's stages, and each stage corrects the earlier ones. To get the model's "
            f"own predictions, keep all the stages and use combiner=product; {method} says little about the model. In "
            "a sweep, combiner=usual gives each ensemble its own standard combiner."
        )
    return plan


@dataclass(frozen=True)
class Combination:
    """A selection of members, a combiner that is fitted to them, and optional decision thresholds.

    The thresholds are stored in `gains`, as `Objective.gains` returns them. For example, with gains [1, 3] a row gets
    class 1 if 3 × P(class 1) > 1 × P(class 0), which is a threshold of 0.25.
    """

    selection: Selection
    combiner: Combiner
    gains: np.ndarray | None = None

    @classmethod
    def learn(cls, held_out: Predictions, selector: Selector | None, rule: Combiner, seed: int) -> "Combination":
        """Select members on held-out predictions and fit the combiner to them. With no selector, keep all members."""
        selection = selector.choose(held_out, seed) if selector else Selection(range(held_out.n_members))
        return cls.of(selection, rule, held_out)

    @classmethod
    def of(
        cls, selection: Selection, rule: Combiner, held_out: Predictions, objective: Objective | None = None
    ) -> "Combination":
        """Fit the combiner to the selected members. If an objective is given, also tune the thresholds for it."""
        untuned = cls(selection, rule.fitted(selection.apply(held_out)))
        if objective is None or not has_thresholds(objective):
            return untuned
        outcomes = untuned.outcomes(held_out, np.arange(held_out.n_rows))
        return replace(untuned, gains=tuned_gains(objective, outcomes, rule.calibrated))

    def decide(self, p: Predictions) -> np.ndarray:
        """Return each row's predicted class as an index, or `ABSTAIN` if every selected member abstains."""
        chosen = self.selection.apply(p)
        if self.gains is None:
            return self.combiner.decide(chosen)
        return np.where(chosen.unanswered, ABSTAIN, best_decisions(self.combiner.probabilities(chosen), self.gains))

    def outcomes(self, p: Predictions, rows: np.ndarray) -> Outcomes:
        """Return the combined probabilities and decisions for the given rows, ready for an objective to score."""
        chosen = take_block(p, rows, self.selection.members)
        chosen = replace(self.selection, members=range(chosen.n_members)).apply(chosen)
        decisions = None if self.combiner.calibrated else self.combiner.decide(chosen)
        return Outcomes.of(chosen, self.combiner.probabilities(chosen), decisions).under(self.gains)


def combine(p: Predictions, combiner: Spec = "vote", *, train: Predictions | None = None, **options: Any) -> np.ndarray:
    """Combine the members' answers into one label for each row.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    combiner : str, dict or Combiner, default "vote"
        The combiner: a registered name, a dict with a "name" and options, or an instance.
    train : Predictions, optional
        The predictions to fit a trained combiner on. By default, the combiner is cross-validated on `p`: each row is
        decided by a combiner that was fitted on the other folds.
    **options
        The combiner's options.

    Returns
    -------
    ndarray of shape (rows,)
        The labels, as the user spelled them. A row's label is None if every member abstains.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels([["cat", "dog", "dog"], ["cat", "cat", None]], ["dog", "cat"])
    >>> mcsx.combine(p).tolist()
    ['dog', 'cat']
    """
    rule = build(Combiner, combiner, **options)
    check_predictions(p)
    check_combination(None, rule, Plan.of(p if train is None else check_predictions(train)))
    if train is None:
        return p.decode(rule.cross_fitted(p, seed=0))
    return train.decode(rule.fitted(train).decide(p.aligned(train.names, train.classes)))


# The threshold search samples the rows to keep rows × classes within this size, but never to fewer than 2,000 rows.
_MAX_CELLS = 100_000
# The number of thresholds that are tried for each class.
_N_THRESHOLDS = 32
# With more classes than this, one threshold per class would overfit. Only a single exponent on the class frequencies is
# tuned instead.
_MAX_TUNED_CLASSES = 6


def has_thresholds(objective: Objective) -> bool:
    return objective.reads == "decisions" and objective.tunes_thresholds


def tuned_gains(objective: Objective, outcomes: Outcomes, calibrated: bool) -> np.ndarray | None:
    """Return the class gains (decision thresholds) that suit the objective, or None to leave the decisions unchanged.

    A gain is the reward for a decision, and each row gets the class with the highest expected gain. If the
    probabilities are calibrated and the objective has a formula for its best gains, that formula is used. Otherwise the
    gains are found by a search.
    """
    if not has_thresholds(objective):
        return None
    optimal = objective.gains(outcomes)
    if optimal is not None and calibrated:
        return np.asarray(optimal, dtype=float)
    n_classes = len(outcomes.classes)
    sample = outcomes.take(sample_rows(np.arange(len(outcomes.truth)), max(2000, _MAX_CELLS // n_classes)))
    gains = np.ones(n_classes)
    if n_classes > 2:
        class_counts = np.bincount(sample.truth, sample.weights / sample.weights.mean(), n_classes) + 1
        gains = _best_gains([class_counts**-exponent for exponent in np.linspace(-0.5, 1.5, 17)], objective, sample)
    if n_classes <= _MAX_TUNED_CLASSES:
        tuned_classes = [1] if n_classes == 2 else range(n_classes)
        for code in tuned_classes:
            gains = _best_gains(_candidate_gains(gains, code, sample), objective, sample)
    improves = objective.merit(sample.under(gains)) > objective.merit(sample)
    return gains / gains.sum() if improves else None


def _candidate_gains(gains: np.ndarray, code: int, outcomes: Outcomes) -> list[np.ndarray]:
    """Return copies of `gains` that differ only in the entry for the class with index `code`.

    `gains` holds one multiplier per class, and a row is assigned to the class with the highest probability ×
    multiplier. The copies range from assigning no rows to this class to assigning all rows to it. More copies are
    placed where the decision changes for true rows of this class, so that a rare class is tuned precisely too.
    """
    log_utility = np.log(outcomes.probabilities + 1e-300) + np.log(gains)
    margins = np.clip(log_utility[:, code] - np.delete(log_utility, code, axis=1).max(axis=1), -40, 40)
    levels, level_of_row = np.unique(margins.round(9), return_inverse=True)
    in_class = outcomes.truth == code
    cumulative_weight = np.bincount(level_of_row, in_class / max(1, in_class.sum()) + 1 / len(in_class)).cumsum()
    # Each threshold lies halfway between two margins, so that no row is exactly on a threshold.
    thresholds = np.concatenate([levels[:1] - 1, (levels[:-1] + levels[1:]) / 2, levels[-1:] + 1])
    chosen = np.searchsorted(np.append(0, cumulative_weight), np.linspace(0, cumulative_weight[-1], _N_THRESHOLDS))
    is_tuned_class = np.arange(len(gains)) == code
    return [gains * np.exp(-threshold * is_tuned_class) for threshold in thresholds[chosen]]


def _best_gains(candidates: Sequence[np.ndarray], objective: Objective, outcomes: Outcomes) -> np.ndarray:
    """Return the vector in `candidates` that gives the best value of the objective, after smoothing.

    Each vector holds one multiplier per class. A row is assigned to the class with the highest probability ×
    multiplier. Each candidate's objective value is averaged with those of the previous and next candidates in the list,
    because a single high value is mostly luck.
    """
    scores = np.array([objective.merit(outcomes.under(gains)) for gains in candidates])
    smoothed = np.convolve(np.pad(scores, 1, mode="edge"), [1, 2, 1], "valid")
    best = np.flatnonzero(smoothed == smoothed.max())
    return candidates[best[len(best) // 2]]
