"""Hold rows back from an audit, so that they can give its recommendation a guarantee."""

from dataclasses import replace

import numpy as np

from mcsx.components import Objective
from mcsx.errors import McsxError
from mcsx.fitting.thresholds import has_thresholds
from mcsx.jobs.guarantee.calibration import Calibration, Promise, split_rows
from mcsx.predictions import Predictions


def hold_back_rows(p: Predictions, promise: Promise, objective: Objective, seed: int) -> Calibration:
    """Split the rows for a guarantee. Raise an error if it would not hold for these rows, or if they are too few."""
    promise.check_rows(p)
    if promise.kind == "min_recall" and has_thresholds(objective):
        raise McsxError(
            f"{promise.flag} and the objective '{objective.label()}' both set the decision threshold. Leave the "
            "objective out, or give one that scores probabilities, such as log_loss."
        )
    promise = promise.for_classes(p.classes, getattr(objective, "positive", None) or p.reading.get("positive"))
    if p.groups is not None and len(set(p.groups)) == p.n_rows:
        p = replace(p, groups=None)
    fitting, held_back = split_rows(np.arange(p.n_rows) if p.groups is None else p.groups, seed)
    test = promise.test(p.truth[fitting], None if p.groups is None else p.groups[fitting])
    n_needed = promise.fewest_rows(test, p.truth)
    if p.n_rows < n_needed:
        conditions = []
        if promise.positive is not None:
            conditions.append(f" with {np.mean(p.truth == promise.positive):.1%} of them positive")
        if test.group_size:
            kind = "rows" if promise.positive is None else "positive rows"
            conditions.append(f" in groups of up to {test.group_size:,} {kind}")
        raise McsxError(
            f"{promise.flag} at {100 * promise.confidence:g}% confidence needs at least {n_needed:,} labelled rows"
            f"{','.join(conditions)}, but there are {p.n_rows:,}. That many are enough only for a rule that makes no "
            "error. Label more rows, loosen the limit, or lower --confidence."
        )
    return Calibration(promise, p.take_rows(fitting), p.take_rows(held_back), seed)
