"""Uncertainty and shifted test sets in a run: the numbers, the sentences and the errors."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score
from support import UNTRACKED, labelled, shared, soft

import mcsx
from mcsx.jobs.run import sources

X, Y = load_iris(return_X_y=True, as_frame=True)
FITTED = {"ensemble": {"name": "bagging", "size": 3}, "learner": "naive_bayes", "combiner": "sum"}


def pool(seed=0, rows=600, sharpness=1.0, spread=0.1, flipped=0.0):
    """Return members that are calibrated by default. `flipped` is a share of true labels that they cannot know."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 2, rows)
    y = (rng.logistic(size=rows) < logits) ^ (rng.random(rows) < flipped)
    return mcsx.Predictions.from_logits(
        sharpness * logits[:, None] + rng.normal(0, spread, (rows, 2)), y, [False, True]
    )


def on_predictions(p, **sets):
    metrics = ["uncertainty", {"shift": {"data": sets}}] if sets else "uncertainty"
    return mcsx.run(ensemble=p, combiner="sum", protocol="resubstitution", metrics=metrics)


def on_features(dataset=None, shift=None, **options):
    settings = {**FITTED, "protocol": "holdout", **options}
    return mcsx.run(dataset=dataset or mcsx.Data(X, Y), metrics={"shift": shift or {}}, **settings)


def said(result):
    return " ".join(result.findings)


def test_each_round_agrees_with_the_definitions():
    p, q = soft(), soft(90, seed=1)
    curves = on_predictions(p, other=q.take_members([4, 3, 2, 1, 0])).curves
    for index, size in enumerate(curves["test/epistemic"].x):
        usual, other = mcsx.uncertainty(p.first(size)), mcsx.uncertainty(q.first(size))
        expected = {
            "test/aleatoric": usual.aleatoric.mean(),
            "test/epistemic": usual.epistemic.mean(),
            "test/confidence": p.probabilities[:, :size].mean(axis=1).max(axis=1).mean(),
            "shift/other/error": np.mean(mcsx.combine(q.first(size), "sum") != q.y),
            "shift/other/auroc_total": roc_auc_score(np.arange(290) >= 200, np.append(usual.total, other.total)),
        }
        assert {name: curves[name].mean[index] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("planted", "sentence"),
    [
        ({"sharpness": 3}, "is overconfident"),
        ({"sharpness": 0.3}, "is underconfident"),
        ({}, "its error falls from"),
        ({"flipped": 0.5}, "do not show that leaving"),
    ],
)
def test_a_planted_fault_of_the_confidence_is_named(planted, sentence):
    assert sentence in said(on_predictions(pool(**planted)))


@pytest.mark.parametrize(
    ("planted", "sentence"),
    [
        ({"spread": 3}, "error rises .* tends to be higher on these rows: .* for epistemic"),
        ({"flipped": 0.5}, "error rises .* overconfident there.* not clearly higher .* do not rely on it"),
        ({"spread": 0.14}, "not clearly different .* only weakly"),
    ],
)
def test_a_planted_shift_is_described(planted, sentence):
    assert re.search(sentence, said(on_predictions(pool(), new=pool(1, **planted))))


def test_noise_gives_no_more_claims_than_the_level_of_the_tests_allows():
    texts = [said(on_predictions(pool(seed, 60), new=pool(100 + seed, 60))) for seed in range(40)]
    for claim in (
        "confident on the test rows",
        "overconfident there",
        "the error (rises|falls)",
        "tends to be higher|only weakly",
    ):
        assert sum(bool(re.search(claim, text)) for text in texts) <= 4


def test_a_few_rows_that_are_all_right_or_all_wrong_prove_nothing():
    p = pool()
    is_right = mcsx.combine(p, "sum") == p.y
    sets = {"right": p.take_rows(np.flatnonzero(is_right)[:5]), "wrong": p.take_rows(np.flatnonzero(~is_right)[:1])}
    text = said(on_predictions(p, **sets))
    assert text.count("not clearly different") == 2
    assert "overconfident there" not in text


def test_votes_without_probabilities_get_only_the_measures_of_confidence():
    metrics = ["uncertainty", {"shift": {"data": {"new": labelled(seed=1)}}}]
    result = mcsx.run(ensemble=labelled(), protocol="resubstitution", metrics=metrics)
    assert {"test/aurc", "shift/new/auroc_confidence"} <= set(result.metrics)
    assert not any("epistemic" in name for name in result.metrics)
    assert any("give no probabilities" in note for note in result.notes)


