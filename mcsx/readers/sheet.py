"""Tables whose columns can be read as numbers or as labels, with errors that name the faulty cell."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, is_installed, listing, suggestion, warn
from mcsx.predictions.formulas import unguarded
from mcsx.predictions.frames import check_same_rows, named_columns
from mcsx.predictions.labels import (
    Vocabulary,
    as_array,
    factorize,
    factorize_array,
    label_key,
    normalise_text,
    plain_key,
)
from mcsx.predictions.normalising import answer_text
from mcsx.predictions.ratings import nearest_class
from mcsx.predictions.validation import blank_abstentions
from mcsx.readers.formats import read_cells, typed_cells
from mcsx.readers.layout import Cells, decimal_style, is_number, parse_number
from mcsx.readers.settings import MISSING_CELLS, TARGET_NAMES, TableSettings

# Names for the column of true labels that are tried only if no column has one of the `TARGET_NAMES`.
_RARER_TARGET_NAMES = ("obs", "observed", "labels", "gold_label")
# A number such as 1.000e+00, which is how `numpy.savetxt` writes even whole numbers.
_EXPONENT_FORM = re.compile(r"[+-]?\d[.]\d+e[+-]\d+", re.IGNORECASE)
# The number of a column's distinct values that are examined for fractions, decimal marks and typos.
_SAMPLE_VALUES = 500
# The number of a column's fractions that are kept as examples.
_N_FRACTIONS = 20


def _fractions(values: np.ndarray) -> list[float]:
    """Return the first few of `values` that are finite and not whole numbers."""
    values = values.astype(float)
    return values[np.isfinite(values) & (values != np.trunc(values))][:_N_FRACTIONS].tolist()


@dataclass(eq=False)
class Column:
    """One column of a table that was read from a file or a data frame.

    `distinct` holds the column's distinct values. `positions` holds each row's index into `distinct`, or -1 for a
    missing cell. Both are computed on first use, because a column of probabilities needs neither.
    """

    sheet: "Sheet"
    name: str
    cells: np.ndarray

    @property
    def is_typed(self) -> bool:
        """Whether the file stores the cells as numbers or booleans, and not as text."""
        return self.cells.dtype.kind in "biuf"

    @cached_property
    def _typed_values(self) -> np.ndarray:
        """The cells of a column stored as numbers, with NaN for any that the user declared missing, such as -999."""
        if not self.sheet.missing_numbers:
            return self.cells
        is_missing = np.isin(self.cells, self.sheet.missing_numbers)
        if not is_missing.any():
            return self.cells
        return np.where(is_missing, np.nan, self.cells)

    @cached_property
    def _factorized(self) -> tuple[np.ndarray, np.ndarray]:
        if self.is_typed:
            return factorize_array(self._typed_values)
        positions, distinct = factorize(self.cells)
        texts = [normalise_text(unguarded(str(value))) for value in distinct]
        missing = {"", *self._missing_words(texts)}
        missing |= {f"{mark}.0" for mark in missing if is_number(mark)}
        merged, distinct = factorize(np.array([None if text in missing else text for text in texts], dtype=object))
        return np.append(merged, -1)[positions], np.array(distinct, dtype=object)

    def _missing_words(self, texts: list[str]) -> list[str]:
        """Return the words that mean a missing value in this column, whose distinct cells are `texts`."""
        words = self.sheet.settings.listed("missing")
        if words != MISSING_CELLS:
            return words
        if self.name in self.sheet.cells.declared_text:
            # In a format that declares its categories, such as ARFF, "NA" may be a real category.
            return []
        class_words = {plain_key(label) for label in self.sheet.settings.declared_classes() if label in words}
        if not class_words:
            return words
        # Even if NA is a class, it still marks a gap in a column of probabilities or confidences.
        values = [text for text in texts[:_SAMPLE_VALUES] if text and text not in words]
        n_measurements = sum(is_number(text) and self.sheet.classes.find(text) is None for text in values)
        if 2 * n_measurements > len(values):
            return words
        return [word for word in words if plain_key(word) not in class_words]

    @property
    def positions(self) -> np.ndarray:
        return self._factorized[0]

    @property
    def distinct(self) -> np.ndarray:
        return self._factorized[1]

    @property
    def is_nested(self) -> bool:
        return self.name in self.sheet.cells.nested

    @cached_property
    def fractions(self) -> list[float]:
        """Up to 20 of the column's values that are not whole numbers. The list is empty for a column of text."""
        if not self.is_numeric or self.sheet.settings.holds_ratings(self.name):
            return []
        if self.is_typed:
            # The first rows are usually enough, which saves reading all of a column of probabilities.
            first = _fractions(self._typed_values[:_N_FRACTIONS])
            return first if len(first) == _N_FRACTIONS else _fractions(self._typed_values)
        style = "comma" if self.styles["comma"] > self.styles["point"] else "point"
        return _fractions(np.array([parse_number(text, style) for text in self.distinct[:_SAMPLE_VALUES]]))

    def describe_cell(self, position: int) -> str:
        """Say where a value first occurs, as in "Line 3 of 'a.csv' has 'x' in column 'b'".

        `position` is the value's index in the column's list of distinct values. Give -1 for the first missing cell.
        """
        row = int(np.argmax(self.positions == position))
        value = f"'{self.distinct[position]}'" if position >= 0 else "no value"
        return f"{self.sheet.describe_row(row)} has {value} in column '{self.name}'"

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows that hold each distinct value."""
        return np.bincount(self.positions + 1, minlength=len(self.distinct) + 1)[1:]

    @cached_property
    def _plain_numbers(self) -> np.ndarray | None:
        """The distinct values as floats, or None unless all of them are plain numbers such as 1234.5."""
        # Python would read a text such as "1_2" as the number 12.
        if self.distinct.dtype == object and any("_" in text for text in self.distinct):
            return None
        try:
            return self.distinct.astype(float)
        except ValueError:
            return None

    @cached_property
    def number_mask(self) -> np.ndarray:
        """For each distinct value, whether it is a number."""
        if self._plain_numbers is not None:
            return np.ones(len(self.distinct), dtype=bool)
        return np.array([is_number(text) for text in self.distinct], dtype=bool)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most filled cells are numbers, so that a word in the column is probably a mistake."""
        if self.is_typed:
            values = self._typed_values
            return not self.is_nested and not (np.isnan(values[0]) and np.isnan(values).all())
        if self.name in self.sheet.cells.declared_text:
            return False
        return 2 * self.counts[self.number_mask].sum() > self.counts.sum()

    @cached_property
    def styles(self) -> Counter[str | None]:
        """Counts of the decimal marks in a sample of the column's distinct values.

        1.5 counts as "point", 1,5 as "comma", the ambiguous 1,234 as "either", and 12 or a word as None.
        """
        return Counter(() if self.is_typed else map(decimal_style, self.distinct[:_SAMPLE_VALUES]))

    def _first_ambiguous_number(self) -> int:
        return next(index for index, text in enumerate(self.distinct) if decimal_style(text) == "either")

    def _decimal_mark(self) -> str:
        """Return whether this column writes decimals with a "point" (1.5) or a "comma" (1,5).

        Use the user's `decimal` option, or else this column's values, or else the table's other columns.
        """
        settings, delimiter = self.sheet.settings, self.sheet.cells.delimiter
        if settings.decimal and delimiter:
            return settings.decimal
        if not (self.styles["point"] or self.styles["comma"] or self.styles["either"]):
            return "point"
        for styles in (self.styles, self.sheet.styles):
            if styles["point"] or styles["comma"]:
                return "point" if styles["point"] >= styles["comma"] else "comma"
        example = self._first_ambiguous_number()
        if "," not in self.distinct[example] and delimiter != ";":
            return "point"
        if settings.decimal:
            return settings.decimal
        raise McsxError(
            f"{self.describe_cell(example)}. Its comma or point could be a decimal mark or a thousands separator. "
            f"Say which decimal mark the file uses: {settings.spell('decimal', 'point')} or "
            f"{settings.spell('decimal', 'comma')}."
        )

    def _distinct_numbers(self) -> np.ndarray:
        """Return each distinct value as a float, or NaN if it is not a number."""
        if self.distinct.dtype != object:
            return self.distinct.astype(float)
        decimal = self._decimal_mark()
        if decimal == "point" and self._plain_numbers is not None:
            return self._plain_numbers
        return np.array([parse_number(text, decimal) for text in self.distinct])

    def numbers(self, extra_advice: str = "") -> np.ndarray:
        """Return each row's number, or NaN if it is missing. Raise an error for a cell that is not a finite number."""
        if self.is_typed and not np.isinf(self._typed_values).any():
            return self._typed_values.astype(float, copy=False)
        values = self._distinct_numbers()
        if not np.isfinite(values).all():
            invalid = int(np.isfinite(values).argmin())
            raise McsxError(
                f"{self.describe_cell(invalid)}, where a finite number is expected. Fix the cell, or give "
                f"{self.sheet.settings.spell('missing', [self.distinct[invalid]])} to read it as a missing value."
                f"{extra_advice}"
            )
        return np.append(values, np.nan)[self.positions]

    def ratings(self) -> np.ndarray:
        """Return each row's number, or NaN if the cell is missing or holds a word."""
        return np.append(self._distinct_numbers(), np.nan)[self.positions]

    def first_invalid_number(self) -> int:
        """Find the first value that cannot be read as a finite number, and return its index in `self.distinct`."""
        try:
            return int(np.isfinite(self._distinct_numbers()).argmin())
        except McsxError:
            return self._first_ambiguous_number()

    def texts(self) -> np.ndarray:
        """Return each row's value as text, or None if it is missing."""
        return np.array([*map(str, self.distinct), None], dtype=object)[self.positions]

    def answers(self) -> np.ndarray:
        """Return each row's open answer as it is written, or None if it is missing."""
        return np.array([*map(answer_text, self.distinct), None], dtype=object)[self.positions]

    @cached_property
    def distinct_labels(self) -> list[object]:
        """The distinct values as labels. Numbers are parsed, so that "1", "1.0" and "1,0" are the same label."""
        labels = self.distinct.tolist()
        if self.styles["comma"]:
            labels = [parse_number(text, "comma") if decimal_style(text) == "comma" else text for text in labels]
        labels = [float(x) if isinstance(x, str) and _EXPONENT_FORM.fullmatch(x) else x for x in labels]
        labels = [label if isinstance(label, bool) else label_key(label) for label in labels]
        if self.sheet.settings.holds_ratings(self.name):
            return [nearest_class(label) for label in labels]
        return labels

    @cached_property
    def plain_labels(self) -> list[object]:
        """The `plain_key` of each distinct value, which is the same for spellings such as "yes" and "Yes."."""
        return [plain_key(label) for label in self.distinct_labels]

    def labels(self) -> np.ndarray:
        """Return each row's label, or None if it is missing."""
        return np.array([*self.distinct_labels, None], dtype=object)[self.positions]

    def complete_labels(self, role: str, extra_advice: str = "") -> np.ndarray:
        """Return each row's label, or raise an error if one is missing.

        `role` says what the column holds, such as "true label", for use in the error message.
        """
        if self.positions.min() < 0:
            cell = str(self.cells[self.positions.argmin()]).strip()
            other_word = "NA" if cell == "?" else "?"
            raise McsxError(
                f"{self.describe_cell(-1)}, but the {role} is required. Fill in the cell or remove the row. If a text "
                "such as NA or ? is a real value in this file, list only the texts that do mean a missing value, as in "
                f"{self.sheet.settings.spell('missing', [other_word])}.{extra_advice}"
            )
        return self.labels()

    def true_labels(self) -> np.ndarray:
        """Return each row's true label, and check for typos.

        A missing label raises an error, unless the settings allow unlabelled rows.
        """
        if self.sheet.settings.is_open:
            if not self.sheet.settings.allows_gaps:
                self.complete_labels("true answer", " If some true answers are unknown, use mcsx consensus.")
            return self.answers()
        is_word = ~self.number_mask
        if self.is_numeric and self.counts[is_word].sum() == 1:
            bad_cell_sentence = self.describe_cell(int(is_word.argmax()))
            raise McsxError(f"{bad_cell_sentence}, but every other label in that column is a number. Fix the cell.")
        self.warn_about_typos()
        if not self.sheet.settings.allows_gaps:
            advice = (
                " If some true labels are unknown, use mcsx consensus, which accepts such rows. "
                "mcsx read --consensus shows how it would read the file."
            )
            return self.complete_labels("true label", advice)
        return blank_abstentions(self.labels(), getattr(self.sheet.settings, "abstain", None))

    def warn_about_typos(self) -> None:
        """Warn about a rare value that differs from a common one only in its spelling. Both values are kept."""
        most_common: dict[object, int] = {}
        for index in np.argsort(-self.counts, kind="stable")[:_SAMPLE_VALUES]:
            if self.sheet.classes.find(self.distinct[index]) is not None:
                continue  # The value is read as the listed class that it spells.
            usual = most_common.setdefault(plain_key(self.distinct[index]), index)
            if 2 * self.counts[index] < self.counts[usual]:
                warn(
                    f"{self.describe_cell(index)}, which is read as a different value from '{self.distinct[usual]}'. "
                    "If the value is a typo, fix the cell."
                )


