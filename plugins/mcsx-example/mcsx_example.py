"""One generator, one combiner and one metric, on mcsx's public API."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import mcsx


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


@mcsx.hookimpl
def mcsx_ensembles() -> list[type]:
    return [Pasting]


@mcsx.hookimpl
def mcsx_combiners() -> list[type]:
    return [PowerMean]


@mcsx.hookimpl
def mcsx_metrics() -> list[type]:
    return [Unanimity]
