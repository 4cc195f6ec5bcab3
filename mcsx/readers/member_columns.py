"""The columns that belong to one member, and the rules that find the member and the class in a column's name."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions.alignment import split_at_class
from mcsx.predictions.labels import Key, Vocabulary
from mcsx.predictions.validation import SUM_TOLERANCE
from mcsx.readers.settings import PredictionSettings
from mcsx.readers.sheet import Column, number_matrix

# The characters that may separate a member from a class in a column's name.
_SEPARATORS = "_:./|- [("
# A word that marks a probability and is not part of the member's name, such as "_proba" in "rf_proba_cat".
_PROBABILITY_WORD = re.compile(r"(?i)((^|[\W_]+)(p|probs?|proba|probability|score)([\W_]+class)?|^[.]pred)$")
# A word that says which rows were predicted. It is ignored in matching names, so that "oof_rf" matches "test_rf".
_SPLIT_WORD = re.compile(r"oof|cv|train|test|dev|val(id|idation)?|holdout|new|pred(s|ictions?)?|sub(mission)?")


@dataclass(eq=False)
class MemberColumns:
    """The columns that hold one member's answers: either `labels` or `probabilities`.

    `probabilities` maps each class to its column. With two classes, a single column is enough, and its key is None if
    its class is not known.
    """

    name: str
    labels: Column | None = None
    probabilities: dict[Key | None, Column] = field(default_factory=dict)
    # The member's answers are in these `lines` of its sheet, and belong to these `rows` of the predictions.
    lines: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    confidence: Column | None = None
    cost: Column | None = None

    @property
    def columns(self) -> list[Column]:
        return [self.labels] if self.labels else list(self.probabilities.values())

    def lines_to_rows(self, values: np.ndarray, n_rows: int) -> np.ndarray:
        """Turn `values`, which has one entry per line of the input file, into an array with one entry per example.

        An example that this member did not answer gets None or NaN.
        """
        is_in_order = len(values) == len(self.rows) == n_rows and np.array_equal(self.lines, self.rows)
        if is_in_order and values.ndim > 1:
            return values  # Copying the probabilities of many classes would be slow.
        by_row = np.full((n_rows, *values.shape[1:]), None if values.dtype == object else np.nan)
        by_row[self.rows] = values[self.lines]
        return by_row


@dataclass(frozen=True)
class Expected:
    """The members and classes that were found in earlier predictions, such as an audit's input.

    New rows from the same models must be read in the same way, even if there are too few rows to infer the layout.
    """

    members: Sequence[str]
    classes: np.ndarray
    probabilities: bool
    left_out: Sequence[str] = ()
    # The names of the earlier files' columns under keys such as "id" and "member", as `Schema.layout` returns them.
    layout: Mapping[str, list[str]] = field(default_factory=dict)
    # Whether to build a full rows × members array, even from a long table whose true labels are optional.
    dense: bool = False

    def knows(self, name: str) -> bool:
        """Return whether `name` is a member of the earlier predictions, including members that the audit left out.

        Words such as "oof" (out-of-fold) and "test" are ignored, so "test_rf" matches "oof_rf".
        """
        known_names = (*self.members, *self.left_out)
        core = _core_words(name)
        return name in known_names or (bool(core) and core in map(_core_words, known_names))

    def match_names(self, names: Sequence[str]) -> dict[str, str]:
        """Map each model name in new files to the member of the earlier predictions that it stands for.

        An exact match is preferred. Otherwise words such as "oof" and "test" are ignored, so "test_rf" matches
        "oof_rf".
        """
        matches = {name: name for name in names if name in self.members}
        known_names = [*self.members, *self.left_out]
        unknown = [name for name in names if name not in known_names]
        for member in self.members:
            if member in matches:
                continue
            core = _core_words(member)
            candidates = [name for name in unknown if _core_words(name) == core]
            if len(candidates) == 1 and sum(_core_words(name) == core for name in known_names) == 1:
                matches[candidates[0]] = member
        if len(self.members) == len(names) == 1 and not self.knows(names[0]):
            warn(
                f"The saved rule uses one model, '{self.members[0]}', and the new predictions come from one model, "
                f"'{names[0]}'. mcsx assumes that they are the same, although the names differ."
            )
            return {names[0]: self.members[0]}
        return matches


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _core_words(name: str) -> list[str]:
    return [word for word in words(name) if not _SPLIT_WORD.fullmatch(word)]


def _member_name(before: str, after: str) -> str:
    """Build a member's name from the text before and after the class in a column's name.

    For example, the column "rf_proba_cat", for the class "cat", gives the name "rf".
    """
    start = _PROBABILITY_WORD.sub("", before).rstrip(_SEPARATORS)
    end = _PROBABILITY_WORD.sub("", after)
    return start + end if start else end.lstrip(_SEPARATORS)


def single_probability_member(column: Column, vocabulary: Vocabulary, settings: PredictionSettings) -> MemberColumns:
    """Build a member from a single column of probabilities.

    The column's class comes from the option `positive`, or else from the column's name, or else from a convention
    such as "1" or "yes" being the positive class.
    """
    if settings.positive is not None:
        if (key := vocabulary.find(settings.positive)) is None:
            raise McsxError(f"The positive class '{settings.positive}' is not one of {listing(vocabulary.keys)}.")
        return MemberColumns(column.name, probabilities={key: column})
    for before, key, after in split_at_class(column.name, vocabulary):
        # Many model names end in a number ("net_1"), and some contain a class by accident ("no_dropout"). So a number,
        # or a class that is not at the end of the name, counts only after a word such as "proba".
        if (isinstance(key, str) and not after) or _PROBABILITY_WORD.search(before):
            return MemberColumns(_member_name(before, after), probabilities={key: column})
    return MemberColumns(column.name, probabilities={vocabulary.positive_key: column})


def group_probability_columns(
    columns: list[Column], vocabulary: Vocabulary, settings: PredictionSettings
) -> list[MemberColumns]:
    """Find the sets of columns that hold one member's class probabilities, and build a member from each set.

    For example, "rf_cat" and "rf_dog" become the member "rf", if they sum to 1 in each row.
    """
    groups: dict[tuple[str, str], dict[Key | None, Column]] = defaultdict(dict)
    for column in columns:
        if column.is_numeric:
            for before, key, after in split_at_class(column.name, vocabulary):
                groups[before, after][key] = column
    members, invalid_groups = [], []
    taken: set[Column] = set()
    # Try the largest groups first. Among groups of equal size, prefer those whose names end with the class.
    for (before, after), group in sorted(groups.items(), key=lambda item: (-len(item[1]), bool(item[0][1]))):
        if len(group) < 2 or not taken.isdisjoint(group.values()):
            continue
        values = number_matrix(list(group.values()))
        sums_to_one = np.abs(values.sum(axis=1, dtype=float) - 1) <= SUM_TOLERANCE
        is_invalid = ~sums_to_one
        is_invalid[~sums_to_one] = ~np.isnan(values[~sums_to_one]).all(axis=1)
        if settings.logits or not is_invalid.any():
            taken.update(group.values())
            members.append(MemberColumns(_member_name(before, after), probabilities=group))
        elif not (settings.positive or after) and any(column.fractions for column in group.values()):
            invalid_groups.append((list(group.values()), int(is_invalid.argmax())))
    for invalid, row in invalid_groups:
        if taken.isdisjoint(invalid):
            message = (
                f"{invalid[0].sheet.describe_row(row)}: the columns {listing(c.name for c in invalid)} hold "
                f"{listing(c.numbers()[row] for c in invalid)}, which do not sum to 1. Give a probability, not a "
                f"percentage, for every class ({listing(vocabulary.keys)}). If the numbers are logits, give "
                f"{settings.spell('logits', True)}."
            )
            if len(vocabulary.keys) == 2:
                message += (
                    f" If each column is a separate model, give {settings.spell('positive', vocabulary.keys[-1])}."
                )
            raise McsxError(message)
    return members
