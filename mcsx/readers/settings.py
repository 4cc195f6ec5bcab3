"""The options for reading a table. A user needs them only where a file is ambiguous."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from mcsx.components.options import option
from mcsx.errors import McsxError

# By default, a cell that holds one of these texts is read as a missing value.
MISSING_CELLS = ["?", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"]
# The usual names of the column of true labels.
TARGET_NAMES = (
    *("class", "target", "label", "y", "y_true", "truth"),
    *("ground_truth", "true_label", "true_class", "gold", "actual"),
)


@dataclass(kw_only=True)
class TableSettings:
    """The options for reading any table, whether it holds features or predictions."""

    # Whether some rows may have no true label.
    allows_gaps: ClassVar[bool] = False
    # Whether the files may have no column of true labels at all, without the user saying so, as in `mcsx consensus`.
    may_lack_truth: ClassVar[bool] = False
    path: Path | list[Path] = option(help="The file to read, or a list of files.")
    target: str | None = option(None, "The column of true labels. By default, the one named class, target, label or y.")
    drop: list[str] | str = option([], "Columns to leave out.")
    use: list[str] | str = option([], "Columns to use even though they look like an id or metadata.")
    groups: str | None = option(
        None, "A column that groups the rows, such as a patient id. A group's rows always stay in the same fold."
    )
    header: bool | None = option(
        None, "true or false: whether the file has a header. If not, the columns are named 1, 2, 3, …"
    )
    delimiter: str | None = option(None, "The character between cells, or 'tab'. Detected by default.")
    decimal: Literal["point", "comma"] | None = option(None, "The decimal mark: point or comma. Detected by default.")
    encoding: str | None = option(None, "The file's text encoding, if it is not UTF-8, UTF-16 or Windows-1252.")
    sheet: str | None = option(None, "The sheet to read, if a workbook has several.")
    missing: list[str] | str = option(
        MISSING_CELLS, "Strings that mean a missing value. An empty cell is always missing."
    )

    @property
    def paths(self) -> list[Path]:
        paths = self.path if isinstance(self.path, list) else [self.path]
        return [path.expanduser() for path in paths]

    @property
    def is_open(self) -> bool:
        """Whether the table holds open answers."""
        return False

    @property
    def has_samples(self) -> bool:
        """Whether the user said that a model may answer an item several times."""
        return False

    def listed(self, name: str) -> list[str]:
        """Return the value of the named option as a list, even if the user gave a single string or nothing."""
        value = getattr(self, name)
        if name == "missing" and self.is_open and value == MISSING_CELLS:
            return []  # A word such as NA may be an answer.
        return [value] if isinstance(value, str) else value or []

    def declared_classes(self) -> list[str]:
        """Return the classes that the user listed."""
        return []

    def row_columns(self) -> dict[str, str]:
        """Return the column that the user chose for each kind of row metadata, such as {"groups": "patient_id"}."""
        return {"groups": self.groups} if self.groups else {}

    def holds_ratings(self, column: str) -> bool:
        """Return whether the numbers in the named column are ratings, whose classes are the nearest whole numbers."""
        return False

    def forced_columns(self) -> list[str]:
        """Return the columns that the user explicitly asked to use, which automatic detection must not drop."""
        return self.listed("use")

    def spell(self, name: str, value: object) -> str:
        """Format an option for a message, as the user would type it: a flag, a Hydra override or a Python argument."""
        raise NotImplementedError

    def label(self) -> str:
        """Return a short name for the input files, such as "iris", "oof*" or "rf+svm+3".

        "oof*" means files with a common prefix, and "rf+svm+3" means rf, svm and three more files.
        """
        stems = [stem(path) for path in self.paths]
        prefix = os.path.commonprefix(stems).rstrip("-_. ")
        if len(stems) > 1 and len(prefix) >= 3:
            return f"{prefix}*"
        if len(stems) > 2:
            return f"{stems[0]}+{stems[1]}+{len(stems) - 2}"
        return "+".join(stems)


@dataclass(kw_only=True)
class PredictionSettings(TableSettings):
    """The options for reading tables of members' predictions."""

    id: list[str] | str | None = option(
        None,
        "The column that identifies each row, or several columns that do so together. Give 'none' to join files by "
        "row position. Detected by default.",
    )
    member: str | None = option(
        None,
        "For a file with one answer per line: the column that says who answered, such as 'annotator'. Give 'none' if "
        "each member has its own column.",
    )
    as_labels: list[str] | str = option(
        [], "Columns to read as members' predicted labels, if mcsx guesses their role wrongly."
    )
    as_probabilities: list[str] | str = option([], "Columns to read as members' probabilities.")
    as_confidences: list[str] | str = option([], "Columns that hold a member's confidence in its label.")
    classes: list[str] | str = option(
        [], "The full list of classes, which may include a word such as NA. Any other answer counts as an abstention."
    )
    positive: str | None = option(
        None, "The class that the probabilities are for, if there are two classes and each model has only one column."
    )
    logits: bool = option(False, "Read the models' numbers as logits or log-probabilities.")
    abstain: list[str] | str | None = option(
        None, "Values that stand for 'no answer', such as -1. Give 'none' if every value is a class."
    )
    slices: str | None = option(
        None,
        "A column with each row's category, such as its language. mcsx may weight the members differently in each "
        "category.",
    )

    def declared_classes(self) -> list[str]:
        return self.listed("classes")

    @property
    def id_name(self) -> str | None:
        """The name of the id column that the user chose. An id of several columns is named like "id,epoch"."""
        return ",".join(self.listed("id")) or None

    def row_columns(self) -> dict[str, str]:
        columns = {**super().row_columns(), "slices": self.slices}
        return {role: name for role, name in columns.items() if name}

    def forced_columns(self) -> list[str]:
        return [*self.listed("use"), *self.listed("as_labels"), *self.listed("as_probabilities")]


