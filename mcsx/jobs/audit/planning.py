"""The search for a cost-aware plan: which members to call, in what order, and when to stop.

A plan is a single member, a fixed subset of members that is called on every row, or a cascade that stops once it is
confident enough. This module sees training rows only. `pricing.py` measures the chosen plans on held-out rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations

import numpy as np

from mcsx.components import Combiner, Objective, Outcomes, Selection
from mcsx.components.objective import best_decisions
from mcsx.components.registry import build
from mcsx.fitting.combination import Combination
from mcsx.fitting.thresholds import tuned_gains
from mcsx.jobs.audit.scoring import FoldScorer
from mcsx.maths.pooling.answer_pool import AnswerPool
from mcsx.maths.pooling.cascades import NEVER, Step, efficient, efficient_stops, mean_cost
from mcsx.maths.pooling.pools import PoolFit
from mcsx.maths.stats.losses import log_losses
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.edits import take_block

# The members to call, in order, as indices into `Planner.members`.
Order = tuple[int, ...]
_BEST_MEMBER_ALONE: Order = (0,)
# Cascades are built from at most this many members, and one cascade calls at most `_MAX_STEPS` of them.
_SHORTLIST_SIZE = 7
_MAX_STEPS = 5
# Pairs that check each other's open answers are formed from at most this many members.
_MAX_PAIRED = 20
# The beam search tries about this many orders of members for each length of cascade.
_ORDERS_PER_LENGTH = 42
# An objective that is not a mean over rows, such as AUC, is computed for only about this many of the best plans.
_MAX_RESCORED = 60
# On a new sample of the same size, a plan's mean cost may exceed this multiple of the budget only one time in forty.
_MAX_BUDGET_RATIO = 1.05
# A guaranteed rule's error is about this share of its limit, because the rest allows for sampling error.
_USABLE_ERROR = 0.75


@dataclass(frozen=True)
class Route:
    """A candidate plan (a cascade or a fixed ensemble), with its results on the training rows.

    The members are called in `order`. A row stops after step i if its top-class probability reaches `thresholds[i]`.
    `utility` is the plan's score, signed so that higher is better. `cost` and `cost_std` are the mean and the standard
    deviation of the cost per row.
    """

    order: Order
    thresholds: tuple[float, ...]
    utility: float
    cost: float
    cost_std: float = 0.0

    @property
    def is_fixed(self) -> bool:
        """Whether the cascade calls all its members on every row, however confident it is."""
        return all(threshold == NEVER for threshold in self.thresholds)


def shortlist_members(scores: np.ndarray, costs: np.ndarray, chosen: Sequence[int], best: int) -> list[int]:
    """Pick the few members that a cascade (which calls members in turn until it is confident) may use.

    The `best` member comes first. Next come members that score better than every cheaper member, picked evenly from the
    cheapest to the most costly. The `chosen` members (those kept if costs are ignored), and then other good members,
    fill any remaining places.
    """
    good_value = efficient(costs, scores).tolist()
    spaced = np.linspace(0, len(good_value) - 1, min(len(good_value), _SHORTLIST_SIZE - 2)).round().astype(int)
    by_score = np.argsort(-scores, kind="stable").tolist()
    by_priority = [best, *(good_value[index] for index in spaced), *chosen, *good_value, *by_score]
    return list(dict.fromkeys(by_priority))[:_SHORTLIST_SIZE]


def agreeing_orders(p: Predictions, costs: np.ndarray, best: int) -> list[list[int]]:
    """Find good orders of the form "ask two members, and the `best` one if they disagree", and good single members.

    An open answer alone says little about whether it is right, so a cascade needs a second opinion. The best one often
    comes from a member that is only nearly as good as another of the same price, which a shortlist would leave out.
    `costs` has shape rows × members.
    """
    weights, correct = p.relative_weights / p.n_rows, p.correct
    prices, accuracies = weights @ costs, weights @ correct
    n_better_value = ((prices[:, None] <= prices) & (accuracies[:, None] > accuracies)).sum(axis=0)
    paired = [member for member in np.argsort(n_better_value, kind="stable").tolist() if member != best][:_MAX_PAIRED]
    results: dict[Order, tuple[float, float]] = {(m,): (prices[m], accuracies[m]) for m in range(p.n_members)}
    for first, second in combinations(sorted(paired, key=lambda member: prices[member]), 2):
        agree = (p.codes[:, first] == p.codes[:, second]) & (p.codes[:, first] != ABSTAIN)
        cost = prices[first] + prices[second] + weights @ (costs[:, best] * ~agree)
        results[first, second, best] = cost, weights @ np.where(agree, correct[:, first], correct[:, best])
    orders = list(results)
    return [list(orders[index]) for index in efficient(*np.array(list(results.values())).T)]


class Planner:
    """The search for cheap and accurate cascades or fixed ensembles, on one set of training rows.

    `shortlist` holds the members that cascades may use, with the best single member first. `chosen` holds the members
    that the audit would keep if they were free. With open answers, the members of `agreeing_orders` are tried too.
    `self.members` joins these lists, and all other member indices in this class are positions in `self.members`.
    `costs` has shape rows × members. With `max_error`, a person is the last step of every plan.
    """

    def __init__(
        self,
        training: Predictions,
        objective: Objective,
        costs: np.ndarray,
        shortlist: Sequence[int],
        chosen: Sequence[int],
        keep: int,
        max_error: float | None = None,
    ) -> None:
        agreeing = agreeing_orders(training, costs, shortlist[0]) if training.open else []
        self.members = list(dict.fromkeys(chain(shortlist, chosen, *agreeing)))
        self._agreeing_orders = [tuple(map(self.members.index, order))[:keep] for order in agreeing]
        self.shortlist = range(len(shortlist))
        self.chosen = tuple(map(self.members.index, chosen))
        self.objective = objective
        self.keep = keep
        self.pool = AnswerPool(training.take_members(self.members))
        self._training = training
        self._fits: dict[frozenset[int], PoolFit] = {}
        self._steps: dict[frozenset[int], tuple[np.ndarray, np.ndarray]] = {}
        self._combinations: dict[Route, Combination] = {}

        self._rows, probabilities = self.pool.fitted_probabilities(self._fit_pool(range(len(self.members))))
        self.p = take_block(training, self._rows, self.members)
        self.costs = costs[np.ix_(self._rows, np.array(self.members))]
        self._row_weights = self.p.relative_weights / self.p.n_rows
        self.gains = tuned_gains(objective, Outcomes.of(self.p, probabilities), calibrated=True)
        self.class_weights = (
            np.ones(1 if self.p.open else self.p.n_classes) if self.gains is None else _class_weights(self.gains)
        )
        self.max_error = max_error
        # A cascade that stopped at a lower certainty would defer the row, although a later member might settle it.
        self._lowest_stop = self._automated(probabilities).min(initial=1 - max_error) if max_error else 0.0

    def _automated(self, probabilities: np.ndarray) -> np.ndarray:
        """Estimate which rows a guarantee would accept, and return their certainties. Without one, return none.

        The estimate trusts the probabilities, which are less noisy than the few errors among the most certain rows.
        """
        if self.max_error is None:
            return np.zeros(0)
        certainty = np.sort(self.p.eligible(probabilities, 0).max(axis=1))[::-1]
        expected_error = np.cumsum(1 - certainty) / np.arange(1, len(certainty) + 1)
        return certainty[expected_error <= _USABLE_ERROR * self.max_error]

    def _fit_pool(self, members: Sequence[int]) -> PoolFit:
        """Fit the model that turns these members' answers into calibrated probabilities, and cache it."""
        key = frozenset(members)
        if key not in self._fits:
            warm_start = self._fits.get(frozenset(members[:-1]))
            self._fits[key] = self.pool.fit(sorted(key), warm_start)
        return self._fits[key]

    def _subset_outcomes(self, members: Sequence[int]) -> Outcomes:
        """Predict the training rows from the answers of these members only."""
        probabilities = self.pool.fitted_probabilities(self._fit_pool(members))[1]
        eligible = self.p.eligible(probabilities, 0)
        decisions = eligible.argmax(axis=1) if self.gains is None else best_decisions(eligible, self.gains)
        is_answered = (self.p.codes[:, list(members)] != ABSTAIN).any(axis=1)
        return Outcomes.of(self.p, probabilities, np.where(is_answered, decisions, ABSTAIN))

    def _row_utilities(self, outcomes: Outcomes) -> np.ndarray:
        """Return how good each row's prediction is by the user's objective, signed so that higher is better.

        AUC and F1 cannot be computed for one row. For such objectives, use log-loss if the objective is computed from
        probabilities, and class-weighted accuracy otherwise.
        """
        scores = self.objective.row_scores(outcomes)
        if scores is not None:
            return self.objective.sign * np.asarray(scores, dtype=float)
        if self.objective.reads == "probabilities":
            return -log_losses(outcomes.probabilities, outcomes.truth)
        return self.class_weights[outcomes.truth] * (outcomes.decisions == outcomes.truth)

    def _step(self, members: Order) -> Step:
        """Describe a cascade after it has called `members` in order.

        The result holds each row's cost of the last member, and the confidence and score of its combined prediction.
        """
        key = frozenset(members)
        if key not in self._steps:
            outcomes = self._subset_outcomes(members)
            weighted = outcomes.probabilities * self.class_weights
            certainty = self.p.eligible(weighted, 0).max(axis=1) / weighted.sum(axis=1)
            self._steps[key] = certainty, self._row_utilities(outcomes)
        certainty, utilities = self._steps[key]
        # A certainty of -1 is below every threshold, so a row never stops at a member that abstained on it.
        last_abstains = self.p.codes[:, members[-1]] == ABSTAIN
        return Step(self.costs[:, members[-1]], np.where(last_abstains, -1, certainty), utilities)

    def _fixed_route(self, members: Order) -> Route:
        """Return a cascade that calls all these members on every row."""
        utility = float(self._row_weights @ self._step(members).worth)
        spent = self.costs[:, list(members)].sum(axis=1)
        cost = float(mean_cost(spent, self._row_weights))
        cost_std = float(np.sqrt(self._row_weights @ (spent - cost) ** 2))
        return Route(members, (NEVER,) * (len(members) - 1), utility, cost, cost_std)

    def _cascades(self, order: Order) -> list[Route]:
        """Try a grid of stopping thresholds for one order of members, and return the Pareto-optimal cascades."""
        steps = [self._step(order[:length]) for length in range(1, len(order) + 1)]
        stops = efficient_stops(steps, self._row_weights, self._lowest_stop)
        columns = (stops.thresholds.tolist(), stops.worth.tolist(), stops.cost.tolist(), stops.spread.tolist())
        return [
            Route(order, tuple(thresholds), utility, cost, cost_std)
            for thresholds, utility, cost, cost_std in zip(*columns, strict=True)
        ]

    def _has_unreachable_step(self, route: Route) -> bool:
        """Return whether the cascade has a step that no training row can reach because of a zero threshold.

        With a threshold of 0, a row goes on to the next member only if the current member abstains. The next step is
        therefore unreachable if the current member answered every training row.
        """
        stops = zip(route.order, route.thresholds, strict=False)
        return any(threshold == 0 and self.p.codes[:, member].min() != ABSTAIN for member, threshold in stops)

    @cached_property
    def routes(self) -> list[Route]:
        """All candidate cascades, from a beam search that extends the best sequences of members by one at a time."""
        routes: list[Route] = []
        orders: list[Order] = [(member,) for member in self.shortlist]
        for _ in range(min(self.keep, _MAX_STEPS, len(self.shortlist))):
            cascades_by_order = {order: self._cascades(order) for order in orders}
            for cascades in cascades_by_order.values():
                routes += [route for route in cascades if not self._has_unreachable_step(route)]
            routes += [self._fixed_route(order) for order in orders]
            beam = _rank_orders(cascades_by_order)[: _ORDERS_PER_LENGTH // len(self.shortlist)]
            orders = [(*order, member) for order in beam for member in self.shortlist if member not in order]
        for order in self._agreeing_orders:
            routes += [route for route in self._cascades(order) if not self._has_unreachable_step(route)]
        # The ensembles that the audit would choose if calls were free are candidates too.
        sizes = range(1, min(self.keep, len(self.chosen)) + 1)
        return routes + [self._fixed_route(self.chosen[:size]) for size in sizes]

    @cached_property
    def _frontier(self) -> list[Route]:
        """The plans (cascades or fixed ensembles) that are Pareto-optimal in cost and score, cheapest first."""
        return self._rescore(_pareto_front(self.routes))

    @cached_property
    def _fixed_frontier(self) -> list[Route]:
        """The plans that never stop early and score better than every cheaper such plan, cheapest first."""
        return self._rescore(_pareto_front([route for route in self.routes if route.is_fixed]))

    def _rescore(self, routes: list[Route]) -> list[Route]:
        """Score the candidate cascades by the user's objective, and return those that beat every cheaper one.

        The search needs a score for each row, so it replaces an objective such as AUC with a proxy such as log-loss.
        Only a sample of `routes` is scored again. If no proxy was used, `routes` is returned unchanged.
        """
        if self.objective.row_scores(self._subset_outcomes(routes[0].order)) is not None:
            return routes
        spaced = np.unique(np.linspace(0, len(routes) - 1, _MAX_RESCORED).round().astype(int))
        sample = [*(routes[index] for index in spaced), self._fixed_route(_BEST_MEMBER_ALONE)]
        return _pareto_front([replace(route, utility=self.objective.merit(self._simulate(route))) for route in sample])

    def _simulate(self, route: Route) -> Outcomes:
        """Run the cascade `route` on the training rows, and return its predictions."""
        if self.objective.reads == "probabilities":
            # The pool's leave-one-out probabilities break every tie against the true label, which would lower a
            # ranking score such as AUC. So use the plan exactly as it would be saved.
            return self.to_combination(route).outcomes(self._training, self._rows)
        outcomes = self._subset_outcomes(route.order[:1])
        continues = np.ones(self.p.n_rows, dtype=bool)
        for n_called, threshold in enumerate(route.thresholds, 1):
            continues &= self._step(route.order[:n_called]).certainty < threshold
            with_next = self._subset_outcomes(route.order[: n_called + 1])
            outcomes.decisions[continues] = with_next.decisions[continues]
            outcomes.probabilities[continues] = with_next.probabilities[continues]
        return outcomes

    def best_within_budget(self, budget: float, fixed_only: bool = False) -> Route:
        """Return the best cascade whose mean cost per row is within the budget, or else the cheapest member.

        The cost must also be unlikely to exceed the budget by more than 5% on new rows.
        With `fixed_only`, consider only ensembles that call all their members on every row.
        """
        # The mean cost has sampling error both on the training rows and on new rows, which doubles the variance.
        margin = 1.96 * np.sqrt(2 * self._row_weights @ self._row_weights)
        limit = budget * (1 + 1e-9)
        affordable = [
            route
            for route in (self._fixed_frontier if fixed_only else self._frontier)
            if route.cost <= limit and route.cost + margin * route.cost_std <= _MAX_BUDGET_RATIO * limit
        ]
        cheapest = int(mean_cost(self.costs, self._row_weights).argmin())
        return affordable[-1] if affordable else self._fixed_route((cheapest,))

    def cheapest_as_good_as_best(self, cautious: bool) -> Route:
        """Return the cheapest cascade that scores as well as the best single member, or else that member alone.

        With `cautious`, the cascade must beat the best single member by a standard error. With a limit on the error, it
        must also automate as many rows as that member.
        """
        single = self._fixed_route(_BEST_MEMBER_ALONE)
        outcomes = self._simulate(single)
        has_row_scores = self.objective.row_scores(outcomes) is not None
        required_utility = single.utility if has_row_scores else self.objective.merit(outcomes)
        scorer = FoldScorer(self.objective, self.p, np.arange(self.p.n_rows))
        baseline = scorer.evaluate(outcomes).by_objective
        n_automated = len(self._automated(outcomes.probabilities))
        for route in self._frontier:
            is_as_good = route.utility >= required_utility - 1e-12
            if not is_as_good or route.cost >= single.cost:
                continue
            if n_automated and len(self._automated(self._simulate(route).probabilities)) < n_automated:
                continue
            if cautious and (scorer.evaluate(self._simulate(route)).by_objective - baseline).z < 1:
                continue
            return route
        return single

    def to_combination(self, route: Route) -> Combination:
        """Turn `route` into its members and a fitted `cascade` combiner, to be saved and applied to new rows."""
        if route not in self._combinations:
            order = list(route.order)
            scale = self.pool.scale.of(route.order)
            fits = [self._fit_pool(order[:length]) for length in range(1, len(order) + 1)]
            # Each step has its own fit. The cascade stores their weights step by step, in the order of calling.
            weights = [fit.weights[fit.members.index(member)] for fit in fits for member in order[: len(fit.members)]]
            cascade = build(Combiner, "cascade")
            cascade.set_state(
                {
                    "counts": scale.counts,
                    "knots": scale.knots,
                    "soft": scale.soft,
                    "stakes": self.class_weights,
                    "weights": np.array(weights),
                    "offsets": np.array([fit.offsets for fit in fits]),
                    "thresholds": np.array(route.thresholds),
                }
            )
            selection = Selection([self.members[index] for index in order])
            self._combinations[route] = Combination(selection, cascade, self.gains)
        return self._combinations[route]


def _class_weights(gains: np.ndarray) -> np.ndarray:
    """Return how much a correct decision matters for each true class.

    `gains` holds either a weight for each class, or the utility of each prediction (column) for each true class (row).
    """
    return np.maximum(gains if gains.ndim == 1 else np.ptp(gains, axis=1), 1e-12)


def _pareto_front(routes: list[Route]) -> list[Route]:
    """Return the cascades that score better than every cheaper one, cheapest first."""
    costs, utilities = np.array([(route.cost, route.utility) for route in routes]).T
    return [routes[index] for index in efficient(costs, utilities)]


def _rank_orders(cascades_by_order: dict[Order, list[Route]]) -> list[Order]:
    """Sort the sequences in which members could be called, with the most promising for the beam search first.

    Each sequence is ranked several times by its best cascade's `utility - rate * cost`. A low rate favours accurate
    sequences, and a high rate favours cheap ones. To keep both kinds, the result starts with the first of each ranking,
    then the second of each, and so on.
    """
    tables = {
        order: np.array([(route.utility, route.cost) for route in routes])
        for order, routes in cascades_by_order.items()
    }
    utilities, costs = np.vstack(list(tables.values())).T
    rates = np.append(0, np.geomspace(0.01, 30, 9)) * np.ptp(utilities) / max(costs.max(), 1e-300)
    rankings = [sorted(tables, key=lambda order: -(tables[order] @ [1, -rate]).max()) for rate in rates]
    interleaved = (order for same_rank in zip(*rankings, strict=True) for order in same_rank)
    return list(dict.fromkeys(interleaved))
