"""What there is to say about each member: how good it is alone, what it adds, and whom it resembles."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mcsx.components import Objective, Outcomes, Selection
from mcsx.fitting.combination import Combination
from mcsx.fitting.member_scores import member_scores
from mcsx.jobs.audit.candidates import blaming
from mcsx.jobs.audit.formatting import difference_text
from mcsx.jobs.audit.scoring import Scored, joined
from mcsx.jobs.audit.search import HeldOut
from mcsx.maths.diversity.pairs import PairCounts
from mcsx.maths.pooling.answer_pool import AnswerPool
from mcsx.maths.pooling.pools import LogLinearPool
from mcsx.maths.stats.folds import Fold, folds_of
from mcsx.predictions import Predictions
from mcsx.predictions.edits import part, within

# Members that are this alike are near copies.
NEAR_COPY = 0.98
_MOST_PAIRS = 10


def member_records(
    p: Predictions,
    objective: Objective,
    winner: Combination,
    copies: list[list[int]],
    pairs: PairCounts,
    n_folds: int,
    seed: int,
) -> list[dict[str, Any]]:
    """The kept members in the order of their choice, then the others, the best alone first."""
    kept = list(winner.selection.members)
    original = {member: next((m for m in group if m in kept), group[0]) for group in copies for member in group}
    sample = within(p, np.arange(p.n_rows))
    additions = _additions(sample, objective, winner, sorted(set(original.values())), folds_of(sample, n_folds, seed))
    likeness, informative = _likeness(sample, pairs, p.n_rows), LogLinearPool(sample).informative()
    accuracy, scores, tuned = member_scores(p), member_scores(p, objective), member_scores(p, objective, tuned=True)
    likeness[:, [member for member, first in original.items() if member != first]] = -1
    abstains = 1 - p.answered.mean(axis=0)
    nothing = dict.fromkeys(("mean", "low", "high"), 0.0)

    def record(member: int) -> dict[str, Any]:
        is_copy = original[member] != member
        adds = nothing if is_copy else additions[member]
        twin = original[member] if is_copy else int(likeness[member].argmax())
        alike = 1.0 if is_copy else float(likeness[member, twin])
        resembling = f"{p.names[twin]} ({_likeness_text(p, alike)})"
        worth = _worth(objective, adds, member in kept, len(kept))
        if is_copy:
            reason = f"a duplicate of {p.names[twin]}"
        elif not informative[member] and member not in kept:
            reason = f"no better than chance; {worth}"
        else:
            reason = f"{worth}; {'a near copy of' if alike >= NEAR_COPY else 'most like'} {resembling}"
        return {
            "member": p.names[member],
            "kept": "yes" if member in kept else "no",
            "accuracy": float(accuracy[member]),
            "abstains": float(abstains[member]),
            "relevancy_bits": float(pairs.relevancy[member]),
            "reason": reason,
            "score": float(scores[member]),
            "tuned_score": float(tuned[member]),
            "adds": adds["mean"],
            "adds_low": adds["low"],
            "adds_high": adds["high"],
            "resembles": p.names[twin],
            "resemblance": alike,
        }

    others = [int(member) for member in np.argsort(-objective.sign * tuned, kind="stable") if member not in kept]
    return [record(member) for member in (*kept, *others)]


def _worth(objective: Objective, adds: dict[str, float], is_kept: bool, n_kept: int) -> str:
    change = difference_text(objective, adds["mean"])
    doubt = "" if adds["low"] > 0 or adds["high"] < 0 or adds["low"] == adds["high"] else ", within noise"
    if not is_kept:
        return f"would add {change}{doubt}"
    return f"adds {change} to {'the others kept' if n_kept > 1 else 'guessing'}{doubt}"


def _likeness(p: Predictions, pairs: PairCounts, n_rows: int) -> np.ndarray:
    """Members × members: the correlation of the probabilities, or the share of equal labels."""
    if p.probabilities is None:
        likeness = pairs.same_label / n_rows
    else:
        centred = (p.probabilities - p.probabilities.mean(axis=0)).astype(np.float32)
        flat = centred.transpose(1, 0, 2).reshape(p.n_members, -1)
        products = (flat @ flat.T).astype(float)
        lengths = np.sqrt(np.maximum(np.diag(products), 1e-12))
        likeness = np.clip(products / np.outer(lengths, lengths), -1, 1)
    return np.where(np.eye(p.n_members, dtype=bool), -np.inf, likeness)


def alike_pairs(p: Predictions, pairs: PairCounts) -> list[dict[str, Any]]:
    """The pairs of members that are most alike, those first."""
    likeness = _likeness(within(p, np.arange(p.n_rows)), pairs, p.n_rows)
    firsts, seconds = np.triu_indices(p.n_members, 1)
    top = np.argsort(-likeness[firsts, seconds], kind="stable")[:_MOST_PAIRS]
    return [
        {
            "first": p.names[i],
            "second": p.names[j],
            "same_answer": float(pairs.same_label[i, j] / p.n_rows),
            **({} if p.probabilities is None else {"correlation": float(likeness[i, j])}),
            "shared_bits": float(pairs.mutual_information[i, j]),
        }
        for i, j in zip(firsts[top], seconds[top], strict=True)
    ]


def _likeness_text(p: Predictions, alike: float) -> str:
    return f"same answer on {alike:.1%} of rows" if p.probabilities is None else f"correlation {alike:.3f}"


def _additions(
    p: Predictions, objective: Objective, winner: Combination, members: list[int], folds: list[Fold]
) -> dict[int, dict[str, float]]:
    """Held out, the lead of those kept with each member over those kept without it."""
    held_out, kept = HeldOut(objective, p, folds), list(winner.selection.members)
    readers = [_reader(p, fold, objective, winner) for fold in folds]

    def scored(chosen: list[int]) -> Scored:
        return held_out.judge.scored(joined(read(chosen) for read in readers))

    as_kept = scored(kept)
    return {
        member: as_kept.lead_over(scored([other for other in kept if other != member]))
        if member in kept
        else scored([*kept, member]).lead_over(as_kept)
        for member in members
    }


def _reader(p: Predictions, fold: Fold, objective: Objective, winner: Combination) -> Callable[[list[int]], Outcomes]:
    """One fold's outcomes for any set of members.

    A log-linear pool stands in for a calibrated combiner, since it is refitted in a step or two.
    """
    training, rows = p.take_rows(fold[0]), fold[1]
    pool = LogLinearPool(training) if p.confidences is None else AnswerPool(training)
    start = pool.fit(list(winner.selection.members))

    def read(members: list[int]) -> Outcomes:
        if members and not winner.combiner.calibrated:
            with blaming(winner.combiner):
                return Combination.of(Selection(members), winner.combiner, training, objective).outcomes(p, rows)
        test, fit = part(p, rows, members or range(p.n_members)), pool.fit(members, start)
        if isinstance(pool, AnswerPool):
            probabilities = pool.scale.of(members).probabilities(test, fit.weights, fit.offsets)
        else:
            probabilities = replace(fit, members=tuple(range(len(members)))).probabilities(test)
        return Outcomes.of(test, probabilities).under(winner.gains)

    return read
