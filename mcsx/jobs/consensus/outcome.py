"""Estimate each row's label from the members' answers, and the accuracy of those labels and of each member."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mcsx.errors import warn
from mcsx.jobs.consensus import labelling, review
from mcsx.jobs.consensus.fitting import fit_consensus_rule
from mcsx.jobs.consensus.guaranteeing import guarantee_rule
from mcsx.jobs.consensus.rates import MeasuredRates, RateDesign, measure_rates
from mcsx.jobs.guarantee.calibration import GuaranteeOutcome, Promise
from mcsx.jobs.label_lists import TARGET_SAMPLE_SIZE
from mcsx.maths.diversity.dependence import error_correlations, independent_members
from mcsx.maths.pooling.consensus import FOLDS, ConsensusFitter, mean_probabilities
from mcsx.maths.pooling.sparse_votes import VotedCells
from mcsx.maths.stats.folds import stratified_folds
from mcsx.maths.stats.prediction_powered import member_accuracies
from mcsx.maths.stats.reproducibility import one_thread
from mcsx.maths.stats.significance import exact_interval
from mcsx.predictions.panel import Panel, row_ids
from mcsx.recommendation.api import Recommendation
from mcsx.results.result import Result

# The number of pairs of members, those with the most correlated errors, that a consensus reports.
_MAX_PAIRS = 10
# The user is asked for enough random labels to give each slice this many, on average.
_LABELS_PER_SLICE = 30


@dataclass(repr=False)
class ConsensusOutcome:
    """The numbers that a consensus computes. The subclass `Consensus` documents each field, and adds the report."""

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
    # The default serves results that earlier releases pickled.
    families: Sequence[list[str]] = field(default=(), kw_only=True)
    guarantee: GuaranteeOutcome | None = field(default=None, kw_only=True)
    is_deferred: np.ndarray | None = field(default=None, kw_only=True)
    _measured: MeasuredRates = field(default=MeasuredRates(), kw_only=True)


def _cross_fitted_probabilities(fitter: ConsensusFitter, labelled_rows: np.ndarray, seed: int) -> np.ndarray:
    """Return every row's class probabilities from cross-validation over the labelled rows.

    A labelled row gets the prediction of the fit that held it out. An unlabelled row gets the mean of all the fits.
    """
    panel = fitter.all_answers.panel
    # The folds ignore the classes. Stratified folds would tell each fit which class is most common in its test rows.
    folds = stratified_folds(np.zeros_like(labelled_rows), FOLDS, seed)
    mixtures = []
    out_of_fold = np.empty((len(labelled_rows), len(panel.classes)))
    for training, test in folds:
        mixture = fitter.fit_supervised(labelled_rows[training])
        out_of_fold[test] = mean_probabilities([mixture], VotedCells(panel.take_rows(labelled_rows[test])))
        mixtures.append(mixture)
    probabilities = mean_probabilities(mixtures, fitter.all_answers)
    probabilities[labelled_rows] = out_of_fold
    return probabilities


def _sample_accuracies(panel: Panel, probabilities: np.ndarray, sampled: np.ndarray) -> dict[str, float]:
    """Return the accuracy of the consensus, with its interval, and of the plain vote, on the random labelled sample.

    If the vote is tied between k classes that include the true class, the row counts as 1/k correct.
    """
    if not sampled.any():
        return {}
    sample = panel.take_rows(np.flatnonzero(sampled))
    truth, votes = sample.truth, sample.votes()
    n_correct = int(np.count_nonzero(sample.decide(probabilities[sampled]) == truth))
    low, high = exact_interval(n_correct, len(truth))
    tied = votes == votes.max(axis=1, keepdims=True)
    vote_accuracy = float(np.mean(sample.eligible(tied, 0)[np.arange(len(truth)), truth] / tied.sum(axis=1)))
    return {"consensus": n_correct / len(truth), "low": low, "high": high, "vote": vote_accuracy}


def _member_records(panel: Panel, probabilities: np.ndarray, sampled: np.ndarray) -> list[dict[str, Any]]:
    """Return the rows of members.csv: each member's number of answers, and its estimated accuracy with an interval."""
    counts = np.bincount(panel.members, minlength=len(panel.names))
    accuracies = member_accuracies(panel, probabilities, sampled)
    return [
        {"member": name, "answers": int(count), "accuracy": estimate, "low": low, "high": high}
        for name, count, (estimate, low, high) in zip(panel.names, counts, accuracies, strict=True)
    ]


