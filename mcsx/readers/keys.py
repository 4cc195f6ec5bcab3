"""The search for the columns of a long table that say which item was answered, and by which member."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import combinations, product

import numpy as np

from mcsx.predictions.labels import factorize_array
from mcsx.readers.joining import named_like_id
from mcsx.readers.settings import PredictionSettings
from mcsx.readers.sheet import Column, columns_named

# The usual names of the column of answers, of the column of items, and of the column that says who answered.
ANSWER_NAME = re.compile(r"(?i)answer|label|response|prediction|vote|rating|verdict|judge?ment|annotation")
_ITEM_NAME = re.compile(r"(?i)\W?(item|task|question|example|sample|row)s?|.*(?-i:Id)")
QUESTION_NAME = re.compile(r"(?i)problem|query|qid")
_MEMBER_WORD = (
    r"(model|member|worker|annotator|judge|rater|labell?er|classifier|learner|method|system|coder|reviewer|voter"
    r"|grader|(?<![a-z])llm|workflow|wflow|[.]config|[.]user)"
)
_MEMBER_NAME = re.compile(rf"(?i)who|.*{_MEMBER_WORD}.*")
# A name that ends in such a word, as "WorkerId" does. "rater_2" and "model_a" are more often one member's answers.
PLAIN_MEMBER_NAME = re.compile(rf"(?i)who|.*{_MEMBER_WORD}s?[\W_]?(id|name)?")
# A value that occurs in more columns than this is taken to be a class, and not the name of an item or a member.
_MAX_COLUMNS_PER_KEY_VALUE = 12
# The share of a long table's lines that must have an (item, member) pair of their own. The rest are mistakes to report.
MIN_DISTINCT_PAIRS = 0.95
# `find_item_key` tries up to `_MAX_KEY_PARTS` columns together, out of the `_MAX_KEY_CANDIDATES` likeliest.
_MAX_KEY_PARTS = 5
_MAX_KEY_CANDIDATES = 12
# The number of one member's lines on which a key is tried, before it is tried on the whole table.
_TRIAL_LINES = 1000


def named_like_members(column: Column) -> bool:
    """Return whether a column seems to say who answered: it has a name such as "worker", and its values repeat."""
    if not _MEMBER_NAME.fullmatch(column.name) or column.fractions:
        return False
    return 1 < len(column.distinct) < len(column.cells)


def plainly_names_members(column: Column) -> bool:
    return named_like_members(column) and bool(PLAIN_MEMBER_NAME.fullmatch(column.name))


def count_combinations(columns: list[Column], lines: np.ndarray | slice = slice(None)) -> int:
    """Count the distinct combinations of the columns' values on the given lines."""
    codes = np.zeros(1, int)
    for column in columns:
        codes, _ = factorize_array(codes * (len(column.distinct) + 1) + column.positions[lines] + 1)
    return int(codes.max(initial=-1)) + 1


def determines(key: Column, column: Column) -> bool:
    """Return whether all the lines with the same value of `key` also have the same value of `column`."""
    return count_combinations([key, column]) == count_combinations([key])


def repeats_often(column: Column) -> bool:
    """Return whether a column's values occur on two lines or more, on average."""
    return 2 * len(column.distinct) <= len(column.cells)


def candidate_keys(
    columns: list[Column], settings: PredictionSettings, is_item: Callable[[Column], bool]
) -> Iterator[tuple[Column, Column]]:
    """Yield the pairs of columns that could be a long table's item and member columns, with the likeliest item first.

    In such a pair, the values in each column repeat, but a combination of the two values almost never does.
    """
    if not columns:
        return
    sheet = columns[0].sheet
    if settings.member and settings.id_name:
        yield columns_named([sheet], settings.id_name)[0], columns_named([sheet], settings.member)[0]
        return
    keys = _key_columns(columns)
    repeating = [column for column in keys if 1 < len(column.distinct) < sheet.n_rows]
    if settings.member:
        items, members = keys, columns_named([sheet], settings.member)
    else:
        items, members = repeating, [key for key in repeating if named_like_members(key) or repeats_often(key)]
    if settings.id_name:
        items = [item] if (item := sheet.find(settings.id_name)) else []
    items = [item for item in items if members and not ANSWER_NAME.fullmatch(item.name) and is_item(item)]
    for item, member in product(sorted(items, key=_item_rank), members):
        if item is not member and _pairs_identify_lines(item, member):
            yield item, member


