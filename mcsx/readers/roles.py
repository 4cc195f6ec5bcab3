"""Decide what each column of a sheet is: by its content first, and by its name only where that leaves a doubt."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing
from mcsx.maths.pooling.voting import softmax
from mcsx.maths.stats.significance import agreement_z, ranking_z
from mcsx.predictions.labels import Vocabulary, loose_key
from mcsx.predictions.validation import SUM_TOLERANCE
from mcsx.readers.joining import is_prose, named_like_id, not_data
from mcsx.readers.long import ANSWER, LongLayout
from mcsx.readers.member_columns import Expected, MemberColumns, one_probability, probability_groups, words
from mcsx.readers.settings import TARGET_NAMES, PredictionSettings
from mcsx.readers.sheet import Column, Sheet

_DESCRIBES_ROWS = re.compile(
    r"(?i)groups?|(sample[\W_]?)?weights?|batch|category|n[\W_].*"
    r"|(.*[\W_])?(correct|conf|confidence|latency|seconds|time|cost|tokens|loss|entropy)"
)
_KIND_OF_OUTPUT = re.compile(r"p|pred(icted|iction)?|label|class|answer|probs?|proba|probability|score|conf(idence)?")
_CONFIDENCE = re.compile(r"(?i)(^|[\W_])conf(idence)?($|[\W_])")
_PROBABILITY = re.compile(r"(?i)(^|[\W_])(p|probs?|proba|probability)($|[\W_])")
# What a program's rounding may leave outside 0 to 1.
_SLACK = 1e-6
# Chance passes this many standard errors once in a hundred columns.
_PREDICTS = 2.6


@dataclass
class Roles:
    """`truth` has a code for each row, or -1. In its `own_file` a member's columns need not share a name."""

    vocabulary: Vocabulary
    truth: np.ndarray
    settings: PredictionSettings
    expected: Expected | None
    own_file: bool
    members: list[MemberColumns] = field(default_factory=list)
    # Why each other column is no member.
    others: dict[Column, str] = field(default_factory=dict)

    def assign(self, columns: list[Column]) -> "Roles":
        as_labels = self.settings.listed("as_labels")
        grouped = probability_groups([c for c in columns if c.name not in as_labels], self.vocabulary, self.settings)
        taken = {column for member in grouped for column in member.columns}
        self.members = grouped
        for column in (column for column in columns if column not in taken):
            if reason := self._unfit(column) or self._is_a_grade(column, columns):
                self.others[column] = reason
            elif self._holds_fractions(column):
                self.members.append(one_probability(column, self.vocabulary, self.settings))
            else:
                self.members.append(MemberColumns(column.name, labels=column))
        order = {column: place for place, column in enumerate(columns)}
        self.members.sort(key=lambda member: order[member.columns[0]])
        self._leave_out_marks()
        self._leave_out_descriptions()
        self._read_certainties_as_probabilities()
        self._pair_labels_with_their_numbers()
        self._leave_out_complements()
        self._attach_confidences()
        self.others = dict(sorted(self.others.items(), key=lambda item: order[item[0]]))
        return self

    def _is_wanted(self, column: Column) -> bool:
        return column.name in self.settings.forced() or bool(self.expected and self.expected.knows(column.name))

    def _holds_fractions(self, column: Column) -> bool:
        if column.name in self.settings.listed("as_labels"):
            return False
        forced = column.name in self.settings.listed("as_probabilities")
        return forced or any(self.vocabulary.find(value) is None for value in column.fractions)

    def _codes(self, column: Column) -> np.ndarray:
        return self.vocabulary.codes_of(self.vocabulary.match(column.distinct_labels))[column.positions]

    def _unfit(self, column: Column) -> str | None:
        """Why its content cannot be a member's."""
        if column.name in self.settings.listed("as_confidences"):
            return "is a confidence"
        if not self._is_wanted(column) and any(
            _is_confidence_of(name, column) for name in self.settings.listed("drop")
        ):
            return "is the confidence of a dropped column"
        if column.is_nested:
            return "holds lists, where a column for each class is needed"
        if self._is_wanted(column):
            return None
        if not len(column.distinct):
            return "is empty"
        if not self.expected and len(column.distinct) == 1 and column.positions.min() >= 0:
            return "is the same on every row"
        return self._unfit_numbers(column) if self._holds_fractions(column) else self._unfit_labels(column)

    def _unfit_numbers(self, column: Column) -> str | None:
        if not self.settings.logits and np.mean(_outside(column)) >= 0.1:
            mend = self.settings.spell("logits", True)
            return f"holds numbers that are neither labels nor probabilities (for logits give {mend})"
        if len(self.vocabulary.keys) != 2:
            return f"holds fractions, but is not named like model:{self.vocabulary.keys[0]}"
        is_judged = np.count_nonzero(self.truth >= 0) >= 30 and not self.settings.logits
        if is_judged and np.nanmin(column.numbers()) >= 0.5 and not self._predicts(column):
            return "is never below one half, so is a confidence"
        return None

    def _unfit_labels(self, column: Column) -> str | None:
        labels, marks = column.distinct_labels, self.vocabulary.abstention_marks(self.settings.abstain)
        unknown = [place for place in self.vocabulary.unknown_places(labels) if labels[place] not in marks]
        mostly_classes = 2 * column.counts[unknown].sum() < column.counts.sum()
        few_strays = len(unknown) <= len(self.vocabulary.keys)
        if mostly_classes or (few_strays and self._predicts(column)):
            return None
        if is_prose(column) and not few_strays and not_data(column) != "dates":
            return f"holds free text such as '{str(labels[unknown[0]])[:40]}', where each answer must be a class alone"
        if looks := not_data(column):
            return f"looks like {looks}"
        mend = f"; if they are, give {self.settings.spell('classes', ['A', 'B'])}" * self.settings.may_lack_truth
        return f"mostly holds values that are not classes ({listing((labels[place] for place in unknown), 3)}{mend})"

    def _strength(self, column: Column) -> float:
        if self._holds_fractions(column):
            return abs(ranking_z(column.numbers(), self.truth))
        return agreement_z(self._codes(column), self.truth)

    def _predicts(self, column: Column) -> bool:
        return self._strength(column) > _PREDICTS

    def _leave_out(self, member: MemberColumns, reason: str) -> None:
        self.members.remove(member)
        self.others |= dict.fromkeys(member.columns, reason)

    def _leave_out_marks(self) -> None:
        """A column of 0 and 1 that says whether a member is right. With two classes, either says so of the other."""
        labelled, known = [member for member in self.members if member.labels], self.truth >= 0
        by_marks = {(self._codes(m.columns[0]) == self.truth)[known].tobytes(): m for m in labelled}
        for member in labelled if known.sum() >= 20 else ():
            column = member.columns[0]
            if set(column.distinct_labels) == {0, 1} and not self._is_wanted(column):
                marked = by_marks.get((column.labels() == 1)[known].tobytes())
                if marked and marked is not member and self.strength(marked) > self.strength(member):
                    self._leave_out(member, f"says whether '{marked.name}' is right")

    def strength(self, member: MemberColumns) -> float:
        """By how many standard errors it beats chance."""
        if len(member.columns) > 1:
            return agreement_z(self._shares(member).argmax(axis=1), self.truth)
        return self._strength(member.columns[0])

    def leave_out_guessers(self) -> None:
        """Beside a member that predicts the truth, for a sheet that should hold one."""
        guessers = [m for m in self.members if self.strength(m) <= _PREDICTS and not self._is_wanted(m.columns[0])]
        for member in guessers if len(guessers) < len(self.members) else ():
            self._leave_out(member, "tells nothing of the truth")

    def _leave_out_descriptions(self) -> None:
        """A column named like metadata stays if it predicts the truth, unless it was worked out from the truth."""
        for member in list(self.members):
            column, *more = member.columns
            if more or len(self.members) == 1 or self._is_wanted(column):
                continue
            is_named_so = column.name.casefold() in TARGET_NAMES or _DESCRIBES_ROWS.fullmatch(column.name)
            if (is_named_so or named_like_id(column) or not_data(column)) and (
                not self._predicts(column) or self._is_derived(member)
            ):
                self._leave_out(member, f"looks like {not_data(column) or 'metadata'}")

    def _is_derived(self, member: MemberColumns) -> bool:
        """From the truth alone, as a class's weight is; or from another member, as its loss or its correctness is."""
        column, known = member.columns[0], self.truth >= 0
        if len(np.unique(np.column_stack([self.truth, column.positions])[known], axis=0)) <= len(self.vocabulary.keys):
            return True
        for other in (other for other in self.members if other is not member and column.is_numeric):
            if other.labels:
                derived = np.array_equal(column.numbers()[known], (self._codes(other.labels) == self.truth)[known])
            else:
                shares = self._shares(other)[known]
                rankings = (shares.max(axis=1), shares[np.arange(len(shares)), self.truth[known]])
                is_right = shares.argmax(axis=1) == self.truth[known]
                derived = any(_go_together(column.numbers()[known], values) for values in (*rankings, is_right))
            if derived:
                return True
        return False

    def _shares(self, member: MemberColumns) -> np.ndarray:
        return shares_of(member, self.vocabulary, self.settings.logits)

    def _read_certainties_as_probabilities(self) -> None:
        """A tree's probabilities, or a few rows of any model's, may all be 0 or 1. Their company tells."""
        soft = self.expected.probabilities if self.expected else any(len(m.probabilities) == 1 for m in self.members)
        for place, member in enumerate(self.members if soft and len(self.vocabulary.keys) == 2 else ()):
            if not (column := member.labels) or column.name in self.settings.listed("as_labels"):
                continue
            if any(_is_confidence_of(column.name, other) for other in self.others):
                continue
            as_decimals = column.cells.dtype.kind == "f" or column.styles["point"] or column.styles["comma"]
            if set(column.distinct_labels) <= {0, 1} and (self.expected or as_decimals) and not self._partner(member):
                self.members[place] = one_probability(column, self.vocabulary, self.settings)

    def _partner(self, labelled: MemberColumns) -> MemberColumns | None:
        """The numbers that belong to the same model as these labels."""
        soft = [member for member in self.members if member.probabilities]
        soft = [member for member in soft if member.columns[0].name not in self.settings.listed("use")]
        if self.own_file and len(soft) == 1 and len(self.members) == 2:
            return soft[0]
        alike = [member for member in soft if _model_words(member.name) == _model_words(labelled.name)]
        apart = self.expected and any(
            self.expected.knows(member.name) and member.name != labelled.name for member in alike
        )
        return alike[0] if len(alike) == 1 and not apart else None

    def _pair_labels_with_their_numbers(self) -> None:
        """They are its probabilities if they give its labels, and else only its confidence in them."""
        labelled = [member for member in self.members if member.labels]
        for member in labelled if len(labelled) < len(self.members) else ():
            if (partner := self._partner(member)) and (agreeing := self._giving_labels(partner, member)):
                self.members[self.members.index(partner)] = replace(agreeing, name=member.name)
                self._leave_out(member, "repeats the likeliest class")
            elif partner:
                self._leave_out(partner, f"does not give the labels in '{member.name}', so is at most a confidence")

    def _is_a_grade(self, column: Column, columns: list[Column]) -> str | None:
        """A confidence in whole numbers may look like labels."""
        if _CONFIDENCE.search(column.name) and not self._is_wanted(column) and not self._holds_fractions(column):
            namesakes = (other for other in columns if _model_words(other.name) == _model_words(column.name))
            return "is a confidence" if any(other is not column for other in namesakes) else None
        return None

    def _attach_confidences(self) -> None:
        """Only what is said or named to be one: a "score" may as well have been worked out from the truth."""
        labelled, declared = (
            [member for member in self.members if member.labels],
            self.settings.listed("as_confidences"),
        )
        for column in sorted(self.others, key=lambda column: column.name not in declared):
            owners = [member for member in labelled if _model_words(member.name) == _model_words(column.name)]
            if len(self.members) == 1 and (self.own_file or column.name in declared):
                owners = labelled
            is_named = column.name in declared or _CONFIDENCE.search(column.name) or _PROBABILITY.search(column.name)
            if (
                len(owners) == 1
                and is_named
                and not owners[0].confidence
                and (column.is_numeric or column.name in declared)
            ):
                owners[0].confidence = column
                del self.others[column]
            elif column.name in declared:
                self.others[column] = "is a confidence, but its name does not say whose (write it as MEMBER:confidence)"
            elif owners and column.is_numeric and not self.own_file:
                mend = self.settings.spell("as_confidences", [column.name])
                self.others[column] = f"may be the confidence of '{owners[0].name}' ({mend} reads it so)"

    def _giving_labels(self, partner: MemberColumns, labelled: MemberColumns) -> MemberColumns | None:
        if self.expected and not self.expected.probabilities:
            return None
        readings = [partner]
        if None in partner.probabilities:
            readings = [replace(partner, probabilities={key: partner.columns[0]}) for key in self.vocabulary.keys]
        said = self._codes(labelled.columns[0])
        rows = np.flatnonzero(said >= 0)
        for reading in readings:
            shares = self._shares(reading)[rows]
            if not (shares[np.arange(len(rows)), said[rows]] < shares.max(axis=1) - SUM_TOLERANCE).any():
                return reading
        return None

    def _leave_out_complements(self) -> None:
        """Two neighbours that sum to 1 are one model, whose names do not tell the classes."""
        singles = [m for m in self.members if len(m.probabilities) == 1 and not self._is_wanted(m.columns[0])]
        for pair in pairwise([] if self.expected or len(self.truth) < 20 else singles):
            if pair[0] in self.members and np.allclose(sum(m.columns[0].numbers() for m in pair), 1, atol=2e-3):
                inverse, kept = sorted(pair, key=lambda member: ranking_z(self._shares(member)[:, 1], self.truth))
                self._leave_out(inverse, f"is 1 − '{kept.columns[0].name}'")


