"""Score each member of an ensemble as a single classifier."""

import numpy as np

from mcsx.components import Objective, Outcomes
from mcsx.components.registry import Spec, build
from mcsx.fitting.thresholds import tuned_gains
from mcsx.maths.pooling.answer_pool import AnswerPool
from mcsx.maths.pooling.pools import LogLinearPool
from mcsx.predictions import Predictions


def member_scores(p: Predictions, objective: Spec = "accuracy", tuned: bool = False) -> np.ndarray:
    """Return each member's score as a single classifier.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    objective : str, dict or Objective, default "accuracy"
        The score to compute.
    tuned : bool, default False
        If True, first calibrate each member and tune its decision thresholds for the objective, on the rows of `p`.
        If the objective needs probabilities and the members give only predicted classes, they are always calibrated.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.member_scores(p).tolist()
    [1.0, 0.75, 0.75]
    """
    scorer = build(Objective, objective)
    lacks_probabilities = p.probabilities is None and scorer.reads == "probabilities"
    scores = []
    for index in range(p.n_members):
        member = p.take_members(slice(index, index + 1))
        outcomes = _tuned_outcomes(member, scorer) if tuned or lacks_probabilities else _raw_outcomes(member)
        scores.append(scorer.score(outcomes))
    return np.array(scores)


def _raw_outcomes(member: Predictions) -> Outcomes:
    """Return one member's decisions and probabilities for scoring, with no calibration or tuning.

    If the member gives only predicted classes, every class gets the same probability.
    """
    codes = member.codes[:, 0].astype(np.intp)
    if member.probabilities is not None:
        return Outcomes.of(member, member.probabilities[:, 0], codes)
    return Outcomes.of(member, np.broadcast_to(1 / member.n_classes, (member.n_rows, member.n_classes)), codes)


def _tuned_outcomes(member: Predictions, objective: Objective) -> Outcomes:
    """Return one member's probabilities and decisions, calibrated and with thresholds tuned for the objective."""
    if member.confidences is None:
        probabilities = LogLinearPool(member).fit([0]).probabilities(member)
    else:
        pool = AnswerPool(member)
        fit = pool.fit([0])
        probabilities = pool.scale.probabilities(member, fit.weights, fit.offsets)
    outcomes = Outcomes.of(member, probabilities)
    return outcomes.under(tuned_gains(objective, outcomes, calibrated=True))
