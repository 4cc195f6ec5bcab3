"""What a sweep's report leads with, when it reproduces a paper."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mcsx.jobs.compare.comparison import Comparison
from mcsx.jobs.compare.factors import FactorComparison
from mcsx.jobs.compare.page import comparison_page
from mcsx.jobs.run import page as run_page
from mcsx.maths.information.entropy import fano, hellman_raviv
from mcsx.results.files import ALL_CURVES
from mcsx.results.html.charts import BANDS, ERROR, Figure, Line, Lines
from mcsx.results.html.page import Page
from mcsx.results.result import Result


def _figure2() -> Figure:
    bits = np.linspace(0, 1, 200)
    lines = [
        Line("upper bound (Hellman-Raviv)", bits, hellman_raviv(bits, 2)),
        Line("lower bound (Fano)", bits, fano(bits, 2).round(9)),
    ]
    return Figure(
        "figure2",
        "Figure 2: information bounds the error",
        "For two classes, the best combiner's error lies between these curves. H(Y | X) is what the members' answers "
        "leave unknown about the truth: at 0.4 bits, the error lies between 0.079 and 0.2. mcsx.error_bounds gives "
        "the numbers.",
        [Lines(lines, "conditional entropy H(Y | X) (bits)", f"the best combiner's {ERROR}")],
    )


def _brown_figures(results: list[Result]) -> list[Figure]:
    specifications = [
        ("figure3", "Figure 3: error", run_page.errors, "Lower is better."),
        (
            "figure4",
            "Figure 4: the relevancy-diversity trade-off",
            run_page.trade_off,
            "On the training rows. A method succeeds by raising diversity more than it lowers relevancy.",
        ),
        (
            "figure5",
            "Figure 5: the second-order components",
            run_page.components,
            "On the training rows. Diversity is conditional redundancy less redundancy.",
        ),
        (
            "diversity_by_order",
            "Diversity by order",
            run_page.by_order,
            f"Of the whole ensemble, on the training rows. {run_page.BY_ORDER}",
        ),
    ]
    figures = [_figure2()]
    for name, title, draw, reading in specifications:
        if panels := [found for result in results[:6] if (found := draw(result, result.method)).lines]:
            figures.append(Figure(name, title, f"{reading} {BANDS}", panels, ALL_CURVES, share_y=True))
    return figures


def page_for_paper(paper: str | None, comparison: Comparison | FactorComparison, results: list[Result]) -> Page:
    """Return the comparison's page, rearranged to open with the paper's figures or with the answer to its question."""
    if paper == "brown2009":
        page = comparison._page()
        return replace(page, blocks=[*_brown_figures(results), *page.blocks])
    if paper == "kuncheva2003" and isinstance(comparison, Comparison):
        return comparison_page(comparison, ranking_first=True)
    return comparison._page()
