"""Find members that duplicate one another, or whose errors are correlated."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mcsx.predictions import Predictions
from mcsx.predictions.panel import Panel

# Probabilities that agree to this many decimals are treated as equal, because they differ only by rounding error.
_DECIMALS = 9
# A panel member needs this many answers to count as a duplicate, because a few answers often agree by chance.
_MIN_DUPLICATE_ANSWERS = 100
# Error correlations are computed only among this many members: those with the most answers.
_MAX_CORRELATED_MEMBERS = 300
# Two members' error correlation is reported only if both members answered at least this many of the same rows.
_MIN_SHARED_ROWS = 20


def _group_identical(members: Iterable[int], answers_of: Callable[[int], np.ndarray]) -> list[list[int]]:
    """Group the members whose arrays of answers are identical, in order of first appearance."""
    groups: dict[bytes, list[int]] = {}
    for member in members:
        digest = hashlib.blake2b(np.ascontiguousarray(answers_of(member)).data).digest()
        groups.setdefault(digest, []).append(member)
    return list(groups.values())


def same_answers(p: Predictions) -> list[list[int]]:
    """Group all members by their answers, in order of first appearance.

    If the members give probabilities, those must be identical too. Equal labels are not enough, because when one class
    is rare, good models and useless models may all predict the common class on every row.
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
    """Return the members' indices, keeping only the first of any members whose answers are identical."""
    return [group[0] for group in same_answers(p)]


def duplicates(panel: Panel) -> list[list[int]]:
    """Return the groups of members that answer the same rows identically. Ignore members with few answers."""
    counts = np.bincount(panel.members, minlength=len(panel.names))
    cells = panel.rows * len(panel.classes) + panel.codes
    answers = np.split(cells[np.lexsort((panel.rows, panel.members))], np.cumsum(counts)[:-1])
    candidates = np.flatnonzero(counts >= _MIN_DUPLICATE_ANSWERS).tolist()
    groups = _group_identical(candidates, lambda member: answers[member])
    return [group for group in groups if len(group) > 1]


def _error_residuals(panel: Panel, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centred error of each answer that a member gave, and the standard deviation of that error.

    The centred error is 1 for a wrong answer or 0 for a right one, minus the member's error rate on the row's class.
    Open answers have no classes, so the member's overall error rate is used.
    """
    true_codes = truth[panel.rows]
    is_wrong = panel.codes != true_codes
    cells = panel.members if panel.open else panel.members * len(panel.classes) + true_codes
    rates = (np.bincount(cells, is_wrong) / np.maximum(np.bincount(cells), 1))[cells]
    return is_wrong - rates, np.sqrt(rates * (1 - rates))


def independent_members(panel: Panel, truth: np.ndarray) -> tuple[float, float]:
    """Return the mean number of members that answer a row, and the equivalent number of independent members.

    For n members whose errors have the mean correlation r, the second number is n / (1 + (n − 1) r), which is Kish's
    effective sample size.
    """

    def sum_of_pair_products(values: np.ndarray) -> float:
        return float(np.sum(np.bincount(panel.rows, values) ** 2) - values @ values)

    residuals, deviations = _error_residuals(panel, truth)
    correlation = np.clip(sum_of_pair_products(residuals) / max(sum_of_pair_products(deviations), 1e-12), 0, 1)
    n_answers = len(panel.rows) / len(np.unique(panel.rows))
    return n_answers, float(n_answers / (1 + (n_answers - 1) * correlation))


def _pair_sums(panel: Panel, members: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return, for each pair of members (i, j), the sum of left[row, i] × right[row, j] over the rows both answered.

    `left` and `right` are passed as flat arrays, with one value for each (row, member) answer that `panel` lists.
    """
    from scipy.sparse import csc_array

    def rows_by_members(values: np.ndarray) -> Any:
        return csc_array((values, (panel.rows, panel.members)), shape=panel.shape[:2])[:, members]

    return (rows_by_members(left).T @ rows_by_members(right)).toarray()


def error_correlations(panel: Panel, truth: np.ndarray) -> list[dict[str, Any]]:
    """Return the correlation between the errors of each pair of members, highest first.

    Errors are centred within each true class, so a class that is hard for both members does not raise the correlation.
    A pair is left out if too few rows were answered by both members.
    """
    n_answers = np.bincount(panel.members, minlength=len(panel.names))
    members = np.argsort(-n_answers, kind="stable")[:_MAX_CORRELATED_MEMBERS]
    residuals, _ = _error_residuals(panel, truth)
    ones = np.ones(len(panel.rows))
    shared = _pair_sums(panel, members, ones, ones)
    squares = _pair_sums(panel, members, residuals**2, ones)
    scale = np.sqrt(squares * squares.T)
    correlations = _pair_sums(panel, members, residuals, residuals) / np.maximum(scale, 1e-12)
    firsts, seconds = np.nonzero(np.triu((shared >= _MIN_SHARED_ROWS) & (scale > 1e-9), 1))
    pairs = [
        {
            "first": panel.names[members[i]],
            "second": panel.names[members[j]],
            "error_correlation": float(correlations[i, j]),
            "shared_rows": int(shared[i, j]),
        }
        for i, j in zip(firsts, seconds, strict=True)
    ]
    return sorted(pairs, key=lambda pair: -pair["error_correlation"])
