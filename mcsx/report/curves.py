"""Panels of one run's curves, shared by its report and by the paper's figures."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from mcsx.report.charts import Line, Lines

if TYPE_CHECKING:
    from mcsx.files.results import Result

MEMBERS = "members (round)"
ERROR = "error (share of rows)"
BANDS = "Bands are ± one standard deviation over the trials."


def panel(result: Result, labels: Mapping[str, str], y_label: str, title: str = "", first_colour: int = 0) -> Lines:
    """Those of the named curves that the run has, each with its noise baseline, dashed, if it has one."""
    lines, x_label = [], MEMBERS
    for colour, (name, label) in enumerate(labels.items(), first_colour):
        if (band := result.curves.get(name)) and band.n.any():
            x_label = MEMBERS if band.axis == "round" else band.axis
            lines.append(Line.of(label, band, colour=colour))
            if baseline := result.curves.get(f"{name}_baseline"):
                lines.append(Line.of("shuffled answers", baseline, dashed=True, colour=6))
    return Lines(lines, x_label, y_label, title)


def errors(result: Result, title: str = "") -> Lines:
    return panel(result, {"test/error": "test error", "train/error": "training error"}, ERROR, title)


def trade_off(result: Result, title: str = "") -> Lines:
    labels = {"train/relevancy": "relevancy (per member)", "train/diversity": "diversity (per pair)"}
    return panel(result, labels, "bits", title)


def components(result: Result, title: str = "") -> Lines:
    labels = {"train/redundancy": "redundancy", "train/conditional_redundancy": "conditional redundancy"}
    return panel(result, labels, "bits per pair", title, first_colour=2)


def by_order(result: Result, title: str = "") -> Lines:
    terms = ("diversity", "redundancy", "conditional_redundancy")
    labels = {f"train/{term}_by_order": term.replace("_", " ") for term in terms}
    return panel(result, labels, "bits per subset", title, first_colour=1)
