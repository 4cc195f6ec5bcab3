"""Test the rates, mean ratings and differences between slices that a consensus reports."""

import json
import math
from pathlib import Path

import krippendorff
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from support import ROOT

import mcsx
from mcsx.cli import main


def verdicts(rates: dict[str, float], n_labels: int, n_prompts: int = 500) -> pd.DataFrame:
    """Simulate three lenient judges, who pass 40% of the failures of the system "new" and 10% of the others."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"system": np.repeat(list(rates), n_prompts), "prompt": [*range(n_prompts)] * len(rates)})
    passes = (table.prompt + 0.5) / n_prompts < table.system.map(rates)
    is_fooled = rng.random(len(table)) < np.where(table.system == "new", 0.4, 0.1)
    for judge in "abc":
        table[judge] = np.where((passes | is_fooled) ^ (rng.random(len(table)) < 0.05), "pass", "fail")
    return table.assign(label=np.where(rng.permutation(len(table)) < n_labels, np.where(passes, "pass", "fail"), None))


def ratings(n_labels: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Simulate fractional ratings with gaps, by a harsh, a fair and a generous judge. Also return the true ratings."""
    rng = np.random.default_rng(0)
    truth = rng.uniform(2, 4, 400).round(2)
    biases = {"harsh": -0.5, "fair": 0, "generous": 0.7}
    table = pd.DataFrame({name: truth + bias + rng.normal(0, 0.2, 400) for name, bias in biases.items()}).round(2)
    table = table.clip(1, 5).mask(rng.random(table.shape) < 0.1)
    return table.assign(label=np.where(np.arange(400) < n_labels, truth, np.nan)), truth


def test_the_rate_is_corrected_for_lenient_judges():
    c = mcsx.consensus(verdicts({"new": 0.6}, 200, 2000), drop=["system", "prompt"])
    rate = c.rates["pass"]
    assert rate["low"] < 0.6 < rate["high"] < np.mean(c.labels == "pass")
    assert rate["estimate"] + c.rates["fail"]["estimate"] == pytest.approx(1)
    assert f"The rate of 'pass' is {rate['estimate']:.1%} (95% interval {rate['low']:.1%}" in repr(c)
    assert c.mean is None


@pytest.mark.parametrize("n_labels", [0, 15])
def test_there_is_no_rate_without_random_labels(n_labels, tmp_path):
    c = mcsx.consensus(verdicts({"new": 0.6}, n_labels), drop=["system", "prompt"], chosen="all", out=tmp_path)
    assert all(math.isnan(value) for value in c.rates["pass"].values())
    assert "The rate of each class is unknown, and has no interval, because" in repr(c)
    assert pd.read_csv(tmp_path / "rates.csv").estimate.isna().all()
    assert json.loads((tmp_path / "consensus.json").read_text())["alpha"] == pytest.approx(c.alpha)


def test_a_better_system_is_named_and_one_that_the_judges_favour_is_not():
    c = mcsx.consensus(verdicts({"old": 0.4, "new": 0.4, "best": 0.85}, 300), slices="system", groups="prompt")
    assert {(d["first"], d["second"]) for d in c.differences if d["clear"]} == {("best", "old"), ("best", "new")}
    assert all(d["shared_groups"] == 500 for d in c.differences)
    assert "The difference is clear in 2 of the 3 comparisons: 'best' is above" in repr(c)


def test_a_long_file_has_slices_and_groups(tmp_path, capsys):
    table = verdicts({"old": 0.5, "new": 0.5}, 40, 100).rename_axis("item").reset_index()
    table = table.melt(["item", "system", "prompt", "label"], var_name="judge", value_name="answer")
    table.to_csv(tmp_path / "long.csv", index=False)
    options = ["--slices", "system", "--groups", "prompt", "--out", str(tmp_path / "out"), "--no-tracking"]
    assert main(["consensus", str(tmp_path / "long.csv"), *options]) == 0
    assert "The labels show no clear difference between the slices" in " ".join(capsys.readouterr().out.split())
    assert pd.read_csv(tmp_path / "out/differences.csv").shared_groups.tolist() == [100]