class Sheet:
    """The table from one file or data frame, with its columns by name."""

    def __init__(self, cells: Cells, settings: TableSettings) -> None:
        self.cells = cells
        self.settings = settings
        self.path = cells.path
        self.n_rows = len(cells.lines)
        if not self.n_rows:
            raise McsxError(f"'{self.path}' has no rows.")
        self.columns: dict[str, Column] = {}
        # The index of the data frame that was saved, which pandas writes as a first column with no name.
        self.index: Column | None = None
        for position, (name, values) in enumerate(zip(cells.names, cells.columns, strict=True)):
            is_unnamed = not name or re.fullmatch(r"Unnamed: [\d.]+", name)
            column = Column(self, f"unnamed_{position + 1}" if is_unnamed else name, values)
            if is_unnamed and (len(column.distinct) == self.n_rows or (position == 0 and column.is_numeric)):
                self.index = self.index or column
            elif column.name in self.columns:
                raise McsxError(f"'{self.path}' has several columns named '{name}'. Give each column a unique name.")
            else:
                self.columns[column.name] = column

    @classmethod
    def of_frame(cls, frame: Any, settings: TableSettings) -> "Sheet":
        """Build a `Sheet` (a table) from a data frame, or from a mapping of names to columns."""
        columns = named_columns(frame) or {}
        check_same_rows(columns)
        is_flat = all(getattr(values, "ndim", 1) <= 1 for values in columns.values())
        series = {name: _as_series(values, settings.is_open) for name, values in columns.items()} if is_flat else {}
        if not is_flat or len(set(map(len, series.values()))) > 1:
            raise McsxError(
                "Each column must hold one value for each row. If each member has a matrix of probabilities, use "
                "Predictions.from_probabilities."
            )
        if is_installed("pandas"):
            _warn_about_lost_classes(series.values(), settings)
        return cls(typed_cells(settings.paths[0], list(series.items())), settings)

    @classmethod
    def read(cls, path: Path, settings: TableSettings) -> "Sheet":
        return cls(read_cells(path, settings), settings)

    @cached_property
    def classes(self) -> Vocabulary:
        """The classes that the user listed, if any."""
        return Vocabulary(self.settings.declared_classes())

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The numbers that the user declared missing, such as -999."""
        marks = [parse_number(mark, "point") for mark in self.settings.listed("missing")]
        return [mark for mark in marks if not np.isnan(mark)]

    def subset(self, rows: np.ndarray, columns: list[Column]) -> "Sheet":
        names = [column.name for column in columns]
        values = [column.cells[rows] for column in columns]
        paths = None if self.cells.line_paths is None else self.cells.line_paths[rows]
        cells = replace(
            self.cells, names=names, columns=values, lines=self.cells.lines[rows], line_paths=paths, matrices={}
        )
        return Sheet(cells, self.settings)

    def describe_row(self, row: int) -> str:
        """Return a row's location in the file, for use in a message, as in "Line 3 of 'a.csv'"."""
        path = self.path if self.cells.line_paths is None else self.cells.line_paths[row]
        return f"{self.cells.row_word.capitalize()} {self.cells.lines[row]} of '{path}'"

    @cached_property
    def styles(self) -> Counter[str | None]:
        """How many values use each decimal mark, such as "point" or "comma", in a sample from the numeric columns."""
        return sum((column.styles for column in self.columns.values() if column.is_numeric), Counter())

    def find(self, name: str) -> Column | None:
        """Return the column with this name, or else the only column that matches it when case is ignored, or None."""
        if name in self.columns:
            return self.columns[name]
        folded = name.strip().casefold()
        matches = [column for title, column in self.columns.items() if title.casefold() == folded]
        return matches[0] if len(matches) == 1 else None


