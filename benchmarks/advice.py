"""`python -m benchmarks.advice [NAME ...]` prints the tables of docs/auditing.md: how good the audit's advice is."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats
from sklearn import metrics

import mcsx
from benchmarks.harness import print_tables, real_data

OBJECTIVES = ("accuracy", "log_loss", "roc_auc", "f1")


def _quiet_audit(p: mcsx.Predictions, keep: int | None, **options: object) -> mcsx.Audit:
    with warnings.catch_warnings(action="ignore", category=mcsx.McsxWarning):
        return mcsx.audit(p, keep, **options)


def _test_loss(pool: str, objective: str, keep: int | None) -> float:
    """Score the saved recommendation with scikit-learn's metrics, on rows that the audit never saw."""
    data = np.load(real_data(f"pools/{pool}.npz"))
    names, y, classes = data["names"].tolist(), data["test_y"], np.unique(data["y"])
    p = mcsx.Predictions.from_probabilities(data["probabilities"], data["y"], names=names)
    saved = _quiet_audit(p, keep, objective=objective).recommendation
    test = mcsx.Predictions.from_probabilities(data["test_probabilities"], None, classes, names=names)
    labels, probabilities = saved.predict(test), saved.predict_proba(test)
    if objective == "log_loss":
        return metrics.log_loss(y, probabilities, labels=classes)
    if objective == "roc_auc":
        return 1 - metrics.roc_auc_score(y, probabilities[:, 1])
    return 1 - (metrics.f1_score if objective == "f1" else metrics.accuracy_score)(y, labels)


def pools() -> Iterator[str]:
    rivals = pd.read_csv(real_data("pools/rivals.csv"))
    for title, keep in (("--keep all", None), ("--keep 5", 5)):
        rivals[title] = Parallel(-1)(delayed(_test_loss)(row.pool, row.objective, keep) for row in rivals.itertuples())
    yield "| | error | log-loss | 1 − AUC | 1 − F1 |\n|---|---:|---:|---:|---:|"
    for method in ("best_single", "stacking", "--keep 5", "--keep all"):
        ratios = (rivals[method] / rivals.autogluon).groupby(rivals.objective).agg(stats.gmean)
        yield f"| {method} | {' | '.join(f'{ratios[objective]:.3f}' for objective in OBJECTIVES)} |"


def _verdict_on_noise(seed: int, objective: str) -> str:
    """Generate one informative but miscalibrated model and four random ones, often with a rare class."""
    rng = np.random.default_rng(seed)
    rows, share = rng.integers(100, 600), rng.choice([0.1, 0.25, 0.5])
    y = rng.permutation(np.arange(rows) < share * rows).astype(int)
    real = special.expit(rng.uniform(0.3, 3) * (rng.uniform(0.8, 2) * y + rng.normal(size=rows)) + rng.normal(-1, 1))
    p = mcsx.Predictions.from_probabilities(np.column_stack([real, rng.random((rows, 4))]), y)
    # The default audit would try only the blend here. Naming it skips the slow table of all combiners.
    return _quiet_audit(p, 5, objective=objective, seed=seed, combiners="blend").verdict


def noise() -> Iterator[str]:
    yield "| objective | shown | likely | none |\n|---|---:|---:|---:|"
    for objective in ("accuracy", "balanced_accuracy", "log_loss", "roc_auc"):
        verdicts = Parallel(-1)(delayed(_verdict_on_noise)(seed, objective) for seed in range(200))
        yield f"| {objective} | {' | '.join(str(verdicts.count(word)) for word in ('shown', 'likely', 'none'))} |"


def language_models() -> Iterator[str]:
    path = real_data("predictions/mmlu-pro-llm-answers.csv")
    yield "| options | vote of all | best single | ensemble | members kept |\n|---|---:|---:|---:|---:|"
    for keep, slices in ((5, None), (None, None), (None, "category")):
        found = _quiet_audit(mcsx.read_predictions(path, slices=slices), keep)
        scores = " | ".join(f"{found.held_out[name]:.2%}" for name in ("vote_of_all", "best_single", "recommended"))
        yield f"| --keep {keep or 'all'}{f' --slices {slices}' if slices else ''} | {scores} | {len(found.selected)} |"


def precision_at_95_recall(y: np.ndarray, predicted: np.ndarray) -> float:
    n_found = np.sum((y == 1) & (predicted == 1))
    recall = n_found / np.sum(y == 1)
    return n_found / np.sum(predicted == 1) if recall >= 0.95 else recall - 1


def cliff() -> Iterator[str]:
    """Compare the saved threshold with a sweep over every threshold, for an objective that has a cliff."""
    data = np.load(real_data("pools/spambase.npz"))
    p = mcsx.Predictions.from_probabilities(data["probabilities"], data["y"])
    test = mcsx.Predictions.from_probabilities(data["test_probabilities"], data["test_y"])
    found = _quiet_audit(p, 5, objective=precision_at_95_recall)
    chances = found.recommendation.predict_proba(p)[:, 1]
    swept = max(precision_at_95_recall(p.y, chances >= threshold) for threshold in chances)
    saved, on_test = (precision_at_95_recall(rows.y, found.recommendation.predict(rows)) for rows in (p, test))
    yield "| sweep | saved rule | on test rows | cross-validated |\n|---:|---:|---:|---:|"
    yield f"| {swept:.3f} | {saved:.3f} | {on_test:.3f} | {found.scores['recommended']:.3f} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore", mcsx.McsxWarning)
    print_tables(pools, noise, language_models, cliff)
