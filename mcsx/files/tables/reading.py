"""How to read a table: the options that settle what a file leaves ambiguous."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mcsx.components.options import option
from mcsx.errors import McsxError

MISSING_CELLS = ["?", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"]


@dataclass(kw_only=True)
class TableSettings:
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
        return [value] if isinstance(value, str) else value

    def spell(self, name: str, value: object) -> str:
        """The option as this user would type it."""
        raise NotImplementedError

    def label(self) -> str:
        stems = [stem(path) for path in self.paths]
        shared = os.path.commonprefix(stems).rstrip("-_. ")
        if len(stems) > 1 and len(shared) >= 3:
            return f"{shared}*"
        return "+".join(stems[:2]) + (f"+{len(stems) - 2}" if len(stems) > 2 else "")


def stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def file_titles(paths: list[Path]) -> list[str]:
    """Short distinct names: the stems, or as much of the paths as tells the files apart."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise McsxError("A file is given twice. Give each once.")
    for name in (stem, lambda path: path.parent.name, lambda path: path.name):
        titles = [name(path) for path in paths]
        if all(titles) and len(set(titles)) == len(paths):
            return titles
    return [str(path) for path in paths]
