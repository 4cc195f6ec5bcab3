"""A run's explanation gives the right reading of ensembles whose answer is planted, and finds nothing in noise."""

import re

import numpy as np
import pytest
from support import ROOT, labelled, soft

import mcsx
from mcsx.jobs.run.baselines import Baselines
from mcsx.predictions.edits import made_independent

# The words by which each reading is recognised.
READINGS = {
    "guessing": "no better than guessing",
    "gain": "Combining gains",
    "loss": "Combining loses",
    "same": "no difference",
    "noise": "difference is within the noise",
    "different rows": "fail on different rows",
    "shared errors": "shared errors cost \\d",
    "no visible cost": "no clear cost",
    "costless": "cost nothing",
    "complement": "complement each other",
    "independence hurts": "would not gain from more diversity",
    "imbalance": "hides a failure",
    "balanced": "tell the imbalanced classes apart",
    "try balanced": "balanced accuracy",
    "try weights": "more weight",
    "abstentions": "missing answer",
    "try coverage": "add members that answer",
    "too few rows": "too few test rows",
    "try rows": "test on more rows",
    "stages": "stages of one boosted model",
    "one member": "only one member",
    "memorised": "rows that it was trained on",
    "unmeasured": "add 'default' to the list of metrics",
    "try one": "try [^.]* alone",
    "try combiner": "try combiner=",
    "check labels": "check that the true labels",
    "try diversity": "members that differ more",
    "try accuracy": "further, try more",
    "fewer": "smaller ensemble",
}
CLAIMS = set(READINGS) - {"guessing", "noise", "check labels", "too few rows", "try rows"}
NO_OTHER_COMBINERS = {"name": "explanation", "combiners": []}
seeds = pytest.mark.parametrize("seed", range(3))


def run(**options):
    return mcsx.run(**{"metrics": "explanation", "protocol": {"repeats": 2}, **options})


def readings(result):
    text = " ".join(result.findings)
    return {name for name, words in READINGS.items() if re.search(words, text)}


def text(result):
    return " ".join(result.findings)


def wrong_where(mistakes, seed):
    """Build members of a balanced two-class problem that are wrong where `mistakes` is true."""
    y = np.random.default_rng([seed, 1]).permutation(np.arange(len(mistakes)) % 2)
    return mcsx.Predictions.from_labels(y[:, None] ^ mistakes, y)


def mistakes(seed, error, members, rows=2000):
    return np.random.default_rng(seed).random((rows, members)) < error


def xor(seed, members=2):
    bits = np.random.default_rng(seed).integers(2, size=(600, members))
    return mcsx.Predictions.from_labels(bits, bits.sum(axis=1) % 2)


@seeds
def test_independent_members_gain_in_full(seed):
    result = run(ensemble=wrong_where(mistakes(seed, 0.3, 15), seed))
    assert readings(result) == {"gain", "different rows", "no visible cost", "try accuracy"}
    # The chance that at least 8 of 15 independent members with 30% error are wrong.
    assert result.metrics["test/independent_error"] == pytest.approx(0.05, abs=0.012)


@seeds
def test_independent_accurate_members_have_the_diversity_of_their_reference(seed):
    result = run(ensemble=wrong_where(mistakes(seed, 0.1, 15), seed), metrics=["explanation", "decomposition"])
    assert {"gain", "different rows", "no visible cost"} <= readings(result)
    measured, reference = result.metrics["test/diversity"], result.metrics["test/diversity_independent"]
    assert measured == pytest.approx(-0.31, abs=0.03)
    assert measured == pytest.approx(reference, abs=0.005)
    assert f"{measured:.3f} bits, and would be {reference:.3f} bits" in text(result)


@seeds
@pytest.mark.parametrize("error", [0.28, 0.45])
def test_shared_errors_cost_copies_all_of_the_gain(seed, error):
    result = run(ensemble=wrong_where(np.repeat(mistakes(seed, error, 1, rows=8000), 15, axis=1), seed))
    assert readings(result) == {"same", "shared errors", "try one"}
    assert "all of what combining" in text(result)


