"""Give a consensus's saved rule a guarantee, from the rows that were labelled at random."""

from dataclasses import replace
from typing import Any

import numpy as np

from mcsx.jobs.consensus.fitting import fit_consensus_rule
from mcsx.jobs.guarantee.calibration import Calibrated, Calibration, GuaranteeOutcome, Promise, split_rows
from mcsx.maths.stats.reproducibility import one_thread
from mcsx.predictions.panel import Panel
from mcsx.recommendation.guarantee import Guarantee


def guarantee_rule(
    panel: Panel, sampled: np.ndarray, promise: Promise, seed: int, reading: dict[str, Any]
) -> GuaranteeOutcome:
    """Fit a rule to some of the `sampled` rows, and set its threshold on the others.

    The rule does not learn even from the answers of the unlabelled rows. They are therefore as new to it as the
    calibration rows are, and its guarantee covers them. If the sample is too small, the rule defers every row.
    """
    sample = panel.take_rows(np.flatnonzero(sampled))
    fitting, held_back = split_rows(np.arange(len(sample.truth)), seed)
    # Until some rows are labelled, the members' answers are the only sign of how common each class is.
    n_needed = promise.fewest_rows(promise.test(sample.truth, None), sample.truth if sampled.any() else panel.codes)
    is_too_small = len(sample.truth) < n_needed
    with one_thread():
        _, _, rule = fit_consensus_rule(panel if is_too_small else sample.take_rows(fitting), seed, reading)
    if is_too_small:
        rates = (0.0,) * len(rule.members)
        guarantee = Guarantee(promise.kind, promise.limit, promise.confidence, None, rates, promise.positive)
        deferring = Calibrated(replace(rule, guarantee=guarantee), {"automated": 0.0}, [])
        return GuaranteeOutcome(promise, len(fitting), len(held_back), deferring, fewest_rows=n_needed)
    # These predictions hold only each member's vote, and not its samples.
    p, rule = sample.to_predictions(), replace(rule, n_samples=None)
    return Calibration(promise, p.take_rows(fitting), p.take_rows(held_back), seed).outcome(rule)
