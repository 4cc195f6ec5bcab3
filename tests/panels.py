"""Generated panels whose structure is known, for the tests of the consensus."""

from dataclasses import replace

import numpy as np

from mcsx import Predictions

CLASSES = np.array(["no", "yes"])


def panel(accuracies=(0.95, 0.9, 0.65, 0.6, 0.6, 0.55), rows=1500, seed=0, copies=0, silent=0.0):
    """Generate independent members, followed by near-copies of one that is hardly better than chance."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    is_right = rng.random((rows, len(accuracies))) < accuracies
    copied = (rng.random((rows, 1)) < 0.52) ^ (rng.random((rows, copies)) < 0.03)
    said = CLASSES[np.where(np.hstack([is_right, copied]), y[:, None], 1 - y[:, None])].astype(object)
    said[rng.random(said.shape) < silent] = None
    return Predictions.from_labels(said, CLASSES[y], ids=[f"r{row}" for row in range(rows)])


def knowing(p, rows):
    return replace(p, truth=np.where(np.isin(np.arange(p.n_rows), rows), p.truth, -1))


def long_table(p):
    table = p.to_frame().set_axis(p.ids).rename_axis("task").reset_index()
    return table.melt("task", list(p.names), "worker", "label").dropna()
