"""How to read a table: the options that settle what a file leaves ambiguous."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from mcsx.components.options import option
from mcsx.errors import McsxError

MISSING_CELLS = ["?", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"]
TARGET_NAMES = (
    *("class", "target", "label", "y", "y_true", "truth"),
    *("ground_truth", "true_label", "true_class", "gold", "actual"),
)


@dataclass(kw_only=True)
class TableSettings:
    # Whether true labels may be missing; and whether their column may be, with no word of it.
    allows_gaps: ClassVar[bool] = False
    may_lack_truth: ClassVar[bool] = False
    path: Path | list[Path] = option(help="The file, or a list of files.")
    target: str | None = option(None, "The column of true labels; by default class, target, label or y.")
    drop: list[str] | str = option([], "Columns to leave out.")
    use: list[str] | str = option([], "Columns to use although they look like an id or metadata.")
    groups: str | None = option(None, "A column whose equal values must stay in one fold.")
    header: bool | None = option(None, "Whether a row names the columns; without one they are 1, 2, 3, …")
    delimiter: str | None = option(None, "The character between cells, or 'tab'; detected by default.")
    decimal: Literal["point", "comma"] | None = option(None, "The decimal mark; detected by default.")
    encoding: str | None = option(None, "The text encoding, if not UTF-8, UTF-16 or Windows-1252.")
    sheet: str | None = option(None, "The sheet of a workbook that has several.")
    missing: list[str] | str = option(MISSING_CELLS, "What stands for a missing value, besides an empty cell.")

    @property
    def paths(self) -> list[Path]:
        return [path.expanduser() for path in (self.path if isinstance(self.path, list) else [self.path])]

    def listed(self, name: str) -> list[str]:
        value = getattr(self, name)
        return [value] if isinstance(value, str) else value or []

    def row_columns(self) -> dict[str, str]:
        """The columns that describe the rows, by the name that `Predictions` gives each."""
        return {"groups": self.groups} if self.groups else {}

    def forced(self) -> list[str]:
        """The columns to use, whatever they look like."""
        return self.listed("use")

    def spell(self, name: str, value: object) -> str:
        """The option as this user would type it."""
        raise NotImplementedError

    def label(self) -> str:
        stems = [stem(path) for path in self.paths]
        shared = os.path.commonprefix(stems).rstrip("-_. ")
        if len(stems) > 1 and len(shared) >= 3:
            return f"{shared}*"
        return "+".join(stems[:2]) + (f"+{len(stems) - 2}" if len(stems) > 2 else "")


@dataclass(kw_only=True)
class PredictionSettings(TableSettings):
    id: str | None = option(None, "The column that names the rows, or none to join by position; detected by default.")
    member: str | None = option(None, "In a table of one answer a row, the column that names who gave it; or none.")
    as_labels: list[str] | str = option([], "Columns to read as members' labels, whatever they look like.")
    as_probabilities: list[str] | str = option([], "Columns to read as members' probabilities.")
    as_confidences: list[str] | str = option([], "Columns that hold a member's confidence in its label.")
    classes: list[str] | str = option([], "Every class, where the true labels may not show them all.")
    positive: str | None = option(
        None, "For two classes and one column of probabilities a model: the class that they are for."
    )
    logits: bool = option(False, "The models' numbers are logits or log-probabilities.")
    abstain: list[str] | str | None = option(None, "The answers that mean no answer, such as -1; or none.")
    slices: str | None = option(None, "A column of the rows' kinds, by which the members' weights may differ.")

    def row_columns(self) -> dict[str, str]:
        named = {**super().row_columns(), "slices": self.slices}
        return {role: name for role, name in named.items() if name}

    def forced(self) -> list[str]:
        return [name for option in ("use", "as_labels", "as_probabilities") for name in self.listed(option)]


@dataclass(kw_only=True)
class AuditedSettings(PredictionSettings):
    """With what an audit heeds and a run, whose protocol splits the rows, does not."""

    weight: str | None = option(None, "A column of how much each row counts.")
    fold: str | None = option(None, "A column of given folds, in place of drawn ones.")
    time: str | None = option(None, "A column of numbers or ISO dates: learn from earlier rows only.")

    def row_columns(self) -> dict[str, str]:
        named = {**super().row_columns(), "row_weights": self.weight, "folds": self.fold, "times": self.time}
        return {role: name for role, name in named.items() if name}


@dataclass(kw_only=True)
class PredictionArguments(AuditedSettings):
    """The same options, given in Python."""

    allows_gaps = True

    def spell(self, name: str, value: object) -> str:
        return f"{name}={str(value).capitalize() if name == 'header' else repr(value)}"


def uncompressed(path: Path) -> Path:
    """The name without an ending that only says how the file is packed."""
    return Path(re.sub(r"(?i)[.](gz|gzip|snappy|zstd?|brotli)$", "", path.name))


def stem(path: Path) -> str:
    return uncompressed(path).stem


def file_titles(paths: list[Path]) -> list[str]:
    """Short distinct names: the stems, or as much of the paths as tells the files apart."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise McsxError("A file is given twice. Give each once.")
    for name in (stem, lambda path: path.parent.name, lambda path: path.name):
        titles = [name(path) for path in paths]
        if all(titles) and len(set(titles)) == len(paths):
            return titles
    return [str(path) for path in paths]
