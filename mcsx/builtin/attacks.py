"""The built-in attacks, which corrupt the members' outputs or change the rows to test how robust a combiner is.

The first attacks here use the true labels to search for changes that make the combiner wrong. A search may miss some,
so the error that it reports is a lower bound. The later attacks simulate random failures and shifts in the data.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from math import ceil, comb

import numpy as np

from mcsx import Attack, AttackCurve, Predictions, Victim
from mcsx.jobs.stress.densities import CLIP, Construction
from mcsx.jobs.stress.theorem import certify
from mcsx.maths.stats.losses import FLOOR
from mcsx.toolkit import ABSTAIN, log_rounds, overruled, softmax, with_probabilities

# The severities of the shift attack: how much probability each member may move.
SHIFTS = [0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5]
_BISECTIONS = 12
# A search tries only this many wrong classes for each row: those with the highest support.
_MAX_WRONG_CLASSES = 3
# If there are at most this many ways to choose the lying members and their wrong class, all the ways are tried.
_MAX_EXHAUSTIVE = 300
# The largest ensemble in which each member is tried as the only liar, to measure its influence.
_MAX_PROBED_MEMBERS = 200
# The over-confidence attack tries only this many members: those with the highest weights.
_MAX_SHARPENED_MEMBERS = 20


def _shifted(p: Predictions, rival: np.ndarray, budget: np.ndarray) -> Predictions:
    """Move up to `budget` of each member's probability to the wrong class `rival`.

    The probability is taken from the true class first, and then from the other classes.
    """
    rows = np.arange(p.n_rows)
    moved = p.known_probabilities().copy()
    for_truth, for_rival = moved[rows, :, p.truth], moved[rows, :, rival]
    others = np.maximum(1 - for_truth - for_rival, 0)
    taken = np.minimum(budget[:, None], for_truth)
    rest = np.minimum(budget[:, None] - taken, others)
    moved *= (1 - rest / np.maximum(others, FLOOR))[:, :, None]
    moved[rows, :, p.truth] = for_truth - taken
    moved[rows, :, rival] = for_rival + taken + rest
    return with_probabilities(p, moved)


def smallest_shifts(victim: Victim) -> np.ndarray:
    """Find, for each row, the smallest change to the members' probabilities that makes the combiner wrong.

    Every member moves the same amount of probability to one wrong class, and that amount is returned. It is 0 if the
    combiner is already wrong on the row, and inf if no amount makes it wrong.
    """
    p = victim.p
    best = np.where(victim.clean, 0, np.inf)
    for rival in victim.rivals[:_MAX_WRONG_CLASSES]:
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
    """Corrupts the members' outputs by moving some of every member's probability to the same wrong class."""

    name = "shift"
    heading = "Probabilities shift"
    needs = ("probabilities",)
    searches = True

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        needed = smallest_shifts(victim)
        errors = [float(victim.shares @ (needed <= size)) for size in SHIFTS]
        return replace(victim.curve("probability moved by each member", SHIFTS, errors, "lower bound"), by_row=needed)


def liar_counts(n_members: int) -> list[int]:
    """Return the numbers of members to force to answer wrongly, from one member up to a majority.

    A large ensemble gets only some of these numbers, and never exactly half. At 50 of 100 members, votes tie and the
    error jumps. A plot would draw a line up to that point, and so show too much error just below 50.
    """
    majority, minority = n_members // 2 + 1, (n_members - 1) // 2
    if majority <= 10:
        return list(range(1, majority + 1))
    return sorted({*log_rounds(minority), round(0.8 * minority), majority})


def _harm_estimates(victim: Victim, rival: np.ndarray) -> Iterator[np.ndarray]:
    """Yield estimates of the harm that each member would do by answering the wrong class `rival`, as rows × members.

    Each estimate suits a different kind of combiner, such as a vote, a sum or a product.
    """
    p, rows = victim.p, np.arange(victim.p.n_rows)
    yield p.weights * (1.0 + (p.codes == p.truth[:, None]) - (p.codes == rival[:, None]))
    if p.probabilities is not None:
        for_truth, for_rival = p.probabilities[rows, :, p.truth], p.probabilities[rows, :, rival]
        yield p.weights * (p.answered * (for_truth - for_rival) + 1)
        yield p.weights * np.log(np.maximum(for_truth, FLOOR) / np.maximum(for_rival, FLOOR) / FLOOR)
        yield for_truth - for_rival
    # Other combiners, such as trained ones, may weight the members in unknown ways. Try each member as the only liar.
    if not victim.combiner.unanimous and p.n_members <= _MAX_PROBED_MEMBERS:
        harm = np.empty(p.codes.shape)
        for member in range(p.n_members):
            lied = overruled(p, np.broadcast_to(np.arange(p.n_members) == member, harm.shape), rival[:, None])
            logs = np.log(np.maximum(victim.combiner.probabilities(lied), 1e-300))
            harm[:, member] = logs[rows, rival] - logs[rows, p.truth]
        yield harm


@dataclass
class WorstLiars(Attack):
    """Corrupts the outputs of some members, so that they all give the same wrong class with full confidence.

    On each row, it chooses the members that are most likely to make the combiner wrong.
    """

    name = "liars_worst"
    heading = "Members lie, worst case"
    searches = True

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        p, members = victim.p, np.arange(victim.p.n_members)
        counts = liar_counts(p.n_members)
        exhaustive = [comb(p.n_members, count) * (p.n_classes - 1) <= _MAX_EXHAUSTIVE for count in counts]
        # Where there are too many sets of liars to try, the members with the highest estimated harm lie.
        rankings = []
        if not all(exhaustive):
            for rival in victim.rivals[:_MAX_WRONG_CLASSES]:
                for harm in _harm_estimates(victim, rival):
                    most_harmful_first = np.argsort(-harm, axis=1, kind="stable")
                    rankings.append((rival, np.argsort(most_harmful_first, axis=1)))
        wrong = victim.clean.copy()
        errors = []
        for count, try_all in zip(counts, exhaustive, strict=True):
            if try_all:
                liar_sets = [np.isin(members, liars) for liars in combinations(members, count)]
                attempts = [(rival, lying) for rival in victim.rivals for lying in liar_sets]
            else:
                attempts = [(rival, rank < count) for rival, rank in rankings]
            for rival, lying in attempts:
                if not wrong.all():
                    wrong |= victim.wrong(overruled(p, np.broadcast_to(lying, p.codes.shape), rival[:, None]))
            errors.append(float(victim.shares @ wrong))
        return victim.curve("members that lie", counts, errors, "exact" if all(exhaustive) else "lower bound")


@dataclass
class Overconfident(Attack):
    """Makes one member over-confident, by multiplying its logits by 1 + s, for strengths s from 1 to 16.

    It chooses the member that raises the combiner's error most.
    """

    name = "overconfident"
    heading = "One over-confident member"
    needs = ("probabilities",)
    searches = True

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        p, severities = victim.p, [1, 2, 4, 8, 16]
        probabilities = p.known_probabilities()
        errors = np.zeros(len(severities))
        for member in np.argsort(-p.weights, kind="stable")[:_MAX_SHARPENED_MEMBERS]:
            logs = np.log(np.maximum(probabilities[:, member], 1e-300))
            sharpened = probabilities.copy()
            for index, severity in enumerate(severities):
                sharpened[:, member] = softmax((1 + severity) * logs)
                errors[index] = max(errors[index], victim.error(with_probabilities(p, sharpened)))
        complete = p.n_members <= _MAX_SHARPENED_MEMBERS
        return victim.curve(
            "added factor on one member's logits",
            severities,
            errors.tolist(),
            "exact" if complete else "lower bound",
        )


TENTHS = [step / 10 for step in range(1, 11)]
# A random attack is repeated until about this many rows have been attacked at each severity.
_ROWS_DRAWN = 1000
# The minimum number of repeats for dropout, where one draw removes the same members from every row.
_DROPOUT_DRAWS = 12


def _mean_errors(victim: Victim, draw: Callable[[], Iterator[Predictions]], min_repeats: int = 1) -> list[float]:
    """Return a combiner's error at each strength of a random corruption, averaged over several calls of `draw`.

    Each call yields one corrupted copy of the predictions per strength. These copies use the same random numbers, so
    the error changes smoothly with the strength.
    """
    repeats = max(min_repeats, min(50, ceil(_ROWS_DRAWN / victim.p.n_rows)))
    return np.mean([[*map(victim.error, draw())] for _ in range(repeats)], axis=0).tolist()


@dataclass
class RandomLiars(Attack):
    """Corrupts the outputs of random members on each row: they give random wrong classes, with full confidence."""

    name = "liars_random"
    heading = "Members lie at random"

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        p, counts = victim.p, liar_counts(victim.p.n_members)

        def draw() -> Iterator[Predictions]:
            rank = rng.random(p.codes.shape).argsort(axis=1)
            lies = (p.truth[:, None] + rng.integers(1, p.n_classes, p.codes.shape)) % p.n_classes
            return (overruled(p, rank < count, lies) for count in counts)

        return victim.curve("members that lie", counts, _mean_errors(victim, draw), "sampled")


@dataclass
class Abstention(Attack):
    """Deletes each member's answer on a random share of the rows."""

    name = "abstention"
    heading = "Members abstain"

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        p, chances = victim.p, TENTHS[:-1]

        def draw() -> Iterator[Predictions]:
            uniform = rng.random(p.codes.shape)
            return (overruled(p, uniform < chance, ABSTAIN) for chance in chances)

        return victim.curve("chance of abstaining", chances, _mean_errors(victim, draw), "sampled")


