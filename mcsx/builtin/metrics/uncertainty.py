"""Measure how uncertain the ensemble is and whether its confidence can be trusted, on test rows and on shifted rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Curve, Data, Evaluation, Meaning, Metric, Plan, Table
from mcsx.components.metric import Measurements
from mcsx.components.options import option
from mcsx.errors import McsxError, listing, warn
from mcsx.maths.stats import uncertainty as maths
from mcsx.maths.stats.losses import standard_error
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.readers.settings import file_titles
from mcsx.recommendation.guarantee import decision_confidences

_COVERAGES = np.arange(1, 21) / 20
_DEFAULT_NOISE = [0.5, 1.0, 2.0]
# The columns of the table of test sets that are also results of their own, with a curve by round.
_BY_SET = ("error", "confidence", "total_uncertainty", "epistemic")


def _confidence(case: Evaluation) -> np.ndarray:
    """Return the combiner's probability of each row's predicted class, or 0 where it leaves the row undecided."""
    return decision_confidences(case.combiner.probabilities(case.predictions), case.decisions).clip(0)


def _parts(p: Predictions) -> dict[str, np.ndarray]:
    """Return each row's total, aleatoric and epistemic uncertainty, or nothing if these members have none."""
    return {} if p.probabilities is None or p.stages else vars(maths.uncertainty(p))


@dataclass
class UncertaintyMetric(Metric):
    """Total, aleatoric and epistemic uncertainty, the calibration error, and the risk-coverage curve with its area."""

    name = "uncertainty"
    unit = "bits"
    meanings = {
        "ece": Meaning("probability", "lower"),
        "ece_if_calibrated": Meaning("probability"),
        "confidence": Meaning("probability"),
        "aurc": Meaning("share of rows", "lower"),
        "risk_coverage": Meaning("share of rows", "lower"),
    }
    splits = ("test",)
    sets = ("shift",)
    headline = ("test/*_uncertainty", "test/aleatoric", "test/epistemic", "test/ece", "test/aurc")
    bins: int = option(
        15, "The number of equally wide bins of confidence for the calibration error.", minimum=1, maximum=1000
    )

    def check(self, plan: Plan) -> None:
        super().check(plan)
        if plan.stages or not plan.probabilities:
            reason = "are the stages of one boosted model" if plan.stages else "give no probabilities"
            warn(f"Total, aleatoric and epistemic uncertainty are not measured, because the members {reason}.")

    def measure(self, case: Evaluation) -> Measurements:
        p = case.predictions
        confidence, correct = _confidence(case), case.decisions == p.truth
        risks = maths.risks(confidence, correct)
        n_decided = np.ceil((_COVERAGES * p.n_rows).round(9)).astype(int)
        parts = {"total_uncertainty" if name == "total" else name: rows for name, rows in _parts(p).items()}
        return {
            **{name: float(rows.mean()) for name, rows in parts.items()},
            "confidence": float(confidence.mean()),
            "ece": maths.calibration_error(confidence, correct, self.bins),
            "ece_if_calibrated": maths.error_if_calibrated(confidence, self.bins, case.seed),
            "aurc": float(risks.mean()),
            "risk_coverage": Curve(risks[n_decided - 1], _COVERAGES, "coverage"),
            "reliability": Table(list(self._reliability(confidence, correct)), "stack"),
            "confidence_checks": Table([_confidence_checks(confidence, correct, p.groups)], "stack"),
        }

    def _reliability(self, confidence: np.ndarray, correct: np.ndarray) -> Iterator[dict[str, float]]:
        bins = maths.confidence_bins(confidence, self.bins)
        for number in np.unique(bins).tolist():
            inside = bins == number
            yield {
                "bin": number + 1,
                "rows": int(inside.sum()),
                "confidence": float(confidence[inside].mean()),
                "accuracy": float(correct[inside].mean()),
            }


def _with_errors(**estimates: maths.Estimate) -> dict[str, float]:
    """Return table cells for each estimate and for its standard error."""
    cells: dict[str, float] = {}
    for name, estimate in estimates.items():
        cells |= {name: estimate.value, f"{name}_se": estimate.standard_error}
    return cells


def _confidence_checks(confidence: np.ndarray, correct: np.ndarray, groups: np.ndarray | None) -> dict[str, float]:
    """Estimate whether the confidence is too high on average, and whether it is higher on right rows than on wrong."""
    by_outcome = (None, None) if groups is None else (groups[~correct], groups[correct])
    return _with_errors(
        overconfidence=maths.overconfidence(confidence, correct, groups),
        auroc=maths.separation(confidence[~correct], confidence[correct], by_outcome),
    )


def _with_noise(strength: float, train: Any, test: Any, rng: np.random.Generator) -> Any:
    """Add Gaussian noise to each numeric feature, in units of its standard deviation in the training rows."""
    numeric = train.select_dtypes("number")
    if numeric.empty:
        raise McsxError("There are no numeric features to add noise to. Set metrics.shift.missing=[0.5] instead.")
    noise = rng.standard_normal((len(test), numeric.shape[1])) * numeric.astype(float).std().fillna(0).to_numpy()
    noisy = test.copy()
    noisy[numeric.columns] = test[numeric.columns].astype(float) + strength * noise
    return noisy


