"""Rules for long tables, which have one line per answer, a column for the item and a column for who answered.

An item is what the rest of mcsx calls a row: one example that the members label.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mcsx.errors import McsxError, listing
from mcsx.maths.stats.significance import agreement_z
from mcsx.predictions.labels import factorize
from mcsx.readers.keys import ANSWER_NAME, candidate_keys, count_combinations, determines, named_like_members
from mcsx.readers.settings import TARGET_NAMES, PanelSettings, PredictionSettings
from mcsx.readers.sheet import Column, Sheet

# The highest mean number of distinct true labels per item. A few items with two labels are typos to report, but many
# such items show that the column does not hold true labels.
MAX_LABELS_PER_ITEM = 1.05
# Labels that only one member gives are read as mistakes if together they are at most this share of the answers.
_MAX_MISTAKE_RATE = 0.15
# A column of answers must agree between an item's lines by this many standard errors more than chance.
_MIN_AGREEMENT_Z = 3
# A column may be a judge of another column if their association (Cramér's V) is above this.
_MIN_JUDGE_ASSOCIATION = 0.3


@dataclass
class LongLayout:
    """In a table with one row per answer, the columns that say which example was labelled and by which member.

    If `is_sampled`, a member may answer an item several times, and the columns in `numbering` put those lines in order.
    """

    item: Column
    member: Column
    is_sampled: bool = False
    numbering: list[Column] = field(default_factory=list)

    def is_named(self, settings: PredictionSettings) -> bool:
        """Return whether the member column was chosen with an option, or has a typical name such as "worker"."""
        return bool(settings.member) or named_like_members(self.member)

    def advise_slices(self) -> str:
        """Suggest that the supposed members are systems that were judged, or return "" if they cannot be."""
        settings = self.item.sheet.settings
        if not isinstance(settings, PanelSettings) or settings.member or self.member is self.item:
            return ""
        options = f"{settings.spell('slices', self.member.name)} {settings.spell('groups', self.item.name)}"
        return f" If '{self.member.name}' names the systems that were judged, give {options}."

    def item_sheet(self, item_columns: list[Column], truth: Column | None) -> Sheet:
        """Reduce a table with one row per answer to a table with one row per item (the example being labelled).

        The result has the item's id and `item_columns`. Each of those columns must have a single value per item,
        except that `truth`, the column of true labels, may be blank in some of an item's rows.
        """
        self.check_no_gaps()
        items = self.item.positions
        line_of_item = np.unique(items, return_index=True)[1]
        if truth:
            labels = label_positions(truth)
            labelled = np.flatnonzero(labels >= 0)
            labelled_items, firsts = np.unique(items[labelled], return_index=True)
            line_of_item[labelled_items] = labelled[firsts]
        for column in item_columns:
            if column is truth:
                differs = (labels >= 0) & (labels != labels[line_of_item][items])
            else:
                differs = column.positions != column.positions[line_of_item][items]
            if differs.any():
                use = column.sheet.settings.spell("use", column.name)
                other_cause = f" If this column holds the members' answers, give {use}." if column is truth else ""
                raise McsxError(
                    f"{column.sheet.describe_row(int(differs.argmax()))} has a different '{column.name}' from an "
                    f"earlier line with the same '{self.item.name}'. Fix the cell so that the lines agree.{other_cause}"
                    f"{self.advise_slices()}"
                )
        return self.item.sheet.subset(line_of_item, [self.item, *item_columns])

    def check_no_gaps(self) -> None:
        for column, role in (self.item, "id"), (self.member, "member"):
            if column.positions.min() < 0:
                column.complete_labels(role)  # Raises an error that names the cell.

    @property
    def has_repeats(self) -> bool:
        """Whether some member has several lines about one item."""
        return count_combinations([self.item, self.member]) < len(self.item.cells)

    def describe_repeat(self) -> str:
        """Return a sentence that names the first line whose item the same member answers again."""
        pairs = self.member.positions * len(self.item.distinct) + self.item.positions
        _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
        row = int(firsts[counts > 1].min())
        return (
            f"{self.item.sheet.describe_row(row)} is one of several answers by '{self.member.texts()[row]}' about "
            f"'{self.item.texts()[row]}'."
        )

    def likely_answers(self, columns: list[Column]) -> list[Column]:
        """Return the columns that vary like members' answers, and any others that hold the same values as they do."""
        varying = [column for column in columns if not self.describes_items(column)]
        label_sets = [set(column.distinct_labels) for column in varying if self._agrees_within_items(column)]
        return [column for column in varying if set(column.distinct_labels) in label_sets]

    def describes_items(self, column: Column) -> bool:
        """Return whether a column has one value per item. A column such as the item's text may have a few typos."""
        if 2 * len(column.distinct) > len(self.item.distinct):
            return labels_per_item(self.item, column.positions) <= MAX_LABELS_PER_ITEM
        return determines(self.item, column)

    def _agrees_within_items(self, column: Column) -> bool:
        """Return whether the lines about one item agree in a column more often than chance.

        Members' answers do. A column that describes the member or the single answer, such as an approval rate or a
        status, does not.
        """
        lines = np.argsort(self.item.positions, kind="stable")
        is_same_item = np.diff(self.item.positions[lines]) == 0
        first, second = column.positions[lines[:-1][is_same_item]], column.positions[lines[1:][is_same_item]]
        is_filled = (first >= 0) & (second >= 0)
        return agreement_z(first[is_filled], second[is_filled]) > _MIN_AGREEMENT_Z

    def lines_by_member(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each member's name, and the indices of the table's rows that hold its answers."""
        self.member.warn_about_typos()
        order = [column.numbers() for column in self.numbering if column.is_numeric and column.positions.min() >= 0]
        lines = np.lexsort([*order, self.member.positions])
        ends = np.cumsum(self.member.counts)
        return zip(map(str, self.member.distinct_labels), np.split(lines, ends[:-1]), strict=True)

    def count_members_by_label(self, answers: Column) -> dict[object, int]:
        """Count the members that give each label, by `plain_key`. A class needs a count of 2, to exclude typos.

        A label from only one member is still counted as 2 in two situations:

        - The member always gives that label or no answer, like a keyword rule, and there are three or more such
          members.
        - `_labels_to_keep` finds that the label is needed, for example because it is some item's only answer.
        """
        is_answered = (answers.positions >= 0) & (self.member.positions >= 0)
        # The spellings of a label are counted together.
        merged, plain_labels = factorize(np.array(answers.plain_labels, dtype=object))
        given = merged[answers.positions[is_answered]]
        n_labels = len(plain_labels)
        pairs = np.unique(self.member.positions[is_answered] * n_labels + given)
        members, labels = np.divmod(pairs, n_labels)
        is_rule = (np.bincount(members)[members] == 1) & (self.member.counts[members] < len(self.item.distinct))
        weights = np.where(is_rule, 2, 1) if is_rule.sum() > 2 else None
        n_members = np.bincount(labels, weights, n_labels)
        is_kept = _labels_to_keep(given, self.item.positions[is_answered], n_members == 1)
        return dict(zip(plain_labels, np.where(is_kept, 2, n_members).astype(int).tolist(), strict=True))


def _labels_to_keep(labels: np.ndarray, items: np.ndarray, has_one_member: np.ndarray) -> np.ndarray:
    """Return a mask of the labels that only one member gives, but that must still be read as classes.

    A label that only one member gives is normally treated as a mistake. It is kept if it is the only answer for some
    item (example), which would otherwise have no answer. All such labels are kept if together they make up more than
    15% of the answers, as happens with many classes. `labels` and `items` give each answer's label and item.
    """
    if has_one_member[labels].sum() > _MAX_MISTAKE_RATE * len(labels):
        return has_one_member
    _, item_index, answers_per_item = np.unique(items, return_inverse=True, return_counts=True)
    only_answers = labels[answers_per_item[item_index] == 1]
    return has_one_member & np.isin(np.arange(len(has_one_member)), only_answers)


def _count_distinct_pairs(first: np.ndarray, second: np.ndarray) -> int:
    return len(np.unique(first * (second.max(initial=0) + 1) + second))


def label_positions(truth: Column) -> np.ndarray:
    """Encode the true labels as integers, with -1 for a missing label."""
    return factorize(truth.true_labels())[0]


def labels_per_item(item: Column, labels: np.ndarray) -> float:
    """Return the mean number of distinct labels that an item (one example) has across its rows in a table.

    A label of -1 means missing. Items whose labels are all missing are left out of the mean.
    """
    has_label = labels >= 0
    if not has_label.any():
        return 1.0
    items = item.positions[has_label]
    return _count_distinct_pairs(items, labels[has_label]) / len(np.unique(items))


def answers_named_like_truth(sheets: list[Sheet], settings: PredictionSettings) -> list[Column]:
    """Find columns that are named like true labels but hold answers, such as "label" in a table task,worker,label."""
    candidates = [c for sheet in sheets for c in sheet.columns.values() if c.name.casefold() in TARGET_NAMES]
    return [column for column in candidates if _holds_answers(column, settings, has_rival=len(candidates) > 1)]


def _holds_answers(column: Column, settings: PredictionSettings, has_rival: bool) -> bool:
    """Return whether a column with a name such as "label" holds members' answers, and not true labels.

    This happens in a table with one row per answer, such as one with the columns task, worker and label.
    `has_rival` is true if another column also has a usual name for true labels, such as "target".
    """
    sheet = column.sheet
    is_forced = column.name in settings.forced_columns()
    if not (is_forced or ANSWER_NAME.fullmatch(column.name)) or (settings.member and not sheet.find(settings.member)):
        return False
    if settings.target and column is sheet.find(settings.target) and len(settings.paths) == 1:
        return False
    others = [c for c in sheet.columns.values() if c is not column and c.name not in settings.listed("drop")]
    if not others or not (settings.member or any(map(named_like_members, others))):
        return False
    layouts = (LongLayout(*keys) for keys in candidate_keys(others, settings, lambda item: True))
    # A column of slices or groups describes the rows, even if it has a name such as "system".
    described = {sheet.find(name) for name in settings.row_columns().values()}
    layout = next((each for each in layouts if each.is_named(settings) and each.member not in described), None)
    if not layout:
        return False
    rest = [other for other in others if other not in (layout.item, layout.member)]
    if is_forced or all(other.name.casefold() in TARGET_NAMES for other in rest):
        return True
    if any(ANSWER_NAME.fullmatch(other.name) for other in rest):
        return False
    # A line exists because somebody answered. So a column with more gaps than two judges' columns holds true labels.
    values = set(column.distinct_labels)
    judges = [
        other for other in rest if values <= set(other.distinct_labels) and len(other.distinct) <= 2 * len(values)
    ]
    if sum(other.counts.sum() > column.counts.sum() for other in judges) >= 2:
        return False
    # An item has only one true label, but its answers vary.
    varies = labels_per_item(layout.item, column.positions) > (1 if has_rival else MAX_LABELS_PER_ITEM)
    if varies and not settings.member:
        _refuse_judged_column(column, judges, layout)
    return varies


def _refuse_judged_column(column: Column, judges: list[Column], layout: LongLayout) -> None:
    """Raise an error if `column` could hold either answers, or the true labels that the `judges` try to predict."""
    from scipy.stats.contingency import association, crosstab

    def follows_column(judge: Column) -> bool:
        return association(crosstab(judge.positions, column.positions).count) > _MIN_JUDGE_ASSOCIATION

    rivals = [judge for judge in judges if labels_per_item(layout.item, judge.positions) > 1 and follows_column(judge)]
    if len(rivals) >= 2:
        settings = column.sheet.settings
        raise McsxError(
            f"It is not clear what the column '{column.name}' of '{column.sheet.path}' holds. If it holds the answers "
            f"of each '{layout.member.name}', give {settings.spell('use', column.name)}. If it holds true labels, and "
            f"the answers are in {listing(judge.name for judge in rivals)}, give "
            f"{settings.spell('target', column.name)}.{layout.advise_slices()}"
        )
