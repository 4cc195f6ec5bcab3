"""The columns of one member, and how their names tell the member and the class."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions.alignment import split_at_class
from mcsx.predictions.labels import Key, Vocabulary
from mcsx.predictions.validation import SUM_TOLERANCE
from mcsx.readers.settings import PredictionSettings
from mcsx.readers.sheet import Column

_SEPARATORS = "_:./|- [("
_PROBABILITY_WORD = re.compile(r"(?i)((^|[\W_]+)(p|probs?|proba|probability|score)([\W_]+class)?|^[.]pred)$")
_SPLIT_WORD = re.compile(r"oof|cv|train|test|dev|val(id|idation)?|holdout|new|pred(s|ictions?)?|sub(mission)?")


@dataclass(eq=False)
class MemberColumns:
    """A column of labels; or probabilities, in a column for each class or for one of two, which may be unknown."""

    name: str
    labels: Column | None = None
    probabilities: dict[Key | None, Column] = field(default_factory=dict)
    # Its answers stand in these `lines` of its sheet, and are about these `rows` of the predictions.
    lines: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    confidence: Column | None = None

    @property
    def columns(self) -> list[Column]:
        return [self.labels] if self.labels else list(self.probabilities.values())

    def spread(self, values: np.ndarray, n_rows: int) -> np.ndarray:
        """Turn a value for each line of its sheet into one for each row, with None or NaN where it has no answer."""
        by_row = np.full((n_rows, *values.shape[1:]), None if values.dtype == object else np.nan)
        by_row[self.rows] = values[self.lines]
        return by_row


@dataclass(frozen=True)
class Expected:
    """What an audit found, and new rows of the same models must be read as, however few they are."""

    members: Sequence[str]
    classes: np.ndarray
    probabilities: bool
    left_out: Sequence[str] = ()

    def knows(self, name: str) -> bool:
        audited = (*self.members, *self.left_out)
        return name in audited or (bool(_bare(name)) and _bare(name) in map(_bare, audited))

    def matched(self, names: Sequence[str]) -> dict[str, str]:
        """The member that each name stands for: its namesake, or the one called the same but for words like oof."""
        members, audited = {name: name for name in names if name in self.members}, [*self.members, *self.left_out]
        unknown = [name for name in names if name not in audited]
        for member in (member for member in self.members if member not in members):
            alike = [name for name in unknown if _bare(name) == _bare(member)]
            if len(alike) == 1 and [*map(_bare, audited)].count(_bare(member)) == 1:
                members[alike[0]] = member
        if len(self.members) == len(names) == 1 and not self.knows(names[0]):
            warn(f"'{names[0]}' is taken as the predictions of '{self.members[0]}', the one model that is kept.")
            return {names[0]: self.members[0]}
        return members


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _bare(name: str) -> list[str]:
    return [word for word in words(name) if not _SPLIT_WORD.fullmatch(word)]


def _member_name(before: str, after: str) -> str:
    start = _PROBABILITY_WORD.sub("", before).rstrip(_SEPARATORS)
    end = _PROBABILITY_WORD.sub("", after)
    return start + end if start else end.lstrip(_SEPARATORS)


def one_probability(column: Column, vocabulary: Vocabulary, settings: PredictionSettings) -> MemberColumns:
    if settings.positive is not None:
        if (key := vocabulary.find(settings.positive)) is None:
            raise McsxError(f"The positive class '{settings.positive}' is not one of {listing(vocabulary.keys)}.")
        return MemberColumns(column.name, probabilities={key: column})
    for before, key, after in split_at_class(column.name, vocabulary):
        # A number ends many a model's name, and "no" begins some, so they name a class only after a word like "proba".
        if (isinstance(key, str) and not after) or _PROBABILITY_WORD.search(before):
            return MemberColumns(_member_name(before, after), probabilities={key: column})
    return MemberColumns(column.name, probabilities={vocabulary.positive_key: column})


def probability_groups(
    columns: list[Column], vocabulary: Vocabulary, settings: PredictionSettings
) -> list[MemberColumns]:
    """Columns whose names differ in a class alone, and whose numbers sum to 1."""
    groups: dict[tuple[str, str], dict[Key | None, Column]] = defaultdict(dict)
    for column in (column for column in columns if column.is_numeric):
        for before, key, after in split_at_class(column.name, vocabulary):
            groups[before, after][key] = column
    members, faults = [], []
    taken: set[Column] = set()
    for (before, after), group in sorted(groups.items(), key=lambda item: (-len(item[1]), bool(item[0][1]))):
        if len(group) < 2 or not taken.isdisjoint(group.values()):
            continue
        values = np.column_stack([column.numbers() for column in group.values()])
        wrong = ~(np.abs(values.sum(axis=1) - 1) <= SUM_TOLERANCE) & ~np.isnan(values).all(axis=1)
        if settings.logits or not wrong.any():
            taken.update(group.values())
            members.append(MemberColumns(_member_name(before, after), probabilities=group))
        elif not (settings.positive or after) and any(column.fractions for column in group.values()):
            faults.append((list(group.values()), int(wrong.argmax())))
    for faulty, row in faults:
        if taken.isdisjoint(faulty):
            separate = f" If each column is a model, give {settings.spell('positive', vocabulary.keys[-1])}."
            raise McsxError(
                f"{faulty[0].sheet.place(row)}: the columns {listing(c.name for c in faulty)} hold "
                f"{listing(c.numbers()[row] for c in faulty)}, which do not sum to 1. Give a probability for every "
                f"class ({listing(vocabulary.keys)}), not percentages; for logits give "
                f"{settings.spell('logits', True)}.{separate * (len(vocabulary.keys) == 2)}"
            )
    return members
