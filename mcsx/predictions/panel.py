"""Define `Panel`, which stores members' answers sparsely."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mcsx.predictions.labels import ABSTAIN
from mcsx.predictions.open_answers import NOBODY, texts_of
from mcsx.predictions.samples import count_drawn
from mcsx.predictions.value import Predictions


@dataclass(frozen=True, eq=False)
class Panel:
    """A sparse form of `Predictions`, for members that each answer only some of the rows.

    It stores no abstentions, so time and memory grow with the number of answers that were given.

    Parameters
    ----------
    rows, members, codes : ndarray of shape (answers,)
        For each answer: the index of its row, the index of the member that gave it, and its class code.
    truth : ndarray of shape (rows,)
        The class code of each row's true label, or -1 if the label is unknown.
    classes, names, ids
        The class labels, the members' names and the rows' ids, as in `Predictions`.
    answers : ndarray of str, shape (rows, classes), optional
        For open answers, the text of each code in each row, as in `Predictions`.
    n_samples : ndarray of shape (rows, members), optional
        If each answer is the vote of a member's repeated samples, the number of those samples.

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
    answers: np.ndarray | None = None
    n_samples: np.ndarray | None = None

    @classmethod
    def of(cls, p: Predictions) -> "Panel":
        """Store the members' labels in `p` sparsely as a `Panel`, leaving out the abstentions."""
        rows_by_member = [np.flatnonzero(codes != ABSTAIN) for codes in p.codes.T]
        rows = np.concatenate(rows_by_member)
        members = np.repeat(np.arange(p.n_members), [len(answered) for answered in rows_by_member])
        codes = p.codes[rows, members].astype(np.intp)
        n_samples = None if p.samples is None else count_drawn(p.samples)
        return cls(rows, members, codes, p.truth, p.classes, p.names, p.ids, p.answers, n_samples)

    def to_predictions(self) -> Predictions:
        """Return the answers as `Predictions`, which holds a full table of rows × members."""
        codes = np.full(self.shape[:2], ABSTAIN, dtype=np.int32)
        codes[self.rows, self.members] = self.codes
        weights = np.ones(len(self.names))
        return Predictions(codes, self.truth, self.classes, self.names, weights, ids=self.ids, answers=self.answers)

    @property
    def open(self) -> bool:
        """Whether each row has its own possible answers, instead of shared classes."""
        return self.answers is not None

    def eligible(self, scores: np.ndarray, fill: float = -np.inf) -> np.ndarray:
        """Return rows × classes scores with `fill` for the open answers that no member gave.

        Parameters
        ----------
        scores, fill
            As in `Predictions.eligible`.
        """
        return np.where(self.votes() > 0, scores, fill) if self.open else scores

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each row's most probable class. For open answers it is a given answer, or -1 if there is none."""
        best = self.eligible(probabilities).argmax(axis=1)
        return np.where(best == NOBODY, ABSTAIN, best) if self.open else best

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Convert a code for each row to its label or open answer. The code -1 becomes None."""
        if self.answers is not None:
            return texts_of(self.answers, codes)
        return self.classes[codes] if np.all(codes >= 0) else np.where(codes >= 0, self.classes[codes], np.array(None))

    def row_labels(self, row: int) -> np.ndarray:
        """Return the label or the open answer that each code stands for in one row."""
        return self.classes if self.answers is None else self.answers[row]

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of rows, members and classes."""
        return len(self.truth), len(self.names), len(self.classes)

    @cached_property
    def marks(self) -> Any:
        """The answers as a sparse one-hot matrix of shape (rows, members × classes)."""
        from scipy.sparse import csr_array

        n_rows, n_members, n_classes = self.shape
        cells = self.rows, self.members * n_classes + self.codes
        return csr_array((np.ones(len(self.rows)), cells), shape=(n_rows, n_members * n_classes))

    def take_rows(self, rows: np.ndarray) -> "Panel":
        """Return a panel of only the given rows. `rows` holds their indices, with no repeats."""
        new_index = np.full(len(self.truth), -1)
        new_index[rows] = np.arange(len(rows))
        kept = new_index[self.rows] >= 0
        answers = new_index[self.rows[kept]], self.members[kept], self.codes[kept]
        texts = None if self.answers is None else self.answers[rows]
        n_samples = None if self.n_samples is None else self.n_samples[rows]
        return Panel(*answers, self.truth[rows], self.classes, self.names, answers=texts, n_samples=n_samples)

    def votes(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the total weight of the members that voted for each class, as rows × classes.

        `weights` has one value per member. By default, every member has weight 1.
        """
        n_rows, _, n_classes = self.shape
        answer_weights = np.ones(len(self.rows)) if weights is None else weights[self.members]
        totals = np.bincount(self.rows * n_classes + self.codes, answer_weights, n_rows * n_classes)
        return totals.reshape(n_rows, n_classes)

    def evidence(self, table: np.ndarray) -> np.ndarray:
        """Return a score for each row and class, by adding up the scores of the answers that the row received.

        When member m answers a, class c gains `table[m, a, c]`. If `table` is a vector of voting weights, class a gains
        `table[m]`.
        """
        return self.votes(table) if table.ndim == 1 else self.marks @ table.reshape(-1, len(self.classes))

    def logits(self, table: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return `evidence(table)` plus each class's offset.

        For open answers, the only offset is that of "nobody is right", and an answer that nobody gave gets -inf.

        Parameters
        ----------
        table : ndarray
            The scores of the answers, as in `evidence`.
        offsets : ndarray
            The number to add to each class's score.
        """
        # The evidence is an array of integers if the panel has no answers.
        logits = self.eligible(self.evidence(table).astype(float, copy=False))
        if self.open:
            logits[:, NOBODY] = offsets
        else:
            logits += offsets
        return logits

    def confusions(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each member's expected confusion counts, as members × answered classes × true classes.

        `probabilities` has shape (rows, classes), and gives the probability that each class is the row's true label.
        """
        return (self.marks.T @ probabilities).reshape(len(self.names), len(self.classes), len(self.classes))


def row_ids(panel: Panel) -> np.ndarray:
    """Return the ids of the panel's rows, or the numbers 0, 1, 2, … if the rows have no ids."""
    return np.arange(len(panel.truth)) if panel.ids is None else panel.ids
