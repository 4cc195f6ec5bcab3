"""The audit's nested cross-validation.

Each fold chooses the members and the combiner again, without seeing the rows on which they are then scored.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from mcsx.components import Combiner, Objective, Outcomes, Selection
from mcsx.components.registry import build
from mcsx.errors import McsxError, collecting_notes, counted, listing, warn
from mcsx.fitting.combination import Combination
from mcsx.fitting.thresholds import is_at_cliff
from mcsx.jobs.audit.candidates import DEFAULT_COMBINER, Candidates
from mcsx.jobs.audit.diagnosis import combination_losses, count_diagnostic_folds, slice_records
from mcsx.jobs.audit.fallbacks import with_fallbacks
from mcsx.jobs.audit.guaranteeing import hold_back_rows
from mcsx.jobs.audit.member_contributions import member_records, most_similar_pairs
from mcsx.jobs.audit.pricing import CostConstraints, CostEvaluator, Pricing
from mcsx.jobs.audit.reasons import selection_reasons
from mcsx.jobs.audit.sampling import early_stopping_records, sample_size_records
from mcsx.jobs.audit.scoring import Evaluation, effective_rows
from mcsx.jobs.audit.search import CrossValidator, Search
from mcsx.jobs.audit.settings import AuditSettings, build_objective
from mcsx.jobs.guarantee.calibration import Calibration, GuaranteeOutcome
from mcsx.maths.diversity.dependence import same_answers
from mcsx.maths.diversity.pairs import count_pairs
from mcsx.maths.information.entropy import class_counts
from mcsx.maths.information.estimation import InformationEstimate, estimate_information
from mcsx.maths.rounds import log_rounds
from mcsx.maths.stats.folds import Fold, folds_of
from mcsx.maths.stats.reproducibility import derive_seed
from mcsx.predictions import Predictions
from mcsx.predictions.edits import take_rows_capped
from mcsx.readers.costs import with_costs
from mcsx.recommendation.api import Recommendation, build_recommendation

Verdict = Literal["shown", "likely", "none"]
# An audit refuses data with fewer rows or groups than this, or with more slices.
_MIN_ROWS = 30
_MIN_GROUPS = 5
_MAX_SLICES = 200
# With uneven weights and fewer effective rows than this, the 95% intervals were too narrow in benchmarks/coverage.py.
_MIN_EFFECTIVE_ROWS = 200
# These combiners' usual descriptions are false for open answers, which have no classes and leave nothing to blend.
_OPEN_DESCRIPTIONS = {
    DEFAULT_COMBINER: "Each answer is scored by the summed weights of the members that gave it.",
    "vote": "The answer that most members gave wins.",
}
# The three predictors whose held-out scores an audit reports.
_REPORTED = ("best_single", "vote_of_all", "recommended")


@dataclass(repr=False)
class AuditOutcome:
    """The results of an audit. The subclass `Audit` adds the report, and documents each field."""

    selected: list[str]
    combiner: str
    recommendation: Recommendation
    verdict: Verdict
    best_ensemble: list[str]
    selector: str
    best_single: str
    objective: str
    goal: Objective
    n_rows: int
    n_scored: int
    keep: int
    scores: dict[str, float]
    held_out: dict[str, float]
    gain: dict[str, float]
    by_size: dict[int, float]
    more_members: dict[str, float]
    members: list[dict[str, Any]]
    duplicates: list[list[str]]
    redundancy: tuple[np.ndarray, tuple[str, ...]]
    slices: list[dict[str, Any]]
    information: InformationEstimate | None
    combiners: list[dict[str, Any]]
    notes: list[str]
    alike: list[dict[str, Any]] = field(default_factory=list)
    descriptions: dict[str, str] = field(default_factory=dict)
    pricing: Pricing | None = None
    size_gains: dict[int, dict[str, float]] = field(default_factory=dict)
    apply_command: str = ""
    guarantee: GuaranteeOutcome | None = None
    nobody_right: float | None = None
    by_samples: list[dict[str, Any]] = field(default_factory=list)
    early_stopping: list[dict[str, Any]] = field(default_factory=list)

    @property
    def use_ensemble(self) -> bool:
        """Whether an ensemble is recommended, rather than the best single member."""
        return len(self.selected) > 1

    @property
    def reasons(self) -> dict[str, str]:
        """Map the name of each member that the audit dropped to the reason why. `members` lists the kept ones."""
        return {record["member"]: record["reason"] for record in self.members if record["kept"] == "no"}


def _check_auditable(p: Predictions, n_folds: int) -> None:
    if p.n_members < 2 and p.samples is None:
        raise McsxError(
            f"An audit needs at least two members, but there is only one ({p.names[0]}). Add other models' "
            "predictions. If the file already has some, `mcsx read FILE` shows how each column was read."
        )
    min_rows, min_groups = max(_MIN_ROWS, n_folds), max(_MIN_GROUPS, n_folds)
    if p.open and not p.correct.any():
        raise McsxError("No member's answer equals the true answer in any row. Check the true answers and normalise.")
    if not p.open and np.count_nonzero(class_counts(p)) < 2:
        raise McsxError(
            "All the rows belong to one class, not counting rows of weight zero. Give rows of at least two classes, "
            "with weights above zero."
        )
    if p.n_rows < min_rows:
        raise McsxError(f"An audit needs at least {min_rows} rows, but got {p.n_rows}. Give more rows.")
    if p.groups is not None and len(set(p.groups)) < min_groups:
        raise McsxError(
            f"The rows form only {counted(len(set(p.groups)), 'group')}, and cross-validation needs at least "
            f"{min_groups}. Use smaller groups, or no groups."
        )
    if p.folds is not None and p.times is not None:
        raise McsxError(
            "You gave both folds (--fold) and times (--time), but the audit splits the rows either by fold or in time "
            "order. Give only one of the two."
        )
    for values, kind in ((p.folds, "fold"), (p.times, "time")):
        if values is not None and len(set(values)) < 2:
            raise McsxError(
                f"Every row has the same {kind}, so no rows can be held out. Give at least two different {kind}s, or "
                f"leave the {kind}s out."
            )
    if p.slices is not None and len(set(p.slices)) > _MAX_SLICES:
        raise McsxError(
            f"There are {len(set(p.slices)):,} slices, and an audit can report at most {_MAX_SLICES}. Slice by a "
            "column with fewer distinct values."
        )


def _check_fitting_rows(p: Predictions, n_folds: int) -> None:
    try:
        _check_auditable(p, n_folds)
    except McsxError as error:
        raise McsxError(f"A guarantee leaves a third of the rows for the audit, which is too few. {error}") from None


def _warn_about_folds(p: Predictions, folds: list[Fold]) -> None:
    counts = class_counts(p)
    is_rare = (counts > 0) & (counts < 2 * len(folds))
    if is_rare.any() and not p.open:
        warn(
            f"Some classes have fewer than {2 * len(folds)} rows: {listing(p.classes[is_rare], 4)}. Little can be "
            "learned or concluded about them, and the held-out scores may be far from the scores on all rows."
        )
    if p.groups is not None and any(set(p.groups[rows]) & set(p.groups[held_out]) for rows, held_out in folds):
        warn(
            "Some groups have rows in both the training and the held-out part of a fold, so the scores may be too "
            "optimistic. The audit split the rows by the folds or times that you gave, and these do not keep each "
            "group together."
        )


def _warn_about_effective_rows(objective: Objective, scored: Outcomes) -> None:
    """Warn if a few rows decide the score, because the intervals then miss the true value too often."""
    n_rows, n_effective = len(scored.truth), effective_rows(objective, scored)
    if n_effective < min(_MIN_EFFECTIVE_ROWS, n_rows / 2):
        warn(
            f"There are too few effective rows for a reliable interval, so treat the gain and the verdict as rough. "
            f"The {objective.heading()} depends mostly on a few rows, which have large weights or belong to a rare "
            f"class: the {n_rows:,} rows are worth about {n_effective:.0f} ordinary ones. Add more rows of that kind, "
            f"until there are {_MIN_EFFECTIVE_ROWS} effective rows."
        )


def _warn_about_recommendation(p: Predictions, recommended: Combination, objective: Objective) -> None:
    sample = take_rows_capped(p, np.arange(p.n_rows))
    decisions = recommended.decide(sample)
    undecided = np.mean(decisions < 0)
    if undecided >= 0.01:
        warn(f"On {undecided:.0%} of the rows, no kept member gives an answer. These rows count as wrong.")
    nearly_all = 0.99 * len(decisions)
    is_one_sided = np.bincount(decisions + 1).max() > nearly_all and class_counts(sample).max() < nearly_all
    if recommended.gains is not None and is_one_sided:
        warn(
            "The tuned decision thresholds predict the same class for nearly every row. Check that the objective "
            "also penalises false positives."
        )
    if recommended.gains is not None and is_at_cliff(objective, recommended.outcomes(sample, np.arange(sample.n_rows))):
        warn(
            "The tuned decision threshold is at the edge of a cliff in the objective: a few more errors would make the "
            "score much worse. New rows often fall beyond that edge, so the held-out scores and the verdict are "
            "unstable. To keep a limit on new rows, use --min-recall or --max-error instead."
        )


def _share_without_true_answer(p: Predictions) -> float:
    is_given = p.eligible(np.ones((p.n_rows, p.n_classes)), 0)[np.arange(p.n_rows), p.truth]
    return float(np.average(1 - is_given, weights=p.row_weights))


def _verdict(ensemble: Evaluation, single: Evaluation) -> Verdict:
    if ensemble.gain_over(single)["low"] > 0:
        return "shown"
    return "likely" if ensemble.z_score_over(single) > 0 else "none"


class NestedCV:
    """One audit of a set of predictions. The constructor only checks the input, and `run` does the slow work."""

    def __init__(self, p: Predictions, settings: AuditSettings) -> None:
        with collecting_notes() as self.notes:
            p, prices = with_costs(p, settings.costs)
        if p.row_weights is not None and not p.row_weights.all():
            p = p.take_rows(p.row_weights > 0)
        _check_auditable(p, settings.folds)
        self.calibration: Calibration | None = None
        with collecting_notes(self.notes):
            self.objective = build_objective(settings, p)
            if promise := settings.promise():
                self.calibration = hold_back_rows(p, promise, self.objective, settings.seed)
                # From here on, the audit sees only the fitting rows.
                p = self.calibration.fitting
                _check_fitting_rows(p, settings.folds)
        self.p, self.settings = p, settings
        self.identical_groups = same_answers(p)
        n_distinct = len(self.identical_groups)
        self.keep = min(settings.max_members or p.n_members, n_distinct)
        # The report also shows the score at other maximum ensemble sizes, up to twice the one that was asked for.
        self.sizes = sorted({*log_rounds(min(2 * self.keep, n_distinct)), self.keep})
        with collecting_notes(self.notes):
            if p.stages:
                warn(
                    "These members are the stages of one boosted model (one per boosting iteration), which are useful "
                    "only all together. Audit whole models instead."
                )
            self.constraints = CostConstraints.of(p, prices, settings, self.keep)
            if self.constraints:
                # When calling a member has a cost, the report plots the score against cost, not ensemble size.
                self.sizes = [self.keep]
                if settings.combiners:
                    warn(
                        "You gave the cost of calling each member, so the recommended rule is always a cascade, which "
                        "calls members one by one until it is confident. The combiners that you named are only "
                        "compared with each other in the report."
                    )
            self.candidates = Candidates.collect(p, settings, self.objective, self.keep)

    def run(self, progress: Callable[[int, int], None], notes: list[str]) -> AuditOutcome:
        """Run the audit. `notes` is the list in which the caller collects warnings.

        `progress` is called with the number of steps done and the total number.
        """
        p, settings, objective = self.p, self.settings, self.objective
        folds = folds_of(p, settings.folds, settings.seed)
        _warn_about_folds(p, folds)
        n_steps = len(folds) + 2

        # Make the whole choice in each fold, and score it on that fold's held-out rows.
        by_fold: dict[str | int, list[Combination]] = defaultdict(list)
        fold_searches: list[Search] = []
        for fold, (training_rows, _) in enumerate(folds):
            progress(fold, n_steps)
            search = self._build_search(training_rows, derive_seed(settings.seed, fold=fold))
            predictors = self._fit_predictors(search)
            if self.constraints:
                fold_searches.append(search)
            for name, combination in predictors.items():
                by_fold[name].append(combination)
        progress(len(folds), n_steps)
        validator = CrossValidator(objective, p, folds)
        results = {name: validator.evaluate(combinations) for name, combinations in by_fold.items()}

        # Make the choice once more on all the rows. This gives the recommendation.
        search = self._build_search(np.arange(p.n_rows), settings.seed)
        if self.constraints:
            cost_evaluator = CostEvaluator(self.constraints, validator, fold_searches, search)
            best_ensemble = cost_evaluator.recommended.plan
            by_fold["recommended"] = cost_evaluator.recommended.by_fold
            results["recommended"] = results[self.keep] = validator.evaluate(by_fold["recommended"])
        else:
            cost_evaluator = None
            best_ensemble = search.recommend()
        is_single = best_ensemble is search.best_single
        verdict: Verdict = "none" if is_single else _verdict(results["recommended"], results["best_single"])
        recommended = best_ensemble if self._accepts_ensemble(verdict) else search.best_single
        _warn_about_recommendation(p, recommended, objective)
        _warn_about_effective_rows(objective, search.best_single.outcomes(p, validator.rows))
        progress(len(folds) + 1, n_steps)

        recommendation, guarantee = build_recommendation(recommended, p, objective), None
        if self.calibration:
            guarantee = self.calibration.outcome(recommendation, build_recommendation(search.best_single, p, objective))
            recommendation = guarantee.recommended.rule

        # The remaining work only explains the recommendation.
        pairs = count_pairs(p)
        # A plan's members are not chosen by the selector, so `with_plan_reasons` gives their reasons later.
        reasons = dict.fromkeys(range(p.n_members), "") if self.constraints else selection_reasons(search, recommended)
        n_folds = count_diagnostic_folds(p, settings.folds)
        # Discard the warning that the plug-in estimate is saturated, since the report does not show that estimate.
        with collecting_notes():
            information = None if p.open else estimate_information(p, folds=n_folds, seed=settings.seed)
        bits = information.bits if information else None
        ensembles = by_fold["recommended"] if len(recommended.selection.members) > 1 else None
        return AuditOutcome(
            verdict=verdict,
            selected=[p.names[member] for member in recommended.selection.members],
            selector=search.method.selector,
            combiner=recommended.combiner.title(),
            best_ensemble=[p.names[member] for member in best_ensemble.selection.members],
            best_single=p.names[search.best_single.selection.members[0]],
            objective=objective.label(),
            goal=objective,
            n_rows=p.n_rows,
            n_scored=len(validator.rows),
            keep=self.keep,
            duplicates=[[p.names[member] for member in group] for group in self.identical_groups if len(group) > 1],
            held_out={name: results[name].accuracy for name in _REPORTED},
            scores={name: results[name].score for name in _REPORTED},
            gain=results["recommended"].gain_over(results["best_single"]),
            more_members=results[self.sizes[-1]].gain_over(results["recommended"]),
            by_size={size: results[size].score for size in self.sizes},
            size_gains={size: results[size].gain_over(results["recommended"]) for size in self.sizes},
            information=information,
            combiners=combination_losses(p, self.candidates.compared, bits, n_folds, settings.seed),
            members=member_records(
                p, objective, recommended, reasons, self.identical_groups, pairs, n_folds, settings.seed
            ),
            slices=slice_records(validator, by_fold["recommended"], by_fold["best_single"]),
            redundancy=(pairs.mutual_information, p.names),
            recommendation=with_fallbacks(recommendation, p),
            guarantee=guarantee,
            notes=notes,
            pricing=cost_evaluator.pricing(by_fold["best_single"]) if cost_evaluator else None,
            nobody_right=_share_without_true_answer(p) if p.open else None,
            by_samples=sample_size_records(validator, ensembles, settings.seed),
            early_stopping=early_stopping_records(validator, ensembles, settings.seed),
            alike=most_similar_pairs(p, pairs),
            descriptions=self.candidates.descriptions(recommended.combiner) | (_OPEN_DESCRIPTIONS if p.open else {}),
        )

    def _build_search(self, rows: np.ndarray, seed: int) -> Search:
        return Search(self.candidates, self.objective, take_rows_capped(self.p, rows), seed, self.sizes[-1])

    def _fit_predictors(self, search: Search) -> dict[str | int, Combination]:
        """Fit the ensembles and baselines that are scored in one fold, and return them in a dict.

        The string keys hold the recommended ensemble, the best single member and the vote of all members. Each integer
        key is a maximum ensemble size, and holds the ensemble that would be recommended at that size.
        """
        predictors: dict[str | int, Combination] = {
            "recommended": search.recommend(),
            "best_single": search.best_single,
            "vote_of_all": Combination(Selection(range(self.p.n_members)), build(Combiner, "vote")),
        }
        for size in self.sizes:
            predictors[size] = search.recommend(None if size == self.keep else size)
        return predictors

    def _accepts_ensemble(self, verdict: Verdict) -> bool:
        """Return whether to recommend the best ensemble over the best member. `verdict` compares their scores."""
        if self.constraints:
            # A plan is chosen to save cost, so it does not have to beat the best single member.
            return True
        return verdict == "shown" or (verdict == "likely" and not self.settings.cautious)
