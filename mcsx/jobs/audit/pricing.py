"""The held-out scores and costs of an audit's plans. A plan says which members to call, and when to stop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx.fitting.combination import Combination
from mcsx.jobs.audit.planning import Planner
from mcsx.jobs.audit.scoring import Estimate
from mcsx.jobs.audit.search import CrossValidator, Search
from mcsx.predictions import Predictions
from mcsx.predictions.edits import take_block

# The frontier of score against cost shows the best plans at this many budgets, and up to `_MAX_SINGLES` single members.
_N_BUDGETS = 12
_MAX_SINGLES = 30


@dataclass(frozen=True)
class Pricing:
    """The cost results of an audit that was given each member's cost, as found in `Audit.pricing`.

    Such an audit recommends a plan: which members to call, in what order, and when to stop. A plan's cost is its mean
    cost per row.

    Attributes
    ----------
    costs : dict of str to float
        The cost of calling each member on one row, as given to the audit.
    budget : float or None
        The limit on the mean cost per row, if one was given.
    cost : dict of str to float
        The plan's cost on held-out rows. The keys are "mean", and "low" and "high" for the 95% interval.
    saving : dict of str to float
        The proportion of `single_cost` that the plan saves on held-out rows, with the same keys as `cost`.
    single_cost : float
        The cost of the best single member on held-out rows.
    steps : list of dict
        The plan's steps, in order. Each has the "member" to call, its "cost", the proportion of rows that have
        "reached" the step, and "stop_at": the top-class probability at which a row stops after the step, or None for no
        threshold.
    frontier : list of dict
        Single members, fixed subsets and cascades, cheapest first. "price" is the cost of the listed plan on all the
        audited rows. "cost" and "score" are measured on held-out rows, where each fold chooses a plan for the same
        budget.
    weighted : bool
        Whether the rows have weights. If so, the costs are weighted means.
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
        """The mean cost per row of the recommended cascade or ensemble, on all the audited rows."""
        return _mean_cost(self.steps)


def _mean_cost(steps: list[dict[str, Any]]) -> float:
    return float(sum(step["cost"] * step["reached"] for step in steps))


@dataclass(frozen=True)
class ChosenPlan:
    """A choice of which members to call and when to stop, made on one training set.

    `plan` is the choice. `search` and `planner` are the objects that made it, kept so that other budgets can be tried.
    """

    search: Search
    planner: Planner
    plan: Combination


