"""What each member costs, as its user gave it."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, suggestion, warn
from mcsx.files.tables.matrices import names_a_cost, read_costs


def member_costs(given: Any, budget: float | None, names: Sequence[str]) -> np.ndarray | None:
    """From a file, a mapping by name, or numbers in the members' order."""
    if given is None:
        if budget is not None:
            raise McsxError("A budget needs each member's cost. Give --costs FILE; in Python, costs=.")
        return None
    by_name = _by_name(given, names)
    strangers = [name for name in by_name if name not in names]
    if missing := [name for name in names if name not in by_name]:
        misspelt = (
            f" '{strangers[0]}' has one, but is no member. {suggestion(strangers[0], missing)}" if strangers else ""
        )
        raise McsxError(
            f"There is no cost for {listing(missing)}.{misspelt or ' Give every member one, even if it is 0.'}"
        )
    if strangers:
        warn(f"The costs of {listing(strangers)} are not used, since no member has such a name.")
    costs = np.array([_checked(name, by_name[name]) for name in names])
    if budget is not None and budget < costs.min():
        raise McsxError(
            f"No plan meets a budget of {budget:g}. The least that would is {costs.min():g}, the cost of "
            f"{names[int(costs.argmin())]}."
        )
    return costs


def _by_name(given: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(given, str | Path):
        return read_costs(Path(given))
    if hasattr(given, "columns") and len(given.columns) == 2:
        given = dict(given[sorted(given.columns, key=names_a_cost)].to_numpy().tolist())
    if hasattr(given, "items"):
        return {str(name): cost for name, cost in given.items()}
    if np.shape(given) != (len(names),):
        raise McsxError(
            f"Give the costs in a dict by member, or as {len(names)} numbers in the order {listing(names)}."
        )
    return dict(zip(names, given, strict=True))


def _checked(name: str, cost: Any) -> float:
    try:
        number = float(cost)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise McsxError(f"The cost of '{name}' is {cost}. Give a number, 0 or more.")
    return number
