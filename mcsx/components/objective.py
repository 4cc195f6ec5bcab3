"""The base class of objectives, the scores that `mcsx audit` optimises, and the `Outcomes` that they score."""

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
    """The input of an objective: a classifier's decisions and probabilities on some rows, with the true labels.

    Parameters
    ----------
    truth : ndarray of shape (rows,)
        The true labels, as class codes.
    decisions : ndarray of shape (rows,)
        The predicted class codes. A decision is -1 where every member abstains, and an objective should count it as
        wrong.
    probabilities : ndarray of shape (rows, classes)
        The predicted probabilities. Each row sums to 1.
    weights : ndarray of shape (rows,)
        The weight of each row in the score.
    classes : ndarray of shape (classes,)
        The label that each class code stands for.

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
        """Build the outcomes from the members' predictions and a combiner's output.

        Parameters
        ----------
        p : Predictions
            The members' predictions, which supply the true labels, the row weights and the classes.
        probabilities : ndarray of shape (rows, classes)
            The combined probabilities.
        decisions : ndarray of shape (rows,), optional
            The combined decisions. By default each row gets its most probable class, or -1 if every member abstains.
        """
        if decisions is None:
            decisions = np.where(p.unanswered, ABSTAIN, winners(p.eligible(probabilities)))
        weights = p.row_weights
        if weights is None or not weights.any():
            weights = np.ones(p.n_rows)
        return cls(p.known_truth().astype(np.intp), decisions, probabilities, weights, p.classes)

    def take(self, rows: np.ndarray) -> "Outcomes":
        """Return the outcomes of a subset of the rows, given as indices or as a boolean mask."""
        return Outcomes(
            self.truth[rows], self.decisions[rows], self.probabilities[rows], self.weights[rows], self.classes
        )

    def under(self, gains: np.ndarray | None) -> "Outcomes":
        """Return a copy in which each row's decision is the class with the highest expected gain (utility).

        `gains` is an array from `Objective.gains`. If `gains` is None, the decisions do not change.
        """
        if gains is None:
            return self
        return replace(self, decisions=np.where(self.decisions < 0, ABSTAIN, best_decisions(self.probabilities, gains)))


def best_decisions(probabilities: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return each row's class with the highest expected utility. `gains` holds the utilities: see `Objective.gains`."""
    expected_gains = probabilities * gains if gains.ndim == 1 else probabilities @ gains
    return expected_gains.argmax(axis=1)


class Objective(Component):
    """The base class of objectives, the scores by which an audit (`mcsx audit`) chooses members and a combiner.

    Implement `row_scores` if the score is a mean over the rows. Otherwise, implement `score`.

    If the objective has an option `positive` that is None, an audit sets it to the positive class. If it has an option
    `better` that is None, an audit sets it to "higher" or "lower", by comparing the score of correct decisions with the
    score of wrong ones.

    Attributes
    ----------
    direction : {"higher", "lower"}, default "higher"
        Whether higher or lower scores are better.
    reads : {"decisions", "probabilities"}, default "decisions"
        The part of the outcomes that the score depends on. If it is "decisions", an audit tunes decision thresholds.
    unit : str, default "score"
        The score's unit. Scores in "share of rows" are printed as percentages, and scores in "bits" are converted to
        nats for printing.
    tunes_thresholds : bool, default True
        Set it to False if the most probable class is always the best decision, as it is for accuracy.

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
        """Return a score for each row, such that their weighted mean is the objective's value.

        By default, return None, which means that the objective is not a mean over the rows.
        """
        return None

    def score(self, outcomes: Outcomes) -> float:
        """Return the objective's value. By default it is the weighted mean of `row_scores`.

        An implementation must allow for classes that do not occur in `outcomes`.
        """
        scores = self.row_scores(outcomes)
        if np.shape(scores) != outcomes.truth.shape:  # type: ignore[arg-type]
            raise McsxError(
                f"The objective '{self.name}' must implement score, or return one number per row from row_scores."
            )
        return float(outcomes.weights @ scores / outcomes.weights.sum())

    def gains(self, outcomes: Outcomes) -> np.ndarray | None:
        """Return how much predicting each class is worth (its gain), if the objective's formula determines that.

        mcsx uses the gains to predict, for each row, the class with the highest expected gain.
        `outcomes` holds training rows with calibrated probabilities. By default, return None, and mcsx then searches
        for the best decision thresholds.

        Returns
        -------
        ndarray of shape (classes,) or (classes, classes), or None
            A vector holds the gain of correctly predicting each class. A matrix holds the gain of each decision
            (column) for each true class (row).
        """
        return None

    def label(self) -> str:
        """Return the objective's name in stored results. By default it is `name`."""
        return self.name

    def heading(self) -> str:
        """Return the objective's name for sentences and tables. By default it is `label()` without underscores."""
        return self.label().replace("_", " ")

    def merit(self, outcomes: Outcomes) -> float:
        """Return `score`, negated if necessary so that higher is better. An undefined score becomes -inf."""
        score = float(self.score(outcomes)) if outcomes.weights.any() else np.nan
        return -np.inf if np.isnan(score) else score * self.sign

    @property
    def sign(self) -> int:
        """1 if higher scores are better, and -1 if lower scores are better."""
        if self.direction not in ("higher", "lower") or self.reads not in ("decisions", "probabilities"):
            raise McsxError(
                f"The objective '{self.name}' must set direction to 'higher' or 'lower', and reads to 'decisions' or "
                "'probabilities'."
            )
        return 1 if self.direction == "higher" else -1
