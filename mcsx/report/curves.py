"""Panels of one run's curves, shared by its report and by the paper's figures."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from mcsx.measures.entropy import ROWS_PER_PATTERN
from mcsx.report.charts import Line, Lines

if TYPE_CHECKING:
    from mcsx.files.results import Result

# The files of a run's curves, by round and along other axes, and of those that a comparison draws.
BY_ROUND, PROFILES, ALL_CURVES = "curves.csv", "profiles.csv", "comparison_curves.csv"
MEMBERS = "members (round)"
ERROR = "error (share of rows)"
BANDS = "Bands are ± one standard deviation over the trials."
BY_ORDER = (
    "Order k is what k members share beyond all their smaller groups. Members that copy one another give signs that "
    "alternate, as the dashed line does: each order corrects the double counting of the one before, so a positive "
    "value that follows that line is no hidden diversity."
)


def panel(result: Result, labels: Mapping[str, str], y_label: str, title: str = "") -> Lines:
    """Those of the named curves that the run has, each with its noise baseline if it has one."""
    lines, x_label = [], MEMBERS
    for name, label in labels.items():
        if (band := result.curves.get(name)) and band.n.any():
            x_label = MEMBERS if band.axis == "round" else band.axis
            lines.append(Line.of(label, band))
            if baseline := result.curves.get(f"{name}_baseline"):
                lines.append(Line.of("shuffled answers", baseline, reference=True))
    return Lines(lines, x_label, y_label, title)


def errors(result: Result, title: str = "") -> Lines:
    return panel(result, {"test/error": "test error", "train/error": "training error"}, ERROR, title)


def trade_off(result: Result, title: str = "") -> Lines:
    labels = {"train/relevancy": "relevancy (per member)", "train/diversity": "diversity (per pair)"}
    return panel(result, labels, "bits", title)


def components(result: Result, title: str = "") -> Lines:
    labels = {"train/redundancy": "redundancy", "train/conditional_redundancy": "conditional redundancy"}
    return panel(result, labels, "bits per pair", title)


def by_order(result: Result, title: str = "") -> Lines:
    found = panel(result, {"train/diversity_by_order": "diversity"}, "bits per subset", title)
    if found.lines and "train/relevancy" in result.metrics:
        orders = np.asarray(found.lines[0].x)
        # Among copies of X, diversity of order k is (−1)^(k+1) I(X; Y).
        copies = (-1.0) ** (orders + 1) * result.metrics["train/relevancy"]
        found.lines.append(Line("if all members were copies", orders, copies, reference=True))
    return found


def bounds(result: Result) -> Lines:
    """The error, with the plug-in bounds up to the round at which they saturate."""
    labels = {
        "test/error": "error reached",
        "test/hellman_raviv_bound_plug_in": "the best combiner: at most (Hellman-Raviv)",
        "test/fano_bound_plug_in": "any combiner: at least (Fano)",
    }
    if not set(labels) <= set(result.curves):
        return Lines([], MEMBERS, ERROR)
    holds = result.curves["test/pattern_share"].mean * ROWS_PER_PATTERN <= 1
    last, lines = holds.sum(), []
    for name, label in labels.items():
        band = result.curves[name]
        lines.append(Line(label, *(values[band.x <= last] for values in (band.x, band.mean, band.std))))
    return Lines(lines if last > 1 else [], MEMBERS, ERROR)
