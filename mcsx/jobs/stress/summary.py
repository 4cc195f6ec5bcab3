"""Summarise where each combiner breaks under attack, in sentences, a table and a figure."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcsx.components import Attack, AttackCurve, Meaning
from mcsx.components.registry import registry
from mcsx.errors import listing
from mcsx.results.files import ALL_CURVES, PROFILES, table_file
from mcsx.results.html.charts import ERROR, Block, Figure, Line, Lines, Listing
from mcsx.results.result import Result

# A rule has broken once its error stands this far above its own clean error.
MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Break:
    """A rule's errors by severity, read for where it breaks: at a severity that was measured, never between two."""

    severities: np.ndarray
    errors: np.ndarray

    @property
    def severity(self) -> float:
        """Infinite if it breaks at none."""
        broken = self.severities[self.errors >= self.errors[0] + MARGIN - 1e-12]
        return float(broken[0]) if len(broken) else math.inf

    @property
    def breaks(self) -> bool:
        return math.isfinite(self.severity)

    @property
    def error(self) -> float:
        """Where it breaks, or else at the last severity."""
        return self.error_at(self.severity)

    def error_at(self, severity: float) -> float:
        return float(np.interp(severity, self.severities, self.errors))

    def is_frailer_than(self, other: Break) -> bool:
        """It must also err more there: a rule that starts badly has further to go, and is no sturdier for that."""
        gap = MARGIN if self.severity == other.severity else MARGIN / 2
        return self.breaks and self.severity <= other.severity and self.error >= other.error_at(self.severity) + gap


RULES_TABLE = "stress/rules"
# How a stored result marks the errors of an attack that searches, and so may have missed worse cases.
LOWER_BOUND = Meaning("share of rows, at least", "lower")
_MEANING = f"A rule breaks where its error first stands {100 * MARGIN:.0f} points above its clean error."
_ALONE = "No rival was attacked: none was asked for, or they need probabilities where the members give labels."


class Attacked(NamedTuple):
    line: Line
    axis: str
    is_bound: bool


def _heading(attack: str) -> str:
    """A stored result may name an attack that is not installed here."""
    registered = registry().classes(Attack).get(attack)
    return registered.heading if registered and registered.heading else attack


def _own_curves(result: Result, label: str) -> Iterator[tuple[str, Attacked]]:
    for name, band in result.curves.items():
        if name.startswith("stress/") and f"{name}_mean_error" in result.metrics:
            is_bound = result.meanings[name] == LOWER_BOUND
            yield name.removeprefix("stress/"), Attacked(Line(label, band.x, band.mean), band.axis, is_bound)


