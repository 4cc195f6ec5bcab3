"""Two diagnostics in an audit's report: the information that each combiner loses, and scores by subgroup of rows."""

from typing import Any

import numpy as np

from mcsx.components import Combiner, Plan
from mcsx.components.registry import build
from mcsx.errors import McsxError, warn
from mcsx.fitting.combination import Combination
from mcsx.jobs.audit.candidates import accepts, naming_failures
from mcsx.jobs.audit.scoring import FoldScorer
from mcsx.jobs.audit.search import CrossValidator
from mcsx.maths.information.entropy import mutual_information
from mcsx.maths.stats.folds import Fold, folds_of
from mcsx.predictions import Predictions
from mcsx.predictions.edits import sample_rows, take_rows_capped

# Trained combiners are left out of the comparison of combiners if members × classes² is larger than this.
_MAX_PARAMETERS = 200_000
# The comparison of combiners uses a sample of the rows if the predictions hold more numbers than this.
_MAX_CELLS = 10_000_000
# This many rows are enough for a diagnostic, so larger data sets get fewer folds and a sample of the training rows.
_ENOUGH_ROWS = 2000


def count_diagnostic_folds(p: Predictions, n_folds: int) -> int:
    """Return how many cross-validation folds the report's diagnostics use: 2 for large data, or else `n_folds`.

    On a large data set, half of the rows are enough to train on, and 2 folds are four times faster than 5. The
    diagnostics do not affect which ensemble the audit recommends.
    """
    return 2 if p.n_rows >= _ENOUGH_ROWS else n_folds


def combination_losses(
    p: Predictions, combiners: dict[str, Combiner], bits: float | None, n_folds: int, seed: int
) -> list[dict[str, Any]]:
    """Measure each combiner's held-out accuracy and information loss on all the members, smallest loss first.

    `bits` is the information that the members' answers hold about the true label. A combiner's loss is `bits` minus
    the information in its decisions. Open answers have no such bits, so their records have only the accuracy.
    """
    p = take_rows_capped(p, np.arange(p.n_rows), _MAX_CELLS)
    folds = folds_of(p, n_folds, seed)
    held_out = p.take_rows(np.concatenate([rows for _, rows in folds]))
    is_too_large = not p.open and p.n_members * p.n_classes**2 > _MAX_PARAMETERS
    if is_too_large:
        warn(
            "The report's comparison of combiners leaves out those that need training, such as stacking. There are too "
            "many members and classes to train them on all the members."
        )
    records: list[dict[str, Any]] = []
    for name, combiner in {"vote": build(Combiner, "vote"), **combiners}.items():
        if (is_too_large and combiner.trained) or not accepts(combiner, Plan.of(p)):
            continue
        with naming_failures(combiner):
            decisions = np.concatenate([_held_out_decisions(combiner, p, fold) for fold in folds])
        accuracy = float(np.average(decisions == held_out.truth, weights=held_out.row_weights))
        loss = {} if bits is None else {"loss_bits": bits - mutual_information(decisions, held_out.truth)}
        records.append({"combiner": name, "accuracy": accuracy, **loss})
    return sorted(records, key=lambda record: record.get("loss_bits", -record["accuracy"]))


def _held_out_decisions(combiner: Combiner, p: Predictions, fold: Fold) -> np.ndarray:
    training_rows, held_out_rows = fold
    training = p.take_rows(sample_rows(training_rows, max(_ENOUGH_ROWS, 200 * p.n_classes)))
    return combiner.fitted(training).decide(p.take_rows(held_out_rows))


def clear_slices(records: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the slices with a clear gain and those with a clear loss, each with the largest difference first.

    Among many slices, some 95% intervals exclude zero by chance. So each is first widened by Bonferroni's correction.
    """
    from scipy.special import stdtrit

    clear = []
    for record in records:
        degrees = max(1, record["rows"] - 1)
        widening = stdtrit(degrees, 1 - 0.025 / len(records)) / stdtrit(degrees, 0.975)
        margin = record["high"] - record["gain"]
        # A slice of one row or one group has an interval of no width, which shows nothing.
        if margin > 1e-9 * abs(record["gain"]) and abs(record["gain"]) > widening * margin:
            clear.append(record)
    clear.sort(key=lambda record: -abs(record["gain"]))
    return [record for record in clear if record["gain"] > 0], [record for record in clear if record["gain"] < 0]


def slice_records(
    validator: CrossValidator, ensembles: list[Combination], singles: list[Combination]
) -> list[dict[str, Any]]:
    """Score the ensemble and the best single member on each slice (subgroup) of the held-out rows, largest first."""
    p = validator.p
    if p.slices is None:
        return []
    slices = p.slices[validator.rows]
    ensemble_outcomes = validator.outcomes(ensembles)
    single_outcomes = validator.outcomes(singles)
    records = []
    for name in np.unique(slices):
        in_slice = slices == name
        scorer = FoldScorer(validator.scorer.objective, p, validator.rows[in_slice])
        record = {"slice": name, "rows": int(in_slice.sum())}
        try:
            ensemble = scorer.evaluate(ensemble_outcomes.take(in_slice))
            single = scorer.evaluate(single_outcomes.take(in_slice))
        except McsxError:
            # A scikit-learn scorer may refuse a slice in which some class is missing.
            records.append(record | dict.fromkeys(("best_single", "recommended", "gain", "low", "high"), np.nan))
            continue
        gain, low, high = ensemble.gain_over(single).values()
        scores = {"best_single": single.score, "recommended": ensemble.score}
        records.append(record | scores | {"gain": gain, "low": low, "high": high})
    return sorted(records, key=lambda record: -record["rows"])
