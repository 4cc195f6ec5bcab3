"""Define `Comparison`, and export a comparison as CSV, Markdown, LaTeX and a report."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Meaning
from mcsx.jobs.compare import verdict
from mcsx.jobs.compare.page import comparison_page, metric_title
from mcsx.jobs.compare.table import MethodTable
from mcsx.jobs.run.config import ReportSettings
from mcsx.maths.stats.significance import OVERALL_COLUMNS
from mcsx.results.files import ALL_CURVES, Files, csv_text, records_text
from mcsx.results.html.charts import Block, Figure, Lines
from mcsx.results.html.page import Page
from mcsx.results.publish import Report, build_section, save

if TYPE_CHECKING:
    import pandas as pd

# The header to write when a CSV file has no rows, so that a script can still read the file.
_EMPTY_HEADERS = {
    "tests.csv": ("first", "second", "p", "p_holm"),
    "tests_by_data_set.csv": ("data", "first", "second", "p", "p_holm"),
    "overall_tests.csv": OVERALL_COLUMNS,
    "notes.csv": ("method", "data", "note"),
    "diversity_against_gain.csv": ("measure", "spearman", "low", "high", "runs", "data_sets", "positive_in"),
}
_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\n": " ",
    "…": r"\ldots{}",
}


def _markdown_table(table_rows: list[list[str]], name_columns: int) -> str:
    """Format a header and rows as a Markdown table. A value that starts with a star is set in bold."""

    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", " ".join(text.split()))

    def format_value(cell: str) -> str:
        return f"**{cell[1:]}**" if cell[0] == "*" else cell

    header, *rows = table_rows
    alignments = ["---"] * name_columns + ["---:"] * (len(header) - name_columns)
    lines = [list(map(escape, header)), alignments]
    for row in rows:
        lines.append([*map(escape, row[:name_columns]), *map(format_value, row[name_columns:])])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _latex_table(table_rows: list[list[str]], name_columns: int) -> str:
    """Format a header and rows as a LaTeX tabular. A value that starts with a star is set in bold."""

    def escape(text: str) -> str:
        return text.translate(str.maketrans(_LATEX_ESCAPES))

    def format_value(cell: str) -> str:
        text = cell.lstrip("*").replace("±", r"$\pm$").replace("-", "$-$").replace("–", "--")
        return rf"\textbf{{{text}}}" if cell[0] == "*" else text

    header, *rows = table_rows
    alignments = "l" * name_columns + "r" * (len(header) - name_columns)
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\hline", " & ".join(map(escape, header)) + r" \\", r"\hline"]
    for row in rows:
        cells = [*map(escape, row[:name_columns]), *map(format_value, row[name_columns:])]
        lines.append(" & ".join(cells) + r" \\")
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def _curve_rows(blocks: Sequence[Block]) -> Iterator[Sequence[Any]]:
    """Yield the header and rows of comparison_curves.csv, which has one row for each point of the line charts."""
    yield "figure", "panel", "line", "x", "mean", "std"
    figures = [block for block in blocks if isinstance(block, Figure) and block.numbers == ALL_CURVES]
    for figure in figures:
        for panel in figure.panels:
            if not isinstance(panel, Lines):
                continue
            for line in panel.lines:
                std = np.full(len(line.x), np.nan) if line.spread is None else line.spread
                x = np.array(panel.x_names)[np.asarray(line.x)] if panel.x_names else line.x
                columns = [np.asarray(values).tolist() for values in (x, line.y, std)]
                for point in zip(*columns, strict=True):
                    yield figure.name, panel.title, line.label, *point


class Exportable(Report):
    """The base class of `Comparison` and `FactorComparison`, which exports their table to files and data frames."""

    # The number of columns on the left of the table that hold names. The other columns hold numbers.
    name_columns = 1
    metric: str
    meaning: Meaning
    notes: list[str]
    command: str
    # The files that were read, which `save` must not overwrite.
    _inputs: Sequence[Path] = ()

    def records(self) -> list[dict[str, Any]]:
        """Return the rows of `to_frame` as a list of dicts."""
        raise NotImplementedError

    def table_rows(self) -> list[list[str]]:
        """Return the table of results as text cells. The first row is the header."""
        raise NotImplementedError

    def findings(self) -> list[str]:
        """Return sentences that say which methods are significantly better than others, and by which tests."""
        raise NotImplementedError

    def _factors(self) -> list[str]:
        """Return the names of the columns that come first in each CSV file, one for each option compared by."""
        return []

    def _tables(self) -> dict[str, list[dict[str, Any]]]:
        """Return the extra CSV files to save, such as "tests.csv", as a dict from file name to rows."""
        raise NotImplementedError

    def _data_files(self, page: Page) -> Files:
        files: Files = {
            "comparison.csv": records_text(self.records()),
            "comparison.md": self.to_markdown(),
            "comparison.tex": self.to_latex(),
            ALL_CURVES: csv_text(_curve_rows(page.blocks)),
        }
        for name, records in self._tables().items():
            files[name] = records_text(records, columns=() if records else (*self._factors(), *_EMPTY_HEADERS[name]))
        return files

    def to_frame(self) -> pd.DataFrame:
        """Return a table with one row per method and data set: the metric's mean and std, and the number of trials."""
        import pandas as pd

        return pd.DataFrame(self.records())

    def to_latex(self) -> str:
        """Return the table of results as a LaTeX tabular that needs no extra package."""
        return _latex_table(self.table_rows(), self.name_columns)

    def to_markdown(self) -> str:
        """Return the table of results in Markdown."""
        return _markdown_table(self.table_rows(), self.name_columns)

    def save(self, folder: str | Path, figures: Sequence[str] = ()) -> None:
        """Write the HTML report to a folder, with the table of results as CSV, Markdown and LaTeX.

        Parameters
        ----------
        folder : str or Path
            The folder to write to. It is created if it does not exist.
        figures : sequence of {"png", "svg", "pdf"}
            The formats in which to also save each figure as a separate file.
        """
        formats = [figures] if isinstance(figures, str) else figures
        report = build_section(ReportSettings, {"figures": formats})
        save(folder, self._files(report.figures), inputs=self._inputs)

    def __repr__(self) -> str:
        import pandas as pd

        header, *rows = self.table_rows()
        table = pd.DataFrame(rows, columns=header).to_string(index=False)
        return "\n".join([metric_title(self.metric, self.meaning.unit), table, *self.findings(), *self.notes])


