"""An audit's plan, in sentences, tables and a figure."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from mcsx.auditing.numbers import axis_title, cost_text, gain_text, printed, score_text
from mcsx.auditing.pricing import Pricing
from mcsx.report.charts import Block, Figure, Line, Lines, Listing

if TYPE_CHECKING:
    from mcsx.auditing.outcome import Audit

_KINDS = {"single member": "single members", "fixed subset": "fixed subsets", "cascade": "cascades"}


def decision(found: "Audit", pricing: Pricing) -> list[str]:
    return [_headline(found, pricing), _plan(found, pricing), _evidence(found, pricing), *_caution(found, pricing)]


def _against_single(pricing: Pricing) -> str:
    saving = pricing.saving["mean"]
    if not abs(saving) >= 0.005:
        return "the same as" if pricing.single_cost or not pricing.cost["mean"] else "more than"
    return f"{saving:.0%} less than" if saving > 0 else f"{-saving:.0%} more than"


def _headline(found: "Audit", pricing: Pricing) -> str:
    goal, cost = found.goal, cost_text(pricing.cost["mean"])
    scores = (score_text(goal, found.scores[name]) for name in ("recommended", "best_single"))
    outcome = "{} {} against {}".format(goal.heading(), *scores)
    rival = f"{_against_single(pricing)} the best single member, {found.best_single}"
    if pricing.budget is not None:
        return f"Within a budget of {pricing.budget:g}, the best plan costs {cost} a row, {rival}: {outcome}."
    if found.selected == [found.best_single]:
        return f"No plan is both cheaper than the best single member, {found.best_single}, and as good."
    return f"The cheapest plan that matches the best member costs {cost} a row, {rival}: {outcome}."


def _plan(found: "Audit", pricing: Pricing) -> str:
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
    return f"{share:.0%}" if 0.02 < share < 0.95 or share == 1 else f"{share:.2%}"


def _evidence(found: "Audit", pricing: Pricing) -> str:
    cost = " to ".join(cost_text(pricing.cost[end]) for end in ("low", "high"))
    return (
        f"On rows that played no part in the choice, plans chosen in this way cost {cost} (95% interval), where the "
        f"best single member costs {cost_text(pricing.single_cost)}. Their lead over it, with the same tuning, is "
        f"{gain_text(found.goal, found.gain)}."
    )


def _caution(found: "Audit", pricing: Pricing) -> Iterator[str]:
    if pricing.budget is None and found.gain["high"] < 0:
        yield "So the plan falls a little short of that member. --cautious asks for a margin, and --budget for more."


def frontier_rows(found: "Audit") -> list[dict[str, str]]:
    def span(record: dict[str, Any], name: str, text: Any) -> str:
        low, high = text(record[f"{name}_low"]), text(record[f"{name}_high"])
        return text(record[name]) + f" ({low} to {high})" * (low != high)

    return [
        {
            "members": record["members"],
            "kind": record["kind"],
            "cost": span(record, "cost", cost_text),
            found.goal.heading(): span(record, "score", lambda score: score_text(found.goal, score)),
        }
        for record in (found.pricing.frontier if found.pricing else ())
    ]


def blocks(found: "Audit", pricing: Pricing) -> Iterator[Block]:
    own: dict[str, Any] = {
        "members": " → ".join(found.selected),
        "cost": pricing.cost["mean"],
        "score": found.scores["recommended"],
    }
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
    panel = Lines(lines, "mean cost a row", axis_title(found.goal))
    yield Figure("frontier", "What more money buys", reading, [panel], "frontier.csv")
    yield Listing("The frontier", "The cheapest first, with 95% intervals.", frontier_rows(found), "frontier.csv")