@dataclass
class StressSummary:
    """`curves` goes by attack, then by rule. `chosen` is the run's own rule, where the others are its rivals."""

    curves: dict[str, dict[str, Attacked]]
    numbers: str = ""
    chosen: str = ""

    @classmethod
    def of_runs(cls, results: Mapping[str, Result]) -> StressSummary:
        curves: dict[str, dict[str, Attacked]] = defaultdict(dict)
        for label, result in results.items():
            for attack, attacked in _own_curves(result, label):
                curves[attack][label] = attacked
        return cls(curves, ALL_CURVES)

    @classmethod
    def of_run(cls, result: Result) -> StressSummary:
        rows = result.tables.get(RULES_TABLE, [])
        chosen = rows[0]["combiner"] if rows else result.config["combiner"]["name"]
        curves = cls.of_runs({chosen: result}).curves
        points = defaultdict(list)
        for row in rows:
            points[row["attack"], row["combiner"]].append((float(row["severity"]), row["error"]))
        for (attack, rule), own in points.items():
            # The theorem has no hold on some rules; an attack that the run's own escaped is left out.
            if attack in curves and rule != chosen:
                like, (x, y) = curves[attack][chosen], np.array(sorted(own)).T
                curves[attack][rule] = like._replace(line=Line(rule, x if (x % 1).any() else x.astype(int), y))
        return cls(curves, table_file(RULES_TABLE) if rows else PROFILES, chosen)

    @classmethod
    def of_curves(cls, by_rule: Mapping[str, Mapping[str, AttackCurve]]) -> StressSummary:
        curves: dict[str, dict[str, Attacked]] = defaultdict(dict)
        for rule, own in by_rule.items():
            for attack, curve in own.items():
                line = Line(rule, curve.severity, curve.error)
                curves[attack][rule] = Attacked(line, curve.axis, curve.evidence == "lower bound")
        return cls(curves)

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(rule for own in self.curves.values() for rule in own))

    def breaks(self, attack: str) -> dict[str, Break]:
        """By rule, the frailest first."""
        found = {rule: Break(np.asarray(a.line.x), np.asarray(a.line.y)) for rule, a in self.curves[attack].items()}
        return dict(sorted(found.items(), key=lambda item: (item[1].severity, -item[1].error)))

    def _axis(self, attack: str) -> str:
        return next(iter(self.curves[attack].values())).axis

    def _frailest(self, attack: str) -> list[str]:
        """Nobody, where the attack tells no rules apart."""
        breaks = self.breaks(attack)
        first = next(iter(breaks.values()))
        level = [
            rule for rule, own in breaks.items() if own.severity == first.severity and not first.is_frailer_than(own)
        ]
        return level if any(map(first.is_frailer_than, breaks.values())) else []

    def _sturdiest(self, attack: str) -> list[str]:
        breaks = self.breaks(attack)
        first = next(iter(breaks.values()))
        better = {rule: own for rule, own in breaks.items() if first.is_frailer_than(own)}
        last = list(better.values())[-1]
        return [rule for rule, own in better.items() if own.severity == last.severity and not own.is_frailer_than(last)]

    def findings(self) -> list[str]:
        if not self.curves:
            return []
        own = [self._fate(rule) for rule in self.rules if rule == self.chosen or len(self.rules) == 1]
        if len(self.rules) == 1:
            return [*own, f"{_MEANING} {_ALONE}"]
        return [self._ranking(), f"{_MEANING} The rules attacked are {listing(self.rules)}.", *own]

    def _ranking(self) -> str:
        frailest = {attack: rules for attack in self.curves if (rules := self._frailest(attack))}
        if not frailest:
            return "No rule breaks before the others: no attack tells them apart."
        counts = Counter(rule for rules in frailest.values() for rule in rules)
        first = [rule for rule, count in counts.items() if count == max(counts.values())]
        # The clearest case is the one in which the other rules fare best.
        attack = min((a for a in frailest if first[0] in frailest[a]), key=lambda a: self._others_harm(a, first[0]))
        own = self.breaks(attack)[first[0]]
        count = counts[first[0]]
        share = (
            f"{count} of the {len(frailest)} attacks that tell" if len(frailest) > 1 else "the one attack that tells"
        )
        return (
            f"{listing(first, 4)} break{'s' * (len(first) == 1)} first, under {share} the rules apart. Under "
            f"“{_heading(attack)}” ({self._axis(attack)}: {own.severity:g}), its error goes from {own.errors[0]:.1%} "
            f"to {own.error:.1%}."
        )

    def _others_harm(self, attack: str, rule: str) -> float:
        breaks = self.breaks(attack)
        return float(np.mean([other.error_at(breaks[rule].severity) for other in breaks.values()])) - breaks[rule].error

    def _fate(self, rule: str) -> str:
        own = {attack: self.breaks(attack)[rule] for attack in self.curves if rule in self.curves[attack]}
        held = [f"“{_heading(attack)}”" for attack, found in own.items() if not found.breaks]
        subject = f"This run's combiner, {rule}," if self.chosen else rule
        rest = f" It holds under {listing(held)}." if held else ""
        return f"{subject} breaks under {len(own) - len(held)} of the {len(own)} attacks.{rest}"

    def rows(self) -> list[dict[str, str]]:
        """For each attack, who breaks first and who holds best."""
        rows = []
        for attack in self.curves:
            breaks, row = self.breaks(attack), {"attack": _heading(attack), "severity": self._axis(attack)}
            first = next(iter(breaks.values()))
            if len(self.rules) == 1:
                row["breaks"] = _point([first])
            elif frailest := self._frailest(attack):
                for column, rules in (("breaks first", frailest), ("holds best", self._sturdiest(attack))):
                    row[column] = f"{listing(rules, 4)}: {_point([breaks[rule] for rule in rules])}"
            else:
                level = f"none stands out, from {first.severity:g} on" if first.breaks else "none breaks"
                row |= {"breaks first": level, "holds best": ""}
            rows.append(row)
        return rows

    def blocks(self, name: str = "stress", where: str = "") -> Iterator[Block]:
        if not self.curves:
            return
        reading = "The least severity tried at which a rule has broken, with its error there."
        yield Listing(f"What breaks first{where}", reading, self.rows(), self.numbers)
        panels = []
        for attack, own in self.curves.items():
            title = _heading(attack) + " (≥)" * any(curve.is_bound for curve in own.values())
            panels.append(Lines([curve.line for curve in own.values()], self._axis(attack), ERROR, title))
        reading = (
            "Error on the held-out rows as each attack grows, starting from the clean error. The later a curve rises, "
            "the sturdier the rule. A chart marked ≥ comes from a search: a cleverer attacker may do more harm."
        )
        yield Figure(name, f"How it breaks{where}", reading, panels, self.numbers, share_y=True, labels=self.rules)


def _point(equals: list[Break]) -> str:
    """Of rules that break at one severity."""
    errors = dict.fromkeys(f"{end(found.error for found in equals):.0%}" for end in (min, max))
    return f"at {equals[0].severity:g} ({' to '.join(errors)} errors)" if equals[0].breaks else "never breaks"
