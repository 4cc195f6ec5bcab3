"""Give a consensus's saved rule a guarantee, from the rows that were labelled at random."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mcsx.jobs.guarantee.calibration import Calibrated, Calibration, GuaranteeOutcome, Promise, split_rows
from mcsx.predictions.panel import Panel
from mcsx.recommendation.api import Recommendation
from mcsx.recommendation.guarantee import Guarantee


def guarantee_rule(
    panel: Panel,
    sampled: np.ndarray,
    promise: Promise,
    seed: int,
    fit: Callable[[Panel], Recommendation],
    unguaranteed: Recommendation,
) -> GuaranteeOutcome:
    """Fit a rule to some of the `sampled` rows, and set its threshold on the others.

    The rule does not learn even from the answers of the unlabelled rows. They are therefore as new to it as the
    calibration rows are, and its guarantee covers them. If the sample is too small, `unguaranteed` defers every row.
    """
    sample = panel.take_rows(np.flatnonzero(sampled))
    fitting, held_back = split_rows(np.arange(len(sample.truth)), seed)
    # Until some rows are labelled, the members' answers are the only sign of how common each class is.
    n_needed = promise.fewest_rows(promise.test(sample.truth, None), sample.truth if sampled.any() else panel.codes)
    if len(sample.truth) < n_needed:
        rates = (0.0,) * len(unguaranteed.members)
        guarantee = Guarantee(promise.kind, promise.limit, promise.confidence, None, rates, promise.positive)
        deferring = Calibrated(replace(unguaranteed, guarantee=guarantee), {"automated": 0.0}, [])
        return GuaranteeOutcome(promise, len(fitting), len(held_back), deferring, fewest_rows=n_needed)
    p = sample.to_predictions()
    calibration = Calibration(promise, p.take_rows(fitting), p.take_rows(held_back), seed)
    return calibration.outcome(fit(sample.take_rows(fitting)))
