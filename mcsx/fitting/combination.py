"""Select members, combine their answers and tune the decision thresholds, for runs, audits and the estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcsx.components import Combiner, Objective, Outcomes, Plan, Selection, Selector
from mcsx.components.objective import best_decisions
from mcsx.components.registry import Spec, build
from mcsx.errors import warn
from mcsx.predictions import ABSTAIN, Predictions, checked
from mcsx.predictions.edits import at_most, part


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


_MOST_CELLS = 100_000
_STEPS = 32
# With more classes than this, a threshold for each would fit noise; one exponent on their shares serves all.
_MOST_TUNED_CLASSES = 6


def has_thresholds(objective: Objective) -> bool:
    return objective.reads == "decisions" and objective.tunes_thresholds


def tuned_gains(objective: Objective, outcomes: Outcomes, calibrated: bool) -> np.ndarray | None:
    """From theory for calibrated probabilities, and else by a search. None leaves the decisions as they are."""
    if not has_thresholds(objective):
        return None
    theory = objective.gains(outcomes)
    if theory is not None and calibrated:
        return np.asarray(theory, dtype=float)
    n_classes = len(outcomes.classes)
    sample = outcomes.take(at_most(np.arange(len(outcomes.truth)), max(2000, _MOST_CELLS // n_classes)))
    gains = np.ones(n_classes)
    if n_classes > 2:
        shares = np.bincount(sample.truth, sample.weights / sample.weights.mean(), n_classes) + 1
        gains = _best_of([shares**-exponent for exponent in np.linspace(-0.5, 1.5, 17)], objective, sample)
    if n_classes <= _MOST_TUNED_CLASSES:
        for code in [1] if n_classes == 2 else range(n_classes):
            gains = _best_of(_varied(gains, code, sample), objective, sample)
    improves = objective.merit(sample.under(gains)) > objective.merit(sample)
    return gains / gains.sum() if improves else None


def _varied(gains: np.ndarray, code: int, outcomes: Outcomes) -> list[np.ndarray]:
    """The gains, with that of one class at steps that are fine where its own rows lie."""
    worth = np.log(outcomes.probabilities + 1e-300) + np.log(gains)
    leads = np.clip(worth[:, code] - np.delete(worth, code, axis=1).max(axis=1), -40, 40)
    levels, level = np.unique(leads.round(9), return_inverse=True)
    own = outcomes.truth == code
    mass = np.bincount(level, own / max(1, own.sum()) + 1 / len(own)).cumsum()
    # Between two levels, so that no row sits on a threshold.
    cuts = np.concatenate([levels[:1] - 1, (levels[:-1] + levels[1:]) / 2, levels[-1:] + 1])
    places = np.searchsorted(np.append(0, mass), np.linspace(0, mass[-1], _STEPS))
    return [gains * np.exp(-cut * (np.arange(len(gains)) == code)) for cut in cuts[places]]


def _best_of(candidates: Sequence[np.ndarray], objective: Objective, outcomes: Outcomes) -> np.ndarray:
    """Each is judged with its neighbours, since the highest single point of a rough curve is mostly luck."""
    merits = np.array([objective.merit(outcomes.under(gains)) for gains in candidates])
    smoothed = np.convolve(np.pad(merits, 1, mode="edge"), [1, 2, 1], "valid")
    best = np.flatnonzero(smoothed == smoothed.max())
    return candidates[best[len(best) // 2]]
