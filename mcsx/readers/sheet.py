"""A table whose columns can be read as numbers or as labels, with errors that name the cell."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, suggestion, warn
from mcsx.predictions.frames import check_same_rows, named_columns
from mcsx.predictions.labels import factorize, label_key, tidy
from mcsx.predictions.validation import without_marks
from mcsx.readers.formats import read_cells, typed_cells
from mcsx.readers.layout import Cells, is_numeral, parse, style_shown
from mcsx.readers.settings import MISSING_CELLS, TARGET_NAMES, TableSettings

_RARER_TARGET_NAMES = ("obs", "observed", "labels", "gold_label")
_EXPONENT_FORM = re.compile(r"[+-]?\d[.]\d+e[+-]\d+", re.IGNORECASE)
_SAMPLE = 500


@dataclass(eq=False)
class Column:
    """Each row's `positions` entry points into `distinct`, or is -1 where the cell is missing.

    Both are found on first use, since a column of probabilities needs neither.
    """

    sheet: "Sheet"
    name: str
    cells: np.ndarray

    @property
    def is_typed(self) -> bool:
        return self.cells.dtype.kind in "biuf"

    @cached_property
    def _typed(self) -> np.ndarray:
        marks = [parse(mark, "point") for mark in self.sheet.settings.listed("missing")]
        gaps = np.isin(self.cells, [mark for mark in marks if not np.isnan(mark)])
        if not gaps.any():
            return self.cells
        return np.where(gaps, np.nan, self.cells)

    @cached_property
    def _factorized(self) -> tuple[np.ndarray, np.ndarray]:
        import pandas as pd

        if self.is_typed:
            return pd.factorize(self._typed)
        marks = self.sheet.settings.listed("missing")
        # Where a format declares its categories, NA may be one of them.
        declared = self.name in self.sheet.cells.declared_text and marks == MISSING_CELLS
        missing = {"", *(() if declared else marks)}
        missing |= {f"{mark}.0" for mark in missing if is_numeral(mark)}
        positions, distinct = factorize(self.cells)
        texts = (tidy(str(value)) for value in distinct)
        merged, distinct = factorize(np.array([None if text in missing else text for text in texts], dtype=object))
        return np.append(merged, -1)[positions], np.array(distinct, dtype=object)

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
        """Some of its numbers that are not whole; none, unless it is numeric."""
        if not self.is_numeric:
            return []
        if self.is_typed:
            values = self._typed.astype(float)
        else:
            style = "comma" if self.styles["comma"] > self.styles["point"] else "point"
            values = np.array([parse(text, style) for text in self.distinct[:_SAMPLE]])
        values = values[np.isfinite(values)]
        return values[values % 1 != 0][:20].tolist()

    def cell(self, position: int) -> str:
        """Where a distinct value first stands, and what it is."""
        row = int(np.argmax(self.positions == position))
        value = f"'{self.distinct[position]}'" if position >= 0 else "no value"
        return f"{self.sheet.place(row)} has {value} in column '{self.name}'"

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.positions + 1, minlength=len(self.distinct) + 1)[1:]

    @cached_property
    def _plain(self) -> np.ndarray | None:
        """The distinct values, if all are numbers as a program writes them."""
        if self.distinct.dtype == object and any("_" in text for text in self.distinct):
            return None
        try:
            return self.distinct.astype(float)
        except ValueError:
            return None

    @cached_property
    def numerals(self) -> np.ndarray:
        """Which distinct values are numbers."""
        if self._plain is not None:
            return np.ones(len(self.distinct), dtype=bool)
        return np.array([is_numeral(text) for text in self.distinct], dtype=bool)

    @property
    def is_numeric(self) -> bool:
        """Mostly numbers, so that any word in it is a stray."""
        if self.is_typed:
            return not self.is_nested and not np.isnan(self._typed).all()
        declared = self.name in self.sheet.cells.declared_text
        return not declared and 2 * self.counts[self.numerals].sum() > self.counts.sum()

    @cached_property
    def styles(self) -> Counter[str | None]:
        return Counter(() if self.is_typed else map(style_shown, self.distinct[:_SAMPLE]))

    def _ambiguous(self) -> int:
        return next(place for place, text in enumerate(self.distinct) if style_shown(text) == "either")

    def _decimal(self) -> str:
        settings, delimiter = self.sheet.settings, self.sheet.cells.delimiter
        if settings.decimal and delimiter:
            return settings.decimal
        if not (self.styles["point"] or self.styles["comma"] or self.styles["either"]):
            return "point"
        for styles in (self.styles, self.sheet.styles):
            if styles["point"] or styles["comma"]:
                return "point" if styles["point"] >= styles["comma"] else "comma"
        example = self._ambiguous()
        if "," not in self.distinct[example] and delimiter != ";":
            return "point"
        if settings.decimal:
            return settings.decimal
        raise McsxError(
            f"{self.cell(example)}, which could hold a decimal mark or a thousands separator. Name the "
            f"decimal mark: {settings.spell('decimal', 'point')} or {settings.spell('decimal', 'comma')}."
        )

    def _values(self) -> np.ndarray:
        """Each distinct value as a number; NaN for one that is not."""
        if self.distinct.dtype != object:
            return self.distinct.astype(float)
        decimal = self._decimal()
        if decimal == "point" and self._plain is not None:
            return self._plain
        return np.array([parse(text, decimal) for text in self.distinct])

    def numbers(self, mend: str = "") -> np.ndarray:
        if self.is_typed and not np.isinf(self._typed).any():
            return self._typed.astype(float, copy=False)
        values = self._values()
        if not np.isfinite(values).all():
            stray = int(np.isfinite(values).argmin())
            raise McsxError(
                f"{self.cell(stray)}, among numbers. Mend the cell, or have it read as missing with "
                f"{self.sheet.settings.spell('missing', [self.distinct[stray]])}{mend}."
            )
        return np.append(values, np.nan)[self.positions]

    def unclear(self) -> int:
        """The distinct value for which `numbers` fails."""
        try:
            return int(np.isfinite(self._values()).argmin())
        except McsxError:
            return self._ambiguous()

    def texts(self) -> np.ndarray:
        return np.array([*map(str, self.distinct), None], dtype=object)[self.positions]

    @cached_property
    def distinct_labels(self) -> list[object]:
        """Numbers where the cells spell them, so that 1, 1.0 and 1,0 are one label."""
        labels = self.distinct.tolist()
        if self.styles["comma"]:
            labels = [parse(text, "comma") if style_shown(text) == "comma" else text for text in labels]
        labels = [float(x) if isinstance(x, str) and _EXPONENT_FORM.fullmatch(x) else x for x in labels]
        return [label if isinstance(label, bool) else label_key(label) for label in labels]

    def labels(self) -> np.ndarray:
        return np.array([*self.distinct_labels, None], dtype=object)[self.positions]

    def complete_labels(self, what: str, otherwise: str = "") -> np.ndarray:
        if self.positions.min() < 0:
            raise McsxError(
                f"{self.cell(-1)}, the {what}. Fill it in or remove the row; if a text such as NA is "
                f"meant literally, list the true marks of a gap, as in {self.sheet.settings.spell('missing', ['?'])}."
                f"{otherwise}"
            )
        return self.labels()

    def true_labels(self) -> np.ndarray:
        words = ~self.numerals
        if self.is_numeric and self.counts[words].sum() == 1:
            raise McsxError(f"{self.cell(int(words.argmax()))}, where every other label is a number. Mend the cell.")
        self.point_out_misspellings()
        if not self.sheet.settings.allows_gaps:
            return self.complete_labels(
                "target", " mcsx consensus takes rows without one, and mcsx read --consensus shows how."
            )
        return without_marks(self.labels(), getattr(self.sheet.settings, "abstain", None))

    def point_out_misspellings(self) -> None:
        """A rare text that differs from a common one only in case or punctuation stays distinct, but not silently."""
        commonest: dict[str, int] = {}
        for place in np.argsort(-self.counts, kind="stable")[:_SAMPLE]:
            text = unicodedata.normalize("NFKC", str(self.distinct[place])).casefold().strip(".,;!")
            usual = commonest.setdefault(text, place)
            if 2 * self.counts[place] < self.counts[usual]:
                warn(
                    f"{self.cell(place)}, which is read as other than '{self.distinct[usual]}'. Mend it if it is a "
                    "slip."
                )


class Sheet:
    def __init__(self, cells: Cells, settings: TableSettings) -> None:
        self.cells, self.settings, self.path = cells, settings, cells.path
        self.n_rows = len(cells.lines)
        if not self.n_rows:
            raise McsxError(f"'{self.path}' has no rows.")
        self.columns: dict[str, Column] = {}
        # A DataFrame's index, saved as a first column with no name.
        self.index: Column | None = None
        for place, (name, values) in enumerate(zip(cells.names, cells.columns, strict=True)):
            unnamed = not name or re.fullmatch(r"Unnamed: [\d.]+", name)
            column = Column(self, f"unnamed_{place + 1}" if unnamed else name, values)
            if unnamed and (len(column.distinct) == self.n_rows or (place == 0 and column.is_numeric)):
                self.index = self.index or column
            elif column.name in self.columns:
                raise McsxError(f"'{self.path}' has several columns named '{name}'. Give each its own name.")
            else:
                self.columns[column.name] = column

    @classmethod
    def of_frame(cls, frame: Any, settings: TableSettings) -> "Sheet":
        """From a data frame, or columns by name."""
        import pandas as pd

        columns = named_columns(frame) or {}
        check_same_rows(columns)
        series = [(name, pd.Series(values).infer_objects()) for name, values in columns.items()]
        return cls(typed_cells(settings.paths[0], series), settings)

    @classmethod
    def read(cls, path: Path, settings: TableSettings) -> "Sheet":
        return cls(read_cells(path, settings), settings)

    def part(self, rows: np.ndarray, columns: list[Column]) -> "Sheet":
        names, values = [column.name for column in columns], [column.cells[rows] for column in columns]
        return Sheet(replace(self.cells, names=names, columns=values, lines=self.cells.lines[rows]), self.settings)

    def place(self, row: int) -> str:
        return f"{self.cells.row_word.capitalize()} {self.cells.lines[row]} of '{self.path}'"

    @cached_property
    def styles(self) -> Counter[str | None]:
        return sum((column.styles for column in self.columns.values() if column.is_numeric), Counter())

    def find(self, name: str) -> Column | None:
        """The column of this name, or the only one that has it but for case."""
        if name in self.columns:
            return self.columns[name]
        alike = [column for title, column in self.columns.items() if title.casefold() == name.strip().casefold()]
        return alike[0] if len(alike) == 1 else None


def columns_named(sheets: list[Sheet], name: str) -> list[Column]:
    """The column in each sheet that has it; at least one."""
    found = [column for sheet in sheets if (column := sheet.find(name))]
    if not found:
        where = listing((f"'{sheet.path}'" for sheet in sheets), 3)
        known = dict.fromkeys(title for sheet in sheets for title in sheet.columns)
        headerless = "" if sheets[0].cells.has_header else "With no header row, the columns are numbered. "
        raise McsxError(f"There is no column '{name}' in {where}. {headerless}{suggestion(name, known)}")
    return found


def target_columns(sheets: list[Sheet], settings: TableSettings, answers: Collection[Column] = ()) -> list[Column]:
    """Find the columns of true labels. Skip the `answers`, even if they are named like true labels."""

    def named(name: str) -> list[Column]:
        return [column for sheet in sheets if (column := sheet.find(name)) and column not in answers]

    usual = [*filter(named, TARGET_NAMES)] or [*filter(named, _RARER_TARGET_NAMES)]
    if settings.may_lack_truth and not (settings.target or usual):
        return []
    if settings.target == "none" and settings.allows_gaps:
        return []
    if settings.target is not None:
        return named(settings.target) or columns_named(sheets, settings.target)
    if len(usual) == 1:
        return named(usual[0])
    if not sheets[0].columns:
        raise McsxError(f"'{sheets[0].path}' has no column but its index. Check the delimiter.")
    last = list(sheets[0].columns)[-1]
    if sheets[0].cells.has_header:
        raise McsxError(
            f"Which column of '{sheets[0].path}' holds the true labels? Name it, as in "
            f"{settings.spell('target', last)}. The columns are {listing(sheets[0].columns, 12)}."
        )
    warn(f"The last column is taken as the target; for another give {settings.spell('target', 'NUMBER')}.")
    return [list(sheet.columns.values())[-1] for sheet in sheets]
