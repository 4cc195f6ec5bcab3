"""Boosting and bagging on stumps, beside scikit-learn's and the first release's."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.tree import DecisionTreeClassifier

import mcsx
from benchmarks.harness import FIRST_RELEASE, Row, best_time, checkout
from mcsx.components.registry import build
from mcsx.fitting.members import generate

# Runs in a process of its own for each version. Prints the least CPU time and the fitted model's probabilities.
_TIME_CLASSIFIER = """
import json, time, timeit
import mcsx
from sklearn.datasets import load_breast_cancer
X, y = load_breast_cancer(return_X_y=True)
model = mcsx.EnsembleClassifier("adaboost", size=100, learner="stump", random_state=0)
seconds = min(timeit.repeat(lambda: model.fit(X[::2], y[::2]), timer=time.process_time, number=1, repeat=100))
print(json.dumps([seconds, model.predict_proba(X[1::2]).tolist()]))
"""


def _fitted(name: str, size: int, X: np.ndarray, y: np.ndarray) -> list[mcsx.Member]:
    members = generate(build(mcsx.Ensemble, name, size=size), mcsx.Training(X, y, 2, build(mcsx.Learner, "stump"), 0))
    assert all(member.model for member in members)  # Members are fitted on first use.
    return members


def _check_bagged(members: list[mcsx.Member], X: np.ndarray, y: np.ndarray) -> None:
    """Check each stump against scikit-learn's on the same weights, since the two libraries draw different samples."""
    for member in members[:10]:
        tree = DecisionTreeClassifier(max_depth=1).fit(X, y, member.row_weights)
        purity = [
            np.average((m.predict_proba(X) ** 2).sum(axis=1), weights=member.row_weights) for m in (member.model, tree)
        ]
        np.testing.assert_allclose(*purity, atol=1e-12)


def stumps() -> Iterator[Row]:
    cancer = [part[::2] for part in load_breast_cancer(return_X_y=True)]
    stump = DecisionTreeClassifier(max_depth=1)
    for (X, y), size, target in ((cancer, 100, 15), (make_classification(20_000, 30, random_state=0), 30, 8)):
        for name, peer in (("adaboost", AdaBoostClassifier), ("bagging", BaggingClassifier)):
            ours, members = best_time(lambda given=(name, size, X, y): _fitted(*given), 20)
            model = peer(stump, n_estimators=size, random_state=0)
            theirs, _ = best_time(lambda model=model, given=(X, y): model.fit(*given))
            if name == "adaboost":
                np.testing.assert_allclose([member.weight for member in members], model.estimator_weights_, atol=1e-9)
            else:
                _check_bagged(members, X, y)
            yield Row(
                f"{name}, {size} stumps, {len(X):,} × {X.shape[1]}",
                f"`{peer.__name__}`",
                ours,
                theirs,
                target,
            )


def _time_classifier(source: Path) -> tuple[float, list[list[float]]]:
    environment = os.environ | {"PYTHONPATH": str(source)}
    command = [sys.executable, "-W", "ignore", "-c", _TIME_CLASSIFIER]
    seconds, probabilities = json.loads(subprocess.check_output(command, cwd=source, env=environment))
    return seconds, probabilities


def classifier() -> Iterator[Row]:
    with checkout(None) as current, checkout(FIRST_RELEASE) as first:
        # The versions take turns, so that a spell of load on the machine does not fall on one alone.
        runs = [(_time_classifier(current), _time_classifier(first)) for _ in range(4)]
    ours, our_probabilities = min(run[0] for run in runs)
    theirs, their_probabilities = min(run[1] for run in runs)
    np.testing.assert_allclose(our_probabilities, their_probabilities, atol=1e-12)
    work = "`EnsembleClassifier.fit`, adaboost, 100 stumps, 285 × 30"
    yield Row(work, f"mcsx at {FIRST_RELEASE}", ours, theirs, 1, at_most=True)
