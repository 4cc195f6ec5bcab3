"""Fit Dawid and Skene's model of annotators (1979), which needs no true labels."""

import numpy as np

from mcsx.predictions.panel import Panel

# Imagined answers in each cell of a confusion matrix: just enough that no answer is a veto.
_SMOOTHING = 0.01
_MOST_STEPS, _TOLERANCE = 100, 1e-6


def log_odds(right: np.ndarray, answered: np.ndarray, n_classes: int, usual: float, strength: float) -> np.ndarray:
    """The best weights for independent members, each accuracy drawn to `usual` by so many imagined answers."""
    accuracy = (right + strength * usual) / (answered + strength)
    return np.log(accuracy / (1 - accuracy) * (n_classes - 1))


def fit_dawid_skene(panel: Panel, one_coin: bool = False, pooling: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Expectation-maximisation from the vote. It assumes that members err independently, given the class.

    Parameters
    ----------
    panel : Panel
        Its truth is not read.
    one_coin : bool, default False
        Give each member one accuracy, in place of a confusion matrix, and take the classes as equally likely.
    pooling : float, default 0
        Imagined answers to each class, spread as all members' are against the vote. They steady a sparse crowd.

    Returns
    -------
    table, offsets : ndarray
        A row's probabilities are the softmax of `panel.evidence(table) + offsets`.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels([[0, 0, 1], [1, 1, 0], [1, 1, 1], [0, 0, 0]], None, classes=[0, 1])
    >>> weights, _ = toolkit.fit_dawid_skene(toolkit.Panel.of(p), one_coin=True)
    >>> int(weights.argmin())
    2
    """
    _, n_members, n_classes = panel.shape
    votes = panel.votes()
    is_answered = votes.any(axis=1)
    shares = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
    answered = np.bincount(panel.members, minlength=n_members)
    imagined = _SMOOTHING + (pooling * _pooled_confusion(panel, shares) if pooling else 0)
    for _ in range(_MOST_STEPS):
        if one_coin:
            # Were the classes' shares learned too, a member that always gives one class could explain everything.
            offsets = np.zeros(n_classes)
            right = np.bincount(panel.members, shares[panel.rows, panel.codes], n_members)
            table = log_odds(right, answered, n_classes, 1 / n_classes, 1)
        else:
            prior = is_answered @ shares + _SMOOTHING
            offsets = np.log(prior / prior.sum())
            counts = panel.confusions(shares) + imagined
            table = np.log(counts / counts.sum(axis=1, keepdims=True))
        before, shares = shares, _softmax(panel.evidence(table) + offsets)
        if np.abs(shares - before).mean() < _TOLERANCE:
            break
    return table, offsets


def _pooled_confusion(panel: Panel, shares: np.ndarray) -> np.ndarray:
    counts = panel.confusions(shares).sum(axis=0) + _SMOOTHING
    return counts / counts.sum(axis=0)


def _softmax(logits: np.ndarray) -> np.ndarray:
    """With the classes first, NumPy reduces over a few of them several times faster."""
    from scipy.special import softmax

    return np.ascontiguousarray(softmax(np.ascontiguousarray(logits.T), axis=0).T)
