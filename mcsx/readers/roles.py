"""Rules that decide what each column of an input table holds, such as a model's labels or its probabilities.

The rules look at a column's values first. They use its name only if the values leave doubt.
"""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing
from mcsx.maths.pooling.voting import softmax
from mcsx.maths.stats.significance import agreement_z, ranking_z
from mcsx.predictions.labels import Vocabulary
from mcsx.predictions.validation import SUM_TOLERANCE
from mcsx.readers.joining import is_prose, metadata_kind, named_like_id
from mcsx.readers.member_columns import (
    Expected,
    MemberColumns,
    group_probability_columns,
    single_probability_member,
    words,
)
from mcsx.readers.settings import TARGET_NAMES, PredictionSettings
from mcsx.readers.sheet import Column, number_matrix

# The usual names of columns that describe a row or a call to a model, such as "weight" or "rf_latency".
METADATA_NAME = re.compile(
    r"(?i)groups?|(sample[\W_]?)?weights?|batch|category|n[\W_].*"
    r"|(.*[\W_])?(correct|conf|confidence|latency|seconds|time|cost|tokens|loss|entropy)"
)
# A word in a column's name that says what kind of output the column holds, and not which model produced it.
_OUTPUT_WORD = re.compile(
    r"p|pred(icted|iction)?|label|class|answer|response|probs?|proba|probability|score|conf(idence)?"
)
# The usual names and values of a column that marks each answer as right or wrong.
_MARK_NAME = re.compile(r"(?i)(.*[\W_])?(correct(ness)?|right|acc|passed|exact[\W_]?match)")
_MARK_VALUES: tuple[set[Any], ...] = (
    {0, 1},
    {"c", "i"},
    {"correct", "incorrect"},
    {"correct", "wrong"},
    {"right", "wrong"},
    {"pass", "fail"},
)
# The fewest rows on which a column is judged by how well it agrees with the true labels or with the other members.
_MIN_ROWS_TO_JUDGE = 30
_CONFIDENCE_WORD = re.compile(r"(?i)(^|[\W_])conf(idence)?($|[\W_])")
_PROBABILITY_WORD = re.compile(r"(?i)(^|[\W_])(p|probs?|proba|probability)($|[\W_])")
# How far rounding errors may push a probability below 0 or above 1.
_ROUNDING_TOLERANCE = 1e-6
# The z-score above which a column is said to predict the true labels. About 1 in 100 random columns exceeds it.
PREDICTIVE_Z = 2.6


