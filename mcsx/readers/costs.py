"""Read two kinds of costs: a matrix of misclassification costs, and the price of calling each member."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, suggestion, warn
from mcsx.predictions import Predictions
from mcsx.predictions.frames import index_ids, named_columns
from mcsx.readers.cost_columns import COST_NAMES, check_one_currency, cost_numbers
from mcsx.readers.cost_tables import read_cost_table
from mcsx.readers.formats import read_cells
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
    rows = np.column_stack([cost_numbers(column) for column in columns]).tolist()
    titles = [column.name for column in columns]
    return {name: dict(zip(titles, row, strict=True)) for name, row in zip(names.texts(), rows, strict=True)}


def _is_cost_column(name: object) -> bool:
    return str(name).casefold() in COST_NAMES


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
    """Read a table of costs. Its first line is data if it starts with a member's name or ends with a number.

    The header of a table with a column per member may look the same, but its first column does not list them.
    """
    settings = PredictionArguments(path=path, header=True, missing=[])
    cells = read_cells(path.expanduser(), settings)
    looks_like_data = cells.names[0] in members or re.fullmatch(r"[\d.,]+", cells.names[-1])
    first_column = {cells.names[0], *map(str, cells.columns[0])}
    lists_members = len(set(cells.names) & set(members)) > 1 and not first_column.issuperset(members)
    if looks_like_data and not lists_members and not any(map(_is_cost_column, cells.names)):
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
    check_one_currency([costs])
    if ignored := [other.name for other in others if other is not costs]:
        warn(
            f"The costs in '{path}' are read from column '{costs.name}'. Other columns are ignored: {listing(ignored)}."
        )
    return {name: cost for name, cost in zip(members, cost_numbers(costs).tolist(), strict=True) if not np.isnan(cost)}


def with_costs(p: Predictions, given: Any, left_out: Sequence[str] = ()) -> tuple[Predictions, np.ndarray | None]:
    """Read the option `costs`, and return the predictions and each member's fixed price.

    Costs that differ by row go into the predictions instead, so that they follow the rows. The prices are then None, as
    they are if there are no costs at all. `left_out` names further members, whose costs are not needed.
    """
    if given is None:
        return p, None
    if p.costs is not None:
        warn("The columns of costs in the predictions are not used, because costs were also given separately.")
    sheet = _table_of(given, p)
    costs = read_cost_table(sheet, p, [*p.names, *left_out]) if sheet else None
    return replace(p, costs=costs), member_costs(given, p.names, left_out) if costs is None else None


def _table_of(given: Any, p: Predictions) -> Sheet | None:
    """Return the costs as a table with a header, or None if they cannot hold a cost for each row."""
    if isinstance(given, str | Path):
        path = Path(given)
        if path.suffix.lower() == ".json":
            return None
        if not path.expanduser().exists() and not path.suffix:
            raise McsxError(f"There is no file '{path}'. If it is a column of the predictions, give --cost-column.")
        return _read_cost_sheet(path, p.names)
    columns = named_columns(given)
    if columns is None and (array := np.array(given, dtype=object)).ndim == 2:
        if array.shape != p.codes.shape:
            raise McsxError(f"The costs have the shape {array.shape}, but need rows × members, {p.codes.shape}.")
        columns = dict(zip(p.names, array.T, strict=True))
    lengths = [len(values) for values in (columns or {}).values() if np.ndim(values)]
    if not columns or not lengths:
        return None
    # A member with a fixed price may stand beside members whose costs differ by row.
    columns = {name: values if np.ndim(values) else [values] * lengths[0] for name, values in columns.items()}
    sheet = Sheet.of_frame(columns, PredictionArguments(path=Path("costs"), missing=[]))
    if (ids := index_ids(given)) is not None and not np.array_equal(ids, np.arange(len(ids))):
        sheet.index = Column(sheet, "the index", ids)
    return sheet


def member_costs(given: Any, names: Sequence[str], left_out: Sequence[str] = ()) -> np.ndarray:
    """Return the members' fixed prices in the order of `names`.

    `given` is a file, a data frame, a mapping from names to costs, or a sequence of costs in the members' order.
    """
    by_name = _costs_by_name(given, names)
    unknown = [name for name in by_name if name not in (*names, *left_out)]
    if missing := [name for name in names if name not in by_name]:
        advice = "Give every member a cost, even if it is 0."
        if unknown:
            advice = f"'{unknown[0]}' has a cost, but is not a member. {suggestion(unknown[0], missing)}"
        raise McsxError(f"There is no cost for {listing(missing)}. {advice}")
    if unknown:
        warn(f"The costs of {listing(unknown)} are not used, because no member has such a name.")
    return np.array([_validate_cost(name, by_name[name]) for name in names])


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