def _key_columns(columns: list[Column]) -> list[Column]:
    """Return the columns that could name items or members. This leaves out the answers of a wide table's members."""
    discrete = [column for column in columns if not column.fractions and not column.is_nested]
    n_columns = Counter(value for column in discrete for value in column.distinct.tolist())

    def holds_classes(column: Column) -> bool:
        is_class = [n_columns[value] > _MAX_COLUMNS_PER_KEY_VALUE for value in column.distinct.tolist()]
        return 2 * column.counts[is_class].sum() >= column.counts.sum()

    return [c for c in discrete if named_like_items(c) or plainly_names_members(c) or not holds_classes(c)]


def named_like_items(column: Column) -> bool:
    return named_like_id(column) or bool(_ITEM_NAME.fullmatch(column.name))


def _item_rank(column: Column) -> tuple[bool, bool, int]:
    """Rank a column as the item's id. The more values a column has, the likelier it tells lines apart by chance."""
    return not repeats_often(column), not named_like_items(column), len(column.distinct)


def _pairs_identify_lines(item: Column, member: Column) -> bool:
    """Return whether the table looks like one row per answer: item ids repeat, but (item, member) pairs rarely do."""
    n_lines = len(item.cells)
    if not len(item.distinct) < MIN_DISTINCT_PAIRS * n_lines <= len(item.distinct) * len(member.distinct):
        return False
    missing_rate = np.mean((item.positions < 0) | (member.positions < 0))
    # If the member column's name shows that the table is long, a few empty cells are mistakes to report later.
    max_missing_rate = 0.05 if named_like_members(member) else 0
    if missing_rate > max_missing_rate:
        return False
    is_plausible_item = repeats_often(item) or named_like_items(item)
    return count_combinations([item, member]) >= (MIN_DISTINCT_PAIRS if is_plausible_item else 1) * n_lines


def find_item_key(member: Column, truth: Column | None) -> list[Column]:
    """Find the columns that together identify the items, such as an id and an epoch. Return [] if there are none.

    No member may answer an item twice, although the items must have two lines each on average. Columns of a wide table
    hardly ever meet both conditions by chance. An item's lines must also agree on `truth`, the true labels. If several
    sets of columns qualify, the one that makes the fewest items is returned.
    """
    n_lines = len(member.cells)
    trial_lines = np.flatnonzero(member.positions == member.counts.argmax())[:_TRIAL_LINES]
    candidates = _key_parts([column for column in member.sheet.columns.values() if column is not truth], member)
    # The keys to which no more columns need be added, because they suffice or already make too many items.
    n_items_by_key: dict[tuple[Column, ...], int] = {}
    for size in range(1, _MAX_KEY_PARTS + 1):
        for key in combinations(candidates, size):
            if any(set(smaller) <= set(key) for smaller in n_items_by_key):
                continue
            if count_combinations([*key], trial_lines) < len(trial_lines):
                continue
            n_items = count_combinations([*key])
            if 2 * n_items > n_lines or count_combinations([*key, member]) == n_lines:
                n_items_by_key[key] = n_items
    keys = [key for key, n_items in n_items_by_key.items() if 2 * n_items <= n_lines]
    keys = [key for key in keys if truth is None or fixes_true_label([*key], truth)]
    return [*min(keys, key=n_items_by_key.__getitem__)] if keys else []


def fixes_true_label(key: list[Column], truth: Column) -> bool:
    """Return whether the labelled lines with the same values of `key` all have the same true label."""
    labelled = np.flatnonzero(truth.positions >= 0)
    return count_combinations([*key, truth], labelled) == count_combinations(key, labelled)


def _key_parts(columns: list[Column], member: Column) -> list[Column]:
    """Return the likeliest parts of an item's id, leaving out the columns that only describe the member."""
    parts = [
        column
        for column in _key_columns(columns)
        if repeats_often(column) and column.positions.min() >= 0 and not ANSWER_NAME.fullmatch(column.name)
    ]
    parts = [column for column in parts if not determines(member, column)]
    return sorted(parts, key=lambda column: not named_like_items(column))[:_MAX_KEY_CANDIDATES]
