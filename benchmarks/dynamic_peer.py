"""DESlib's side of `benchmarks.dynamic`. It runs in DESlib's environment, reads arrays and writes its results."""

import pickle
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import BaggingClassifier
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

N_MEMBERS = 100
METHODS = {
    "ola": "OLA",
    "lca": "LCA",
    "mcb": "MCB",
    "rank": "Rank",
    "knora_e": "KNORAE",
    "knora_u": "KNORAU",
    "des_p": "DESP",
    "des_knn": "DESKNN",
    "knop": "KNOP",
    "meta_des": "METADES",
}


def cpu_time(work: Callable[[Any], Any], rows: Any, repeats: int = 3) -> tuple[float, Any]:
    """Return the least CPU time of several calls, and the call's result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work(rows)
        times.append(time.process_time() - start)
    return min(times), result


class Stored(BaseEstimator):
    """A member that returns stored outputs. It tells the training rows from the test rows by their number."""

    def fit(self, *probabilities: np.ndarray) -> "Stored":
        self.probabilities_ = {len(part): np.ascontiguousarray(part) for part in probabilities}
        self.labels_ = {len(part): part.argmax(axis=1) for part in probabilities}
        self.classes_ = np.arange(probabilities[0].shape[1])
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.labels_[len(X)]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.probabilities_[len(X)]


def measure(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, on_train: np.ndarray, on_test: np.ndarray) -> dict:
    from deslib import dcs, des

    stumps = BaggingClassifier(DecisionTreeClassifier(max_depth=1), N_MEMBERS, random_state=0).fit(X, y)
    results = {}
    for name, class_name in METHODS.items():
        method = getattr(dcs, class_name, None) or getattr(des, class_name)
        # By default DESlib's MCB draws one of the tied members at random. This option lets them all vote.
        options = {"selection_method": "all"} if name == "mcb" else {}
        # DESlib's DES-KNN would take more than a minute for each call on all the rows.
        n_rows, repeats = (300, 1) if name == "des_knn" else (len(X_test), 3)
        rows = X_test[:n_rows]
        stored = [Stored().fit(on_train[:, member], on_test[:n_rows, member]) for member in range(N_MEMBERS)]
        model = method(stored, n_jobs=1, **options).fit(X, y)
        selecting, decisions = cpu_time(model.predict, rows, repeats)
        predicting, _ = cpu_time(method(stumps, n_jobs=1, **options).fit(X, y).predict, rows, repeats)
        results[name] = {"decisions": decisions, "selecting": selecting, "predicting": predicting}
        if name == "des_knn":
            _, nearest = model.get_competence_region(rows)
            results[name] |= {"nearest": nearest, "selected": model.select(*model.estimate_competence(nearest))}
    return results


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.stdout.buffer.write(pickle.dumps(measure(*pickle.load(sys.stdin.buffer))))
