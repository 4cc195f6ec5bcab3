"""Tests of the consensus and the monitor on open answers."""

import numpy as np
import pandas as pd
import pytest

import mcsx
from mcsx import McsxError, Predictions, Recommendation

pytestmark = pytest.mark.filterwarnings("ignore::mcsx.McsxWarning")
ACCURACIES = {"a": 0.85, "b": 0.7, "c": 0.6, "d": 0.5, "e": 0.3}


def planted(n_rows, seed=0, **changed):
    rng = np.random.default_rng(seed)
    y = rng.integers(100, 10**6, n_rows)
    answers = {
        name: np.where(rng.random(n_rows) < accuracy, y, y + rng.integers(1, 20, n_rows)).astype(str)
        for name, accuracy in (ACCURACIES | changed).items()
    }
    return pd.DataFrame(answers).rename_axis("id").reset_index(), y.astype(str)


@pytest.fixture(scope="module")
def unlabelled():
    return mcsx.consensus(planted(500)[0], open=True)


def test_agreement_alone_gives_the_members_accuracies_and_better_labels_than_the_best(unlabelled):
    answers, y = planted(500)
    accuracies = answers[[*ACCURACIES]].eq(y, axis=0).mean().tolist()
    assert [member["accuracy"] for member in unlabelled.members] == pytest.approx(accuracies, abs=0.03)
    assert np.mean(unlabelled.labels == y) > 0.91
    assert "class" not in " ".join(unlabelled.findings())
    assert "same mistakes" not in " ".join(unlabelled.findings())
    assert list(unlabelled.to_frame()) == ["label", "probability", "known"]


def test_a_filled_list_adds_true_answers_that_no_member_gave(unlabelled):
    answers, y = planted(500)
    filled = pd.DataFrame(unlabelled.to_label)
    filled["label"] = ["NA", *(f"${text}.0" for text in y[filled.id[1:]])]
    consensus = mcsx.consensus([answers, filled], open=True)
    assert (consensus.n_random, consensus.labels[filled.id[0]]) == (100, "NA")
    assert (
        consensus.held_out["low"] < np.mean(consensus.recommendation.predict(answers) == y) < consensus.held_out["high"]
    )
    assert (filled.id[0], "NA") in [(row["id"], row["known"]) for row in consensus.disputed]
    with pytest.raises(McsxError, match="already has the true label 'NA'"):
        mcsx.consensus([answers, filled, filled.assign(label="other")], open=True)


def test_noise_gets_low_probabilities_and_a_row_without_answers_gets_no_label():
    answers, y = planted(200, **dict.fromkeys(ACCURACIES, 0))
    answers.iloc[-1, 1:] = None
    consensus = mcsx.consensus(Predictions.from_answers(answers.drop(columns="id"), [*y[:100], *[None] * 100]))
    assert consensus.to_frame().probability[100:].max() < 0.1
    assert consensus.labels[-1] is None
    assert all(label in row for label, row in zip(consensus.labels[100:-1], answers.to_numpy()[100:], strict=False))


def test_a_long_table_is_labelled_saved_and_applied_with_a_guarantee(tmp_path, cli):
    answers, y = planted(600)
    long = answers.assign(target=[*y[:500], *[None] * 100]).melt(
        ["id", "target"], var_name="model", value_name="answer"
    )
    consensus = mcsx.consensus(long, open=True, max_error=0.05, normalise=str.upper)
    assert consensus.is_deferred.mean() < 0.1
    consensus.recommendation.save(tmp_path / "rule.json")
    new, y = planted(200, seed=1)
    new.melt("id", var_name="model", value_name="answer").to_csv(tmp_path / "new.csv", index=False)
    arguments = ["apply", str(tmp_path / "rule.json"), str(tmp_path / "new.csv"), "--probabilities"]
    assert "Give it again" in cli(*arguments, status=2).err
    assert "same option or function" in cli(*arguments, "--normalise", "none", status=2).err
    cli(*arguments, "--normalise", "builtins:str.upper", "--out", str(tmp_path / "out.csv"))
    decided = pd.read_csv(tmp_path / "out.csv", dtype={"prediction": str})
    assert list(decided) == ["id", "prediction", "deferred", "confidence"]
    assert (decided.prediction != y)[decided.deferred == 0].mean() < 0.05
    assert Recommendation.load(tmp_path / "rule.json", str.upper).predict(new).tolist() == decided.prediction.tolist()


def test_a_negative_answer_is_written_as_it_is_but_a_formula_is_guarded(unlabelled, cli):
    unlabelled.recommendation.save("rule.json")
    pd.DataFrame(dict.fromkeys(ACCURACIES, ["-15", "=1+1"])).to_csv("new.csv", index=False)
    assert cli("apply", "rule.json", "new.csv").out.split() == ["prediction", "-15", "'=1+1"]


def test_the_monitor_names_a_changed_member_and_assesses_a_new_one(unlabelled):
    rule = unlabelled.recommendation
    assert not mcsx.monitor(rule, planted(500, seed=1)[0]).alarm
    assert mcsx.monitor(rule, planted(500, seed=1, b=0.2)[0]).changed == ["b"]
    answers, y = planted(400, seed=2, expert=1, noise=0)
    found = mcsx.monitor(rule, answers.assign(target=y))
    assert found.accuracy["estimate"] == pytest.approx(np.mean(rule.predict(answers) == y))
    assert [model["verdict"] for model in found.new_models] == ["shown", "not shown"]
