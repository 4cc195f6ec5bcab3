"""Use a random sample of labelled rows to measure the accuracy, check the guarantee and assess new models."""

from dataclasses import replace
from typing import Any

import numpy as np

from mcsx.components import Combiner
from mcsx.components.registry import build
from mcsx.errors import warn
from mcsx.jobs.label_lists import TARGET_SAMPLE_SIZE, with_context
from mcsx.jobs.monitor.batch import Batch
from mcsx.jobs.monitor.changes import THE_RULE, Check
from mcsx.maths.stats.folds import folds_of
from mcsx.maths.stats.prediction_powered import estimate_accuracy, looks_random
from mcsx.maths.stats.rates import Rates
from mcsx.maths.stats.significance import exact_interval
from mcsx.predictions import Predictions
from mcsx.predictions.panel import Panel, row_ids
from mcsx.readers.panels import labelled_rows
from mcsx.recommendation.baseline import Baseline, Observations
from mcsx.recommendation.guarantee import Guarantee, decision_confidences

ACCURACY, GUARANTEE = "is correct", "makes an error that the guarantee limits"
# A new model is assessed only with at least this many labelled rows.
MIN_ROWS_FOR_NEW_MODEL = 50
# With fewer errors than this, a sample cannot show how strongly the errors within a group depend on one another.
_MIN_ERRORS = 5
_MAX_LISTED_ROWS = 1000


def random_sample(batch: Batch, seen: Observations, probabilities: np.ndarray) -> np.ndarray:
    """Return a mask of the labelled rows that count as a random sample of the batch."""
    from scipy.stats import hypergeom

    is_labelled = batch.panel.truth >= 0
    is_drawn, is_chosen = labelled_rows(batch.panel, batch.lists)
    sampled = is_labelled & (~is_chosen | is_labelled.all())
    if sampled.all() or np.array_equal(sampled, is_drawn):
        return sampled
    # In production, the rows that have labels are often just those that were deferred to a person.
    p_deferred = hypergeom.sf(np.sum(sampled & seen.deferred) - 1, seen.n_rows, seen.deferred.sum(), sampled.sum())
    if p_deferred > 0.001 and looks_random(batch.panel, sampled, probabilities):
        return sampled
    warn(
        "The rows that came with true labels do not look like a random sample: they differ from the other rows in "
        "their labels, in how much the members agree or in being deferred. So they are not used. To measure the "
        "accuracy, label the rows in to_label.csv."
    )
    return is_drawn


def _effective_counts(marks: np.ndarray, groups: np.ndarray) -> tuple[int, int]:
    """Return the numbers of marked rows and of all rows in an independent sample that would be as informative."""
    sizes = np.unique(groups, return_counts=True)[1]
    if not len(sizes) or sizes.max() == 1:
        return int(marks.sum()), len(marks)
    design_effect = (sizes**2).sum() / sizes.sum()
    if min(marks.sum(), (~marks).sum()) >= _MIN_ERRORS and len(sizes) >= 30:
        design_effect = Rates.count(marks, np.ones(len(marks)), groups, np.zeros_like(groups), 1).design_effects[0]
    return round(marks.sum() / design_effect), round(len(marks) / design_effect)


def measure_accuracy(
    seen: Observations, truth: np.ndarray, sampled: np.ndarray, probabilities: np.ndarray
) -> dict[str, float]:
    """Return the rule's accuracy on all the rows, deferred or not, with a 95% interval."""
    correct = seen.decisions == truth
    n_correct, n_rows = _effective_counts(correct[sampled], seen.groups[sampled])
    if n_rows < sampled.sum():
        low, high = exact_interval(n_correct, n_rows)
        return {"estimate": float(correct[sampled].mean()), "low": low, "high": high}
    confidences = decision_confidences(probabilities, seen.decisions).clip(0)
    return estimate_accuracy(confidences, correct.astype(float), sampled)._asdict()


def check_accuracy(baseline: Baseline, seen: Observations, truth: np.ndarray, sampled: np.ndarray) -> list[Check]:
    """Test whether the accuracy is below the baseline's, which is itself an estimate, by Fisher's exact test."""
    from scipy.stats import hypergeom

    if baseline.accuracy is None or not sampled.any():
        return []
    correct = (seen.decisions == truth)[sampled]
    n_correct, n_rows = _effective_counts(correct, seen.groups[sampled])
    all_correct = n_correct + round(baseline.accuracy * baseline.n_scored)
    p_value = float(hypergeom.cdf(n_correct, n_rows + baseline.n_scored, all_correct, n_rows))
    return [Check(THE_RULE, ACCURACY, baseline.accuracy, float(correct.mean()), p_value)]


def _error_limit(guarantee: Guarantee) -> float:
    """Return the highest share of the covered rows that may be wrong. A limit on recall is one on missed positives."""
    return guarantee.limit if guarantee.positive is None else 1 - guarantee.limit


