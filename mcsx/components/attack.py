"""The base class of attacks, which corrupt the members' outputs to test a combiner, and their input and result."""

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
    """A combiner's error as the members' outputs are corrupted more and more. Build one with `Victim.curve`.

    The first point has severity zero, and holds the error without any attack.

    Attributes
    ----------
    axis : str
        The label of the chart's x axis. It says what the severity measures, such as how many members give no answer.
    severity, error : ndarray
        The severities that were tried, and the combiner's error at each severity.
    evidence : {"exact", "sampled", "lower bound"}
        How the errors were found: computed exactly, estimated from random draws, or found by a search. A search gives
        only a lower bound, because it may miss a stronger attack.
    by_row : ndarray or None
        For each row, the lowest severity that was found to flip the decision. Only attacks that work on one row at a
        time provide it.
    """

    axis: str
    severity: np.ndarray
    error: np.ndarray
    evidence: Evidence
    by_row: np.ndarray | None = None

    @property
    def mean_error(self) -> float:
        """The mean error over all severities: the area under the curve, divided by the highest severity."""
        return float(np.trapezoid(self.error, self.severity) / self.severity[-1])


@dataclass
class Victim:
    """The input of an attack: a fitted combiner to test, and the members' predictions to corrupt.

    Attributes
    ----------
    combiner : Combiner
        The fitted combiner.
    everything : Predictions
        The members' predictions on all held-out rows.
    training : Predictions
        The predictions that the combiner was fitted on.
    p : Predictions
        The predictions to corrupt. This is `everything`, or a sample of it if there are many rows.
    shares : ndarray of shape (rows,)
        A weight for each row of `p`. Before any attack, the weighted error on `p` equals the error on `everything`.
    """

    combiner: Combiner
    everything: Predictions
    training: Predictions
    p: Predictions
    shares: np.ndarray

    @classmethod
    def of(cls, combiner: Combiner, p: Predictions, training: Predictions, most_rows: int, seed: int) -> "Victim":
        """Build the input of an attack, sampling the rows to attack if there are more than `most_rows`.

        Parameters
        ----------
        combiner : Combiner
            The fitted combiner.
        p : Predictions
            The members' predictions on the held-out rows.
        training : Predictions
            The predictions that the combiner was fitted on.
        most_rows : int
            The maximum number of rows to corrupt. A sample is drawn so that the combiner's error rate stays the same.
        seed : int
            The random seed of the sample.
        """
        if p.n_rows <= most_rows:
            return cls(combiner, p, training, p, np.full(p.n_rows, 1 / p.n_rows))
        rng = np.random.default_rng(seed)
        wrong = combiner.decide(p) != p.known_truth()
        rows, shares = [], []
        for stratum in (np.flatnonzero(wrong), np.flatnonzero(~wrong)):
            if len(stratum):
                n_sampled = max(1, len(stratum) * most_rows // p.n_rows)
                rows.append(rng.choice(stratum, n_sampled, replace=False))
                shares.append(np.full(n_sampled, len(stratum) / p.n_rows / n_sampled))
        return cls(combiner, p, training, p.take_rows(np.concatenate(rows)), np.concatenate(shares))

    def wrong(self, attacked: Predictions) -> np.ndarray:
        """Return a mask of the rows that the combiner gets wrong, given the predictions after an attack."""
        return self.combiner.decide(attacked) != attacked.known_truth()

    def error(self, attacked: Predictions) -> float:
        """Return the combiner's error on `attacked`, which is `self.p` after an attack has changed the answers."""
        return float(self.shares @ self.wrong(attacked))

    @cached_property
    def clean(self) -> np.ndarray:
        """A mask of the rows that the combiner gets wrong before any attack."""
        return self.wrong(self.p)

    @cached_property
    def rivals(self) -> np.ndarray:
        """The wrong classes of each row, ordered from the combiner's highest score to its lowest.

        The array holds class indices and has the shape (classes − 1, rows).
        """
        support = self.combiner.checked_support(self.p)
        is_truth = np.equal.outer(self.p.truth, np.arange(self.p.n_classes))
        return np.lexsort((-support, is_truth), axis=1)[:, :-1].T

    def curve(
        self, axis: str, severities: Sequence[float], errors: Sequence[float], evidence: Evidence = "sampled"
    ) -> AttackCurve:
        """Build an attack's result, adding a first point for the error without any attack.

        Parameters
        ----------
        axis : str
            The label of the chart's x axis. It says what the severity measures, such as how many members abstain.
        severities : sequence of float
            The severities that were tried, in increasing order and all above zero.
        errors : sequence of float
            The combiner's error at each severity.
        evidence : {"sampled", "exact", "lower bound"}, default "sampled"
            Whether the errors were estimated from random draws, computed exactly, or found by a search.
        """
        clean_error = self.shares @ self.clean
        return AttackCurve(axis, np.array([0, *severities]), np.array([clean_error, *errors]), evidence)


class Attack(Component):
    """The base class of attacks, which corrupt the members' answers to test how robust a combiner is.

    Implement `run`, which applies the attack at increasing severities.

    Attributes
    ----------
    heading : str
        The title of the attack's chart. By default it is the attack's name.
    searches : bool, default False
        Set it to True if the errors may be only lower bounds, because a better search could find a stronger attack.
    ranks : bool, default True
        Set it to False if the attack is built to defeat every combiner. Reports then do not rank combiners by it.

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
    ranks: ClassVar[bool] = True

    def run(self, victim: Victim, rng: np.random.Generator) -> AttackCurve:
        """Corrupt the members' outputs at several strengths (severities), and return the combiner's error at each.

        Parameters
        ----------
        victim : Victim
            The fitted combiner, and the members' predictions to corrupt.
        rng : numpy.random.Generator
            The source of any random numbers that the attack needs.

        Returns
        -------
        AttackCurve
            The errors, built with `victim.curve`.
        """
        raise McsxError(f"The attack '{self.name}' must implement run.")
