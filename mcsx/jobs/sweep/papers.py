"""Arrange a sweep's report to match a published paper, as the `report.paper` option asks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcsx.errors import counted, listing
from mcsx.jobs.compare.comparison import Comparison
from mcsx.jobs.compare.factors import FactorComparison
from mcsx.jobs.compare.page import comparison_page
from mcsx.jobs.run import page as run_page
from mcsx.maths.information.entropy import fano, hellman_raviv
from mcsx.results.configs import settings_of, varying_keys
from mcsx.results.files import ALL_CURVES
from mcsx.results.html.charts import BANDS, ERROR, Figure, Line, Lines, Listing
from mcsx.results.html.page import Page
from mcsx.results.result import Result

# Only this many runs get a subplot and a sentence. The table has all of them.
_MAX_SHOWN = 6
_ALPHA = 0.05
_RISES, _FALLS, _LEVEL = "rises", "falls", "no clear change"
_MEASURES = {
    "test/error": "test error",
    "train/relevancy": "relevancy",
    "train/diversity": "diversity",
    "train/redundancy": "redundancy",
    "train/conditional_redundancy": "conditional redundancy",
}
# What Brown (2009) reports in section 4 and in the captions of figures 4 and 5, by ensemble and measure.
_BROWN_REPORTS = {
    "adaboost": {"relevancy": _FALLS, "diversity": _RISES, "redundancy": _FALLS, "conditional redundancy": _LEVEL},
    "bagging": {"relevancy": _LEVEL, "diversity": _LEVEL, "redundancy": _LEVEL, "conditional redundancy": _LEVEL},
}
_BROWN_SUMMARY = (
    "The paper explains why AdaBoost has less test error than bagging, with decision stumps on breast cancer data. It "
    "reports that AdaBoost's relevancy falls while its diversity rises, because its redundancy falls and its "
    "conditional redundancy stays level. For bagging it reports almost no change in any of these."
)


@dataclass(frozen=True)
class _Trend:
    """How one measure changes from a run's smallest ensemble to its largest, and what the paper reports for it."""

    measure: str
    first: str
    last: str
    direction: str
    in_paper: str | None


def _trends(result: Result) -> Iterator[_Trend]:
    """Yield the trend of each measure that the run has for at least two ensemble sizes and two trials."""
    from scipy import stats

    if result.data.get("fixed_test_set"):
        return  # Trials that share their rows do not show how much a change depends on those rows.
    reported = _BROWN_REPORTS.get(result.config["ensemble"]["name"], {})
    for name, measure in _MEASURES.items():
        band = result.curves.get(name)
        if band is None or np.count_nonzero(band.n > 1) < 2:
            continue
        ends = np.flatnonzero(band.n > 1)[[0, -1]]
        first, last = band.mean[ends]
        trials, test_share = band.n[ends].min(), result.data["test_share"]
        # This is the corrected resampled t-test. A curve keeps only its spread, so the two ends count as independent.
        variance = np.sum(band.std[ends] ** 2) * (1 / trials + test_share / (1 - test_share))
        noise = stats.t.isf(_ALPHA / 2, trials - 1) * np.sqrt(variance)
        direction = _LEVEL
        if abs(last - first) > noise + 1e-9:
            direction = _RISES if last > first else _FALLS
        form = "{:.1%}" if name == "test/error" else "{:.3f} bits"
        yield _Trend(measure, form.format(first), form.format(last), direction, reported.get(measure))


def _by_title(results: list[Result]) -> dict[str, Result]:
    """Name each run by its method. If several runs share a method, add the settings in which they differ."""
    titled = {}
    for result in results:
        settings = settings_of(result.config)
        keys = varying_keys([settings_of(other.config) for other in results if other.method == result.method])
        distinctive = ", ".join(f"{key}={settings[key]}" for key in keys if key in settings)
        titled[f"{result.method} ({distinctive})" if distinctive else result.method] = result
    return titled


