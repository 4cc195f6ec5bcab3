"""Select members, combine their answers and tune the decision thresholds, for runs, audits and the estimator."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcsx.components import Combiner, Objective, Outcomes, Plan, Selection, Selector
from mcsx.components.objective import best_decisions
from mcsx.components.registry import Spec, build
from mcsx.errors import McsxError, warn
from mcsx.fitting.thresholds import has_thresholds, tuned_gains
from mcsx.predictions import ABSTAIN, Predictions, check_predictions
from mcsx.predictions.edits import take_block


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
    check_predictions(p, allow_open=True)
    if train is not None and check_predictions(train, allow_open=True).open != p.open:
        raise McsxError("Only one of p and train holds open answers. Build both in the same way.")
    check_combination(None, rule, Plan.of(p if train is None else train))
    if train is None:
        return p.decode(rule.cross_fitted(p, seed=0))
    aligned = p.aligned(train.names, train.classes)
    return aligned.decode(rule.fitted(train).decide(aligned))
