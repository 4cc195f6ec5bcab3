"""The reasons why a plan (which members to call, and when) asks each member or leaves it out."""

from typing import Any

from mcsx.jobs.audit.formatting import cost_text, percent_text
from mcsx.jobs.audit.outcome import AuditOutcome
from mcsx.jobs.audit.pricing import OWN_CHOICE, Pricing


def with_plan_reasons(audit: AuditOutcome, pricing: Pricing) -> list[dict[str, Any]]:
    """Return the rows of members.csv, with reasons that refer to the recommended plan and to how it was chosen."""
    return [record | {"reason": _reason(audit, pricing, record)} for record in audit.members]


def _reason(audit: AuditOutcome, pricing: Pricing, record: dict[str, Any]) -> str:
    member = record["member"]
    for number, step in enumerate(pricing.steps, 1):
        if step["member"] == member:
            reached, spent = percent_text(step["reached"]), cost_text(step["cost"] * step["reached"])
            return f"step {number} of the plan: asked on {reached} of the rows, which adds {spent} to the price"
    if pricing.recommended["plan"] != OWN_CHOICE:
        return f"not part of {pricing.recommended['plan']}, the plan that you chose"
    if member not in pricing.shortlist:
        return _why_not_tried(audit, pricing, record)
    if pricing.budget is not None:
        return f"tried, but no plan with it scored better and stayed safely within the budget of {pricing.budget:g}"
    return "tried, but adding it gave no cheaper plan that scored well enough"


def _why_not_tried(audit: AuditOutcome, pricing: Pricing, record: dict[str, Any]) -> str:
    """Say that a member was not shortlisted, and name a shortlisted member that is better value, if there is one."""
    text = f"not among the {len(pricing.shortlist)} members that were shortlisted for their score and price"
    for other in audit.members:
        name = other["member"]
        is_as_good = audit.goal.sign * (other["tuned_score"] - record["tuned_score"]) >= 0
        if name in pricing.shortlist and is_as_good and pricing.costs[name] <= pricing.costs[record["member"]]:
            return f"{text}; {name} scores at least as well and costs no more"
    return text
