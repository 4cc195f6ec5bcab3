"""The sentences and figures about a run's uncertainty, its calibration and its shifted test sets.

A sentence states a difference only if it exceeds the noise. Trials share rows, so the noise is taken to be that of one
trial. This can miss a small effect, but does not shrink when the same rows are tested again.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np

from mcsx.components import Combiner
from mcsx.components.registry import registry
from mcsx.jobs.run.baselines import HALF_A_POINT, MIN_DIFFERENCE
from mcsx.maths.stats.significance import exact_interval
from mcsx.results.files import BY_ROUND, PROFILES, table_file
from mcsx.results.html.charts import BANDS, ERROR, MEMBERS, Block, Figure, Line, Lines, Listing
from mcsx.results.result import Result

_SETS = "shift/sets"
_COVERAGE = 0.8
# Two intervals at this level fail to overlap about as often as a test at the 5% level rejects.
_INTERVAL_LEVEL = 0.84
# Below this AUROC, the scores of shifted and ordinary rows overlap too much to flag single rows.
_USEFUL_AUROC = 0.7
# The reliability diagram leaves out a bin with fewer rows than this, over all the trials.
_MIN_BIN_ROWS = 10
_MAX_DRAWN_SETS = 10
_SCORES = {"epistemic": "epistemic uncertainty", "total": "total uncertainty", "confidence": "low confidence"}

Row = dict[str, float]


def _mean_row(rows: list[dict[str, Any]]) -> Row:
    """Average each numeric column over the trials in which it is defined."""
    means = {}
    for column in (column for column in rows[0] if column not in ("trial", "set")):
        values = np.array([row[column] for row in rows], dtype=float)
        known = values[~np.isnan(values)]
        means[column] = float(known.mean()) if len(known) else math.nan
    return means


def _test_sets(result: Result) -> tuple[Row, dict[str, Row]]:
    """Return the mean results on the run's own test rows, and on each further set by name."""
    own: list[dict[str, Any]] = []
    further: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in result.tables.get(_SETS, []):
        # Each trial's first row is the run's own, whatever the user's sets are called.
        is_own = not own or own[-1]["trial"] != row["trial"]
        (own if is_own else further[str(row["set"])]).append(row)
    return _mean_row(own) if own else {}, {name: _mean_row(rows) for name, rows in further.items()}


def _is_clear(excess: float, standard_error: float, n_tests: int = 1) -> bool:
    """Return whether `excess` is above zero with 95% confidence, after a correction for the number of tests."""
    return excess > max(NormalDist().inv_cdf(1 - 0.025 / n_tests) * standard_error, MIN_DIFFERENCE)


def findings(result: Result) -> Iterator[str]:
    if result.data.get("memorised"):
        return
    if "test/confidence_checks" in result.tables:
        checks = _mean_row(result.tables["test/confidence_checks"])
        yield _calibration(result, checks)
        if _could_average_instead(result):
            yield (
                "Here the confidence is the winning class's share of the votes. To judge the members' probabilities "
                "instead, use combiner=sum."
            )
        yield from _abstaining(result, checks)
    own, further = _test_sets(result)
    for name, row in further.items():
        yield f"{_describe_error(name, row, own, len(further))} {_describe_detection(row, own, len(further))}"


def _could_average_instead(result: Result) -> bool:
    """Return whether the combiner counts votes, although the members give probabilities."""
    is_vote = registry().declares(Combiner, result.config["combiner"]["name"], "is_vote")
    return bool(is_vote) and not result.data.get("soft_voting") and "test/aleatoric" in result.metrics


def _calibration(result: Result, checks: Row) -> str:
    metrics, gap = result.metrics, checks["overconfidence"]
    numbers = f"mean confidence is {metrics['test/confidence']:.1%} and its accuracy is {1 - metrics['test/error']:.1%}"
    if abs(gap) > HALF_A_POINT and _is_clear(abs(gap), checks["overconfidence_se"]):
        verdict = f"The ensemble is {'over' if gap > 0 else 'under'}confident on the test rows: its {numbers}."
    else:
        verdict = f"On the test rows, the ensemble's {numbers}."
    return (
        f"{verdict} Its calibration error is {metrics['test/ece']:.3f}. A perfectly calibrated ensemble would show "
        f"about {metrics['test/ece_if_calibrated']:.3f} on this many rows."
    )


