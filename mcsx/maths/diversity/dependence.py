"""Find members that duplicate one another, or whose errors are correlated."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from mcsx.predictions import Predictions
from mcsx.predictions.panel import Panel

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


# Pairs are taken among this many of the busiest members, where they share this many rows.
_MOST_MEMBERS, _FEWEST_SHARED = 300, 20
_FEWEST_SAME = 100


def _errors(panel: Panel, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each answer: whether it is wrong, less its member's rate of that on the class; and that rate's deviation."""
    n_classes = len(panel.classes)
    wrong, cells = panel.codes != truth[panel.rows], panel.members * n_classes + truth[panel.rows]
    rates = (np.bincount(cells, wrong) / np.maximum(np.bincount(cells), 1))[cells]
    return wrong - rates, np.sqrt(rates * (1 - rates))


def independent_members(panel: Panel, truth: np.ndarray) -> tuple[float, float]:
    """The answers that a row has on average, and how many independent ones they are worth (Kish's design effect)."""

    def over_pairs(values: np.ndarray) -> float:
        return float(np.sum(np.bincount(panel.rows, values) ** 2) - values @ values)

    residuals, deviations = _errors(panel, truth)
    correlation = np.clip(over_pairs(residuals) / max(over_pairs(deviations), 1e-12), 0, 1)
    answers = len(panel.rows) / len(np.unique(panel.rows))
    return answers, float(answers / (1 + (answers - 1) * correlation))


def _pair_sums(panel: Panel, chosen: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Chosen × chosen: over the rows that both answered, the first's value times the second's."""
    from scipy.sparse import csc_array

    one, other = (csc_array((v, (panel.rows, panel.members)), shape=panel.shape[:2])[:, chosen] for v in (left, right))
    return (one.T @ other).toarray()


def moving_together(panel: Panel, truth: np.ndarray) -> list[dict[str, Any]]:
    """Each pair with rows enough: the correlation of their errors within the classes, the highest first."""
    chosen = np.argsort(-np.bincount(panel.members, minlength=len(panel.names)), kind="stable")[:_MOST_MEMBERS]
    residuals, ones = _errors(panel, truth)[0], np.ones(len(panel.rows))
    shared, squares = _pair_sums(panel, chosen, ones, ones), _pair_sums(panel, chosen, residuals**2, ones)
    scale = np.sqrt(squares * squares.T)
    correlations = _pair_sums(panel, chosen, residuals, residuals) / np.maximum(scale, 1e-12)
    firsts, seconds = np.nonzero(np.triu((shared >= _FEWEST_SHARED) & (scale > 1e-9), 1))
    pairs = [
        {
            "first": panel.names[chosen[i]],
            "second": panel.names[chosen[j]],
            "error_correlation": float(correlations[i, j]),
            "shared_rows": int(shared[i, j]),
        }
        for i, j in zip(firsts, seconds, strict=True)
    ]
    return sorted(pairs, key=lambda pair: -pair["error_correlation"])


def duplicates(panel: Panel) -> list[list[int]]:
    """The groups of members that give the very same answers to the same rows, and so many that it is no accident."""
    order = np.lexsort((panel.rows, panel.members))
    ends = np.cumsum(np.bincount(panel.members, minlength=len(panel.names)))[:-1]
    groups = defaultdict(list)
    for member, answers in enumerate(np.split((panel.rows * len(panel.classes) + panel.codes)[order], ends)):
        if len(answers) >= _FEWEST_SAME:
            groups[answers.tobytes()].append(member)
    return [group for group in groups.values() if len(group) > 1]
