"""Plans of whom to ask and when to stop, chosen from one search's training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcsx.components import Combiner, Objective, Outcomes, Selection
from mcsx.components.objective import best_decisions
from mcsx.components.registry import build
from mcsx.fitting.combination import Combination, tuned_gains
from mcsx.jobs.audit.scoring import FoldScorer
from mcsx.maths.pooling.answer_pool import AnswerPool
from mcsx.maths.pooling.cascades import NEVER, Step, efficient, efficient_stops
from mcsx.maths.pooling.pools import PoolFit
from mcsx.maths.stats.losses import log_losses
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.edits import part

Order = tuple[int, ...]
_BEST: Order = (0,)
_SHORTLIST, _MOST_STEPS = 7, 5
# About this many orders are tried at each length.
_ORDERS = 42
# Of the efficient plans, an objective that is no mean over rows is asked about this many.
_MOST_JUDGED = 60
# On as many new rows, a plan's cost should stay under this multiple of the budget, but for one time in forty.
_OVERRUN = 1.05


@dataclass(frozen=True)
class Route:
    """The members in the order of asking, and the certainty that ends it after each, with the training rows' means."""

    order: Order
    thresholds: tuple[float, ...]
    worth: float
    cost: float
    spread: float = 0.0

    @property
    def is_fixed(self) -> bool:
        return all(threshold == NEVER for threshold in self.thresholds)


def shortlisted(merits: np.ndarray, costs: np.ndarray, chosen: Sequence[int], best: int) -> list[int]:
    """The best members, and those that are good for their price. The best of all is first, and the cheapest is in."""
    bargains = efficient(costs, merits).tolist()
    spaced = np.linspace(0, len(bargains) - 1, min(len(bargains), _SHORTLIST - 2)).round().astype(int)
    by_merit = np.argsort(-merits, kind="stable").tolist()
    wanted = [best, *(bargains[place] for place in spaced), *chosen, *bargains, *by_merit]
    return list(dict.fromkeys(wanted))[:_SHORTLIST]


