"""Harm that comes by chance, or by a change in the data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mcsx import Attack, AttackCurve, Predictions, Victim
from mcsx.builtin.attacks.adversarial import liar_counts
from mcsx.jobs.stress.balls import CLIP
from mcsx.jobs.stress.densities import Construction
from mcsx.jobs.stress.theorem import certify
from mcsx.toolkit import ABSTAIN, overruled, softmax, with_probabilities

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
