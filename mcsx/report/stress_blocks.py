"""The stress tests' figures, tables and findings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mcsx.components import Attack
from mcsx.components.registry import registry
from mcsx.report.charts import Figure, Line, Lines, Listing, Map, Surface
from mcsx.report.curves import ERROR
from mcsx.report.page import Page

if TYPE_CHECKING:
    from mcsx.files.results import Result
    from mcsx.robustness.stress import Stress


class Attacked(NamedTuple):
    line: Line
    axis: str
    is_bound: bool


def _heading(attack: str) -> str:
    """A stored result may name an attack that is not installed here."""
    registered = registry().classes(Attack).get(attack)
    return registered.heading if registered and registered.heading else attack


def attack_names(result: Result) -> list[str]:
    return [name.removeprefix("stress/") for name in result.curves if f"{name}_mean_error" in result.metrics]


def attack_figures(found: Mapping[str, Mapping[str, Attacked]]) -> Iterator[Figure]:
    """One figure, if there is any curve. `found` goes by combiner or run, then by attack."""
    panels = []
    for name in dict.fromkeys(name for own in found.values() for name in own):
        curves = {colour: own[name] for colour, own in enumerate(found.values()) if name in own}
        title = _heading(name) + " (≥)" * any(curve.is_bound for curve in curves.values())
        lines = [replace(curve.line, colour=colour) for colour, curve in curves.items()]
        panels.append(Lines(lines, next(iter(curves.values())).axis, ERROR, title))
    if panels:
        reading = (
            "Error on the held-out rows as each attack grows, starting from the clean error. The later a curve rises, "
            "the sturdier the combiner. A curve marked ≥ comes from a search: a cleverer attacker may do more harm."
        )
        yield Figure("stress", "How it breaks", reading, panels, share_y=True)


def attacks_of(results: Mapping[str, Result]) -> Iterator[Figure]:
    """For runs, by label."""
    found: dict[str, dict[str, Attacked]] = {label: {} for label in results}
    for label, result in results.items():
        for name in attack_names(result):
            band, meaning = result.curves[f"stress/{name}"], result.meanings[f"stress/{name}"]
            line = Line(label, band.x, band.mean, band.std if len(results) < 3 else None)
            found[label][name] = Attacked(line, band.axis, "at least" in meaning.unit)
    return attack_figures(found)


def stress_page(stress: Stress) -> Page:
    found: dict[str, dict[str, Attacked]] = {rule: {} for rule in stress.curves}
    for rule, curves in stress.curves.items():
        for name, curve in curves.items():
            line = Line(rule, curve.severity, curve.error)
            found[rule][name] = Attacked(line, curve.axis, curve.evidence == "lower bound")
    findings = [
        f"{_heading(name)}: {row.idxmin()} holds best (mean error {row.min():.1%}), and {row.idxmax()} "
        f"breaks first ({row.max():.1%})."
        if row.max() > row.min()
        else f"{_heading(name)}: the mean error is {row.min():.1%}."
        for name, row in stress.summary.iterrows()
    ]
    table = Listing("Mean error", "The mean height of each curve.", stress.summary.reset_index().to_dict("records"))
    return Page("Stress tests", ", ".join(stress.curves), findings, [*attack_figures(found), table], stress.notes)


def _duel_blocks(records: list[dict[str, Any]]) -> Iterator[Figure | Listing]:
    names = list(dict.fromkeys(record["right"] for record in records))
    shares = np.full((len(names), len(names)), np.nan)
    for record in records:
        shares[names.index(record["right"]), names.index(record["wrong"])] = record["share_of_rows"]
    yield Figure(
        "duel",
        "The duel",
        "The share of held-out rows on which the row's combiner is right and the column's wrong. Compare a cell with "
        "its mirror image.",
        [Map(shares, names, "share of rows", "is right", "is wrong")],
    )
    yield Listing(
        "Witnesses",
        "For each pair, the members' outputs on one such row: a real one where there is one, or else one found by "
        "search. tables/stress_duel.csv holds them in full.",
        records,
        folded=("witness",),
    )


def stress_blocks(result: Result) -> Iterator[Figure | Listing]:
    yield from attacks_of({"": result})
    if grid := result.tables.get("no_panacea/densities"):
        side = round(len(grid) ** 0.5)
        x, y, *densities = (np.reshape([row[key] for row in grid], (side, side)) for key in ("x1", "x2", "p1", "p2"))
        yield Figure(
            "figure1",
            "The densities that defeat the combiner",
            "Each class's density over the two members' scores, as in Hu and Damper's figure 1. The spikes stand "
            "on the training points; the broad peak, with nearly all the mass, stands where the combiner is wrong.",
            [Surface(x, y, z, ("score x₁", "score x₂", "density"), f"class {n}") for n, z in enumerate(densities, 1)],
        )
    if certificates := result.tables.get("no_panacea/certificate"):
        yield Listing(
            "The No Panacea certificate",
            "Certified means that the density exceeds P at every training point, and that the whole 99% interval "
            "of the error, low to high, lies above 1 − ε.",
            [{key.replace("_", " "): cell for key, cell in row.items() if key != "combiner"} for row in certificates],
        )
    if records := result.tables.get("stress/duel"):
        yield from _duel_blocks(records)


def stress_findings(result: Result) -> Iterator[str]:
    if liars := result.curves.get("stress/liars_worst"):
        yield (
            f"One member that lies with full confidence can take the error from {liars.mean[0]:.1%} to "
            f"{liars.mean[1]:.1%} or more."
        )
    if certificates := result.tables.get("no_panacea/certificate"):
        certified = sum(row["certified"] == "yes" for row in certificates)
        radius = "proved" if result.metrics["no_panacea/radius_proved"] == 1 else "sampled, not proved"
        yield (
            "On densities built to fit its training scores, the combiner errs on "
            f"{result.metrics['no_panacea/error']:.1%} of draws (certified in {certified} of {len(certificates)} "
            f"trials; the radius is {radius}). Every combiner can be defeated in this way, so this ranks none."
        )