@dataclass
class Roles:
    """The roles of one input table's columns: which belong to members, and why the others are not read."""

    vocabulary: Vocabulary
    # The code of each line's true label, or -1 if it is unknown.
    truth: np.ndarray
    settings: PredictionSettings
    expected: Expected | None
    # Whether the sheet is expected to hold one model's output. If so, that model's columns need not share a name.
    is_one_model: bool
    members: list[MemberColumns] = field(default_factory=list)
    # The reason for skipping each other column, worded to follow "The column …", as in "is empty".
    skipped: dict[Column, str] = field(default_factory=dict)

    def assign(self, columns: list[Column]) -> "Roles":
        """Decide which columns hold members' predictions and which to skip, and return `self`.

        The decisions are stored in `self.members` and `self.skipped`.
        """
        as_labels = self.settings.listed("as_labels")
        groupable = [column for column in columns if column.name not in as_labels]
        self.members = group_probability_columns(groupable, self.vocabulary, self.settings)
        grouped = {column for member in self.members for column in member.columns}
        for column in columns:
            if column in grouped:
                continue
            if reason := self._reason_to_skip(column):
                self.skipped[column] = reason
            elif self._is_discrete_confidence(column, columns):
                self.skipped[column] = "is a confidence"
            elif self._holds_fractions(column):
                self.members.append(single_probability_member(column, self.vocabulary, self.settings))
            else:
                self.members.append(MemberColumns(column.name, labels=column))
        order = {column: index for index, column in enumerate(columns)}
        self.members.sort(key=lambda member: order[member.columns[0]])
        self._skip_correctness_flags()
        self._skip_metadata()
        self._skip_unrelated_flags()
        self._read_zero_one_columns_as_probabilities()
        self._pair_labels_with_probabilities()
        self._skip_complements()
        self._attach_confidences()
        self.skipped = dict(sorted(self.skipped.items(), key=lambda item: order[item[0]]))
        return self

    def _is_requested(self, column: Column) -> bool:
        """Return whether the user named the column in an option, or it has the name of a member from an earlier run."""
        return column.name in self.settings.forced_columns() or bool(self.expected and self.expected.knows(column.name))

    def _holds_fractions(self, column: Column) -> bool:
        """Return whether to read the column as probabilities or logits, and not as labels.

        The options `as_labels` and `as_probabilities` decide first. Otherwise the result is True if the column has a
        non-integer number, such as 0.73, that is not the name of a class.
        """
        if column.name in self.settings.listed("as_labels"):
            return False
        if column.name in self.settings.listed("as_probabilities"):
            return True
        return any(self.vocabulary.find(value) is None for value in column.fractions)

    def _codes(self, column: Column) -> np.ndarray:
        return self.vocabulary.codes_of(self.vocabulary.match(column.distinct_labels))[column.positions]

    def _reason_to_skip(self, column: Column) -> str | None:
        """Return the reason that the column cannot hold a member's answers, or None if it can."""
        if column.name in self.settings.listed("as_confidences"):
            return "is a confidence"
        is_requested = self._is_requested(column)
        if not is_requested and any(_is_confidence_of(name, column) for name in self.settings.listed("drop")):
            return "is the confidence of a dropped column"
        if column.is_nested:
            return "holds lists (save a separate column for each class instead)"
        if is_requested:
            return None
        if not len(column.distinct):
            return "is empty"
        if not self.expected and len(column.distinct) == 1 and column.positions.min() >= 0:
            return "is the same on every row"
        if self._holds_fractions(column):
            return self._reason_to_skip_numbers(column)
        if self.holds_marks(column):
            return "looks like right/wrong marks, whereas mcsx needs the answers themselves"
        return self._reason_to_skip_labels(column)

    def holds_marks(self, column: Column) -> bool:
        """Return whether a column says if some answer was right, as one named "correct" or holding C and I does.

        A judge's verdicts may look the same. But they follow the true labels, whereas marks have the same most common
        value whatever the true label is.
        """
        is_labelled = (self.truth >= 0) & (column.positions >= 0)
        if len(column.distinct) != 2 or not is_labelled.any():
            return False
        labels = column.distinct_labels
        # The numbers 0 and 1 may be class codes, so only their column's name can show that they are marks.
        has_mark_words = is_spelled_like_marks(column) and all(isinstance(label, str | bool) for label in labels)
        could_be_classes = len(self.vocabulary.keys) == 2 and not self.vocabulary.unknown_places(labels)
        has_mark_name = _MARK_NAME.fullmatch(column.name) and is_labelled.sum() >= _MIN_ROWS_TO_JUDGE
        if not has_mark_name and (could_be_classes or not has_mark_words):
            return False
        truth, values = self.truth[is_labelled], column.positions[is_labelled]
        usual_values = {values[truth == code].mean() > 0.5 for code in np.unique(truth)}
        return len(usual_values) == 1 or not self._is_predictive(column)

    def _reason_to_skip_numbers(self, column: Column) -> str | None:
        if not self.settings.logits and np.mean(_outside_unit_interval(column)) >= 0.1:
            option = self.settings.spell("logits", True)
            return f"holds numbers that are neither labels nor probabilities (if they are logits, give {option})"
        if len(self.vocabulary.keys) != 2:
            return f"holds fractions but is not named after a model and a class, as in model:{self.vocabulary.keys[0]}"
        can_judge = np.count_nonzero(self.truth >= 0) >= 30 and not self.settings.logits
        if can_judge and np.nanmin(column.numbers()) >= 0.5 and not self._is_predictive(column):
            return "is never below 0.5, which suggests a confidence and not a class's probability"
        return None

    def _reason_to_skip_labels(self, column: Column) -> str | None:
        labels = column.distinct_labels
        marks = self.vocabulary.abstention_marks(self.settings.abstain)
        unknown = self.vocabulary.unknown_places(labels, marks)
        is_mostly_classes = 2 * column.counts[unknown].sum() < column.counts.sum()
        has_few_unknown = len(unknown) <= len(self.vocabulary.keys)
        if is_mostly_classes or (has_few_unknown and self._is_predictive(column)):
            return None
        kind = metadata_kind(column)
        if is_prose(column) and not has_few_unknown and kind != "dates":
            return f"holds free text such as '{str(labels[unknown[0]])[:40]}' (an answer must be just a class name)"
        if kind:
            return f"looks like {kind}"
        details = listing((labels[index] for index in unknown), 3)
        if self.settings.may_lack_truth:
            details += f"; if they are classes, give {self.settings.spell('classes', ['A', 'B'])}"
        return f"mostly holds values that are not classes ({details})"

    def _column_z_score(self, column: Column) -> float:
        if self._holds_fractions(column):
            return abs(ranking_z(column.numbers(), self.truth))
        return agreement_z(self._codes(column), self.truth)

    def z_score(self, member: MemberColumns) -> float:
        """Return the number of standard errors by which the member predicts the true labels better than chance."""
        if len(member.columns) > 1:
            return agreement_z(self._probabilities(member).argmax(axis=1), self.truth)
        return self._column_z_score(member.columns[0])

    def _is_predictive(self, column: Column) -> bool:
        return self._column_z_score(column) > PREDICTIVE_Z

    def _skip(self, member: MemberColumns, reason: str) -> None:
        self.members.remove(member)
        self.skipped |= dict.fromkeys(member.columns, reason)

    def _skip_correctness_flags(self) -> None:
        """Skip each two-valued column that only records whether another member is right, as "rf_hit" may for "rf".

        With two classes, the values cannot show which column records the other: "rf" is also 1 exactly where "rf_hit"
        equals the true label. So the column that predicts the true labels better is kept as the member.
        """
        is_labelled = self.truth >= 0
        flags = [
            m for m in self.members if m.labels and len(m.labels.distinct) == 2 and not self._is_requested(m.labels)
        ]
        if is_labelled.sum() < 20 or not flags:
            return
        by_correctness = {(self._answers(m) == self.truth)[is_labelled].tobytes(): m for m in self.members}
        for member, mark in product(flags, (0, 1)):
            other = by_correctness.get((member.columns[0].positions == mark)[is_labelled].tobytes())
            if other and member in self.members and self.z_score(other) > self.z_score(member):
                self._skip(member, f"only records whether '{other.name or other.columns[0].name}' is right")

    def _answers(self, member: MemberColumns) -> np.ndarray:
        """Return the code of the member's label, or of its most probable class, on each line."""
        return self._codes(member.labels) if member.labels else self._probabilities(member).argmax(axis=1)

    def _skip_unrelated_flags(self) -> None:
        """Skip each True/False or 0/1 column beside members that spell out the classes, unless it agrees with them."""
        if len(self.vocabulary.keys) != 2 or len(self.truth) < _MIN_ROWS_TO_JUDGE:
            return
        columns = {member: member.labels for member in self.members if member.labels}
        flags, others = [], []
        for member, column in columns.items():
            if all(self.vocabulary.find(label) is None for label in column.distinct_labels):
                flags.append(member)
            else:
                others.append(self._codes(column))
        if not flags or len(others) < 2:
            return
        lead = sum((codes == 1).astype(int) - (codes == 0) for codes in others)
        majority = np.where(lead == 0, -1, lead > 0)
        for member in flags:
            column = columns[member]
            agrees = agreement_z(self._codes(column), majority) > PREDICTIVE_Z or self._is_predictive(column)
            if not agrees and not self._is_requested(column):
                self._skip(member, "is a flag that agrees with the members no more often than chance")

    def skip_chance_level_members(self) -> None:
        """Skip the members that predict no better than chance, unless no member would remain.

        Use this when only one column of the table should hold predictions, as in a table with the columns item, model
        and answer. Any other column that was taken for a member is then probably metadata.
        """
        weak = [m for m in self.members if self.z_score(m) <= PREDICTIVE_Z and not self._is_requested(m.columns[0])]
        if len(weak) < len(self.members):
            for member in weak:
                self._skip(member, "predicts the true labels no better than chance")

    def _skip_metadata(self) -> None:
        """Skip each column that looks like metadata, unless it seems to be a real member.

        A real member predicts the true labels, and was not computed from them or from another member.
        """
        for member in list(self.members):
            column = member.columns[0]
            if len(member.columns) > 1 or len(self.members) == 1 or self._is_requested(column):
                continue
            has_metadata_name = column.name.casefold() in TARGET_NAMES or METADATA_NAME.fullmatch(column.name)
            looks_like_metadata = has_metadata_name or named_like_id(column) or metadata_kind(column)
            if looks_like_metadata and (not self._is_predictive(column) or self._is_derived(member)):
                self._skip(member, f"looks like {metadata_kind(column) or 'metadata'}")

    def _is_derived(self, member: MemberColumns) -> bool:
        """Return whether the column of `member` seems to be computed from the true labels or from another member.

        For example, a column of class weights is computed from the true labels. A column of a model's loss, confidence
        or correctness is computed from that model's predictions.
        """
        column = member.columns[0]
        is_labelled = self.truth >= 0
        truth = self.truth[is_labelled]
        class_value_pairs = np.unique(np.column_stack([truth, column.positions[is_labelled]]), axis=0)
        if len(class_value_pairs) <= len(self.vocabulary.keys):
            return True
        if not column.is_numeric:
            return False
        for other in self.members:
            if other is member:
                continue
            values = column.numbers()[is_labelled]
            if other.labels:
                if np.array_equal(values, self._codes(other.labels)[is_labelled] == truth):
                    return True
            else:
                probabilities = self._probabilities(other)[is_labelled]
                confidence = probabilities.max(axis=1)
                true_class_probability = probabilities[np.arange(len(truth)), truth]
                is_right = probabilities.argmax(axis=1) == truth
                if any(_are_rank_correlated(values, x) for x in (confidence, true_class_probability, is_right)):
                    return True
        return False

    def _probabilities(self, member: MemberColumns) -> np.ndarray:
        return member_probabilities(member, self.vocabulary, self.settings.logits)

    def _read_zero_one_columns_as_probabilities(self) -> None:
        """Read a 0/1 column as probabilities if the other columns, or the audited files, hold probabilities.

        Probabilities can all be 0 or 1 if the model is a decision tree, or if the file has only a few rows.
        """
        if self.expected:
            has_probabilities = self.expected.probabilities
        else:
            has_probabilities = any(len(member.probabilities) == 1 for member in self.members)
        if not has_probabilities or len(self.vocabulary.keys) != 2:
            return
        for index, member in enumerate(self.members):
            column = member.labels
            if not column or column.name in self.settings.listed("as_labels"):
                continue
            if any(_is_confidence_of(column.name, other) for other in self.skipped):
                continue
            is_zero_one = set(column.distinct_labels) <= {0, 1}
            has_decimals = column.cells.dtype.kind == "f" or column.styles["point"] or column.styles["comma"]
            if is_zero_one and (self.expected or has_decimals) and not self._find_numbers_of(member):
                self.members[index] = single_probability_member(column, self.vocabulary, self.settings)

    def _find_numbers_of(self, label_member: MemberColumns) -> MemberColumns | None:
        """Find the numeric columns that come from the same model as a column of labels, as "rf_proba" does for "rf"."""
        used = self.settings.listed("use")
        numeric = [member for member in self.members if member.probabilities and member.columns[0].name not in used]
        if self.is_one_model and len(numeric) == 1 and len(self.members) == 2:
            return numeric[0]
        matches = [member for member in numeric if model_words(member.name) == model_words(label_member.name)]
        # Columns such as "prob.a" name no model, so only their values can show whose probabilities they are.
        unnamed = (member for member in numeric if not model_words(member.name) and len(member.columns) > 1)
        matches = matches or [member for member in unnamed if self._as_probabilities_of(member, label_member)]
        if len(matches) != 1:
            return None
        (match,) = matches
        is_separate_member = self.expected and self.expected.knows(match.name) and match.name != label_member.name
        return None if is_separate_member else match

    def _pair_labels_with_probabilities(self) -> None:
        """Merge a model's column of labels and its numeric columns, such as "rf" and "rf_proba", into one member.

        If the numbers, read as probabilities, always make the model's label the most probable class, only the numbers
        are kept. Otherwise the labels are kept, and the numbers may later be used as the model's confidence.
        """
        label_members = [member for member in self.members if member.labels]
        if len(label_members) == len(self.members):
            return
        for member in label_members:
            numbers = self._find_numbers_of(member)
            if not numbers:
                continue
            if probabilities := self._as_probabilities_of(numbers, member):
                self.members[self.members.index(numbers)] = replace(probabilities, name=member.name)
                self._skip(member, "only repeats the most probable class in the same model's probabilities")
            else:
                self._skip(numbers, f"does not imply the labels in '{member.name}', and is at most a confidence")

    def _as_probabilities_of(self, numbers: MemberColumns, label_member: MemberColumns) -> MemberColumns | None:
        """Return the columns `numbers` as class probabilities if they agree with `label_member`, or else None.

        They agree if, on every row, the label in `label_member` is the most probable class. If `numbers` is a single
        column and it is not known which of the two classes it refers to, both are tried.
        """
        if self.expected and not self.expected.probabilities:
            return None
        candidates = [numbers]
        if None in numbers.probabilities:
            candidates = [replace(numbers, probabilities={key: numbers.columns[0]}) for key in self.vocabulary.keys]
        codes = self._codes(label_member.columns[0])
        rows = np.flatnonzero(codes >= 0)
        for candidate in candidates:
            probabilities = self._probabilities(candidate)[rows]
            label_probability = probabilities[np.arange(len(rows)), codes[rows]]
            if not (label_probability < probabilities.max(axis=1) - SUM_TOLERANCE).any():
                return candidate
        return None

    def _is_discrete_confidence(self, column: Column, columns: list[Column]) -> bool:
        """Return whether a column's name shows that it holds confidences, although its values look like labels.

        An example is "rf_confidence" on a scale from 1 to 5, beside "rf".
        """
        if not _CONFIDENCE_WORD.search(column.name) or self._is_requested(column) or self._holds_fractions(column):
            return False
        return any(other is not column and model_words(other.name) == model_words(column.name) for other in columns)

    def _attach_confidences(self) -> None:
        """Use a skipped column, such as "rf_confidence", as the confidence of the member that it is named after.

        The column must be listed in the option `as_confidences`, or have a word like "confidence" or "proba" in its
        name. The word "score" is not enough, because a score may have been computed from the true labels.
        """
        label_members = [member for member in self.members if member.labels]
        declared = self.settings.listed("as_confidences")
        # The declared columns go first, because a member can have only one confidence.
        for column in sorted(self.skipped, key=lambda column: column.name not in declared):
            is_declared = column.name in declared
            owners = [member for member in label_members if model_words(member.name) == model_words(column.name)]
            if len(self.members) == 1 and (self.is_one_model or is_declared):
                owners = label_members
            has_confidence_name = _CONFIDENCE_WORD.search(column.name) or _PROBABILITY_WORD.search(column.name)
            is_confidence = is_declared or (has_confidence_name and column.is_numeric)
            if is_confidence and len(owners) == 1 and not owners[0].confidence:
                owners[0].confidence = column
                del self.skipped[column]
            elif is_declared:
                self.skipped[column] = (
                    "is a confidence, but it is not clear of which member (name it MEMBER:confidence)"
                )
            elif owners and column.is_numeric and not self.is_one_model:
                option = self.settings.spell("as_confidences", [column.name])
                self.skipped[column] = f"may be the confidence of '{owners[0].name}' (if so, give {option})"

    def _skip_complements(self) -> None:
        """Skip one of two adjacent probability columns if they sum to 1 on every row.

        Two such columns are one model's probabilities for the two classes, even if they have names like "V1" and "V2".
        """
        if self.expected or len(self.truth) < 20:
            return
        singles = [m for m in self.members if len(m.probabilities) == 1 and not self._is_requested(m.columns[0])]
        for pair in pairwise(singles):
            if pair[0] in self.members and np.allclose(sum(m.columns[0].numbers() for m in pair), 1, atol=2e-3):
                inverse, kept = sorted(pair, key=lambda m: ranking_z(self._probabilities(m)[:, 1], self.truth))
                self._skip(inverse, f"is 1 minus '{kept.columns[0].name}'")


