"""Read costs: of each decision for each true class, and of calling each member."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, suggestion, warn
from mcsx.readers.formats import read_cells
from mcsx.readers.layout import CURRENCY_SIGNS
from mcsx.readers.settings import PredictionArguments
from mcsx.readers.sheet import Column, Sheet


def read_matrix(path: Path) -> dict[str, dict[str, float]]:
    """By the first column's value, then by the other columns' names."""
    settings = PredictionArguments(path=path, header=True, missing=[])
    cells = read_cells(path.expanduser(), settings)
    cells.names[0] = "the rows' names"
    names, *columns = Sheet(cells, settings).columns.values()
    is_square = len(names.distinct) == len(names.positions) == len(columns)
    if not is_square or not all(column.numerals.all() and column.positions.min() >= 0 for column in columns):
        raise McsxError(
            f"'{path}' must name the classes in its header and in its first column, and hold a number in every other "
            "cell, as in the lines ',no,yes', 'no,0,1' and 'yes,5,0'."
        )
    rows = np.column_stack([_numbers(column) for column in columns]).tolist()
    titles = [column.name for column in columns]
    return {name: dict(zip(titles, row, strict=True)) for name, row in zip(names.texts(), rows, strict=True)}


def names_a_cost(title: object) -> bool:
    return str(title).casefold() in ("cost", "price")


def read_costs(path: Path) -> dict[str, Any]:
    """By member. The costs are in the column called cost or price, or else the second; the names in the first other."""
    settings = PredictionArguments(path=path, header=True, missing=[])
    read = Sheet(read_cells(path.expanduser(), settings), settings).columns.values()
    filled = [column for column in read if len(column.distinct) or names_a_cost(column.name)]
    names, *others = sorted(filled, key=lambda column: names_a_cost(column.name))
    columns = [column for column in others if names_a_cost(column.name)] or others
    if len(columns) != 1 or re.fullmatch(r"[\d.,]+", columns[0].name):
        raise McsxError(
            f"'{path}' must have the header 'member,cost', and then a line for each member, such as 'small,1'."
        )
    if names.positions.min() < 0:
        raise McsxError(f"{names.cell(-1)}. Name the member, or remove the line.")
    (column,), members = columns, [str(name) for name in names.texts()]
    if repeated := [name for name, count in Counter(members).items() if count > 1]:
        raise McsxError(f"'{path}' gives '{repeated[0]}' more than one cost. Keep one.")
    if len(currencies := {sign for text in column.distinct for sign in CURRENCY_SIGNS if sign in str(text)}) > 1:
        raise McsxError(f"'{path}' mixes the currencies {' and '.join(sorted(currencies))}. Give all costs in one.")
    if unread := [other.name for other in others if other is not column]:
        warn(f"Of '{path}', only the costs in '{column.name}' are read, and not {listing(unread)}.")
    return {name: cost for name, cost in zip(members, _numbers(column).tolist(), strict=True) if not np.isnan(cost)}


def _numbers(column: Column) -> np.ndarray:
    """The options that the usual message offers do not reach these tables."""
    try:
        return column.numbers()
    except McsxError:
        raise McsxError(f"{column.cell(column.unclear())}. Write a number plainly, as in 2500 or 2.5.") from None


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
