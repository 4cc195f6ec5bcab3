"""The stress tests as public functions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Combiner, Plan
from mcsx.errors import McsxError, collecting_notes, warn
from mcsx.folds import stratified_folds
from mcsx.options import with_options
from mcsx.predictions import Predictions, checked
from mcsx.registry import Spec, as_list, build, usable
from mcsx.report.charts import Line, Listing
from mcsx.report.page import Page
from mcsx.report.stress_blocks import Attacked, attack_figures
from mcsx.robustness.battery import ATTACKS, MOST_ROWS, attack
from mcsx.robustness.duelling import POINTS, fight
from mcsx.robustness.theorem import Certificate, Construction, certify, check_reads_scores_alone
from mcsx.robustness.victim import AttackCurve, Victim

if TYPE_CHECKING:
    import pandas as pd


def no_panacea(
    p: Predictions, combiner: Spec = "sum", epsilon: float = 0.1, *, seed: int = 0, **options: Any
) -> Certificate:
    """Densities that are high at every row of `p`, and on which the combiner's error exceeds 1 − ε.

    `options` are those of the metric `no_panacea`: density (the paper's P), training_mass, tail, centres,
    radius and samples. A trained combiner learns from `p`.
    """
    settings, rule = with_options(Construction, epsilon=epsilon, **options), build(Combiner, combiner)
    check_reads_scores_alone(rule)
    return certify(p, rule.fitted(checked(p)), settings, seed)


def _ready(
    p: Predictions, combiners: Spec | Sequence[Spec] | None, train: Predictions | None, seed: int
) -> tuple[dict[str, Combiner], Predictions, Predictions]:
    """The fitted combiners, the rows to attack and the training rows."""
    if combiners is None:
        rules = [rule for rule in usable(Combiner, Plan.of(checked(p))).values() if not rule.trained]
    else:
        rules = [build(Combiner, spec) for spec in as_list(combiners)]
    truth = checked(p).known_truth()
    if train is not None:
        p = p.aligned(checked(train).names, train.classes)
    elif any(rule.trained for rule in rules):
        warn(
            "Trained combiners learn from half of the rows, and the other half is attacked; give train= to attack all."
        )
        train, p = (p.take_rows(rows) for rows in stratified_folds(truth, 2, seed, p.groups)[0])
    return {rule.title(): rule.fitted(train or p) for rule in rules}, p, train or p


@dataclass(repr=False)
class Stress:
    """`curves` goes by combiner, then attack. `shifts` holds each attacked row's smallest shift, by combiner."""

    curves: dict[str, dict[str, AttackCurve]]
    shifts: dict[str, np.ndarray]
    notes: list[str]

    @property
    def summary(self) -> "pd.DataFrame":
        """Attacks × combiners: the mean error over each attack's range. The highest in a row breaks first."""
        import pandas as pd

        means = {
            rule: {name: curve.mean_error for name, curve in curves.items()} for rule, curves in self.curves.items()
        }
        return pd.DataFrame(means).rename_axis("attack")

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [
            (rule, name, curve.evidence, *point)
            for rule, curves in self.curves.items()
            for name, curve in curves.items()
            for point in zip(curve.severity, curve.error, strict=True)
        ]
        return pd.DataFrame(rows, columns=["combiner", "attack", "evidence", "severity", "error"])

    def __repr__(self) -> str:
        return f"Mean error under each attack:\n{self.summary.round(3)}"

    def _repr_html_(self) -> str:
        attacked = {
            rule: {
                name: Attacked(Line(rule, c.severity, c.error), c.axis, c.evidence == "lower bound")
                for name, c in curves.items()
            }
            for rule, curves in self.curves.items()
        }
        findings = [
            f"{ATTACKS[name].title}: {row.idxmin()} holds best (mean error {row.min():.1%}), and {row.idxmax()} "
            f"breaks first ({row.max():.1%})."
            if row.max() > row.min()
            else f"{ATTACKS[name].title}: the mean error is {row.min():.1%}."
            for name, row in self.summary.iterrows()
        ]
        table = Listing("Mean error", "The mean height of each curve.", self.summary.reset_index().to_dict("records"))
        return Page(
            "Stress tests",
            ", ".join(self.curves),
            findings,
            [*attack_figures(attacked), table],
            self.notes,
        ).notebook_html()


def stress(
    p: Predictions,
    combiner: Spec | Sequence[Spec] | None = "vote",
    *,
    train: Predictions | None = None,
    rows: int = MOST_ROWS,
    seed: int = 0,
) -> Stress:
    """Attack one combiner, several, or (None) every fixed rule, on held-out predictions; past `rows`, on a sample."""
    with collecting_notes() as notes:
        combiners, p, train = _ready(p, combiner, train, seed)
        victims = {name: Victim.of(fitted, p, train, max(rows, 2), seed) for name, fitted in combiners.items()}
        curves = {name: attack(victim, seed) for name, victim in victims.items()}
    shifts = {
        name: own["shift"].by_row for name, own in curves.items() if "shift" in own and own["shift"].by_row is not None
    }
    for note in notes:
        warn(note)
    return Stress(curves, shifts, notes)


def duel(
    p: Predictions,
    combiners: Sequence[Spec] | None = None,
    *,
    train: Predictions | None = None,
    seed: int = 0,
) -> "pd.DataFrame":
    """For each ordered pair of combiners (by default the fixed rules), where only the first is right."""
    import pandas as pd

    fitted, p, _ = _ready(p, combiners, train, seed)
    if len(fitted) < 2:
        raise McsxError(
            "A duel needs two combiners that suit these predictions. Name them, as in ['vote', 'log_odds']."
        )
    return pd.DataFrame(fight(p, fitted, POINTS, seed))
