"""Held-out scores, and how sure it is that one contender leads another on the same rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mcsx.components import Objective, Outcomes
from mcsx.maths.stats.losses import log_losses
from mcsx.predictions import Predictions
from mcsx.predictions.labels import factorize

# An objective that is no mean over rows gets its interval by leaving out each of this many blocks in turn.
_BLOCKS = 40


def joined(parts: Iterable[Outcomes]) -> Outcomes:
    first, *rest = parts
    by_row = ("truth", "decisions", "probabilities", "weights")
    arrays = {name: np.concatenate([getattr(part, name) for part in (first, *rest)]) for name in by_row}
    return Outcomes(**arrays, classes=first.classes)


@dataclass(frozen=True)
class Estimate:
    """A merit, and how far each independent row, group or block moves it."""

    merit: float
    deviations: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.merit - other.merit, self.deviations - other.deviations)

    @property
    def standard_error(self) -> float:
        units = len(self.deviations)
        return float(np.sqrt(self.deviations @ self.deviations * units / max(1, units - 1)))

    @property
    def z(self) -> float:
        return self.merit / self.standard_error if self.standard_error > 1e-12 else 0.0

    def interval(self) -> dict[str, float]:
        """95%, and wider by what one unit can move it: so, as in the exact test, five wins to none prove nothing."""
        from scipy.special import stdtrit

        quantile = stdtrit(max(1, len(self.deviations) - 1), 0.975)
        margin = float(quantile * self.standard_error + np.abs(self.deviations).max())
        return {"mean": self.merit, "low": self.merit - margin, "high": self.merit + margin}


@dataclass(frozen=True)
class Scored:
    """A contender by the objective, and by log-loss if its probabilities are calibrated."""

    score: float
    accuracy: float
    by_objective: Estimate
    by_log_loss: Estimate | None

    def lead_over(self, other: "Scored") -> dict[str, float]:
        return (self.by_objective - other.by_objective).interval()

    def evidence_over(self, other: "Scored") -> float:
        """In standard errors. Log-loss has half the say, since it sees a gain in far fewer rows than a count does.

        It cannot outweigh a loss of more than one standard error by the objective.
        """
        z = (self.by_objective - other.by_objective).z
        if self.by_log_loss is None or other.by_log_loss is None:
            return z
        both = (z + (self.by_log_loss - other.by_log_loss).z) / 2
        return both if z > -1 else min(z, both)


class FoldScorer:
    """Scores contenders on some rows, of which those of one group need not be independent."""

    def __init__(self, objective: Objective, p: Predictions, rows: np.ndarray) -> None:
        self.objective = objective
        if p.groups is None:
            # Numbered class by class, so that the blocks are stratified.
            self._units = np.argsort(np.argsort(p.truth[rows], kind="stable"))
        else:
            self._units = factorize(p.groups[rows])[0]

    def scored(self, outcomes: Outcomes, calibrated: bool = False) -> Scored:
        objective, weights = self.objective, outcomes.weights
        merit, by_row = objective.merit(outcomes), objective.row_scores(outcomes)
        return Scored(
            score=objective.sign * merit if np.isfinite(merit) else np.nan,
            accuracy=float(weights @ (outcomes.decisions == outcomes.truth) / weights.sum()),
            by_objective=(
                self._by_jackknife(merit, outcomes)
                if by_row is None
                else Estimate(merit, self.of_mean(objective.sign * np.asarray(by_row, float), weights).deviations)
            ),
            by_log_loss=(
                self.of_mean(-log_losses(outcomes.probabilities, outcomes.truth), weights) if calibrated else None
            ),
        )

    def of_mean(self, merits: np.ndarray, weights: np.ndarray) -> Estimate:
        shares = weights / weights.sum()
        mean = float(shares @ merits)
        return Estimate(mean, np.bincount(self._units, shares * (merits - mean)))

    def _by_jackknife(self, merit: float, outcomes: Outcomes) -> Estimate:
        blocks = self._units % _BLOCKS
        without = np.array([self.objective.merit(outcomes.take(blocks != block)) for block in np.unique(blocks)])
        defined = np.isfinite(without)
        deviations = np.zeros(len(without))
        if defined.any():
            deviations[defined] = (without[defined].mean() - without[defined]) * (1 - 1 / len(without))
        return Estimate(merit, deviations)
