"""How the time of a consensus, an audit and reading a file grows with the number of classes."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mcsx
from benchmarks.auditing import related_models
from benchmarks.harness import ROOT, Row, best_time, noisy_labels

_ITEMS, _ANSWERS_PER_ITEM = 20_000, 5


def crowd(workers: int, classes: int, known: int) -> pd.DataFrame:
    """Generate a long table of 100,000 answers from workers of unequal skill. The first `known` items have a label."""
    rng = np.random.default_rng(0)
    items = np.repeat(np.arange(_ITEMS), _ANSWERS_PER_ITEM)
    truth = rng.integers(classes, size=_ITEMS)[items]
    who = np.concatenate([rng.choice(workers, _ANSWERS_PER_ITEM, replace=False) for _ in range(_ITEMS)])
    is_sure = rng.random(len(items)) < np.linspace(0.4, 0.9, workers)[who]
    answers = np.where(is_sure, truth, rng.integers(classes, size=len(items)))
    table = pd.DataFrame({"item": items, "worker": who, "answer": answers})
    return table.assign(truth=np.where(items < known, truth, np.nan)) if known else table


def _consensus_seconds(workers: int, classes: int, known: int) -> float:
    table = crowd(workers, classes, known)
    return best_time(lambda: mcsx.consensus(table), 3)[0]


def _command_seconds(classes: int) -> float:
    """Time `mcsx consensus` in a new process, including its imports and the files that it writes."""
    with tempfile.TemporaryDirectory() as folder:
        crowd(500, classes, 200).to_csv(Path(folder, "answers.csv"), index=False)
        command = [sys.executable, "-m", "mcsx", "consensus", "answers.csv", "--no-tracking", "--out", "result"]
        options: dict[str, Any] = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(ROOT)}}
        return best_time(lambda: subprocess.run(command, check=True, capture_output=True, **options), 2)[0]


def _audit_seconds(classes: int) -> float:
    p = mcsx.Predictions.from_labels(*noisy_labels(10_000, 20, classes))
    return best_time(lambda: mcsx.audit(p), 2)[0]


def consensus_classes() -> Iterator[Row]:
    for workers, known in ((500, 0), (500, 200), (20, 0)):
        few = _consensus_seconds(workers, 4, known)
        for classes in (100, 1000):
            work = f"`consensus`, 100,000 answers, {workers} members, {known or 'no'} true labels, {classes:,} classes"
            yield Row(work, "4 classes", _consensus_seconds(workers, classes, known), few, 5, True)


def consensus_command_classes() -> Iterator[Row]:
    few = _command_seconds(4)
    for classes in (100, 1000):
        work = f"the command `mcsx consensus`, 100,000 answers, 500 members, 200 true labels, {classes:,} classes"
        yield Row(work, "4 classes", _command_seconds(classes), few, 5, True)


def audit_classes() -> Iterator[Row]:
    few = _audit_seconds(2)
    for classes in (50, 100):
        work = f"`audit`, labels of 20 members × 10,000 rows, {classes} classes"
        yield Row(work, "2 classes", _audit_seconds(classes), few, 5, True)


def reading_classes() -> Iterator[Row]:
    p = related_models(10_000, 5, 1000)
    probabilities, y = p.known_probabilities().astype(np.float32), p.y
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "models.npz")
        np.savez(path, probabilities=probabilities, y=y)
        ours, read = best_time(lambda: mcsx.read_predictions(path), 3)
    theirs, built = best_time(lambda: mcsx.Predictions.from_probabilities(probabilities, y), 3)
    np.testing.assert_allclose(read.known_probabilities(), built.known_probabilities())
    work = "reading an `.npz` file, 10,000 rows × 5 members × 1,000 classes"
    yield Row(work, "`from_probabilities` on the same array", ours, theirs, 3, True)
