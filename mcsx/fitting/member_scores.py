"""How good each member is alone."""

import numpy as np

from mcsx.components import Objective, Outcomes
from mcsx.components.registry import Spec, build
from mcsx.fitting.combination import tuned_gains
from mcsx.maths.pooling.answer_pool import AnswerPool
from mcsx.maths.pooling.pools import LogLinearPool
from mcsx.predictions import Predictions


def member_scores(p: Predictions, objective: Spec = "accuracy", tuned: bool = False) -> np.ndarray:
    """Each member's own score.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    objective : str, dict or Objective, default "accuracy"
        What to score them by.
    tuned : bool, default False
        Whether each is first calibrated and given the objective's thresholds, on these same rows. Bare labels are
        always calibrated for an objective that reads probabilities.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.member_scores(p).tolist()
    [1.0, 0.75, 0.75]
    """
    goal = build(Objective, objective)
    lacks_probabilities = p.probabilities is None and goal.reads == "probabilities"
    scores = []
    for member in range(p.n_members):
        alone = p.take_members(slice(member, member + 1))
        scores.append(goal.score(_tuned(alone, goal) if tuned or lacks_probabilities else _as_given(alone)))
    return np.array(scores)


def _as_given(alone: Predictions) -> Outcomes:
    codes = alone.codes[:, 0].astype(np.intp)
    if alone.probabilities is not None:
        return Outcomes.of(alone, alone.probabilities[:, 0], codes)
    return Outcomes.of(alone, np.broadcast_to(1 / alone.n_classes, (alone.n_rows, alone.n_classes)), codes)


def _tuned(alone: Predictions, objective: Objective) -> Outcomes:
    if alone.confidences is None:
        probabilities = LogLinearPool(alone).fit([0]).probabilities(alone)
    else:
        fit = (pool := AnswerPool(alone)).fit([0])
        probabilities = pool.scale.probabilities(alone, fit.weights, fit.offsets)
    outcomes = Outcomes.of(alone, probabilities)
    return outcomes.under(tuned_gains(objective, outcomes, calibrated=True))
