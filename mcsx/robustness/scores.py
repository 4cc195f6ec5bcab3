"""The space of the members' outputs: log-ratios of each class's probability to the last class's."""

import numpy as np

from mcsx.measures.voting import softmax
from mcsx.predictions import Predictions

# Probabilities are clipped here before the logarithm, so scores stay within ±13.8.
CLIP = 1e-6


def to_scores(p: Predictions) -> np.ndarray:
    """Rows × (members · (classes − 1)). A bare label counts as full confidence."""
    one_hot = p.probabilities is None
    probabilities = np.equal.outer(p.codes, np.arange(p.n_classes)) if one_hot else p.known_probabilities()
    logs = np.log(np.maximum(probabilities, CLIP))
    return (logs[:, :, :-1] - logs[:, :, -1:]).reshape(p.n_rows, -1)


def from_scores(scores: np.ndarray, truth: np.ndarray, like: Predictions) -> Predictions:
    """New rows from the members of `like`."""
    logits = np.zeros((len(scores), like.n_members, like.n_classes))
    logits[:, :, :-1] = scores.reshape(len(scores), like.n_members, -1)
    return Predictions(
        logits.argmax(axis=2), truth, like.classes, like.names, like.weights, softmax(logits), stages=like.stages
    )
