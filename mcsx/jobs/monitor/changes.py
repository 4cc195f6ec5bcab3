"""Test the watched proportions for changes, and decide whether some members changed or the rows did."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcsx.jobs.monitor.signals import MemberSignal, RuleSignal
from mcsx.maths.stats.rates import Shifts, compare_rates
from mcsx.recommendation.baseline import Observations

# With fewer members, there is no majority from which a changed member could stand out.
MIN_MEMBERS = 3
# New rows move some members more than others. So a member is named only if it moved this many times as far as the
# others, and the difference is this many standard errors. benchmarks/monitoring.py measures the effect.
_MIN_RATIO = 2.5
_MIN_Z = 2.5
# Only the members that moved furthest are examined, because each examination measures all the others again.
_MAX_SUSPECTS = 10

THE_RULE, ALL_MEMBERS = "the rule", "all members"


@dataclass(frozen=True)
class Check:
    """One test of a proportion. `member` is None if `subject` is the rule, or all the members together."""

    subject: str
    signal: str
    baseline: float
    new: float
    p_value: float
    # The size of the change in standard errors. It ranks the checks whose p-values are all nearly zero.
    z: float = 0.0
    member: int | None = None


def _checks(subjects: Sequence[str], signal: str, shifts: Shifts, by_member: bool = False) -> list[Check]:
    numbers = np.column_stack([shifts.before, shifts.after, shifts.p_values, np.abs(shifts.sizes) / shifts.errors])
    return [
        Check(subjects[index], signal, before, after, p_value, z, index if by_member else None)
        for index, (before, after, p_value, z) in enumerate(numbers.tolist())
        if not np.isnan(z)
    ]


@dataclass(frozen=True)
class Samples:
    """The baseline's rows and the new rows, with the names of the members and the proportions to watch in them."""

    baseline: Observations
    new: Observations
    names: Sequence[str]
    signals: Sequence[MemberSignal]

    def without(self, members: Sequence[int]) -> "Samples":
        baseline, new = (seen.take_entries(~np.isin(seen.members, members)) for seen in (self.baseline, self.new))
        return Samples(baseline, new, self.names, self.signals)

    def member_shifts(self, signal: MemberSignal) -> Shifts:
        return compare_rates(*(signal.by_member(seen, len(self.names)) for seen in (self.baseline, self.new)))

    def member_checks(self) -> list[Check]:
        by_signal = (_checks(self.names, s.name, self.member_shifts(s), by_member=True) for s in self.signals)
        return [check for checks in by_signal for check in checks]

    def pooled_checks(self, subject: str, signals: Sequence[MemberSignal | RuleSignal]) -> list[Check]:
        shifts = {s.name: compare_rates(s.pooled(self.baseline), s.pooled(self.new)) for s in signals}
        return [check for name, shift in shifts.items() for check in _checks([subject], name, shift)]


def count_tests(checks: Sequence[Check]) -> int:
    """Count the checks that could raise an alarm. A check cannot if its event occurs in neither set of rows."""
    return max(sum(check.baseline + check.new > 0 for check in checks), 1)


def find_changed_members(samples: Samples, level: float) -> list[int]:
    """Return the members that moved far more than the others. A check fails if its p-value is below `level`.

    A changed member also disagrees more with every other member. So the members are taken out one at a time, and the
    rest are measured again. The rest must remain a majority.
    """
    n_members = len(np.intersect1d(samples.baseline.members, samples.new.members))
    changed: list[int] = []
    while 2 * (len(changed) + 1) < n_members:
        member = _member_that_stands_out(samples.without(changed), level)
        if member is None:
            break
        changed.append(member)
    return changed


def _member_that_stands_out(samples: Samples, level: float) -> int | None:
    shifts = [samples.member_shifts(signal) for signal in samples.signals]
    z_scores = np.array([np.where(s.p_values < level, np.abs(s.sizes) / s.errors, 0) for s in shifts])
    for member in np.argsort(-z_scores.max(axis=0))[:_MAX_SUSPECTS].tolist():
        for index in np.flatnonzero(z_scores[:, member]).tolist():
            size, error = abs(shifts[index].sizes[member]), shifts[index].errors[member]
            usual, usual_error = _usual_shift(samples.without([member]).member_shifts(samples.signals[index]))
            if size > _MIN_RATIO * usual and size - usual > _MIN_Z * np.hypot(error, usual_error):
                return member
    return None


def _usual_shift(shifts: Shifts) -> tuple[float, float]:
    """Return how far the median member moved, and its standard error. Both are NaN if no member was measured."""
    is_measured = ~np.isnan(shifts.sizes)
    if not is_measured.any():
        return np.nan, np.nan
    return abs(float(np.median(shifts.sizes[is_measured]))), float(np.median(shifts.errors[is_measured]))


def others_moved(samples: Samples, members: Sequence[int], alpha: float) -> bool:
    """Return whether the answers of the members apart from `members` have changed, taken together."""
    checks = samples.without(members).pooled_checks(ALL_MEMBERS, samples.signals)
    return any(check.p_value < alpha / count_tests(checks) for check in checks)
