"""The No Panacea certificate and the duel, on a run's page."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcsx.errors import listing
from mcsx.results.files import table_file
from mcsx.results.html.charts import Block, Figure, Listing, Map, Surface
from mcsx.results.html.page import number
from mcsx.results.result import Result

_CERTIFICATE, _DENSITIES, _DUEL = "no_panacea/certificate", "no_panacea/densities", "stress/duel"
_QUANTITIES = {
    "error": ("error", "the combiner's error on rows drawn from the hostile data"),
    "low": ("error, at least", "the lower end of its 99% interval; defeat needs it above 1 − ε"),
    "epsilon": ("ε", "the most accuracy that the combiner is to be left with"),
    "required_density": ("P", "the density that the hostile data must exceed at every training row"),
    "least_log_density": ("least log-density", "the lowest that it has there; defeat needs it above ln P"),
    "sigma_train": ("σ, training", "the width of the narrow peaks that stand on the training rows"),
    "sigma_wrong": ("σ, wrong", "the width of the main peak, which stands where the combiner is wrong"),
    "radius": ("wrong region", "whether the combiner is proved wrong all around that peak, or only at sampled points"),
}


def findings(result: Result) -> Iterator[str]:
    if certificates := result.tables.get(_CERTIFICATE):
        defeats = sum(row["certified"] == "yes" for row in certificates)
        trials = f" in {defeats} of {len(certificates)} trials" * (len(certificates) > 1 and defeats > 0)
        yield (
            f"The No Panacea construction {'defeats' if defeats else 'is not shown to defeat'} this combiner{trials}: "
            f"on hostile data built to fit its training rows, it errs on {result.metrics['no_panacea/error']:.1%}. "
            "Every combiner can be defeated in this way, so this ranks none."
        )


def blocks(result: Result) -> Iterator[Block]:
    if grid := result.tables.get(_DENSITIES):
        side = round(len(grid) ** 0.5)
        x, y, *densities = (np.reshape([row[key] for row in grid], (side, side)) for key in ("x1", "x2", "p1", "p2"))
        yield Figure(
            "figure1",
            "The densities that defeat the combiner",
            "Each class's density over the two members' scores, as in Hu and Damper's figure 1. The spikes stand "
            "on the training points; the broad peak, with nearly all the mass, stands where the combiner is wrong.",
            [Surface(x, y, z, ("score x1", "score x2", "density"), f"class {n}") for n, z in enumerate(densities, 1)],
            table_file(_DENSITIES),
        )
    if certificates := result.tables.get(_CERTIFICATE):
        yield _certificate(certificates)
    if records := result.tables.get(_DUEL):
        yield from _duel(records)


def _certificate(trials: list[dict[str, Any]]) -> Listing:
    trials = [{**trial, "required_density": math.exp(trial["required_log_density"])} for trial in trials]
    rows = []
    for key, (name, meaning) in _QUANTITIES.items():
        ends = (number(end(trial[key] for trial in trials)) for end in (min, max))
        rows.append({"quantity": name, "value": " to ".join(dict.fromkeys(ends)), "meaning": meaning})
    reading = "“Certified”, in the files, means that the combiner is defeated. Values span the trials."
    return Listing("How the theorem defeats it", reading, rows, table_file(_CERTIFICATE))


def _duel(records: list[dict[str, Any]]) -> Iterator[Block]:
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
        table_file(_DUEL),
    )
    by_row = defaultdict(list)
    for record in sorted(records, key=lambda record: -record["share_of_rows"]):
        by_row[record["found"], record.get("in_words") or ""].append(record)
    rows = [
        {
            **{side: listing(dict.fromkeys(record[side] for record in pairs)) for side in ("right", "wrong")},
            "what the members said": f"{words} ({found})" if words else found,
        }
        for (found, words), pairs in by_row.items()
    ]
    reading = "Rows that tell rules apart: real ones, or else found by search. The file has every member's output."
    yield Listing("Witnesses", reading, rows, table_file(_DUEL))
