"""Predictions made from others: with answers replaced, or with rows joined or sampled."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcsx.predictions.labels import ABSTAIN
from mcsx.predictions.value import Predictions


def with_probabilities(p: Predictions, probabilities: np.ndarray) -> Predictions:
    """The same rows with other probabilities. The labels follow them, and abstentions stay.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    probabilities : ndarray of shape (rows, members, classes)
        The new ones; the array is taken over, not copied.

    Returns
    -------
    Predictions
        A new value.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(200) % 2
    >>> p = mcsx.Predictions.from_probabilities(0.3 * y[:, None] + 0.7 * rng.random((200, 5)), y)
    >>> bool((toolkit.with_probabilities(p, 1 - p.probabilities).codes == 1 - p.codes).all())
    True
    """
    probabilities[~p.answered] = 1 / p.n_classes
    return replace(p, codes=np.where(p.answered, probabilities.argmax(axis=2), ABSTAIN), probabilities=probabilities)


def overruled(p: Predictions, where: np.ndarray, codes: np.ndarray | int) -> Predictions:
    """The same rows with some answers replaced, each with full confidence.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    where : ndarray of bool, shape (rows, members)
        The answers to replace.
    codes : ndarray or int
        The new class codes, broadcast against `where`; `ABSTAIN` makes a member abstain.

    Returns
    -------
    Predictions
        A new value.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.overruled(p, ~p.correct, toolkit.ABSTAIN).labels[0].tolist()
    [0, 0, None]
    """
    new_codes = np.where(where, codes, p.codes)
    if p.probabilities is None:
        return replace(p, codes=new_codes)
    probabilities, (rows, members) = p.probabilities.copy(), np.nonzero(where)
    said = new_codes[rows, members]
    probabilities[rows, members] = np.where(said[:, None] < 0, 1 / p.n_classes, said[:, None] == np.arange(p.n_classes))
    return replace(p, codes=new_codes, probabilities=probabilities)


def stacked(parts: list[Predictions]) -> Predictions:
    """The rows of predictions that have the same members and classes, one part after another."""
    joined: dict[str, Any] = {}
    for name in Predictions.BY_ROW:
        arrays = [getattr(part, name) for part in parts]
        joined[name] = None if any(array is None for array in arrays) else np.concatenate(arrays)
    return replace(parts[0], **joined)


def part(p: Predictions, rows: np.ndarray, members: Sequence[int]) -> Predictions:
    """Some rows of some members, with no copy of the other rows' or members' probabilities on the way."""
    labels = replace(p, probabilities=None).take_members(members).take_rows(rows)
    cells = np.ix_(rows, np.asarray(members))
    return labels if p.probabilities is None else replace(labels, probabilities=p.probabilities[cells])


def at_most(rows: np.ndarray, most: int) -> np.ndarray:
    """The rows, or a fixed sample of them in their order."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def within(p: Predictions, rows: np.ndarray, most_cells: int = 20_000_000) -> Predictions:
    """The rows to learn from: a sample of them, where their answers or probabilities would pass so many cells."""
    cells_a_row = p.n_members + p.n_classes if p.probabilities is None else p.n_members * p.n_classes
    return p.take_rows(at_most(rows, max(1000, most_cells // cells_a_row)))
