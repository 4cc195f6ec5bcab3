"""The part of an audit's report that deals with costs: which members to call and when, and the score at each cost."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from mcsx.components.objective import COST_UNIT
from mcsx.jobs.audit.formatting import axis_title, cost_text, display_value, gain_text, score_text
from mcsx.jobs.audit.outcome import AuditOutcome
from mcsx.jobs.audit.pricing import Pricing
from mcsx.results.html.charts import Block, Figure, Line, Lines, Listing

_LEGEND_LABELS = {"single member": "single members", "fixed subset": "fixed subsets", "cascade": "cascades"}
_KINDS_OF_PLAN = (
    "A fixed subset (A + B) asks all its members on every row, and a cascade (A → B) asks the next member only when it "
    "is not yet certain enough."
)
FRONTIER_CAPTION = (
    f"The table shows the best plans (which members to ask, and when) for other budgets. {_KINDS_OF_PLAN} Price is the "
    "listed plan's mean cost per row. The last two columns, with 95% intervals, come from cross-validation: in each "
    "fold, the audit chose a plan for the same budget again, and tested it on the held-out rows."
)


def main_findings(audit: AuditOutcome, pricing: Pricing) -> list[str]:
    """Return the opening paragraphs of an audit with `--costs`: its result, its plan, and the held-out scores."""
    return [_describe_result(audit, pricing), _describe_steps(audit, pricing), _describe_evidence(audit, pricing)]


def _score_name(audit: AuditOutcome) -> str:
    """Return the name of the score that the audit optimises, for use in the report.

    A score based on misclassification costs is named "cost of errors", so that readers do not confuse it with the cost
    of calling the members.
    """
    return "cost of errors" if audit.goal.unit == COST_UNIT else audit.goal.heading()


def _compare_prices(price: float, baseline: float) -> str:
    """Compare a price with a baseline price in words, such as "61% less than" or "the same as"."""
    if price < baseline:
        return f"{_percent(1 - price / baseline)} less than"
    if price <= 1.005 * baseline:
        return "the same as"
    if baseline == 0:
        return "more than"
    return f"{price / baseline - 1:.0%} more than"


def _describe_result(audit: AuditOutcome, pricing: Pricing) -> str:
    single_price = pricing.costs[audit.best_single]
    price = cost_text(pricing.price)
    price_comparison = _compare_prices(pricing.price, single_price)
    single_member = f"the best single member ({audit.best_single}, at {cost_text(single_price)})"
    score_name = _score_name(audit)
    plan_score = score_text(audit.goal, audit.scores["recommended"])
    single_score = score_text(audit.goal, audit.scores["best_single"])
    if pricing.budget is not None:
        return (
            f"Within a budget of {pricing.budget:g}, the best plan for calling the members costs {price} per row, "
            f"{price_comparison} {single_member}. Its {score_name} is {plan_score}, against {single_score} for the "
            "best single member."
        )
    if audit.selected == [audit.best_single]:
        return f"Use the best single member, {audit.best_single}. No cheaper plan scores as well."
    if audit.gain["high"] < 0:
        return (
            f"The recommended plan for calling the members costs {price} per row, {price_comparison} {single_member}. "
            f"It seemed as good on the training rows, but it is worse on held-out rows: its {score_name} is "
            f"{plan_score}, against {single_score} for the best single member. Give --cautious to accept only a plan "
            "that beats that member on the training rows, or --budget to spend more."
        )
    return (
        f"The recommended plan for calling the members costs {price} per row, {price_comparison} {single_member}. Its "
        f"{score_name} is {plan_score}, against {single_score} for the best single member. On the training rows, it "
        "was the cheapest plan that scored as well as that member. On held-out rows, it is not significantly worse."
    )


def _describe_steps(audit: AuditOutcome, pricing: Pricing) -> str:
    first, *later = pricing.steps
    if not later:
        return f"The plan: ask only {first['member']}. The saved recommendation calibrates its answers."
    sentences = [f"The plan: ask {first['member']} first."]
    for previous, step in zip(pricing.steps, later, strict=False):
        member, share_reached = step["member"], _percent(step["reached"])
        if previous["stop_at"] is None:
            sentences.append(f"Then ask {member} (on {share_reached} of the rows).")
        elif previous["stop_at"] == 0:
            sentences.append(f"If it gives no answer, ask {member} (on {share_reached} of the rows).")
        else:
            sentences.append(
                f"Stop if the certainty is at least {_percent(previous['stop_at'])}; otherwise ask {member} (on "
                f"{share_reached} of the rows)."
            )
    sentences.append(
        "Certainty is the calibrated probability of the most probable class, given all the answers so far. It is not "
        "the confidence that a member reports."
    )
    if audit.recommendation.gains is not None:
        sentences.append(
            "Some classes matter more to the score than others, so the plan multiplies each class's probability by a "
            "weight before it decides whether to stop."
        )
    return " ".join(sentences)


def _percent(proportion: float) -> str:
    """Format a proportion as a percentage, with up to two decimals if it is close to 0% or 100%."""
    distance_to_end = min(proportion, 1 - proportion)
    if distance_to_end > 0.02 or not 0 < proportion < 1:
        return f"{proportion:.0%}"
    if distance_to_end * 10 > 0.02:
        return f"{proportion:.1%}"
    return f"{proportion:.2%}"


def _describe_evidence(audit: AuditOutcome, pricing: Pricing) -> str:
    cost = pricing.cost
    plan_cost = _with_interval(cost["mean"], cost["low"], cost["high"], cost_text, "95% interval ")
    single_cost = cost_text(pricing.single_cost)
    if single_cost != cost_text(pricing.costs[audit.best_single]):
        single_cost += " (the best member differs between folds)"
    text = (
        "The scores come from cross-validation: in each fold, the audit chose a plan again and tested it on the "
        f"held-out rows. On those rows, these plans cost {plan_cost} per row. The best single member, calibrated and "
        f"tuned like the plans, cost {single_cost}. The plans' gain over that member was "
        f"{gain_text(audit.goal, audit.gain)}."
    )
    if pricing.weighted:
        text += " The row weights apply to the costs too: a row of weight 3 counts as three rows."
    return text


def _with_interval(mean: float, low: float, high: float, to_text: Callable[[float], str], prefix: str = "") -> str:
    """Format a value followed by its interval. The interval is left out if both ends look the same when formatted."""
    if to_text(low) == to_text(high):
        return to_text(mean)
    return f"{to_text(mean)} ({prefix}{to_text(low)} to {to_text(high)})"


def _recommended_record(audit: AuditOutcome, pricing: Pricing) -> dict[str, Any]:
    """Return the recommendation's members, cost and score as one row for the table of costs and scores."""
    return {
        "members": " → ".join(audit.selected),
        "kind": "recommended",
        "price": pricing.price,
        "cost": pricing.cost["mean"],
        "cost_low": pricing.cost["low"],
        "cost_high": pricing.cost["high"],
        **dict.fromkeys(("score", "score_low", "score_high"), audit.scores["recommended"]),
    }


