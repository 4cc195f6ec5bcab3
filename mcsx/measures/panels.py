"""Answers held sparsely, and Dawid and Skene's model of them (1979), which needs no truth."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mcsx.predictions import ABSTAIN, Predictions

# Imagined answers in each cell of a confusion matrix: just enough that no answer is a veto.
_SMOOTHING = 0.01
_MOST_STEPS, _TOLERANCE = 100, 1e-6


@dataclass(frozen=True, eq=False)
class Panel:
    """The answers that were given, and no others, so that time and memory follow their number.

    Parameters
    ----------
    rows, members, codes : ndarray of shape (answers,)
        Who said what about which row.
    truth : ndarray of shape (rows,)
        Class codes; -1 where unknown.
    classes, names, ids
        As in `Predictions`.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels([[0, None], [1, 1]], [0, None], classes=[0, 1])
    >>> toolkit.Panel.of(p).votes().tolist()
    [[1.0, 0.0], [0.0, 2.0]]
    """

    rows: np.ndarray
    members: np.ndarray
    codes: np.ndarray
    truth: np.ndarray
    classes: np.ndarray
    names: tuple[str, ...]
    ids: np.ndarray | None = None

    @classmethod
    def of(cls, p: Predictions) -> "Panel":
        """The labels among some predictions.

        Parameters
        ----------
        p : Predictions
            The members' answers.
        """
        given = [np.flatnonzero(codes != ABSTAIN) for codes in p.codes.T]
        rows, members = np.concatenate(given), np.repeat(np.arange(p.n_members), [*map(len, given)])
        return cls(rows, members, p.codes[rows, members].astype(np.intp), p.truth, p.classes, p.names, p.ids)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of rows, members and classes."""
        return len(self.truth), len(self.names), len(self.classes)

    @cached_property
    def marks(self) -> Any:
        """Sparse rows × (members · classes): one where the member gave that class."""
        from scipy.sparse import csr_array

        n_rows, n_members, n_classes = self.shape
        cells = self.rows, self.members * n_classes + self.codes
        return csr_array((np.ones(len(self.rows)), cells), shape=(n_rows, n_members * n_classes))

    def take_rows(self, rows: np.ndarray) -> "Panel":
        """Some of the rows.

        Parameters
        ----------
        rows : ndarray of int
            Their places, each once.
        """
        places = np.full(len(self.truth), -1)
        places[rows] = np.arange(len(rows))
        kept = places[self.rows] >= 0
        answers = places[self.rows[kept]], self.members[kept], self.codes[kept]
        return Panel(*answers, self.truth[rows], self.classes, self.names)

    def votes(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Rows × classes: the weight of the members that gave each.

        Parameters
        ----------
        weights : ndarray of shape (members,), optional
            By default one each.
        """
        n_rows, _, n_classes = self.shape
        own = np.ones(len(self.rows)) if weights is None else weights[self.members]
        return np.bincount(self.rows * n_classes + self.codes, own, n_rows * n_classes).reshape(n_rows, n_classes)

    def evidence(self, table: np.ndarray) -> np.ndarray:
        """Rows × classes: the sum of what a table says of each answer.

        Parameters
        ----------
        table : ndarray of shape (members, classes given, classes) or (members,)
            In the second form, the weight of each member's vote.
        """
        return self.votes(table) if table.ndim == 1 else self.marks @ table.reshape(-1, len(self.classes))

    def confusions(self, probabilities: np.ndarray) -> np.ndarray:
        """Members × classes given × true classes: expected counts.

        Parameters
        ----------
        probabilities : ndarray of shape (rows, classes)
            Of each row's truth.
        """
        return (self.marks.T @ probabilities).reshape(len(self.names), len(self.classes), len(self.classes))


def row_ids(panel: Panel) -> np.ndarray:
    """Rows without ids are counted from 0."""
    return np.arange(len(panel.truth)) if panel.ids is None else panel.ids


def log_odds(right: np.ndarray, answered: np.ndarray, n_classes: int, usual: float, strength: float) -> np.ndarray:
    """The best weights for independent members, each accuracy drawn to `usual` by so many imagined answers."""
    accuracy = (right + strength * usual) / (answered + strength)
    return np.log(accuracy / (1 - accuracy) * (n_classes - 1))


def fit_dawid_skene(panel: Panel, one_coin: bool = False, pooling: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Expectation-maximisation from the vote. It assumes that members err independently, given the class.

    Parameters
    ----------
    panel : Panel
        Its truth is not read.
    one_coin : bool, default False
        Give each member one accuracy, in place of a confusion matrix, and take the classes as equally likely.
    pooling : float, default 0
        Imagined answers to each class, spread as all members' are against the vote. They steady a sparse crowd.

    Returns
    -------
    table, offsets : ndarray
        A row's probabilities are the softmax of `panel.evidence(table) + offsets`.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels([[0, 0, 1], [1, 1, 0], [1, 1, 1], [0, 0, 0]], None, classes=[0, 1])
    >>> weights, _ = toolkit.fit_dawid_skene(toolkit.Panel.of(p), one_coin=True)
    >>> int(weights.argmin())
    2
    """
    _, n_members, n_classes = panel.shape
    votes = panel.votes()
    is_answered = votes.any(axis=1)
    shares = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
    answered = np.bincount(panel.members, minlength=n_members)
    imagined = _SMOOTHING + (pooling * _pooled_confusion(panel, shares) if pooling else 0)
    for _ in range(_MOST_STEPS):
        if one_coin:
            # Were the classes' shares learned too, a member that always gives one class could explain everything.
            offsets = np.zeros(n_classes)
            right = np.bincount(panel.members, shares[panel.rows, panel.codes], n_members)
            table = log_odds(right, answered, n_classes, 1 / n_classes, 1)
        else:
            prior = is_answered @ shares + _SMOOTHING
            offsets = np.log(prior / prior.sum())
            counts = panel.confusions(shares) + imagined
            table = np.log(counts / counts.sum(axis=1, keepdims=True))
        before, shares = shares, _softmax(panel.evidence(table) + offsets)
        if np.abs(shares - before).mean() < _TOLERANCE:
            break
    return table, offsets


def _pooled_confusion(panel: Panel, shares: np.ndarray) -> np.ndarray:
    counts = panel.confusions(shares).sum(axis=0) + _SMOOTHING
    return counts / counts.sum(axis=0)


def _softmax(logits: np.ndarray) -> np.ndarray:
    """With the classes first, NumPy reduces over a few of them several times faster."""
    from scipy.special import softmax

    return np.ascontiguousarray(softmax(np.ascontiguousarray(logits.T), axis=0).T)
