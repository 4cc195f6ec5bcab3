"""A generator, a combiner, a metric, a protocol, an attack and an objective, on mcsx's public API."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import mcsx
from mcsx import toolkit


@dataclass
class Pasting(mcsx.Ensemble):
    """Each member learns from rows drawn without replacement."""

    name = "pasting"
    size: int = mcsx.option(50, "The number of members.", minimum=1)
    sample: float = mcsx.option(0.3, "The share of the rows that a member sees.", above=0, maximum=1)

    def generate(self, training: mcsx.Training) -> Iterator[mcsx.Member]:
        rows = len(training.y)
        for index in range(self.size):
            drawn = training.rng(index).permutation(rows) < self.sample * rows
            yield training.member(index, row_weights=drawn.astype(int))


@dataclass
class PowerMean(mcsx.Combiner):
    """The class with the highest power mean of probabilities: between the sum rule and the max rule."""

    name = "power_mean"
    needs = ("probabilities",)
    unanimous = True
    power: float = mcsx.option(2.0, "1 is the sum rule; higher favours confident members.", above=0)

    def support(self, p: mcsx.Predictions) -> np.ndarray:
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
    """Each group in turn is the test set."""

    name = "leave_group_out"
    uses_groups = True

    def split(self, rows: mcsx.Rows, seed: int, repeat: int) -> Iterator[toolkit.Fold]:
        if rows.groups is None or len(set(rows.groups)) < 2:
            raise mcsx.McsxError("protocol=leave_group_out needs two groups or more. Give dataset.groups=COLUMN.")
        for group in dict.fromkeys(rows.groups):
            tested = rows.groups == group
            yield np.flatnonzero(~tested), np.flatnonzero(tested)


@dataclass
class Stuck(mcsx.Attack):
    """The members with the most weight give one class on every row, as a broken service may."""

    name = "stuck"
    heading = "Members get stuck"

    def run(self, victim: mcsx.Victim, rng: np.random.Generator) -> mcsx.AttackCurve:
        p = victim.p
        rank = np.argsort(np.argsort(-p.weights, kind="stable"))
        counts, errors = toolkit.log_rounds(p.n_members), []
        for count in counts:
            stuck = np.broadcast_to(rank < count, p.codes.shape)
            by_class = [victim.error(toolkit.overruled(p, stuck, label)) for label in range(p.n_classes)]
            errors.append(max(by_class))
        return victim.curve("members stuck", counts, errors, "exact")


@dataclass
class WorstRecall(mcsx.Objective):
    """The recall of the class that fares worst."""

    name = "worst_recall"
    unit = "share of rows"

    def score(self, outcomes: mcsx.Outcomes) -> float:
        right = np.bincount(outcomes.truth, outcomes.weights * (outcomes.decisions == outcomes.truth))
        rows = np.bincount(outcomes.truth, outcomes.weights)
        return float((right[rows > 0] / rows[rows > 0]).min())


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
