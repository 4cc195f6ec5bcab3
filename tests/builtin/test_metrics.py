from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics
from support import labelled, soft

import mcsx
from mcsx.components.registry import build
from mcsx.jobs.run.trials import measure
from mcsx.maths.diversity.bias_variance import cross_entropy_terms, zero_one_terms


def measured(name, p, rule="vote", **options):
    return measure(build(mcsx.Metric, name, **options), mcsx.Evaluation(p, build(mcsx.Combiner, rule), p))


def test_errors_by_round():
    p = labelled(abstain=0.1)
    results = measured("error", p)
    for size in range(1, 6):
        first = p.first(size)
        assert results["error"].y[size - 1] == np.mean(mcsx.combine(first) != p.y)
        assert results["member_error"].y[size - 1] == pytest.approx(1 - first.correct.mean())
        assert results["oracle_error"].y[size - 1] == np.mean(~first.correct.any(axis=1))
    two = labelled(members=2)
    assert measured("error", two)["tie_share"] == np.mean(two.codes[:, 0] != two.codes[:, 1])


def test_a_combiner_without_incremental_updates_is_measured_at_log_spaced_rounds():
    assert measured("error", soft(members=25), "median")["error"].x.tolist() == [1, 2, 3, 5, 7, 10, 15, 20, 25]


@pytest.mark.parametrize("classes", [2, 4])
def test_scores_agree_with_scikit_learn(classes):
    p = soft(150, classes=classes).take_rows(np.arange(101))
    mean, results = p.probabilities.mean(axis=1), {name: c.y[-1] for name, c in measured("scores", p, "sum").items()}
    assert results == pytest.approx(
        {
            "balanced_accuracy": metrics.balanced_accuracy_score(p.y, mean.argmax(axis=1)),
            "log_loss": metrics.log_loss(p.y, mean) / np.log(2),
            "brier": metrics.brier_score_loss(p.y, mean, scale_by_half=False),
            "auc": metrics.roc_auc_score(p.y, mean[:, 1] if classes == 2 else mean, multi_class="ovr"),
        }
    )


def test_margins_and_the_kappa_error_diagram():
    p = labelled(classes=2)
    margins, results = 2 * p.correct.mean(axis=1) - 1, measured("margins", p)
    assert results["mean_margin"] == pytest.approx(margins.mean())
    assert results["margin_distribution"].y[20] == np.mean(margins <= 0)
    first = measured("kappa_error", p)["kappa_error"].rows[0]
    assert (first["kappa"], first["error"]) == pytest.approx(
        (metrics.cohen_kappa_score(*p.codes.T[:2]), 1 - p.correct[:, :2].mean())
    )


@pytest.mark.parametrize("seed", range(5))
def test_good_and_bad_diversity_add_up(seed):
    p = labelled(members=3 + seed, classes=2 + seed % 2, seed=seed)
    good, bad = (curve.y[-1] for curve in measured("good_bad", p).values())
    assert np.mean(mcsx.combine(p) != p.y) == pytest.approx(1 - p.correct.mean() - good + bad)
    assert good > 0
    assert bad > 0


def trials_on_one_test_set(seed):
    rng, truth = np.random.default_rng(seed), soft(60).truth
    trials = [replace(soft(60, 4, seed=seed * 10 + n, weights=rng.random(4)), truth=truth) for n in range(5)]
    return [trials[0].first(2), *trials[1:]]


@pytest.mark.parametrize("seed", range(4))
def test_bias_variance_and_diversity_add_up_to_the_ensemble_loss(seed):
    trials = trials_on_one_test_set(seed)
    product = build(mcsx.Combiner, "product")
    loss = np.mean([metrics.log_loss(p.y, product.probabilities(p)) / np.log(2) for p in trials])
    terms = cross_entropy_terms(trials)
    assert terms["bias"] + terms["variance"] - terms["diversity"] == pytest.approx(loss) == terms["loss"]
    assert min(terms.values()) > 0


def test_the_zero_one_terms_of_a_case_worked_by_hand():
    """Over three trials on row 1, the members are right 3, 2 and 1 times; on row 2, always."""
    trials = [mcsx.Predictions.from_labels([row, [0, 0, 0]], [1, 0]) for row in ([1, 1, 1], [1, 1, 0], [1, 0, 0])]
    # One member's usual answer is wrong on one row; 3 of the 18 answers are wrong; so is 1 of the 6 votes.
    assert zero_one_terms(trials) == pytest.approx(
        {"bias": 1 / 6, "variance_effect": 0, "diversity_effect": 0, "loss": 1 / 6}
    )
    trials = [mcsx.Predictions.from_labels([row, [0, 0, 0]], [1, 0]) for row in ([0, 1, 1], [1, 0, 1], [1, 1, 0])]
    # The same 3 mistakes, now one by each member and one in each trial: all variance, and all outvoted.
    assert zero_one_terms(trials) == pytest.approx(
        {"bias": 0, "variance_effect": 1 / 6, "diversity_effect": 1 / 6, "loss": 0}
    )


def test_the_cross_entropy_terms_of_a_case_worked_by_hand():
    """Two members give the true class 0.8 and 0.2, and swap in trial 2, so each normalised geometric mean is 0.5."""
    trials = [mcsx.Predictions.from_probabilities([[[1 - q, q], [q, 1 - q]]], [1], classes=[0, 1]) for q in (0.8, 0.2)]
    divergence = np.log2(0.5 / 0.4)
    assert cross_entropy_terms(trials) == pytest.approx(
        {"loss": 1, "bias": 1, "variance": divergence, "diversity": divergence}
    )


def test_members_that_never_vary_have_only_bias():
    p = soft()
    assert cross_entropy_terms([p, p])["variance"] == pytest.approx(0, abs=1e-12)
    assert zero_one_terms([p, p])["bias"] == pytest.approx(1 - p.correct.mean())


def test_orders_are_means_per_subset_and_leave_no_residual_when_all_are_taken():
    p = labelled(members=6)
    results, sums = measured("orders", p, max_order=None), mcsx.decompose(p, None)
    assert results["diversity_by_order"].y == pytest.approx(
        [sums.diversity[k] / n for k, n in enumerate([15, 20, 15, 6, 1], 2)]
    )
    assert results["orders_residual"] == pytest.approx(0, abs=1e-12)
    assert measured("decomposition", p)["eq8"].y[-1] == pytest.approx(sums.eq8)


def test_a_sampled_order_comes_with_its_standard_error():
    p = labelled(members=40)
    exact, sampled = measured("orders", p), measured("orders", p, budget=1e6)
    error = sampled["diversity_order3_standard_error"].y[-1]
    assert 0 < abs(sampled["diversity_order3"].y[-1] - exact["diversity_order3"].y[-1]) < 4 * error


def test_the_optimal_vote_of_eleven_independent_members_loses_the_known_amount():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=20_000)
    p = mcsx.Predictions.from_labels(np.where(rng.random((20_000, 11)) < 0.7, y[:, None], 1 - y[:, None]), y)
    assert measured("information", p)["combination_loss"] == pytest.approx(0.106, abs=0.012)