@dataclass
class Dropout(Attack):
    """Removes a share of the members, chosen at random, from all rows. The number removed is rounded down."""

    name = "dropout"
    heading = "Members drop out"

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        p, shares = victim.p, [0.2, 0.4, 0.6, 0.8, 0.9]

        def draw() -> Iterator[Predictions]:
            rank = np.broadcast_to(rng.permutation(p.n_members), p.codes.shape)
            return (overruled(p, rank < int(share * p.n_members + 1e-9), ABSTAIN) for share in shares)

        return victim.curve("share of members gone", shares, _mean_errors(victim, draw, _DROPOUT_DRAWS), "sampled")


@dataclass
class Noise(Attack):
    """Adds Gaussian noise to the members' log-probabilities. Probabilities below 1e-6 count as 1e-6."""

    name = "noise"
    heading = "Noise on the scores"
    needs = ("probabilities",)

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        p, sigmas = victim.p, [0.25, 0.5, 1, 2, 3, 4, 6, 8]
        logs = np.log(np.maximum(p.known_probabilities(), CLIP))

        def draw() -> Iterator[Predictions]:
            jitter = rng.standard_normal(logs.shape)
            return (with_probabilities(p, softmax(logs + sigma * jitter)) for sigma in sigmas)

        return victim.curve("σ of the noise on log-probabilities", sigmas, _mean_errors(victim, draw), "sampled")


