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
    "error": ("error", "the combiner's error on rows drawn from the hostile distribution"),
    "low": ("error, at least", "the lower end of the error's 99% interval; it must exceed 1 − ε for a defeat"),
    "epsilon": ("ε", "the distribution is built to push the combiner's accuracy below this value"),
    "required_density": ("P", "the density that the hostile distribution must exceed at every training row"),
    "least_log_density": ("least log-density", "the lowest at any training row; it must exceed ln P for a defeat"),
    "sigma_train": ("σ, training", "the width of the spikes on the training rows"),
    "sigma_wrong": ("σ, wrong", "the width of the main peak, which is placed where the combiner is wrong"),
    "radius": ("wrong region", "whether the combiner is proved wrong around the main peak, or only at sampled points"),
}


def findings(result: Result) -> Iterator[str]:
    certificates = result.tables.get(_CERTIFICATE)
    if not certificates:
        return
    defeats = sum(row["certified"] == "yes" for row in certificates)
    yield (
        "On artificial data built to fit the training rows and still defeat this combiner (the No Panacea theorem), "
        f"its error is {result.metrics['no_panacea/error']:.1%}. The defeat is confirmed in {defeats} of "
        f"{counted(result.data['trials'], 'trial')}. This result does not rank combiners, because the theorem defeats "
        "any combiner that is not constant and reads only the members' outputs."
    )


def blocks(result: Result) -> Iterator[Block]:
    if grid := result.tables.get(_DENSITIES):
        side = round(len(grid) ** 0.5)
        x, y, *densities = (np.reshape([row[key] for row in grid], (side, side)) for key in ("x1", "x2", "p1", "p2"))
        yield Figure(
            "figure1",
            "The densities that defeat the combiner",
            "The artificial distribution that was built in the first trial to make the combiner fail. Each chart shows "
            "one class's probability density over the two members' scores (log-odds). There is a spike at each of the "
            "class's training rows. The rest of the probability is in the main peak, which is placed where the "
            "combiner predicts the other class.",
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
        "mcsx builds a hostile distribution that aims to fit the training rows but make the combiner fail. Each value "
        "is the range over the trials. In the saved files, “certified” means that the defeat is confirmed."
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
        "Each cell is the share of test rows on which the combiner named at the side is right and the combiner of that "
        "column is wrong. To see which of two combiners wins, compare a cell with the one across the diagonal.",
        [Map(shares, names, "share of rows", "is right", "is wrong")],
        table_file(_DUEL),
    )
    groups = _coinciding_groups(records)
    separable = [
        record for record in records if not any({record["right"], record["wrong"]} <= set(group) for group in groups)
    ]
    if separable:
        caption = (
            "On each example row, every combiner under “right” is right and every combiner under “wrong” is wrong. If "
            "no test row shows this, mcsx searches random member outputs, and takes the decision under “right” as the "
            "true class. Such a row is marked “search”. The linked file has every member's output."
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
    """Return the groups of two or more combiners of which none was found to beat another."""
    unbeaten = {(record["right"], record["wrong"]) for record in records if COINCIDE in record["found"]}
    names = dict.fromkeys(record["right"] for record in records)
    # Both directions are needed. Random rows have no ties or abstentions, so one combiner may still win on real rows.
    groups = (tuple(b for b in names if a == b or {(a, b), (b, a)} <= unbeaten) for a in names)
    return [group for group in dict.fromkeys(groups) if len(group) > 1]


def _witness_rows(records: list[dict[str, Any]]) -> list[dict[str, str]]:
    """List the example rows, starting with the pair of combiners that has the largest share of rows.

    Combiners share a line of the table only if they beat the same rivals on the same example, so that every pair that
    can be read from the line is one of the `records`.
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
