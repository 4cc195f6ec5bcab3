"""Report how strong each attack must be to raise each combiner's error sharply, in text, a table and a figure."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcsx.components import Attack, AttackCurve, Meaning
from mcsx.components.registry import registry
from mcsx.errors import counted, listing
from mcsx.results.files import ALL_CURVES, PROFILES, table_file
from mcsx.results.html.charts import ERROR, Block, Figure, Line, Lines, Listing
from mcsx.results.result import Result

# A combiner counts as broken once its error is this far above its error without an attack.
MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Break:
    """One combiner's errors under one attack, and the attack strength (severity) at which its error rises sharply."""

    severities: np.ndarray
    errors: np.ndarray

    @property
    def severity(self) -> float:
        """Return the lowest attack strength tried that raises the error by `MARGIN`, or infinity if none does."""
        broken = self.severities[self.errors >= self.errors[0] + MARGIN - 1e-12]
        return float(broken[0]) if len(broken) else math.inf

    @property
    def breaks(self) -> bool:
        return math.isfinite(self.severity)

    @property
    def error(self) -> float:
        """Return the error at the first attack strength that raises it by `MARGIN`, or else at the last strength."""
        return self.error_at(self.severity)

    def error_at(self, severity: float) -> float:
        return float(np.interp(severity, self.severities, self.errors))

    def is_more_fragile_than(self, other: Break) -> bool:
        """Return whether an attack harms this combiner clearly more than it harms `other`.

        A combiner breaks at the lowest attack strength that raises its error by `MARGIN`. This combiner must break no
        later than `other`, and must also have a clearly higher error at that strength. Without the second condition,
        `other` could look robust only because its error was already high before the attack.
        """
        gap = MARGIN if self.severity == other.severity else MARGIN / 2
        return self.breaks and self.severity <= other.severity and self.error >= other.error_at(self.severity) + gap


RULES_TABLE = "stress/rules"
# The unit that marks stored errors as lower bounds, because the attack's search may have missed worse cases.
LOWER_BOUND = Meaning("share of rows, at least", "lower")
_BREAK_DEFINITION = (
    f"A combiner “breaks” once an attack is strong enough to raise its error by {100 * MARGIN:.0f} percentage points."
)


class Attacked(NamedTuple):
    """The result of one attack on one combiner.

    `line` is the error at each attack strength, and `axis` says how the strength is measured. `is_bound` is True if the
    errors are only lower bounds, because a better search might find a more harmful attack.
    """

    line: Line
    axis: str
    is_bound: bool


def _heading(attack: str) -> str:
    """Return an attack's heading, or its name if it has no heading or its plugin is not installed."""
    registered = registry().classes(Attack).get(attack)
    return registered.heading if registered and registered.heading else attack


def _ranks(attack: str) -> bool:
    """Return whether an attack can be used to rank combiners. Return True if its plugin is not installed."""
    return registry().classes(Attack).get(attack, Attack).ranks


def _attack_curves(result: Result, label: str) -> Iterator[tuple[str, Attacked]]:
    for name, band in result.curves.items():
        if name.startswith("stress/") and f"{name}_mean_error" in result.metrics:
            is_bound = result.meanings[name] == LOWER_BOUND
            yield name.removeprefix("stress/"), Attacked(Line(label, band.x, band.mean), band.axis, is_bound)