@dataclass(frozen=True)
class CostConstraints:
    """The cost of calling each member, and the conditions that a recommended cascade or ensemble must meet."""

    costs: np.ndarray
    budget: float | None
    keep: int
    cautious: bool

    def choose_plan(self, search: Search) -> ChosenPlan:
        """Choose the best cascade or ensemble within the budget.

        Without a budget, choose the cheapest one that scores as well as the best single member.
        """
        planner = search.build_planner(self.costs, self.keep)
        if self.budget is None:
            route = planner.cheapest_as_good_as_best(self.cautious)
        else:
            route = planner.best_within_budget(self.budget)
        return ChosenPlan(search, planner, planner.to_combination(route))

    def frontier_budgets(self, chosen: Sequence[int]) -> list[float]:
        """Return the budgets (mean costs per row) for which frontier.csv lists the best plans.

        They range from the cheapest member's cost to the total cost of the `chosen` members. About half of them are
        spaced evenly, and the rest geometrically.
        """
        highest = max(self.costs.max(), self.costs[list(chosen)].sum())
        if highest == 0:
            return []
        lowest = max(self.costs.min(), highest / 300)
        budgets = [*np.geomspace(lowest, highest, _N_BUDGETS // 2), *np.linspace(lowest, highest, _N_BUDGETS // 2 + 2)]
        return sorted(set(map(float, budgets)))


def _called_members(plan: Combination, p: Predictions, rows: np.ndarray) -> np.ndarray:
    """Return a boolean rows × members array that says which members are asked about each of `rows`.

    `plan` is a cascade: it asks its members in turn, and stops once it is confident.
    """
    return plan.combiner.consulted(take_block(p, rows, plan.selection.members))


class CostEvaluator:
    """An evaluator of what plans (cascades or fixed ensembles) cost and score on held-out rows.

    `by_fold` holds the plan (which members to call, and when to stop) chosen from each fold's training rows, and
    `final` is the plan chosen from all the rows.
    """

    def __init__(
        self, constraints: CostConstraints, validator: CrossValidator, by_fold: list[ChosenPlan], final: ChosenPlan
    ) -> None:
        self.constraints = constraints
        self.validator = validator
        self.by_fold = by_fold
        self.final = final
        self.p = validator.p

    def _held_out_cost(self, fold_plans: list[Combination]) -> Estimate:
        """Estimate the mean cost per row, by running each fold's cascade on that fold's held-out rows."""
        row_costs = [
            _called_members(plan, self.p, rows) @ self.constraints.costs[list(plan.selection.members)]
            for plan, (_, rows) in zip(fold_plans, self.validator.folds, strict=True)
        ]
        weights = self.p.relative_weights[self.validator.rows]
        return self.validator.scorer.estimate_mean(np.concatenate(row_costs), weights)

    def _frontier_record(self, kind: str, listed_plan: Combination, fold_plans: list[Combination]) -> dict[str, Any]:
        """Build a row of frontier.csv, the table of score against cost, for one cascade or ensemble.

        The members and price are those of `listed_plan`, which was chosen on all rows. The held-out cost and score are
        those of `fold_plans`, which were chosen in the cross-validation folds.
        """
        evaluation = self.validator.evaluate(fold_plans)
        cost = self._held_out_cost(fold_plans).interval()
        signed_score = evaluation.by_objective.interval()
        sign = self.validator.scorer.objective.sign
        low, high = sorted((sign * signed_score["low"], sign * signed_score["high"]))
        separator = " + " if kind == "fixed subset" else " → "
        return {
            "kind": kind,
            "members": separator.join(self.p.names[member] for member in listed_plan.selection.members),
            "price": _mean_cost(self._steps(listed_plan)),
            "cost": cost["mean"],
            "cost_low": max(0, cost["low"]),
            "cost_high": cost["high"],
            "score": evaluation.score,
            "score_low": low,
            "score_high": high,
        }

    def _frontier(self) -> list[dict[str, Any]]:
        """Build the table of score against cost, cheapest first.

        It lists single members and, for each of several budgets, the best fixed ensemble and the best cascade (which
        calls members in turn and stops once it is confident). The members listed for a budget are chosen on all the
        rows. The score is cross-validated: each fold chooses its own members for that budget.
        """
        planner = self.final.planner
        records = []
        others = [member for member in np.argsort(self.constraints.costs).tolist() if member not in planner.members]
        for member in [*planner.members, *others][:_MAX_SINGLES]:
            calibrated = [fold.search.calibrate_member(member) for fold in self.by_fold]
            records.append(self._frontier_record("single member", calibrated[0], calibrated))

        seen = set()
        fold_planners = [fold.planner for fold in self.by_fold]
        for budget in self.constraints.frontier_budgets([planner.members[index] for index in planner.chosen]):
            for kind, fixed_only in (("fixed subset", True), ("cascade", False)):
                route = planner.best_within_budget(budget, fixed_only)
                if len(route.order) > 1 and route not in seen:
                    seen.add(route)
                    plans = [fold.to_combination(fold.best_within_budget(budget, fixed_only)) for fold in fold_planners]
                    records.append(self._frontier_record(kind, planner.to_combination(route), plans))

        # If the folds chose the same plans for two budgets, the held-out rows say nothing about the more expensive
        # of the two listed plans. Keep only the cheaper one, by letting it overwrite the other.
        distinct = {}
        for record in sorted(records, key=lambda record: -record["price"]):
            single_member = record["members"] if record["kind"] == "single member" else None
            distinct[single_member, record["cost"], record["score"]] = record
        return sorted(distinct.values(), key=lambda record: record["price"])

    def _steps(self, plan: Combination) -> list[dict[str, Any]]:
        """Return a dict for each member that the cascade `plan` calls in turn.

        It holds the member's name and cost, the proportion of all rows on which the member is called, and the
        confidence at which the cascade stops after that member.
        """
        called = _called_members(plan, self.p, np.arange(self.p.n_rows))
        proportions = np.average(called, axis=0, weights=self.p.row_weights).tolist()
        # A threshold above 1 can never be reached, and the last step has no threshold.
        stops = [float(stop) if stop <= 1 else None for stop in plan.combiner.get_state().get("thresholds", ())]
        costs = self.constraints.costs
        return [
            {"member": self.p.names[member], "cost": float(costs[member]), "reached": reached, "stop_at": stop}
            for member, reached, stop in zip(plan.selection.members, proportions, [*stops, None], strict=True)
        ]

    def pricing(self, best_singles: list[Combination]) -> Pricing:
        """Collect all the cost results. `best_singles` holds each fold's best single member."""
        plan_cost = self._held_out_cost([fold.plan for fold in self.by_fold])
        single_cost = self._held_out_cost(best_singles)
        saved = (single_cost - plan_cost).interval()
        interval = plan_cost.interval()
        return Pricing(
            costs=dict(zip(self.p.names, self.constraints.costs.tolist(), strict=True)),
            budget=self.constraints.budget,
            cost=interval | {"low": max(0, interval["low"])},
            saving={key: amount / single_cost.value if single_cost.value else np.nan for key, amount in saved.items()},
            single_cost=single_cost.value,
            steps=self._steps(self.final.plan),
            frontier=self._frontier(),
            weighted=self.p.row_weights is not None,
        )
