"""Read what a member returned for some rows. A row that cannot be read does not affect the other rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from numbers import Number, Real
from typing import Any

import numpy as np

from mcsx.errors import McsxError, counted, listing
from mcsx.predictions import ABSTAIN
from mcsx.predictions.alignment import align_class_columns
from mcsx.predictions.labels import Vocabulary, factorize, label_key, plain_key
from mcsx.predictions.normalising import Normalise, answer_text
from mcsx.predictions.open_answers import normalise_cells
from mcsx.predictions.validation import SUM_TOLERANCE
from mcsx.recommendation.rule import DecisionRule

# The code of an answer that is neither a class nor an abstention.
UNREADABLE = -2
# Two probabilities still sum to 1 within this tolerance after rounding, unlike the label and confidence in [0, 0.99].
_EXACT = 1e-6


class AmbiguousOutputError(McsxError):
    """A member's output has two valid readings."""


@dataclass
class Answers:
    """One member's answers on some rows. `rows` holds what it returned for each, to be quoted in a warning."""

    rows: Any
    codes: np.ndarray
    confidences: np.ndarray | float = np.nan
    probabilities: np.ndarray | None = None
    # Open answers get their codes only beside the other members' answers, so until then they are kept as text.
    texts: np.ndarray | None = None


@lru_cache(maxsize=16)
def _vocabulary_of(classes: tuple[Any, ...]) -> Vocabulary:
    return Vocabulary(classes)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _is_float(value: Any) -> bool:
    return isinstance(value, float | np.floating)


def _as_confidence(value: Any) -> float | None:
    """Return a number as a float, a missing value as NaN, and anything else as None."""
    with suppress(TypeError, ValueError):
        return np.nan if value is None or str(value) == "<NA>" else float(value)
    return None


