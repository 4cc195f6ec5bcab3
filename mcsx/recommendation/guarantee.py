"""The guarantee that a saved rule may carry, and the rows that it covers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcsx.predictions import ABSTAIN, Predictions

DEFERS_EVERY_ROW = (
    "The saved rule defers every row to a person, because its guarantee could not be met. Its report says whether to "
    "label more rows or to loosen the limit."
)


@dataclass(frozen=True)
class Guarantee:
    """A limit on a rule's error or recall, which holds for new rows that are like the calibration rows.

    Attributes
    ----------
    kind : {"max_error", "min_recall"}
        What is limited: the error among the accepted rows, or the recall of the class `positive` among them.
    limit : float
        The highest error, or the lowest recall.
    confidence : float
        The probability, over the draw of the calibration rows, that the limit holds.
    threshold : float or None
        For "max_error", the lowest probability at which a decision is accepted. For "min_recall", the threshold for
        predicting `positive`, which the rule's `gains` apply. If it is None, no row is accepted.
    answer_rates : tuple of float
        For each member, the share of the answers that the rule needed which the member gave.
    positive : int or None
        For "min_recall", the index of the positive class in the rule's `classes`.
    with_confidences : tuple of int
        The indices of the members whose confidences the rule uses. Their answers count as missing without one.
    """

    kind: Literal["max_error", "min_recall"]
    limit: float
    confidence: float
    threshold: float | None
    answer_rates: tuple[float, ...]
    positive: int | None = None
    with_confidences: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "answer_rates", tuple(self.answer_rates))
        object.__setattr__(self, "with_confidences", tuple(self.with_confidences))
        if self.kind not in ("max_error", "min_recall"):
            raise ValueError(f"the guarantee is of an unknown kind, '{self.kind}'")
        shares = (self.limit, self.confidence, self.threshold or 0, *self.answer_rates)
        if not all(0 <= share <= 1 for share in shares):
            raise ValueError("the guarantee's limit, confidence, threshold and answer rates must be from 0 to 1")

    @property
    def is_required(self) -> np.ndarray:
        """A mask of the members whose answers were never missing, so that a row is deferred if it lacks one."""
        return np.equal(self.answer_rates, 1)

    def is_given(self, p: Predictions) -> np.ndarray:
        """Return a mask of shape (rows, members) that is True where an answer is complete."""
        is_given, members = p.answered.copy(), list(self.with_confidences)
        is_given[:, members] &= False if p.confidences is None else ~np.isnan(p.confidences[:, members])
        return is_given

    def is_sure(self, probabilities: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        """Return a mask of the rows whose decision is confident enough to accept."""
        if self.threshold is None:
            return np.zeros(len(decisions), dtype=bool)
        if self.kind == "min_recall":
            return decisions != ABSTAIN
        return decision_confidences(probabilities, decisions) >= self.threshold


def decision_confidences(probabilities: np.ndarray, decisions: np.ndarray) -> np.ndarray:
    """Return the probability of each row's decided class, or -1 for a row that is undecided."""
    return np.where(decisions == ABSTAIN, -1.0, probabilities[np.arange(len(decisions)), decisions])
