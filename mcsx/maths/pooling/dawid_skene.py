"""Estimate each member's error rates without true labels, by expectation-maximisation (Dawid and Skene 1979)."""

import numpy as np

from mcsx.maths.pooling.sparse_votes import VotedCells
from mcsx.predictions.panel import Panel

# The pseudo-count in each cell of a confusion matrix. It is just large enough that no answer can rule out a class.
_SMOOTHING = 0.01
# Expectation-maximisation stops after this many steps, or once the probabilities change by less than this on average.
_MAX_STEPS, _TOLERANCE = 100, 1e-6


def log_odds_weights(
    n_correct: np.ndarray, n_answered: np.ndarray, n_classes: int, prior_accuracy: float, pseudo_counts: float
) -> np.ndarray:
    """Return the optimal vote weights for independent members, with each accuracy shrunk towards `prior_accuracy`."""
    accuracy = (n_correct + pseudo_counts * prior_accuracy) / (n_answered + pseudo_counts)
    return np.log(accuracy / (1 - accuracy) * (n_classes - 1))


def fit_dawid_skene(panel: Panel, one_coin: bool = False, pooling: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Fit the Dawid-Skene model by expectation-maximisation, starting from the majority vote.

    The model assumes that the members make their errors independently, given the true class.

    Parameters
    ----------
    panel : Panel
        The members' answers. Any true labels are ignored.
    one_coin : bool, default False
        Fit one accuracy per member instead of a confusion matrix, and assume that the classes are equally likely.
    pooling : float, default 0
        The number of pseudo-counts to add for each true class in a member's confusion matrix. They pull that matrix
        towards the confusion matrix of all the members together, which takes the majority vote as the true label. Use
        this when each member answers only a few rows.

    Returns
    -------
    table, offsets : ndarray
        `table` holds what each member's answer adds to each class's logit, and `offsets` holds each class's intercept.
        A row's class probabilities are the softmax of `panel.evidence(table) + offsets`.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels([[0, 0, 1], [1, 1, 0], [1, 1, 1], [0, 0, 0]], None, classes=[0, 1])
    >>> weights, _ = toolkit.fit_dawid_skene(toolkit.Panel.of(p), one_coin=True)
    >>> int(weights.argmin())
    2
    """
    if one_coin:
        return fit_one_coin(VotedCells(panel))
    votes = panel.votes()
    is_answered = votes.any(axis=1)
    posterior = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
    pseudo_counts = _pseudo_counts(panel.confusions(posterior).sum(axis=0), pooling)
    for _ in range(_MAX_STEPS):
        offsets = _log_prior(is_answered @ posterior)
        counts = panel.confusions(posterior) + pseudo_counts
        table = np.log(counts / counts.sum(axis=1, keepdims=True))
        previous = posterior
        posterior = _fast_softmax(panel.evidence(table) + offsets)
        if np.abs(posterior - previous).mean() < _TOLERANCE:
            break
    return table, offsets


def fit_one_coin(cells: VotedCells) -> tuple[np.ndarray, np.ndarray]:
    """Fit one accuracy per member, and return the members' vote weights and the class offsets."""
    members = cells.panel.members
    n_rows, n_members, n_classes = cells.panel.shape
    n_answered = np.bincount(members, minlength=n_members)
    n_unvoted = n_classes - cells.per_row
    # The class prior stays uniform. If it were learned, the model could decide that every row has the same class, and
    # that a member who always gives that class is perfect.
    offsets = np.zeros(n_classes)
    # With a uniform prior, all the classes that get no votes on a row have the same probability, `unvoted`.
    voted, unvoted = cells.vote_fractions(), np.zeros(n_rows)
    for _ in range(_MAX_STEPS):
        n_correct = np.bincount(members, voted[cells.of_answer], n_members)
        weights = log_odds_weights(n_correct, n_answered, n_classes, 1 / n_classes, pseudo_counts=1)
        posterior = cells.softmax(cells.votes(weights), offsets)
        change = np.abs(posterior.voted - voted).sum() + np.abs(posterior.row_factors - unvoted) @ n_unvoted
        voted, unvoted = posterior.voted, posterior.row_factors
        if change / (n_rows * n_classes) < _TOLERANCE:
            break
    return weights, offsets


def fit_on_voted_classes(cells: VotedCells, pooling: float) -> tuple[np.ndarray, np.ndarray]:
    """Approximate `fit_dawid_skene` by assuming, during the fit, that some member gave each row's true class.

    A step then takes no longer with more classes. The result is close to the exact one, because the exact fit also
    starts with no probability on the other classes, and rarely moves much there. The fitted model scores every class.
    """
    panel = cells.panel
    n_rows, n_members, n_classes = panel.shape
    # Each pair is an answer and a candidate for its row's true class. It counts towards one entry of `table`.
    answers, candidates = cells.pairs()
    members, given, true = panel.members[answers], panel.codes[answers], cells.codes[candidates]
    shape = (n_members, n_classes, n_classes)
    entries, entry_of_pair = np.unique(np.ravel_multi_index((members, given, true), shape), return_inverse=True)
    entry_members, entry_given, entry_true = np.unravel_index(entries, shape)
    entry_columns = entry_members * n_classes + entry_true

    posterior = cells.vote_fractions()
    pooled_counts = np.bincount(given * n_classes + true, posterior[candidates], n_classes**2)
    pseudo_counts = _pseudo_counts(pooled_counts.reshape(n_classes, n_classes), pooling)
    entry_pseudo_counts = pseudo_counts[entry_given, entry_true]
    pseudo_totals = np.tile(pseudo_counts.sum(axis=0), n_members)
    for _ in range(_MAX_STEPS):
        offsets = _log_prior(cells.class_sums(posterior))
        counts = np.bincount(entry_of_pair, posterior[candidates])
        totals = np.bincount(entry_columns, counts, n_members * n_classes) + pseudo_totals
        log_likelihoods = np.log((counts + entry_pseudo_counts) / totals[entry_columns])
        logits = np.bincount(candidates, log_likelihoods[entry_of_pair]) + offsets[cells.codes]
        previous = posterior
        posterior = np.exp(logits - cells.row_maxima(logits)[cells.rows])
        posterior /= cells.row_sums(posterior)[cells.rows]
        if np.abs(posterior - previous).sum() / (n_rows * n_classes) < _TOLERANCE:
            break
    table = np.log(pseudo_counts) - np.log(totals).reshape(n_members, 1, n_classes)
    table[entry_members, entry_given, entry_true] = log_likelihoods
    return table, offsets


def _log_prior(class_counts: np.ndarray) -> np.ndarray:
    smoothed = class_counts + _SMOOTHING
    return np.log(smoothed / smoothed.sum())


def _pseudo_counts(pooled_counts: np.ndarray, pooling: float) -> np.ndarray:
    """Return the pseudo-counts for a member's confusion matrix, from all the members' answers × classes counts."""
    smoothed = pooled_counts + _SMOOTHING
    return _SMOOTHING + pooling * (smoothed / smoothed.sum(axis=0))


def _fast_softmax(logits: np.ndarray) -> np.ndarray:
    """Return each row's softmax. It is computed on the transpose, which is several times faster for few classes."""
    from scipy.special import softmax

    return np.ascontiguousarray(softmax(np.ascontiguousarray(logits.T), axis=0).T)