class OutputReader:
    """A reader of the output of the member `name`, which uses what the audit saw of that member."""

    def __init__(self, rule: DecisionRule, name: str) -> None:
        self.rule, self.name = rule, name
        self.n_classes = len(rule.classes)

    @property
    def vocabulary(self) -> Vocabulary:
        return _vocabulary_of(tuple(self.rule.classes.tolist()))

    def read(self, output: Any, n_rows: int) -> Answers:
        """Read the output for `n_rows` rows. Raise an error if it does not hold one item per row."""
        if isinstance(output, tuple) and len(output) == 2 and _is_sequence(output[0]):
            labels, confidences = (self._split_rows(part, n_rows) for part in output)
            return self._read_labels(labels, confidences)
        rows = self._split_rows(output, n_rows)
        if self.rule.open:
            pairs = [row if _is_sequence(row) and len(row) == 2 else (row, None) for row in rows]
            return self._read_labels(*zip(*pairs, strict=True))
        is_table = isinstance(rows, np.ndarray) and rows.dtype != object
        is_nested = rows.ndim > 1 if is_table else any(map(_is_sequence, rows))
        if not is_nested:
            return self._read_second_class(rows) if self.rule.soft else self._read_labels(rows)
        answers = self._read_probabilities(rows)
        # An array of probabilities is the common case, and needs no loop over its rows.
        if is_table and (rows.shape[1] != 2 or self.rule.soft):
            return answers
        return self._with_pairs(answers)

    def _split_rows(self, output: Any, n_rows: int) -> Any:
        """Return the output as an array or a list, with one item per row."""
        if hasattr(output, "columns"):
            output = align_class_columns(self.name, output, self.vocabulary, np.arange(self.n_classes), 0.0)
        elif not isinstance(output, list | tuple | range):
            output = np.asarray(output)
            if not output.ndim:
                raise McsxError(f"It returned the single value {output.item()!r:.80}.")
        if len(output) != n_rows:
            raise McsxError(f"It was given {counted(n_rows, 'row')}, but answered {len(output)}.")
        return output

    def _code_of(self, label: Any) -> int:
        """Return the index of the class that a label spells, or else `ABSTAIN` or `UNREADABLE`."""
        vocabulary = self.vocabulary
        if label_key(label) is None or vocabulary.is_abstention(label, vocabulary.abstention_marks(self.rule.abstain)):
            return ABSTAIN
        key = vocabulary.find(label)
        if key is None:
            # 0 and 1 may stand for classes such as no and yes. `match` needs both, but a batch may hold only one.
            key = vocabulary.match([label, int(plain_key(label) != 1)])[0]
        return UNREADABLE if key is None else vocabulary.keys.index(key)

    def _read_labels(self, labels: Any, confidences: Any = None) -> Answers:
        if self.rule.normalise is not None:
            return self._read_open_answers(labels, confidences, self.rule.normalise)
        if self.rule.soft:
            raise McsxError(
                "It returned labels, but the recommendation combines probabilities. Give a classifier that has "
                "predict_proba, or a function that returns probabilities."
            )
        column = labels
        if not isinstance(labels, np.ndarray) or labels.dtype == object or labels.ndim > 1:
            # A value such as a dict that describes an error cannot be hashed, and spells no class.
            column = np.fromiter((repr(x) if isinstance(x, dict) or _is_sequence(x) else x for x in labels), object)
        positions, distinct = factorize(column)
        codes = np.array([*map(self._code_of, distinct), ABSTAIN])[positions]
        self.vocabulary.report_spellings({f"'{self.name}'": distinct})
        if confidences is None:
            return Answers(labels, codes)
        numbers = [_as_confidence(value) for value in confidences]
        codes[[number is None for number in numbers]] = UNREADABLE
        return Answers(list(zip(labels, confidences, strict=True)), codes, np.array(numbers, dtype=float))

    def _read_open_answers(self, answers: Any, confidences: Any, normalise: Normalise) -> Answers:
        """Read a text or a number for each row. Any other value, such as a dict for an error, is unreadable."""
        numbers = [_as_confidence(value) for value in confidences]
        is_readable = [
            number is not None and (isinstance(answer, str | bytes | Number | np.generic) or not answer_text(answer))
            for answer, number in zip(answers, numbers, strict=True)
        ]
        cells = np.array([answer if ok else None for answer, ok in zip(answers, is_readable, strict=True)], object)
        texts = normalise_cells(cells, normalise, self.rule.abstain)
        codes = np.where(texts.astype(bool), 0, np.where(is_readable, ABSTAIN, UNREADABLE))
        return Answers(answers, codes, np.array(numbers, dtype=float), texts=texts)

    def _read_second_class(self, rows: Any) -> Answers:
        """Read one number per row as the probability of the second of two classes."""
        if any(row is not None for row in rows) and (self.n_classes != 2 or not any(map(_is_float, rows))):
            return self._read_labels(rows)
        return self._read_probabilities([[1 - row, row] if isinstance(row, Real) else row for row in rows])

    def _read_probabilities(self, rows: Any) -> Answers:
        table = self._as_table(rows)
        totals = table.sum(axis=1)
        is_valid = (np.abs(totals - 1) <= SUM_TOLERANCE) & (table.min(axis=1) >= -_EXACT)
        codes = table.argmax(axis=1)
        if not is_valid.all():
            codes[~is_valid] = np.where(np.isnan(table[~is_valid]).all(axis=1), ABSTAIN, UNREADABLE)
            table[~is_valid], totals[~is_valid] = 1 / self.n_classes, 1
        table = np.maximum(table, 0) / totals[:, None]
        if self.rule.soft:
            return Answers(rows, codes, probabilities=table)
        # The rule was fitted to labels, so keep the most probable class, with its probability as the confidence.
        return Answers(rows, codes, table.max(axis=1))

    def _as_table(self, rows: Any) -> np.ndarray:
        """Return the rows as rows × classes numbers. A missing row is NaN, and a row of any other form is zeros."""
        with suppress(TypeError, ValueError):
            table = np.array(rows, dtype=float)
            if table.shape[1:] == (self.n_classes,):
                return table
        table = np.zeros((len(rows), self.n_classes))
        for index, row in enumerate(rows):
            with suppress(TypeError, ValueError):
                if np.shape(row) == (self.n_classes,) or label_key(row) is None:
                    table[index] = np.array(row, dtype=float)
        return table

    def _with_pairs(self, as_probabilities: Answers) -> Answers:
        """Reread the rows that are a label with its confidence, or a label alone, and not probabilities."""
        rows, codes = as_probabilities.rows, as_probabilities.codes
        is_pair = self._find_pairs(rows, could_be_probabilities=codes >= 0)
        if self.rule.soft:
            codes[is_pair & (codes != ABSTAIN)] = UNREADABLE
            return as_probabilities
        places = [index for index, row in enumerate(rows) if is_pair[index] or not _is_sequence(row)]
        if places:
            pairs = [rows[index] if is_pair[index] else (rows[index], None) for index in places]
            labelled = self._read_labels(*zip(*pairs, strict=True))
            codes[places] = labelled.codes
            np.put(np.asarray(as_probabilities.confidences), places, labelled.confidences)
        return as_probabilities

    def _find_pairs(self, rows: Any, could_be_probabilities: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that hold a label and a confidence.

        With the classes 0 and 1, a row such as [0, 1.0] is also two probabilities. It takes the form of the other rows.
        """
        could_be_pair = np.array(
            [_is_sequence(row) and len(row) == 2 and self._code_of(row[0]) != UNREADABLE for row in rows]
        )
        is_unclear = could_be_pair & could_be_probabilities
        for index in np.flatnonzero(is_unclear):
            row = rows[index]
            is_unclear[index] = _is_float(row[0]) or (_sums_to_one(row) and not isinstance(row, tuple))
        is_pair = could_be_pair & ~is_unclear
        if self.rule.soft:
            return is_pair
        has_pairs = np.any([label_key(rows[index][0]) is not None for index in np.flatnonzero(is_pair)])
        if has_pairs != (could_be_probabilities & ~could_be_pair).any():
            return could_be_pair if has_pairs else is_pair
        for index in np.flatnonzero(is_unclear):
            is_pair[index] = self._is_pair_by_audit(rows[index])
        return is_pair

    def _is_pair_by_audit(self, row: Any) -> bool:
        """Decide what a row such as [0, 1.0] is. Its types must agree with the kind of output that the audit saw."""
        gave_confidences = self.name in (self.rule.gives_confidences or ())
        if gave_confidences and not _is_float(row[0]):
            return True
        if _is_float(row[0]) and _sums_to_one(row) and (isinstance(row, np.ndarray) or not gave_confidences):
            return False
        raise AmbiguousOutputError(
            f"The member '{self.name}' returned [{listing(row)}] for a row, which could be a label with its confidence "
            "or the probabilities of the two classes. Make it return a tuple (labels, confidences), or a NumPy array "
            "of probabilities as floats."
        )


def _sums_to_one(row: Sequence[Any]) -> bool:
    return abs(float(row[0]) + float(row[1]) - 1) <= _EXACT
