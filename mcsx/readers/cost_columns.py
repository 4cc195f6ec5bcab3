"""Find and read the columns that say what each answer cost, such as "Google:cost"."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from mcsx.errors import McsxError, listing
from mcsx.predictions.labels import Vocabulary
from mcsx.readers.keys import named_like_members
from mcsx.readers.layout import CURRENCY_SIGNS
from mcsx.readers.member_columns import MemberColumns
from mcsx.readers.roles import model_words
from mcsx.readers.sheet import Column, Sheet

COST_NAMES = ("cost", "price")


def owner_name(column: Column, cost_name: str) -> str | None:
    """Return "rf" for a column named like "rf:cost" or "rf_cost", "" for plain "cost", and None for any other."""
    match = re.fullmatch(rf"(?is)(?:(.+?)[ :_./|-]+)?{re.escape(cost_name)}", column.name)
    return match and (match[1] or "")


def find_cost_columns(
    columns: Sequence[Column], asked_name: str | None, classes: Vocabulary, sheets: Sequence[Sheet]
) -> dict[Column, str]:
    """Map each of one table's columns that holds costs to the word that marks it, such as "cost".

    `asked_name` is the word that the user gave. The usual words count too, but only where the column cannot be a
    member, because "low_cost" may be a model's name, and "rf:cost" may be the probability of a class named "cost".
    """
    found = {}
    for name in (*COST_NAMES, *filter(None, [asked_name])):
        owners = {column: owner for column in columns if (owner := owner_name(column, name)) is not None}
        for column, owner in owners.items():
            answers = column.sheet.find(owner) if owner else None
            may_be_class = classes.find(name) is not None or not (classes.keys or name == asked_name)
            if column.name in owners.values() or (owner and may_be_class and not answers):
                continue
            if name == asked_name or column.name.casefold().endswith(f":{name}"):
                found[column] = name
            elif column.is_numeric and 2 * len(classes.unknown_places(column.distinct_labels)) > len(column.distinct):
                is_in_other_file = any(sheet.find(name) for sheet in sheets if sheet is not column.sheet)
                is_one_model = is_in_other_file or any(map(named_like_members, columns))
                if (answers and not answers.fractions) or (is_one_model and not owner):
                    found[column] = name
    return found


def cost_column_of(member: MemberColumns, columns: Collection[Column], name: str, is_alone: bool) -> Column | None:
    """Choose the member's column among the columns of costs. `is_alone` says that its table has no other member."""
    owners = {column: owner for column in columns if (owner := owner_name(column, name)) is not None}
    exact = [column for column, owner in owners.items() if owner == member.name or (is_alone and not owner)]
    similar = [column for column, owner in owners.items() if owner and model_words(owner) == model_words(member.name)]
    matches = exact or similar
    if len(matches) > 1:
        raise McsxError(
            f"Several columns of '{matches[0].sheet.path}' could hold the same costs: "
            f"{listing(column.name for column in matches)}. Keep only one."
        )
    return next(iter(matches), None)


def cost_numbers(column: Column) -> np.ndarray:
    """Parse a column of costs as numbers, and raise an error that names the first invalid cell.

    The usual error suggests options for reading the file. Those do not apply to costs, so it is replaced.
    """
    try:
        return column.numbers()
    except McsxError:
        bad_cell_sentence = column.describe_cell(column.first_invalid_number())
        raise McsxError(f"{bad_cell_sentence}. Write the cost as a plain number, such as 2500 or 2.5.") from None


def check_one_currency(columns: Collection[Column]) -> None:
    texts = "".join(text for column in columns if not column.is_typed for text in column.distinct)
    if len(currencies := sorted(sign for sign in CURRENCY_SIGNS if sign in texts)) > 1:
        raise McsxError(
            f"The costs in {listing({f'{column.sheet.path}': None for column in columns})} mix the currencies "
            f"{' and '.join(currencies)}. Give all costs in the same currency."
        )


def read_row_costs(members: Sequence[MemberColumns], answered: np.ndarray) -> np.ndarray:
    """Read each member's column `cost` as rows × members. A cost may be NaN only where `answered` is False."""
    columns = [member.cost for member in members if member.cost]
    numbers = {column: cost_numbers(column) for column in dict.fromkeys(columns)}
    check_one_currency(numbers)
    costs = np.full(answered.shape, np.nan)
    for index, (member, column) in enumerate(zip(members, columns, strict=True)):
        costs[member.rows, index] = values = numbers[column][member.lines]
        is_invalid = (values < 0) | (np.isnan(values) & answered[member.rows, index])
        if is_invalid.any():
            line = member.lines[is_invalid.argmax()]
            value = "no value" if np.isnan(numbers[column][line]) else f"{numbers[column][line]:g}"
            raise McsxError(
                f"{column.sheet.describe_row(line)} has {value} in column '{column.name}'. Give every answer of "
                f"'{member.name}' a cost of 0 or more."
            )
    return costs
