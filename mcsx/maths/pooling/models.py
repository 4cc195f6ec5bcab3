"""Small models that predict the true label from members' answers, for trained combiners and information estimates."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcsx.predictions import Predictions


def vote_design(p: Predictions) -> Any:
    """Encode the members' votes as a sparse 0/1 matrix, to be the input of a softmax regression.

    The matrix has a row for each (class, data row) pair and a column for each member. An entry is 1 if the member votes
    for that class on that data row.
    """
    from scipy.sparse import csc_array

    codes = p.codes.T
    answered = codes >= 0
    cells = (codes.astype(np.int64) * p.n_rows + np.arange(p.n_rows))[answered]
    starts = np.concatenate([[0], np.cumsum(answered.sum(axis=1))])
    return csc_array((np.ones(len(cells)), cells, starts), shape=(p.n_classes * p.n_rows, p.n_members))


def design_probabilities(design: Any, weights: np.ndarray, n_classes: int) -> np.ndarray:
    """Return a softmax regression's class probabilities, from the logits `design @ weights`.

    The shape is (classes, rows), which is faster to compute than (rows, classes) when there are few classes.
    """
    return softmax_in_place((design @ weights).reshape(n_classes, -1))


def softmax_in_place(logits: np.ndarray) -> np.ndarray:
    """Overwrite logits of shape (classes, rows) with their softmax over the classes, and return them."""
    logits -= logits.max(axis=0)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=0)
    return logits


def fit_softmax(
    design: Any,
    truth: np.ndarray,
    ridge: float | np.ndarray,
    row_weights: np.ndarray | None = None,
    non_negative: bool = False,
    tolerance: float = 1e-8,
) -> np.ndarray:
    """Fit a softmax regression, and return the weights that minimise the log-loss plus ridge · weight² / 2.

    `design` has a row for each pair of a class and a data row, and a column for each weight.
    """
    n_rows = len(truth)
    n_classes = design.shape[0] // n_rows
    transposed = design.T
    true_cells = truth.astype(np.int64) * n_rows + np.arange(n_rows)
    counts = np.ones(n_rows) if row_weights is None else row_weights

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        residual = design_probabilities(design, weights, n_classes)
        flat = residual.reshape(-1)
        value = -(counts * np.log(flat[true_cells] + 1e-300)).sum() + (ridge * weights**2).sum() / 2
        flat[true_cells] -= 1
        residual *= counts
        return value / n_rows, (transposed @ flat + ridge * weights) / n_rows

    return minimise_loss(loss_and_gradient, design.shape[1], tolerance, non_negative)


def minimise_loss(
    loss_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    n_weights: int,
    tolerance: float,
    non_negative: bool = False,
) -> np.ndarray:
    """Return the weights that minimise a smooth loss, found by L-BFGS from a start at zero."""
    from scipy.optimize import minimize

    start = np.zeros(n_weights)
    bounds = [(0, None)] * len(start) if non_negative else None
    options = {"maxiter": 200, "ftol": tolerance}
    return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def fit_vote_weights(p: Predictions, ridge: float = 1.0, row_weights: np.ndarray | None = None) -> np.ndarray:
    """Fit a non-negative weight for each member, to minimise the log-loss of the softmax of the weighted vote counts.

    Parameters
    ----------
    p : Predictions
        The members' answers, with the true labels.
    ridge : float, default 1
        The strength of the L2 penalty on the members' weights.
    row_weights : ndarray of shape (rows,), optional
        The weight of each row. By default, every row has weight one.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> int(toolkit.fit_vote_weights(p).argmax())
    0
    """
    return fit_softmax(vote_design(p), p.known_truth(), ridge, row_weights, non_negative=True)


def logistic_regression(C: float, max_iter: int) -> Any:
    """Return an unfitted scikit-learn `LogisticRegression` with the given penalty.

    This works both with versions of scikit-learn that call the penalty `C`, and with 1.10 and later, which use `alpha`.

    Parameters
    ----------
    C : float
        The inverse of the strength of the L2 penalty.
    max_iter : int
        The maximum number of solver iterations.

    Examples
    --------
    >>> toolkit.logistic_regression(1.0, 100).fit([[0], [1]], [0, 1]).predict([[1]]).tolist()
    [1]
    """
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(max_iter=max_iter)
    if hasattr(model, "alpha"):
        return model.set_params(alpha=1 / C)
    return model.set_params(C=C)


def confusion_counts(p: Predictions, row_weights: np.ndarray | None = None) -> np.ndarray:
    """Count how often each member gave each answer for each true class.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    row_weights : ndarray of shape (rows,), optional
        The weight of each row. By default, every row has weight one.

    Returns
    -------
    ndarray of shape (members, classes + 1, classes)
        The counts, indexed by member, answer and true class. Abstentions are counted as the last answer, so their
        code, -1, works as an index.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.confusion_counts(p)[1].tolist()
    [[2.0, 1.0], [0.0, 1.0], [0.0, 0.0]]
    """
    n_classes = p.n_classes
    truth = p.known_truth()
    cells = ((codes.astype(np.int64) % (n_classes + 1)) * n_classes + truth for codes in p.codes.T)
    counts = [np.bincount(cell, row_weights, (n_classes + 1) * n_classes) for cell in cells]
    return np.array(counts, dtype=float).reshape(p.n_members, n_classes + 1, n_classes)


def summed_over_members(table: np.ndarray, p: Predictions) -> np.ndarray:
    """Look up each member's answer in a table of class scores, and sum the scores over the members.

    Parameters
    ----------
    table : ndarray of shape (members, classes + 1, classes)
        The scores, indexed by member, answer and class. The last answer is an abstention, as in `confusion_counts`.
    p : Predictions
        The members' answers.

    Returns
    -------
    ndarray of shape (rows, classes)
        Each row's total score for each class.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.summed_over_members(toolkit.confusion_counts(p), p)[0].tolist()
    [5.0, 3.0]
    """
    total = np.zeros((p.n_rows, p.n_classes))
    for member, codes in enumerate(p.codes.T):
        total += table[member, codes]
    return total


def _as_keys(codes: np.ndarray) -> np.ndarray:
    """Pack each row of answers into one value, so that NumPy can sort and search whole rows."""
    rows = np.ascontiguousarray(codes, dtype=np.int16)
    return rows.view(f"V{rows[0].nbytes}").ravel()


def pattern_counts(p: Predictions, row_weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Find the distinct patterns of answers, and count the true classes of the rows that have each pattern.

    A pattern is the list of all the members' answers on one row.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    row_weights : ndarray of shape (rows,), optional
        The weight of each row. By default, every row has weight one.

    Returns
    -------
    patterns : ndarray of shape (patterns, members)
        The class codes of each pattern, sorted in the order that `look_up_patterns` needs.
    counts : ndarray of shape (patterns, classes)
        How often each class is the true label, for each pattern.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> [part.shape for part in toolkit.pattern_counts(p)]
    [(4, 3), (4, 2)]
    """
    _, first, pattern = np.unique(_as_keys(p.codes), return_index=True, return_inverse=True)
    counts = np.bincount(pattern * p.n_classes + p.known_truth(), row_weights, len(first) * p.n_classes)
    return p.codes[first], counts.reshape(len(first), p.n_classes).astype(float)


def look_up_patterns(patterns: np.ndarray, counts: np.ndarray, p: Predictions) -> np.ndarray:
    """Return the stored class counts for each row's pattern of answers, or zeros if the pattern was never seen.

    Parameters
    ----------
    patterns, counts : ndarray
        The two arrays that `pattern_counts` returned.
    p : Predictions
        The members' answers.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.look_up_patterns(*toolkit.pattern_counts(p), p)[1].tolist()
    [0.0, 1.0]
    """
    stored, queries = _as_keys(patterns), _as_keys(p.codes)
    indices = np.searchsorted(stored, queries).clip(max=len(stored) - 1)
    is_found = stored[indices] == queries
    return counts[indices] * is_found[:, None]
