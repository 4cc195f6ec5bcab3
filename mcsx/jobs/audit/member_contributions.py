"""An audit's results for each member: its score alone, its weight, what it adds, and its most similar member."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mcsx.components import Objective, Outcomes, Selection
from mcsx.fitting.combination import Combination
from mcsx.fitting.member_scores import member_scores
from mcsx.jobs.audit.candidates import naming_failures
from mcsx.jobs.audit.formatting import difference_text
from mcsx.jobs.audit.scoring import Evaluation, concatenate_outcomes
from mcsx.jobs.audit.search import CrossValidator
from mcsx.maths.diversity.pairs import PairCounts
from mcsx.maths.pooling.answer_pool import AnswerPool
from mcsx.maths.pooling.pools import LogLinearPool
from mcsx.maths.stats.folds import Fold, folds_of
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.edits import overruled, sample_rows, take_block, take_rows_capped

# The report calls two members near copies if their correlation, or their rate of agreement, is at least this.
_NEAR_COPY_SIMILARITY = 0.98
# The report lists this many of the most similar pairs of members.
_MAX_PAIRS = 10
# The members' weights are measured on at most this many rows, and on fewer if the combiner would read over _MAX_CELLS.
_WEIGHT_ROWS = 4000
_MAX_CELLS = 50_000_000


def member_records(
    p: Predictions,
    objective: Objective,
    recommended: Combination,
    reasons: dict[int, str],
    identical_groups: list[list[int]],
    pairs: PairCounts,
    n_folds: int,
    seed: int,
) -> list[dict[str, Any]]:
    """Build the rows of members.csv: the kept members in the order they were chosen, then the others, best first.

    The others are ranked by their score after calibration and threshold tuning. `reasons` says why each member was kept
    or left out.
    """
    kept = list(recommended.selection.members)
    # Each group of identical members is represented by its kept member, or else by its first member.
    representative: dict[int, int] = {}
    for group in identical_groups:
        first_kept = next((member for member in group if member in kept), group[0])
        representative |= dict.fromkeys(group, first_kept)
    duplicates = [member for member in representative if representative[member] != member]

    sample = take_rows_capped(p, np.arange(p.n_rows))
    distinct = sorted(set(representative.values()))
    contributions = _contributions(sample, objective, recommended, distinct, folds_of(sample, n_folds, seed))
    similarities = _similarity_matrix(sample, pairs, p.n_rows)
    # A duplicate is named as the most similar member only if there is no other member.
    without_duplicates = similarities.copy()
    without_duplicates[:, duplicates] = -1
    weights = dict(zip(kept, member_weights(p, recommended).tolist(), strict=True))
    accuracies = member_scores(p)
    scores = member_scores(p, objective)
    tuned_scores = member_scores(p, objective, tuned=True)
    abstention_rates = 1 - p.answered.mean(axis=0)

    def build_record(member: int) -> dict[str, Any]:
        if representative[member] != member:
            contribution = dict.fromkeys(("mean", "low", "high"), 0.0)
            nearest, similarity = representative[member], 1.0
            reason = f"a duplicate of {p.names[nearest]}"
        else:
            contribution = contributions[member]
            nearest = int(without_duplicates[member].argmax())
            similarity = float(similarities[member, nearest])
            reason = reasons[member]
            # The selection did not use this measurement, so it is mentioned only where it is beyond chance.
            if member in kept and len(kept) > 1 and contribution["low"] > 0:
                reason += f"; adds {difference_text(objective, contribution['mean'])} to the other kept members' score"
            if similarity >= _NEAR_COPY_SIMILARITY:
                reason += f"; {_near_copy_text(p, nearest, similarity)}"
        return {
            "member": p.names[member],
            "kept": "yes" if member in kept else "no",
            "accuracy": float(accuracies[member]),
            "abstains": float(abstention_rates[member]),
            **({} if p.open else {"relevancy_bits": float(pairs.relevancy[member])}),
            "reason": reason,
            "score": float(scores[member]),
            "tuned_score": float(tuned_scores[member]),
            "adds": contribution["mean"],
            "adds_low": contribution["low"],
            "adds_high": contribution["high"],
            "resembles": p.names[nearest],
            "resemblance": similarity,
            "weight": weights.get(member, 0.0),
        }

    best_first = np.argsort(-objective.sign * tuned_scores, kind="stable").tolist()
    left_out = [member for member in best_first if member not in kept]
    return [build_record(member) for member in (*kept, *left_out)]


def member_weights(p: Predictions, combination: Combination) -> np.ndarray:
    """Measure each kept member's share of the influence on the combined probabilities. The shares sum to one.

    A member's influence is how far the probabilities move when its answers are shuffled among the rows. A combiner's
    own parameters cannot serve, because most combiners have several for each member, on different scales.
    """
    members = combination.selection.members
    if len(members) == 1:
        return np.ones(1)
    n_rows = min(_WEIGHT_ROWS, max(100, _MAX_CELLS // (len(members) ** 2 * p.n_classes)))
    block = take_block(p, sample_rows(np.arange(p.n_rows), n_rows), members)
    kept = replace(combination.selection, members=range(len(members))).apply(block)
    order = np.random.default_rng(0).permutation(kept.n_rows)
    influences = np.zeros(len(members))
    with naming_failures(combination.combiner):
        original = combination.combiner.probabilities(kept)
        for member in range(len(members)):
            changed = combination.combiner.probabilities(_with_shuffled_member(kept, member, order))
            influences[member] = kept.relative_weights @ np.abs(changed - original).sum(axis=1)
    return influences / influences.sum() if influences.any() else np.full(len(members), np.nan)


def _with_shuffled_member(p: Predictions, member: int, order: np.ndarray) -> Predictions:
    """Return a copy of `p` in which one member's answers are taken from the rows in `order`."""
    if p.open:
        # Another row's open answer has no code in this row, so the member abstains instead.
        return overruled(p, np.arange(p.n_members) == member, ABSTAIN)
    shuffled = {}
    for name in ("codes", "probabilities", "confidences", "samples"):
        if (answers := getattr(p, name)) is not None:
            shuffled[name] = answers.copy()
            shuffled[name][:, member] = answers[order, member]
    return replace(p, **shuffled)


