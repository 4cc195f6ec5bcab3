"""The stress tests, as metrics."""

from dataclasses import dataclass

import numpy as np

from mcsx.components import Combiner, Curve, Evaluation, Meaning, Metric, Plan, Table
from mcsx.components.measuring import Results
from mcsx.errors import warn
from mcsx.options import option
from mcsx.registry import build, usable
from mcsx.robustness.balls import OutsideTheorem
from mcsx.robustness.battery import MOST_ROWS, attack
from mcsx.robustness.duelling import POINTS, fight
from mcsx.robustness.scores import to_scores
from mcsx.robustness.theorem import Certificate, Construction, certify
from mcsx.robustness.victim import Victim

_GRID = 101


class _Stress(Metric):
    unit, direction = "share of rows", "lower"
    by_round = False
    splits = ("test",)
    sets = ("stress",)


@dataclass
class Attacks(_Stress):
    """Error against the severity of each attack on the held-out predictions, and each curve's mean."""

    name = "attacks"
    headline = ("stress/*",)
    meanings = {
        f"stress/{name}*": Meaning("share of rows, at least", "lower")
        for name in ("shift", "liars_worst", "overconfident")
    }
    rows: int = option(MOST_ROWS, "The most rows attacked in a trial; past it they are sampled.", minimum=10)

    def measure(self, case: Evaluation) -> Results:
        p, training = case.predictions.in_canonical_order(), case.training.in_canonical_order()
        curves = attack(Victim.of(case.combiner, p, training, self.rows, case.seed), case.seed)
        summary = [{"attack": name, "evidence": c.evidence, "mean_error": c.mean_error} for name, c in curves.items()]
        return {
            **{f"stress/{name}": Curve(c.error, c.severity, c.axis) for name, c in curves.items()},
            **{f"stress/{name}_mean_error": c.mean_error for name, c in curves.items()},
            "stress/summary": Table(summary, ("attack", "evidence")),
        }


@dataclass(kw_only=True)
class NoPanacea(Construction, _Stress):
    """Hu and Damper's densities for this combiner and its training scores, with a certificate for each trial."""

    name = "no_panacea"
    direction = "none"
    meanings = {
        "*/sigma_*": Meaning("log-ratio"),
        "*/certified": Meaning("share of trials"),
        "*/radius_*": Meaning("share of trials"),
    }
    headline = ("no_panacea/error", "no_panacea/sigma_*", "no_panacea/certified")

    def measure(self, case: Evaluation) -> Results:
        try:
            found = certify(case.training.in_canonical_order(), case.combiner, self, case.seed)
        except OutsideTheorem as reason:
            warn(str(reason))
            return {}
        numbers = ("sigma_train", "sigma_wrong", "error", "certified", "radius_proved")
        drawable = not case.trial and len(found.densities[0].ball.centre) == found.training.n_classes == 2
        return {
            **{f"no_panacea/{name}": float(getattr(found, name)) for name in numbers},
            "no_panacea/error_low": found.low,
            "no_panacea/error_high": found.high,
            "no_panacea/certificate": Table([found.record()], "stack"),
            **({"no_panacea/densities": _density_grid(found)} if drawable else {}),
        }


def _density_grid(found: Certificate) -> Table:
    centres = np.vstack([to_scores(found.training), *(density.ball.centre for density in found.densities)])
    axis = np.linspace(-1, 1, _GRID) * 1.25 * np.abs(centres).max()
    points = np.dstack(np.meshgrid(axis, axis)).reshape(-1, 2)
    cells = np.column_stack([points, np.exp(found.log_density(points))]).round(6).tolist()
    return Table([dict(zip(("x1", "x2", "p1", "p2"), row, strict=True)) for row in cells])


@dataclass
class Duel(_Stress):
    """For each ordered pair of combiners, a row on which the first is right and the second wrong."""

    name = "duel"
    combiners: list[str] | None = option(
        None, "The run's combiner meets these; by default every fixed rule that applies."
    )
    points: int = option(POINTS, "Random scores tried where no real row tells a pair apart.", minimum=200)

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple({need for name in self.combiners or () for need in build(Combiner, name).needs})

    def measure(self, case: Evaluation) -> Results:
        if self.combiners is None:
            rules = {name: c for name, c in usable(Combiner, Plan.of(case.predictions)).items() if not c.trained}
        else:
            rules = {name: build(Combiner, name) for name in self.combiners}
        fitted = {name: rule.fitted(case.training) for name, rule in rules.items()}
        records = fight(case.predictions, {**fitted, case.rule.title(): case.combiner}, self.points, case.seed)
        return {"stress/duel": Table(records, ("right", "wrong"))} if records else {}
