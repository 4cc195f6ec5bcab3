"""Fit the rules that a recommendation uses on the rows where one of its members is down."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mcsx.components import Combiner, Selection
from mcsx.components.options import option_values
from mcsx.components.registry import build
from mcsx.maths.pooling.pools import LogLinearPool
from mcsx.predictions import Predictions
from mcsx.predictions.edits import take_rows_capped
from mcsx.recommendation.api import Recommendation
from mcsx.recommendation.fallbacks import Fallbacks

# Each member's fallback holds about as many numbers as the recommended combiner. If all of them together would hold
# more than this, they use `_SMALL_COMBINER`, which has one or two weights per member and is quick to fit.
_MAX_NUMBERS = 5_000
_SMALL_COMBINER = "log_pool"
# In a larger ensemble, one member matters too little to justify a refit for each.
_MAX_MEMBERS = 32
# The fallbacks are fitted on a sample of the rows that holds about this many numbers.
_MAX_CELLS = 2_000_000


def with_fallbacks(rule: Recommendation, p: Predictions) -> Recommendation:
    """Return the recommendation with a fallback for each member, fitted to the audited predictions `p`.

    An ensemble's fallback combines the other kept members. A cascade or a single member could be left without an
    answer, so its fallback ends with a standby member: the best of the audited members that were not kept.
    """
    if len(rule.members) > _MAX_MEMBERS or p.n_members == 1:
        return rule
    training = take_rows_capped(p, np.arange(p.n_rows), _MAX_CELLS)
    kept = [p.names.index(name) for name in rule.members]
    may_lack_answer = len(kept) == 1 or rule.combiner.implements("consulted")
    standby = _best_replacement(training, kept) if may_lack_answer else []
    combiners = []
    for place in range(len(kept)):
        members = [*kept[:place], *kept[place + 1 :], *standby]
        weights = [*np.delete(rule.weights, place), *np.ones(len(standby))]
        combiners.append(_refit(rule.combiner, Selection(members, weights).apply(training), place))
    return replace(rule, fallbacks=Fallbacks(tuple(combiners), p.names[standby[0]] if standby else None))


def _best_replacement(p: Predictions, kept: list[int]) -> list[int]:
    """Return the member that best takes the place of the last kept one, in a list that is empty if all are kept."""
    candidates = [member for member in range(p.n_members) if member not in kept]
    if not candidates:
        return []
    pool = LogLinearPool(p)
    return [candidates[pool.gains(pool.fit(kept[:-1]), candidates).argmax()]]


def _refit(combiner: Combiner, others: Predictions, place: int) -> Combiner:
    """Fit a combiner like the recommended one to `others`, which lacks the member that had the index `place`."""
    # The recommended combiner may refuse so few members, and a plugin's may fail. Neither should stop the audit.
    with suppress(Exception):
        state = combiner.get_state()
        unfitted = type(combiner)(**option_values(combiner))
        if combiner.implements("consulted") and {"thresholds", "stakes"} <= set(state):
            cascade = unfitted.fitted(others)
            # Each remaining step keeps its threshold. The former last step gets 0, so that the standby member is
            # called only if that step gives no answer.
            thresholds = np.delete([*state["thresholds"], 0], place)[: others.n_members - 1]
            cascade.set_state(cascade.get_state() | {"thresholds": thresholds, "stakes": state["stakes"]})
            return cascade
        if others.n_members * sum(map(np.size, state.values())) <= _MAX_NUMBERS:
            return unfitted.fitted(others)
    return build(Combiner, _SMALL_COMBINER).fitted(others)
