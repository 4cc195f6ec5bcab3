"""An example plugin with a generator, a combiner, a metric, a protocol, an attack and an objective.

It uses only mcsx's public API, so you can copy any part of it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import mcsx
from mcsx import toolkit


@dataclass
class Pasting(mcsx.Ensemble):
    """Pasting: each member is fitted on a random sample of the rows, drawn without replacement."""

    name = "pasting"
    size: int = mcsx.option(50, "The number of members.", minimum=1)
    sample: float = mcsx.option(0.3, "The fraction of the rows that each member is fitted on.", above=0, maximum=1)

    def generate(self, training: mcsx.Training) -> Iterator[mcsx.Member]:
        rows = len(training.y)
        for index in range(self.size):
            drawn = training.rng(index).permutation(rows) < self.sample * rows
            yield training.member(index, row_weights=drawn.astype(int))


@dataclass
class PowerMean(mcsx.Combiner):
    """The class with the highest power mean of the members' probabilities. It lies between the sum and max rules."""

    name = "power_mean"
    needs = ("probabilities",)
    unanimous = True
    power: float = mcsx.option(2.0, "The exponent. 1 is the sum rule, and more favours confident members.", above=0)

    def support(self, p: mcsx.Predictions) -> np.ndarray:
        # The axes are r for rows, m for members and k for classes.
        return np.einsum("rm,rmk->rk", p.answered * p.weights, p.known_probabilities() ** self.power)


@dataclass
class Unanimity(mcsx.Metric):
    """The share of rows on which all members give the same answer."""

    name = "unanimity"
    unit = "share of rows"

    def measure(self, case: mcsx.Evaluation) -> dict[str, float]:
        codes = case.predictions.codes
        return {"unanimity": float((codes == codes[:, :1]).all(axis=1).mean())}


@dataclass
class LeaveGroupOut(mcsx.Protocol):
    """Leave-one-group-out cross-validation: each group in turn is the test set."""

    name = "leave_group_out"
    uses_groups = True

    def split(self, rows: mcsx.Rows, seed: int, repeat: int) -> Iterator[toolkit.Fold]:
        if rows.groups is None or len(set(rows.groups)) < 2:
            raise mcsx.McsxError("protocol=leave_group_out needs at least two groups. Add dataset.groups=COLUMN.")
        for group in dict.fromkeys(rows.groups):
            tested = rows.groups == group
            yield np.flatnonzero(~tested), np.flatnonzero(tested)


@dataclass
class Stuck(mcsx.Attack):
    """The members with the highest weights give the same class on every row, as a broken service might."""

    name = "stuck"
    heading = "Members get stuck"

    def run(self, victim: mcsx.Victim, rng: np.random.Generator) -> mcsx.AttackCurve:
        p = victim.p
        rank = np.argsort(np.argsort(-p.weights, kind="stable"))
        counts = toolkit.log_rounds(p.n_members)
        errors = []
        for count in counts:
            stuck = np.broadcast_to(rank < count, p.codes.shape)
            # Try each class as the stuck answer, and report the one that causes the most errors.
            by_class = [victim.error(toolkit.overruled(p, stuck, label)) for label in range(p.n_classes)]
            errors.append(max(by_class))
        return victim.curve("members stuck", counts, errors, "exact")


@dataclass
class WorstRecall(mcsx.Objective):
    """The lowest recall of any class."""

    name = "worst_recall"
    unit = "share of rows"

    def score(self, outcomes: mcsx.Outcomes) -> float:
        correct = np.bincount(outcomes.truth, outcomes.weights * (outcomes.decisions == outcomes.truth))
        total = np.bincount(outcomes.truth, outcomes.weights)
        return float((correct[total > 0] / total[total > 0]).min())


@mcsx.hookimpl
def mcsx_ensembles() -> list[type]:
    return [Pasting]


@mcsx.hookimpl
def mcsx_combiners() -> list[type]:
    return [PowerMean]


@mcsx.hookimpl
def mcsx_metrics() -> list[type]:
    return [Unanimity]


@mcsx.hookimpl
def mcsx_protocols() -> list[type]:
    return [LeaveGroupOut]


@mcsx.hookimpl
def mcsx_attacks() -> list[type]:
    return [Stuck]


@mcsx.hookimpl
def mcsx_objectives() -> list[type]:
    return [WorstRecall]
