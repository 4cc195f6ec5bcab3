"""Define `Comparison`, and export a comparison as CSV, Markdown, LaTeX and a report."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Meaning
from mcsx.jobs.compare.page import comparison_page
from mcsx.jobs.compare.table import MethodTable
from mcsx.jobs.run.config import ReportSettings
from mcsx.results.files import ALL_CURVES, Files, csv_text, records_text
from mcsx.results.html.charts import Block, Figure, Lines
from mcsx.results.html.page import Page
from mcsx.results.publish import Report, save, section

if TYPE_CHECKING:
    import pandas as pd

# A table with no rows keeps its header, so that a script can still read it.
_EMPTY_HEADERS = {
    "tests.csv": ("first", "second", "p", "p_holm"),
    "diversity_against_gain.csv": ("measure", "spearman", "low", "high", "runs", "data_sets", "positive_in"),
}
_LATEX = {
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


def markdown(comparison: Exportable) -> str:
    def name(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", " ".join(text.split()))

    def value(cell: str) -> str:
        return f"**{cell[1:]}**" if cell[0] == "*" else cell

    (header, *rows), named = comparison.table_rows(), comparison.name_columns
    lines = [[*map(name, header)], [*["---"] * named, *["---:"] * (len(header) - named)]]
    lines += [[*map(name, row[:named]), *map(value, row[named:])] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def latex(comparison: Exportable) -> str:
    """A tabular that needs no package."""

    def name(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    def value(cell: str) -> str:
        text = cell.lstrip("*").replace("±", r"$\pm$").replace("-", "$-$").replace("–", "--")
        return rf"\textbf{{{text}}}" if cell[0] == "*" else text

    (header, *rows), named = comparison.table_rows(), comparison.name_columns
    body = [" & ".join([*map(name, row[:named]), *map(value, row[named:])]) + r" \\" for row in rows]
    top = [
        rf"\begin{{tabular}}{{{'l' * named}{'r' * (len(header) - named)}}}",
        r"\hline",
        " & ".join(map(name, header)) + r" \\",
        r"\hline",
    ]
    return "\n".join([*top, *body, r"\hline", r"\end{tabular}", ""])


def _drawn_points(blocks: Sequence[Block]) -> Iterator[Sequence[Any]]:
    yield "figure", "panel", "line", "x", "mean", "std"
    for figure in (block for block in blocks if isinstance(block, Figure) and block.numbers == ALL_CURVES):
        for panel in (panel for panel in figure.panels if isinstance(panel, Lines)):
            for line in panel.lines:
                spread = np.full(len(line.x), np.nan) if line.spread is None else line.spread
                across = np.array(panel.x_names)[np.asarray(line.x)] if panel.x_names else line.x
                for point in zip(*(np.asarray(values).tolist() for values in (across, line.y, spread)), strict=True):
                    yield figure.name, panel.title, line.label, *point


class Exportable(Report):
    """What both kinds of comparison can be turned into."""

    # How many of the table's columns hold names, before those of numbers.
    name_columns = 1
    metric: str
    meaning: Meaning
    notes: list[str]
    command: str

    def records(self) -> list[dict[str, Any]]:
        """The rows of `to_frame`, as dicts."""
        raise NotImplementedError

    def table_rows(self) -> list[list[str]]:
        """A header, then the rows."""
        raise NotImplementedError

    def findings(self) -> list[str]:
        """What the tests say, in sentences."""
        raise NotImplementedError

    def _tables(self) -> dict[str, list[dict[str, Any]]]:
        """Return the rows of each CSV file that supports the main table."""
        raise NotImplementedError

    def _data_files(self, page: Page) -> Files:
        files: Files = {
            "comparison.csv": records_text(self.records()),
            "comparison.md": self.to_markdown(),
            "comparison.tex": self.to_latex(),
            ALL_CURVES: csv_text(_drawn_points(page.blocks)),
        }
        for name, records in self._tables().items():
            files[name] = records_text(records, columns=() if records else _EMPTY_HEADERS[name])
        return files

    def to_frame(self) -> pd.DataFrame:
        """A row for each method on each data set: the mean, std and number of its trials."""
        import pandas as pd

        return pd.DataFrame(self.records())

    def to_latex(self) -> str:
        """The table as a LaTeX tabular that needs no package."""
        return latex(self)

    def to_markdown(self) -> str:
        """The table in Markdown."""
        return markdown(self)

    def save(self, folder: str | Path, figures: Sequence[str] = ()) -> None:
        """Write the report, and the table as CSV, Markdown and LaTeX.

        Parameters
        ----------
        folder : str or Path
            The folder; it is made if need be.
        figures : sequence of {"png", "svg", "pdf"}
            Formats in which to save the figures as files too.
        """
        report = section(ReportSettings, {"figures": [figures] if isinstance(figures, str) else figures})
        save(folder, self._files(report.figures))

    def __repr__(self) -> str:
        import pandas as pd

        header, *rows = self.table_rows()
        table = pd.DataFrame(rows, columns=header).to_string(index=False)
        return "\n".join([f"{self.metric} ({self.meaning.unit})", table, *self.findings(), *self.notes])


class Comparison(MethodTable, Exportable):
    """What `compare` returns. In a notebook it shows its report.

    Attributes
    ----------
    metric, direction, alpha
        As `compare` settled them.
    methods : list of str
        The table's rows.
    cells : dict of str to dict of str to list of Result
        By data set, then method: a run for each set of splits that the data set's methods share. Runs from
        MLflow have only the curves that the report draws.
    complete : list of str
        The data sets that have every method, and so are tested.
    notes : list of str
        What was left out, and why.
    """

    def _page(self) -> Page:
        return comparison_page(self)

    def _tables(self) -> dict[str, list[dict[str, Any]]]:
        return {
            "tests.csv": self.tests.pairs if self.tests else [],
            "diversity_against_gain.csv": self.diversity_ranking,
        }
