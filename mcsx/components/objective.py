"""Objectives: what an audit makes as good as it can."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from mcsx.components.base import Component
from mcsx.errors import McsxError
from mcsx.maths.pooling.voting import winners
from mcsx.predictions import ABSTAIN, Predictions

# The unit of an objective that measures the cost of wrong decisions.
COST_UNIT = "cost a row"


@dataclass(frozen=True)
class Outcomes:
    """What was decided about some rows, beside their truth: what an objective scores.

    Parameters
    ----------
    truth, decisions : ndarray of shape (rows,)
        Class codes. A decision is -1 where every member abstains, which should count as wrong.
    probabilities : ndarray of shape (rows, classes)
        Each row sums to one.
    weights : ndarray of shape (rows,)
        How much each row counts.
    classes : ndarray of shape (classes,)
        The labels that the codes stand for.

    Examples
    --------
    >>> p = mcsx.Predictions.from_probabilities([[0.2], [0.4], [0.9]], ["no", "yes", "yes"])
    >>> mcsx.Outcomes.of(p, p.probabilities[:, 0]).decisions.tolist()
    [0, 0, 1]
    """

    truth: np.ndarray
    decisions: np.ndarray
    probabilities: np.ndarray
    weights: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, p: Predictions, probabilities: np.ndarray, decisions: np.ndarray | None = None) -> "Outcomes":
        """The outcomes of combining these predictions.

        Parameters
        ----------
        p : Predictions
            Gives the truth, the row weights and the classes.
        probabilities : ndarray of shape (rows, classes)
            The combined probabilities.
        decisions : ndarray of shape (rows,), optional
            By default the likeliest class, unless every member abstains.
        """
        if decisions is None:
            decisions = np.where(p.unanswered, ABSTAIN, winners(probabilities))
        weights = p.row_weights if p.row_weights is not None and p.row_weights.any() else np.ones(p.n_rows)
        return cls(p.known_truth().astype(np.intp), decisions, probabilities, weights, p.classes)

    def take(self, rows: np.ndarray) -> "Outcomes":
        """Some of the rows.

        `rows`: Their places, or a mask.
        """
        return Outcomes(
            self.truth[rows], self.decisions[rows], self.probabilities[rows], self.weights[rows], self.classes
        )

    def under(self, gains: np.ndarray | None) -> "Outcomes":
        """The same rows, each decided for its greatest expected gain.

        `gains`: As `Objective.gains` returns them; None changes nothing.
        """
        if gains is None:
            return self
        return replace(self, decisions=np.where(self.decisions < 0, ABSTAIN, best_decisions(self.probabilities, gains)))


def best_decisions(probabilities: np.ndarray, gains: np.ndarray) -> np.ndarray:
    return (probabilities * gains if gains.ndim == 1 else probabilities @ gains).argmax(axis=1)


class Objective(Component):
    """A score by which an audit chooses. Implement `row_scores` if it is a mean over the rows, and else `score`.

    An audit fills in two options if the objective has them and they are None: `positive` with the positive class, and
    `better` with "higher" or "lower", according to how the objective scores correct decisions against wrong ones.

    Attributes
    ----------
    direction : {"higher", "lower"}, default "higher"
        Which is better.
    reads : {"decisions", "probabilities"}, default "decisions"
        Thresholds are tuned for an objective that reads decisions.
    unit : str, default "score"
        "share of rows" is printed as a percentage, and "bits" in nats.
    tunes_thresholds : bool, default True
        False if the most probable class is always the best decision, as it is for accuracy.

    Examples
    --------
    >>> @dataclass
    ... class NearMiss(mcsx.Objective):
    ...     name = "near_miss"
    ...     def row_scores(self, outcomes):
    ...         return (abs(outcomes.decisions - outcomes.truth) <= 1) & (outcomes.decisions >= 0)
    >>> p = mcsx.Predictions.from_labels([[1], [0], [0]], [0, 1, 2])
    >>> toolkit.member_scores(p, NearMiss()).round(2).tolist()
    [0.67]
    """

    kind = "objective"
    direction: ClassVar[str] = "higher"
    reads: ClassVar[str] = "decisions"
    unit: ClassVar[str] = "score"
    tunes_thresholds: ClassVar[bool] = True

    def row_scores(self, outcomes: Outcomes) -> np.ndarray | None:
        """Each row's score, whose weighted mean is the objective; None, the default, if there is no such thing."""
        return None

    def score(self, outcomes: Outcomes) -> float:
        """The objective's value; by default the weighted mean of `row_scores`.

        `outcomes`: The rows. A class may be absent from them.
        """
        scores = self.row_scores(outcomes)
        if np.shape(scores) != outcomes.truth.shape:  # type: ignore[arg-type]
            raise McsxError(f"The objective '{self.name}' must implement score, or give row_scores a number a row.")
        return float(outcomes.weights @ scores / outcomes.weights.sum())

    def gains(self, outcomes: Outcomes) -> np.ndarray | None:
        """What a decision is worth, where theory says so; with None, the default, thresholds are searched for.

        `outcomes`: Training rows with calibrated probabilities.

        Returns
        -------
        ndarray of shape (classes,) or (classes, classes), or None
            The worth of being right about each class, or of each decision (column) under each truth (row).
        """
        return None

    def label(self) -> str:
        """What results call it; by default its name."""
        return self.name

    def heading(self) -> str:
        """What sentences and tables call it."""
        return self.label().replace("_", " ")

    def merit(self, outcomes: Outcomes) -> float:
        """`score`, signed so that higher is better. An undefined score is the worst."""
        score = float(self.score(outcomes)) if outcomes.weights.any() else np.nan
        return -np.inf if np.isnan(score) else score * self.sign

    @property
    def sign(self) -> int:
        """1 if higher is better, and -1 if lower is."""
        if self.direction not in ("higher", "lower") or self.reads not in ("decisions", "probabilities"):
            raise McsxError(
                f"The objective '{self.name}' must have the direction higher or lower, and read decisions or "
                "probabilities."
            )
        return 1 if self.direction == "higher" else -1
