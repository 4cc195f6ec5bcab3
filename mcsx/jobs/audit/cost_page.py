"""The part of an audit's report that deals with costs: which members to call and when, and the score at each cost."""

import argparse
import shlex
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from mcsx.components.objective import COST_UNIT
from mcsx.fitting.thresholds import has_thresholds
from mcsx.jobs.audit.formatting import (
    axis_title,
    cost_text,
    difference_text,
    display_value,
    gain_text,
    percent_text,
    score_text,
)
from mcsx.jobs.audit.outcome import AuditOutcome
from mcsx.jobs.audit.pricing import OWN_CHOICE, Pricing
from mcsx.results.html.charts import Advice, Block, Figure, Line, Lines, Listing

_LEGEND_LABELS = {"single member": "single members", "fixed subset": "fixed subsets", "cascade": "cascades"}
# The report says so if a member's cost on the rows that reach it differs from its mean by more than this share.
_NOTABLE_DIFFERENCE = 0.1
FRONTIER_CAPTION = (
    "A plan says which members to ask, and when. The plan that this audit saved is first. The others follow, cheapest "
    "first. A single member comes last if a cheaper plan scores better. Price is the plan's mean cost per row, with "
    "a 95% interval for a new batch as large as the audited one. The held-out cost and the score, with its 95% "
    "interval, come from cross-validation. Each fold chose its own plan for the same budget, so the held-out cost can "
    "differ from the price. To save another plan, repeat the audit with --plan and the plan's name."
)


def main_findings(audit: AuditOutcome, pricing: Pricing) -> list[str]:
    """Return the opening paragraphs of an audit with `--costs`: its result, its plan, and the held-out scores."""
    return [
        _describe_result(audit, pricing),
        _describe_steps(audit, pricing),
        *_describe_price(audit, pricing),
        *_describe_row_costs(pricing),
        _describe_evidence(audit, pricing),
    ]


def _score_name(audit: AuditOutcome) -> str:
    """Return the name of the score that the audit optimises, for use in the report.

    A score based on misclassification costs is named "cost of errors", so that readers do not confuse it with the cost
    of calling the members.
    """
    return "cost of errors" if audit.goal.unit == COST_UNIT else audit.goal.heading()


def _compare_prices(price: float, baseline: float) -> str:
    """Compare a price with a baseline price in words, such as "61% less than" or "the same as"."""
    if price < baseline:
        return f"{percent_text(1 - price / baseline)} less than"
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
    if pricing.recommended["plan"] != OWN_CHOICE:
        return (
            f"You chose the plan {pricing.recommended['plan']}. It costs {price} per row, {price_comparison} "
            f"{single_member}. Its {score_name} is {plan_score}, against {single_score} for the best single member."
        )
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
        "was the cheapest plan that scored as well as that member. On held-out rows, it is "
        f"{_describe_held_out_gain(audit)}."
    )


def _describe_held_out_gain(audit: AuditOutcome) -> str:
    if audit.gain["low"] >= 0:
        return "significantly better" if audit.gain["low"] > 0 else "not significantly worse"
    loss = difference_text(audit.goal, -audit.gain["low"]).removeprefix("+")
    return f"not significantly worse, but the 95% interval allows a loss of up to {loss}"


def _describe_steps(audit: AuditOutcome, pricing: Pricing) -> str:
    first, *later = pricing.steps
    if not later:
        plan = f"The plan: ask only {first['member']}. The saved recommendation calibrates its answers."
        return plan + _describe_person_step(audit)
    sentences = [f"The plan: ask {first['member']} first."]
    for previous, step in zip(pricing.steps, later, strict=False):
        member, share_reached = step["member"], percent_text(step["reached"])
        if previous["stop_at"] is None:
            sentences.append(f"Then ask {member} (on {share_reached} of the rows).")
        elif previous["stop_at"] == 0:
            sentences.append(f"If it gives no answer, ask {member} (on {share_reached} of the rows).")
        else:
            sentences.append(
                f"Stop if the certainty is at least {percent_text(previous['stop_at'])}; otherwise ask {member} (on "
                f"{share_reached} of the rows)."
            )
    sentences[-1] += _describe_person_step(audit)
    sentences.append(
        "Certainty is the calibrated probability of the most probable label, given all the answers so far. It is not "
        "the confidence that a member reports."
    )
    if audit.recommendation.gains is not None and has_thresholds(audit.goal):
        sentences.append(
            "Some classes matter more to the score than others, so the plan multiplies each class's probability by a "
            "weight before it decides whether to stop."
        )
    return " ".join(sentences)