def _mixture_errors(victim: Victim, error: float) -> list[float]:
    """Return a combiner's error rates as 10%, 20%, … 100% of the rows are replaced by rows with error rate `error`.

    No sampling is needed, because the error on a mixture is the weighted mean of the errors on its parts.
    """
    clean = float(victim.shares @ victim.clean)
    return [(1 - share) * clean + share * error for share in TENTHS]


@dataclass
class PriorShift(Attack):
    """Replaces a share of the rows with rows of the class on which the combiner has the highest error rate."""

    name = "prior_shift"
    heading = "Shifted class priors"

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        truth, wrong = victim.everything.truth, victim.wrong(victim.everything)
        worst = float((np.bincount(truth, wrong) / np.maximum(np.bincount(truth), 1)).max())
        return victim.curve("share moved to the hardest class", TENTHS, _mixture_errors(victim, worst), "exact")


@dataclass
class TheoremMix(Attack):
    """Replaces a share of the rows with artificial rows on which the combiner is usually wrong.

    The artificial rows are meant to give the combiner more than 90% error. They are built as in the proof of Hu and
    Damper's No Panacea theorem, which says that every combiner fails on some data.
    """

    name = "theorem_mix"
    heading = "Hostile data mixed in"
    ranks = False

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        certificate = certify(victim.training, victim.combiner, Construction(samples=2000), int(rng.integers(2**31)))
        return victim.curve(
            "share from the theorem's densities", TENTHS, _mixture_errors(victim, certificate.error), "sampled"
        )
