"""Infer each row's true answer from open answers, with weighted votes only.

A vote treats all of a row's answers alike, so it learns nothing from how they are numbered. Each model has one offset,
for the outcome that nobody is right.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mcsx.maths.pooling.consensus import (
    CORRELATED_ERRORS,
    FOLDS,
    MAX_DESIGN_EFFECT,
    MIN_LABELLED_ROWS,
    ConsensusFitter,
    LogLinearModel,
    Mixture,
    accuracy_from_agreement,
    fit_accuracy_vote,
    fit_best_members,
    vote_design,
)
from mcsx.maths.pooling.dawid_skene import fit_one_coin
from mcsx.maths.pooling.models import minimise_loss
from mcsx.maths.pooling.pools import OTHER_ANSWERS, mixture_weights
from mcsx.maths.pooling.sparse_votes import VotedCells
from mcsx.maths.stats.folds import stratified_folds
from mcsx.predictions.open_answers import NOBODY
from mcsx.predictions.panel import Panel

# A vote's weights are multiplied by at least this, so that they still choose among the answers if they are useless.
_MIN_FACTOR = 1e-3
_MAX_WRONG_ANSWERS = 1000


def _count_wrong_answers(cells: VotedCells) -> int:
    """Estimate among how many wrong answers the members choose, from how often two outvoted answers are the same."""
    winners, _ = cells.winners()
    # If a row's winner has one vote, its other answers cannot have two, so that row says nothing.
    is_outvoted = (cells.codes != winners[cells.rows]) & (cells.row_maxima(cells.counts)[cells.rows] > 1)
    counts = cells.counts * is_outvoted
    totals = cells.row_sums(counts)
    n_pairs, n_equal = totals @ (totals - 1) / 2, counts @ (counts - 1) / 2
    return min(_MAX_WRONG_ANSWERS, round((n_pairs + OTHER_ANSWERS) / (n_equal + 1)))


def _with_other_answers(panel: Panel, n_others: int = OTHER_ANSWERS) -> Panel:
    """Treat the codes as equally likely classes, with some more classes for the answers that no member gave."""
    return replace(panel, classes=np.arange(len(panel.classes) + n_others), answers=None)


def _fit_softmax(cells: VotedCells, design: Any, ridge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a softmax over each row's given answers and "nobody is right". Return its weights and its one offset.

    `design` has a row for each of the `cells`, and `ridge` holds the L2 penalty of each of its columns.
    """
    is_true = cells.codes == cells.panel.truth[cells.rows]
    n_missed = cells.n_rows - is_true.sum()
    ridges = np.append(ridge, 0.1)

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scores, offset = design @ parameters[:-1], parameters[-1]
        shifts = np.maximum(cells.row_maxima(scores), offset)
        given, nobody = np.exp(scores - shifts[cells.rows]), np.exp(offset - shifts)
        totals = cells.row_sums(given) + nobody
        loss = np.sum(shifts + np.log(totals)) - scores @ is_true - offset * n_missed
        gradient = np.append(design.T @ (given / totals[cells.rows] - is_true), np.sum(nobody / totals) - n_missed)
        return (loss + ridges @ parameters**2 / 2) / cells.n_rows, (gradient + ridges * parameters) / cells.n_rows

    parameters = minimise_loss(loss_and_gradient, len(ridges), tolerance=1e-6)
    return parameters[:-1], parameters[-1:]


def _learned_weights(labelled: Panel) -> np.ndarray:
    cells = VotedCells(labelled)
    design, ridge, member_weights = vote_design(cells)
    return member_weights(_fit_softmax(cells, design, ridge)[0])


# The ways to weight the members' votes that learn from labelled rows.
_LEARNERS = {
    "by_accuracy": lambda labelled: fit_accuracy_vote(_with_other_answers(labelled)).table,
    "learned_vote": _learned_weights,
    "best_members": lambda labelled: fit_best_members(labelled).table,
}


class OpenConsensusFitter(ConsensusFitter):
    """A `ConsensusFitter` for open answers. It looks for no families, because their test needs Cohen's κ."""

    def _find_families(self) -> list[list[int]]:
        return []

    def _fit_unsupervised(self, found: list[list[int]]) -> None:
        self.families, self._distinct, self._detailed_name = found, self.cells, "one_coin"
        n_others = _count_wrong_answers(self.cells)
        self._as_classes = VotedCells(_with_other_answers(self.panel, n_others))
        weights, _ = fit_one_coin(self._as_classes)
        offset = np.log([n_others])
        self.unsupervised = {
            "vote": LogLinearModel(np.ones(len(weights)), offset),
            "one_coin": LogLinearModel(np.maximum(weights, _MIN_FACTOR), offset),
        }

    def _vote_weight(self) -> float:
        accuracy = accuracy_from_agreement(self._as_classes)
        return np.log(accuracy / (1 - accuracy) * (self._as_classes.n_classes - 1))

    @cached_property
    def fallback_reason(self) -> str | None:
        if len(np.unique(self.panel.members)) < 3:
            return "agreement cannot show which of two members is the better"
        return CORRELATED_ERRORS if self._detailed_design_effect > MAX_DESIGN_EFFECT else None

    def can_learn(self, labelled_rows: np.ndarray) -> bool:
        return len(labelled_rows) >= MIN_LABELLED_ROWS

    def fit_supervised(self, labelled_rows: np.ndarray) -> Mixture:
        """Calibrate several weighted votes on the labelled rows, and mix them, by their cross-validated scores."""
        labelled = self.panel.take_rows(labelled_rows)
        weights = {name: model.table for name, model in self.unsupervised.items()}
        weights |= {name: learn(labelled) for name, learn in _LEARNERS.items()}
        votes = {name: labelled.votes(table) for name, table in weights.items()}
        for training, test in stratified_folds(np.zeros_like(labelled_rows), FOLDS, self.seed):
            for name, learn in _LEARNERS.items():
                votes[name][test] = labelled.take_rows(test).votes(learn(labelled.take_rows(training)))
        cells = VotedCells(labelled)
        models, likelihoods = {}, []
        for name, table in weights.items():
            scores = votes[name][cells.rows, cells.codes]
            scale = max(float(np.abs(scores).max(initial=0)), 1e-9)
            (factor,), offset = _fit_softmax(cells, scores[:, None] / scale, np.array([0.01]))
            factor = max(factor, _MIN_FACTOR) / scale
            models[name] = LogLinearModel(factor * table, offset)
            logits = labelled.eligible(factor * votes[name])
            logits[:, NOBODY] = offset
            of_truth = logits[np.arange(cells.n_rows), labelled.truth]
            likelihoods.append(np.exp(of_truth - np.logaddexp.reduce(logits, axis=1)) + 1e-9)
        shares = dict(zip(models, mixture_weights(np.array(likelihoods)).tolist(), strict=True))
        return self._ignoring_duplicates(Mixture({**models}, shares))
