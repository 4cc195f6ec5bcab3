"""The held-out scores and costs of an audit's plans. A plan says which members to call, and when to stop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from mcsx.components import Outcomes
from mcsx.errors import McsxError, listing, warn
from mcsx.fitting.combination import Combination
from mcsx.jobs.audit.formatting import percent_text
from mcsx.jobs.audit.planning import Planner, Route
from mcsx.jobs.audit.scoring import Estimate, FoldScorer
from mcsx.jobs.audit.search import CrossValidator, Search
from mcsx.jobs.audit.settings import AuditSettings
from mcsx.maths.pooling.cascades import cost_per_call, mean_cost
from mcsx.predictions import Predictions
from mcsx.predictions.edits import take_block

# The frontier of score against cost shows the best plans at this many budgets, and up to `_MAX_SINGLES` single members.
_N_BUDGETS = 12
_MAX_SINGLES = 30
# The name of the plan that the audit chooses itself. The other plans are named P1, P2 and so on, cheapest first.
OWN_CHOICE = "recommended"


@dataclass(frozen=True)
class Pricing:
    """The cost results of an audit that was given each member's cost, as found in `Audit.pricing`.

    Such an audit recommends a plan: which members to call, in what order, and when to stop. A plan's cost is its mean
    cost per row.

    Attributes
    ----------
    costs : dict of str to float
        The cost of calling each member on one row, as given to the audit. If costs differ by row, this is the mean.
    budget : float or None
        The limit on the mean cost per row, if one was given.
    cost : dict of str to float
        The cost on held-out rows of the plans that the cross-validation folds chose. The keys are "mean", and "low"
        and "high" for the 95% interval. For the cost of the saved plan itself, see `recommended`.
    saving : dict of str to float
        The proportion of `single_cost` that the plan saves on held-out rows, with the same keys as `cost`.
    single_cost : float
        The cost of the best single member on held-out rows.
    steps : list of dict
        The plan's steps, in order. Each has the "member" to call, the proportion of rows that have "reached" the step,
        the member's mean "cost" on those rows, and "stop_at": the top-class probability at which a row stops after the
        step, or None for no threshold.
    frontier : list of dict
        Single members, fixed subsets and cascades, cheapest first, as in frontier.csv. "plan" is the name to give to
        `mcsx.audit` as `plan`. "price" is the cost of the listed plan on all the audited rows. "cost" and "score" are
        measured on held-out rows, where each fold chooses a plan for the same budget.
    weighted : bool
        Whether the rows have weights. If so, the costs are weighted means.
    shortlist : tuple of str
        The members from which the audit built its cascades and fixed subsets.
    by_row : bool
        Whether a cost was given for each row and member, instead of a fixed price for each member.
    """

    costs: dict[str, float]
    budget: float | None
    cost: dict[str, float]
    saving: dict[str, float]
    single_cost: float
    steps: list[dict[str, Any]]
    frontier: list[dict[str, Any]]
    weighted: bool = False
    shortlist: tuple[str, ...] = ()
    by_row: bool = False

    @property
    def recommended(self) -> dict[str, Any]:
        """The saved plan's row of `frontier`, with the 95% interval of its cost in "price_low" and "price_high"."""
        return next(record for record in self.frontier if record["recommended"] == "yes")

    @property
    def price(self) -> float:
        """The mean cost per row of the recommended cascade or ensemble, on all the audited rows."""
        return _mean_cost(self.steps)


def _mean_cost(steps: list[dict[str, Any]]) -> float:
    return float(sum(step["cost"] * step["reached"] for step in steps))


def _steps_text(steps: list[dict[str, Any]]) -> str:
    """Describe a plan in one line, such as "ask A; if under 74% certain, ask B (56% of rows)"."""
    parts = [f"ask {steps[0]['member']}"]
    for previous, step in pairwise(steps):
        if previous["stop_at"] is None:
            condition = "then"
        elif previous["stop_at"] == 0:
            condition = "if it gives no answer,"
        else:
            condition = f"if under {percent_text(previous['stop_at'])} certain,"
        reached = "" if np.isclose(step["reached"], 1) else f" ({percent_text(step['reached'])} of rows)"
        parts.append(f"{condition} ask {step['member']}{reached}")
    return "; ".join(parts)


