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
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 200, "ftol": 1e-8}).x


def logistic_regression(C: float, max_iter: int) -> Any:
    """scikit-learn 1.10 replaces C by alpha = 1 / C."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(max_iter=max_iter)
    return model.set_params(**({"alpha": 1 / C} if hasattr(model, "alpha") else {"C": C}))


def confusion_counts(p: Predictions, row_weights: np.ndarray | None = None) -> np.ndarray:
    """[member, answer, true class]; the last answer is the abstention, so that code -1 finds it."""
    size = p.n_classes
    cells = ((codes.astype(np.int64) % (size + 1)) * size + p.truth for codes in p.codes.T)
    counts = [np.bincount(cell, row_weights, (size + 1) * size) for cell in cells]
    return np.array(counts, dtype=float).reshape(p.n_members, size + 1, size)


def summed_over_members(table: np.ndarray, p: Predictions) -> np.ndarray:
    """Rows × classes: the sum of table[member, that member's answer]."""
    total = np.zeros((p.n_rows, p.n_classes))
    for member, codes in enumerate(p.codes.T):
        total += table[member, codes]
    return total


def _as_keys(codes: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(codes, dtype=np.int16)
    return rows.view(f"V{rows[0].nbytes}").ravel()


def pattern_counts(p: Predictions, row_weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct patterns of answers, in the order that `look_up` needs, and their rows by true class."""
    _, first, pattern = np.unique(_as_keys(p.codes), return_index=True, return_inverse=True)
    counts = np.bincount(pattern * p.n_classes + p.truth, row_weights, len(first) * p.n_classes)
    return p.codes[first], counts.reshape(len(first), p.n_classes).astype(float)


def look_up(patterns: np.ndarray, counts: np.ndarray, p: Predictions) -> np.ndarray:
    """Each row's pattern's counts; zeros for a pattern never seen."""
    known, asked = _as_keys(patterns), _as_keys(p.codes)
    places = np.searchsorted(known, asked).clip(max=len(known) - 1)
    return counts[places] * (known[places] == asked)[:, None]