class Planner:
    """`chosen` are the members that the search would keep if all were free.

    A route counts the members by their place in `members`, where the best single one is first.
    """

    def __init__(
        self,
        training: Predictions,
        objective: Objective,
        costs: np.ndarray,
        shortlist: Sequence[int],
        chosen: Sequence[int],
        keep: int,
    ) -> None:
        self.members = list(dict.fromkeys([*shortlist, *chosen]))
        self.shortlist, self.chosen = range(len(shortlist)), tuple(map(self.members.index, chosen))
        self.objective, self.costs, self.keep = objective, costs[self.members], keep
        self.pool = AnswerPool(training.take_members(self.members))
        self._fits: dict[frozenset[int], PoolFit] = {}
        self._steps: dict[frozenset[int], tuple[np.ndarray, np.ndarray]] = {}
        self._combinations: dict[Route, Combination] = {}
        self._rows, by_all = self.pool.fitted_probabilities(self._fit(range(len(self.members))))
        self._training, self.p = training, part(training, self._rows, self.members)
        self._shares = self.p.relative_weights / self.p.n_rows
        self.gains = tuned_gains(objective, Outcomes.of(self.p, by_all), calibrated=True)
        self.stakes = np.ones(self.p.n_classes) if self.gains is None else _stakes(self.gains)

    def _fit(self, members: Sequence[int]) -> PoolFit:
        if (key := frozenset(members)) not in self._fits:
            self._fits[key] = self.pool.fit(sorted(key), self._fits.get(frozenset(members[:-1])))
        return self._fits[key]

    def _outcomes(self, members: Sequence[int]) -> Outcomes:
        probabilities = self.pool.fitted_probabilities(self._fit(members))[1]
        decisions = probabilities.argmax(axis=1) if self.gains is None else best_decisions(probabilities, self.gains)
        is_answered = (self.p.codes[:, list(members)] != ABSTAIN).any(axis=1)
        return Outcomes.of(self.p, probabilities, np.where(is_answered, decisions, ABSTAIN))

    def _worth(self, outcomes: Outcomes) -> np.ndarray:
        """Each row's merit, or what stands in for it where the objective is no mean over rows."""
        if (scores := self.objective.row_scores(outcomes)) is not None:
            return self.objective.sign * np.asarray(scores, dtype=float)
        if self.objective.reads == "probabilities":
            return -log_losses(outcomes.probabilities, outcomes.truth)
        return self.stakes[outcomes.truth] * (outcomes.decisions == outcomes.truth)

    def _step(self, members: Order) -> Step:
        if (key := frozenset(members)) not in self._steps:
            outcomes = self._outcomes(members)
            weighed = outcomes.probabilities * self.stakes
            self._steps[key] = weighed.max(axis=1) / weighed.sum(axis=1), self._worth(outcomes)
        certainty, worth = self._steps[key]
        return Step(self.costs[members[-1]], np.where(self.p.codes[:, members[-1]] == ABSTAIN, -1, certainty), worth)

    def fixed(self, members: Order) -> Route:
        """All of them, on every row."""
        worth = float(self._shares @ self._step(members).worth)
        return Route(members, (NEVER,) * (len(members) - 1), worth, float(self.costs[list(members)].sum()))

    def _cascades(self, order: Order) -> list[Route]:
        stops = efficient_stops([self._step(order[: asked + 1]) for asked in range(len(order))], self._shares)
        columns = (
            map(tuple, stops.thresholds.tolist()),
            stops.worth.tolist(),
            stops.cost.tolist(),
            stops.spread.tolist(),
        )
        return [Route(order, *values) for values in zip(*columns, strict=True)]

    def _has_idle_end(self, route: Route) -> bool:
        """Whether a member is asked only where another abstains, though that one never has."""
        stops = zip(route.order, route.thresholds, strict=False)
        return any(not threshold and self.p.codes[:, member].min() != ABSTAIN for member, threshold in stops)

    @cached_property
    def routes(self) -> list[Route]:
        """Orders grow a member at a time, from those that are best at some price."""
        routes: list[Route] = []
        orders: list[Order] = [(member,) for member in self.shortlist]
        for _ in range(min(self.keep, _MOST_STEPS, len(self.shortlist))):
            found = {order: self._cascades(order) for order in orders}
            routes += [route for own in found.values() for route in own if not self._has_idle_end(route)]
            routes += [self.fixed(order) for order in orders]
            beam = _promising(found)[: _ORDERS // len(self.shortlist)]
            orders = [(*order, new) for order in beam for new in self.shortlist if new not in order]
        return routes + [self.fixed(self.chosen[: asked + 1]) for asked in range(min(self.keep, len(self.chosen)))]

    @cached_property
    def _frontiers(self) -> dict[bool, list[Route]]:
        """The efficient routes, the cheapest first: among the fixed ones alone, and among all."""
        return {
            only: self._judged(_efficient([r for r in self.routes if r.is_fixed or not only])) for only in (True, False)
        }

    def _judged(self, routes: list[Route]) -> list[Route]:
        """With the objective itself as their worth, where a stand-in has served so far."""
        if self.objective.row_scores(self._outcomes(routes[0].order)) is not None:
            return routes
        spaced = np.unique(np.linspace(0, len(routes) - 1, _MOST_JUDGED).round().astype(int))
        some = [*(routes[place] for place in spaced), self.fixed(_BEST)]
        return _efficient([replace(route, worth=self.objective.merit(self._followed(route))) for route in some])

    def _followed(self, route: Route) -> Outcomes:
        """What the route decides about the training rows."""
        if self.objective.reads == "probabilities":
            # A ranking would suffer from leaving each row out, which breaks every tie against the truth.
            return self.combination(route).outcomes(self._training, self._rows)
        outcomes, goes_on = self._outcomes(route.order[:1]), np.ones(self.p.n_rows, dtype=bool)
        for asked, threshold in enumerate(route.thresholds, 1):
            goes_on &= self._step(route.order[:asked]).certainty < threshold
            further = self._outcomes(route.order[: asked + 1])
            outcomes.decisions[goes_on] = further.decisions[goes_on]
            outcomes.probabilities[goes_on] = further.probabilities[goes_on]
        return outcomes

    def within(self, budget: float, fixed: bool = False) -> Route:
        """The best at that mean cost a row; the cheapest member, if these rows show nothing that meets it."""
        # The mean cost of these rows and that of new ones both vary.
        margin = 1.96 * np.sqrt(2 * self._shares @ self._shares)
        limit = budget * (1 + 1e-9)
        safe = [r for r in self._frontiers[fixed] if r.cost <= limit and r.cost + margin * r.spread <= _OVERRUN * limit]
        return safe[-1] if safe else self.fixed((int(self.costs.argmin()),))

    def matching(self, cautious: bool) -> Route:
        """The cheapest that is as good as the best single member; if `cautious`, better by a standard error."""
        single = self.fixed(_BEST)
        outcomes, judge = self._followed(single), FoldScorer(self.objective, self.p, np.arange(self.p.n_rows))
        needed = single.worth if self.objective.row_scores(outcomes) is not None else self.objective.merit(outcomes)
        rival = judge.scored(outcomes).by_objective
        for route in self._frontiers[False]:
            is_as_good = route.worth >= needed - 1e-12 and route.cost < single.cost
            if is_as_good and not (cautious and (judge.scored(self._followed(route)).by_objective - rival).z < 1):
                return route
        return single

    def combination(self, route: Route) -> Combination:
        if route not in self._combinations:
            order, scale = list(route.order), self.pool.scale.of(route.order)
            fits = [self._fit(order[: asked + 1]) for asked in range(len(order))]
            weights = [fit.weights[fit.members.index(member)] for fit in fits for member in order[: len(fit.members)]]
            cascade = build(Combiner, "cascade")
            cascade.set_state(
                {"counts": scale.counts, "knots": scale.knots, "soft": scale.soft, "stakes": self.stakes}
                | {"weights": np.array(weights), "offsets": np.array([fit.offsets for fit in fits])}
                | {"thresholds": np.array(route.thresholds)}
            )
            self._combinations[route] = Combination(Selection([self.members[m] for m in order]), cascade, self.gains)
        return self._combinations[route]


def _stakes(gains: np.ndarray) -> np.ndarray:
    """How much hangs on deciding rightly about each class."""
    return np.maximum(gains if gains.ndim == 1 else np.ptp(gains, axis=1), 1e-12)


def _efficient(routes: list[Route]) -> list[Route]:
    return [routes[place] for place in efficient(*np.array([(route.cost, route.worth) for route in routes]).T)]


def _promising(found: dict[Order, list[Route]]) -> list[Order]:
    """Those that come first, then second, under some exchange rate between worth and cost."""
    tables = {order: np.array([(route.worth, route.cost) for route in routes]) for order, routes in found.items()}
    worth, cost = np.vstack(list(tables.values())).T
    rates = np.append(0, np.geomspace(0.01, 30, 9)) * np.ptp(worth) / max(cost.max(), 1e-300)
    rankings = [sorted(tables, key=lambda order: -(tables[order] @ [1, -rate]).max()) for rate in rates]
    in_turn = (order for places in zip(*rankings, strict=True) for order in places)
    return list(dict.fromkeys(in_turn))
