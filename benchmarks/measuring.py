"""The measures, beside BLAS, scikit-learn and dit."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from math import comb

import dit
import numpy as np
from scipy.special import xlogy
from sklearn.metrics import mutual_info_score

import mcsx
from benchmarks.harness import Row, best_time, noisy_labels
from mcsx.components.registry import build
from mcsx.maths.diversity.pairs import pair_means


def _blas_counts(labels: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """Count label pairs with BLAS, as an array indexed by [true class, member, label, member, label]."""
    counts = []
    for label in range(classes):
        rows = labels[y == label]
        one_hot = np.hstack([rows == said for said in range(classes)], dtype=np.float32)
        counts.append((one_hot.T @ one_hot).reshape(classes, labels.shape[1], classes, labels.shape[1]))
    return np.array(counts).transpose(0, 2, 1, 4, 3)


def _information(table: np.ndarray) -> float:
    table = table.astype(float) / table.sum()
    return float((xlogy(table, table).sum() - sum(xlogy(m, m).sum() for m in (table.sum(0), table.sum(1)))) / np.log(2))


def pairwise() -> Iterator[Row]:
    for members, rows, classes, target in ((1000, 100_000, 2, 2), (200, 20_000, 10, 1.5)):
        labels, y = noisy_labels(rows, members, classes)
        p = mcsx.Predictions.from_labels(labels, y)
        ours, found = best_time(lambda p=p: mcsx.pairwise(p))
        theirs, counts = best_time(lambda given=(labels, y, classes): _blas_counts(*given), 3)
        pooled = counts.sum(axis=0)
        np.testing.assert_allclose(found["label_disagreement"], 1 - np.einsum("iaja->ij", pooled.astype(float)) / rows)
        for i, j in np.random.default_rng(0).integers(members, size=(200, 2)):
            given = sum(table.sum() / rows * _information(table) for table in counts[:, i, :, j].astype(float))
            np.testing.assert_allclose(found["conditional_mutual_information"][i, j], given, atol=1e-9)
        yield Row(
            f"`pairwise`, {members:,} members × {rows:,} rows, {classes} classes",
            "only the counts, with one-hot float32 BLAS",
            ours,
            theirs,
            target,
        )


def information() -> Iterator[Row]:
    labels, y = noisy_labels(10_000, 100, 2)
    parts = [(np.mean(y == label), labels[y == label]) for label in (0, 1)]

    def loop() -> np.ndarray:
        return np.array(
            [
                (
                    mutual_info_score(labels[:, i], labels[:, j]),
                    sum(w * mutual_info_score(x[:, i], x[:, j]) for w, x in parts),
                )
                for i, j in combinations(range(100), 2)
            ]
        ) / np.log(2)

    p = mcsx.Predictions.from_labels(labels, y)
    (ours, found), (theirs, expected) = best_time(lambda: mcsx.pairwise(p), 20), best_time(loop, 1)
    for column, name in enumerate(("mutual_information", "conditional_mutual_information")):
        np.testing.assert_allclose(found[name][np.triu_indices(100, 1)], expected[:, column], atol=1e-9)
    yield Row(
        "mutual and conditional information of all pairs, 100 × 10,000",
        "a loop over `mutual_info_score`",
        ours,
        theirs,
        1000,
    )


def orders() -> Iterator[Row]:
    labels, y = noisy_labels(285, 10, 2)

    def with_dit() -> list[float]:
        counts = Counter(map(tuple, np.column_stack([labels, y]).tolist()))
        joint = dit.Distribution(list(counts), [count / 285 for count in counts.values()])
        truth = dit.shannon.entropy(joint, [10])
        gaps = {
            size: sum(
                dit.shannon.entropy(joint, [*subset, 10]) - truth - dit.shannon.entropy(joint, list(subset))
                for subset in combinations(range(10), size)
            )
            for size in range(1, 11)
        }
        return [-sum((-1) ** (k - j) * comb(10 - j, k - j) * gaps[j] for j in range(1, k + 1)) for k in range(2, 11)]

    p = mcsx.Predictions.from_labels(labels, y)
    (ours, found), (theirs, expected) = best_time(lambda: mcsx.decompose(p, None), 200), best_time(with_dit, 3)
    np.testing.assert_allclose(list(found.diversity.values()), expected, atol=1e-8)
    yield Row("every order, 10 members × 285 rows", "`dit`, each subset's entropy once", ours, theirs, 200)


def curves() -> Iterator[Row]:
    p = mcsx.Predictions.from_labels(*noisy_labels(100_000, 1000, 2))
    upper = np.triu_indices(p.n_members, 1)

    def every_round() -> dict[str, float]:
        case = mcsx.Evaluation(p, build(mcsx.Combiner, "vote"), p)
        found = {name: pair_means(matrix) for name, matrix in case.pairs.measures.items()}
        found["error"] = build(mcsx.Metric, "error").measure(case)["error"].y
        assert all(len(curve) == p.n_members for curve in found.values())
        return {name: curve[-1] for name, curve in found.items()}

    def last_round() -> dict[str, float]:
        found = {name: np.nanmean(matrix[upper]) for name, matrix in mcsx.pairwise(p).items()}
        return {**found, "error": np.mean(mcsx.combine(p, "vote") != p.y)}

    (ours, found), (theirs, expected) = best_time(every_round), best_time(last_round)
    np.testing.assert_allclose(list(found.values()), list(expected.values()), atol=1e-12)
    yield Row(
        "pairwise curves and error for all 1,000 rounds, 100,000 rows",
        "those measures once, for the last round",
        ours,
        theirs,
        2,
        True,
    )
