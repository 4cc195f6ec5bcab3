from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score
from support import labelled, soft

import mcsx
from mcsx.maths.stats.uncertainty import calibration_error, error_if_calibrated, risks, separation


def test_epistemic_uncertainty_is_the_mean_divergence_of_the_members_from_their_mean():
    weights = np.array([1, 2, 3, 4]) / 10
    p = soft(30, members=4, weights=weights)
    u = mcsx.uncertainty(p)
    for row, members in enumerate(p.probabilities):
        mean = weights @ members
        assert u.total[row] == pytest.approx(entropy(mean, base=2))
        assert u.aleatoric[row] == pytest.approx(weights @ [entropy(member, base=2) for member in members])
        assert u.epistemic[row] == pytest.approx(weights @ [entropy(member, mean, base=2) for member in members])


def test_copies_and_abstentions_add_no_epistemic_uncertainty():
    assert not mcsx.uncertainty(soft().take_members([0] * 7)).epistemic.any()
    u = mcsx.uncertainty(mcsx.Predictions.from_probabilities([[1.0, np.nan], [np.nan, np.nan]], None, [0, 1]))
    assert (u.total.tolist(), u.epistemic.tolist()) == ([0, 1], [0, 0])


@pytest.mark.parametrize(
    ("p", "message"), [(labelled(), "probabilities"), (replace(soft(), stages=True), "stages"), ([0.5], "Predictions")]
)
def test_members_without_uncertainty_are_refused(p, message):
    with pytest.raises(mcsx.McsxError, match=message):
        mcsx.uncertainty(p)


def test_the_calibration_error_agrees_with_scikit_learn_s_bins():
    rng = np.random.default_rng(0)
    confidence = rng.random(500)
    correct = rng.random(500) < confidence**2
    accuracy, mean_confidence = calibration_curve(correct, confidence, n_bins=15)
    expected = np.average(np.abs(accuracy - mean_confidence), weights=np.histogram(confidence, 15, (0, 1))[0])
    assert calibration_error(confidence, correct, 15) == pytest.approx(expected)
    calibrated = [calibration_error(confidence, rng.random(500) < confidence, 15) for _ in range(200)]
    assert error_if_calibrated(confidence, 15, seed=0) == pytest.approx(np.mean(calibrated), rel=0.15)


def test_tied_rows_get_the_mean_risk_over_all_their_orders():
    confidence = np.array([0.9, 0.3, 0.1 + 0.2, 0.9, 0.3, 0.5])
    correct = np.array([True, False, True, False, False, True])
    ranked = [sorted(order, key=lambda row: -round(confidence[row], 6)) for order in permutations(range(6))]
    expected = np.mean([np.cumsum(~correct[rows]) / np.arange(1, 7) for rows in ranked], axis=0)
    np.testing.assert_allclose(risks(confidence, correct), expected)


def test_the_auroc_agrees_with_scikit_learn_and_its_noise_counts_groups():
    rng = np.random.default_rng(0)
    lower, higher = rng.integers(5, size=70) / 5, rng.integers(1, 6, size=40) / 5
    area = separation(lower, higher)
    assert area.value == pytest.approx(roc_auc_score(np.arange(110) >= 70, np.append(lower, higher)))
    groups = np.arange(70).repeat(9), np.arange(40).repeat(9)
    repeated = separation(lower.repeat(9), higher.repeat(9), groups)
    assert repeated.standard_error == pytest.approx(area.standard_error, rel=0.25)
