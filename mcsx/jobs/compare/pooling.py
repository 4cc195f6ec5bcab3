"""Merge the results of runs that have the same method and data set but different seeds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from mcsx.results.result import Band, Result


def with_pooled_curves(runs: Sequence[Result]) -> Result:
    """Return the last run, with each of its curves averaged over the trials of all the runs that have that curve."""
    last = runs[-1]
    if len(runs) == 1:
        return last
    curves = {name: _pooled([run.curves[name] for run in runs if name in run.curves]) for name in last.curves}
    return replace(last, curves=curves)


def _pooled(bands: Sequence[Band]) -> Band:
    """Merge several runs' curves into one mean and standard deviation, at the x values that they all have."""
    x = reduce(np.intersect1d, [band.x for band in bands])
    counts = np.array([band.n[np.isin(band.x, x)] for band in bands])
    # A mean of no trials and a standard deviation of one trial are NaN, and they add nothing to the sums.
    means = np.nan_to_num([band.mean[np.isin(band.x, x)] for band in bands])
    stds = np.nan_to_num([band.std[np.isin(band.x, x)] for band in bands])
    n = counts.sum(axis=0)
    mean = (counts * means).sum(axis=0) / np.where(n > 0, n, np.nan)
    squares = np.maximum(counts - 1, 0) * stds**2 + counts * (means - mean) ** 2
    std = np.sqrt(squares.sum(axis=0) / np.where(n > 1, n - 1, np.nan))
    return Band(bands[-1].axis, x, mean, std, n)
