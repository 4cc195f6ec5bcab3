"""Decide the rows on which a member is down, with a rule that was fitted without that member."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcsx.components import Combiner, Selection
from mcsx.fitting.combination import Combination
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.samples import NOT_DRAWN


@dataclass(frozen=True, eq=False)
class Fallbacks:
    """The rules for the rows on which a member is down.

    Attributes
    ----------
    combiners : tuple of Combiner
        For each kept member, a combiner that was fitted to the other kept members, followed by the standby member.
    standby : str or None
        An audited member that was not kept, and is needed only on rows where a kept member is down.
    """

    combiners: tuple[Combiner, ...]
    standby: str | None = None


@dataclass(frozen=True)
class Part:
    """Some of the new rows, the combiner that decides them, and the answers of that combiner's members on them."""

    rows: np.ndarray | slice
    combiner: Combiner
    p: Predictions


class Routing:
    """The assignment of each new row to the recommended combiner or to a fallback.

    A member is *down* on a row if its answer is needed and missing, and either its call failed or it answered every
    audited row. Any other missing answer is an abstention, like those that the combiner was fitted on. A row on which
    a member is down is *degraded*, and goes to the fallback for the first such member.

    `p` holds the answers of the kept members. `given` holds all the answers, which may include a standby member's.
    `is_needed` may be given if it is known already, because a cascade has to run to find it.
    """

    def __init__(
        self,
        p: Predictions,
        given: Predictions,
        combiner: Combiner,
        fallbacks: Fallbacks | None,
        answer_rates: np.ndarray | None,
        is_needed: np.ndarray | None = None,
    ) -> None:
        self.p = p
        self.is_needed = np.array(combiner.consulted(p)) if is_needed is None else is_needed
        is_unexpected = np.zeros(p.n_members, dtype=bool) if answer_rates is None else answer_rates == 1
        if p.failed is not None:
            is_unexpected = is_unexpected | p.failed
        is_down = self.is_needed & ~p.answered & is_unexpected
        self.degraded = is_down.any(axis=1)
        self.parts = [Part(slice(None), combiner, p)]
        if fallbacks and self.degraded.any():
            self._add_fallbacks(given, fallbacks, is_down)

    def _add_fallbacks(self, given: Predictions, fallbacks: Fallbacks, is_down: np.ndarray) -> None:
        """Add a part for each member that is the first to be down on some rows. Later parts override the first."""
        first_down = is_down.argmax(axis=1)
        p = _with_standby(self.p, given, fallbacks.standby) if fallbacks.standby else self.p
        for member in np.unique(first_down[self.degraded]):
            rows = np.flatnonzero(self.degraded & (first_down == member))
            combiner = fallbacks.combiners[member]
            others = p.take_rows(rows).take_members(np.arange(p.n_members) != member)
            if combiner.implements("consulted"):
                # The fallback says which of the cascade's later members are needed.
                self.is_needed[rows, member + 1 :] = combiner.consulted(others)[:, member : self.p.n_members - 1]
            elif others.probabilities is not None and not fallbacks.standby:
                others = _with_mean_probabilities(others, np.delete(is_down[rows], member, axis=1))
            self.parts.append(Part(rows, combiner, others))

    def decide(self, gains: np.ndarray | None) -> np.ndarray:
        """Return each row's class as an index, or `ABSTAIN` if no member answers. All the rules share `gains`."""
        decisions = np.empty(self.p.n_rows, dtype=np.intp)
        for part in self.parts:
            decisions[part.rows] = Combination(Selection(range(part.p.n_members)), part.combiner, gains).decide(part.p)
        return decisions

    def probabilities(self) -> np.ndarray:
        """Return rows × classes probabilities, which are NaN in a row that no member answers."""
        probabilities = np.empty((self.p.n_rows, self.p.n_classes))
        for part in self.parts:
            probabilities[part.rows] = np.where(part.p.unanswered[:, None], np.nan, part.combiner.probabilities(part.p))
        return probabilities

    def needs(self, name: str) -> np.ndarray:
        """Return a mask of the rows that need the answer of the named member, which may be any audited member."""
        if name in self.p.names:
            return self.is_needed[:, self.p.names.index(name)]
        is_needed = np.zeros(self.p.n_rows, dtype=bool)
        for part in self.parts:
            if name in part.p.names:
                is_needed[part.rows] = part.combiner.consulted(part.p)[:, part.p.names.index(name)]
        return is_needed


def _with_standby(p: Predictions, given: Predictions, name: str) -> Predictions:
    """Append the standby member's answers to `p`. If `given` does not hold them, the member abstains on every row."""
    standby = replace(given, truth=p.truth).aligned([name], p.classes) if name in given.names else None
    joined: dict[str, Any] = dict.fromkeys(("in_bag", "failed", "costs"))
    blanks = {"codes": ABSTAIN, "probabilities": 1 / p.n_classes, "confidences": np.nan, "samples": NOT_DRAWN}
    for field, blank in blanks.items():
        if (array := getattr(p, field)) is not None:
            column = getattr(standby, field) if standby else np.full_like(array[:, :1], blank)
            joined[field] = np.concatenate([array, column], axis=1)
    return replace(p, names=(*p.names, name), weights=np.append(p.weights, 1), **joined)


def _with_mean_probabilities(p: Predictions, is_down: np.ndarray) -> Predictions:
    """Give each further member that is down the mean probabilities of the members that answer.

    No rule is saved for two members that are down together, and uniform probabilities would make the result too unsure.
    The member still has no label, because a full second copy of the other members would make the result too sure.
    """
    probabilities = p.known_probabilities()
    n_answers = p.answered.sum(axis=1)[:, None, None]
    mean = (probabilities * p.answered[:, :, None]).sum(axis=1, keepdims=True) / np.maximum(n_answers, 1)
    return replace(p, probabilities=np.where(is_down[:, :, None] & (n_answers > 0), mean, probabilities))