def answered_classes(
    columns: list[Column], known: Vocabulary, settings: PredictionSettings, layouts: dict[Sheet, LongLayout]
) -> np.ndarray:
    """Find the classes that the true labels may not show: the answers that two members or a labelling rule give."""
    voices: Counter[object] = Counter()
    cells: Counter[object] = Counter()
    marks = known.abstention_marks(settings.abstain)
    # Among labelling rules, which give one class or are silent, a class may well have a single rule.
    rules = [c for c in columns if len(set(c.distinct_labels) - marks) == 1 and c.counts.max() < len(c.positions)]
    for column in columns:
        labels, is_forced = column.distinct_labels, column.name in settings.forced()
        is_rule = column in rules and len(rules) > 2
        is_described = _DESCRIBES_ROWS.fullmatch(column.name) or named_like_id(column) or not_data(column)
        repeats = len(labels) <= max(2, column.counts.sum() // 2) and not (column.fractions or column.is_nested)
        fits = len(known.keys) < 2 or 2 * column.counts[known.unknown_places(labels)].sum() < column.counts.sum()
        layout = layouts.get(column.sheet)
        is_only_column = layout is not None and sum(other.sheet is column.sheet for other in columns) == 1
        if is_only_column or (layout and ANSWER.fullmatch(column.name)):
            is_answers = not (column.fractions or column.is_nested or not_data(column))
        else:
            is_answers = repeats and (fits or is_rule) and not is_described
        if (is_answers or is_forced) and column.name not in settings.listed("drop"):
            if layout:
                voices.update(layout.voices(column))
            else:
                voices.update(labels * (2 if is_rule or ANSWER.fullmatch(column.name) else 1))
            cells.update(dict(zip(labels, column.counts.tolist(), strict=True)))
    shared = [label for label, _ in cells.most_common() if voices[label] > 1]
    return _without_abstentions(shared, known, settings)


def _without_abstentions(given: list[Any], known: Vocabulary, settings: PredictionSettings) -> np.ndarray:
    """Those of the answers that are classes, as first spelt. With no truth to tell, −1 beside 0 and 1 may be either."""
    if settings.abstain is None and len(known.keys) < 2 and {-1, 0, 1} <= set(given):
        raise McsxError(
            f"The answers hold -1, 0 and 1. If -1 is an abstention, give {settings.spell('abstain', -1)}; if it is a "
            f"class, {settings.spell('abstain', 'none')}."
        )
    marks = known.abstention_marks(settings.abstain) if known.keys or settings.abstain else set()
    spellings: dict[object, object] = {}
    for label in (label for label in given if label not in marks):
        spellings.setdefault(loose_key(label), label)
    return np.array(list(spellings.values()), dtype=object)


def _model_words(name: str) -> tuple[str, ...]:
    return tuple(word for word in words(name) if not _KIND_OF_OUTPUT.fullmatch(word))


def _is_confidence_of(name: str, column: Column) -> bool:
    return bool(
        _CONFIDENCE.search(column.name) and _model_words(name) and _model_words(name) == _model_words(column.name)
    )


def _outside(column: Column) -> np.ndarray:
    values = column.numbers()
    return (values < -_SLACK) | (values > 1 + _SLACK)


def _go_together(one: np.ndarray, other: np.ndarray) -> bool:
    from scipy.stats import spearmanr

    return bool(np.ptp(other * 1.0) > 0 and abs(spearmanr(one, other, nan_policy="omit").statistic) > 0.99)


def shares_of(member: MemberColumns, vocabulary: Vocabulary, logits: bool) -> np.ndarray:
    """The sheet's rows × classes. A class with no column is the other of two, or one that the model never saw."""
    keys = vocabulary.keys
    given = {keys[-1] if key is None else key: column.numbers() for key, column in member.probabilities.items()}
    first = next(iter(given.values()))
    if logits:
        rest = 0 * first - (0 if len(given) == 1 else np.inf)
        return softmax(np.column_stack([given.get(key, rest) for key in keys]))
    rest = 1 - first if len(given) == 1 else 0 * first
    return np.column_stack([given.get(key, rest) for key in keys])


def check_member(member: MemberColumns, vocabulary: Vocabulary, settings: PredictionSettings) -> None:
    """What is a fault only in a column that is used."""
    column, keys = member.columns[0], vocabulary.keys
    if member.labels and column.is_numeric:
        marks = vocabulary.abstention_marks(settings.abstain)
        for stray in vocabulary.unknown_places(column.distinct_labels):
            if not column.numerals[stray] and column.distinct_labels[stray] not in marks:
                raise McsxError(
                    f"{column.cell(stray)}, among numbers. Mend the cell, or have it read as an abstention with "
                    f"{settings.spell('missing', [column.distinct[stray]])}."
                )
    if len(member.probabilities) != 1:
        return
    if (outside := _outside(column) & (not settings.logits)).any() or len(keys) != 2:
        raise McsxError(
            f"{column.cell(column.positions[outside.argmax()])}. One column a model must hold labels or, for two "
            f"classes, probabilities between 0 and 1; for logits give {settings.spell('logits', True)}."
        )
    if None in member.probabilities:
        raise McsxError(
            f"Column '{column.name}' holds probabilities, but of which class, {listing(keys)}? Say so, as in "
            f"{settings.spell('positive', keys[-1])}; if it is the confidence in a label, give "
            f"{settings.spell('as_confidences', [column.name])}."
        )


def check_logits(members: list[MemberColumns], settings: PredictionSettings) -> None:
    columns = [column for member in members for column in member.probabilities.values()]
    if settings.logits and sum(len(c.cells) for c in columns) >= 40 and not any(map(np.any, map(_outside, columns))):
        raise McsxError(
            f"The numbers in '{columns[0].sheet.path}' all lie between 0 and 1, so they look like probabilities, but "
            f"logits are expected. Give logits, or {settings.spell('logits', False)}."
        )
