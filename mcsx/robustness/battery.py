"""Run every attack that applies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mcsx.errors import warn
from mcsx.robustness import accidents, searches
from mcsx.robustness.balls import OutsideTheorem
from mcsx.robustness.victim import AttackCurve, Victim
from mcsx.seeds import derive_seed

MOST_ROWS = 2000


@dataclass(frozen=True)
class Attack:
    title: str
    run: Callable[[Victim, np.random.Generator], AttackCurve]
    needs_probabilities: bool = False


ATTACKS = {
    "shift": Attack("Smallest shift", searches.shift, True),
    "liars_worst": Attack("Liars, worst case", searches.worst_liars),
    "liars_random": Attack("Liars, at random", accidents.random_liars),
    "dropout": Attack("Members drop out", accidents.dropout),
    "abstention": Attack("Members abstain", accidents.abstention),
    "noise": Attack("Noise on the scores", accidents.noise, True),
    "overconfident": Attack("One over-confident member", searches.overconfident, True),
    "prior_shift": Attack("Shifted class priors", accidents.prior_shift),
    "theorem_mix": Attack("The theorem mixed in", accidents.theorem_mix),
}


def attack(victim: Victim, seed: int) -> dict[str, AttackCurve]:
    """One seed gives every combiner the same accidents."""
    curves, probabilities = {}, victim.p.probabilities
    if probabilities is not None and np.mean(probabilities.max(axis=2) == 1) > 0.9:
        warn(
            "The members are nearly always certain, so noise and over-confidence can do little: that is no sturdiness."
        )
    for name, spec in ATTACKS.items():
        if spec.needs_probabilities and victim.p.probabilities is None:
            warn("The members give labels alone, so the attacks on probabilities are left out.")
            continue
        try:
            curves[name] = spec.run(victim, np.random.default_rng(derive_seed(seed, attack=name)))
        except OutsideTheorem as reason:
            warn(str(reason))
    return curves
