"""Boosting and bagging on stumps, beside scikit-learn's."""

from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.tree import DecisionTreeClassifier

import mcsx
from benchmarks.harness import Row, best_time
from mcsx.components.registry import build
from mcsx.fitting.members import generate


def _fitted(name: str, size: int, X: np.ndarray, y: np.ndarray) -> list[mcsx.Member]:
    members = generate(build(mcsx.Ensemble, name, size=size), mcsx.Training(X, y, 2, build(mcsx.Learner, "stump"), 0))
    assert all(member.model for member in members)  # Members are fitted on first use.
    return members


def _check_bagged(members: list[mcsx.Member], X: np.ndarray, y: np.ndarray) -> None:
    """The two draw other samples, so each stump is held against scikit-learn's on its own."""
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
