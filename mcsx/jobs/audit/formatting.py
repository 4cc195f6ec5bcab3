"""An objective's values as they are printed. Stored values keep their unit."""

import math

from mcsx.components import Objective


def printed(objective: Objective, value: float) -> float:
    """Everyone else gives log-loss in nats."""
    return value * math.log(2) if objective.unit == "bits" else value


def axis_title(objective: Objective) -> str:
    units = {"bits": " (nats)", "score": ""}
    return objective.heading() + units.get(objective.unit, f" ({objective.unit})")


def score_text(objective: Objective, score: float) -> str:
    if not math.isfinite(score):
        return "undefined"
    return f"{score:.2%}" if objective.unit == "share of rows" else f"{printed(objective, score):,.4f}"


def difference_text(objective: Objective, difference: float, with_unit: bool = True) -> str:
    """Signed so that plus is better."""
    if not math.isfinite(difference):
        return "undefined"
    if objective.unit == "share of rows":
        return f"{100 * difference:+z.2f}" + " points" * with_unit
    return f"{printed(objective, difference):+z,.4f}" + " nats" * (with_unit and objective.unit == "bits")


def interval_text(objective: Objective, low: float, high: float) -> str:
    return " to ".join(difference_text(objective, end, with_unit=False) for end in (low, high))


def gain_text(objective: Objective, gain: dict[str, float]) -> str:
    interval = interval_text(objective, gain["low"], gain["high"])
    return f"{difference_text(objective, gain['mean'])} (95% interval {interval})"


def cost_text(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 1000 else f"{cost:.3g}"