def test_the_members_are_fitted_once_for_all_the_sets_and_not_again_with_a_cache(monkeypatch):
    fits, generate = [], sources.generate
    monkeypatch.setattr(sources, "generate", lambda *arguments: fits.append(1) or generate(*arguments))
    options = {"shift": {"noise": [0, 3], "missing": [1]}, "cache": {"dir": "cache"}}
    first, again = on_features(**options).metrics, on_features(**options).metrics
    assert len(fits) == 1
    assert first == again
    assert first["shift/noise_0/error"] == first["test/error"] < first["shift/noise_3/error"] - 0.2
    assert first["shift/noise_0/auroc_total"] == pytest.approx(0.5)
    assert first["shift/missing_1/error"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("given", ["2024.csv", "{2024:2024.csv}"])
def test_a_further_file_is_scored_as_a_test_file_is_with_the_selected_members(cli, given):
    table = X.assign(kind=np.array(["a", "b", "c"])[Y], colour=np.array(["red", "blue"])[np.arange(150) % 2])
    table[::2].to_csv("train.csv", index=False)
    table[1::2].iloc[:, ::-1].to_csv("2024.csv", index=False)
    data = ("dataset=file", "dataset.path=train.csv", "dataset.target=kind", "protocol=test_file")
    method = ("ensemble=bagging", "ensemble.size=4", "selector=top_k", "selector.keep=3", "combiner=sum")
    shifts = ("metrics=shift", f"metrics.shift.data={given}", "metrics.shift.noise=[1]", "metrics.shift.missing=[0.5]")
    printed = cli(*data, "protocol.path=2024.csv", *method, *shifts, "out=out", UNTRACKED).out
    result = mcsx.Result.load("out")
    assert result.metrics["shift/2024/error"] == result.metrics["test/error"]
    assert result.metrics["shift/2024/auroc_epistemic"] == pytest.approx(0.5)
    assert "On '2024'" in printed
    assert "On '2024'" in said(result)


def test_rows_of_no_known_class_count_only_in_the_auroc():
    sets = {"novel": mcsx.Data(X[Y == 2], Y[Y == 2]), "unlabelled": mcsx.Data(X[X.columns[::-1]], None)}
    result = on_features(mcsx.Data(X[Y < 2], Y[Y < 2]), {"data": sets}, out="out")
    assert np.isnan(result.metrics["shift/novel/error"])
    assert 0 <= result.metrics["shift/novel/auroc_total"] <= 1
    assert "On 'unlabelled', the error is unknown" in said(mcsx.Result.load("out"))
    assert any("training data lacks: 2" in note for note in result.notes)
    assert X.columns[0] not in Path("out/summary.json").read_text()


def test_labels_that_may_merge_classes_get_a_warning():
    p = soft()
    assert any("merge several classes" in note for note in on_predictions(p, two=p.take_rows(p.truth < 2)).notes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: on_features(shift={"noise": [-1]}), "at least 0"),
        (lambda: on_features(shift={"missing": [2]}), "from 0 to 1"),
        (lambda: on_features(shift={"data": {"a": X}}), "is a DataFrame"),
        (lambda: on_features(shift={"data": {"a": soft()}}), "give features"),
        (lambda: on_features(shift={"data": {"a": mcsx.Data(X.iloc[:, :2], Y)}}), "'a' cannot be used. It lacks"),
        (lambda: on_features(shift={"data": {"a": mcsx.Data(X.astype(str) + "cm", Y)}}), "hold text"),
        (lambda: on_features(shift={"data": {"noise_1": mcsx.Data(X, Y)}, "noise": [1]}), "Two test sets"),
        (lambda: on_features(mcsx.Data(pd.DataFrame({"a": list("xyz") * 50}), Y)), "no numeric features"),
        (lambda: mcsx.run(ensemble=soft(), metrics="shift"), "metrics.shift.data=FILE"),
        (lambda: on_predictions(soft(), a=soft(members=2)), "lack m3"),
        (lambda: on_predictions(soft(), a=labelled()), "Give their probabilities"),
    ],
)
def test_a_set_that_cannot_be_used_gets_a_message(call, message):
    with pytest.raises(mcsx.McsxError, match=message):
        call()


@pytest.mark.slow
def test_the_study_shows_that_an_ensemble_detects_noise_better_than_one_network(cli):
    cli("experiment=deep_ensembles", "ensemble.size=3", "protocol.folds=2", "out=out", UNTRACKED)
    areas = mcsx.Result.load("out").curves["shift/noise_2/auroc_total"].mean
    assert areas[-1] > areas[0] + 0.05 > 0.6


@pytest.mark.slow
def test_bert_s_seeds_are_wrong_together_on_hans():
    def entailment(name):
        with np.load(shared(f"shift/bert-{name}.npz")) as arrays:
            probabilities = arrays["probabilities"].astype(float)
            return mcsx.Predictions.from_probabilities(probabilities[..., 1] / probabilities.sum(2), arrays["y"] == 1)

    with pytest.raises(mcsx.McsxError, match="unclear which class"):
        mcsx.read_predictions(shared("shift/bert-hans.npz"))
    result = on_predictions(entailment("mnli"), hans=entailment("hans"))
    assert result.metrics["shift/hans/error"] > 0.35
    assert "only weakly" in said(result)


@pytest.mark.parametrize(("combiner", "is_explained"), [("vote", True), ("sum", False)])
def test_the_findings_open_without_advice_and_say_what_a_vote_s_confidence_is(combiner, is_explained):
    ensemble = {"name": "bagging", "size": 3}
    result = mcsx.run(dataset="iris", ensemble=ensemble, combiner=combiner, protocol="holdout", metrics="shift")
    assert result.findings[0].endswith("error on the test rows.")
    assert any("share of the votes" in finding for finding in result.findings) == is_explained