def _describe_person_step(audit: AuditOutcome) -> str:
    """Return the sentence that adds a person as the plan's last step, if a limit on the error defers rows."""
    if not audit.guarantee or audit.guarantee.promise.kind != "max_error":
        return ""
    deferred = percent_text(1 - audit.guarantee.recommended.measured["automated"])
    return (
        f" Last, ask a person if the rule defers the row (on {deferred} of the calibration rows). The prices leave out "
        "that person's work."
    )


def _describe_price(audit: AuditOutcome, pricing: Pricing) -> list[str]:
    """Say what the saved plan will cost on new rows, unless it costs the same on every row."""
    low, high = (cost_text(pricing.recommended[end]) for end in ("price_low", "price_high"))
    if low == high:
        return []
    return [
        f"On {audit.n_rows:,} new rows like the audited ones, expect the saved plan to cost {low} to {high} per row "
        "(95% interval). A smaller batch varies more."
    ]


def _describe_row_costs(pricing: Pricing) -> list[str]:
    """Say that costs differ by row, and name the members whose rows in the plan cost more or less than usual."""
    if not pricing.by_row:
        return []
    sentences = ["Each row counts at its own cost, and a member's price is its mean cost over all the rows."]
    for step in pricing.steps:
        usual = pricing.costs[step["member"]]
        if abs(step["cost"] - usual) > _NOTABLE_DIFFERENCE * usual:
            sentences.append(
                f"On the rows that reach it, {step['member']} costs {cost_text(step['cost'])} per call, against "
                f"{cost_text(usual)} over all the rows."
            )
    return [" ".join(sentences)]


def _describe_evidence(audit: AuditOutcome, pricing: Pricing) -> str:
    plan_cost = cost_text(pricing.cost["mean"])
    single_cost = cost_text(pricing.single_cost)
    scores_same_costs = not pricing.by_row or audit.n_scored == audit.n_rows
    if scores_same_costs and single_cost != cost_text(pricing.costs[audit.best_single]):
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


def _with_interval(record: dict[str, Any], key: str, to_text: Callable[[float], str]) -> str:
    """Format a value followed by its interval. The interval is left out if both ends look the same when formatted."""
    value, low, high = (to_text(record[name]) for name in (key, f"{key}_low", f"{key}_high"))
    return value if low == high else f"{value} ({low} to {high})"


def _in_reading_order(audit: AuditOutcome, pricing: Pricing) -> list[dict[str, Any]]:
    """Sort the frontier so that a table that is cut off still shows the recommended plan and the useful ones."""

    def is_outdone_member(record: dict[str, Any]) -> bool:
        return record["kind"] == "single member" and any(
            other["price"] < record["price"] and audit.goal.sign * (other["score"] - record["score"]) > 0
            for other in pricing.frontier
        )

    return sorted(pricing.frontier, key=lambda record: (record["recommended"] == "no", is_outdone_member(record)))


def _marked_name(record: dict[str, Any]) -> str:
    is_chosen_by_name = record["recommended"] == "yes" and record["plan"] != OWN_CHOICE
    return f"{record['plan']} (chosen)" if is_chosen_by_name else record["plan"]


def frontier_rows(audit: AuditOutcome, detail: str = "members") -> list[dict[str, str]]:
    """Format the table of plans with their costs and scores. It is empty if no costs were given.

    `detail` is the column that describes a plan: its "members", or its "steps", which need more room.
    """
    if not audit.pricing:
        return []
    return [
        {
            "plan": _marked_name(record),
            detail: record[detail],
            "price": _with_interval(record, "price", cost_text),
            "held-out cost": cost_text(record["cost"]),
            _score_name(audit): _with_interval(record, "score", partial(score_text, audit.goal)),
        }
        for record in _in_reading_order(audit, audit.pricing)
    ]


