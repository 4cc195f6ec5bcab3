"""Arrange a sweep's report to match a published paper, as the `report.paper` option asks."""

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


def _error_bounds_figure() -> Figure:
    """Build figure 2 of Brown (2009): the bounds on the lowest possible error, given the conditional entropy."""
    bits = np.linspace(0, 1, 200)
    lines = [
        Line("upper bound (Hellman-Raviv)", bits, hellman_raviv(bits, 2)),
        Line("lower bound (Fano)", bits, fano(bits, 2).round(9)),
    ]
    return Figure(
        "figure2",
        "Figure 2: information bounds the error",
        "For two classes, the error of the best possible combiner lies between these two curves. H(Y | X) is the "
        "uncertainty about the true label that remains once the members' answers are known. For example, at 0.4 bits "
        "the error is between 0.079 and 0.2. Use mcsx.error_bounds to compute the bounds.",
        [Lines(lines, "conditional entropy H(Y | X) (bits)", f"the best combiner's {ERROR}")],
    )


def _brown_figures(results: list[Result]) -> list[Figure]:
    """Build figures of error, relevancy and diversity, with a subplot for each of the first six runs.

    Relevancy is how much one member tells about the true label, and diversity is what two members tell together minus
    what they tell separately. The figures follow the layout of those in Brown (2009).
    """
    specifications = [
        ("figure3", "Figure 3: error", run_page.errors, "Lower is better."),
        (
            "figure4",
            "Figure 4: the relevancy-diversity trade-off",
            run_page.trade_off,
            "Measured on the training rows. Relevancy is how much one member tells about the true label. Diversity is "
            "what two members tell about it together, minus what they tell separately. An ensemble method gains "
            "information about the true label if it raises diversity more than it lowers relevancy.",
        ),
        (
            "figure5",
            "Figure 5: the second-order components",
            run_page.components,
            "Measured on the training rows. Redundancy is how much two members' answers repeat each other. Conditional "
            "redundancy is the same measure within each true class. Diversity is conditional redundancy minus "
            "redundancy.",
        ),
        (
            "diversity_by_order",
            "Diversity by order",
            run_page.by_order,
            f"Measured for the whole ensemble, on the training rows. {run_page.BY_ORDER}",
        ),
    ]
    figures = [_error_bounds_figure()]
    for name, title, draw, caption in specifications:
        panels = [draw(result, result.method) for result in results[:6]]
        panels = [panel for panel in panels if panel.lines]
        if panels:
            figures.append(Figure(name, title, f"{caption} {BANDS}", panels, ALL_CURVES, share_y=True))
    return figures


def page_for_paper(paper: str | None, comparison: Comparison | FactorComparison, results: list[Result]) -> Page:
    """Return the comparison's page, rearranged to open with the paper's figures or with the answer to its question."""
    if paper == "brown2009":
        page = comparison._page()
        return replace(page, blocks=[*_brown_figures(results), *page.blocks])
    if paper == "kuncheva2003" and isinstance(comparison, Comparison):
        return comparison_page(comparison, ranking_first=True)
    return comparison._page()
