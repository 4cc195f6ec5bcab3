"""`python -m benchmarks.explanations` counts how often a run's report claims a gain or a cause on random labels."""

import re
import warnings

import numpy as np

import mcsx

RUNS = 100
ENSEMBLES = ("adaboost", "bagging", "random_forest", "extra_trees")
PROTOCOLS = ("kfold", "holdout")
# Every other reading follows from one of these sentences.
CLAIM = re.compile("Combining|average member|try combiner|alone|classes apart")


def claims_something(seed: int, protocol: str) -> bool:
    rng = np.random.default_rng(seed)
    n_rows, n_classes = rng.choice([100, 300]), rng.choice([2, 3])
    data = mcsx.Data(rng.normal(size=(n_rows, 5)), rng.integers(n_classes, size=n_rows))
    ensemble = {"name": ENSEMBLES[seed % len(ENSEMBLES)], "size": 15}
    result = mcsx.run(ensemble=ensemble, dataset=data, protocol=protocol, metrics="explanation", seed=seed)
    return bool(CLAIM.search(" ".join(result.findings)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", mcsx.McsxWarning)
    for protocol in PROTOCOLS:
        claims = sum(claims_something(seed, protocol) for seed in range(RUNS))
        print(f"protocol={protocol}: a gain or a cause is claimed in {claims} of {RUNS} runs", flush=True)