def _command_with(command: str, flag: str, value: str, suffix: str) -> str:
    """Rewrite the audit's `command` so that `flag` chooses the plan, and `suffix` ends the output folder's name."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for replaced in ("--plan", "--budget", "--out"):
        parser.add_argument(replaced)
    old, (program, subcommand, *others) = parser.parse_known_args(shlex.split(command))
    folder = Path(old.out) if Path(old.out or "").name else "plan"
    return shlex.join([program, subcommand, flag, value, "--out", f"{folder}-{suffix}", *others])


def _command_blocks(audit: AuditOutcome, pricing: Pricing, command: str) -> Iterator[Block]:
    """Yield the commands that save another plan. `command` made this audit, and is empty for a call from Python."""
    others = [record["plan"] for record in _in_reading_order(audit, pricing)[1:]]
    budget = f"{pricing.costs[audit.best_single]:.15g}"
    if command.startswith("mcsx audit "):
        how = "Run it in the folder where you ran this audit. It writes a new report and recommendation"
        commands = [_command_with(command, "--plan", name, name) for name in others]
        budget_command = _command_with(command, "--budget", budget, "budget")
    else:
        how = "In place of the dots, give the same arguments as for this audit, but no budget"
        commands = [f'mcsx.audit(..., plan="{name}")' for name in others]
        budget_command = f"mcsx.audit(..., budget={budget})"
    yield Listing(
        "Save another plan",
        f"This audit saved the first plan in the table above. Each command saves the named plan instead. {how}.",
        [{"plan": name, "command": text} for name, text in zip(others, commands, strict=True)],
    )
    yield Advice(
        "Plan for your own budget",
        "Give --budget to get the best plan for any mean cost per row. The audit leaves a safety margin for new rows, "
        "so a price from the table, used as the budget, may give a cheaper plan than the listed one. The budget in "
        "this example is the price of the best single member.",
        budget_command,
    )


def _frontier_figure(audit: AuditOutcome, pricing: Pricing) -> Figure:
    others = [record for record in pricing.frontier if record["recommended"] == "no"]
    records_by_label = {
        label: [record for record in others if record["kind"] == kind] for kind, label in _LEGEND_LABELS.items()
    }
    saved_label = "recommended" if pricing.recommended["plan"] == OWN_CHOICE else "chosen"
    records_by_label[saved_label] = [pricing.recommended]
    lines = [
        Line(
            label,
            [record["cost"] for record in records],
            [display_value(audit.goal, record["score"]) for record in records],
            joined=label == _LEGEND_LABELS["cascade"],
            names=[f"{record['plan']} ({record['members']})" for record in records],
            tags=[record["plan"] for record in records],
        )
        for label, records in records_by_label.items()
        if records
    ]
    caption = (
        "Each point is the held-out cost and score of one plan, and has the same name as in the table below. Where "
        "there is no room for a name, point at the dot to see it. A fixed subset (A + B) asks all its members on every "
        "row, and a cascade (A → B) asks the next member only when it is not yet certain enough."
    )
    y_title = axis_title(audit.goal).replace(audit.goal.heading(), _score_name(audit), 1)
    panel = Lines(lines, "mean cost per row", y_title)
    return Figure("frontier", "What more money buys", caption, [panel], "frontier.csv")


def page_blocks(audit: AuditOutcome, command: str) -> Iterator[Block]:
    """Yield the figure and the table of each plan's score against its cost, and the commands that save a plan.

    There are none if no costs were given.
    """
    if audit.pricing:
        yield _frontier_figure(audit, audit.pricing)
        yield Listing("Plans at each price", FRONTIER_CAPTION, frontier_rows(audit, "steps"), "frontier.csv")
        yield from _command_blocks(audit, audit.pricing, command)
