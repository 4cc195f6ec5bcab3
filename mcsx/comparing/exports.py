"""A comparison as a report, CSV, Markdown and LaTeX."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mcsx.comparing.comparison import Comparison
from mcsx.files import records_text, write_atomically
from mcsx.report.charts import Bars, Figure, Line, Lines, Listing, Ranks
from mcsx.report.curves import BANDS, MEMBERS
from mcsx.report.page import Page
from mcsx.report.stress_blocks import attacks_of

_MOST_PANELS = 12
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


def _overlay(comparison: Comparison, metric: str, title: str, reading: str) -> Iterator[Figure]:
    panels, few = [], len(comparison.methods) <= 4
    for data, row in list(comparison.cells.items())[:_MOST_PANELS]:
        runs = {method: cell[-1] for method, cell in row.items() if metric in cell[-1].curves}
        lines = [
            Line(method, band.x, band.mean, band.std if few else None, colour=comparison.methods.index(method))
            for method, run in runs.items()
            if (band := run.curves[metric]).n.any()
        ]
        if lines:
            panels.append(Lines(lines, MEMBERS, next(iter(runs.values())).meanings[metric].unit, data))
    if panels:
        yield Figure(re.sub(r"\W", "_", metric), title, f"{reading} {BANDS * few}", panels)


def _blocks(comparison: Comparison) -> Iterator[Figure | Listing]:
    metric, tests = comparison.metric, comparison.tests
    header, *rows = comparison.table_rows()
    # Spaces keep a data set that is named like another column apart from it.
    columns = [title + " " * header[:place].count(title) for place, title in enumerate(header)]
    yield Listing(
        f"{metric} ({comparison.meaning.unit})",
        "Mean ± standard deviation over the trials. A star marks the best on a data set, whether or not its lead is "
        "significant.",
        [dict(zip(columns, row, strict=True)) for row in rows],
    )
    if tests and tests.critical_difference:
        yield Figure(
            "critical_difference",
            "Which methods differ",
            "Methods stand at their mean rank over the data sets, the best on the left. Nemenyi's test cannot tell "
            "apart those that a thick bar joins.",
            [Ranks(tests.ranks, tests.critical_difference)],
        )
    yield from _overlay(
        comparison,
        metric,
        f"{metric} by round",
        f"Round m uses the first m members; {comparison.direction} is better.",
    )
    if metric != "test/diversity":
        reading = (
            "Brown's pairwise diversity on the test rows. The nearer zero, the less the members repeat one another."
        )
        yield from _overlay(comparison, "test/diversity", "Diversity by round", reading)
    for place, (data, row) in enumerate(list(comparison.cells.items())[:4]):
        for figure in attacks_of({method: cell[-1] for method, cell in row.items()}):
            figure.name, figure.title = f"stress_{place + 1}", f"Which breaks first on {data}"
            yield figure
    if correlations := comparison.diversity_against_gain():
        yield Figure(
            "diversity_against_gain",
            "Which diversity measure predicts the gain",
            "The rank correlation, across the runs, of each measure with the ensemble's gain over its average member. "
            "Size matters here, not sign. Runs that share data or members are not independent, so no p-value is given.",
            [Bars(list(correlations), list(correlations.values()), "Spearman's ρ with the gain")],
        )
    if tests:
        reading = "p is for the pair alone; p_holm allows for all the pairs tested."
        yield Listing(
            f"Pairs, after {tests.name}" if tests.critical_difference else f"Pairs, by {tests.name}",
            reading,
            tests.pairs,
        )


def save(
    comparison: Comparison,
    out: Path,
    command: str,
    formats: Sequence[str] = (),
    leading: Sequence[Figure] = (),
) -> None:
    """`leading` figures stand before the comparison's own."""
    records = [
        {"method": method, "data": data, "metric": comparison.metric}
        | dict(zip(("mean", "std"), comparison.cell(data, method), strict=True))
        | {"n": len(comparison.trials(data, method))}
        for data, row in comparison.cells.items()
        for method in row
    ]
    correlations = [{"measure": name, "spearman": rho} for name, rho in comparison.diversity_against_gain().items()]
    newest = next(iter(next(iter(comparison.cells.values())).values()))[-1]
    page = Page(
        "Comparison",
        f"Methods: {len(comparison.methods)}. Data sets: {len(comparison.cells)}.",
        comparison.findings(),
        [*leading, *_blocks(comparison)],
        comparison.notes,
        command,
        newest.versions,
    )
    contents = {
        "comparison.csv": records_text(records),
        "comparison.md": markdown(comparison),
        "comparison.tex": latex(comparison),
        "tests.csv": records_text(comparison.tests.pairs if comparison.tests else []),
        "diversity_against_gain.csv": records_text(correlations),
        **page.files(formats),
    }
    for file, content in contents.items():
        write_atomically(out / file, content)