def named_like_confidence(column: Column) -> bool:
    return bool(_CONFIDENCE_WORD.search(column.name)) or column.name in column.sheet.settings.listed("as_confidences")


def is_spelled_like_marks(column: Column) -> bool:
    """Return whether a column holds just two values such as True/False, 0/1 or correct/incorrect."""
    if column.fractions or len(column.distinct) != 2:
        return False
    return set(column.plain_labels) in _MARK_VALUES


def model_words(name: str) -> tuple[str, ...]:
    """Return the words in a column's name that identify the model: ("rf",) for both "rf_label" and "rf:proba"."""
    return tuple(word for word in words(name) if not _OUTPUT_WORD.fullmatch(word))


def _is_confidence_of(name: str, column: Column) -> bool:
    """Return whether the column's name marks it as the confidence of the model called `name`."""
    if not _CONFIDENCE_WORD.search(column.name):
        return False
    model = model_words(name)
    return bool(model) and model == model_words(column.name)


def _outside_unit_interval(column: Column) -> np.ndarray:
    values = column.numbers()
    return (values < -_ROUNDING_TOLERANCE) | (values > 1 + _ROUNDING_TOLERANCE)


def _are_rank_correlated(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether one array is almost exactly a monotonic function of the other."""
    from scipy.stats import spearmanr

    return bool(np.ptp(second.astype(float)) > 0 and abs(spearmanr(first, second, nan_policy="omit").statistic) > 0.99)


def member_probabilities(member: MemberColumns, vocabulary: Vocabulary, logits: bool) -> np.ndarray:
    """Return a member's probabilities as an array of shape (rows of the input table, classes).

    If the input has one column p for the member, there are two classes, and the other class gets 1 − p. If it has
    several columns, any class without a column gets probability 0, because the model never saw that class.
    """
    keys = vocabulary.keys
    if set(member.probabilities) == set(keys):
        values = number_matrix(member.columns)
        if list(member.probabilities) != list(keys):
            positions = {key: position for position, key in enumerate(member.probabilities)}
            values = values.take([positions[key] for key in keys], axis=1)
        return softmax(values.astype(float)) if logits else values
    by_class = {keys[-1] if key is None else key: column.numbers() for key, column in member.probabilities.items()}
    first = next(iter(by_class.values()))
    # Multiplying by 0 keeps the NaN in lines where the member gave no answer.
    zeros = 0 * first
    if logits:
        default = zeros if len(by_class) == 1 else zeros - np.inf
        return softmax(np.column_stack([by_class.get(key, default) for key in keys]))
    default = 1 - first if len(by_class) == 1 else zeros
    return np.column_stack([by_class.get(key, default) for key in keys])


def check_member(member: MemberColumns, vocabulary: Vocabulary, settings: PredictionSettings, advice: str) -> None:
    """Raise an error if a member's columns hold invalid values, such as a probability above 1.

    Only members' columns are checked, because invalid values do no harm in a column that is not used. `advice` is added
    to an error about a column of numbers.
    """
    column, keys = member.columns[0], vocabulary.keys
    if member.labels and column.is_numeric:
        marks = vocabulary.abstention_marks(settings.abstain)
        for index in vocabulary.unknown_places(column.distinct_labels, marks):
            if not column.number_mask[index]:
                raise McsxError(
                    f"{column.describe_cell(index)}, but most labels in that column are numbers. Fix the cell, or give "
                    f"{settings.spell('missing', [column.distinct[index]])} to read it as an abstention (no answer)."
                )
    if len(member.probabilities) != 1:
        return
    is_invalid = _outside_unit_interval(column) & (not settings.logits)
    if is_invalid.any() or len(keys) != 2:
        raise McsxError(
            f"{column.describe_cell(column.positions[is_invalid.argmax()])}. If a model has only one column, that "
            "column must hold labels or, with two classes, probabilities between 0 and 1. If the numbers are logits, "
            f"give {settings.spell('logits', True)}.{advice}"
        )
    if None in member.probabilities:
        raise McsxError(
            f"Column '{column.name}' holds probabilities, but its name does not say which class they are for "
            f"({listing(keys)}). Name the class, as in {settings.spell('positive', keys[-1])}. If the column holds a "
            f"model's confidence in its label, give {settings.spell('as_confidences', [column.name])}.{advice}"
        )


def check_logits(members: list[MemberColumns], settings: PredictionSettings) -> None:
    """Raise an error if the `logits` option is set, but the members' numbers look like probabilities.

    They look like probabilities if there are at least 40 numbers, and all lie between 0 and 1.
    """
    columns = [column for member in members for column in member.probabilities.values()]
    if not settings.logits or sum(len(column.cells) for column in columns) < 40:
        return
    if not any(_outside_unit_interval(column).any() for column in columns):
        raise McsxError(
            f"The numbers in '{columns[0].sheet.path}' all lie between 0 and 1, so they look like probabilities, but "
            f"logits are expected. Give a file of logits, or give {settings.spell('logits', False)} to read the "
            "numbers as probabilities."
        )
