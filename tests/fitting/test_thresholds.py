"""The search for decision thresholds finds what a sweep over every threshold finds."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from support import shared, soft

import mcsx
from mcsx.fitting.thresholds import is_at_cliff, tuned_gains
from mcsx.toolkit import build

# Each takes the precision and recall of class 1, and the share of rows that are predicted as class 1.
CLIFFS = {
    "minimum recall": lambda precision, recall, share: precision if recall >= 0.95 else recall - 1,
    "minimum precision": lambda precision, recall, share: recall if precision >= 0.85 else 0,
    "undefined beyond the cliff": lambda precision, recall, share: precision if recall >= 0.9 else np.nan,
    "few alerts": lambda precision, recall, share: recall if share <= 0.1 else -1,
    "few alerts, with a slope": lambda precision, recall, share: recall if share <= 0.1 else -share,
}


@dataclass
class Cliff(mcsx.Objective):
    name = "cliff"
    shape: str = "minimum recall"

    def score(self, outcomes):
        actual, predicted = outcomes.truth == 1, outcomes.decisions == 1
        n_actual, n_predicted, n_found, n_rows = outcomes.weights @ np.column_stack(
            [actual, predicted, actual & predicted, np.ones(len(actual))]
        )
        return CLIFFS[self.shape](n_found / max(n_predicted, 1e-9), n_found / n_actual, n_predicted / n_rows)


def best_of_sweep(objective, outcomes):
    """Try every threshold on the probability of class 1. No threshold can overrule a probability of 0 or 1."""
    chances = outcomes.probabilities[:, 1]
    decisions = (np.where(outcomes.decisions < 0, -1, chances > cut) for cut in {0, *chances[chances < 1]})
    return max(objective.merit(replace(outcomes, decisions=decided)) for decided in decisions)


def tuned_merit(objective, outcomes):
    return objective.merit(outcomes.under(tuned_gains(objective, outcomes, calibrated=False)))


@pytest.mark.parametrize(
    "objective", [*map(Cliff, CLIFFS), *(build(mcsx.Objective, name) for name in ("f1", "mcc", "macro_f1"))], ids=str
)
def test_two_classes_get_the_best_of_all_thresholds(objective):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        chances = rng.beta(0.5, rng.uniform(0.5, 2), 200)
        truth = (rng.random(200) < chances).astype(int)
        # Rounding gives ties, and probabilities of exactly 0 and 1.
        chances = chances.round(rng.choice([1, 2, 6]))
        decisions = np.where(rng.random(200) < 0.01 * (seed % 2), -1, chances > 0.5)
        weights = rng.uniform(0.5, 2, 200) ** (seed % 3)
        outcomes = mcsx.Outcomes(truth, decisions, np.column_stack([1 - chances, chances]), weights, np.arange(2))
        assert tuned_merit(objective, outcomes) == pytest.approx(best_of_sweep(objective, outcomes))


@pytest.mark.parametrize("n_classes", [3, 5])
def test_a_cliff_in_one_of_several_classes_is_found(n_classes):
    p = soft(600, 1, n_classes)
    outcomes = mcsx.Outcomes.of(p, p.probabilities[:, 0])
    decisions = outcomes.under(tuned_gains(Cliff(), outcomes, calibrated=False)).decisions
    assert 0.95 <= np.mean(decisions[outcomes.truth == 1] == 1) < 0.97


@pytest.mark.parametrize("n_rows", [40, 400])
def test_only_a_real_cliff_is_reported(n_rows):
    smooth = [build(mcsx.Objective, name) for name in ("f1", "mcc", "macro_f1", "balanced_accuracy")]
    for seed in range(10):
        p = soft(n_rows, 1, 2, seed).with_rows(
            row_weights=np.random.default_rng(seed).lognormal(size=n_rows) ** (seed % 2)
        )
        outcomes = mcsx.Outcomes.of(p, p.probabilities[:, 0])
        for objective in smooth if seed % 2 else [*smooth, Cliff(), Cliff("undefined beyond the cliff")]:
            tuned = outcomes.under(tuned_gains(objective, outcomes, calibrated=False))
            # On few rows, the best threshold may be some errors away from the cliff.
            assert is_at_cliff(objective, tuned) == isinstance(objective, Cliff) or (
                n_rows < 100 and objective not in smooth
            )


def test_few_of_the_thresholds_are_scored(monkeypatch):
    p, objective, scored = soft(5000, 1, 2), build(mcsx.Objective, "mcc"), []
    score = objective.score
    monkeypatch.setattr(objective, "score", lambda outcomes: scored.append(1) or score(outcomes))
    assert tuned_merit(objective, mcsx.Outcomes.of(p, p.probabilities[:, 0])) > 0.3
    assert len(scored) < 300


@pytest.mark.slow
def test_an_audit_of_spambase_saves_the_threshold_at_the_cliff():
    data = np.load(shared("pools/spambase.npz"))
    p = mcsx.Predictions.from_probabilities(data["probabilities"], data["y"])
    audit = mcsx.audit(p, objective=Cliff(), folds=2, combiners="blend")
    assert any("edge of a cliff" in note for note in audit.notes)
    saved = audit.recommendation
    outcomes = mcsx.Outcomes.of(p, saved.predict_proba(p), saved.predict(p).astype(int))
    assert Cliff().score(outcomes) == best_of_sweep(Cliff(), outcomes) > 0.89