@dataclass(kw_only=True)
class AuditedSettings(PredictionSettings):
    """The options for reading the input of `mcsx audit`, which add `weight`, `fold`, `time` and open answers.

    `mcsx run` lacks these options, because its `protocol` option decides how the rows are split, and it needs classes.
    """

    weight: str | None = option(None, "A column of row weights, which say how much each row counts.")
    fold: str | None = option(None, "A column that assigns each row to a fold, to use instead of random folds.")
    time: str | None = option(
        None,
        "A column of times (numbers or ISO dates). The audit then tests each row with a rule fitted only on earlier "
        "rows.",
    )
    cost_column: str | None = option(
        None,
        "The column with the cost of each answer, such as 'cost'. If each member has its own column, this is the end "
        "of their names, as in Google:cost. An audit then plans which members to call, as it does with --costs.",
    )
    open: bool = option(
        False,
        "Read open answers, such as numbers or short phrases: each row has its own possible answers, instead of "
        "classes that all rows share. Only an empty cell is no answer.",
    )
    normalise: Any = option(
        "standard",
        "How to decide that two open answers are the same: 'standard' ignores spacing and the way that a number is "
        "written, and 'none' compares the text as it is. You can also give a function from text to text, as "
        "file.py:name.",
    )
    samples: bool = option(
        False,
        "Read a model's several lines about one item, or columns such as gpt_sample1 and gpt_sample2, as repeated "
        "samples that together are one member. In a long table of open answers, this is detected by default.",
    )

    def __post_init__(self) -> None:
        if self.normalise != "standard" and not self.open:
            raise McsxError(f"The option normalise is only for open answers. Add {self.spell('open', True)}.")
        if self.open and self.decimal == "comma" and self.normalise == "standard":
            raise McsxError(
                "The standard way to normalise open answers reads 1,500 as 1500. For decimal commas, give "
                f"{self.spell('normalise', 'none')} or your own function."
            )
        for name in ("classes", "positive", "logits", "as_probabilities"):
            if self.open and getattr(self, name):
                raise McsxError(f"Open answers have no classes, so leave out {self.spell(name, getattr(self, name))}.")

    @property
    def is_open(self) -> bool:
        return self.open

    @property
    def has_samples(self) -> bool:
        return self.samples

    def row_columns(self) -> dict[str, str]:
        columns = {**super().row_columns(), "row_weights": self.weight, "folds": self.fold, "times": self.time}
        return {role: name for role, name in columns.items() if name}


@dataclass(kw_only=True)
class PredictionArguments(AuditedSettings):
    """The options for reading predictions, when they are given as keyword arguments in Python."""

    allows_gaps = True

    def spell(self, name: str, value: object) -> str:
        if name == "header":
            return f"header={str(value).capitalize()}"
        return f"{name}={value!r}"


@dataclass(kw_only=True)
class RatingSettings(AuditedSettings):
    """The options for reading answers that may be ordered ratings."""

    ordinal: bool = option(
        False,
        "Read the answers and true labels as ordered ratings, such as 1 to 5. They may be fractional. If they are "
        "words, list them from lowest to highest in the option classes.",
    )

    def holds_ratings(self, column: str) -> bool:
        keys = ["id", *self.listed("id"), *self.listed("member"), *self.row_columns().values()]
        return self.ordinal and column.casefold() not in map(str.casefold, keys) and not column.endswith("_id")


@dataclass(kw_only=True)
class RatingArguments(PredictionArguments, RatingSettings):
    """The options with which a saved rule reads new rows in Python."""


@dataclass(kw_only=True)
class PanelSettings(RatingSettings):
    """The options for reading the input of a consensus, where some or all of the true labels may be missing."""

    allows_gaps = may_lack_truth = True


def uncompressed(path: Path) -> Path:
    """Return the file's name without a compression suffix such as ".gz"."""
    return Path(re.sub(r"(?i)[.](gz|gzip|snappy|zstd?|brotli)$", "", path.name))


def stem(path: Path) -> str:
    """Return the file's name without its format and compression suffixes: "rf" for "rf.csv.gz"."""
    return uncompressed(path).stem


def file_titles(paths: list[Path]) -> list[str]:
    """Return a short, unique name for each file, such as "rf" for "rf.csv".

    If those names clash, use the folders' names, the full file names or the whole paths instead.
    """
    if len({path.resolve() for path in paths}) < len(paths):
        raise McsxError("The same file is given twice. Give each file only once.")
    for title_of in (stem, lambda path: path.parent.name, lambda path: path.name):
        titles = [title_of(path) for path in paths]
        if all(titles) and len(set(titles)) == len(paths):
            return titles
    return [str(path) for path in paths]
