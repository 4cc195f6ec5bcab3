"""The space of the members' outputs: log-ratios of each class's probability to the last class's."""

from dataclasses import replace

import numpy as np

from mcsx.labels import ABSTAIN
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
    return Predictions(logits.argmax(axis=2), truth, like.classes, like.names, like.weights, softmax(logits))


def with_probabilities(p: Predictions, probabilities: np.ndarray) -> Predictions:
    """The labels follow the new probabilities; abstentions stay."""
    probabilities[~p.answered] = 1 / p.n_classes
    return replace(p, codes=np.where(p.answered, probabilities.argmax(axis=2), ABSTAIN), probabilities=probabilities)


def overruled(p: Predictions, where: np.ndarray, codes: np.ndarray | int) -> Predictions:
    """Where the rows × members mask is set, the member gives this code with full confidence, or abstains."""
    new_codes = np.where(where, codes, p.codes)
    if p.probabilities is None:
        return replace(p, codes=new_codes)
    probabilities, (rows, members) = p.probabilities.copy(), np.nonzero(where)
    said = new_codes[rows, members]
    probabilities[rows, members] = np.where(said[:, None] < 0, 1 / p.n_classes, said[:, None] == np.arange(p.n_classes))
    return replace(p, codes=new_codes, probabilities=probabilities)