def _with_gaps(share: float, train: Any, test: Any, rng: np.random.Generator) -> Any:
    return test.mask(rng.random(test.shape) < share)


def _as_test_set(name: str, given: Any) -> Data | Predictions | list[Path]:
    if isinstance(given, Data | Predictions):
        return given
    paths = given if isinstance(given, list) and given else [given]
    if not all(isinstance(path, str | Path) for path in paths):
        raise McsxError(
            f"The test set '{name}' is a {type(given).__name__}. Give a file, mcsx.Data(X, y) or Predictions."
        )
    return [Path(path) for path in paths]


@dataclass
class Shift(Metric):
    """The same fitted ensemble's error on further test sets, and how well uncertainty tells them from the test rows.

    The further sets are your own files, or copies of the test rows with noisy or missing features.
    """

    name = "shift"
    unit, direction = "AUROC", "higher"
    meanings = {
        "*/auroc_*": Meaning(unit, direction),
        "*/error": Meaning("share of rows", "lower"),
        "*/confidence": Meaning("probability"),
        "*/epistemic": Meaning("bits"),
        "*/total_uncertainty": Meaning("bits"),
    }
    splits = ("test",)
    headline = ("shift/*/error", "shift/*/auroc_epistemic")
    data: Path | list[Path] | dict[str, Any] | None = option(
        None,
        "Further test sets, with the same columns as the run's data or predictions. Give a file for each set, or name "
        "the sets, as in {june:june.csv}. In Python, a named set can also be Data or Predictions.",
    )
    noise: list[float] = option(
        [],
        "Strengths of Gaussian noise to add to the test rows' numeric features, in standard deviations of each "
        "feature. If no further test set is given in any way, the strengths are 0.5, 1 and 2.",
    )
    missing: list[float] = option([], "Fractions of the test rows' feature values to delete at random.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(strength < 0 for strength in self.noise):
            raise McsxError(f"metrics.shift.noise={self.noise} is not valid: each strength should be at least 0.")
        if not all(0 <= share <= 1 for share in self.missing):
            raise McsxError(f"metrics.shift.missing={self.missing} is not valid: each fraction should be from 0 to 1.")

    def test_sets(self) -> Mapping[str, Any]:
        strengths = self.noise if self.data or self.noise or self.missing else _DEFAULT_NOISE
        built_in = {f"noise_{strength:g}": partial(_with_noise, strength) for strength in strengths}
        built_in |= {f"missing_{share:g}": partial(_with_gaps, share) for share in self.missing}
        given = self._given_sets()
        if clashes := [name for name in given if name in built_in]:
            raise McsxError(
                f"Two test sets are named {listing(clashes)}. Name yours: metrics.shift.data={{NAME:FILE}}."
            )
        return given | built_in

    def _given_sets(self) -> dict[str, Any]:
        if isinstance(self.data, dict):
            return {name: _as_test_set(name, given) for name, given in self.data.items()}
        paths = [self.data] if isinstance(self.data, Path) else self.data or []
        return {title: [path] for title, path in zip(file_titles(paths), paths, strict=True)}

    def measure(self, case: Evaluation) -> Measurements:
        usual_scores = _doubts(case)
        results: dict[str, float | Table] = {}
        rows = [{"set": "test", **_scores_on(case, usual_scores)}]
        for name in (name for name in self.test_sets() if name in case.shifted):
            shifted = replace(case, predictions=case.shifted[name])
            scores, groups = _doubts(shifted), (case.predictions.groups, shifted.predictions.groups)
            areas = {f"auroc_{by}": maths.separation(usual_scores[by], scores[by], groups) for by in scores}
            row = _scores_on(shifted, scores) | _with_errors(**areas)
            results |= {f"shift/{name}/{key}": row[key] for key in (*_BY_SET, *areas) if key in row}
            rows.append({"set": name, **row})
        columns = dict.fromkeys(rows[-1], np.nan)
        return {**results, "shift/sets": Table([columns | row for row in rows], "stack")}


def _doubts(case: Evaluation) -> dict[str, np.ndarray]:
    """Return the scores by which a shifted row might be recognised. Each is higher where the ensemble is less sure."""
    parts = {name: rows for name, rows in _parts(case.predictions).items() if name != "aleatoric"}
    return {"confidence": 1 - _confidence(case), **parts}


def _scores_on(case: Evaluation, doubts: dict[str, np.ndarray]) -> dict[str, Any]:
    """Summarise one test set. The error and the overconfidence count only the rows whose true label is known."""
    p, confidence = case.predictions, 1 - doubts["confidence"]
    is_labelled = p.truth != ABSTAIN
    error = gap = maths.Estimate(np.nan, np.nan)
    if is_labelled.any():
        correct = (case.decisions == p.truth)[is_labelled]
        groups = None if p.groups is None else p.groups[is_labelled]
        error = maths.Estimate(float(np.mean(~correct)), standard_error(correct.astype(float), groups))
        gap = maths.overconfidence(confidence[is_labelled], correct, groups)
    row = {"rows": p.n_rows, "labelled": int(is_labelled.sum()), "confidence": float(confidence.mean())}
    if "total" in doubts:
        row |= {"total_uncertainty": float(doubts["total"].mean()), "epistemic": float(doubts["epistemic"].mean())}
    return row | _with_errors(error=error, overconfidence=gap)
