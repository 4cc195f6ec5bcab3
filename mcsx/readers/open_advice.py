"""Recognise open answers that are being read as classes, and suggest the option `open`.

Only the answers that are true, or on which two members agree, are counted. Stray replies in a table of classes are
neither, so they cannot make it look like open answers.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations, islice

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.predictions.open_answers import MIN_LONE_ANSWERS, advise_open_answers, look_like_open_answers
from mcsx.readers.keys import QUESTION_NAME, named_like_items
from mcsx.readers.member_columns import Expected, MemberColumns
from mcsx.readers.settings import AuditedSettings, PredictionSettings
from mcsx.readers.sheet import Sheet

# These limit the work on large inputs.
_MAX_COLUMNS, _MAX_ROWS = 16, 10_000
# Two columns answer the same questions if they are equal on this share of the rows.
_MIN_AGREEMENT = 0.2


def _could_be_open(settings: PredictionSettings, expected: Expected | None) -> bool:
    has_classes = settings.classes or expected or getattr(settings, "ordinal", False)
    return isinstance(settings, AuditedSettings) and not (settings.open or has_classes)


def _advice(settings: PredictionSettings) -> str:
    return advise_open_answers(f"give {settings.spell('open', True)}")


def warn_if_open(
    members: list[MemberColumns], y: np.ndarray | None, settings: PredictionSettings, expected: Expected | None
) -> None:
    """Warn if the members' labels and the true labels `y`, from tables of any layout, look like open answers."""
    if not _could_be_open(settings, expected) or any(member.probabilities for member in members):
        return
    columns = {member.columns[0] for member in members}
    texts = {column: column.answers() for column in columns if len(column.distinct) >= MIN_LONE_ANSWERS}
    if not texts:
        return
    votes: Counter[tuple[int, str | None]] = Counter()
    n_votes = 0
    for member in members:
        if member.columns[0] not in texts:
            continue
        if n_votes > _MAX_COLUMNS * _MAX_ROWS:
            break
        is_counted = member.rows < _MAX_ROWS
        n_votes += int(is_counted.sum())
        votes.update(zip(member.rows[is_counted], texts[member.columns[0]][member.lines[is_counted]], strict=True))
    agreed = [text for (_, text), count in votes.items() if text and count > 1]
    true_labels = [] if y is None else [label for label in y if label is not None]
    if any(look_like_open_answers(Counter(answers).values()) for answers in (agreed, true_labels)):
        warn(_advice(settings))


def _answers_by_item(sheets: list[Sheet], key: str | None) -> Iterator[dict[object, str]]:
    """Yield each varied column as a dict by item. `key` names the column of items, and None means the position.

    If an item has several lines, a column is yielded twice: with the item's last answer, and with its first.
    """
    for sheet in sheets:
        item = sheet.find(key) if key else None
        items = item.texts() if item else np.arange(sheet.n_rows)
        columns = [c for c in sheet.columns.values() if c is not item and len(c.distinct) >= MIN_LONE_ANSWERS]
        columns = [column for column in columns if not named_like_items(column)]
        # The true answers are often in the last column.
        for column in columns[-1:] + columns[:-1]:
            pairs = [(item_id, text) for item_id, text in zip(items, column.answers(), strict=True) if text]
            last = dict(pairs)
            yield last
            if len(last) < len(pairs):
                yield dict(reversed(pairs))


def _agree_like_open_answers(first: dict[object, str], second: dict[object, str]) -> bool:
    shared = [item for item in islice(first, _MAX_ROWS) if item in second]
    agreed = [first[item] for item in shared if first[item] == second[item]]
    counts = Counter(agreed)
    # Sparse features also agree often, but nearly always on the value 0.
    is_varied = 2 * max(counts.values(), default=0) < len(agreed)
    return (
        _MIN_AGREEMENT * len(shared) <= len(agreed) < len(shared)
        and is_varied
        and look_like_open_answers(counts.values())
    )


def _may_hold_open_answers(sheets: list[Sheet], settings: PredictionSettings) -> bool:
    """Guess whether tables hold open answers, without knowing their layout."""
    columns = sheets[0].columns.values()
    keys = [column.name for column in columns if named_like_items(column) or QUESTION_NAME.fullmatch(column.name)]
    return any(
        _agree_like_open_answers(*pair)
        for key in dict.fromkeys([settings.id_name, None, *keys[:3]])
        for pair in combinations(islice(_answers_by_item(sheets, key), _MAX_COLUMNS), 2)
    )


@contextmanager
def suggesting_open(sheets: list[Sheet], settings: PredictionSettings, expected: Expected | None) -> Iterator[None]:
    """Add a suggestion of the option `open` to any error from the block, if the option suits the tables."""
    try:
        yield
    except McsxError as error:
        if _could_be_open(settings, expected) and _may_hold_open_answers(sheets, settings):
            raise McsxError(f"{error}\n{_advice(settings)}") from None
        raise