def test_labels_from_one_slice_say_nothing_about_the_others():
    table = verdicts({"old": 0.5, "other": 0.5}, 36)
    table.loc[table.system == "other", "label"] = None
    c = mcsx.consensus(table, slices="system", drop="prompt")
    assert [record["slice"] for record in c.estimates if not math.isnan(record["low"])] == ["old"]
    assert "there is no estimate for 'other'" in repr(c)


@pytest.mark.parametrize("form", ["wide", "long", "list"])
def test_fractional_ratings_are_read_as_numbers(form):
    table, truth = ratings(100)
    answers = table.drop(columns="label")
    long = table.rename_axis("item").reset_index().melt(["item", "label"], var_name="judge", value_name="rating")
    filled = pd.DataFrame({"id": range(100), "kind": "random", "label": truth[:100]})
    c = mcsx.consensus({"wide": table, "long": long, "list": [answers, filled]}[form], ordinal=True)

    assert c.mean["low"] < truth.mean() < c.mean["high"]
    assert c.mean["high"] - c.mean["low"] < 0.7 * 3.92 * truth[:100].std() / 10
    assert c.alpha == pytest.approx(krippendorff.alpha(answers.T, level_of_measurement="ordinal"))
    assert set(c.labels) <= {1, 2, 3, 4, 5}
    for judge in c.judges:
        both = table[[judge["member"], "label"]].dropna().to_numpy()
        assert judge["bias"] == pytest.approx(np.mean(both[:, 0] - both[:, 1]))
        assert judge["rank_correlation"] == pytest.approx(spearmanr(both).statistic)
    assert "(harsh) to +0." in repr(c)


def test_without_true_ratings_judges_are_compared_with_one_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ratings(0)[0].drop(columns="label").to_csv("ratings.csv", index_label="id")
    c = mcsx.consensus("ratings.csv", ordinal=True)
    assert math.isnan(c.mean["low"])
    assert [judge["bias"] for judge in c.judges] == pytest.approx([-0.85, -0.1, 0.95], abs=0.06)
    assert "Compared with the other members, and not with the truth" in repr(c)

    Path("rule.json").write_text(c.recommendation.to_json())
    assert main(["apply", "rule.json", "ratings.csv", "--out", "new.csv"]) == 0
    assert np.mean(pd.read_csv("new.csv").prediction == c.labels) > 0.99


def test_predictions_may_hold_fractional_ratings():
    answers = np.array([[1.5, 2, 1], [4.5, 4, 5], [3, 3.25, 2]] * 3)
    p = mcsx.Predictions.from_labels(answers, [1, 5, 4] * 3, classes=np.unique(answers))
    c = mcsx.consensus(p, ordinal=True)
    assert c.classes.tolist() == [1, 2, 3, 4, 5]
    assert c.mean["estimate"] == pytest.approx(10 / 3)
    assert [judge["mean"] for judge in c.judges] == pytest.approx(answers.mean(axis=0))


def test_true_ratings_that_are_read_as_a_judge_get_a_note():
    table, truth = ratings(60)
    notes = mcsx.consensus(table.assign(human=truth), ordinal=True).notes
    assert [note.split("'")[1] for note in notes if "equals the true rating" in note] == ["human"]


def test_words_are_ordered_as_listed():
    words = ["poor", "fair", "good"]
    table = pd.DataFrame({"a": words * 4, "b": ["fair", "good", "good"] * 4, "label": ["poor", "good", "good"] * 4})
    assert mcsx.consensus(table, ordinal=True, classes=words).mean["estimate"] == pytest.approx(7 / 3)
    with pytest.raises(mcsx.McsxError, match="from lowest to highest"):
        mcsx.consensus(table, ordinal=True)


def test_nominal_alpha_matches_the_krippendorff_package():
    rng = np.random.default_rng(0)
    answers = np.where(rng.random((80, 4)) < 0.6, rng.integers(4, size=(80, 1)), rng.integers(4, size=(80, 4)))
    answers = np.where(rng.random((80, 4)) < 0.4, np.nan, answers)
    c = mcsx.consensus(mcsx.Predictions.from_labels(answers, None, classes=range(4)))
    assert c.alpha == pytest.approx(krippendorff.alpha(answers.T, level_of_measurement="nominal"))


