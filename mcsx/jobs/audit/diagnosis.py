"""What an audit reports beside its choice: what each combiner loses, and how each slice fares."""

from typing import Any

import numpy as np

from mcsx.components import Combiner, Outcomes, Plan
from mcsx.components.registry import build
from mcsx.errors import McsxError, warn
from mcsx.fitting.combination import Combination
from mcsx.jobs.audit.candidates import accepts, blaming
from mcsx.jobs.audit.scoring import FoldScorer
from mcsx.jobs.audit.search import HeldOut
from mcsx.maths.information.entropy import mutual_information
from mcsx.maths.stats.folds import Fold, folds_of
from mcsx.predictions import Predictions
from mcsx.predictions.edits import at_most, within

# Trained on all members, a combiner is compared only up to this many parameters.
_MOST_PARAMETERS = 200_000
_MOST_CELLS = 10_000_000
_PLENTY_OF_ROWS = 2000


def side_folds(p: Predictions, n_folds: int) -> int:
    """For the figures that decide nothing. Where half the rows are plenty, two folds cost a quarter of five."""
    return 2 if p.n_rows >= _PLENTY_OF_ROWS else n_folds


def combination_losses(
    p: Predictions, combiners: dict[str, Combiner], bits: float, n_folds: int, seed: int
) -> list[dict[str, Any]]:
    """Of each combiner on all members, the least first."""
    p, records = within(p, np.arange(p.n_rows), _MOST_CELLS), []
    folds = folds_of(p, n_folds, seed)
    scored = p.take_rows(np.concatenate([held_out for _, held_out in folds]))
    large = p.n_members * p.n_classes**2 > _MOST_PARAMETERS
    if large:
        warn("With this many members and classes, trained combiners are not tried on all members at once.")
    for name, rule in {"vote": build(Combiner, "vote"), **combiners}.items():
        if not (large and rule.trained) and accepts(rule, Plan.of(p)):
            with blaming(rule):
                decisions = np.concatenate([_held_out_decisions(rule, p, fold) for fold in folds])
            accuracy = float(np.average(decisions == scored.truth, weights=scored.row_weights))
            loss = bits - mutual_information(decisions, scored.truth)
            records.append({"combiner": name, "accuracy": accuracy, "loss_bits": loss})
    return sorted(records, key=lambda record: record["loss_bits"])


def _held_out_decisions(rule: Combiner, p: Predictions, fold: Fold) -> np.ndarray:
    learned_from = p.take_rows(at_most(fold[0], max(_PLENTY_OF_ROWS, 200 * p.n_classes)))
    return rule.fitted(learned_from).decide(p.take_rows(fold[1]))


def slice_records(held_out: HeldOut, ensembles: list[Combination], singles: list[Combination]) -> list[dict[str, Any]]:
    """The held-out scores within each slice, the largest first."""
    p, objective = held_out.p, held_out.judge.objective
    if p.slices is None:
        return []
    slices = p.slices[held_out.rows]
    contenders: list[Outcomes] = [held_out.outcomes(ensembles), held_out.outcomes(singles)]
    records = []
    for name in np.unique(slices):
        inside = slices == name
        judge = FoldScorer(objective, p, held_out.rows[inside])
        record = {"slice": name, "rows": int(inside.sum())}
        try:
            ensemble, single = (judge.scored(outcomes.take(inside)) for outcomes in contenders)
        except McsxError:
            # A scorer may refuse a slice that lacks a class.
            records.append(record | dict.fromkeys(("best_single", "recommended", "gain", "low", "high"), np.nan))
            continue
        gain, low, high = ensemble.lead_over(single).values()
        scores = {"best_single": single.score, "recommended": ensemble.score}
        records.append(record | scores | {"gain": gain, "low": low, "high": high})
    return sorted(records, key=lambda record: -record["rows"])
