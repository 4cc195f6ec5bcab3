"""Report on artificial data that defeats the combiner, and on rows where one combiner beats another."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcsx.errors import counted
from mcsx.jobs.stress.duel import COINCIDE
from mcsx.results.files import table_file
from mcsx.results.html.charts import Block, Figure, Listing, Map, Surface
from mcsx.results.html.page import number
from mcsx.results.result import Result

_CERTIFICATE = "no_panacea/certificate"
_DENSITIES = "no_panacea/densities"
_DUEL = "stress/duel"
_QUANTITIES = {
    "error": ("error", "the combiner's error on the artificial rows"),
    "low": ("error, at least", "the lower end of the error's 99% interval, which must exceed 1 − ε"),
    "epsilon": ("ε", "the distribution is built to push the combiner's accuracy below this value"),
    "required_density": ("P", "the artificial data's density must exceed this at every training row"),
    "least_log_density": ("least log-density", "the lowest log-density at a training row, which must exceed ln P"),
    "sigma_train": ("σ, training", "the width of the small Gaussian around each training row"),
    "sigma_wrong": ("σ, wrong", "the width of the main Gaussian, which lies where the combiner is wrong"),
    "radius": ("wrong region", "whether the combiner is proved wrong in that region, or only at sampled points"),
}


def findings(result: Result) -> Iterator[str]:
    certificates = result.tables.get(_CERTIFICATE)
    if not certificates:
        return
    defeats = sum(row["certified"] == "yes" for row in certificates)
    yield (
        "Following the No Panacea theorem, mcsx built artificial data that fits the training rows but makes this "
        f"combiner fail. On that data, its error is {result.metrics['no_panacea/error']:.1%}. The failure is "
        f"confirmed in {defeats} of {counted(result.data['trials'], 'trial')}. This result does not rank combiners, "
        "because such data can be built for any combiner that is not constant and reads only the members' outputs."
    )


def blocks(result: Result) -> Iterator[Block]:
    if grid := result.tables.get(_DENSITIES):
        side = round(len(grid) ** 0.5)
        x, y, *densities = (np.reshape([row[key] for row in grid], (side, side)) for key in ("x1", "x2", "p1", "p2"))
        yield Figure(
            "figure1",
            "The densities that defeat the combiner",
            "In the first trial, mcsx built artificial data to make the combiner fail. Each chart shows where the "
            "rows of one class lie: the axes are the two members' scores (log-odds), and the height is the "
            "probability density. Each thin spike marks a real training row. The large hill holds nearly all the "
            "artificial rows, and mcsx put it where the combiner predicts the wrong class.",
            [Surface(x, y, z, ("score x1", "score x2", "density"), f"class {n}") for n, z in enumerate(densities, 1)],
            table_file(_DENSITIES),
        )
    if certificates := result.tables.get(_CERTIFICATE):
        yield _certificate_table(certificates)
    if records := result.tables.get(_DUEL):
        yield from _duel_blocks(records)


def _certificate_table(trials: list[dict[str, Any]]) -> Listing:
    trials = [{**trial, "required_density": math.exp(trial["required_log_density"])} for trial in trials]
    rows = []
    for key, (name, meaning) in _QUANTITIES.items():
        ends = (number(end(trial[key] for trial in trials)) for end in (min, max))
        joiner = " or " if isinstance(trials[0][key], str) else " to "
        rows.append({"quantity": name, "value": joiner.join(dict.fromkeys(ends)), "meaning": meaning})
    caption = (
        "mcsx tries to build artificial data that fits the training rows but makes the combiner fail. The table gives "
        "the range of each value over the trials. The saved files say “certified” if both conditions below, on 1 − ε "
        "and on ln P, are met."
    )
    return Listing("The No Panacea theorem, applied to this combiner", caption, rows, table_file(_CERTIFICATE))


def _duel_blocks(records: list[dict[str, Any]]) -> Iterator[Block]:
    names = list(dict.fromkeys(record["right"] for record in records))
    shares = np.full((len(names), len(names)), np.nan)
    for record in records:
        shares[names.index(record["right"]), names.index(record["wrong"])] = record["share_of_rows"]
    yield Figure(
        "duel",
        "The duel: combiners compared in pairs",
        "Each cell is the share of test rows on which the combiner named on the left is right and the column's "
        "combiner is wrong. A beats B if the cell (A, B) is larger than the cell (B, A).",
        [Map(shares, names, "share of rows", "is right", "is wrong")],
        table_file(_DUEL),
    )
    groups = _coinciding_groups(records)
    separable = [
        record for record in records if not any({record["right"], record["wrong"]} <= set(group) for group in groups)
    ]
    if separable:
        caption = (
            "Each line describes one example. The combiners under “right” classify it correctly, and those under "
            "“wrong” do not. If the test rows have no such example, mcsx generates random member outputs until the "
            "combiners disagree, and marks the line “search”. That example has no true label, so the answer of the "
            "“right” combiners is used as one. The linked file has every member's output."
        )
        yield Listing("Rows on which the combiners disagree", caption, _witness_rows(separable), table_file(_DUEL))
    if groups:
        caption = (
            "The combiners in a group are right on the same test rows, and made the same decisions on all the random "
            "member outputs that were tried."
        )
        rows = [{"group": ", ".join(group)} for group in groups]
        yield Listing("Combiners that coincide", caption, rows, table_file(_DUEL))


def _coinciding_groups(records: list[dict[str, Any]]) -> list[tuple[str, ...]]:
    """Return groups of combiners that behave alike: no row was found on which one is right and another is wrong."""
    unbeaten = {(record["right"], record["wrong"]) for record in records if COINCIDE in record["found"]}
    names = dict.fromkeys(record["right"] for record in records)
    # Both directions are needed. Random rows have no ties or abstentions, so one combiner may still win on real rows.
    groups = (tuple(b for b in names if a == b or {(a, b), (b, a)} <= unbeaten) for a in names)
    return [group for group in dict.fromkeys(groups) if len(group) > 1]


def _witness_rows(records: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Build the table of examples where one combiner is right and another is wrong, most frequent pair first.

    If A and B both beat C and D on the same example, they share one line: "A, B" right and "C, D" wrong. Lines are
    merged only in this case, so a line never suggests a pair that is not in `records`.
    """
    rivals = defaultdict(list)
    for record in sorted(records, key=lambda record: -record["share_of_rows"]):
        words = f"{record['in_words']} ({record['found']})" if record.get("in_words") else record["found"]
        rivals[record.get("witness"), words, record["right"]].append(record["wrong"])
    winners = defaultdict(list)
    for (witness, words, right), wrong in rivals.items():
        winners[witness, words, ", ".join(sorted(wrong))].append(right)
    return [
        {"right": ", ".join(right), "wrong": wrong, "what the members said": words}
        for (_, words, wrong), right in winners.items()
    ]
