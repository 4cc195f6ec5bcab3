"""Small models of the truth given the members' answers, shared by trained combiners and the information estimate."""

from typing import Any

import numpy as np

from mcsx.predictions import Predictions


def vote_design(p: Predictions) -> Any:
    """Sparse (classes · rows) × members: one where the member votes for that class on that row."""
    from scipy.sparse import csc_array

    codes = p.codes.T
    answered = codes >= 0
    cells = (codes.astype(np.int64) * p.n_rows + np.arange(p.n_rows))[answered]
    starts = np.concatenate([[0], np.cumsum(answered.sum(axis=1))])
    return csc_array((np.ones(len(cells)), cells, starts), shape=(p.n_classes * p.n_rows, p.n_members))


def design_probabilities(design: Any, weights: np.ndarray, n_classes: int) -> np.ndarray:
    """Classes × rows, a layout in which NumPy reduces over few classes much faster."""
    logits = (design @ weights).reshape(n_classes, -1)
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
    """The weights of the design's columns that minimise log-loss plus ridge · weight² / 2."""
    from scipy.optimize import minimize

    rows = len(truth)
    n_classes, transposed = design.shape[0] // rows, design.T
    true_cells = truth.astype(np.int64) * rows + np.arange(rows)
    counts = np.ones(rows) if row_weights is None else row_weights

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        residual = design_probabilities(design, weights, n_classes)
        flat = residual.reshape(-1)
        value = -(counts * np.log(flat[true_cells] + 1e-300)).sum() + (ridge * weights**2).sum() / 2
        flat[true_cells] -= 1
        residual *= counts
        return value / rows, (transposed @ flat + ridge * weights) / rows

    start = np.zeros(design.shape[1])
    bounds = [(0, None)] * len(start) if non_negative else None
    options = {"maxiter": 200, "ftol": tolerance}
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def fit_vote_weights(p: Predictions, ridge: float = 1.0, row_weights: np.ndarray | None = None) -> np.ndarray:
    """The members' weights, none negative, under which the softmax of their votes has the least log-loss.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    ridge : float, default 1
        The penalty on squared weights.
    row_weights : ndarray of shape (rows,), optional
        How much each row counts; by default one.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> int(toolkit.fit_vote_weights(p).argmax())
    0
    """
    return fit_softmax(vote_design(p), p.known_truth(), ridge, row_weights, non_negative=True)


def logistic_regression(C: float, max_iter: int) -> Any:
    """An unfitted `LogisticRegression`, whether this scikit-learn calls its penalty C or, from 1.10, alpha.

    Parameters
    ----------
    C : float
        The inverse of the ridge penalty.
    max_iter : int
        The most iterations.

    Examples
    --------
    >>> toolkit.logistic_regression(1.0, 100).fit([[0], [1]], [0, 1]).predict([[1]]).tolist()
    [1]
    """
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(max_iter=max_iter)
    return model.set_params(**({"alpha": 1 / C} if hasattr(model, "alpha") else {"C": C}))


def confusion_counts(p: Predictions, row_weights: np.ndarray | None = None) -> np.ndarray:
    """How often each member gave each answer for each true class.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    row_weights : ndarray of shape (rows,), optional
        How much each row counts; by default one.

    Returns
    -------
    ndarray of shape (members, classes + 1, classes)
        By member, answer and true class. The last answer is the abstention, so that code -1 finds it.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.confusion_counts(p)[1].tolist()
    [[2.0, 1.0], [0.0, 1.0], [0.0, 0.0]]
    """
    size = p.n_classes
    truth = p.known_truth()
    cells = ((codes.astype(np.int64) % (size + 1)) * size + truth for codes in p.codes.T)
    counts = [np.bincount(cell, row_weights, (size + 1) * size) for cell in cells]
    return np.array(counts, dtype=float).reshape(p.n_members, size + 1, size)


def summed_over_members(table: np.ndarray, p: Predictions) -> np.ndarray:
    """For each row, the sum of the entries that the members' answers point to.

    Parameters
    ----------
    table : ndarray of shape (members, classes + 1, classes)
        Laid out like `confusion_counts`.
    p : Predictions
        The members' answers.

    Returns
    -------
    ndarray of shape (rows, classes)
        The sums.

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
    rows = np.ascontiguousarray(codes, dtype=np.int16)
    return rows.view(f"V{rows[0].nbytes}").ravel()


def pattern_counts(p: Predictions, row_weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct patterns of answers, and how often each class is true with them.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    row_weights : ndarray of shape (rows,), optional
        How much each row counts; by default one.

    Returns
    -------
    (ndarray, ndarray)
        Patterns × members codes, in the order that `look_up_patterns` needs, and patterns × classes counts.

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
    """Each row's pattern's counts; zeros for a pattern never seen.

    Parameters
    ----------
    patterns, counts : ndarray
        What `pattern_counts` returned.
    p : Predictions
        The members' answers.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.look_up_patterns(*toolkit.pattern_counts(p), p)[1].tolist()
    [0.0, 1.0]
    """
    known, asked = _as_keys(patterns), _as_keys(p.codes)
    places = np.searchsorted(known, asked).clip(max=len(known) - 1)
    return counts[places] * (known[places] == asked)[:, None]