@dataclass
class StressSummary:
    """A report section that ranks combiners by how well they resist attacks on the members' predictions.

    `curves[attack][combiner]` is the error at each attack strength. `numbers` is the data file that the section links
    to. `chosen` names the combiner that the user chose, if the others were attacked only for comparison.
    """

    curves: dict[str, dict[str, Attacked]]
    numbers: str = ""
    chosen: str = ""

    @classmethod
    def of_runs(cls, results: Mapping[str, Result]) -> StressSummary:
        curves: dict[str, dict[str, Attacked]] = defaultdict(dict)
        for label, result in results.items():
            for attack, attacked in _attack_curves(result, label):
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
        for (attack, rule), curve_points in points.items():
            # Skip an attack that did not apply to the run's combiner. For example, theorem_mix excludes some combiners.
            if attack in curves and rule != chosen:
                x, y = np.array(sorted(curve_points)).T
                line = Line(rule, x if (x % 1).any() else x.astype(int), y)
                curves[attack][rule] = curves[attack][chosen]._replace(line=line)
        return cls(curves, table_file(RULES_TABLE) if rows else PROFILES, chosen)

    @classmethod
    def of_curves(cls, by_rule: Mapping[str, Mapping[str, AttackCurve]]) -> StressSummary:
        curves: dict[str, dict[str, Attacked]] = defaultdict(dict)
        for rule, by_attack in by_rule.items():
            for attack, curve in by_attack.items():
                line = Line(rule, curve.severity, curve.error)
                curves[attack][rule] = Attacked(line, curve.axis, curve.evidence == "lower bound")
        return cls(curves)

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(rule for by_rule in self.curves.values() for rule in by_rule))

    @property
    def _ranking_attacks(self) -> list[str]:
        return [attack for attack in self.curves if _ranks(attack)]

    def breaks(self, attack: str) -> dict[str, Break]:
        """Return the attack strength at which each combiner's error rises by `MARGIN`, with the most fragile first."""
        breaks = {rule: Break(np.asarray(a.line.x), np.asarray(a.line.y)) for rule, a in self.curves[attack].items()}
        return dict(sorted(breaks.items(), key=lambda item: (item[1].severity, -item[1].error)))

    def _axis(self, attack: str) -> str:
        return next(iter(self.curves[attack].values())).axis

    def _most_fragile(self, attack: str) -> list[str]:
        """Return the combiners whose error rises by `MARGIN` at the lowest strength of this attack.

        Return an empty list if no other combiner resists the attack clearly better.
        """
        breaks = self.breaks(attack)
        first = next(iter(breaks.values()))
        if not any(map(first.is_more_fragile_than, breaks.values())):
            return []
        return [
            rule
            for rule, other in breaks.items()
            if other.severity == first.severity and not first.is_more_fragile_than(other)
        ]

    def _most_robust(self, attack: str) -> list[str]:
        """Return the combiners that resist longest as the attack gets stronger, before their error rises by `MARGIN`.

        Only combiners that resist this attack clearly better than the worst combiner are considered.
        """
        breaks = self.breaks(attack)
        first = next(iter(breaks.values()))
        better = {rule: other for rule, other in breaks.items() if first.is_more_fragile_than(other)}
        last = list(better.values())[-1]
        return [
            rule
            for rule, other in better.items()
            if other.severity == last.severity and not other.is_more_fragile_than(last)
        ]

    def findings(self) -> list[str]:
        if not self._ranking_attacks:
            return self._unranked()
        findings = [self._ranking()] if len(self.rules) > 1 else []
        described = self.rules[0] if len(self.rules) == 1 else self.chosen
        if described in self.rules:
            findings.append(self._describe_combiner(described))
        scope = [_BREAK_DEFINITION, f"The attacks were run on {listing(self.rules)}.", *self._unranked()]
        findings.insert(1, " ".join(scope))
        return findings

    def _unranked(self) -> list[str]:
        """Return a sentence for each attack that is left out of the rankings and the counts."""
        return [
            f"“{_heading(attack)}” is built to defeat every combiner, so it is drawn but not counted or ranked."
            for attack in self.curves
            if not _ranks(attack)
        ]

    def _ranking(self) -> str:
        """Return sentences that name the combiners that fail first under the most attacks, and give an example."""
        fragile = {attack: rules for attack in self._ranking_attacks if (rules := self._most_fragile(attack))}
        if not fragile:
            return (
                "No combiner is clearly the most fragile: under each attack, either none breaks, or the first to break "
                "is not clearly worse than the others."
            )
        counts = Counter(rule for rules in fragile.values() for rule in rules)
        top_count = max(counts.values())
        worst = [rule for rule, count in counts.items() if count == top_count]
        if len(fragile) == 1:
            telling_attacks = "the one attack that shows a clear difference"
        else:
            telling_attacks = f"{top_count} of the {len(fragile)} attacks that show a clear difference"
        if len(worst) == len(self.rules):
            ranking_sentence = f"No combiner is the most fragile overall: each breaks first under {telling_attacks}."
        elif len(worst) == 1:
            ranking_sentence = f"{worst[0]} is the most fragile: it breaks first under {telling_attacks}."
        else:
            ranking_sentence = f"{listing(worst, 4)} are the most fragile: each breaks first under {telling_attacks}."
        # The clearest example is the attack under which this combiner is furthest behind the others.
        rule = worst[0]
        attack = max((name for name in fragile if rule in fragile[name]), key=lambda a: self._excess_error(a, rule))
        example = self.breaks(attack)[rule]
        at_least = "at least " if self.curves[attack][rule].is_bound and round(example.error, 3) < 1 else ""
        return (
            f"{ranking_sentence} Under “{_heading(attack)}” "
            f"({self._axis(attack)}: {example.severity:g}), the error of {rule} rises from {example.errors[0]:.1%} to "
            f"{at_least}{example.error:.1%}."
        )

    def _excess_error(self, attack: str, rule: str) -> float:
        """Return the error of the combiner `rule` minus the mean error of all combiners, under one attack.

        The errors are taken at the lowest attack strength that raises the error of `rule` by `MARGIN`.
        """
        breaks = self.breaks(attack)
        mean_error = float(np.mean([other.error_at(breaks[rule].severity) for other in breaks.values()]))
        return breaks[rule].error - mean_error

    def _describe_combiner(self, rule: str) -> str:
        attacks = [attack for attack in self._ranking_attacks if rule in self.curves[attack]]
        breaks = {attack: self.breaks(attack)[rule] for attack in attacks}
        survived = [f"“{_heading(attack)}”" for attack, outcome in breaks.items() if not outcome.breaks]
        combiner_name = f"This run's combiner, {rule}," if self.chosen else rule
        text = f"{combiner_name} breaks under {len(breaks) - len(survived)} of {counted(len(breaks), 'attack')}."
        if survived:
            text += f" No break was found under {listing(survived)}."
        return text

    def rows(self) -> list[dict[str, str]]:
        """Return a table of the most fragile and most robust combiners under each attack that can rank them."""
        rows = []
        for attack in self._ranking_attacks:
            breaks = self.breaks(attack)
            first = next(iter(breaks.values()))
            row = {"attack": _heading(attack), "severity": self._axis(attack)}
            if len(self.rules) == 1:
                row["breaks"] = _describe_break([first])
            elif fragile := self._most_fragile(attack):
                for column, rules in (("breaks first", fragile), ("most robust", self._most_robust(attack))):
                    row[column] = f"{listing(rules, 4)}: {_describe_break([breaks[rule] for rule in rules])}"
            else:
                text = f"no clear order (first break at {first.severity:g})" if first.breaks else "none breaks"
                row |= {"breaks first": text, "most robust": ""}
            rows.append(row)
        return rows

    def blocks(self, name: str = "stress", title_suffix: str = "") -> Iterator[Block]:
        """Yield the table and the figure for a report. `title_suffix` ends their titles, as in " on iris"."""
        if not self.curves:
            return
        caption = (
            f"Severity is the strength of an attack. A combiner breaks when its error rises by {100 * MARGIN:g} "
            "percentage points. Each cell gives the lowest tested severity at which this happens, and the error "
            "there. “Never” means that no tested severity broke the combiner."
        )
        if rows := self.rows():
            yield Listing(f"What breaks first{title_suffix}", caption, rows, self.numbers)
        panels = []
        for attack, by_rule in self.curves.items():
            title = _heading(attack)
            if any(curve.is_bound for curve in by_rule.values()):
                title += " (≥)"
            panels.append(Lines([curve.line for curve in by_rule.values()], self._axis(attack), ERROR, title))
        caption = (
            "The error as each attack gets stronger, starting from no attack. In a chart marked ≥, mcsx searched for "
            "the most harmful attack but may have missed it, so the worst error may be higher."
        )
        title = f"Error under attack{title_suffix}"
        caption = " ".join([caption, *self._unranked()])
        yield Figure(name, title, caption, panels, self.numbers, share_y=True, labels=self.rules)


def _describe_break(breaks: list[Break]) -> str:
    """Return text such as "at 0.9 (14% to 21% error)" for combiners that all fail at one attack strength.

    Here 0.9 is that strength, and 14% and 21% are the lowest and highest of the combiners' errors at it.
    """
    if not breaks[0].breaks:
        return "never breaks"
    errors = [outcome.error for outcome in breaks]
    lowest, highest = f"{min(errors):.0%}", f"{max(errors):.0%}"
    error_range = lowest if lowest == highest else f"{lowest} to {highest}"
    return f"at {breaks[0].severity:g} ({error_range} error)"
