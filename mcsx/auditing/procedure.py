"""The audit's nested cross-validation: every choice is made again in each fold, without the rows that score it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from mcsx.auditing.outcome import Audit
from mcsx.auditing.reasons import member_records
from mcsx.auditing.recommendation import Recommendation
from mcsx.auditing.search import Search, best_single, losses_of
from mcsx.components import Combiner, Component, Plan, Selection, Selector
from mcsx.components.options import option, options_of
from mcsx.components.registry import build, usable
from mcsx.errors import McsxError, collecting_notes, warn
from mcsx.fitting.combination import Combination
from mcsx.measures.copies import same_answers
from mcsx.measures.entropy import class_counts, mutual_information
from mcsx.measures.estimation import estimate_information
from mcsx.measures.folds import stratified_folds
from mcsx.measures.losses import Objective, margin_of_error, row_weights
from mcsx.measures.pairs import count_pairs
from mcsx.measures.rounds import log_rounds
from mcsx.measures.seeds import derive_seed
from mcsx.predictions import Predictions

C = TypeVar("C", bound=Component)
FEWEST_ROWS, FEWEST_GROUPS = 30, 5
# Trained on all members, a combiner is compared only up to this many parameters.
_MOST_PARAMETERS = 200_000


@dataclass(kw_only=True)
class AuditSettings:
    keep: int = option(5, "How many members to keep.", minimum=1)
    objective: Objective = option("accuracy", "What to optimise: accuracy, balanced_accuracy or log_loss.")
    selectors: list[Any] | None = option(None, "The selectors to try; by default all that are registered.")
    combiners: list[Any] | None = option(None, "The combiners to try; by default all that suit the predictions.")
    folds: int = option(5, "The outer folds, which score the recommendation.", minimum=2)
    seed: int = option(0, "Decides the folds.", minimum=0)


def _candidates(base: type[C], specs: list[Any] | None, plan: Plan, **wishes: Any) -> dict[str, C]:
    """Each with those of the wished options that it has."""
    found = {}
    for component in (
        usable(base, replace(plan, features=False)).values() if specs is None else [build(base, s) for s in specs]
    ):
        component.check(plan)
        found[component.title()] = build(
            base, component, **{k: v for k, v in wishes.items() if k in options_of(component)}
        )
    return found


class Procedure:
    """Building it checks the input; nothing costly happens until it runs."""

    def __init__(self, p: Predictions, settings: AuditSettings) -> None:
        if p.n_members < 2:
            raise McsxError(
                f"There is one member ({p.names[0]}), and an audit needs two. Give more models' predictions."
            )
        if p.n_rows < max(FEWEST_ROWS, settings.folds) or np.count_nonzero(class_counts(p)) < 2:
            raise McsxError(
                f"An audit needs {max(FEWEST_ROWS, settings.folds)} rows and two true classes. Give more rows than "
                f"these {p.n_rows}."
            )
        if p.groups is not None and len(set(p.groups)) < max(FEWEST_GROUPS, settings.folds):
            raise McsxError(
                f"There are {len(set(p.groups))} groups, and the folds need {max(FEWEST_GROUPS, settings.folds)}. "
                "Give finer groups, or none."
            )
        self.p, self.settings, self.copies = p, settings, same_answers(p)
        self.keep = min(settings.keep, len(self.copies))
        plan, objective = replace(Plan.of(p), n_members=self.keep), settings.objective
        balanced = {"balanced": True} if objective == "balanced_accuracy" else {}
        self.search = Search(
            _candidates(Selector, settings.selectors, Plan.of(p), keep=self.keep, objective=objective),
            _candidates(Combiner, settings.combiners, plan, **balanced),
            objective,
        )

    def run(self, progress: Callable[[int, int], None]) -> Audit:
        from threadpoolctl import threadpool_limits

        with collecting_notes() as notes:
            self.search = self.search.without_faulty(self.p)
            # The models are too small for BLAS threads to pay.
            with threadpool_limits(1):
                outcome = self._audit(progress)
        outcome.notes = notes
        return outcome

    def _audit(self, progress: Callable[[int, int], None]) -> Audit:
        p, settings, objective = self.p, self.settings, self.settings.objective
        if self.keep < settings.keep:
            warn(f"{settings.keep} members are asked for, but the number of distinct ones is {self.keep}.")
        if (rare := (class_counts(p) > 0) & (class_counts(p) < settings.folds)).any():
            warn(
                f"{rare.sum()} classes have fewer rows than there are folds, such as '{p.classes[rare][0]}'; little "
                "is learned of them."
            )
        folds = stratified_folds(p.truth, settings.folds, settings.seed, p.groups)
        losses: dict[tuple[str | int, str], np.ndarray] = defaultdict(lambda: np.zeros(p.n_rows))
        for fold, (rows, held_out) in enumerate(folds):
            progress(fold, len(folds) + 2)
            test = p.take_rows(held_out)
            for name, choice in self._contenders(p.take_rows(rows), derive_seed(settings.seed, fold=fold)).items():
                for measure in {objective, "accuracy"}:
                    losses[name, measure][held_out] = losses_of(choice, test, measure)
        progress(len(folds), len(folds) + 2)
        selector, combiner, ensemble = self.search.best(p, settings.seed)
        progress(len(folds) + 1, len(folds) + 2)
        weights = row_weights(objective, p.truth)

        def score(name: str | int) -> float:
            loss = float(np.mean(weights * losses[name, objective]))
            return loss if objective == "log_loss" else 1 - loss

        lead = weights * (losses["best_single", objective] - losses["recommended", objective])
        mean, margin = float(lead.mean()), margin_of_error(lead, p.groups)
        single, pairs = best_single(p, objective), count_pairs(p)
        winner = ensemble if mean - margin > 0 else single
        chosen, information = winner.selection.apply(p), estimate_information(p, seed=settings.seed)
        contenders = ("best_single", "vote_of_all", "recommended")
        return Audit(
            objective=objective,
            n_rows=p.n_rows,
            duplicates=[[p.names[member] for member in group] for group in self.copies if len(group) > 1],
            selected=[p.names[member] for member in ensemble.selection.members],
            selector=selector,
            combiner=combiner,
            best_single=p.names[single.selection.members[0]],
            held_out={name: 1 - float(losses[name, "accuracy"].mean()) for name in contenders},
            scores={name: score(name) for name in contenders},
            gain={"mean": mean, "low": mean - margin, "high": mean + margin},
            information=information,
            combiners=self._combination_losses(information.bits),
            by_size={size: score(size) for size in self._sizes()},
            members=member_records(p, pairs, self.copies, ensemble.selection.members, selector),
            redundancy=(pairs.mutual_information, p.names),
            recommendation=Recommendation(
                chosen.names, chosen.weights, p.classes, winner.combiner, p.probabilities is not None
            ),
            notes=[],
        )

    def _sizes(self) -> list[int]:
        return sorted({*log_rounds(min(2 * self.keep, len(self.copies))), self.keep})

    def _contenders(self, training: Predictions, seed: int) -> dict[str | int, Combination]:
        """What this fold's training rows would recommend, its rivals, and the same method at other sizes."""
        selector, combiner, recommended = self.search.best(training, seed)
        sizes, rule = self._sizes(), self.search.combiners[combiner]
        longer = self.search.select(build(Selector, self.search.selectors[selector], keep=sizes[-1]), training, seed)
        contenders: dict[str | int, Combination] = {
            "recommended": recommended,
            "best_single": best_single(training, self.settings.objective),
            "vote_of_all": Combination.of(Selection(range(training.n_members)), build(Combiner, "vote"), training),
        }
        for size in sizes:
            first = Selection(longer.members[:size], None if longer.weights is None else longer.weights[:size])
            contenders[size] = recommended if size == self.keep else Combination.of(first, rule, training)
        return contenders

    def _combination_losses(self, bits: float) -> list[dict[str, Any]]:
        """Of each combiner on all members, the least first."""
        p, records = self.p, []
        large = p.n_members * p.n_classes**2 > _MOST_PARAMETERS
        if large:
            warn("With this many members and classes, trained combiners are not tried on all members at once.")
        for name, rule in {"vote": build(Combiner, "vote"), **self.search.combiners}.items():
            if not (large and rule.trained):
                decisions = rule.cross_fitted(p, self.settings.seed, self.settings.folds)
                accuracy = float(np.mean(decisions == p.truth))
                records.append(
                    {
                        "combiner": name,
                        "accuracy": accuracy,
                        "loss_bits": bits - mutual_information(decisions, p.truth),
                    }
                )
        return sorted(records, key=lambda record: record["loss_bits"])
