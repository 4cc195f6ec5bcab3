"""`mcsx.stress`: the attacks on one combiner or several, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcsx.components import AttackCurve, Plan, Victim
from mcsx.components.registry import Spec, as_list
from mcsx.errors import collecting_notes, warn
from mcsx.jobs.stress.attacks import MOST_ROWS, chosen_attacks, fitted_targets, run_attacks
from mcsx.jobs.stress.summary import Break, StressSummary
from mcsx.predictions import Predictions
from mcsx.results.html.page import Page
from mcsx.results.publish import Report

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False)
class Stress(Report):
    """What `stress` returns. In a notebook it shows the curves.

    Attributes
    ----------
    curves : dict of str to dict of str to AttackCurve
        By combiner, then by attack.
    shifts : dict of str to ndarray
        By combiner, each attacked row's smallest shift.
    notes : list of str
        The cautions.
    """

    curves: dict[str, dict[str, AttackCurve]]
    shifts: dict[str, np.ndarray]
    notes: list[str]

    @property
    def summary(self) -> "pd.DataFrame":
        """Attacks × combiners: the mean error over each attack's range. To rank them, see `breaks`."""
        import pandas as pd

        means = {
            rule: {name: curve.mean_error for name, curve in curves.items()} for rule, curves in self.curves.items()
        }
        return pd.DataFrame(means).rename_axis("attack")

    @property
    def breaks(self) -> "pd.DataFrame":
        """Attacks × combiners: the least severity that adds 10 points to the clean error; inf if none does."""
        import pandas as pd

        severities = {
            rule: {name: Break(curve.severity, curve.error).severity for name, curve in curves.items()}
            for rule, curves in self.curves.items()
        }
        return pd.DataFrame(severities).rename_axis("attack")

    def to_frame(self) -> "pd.DataFrame":
        """Every curve, a row for each point."""
        import pandas as pd

        rows = [
            (rule, name, curve.evidence, *point)
            for rule, curves in self.curves.items()
            for name, curve in curves.items()
            for point in zip(curve.severity, curve.error, strict=True)
        ]
        return pd.DataFrame(rows, columns=["combiner", "attack", "evidence", "severity", "error"])

    def __repr__(self) -> str:
        return "\n".join(
            [*StressSummary.of_curves(self.curves).findings(), "The severity at which each breaks:", str(self.breaks)]
        )

    def _page(self) -> Page:
        summary = StressSummary.of_curves(self.curves)
        return Page("Stress tests", ", ".join(self.curves), summary.findings(), list(summary.blocks()), self.notes)


def stress(
    p: Predictions,
    combiner: Spec | Sequence[Spec] | None = "vote",
    *,
    train: Predictions | None = None,
    rows: int = MOST_ROWS,
    seed: int = 0,
    attacks: Spec | Sequence[Spec] | None = None,
) -> Stress:
    """Attack combiners on held-out predictions.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    combiner : str, dict, Combiner, a list of them or None, default "vote"
        None means every fixed rule.
    train : Predictions, optional
        What trained combiners learn from. Without it, half of the rows train them and the rest are used.
    rows : int, default 2000
        The most rows attacked; past it they are sampled.
    seed : int, default 0
        Decides every draw.
    attacks : str, dict, Attack or a list of them, optional
        By default every registered attack that applies.

    Returns
    -------
    Stress
        Error against severity.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(200) % 2
    >>> p = mcsx.Predictions.from_probabilities(0.3 * y[:, None] + 0.7 * rng.random((200, 5)), y)
    >>> liars = mcsx.stress(p, ["product", "median"], attacks="liars_worst").summary
    >>> liars.idxmax(axis=1).item()
    'product'
    """
    with collecting_notes() as notes:
        combiners, p, train = fitted_targets(p, combiner, train, seed)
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