def frontier_rows(audit: AuditOutcome) -> list[dict[str, str]]:
    """Format the table of cascades and ensembles with their costs and scores, cheapest first.

    The table is empty if no costs were given.
    """
    if not audit.pricing:
        return []
    records = [*audit.pricing.frontier, _recommended_record(audit, audit.pricing)]
    format_score = partial(score_text, audit.goal)
    return [
        {
            "members": record["members"],
            "kind": record["kind"],
            "price": cost_text(record["price"]),
            "held-out cost": _with_interval(record["cost"], record["cost_low"], record["cost_high"], cost_text),
            _score_name(audit): _with_interval(
                record["score"], record["score_low"], record["score_high"], format_score
            ),
        }
        for record in sorted(records, key=lambda record: record["price"])
    ]


def page_blocks(audit: AuditOutcome, pricing: Pricing) -> Iterator[Block]:
    """Yield the figure and the table that show the score of each cascade or ensemble against its cost."""
    records_by_label = {
        label: [record for record in pricing.frontier if record["kind"] == kind]
        for kind, label in _LEGEND_LABELS.items()
    }
    records_by_label["recommended"] = [_recommended_record(audit, pricing)]
    lines = [
        Line(
            label,
            [record["cost"] for record in records],
            [display_value(audit.goal, record["score"]) for record in records],
            joined=label == _LEGEND_LABELS["cascade"],
            names=[record["members"] for record in records],
        )
        for label, records in records_by_label.items()
        if records
    ]
    caption = (
        f"Each point is the held-out cost and score of one plan for asking the members. {_KINDS_OF_PLAN} The "
        "cross-validation folds may choose different plans for one budget, so the point's name shows the plan chosen "
        "from all the rows."
    )
    y_title = axis_title(audit.goal).replace(audit.goal.heading(), _score_name(audit), 1)
    yield Figure(
        "frontier", "What more money buys", caption, [Lines(lines, "mean cost per row", y_title)], "frontier.csv"
    )
    yield Listing("Plans at each price", FRONTIER_CAPTION, frontier_rows(audit), "frontier.csv")
