"""Fit a panel's consensus, and assess the consensus and each member."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcsx.components import Combiner
from mcsx.components.registry import build
from mcsx.errors import warn
from mcsx.jobs.consensus import labelling
from mcsx.maths.diversity.dependence import independent_members, moving_together
from mcsx.maths.pooling.consensus import FOLDS, ConsensusFitter
from mcsx.maths.stats.folds import stratified_folds
from mcsx.maths.stats.prediction_powered import member_accuracies
from mcsx.maths.stats.reproducibility import one_thread
from mcsx.maths.stats.significance import exact_interval
from mcsx.predictions.panel import Panel, row_ids
from mcsx.recommendation.api import Recommendation
from mcsx.results.result import Result

# A known label is disputed where, without it, the panel gives it less than this.
_DISPUTED = 0.05
_MOST_PAIRS = 10


@dataclass(repr=False)
class ConsensusOutcome:
    """What fitting the consensus found. `Consensus` adds the report, and documents each field."""

    labels: np.ndarray
    probabilities: np.ndarray
    classes: np.ndarray
    ids: np.ndarray
    is_known: np.ndarray
    n_random: int
    is_calibrated: bool
    trust: dict[str, float]
    doubt: str | None
    held_out: dict[str, float]
    members: list[dict[str, Any]]
    answers_per_row: float
    independent_members: float
    duplicates: list[list[str]]
    pairs: list[dict[str, Any]]
    disputed: list[dict[str, Any]]
    to_label: list[dict[str, Any]]
    chosen_before: list[Any]
    recommendation: Recommendation
    notes: list[str]
    result: Result
    panel: Panel = field(repr=False)


def _cross_fitted(fitter: ConsensusFitter, known: np.ndarray, unaided: np.ndarray, seed: int) -> np.ndarray:
    """Each known row's probabilities from a fit without it, and each other row's from all those fits."""
    folds = stratified_folds(fitter.panel.truth[known], FOLDS, seed)
    probabilities, own = np.zeros_like(unaided), np.empty((len(known), unaided.shape[1]))
    for rows, held_out in folds:
        fitted = fitter.with_truth(fitter.panel.take_rows(known[rows])).probabilities(fitter.panel)
        probabilities += fitted / len(folds)
        own[held_out] = fitted[known[held_out]]
    probabilities[known] = own
    return probabilities


def _held_out(panel: Panel, probabilities: np.ndarray, sampled: np.ndarray) -> dict[str, float]:
    """On the random sample. A tied vote is right by its share of the tie."""
    if not sampled.any():
        return {}
    truth, votes = panel.truth[sampled], panel.votes()[sampled]
    tied = votes == votes.max(axis=1, keepdims=True)
    right = int(np.count_nonzero(probabilities[sampled].argmax(axis=1) == truth))
    low, high = exact_interval(right, len(truth))
    vote = float(np.mean(tied[np.arange(len(truth)), truth] / tied.sum(axis=1)))
    return {"consensus": right / len(truth), "low": low, "high": high, "vote": vote}


def _disputed(panel: Panel, probabilities: np.ndarray, known: np.ndarray) -> list[dict[str, Any]]:
    ids, classes = row_ids(panel).tolist(), panel.classes.tolist()
    given = probabilities[known, panel.truth[known]]
    return [
        {"id": ids[row], "known": classes[panel.truth[row]], "panel": classes[probabilities[row].argmax()]}
        | {"probability_of_known": float(share)}
        for share, row in sorted(zip(given, known, strict=True))
        if share < _DISPUTED and probabilities[row].max() > 0.8
    ]


def reach_consensus(
    panel: Panel, is_chosen: np.ndarray, seed: int, abstain: list[str] | None, result: Result
) -> ConsensusOutcome:
    """Fit the consensus and assess it. `is_chosen` marks the labelled rows that are not a random sample."""
    known = np.flatnonzero(panel.truth >= 0)
    with one_thread():
        fitter = ConsensusFitter(panel, seed)
        is_calibrated = fitter.can_learn(known)
        mixture = fitter.mixture(known)
        probabilities = mixture.probabilities(panel)
        held_out = _cross_fitted(fitter, known, probabilities, seed) if is_calibrated else probabilities.copy()
    sampled = labelling.random_sample(panel, is_chosen, probabilities)
    probabilities[known] = np.eye(len(panel.classes))[panel.truth[known]]
    if silent_rows := np.count_nonzero(np.bincount(panel.rows, minlength=len(panel.truth))[panel.truth < 0] == 0):
        warn(f"No member answers {silent_rows:,} of the rows, which get the class that is likeliest beforehand.")
    drawn, answers = fitter.drawn_truth(probabilities), np.bincount(panel.members, minlength=len(panel.names))
    # Known rows show a mistake that most members share; the panel's own guesses cannot.
    on_sample = sampled.sum() >= labelling.ENOUGH_RANDOM / 2 and len(panel.rows) > 0.5 * np.prod(panel.shape[:2])
    judged = fitter.panel.take_rows(np.flatnonzero(sampled)) if on_sample else fitter.panel
    _, worth = independent_members(judged, judged.truth if on_sample else drawn)
    per_row = len(panel.rows) / len(np.unique(panel.rows))
    combiner = build(Combiner, "consensus", seed=seed)
    combiner.parts = mixture.parts()  # type: ignore[attr-defined]
    return ConsensusOutcome(
        labels=panel.classes[probabilities.argmax(axis=1)],
        probabilities=probabilities,
        classes=panel.classes,
        ids=row_ids(panel),
        is_known=panel.truth >= 0,
        n_random=int(sampled.sum()),
        trust=mixture.shares,
        doubt=None if is_calibrated else fitter.doubt,
        is_calibrated=is_calibrated,
        held_out=_held_out(panel, held_out, sampled),
        members=[
            {"member": name, "answers": int(count), "accuracy": own.estimate, "low": own.low, "high": own.high}
            for name, count, own in zip(panel.names, answers, member_accuracies(panel, held_out, sampled), strict=True)
        ],
        answers_per_row=per_row,
        independent_members=min(worth, per_row),
        duplicates=[[panel.names[member] for member in group] for group in fitter.duplicates],
        pairs=moving_together(fitter.panel, drawn)[:_MOST_PAIRS],
        disputed=_disputed(panel, held_out, known),
        to_label=labelling.next_rows(panel, probabilities, int(sampled.sum()), seed),
        chosen_before=row_ids(panel)[is_chosen].tolist(),
        recommendation=Recommendation(panel.names, np.ones(len(panel.names)), panel.classes, combiner, abstain=abstain),
        notes=result.notes,
        result=result,
        panel=panel,
    )
