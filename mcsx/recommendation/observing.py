"""Record what a rule and its members do on some rows, as a recommendation's baseline or to compare with it."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from mcsx.errors import collecting_notes
from mcsx.predictions import Predictions
from mcsx.predictions.labels import factorize
from mcsx.predictions.panel import Panel
from mcsx.recommendation.baseline import Baseline, Observations
from mcsx.recommendation.rule import DecisionRule

Rule = TypeVar("Rule", bound=DecisionRule)
# A baseline keeps at most this many rows, which makes it about 10 kB for five members.
_MAX_ROWS = 5000
# A sample of grouped rows keeps at least this many groups, because the groups decide how precise it is.
_MIN_GROUPS = 200


def is_crowd(rule: DecisionRule) -> bool:
    """Return whether each row is shown to only a few of the members, so that a missing answer is no abstention."""
    is_long = "member" in (rule.layout or {})
    is_sparse = rule.answer_rates is not None and rule.answer_rates.mean() < 0.5
    return bool(is_long and is_sparse and rule.combiner.implements("panel_support"))


def group_numbers(groups: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Return each row's group as a number from 0. A row without a group is a group of its own."""
    if groups is None:
        return np.arange(n_rows)
    numbers = factorize(groups)[0]
    return factorize(np.where(numbers < 0, -1 - np.arange(n_rows), numbers))[0]


def observe(rule: DecisionRule, answers: Predictions | Panel) -> Observations:
    """Apply the rule. A `Panel` must have the rule's members and classes, in the rule's order."""
    if isinstance(answers, Panel) and is_crowd(rule):
        return _observe_crowd(rule, answers)
    if isinstance(answers, Panel):
        # These are the consensus's own rows. They keep only each member's vote, and not its samples.
        given, rule = answers.to_predictions(), replace(rule, n_samples=None)
    else:
        given = answers
    routing = rule._route_to_predict(given, {})
    p, decisions = routing.p, routing.decide(rule.gains)
    rows, members = np.indices(p.codes.shape).reshape(2, -1)
    return Observations(
        rows,
        members,
        p.codes.ravel().astype(np.intp),
        routing.is_needed.ravel(),
        groups=group_numbers(p.groups, p.n_rows),
        decisions=decisions,
        deferred=~rule._accepts(routing, decisions) if rule.guarantee else np.zeros(p.n_rows, dtype=bool),
    )


def _observe_crowd(rule: DecisionRule, panel: Panel) -> Observations:
    n_rows = len(panel.truth)
    decisions, _, is_accepted = rule._decide_panel(panel)
    return Observations(
        panel.rows,
        panel.members,
        panel.codes,
        np.ones(len(panel.rows), dtype=bool),
        groups=np.arange(n_rows),
        decisions=decisions,
        deferred=~is_accepted if rule.guarantee else np.zeros(n_rows, dtype=bool),
    )


def with_baseline(
    rule: Rule,
    answers: Predictions | Panel,
    accuracy: float | None = None,
    n_scored: int = 0,
    costs: dict[str, float] | None = None,
) -> Rule:
    """Return the rule with a baseline of the rows that it was made from.

    `accuracy` was measured on `n_scored` held-out rows. `costs` holds each member's cost per row.
    """
    groups = group_numbers(answers.groups if isinstance(answers, Predictions) else None, len(answers.truth))
    # Any warning about these rows has been given while the rule was made.
    with collecting_notes():
        observations = observe(rule, answers.take_rows(_sample_rows(groups)))
    kept_costs = [costs[name] for name in rule.members] if costs else None
    n_independent = min(n_scored, int(groups.max()) + 1)
    return replace(rule, baseline=Baseline(_sorted_by_answers(observations), accuracy, n_independent, kept_costs))


def _sample_rows(groups: np.ndarray) -> np.ndarray:
    """Draw at most `_MAX_ROWS` rows, in whole groups where possible, so that the sample shows their dependence."""
    rng = np.random.default_rng(0)
    n_groups = groups.max() + 1
    n_kept = max(_MIN_GROUPS, n_groups * _MAX_ROWS // len(groups))
    rows = np.flatnonzero(rng.permutation(n_groups)[groups] < n_kept)
    return np.sort(rng.permutation(rows)[:_MAX_ROWS])


def _sorted_by_answers(seen: Observations) -> Observations:
    """Sort the rows by a hash of their answers, so that a row's position no longer says which row it was."""
    answers, answer_of_entry = np.unique(seen.members * (seen.codes.max() + 2) + seen.codes, return_inverse=True)
    hashes = np.bincount(seen.rows, np.random.default_rng(0).random(len(answers))[answer_of_entry], seen.n_rows)
    ordered = seen.take_rows(np.lexsort((seen.deferred, seen.decisions, hashes)))
    return replace(ordered, groups=factorize(ordered.groups)[0])
