"""Attacks by an adversary who knows the truth. Every flip counted was seen, so each error is a lower bound."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb

import numpy as np

from mcsx import Attack, AttackCurve, Predictions, Victim
from mcsx.maths.stats.losses import FLOOR
from mcsx.toolkit import log_rounds, overruled, softmax, with_probabilities

SHIFTS = [0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5]
_BISECTIONS = 12
# A search tries this many of the wrong classes, those with the most support.
RIVALS = 3
# Up to this many sets of liars and lies, all are tried.
_MOST_TRIED = 300
_MOST_PROBED_MEMBERS = 200
_MOST_SHARPENED_MEMBERS = 20


def _shifted(p: Predictions, rival: np.ndarray, budget: np.ndarray) -> Predictions:
    """Each member moves up to `budget` to the rival: from the true class first, then from the others."""
    rows, moved = np.arange(p.n_rows), p.known_probabilities().copy()
    for_truth, for_rival = moved[rows, :, p.truth], moved[rows, :, rival]
    others = np.maximum(1 - for_truth - for_rival, 0)
    taken = np.minimum(budget[:, None], for_truth)
    rest = np.minimum(budget[:, None] - taken, others)
    moved *= (1 - rest / np.maximum(others, FLOOR))[:, :, None]
    moved[rows, :, p.truth], moved[rows, :, rival] = for_truth - taken, for_rival + taken + rest
    return with_probabilities(p, moved)


def smallest_shifts(victim: Victim) -> np.ndarray:
    """For each row, the least probability found that every member must move to flip it; inf if none does."""
    p, best = victim.p, np.where(victim.clean, 0, np.inf)
    for rival in victim.rivals[:RIVALS]:
        low, high = np.zeros(p.n_rows), np.ones(p.n_rows)
        flips = victim.wrong(_shifted(p, rival, high))
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            flipped = victim.wrong(_shifted(p, rival, middle))
            low = np.where(flipped, low, middle)
            high = np.where(flipped, middle, high)
            flips |= flipped
        best = np.minimum(best, np.where(flips, high, np.inf))
    return best


@dataclass
class Shift(Attack):
    """Every member moves a little probability to one wrong class."""

    name = "shift"
    heading = "Smallest shift"
    needs = ("probabilities",)
    searches = True

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        needed = smallest_shifts(victim)
        errors = [float(victim.shares @ (needed <= size)) for size in SHIFTS]
        return replace(victim.curve("probability moved by each member", SHIFTS, errors, "lower bound"), by_row=needed)


def liar_counts(n_members: int) -> list[int]:
    """Up to a majority. Spaced counts skip the exact half: a tie there would colour the whole gap before it."""
    majority, minority = n_members // 2 + 1, (n_members - 1) // 2
    if majority <= 10:
        return list(range(1, majority + 1))
    return sorted({*log_rounds(minority), round(0.8 * minority), majority})


def _harm(victim: Victim, rival: np.ndarray) -> Iterator[np.ndarray]:
    """Rows × members guesses at how much each member's lie would hurt, one for each kind of rule."""
    p, rows = victim.p, np.arange(victim.p.n_rows)
    yield p.weights * (1.0 + (p.codes == p.truth[:, None]) - (p.codes == rival[:, None]))
    if p.probabilities is not None:
        for_truth, for_rival = p.probabilities[rows, :, p.truth], p.probabilities[rows, :, rival]
        yield p.weights * (p.answered * (for_truth - for_rival) + 1)
        yield p.weights * np.log(np.maximum(for_truth, FLOOR) / np.maximum(for_rival, FLOOR) / FLOOR)
        yield for_truth - for_rival
    # Any other rule may weigh members in ways of its own, so each is tried as the only liar.
    if not victim.combiner.unanimous and p.n_members <= _MOST_PROBED_MEMBERS:
        harm = np.empty(p.codes.shape)
        for member in range(p.n_members):
            lied = overruled(p, np.broadcast_to(np.arange(p.n_members) == member, harm.shape), rival[:, None])
            logs = np.log(np.maximum(victim.combiner.probabilities(lied), 1e-300))
            harm[:, member] = logs[rows, rival] - logs[rows, p.truth]
        yield harm


@dataclass
class WorstLiars(Attack):
    """On each row, up to b members agree on one wrong class, with full confidence."""

    name = "liars_worst"
    heading = "Liars, worst case"
    searches = True

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        p, members = victim.p, np.arange(victim.p.n_members)
        counts = liar_counts(p.n_members)
        complete = [comb(p.n_members, count) * (p.n_classes - 1) <= _MOST_TRIED for count in counts]
        rankings = [
            (rival, np.argsort(np.argsort(-harm, axis=1, kind="stable"), axis=1))
            for rival in ([] if all(complete) else victim.rivals[:RIVALS])
            for harm in _harm(victim, rival)
        ]
        wrong, errors = victim.clean.copy(), []
        for count, try_all in zip(counts, complete, strict=True):
            plots = (
                [(rival, np.isin(members, liars)) for rival in victim.rivals for liars in combinations(members, count)]
                if try_all
                else [(rival, rank < count) for rival, rank in rankings]
            )
            for rival, lying in plots:
                if not wrong.all():
                    wrong |= victim.wrong(overruled(p, np.broadcast_to(lying, p.codes.shape), rival[:, None]))
            errors.append(float(victim.shares @ wrong))
        return victim.curve("members that lie", counts, errors, "exact" if all(complete) else "lower bound")


@dataclass
class Overconfident(Attack):
    """One member's log-probabilities are multiplied by 1 + severity; it is the member that does most harm."""

    name = "overconfident"
    heading = "One over-confident member"
    needs = ("probabilities",)
    searches = True

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        p, severities = victim.p, [1, 2, 4, 8, 16]
        probabilities = p.known_probabilities()
        errors = np.zeros(len(severities))
        for member in np.argsort(-p.weights, kind="stable")[:_MOST_SHARPENED_MEMBERS]:
            logs, sharpened = np.log(np.maximum(probabilities[:, member], 1e-300)), probabilities.copy()
            for place, severity in enumerate(severities):
                sharpened[:, member] = softmax((1 + severity) * logs)
                errors[place] = max(errors[place], victim.error(with_probabilities(p, sharpened)))
        complete = p.n_members <= _MOST_SHARPENED_MEMBERS
        return victim.curve(
            "added factor on one member's logits",
            severities,
            errors.tolist(),
            "exact" if complete else "lower bound",
        )
