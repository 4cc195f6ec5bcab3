"""A consensus in sentences, and its page."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcsx.errors import listing
from mcsx.jobs.consensus.labelling import ENOUGH_RANDOM
from mcsx.jobs.consensus.outcome import ConsensusOutcome
from mcsx.maths.pooling.consensus import FEWEST_KNOWN
from mcsx.results.html.charts import Advice, Bars, Block, Figure, Listing

_MODELS = {
    "vote": "the plain vote",
    "one_coin": "a vote weighted by how each member agrees with the rest",
    "dawid_skene": "Dawid and Skene's model of each member's confusions",
    "by_accuracy": "a vote weighted by accuracy on the known rows",
    "learned_vote": "a vote whose weights are learned together on the known rows",
}
_MOST_BARS = 30
# Members whose errors correlate by this much are named as moving together.
_TOGETHER = 0.3


def sentences(found: ConsensusOutcome) -> Iterator[str]:
    yield from _with_truth(found) if found.is_calibrated else _without_truth(found)
    unseen = "" if found.is_calibrated else " at most"
    together = [pair for pair in found.pairs[:3] if pair["error_correlation"] > _TOGETHER]
    named = "; ".join(f"{pair['first']} and {pair['second']} ({pair['error_correlation']:.2f})" for pair in together)
    yield (
        f"A row has {found.answers_per_row:.1f} answers, which are worth{unseen} about {found.independent_members:.1f} "
        f"independent ones.{f' Errors correlate most for {named}.' * bool(named)}"
    )
    if found.duplicates:
        yield f"Duplicates, which count once: {listing((' = '.join(group) for group in found.duplicates), 4)}."
    if found.disputed:
        ids = listing((row["id"] for row in found.disputed), 6)
        yield f"The panel strongly disputes {len(found.disputed)} of the known labels, which are kept: {ids}."
    if found.to_label:
        yield _next(found)


def _accuracy(found: ConsensusOutcome) -> str:
    own, rows = found.held_out, "rows" if found.n_random > 1 else "row"
    return (
        f"is right on {own['consensus']:.1%} of the {found.n_random:,} random known {rows}, held out (95% interval "
        f"{own['low']:.1%} to {own['high']:.1%}), and the plain vote on {own['vote']:.1%}."
    )


def _with_truth(found: ConsensusOutcome) -> Iterator[str]:
    if found.held_out:
        yield f"The consensus {_accuracy(found)}"
    else:
        yield "Every row has a label, but its accuracy cannot be told: none of the known rows is a random sample."
    trusted = sorted(((share, name) for name, share in found.trust.items() if share >= 0.05), reverse=True)
    models = "; ".join(f"{_MODELS[name]} ({share:.0%})" for share, name in trusted)
    n_chosen = found.is_known.sum() - found.n_random
    chosen = f" ({n_chosen:,} of them chosen, and so no part of the sample)" * bool(n_chosen and found.n_random)
    yield f"Calibrated on the {found.is_known.sum():,} known rows{chosen}, it trusts {models}."


def _without_truth(found: ConsensusOutcome) -> Iterator[str]:
    known, (name,) = int(found.is_known.sum()), found.trust
    if known >= FEWEST_KNOWN:
        lack = f"The {known:,} true labels are all of one class, which is too little to learn from"
    elif known:
        lack = f"It takes {FEWEST_KNOWN} true labels to learn from, and the panel has {known}"
    else:
        lack = "There are no true labels"
    why = f", the cautious choice: {found.doubt}" if found.doubt else ""
    yield f"{lack}, so the consensus is {_MODELS[name]}{why}."
    if found.held_out:
        is_refuted = found.held_out["high"] < float(found.probabilities.max(axis=1).mean())
        yield f"It {_accuracy(found)}" + " That is less than it claims: do not trust it yet." * is_refuted
    else:
        yield "Its accuracy is unknown."
    assumed = "" if found.doubt else ", and that they err independently of one another"
    yield (
        f"It assumes that the members are right more often than chance{assumed}. A mistake that most of them share "
        "cannot be seen, so the probabilities and the members' accuracies may be too high."
    )
    best_two = np.sort(found.probabilities, axis=1)[:, -2:]
    if (tied := np.mean(best_two[:, 1] - best_two[:, 0] < 0.01)) >= 0.01:
        yield f"On {tied:.0%} of the rows it is a tie, and the label little more than a guess."


def _next(found: ConsensusOutcome) -> str:
    drawn = sum(row["kind"] == "random" for row in found.to_label)
    doubtful = len(found.to_label) - drawn
    purpose = "to fill the sample" if found.n_random else "to tell the accuracy within ten points and weigh the members"
    parts = [f"{drawn} random row{'s' * (drawn > 1)}, {purpose}"] * bool(drawn)
    parts += [f"the {doubtful} rows most in doubt, which will not count as a random sample"] * bool(doubtful)
    counted = " The rows have no ids, and so are counted from 0." * (found.panel.ids is None)
    return f"To label next: {'; then '.join(parts)}.{counted}"


def member_rows(found: ConsensusOutcome) -> list[dict[str, Any]]:
    def interval(record: dict[str, Any]) -> dict[str, str]:
        return {"95% interval": f"{record['low']:.1%} to {record['high']:.1%}"} if found.n_random else {}

    return [
        {
            "member": record["member"],
            "answers": record["answers"],
            "accuracy": f"{record['accuracy']:.1%}",
            **interval(record),
        }
        for record in _busiest_and_best(found)
    ]


def _busiest_and_best(found: ConsensusOutcome) -> list[dict[str, Any]]:
    """A worker with three answers should not lead the table."""
    answering = [record for record in found.members if not math.isnan(record["accuracy"])]
    return sorted(answering, key=lambda record: (record["answers"] < ENOUGH_RANDOM / 2, -record["accuracy"]))


def blocks(found: ConsensusOutcome) -> Iterator[Block]:
    yield Advice(
        "Use it",
        "labels.csv, beside this page, has every row's label and probabilities. For new rows of the same members:",
        "mcsx apply recommendation.json NEW_FILE --probabilities",
    )
    shown = _busiest_and_best(found)[:_MOST_BARS]
    reading = "On the rows that each answered. " + (
        "The 95% intervals rest on the random known rows, and hold however wrong the consensus is."
        if found.n_random
        else "With no random known rows, this is only how far each agrees with the consensus."
    )
    intervals = [(record["low"], record["high"]) for record in shown if found.n_random]
    bars = Bars(
        [r["member"] for r in shown], [r["accuracy"] for r in shown], "accuracy (share of rows)", intervals=intervals
    )
    yield Figure(
        "members",
        "The members" if len(shown) == len(found.members) else "The best members",
        reading,
        [bars],
        "members.csv",
    )
    yield Listing("Each member", "confusion.csv has what each mistakes for what.", member_rows(found), "members.csv")
    tables = {
        "pairs": (
            "Who moves together",
            "The correlation of two members' errors within a class: 0 if independent, 1 for copies.",
        ),
        "disputed": ("Disputed labels", "Judged without their own label. Check them, or the panel's blind spot."),
        "to_label": (
            "Rows to label next",
            "Fill in the labels in to_label.csv, random rows in this order. Then run again with that file after the "
            "answers, and another --out.",
        ),
    }
    for name, (title, text) in tables.items():
        if rows := [{key.replace("_", " "): cell for key, cell in row.items()} for row in getattr(found, name)]:
            yield Listing(title, text, rows, f"{name}.csv")