def _covered_rows(guarantee: Guarantee, seen: Observations, classes: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that the guarantee is about, given each row's class."""
    return ~seen.deferred & (guarantee.positive is None or classes == guarantee.positive)


def check_guarantee(
    guarantee: Guarantee, seen: Observations, truth: np.ndarray, sampled: np.ndarray, level: float
) -> tuple[dict[str, Any], list[Check]]:
    """Measure the error or recall that the guarantee limits. It counts as broken if the p-value is below `level`."""
    from scipy.stats import binom

    covered = sampled & _covered_rows(guarantee, seen, truth)
    if not covered.any():
        return {"status": "unknown", "rows": 0}, []
    wrong, limit = (seen.decisions != truth)[covered], _error_limit(guarantee)
    n_wrong, n_rows = _effective_counts(wrong, seen.groups[covered])
    error, (low, high) = float(wrong.mean()), exact_interval(n_wrong, n_rows)
    check = Check(THE_RULE, GUARANTEE, limit, error, float(binom.sf(n_wrong - 1, n_rows, limit)))
    if check.p_value < level:
        status = "broken"
    else:
        status = "doubtful" if low > limit else "holds" if high <= limit else "unknown"
    estimate, low, high = (error, low, high) if guarantee.positive is None else (1 - error, 1 - high, 1 - low)
    return {"status": status, "rows": len(wrong), "estimate": estimate, "low": low, "high": high}, [check]


def rows_to_label(
    batch: Batch, seen: Observations, sampled: np.ndarray, unsettled_guarantee: Guarantee | None, seed: int
) -> list[dict[str, Any]]:
    """Draw enough random rows to measure the accuracy, and more if it is not yet clear whether the guarantee holds."""
    size = TARGET_SAMPLE_SIZE
    if unsettled_guarantee and (share := _covered_rows(unsettled_guarantee, seen, seen.decisions).mean()):
        # About five errors are expected in this many rows if the rule is just at its limit.
        size = max(size, int(5 / max(_error_limit(unsettled_guarantee) * share, 1e-6)), 2 * int(sampled.sum()))
    # Rows with labels that were not drawn at random are candidates too, or the sample would miss their kind.
    candidates = np.random.default_rng(seed).permutation(np.flatnonzero(~sampled))
    ids = row_ids(batch.panel)[candidates[: np.clip(size - sampled.sum(), 0, _MAX_LISTED_ROWS)]]
    return with_context([{"id": key, "kind": "random"} for key in ids.tolist()], batch.panel, batch.texts)


def assess_new_models(
    batch: Batch, seen: Observations, sampled: np.ndarray, probabilities: np.ndarray, seed: int
) -> list[dict[str, Any]]:
    """Cross-validate a pool of the rule and each new model on the labelled rows, and compare it with the rule."""
    truth, groups = batch.panel.truth[sampled], seen.groups[sampled]
    has_too_few_labels = len(truth) < MIN_ROWS_FOR_NEW_MODEL or len(np.unique(groups)) < 10
    if has_too_few_labels or not batch.new_models:
        return [{"model": name, "verdict": "unknown"} for name in batch.new_models]
    deployed = seen.decisions[sampled] == truth

    def correct_when_pooled(*models: Predictions) -> np.ndarray:
        answers = _beside_the_rule(batch.panel, probabilities, sampled, [model.take_rows(sampled) for model in models])
        return _correct_when_held_out(answers, groups, seed)

    # Refitting to new rows may help by itself, and that gain must not be credited to a new model.
    refitted = correct_when_pooled()
    records = []
    for name, model in batch.new_models.items():
        pooled = correct_when_pooled(model)
        gain, gain_over_refit = (_gain(pooled, other, groups, len(batch.new_models)) for other in (deployed, refitted))
        verdict = "shown" if min(gain["low"], gain_over_refit["low"]) > 0 else "not shown"
        records.append({"model": name, "verdict": verdict, **gain})
    return records


def _soft_answers(model: Predictions) -> np.ndarray:
    """Return one model's probabilities, or its smoothed labels. The pool learns how far to trust them."""
    if model.probabilities is not None:
        return model.probabilities[:, 0]
    smoothed = 1 + 9 * (model.codes == np.arange(model.n_classes))
    return smoothed / smoothed.sum(axis=1, keepdims=True)


def _beside_the_rule(
    panel: Panel, probabilities: np.ndarray, rows: np.ndarray, models: list[Predictions]
) -> Predictions:
    """Join the rule's probabilities, or its members' open answers, with the new models' answers on the same `rows`."""
    if panel.open:
        members = panel.take_rows(np.flatnonzero(rows)).to_predictions()
        answers = np.hstack([p.labels for p in (members, *models)])
        return Predictions.from_answers(answers, members.y, normalise="none")
    soft = np.stack([probabilities[rows], *map(_soft_answers, models)], axis=1)
    return Predictions.from_probabilities(soft, panel.truth[rows], np.arange(soft.shape[2]))


def _correct_when_held_out(p: Predictions, groups: np.ndarray, seed: int) -> np.ndarray:
    """Return whether a pool of the members is correct on each row, when that row is held out."""
    p = replace(p, groups=groups if len(np.unique(groups)) < len(groups) else None)
    decisions = np.full(p.n_rows, -1)
    for training, held_out in folds_of(p, 5, seed):
        decisions[held_out] = build(Combiner, "log_pool").fitted(p.take_rows(training)).decide(p.take_rows(held_out))
    return decisions == p.truth


def _gain(correct: np.ndarray, other: np.ndarray, groups: np.ndarray, n_models: int) -> dict[str, float]:
    """Return the gain in accuracy, with an interval such that those of all the models hold with 95% confidence."""
    from scipy.special import stdtrit

    differences = correct.astype(float) - other
    group_sums = np.bincount(groups, differences - differences.mean())
    # Two pseudo-counts keep the interval from collapsing when the two rules seldom differ.
    error = np.sqrt((group_sums**2).sum() + 2) / len(differences)
    margin = float(stdtrit(len(np.unique(groups)) - 1, 1 - 0.025 / n_models) * error)
    gain = float(differences.mean())
    return {"gain": gain, "low": gain - margin, "high": gain + margin}
