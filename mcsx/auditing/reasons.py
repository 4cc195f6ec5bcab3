"""What there is to say about each member, and why it is kept or left out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcsx.measures.entropy import class_counts
from mcsx.measures.pairs import PairCounts
from mcsx.predictions import Predictions

# Members that agree on this share of the rows are near copies.
NEAR_COPY = 0.98


def member_records(
    p: Predictions, pairs: PairCounts, copies: list[list[int]], kept: Sequence[int], selector: str
) -> list[dict[str, Any]]:
    """The kept members in the order of their choice, then the others by accuracy."""
    accuracy, agreement = pairs.accuracy, pairs.same_label / p.n_rows
    original = {member: next((m for m in group if m in kept), group[0]) for group in copies for member in group}
    weakest, guessing = accuracy[list(kept)].min(), class_counts(p).max() / p.n_rows

    def reason(member: int) -> str:
        if member in kept:
            return ""
        if original.get(member, member) != member:
            return f"a duplicate of {p.names[original[member]]}"
        twin = max(kept, key=lambda other: agreement[member, other])
        likeness = f"agrees with {p.names[twin]} on {agreement[member, twin]:.1%} of rows"
        if agreement[member, twin] >= NEAR_COPY:
            return f"a near copy: it {likeness}"
        if accuracy[member] <= guessing:
            return f"no better than always naming the commonest class ({guessing:.1%})"
        if accuracy[member] < weakest:
            return f"less accurate than every member kept, and by {selector} it does not make up for that"
        return f"accurate enough, but by {selector} it adds less than those kept; it {likeness}"

    others = [int(member) for member in np.argsort(-accuracy, kind="stable") if member not in kept]
    abstains = 1 - p.answered.mean(axis=0)
    return [
        {
            "member": p.names[member],
            "kept": "yes" if member in kept else "no",
            "accuracy": float(accuracy[member]),
            "abstains": float(abstains[member]),
            "relevancy_bits": float(pairs.relevancy[member]),
            "reason": reason(member),
        }
        for member in (*kept, *others)
    ]
