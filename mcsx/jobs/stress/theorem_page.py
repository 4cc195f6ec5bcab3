"""Report on artificial data that defeats the combiner, and on rows where one combiner beats another."""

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

_CERTIFICATE = "no_panacea/certificate"
_DENSITIES = "no_panacea/densities"
_DUEL = "stress/duel"
_QUANTITIES = {
    "error": ("error", "the combiner's error on rows drawn from the hostile distribution"),
    "low": ("error, at least", "the lower end of the error's 99% interval; it must exceed 1 − ε for a defeat"),
    "epsilon": ("ε", "the distribution is built to push the combiner's accuracy below this value"),
    "required_density": ("P", "the density that the hostile distribution must exceed at every training row"),
    "least_log_density": ("least log-density", "the lowest at any training row; it must exceed ln P for a defeat"),
    "sigma_train": ("σ, training", "the width of the narrow peaks on the training rows"),
    "sigma_wrong": ("σ, wrong", "the width of the main peak, which is placed where the combiner is wrong"),
    "radius": ("wrong region", "whether the combiner is proved wrong around the main peak, or only at sampled points"),
}


def findings(result: Result) -> Iterator[str]:
    certificates = result.tables.get(_CERTIFICATE)
    if not certificates:
        return
    defeats = sum(row["certified"] == "yes" for row in certificates)
    if defeats == 0:
        verdict_sentence = "A defeat is not confirmed."
    elif len(certificates) == 1:
        verdict_sentence = "The defeat is confirmed."
    else:
        verdict_sentence = f"The defeat is confirmed in {defeats} of {len(certificates)} trials."
    yield (
        "On artificial data built to fit the training rows and still defeat this combiner (the No Panacea theorem), "
        f"its error is {result.metrics['no_panacea/error']:.1%}. {verdict_sentence} This result does not rank "
        "combiners, because the theorem defeats any combiner that is not constant and reads only the members' outputs."
    )


def blocks(result: Result) -> Iterator[Block]:
    if grid := result.tables.get(_DENSITIES):
        side = round(len(grid) ** 0.5)
        x, y, *densities = (np.reshape([row[key] for row in grid], (side, side)) for key in ("x1", "x2", "p1", "p2"))
        yield Figure(
            "figure1",
            "The densities that defeat the combiner",
            "An artificial distribution built to make the combiner fail. Each chart shows one class's probability "
            "density over the two members' scores (log-odds). There is a narrow spike at each training row. Nearly "
            "all the probability is in the broad peak, where the combiner predicts the wrong class.",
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
        rows.append({"quantity": name, "value": " to ".join(dict.fromkeys(ends)), "meaning": meaning})
    caption = (
        "mcsx builds a hostile distribution that fits the training rows but makes the combiner fail. Each value is the "
        "range over the trials. In the saved files, “certified” means that the combiner is defeated."
    )
    return Listing("How the No Panacea theorem defeats the combiner", caption, rows, table_file(_CERTIFICATE))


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
    # Several pairs of combiners often share one example row, which is then listed once.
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
    caption = (
        "Example rows on which one combiner is right and another is wrong. If no real test row shows this, mcsx tries "
        "random member outputs to find an example. The linked file has every member's output."
    )
    yield Listing("Rows on which the combiners disagree", caption, rows, table_file(_DUEL))
