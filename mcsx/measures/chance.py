"""By how many standard errors some answers know the truth better than the same answers shuffled would."""

import numpy as np


def agreement_z(codes: np.ndarray, truth: np.ndarray) -> float:
    """Cohen's kappa against its spread under chance. Rows whose truth is -1 do not count."""
    codes, truth = codes[truth >= 0].astype(int), truth[truth >= 0].astype(int)
    if not len(truth):
        return 0.0
    size = max(codes.max(), truth.max()) + 2
    said, actual = (np.bincount(values + 1, minlength=size) / len(truth) for values in (codes, truth))
    chance = said @ actual
    variance = (chance + chance**2 - (said * actual) @ (said + actual)) / len(truth)
    return float((np.mean(codes == truth) - chance) / np.sqrt(variance)) if variance > 1e-15 else 0.0


def ranking_z(scores: np.ndarray, truth: np.ndarray) -> float:
    """Of the rank correlation between scores and being of the second class."""
    from scipy.stats import rankdata

    known = (truth >= 0) & ~np.isnan(scores)
    scores, second = scores[known], truth[known] == 1
    if not known.any() or not np.ptp(scores) or second.all() or not second.any():
        return 0.0
    return float(np.corrcoef(rankdata(scores), second)[0, 1] * np.sqrt(len(scores) - 1))