def _agreement(trends: dict[str, list[_Trend]]) -> Iterator[str]:
    """Yield a sentence on how far the runs' trends match the paper's, if the paper reports any of them."""
    comparable = [(title, trend) for title, of_run in trends.items() for trend in of_run if trend.in_paper]
    if not comparable:
        return
    unclear: list[str] = []
    differing: list[str] = []
    for title, trend in comparable:
        if trend.direction != trend.in_paper:
            # A change that is not significant may still be the paper's, so it is no evidence against the paper.
            group = unclear if trend.direction == _LEVEL else differing
            group.append(f"the {trend.measure} of {title}")
    matching = len(comparable) - len(differing) - len(unclear)
    text = f"These runs reproduce {matching} of {counted(len(comparable), 'trend')} from the paper."
    if differing:
        text += f" They differ in {listing(differing, 4)}."
    if unclear:
        text += f" The paper reports a change in {listing(unclear, 4)}, which these trials do not show clearly."
    yield text


def _describe_run(title: str, trends: list[_Trend]) -> str:
    changes = [f"{t.measure} {t.direction} from {t.first} to {t.last}" for t in trends if t.direction != _LEVEL]
    if level := [trend.measure for trend in trends if trend.direction == _LEVEL]:
        changes.append(f"there is {_LEVEL} in {listing(level)}")
    return f"As members are added to {title}, {'; '.join(changes)}."


def _trend_table(trends: dict[str, list[_Trend]]) -> Listing:
    rows = [
        {
            "run": title,
            "measure": trend.measure,
            "fewest members": trend.first,
            "all members": trend.last,
            "in this run": trend.direction,
            "in the paper": trend.in_paper,
        }
        for title, of_run in trends.items()
        for trend in of_run
    ]
    caption = (
        "The table compares each measure in the smallest ensemble and in the full ensemble, as a mean over the "
        "trials. The smallest ensemble has one member, or two if the measure needs a pair. A change is clear if it "
        f"is significant at the {_ALPHA} level by the corrected resampled t-test. With few trials, a real change can "
        "be missed."
    )
    return Listing("These runs and the paper", caption, rows, ALL_CURVES)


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


def _brown_figures(runs: dict[str, Result]) -> list[Figure]:
    """Build figures of error, relevancy and diversity, with a subplot for each run. The keys of `runs` are titles.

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
            "what two members tell about it together, minus what they tell separately. Relevancy is a mean over "
            "the members and diversity is a mean over their pairs, so the sum of the two lines is not the ensemble's "
            "information.",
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
        panels = [draw(result, run_title) for run_title, result in runs.items()]
        panels = [panel for panel in panels if panel.lines]
        if panels:
            figures.append(Figure(name, title, f"{caption} {BANDS}", panels, ALL_CURVES, share_y=True))
    return figures


def _brown_findings(results: list[Result]) -> list[str]:
    trends = {title: list(_trends(result)) for title, result in _by_title(results).items()}
    shown = list(trends)[:_MAX_SHOWN]
    return [*_agreement(trends), *(_describe_run(title, trends[title]) for title in shown if trends[title])]


def _brown_page(page: Page, results: list[Result]) -> Page:
    """Put the findings and figures of Brown's experiment before those of the comparison's `page`."""
    runs = _by_title(results)
    shown = dict(list(runs.items())[:_MAX_SHOWN])
    trends = {title: list(_trends(result)) for title, result in runs.items()}
    notes = list(page.notes)
    if untested := [title for title in runs if not trends[title]]:
        notes.append(
            f"No trend is given for {listing(untested)}. Telling a trend from noise needs at least two members, and "
            "two trials with different test rows."
        )
    if len(runs) > len(shown):
        notes.append(f"The paper's figures and the sentences above show only the first {len(shown)} runs.")
    table = [_trend_table(trends)] if any(trends.values()) else []
    return replace(
        page,
        title="Brown (2009): An Information Theoretic Perspective on Multiple Classifier Systems",
        subtitle=f"{page.subtitle} {_BROWN_SUMMARY} The figures below have the paper's numbering.",
        findings=[*_brown_findings(results), *page.findings],
        blocks=[*table, *_brown_figures(shown), *page.blocks],
        notes=notes,
    )


def findings_for_paper(paper: str | None, results: list[Result]) -> list[str]:
    """Return the sentences that the paper's page adds to the comparison's own findings."""
    return _brown_findings(results) if paper == "brown2009" else []


def page_for_paper(paper: str | None, comparison: Comparison | FactorComparison, results: list[Result]) -> Page:
    """Return the comparison's page, rearranged to open with the paper's figures or with the answer to its question."""
    if paper == "brown2009":
        return _brown_page(comparison._page(), results)
    if paper == "kuncheva2003" and isinstance(comparison, Comparison):
        return comparison_page(comparison, ranking_first=True)
    return comparison._page()
