"""The search for the best ensemble and the best single member, using training rows only."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from mcsx.components import Combiner, Objective, Outcomes, Plan, Selection, Selector
from mcsx.components.registry import build
from mcsx.fitting.combination import Combination
from mcsx.fitting.member_scores import member_scores
from mcsx.jobs.audit.candidates import DEFAULT_COMBINER, DEFAULT_SELECTOR, Candidates, Method, accepts, naming_failures
from mcsx.jobs.audit.planning import Planner, shortlist_members
from mcsx.jobs.audit.scoring import Evaluation, FoldScorer, concatenate_outcomes
from mcsx.maths.diversity.dependence import distinct_members
from mcsx.maths.pooling.cascades import mean_cost
from mcsx.maths.pooling.pools import LogLinearPool
from mcsx.maths.stats.folds import Fold, folds_of
from mcsx.maths.stats.reproducibility import derive_seed
from mcsx.predictions import Predictions
from mcsx.predictions.edits import take_rows_capped

K = TypeVar("K", bound=Hashable)
_INNER_FOLDS = 3
# Once the inner folds hold out this many rows, the remaining folds are skipped: they would seldom change the choice.
_ENOUGH_HELD_OUT_ROWS = 1500
# A selector chooses among this many of the best members, or among four times the number to keep if that is more.
_SHORTLIST_SIZE = 64
# The finalists for best single member are the top few by information and the top few by untuned score: this many each.
_N_FINALISTS = 3


class CrossValidator:
    """A scorer of predictors (ensembles or single members) on the held-out rows of some folds.

    A predictor is given as a list with one `Combination` (chosen members and their fitted combiner) per fold. Results
    are cached, so two predictors that use the same combination in every fold are scored only once.
    """

    def __init__(self, objective: Objective, p: Predictions, folds: list[Fold]) -> None:
        self.p, self.folds = p, folds
        self.rows = np.concatenate([held_out for _, held_out in folds])
        self.scorer = FoldScorer(objective, p, self.rows)
        # The keys are object ids, so each entry holds on to its combinations to stop those ids from being reused.
        self._cache: dict[tuple[int, ...], tuple[list[Combination], Evaluation]] = {}

    def outcomes(self, combinations: list[Combination]) -> Outcomes:
        """Predict each fold's held-out rows with the ensemble fitted for that fold, and join the results."""
        by_fold = []
        for (_, rows), combination in zip(self.folds, combinations, strict=True):
            with naming_failures(combination.combiner):
                by_fold.append(combination.outcomes(self.p, rows))
        return concatenate_outcomes(by_fold)

    def evaluate(self, combinations: list[Combination]) -> Evaluation:
        """Score `combinations`, which holds one fitted ensemble per fold, on all the held-out rows."""
        key = tuple(map(id, combinations))
        if key not in self._cache:
            # With open answers, different members have different outcomes, so their log-losses cannot be compared.
            calibrated = not self.p.open and all(combination.combiner.calibrated for combination in combinations)
            self._cache[key] = combinations, self.scorer.evaluate(self.outcomes(combinations), calibrated)
        return self._cache[key][1]


