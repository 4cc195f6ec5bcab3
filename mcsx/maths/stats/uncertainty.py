"""Split an ensemble's uncertainty into its parts, and measure how far a confidence can be trusted."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcsx.errors import McsxError
from mcsx.maths.stats.losses import standard_error
from mcsx.predictions import Predictions, check_predictions

# Scores are rounded to this many decimals, so that floating-point error does not break ties.
_DECIMALS = 12
_CALIBRATED_DRAWS = 20


@dataclass(frozen=True)
class Uncertainty:
    """An ensemble's uncertainty about each row, in bits, as `uncertainty` returns it.

    Attributes
    ----------
    total : ndarray of shape (rows,)
        The entropy of the members' mean probabilities.
    aleatoric : ndarray of shape (rows,)
        The mean entropy of the members' own probabilities. It is high where each member is unsure.
    epistemic : ndarray of shape (rows,)
        Total minus aleatoric uncertainty. It is high where the members disagree.
    """

    total: np.ndarray
    aleatoric: np.ndarray
    epistemic: np.ndarray


def uncertainty(p: Predictions) -> Uncertainty:
    """Compute the total, aleatoric and epistemic uncertainty of each row, in bits.

    No true labels are needed. Low uncertainty does not show that an answer is right, because members can agree and be
    wrong together.

    Parameters
    ----------
    p : Predictions
        The members' probabilities. Each member counts with its voting weight, except on the rows where it abstains. A
        row that no member answers is treated as if all its classes were equally probable.

    Returns
    -------
    Uncertainty
        Three arrays, each with one value per row.

    Examples
    --------
    The two members are unsure about the first row, and contradict each other on the second.

    >>> probabilities = {"a": [[0.5, 0.5], [1.0, 0.0]], "b": [[0.5, 0.5], [0.0, 1.0]]}
    >>> u = mcsx.uncertainty(mcsx.Predictions.from_probabilities(probabilities, [0, 1]))
    >>> u.total.tolist(), u.aleatoric.tolist(), u.epistemic.tolist()
    ([1.0, 1.0], [1.0, 0.0], [0.0, 1.0])
    """
    probabilities = check_predictions(p).known_probabilities()
    if p.stages:
        raise McsxError(
            "These members are the stages of one boosted model, so their disagreement is not uncertainty. Give "
            "members that are each a whole model, such as several boosted models with different seeds."
        )
    weights = p.weights * p.answered
    is_unanswered = ~weights.any(axis=1)
    weights[is_unanswered] = 1
    weights = weights / weights.sum(axis=1, keepdims=True)
    total = _entropies(np.einsum("rm,rmk->rk", weights, probabilities))
    aleatoric = (weights * _entropies(probabilities)).sum(axis=1)
    return Uncertainty(total, aleatoric, np.maximum(total - aleatoric, 0).round(_DECIMALS))


def _entropies(probabilities: np.ndarray) -> np.ndarray:
    from scipy.special import entr

    return entr(probabilities).sum(axis=-1) / np.log(2)


def confidence_bins(confidence: np.ndarray, n_bins: int) -> np.ndarray:
    """Return each row's bin, among `n_bins` of equal width from 0 to 1. A bin includes its upper edge."""
    return np.clip(np.ceil((confidence * n_bins).round(_DECIMALS)).astype(int) - 1, 0, n_bins - 1)


def calibration_error(confidence: np.ndarray, correct: np.ndarray, n_bins: int) -> float:
    """Return the expected calibration error: the mean gap between a bin's confidence and its accuracy, over rows."""
    gaps = np.bincount(confidence_bins(confidence, n_bins), confidence - correct)
    return float(np.abs(gaps).sum() / len(confidence))


def error_if_calibrated(confidence: np.ndarray, n_bins: int, seed: int) -> float:
    """Estimate the calibration error that sampling noise alone gives, by drawing outcomes from the confidences."""
    rng, ordered = np.random.default_rng(seed), np.sort(confidence)
    outcomes = (rng.random(len(ordered)) < ordered for _ in range(_CALIBRATED_DRAWS))
    return float(np.mean([calibration_error(ordered, correct, n_bins) for correct in outcomes]))


def risks(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Return the error rate among the k most confident rows, for k = 1, 2, … up to all the rows.

    Rows of equal confidence share their errors equally. That gives the mean over every way to order them.
    """
    _, level = np.unique(-confidence.round(_DECIMALS), return_inverse=True)
    sizes = np.bincount(level)
    errors = np.repeat(np.bincount(level, ~correct) / sizes, sizes)
    return errors.cumsum() / np.arange(1, len(errors) + 1)


class Estimate(NamedTuple):
    value: float
    standard_error: float


def overconfidence(confidence: np.ndarray, correct: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """Estimate the mean confidence minus the accuracy."""
    gaps = confidence - correct
    # If a few rows are all right, their spread is near zero, and understates the noise of a calibrated model.
    if_calibrated = np.sqrt(np.abs(confidence * (1 - confidence)).sum()) / len(gaps)
    one_row = 1 / len(gaps)
    return Estimate(float(gaps.mean()), float(max(standard_error(gaps, groups), if_calibrated, one_row)))


def separation(
    lower: np.ndarray, higher: np.ndarray, groups: tuple[np.ndarray | None, np.ndarray | None] = (None, None)
) -> Estimate:
    """Estimate the AUROC: the chance that a score from `higher` exceeds one from `lower`, with a tie counted as half.

    The standard error is DeLong's. On a few rows that can be zero, so it is raised to its value for random scores.
    """
    if not (len(lower) and len(higher)):
        return Estimate(np.nan, np.nan)
    placements = _placements(lower, among=higher), _placements(higher, among=lower)
    delong = np.hypot(standard_error(placements[0], groups[0]), standard_error(placements[1], groups[1]))
    if_random = np.sqrt((len(lower) + len(higher) + 1) / (12 * len(lower) * len(higher)))
    return Estimate(float(placements[1].mean()), float(max(delong, if_random)))


def _placements(scores: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Return the proportion of `among` that lies below each score, with a tie counted as half."""
    scores, ordered = scores.round(_DECIMALS), np.sort(among.round(_DECIMALS))
    return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / (2 * len(ordered))