def test_a_saved_rule_applies_to_a_table_with_systems_and_prompts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    verdicts({"old": 0.4, "new": 0.6}, 0, 50).to_csv("verdicts.csv", index=False)
    c = mcsx.consensus("verdicts.csv", slices="system", groups="prompt", out="rule")
    assert main(["apply", "rule", "verdicts.csv", "--out", "new.csv"]) == 0
    assert pd.read_csv("new.csv").prediction.tolist() == c.labels.tolist()


def test_a_saved_rule_remembers_that_it_reads_ratings(tmp_path):
    mcsx.consensus(ratings(100)[0], ordinal=True, out=tmp_path)
    assert json.loads((tmp_path / "recommendation.json").read_text())["format"] == 3
    new = {"harsh": [1.6, 3.4], "fair": [2.1, 3.9], "generous": [2.8, 4.6]}
    for folder in tmp_path, ROOT / "tests/formats/3/ratings":
        assert mcsx.Recommendation.load(folder).predict(new).tolist() == [2, 4]


def test_true_labels_that_differ_between_systems_are_not_taken_for_answers():
    table = verdicts({"old": 0.1, "new": 0.9}, 200, 100)
    c = mcsx.consensus(table, slices="system", groups="prompt")
    assert c.differences[0]["estimate"] == pytest.approx(0.8)


def test_the_list_to_label_can_be_extended_with_random_rows():
    table = verdicts({"new": 0.6}, 500).drop(columns=["system", "prompt"])
    labelled = table.assign(label=table.label.where(table.index % 5 == 0))
    first = mcsx.consensus(labelled)
    assert "To narrow the intervals, you need random rows instead" in repr(first)
    added = pd.DataFrame({"id": table.index, "kind": "random", "label": table.label})[1::5]
    second = mcsx.consensus([labelled, added])
    assert second.estimates[0]["random_labels"] == 200


def test_without_slices_a_few_true_labels_are_not_taken_for_the_systems_answers(tmp_path, capsys):
    verdicts({"old": 0.4, "new": 0.6}, 100, 100).to_csv(tmp_path / "verdicts.csv", index_label="id")
    assert main(["consensus", str(tmp_path / "verdicts.csv"), "--out", str(tmp_path / "out"), "--no-tracking"]) == 0
    output = capsys.readouterr().out
    assert "from 3 members: a, b, c" in output
    assert "To compare the values of 'system', give --slices system." in output


def test_forgetting_the_slices_suggests_them():
    table = verdicts({"old": 0.4, "new": 0.6}, 0, 100).reset_index(names="id").drop(columns="label")
    with pytest.raises(mcsx.McsxError, match="judged, give slices='system' groups='prompt'") as error:
        mcsx.consensus(table)
    assert "open" not in str(error.value)


def test_a_fully_labelled_table_of_systems_is_not_taken_for_one_row_per_answer():
    table = verdicts({"old": 0.4, "new": 0.6}, 200, 100).reset_index(drop=True)
    with pytest.raises(mcsx.McsxError, match="give use='label'.*give target='label'.*slices='system'"):
        mcsx.consensus(table)
    assert mcsx.consensus(table, use="label").recommendation.members == ("old", "new")
    assert mcsx.consensus(table, target="label").recommendation.members == ("a", "b", "c")


@pytest.mark.parametrize("n_labels", [0, 100])
def test_forgetting_ordinal_suggests_it(n_labels):
    with pytest.raises(mcsx.McsxError, match="If the numbers are ratings, such as 1 to 5, give ordinal=True"):
        mcsx.consensus(ratings(n_labels)[0].dropna(axis=1, how="all"))


def test_a_rare_rating_is_not_suspected_of_meaning_no_answer():
    table = ratings(0)[0].drop(columns="label")
    table.iloc[0] = 1
    assert not any("no answer" in note for note in mcsx.consensus(table, ordinal=True).notes)
