"""What a sweep's report leads with, when it reproduces a paper."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mcsx.jobs.compare.page import RANKING
from mcsx.jobs.run import page as run_page
from mcsx.maths.information.entropy import fano, hellman_raviv
from mcsx.results.files import ALL_CURVES
from mcsx.results.html.charts import BANDS, ERROR, Figure, Line, Lines
from mcsx.results.html.page import Page

if TYPE_CHECKING:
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


def led_by(paper: str | None, page: Page, results: list[Result]) -> Page:
    if paper == "brown2009":
        return replace(page, blocks=[*_brown_figures(results), *page.blocks])
    ranking = [block for block in page.blocks if isinstance(block, Figure) and block.name == RANKING]
    if paper == "kuncheva2003" and ranking:
        *methods, measures = page.findings
        others = [block for block in page.blocks if block is not ranking[0]]
        return replace(page, findings=[measures, *methods], blocks=[*ranking, *others])
    return page