class Search:
    """A search for the best ensemble and for the best single member, on one set of training rows.

    It caches the members that it selects and the combiners that it fits. `max_size` is the largest ensemble size that
    the caller will ask for.
    """

    def __init__(
        self,
        candidates: Candidates,
        objective: Objective,
        training: Predictions,
        seed: int,
        max_size: int | None = None,
    ) -> None:
        self.candidates = candidates
        self.objective = objective
        self.training = training
        self.seed = seed
        self.max_size = max_size
        self._selections: dict[Hashable, Selection] = {}
        self._combinations: dict[Hashable, Combination] = {}

    @cached_property
    def method(self) -> Method:
        """The pair of a selector and a combiner that is chosen by cross-validation within the training rows."""
        ranked, informative = self._ranking
        required_z = self.candidates.required_z_scores()
        if ranked == informative:
            required_z = {method: z for method, z in required_z.items() if not method.allows_chance_level}
        best = self._choose(required_z, Search.ensemble)
        combiner = self.candidates.combiners[best.combiner]
        if "slices" not in combiner.needs or self.candidates.settings.combiners:
            return best
        # A combiner with weights per slice obliges the user to supply slices with all new rows. Accept it only if the
        # gain comes from the slices, that is, if it beats the same kind of combiner without them.
        unsliced = replace(best, combiner=combiner.without_slices or DEFAULT_COMBINER)
        slices_win = self._choose({unsliced: 0.0, best: 1.0}, Search.ensemble) == best
        return best if slices_win else replace(best, combiner=DEFAULT_COMBINER)

    @cached_property
    def best_single(self) -> Combination:
        """The best single member, with its probabilities calibrated.

        Two combiners may be tried as the calibrator: the default one, and the one chosen for the ensemble. The better
        is used, so that the ensemble cannot beat the single member only by having a better calibrator.
        """
        required_z = {DEFAULT_COMBINER: 0.0}
        if self._can_recalibrate_one_member(self.candidates.combiners[self.method.combiner]):
            required_z[self.method.combiner] = 0.0
        return self._fit_best_member(self._choose(required_z, Search._fit_best_member))

    def recommend(self, size: int | None = None) -> Combination:
        """Return the best ensemble by inner cross-validation, or the best single member if that ensemble has size 1.

        `size`, if given, replaces the selector's maximum ensemble size.
        """
        ensemble = self.ensemble(self.method, size)
        return ensemble if len(ensemble.selection.members) > 1 else self.best_single

    def ensemble(self, method: Method, size: int | None = None) -> Combination:
        """Select members with the method's selector, and fit the method's combiner to them.

        `size` is the maximum number of members. The default is the selector's option `keep`.
        """
        selection = self.full_selection(method, size)
        size = size or self.candidates.selectors[method.selector].keep
        weights = None if selection.weights is None else selection.weights[:size]
        return self._fit_combiner(Selection(list(selection.members)[:size], weights), method.combiner)

    def full_selection(self, method: Method, size: int | None = None) -> Selection:
        """Return the selection whose first members make up `ensemble(method, size)`."""
        # The default selector adds members one at a time, so a smaller selection is a prefix of the largest one.
        # Running it once at the largest size therefore serves every size.
        use_max_size = size or method.selector == DEFAULT_SELECTOR
        return self._select(method, self.max_size if use_max_size else None)

    def eligible(self, method: Method) -> list[int]:
        """Return the members from which the method's shortlist is taken, best first."""
        ranked, informative = self._ranking
        return ranked if method.allows_chance_level else informative

    def shortlist(self, method: Method, keep: int) -> list[int]:
        """Return the members that a selector of `keep` members may choose from."""
        return sorted(self.eligible(method)[: max(_SHORTLIST_SIZE, 4 * keep)])

    def build_planner(self, costs: np.ndarray, keep: int) -> Planner:
        """Build the `Planner` that searches for cheap cascades, given `costs` as training rows × members.

        A cascade calls members one at a time and stops once it is confident. The planner starts from the members that
        are selected when costs are ignored.
        """
        chosen = list(self.ensemble(self.method).selection.members)
        prices = mean_cost(costs, self.training.relative_weights)
        shortlist = shortlist_members(self._pool.lone_gains, prices, chosen, self.best_single.selection.members[0])
        max_error = self.candidates.settings.max_error
        return Planner(self.training, self.objective, costs, shortlist, chosen, keep, max_error)

    def calibrate_member(self, member: int) -> Combination:
        """Fit the combiner `confidence_pool` to one member, which turns its answers into calibrated probabilities."""
        return self._fit_combiner(Selection([member], [1.0]), "confidence_pool")

    def _choose(self, required_z: Mapping[K, float], fit: Callable[["Search", K], Combination]) -> K:
        """Choose one of several alternatives, such as combiners, by cross-validation within the training rows.

        `required_z` maps each alternative to the number of standard errors by which it must beat the default, which is
        the first alternative. Of those that do so, the one with the best score is chosen. If none does, the default is
        chosen. `fit(search, alternative)` fits an alternative on one fold's training rows.
        """
        default, *challengers = required_z
        if not challengers:
            return default
        validator, searches = self._inner_cv
        results = {key: validator.evaluate([fit(search, key) for search in searches]) for key in required_z}
        qualified = [key for key in challengers if results[key].z_score_over(results[default]) > required_z[key]]
        return max(qualified, key=lambda key: results[key].by_objective.value, default=default)

    @cached_property
    def _inner_cv(self) -> tuple[CrossValidator, list["Search"]]:
        """A `CrossValidator` that splits the training rows into folds, and a new `Search` for each fold.

        Each new search sees only the rows that its fold does not hold out.
        """
        folds: list[Fold] = []
        # Start from the last fold, because with time-ordered rows it has the most training data.
        for fold in folds_of(self.training, _INNER_FOLDS, self.seed)[::-1]:
            if sum(len(held_out) for _, held_out in folds) < _ENOUGH_HELD_OUT_ROWS:
                folds.append(fold)
        searches = [
            Search(
                self.candidates,
                self.objective,
                take_rows_capped(self.training, rows),
                derive_seed(self.seed, fold=index),
            )
            for index, (rows, _) in enumerate(folds)
        ]
        return CrossValidator(self.objective, self.training, folds), searches

    @cached_property
    def _pool(self) -> LogLinearPool:
        return LogLinearPool(self.training)

    @cached_property
    def _ranking(self) -> tuple[list[int], list[int]]:
        """Two rankings of the members, by how much each member alone lowers the log-loss, best first.

        The first ranks all members. The second ranks only those that beat chance, or holds just the best member if none
        does. Both leave out any member that is a copy of another.
        """
        pool = self._pool
        ranked = sorted(distinct_members(self.training), key=lambda member: -pool.lone_gains[member])
        beats_chance = pool.informative()
        informative = [member for member in ranked if beats_chance[member]]
        return ranked, informative or ranked[:1]

    def _select(self, method: Method, keep: int | None) -> Selection:
        """Run the method's selector on a shortlist of the best members. `keep` overrides how many it may pick."""
        selector = self.candidates.selectors[method.selector]
        if keep is not None:
            selector = build(Selector, selector, keep=keep)
        shortlist = self.shortlist(method, selector.keep)
        key = (method.selector, selector.keep, tuple(shortlist))
        if key not in self._selections:
            with naming_failures(selector):
                selection = selector.choose(Selection(shortlist).apply(self.training), self.seed)
            self._selections[key] = replace(selection, members=[shortlist[index] for index in selection.members])
        return self._selections[key]

    def _fit_combiner(self, selection: Selection, title: str) -> Combination:
        """Fit the combiner named `title` to the selected members, and tune its decision thresholds."""
        weights = np.ones(len(selection.members)) if selection.weights is None else selection.weights
        key = (frozenset(zip(selection.members, weights, strict=True)), title)
        if key not in self._combinations:
            combiner = self.candidates.combiners.get(title) or build(Combiner, title)
            with naming_failures(combiner):
                self._combinations[key] = Combination.of(selection, combiner, self.training, self.objective)
        return self._combinations[key]

    def _fit_best_member(self, combiner: str) -> Combination:
        """Calibrate the best member's probabilities, by fitting the named combiner to that member alone."""
        return self._fit_combiner(Selection([self._best_member], [1.0]), combiner)

    @cached_property
    def _best_member(self) -> int:
        """The index of the member that scores best once it is calibrated and its decision thresholds are tuned.

        To save time, only the few members that look best before tuning are tuned and compared.
        """
        ranked = self._ranking[0]
        finalists = ranked[:_N_FINALISTS]
        if self.training.probabilities is not None or self.objective.reads == "decisions":
            untuned_scores = self._signed_scores(self.training, tuned=False)
            best_untuned = sorted(ranked, key=lambda member: -untuned_scores[member])[:_N_FINALISTS]
            finalists = list(dict.fromkeys(finalists + best_untuned))
        tuned_scores = self._signed_scores(self.training.take_members(finalists), tuned=True)
        return finalists[int(tuned_scores.argmax())]

    def _signed_scores(self, p: Predictions, tuned: bool) -> np.ndarray:
        """Return each member's score, signed so that higher is better. An undefined score ranks last."""
        return np.nan_to_num(self.objective.sign * member_scores(p, self.objective, tuned), nan=-np.inf)

    def _can_recalibrate_one_member(self, combiner: Combiner) -> bool:
        return accepts(combiner, replace(Plan.of(self.training), n_members=1)) and combiner.trained
