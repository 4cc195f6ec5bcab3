"""Measure the watched proportions in each period of the new rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcsx.jobs.monitor.changes import THE_RULE
from mcsx.jobs.monitor.signals import ABSTENTION, DISAGREEMENT, RuleSignal
from mcsx.recommendation.baseline import Observations

_MAX_PERIODS = 12
# Periods with fewer rows than this, on average, would show mostly noise.
_ROWS_PER_PERIOD = 100


def trend_records(
    seen: Observations, times: np.ndarray, names: Sequence[str], rule_signals: Sequence[RuleSignal]
) -> list[dict[str, Any]]:
    """Return the rows of trends.csv. The periods have about equal numbers of rows, and never split one time."""
    distinct, position = np.unique(times, return_inverse=True)
    n_periods = np.clip(seen.n_rows // _ROWS_PER_PERIOD, 2, _MAX_PERIODS)
    starts = np.unique(np.sort(position)[np.arange(n_periods) * seen.n_rows // n_periods])
    period_of_row = np.searchsorted(starts, position, side="right") - 1
    records = []
    for period, start in enumerate(_time_texts(distinct[starts])):
        part = seen.take_rows(np.flatnonzero(period_of_row == period))
        values = [(THE_RULE, signal.name, signal.pooled(part).values[0]) for signal in rule_signals]
        for signal in (DISAGREEMENT, ABSTENTION):
            rates = signal.by_member(part, len(names)).values
            values += [(name, signal.name, rate) for name, rate in zip(names, rates, strict=True)]
        records += [
            {"start": start, "rows": part.n_rows, "subject": subject, "signal": name, "value": float(value)}
            for subject, name, value in values
        ]
    return records


def _time_texts(times: np.ndarray) -> list[str]:
    """Format distinct times, with no more precision than tells them apart."""
    if times.dtype.kind != "M":
        return [str(time).removesuffix(".0") for time in times.tolist()]
    by_unit = (np.datetime_as_string(times, unit).tolist() for unit in ("D", "m", "s", "ns"))
    return next(texts for texts in by_unit if len(set(texts)) == len(texts))
