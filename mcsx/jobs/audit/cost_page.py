"""An audit's plan, in sentences, tables and a figure."""

from collections.abc import Callable, Iterator
from typing import Any

from mcsx.components.objective import COST_UNIT
from mcsx.jobs.audit.formatting import axis_title, cost_text, gain_text, printed, score_text
from mcsx.jobs.audit.outcome import AuditOutcome
from mcsx.jobs.audit.pricing import Pricing
from mcsx.results.html.charts import Block, Figure, Line, Lines, Listing

_KINDS = {"single member": "single members", "fixed subset": "fixed subsets", "cascade": "cascades"}
FRONTIER_READING = (
    "The price is the named plan's own, a row. What is spent and scored, with 95% intervals, is held out: each fold "
    "chooses its own plan for the same budget."
)


def decision(found: AuditOutcome, pricing: Pricing) -> list[str]:
    return [_headline(found, pricing), _plan(found, pricing), _evidence(found, pricing)]


def _heading(found: AuditOutcome) -> str:
    """A cost matrix's objective must not be taken for the members' prices."""
    return "cost of errors" if found.goal.unit == COST_UNIT else found.goal.heading()


def _against(price: float, rival: float) -> str:
    if price >= rival:
        return (
            "the same as" if price <= 1.005 * rival else f"{price / rival - 1:.0%} more than" if rival else "more than"
        )
    return f"{_percent(1 - price / rival)} less than"


def _headline(found: AuditOutcome, pricing: Pricing) -> str:
    rival = pricing.costs[found.best_single]
    scores = (score_text(found.goal, found.scores[name]) for name in ("recommended", "best_single"))
    outcome = "{} {} against {}".format(_heading(found), *scores)
    costs = (
        f"costs {cost_text(pricing.price)} a row, {_against(pricing.price, rival)} the best single member, "
        f"{found.best_single} ({cost_text(rival)})"
    )
    if pricing.budget is not None:
        return f"Within a budget of {pricing.budget:g}, the best plan {costs}: {outcome}."
    if found.selected == [found.best_single]:
        return f"No plan is both cheaper than the best single member, {found.best_single}, and as good."
    if found.gain["high"] < 0:
        return (
            f"The cheapest plan that seemed as good {costs}. But on held-out rows it falls short: {outcome}. Give "
            "--cautious for a margin, or --budget to spend more."
        )
    return f"The cheapest plan that is as good, as far as these rows can tell, {costs}: {outcome}."


def _plan(found: AuditOutcome, pricing: Pricing) -> str:
    first, *later = pricing.steps
    if not later:
        return f"Ask {first['member']} alone. The saved recommendation calibrates its answers."
    sentences = [f"Ask {first['member']} first."]
    for before, step in zip(pricing.steps, later, strict=False):
        if before["stop_at"] is None:
            condition = "Then"
        elif not before["stop_at"]:
            condition = "If it gives no answer,"
        else:
            condition = f"Stop if the likeliest class is then {_percent(before['stop_at'])} certain; otherwise"
        sentences.append(f"{condition} ask {step['member']} ({_percent(step['reached'])} of rows).")
    weighed = ", weighed by what each class is worth" * (found.recommendation.gains is not None)
    return (
        f"{' '.join(sentences)} Certainty is the calibrated probability from all answers so far{weighed}, not a "
        "member's own confidence."
    )


def _percent(share: float) -> str:
    """With as many decimals as tell it from none and from all."""
    decimals = next((count for count in range(3) if min(share, 1 - share) * 10**count > 0.02), 2 * (0 < share < 1))
    return f"{share:.{decimals}%}"


def _evidence(found: AuditOutcome, pricing: Pricing) -> str:
    single, cost = cost_text(pricing.single_cost), pricing.cost
    spent = _span(cost["mean"], cost["low"], cost["high"], cost_text, "95% interval ")
    varies = " (it is not the same member in every fold)" * (single != cost_text(pricing.costs[found.best_single]))
    return (
        "Scores come from rows that played no part in the choice, so from plans chosen again in each fold. Those cost "
        f"{spent} a row, and "
        f"the best single member {single}{varies}. Their lead over it, with the same tuning, is "
        f"{gain_text(found.goal, found.gain)}."
        + " The rows' weights weigh the costs too: each row stands for that many."
        * pricing.weighted
    )


def _span(mean: float, low: float, high: float, text: Callable[[float], str], name: str = "") -> str:
    return text(mean) + f" ({name}{text(low)} to {text(high)})" * (text(low) != text(high))


def _recommended(found: AuditOutcome, pricing: Pricing) -> dict[str, Any]:
    return {
        "members": " → ".join(found.selected),
        "kind": "recommended",
        "price": pricing.price,
        "cost": pricing.cost["mean"],
        "cost_low": pricing.cost["low"],
        "cost_high": pricing.cost["high"],
        **dict.fromkeys(("score", "score_low", "score_high"), found.scores["recommended"]),
    }


def frontier_rows(found: AuditOutcome) -> list[dict[str, str]]:
    def span(record: dict[str, Any], name: str, text: Callable[[float], str]) -> str:
        return _span(record[name], record[f"{name}_low"], record[f"{name}_high"], text)

    records = [*found.pricing.frontier, _recommended(found, found.pricing)] if found.pricing else []
    return [
        {
            "members": record["members"],
            "kind": record["kind"],
            "price": cost_text(record["price"]),
            "spent, held out": span(record, "cost", cost_text),
            _heading(found): span(record, "score", lambda score: score_text(found.goal, score)),
        }
        for record in sorted(records, key=lambda record: record["price"])
    ]


def blocks(found: AuditOutcome, pricing: Pricing) -> Iterator[Block]:
    own = _recommended(found, pricing)
    groups = {label: [r for r in pricing.frontier if r["kind"] == kind] for kind, label in _KINDS.items()}
    lines = [
        Line(
            label,
            [record["cost"] for record in records],
            [printed(found.goal, record["score"]) for record in records],
            joined=label == _KINDS["cascade"],
            names=[record["members"] for record in records],
        )
        for label, records in (groups | {"recommended": [own]}).items()
        if records
    ]
    reading = (
        "Held out. A fixed subset asks all its members on every row; a cascade asks the next only when in doubt. "
        "Each plan is chosen again in every fold, and named after the one that all rows give."
    )
    panel = Lines(lines, "spent a row", axis_title(found.goal).replace(found.goal.heading(), _heading(found), 1))
    yield Figure("frontier", "What more money buys", reading, [panel], "frontier.csv")
    yield Listing("The frontier", FRONTIER_READING, frontier_rows(found), "frontier.csv")
