"""Compute and fit the softmax of a weighted vote in time that grows with the answers, and not with rows × classes.

The members give only a few distinct answers on a row. Every other class gets no votes there, so its logit is just its
offset, and one sum over the classes serves all the rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcsx.maths.pooling.models import minimise_loss
from mcsx.predictions.panel import Panel


class VoteSoftmax(NamedTuple):
    """Class probabilities in sparse form.

    `voted` holds the probability of each cell of a `VotedCells`. Any other class c has probability
    `row_factors[r] * class_factors[c]` on row r. `log_totals` holds the log of each row's softmax denominator.
    """

    voted: np.ndarray
    row_factors: np.ndarray
    class_factors: np.ndarray
    log_totals: np.ndarray


class VotedCells:
    """The cells of a panel's rows × classes table that get at least one vote, sorted by row.

    `rows`, `codes` and `counts` hold each cell's row, class and number of votes. `of_answer` holds the cell of each of
    the panel's answers, and `per_row` holds each row's number of cells.
    """

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.n_rows, _, self.n_classes = panel.shape
        flat = panel.rows.astype(np.int64) * self.n_classes + panel.codes
        cells, self.of_answer, self.counts = np.unique(flat, return_inverse=True, return_counts=True)
        self.rows, self.codes = np.divmod(cells, self.n_classes)
        self.per_row = np.bincount(self.rows, minlength=self.n_rows)

    def votes(self, weights: np.ndarray) -> np.ndarray:
        """Return the total weight of the members that voted for each cell. `weights` has one value per member."""
        return np.bincount(self.of_answer, weights[self.panel.members], len(self.rows))

    def vote_fractions(self) -> np.ndarray:
        """Return the fraction of its row's votes that each cell gets."""
        return self.counts / self.row_sums(self.counts)[self.rows]

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of the answer and of the cell, for every answer and cell that are on the same row."""
        n_pairs = self.per_row[self.panel.rows]
        answers = np.repeat(np.arange(len(n_pairs)), n_pairs)
        first_cells = (np.cumsum(self.per_row) - self.per_row)[self.panel.rows]
        first_pairs = np.cumsum(n_pairs) - n_pairs
        return answers, np.arange(len(answers)) + (first_cells - first_pairs)[answers]

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        """Add up the cells' values on each row."""
        return np.bincount(self.rows, values, self.n_rows)

    def class_sums(self, values: np.ndarray) -> np.ndarray:
        """Add up the cells' values for each class."""
        return np.bincount(self.codes, values, self.n_classes)

    def row_maxima(self, values: np.ndarray) -> np.ndarray:
        """Return the largest of the cells' values on each row, or minus infinity for a row with no votes."""
        maxima = np.full(self.n_rows, -np.inf)
        np.maximum.at(maxima, self.rows, values.astype(float, copy=False))
        return maxima

    def winners(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the first class with the most votes on each row, and its lead in votes over the next class."""
        most = np.maximum(self.row_maxima(self.counts), 0)
        is_top = self.counts == most[self.rows]
        rows, first_cells = np.unique(self.rows[is_top], return_index=True)
        winners = np.zeros(self.n_rows, int)
        winners[rows] = self.codes[is_top][first_cells]
        runner_up = np.maximum(self.row_maxima(self.counts * (self.codes != winners[self.rows])), 0)
        return winners, most - runner_up

    def softmax(self, scores: np.ndarray, offsets: np.ndarray) -> VoteSoftmax:
        """Return the softmax of logits that are each class's offset, plus `scores` in the cells that have votes."""
        top_offset = offsets.max()
        class_factors = np.exp(offsets - top_offset)
        logits = scores + offsets[self.codes]
        unvoted_offsets = np.where(self.per_row < self.n_classes, top_offset, -np.inf)
        # Subtracting an upper bound on each row's logits prevents overflow.
        shifts = np.maximum(self.row_maxima(logits), unvoted_offsets)
        voted = np.exp(logits - shifts[self.rows])
        row_factors = np.exp(unvoted_offsets - shifts)
        unvoted = np.maximum(class_factors.sum() - self.row_sums(class_factors[self.codes]), 0)
        totals = self.row_sums(voted) + row_factors * unvoted
        return VoteSoftmax(voted / totals[self.rows], row_factors / totals, class_factors, shifts + np.log(totals))

    def mixed_probabilities(self, models: Sequence[tuple[float, VoteSoftmax]]) -> np.ndarray:
        """Return the sum of several models' probabilities, each multiplied by its share, as rows × classes."""
        if not models:
            return np.zeros((self.n_rows, self.n_classes))
        row_factors = np.column_stack([share * model.row_factors for share, model in models])
        probabilities = np.dot(row_factors, np.array([model.class_factors for _, model in models]))
        probabilities[self.rows, self.codes] = sum(share * model.voted for share, model in models)
        return probabilities


def fit_vote_softmax(
    cells: VotedCells, design: Any, ridge: np.ndarray, offset_ridge: float, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a softmax regression whose features are zero for classes with no votes, and return its weights and offsets.

    `design` has a row for each of the `cells` and a column for each weight. The fit minimises the log-loss on the
    panel's true labels, with an L2 penalty of strength `ridge` on the weights and `offset_ridge` on the class offsets.
    """
    truth = cells.panel.truth
    transposed = design.T
    is_true = cells.codes == truth[cells.rows]
    class_counts = np.bincount(truth, minlength=cells.n_classes)
    ridges = np.append(ridge, np.full(cells.n_classes, offset_ridge))

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = parameters[: len(ridge)], parameters[len(ridge) :]
        scores = design @ weights
        fitted = cells.softmax(scores, offsets)
        loss = fitted.log_totals.sum() - scores @ is_true - offsets @ class_counts
        unvoted_factors = fitted.row_factors.sum() - cells.class_sums(fitted.row_factors[cells.rows])
        predicted_counts = cells.class_sums(fitted.voted) + unvoted_factors * fitted.class_factors
        gradient = np.append(transposed @ (fitted.voted - is_true), predicted_counts - class_counts)
        return (loss + ridges @ parameters**2 / 2) / cells.n_rows, (gradient + ridges * parameters) / cells.n_rows

    parameters = minimise_loss(loss_and_gradient, len(ridges), tolerance)
    return parameters[: len(ridge)], parameters[len(ridge) :]
