"""What the rows that members were fitted without say about new ones."""

from dataclasses import dataclass, replace

import numpy as np

from mcsx.builtin.metrics.performance import decisions_by_round
from mcsx.components import Curve, Evaluation, Metric
from mcsx.components.metric import Measurements
from mcsx.components.options import option
from mcsx.errors import McsxError, warn
from mcsx.measures.pac_bayes import vote_bounds
from mcsx.predictions import ABSTAIN
from mcsx.predictions.edits import overruled


class _OutOfBag(Metric):
    """Other generators get a note, not an error, so that one sweep can hold both."""

    unit, direction = "share of rows", "lower"
    splits = ("train",)
    sets = ("vote_bounds",)

    def measure(self, case: Evaluation) -> Measurements:
        try:
            case.predictions.out_of_bag()
        except McsxError as error:
            warn(f"The out-of-bag error and the bounds are not measured. {error}")
            return {}
        return self._measure(case)

    def _measure(self, case: Evaluation) -> Measurements:
        raise NotImplementedError


@dataclass
class OutOfBagError(_OutOfBag):
    """The error on training rows when each is decided by the members that were fitted without it."""

    name = "out_of_bag"
    by_round = False

    def _measure(self, case: Evaluation) -> Measurements:
        p = case.predictions
        rounds, decisions = decisions_by_round(replace(case, predictions=overruled(p, ~p.out_of_bag(), ABSTAIN)))
        has_judges = np.logical_or.accumulate(p.out_of_bag(), axis=1).T[slice(None) if rounds is None else rounds - 1]
        errors = ((decisions != p.truth) & has_judges).sum(axis=1) / has_judges.sum(axis=1)
        return {"oob/error": Curve(errors, rounds)}


@dataclass
class VoteBounds(_OutOfBag):
    """The first-order and tandem PAC-Bayes bounds on the vote's error, from out-of-bag rows (Masegosa et al. 2020)."""

    name = "vote_bounds"
    delta: float = option(0.05, "The chance that a bound fails.", above=0, below=1)

    def _measure(self, case: Evaluation) -> Measurements:
        weights = case.combiner.vote_weights(case.predictions)
        if weights is None:
            warn(f"The bounds are on the vote of these members; they promise nothing for {case.rule.title()}.")
        found = vote_bounds(case.predictions, weights, delta=self.delta)
        return {"bound/first_order": found.first_order, "bound/tandem": found.tandem}
