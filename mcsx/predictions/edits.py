"""Build new predictions from existing ones, by replacing answers or by joining or sampling rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcsx.predictions.labels import ABSTAIN
from mcsx.predictions.samples import NOT_DRAWN
from mcsx.predictions.value import Predictions


def with_probabilities(p: Predictions, probabilities: np.ndarray) -> Predictions:
    """Return a copy of the predictions with new probabilities.

    Each member's label becomes its most probable class. A member that abstained on a row still abstains.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    probabilities : ndarray of shape (rows, members, classes)
        The new probabilities. The array is changed in place and kept by the result, so do not reuse it.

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
    """Return a copy of the predictions with some answers replaced.

    If the predictions have probabilities, each new answer gets probability 1.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    where : ndarray of bool, shape (rows, members)
        True for the answers to replace.
    codes : ndarray or int
        The new class codes, broadcast against `where`. The code `ABSTAIN` makes a member abstain.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.overruled(p, ~p.correct, toolkit.ABSTAIN).labels[0].tolist()
    [0, 0, None]
    """
    new_codes = np.where(where, codes, p.codes)
    if p.samples is not None:
        is_replaced = (new_codes != p.codes)[..., None] & (p.samples != NOT_DRAWN)
        p = replace(p, samples=np.where(is_replaced, new_codes[..., None], p.samples))
    if p.probabilities is None:
        return replace(p, codes=new_codes)
    rows, members = np.nonzero(where)
    answers = new_codes[rows, members][:, None]
    probabilities = p.probabilities.copy()
    probabilities[rows, members] = np.where(answers < 0, 1 / p.n_classes, answers == np.arange(p.n_classes))
    return replace(p, codes=new_codes, probabilities=probabilities)


def made_independent(p: Predictions, rng: np.random.Generator) -> Predictions:
    """Shuffle each member's outputs among the rows of the same true class, separately for each member.

    Each member keeps its confusion matrix and its probabilities, but the members become independent given the class.
    """
    by_class = np.argsort(p.truth, kind="stable")
    # The noise is below 1, so sorting these keys keeps the classes apart, and orders each class's rows at random.
    keys = p.truth + rng.random((p.n_members, p.n_rows))
    source_rows = np.empty((p.n_rows, p.n_members), dtype=np.intp)
    source_rows[by_class] = keys.argsort(axis=1).T
    outputs = {name: getattr(p, name) for name in ("codes", "probabilities", "in_bag", "confidences", "samples")}
    members = np.arange(p.n_members)
    return replace(p, **{name: array[source_rows, members] for name, array in outputs.items() if array is not None})


def concatenate_rows(parts: list[Predictions]) -> Predictions:
    """Concatenate the rows of several predictions that have the same members and classes."""
    joined: dict[str, Any] = {}
    for name in Predictions.BY_ROW:
        arrays = [getattr(part, name) for part in parts]
        joined[name] = None if any(array is None for array in arrays) else np.concatenate(arrays)
    return replace(parts[0], **joined)


def take_block(p: Predictions, rows: np.ndarray, members: Sequence[int]) -> Predictions:
    """Return the predictions of the given members on the given rows, copying only that part of the probabilities."""
    block = replace(p, probabilities=None).take_members(members).take_rows(rows)
    if p.probabilities is None:
        return block
    return replace(block, probabilities=p.probabilities[np.ix_(rows, np.asarray(members))])


def sample_rows(rows: np.ndarray, max_rows: int) -> np.ndarray:
    """Return `rows`, or a random sample of `max_rows` of them if there are more.

    The sample keeps the rows' order, and is the same on every call.
    """
    if len(rows) <= max_rows:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), max_rows, replace=False))]


def take_rows_capped(p: Predictions, rows: np.ndarray, max_cells: int = 20_000_000) -> Predictions:
    """Return the predictions for `rows`, or for a sample of them if they would hold more than `max_cells` numbers.

    The sample has at least 1,000 rows.
    """
    cells_per_row = p.n_members + p.n_classes if p.probabilities is None else p.n_members * p.n_classes
    return p.take_rows(sample_rows(rows, max(1000, max_cells // cells_per_row)))
