"""Compare a batch of new rows with a recommendation's baseline."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mcsx.errors import warn
from mcsx.jobs.monitor import labelled, signals
from mcsx.jobs.monitor.batch import Batch
from mcsx.jobs.monitor.changes import (
    ALL_MEMBERS,
    MIN_MEMBERS,
    THE_RULE,
    Check,
    Samples,
    count_tests,
    find_changed_members,
    others_moved,
)
from mcsx.jobs.monitor.trends import trend_records
from mcsx.recommendation.api import Recommendation
from mcsx.recommendation.baseline import Baseline, Observations
from mcsx.recommendation.observing import observe

Cause = Literal["none", "members", "rows", "members and rows", "unclear"]
# Why the cause of an alarm is unclear.
Obstacle = Literal["few members", "cascade", "weak evidence", "labels only"]
# With fewer rows or groups than this, only a very large change raises an alarm.
_FEW_GROUPS = 30


@dataclass(repr=False)
class MonitorOutcome:
    """The numbers that the monitor computes. The subclass `Monitoring` documents the public ones."""

    cause: Cause
    changed: list[str]
    checks: list[dict[str, Any]]
    n_rows: int
    n_random: int
    deferred: dict[str, float]
    cost: dict[str, float]
    accuracy: dict[str, float]
    guarantee: dict[str, Any]
    new_models: list[dict[str, Any]]
    trends: list[dict[str, Any]]
    to_label: list[dict[str, Any]]
    alpha: float
    recommendation: Recommendation
    _obstacle: Obstacle | None
    _has_own_costs: bool

    @property
    def alarm(self) -> bool:
        """Whether any check found a change that chance does not explain."""
        return self.cause != "none"


def compute_outcome(rule: Recommendation, baseline: Baseline, batch: Batch, alpha: float, seed: int) -> MonitorOutcome:
    """Run all the checks. Together they raise a false alarm with a probability of at most `alpha`."""
    p, truth = batch.predictions, batch.panel.truth
    old, new = baseline.observations, observe(rule, batch.panel if p is None else p)
    _warn_about_sample(old, new)
    probabilities = rule.combiner.panel_support(batch.panel) if p is None else rule._route(p, {}).probabilities()
    probabilities = np.nan_to_num(probabilities, nan=1 / len(batch.panel.classes))
    sampled = labelled.random_sample(batch, new, probabilities)

    # A cascade's later members are compared only on the rows that reach them, unless they answered the others too.
    is_partial = _lacks_unneeded_answers(old, new)
    if is_partial:
        old, new = old.take_entries(old.consulted), new.take_entries(new.consulted)
    labels = {} if rule.open else signals.watched_classes(rule.classes, old, new)
    samples = Samples(old, new, rule.members, [*signals.AGREEMENT_SIGNALS, *signals.class_signals(labels)])
    rule_signals = [*_rule_signals(rule), *signals.decision_signals(labels)]
    checks = [*samples.member_checks(), *samples.pooled_checks(THE_RULE, rule_signals)]
    if len(rule.members) > 1:
        checks += samples.pooled_checks(ALL_MEMBERS, samples.signals)

    # Bonferroni's correction shares `alpha` among the checks. Labels are scarce, so their two checks get half of it.
    level, label_level = alpha / (2 if sampled.any() else 1) / count_tests(checks), alpha / 4
    label_checks = labelled.check_accuracy(baseline, new, truth, sampled)
    guarantee: dict[str, Any] = {}
    if rule.guarantee:
        guarantee, guarantee_checks = labelled.check_guarantee(rule.guarantee, new, truth, sampled, label_level)
        label_checks += guarantee_checks
    records = [*_records(label_checks, label_level), *_records(checks, level)]

    changed: list[int] = []
    cause: Cause = "unclear"
    obstacle: Obstacle | None = None
    if not any(record["alarm"] for record in records):
        cause = "none"
    elif all(check.p_value >= level for check in checks):
        obstacle = "labels only"
    elif len(rule.members) < MIN_MEMBERS:
        obstacle = "few members"
    elif is_partial:
        obstacle = "cascade"
    else:
        changed = find_changed_members(samples, level)
        cause = _find_cause(samples, changed, checks, alpha)
        obstacle = "weak evidence" if cause == "unclear" else None

    unsettled_guarantee = rule.guarantee if guarantee.get("status") in ("unknown", "doubtful") else None
    both = {"baseline": old, "new": new}
    return MonitorOutcome(
        cause=cause,
        changed=[rule.members[member] for member in changed],
        checks=records,
        n_rows=new.n_rows,
        n_random=int(sampled.sum()),
        deferred={name: float(seen.deferred.mean()) for name, seen in both.items()} if rule.guarantee else {},
        cost=_compare_costs(old, new, baseline.costs, batch.costs) if baseline.costs else {},
        accuracy=labelled.measure_accuracy(new, truth, sampled, probabilities) if sampled.any() else {},
        guarantee=guarantee,
        new_models=labelled.assess_new_models(batch, new, sampled, probabilities, seed),
        trends=[] if p is None or p.times is None else trend_records(new, p.times, rule.members, rule_signals),
        to_label=labelled.rows_to_label(batch, new, sampled, unsettled_guarantee, seed),
        alpha=alpha,
        recommendation=rule,
        _obstacle=obstacle,
        _has_own_costs=batch.costs is not None,
    )


def _rule_signals(rule: Recommendation) -> list[signals.RuleSignal]:
    calls = signals.call_signals(rule.members) if rule.combiner.implements("consulted") else []
    return [signals.UNDECIDED, *([signals.DEFERRED] if rule.guarantee else []), *calls]


def _find_cause(samples: Samples, changed: list[int], checks: list[Check], alpha: float) -> Cause:
    if changed:
        return "members and rows" if others_moved(samples, changed, alpha) else "members"
    # The rows changed only if the change remains without the member that moved furthest.
    by_member = [(check.z, check.member) for check in checks if check.member is not None]
    return "rows" if by_member and others_moved(samples, [max(by_member)[1]], alpha) else "unclear"


def _lacks_unneeded_answers(old: Observations, new: Observations) -> bool:
    """Return whether the new rows lack answers that a cascade does not need, but that the baseline has."""
    if old.consulted.all() and new.consulted.all():
        return False
    old_rates, new_rates = (
        np.bincount(seen.members, (seen.codes >= 0) & ~seen.consulted)
        / np.maximum(np.bincount(seen.members, ~seen.consulted), 1)
        for seen in (old, new)
    )
    return bool(np.any(new_rates < 0.95 * old_rates))


def _compare_costs(
    old: Observations, new: Observations, prices: list[float], new_costs: np.ndarray | None
) -> dict[str, float]:
    """Return the cost per row of the baseline and of the new rows, which have the audit's prices by default."""

    def cost_per_row(seen: Observations, costs: Any) -> float:
        by_entry = np.broadcast_to(costs, (seen.n_rows, len(prices)))[seen.rows, seen.members]
        return float(np.nansum(by_entry[seen.consulted]) / seen.n_rows)

    return {"baseline": cost_per_row(old, prices), "new": cost_per_row(new, prices if new_costs is None else new_costs)}


def _records(checks: list[Check], level: float) -> list[dict[str, Any]]:
    """Return the rows of checks.csv, with the clearest change first."""
    columns = ("subject", "signal", "baseline", "new", "p_value")
    ordered = sorted(checks, key=lambda check: (check.p_value >= level, -check.z))
    return [{name: getattr(check, name) for name in columns} | {"alarm": check.p_value < level} for check in ordered]


def _warn_about_sample(old: Observations, new: Observations) -> None:
    for name, seen in (("baseline has", old), ("new rows have", new)):
        if seen.n_groups < min(_FEW_GROUPS, seen.n_rows):
            warn(f"The {name} fewer than {_FEW_GROUPS} groups, so even a large change may raise no alarm.")
    if new.n_rows < _FEW_GROUPS:
        warn(f"There are fewer than {_FEW_GROUPS} new rows, so even a large change may raise no alarm.")
    if old.n_groups < old.n_rows and new.n_groups == new.n_rows:
        warn(
            "The audited rows came in groups, but the new rows have none. mcsx assumes that the new rows' answers "
            "depend on one another as much, but treats labelled rows as independent. Name the column of groups with "
            "--groups (in Python, groups=)."
        )
