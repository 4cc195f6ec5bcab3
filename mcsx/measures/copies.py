"""Members that are copies of one another."""

import hashlib

import numpy as np

from mcsx.predictions import Predictions


def same_answers(p: Predictions) -> list[list[int]]:
    """The members in groups that give the same label on every row, in order of first appearance."""
    groups: dict[bytes, list[int]] = {}
    for member, codes in enumerate(p.codes.T):
        groups.setdefault(hashlib.blake2b(np.ascontiguousarray(codes).data).digest(), []).append(member)
    return list(groups.values())


def distinct_members(p: Predictions) -> list[int]:
    return [group[0] for group in same_answers(p)]