def _abstaining(result: Result, checks: Row) -> Iterator[str]:
    if math.isnan(checks["auroc"]):
        return
    band, error = result.curves["test/risk_coverage"], result.metrics["test/error"]
    risk = float(np.interp(_COVERAGE, band.x, band.mean))
    if _is_clear(checks["auroc"] - 0.5, checks["auroc_se"]) and error - risk > MIN_DIFFERENCE:
        yield (
            f"If the ensemble decides only the {_COVERAGE:.0%} of the test rows on which it is most confident, its "
            f"error falls from {error:.1%} to {risk:.1%}."
        )
    else:
        yield (
            f"These test rows do not show that leaving the least confident {1 - _COVERAGE:.0%} of the rows undecided "
            "would lower the error."
        )


def _error_rises(row: Row, own: Row, n_sets: int) -> bool:
    # A standard error is zero if a few rows are all right or all wrong, so the exact intervals must be apart too.
    (low, _), (_, high) = (
        exact_interval(side["error"] * side["labelled"], round(side["labelled"]), _INTERVAL_LEVEL)
        for side in (row, own)
    )
    return low > high and _is_clear(row["error"] - own["error"], math.hypot(row["error_se"], own["error_se"]), n_sets)


def _describe_error(name: str, row: Row, own: Row, n_sets: int) -> str:
    """Say what happens to the error and to the confidence on one further test set."""
    confidence = f"The mean confidence goes from {own['confidence']:.1%} to {row['confidence']:.1%}."
    if not row["labelled"]:
        return f"On '{name}', the error is unknown, because no row has a known class. {confidence}"
    where = f"'{name}'" if row["labelled"] == row["rows"] else f"the rows of '{name}' that have a known class"
    if _error_rises(row, own, n_sets):
        error = f"the error rises from {own['error']:.1%} to {row['error']:.1%}"
    elif _error_rises(own, row, n_sets):
        error = f"the error falls from {own['error']:.1%} to {row['error']:.1%}"
    else:
        error = (
            f"the error is {row['error']:.1%}, which is not clearly different from the test rows' {own['error']:.1%}"
        )
    gap = row["overconfidence"]
    if gap > HALF_A_POINT and _is_clear(gap, row["overconfidence_se"], n_sets):
        confidence += f" The ensemble is overconfident there, by {100 * gap:.1f} percentage points."
    return f"On {where}, {error}. {confidence}"


def _describe_detection(row: Row, own: Row, n_sets: int) -> str:
    """Say whether any measure of uncertainty is higher on one further test set than on the run's test rows."""
    areas = {score: row[f"auroc_{score}"] for score in _SCORES if f"auroc_{score}" in row}
    n_tests = n_sets * len(areas)
    clear = [score for score, area in areas.items() if _is_clear(area - 0.5, row[f"auroc_{score}_se"], n_tests)]
    best = max(clear or areas, key=areas.__getitem__)
    number = f"the highest AUROC is {areas[best]:.2f}, for {_SCORES[best]}"
    if not clear:
        verdict = f"Uncertainty is not clearly higher on these rows: {number}, and chance gives 0.50."
        return verdict + (" So do not rely on it to warn of this shift." if _error_rises(row, own, n_sets) else "")
    if areas[best] < _USEFUL_AUROC:
        return f"Uncertainty separates these rows from the test rows only weakly: {number}, and chance gives 0.50."
    return f"Uncertainty tends to be higher on these rows: {number}."


def _lines(result: Result, labels: dict[str, str]) -> list[Line]:
    bands = {label: result.curves[name] for name, label in labels.items() if name in result.curves}
    return [Line(label, band.x, band.mean, band.std) for label, band in bands.items() if band.n.any()]


def blocks(result: Result) -> Iterator[Block]:
    yield from _shift_blocks(result)
    if "test/reliability" in result.tables:
        yield _reliability_figure(result)
        yield _risk_figure(result)
    parts = {"test/total_uncertainty": "total", "test/aleatoric": "aleatoric", "test/epistemic": "epistemic"}
    if lines := _lines(result, parts):
        yield Figure(
            "uncertainty",
            "Uncertainty as members are added",
            "Total uncertainty is the entropy of the members' mean probabilities, averaged over the test rows. Its "
            "aleatoric part is each member's own doubt, and its epistemic part is their disagreement. Members can "
            f"agree and be wrong, so low uncertainty does not show that the error is low. {BANDS}",
            [Lines(lines, MEMBERS, "bits")],
            BY_ROUND,
        )


