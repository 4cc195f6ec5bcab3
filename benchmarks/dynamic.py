"""Compare the plugin mcsx-dynamic with DESlib: `python -m benchmarks.dynamic PYTHON`.

PYTHON is the interpreter of an environment that has DESlib 0.3.7 and scikit-learn 1.6. DESlib's estimators do not run
on later versions of scikit-learn, so they run in a separate process, `dynamic_peer.py`.
"""

import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_limits

import mcsx
from benchmarks.dynamic_peer import METHODS, N_MEMBERS, cpu_time
from mcsx import toolkit

N_TRAIN, N_TEST = 2000, 5000
# The options under which each combiner computes what DESlib does.
AS_DESLIB = {"lca": {"measure": "recall"}, "mcb": {"fallback": "leaders"}, "des_knn": {"among": "all"}}


def _spec(name: str) -> dict[str, Any]:
    unscaled = {} if name == "knop" else {"standardise": False}
    return {"name": name, **unscaled, **AS_DESLIB.get(name, {})}


def _is_des_knn_selection(chosen: np.ndarray, wrong: np.ndarray) -> bool:
    """Return whether DES-KNN selects these members under some way of breaking ties. `wrong` is neighbours × members."""
    n_accurate, n_diverse = N_MEMBERS // 2, round(0.3 * N_MEMBERS)
    errors = wrong.sum(axis=0)
    double_faults = (wrong.T.astype(int) @ wrong).sum(axis=1) - errors
    cut = np.sort(errors)[n_accurate - 1]
    must_be_listed = chosen | (errors < cut)
    may_be_listed = (errors <= cut) & (chosen | (double_faults >= double_faults[chosen].max()))
    has_shortlist = may_be_listed[must_be_listed].all() and must_be_listed.sum() <= n_accurate <= may_be_listed.sum()
    return has_shortlist and chosen.sum() == n_diverse


def _count_ties(rule: mcsx.Combiner, train: mcsx.Predictions, test: mcsx.Predictions, peer: dict, rows: Any) -> int:
    """Count the rows on which both libraries' selections satisfy the definition, so that only a tie separates them."""
    if "selected" not in peer:
        return 0
    ours, wrong = rule.member_votes(test) > 0, ~train.correct
    theirs = [np.isin(np.arange(N_MEMBERS), members) for members in peer["selected"]]
    return sum(
        all(_is_des_knn_selection(chosen[row], wrong[peer["nearest"][row]]) for chosen in (ours, theirs))
        for row in rows
    )


def compare(python: str, n_classes: int) -> bool:
    """Print a table row for each method, and return whether every disagreement is a tie."""
    X, y = make_classification(2 * N_TRAIN + N_TEST, 20, n_informative=10, n_classes=n_classes, random_state=0)
    X_pool, X_train, X_test = np.split(X, [N_TRAIN, 2 * N_TRAIN])
    y_pool, y_train, y_test = np.split(y, [N_TRAIN, 2 * N_TRAIN])
    # Naive Bayes gives continuous probabilities, so no two output profiles are equally far from a row.
    pool = BaggingClassifier(GaussianNB(), N_MEMBERS, max_samples=0.1, max_features=0.5, random_state=0)
    pool.fit(X_pool, y_pool)
    train, test = (mcsx.Predictions.from_estimator(pool, *rows) for rows in ((X_train, y_train), (X_test, y_test)))
    given = pickle.dumps((X_train, y_train, X_test, train.probabilities, test.probabilities))
    peers = pickle.loads(subprocess.check_output([python, Path(__file__).with_name("dynamic_peer.py")], input=given))
    all_are_ties = True
    for name in METHODS:
        peer = peers[name]
        rows = test.take_rows(slice(len(peer["decisions"])))
        rule = toolkit.build(mcsx.Combiner, _spec(name)).fitted(train)
        selecting, decisions = cpu_time(rule.decide, rows)
        model = mcsx.EnsembleClassifier("bagging", _spec(name), N_MEMBERS, random_state=0).fit(X_train, y_train)
        predicting, _ = cpu_time(model.predict, rows.features)
        different = np.flatnonzero(decisions != peer["decisions"])
        n_ties = _count_ties(rule, train, rows, peer, different)
        all_are_ties &= n_ties == len(different)
        speeds = " | ".join(
            f"{1000 * ours:.0f} / {1000 * theirs:.0f} ms, {theirs / ours:.1f}×"
            for ours, theirs in ((selecting, peer["selecting"]), (predicting, peer["predicting"]))
        )
        print(f"| `{name}` | {n_classes} | {len(different)} | {n_ties} | {speeds} |", flush=True)
    return all_are_ties


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print("| combiner | classes | different | ties | selection, mcsx / DESlib | whole prediction, mcsx / DESlib |")
    print("|---|---:|---:|---:|---:|---:|")
    with threadpool_limits(1):
        agrees = [compare(sys.argv[1], n_classes) for n_classes in (2, 5)]
    if not all(agrees):
        sys.exit("Some disagreements with DESlib are not ties.")
