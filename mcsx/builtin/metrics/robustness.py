"""Metrics that look for a combiner's failures.

They corrupt the members' answers, build data on which the combiner fails, or find rows on which another combiner does
better.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx.components import Attack, Combiner, Curve, Evaluation, Meaning, Metric, Plan, Table, Victim
from mcsx.components.metric import Measurements
from mcsx.components.options import option
from mcsx.components.registry import build, registry
from mcsx.errors import warn
from mcsx.jobs.stress.attacks import MAX_ROWS, chosen_attacks, fixed_rules, run_attacks
from mcsx.jobs.stress.densities import Construction, OutsideTheorem, to_scores
from mcsx.jobs.stress.duel import SEARCH_ROWS, duel_records
from mcsx.jobs.stress.summary import LOWER_BOUND, RULES_TABLE
from mcsx.jobs.stress.theorem import Certificate, certify

# The number of points along each axis of the grid on which the No Panacea densities are drawn.
_GRID = 101
# The combiners that are attacked by default, for comparison with the run's combiner.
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
    """The error of the run's combiner, and of others for comparison, as attacks corrupt the test predictions."""

    name = "attacks"
    headline = ("stress/*",)
    rows: int = option(
        MAX_ROWS,
        "The maximum number of test rows per train/test split on which the members' outputs are corrupted. Larger "
        "test sets are sampled.",
        minimum=10,
    )
    attacks: list[Attack | str | dict[str, Any]] | None = option(
        None,
        "The ways to corrupt the members' outputs, such as noise or dropout, as names or as names with options. "
        "The default is every attack that works on these members.",
    )
    rivals: list[str] | None = option(
        None,
        "Other combiners to test on corrupted outputs, for comparison. The default is those of vote, sum, product, "
        "min and median that work on these members.",
    )

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return _needs_of(self.rivals)

    def check(self, plan: Plan) -> None:
        super().check(plan)
        chosen_attacks(self.attacks, plan)

    def _rivals(self, case: Evaluation) -> dict[str, Combiner]:
        """Return the fitted combiners that are attacked for comparison with the run's combiner, keyed by title."""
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
            for title, by_attack in by_rule.items()
            for name, curve in by_attack.items()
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
    """The combiner's error on a synthetic data distribution that is built to make it fail.

    The distribution is consistent with the combiner's training rows. Hu and Damper's No Panacea theorem says that such
    a distribution exists. One is built for each train/test split, and is recorded in a table (the certificate).
    """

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
            certificate = certify(case.training.in_canonical_order(), case.combiner, self, case.seed)
        except OutsideTheorem as reason:
            warn(str(reason))
            return {}
        numbers = ("sigma_train", "sigma_wrong", "error", "certified", "radius_proved")
        results: dict[str, float | Table] = {
            f"no_panacea/{name}": float(getattr(certificate, name)) for name in numbers
        }
        results["no_panacea/error_low"] = certificate.low
        results["no_panacea/error_high"] = certificate.high
        results["no_panacea/certificate"] = Table([certificate.record()], "stack")
        # The densities can be drawn only in two dimensions, which means two members and two classes.
        if case.trial == 0 and certificate.training.n_members == certificate.training.n_classes == 2:
            results["no_panacea/densities"] = _density_grid(certificate)
        return results


def _density_grid(certificate: Certificate) -> Table:
    """Evaluate, on a square grid for plotting, the two class densities that were built to make the combiner fail.

    The grid's axes are the two members' scores. It covers the real training rows, and each density's highest peak.
    """
    centres = np.vstack([to_scores(certificate.training), *(density.ball.centre for density in certificate.densities)])
    axis = np.linspace(-1, 1, _GRID) * 1.25 * np.abs(centres).max()
    points = np.dstack(np.meshgrid(axis, axis)).reshape(-1, 2)
    cells = np.column_stack([points, np.exp(certificate.log_density(points))]).round(6).tolist()
    return Table([dict(zip(("x1", "x2", "p1", "p2"), row, strict=True)) for row in cells])


@dataclass
class Duel(_Stress):
    """For every two combiners A and B, how often A is right while B is wrong, with an example of such a row."""

    name = "duel"
    combiners: list[str] | None = option(
        None,
        "The combiners to compare with the run's combiner. The default is all that work on these members and need "
        "no training.",
    )
    points: int = option(
        SEARCH_ROWS,
        "How many synthetic rows to search for an example on which one combiner is right and the other is wrong. They "
        "are used only if no real row is such an example.",
        minimum=200,
    )

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return _needs_of(self.combiners)

    def measure(self, case: Evaluation) -> Measurements:
        if self.combiners is None:
            rules = fixed_rules(case.predictions)
        else:
            rules = [build(Combiner, name) for name in self.combiners]
        fitted = {rule.title(): rule.fitted(case.training) for rule in rules}
        records = duel_records(case.predictions, {**fitted, case.rule.title(): case.combiner}, self.points, case.seed)
        return {"stress/duel": Table(records, ("right", "wrong"))} if records else {}
