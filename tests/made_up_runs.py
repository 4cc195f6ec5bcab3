"""Results with chosen scores, for testing comparisons without fitting."""

import numpy as np

import mcsx
from mcsx import Meaning


def result(method, data, values, splits="s", content=None, metric="test/error", direction="lower", **more):
    """Build a run's result with the given value of `metric` in each trial. `more` gives other test metrics."""
    facts = {"name": data, "fingerprint": content or data, "splits": splits, "test_share": 0.5}
    made = mcsx.Result("run", "id", f"{method} on {data}", method, "", {"protocol": {"name": "kfold"}}, {}, facts)
    made.trials, made.meanings = {metric: list(values)}, {metric: Meaning("share", direction)}
    made.metrics = {metric: float(np.mean(values)), **{f"test/{name}": value for name, value in more.items()}}
    return made