@seeds
def test_rows_that_defeat_every_member_cost_their_share_of_the_gain(seed):
    hard_rows = mistakes(seed + 10, 0.1, 1)
    result = run(ensemble=wrong_where(mistakes(seed, 0.1, 25) | hard_rows, seed), metrics=NO_OTHER_COMBINERS)
    assert readings(result) == {"gain", "different rows", "shared errors", "try diversity"}
    # The members have 19% error, the vote has 10%, and independent members would have none.
    assert int(re.search(r"(\d+)% of what combining", text(result))[1]) == pytest.approx(53, abs=6)
    assert f"{result.metrics['test/oracle_error']:.1%} of the test rows, no member is right" in text(result)


@seeds
def test_members_with_disjoint_errors_complement_each_other(seed):
    who_is_wrong = np.random.default_rng(seed).integers(3, size=(900, 1))
    result = run(ensemble=wrong_where(who_is_wrong == np.arange(3), seed))
    assert readings(result) == {"gain", "different rows", "complement"}
    assert result.metrics["test/independent_error"] == pytest.approx(7 / 27, abs=0.03)


@seeds
@pytest.mark.parametrize("members", [2, 3])
def test_xor_members_need_a_trained_combiner(seed, members):
    voted, trained = (run(ensemble=xor(seed, members), combiner=name) for name in ("vote", "bks"))
    if members == 2:
        assert readings(voted) == {"guessing", "try combiner"}
    assert "combiner=bks. With the same members, it has 0.0%" in text(voted)
    assert readings(trained) == {"gain", "complement"}


@seeds
def test_a_good_member_outvoted_by_poor_ones_is_found(seed):
    p = wrong_where(np.hstack([mistakes(seed, 0.4, 4), mistakes(seed + 10, 0.05, 1)]), seed)
    result = run(ensemble=p, metrics=NO_OTHER_COMBINERS)
    assert {"loss", "try one"} <= readings(result)
    assert "try the best member (m5) alone" in text(result)
    assert result.metrics["test/single_model_error"] == pytest.approx(1 - p.correct[:, 4].mean())


@seeds
def test_the_suggested_combiner_has_the_error_that_a_run_with_it_has(seed):
    options = {"ensemble": {"name": "bagging", "size": 20}, "learner": "tree", "dataset": "wine", "seed": seed}
    result = run(combiner="min", **options)
    assert {"loss", "independence hurts", "try combiner"} <= readings(result)
    name = re.search(r"combiner=(\w+)", text(result))[1]
    assert f"it has {run(combiner=name, **options).metrics['test/error']:.1%} error" in text(result)
    assert f"{result.metrics['test/tie_share']:.1%} of the test rows are ties" in text(result)


@seeds
def test_copies_that_outvote_a_bad_member_are_not_called_complementary(seed):
    copies, bad = np.repeat(mistakes(seed, 0.1, 1), 2, axis=1), mistakes(seed + 10, 0.8, 1)
    result = run(ensemble=wrong_where(np.hstack([copies, bad]), seed))
    assert readings(result) == {"same", "costless", "try one"}


@seeds
def test_correcting_a_shared_bias_is_not_credited_to_different_errors(seed):
    p = wrong_where(np.repeat(mistakes(seed, 0.8, 1), 3, axis=1), seed)
    result = run(ensemble=p, combiner="bks")
    assert "gain" in readings(result)
    assert not readings(result) & {"different rows", "complement"}


@seeds
def test_extra_trees_are_explained_from_held_out_rows(seed):
    result = run(ensemble={"name": "extra_trees", "size": 30}, dataset="wine", seed=seed)
    assert result.metrics["train/error"] == 0
    assert {"gain", "different rows"} <= readings(result)


@seeds
def test_the_single_model_of_a_mix_is_not_the_one_that_memorised_its_rows(seed):
    mix = {"name": "heterogeneous", "learners": ["logistic", "tree", "knn"]}
    result = run(ensemble=mix, combiner="sum", seed=seed)
    assert "gain" not in readings(result)
    assert "tree" not in {row["name"] for row in result.tables["test/baselines"]}
    assert result.metrics["test/single_model_error"] < result.metrics["test/best_member_error"] - 0.02


def test_an_ensemble_of_weakened_members_is_compared_with_its_plain_learner():
    options = {"learner": "logistic", "dataset": "digits", "protocol": "holdout"}
    result = run(ensemble={"name": "random_subspace", "size": 5, "features": 0.15}, **options)
    plain = run(ensemble={"name": "random_subspace", "size": 1, "features": 1.0}, **options)
    assert result.metrics["test/single_model_error"] == pytest.approx(plain.metrics["test/error"])
    assert {"loss", "try one"} <= readings(result)
    assert "one logistic alone" in text(result)


