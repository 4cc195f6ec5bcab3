"""Attacks, the fitted combiner that they are aimed at, and the curves that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from mcsx.components.base import Component
from mcsx.components.combiner import Combiner
from mcsx.errors import McsxError
from mcsx.predictions import Predictions

Evidence = Literal["exact", "lower bound", "sampled"]


@dataclass(frozen=True)
class AttackCurve:
    """Error against severity, from the clean error at zero. `Victim.curve` builds one.

    Attributes
    ----------
    axis : str
        What the severity counts.
    severity, error : ndarray
        The points.
    evidence : {"exact", "sampled", "lower bound"}
        A search can only give a lower bound on the error.
    by_row : ndarray or None
        The least severity found to flip each row, from an attack that goes row by row.
    """

    axis: str
    severity: np.ndarray
    error: np.ndarray
    evidence: Evidence
    by_row: np.ndarray | None = None

    @property
    def mean_error(self) -> float:
        """The area under the curve, over the range of severity."""
        return float(np.trapezoid(self.error, self.severity) / self.severity[-1])


@dataclass
class Victim:
    """A fitted combiner and the rows that it is attacked on, as an attack is given them.

    Attributes
    ----------
    combiner : Combiner
        Fitted.
    everything : Predictions
        All held-out rows.
    training : Predictions
        What the combiner learned from.
    p : Predictions
        The rows to attack: `everything`, or a sample of it.
    shares : ndarray of shape (rows,)
        The weights of those rows, under which the clean error is that of `everything`.
    """

    combiner: Combiner
    everything: Predictions
    training: Predictions
    p: Predictions
    shares: np.ndarray

    @classmethod
    def of(cls, combiner: Combiner, p: Predictions, training: Predictions, most_rows: int, seed: int) -> "Victim":
        """A victim with at most so many rows to attack.

        Parameters
        ----------
        combiner : Combiner
            Fitted.
        p, training : Predictions
            The held-out rows, and those that it learned from.
        most_rows : int
            Past it, right and wrong rows are sampled in proportion.
        seed : int
            Decides the sample.
        """
        if p.n_rows <= most_rows:
            return cls(combiner, p, training, p, np.full(p.n_rows, 1 / p.n_rows))
        rng, wrong = np.random.default_rng(seed), combiner.decide(p) != p.known_truth()
        rows, shares = [], []
        for stratum in (np.flatnonzero(wrong), np.flatnonzero(~wrong)):
            if len(stratum):
                rows.append(rng.choice(stratum, max(1, len(stratum) * most_rows // p.n_rows), replace=False))
                shares.append(np.full(len(rows[-1]), len(stratum) / p.n_rows / len(rows[-1])))
        return cls(combiner, p, training, p.take_rows(np.concatenate(rows)), np.concatenate(shares))

    def wrong(self, attacked: Predictions) -> np.ndarray:
        """Which rows the combiner gets wrong.

        `attacked`: The rows, after an attack.
        """
        return self.combiner.decide(attacked) != attacked.known_truth()

    def error(self, attacked: Predictions) -> float:
        """The combiner's error.

        `attacked`: The rows of `p`, after an attack.
        """
        return float(self.shares @ self.wrong(attacked))

    @cached_property
    def clean(self) -> np.ndarray:
        """Which rows are wrong before any attack."""
        return self.wrong(self.p)

    @cached_property
    def rivals(self) -> np.ndarray:
        """(Classes − 1) × rows: each row's wrong classes, the best supported first."""
        support = self.combiner.checked_support(self.p)
        is_truth = np.equal.outer(self.p.truth, np.arange(self.p.n_classes))
        return np.lexsort((-support, is_truth), axis=1)[:, :-1].T

    def curve(
        self, axis: str, severities: Sequence[float], errors: Sequence[float], evidence: Evidence = "sampled"
    ) -> AttackCurve:
        """An attack's result, with the clean error put before it.

        Parameters
        ----------
        axis : str
            What the severity counts.
        severities : sequence of float
            Rising, and above zero.
        errors : sequence of float
            The error at each.
        evidence : {"sampled", "exact", "lower bound"}, default "sampled"
            How they were found.
        """
        clean_error = self.shares @ self.clean
        return AttackCurve(axis, np.array([0, *severities]), np.array([clean_error, *errors]), evidence)


class Attack(Component):
    """A way to harm the members' answers, by degrees. Implement `run`.

    Attributes
    ----------
    heading : str
        The title of its chart; by default its name.
    searches : bool, default False
        True if its errors may be lower bounds, which a cleverer attacker could raise.

    Examples
    --------
    >>> @dataclass
    ... class FirstSilent(mcsx.Attack):
    ...     name = "first_silent"
    ...     def run(self, victim, rng):
    ...         first = np.broadcast_to(np.arange(victim.p.n_members) == 0, victim.p.codes.shape)
    ...         error = victim.error(toolkit.overruled(victim.p, first, toolkit.ABSTAIN))
    ...         return victim.curve("members silent", [1], [error], "exact")
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> mcsx.stress(p, attacks=FirstSilent()).curves["vote"]["first_silent"].error.tolist()
    [0.0, 0.25]
    """

    kind = "attack"
    heading: ClassVar[str] = ""
    searches: ClassVar[bool] = False

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        """Attack at several severities.

        Parameters
        ----------
        victim : Victim
            The combiner and the rows.
        rng : numpy.random.Generator
            For any draw.

        Returns
        -------
        AttackCurve
            From `victim.curve`.
        """
        raise McsxError(f"The attack '{self.name}' must implement run.")