@dataclass(frozen=True)
class ListedPlan:
    """A plan of the frontier, with its row of frontier.csv in `record`.

    `plan` was chosen on all the rows. `by_fold` holds the plans that the folds chose in the same way.
    """

    plan: Combination
    by_fold: list[Combination]
    record: dict[str, Any]

    def named(self, name: str) -> "ListedPlan":
        return replace(self, record={**self.record, "plan": name})


@dataclass(frozen=True)
class CostConstraints:
    """The mean cost of calling each member, and the conditions that a recommended cascade or ensemble must meet."""

    costs: np.ndarray
    budget: float | None
    keep: int
    cautious: bool
    plan_name: str | None = None

    @classmethod
    def of(cls, p: Predictions, prices: np.ndarray | None, settings: AuditSettings, keep: int) -> Self | None:
        """Check the settings against the fixed `prices` or the costs in `p`. Return None if there are neither."""
        budget, plan = settings.budget, settings.plan
        if p.costs is not None:
            prices = mean_cost(np.nan_to_num(p.costs), p.relative_weights)
            if gaps := [name for name, column in zip(p.names, p.costs.T, strict=True) if np.isnan(column).any()]:
                warn(
                    f"Some rows have neither an answer nor a cost from {listing(gaps, 4)}. Those calls count as free. "
                    "If you pay for a call that gives no answer, fill in its cost."
                )
        if prices is None:
            if budget is None and plan is None:
                return None
            raise McsxError(
                f"{'--plan' if plan else 'A budget'} needs each member's cost. Give --costs FILE, or costs= in Python. "
                "If the predictions have columns of costs, name them with --cost-column."
            )
        if plan is not None and budget is not None:
            raise McsxError("--plan and --budget both choose the plan. Give only one.")
        if budget is not None and budget < prices.min():
            raise McsxError(
                f"A budget of {budget:g} is too small to call any member. The smallest possible budget is "
                f"{prices.min():g}, the cost of {p.names[int(prices.argmin())]}."
            )
        return cls(prices, budget, keep, settings.cautious, plan)

    def row_costs(self, p: Predictions) -> np.ndarray:
        """Return the cost of each call as rows × members, for any of the audited rows."""
        return np.broadcast_to(self.costs, p.codes.shape) if p.costs is None else np.nan_to_num(p.costs)

    def choose_route(self, planner: Planner) -> Route:
        """Choose the best cascade or ensemble within the budget.

        Without a budget, choose the cheapest one that scores as well as the best single member.
        """
        if self.budget is None:
            return planner.cheapest_as_good_as_best(self.cautious)
        return planner.best_within_budget(self.budget)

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

    `by_fold` holds the search on each fold's training rows, and `final` is the search on all the rows. The attribute
    `recommended` is the plan to save: the one that the user named, or else the one that meets the constraints.
    """

    def __init__(
        self, constraints: CostConstraints, validator: CrossValidator, by_fold: list[Search], final: Search
    ) -> None:
        self.constraints = constraints
        self.validator = validator
        self.p = validator.p
        self._searches = [final, *by_fold]
        self._costs = constraints.row_costs(self.p)
        self._planners = [
            search.build_planner(constraints.row_costs(search.training), constraints.keep) for search in self._searches
        ]
        truth = self.p.truth[validator.rows].astype(np.intp)
        certain = (truth[:, None] == np.arange(self.p.n_classes)).astype(float)
        perfect = Outcomes(truth, truth, certain, self.p.relative_weights[validator.rows], self.p.classes)
        self._perfect_score = validator.scorer.objective.merit(perfect)

        # The numbers must not depend on the budget or on the plan's name, so that a name means one plan in every audit.
        self._listed = [listed.named(f"P{number}") for number, listed in enumerate(self._frontier(), 1)]
        if constraints.plan_name in (None, OWN_CHOICE):
            self.recommended = self._own_choice()
            self._listed.append(self.recommended)
        else:
            self.recommended = self._find(str(constraints.plan_name))

    def _own_choice(self) -> ListedPlan:
        routes = [self.constraints.choose_route(planner) for planner in self._planners]
        kind = "single member" if len(routes[0].order) == 1 else "fixed subset" if routes[0].is_fixed else "cascade"
        return self._measure_routes(kind, routes).named(OWN_CHOICE)

    def _find(self, name: str) -> ListedPlan:
        for listed in self._listed:
            if listed.record["plan"] == name.upper():
                return listed
        raise McsxError(
            f"There is no plan '{name}'. With these predictions and options, the plans are P1 to P{len(self._listed)}. "
            "Run the audit without --plan to list them."
        )

    def _spent(self, plan: Combination, rows: np.ndarray) -> np.ndarray:
        """Return what the cascade `plan` spends on each of `rows`."""
        costs = self._costs[np.ix_(rows, np.asarray(plan.selection.members))]
        return (_called_members(plan, self.p, rows) * costs).sum(axis=1)

    def _held_out_cost(self, fold_plans: list[Combination]) -> Estimate:
        """Estimate the mean cost per row, by running each fold's cascade on that fold's held-out rows."""
        row_costs = [self._spent(plan, rows) for plan, (_, rows) in zip(fold_plans, self.validator.folds, strict=True)]
        weights = self.p.relative_weights[self.validator.rows]
        return self.validator.scorer.estimate_mean(np.concatenate(row_costs), weights)

    def _price_interval(self, plan: Combination) -> tuple[float, float]:
        """Return a 95% interval for the mean cost of `plan` itself on new rows, as many as were audited."""
        rows = np.arange(self.p.n_rows)
        costs = self._costs[:, list(plan.selection.members)]
        scorer = FoldScorer(self.validator.scorer.objective, self.p, rows)
        price = scorer.estimate_mean(self._spent(plan, rows), self.p.relative_weights)
        # The mean cost has sampling error both on the audited rows and on new rows, which doubles the variance.
        interval = Estimate(price.value, np.sqrt(2) * price.deviations).interval()
        low, high = np.clip([interval["low"], interval["high"]], costs[:, 0].min(), costs.sum(axis=1).max()).tolist()
        return low, high

    def _score_interval(self, signed_score: Estimate) -> list[float]:
        """Return the ends of a score's 95% interval. It stops at a perfect score, and for a proportion also at 0."""
        objective = self.validator.scorer.objective
        interval = signed_score.interval()
        best = min(interval["high"], max(self._perfect_score, signed_score.value))
        ends = sorted((objective.sign * interval["low"], objective.sign * best))
        return np.clip(ends, 0, 1).tolist() if objective.unit == "share of rows" else ends

    def _measure_routes(self, kind: str, routes: list[Route]) -> ListedPlan:
        """Measure a plan, given the route that each planner chose for it."""
        plans = [planner.to_combination(route) for planner, route in zip(self._planners, routes, strict=True)]
        return self._measure(kind, plans)

    def _measure(self, kind: str, plans: list[Combination]) -> ListedPlan:
        """Build a row of frontier.csv, the table of score against cost, for one cascade or ensemble.

        The steps and price are those of the first of `plans`, which was chosen on all rows. The held-out cost and score
        are those of the others, which were chosen in the cross-validation folds.
        """
        plan, *fold_plans = plans
        evaluation = self.validator.evaluate(fold_plans)
        cost = self._held_out_cost(fold_plans).interval()
        score_low, score_high = self._score_interval(evaluation.by_objective)
        price_low, price_high = self._price_interval(plan)
        steps = self._steps(plan)
        separator = " + " if kind == "fixed subset" else " → "
        record = {
            "kind": kind,
            "members": separator.join(step["member"] for step in steps),
            "price": _mean_cost(steps),
            "cost": cost["mean"],
            "cost_low": max(0, cost["low"]),
            "cost_high": cost["high"],
            "score": evaluation.score,
            "score_low": score_low,
            "score_high": score_high,
            "price_low": price_low,
            "price_high": price_high,
            "steps": _steps_text(steps),
        }
        return ListedPlan(plan, fold_plans, record)

    def _frontier(self) -> list[ListedPlan]:
        """Build the table of score against cost, cheapest first.

        It lists single members and, for each of several budgets, the best fixed ensemble and the best cascade (which
        calls members in turn and stops once it is confident). The members listed for a budget are chosen on all the
        rows. The score is cross-validated: each fold chooses its own members for that budget.
        """
        planner = self._planners[0]
        found = []
        others = [member for member in np.argsort(self.constraints.costs).tolist() if member not in planner.members]
        for member in [*planner.members, *others][:_MAX_SINGLES]:
            found.append(self._measure("single member", [search.calibrate_member(member) for search in self._searches]))

        seen = set()
        for budget in self.constraints.frontier_budgets([planner.members[index] for index in planner.chosen]):
            for kind, fixed_only in (("fixed subset", True), ("cascade", False)):
                routes = [each.best_within_budget(budget, fixed_only) for each in self._planners]
                if len(routes[0].order) > 1 and routes[0] not in seen:
                    seen.add(routes[0])
                    found.append(self._measure_routes(kind, routes))

        # If the folds chose the same plans for two budgets, the held-out rows say nothing about the more expensive
        # of the two listed plans. Keep only the cheaper one, by letting it overwrite the other.
        distinct = {}
        for listed in sorted(found, key=lambda listed: -listed.record["price"]):
            record = listed.record
            single_member = record["members"] if record["kind"] == "single member" else None
            distinct[single_member, record["cost"], record["score"]] = listed
        return sorted(distinct.values(), key=lambda listed: listed.record["price"])

    def _steps(self, plan: Combination) -> list[dict[str, Any]]:
        """Return a dict for each member that the cascade `plan` calls in turn.

        It holds the member's name, the proportion of all rows on which it is called, its mean cost on those rows, and
        the confidence at which the cascade stops after that member.
        """
        called = _called_members(plan, self.p, np.arange(self.p.n_rows))
        proportions = np.average(called, axis=0, weights=self.p.row_weights).tolist()
        # A threshold above 1 can never be reached, and the last step has no threshold.
        stops = [float(stop) if stop <= 1 else None for stop in plan.combiner.get_state().get("thresholds", ())]
        members = list(plan.selection.members)
        costs = cost_per_call(self._costs[:, members], called, self.p.relative_weights)
        return [
            {"member": self.p.names[member], "cost": cost, "reached": reached, "stop_at": stop}
            for member, cost, reached, stop in zip(members, costs, proportions, [*stops, None], strict=True)
        ]

    def pricing(self, best_singles: list[Combination]) -> Pricing:
        """Collect all the cost results. `best_singles` holds each fold's best single member."""
        plan_cost = self._held_out_cost(self.recommended.by_fold)
        single_cost = self._held_out_cost(best_singles)
        saved = (single_cost - plan_cost).interval()
        # No plan can save more than the whole cost.
        saved["high"] = min(saved["high"], single_cost.value)
        interval = plan_cost.interval()
        records = [
            listed.record | {"recommended": "yes" if listed is self.recommended else "no"} for listed in self._listed
        ]
        return Pricing(
            costs=dict(zip(self.p.names, self.constraints.costs.tolist(), strict=True)),
            budget=self.constraints.budget,
            cost=interval | {"low": max(0, interval["low"])},
            saving={key: amount / single_cost.value if single_cost.value else np.nan for key, amount in saved.items()},
            single_cost=single_cost.value,
            steps=self._steps(self.recommended.plan),
            frontier=sorted(records, key=lambda record: record["price"]),
            weighted=self.p.row_weights is not None,
            shortlist=tuple(self.p.names[member] for member in self._planners[0].members),
            by_row=self.p.costs is not None,
        )
