"""Predict each row's true rating from the judges' ratings, and measure each judge's bias and rank correlation."""

from typing import Any

import numpy as np

from mcsx.errors import warn
from mcsx.maths.pooling.consensus import MIN_LABELLED_ROWS
from mcsx.maths.stats.prediction_powered import MIN_SAMPLED_GROUPS, indices_by_code
from mcsx.predictions.panel import Panel
from mcsx.predictions.ratings import Ratings

# The penalties that the ridge regression tries, for ratings with a variance of 1.
_PENALTIES = np.geomspace(10, 1e4, 7)
# Only this many judges, those with the most ratings, get a weight of their own.
_MAX_WEIGHTED_JUDGES = 300
# A real judge seldom matches this many true ratings without a miss.
_MIN_SUSPICIOUS_MATCHES = 50


def _means(keys: np.ndarray, values: np.ndarray, n_keys: int) -> np.ndarray:
    return np.bincount(keys, values, n_keys) / np.maximum(np.bincount(keys, minlength=n_keys), 1)


def _features(panel: Panel, ratings: Ratings) -> Any:
    """Return a sparse matrix whose columns are a constant, the judges' mean, and each judge's deviation from it."""
    from scipy.sparse import csr_array, hstack

    n_rows, n_members, _ = panel.shape
    centred = ratings.answers - _means(panel.members, ratings.answers, n_members)[panel.members]
    centred /= centred.std() or 1
    row_means = _means(panel.rows, centred, n_rows)
    deviations = csr_array((centred - row_means[panel.rows], (panel.rows, panel.members)), (n_rows, n_members))
    busiest = np.argsort(-np.bincount(panel.members), kind="stable")[:_MAX_WEIGHTED_JUDGES]
    return hstack([csr_array(np.column_stack([np.ones(n_rows), row_means])), deviations[:, busiest]], "csr")


def predict_ratings(panel: Panel, ratings: Ratings) -> np.ndarray:
    """Predict each row's true rating by a ridge regression. A labelled row gets its leave-one-out prediction.

    The penalty shrinks the judges' weights towards one another, so with few labels the prediction follows their mean.
    """
    labelled = np.flatnonzero(panel.truth >= 0)
    if len(labelled) < MIN_LABELLED_ROWS:
        return np.zeros(len(panel.truth))
    features = _features(panel, ratings)
    training, truth = features[labelled].toarray(), ratings.truth[labelled]
    fits = []
    for penalty in _PENALTIES:
        # The constant and the judges' mean are penalised only enough to keep the solution unique.
        ridge = np.diag(np.where(np.arange(training.shape[1]) < 2, 1e-3, penalty))
        solver = np.linalg.solve(training.T @ training + ridge, training.T)
        coefficients, leverages = solver @ truth, np.sum(training * solver.T, axis=1)
        fits.append((coefficients, (truth - training @ coefficients) / (1 - leverages)))
    coefficients, left_out_errors = min(fits, key=lambda fit: fit[1] @ fit[1])
    predicted = features @ coefficients
    predicted[labelled] = truth - left_out_errors
    return predicted


def warn_of_copied_truth(panel: Panel) -> None:
    """Warn of a member that always has the true rating, as a column of the same ratings before rounding does."""
    truth = panel.truth[panel.rows]
    n_labelled = np.bincount(panel.members, truth >= 0)
    n_matches = np.bincount(panel.members, truth == panel.codes)
    for member in np.flatnonzero((n_matches == n_labelled) & (n_labelled >= _MIN_SUSPICIOUS_MATCHES)):
        warn(
            f"After rounding, '{panel.names[member]}' equals the true rating on every labelled row. If it holds the "
            "true ratings and is not a judge, name it with --target (in Python, target=)."
        )


def _compare(given: np.ndarray, reference: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """Return the mean of `given` minus `reference` with its 95% interval, and Spearman's correlation of the two."""
    from scipy.stats import spearmanr, t

    n_groups = len(np.unique(groups))
    if n_groups < MIN_SAMPLED_GROUPS:
        return dict.fromkeys(("bias", "low", "high", "rank_correlation"), np.nan)
    errors = given - reference
    bias = float(errors.mean())
    standard_error = np.linalg.norm(np.bincount(groups, errors - bias)) / len(errors)
    margin = float(t.ppf(0.975, n_groups - 1) * standard_error * np.sqrt(n_groups / (n_groups - 1)))
    correlation = spearmanr(given, reference).statistic if np.ptp(given) and np.ptp(reference) else np.nan
    return {"bias": bias, "low": bias - margin, "high": bias + margin, "rank_correlation": float(correlation)}


def judge_records(panel: Panel, ratings: Ratings, sampled: np.ndarray, groups: np.ndarray) -> list[dict[str, Any]]:
    """Return the rows of judges.csv.

    A judge is compared with the true ratings of the `sampled` rows. If those are too few, it is compared with the mean
    of the other judges on the same rows.
    """
    if sampled.sum() >= min(MIN_LABELLED_ROWS, len(sampled)):
        against, reference, is_compared = "truth", ratings.truth[panel.rows], sampled[panel.rows]
    else:
        n_others = np.bincount(panel.rows)[panel.rows] - 1
        others_total = np.bincount(panel.rows, ratings.answers)[panel.rows] - ratings.answers
        # Rounding keeps equal means tied in the ranking.
        against, reference, is_compared = "others", (others_total / np.maximum(n_others, 1)).round(9), n_others > 0
    records = []
    for name, answers in zip(panel.names, indices_by_code(panel.members, len(panel.names)), strict=True):
        if len(answers):
            compared = answers[is_compared[answers]]
            scores = _compare(ratings.answers[compared], reference[compared], groups[panel.rows[compared]])
            mean = float(ratings.answers[answers].mean())
            records.append({"member": name, "mean": mean, "against": against, "rows": len(compared), **scores})
    return records
