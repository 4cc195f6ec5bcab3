"""Find members that duplicate one another, or whose errors are correlated."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mcsx.predictions import Predictions
from mcsx.predictions.panel import Panel

# Probabilities that agree to this many decimals differ by rounding alone.
_DECIMALS = 9
# Annotators who share only a few rows often agree on all of them by chance.
_FEWEST_SAME = 100
# Pairs are taken among this many of the busiest members, where they share this many rows.
_MOST_MEMBERS, _FEWEST_SHARED = 300, 20


def _group_identical(members: Iterable[int], answers_of: Callable[[int], np.ndarray]) -> list[list[int]]:
    """Group the members whose arrays of answers are identical, in order of first appearance."""
    groups: dict[bytes, list[int]] = {}
    for member in members:
        digest = hashlib.blake2b(np.ascontiguousarray(answers_of(member)).data).digest()
        groups.setdefault(digest, []).append(member)
    return list(groups.values())


def same_answers(p: Predictions) -> list[list[int]]:
    """Group all members by their answers, in order of first appearance.

    Where there are probabilities, equal labels are not enough: on a rare class, good models and noise share them.
    """
    by_labels = _group_identical(range(p.n_members), lambda member: p.codes[:, member])
    probabilities = p.probabilities
    if probabilities is None:
        return by_labels
    groups = [group for group in by_labels if len(group) == 1]
    candidates = [group for group in by_labels if len(group) > 1]
    for group in candidates:
        groups += _group_identical(group, lambda member: probabilities[:, member].round(_DECIMALS))
    return sorted(groups)


def distinct_members(p: Predictions) -> list[int]:
    return [group[0] for group in same_answers(p)]


def duplicates(panel: Panel) -> list[list[int]]:
    """Return the groups of two or more members that give identical answers to the same, sufficiently many, rows."""
    counts = np.bincount(panel.members, minlength=len(panel.names))
    cells = panel.rows * len(panel.classes) + panel.codes
    answers = np.split(cells[np.lexsort((panel.rows, panel.members))], np.cumsum(counts)[:-1])
    candidates = np.flatnonzero(counts >= _FEWEST_SAME).tolist()
    groups = _group_identical(candidates, lambda member: answers[member])
    return [group for group in groups if len(group) > 1]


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
