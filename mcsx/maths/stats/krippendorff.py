"""Compute Krippendorff's alpha, which measures how well members agree when each may answer only some of the rows.

Alpha is 1 minus the ratio of two mean disagreements: between answers on the same row, and between any two answers. It
is 1 for perfect agreement and 0 for chance. It is NaN if no row has two answers, or if those answers are all the same.
"""

import numpy as np

from mcsx.maths.pooling.sparse_votes import VotedCells


def _alpha(row_disagreements: np.ndarray, n_answers: np.ndarray, total_disagreement: float) -> float:
    """Return alpha from the disagreement summed over each row's pairs of answers, and over all pairs of answers."""
    if total_disagreement <= 0:
        return np.nan
    observed = np.sum(row_disagreements / np.maximum(n_answers - 1, 1))
    return float(1 - observed * (n_answers[n_answers > 1].sum() - 1) / total_disagreement)


def nominal_alpha(cells: VotedCells) -> float:
    """Return alpha for unordered classes, for which any two different answers disagree equally."""
    n_answers = cells.row_sums(cells.counts)
    class_counts = np.bincount(cells.codes, cells.counts * (n_answers[cells.rows] > 1))
    total_disagreement = class_counts.sum() ** 2 - class_counts @ class_counts
    return _alpha(n_answers**2 - cells.row_sums(cells.counts**2), n_answers, total_disagreement)


def ordinal_alpha(rows: np.ndarray, ratings: np.ndarray) -> float:
    """Return alpha for ordered ratings, given each answer's row and rating.

    Krippendorff's ordinal distance between two ratings equals the squared difference of their mid-ranks.
    """
    from scipy.stats import rankdata

    is_paired = np.bincount(rows)[rows] > 1
    rows, ranks = rows[is_paired], rankdata(ratings[is_paired]) - (is_paired.sum() + 1) / 2
    n_answers = np.bincount(rows)
    row_disagreements = n_answers * np.bincount(rows, ranks**2) - np.bincount(rows, ranks) ** 2
    return _alpha(row_disagreements, n_answers, len(ranks) * (ranks @ ranks))
