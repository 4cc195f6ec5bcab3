"""A comparison as files: CSV, Markdown, LaTeX and the report."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.files.writing import csv_text, records_text
from mcsx.report.charts import Block, Figure, Lines
from mcsx.report.comparison_page import comparison_page
from mcsx.report.curves import ALL_CURVES

if TYPE_CHECKING:
    from mcsx.studies.comparison import Comparison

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


def markdown(comparison: Comparison) -> str:
    def name(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", " ".join(text.split()))

    header, *rows = comparison.table_rows()
    lines = [[*map(name, header)], ["---", *["---:"] * (len(header) - 1)]]
    lines += [[name(method), *(f"**{c[1:]}**" if c[0] == "*" else c for c in cells)] for method, *cells in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def latex(comparison: Comparison) -> str:
    """A tabular that needs no package."""

    def name(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    def value(cell: str) -> str:
        text = cell.lstrip("*").replace("±", r"$\pm$").replace("-", "$-$").replace("–", "--")
        return rf"\textbf{{{text}}}" if cell[0] == "*" else text

    header, *rows = comparison.table_rows()
    body = [" & ".join([name(method), *map(value, cells)]) + r" \\" for method, *cells in rows]
    top = [
        rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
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
                for point in zip(*(np.asarray(values).tolist() for values in (line.x, line.y, spread)), strict=True):
                    yield figure.name, panel.title, line.label, *point


def comparison_files(
    comparison: Comparison, formats: Sequence[str] = (), leading: Sequence[Figure] = ()
) -> dict[str, str | bytes]:
    """`leading` figures stand before the comparison's own."""
    correlations = [{"measure": name, "spearman": rho} for name, rho in comparison.diversity_against_gain().items()]
    page = comparison_page(comparison, leading)
    return {
        ALL_CURVES: csv_text(_drawn_points(page.blocks)),
        "comparison.csv": records_text(comparison.records()),
        "comparison.md": markdown(comparison),
        "comparison.tex": latex(comparison),
        "tests.csv": records_text(comparison.tests.pairs if comparison.tests else []),
        "diversity_against_gain.csv": records_text(correlations),
        **page.files(formats),
    }
