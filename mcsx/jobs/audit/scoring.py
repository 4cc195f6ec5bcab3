"""Held-out scores with standard errors, and paired comparisons of two predictors on the same rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mcsx.components import Objective, Outcomes
from mcsx.fitting.thresholds import has_thresholds
from mcsx.maths.stats.losses import balancing_weights, log_losses
from mcsx.predictions import Predictions
from mcsx.predictions.labels import factorize

# An objective that is not a mean over rows, such as AUC, gets its standard error from a jackknife. The rows are split
# into this many blocks, and each block is left out in turn.
_JACKKNIFE_BLOCKS = 40


def effective_rows(objective: Objective, outcomes: Outcomes) -> float:
    """Return how many equally weighted rows would give a score as precise as these rows give (Kish's formula).

    In a score such as AUC, F1 or balanced accuracy, a rare class counts about as much as a common one, so each of its
    rows weighs more.
    """
    weights = outcomes.weights
    if objective.row_scores(outcomes) is None or has_thresholds(objective):
        weights = balancing_weights(outcomes.truth, weights)
    return float(weights.sum() ** 2 / (weights @ weights))


def concatenate_outcomes(pieces: Iterable[Outcomes]) -> Outcomes:
    """Join the outcomes of several sets of rows, such as the held-out rows of each fold."""
    pieces = list(pieces)
    row_fields = ("truth", "decisions", "probabilities", "weights")
    arrays = {name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in row_fields}
    return Outcomes(**arrays, classes=pieces[0].classes)


@dataclass(frozen=True)
class Estimate:
    """A value estimated from some rows, such as an accuracy, with the data needed for its standard error.

    The rows are divided into independent units: single rows, groups of rows, or the blocks that a jackknife leaves out.
    `deviations` holds each unit's contribution to the estimate's error. For a mean of n rows, that is (the row's value
    - the mean) / n. Subtracting two estimates from the same rows gives their paired difference.
    """

    value: float
    deviations: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.deviations - other.deviations)

    @property
    def standard_error(self) -> float:
        n_units = len(self.deviations)
        return float(np.sqrt(self.deviations @ self.deviations * n_units / max(1, n_units - 1)))

    @property
    def z(self) -> float:
        """The value divided by its standard error, or 0 if the standard error is zero."""
        return self.value / self.standard_error if self.standard_error > 1e-12 else 0.0

    def interval(self) -> dict[str, float]:
        """Return the value and its 95% confidence interval, under the keys "mean", "low" and "high".

        Start from Student's t-interval. Find the one row (or group, or block of rows) that moves the value most, and
        add that amount to each side. Then a few rows cannot make a result significant: if one model beats another on
        five rows and ties on the rest, the interval of their difference still includes 0.
        """
        from scipy.special import stdtrit

        quantile = stdtrit(max(1, len(self.deviations) - 1), 0.975)
        margin = float(quantile * self.standard_error + np.abs(self.deviations).max())
        return {"mean": self.value, "low": self.value - margin, "high": self.value + margin}


@dataclass(frozen=True)
class Evaluation:
    """How well one predictor (an ensemble or a single member) did on some rows.

    `score` is the objective's value. The estimates `by_objective` and `by_log_loss` are signed so that higher is
    better. `by_log_loss` is None unless the predictor's probabilities are calibrated.
    """

    score: float
    accuracy: float
    by_objective: Estimate
    by_log_loss: Estimate | None

    def gain_over(self, other: "Evaluation") -> dict[str, float]:
        """Return how much better this predictor scores than `other` on the same rows, with a 95% interval."""
        return (self.by_objective - other.by_objective).interval()

    def z_score_over(self, other: "Evaluation") -> float:
        """Return a z-score that is positive if this predictor is better than `other` on the same rows.

        The z-score is the difference in the objective (such as accuracy), divided by its standard error. If both
        predictors have calibrated probabilities, it is averaged with the z-score of their difference in log-loss, which
        needs far fewer rows to show a gain. But a good log-loss must not hide a worse objective: if the objective's
        z-score is -1 or lower, return the lower of that z-score and the average.
        """
        objective_z = (self.by_objective - other.by_objective).z
        if self.by_log_loss is None or other.by_log_loss is None:
            return objective_z
        mean_z = (objective_z + (self.by_log_loss - other.by_log_loss).z) / 2
        return mean_z if objective_z > -1 else min(objective_z, mean_z)


class FoldScorer:
    """A scorer of predictions for a fixed set of rows. Standard errors count a group of rows as one observation."""

    def __init__(self, objective: Objective, p: Predictions, rows: np.ndarray) -> None:
        self.objective = objective
        if p.groups is None:
            # Number the rows class by class, so that the jackknife's blocks are stratified.
            self._unit_of_row = np.argsort(np.argsort(p.truth[rows], kind="stable"))
        else:
            self._unit_of_row = factorize(p.groups[rows])[0]

    def evaluate(self, outcomes: Outcomes, calibrated: bool = False) -> Evaluation:
        """Score the outcomes by the objective, and also by log-loss if their probabilities are `calibrated`."""
        objective, weights = self.objective, outcomes.weights
        signed_score = objective.merit(outcomes)
        row_scores = objective.row_scores(outcomes)
        if row_scores is None:
            deviations = self._jackknife_deviations(outcomes)
        else:
            deviations = self.estimate_mean(objective.sign * np.asarray(row_scores, float), weights).deviations
        by_log_loss = None
        if calibrated:
            by_log_loss = self.estimate_mean(-log_losses(outcomes.probabilities, outcomes.truth), weights)
        return Evaluation(
            score=objective.sign * signed_score if np.isfinite(signed_score) else np.nan,
            accuracy=float(weights @ (outcomes.decisions == outcomes.truth) / weights.sum()),
            by_objective=Estimate(signed_score, deviations),
            by_log_loss=by_log_loss,
        )

    def estimate_mean(self, values: np.ndarray, weights: np.ndarray) -> Estimate:
        """Estimate the weighted mean of `values`, which holds one number per row."""
        proportions = weights / weights.sum()
        mean = float(proportions @ values)
        return Estimate(mean, np.bincount(self._unit_of_row, proportions * (values - mean)))

    def _jackknife_deviations(self, outcomes: Outcomes) -> np.ndarray:
        """Measure how far each block of rows moves the score, by scoring the rows without that block."""
        blocks = self._unit_of_row % _JACKKNIFE_BLOCKS
        scores = np.array([self.objective.merit(outcomes.take(blocks != block)) for block in np.unique(blocks)])
        is_defined = np.isfinite(scores)
        deviations = np.zeros(len(scores))
        if is_defined.any():
            deviations[is_defined] = (scores[is_defined].mean() - scores[is_defined]) * (1 - 1 / len(scores))
        return deviations