def _as_series(values: Any, is_open: bool) -> Any:
    """Return a column's values as a pandas Series of the type that suits them, or without pandas as an array."""
    if is_open and not hasattr(values, "dtype"):
        # Inferring a type would turn long integers beside a gap into floats.
        return np.array([*map(answer_text, np.atleast_1d(np.array(values, dtype=object)))], dtype=object)
    if not is_installed("pandas"):
        return np.atleast_1d(as_array(values))
    import pandas as pd

    return pd.Series(values) if is_open else pd.Series(values).infer_objects()


def _warn_about_lost_classes(columns: Collection[Any], settings: TableSettings) -> None:
    """Warn if a class such as "NA" is absent from a data frame with gaps, because pandas reads that word as a gap."""
    for label in settings.declared_classes():
        if label not in (*MISSING_CELLS, "None") or any(column.isin([label]).any() for column in columns):
            continue
        if any(column.hasnans for column in columns):
            warn(
                f"The data frame has missing values, but no cell with the class '{label}'. If it came from "
                "pandas.read_csv, which reads such words as missing, read it again with keep_default_na=False."
            )


def number_matrix(columns: list[Column]) -> np.ndarray:
    """Return the numbers in some columns of one table, as rows × columns. The caller must not change the result."""
    sheet = columns[0].sheet
    matrix = sheet.cells.matrices.get(tuple(column.name for column in columns))
    # Reading a matrix column by column is slow, so it is done only to replace the numbers declared missing.
    if matrix is not None and not sheet.missing_numbers:
        return matrix
    return np.column_stack([column.numbers() for column in columns])


