"""Long tables: a row for each answer, with a column for the item and one for who gave it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from mcsx.errors import McsxError
from mcsx.predictions.labels import factorize
from mcsx.readers.settings import TARGET_NAMES, PredictionSettings
from mcsx.readers.sheet import Column, Sheet, columns_named

# With more columns of whole values than this, a table is wide.
_MOST_KEYS = 12
# A few items with two true labels are typos to report. Many show that the column is not the truth.
MOST_LABELS_PER_ITEM = 1.05
ANSWER = re.compile(r"(?i)answer|label|response|prediction|vote|rating|verdict|judge?ment|annotation")
_WHO = re.compile(
    r"(?i)who|"
    r".*(model|member|worker|annotator|judge|rater|labell?er|classifier|learner|method|system|coder|reviewer|voter).*"
)


def named_like_members(column: Column) -> bool:
    return bool(_WHO.fullmatch(column.name)) and not column.fractions and 1 < len(column.distinct) < len(column.cells)


@dataclass
class LongLayout:
    """The two columns that say which item each line is about, and which member gave the answer."""

    item: Column
    member: Column

    def is_named(self, settings: PredictionSettings) -> bool:
        """Return whether an option or the column's name says that it holds the members."""
        return bool(settings.member) or named_like_members(self.member)

    def items(self, describing: list[Column], truth: Column | None) -> Sheet:
        """Build a sheet with a row for each item, from columns that must be the same in all of the item's lines.

        The true label may be filled in on only some of them.
        """
        self._check_no_gaps()
        items = self.item.positions
        chosen = np.unique(items, return_index=True)[1]
        if truth:
            labels = label_positions(truth)
            labelled = np.flatnonzero(labels >= 0)
            labelled_items, firsts = np.unique(items[labelled], return_index=True)
            chosen[labelled_items] = labelled[firsts]
        for column in describing:
            if column is truth:
                differs = (labels >= 0) & (labels != labels[chosen][items])
            else:
                differs = column.positions != column.positions[chosen][items]
            if differs.any():
                raise McsxError(
                    f"{column.sheet.place(int(differs.argmax()))} has another '{column.name}' than an earlier row of "
                    f"the same '{self.item.name}'. Mend the cell."
                )
        return self.item.sheet.part(chosen, [self.item, *describing])

    def _check_no_gaps(self) -> None:
        for column, what in (self.item, "id"), (self.member, "member"):
            if column.positions.min() < 0:
                column.complete_labels(what)  # Raises an error that names the cell.

    def _check_answers_once(self) -> None:
        pairs = self.member.positions * len(self.item.distinct) + self.item.positions
        _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
        if counts.max() > 1:
            row = int(firsts[counts > 1].min())
            raise McsxError(
                f"{self.item.sheet.place(row)} is one of several answers by '{self.member.texts()[row]}' about "
                f"'{self.item.texts()[row]}'. Keep one, or give each repeat a member's name of its own."
            )

    def lines_by_member(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each member's name, and the lines that hold its answers."""
        self._check_answers_once()
        self.member.point_out_misspellings()
        lines = np.argsort(self.member.positions, kind="stable")
        ends = np.cumsum(self.member.counts)
        return zip(map(str, self.member.distinct_labels), np.split(lines, ends[:-1]), strict=True)

    def voices(self, answers: Column) -> dict[object, int]:
        """Count the members that give each label. A labelling rule, which gives only one label, counts twice."""
        given = (answers.positions >= 0) & (self.member.positions >= 0)
        n_labels = len(answers.distinct)
        pairs = np.unique(self.member.positions[given] * n_labels + answers.positions[given])
        members, labels = np.divmod(pairs, n_labels)
        is_rule = (np.bincount(members)[members] == 1) & (self.member.counts[members] < len(self.item.distinct))
        weights = 1 + is_rule if is_rule.sum() > 2 else None
        voices: Counter[object] = Counter()
        for label, count in zip(answers.distinct_labels, np.bincount(labels, weights, n_labels), strict=True):
            voices[label] += int(count)
        return voices


def candidate_layouts(
    columns: list[Column], settings: PredictionSettings, is_item: Callable[[Column], bool]
) -> Iterator[LongLayout]:
    """The pairs of columns that could be the item and the member: both repeat, but hardly ever together."""
    keys = [column for column in columns if not column.fractions and not column.is_nested]
    if settings.member and settings.id:
        sheets = [columns[0].sheet]
        yield LongLayout(columns_named(sheets, settings.id)[0], columns_named(sheets, settings.member)[0])
    elif settings.member or len(keys) <= _MOST_KEYS:
        repeating = [column for column in keys if 1 < len(column.distinct) < len(column.positions) or settings.member]
        for item, member in permutations(repeating, 2):
            named = all(
                name is None or c is c.sheet.find(name) for c, name in ((item, settings.id), (member, settings.member))
            )
            are_enough = len(item.distinct) * len(member.distinct) >= 0.95 * len(item.cells)
            if not named or not are_enough or ANSWER.fullmatch(item.name):
                continue
            if is_item(item) and _tell_rows_apart(item, member):
                yield LongLayout(item, member)


def _count_pairs(one: np.ndarray, other: np.ndarray) -> int:
    return len(np.unique(one * (other.max(initial=0) + 1) + other))


def _tell_rows_apart(item: Column, member: Column) -> bool:
    gaps = np.mean((item.positions < 0) | (member.positions < 0))
    # Where a name says that the table is long, a few empty cells are mistakes to report.
    if gaps > (0.05 if named_like_members(member) else 0):
        return False
    return _count_pairs(item.positions, member.positions) >= 0.95 * len(item.positions) > len(item.distinct)


def label_positions(truth: Column) -> np.ndarray:
    """Number the true labels so that equal labels have equal numbers, with -1 where there is none."""
    return factorize(truth.true_labels())[0]


def labels_per_item(item: Column, labels: np.ndarray) -> float:
    """Return the mean number of distinct labels of the items that have any. A label of -1 is a gap."""
    given = labels >= 0
    items = item.positions[given]
    return _count_pairs(items, labels[given]) / len(np.unique(items)) if given.any() else 1.0


def answers_named_like_truth(sheets: list[Sheet], settings: PredictionSettings) -> list[Column]:
    """Find the answers of long tables such as task,worker,label, whose name would pass for that of the truth."""
    named = [c for sheet in sheets for c in sheet.columns.values() if c.name.casefold() in TARGET_NAMES]
    return [column for column in named if _holds_answers(column, settings, has_rival=len(named) > 1)]


def _holds_answers(column: Column, settings: PredictionSettings, has_rival: bool) -> bool:
    """`has_rival` says that another column is named like the truth too."""
    sheet, is_forced = column.sheet, column.name in settings.forced()
    if not (is_forced or ANSWER.fullmatch(column.name)) or (settings.member and not sheet.find(settings.member)):
        return False
    if settings.target and column is sheet.find(settings.target) and len(settings.paths) == 1:
        return False
    others = [c for c in sheet.columns.values() if c is not column and c.name not in settings.listed("drop")]
    if not others or not (settings.member or any(map(named_like_members, others))):
        return False
    layouts = candidate_layouts(others, settings, lambda item: True)
    layout = next((layout for layout in layouts if layout.is_named(settings)), None)
    if not layout:
        return False
    rest = [other for other in others if other not in (layout.item, layout.member)]
    if is_forced or all(other.name.casefold() in TARGET_NAMES for other in rest):
        return True
    if any(ANSWER.fullmatch(other.name) for other in rest):
        return False
    return labels_per_item(layout.item, column.positions) > (1 if has_rival else MOST_LABELS_PER_ITEM)
