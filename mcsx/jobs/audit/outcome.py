"""Run the audit's nested cross-validation: every choice is made again in each fold, without the rows that score it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from mcsx.components import Combiner, Objective, Selection
from mcsx.components.registry import build
from mcsx.errors import McsxError, collecting_notes, listing, warn
from mcsx.fitting.combination import Combination
from mcsx.jobs.audit.candidates import Candidates
from mcsx.jobs.audit.diagnosis import combination_losses, side_folds, slice_records
from mcsx.jobs.audit.member_contributions import alike_pairs, member_records
from mcsx.jobs.audit.pricing import CostEvaluator, Pricing, Terms
from mcsx.jobs.audit.scoring import Scored
from mcsx.jobs.audit.search import HeldOut, Search
from mcsx.jobs.audit.settings import AuditSettings, objective_for
from mcsx.maths.diversity.dependence import same_answers
from mcsx.maths.diversity.pairs import count_pairs
from mcsx.maths.information.entropy import class_counts
from mcsx.maths.information.estimation import InformationEstimate, estimate_information
from mcsx.maths.rounds import log_rounds
from mcsx.maths.stats.folds import Fold, folds_of
from mcsx.maths.stats.reproducibility import derive_seed
from mcsx.predictions import Predictions
from mcsx.predictions.edits import within
from mcsx.readers.costs import member_costs
from mcsx.recommendation.api import Recommendation, recommending

Verdict = Literal["shown", "likely", "none"]


@dataclass(repr=False)
class AuditOutcome:
    """What the nested cross-validation found. `Audit` adds the report, and documents each field."""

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
    information: InformationEstimate
    combiners: list[dict[str, Any]]
    notes: list[str]
    alike: list[dict[str, Any]] = field(default_factory=list)
    descriptions: dict[str, str] = field(default_factory=dict)
    pricing: Pricing | None = None

    @property
    def use_ensemble(self) -> bool:
        """Whether an ensemble is recommended, rather than the best single member."""
        return len(self.selected) > 1

    @property
    def reasons(self) -> dict[str, str]:
        """Why each member that is not kept was left out. `members` has a reason for those kept too."""
        return {record["member"]: record["reason"] for record in self.members if record["kept"] == "no"}


FEWEST_ROWS, FEWEST_GROUPS = 30, 5
_MOST_SLICES = 200
_CONTENDERS = ("best_single", "vote_of_all", "recommended")


def _check_rows(p: Predictions, n_folds: int) -> None:
    if p.n_members < 2:
        raise McsxError(
            f"There is one member ({p.names[0]}), and an audit needs two. Give more; `mcsx read` shows why."
        )
    fewest_rows, fewest_groups = max(FEWEST_ROWS, n_folds), max(FEWEST_GROUPS, n_folds)
    if np.count_nonzero(class_counts(p)) < 2:
        raise McsxError("The rows that count are all of one class. Give rows of two, with weights above zero.")
    if p.n_rows < fewest_rows:
        raise McsxError(f"An audit needs {fewest_rows} rows. Give more rows than these {p.n_rows}.")
    if p.groups is not None and len(set(p.groups)) < fewest_groups:
        raise McsxError(
            f"There are {len(set(p.groups))} groups, and the folds need {fewest_groups}. Give finer groups, or none."
        )
    if p.folds is not None and p.times is not None:
        raise McsxError("Given folds and time order are two ways to hold rows out. Give one of them.")
    for values, what in ((p.folds, "fold"), (p.times, "time")):
        if values is not None and len(set(values)) < 2:
            raise McsxError(f"Every row has the same {what}, so none can be held out. Give several, or none.")
    if p.slices is not None and len(set(p.slices)) > _MOST_SLICES:
        raise McsxError(f"There are {len(set(p.slices)):,} slices. Give a coarser column, of {_MOST_SLICES} at most.")


def _point_out_weak_folds(p: Predictions, folds: list[Fold]) -> None:
    counts = class_counts(p)
    if (rare := (counts > 0) & (counts < 2 * len(folds))).any():
        warn(
            f"Little can be learned or concluded about a class with fewer than {2 * len(folds)} rows, and held-out "
            f"scores may lie far from those on all rows: {listing(p.classes[rare], 4)}."
        )
    if p.groups is not None and any(set(p.groups[rows]) & set(p.groups[held_out]) for rows, held_out in folds):
        warn("Folds that are given, or that follow time, take precedence over groups, and these split some groups.")


def _point_out_idle_advice(p: Predictions, winner: Combination) -> None:
    sample = within(p, np.arange(p.n_rows))
    decisions = winner.decide(sample)
    if (undecided := np.mean(decisions < 0)) >= 0.01:
        warn(f"Every member kept abstains on {undecided:.0%} of the rows, which stay undecided and count as wrong.")
    is_one_sided = np.bincount(decisions + 1).max() > 0.99 * len(decisions) > class_counts(sample).max()
    if winner.gains is not None and is_one_sided:
        warn("The thresholds give nearly every row one class. Check that the objective also charges for false alarms.")


def _verdict(ensemble: Scored, single: Scored) -> Verdict:
    if ensemble.lead_over(single)["low"] > 0:
        return "shown"
    return "likely" if ensemble.evidence_over(single) > 0 else "none"


class NestedCV:
    """Building it checks the input; nothing costly happens until it runs."""

    def __init__(self, p: Predictions, settings: AuditSettings) -> None:
        if p.row_weights is not None and not p.row_weights.all():
            p = p.take_rows(p.row_weights > 0)
        _check_rows(p, settings.folds)
        self.p, self.settings, self.copies = p, settings, same_answers(p)
        self.keep = min(settings.ceiling or p.n_members, len(self.copies))
        self.sizes = sorted({*log_rounds(min(2 * self.keep, len(self.copies))), self.keep})
        with collecting_notes() as self.notes:
            if p.stages:
                warn("These members are a boosted model's stages, which count only all together. Audit whole models.")
            costs = member_costs(settings.costs, settings.budget, p.names)
            self.terms = None if costs is None else Terms(costs, settings.budget, self.keep, settings.cautious)
            if self.terms:  # The frontier takes the place of the other ceilings.
                self.sizes = [self.keep]
            if self.terms and settings.combiners:
                warn("With costs, a plan pools its answers in its own way; the combiners named are only compared.")
            self.objective = objective_for(settings, p)
            self.candidates = Candidates.suiting(p, settings, self.objective, self.keep)

    def run(self, progress: Callable[[int, int], None], notes: list[str]) -> AuditOutcome:
        """Run the audit. `notes` is the list in which the caller collects warnings."""
        p, settings, objective = self.p, self.settings, self.objective
        folds = folds_of(p, settings.folds, settings.seed)
        _point_out_weak_folds(p, folds)
        by_fold: dict[str | int, list[Combination]] = defaultdict(list)
        planned = []
        for fold, (rows, _) in enumerate(folds):
            progress(fold, len(folds) + 2)
            search = self._search(rows, derive_seed(settings.seed, fold=fold))
            contenders = self._contenders(search)
            if self.terms:
                planned.append(self.terms.planned(search))
                contenders["recommended"] = planned[-1].plan
            for name, combination in contenders.items():
                by_fold[name].append(combination)
        progress(len(folds), len(folds) + 2)
        held_out = HeldOut(objective, p, folds)
        scored = {name: held_out.scored(combinations) for name, combinations in by_fold.items()}
        search = self._search(np.arange(p.n_rows), settings.seed)
        accounts = CostEvaluator(self.terms, held_out, planned, self.terms.planned(search)) if self.terms else None
        plan = accounts.final.plan if accounts else None
        choice = self._choice(search, plan, scored["recommended"], scored["best_single"])
        winner = choice.pop("winner")
        _point_out_idle_advice(p, winner)
        progress(len(folds) + 1, len(folds) + 2)
        pairs, shorter_folds = count_pairs(p), side_folds(p, settings.folds)
        with collecting_notes():  # The plug-in value is not reported, so its saturation is no news.
            information = estimate_information(p, folds=shorter_folds, seed=settings.seed)
        return AuditOutcome(
            **choice,
            objective=objective.label(),
            goal=objective,
            n_rows=p.n_rows,
            n_scored=len(held_out.rows),
            keep=self.keep,
            duplicates=[[p.names[member] for member in group] for group in self.copies if len(group) > 1],
            held_out={name: scored[name].accuracy for name in _CONTENDERS},
            scores={name: scored[name].score for name in _CONTENDERS},
            gain=scored["recommended"].lead_over(scored["best_single"]),
            more_members=scored[self.sizes[-1]].lead_over(scored["recommended"]),
            by_size={size: scored[size].score for size in self.sizes},
            information=information,
            combiners=combination_losses(p, self.candidates.compared, information.bits, shorter_folds, settings.seed),
            members=member_records(p, objective, winner, self.copies, pairs, shorter_folds, settings.seed),
            slices=slice_records(held_out, by_fold["recommended"], by_fold["best_single"]),
            redundancy=(pairs.mutual_information, p.names),
            recommendation=recommending(winner, p, objective),
            notes=notes,
            pricing=accounts.pricing(by_fold["best_single"]) if accounts else None,
            alike=alike_pairs(p, pairs),
            descriptions=self.candidates.descriptions(winner.combiner),
        )

    def _search(self, rows: np.ndarray, seed: int) -> Search:
        return Search(self.candidates, self.objective, within(self.p, rows), seed, self.sizes[-1])

    def _contenders(self, search: Search) -> dict[str | int, Combination]:
        """What these training rows would recommend, its rivals, and the same method under other ceilings."""
        everyone = Selection(range(self.p.n_members))
        contenders: dict[str | int, Combination] = {
            "recommended": search.recommended(),
            "best_single": search.single,
            "vote_of_all": Combination(everyone, build(Combiner, "vote")),
        }
        for size in self.sizes:
            contenders[size] = search.recommended(None if size == self.keep else size)
        return contenders

    def _choice(self, search: Search, plan: Combination | None, ensemble: Scored, single: Scored) -> dict[str, Any]:
        """What the search of all rows finds, and the verdict on it. A plan is for saving, and needs no gain."""
        names, found = self.p.names, plan or search.recommended()
        verdict = "none" if found is search.single else _verdict(ensemble, single)
        convinces = verdict == "shown" or (verdict == "likely" and not self.settings.cautious)
        winner = found if convinces or plan else search.single
        return {
            "winner": winner,
            "verdict": verdict,
            "selected": [names[member] for member in winner.selection.members],
            "selector": search.method.selector,
            "combiner": winner.combiner.title(),
            "best_ensemble": [names[member] for member in found.selection.members],
            "best_single": names[search.single.selection.members[0]],
        }