def _reliability_figure(result: Result) -> Figure:
    by_bin = defaultdict(list)
    for row in result.tables["test/reliability"]:
        by_bin[row["bin"]].append((row["rows"], row["confidence"], row["accuracy"]))
    bins = [np.array(by_bin[number], dtype=float) for number in sorted(by_bin)]
    counts = np.array([trials[:, 0].sum() for trials in bins])
    confidence, accuracy = np.array([np.average(trials[:, 1:], 0, trials[:, 0]) for trials in bins]).T
    shares = counts / counts.sum()
    shown = counts >= min(_MIN_BIN_ROWS, counts.max())
    names = [f"{share:.1%} of the rows" for share in shares[shown]]
    ends = [float(confidence.min()), 1.0]
    diagram = [
        Line("this ensemble", confidence[shown], accuracy[shown], names=names),
        Line("if calibrated", ends, ends, reference=True),
    ]
    by_round = _lines(result, {"test/ece": "this ensemble"})
    noise = result.curves["test/ece_if_calibrated"]
    return Figure(
        "reliability",
        "Can the confidence be trusted?",
        "Confidence is the combiner's probability for the class that it predicts; for a vote, it is that class's share "
        "of the votes. The test rows of all the trials are grouped into bins by confidence. A point below the diagonal "
        f"is overconfident. Bins with fewer than {_MIN_BIN_ROWS} rows are not drawn in the diagram. The calibration "
        "error is the mean distance from the diagonal within one trial, so noise keeps it above zero even for a "
        f"calibrated ensemble. {BANDS}",
        [
            Lines(diagram, "confidence", "accuracy", "Reliability diagram"),
            Lines([Line("this ensemble", confidence, shares)], "confidence", "share of rows", "Rows in each bin"),
            Lines(
                [*by_round, Line("if calibrated", noise.x, noise.mean, reference=True)],
                MEMBERS,
                "calibration error (ECE)",
                "As members are added",
            ),
        ],
        table_file("test/reliability"),
    )


def _risk_figure(result: Result) -> Figure:
    (curve,) = _lines(result, {"test/risk_coverage": "most confident rows first"})
    at_random = Line("rows in random order", [curve.x[0], 1], [result.metrics["test/error"]] * 2, reference=True)
    by_round = _lines(result, {"test/aurc": curve.label})
    return Figure(
        "risk_coverage",
        "The error if uncertain rows are left undecided",
        "Coverage is the share of the test rows that the ensemble decides, starting with the most confident. The curve "
        f"gives the error on those rows. A smaller area under it (AURC) is better. {BANDS}",
        [
            Lines([curve, at_random], "coverage (share of rows decided)", ERROR, "Risk-coverage curve"),
            Lines(by_round, MEMBERS, "area under the curve (AURC)", "As members are added"),
        ],
        PROFILES,
    )


def _shift_blocks(result: Result) -> Iterator[Block]:
    own, further = _test_sets(result)
    if not further:
        return
    headings = {"error": "error", "confidence": "confidence"}
    headings |= {f"auroc_{score}": f"AUROC, {score}" for score in _SCORES}
    yield Listing(
        "The same ensemble on each test set",
        "Each value is a mean over the trials. An AUROC is the chance that a row of this set is more uncertain than "
        "one of the run's own test rows: 1 separates the two sets perfectly, and 0.5 is chance.",
        [
            {"test set": name, "rows": round(row["rows"])}
            | {text: row[key] for key, text in headings.items() if key in row}
            for name, row in [("own test rows", own), *further.items()]
        ],
        table_file(_SETS),
    )
    drawn = list(further)[:_MAX_DRAWN_SETS]
    errors = _lines(result, {"test/error": "own test rows", **{f"shift/{name}/error": name for name in drawn}})
    panels = [Lines(errors, MEMBERS, ERROR, "Error")]
    for score, title in _SCORES.items():
        if lines := _lines(result, {f"shift/{name}/auroc_{score}": name for name in drawn}):
            chance = Line("chance", lines[0].x, np.full(len(lines[0].x), 0.5), reference=True)
            panels.append(Lines([*lines, chance], MEMBERS, "AUROC", f"Detection by {title}"))
    yield Figure(
        "shift",
        "Shifted test sets as members are added",
        f"One member has no epistemic uncertainty, so that AUROC starts at 0.5. {BANDS}",
        panels,
        BY_ROUND,
    )