class Comparison(MethodTable, Exportable):
    """A table of methods by data sets, with significance tests. `compare` returns it, and a notebook shows its report.

    Attributes
    ----------
    metric, direction, alpha
        The metric that is compared, whether "lower" or "higher" values are better, and the significance level.
    control : str or None
        The method that every other method is tested against. If it is None, all pairs of methods are tested.
    methods : list of str
        The names of the methods, which are the table's rows.
    cells : dict of str to dict of str to list of Result
        `cells[data_set][method]` lists the runs behind one cell of the table. It has one run for each set of splits
        (usually each seed) that all the methods on that data set used. Runs that were read from MLflow have only the
        curves that the report draws.
    complete : list of str
        The data sets on which every method was run. Only these data sets are used in the tests.
    notes : list of str
        Warnings, such as which runs were left out and why, and the runs' own warnings with their method and data set.
    """

    def findings(self) -> list[str]:
        """Return sentences that say which methods are significantly better than others, and by which tests."""
        return verdict.findings(self)

    def _page(self) -> Page:
        return comparison_page(self)

    def _tables(self) -> dict[str, list[dict[str, Any]]]:
        return {
            "tests.csv": self.tests.pairs if self.tests else [],
            "tests_by_data_set.csv": self._data_set_tests.pairs if self._data_set_tests else [],
            "overall_tests.csv": self.tests.overall if self.tests else [],
            "notes.csv": self._note_records(),
            "diversity_against_gain.csv": self.diversity_ranking,
        }