def _near_copy_text(p: Predictions, nearest: int, similarity: float) -> str:
    measure = f"same answer on {similarity:.1%} of rows" if p.probabilities is None else f"correlation {similarity:.3f}"
    return f"a near copy of {p.names[nearest]} ({measure})"


def _similarity_matrix(p: Predictions, pairs: PairCounts, n_rows: int) -> np.ndarray:
    """Compute the correlation of every two members' probabilities or, for labels, how often the two members agree.

    The diagonal is minus infinity, so that no member is its own most similar member.
    """
    if p.probabilities is None:
        similarities = pairs.same_label / n_rows
    else:
        centred = (p.probabilities - p.probabilities.mean(axis=0)).astype(np.float32)
        flat = centred.transpose(1, 0, 2).reshape(p.n_members, -1)
        products = (flat @ flat.T).astype(float)
        norms = np.sqrt(np.maximum(np.diag(products), 1e-12))
        similarities = np.clip(products / np.outer(norms, norms), -1, 1)
    return np.where(np.eye(p.n_members, dtype=bool), -np.inf, similarities)


def most_similar_pairs(p: Predictions, pairs: PairCounts) -> list[dict[str, Any]]:
    """Build the rows of pairs.csv: the most similar pairs of members, most similar first."""
    similarities = _similarity_matrix(take_rows_capped(p, np.arange(p.n_rows)), pairs, p.n_rows)
    firsts, seconds = np.triu_indices(p.n_members, 1)
    top = np.argsort(-similarities[firsts, seconds], kind="stable")[:_MAX_PAIRS]
    records = []
    for i, j in zip(firsts[top], seconds[top], strict=True):
        record = {"first": p.names[i], "second": p.names[j], "same_answer": float(pairs.same_label[i, j] / p.n_rows)}
        if p.probabilities is not None:
            record["correlation"] = float(similarities[i, j])
        if not p.open:
            record["shared_bits"] = float(pairs.mutual_information[i, j])
        records.append(record)
    return records


def _contributions(
    p: Predictions, objective: Objective, recommended: Combination, members: list[int], folds: list[Fold]
) -> dict[int, dict[str, float]]:
    """Measure what each member adds: the ensemble's held-out score with the member, minus its score without it."""
    scorer = CrossValidator(objective, p, folds).scorer
    predictors = [_build_subset_predictor(p, fold, objective, recommended) for fold in folds]

    def evaluate(subset: list[int]) -> Evaluation:
        return scorer.evaluate(concatenate_outcomes(predict(subset) for predict in predictors))

    kept = list(recommended.selection.members)
    ensemble = evaluate(kept)
    contributions = {}
    for member in members:
        if member in kept:
            without_member = evaluate([other for other in kept if other != member])
            contributions[member] = ensemble.gain_over(without_member)
        else:
            contributions[member] = evaluate([*kept, member]).gain_over(ensemble)
    return contributions


def _build_subset_predictor(
    p: Predictions, fold: Fold, objective: Objective, recommended: Combination
) -> Callable[[list[int]], Outcomes]:
    """Return a function that fits any subset of members to a fold's training rows, and predicts its held-out rows.

    If the recommended combiner is calibrated, a log-linear pool is fitted in its place for speed: the pool needs only
    one or two Newton steps for each new subset.
    """
    training_rows, held_out_rows = fold
    training = p.take_rows(training_rows)
    pool = LogLinearPool(training) if p.confidences is None else AnswerPool(training)
    warm_start = pool.fit(list(recommended.selection.members))

    def predict(members: list[int]) -> Outcomes:
        if members and not recommended.combiner.calibrated:
            with naming_failures(recommended.combiner):
                combination = Combination.of(Selection(members), recommended.combiner, training, objective)
                return combination.outcomes(p, held_out_rows)
        held_out = take_block(p, held_out_rows, members or range(p.n_members))
        if p.open and not members:
            held_out = overruled(held_out, held_out.answered, ABSTAIN)
        fit = pool.fit(members, warm_start)
        if isinstance(pool, AnswerPool):
            probabilities = pool.scale.of(members).probabilities(held_out, fit.weights, fit.offsets)
        else:
            probabilities = replace(fit, members=tuple(range(len(members)))).probabilities(held_out)
        return Outcomes.of(held_out, probabilities).under(recommended.gains)

    return predict
