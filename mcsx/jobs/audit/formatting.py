"""Text formats for an objective's scores and for costs. Units are converted for display only, not for storage."""

import math

from mcsx.components import Objective


def display_value(objective: Objective, value: float) -> float:
    """Convert a stored score to the unit in which it is shown.

    Log-loss is stored in bits, but shown in nats because other libraries report nats.
    """
    return value * math.log(2) if objective.unit == "bits" else value


def axis_title(objective: Objective) -> str:
    """Return the objective's name with its displayed unit, such as "log-loss (nats)"."""
    suffixes = {"bits": " (nats)", "score": ""}
    return objective.heading() + suffixes.get(objective.unit, f" ({objective.unit})")


def score_text(objective: Objective, score: float) -> str:
    if not math.isfinite(score):
        return "undefined"
    if objective.unit == "share of rows":
        return f"{score:.2%}"
    return f"{display_value(objective, score):,.4f}"


def difference_text(objective: Objective, difference: float, with_unit: bool = True) -> str:
    """Format a difference between two scores, with its sign. A positive `difference` must mean better."""
    if not math.isfinite(difference):
        return "undefined"
    if objective.unit == "share of rows":
        number, unit = f"{100 * difference:+z.2f}", " points"
    else:
        number = f"{display_value(objective, difference):+z,.4f}"
        unit = " nats" if objective.unit == "bits" else ""
    return number + unit if with_unit else number


def interval_text(objective: Objective, low: float, high: float) -> str:
    """Format the interval of a difference between two scores, such as "-0.40 to +1.25"."""
    return " to ".join(difference_text(objective, end, with_unit=False) for end in (low, high))


def gain_text(objective: Objective, gain: dict[str, float]) -> str:
    """Format a gain in score with its interval, such as "+0.42 points (95% interval -0.40 to +1.25)"."""
    interval = interval_text(objective, gain["low"], gain["high"])
    return f"{difference_text(objective, gain['mean'])} (95% interval {interval})"


def cost_text(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 1000 else f"{cost:.3g}"


def percent_text(proportion: float) -> str:
    """Format a proportion as a percentage, with up to two decimals if it is close to 0% or 100%."""
    distance_to_end = min(proportion, 1 - proportion)
    if distance_to_end > 0.02 or not 0 < proportion < 1:
        return f"{proportion:.0%}"
    if distance_to_end * 10 > 0.02:
        return f"{proportion:.1%}"
    return f"{proportion:.2%}"
