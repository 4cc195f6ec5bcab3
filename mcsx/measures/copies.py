"""Members that are copies of one another."""

import hashlib
from collections.abc import Iterable

import numpy as np

from mcsx.predictions import Predictions

# Probabilities that agree to this many decimals differ by rounding alone.
_DECIMALS = 9


def same_answers(p: Predictions) -> list[list[int]]:
    """The members in groups that say the same on every row, in order of first appearance.

    Where there are probabilities, equal labels are not enough: on a rare class, good models and noise share them.
    """
    groups = _equal(list(range(p.n_members)), list(p.codes.T))
    if p.probabilities is None:
        return groups
    finer = [group for group in groups if len(group) == 1]
    for group in groups:
        if len(group) > 1:
            finer += _equal(group, (p.probabilities[:, member].round(_DECIMALS) for member in group))
    return sorted(finer)


def _equal(members: list[int], answers: Iterable[np.ndarray]) -> list[list[int]]:
    groups: dict[bytes, list[int]] = {}
    for member, answer in zip(members, answers, strict=True):
        groups.setdefault(hashlib.blake2b(np.ascontiguousarray(answer).data).digest(), []).append(member)
    return list(groups.values())


def distinct_members(p: Predictions) -> list[int]:
    return [group[0] for group in same_answers(p)]
