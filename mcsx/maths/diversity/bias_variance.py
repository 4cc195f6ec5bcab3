"""The bias-variance-diversity decomposition of Wood et al. (2023), over trials that share a test set.

Members count by their share of a trial's voting weight, so one that a short trial lacks counts for nothing.
"""

import numpy as np

from mcsx.maths.pooling.voting import tally, winners
from mcsx.maths.stats.losses import FLOOR
from mcsx.predictions import Predictions


def _shares(trials: list[Predictions]) -> np.ndarray:
    """Trials × members, summing to one overall."""
    shares = np.zeros((len(trials), max(p.n_members for p in trials)))
    for trial, p in enumerate(trials):
        shares[trial, : p.n_members] = p.weights / p.weights.sum() / len(trials)
    return shares


def _normalised(logs: np.ndarray) -> np.ndarray:
    return logs - np.logaddexp2.reduce(logs, axis=-1, keepdims=True)


def _divergence(one: np.ndarray, other: np.ndarray) -> float:
    return float((2**one * (one - other)).sum(axis=-1).mean())


def cross_entropy_terms(trials: list[Predictions]) -> dict[str, float]:
    """loss = bias + variance − diversity, in bits, for the members' normalised geometric mean."""
    shares, truth = _shares(trials), trials[0].known_truth()
    rows = np.arange(len(truth))

    def logs(p: Predictions, member: int) -> np.ndarray:
        return _normalised(np.log2(np.maximum(p.known_probabilities()[:, member], FLOOR)))

    def centroid(weights: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
        return _normalised(np.average(parts, axis=0, weights=weights))

    terms = dict.fromkeys(("loss", "bias", "variance", "diversity"), 0.0)
    for member in np.flatnonzero(shares.any(axis=0)).tolist():
        present = np.flatnonzero(shares[:, member])
        weights, parts = shares[present, member], [logs(trials[trial], member) for trial in present]
        centre = centroid(weights, parts)
        terms["bias"] -= weights.sum() * centre[rows, truth].mean()
        terms["variance"] += weights @ [_divergence(centre, part) for part in parts]
    for weights, p in zip(shares, trials, strict=True):
        weights, parts = weights[: p.n_members], [logs(p, member) for member in range(p.n_members)]
        ensemble = centroid(weights, parts)
        terms["loss"] -= weights.sum() * ensemble[rows, truth].mean()
        terms["diversity"] += weights @ [_divergence(ensemble, part) for part in parts]
    return terms


def zero_one_terms(trials: list[Predictions]) -> dict[str, float]:
    """loss = bias + variance_effect − diversity_effect, for the weighted vote. The effects may be negative."""
    shares, truth = _shares(trials), trials[0].known_truth()
    rows = np.arange(len(truth))
    bias = member_error = 0.0
    for member in np.flatnonzero(shares.any(axis=0)).tolist():
        votes = np.zeros((len(truth), trials[0].n_classes + 1))
        for trial in np.flatnonzero(shares[:, member]):
            votes[rows, trials[trial].codes[:, member]] += shares[trial, member]
        bias += shares[:, member].sum() * np.mean(winners(votes) != truth)
        member_error += shares[:, member].sum() - votes[rows, truth].mean()
    wrong = [(winners(tally(p, p.weights)) != truth) | p.unanswered for p in trials]
    loss = float(np.mean(wrong))
    return {
        "loss": loss,
        "bias": bias,
        "variance_effect": member_error - bias,
        "diversity_effect": member_error - loss,
    }