def test_boosting_that_stops_at_one_member_is_not_read_as_an_ensemble():
    result = run(ensemble={"name": "adaboost", "size": 15}, learner="tree", dataset="wine", metrics="default")
    assert readings(result) == {"one member"}
    assert "15" not in re.findall(r"[\d.]+", text(result))


@seeds
def test_a_good_detector_of_a_rare_class_is_recognised(seed):
    y = np.arange(2000) < 100
    result = run(ensemble=mcsx.Predictions.from_labels(y[:, None] ^ np.repeat(mistakes(seed, 0.1, 1), 3, axis=1), y))
    assert readings(result) == {"guessing", "balanced", "try balanced"}
    assert float(re.search(r"its error is ([\d.]+)%, against 50.0%", text(result))[1]) == pytest.approx(10, abs=4)


@seeds
@pytest.mark.parametrize("different_columns", [1, 5])
def test_missing_answers_are_told_from_wrong_ones(seed, different_columns):
    y = np.arange(2000) % 2
    answers = np.where(mistakes(seed, 0.7, different_columns), np.nan, np.tile(y[:, None], 5))
    result = run(ensemble=mcsx.Predictions.from_labels(answers, y))
    assert {"abstentions", "try coverage"} <= readings(result)
    assert result.metrics["test/unanswered_share"] == pytest.approx(0.7**different_columns, abs=0.03)


def test_perfect_members_on_a_few_rows_are_not_called_guessing():
    result = run(ensemble=wrong_where(np.zeros((10, 3), dtype=bool), 0), protocol="holdout")
    assert readings(result) == {"too few rows", "noise", "try rows"}


@seeds
def test_boosting_gains_over_one_stump_and_bagging_s_stumps_share_their_errors(seed):
    boosted, bagged = (run(ensemble={"name": name, "size": 40}, seed=seed) for name in ("adaboost", "bagging"))
    stump = run(ensemble={"name": "adaboost", "size": 1}, seed=seed)
    assert {"gain", "different rows", "shared errors"} <= readings(boosted)
    assert boosted.metrics["test/single_model_error"] == pytest.approx(stump.metrics["test/error"])
    assert "shared errors" in readings(bagged)
    assert int(re.search(r"(\d+)% of what combining", text(bagged))[1]) > 60
    assert "one member" in readings(stump)
    assert not readings(stump) & {"gain", "same", "no visible cost"}


def test_the_size_that_is_said_to_be_enough_is_enough():
    result = run(ensemble={"name": "bagging", "size": 60})
    enough, errors = int(re.search(r"first (\d+) of", text(result))[1]), result.curves["test/error"].mean
    assert errors[enough - 1 :].max() <= errors[-1] + 0.005 < errors[enough - 2]


@seeds
def test_always_predicting_the_majority_is_guessing(seed):
    rng = np.random.default_rng(seed)
    y = (np.arange(600) < 30).astype(int)
    data = mcsx.Data(rng.normal(size=(600, 5)) + 0.5 * y[:, None], y)
    result = run(ensemble={"name": "bagging", "size": 15}, dataset=data)
    assert readings(result) - {"noise"} == {"guessing", "imbalance", "try weights"}
    assert "class '1'" in text(result)


@seeds
@pytest.mark.parametrize("rare_error", [0.05, 0.5])
def test_imbalance_is_pointed_out_only_if_it_hides_a_failure(seed, rare_error):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, 3000, p=[0.5, 0.45, 0.05])
    answers = np.where(rng.random(3000) < np.where(y == 2, rare_error, 0.05), (y + 1) % 3, y)
    result = run(ensemble=mcsx.Predictions.from_labels(np.tile(answers[:, None], 3), y))
    assert ("imbalance" in readings(result)) == (rare_error == 0.5)


def test_the_stages_of_a_boosted_model_are_not_read_as_members():
    result = run(ensemble={"name": "gradient_boosting", "size": 15}, combiner="product", metrics="default")
    assert readings(result) - {"fewer"} == {"stages", "try accuracy"}
    assert "test/independent_error" not in result.metrics
    assert not re.search("relevancy|average member", text(result))


