"""The proportions that the monitor watches, each of which it measures in the baseline and in the new rows.

Only `class_signals` and `decision_signals` need a class to mean the same in every row. The others use only whether the
answers within one row are equal.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mcsx.maths.stats.rates import Rates
from mcsx.recommendation.baseline import Observations

# Each class adds a test for each member, so only the most common classes are watched.
_MAX_CLASSES = 20


@dataclass(frozen=True)
class MemberSignal:
    """A proportion that is measured for each member. `count` returns the hits and the trials of each entry."""

    name: str
    count: Callable[[Observations], tuple[np.ndarray, np.ndarray]]

    def by_member(self, seen: Observations, n_members: int) -> Rates:
        return _rates(seen, *self.count(seen), seen.rows, seen.members, n_members)

    def pooled(self, seen: Observations) -> Rates:
        """Measure the proportion over all the members together."""
        return _rates(seen, *self.count(seen), seen.rows, np.zeros_like(seen.rows), 1)


@dataclass(frozen=True)
class RuleSignal:
    """A proportion of the rows. `marks` returns whether each row counts towards it."""

    name: str
    marks: Callable[[Observations], np.ndarray]

    def pooled(self, seen: Observations) -> Rates:
        rows = np.arange(seen.n_rows)
        return _rates(seen, self.marks(seen), np.ones(seen.n_rows), rows, np.zeros_like(rows), 1)


def _rates(
    seen: Observations, hits: np.ndarray, trials: np.ndarray, rows: np.ndarray, columns: np.ndarray, n_columns: int
) -> Rates:
    rates = Rates.count(hits, trials, seen.groups[rows], columns, n_columns)
    return replace(rates, n_groups=seen.n_groups) if seen.n_groups < seen.n_rows else rates


def _disagreements(seen: Observations) -> tuple[np.ndarray, np.ndarray]:
    """Measure how much each answer disagrees with the other answers on its row.

    Return the share of those answers that differ from it, and a mask of the answers that have others to compare with.
    """
    is_answer = seen.codes >= 0
    _, cell, n_same = np.unique(
        seen.rows * (seen.codes.max(initial=0) + 2) + seen.codes + 1, return_inverse=True, return_counts=True
    )
    n_answers = np.bincount(seen.rows, is_answer)[seen.rows]
    is_compared = is_answer & (n_answers > 1)
    return is_compared * (n_answers - n_same[cell]) / np.maximum(n_answers - 1, 1), is_compared


def _lone_dissents(seen: Observations) -> tuple[np.ndarray, np.ndarray]:
    """Find the answers that differ from all the other answers on their row, when those others agree.

    Return a mask of these answers, and a mask of the answers whose row has at least two other answers that all agree.
    Rows on which the others agree are mostly easy, so a member that changed stands out most there.
    """
    is_answer = seen.codes >= 0
    codes = seen.codes * is_answer
    n_others, total, squares = (
        np.bincount(seen.rows, values)[seen.rows] - values for values in (is_answer, codes, codes**2)
    )
    # The others agree if the variance of their codes is zero.
    others_agree = is_answer & (n_others > 1) & (n_others * squares == total**2)
    return others_agree & (n_others * codes != total), others_agree


def _abstentions(seen: Observations) -> tuple[np.ndarray, np.ndarray]:
    return seen.consulted & (seen.codes < 0), seen.consulted


def _answers_of_class(code: int, seen: Observations) -> tuple[np.ndarray, np.ndarray]:
    return seen.codes == code, seen.codes >= 0


def _decisions_of_class(code: int, seen: Observations) -> np.ndarray:
    return seen.decisions == code


def _calls_of_member(member: int, seen: Observations) -> np.ndarray:
    return np.bincount(seen.rows, seen.consulted & (seen.members == member), seen.n_rows)


DISAGREEMENT = MemberSignal("disagrees with another member", _disagreements)
LONE_DISSENT = MemberSignal("disagrees when all the others agree", _lone_dissents)
ABSTENTION = MemberSignal("gives no answer", _abstentions)
AGREEMENT_SIGNALS = (DISAGREEMENT, LONE_DISSENT, ABSTENTION)
UNDECIDED = RuleSignal("gives no label", lambda seen: seen.decisions < 0)
DEFERRED = RuleSignal("defers to a person", lambda seen: seen.deferred)


def call_signals(names: Sequence[str]) -> list[RuleSignal]:
    """Return how often a cascade calls each member after its first."""
    return [RuleSignal(f"calls {name}", partial(_calls_of_member, m)) for m, name in enumerate(names) if m]


def watched_classes(classes: np.ndarray, *samples: Observations) -> dict[int, str]:
    """Return the labels of the most common classes, by code.

    With two classes, only the second is watched, because the two proportions add up to 1.
    """
    if len(classes) == 2:
        return {1: str(classes[1])}
    counts = sum(np.bincount(seen.codes + 1, minlength=len(classes) + 1)[1:] for seen in samples)
    return {code: str(classes[code]) for code in sorted(np.argsort(-counts, kind="stable")[:_MAX_CLASSES].tolist())}


def class_signals(labels: dict[int, str]) -> list[MemberSignal]:
    return [MemberSignal(f"answers '{label}'", partial(_answers_of_class, code)) for code, label in labels.items()]


def decision_signals(labels: dict[int, str]) -> list[RuleSignal]:
    return [RuleSignal(f"predicts '{label}'", partial(_decisions_of_class, code)) for code, label in labels.items()]
