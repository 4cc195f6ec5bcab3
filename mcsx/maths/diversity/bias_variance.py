"""The bias-variance-diversity decomposition of Wood et al. (2023), computed over trials that share a test set.

A trial is one fit of the ensemble. Each member is weighted by its proportion of its trial's voting weight. If a trial
has fewer members than the others, the missing members get weight zero in that trial.
"""

import numpy as np

from mcsx.maths.pooling.voting import tally, winners
from mcsx.maths.stats.losses import FLOOR
from mcsx.predictions import Predictions


def _member_weights(trials: list[Predictions]) -> np.ndarray:
    """Return the members' voting weights in each training of the ensemble, scaled so that trainings count equally."""
    member_weights = np.zeros((len(trials), max(p.n_members for p in trials)))
    for trial, p in enumerate(trials):
        member_weights[trial, : p.n_members] = p.weights / p.weights.sum() / len(trials)
    return member_weights


def _normalise(logs: np.ndarray) -> np.ndarray:
    """Shift each row of base-2 log-probabilities so that its probabilities sum to one."""
    return logs - np.logaddexp2.reduce(logs, axis=-1, keepdims=True)


def _mean_kl_divergence(one: np.ndarray, other: np.ndarray) -> float:
    """Return the mean over rows of KL(one ‖ other), in bits, from base-2 log-probabilities."""
    return float((2**one * (one - other)).sum(axis=-1).mean())


def cross_entropy_terms(trials: list[Predictions]) -> dict[str, float]:
    """Decompose the ensemble's cross-entropy, in bits, as loss = bias + variance − diversity.

    The ensemble's prediction is the normalised geometric mean of its members' probabilities.
    """
    member_weights, truth = _member_weights(trials), trials[0].known_truth()
    rows = np.arange(len(truth))

    def log_probabilities(p: Predictions, member: int) -> np.ndarray:
        return _normalise(np.log2(np.maximum(p.known_probabilities()[:, member], FLOOR)))

    def centroid(weights: np.ndarray, member_logs: list[np.ndarray]) -> np.ndarray:
        return _normalise(np.average(member_logs, axis=0, weights=weights))

    terms = dict.fromkeys(("loss", "bias", "variance", "diversity"), 0.0)
    for member in np.flatnonzero(member_weights.any(axis=0)).tolist():
        present = np.flatnonzero(member_weights[:, member])
        weights = member_weights[present, member]
        member_logs = [log_probabilities(trials[trial], member) for trial in present]
        mean_logs = centroid(weights, member_logs)
        terms["bias"] -= weights.sum() * mean_logs[rows, truth].mean()
        terms["variance"] += weights @ [_mean_kl_divergence(mean_logs, logs) for logs in member_logs]
    for weights, p in zip(member_weights, trials, strict=True):
        weights = weights[: p.n_members]
        member_logs = [log_probabilities(p, member) for member in range(p.n_members)]
        ensemble = centroid(weights, member_logs)
        terms["loss"] -= weights.sum() * ensemble[rows, truth].mean()
        terms["diversity"] += weights @ [_mean_kl_divergence(ensemble, logs) for logs in member_logs]
    return terms


def zero_one_terms(trials: list[Predictions]) -> dict[str, float]:
    """Decompose the weighted vote's error rate as loss = bias + variance_effect − diversity_effect.

    The two effects are how much the members' variance raises the error, and how much their diversity lowers it. Each
    can be negative.
    """
    member_weights, truth = _member_weights(trials), trials[0].known_truth()
    rows = np.arange(len(truth))
    bias = member_error = 0.0
    for member in np.flatnonzero(member_weights.any(axis=0)).tolist():
        votes = np.zeros((len(truth), trials[0].n_classes + 1))
        for trial in np.flatnonzero(member_weights[:, member]):
            votes[rows, trials[trial].codes[:, member]] += member_weights[trial, member]
        bias += member_weights[:, member].sum() * np.mean(winners(votes) != truth)
        member_error += member_weights[:, member].sum() - votes[rows, truth].mean()
    wrong = [(winners(tally(p, p.weights)) != truth) | p.unanswered for p in trials]
    loss = float(np.mean(wrong))
    return {
        "loss": loss,
        "bias": bias,
        "variance_effect": member_error - bias,
        "diversity_effect": member_error - loss,
    }
