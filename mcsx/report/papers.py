"""The figures of Brown (2009), from the runs of a sweep."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mcsx.report import curves
from mcsx.report.charts import Figure

if TYPE_CHECKING:
    from mcsx.files.results import Result


def brown_figures(results: list[Result]) -> list[Figure]:
    specifications = [
        ("figure3", "Figure 3: error", curves.errors, "Lower is better."),
        (
            "figure4",
            "Figure 4: the relevancy-diversity trade-off",
            curves.trade_off,
            "On the training rows. A method succeeds by raising diversity more than it lowers relevancy.",
        ),
        (
            "figure5",
            "Figure 5: the second-order components",
            curves.components,
            "On the training rows. Diversity is conditional redundancy less redundancy.",
        ),
        (
            "diversity_by_order",
            "Diversity by order",
            curves.by_order,
            "Of the whole ensemble, on the training rows. Whatever is not zero past order 2 is missed by every "
            "pairwise measure.",
        ),
    ]
    figures = []
    for name, title, draw, reading in specifications:
        if panels := [found for result in results[:6] if (found := draw(result, result.method)).lines]:
            figures.append(Figure(name, title, f"{reading} {curves.BANDS}", panels, share_y=True))
    return figures
