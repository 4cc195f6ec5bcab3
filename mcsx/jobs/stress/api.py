"""`mcsx.stress`, which runs attacks on one or more combiners and compares the results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcsx.components import AttackCurve, Plan, Victim
from mcsx.components.registry import Spec, as_list
from mcsx.errors import collecting_notes, warn
from mcsx.jobs.stress.attacks import MAX_ROWS, chosen_attacks, fit_combiners, run_attacks
from mcsx.jobs.stress.summary import Break, StressSummary
from mcsx.predictions import Predictions
from mcsx.results.html.page import Page
from mcsx.results.mlflow.process import autologging_paused
from mcsx.results.publish import Report

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False)
class Stress(Report):
    """The result of `stress`: each combiner's error as each attack gets stronger. A notebook shows it as charts.

    Attributes
    ----------
    curves : dict of str to dict of str to AttackCurve
        The error at each severity, as `curves[combiner][attack]`.
    shifts : dict of str to ndarray
        For each combiner, one value per attacked row: the smallest amount of probability that was found to make the
        decision wrong, when every member moves that amount to a wrong class. Empty if the `shift` attack was not run.
    notes : list of str
        The warnings raised during the tests.
    """

    curves: dict[str, dict[str, AttackCurve]]
    shifts: dict[str, np.ndarray]
    notes: list[str]

    @property
    def summary(self) -> "pd.DataFrame":
        """A table of each combiner's error (columns) under each attack (rows), averaged over the attack's strengths.

        To rank the combiners, use `breaks` instead, which gives the attack strength at which each one starts to fail.
        """
        import pandas as pd

        means = {
            rule: {name: curve.mean_error for name, curve in curves.items()} for rule, curves in self.curves.items()
        }
        return pd.DataFrame(means).rename_axis("attack")

    @property
    def breaks(self) -> "pd.DataFrame":
        """A table of the lowest attack strength that raises each combiner's error by 10 percentage points.

        It has a row per attack and a column per combiner. A value is inf if no strength that was tried raises the error
        that much.
        """
        import pandas as pd

        severities = {
            rule: {name: Break(curve.severity, curve.error).severity for name, curve in curves.items()}
            for rule, curves in self.curves.items()
        }
        return pd.DataFrame(severities).rename_axis("attack")

    def to_frame(self) -> "pd.DataFrame":
        """Return all the curves as a DataFrame, with one row for each combiner, attack and severity."""
        import pandas as pd

        rows = [
            (rule, name, curve.evidence, *point)
            for rule, curves in self.curves.items()
            for name, curve in curves.items()
            for point in zip(curve.severity, curve.error, strict=True)
        ]
        return pd.DataFrame(rows, columns=["combiner", "attack", "evidence", "severity", "error"])

    def __repr__(self) -> str:
        findings = StressSummary.of_curves(self.curves).findings()
        return "\n".join([*findings, "The severity at which each combiner breaks (inf means never):", str(self.breaks)])

    def _page(self) -> Page:
        summary = StressSummary.of_curves(self.curves)
        return Page("Stress tests", ", ".join(self.curves), summary.findings(), list(summary.blocks()), self.notes)


def stress(
    p: Predictions,
    combiner: Spec | Sequence[Spec] | None = "vote",
    *,
    train: Predictions | None = None,
    rows: int = MAX_ROWS,
    seed: int = 0,
    attacks: Spec | Sequence[Spec] | None = None,
) -> Stress:
    """Measure how each combiner's error grows as the members' predictions are corrupted more and more.

    Each attack corrupts the predictions in one way, such as adding noise or making some members lie. An attack's
    strength is called its severity.

    Parameters
    ----------
    p : Predictions
        The members' predictions on held-out rows, with the true labels.
    combiner : str, dict, Combiner, a list of them or None, default "vote"
        The combiners to test. None means every combiner that suits `p` and needs no training.
    train : Predictions, optional
        The predictions that trained combiners learn from. If a combiner needs training and `train` is not given, half
        of the rows of `p` are used for training and the other half are attacked.
    rows : int, default 2000
        The maximum number of rows to attack. If there are more rows, a sample is attacked.
    seed : int, default 0
        The seed for all random draws.
    attacks : str, dict, Attack or a list of them, optional
        The attacks to run. The default is every registered attack that suits `p`.

    Returns
    -------
    Stress
        Each combiner's error at each severity of each attack.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(200) % 2
    >>> p = mcsx.Predictions.from_probabilities(0.3 * y[:, None] + 0.7 * rng.random((200, 5)), y)
    >>> liars = mcsx.stress(p, ["product", "median"], attacks="liars_worst").summary
    >>> liars.idxmax(axis=1).item()
    'product'
    """
    with collecting_notes() as notes, autologging_paused():
        combiners, p, train = fit_combiners(p, combiner, train, seed)
        chosen = chosen_attacks(None if attacks is None else as_list(attacks), Plan.of(p))
        curves, shifts = {}, {}
        for name, fitted in combiners.items():
            victim = Victim.of(fitted, p, train, max(rows, 2), seed)
            curves[name] = run_attacks(chosen, victim, seed)
            shift = curves[name].get("shift")
            if shift and shift.by_row is not None:
                shifts[name] = shift.by_row
    for note in notes:
        warn(note)
    return Stress(curves, shifts, notes)