def columns_named(sheets: list[Sheet], name: str) -> list[Column]:
    """Return the column called `name` from each table that has one. Raise an error if no table has one."""
    columns = [column for sheet in sheets if (column := sheet.find(name))]
    if not columns:
        paths = listing((f"'{sheet.path}'" for sheet in sheets), 3)
        all_names = dict.fromkeys(title for sheet in sheets for title in sheet.columns)
        hint = "" if sheets[0].cells.has_header else "There is no header row, so the columns are numbered. "
        raise McsxError(f"There is no column '{name}' in {paths}. {hint}{suggestion(name, all_names)}")
    return columns


def target_columns(sheets: list[Sheet], settings: TableSettings, answers: Collection[Column] = ()) -> list[Column]:
    """Find the columns of true labels in the tables.

    Skip `answers`, the columns that hold members' predictions, even if they are named like true labels.
    """

    def find_all(name: str) -> list[Column]:
        return [column for sheet in sheets if (column := sheet.find(name)) and column not in answers]

    usual_names = list(filter(find_all, TARGET_NAMES)) or list(filter(find_all, _RARER_TARGET_NAMES))
    if settings.may_lack_truth and not (settings.target or usual_names):
        return []
    if settings.target == "none" and settings.allows_gaps:
        return []
    if settings.target is not None:
        return find_all(settings.target) or columns_named(sheets, settings.target)
    if len(usual_names) == 1:
        return find_all(usual_names[0])
    if not sheets[0].columns:
        raise McsxError(f"'{sheets[0].path}' has no columns besides its index. Check the delimiter.")
    last_name = list(sheets[0].columns)[-1]
    if sheets[0].cells.has_header:
        raise McsxError(
            f"Which column of '{sheets[0].path}' holds the true labels? Name it, as in "
            f"{settings.spell('target', last_name)}. The columns are {listing(sheets[0].columns, 12)}."
        )
    warn(
        f"The last column is read as the true labels. To use another column, give {settings.spell('target', 'NUMBER')}."
    )
    return [list(sheet.columns.values())[-1] for sheet in sheets]
