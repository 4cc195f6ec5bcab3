"""Read two kinds of costs: a matrix of misclassification costs, and the price of calling each member."""

import json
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


def read_cost_matrix(path: Path) -> dict[str, dict[str, float]]:
    """Read a square cost matrix as `costs[row name][column name]`. The file's first column holds the row names."""
    settings = PredictionArguments(path=path, header=True, missing=[])
    cells = read_cells(path.expanduser(), settings)
    # Name the first column, or `Sheet` would set it aside as a saved index.
    cells.names[0] = "the rows' names"
    names, *columns = Sheet(cells, settings).columns.values()
    is_square = len(names.distinct) == len(names.positions) == len(columns)
    if not is_square or not all(column.number_mask.all() and column.positions.min() >= 0 for column in columns):
        raise McsxError(
            f"'{path}' is not a valid cost matrix. It must name the classes in its header and in its first column, and "
            "hold a number in every other cell, as in the three lines ',no,yes', 'no,0,1' and 'yes,5,0'. "
            "For the cost of calling each member, use --costs instead."
        )
    rows = np.column_stack([_read_numbers(column) for column in columns]).tolist()
    titles = [column.name for column in columns]
    return {name: dict(zip(titles, row, strict=True)) for name, row in zip(names.texts(), rows, strict=True)}


def _is_cost_column(name: object) -> bool:
    return str(name).casefold() in ("cost", "price")


def _check_no_repeats(path: Path, members: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(members).items() if count > 1]:
        raise McsxError(f"'{path}' gives '{repeated[0]}' more than one cost. Keep one cost for each member.")


def _read_json_costs(path: Path, members: Sequence[str]) -> dict[str, Any]:
    """Read costs from a JSON object such as {"small": 1}, or from a list such as [{"member": "small", "cost": 1}]."""
    advice = 'Write one object with a number for each member, such as {"small": 1, "large": 30}.'
    try:
        # Each object becomes a tuple of pairs, because a dict would hide a repeated name.
        content = json.loads(path.expanduser().read_bytes(), object_pairs_hook=tuple)
    except ValueError as error:
        if getattr(error, "msg", "") == "Extra data":
            # The file may be JSON Lines, which is read as a table.
            return _read_costs(path, members)
        raise McsxError(f"'{path}' is not valid JSON: {error}. {advice}") from None
    pairs = [_name_and_cost(record) for record in content] if isinstance(content, list) else content
    if not isinstance(pairs, list | tuple) or not all(pairs):
        raise McsxError(f"'{path}' does not give members' names with their costs. {advice}")
    for name, cost in pairs:
        if isinstance(cost, bool) or not isinstance(cost, int | float | str):
            raise McsxError(f"The cost of '{name}' in '{path}' is not a number. {advice}")
    _check_no_repeats(path, [str(name) for name, _ in pairs])
    return {str(name): cost for name, cost in pairs}


def _name_and_cost(record: Any) -> tuple[Any, ...]:
    """Return the name and the cost in a JSON object with two keys, one of them cost or price. Else return ()."""
    if not isinstance(record, tuple) or sorted(_is_cost_column(key) for key, _ in record) != [False, True]:
        return ()
    return tuple(value for _, value in sorted(record, key=lambda pair: _is_cost_column(pair[0])))


def _read_cost_sheet(path: Path, members: Sequence[str]) -> Sheet:
    """Read a table of costs. Its first line is data if it starts with a member's name or ends with a number."""
    settings = PredictionArguments(path=path, header=True, missing=[])
    cells = read_cells(path.expanduser(), settings)
    looks_like_data = cells.names[0] in members or re.fullmatch(r"[\d.,]+", cells.names[-1])
    if looks_like_data and not any(map(_is_cost_column, cells.names)):
        settings = PredictionArguments(path=path, header=False, missing=[])
        cells = read_cells(path.expanduser(), settings)
    return Sheet(cells, settings)


