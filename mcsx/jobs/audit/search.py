"""Choose an ensemble, and the best single member, from training rows alone."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from mcsx.components import Combiner, Objective, Outcomes, Plan, Selection, Selector
from mcsx.components.registry import build
from mcsx.fitting.combination import Combination
from mcsx.fitting.member_scores import member_scores
from mcsx.jobs.audit.candidates import LEADING_COMBINER, LEADING_SELECTOR, Candidates, Method, accepts, blaming
from mcsx.jobs.audit.planning import Planner, shortlisted
from mcsx.jobs.audit.scoring import FoldScorer, Scored, joined
from mcsx.maths.diversity.dependence import distinct_members
from mcsx.maths.pooling.pools import LogLinearPool
from mcsx.maths.stats.folds import Fold, folds_of
from mcsx.maths.stats.reproducibility import derive_seed
from mcsx.predictions import Predictions
from mcsx.predictions.edits import within

K = TypeVar("K", bound=Hashable)
_INNER_FOLDS = 3
# Once this many rows are held out, further inner folds would seldom change the choice.
_ENOUGH_ROWS = 1500
# Selectors choose among this many of the best members, or four for each one kept.
_SHORTLIST = 64
# The best single member is sought among this many of the most informative, and as many of the best as they are.
_FINALISTS = 3


class HeldOut:
    """Scores contenders that have a combination for each fold; those that agree in every fold, only once."""

    def __init__(self, objective: Objective, p: Predictions, folds: list[Fold]) -> None:
        self.p, self.folds = p, folds
        self.rows = np.concatenate([held_out for _, held_out in folds])
        self.judge = FoldScorer(objective, p, self.rows)
        self._known: dict[tuple[int, ...], tuple[list[Combination], Scored]] = {}

    def outcomes(self, combinations: list[Combination]) -> Outcomes:
        parts = []
        for (_, rows), combination in zip(self.folds, combinations, strict=True):
            with blaming(combination.combiner):
                parts.append(combination.outcomes(self.p, rows))
        return joined(parts)

    def scored(self, combinations: list[Combination]) -> Scored:
        key = tuple(map(id, combinations))
        if key not in self._known:
            calibrated = all(combination.combiner.calibrated for combination in combinations)
            self._known[key] = combinations, self.judge.scored(self.outcomes(combinations), calibrated)
        return self._known[key][1]


class Search:
    """All that is learned from one set of training rows, each thing once. `longest` is the highest ceiling."""

    def __init__(
        self, candidates: Candidates, objective: Objective, training: Predictions, seed: int, longest: int | None = None
    ) -> None:
        self.longest = longest
        self.candidates, self.objective, self.training, self.seed = candidates, objective, training, seed
        self._selections: dict[Hashable, Selection] = {}
        self._combinations: dict[Hashable, Combination] = {}

    @cached_property
    def method(self) -> Method:
        ranked, informative = self._ranking
        methods = self.candidates.methods()
        if ranked == informative:
            methods = {method: needed for method, needed in methods.items() if not method.any_member}
        best = self._best(methods, Search.ensemble)
        rule = self.candidates.combiners[best.combiner]
        if "slices" not in rule.needs or self.candidates.settings.combiners:
            return best
        # Its user must supply slices ever after, so they must be what wins, and not the kind of pool.
        unsliced = replace(best, combiner=rule.without_slices or LEADING_COMBINER)
        slices_win = self._best({unsliced: 0.0, best: 1.0}, Search.ensemble) == best
        return best if slices_win else replace(best, combiner=LEADING_COMBINER)

    @cached_property
    def single(self) -> Combination:
        """The best member, given whatever recalibration the ensemble's combiner could give it."""
        rules = {LEADING_COMBINER: 0.0}
        if self._recalibrates(self.candidates.combiners[self.method.combiner]):
            rules[self.method.combiner] = 0.0
        return self._alone(self._best(rules, Search._alone))

    def recommended(self, most: int | None = None) -> Combination:
        """With `most`, under that ceiling in place of the selector's. One member is no ensemble."""
        found = self.ensemble(self.method, most)
        return found if len(found.selection.members) > 1 else self.single

    def ensemble(self, method: Method, most: int | None = None) -> Combination:
        # The leading selector's shorter choices are the starts of its longest, so it runs once.
        selection = self._selection(method, self.longest if most or method.selector == LEADING_SELECTOR else None)
        most = most or self.candidates.selectors[method.selector].keep
        weights = None if selection.weights is None else selection.weights[:most]
        return self._combination(Selection(list(selection.members)[:most], weights), method.combiner)

    def planner(self, costs: np.ndarray, keep: int) -> Planner:
        """For plans by cost, around this search's own choice of members."""
        chosen = list(self.ensemble(self.method).selection.members)
        shortlist = shortlisted(self._pool.lone_gains, costs, chosen, self.single.selection.members[0])
        return Planner(self.training, self.objective, costs, shortlist, chosen, keep)

    def calibrated(self, member: int) -> Combination:
        """One member, read as a plan would read it."""
        return self._combination(Selection([member], [1.0]), "confidence_pool")

    def _best(self, needed: Mapping[K, float], choose: Callable[["Search", K], Combination]) -> K:
        """The first, unless others beat it in the inner folds by the evidence needed; then the best of those."""
        leader, *rest = needed
        if not rest:
            return leader
        held_out, searches = self._inner
        scored = {key: held_out.scored([choose(search, key) for search in searches]) for key in needed}
        passing = [key for key in rest if scored[key].evidence_over(scored[leader]) > needed[key]]
        return max(passing, key=lambda key: scored[key].by_objective.merit, default=leader)

    @cached_property
    def _inner(self) -> tuple[HeldOut, list["Search"]]:
        folds: list[Fold] = []
        # In time order the last fold has the most to learn from.
        for fold in folds_of(self.training, _INNER_FOLDS, self.seed)[::-1]:
            if sum(len(held_out) for _, held_out in folds) < _ENOUGH_ROWS:
                folds.append(fold)
        searches = [
            Search(self.candidates, self.objective, within(self.training, rows), derive_seed(self.seed, fold=place))
            for place, (rows, _) in enumerate(folds)
        ]
        return HeldOut(self.objective, self.training, folds), searches

    @cached_property
    def _pool(self) -> LogLinearPool:
        return LogLinearPool(self.training)

    @cached_property
    def _ranking(self) -> tuple[list[int], list[int]]:
        """The distinct members by what each tells alone; and those of them that do more than guess, one at least."""
        pool = self._pool
        distinct, informative = distinct_members(self.training), pool.informative()
        ranked = sorted(distinct, key=lambda member: -pool.lone_gains[member])
        return ranked, [member for member in ranked if informative[member]] or ranked[:1]

    def _selection(self, method: Method, keep: int | None) -> Selection:
        selector = self.candidates.selectors[method.selector]
        selector = selector if keep is None else build(Selector, selector, keep=keep)
        ranked, informative = self._ranking
        offered = sorted((ranked if method.any_member else informative)[: max(_SHORTLIST, 4 * selector.keep)])
        key = (method.selector, selector.keep, tuple(offered))
        if key not in self._selections:
            with blaming(selector):
                selection = selector.choose(Selection(offered).apply(self.training), self.seed)
            self._selections[key] = replace(selection, members=[offered[place] for place in selection.members])
        return self._selections[key]

    def _combination(self, selection: Selection, combiner: str) -> Combination:
        weights = np.ones(len(selection.members)) if selection.weights is None else selection.weights
        key = (frozenset(zip(selection.members, weights, strict=True)), combiner)
        if key not in self._combinations:
            rule = self.candidates.combiners.get(combiner) or build(Combiner, combiner)
            with blaming(rule):
                self._combinations[key] = Combination.of(selection, rule, self.training, self.objective)
        return self._combinations[key]

    def _alone(self, combiner: str) -> Combination:
        return self._combination(Selection([self._best_member], [1.0]), combiner)

    @cached_property
    def _best_member(self) -> int:
        ranked = self._ranking[0]
        finalists = ranked[:_FINALISTS]
        if self.training.probabilities is not None or self.objective.reads == "decisions":
            merits = self._merits(self.training, tuned=False)
            finalists = list(dict.fromkeys(finalists + sorted(ranked, key=lambda member: -merits[member])[:_FINALISTS]))
        return finalists[int(self._merits(self.training.take_members(finalists), tuned=True).argmax())]

    def _merits(self, p: Predictions, tuned: bool) -> np.ndarray:
        return np.nan_to_num(self.objective.sign * member_scores(p, self.objective, tuned), nan=-np.inf)

    def _recalibrates(self, rule: Combiner) -> bool:
        return accepts(rule, replace(Plan.of(self.training), n_members=1)) and rule.trained