def test_rows_that_were_trained_on_explain_nothing():
    fitted = run(ensemble={"name": "random_forest", "size": 5}, protocol="resubstitution")
    assert readings(fitted) == {"memorised"}
    noise = mcsx.Predictions.from_labels(mistakes(0, 0.5, 12, rows=200), np.arange(200) % 2 == 0)
    assert not readings(run(ensemble=noise, protocol="resubstitution")) & CLAIMS


def test_a_result_without_baselines_claims_nothing():
    assert readings(run(ensemble=labelled(), metrics="error")) == {"unmeasured"}
    assert readings(mcsx.Result.load(ROOT / "tests/formats/1/run")) == {"unmeasured"}


def test_a_saved_result_has_the_same_findings():
    result = run(ensemble=mcsx.Predictions.from_labels(soft().labels, soft().y, names=["01", "2.0", "=a", "NA", "1e3"]))
    result.save("out")
    assert mcsx.Result.load("out").findings == result.findings


@pytest.mark.parametrize("protocol", [{"name": "kfold", "repeats": 3}, {"name": "holdout"}])
def test_random_labels_rarely_get_a_gain_or_a_cause(protocol):
    claims = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        classes = 2 + seed % 2
        p = mcsx.Predictions.from_labels(rng.integers(classes, size=(150, 7)), rng.integers(classes, size=150))
        claims += bool(readings(run(ensemble=p, protocol=protocol)) & CLAIMS)
    assert claims <= 3


@pytest.mark.slow
def test_ensembles_fitted_to_random_labels_rarely_get_a_gain_or_a_cause():
    claims = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        data = mcsx.Data(rng.normal(size=(150, 5)), rng.integers(2, size=150))
        ensemble = {"name": ("adaboost", "bagging", "random_forest")[seed % 3], "size": 15}
        claims += bool(readings(run(ensemble=ensemble, dataset=data)) & CLAIMS)
    assert claims <= 3


def test_the_noise_of_a_difference_is_the_paired_interval_on_all_the_rows():
    p = labelled(3000)
    guess = Baselines.of(run(ensemble=p, protocol={"repeats": 10})).guess
    differences = (p.truth != 0).astype(float) - (mcsx.combine(p) != p.y)
    assert guess.noise == pytest.approx(1.96 * differences.std() / np.sqrt(3000), rel=0.1)


def test_shuffling_keeps_each_member_s_outputs_within_each_class():
    p = soft(90)
    shuffled = made_independent(p, np.random.default_rng(0))
    assert (shuffled.codes != p.codes).any()
    assert (shuffled.probabilities.argmax(axis=2) == shuffled.codes).all()
    for code in range(p.n_classes):
        before, after = (np.sort(q.probabilities[p.truth == code], axis=0) for q in (p, shuffled))
        assert (before == after).all()


def test_the_baselines_are_default_curves_over_the_rounds():
    p = labelled(300)
    curves = mcsx.run(ensemble=p, protocol={"repeats": 1}).curves
    assert curves["test/guess_error"].mean == pytest.approx([2 / 3] * 5)
    assert curves["test/independent_error"].mean[0] == pytest.approx(curves["test/member_error"].mean[0])


def test_a_vote_that_is_settled_early_says_how_early():
    result = run(ensemble=wrong_where(np.repeat(mistakes(0, 0.2, 1), 9, axis=1), 0), metrics="default")
    assert "5.0 of the 9 members" in text(result)


def test_the_bounds_and_the_label_noise_that_a_report_states_hold():
    protocol = {"repeats": 1, "label_noise": 0.1}
    result = run(ensemble={"name": "bagging", "size": 20}, protocol=protocol, metrics="vote_bounds")
    bounds = [float(bound) / 100 for bound in re.findall(r"at most ([\d.]+)% by", text(result))]
    assert bounds == pytest.approx([result.metrics["bound/first_order"], result.metrics["bound/tandem"]], abs=5e-4)
    assert min(bounds) > result.metrics["train/error"] > result.metrics["test/error"]
    assert "10% of the training labels" in text(result)


def test_the_information_that_a_vote_loses_is_stated():
    result = run(ensemble=xor(0), metrics="information")
    held, lost = (float(bits) for bits in re.search(r"estimated ([\d.]+) bits.* lose ([\d.]+)", text(result)).groups())
    # The two answers determine the label. The vote is their AND, which tells 0.31 bits about their XOR.
    assert (held, lost) == pytest.approx((1, 0.69), abs=0.08)
