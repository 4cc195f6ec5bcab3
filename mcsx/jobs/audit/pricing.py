"""The audit's plans, scored and priced on rows that played no part in choosing them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx.fitting.combination import Combination
from mcsx.jobs.audit.planning import Planner
from mcsx.jobs.audit.scoring import Estimate
from mcsx.jobs.audit.search import HeldOut, Search
from mcsx.predictions import Predictions
from mcsx.predictions.edits import part

_BUDGETS, _MOST_SINGLES = 12, 30


@dataclass(frozen=True)
class Pricing:
    """What an audit with costs adds, as `Audit.pricing` holds it. Costs are means a row, held out.

    Attributes
    ----------
    costs : dict of str to float
        Each member's, as given.
    budget : float or None
        As given.
    cost, saving : dict of str to float
        The plan's cost, and the share of `single_cost` that it saves: each as mean, and 95% interval low to high.
    single_cost : float
        The best single member's.
    steps : list of dict
        In the order of asking: the member, its cost, the share of rows that reaches it, and the certainty at which
        the asking stops after it (None if it never does).
    frontier : list of dict
        Single members, fixed subsets and cascades, the cheapest first. `price` is what that very plan costs on the
        audited rows; `cost` and `score` are held out, from the plans that each fold chooses for the same budget.
    weighted : bool
        Whether the rows have weights, which then weigh the costs too.
    """

    costs: dict[str, float]
    budget: float | None
    cost: dict[str, float]
    saving: dict[str, float]
    single_cost: float
    steps: list[dict[str, Any]]
    frontier: list[dict[str, Any]]
    weighted: bool = False

    @property
    def price(self) -> float:
        """What the saved plan itself costs a row, on the audited rows."""
        return _price(self.steps)


def _price(steps: list[dict[str, Any]]) -> float:
    return float(sum(step["cost"] * step["reached"] for step in steps))


@dataclass(frozen=True)
class Planned:
    """One set of training rows, and the plan that it would recommend."""

    search: Search
    planner: Planner
    plan: Combination


@dataclass(frozen=True)
class Terms:
    """The members' costs, and what the plan is held to."""

    costs: np.ndarray
    budget: float | None
    keep: int
    cautious: bool

    def planned(self, search: Search) -> Planned:
        planner = search.planner(self.costs, self.keep)
        route = planner.matching(self.cautious) if self.budget is None else planner.within(self.budget)
        return Planned(search, planner, planner.combination(route))

    def budgets(self, chosen: Sequence[int]) -> list[float]:
        """For the frontier: from the cheapest member to a whole ensemble, evenly and by ratios."""
        top = max(self.costs.max(), self.costs[list(chosen)].sum())
        low = max(self.costs.min(), top / 300)
        steps = [*np.geomspace(low, top, _BUDGETS // 2), *np.linspace(low, top, _BUDGETS // 2 + 2)] if top else []
        return sorted(set(map(float, steps)))


def _consulted(combination: Combination, p: Predictions, rows: np.ndarray) -> np.ndarray:
    return combination.combiner.consulted(part(p, rows, combination.selection.members))


class CostEvaluator:
    """`by_fold` learned from each fold's training rows, and `final` from all."""

    def __init__(self, terms: Terms, held_out: HeldOut, by_fold: list[Planned], final: Planned) -> None:
        self.terms, self.held_out, self.by_fold, self.final = terms, held_out, by_fold, final
        self.p = held_out.p

    def _cost(self, combinations: list[Combination]) -> Estimate:
        by_row = [
            _consulted(combination, self.p, rows) @ self.terms.costs[list(combination.selection.members)]
            for combination, (_, rows) in zip(combinations, self.held_out.folds, strict=True)
        ]
        return self.held_out.judge.of_mean(np.concatenate(by_row), self.p.relative_weights[self.held_out.rows])

    def _record(self, kind: str, named_after: Combination, combinations: list[Combination]) -> dict[str, Any]:
        scored, sign = self.held_out.scored(combinations), self.held_out.judge.objective.sign
        cost, merit = self._cost(combinations).interval(), scored.by_objective.interval()
        low, high = sorted((sign * merit["low"], sign * merit["high"]))
        names = [self.p.names[member] for member in named_after.selection.members]
        return {
            "kind": kind,
            "members": (" + " if kind == "fixed subset" else " → ").join(names),
            "price": _price(self._steps(named_after)),
            "cost": cost["mean"],
            "cost_low": max(0, cost["low"]),
            "cost_high": cost["high"],
            "score": scored.score,
            "score_low": low,
            "score_high": high,
        }

    def _frontier(self) -> list[dict[str, Any]]:
        """A plan for each budget is chosen again in every fold, and named after the one that all rows give."""
        final, records = self.final.planner, []
        others = (member for member in np.argsort(self.terms.costs).tolist() if member not in final.members)
        for member in [*final.members, *others][:_MOST_SINGLES]:
            alone = [planned.search.calibrated(member) for planned in self.by_fold]
            records.append(self._record("single member", alone[0], alone))
        seen = set()
        for budget in self.terms.budgets([final.members[member] for member in final.chosen]):
            for kind, fixed in (("fixed subset", True), ("cascade", False)):
                route = final.within(budget, fixed)
                if len(route.order) > 1 and route not in seen:
                    seen.add(route)
                    plans = [own.planner.combination(own.planner.within(budget, fixed)) for own in self.by_fold]
                    records.append(self._record(kind, final.combination(route), plans))
        # Where the folds chose alike for two budgets, the rows show nothing of the dearer plan.
        records.sort(key=lambda record: -record["price"])
        distinct = {(r["kind"] == "single member" and r["members"], r["cost"], r["score"]): r for r in records}
        return sorted(distinct.values(), key=lambda record: record["price"])

    def _steps(self, plan: Combination) -> list[dict[str, Any]]:
        reached = np.average(_consulted(plan, self.p, np.arange(self.p.n_rows)), axis=0, weights=self.p.row_weights)
        stops = [float(stop) if stop <= 1 else None for stop in plan.combiner.get_state().get("thresholds", ())]
        return [
            {"member": self.p.names[member], "cost": float(self.terms.costs[member]), "reached": share, "stop_at": stop}
            for member, share, stop in zip(plan.selection.members, reached.tolist(), [*stops, None], strict=True)
        ]

    def pricing(self, singles: list[Combination]) -> Pricing:
        cost, single = self._cost([planned.plan for planned in self.by_fold]), self._cost(singles)
        saved = (single - cost).interval()
        interval = cost.interval()
        return Pricing(
            costs=dict(zip(self.p.names, self.terms.costs.tolist(), strict=True)),
            budget=self.terms.budget,
            cost=interval | {"low": max(0, interval["low"])},
            saving={name: value / single.merit if single.merit else np.nan for name, value in saved.items()},
            single_cost=single.merit,
            steps=self._steps(self.final.plan),
            frontier=self._frontier(),
            weighted=self.p.row_weights is not None,
        )