def _read_costs(path: Path, known_members: Sequence[str]) -> dict[str, Any]:
    """Read a table of members' costs, and return the costs by member name.

    The costs are in the column named cost or price, or, if the file has only two columns, in the second.
    The members' names are in the leftmost column that does not hold the costs.
    """
    sheet = _read_cost_sheet(path, known_members)
    filled = [column for column in sheet.columns.values() if len(column.distinct) or _is_cost_column(column.name)]
    names, *others = sorted(filled, key=lambda column: _is_cost_column(column.name))
    candidates = [column for column in others if _is_cost_column(column.name)] or others
    if len(candidates) != 1:
        raise McsxError(
            f"'{path}' must have a line for each member with its name and its cost, such as 'small,1'. If it has more "
            "columns, it must have a header that names one of them 'cost'."
        )
    if names.positions.min() < 0:
        raise McsxError(f"{names.describe_cell(-1)}. Fill in the member's name, or remove the line.")
    costs = candidates[0]
    members = [str(name) for name in names.texts()]
    _check_no_repeats(path, members)
    currencies = {sign for text in costs.distinct for sign in CURRENCY_SIGNS if sign in str(text)}
    if len(currencies) > 1:
        raise McsxError(
            f"'{path}' mixes the currencies {' and '.join(sorted(currencies))}. Give all costs in the same currency."
        )
    if ignored := [other.name for other in others if other is not costs]:
        warn(
            f"The costs in '{path}' are read from column '{costs.name}'. Other columns are ignored: {listing(ignored)}."
        )
    return {name: cost for name, cost in zip(members, _read_numbers(costs).tolist(), strict=True) if not np.isnan(cost)}


def _read_numbers(column: Column) -> np.ndarray:
    """Parse a column of costs as numbers, and raise an error that names the first invalid cell.

    The usual error suggests options for reading the file. Those do not apply to cost files, so it is replaced.
    """
    try:
        return column.numbers()
    except McsxError:
        bad_cell_sentence = column.describe_cell(column.first_invalid_number())
        raise McsxError(f"{bad_cell_sentence}. Write the cost as a plain number, such as 2500 or 2.5.") from None


def member_costs(given: Any, budget: float | None, names: Sequence[str]) -> np.ndarray | None:
    """Return the members' costs in the order of `names`, or None if no costs are given.

    `given` is a file, a data frame, a mapping from names to costs, or a sequence of costs in the members' order.
    """
    if given is None:
        if budget is not None:
            raise McsxError("A budget needs each member's cost. Give --costs FILE, or costs= in Python.")
        return None
    by_name = _costs_by_name(given, names)
    unknown = [name for name in by_name if name not in names]
    if missing := [name for name in names if name not in by_name]:
        advice = "Give every member a cost, even if it is 0."
        if unknown:
            advice = f"'{unknown[0]}' has a cost, but is not a member. {suggestion(unknown[0], missing)}"
        raise McsxError(f"There is no cost for {listing(missing)}. {advice}")
    if unknown:
        warn(f"The costs of {listing(unknown)} are not used, because no member has such a name.")
    costs = np.array([_validate_cost(name, by_name[name]) for name in names])
    if budget is not None and budget < costs.min():
        raise McsxError(
            f"A budget of {budget:g} is too small to call any member. The smallest possible budget is "
            f"{costs.min():g}, the cost of {names[int(costs.argmin())]}."
        )
    return costs


def _costs_by_name(given: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(given, str | Path):
        path = Path(given)
        is_json = path.suffix.lower() == ".json" and path.expanduser().is_file()
        return _read_json_costs(path, names) if is_json else _read_costs(path, names)
    if hasattr(given, "columns") and len(given.columns) == 2:
        name_then_cost = sorted(given.columns, key=_is_cost_column)
        given = dict(given[name_then_cost].to_numpy().tolist())
    if hasattr(given, "items"):
        return {str(name): cost for name, cost in given.items()}
    if np.shape(given) != (len(names),):
        raise McsxError(
            f"Give the costs as a dict from member names to costs, or as {len(names)} numbers in the order "
            f"{listing(names)}."
        )
    return dict(zip(names, given, strict=True))


def _validate_cost(name: str, cost: Any) -> float:
    try:
        number = float(cost)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise McsxError(f"The cost of '{name}' is {cost}. Give a finite number that is 0 or more.")
    return number
