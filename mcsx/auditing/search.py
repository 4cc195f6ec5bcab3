"""Choose a selector and a combiner, and the best single member, from training rows alone."""

from dataclasses import dataclass, replace

import numpy as np

from mcsx.components import Combiner, Selection, Selector
from mcsx.components.registry import build
from mcsx.errors import McsxError, located, warn
from mcsx.fitting.combination import Combination
from mcsx.measures.copies import distinct_members
from mcsx.measures.folds import stratified_folds
from mcsx.measures.losses import Objective, member_losses, row_weights
from mcsx.measures.seeds import derive_seed
from mcsx.predictions import Predictions

INNER_FOLDS = 3
# Selectors choose among this many of the best members, or four for each one kept.
SHORTLIST = 64


def losses_of(combination: Combination, p: Predictions, objective: Objective) -> np.ndarray:
    return combination.combiner.row_losses(combination.selection.apply(p), objective)


def best_single(training: Predictions, objective: Objective) -> Combination:
    """For log-loss, bare labels are given the confidence that they earn, as an ensemble's are."""
    member = int(member_losses(training, objective).argmin())
    rule = "vote" if objective != "log_loss" else "learned_vote" if training.probabilities is None else "sum"
    return Combination.of(Selection([member], [1.0]), build(Combiner, rule), training)


@dataclass
class Search:
    selectors: dict[str, Selector]
    combiners: dict[str, Combiner]
    objective: Objective

    def select(self, selector: Selector, training: Predictions, seed: int) -> Selection:
        distinct = np.array(distinct_members(training))
        best = np.argsort(member_losses(training, self.objective)[distinct], kind="stable")
        shortlist = distinct[best[: max(SHORTLIST, 4 * selector.keep)]]
        selection = selector.choose(training.take_members(shortlist), seed)
        return replace(selection, members=shortlist[list(selection.members)].tolist())

    def scores(self, p: Predictions, seed: int) -> dict[tuple[str, str], float]:
        """The cross-validated loss of each selector with each combiner."""
        pairs = [(selector, combiner) for selector in self.selectors for combiner in self.combiners]
        totals = dict.fromkeys(pairs, 0.0)
        weights = row_weights(self.objective, p.truth)
        for fold, (rows, held_out) in enumerate(stratified_folds(p.truth, INNER_FOLDS, seed, p.groups)):
            training, test = p.take_rows(rows), p.take_rows(held_out)
            known: dict[tuple, float] = {}
            for name, selector in self.selectors.items():
                selection = self.select(selector, training, derive_seed(seed, fold=fold))
                # Selectors often agree, and then the combiners need not be fitted again.
                same = frozenset(zip(selection.members, selection.apply(training).weights, strict=True))
                for title, rule in self.combiners.items():
                    if (same, title) not in known:
                        losses = losses_of(Combination.of(selection, rule, training), test, self.objective)
                        known[same, title] = weights[held_out] @ losses / p.n_rows
                    totals[name, title] += known[same, title]
        return totals

    def best(self, p: Predictions, seed: int) -> tuple[str, str, Combination]:
        """Of equal scores, the first wins: the simpler selectors and combiners come first."""
        pair = next(iter(self.selectors)), next(iter(self.combiners))
        if len(self.selectors) * len(self.combiners) > 1:
            scores = self.scores(p, seed)
            pair = min(scores, key=lambda pair: round(scores[pair], 12))
        return *pair, Combination.of(self.select(self.selectors[pair[0]], p, seed), self.combiners[pair[1]], p)

    def without_faulty(self, p: Predictions) -> "Search":
        """A trial on a few rows, so that a plugin that nobody asked for cannot stop the audit."""
        sample = p.take_rows(np.random.default_rng(0).permutation(p.n_rows)[:300]).first(8)

        def works(component: Selector | Combiner) -> bool:
            try:
                if isinstance(component, Selector):
                    component.choose(sample, 0)
                else:
                    component.fitted(sample).row_losses(sample, self.objective)
            except Exception as error:
                warn(f"The {component.kind} '{component.name}' is left out of the audit: {located(error)}")
                return False
            return True

        selectors = {name: selector for name, selector in self.selectors.items() if works(selector)}
        combiners = {name: rule for name, rule in self.combiners.items() if works(rule)}
        if not selectors or not combiners:
            raise McsxError("No selector or no combiner works on these predictions. Name others.")
        return Search(selectors, combiners, self.objective)
