"""Select, then combine: the one way in which runs, audits and the estimator turn many answers into one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcsx.components import Combiner, Objective, Outcomes, Plan, Selection, Selector
from mcsx.components.objective import best_decisions
from mcsx.components.registry import Spec, build
from mcsx.errors import warn
from mcsx.fitting.thresholds import has_thresholds, tuned_gains
from mcsx.predictions import ABSTAIN, Predictions, checked
from mcsx.predictions.edits import part


def check_combination(selector: Selector | None, rule: Combiner, plan: Plan) -> Plan:
    """Refuse what cannot work on such members. Returns the plan of those that are kept."""
    if selector:
        selector.check(plan)
        # Members that were chosen on these rows are no longer judged fairly by any of them.
        plan = replace(plan, n_members=min(plan.n_members, selector.keep), out_of_bag=False)
    rule.check(plan)
    if plan.stages and (selector or not rule.suits_stages):
        instead = "a selection of them" if selector else f"the combiner '{rule.name}'"
        warn(
            "These members are a boosted model's stages: each corrects those before it, and only the product of all "
            f"is the model, so {instead} says little about it. Use combiner=product, or in a sweep combiner=usual."
        )
    return plan


@dataclass(frozen=True)
class Combination:
    """The members chosen, a combiner that is fitted to them, and any thresholds, as `Objective.gains`."""

    selection: Selection
    combiner: Combiner
    gains: np.ndarray | None = None

    @classmethod
    def learn(cls, held_out: Predictions, selector: Selector | None, rule: Combiner, seed: int) -> "Combination":
        """Without a selector, all members are kept."""
        selection = selector.choose(held_out, seed) if selector else Selection(range(held_out.n_members))
        return cls.of(selection, rule, held_out)

    @classmethod
    def of(
        cls, selection: Selection, rule: Combiner, held_out: Predictions, objective: Objective | None = None
    ) -> "Combination":
        """With an objective, thresholds are tuned for it."""
        plain = cls(selection, rule.fitted(selection.apply(held_out)))
        if objective is None or not has_thresholds(objective):
            return plain
        outcomes = plain.outcomes(held_out, np.arange(held_out.n_rows))
        return replace(plain, gains=tuned_gains(objective, outcomes, rule.calibrated))

    def decide(self, p: Predictions) -> np.ndarray:
        chosen = self.selection.apply(p)
        if self.gains is None:
            return self.combiner.decide(chosen)
        return np.where(chosen.unanswered, ABSTAIN, best_decisions(self.combiner.probabilities(chosen), self.gains))

    def outcomes(self, p: Predictions, rows: np.ndarray) -> Outcomes:
        """What is decided about some of the rows."""
        chosen = part(p, rows, self.selection.members)
        chosen = replace(self.selection, members=range(chosen.n_members)).apply(chosen)
        decisions = None if self.combiner.calibrated else self.combiner.decide(chosen)
        return Outcomes.of(chosen, self.combiner.probabilities(chosen), decisions).under(self.gains)


def combine(p: Predictions, combiner: Spec = "vote", *, train: Predictions | None = None, **options: Any) -> np.ndarray:
    """The combiner's label for each row.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    combiner : str, dict or Combiner, default "vote"
        A registered name, a dict of "name" and options, or an instance.
    train : Predictions, optional
        What a trained combiner learns from. Without it, each row is decided by one that learned from the other
        folds.
    **options
        The combiner's.

    Returns
    -------
    ndarray of shape (rows,)
        Labels as the user spelt them; None where every member abstains.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels([["cat", "dog", "dog"], ["cat", "cat", None]], ["dog", "cat"])
    >>> mcsx.combine(p).tolist()
    ['dog', 'cat']
    """
    rule = build(Combiner, combiner, **options)
    check_combination(None, rule, Plan.of(checked(p) if train is None else checked(train)))
    if train is None:
        return checked(p).decode(rule.cross_fitted(p, seed=0))
    return train.decode(rule.fitted(checked(train)).decide(checked(p).aligned(train.names, train.classes)))