def _warn_of_unanswered_rows(panel: Panel) -> None:
    n_answers = np.bincount(panel.rows, minlength=len(panel.truth))
    if count := np.count_nonzero((n_answers == 0) & (panel.truth < 0)):
        label = "no label" if panel.open else "the class with the highest prior probability"
        warn(f"No member answered {count:,} of the unlabelled rows. Each such row gets {label}.")


def _with_guarantee(outcome: ConsensusOutcome, guarantee: GuaranteeOutcome) -> ConsensusOutcome:
    """Save the guaranteed rule, and let it label the unlabelled rows that it accepts. Mark the others as deferred."""
    rule = replace(guarantee.recommended.rule, n_samples=outcome.recommendation.n_samples)
    decisions, probabilities, is_accepted = rule._decide_panel(outcome.panel)
    is_replaced = is_accepted & ~outcome.is_known
    return replace(
        outcome,
        labels=np.where(is_replaced, outcome.panel.decode(decisions.clip(0)), outcome.labels),
        probabilities=np.where(is_replaced[:, None], probabilities, outcome.probabilities),
        is_deferred=~is_accepted & ~outcome.is_known,
        recommendation=rule,
        guarantee=guarantee,
    )


def compute_outcome(
    panel: Panel,
    is_chosen: np.ndarray,
    seed: int,
    reading: dict[str, Any],
    result: Result,
    design: RateDesign,
    promise: Promise | None = None,
) -> ConsensusOutcome:
    """Estimate each row's label from the members' answers, and how accurate those labels are.

    `is_chosen` marks the labelled rows that were picked on purpose, not at random. `reading` holds the fields of the
    recommendation that say how to read new files.
    """
    labelled_rows = np.flatnonzero(panel.truth >= 0)
    with one_thread():
        fitter, mixture, recommendation = fit_consensus_rule(panel, seed, reading)
        is_calibrated = fitter.can_learn(labelled_rows)
        probabilities = mean_probabilities([mixture], fitter.all_answers)
        held_out = _cross_fitted_probabilities(fitter, labelled_rows, seed) if is_calibrated else probabilities.copy()
    sampled = labelling.random_sample(panel, is_chosen, probabilities)
    n_random = int(sampled.sum())
    with one_thread():
        measured = measure_rates(fitter.all_answers, held_out, sampled, design)
    probabilities[labelled_rows] = np.eye(len(panel.classes))[panel.truth[labelled_rows]]
    _warn_of_unanswered_rows(panel)

    # Only true labels can reveal a mistake that most members share. So the members' dependence is measured on the
    # random sample if that has enough answers, and otherwise against labels drawn from the consensus.
    drawn_labels = fitter.sample_labels(probabilities)
    is_dense = len(panel.rows) > 0.5 * np.prod(panel.shape[:2])
    if is_dense and n_random >= TARGET_SAMPLE_SIZE / 2:
        sample = fitter.panel.take_rows(np.flatnonzero(sampled))
        _, n_independent = independent_members(sample, sample.truth)
    else:
        _, n_independent = independent_members(fitter.panel, drawn_labels)
    answers_per_row = len(panel.rows) / len(np.unique(panel.rows))

    guarantee = guarantee_rule(panel, sampled, promise, seed, reading) if promise else None
    n_wanted = max(
        TARGET_SAMPLE_SIZE, _LABELS_PER_SLICE * measured.n_slices, (guarantee and guarantee.rows_needed) or 0
    )
    outcome = ConsensusOutcome(
        labels=panel.decode(np.where(panel.truth >= 0, panel.truth, panel.decide(probabilities))),
        probabilities=probabilities,
        classes=recommendation.classes,
        ids=row_ids(panel),
        is_known=panel.truth >= 0,
        n_random=n_random,
        trust=mixture.weights,
        doubt=None if is_calibrated else fitter.fallback_reason,
        is_calibrated=is_calibrated,
        held_out=_sample_accuracies(panel, held_out, sampled),
        members=review.with_chance_levels(_member_records(panel, held_out, sampled), panel, probabilities),
        answers_per_row=answers_per_row,
        independent_members=min(n_independent, answers_per_row),
        duplicates=[[panel.names[member] for member in group] for group in fitter.duplicates],
        pairs=review.clear_pairs_first(error_correlations(fitter.panel, drawn_labels))[:_MAX_PAIRS],
        disputed=review.disputed_labels(panel, held_out),
        families=[[panel.names[member] for member in sorted(group)] for group in fitter.families],
        to_label=labelling.next_rows(panel, probabilities, n_wanted - n_random, seed),
        chosen_before=row_ids(panel)[is_chosen].tolist(),
        recommendation=recommendation,
        notes=result.notes,
        result=result,
        panel=panel,
        _measured=measured,
    )
    return _with_guarantee(outcome, guarantee) if guarantee else outcome
