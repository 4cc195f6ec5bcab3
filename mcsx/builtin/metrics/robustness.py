"""The stress tests, as metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx.components import Attack, Combiner, Curve, Evaluation, Meaning, Metric, Plan, Table, Victim
from mcsx.components.metric import Measurements
from mcsx.components.options import option
from mcsx.components.registry import build, registry
from mcsx.errors import warn
from mcsx.jobs.stress.attacks import MOST_ROWS, chosen_attacks, fixed_rules, run_attacks
from mcsx.jobs.stress.densities import Construction, OutsideTheorem, to_scores
from mcsx.jobs.stress.duel import POINTS, fight
from mcsx.jobs.stress.summary import LOWER_BOUND, RULES_TABLE
from mcsx.jobs.stress.theorem import Certificate, certify

_GRID = 101
_USUAL_RULES = ("vote", "sum", "product", "min", "median")


def _needs_of(combiners: list[str] | None) -> tuple[str, ...]:
    return tuple({need for name in combiners or () for need in build(Combiner, name).needs})


class _Stress(Metric):
    unit, direction = "share of rows", "lower"
    by_round = False
    splits = ("test",)
    sets = ("stress",)


@dataclass
class Attacks(_Stress):
    """Error against the severity of each attack on the held-out predictions, for the run's combiner and its rivals."""

    name = "attacks"
    headline = ("stress/*",)
    rows: int = option(MOST_ROWS, "The most rows attacked in a trial; past it they are sampled.", minimum=10)
    attacks: list[Attack | str | dict[str, Any]] | None = option(
        None, "Names, or names with options; by default every attack that applies."
    )

    rivals: list[str] | None = option(
        None, "Combiners attacked beside the run's; by default vote, sum, product, min and median, where they apply."
    )

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return _needs_of(self.rivals)

    def check(self, plan: Plan) -> None:
        super().check(plan)
        chosen_attacks(self.attacks, plan)

    def _rivals(self, case: Evaluation) -> dict[str, Combiner]:
        usual = [rule.name for rule in fixed_rules(case.predictions) if rule.name in _USUAL_RULES]
        rules = [build(Combiner, name) for name in (usual if self.rivals is None else self.rivals)]
        return {rule.title(): rule.fitted(case.training) for rule in rules if rule.title() != case.rule.title()}

    def meaning(self, name: str) -> Meaning:
        given = [build(Attack, spec) for spec in self.attacks or ()]
        known: list[Any] = [*given, *registry().classes(Attack).values()]
        attacked_by = name.removeprefix("stress/").removesuffix("_mean_error")
        is_bound = any(attack.searches for attack in known if attack.name == attacked_by)
        return LOWER_BOUND if is_bound else super().meaning(name)

    def measure(self, case: Evaluation) -> Measurements:
        p, training = case.predictions.in_canonical_order(), case.training.in_canonical_order()
        attacks = chosen_attacks(self.attacks, Plan.of(p))
        by_rule = {
            title: run_attacks(attacks, Victim.of(combiner, p, training, self.rows, case.seed), case.seed)
            for title, combiner in {case.rule.title(): case.combiner, **self._rivals(case)}.items()
        }
        curves = by_rule[case.rule.title()]
        points = [
            {"combiner": title, "attack": name, "severity": severity, "error": error}
            for title, own in by_rule.items()
            for name, curve in own.items()
            for severity, error in zip(curve.severity.tolist(), curve.error.tolist(), strict=True)
        ]
        summary = [{"attack": name, "evidence": c.evidence, "mean_error": c.mean_error} for name, c in curves.items()]
        return {
            **{f"stress/{name}": Curve(c.error, c.severity, c.axis) for name, c in curves.items()},
            **{f"stress/{name}_mean_error": c.mean_error for name, c in curves.items()},
            "stress/summary": Table(summary, ("attack", "evidence")),
            RULES_TABLE: Table(points, ("combiner", "attack", "severity")),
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

    def measure(self, case: Evaluation) -> Measurements:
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
        return _needs_of(self.combiners)

    def measure(self, case: Evaluation) -> Measurements:
        if self.combiners is None:
            rules = fixed_rules(case.predictions)
        else:
            rules = [build(Combiner, name) for name in self.combiners]
        fitted = {rule.title(): rule.fitted(case.training) for rule in rules}
        records = fight(case.predictions, {**fitted, case.rule.title(): case.combiner}, self.points, case.seed)
        return {"stress/duel": Table(records, ("right", "wrong"))} if records else {}
