"""Define the built-in attacks: adversarial ones first, then random failures and shifts in the data.

An adversary knows the true labels. Only the flips that its search finds are counted, so its error is a lower bound.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb

import numpy as np

from mcsx import Attack, AttackCurve, Predictions, Victim
from mcsx.jobs.stress.densities import CLIP, Construction
from mcsx.jobs.stress.theorem import certify
from mcsx.maths.stats.losses import FLOOR
from mcsx.toolkit import ABSTAIN, log_rounds, overruled, softmax, with_probabilities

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


TENTHS = [step / 10 for step in range(1, 11)]
# Draws are repeated until about this many rows have been attacked at each severity.
_ROWS_DRAWN = 1000
_DROPOUT_DRAWS = 12


def _averaged(victim: Victim, draw: Callable[[], Iterator[Predictions]], fewest: int = 1) -> list[float]:
    """`draw` gives the attacked rows at every severity from one set of random numbers, which keeps curves smooth."""
    repeats = max(fewest, min(50, -(-_ROWS_DRAWN // victim.p.n_rows)))
    return np.mean([[*map(victim.error, draw())] for _ in range(repeats)], axis=0).tolist()


@dataclass
class RandomLiars(Attack):
    """On each row, b members drawn at random each give a random wrong class, with full confidence."""

    name = "liars_random"
    heading = "Liars, at random"

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        p, counts = victim.p, liar_counts(victim.p.n_members)

        def draw() -> Iterator[Predictions]:
            rank = rng.random(p.codes.shape).argsort(axis=1)
            lies = (p.truth[:, None] + rng.integers(1, p.n_classes, p.codes.shape)) % p.n_classes
            return (overruled(p, rank < count, lies) for count in counts)

        return victim.curve("members that lie", counts, _averaged(victim, draw), "sampled")


@dataclass
class Abstention(Attack):
    """Each member abstains on each row with some chance."""

    name = "abstention"
    heading = "Members abstain"

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        p, chances = victim.p, TENTHS[:-1]

        def draw() -> Iterator[Predictions]:
            luck = rng.random(p.codes.shape)
            return (overruled(p, luck < chance, ABSTAIN) for chance in chances)

        return victim.curve("chance of abstaining", chances, _averaged(victim, draw), "sampled")


@dataclass
class Dropout(Attack):
    """A random share of the members, rounded down, is gone for all rows."""

    name = "dropout"
    heading = "Members drop out"

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        p, shares = victim.p, [0.2, 0.4, 0.6, 0.8, 0.9]

        def draw() -> Iterator[Predictions]:
            rank = np.broadcast_to(rng.permutation(p.n_members), p.codes.shape)
            return (overruled(p, rank < int(share * p.n_members + 1e-9), ABSTAIN) for share in shares)

        return victim.curve("share of members gone", shares, _averaged(victim, draw, _DROPOUT_DRAWS), "sampled")


@dataclass
class Noise(Attack):
    """Gaussian noise on every clipped log-probability."""

    name = "noise"
    heading = "Noise on the scores"
    needs = ("probabilities",)

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        p, sigmas = victim.p, [0.25, 0.5, 1, 2, 3, 4, 6, 8]
        logs = np.log(np.maximum(p.known_probabilities(), CLIP))

        def draw() -> Iterator[Predictions]:
            jitter = rng.standard_normal(logs.shape)
            return (with_probabilities(p, softmax(logs + sigma * jitter)) for sigma in sigmas)

        return victim.curve("σ of the noise on log-probabilities", sigmas, _averaged(victim, draw), "sampled")


def _towards(victim: Victim, error: float) -> list[float]:
    """Error is linear in a mixture of two distributions."""
    clean = float(victim.shares @ victim.clean)
    return [(1 - share) * clean + share * error for share in TENTHS]


@dataclass
class PriorShift(Attack):
    """A share of the rows is replaced by rows of the class that the combiner gets wrong most."""

    name = "prior_shift"
    heading = "Shifted class priors"

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        truth, wrong = victim.everything.truth, victim.wrong(victim.everything)
        worst = float((np.bincount(truth, wrong) / np.maximum(np.bincount(truth), 1)).max())
        return victim.curve("share moved to the hardest class", TENTHS, _towards(victim, worst), "exact")


@dataclass
class TheoremMix(Attack):
    """A share of the rows is replaced by draws from the No Panacea densities for ε = 0.1."""

    name = "theorem_mix"
    heading = "The theorem mixed in"

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        certificate = certify(victim.training, victim.combiner, Construction(samples=2000), int(rng.integers(2**31)))
        return victim.curve(
            "share from the theorem's densities", TENTHS, _towards(victim, certificate.error), "sampled"
        )
