import json
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from support import ROOT

import mcsx
from mcsx import McsxError, McsxWarning
from mcsx.jobs.audit.page import _member_scores_figure
from mcsx.maths.stats.stopping import replay_early_stopping

pytestmark = pytest.mark.filterwarnings("ignore::mcsx.McsxWarning")


def simulate(models, n_questions=120, n_answers=1000, seed=0):
    """Return a long table. `models` maps a name to the chance that a sample is right, and the number of samples."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_answers, size=n_questions)
    tables = []
    for name, (accuracy, n_samples) in models.items():
        question, sample = np.indices((n_questions, n_samples)).reshape(2, -1)
        mistakes = rng.choice([-3, -1, 1, 2], len(question)) * (rng.random(len(question)) > accuracy)
        answers = (truth[question] + mistakes) % n_answers
        columns = {"question": question, "model": name, "sample": sample, "answer": answers, "gold": truth[question]}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


read = partial(mcsx.read_predictions, open=True)
quick_audit = partial(mcsx.audit, selectors="stepwise", combiners="blend", folds=3)
TABLE = simulate({"a": (0.6, 5), "b": (0.6, 3)})


def test_layouts_of_the_same_samples_are_read_alike(tmp_path):
    p = read(TABLE)
    assert (p.names, p.n_rows, (p.samples != -2).sum(axis=2)[0].tolist()) == (("a", "b"), 120, [5, 3])
    wide = TABLE.assign(name=TABLE.model + "_sample" + TABLE["sample"].astype(str))
    wide = wide.pivot(index=["question", "gold"], columns="name", values="answer").reset_index()
    for name, lines in TABLE.groupby("model"):
        lines.drop(columns="model").to_csv(tmp_path / f"{name}.csv", index=False)
    for other in (
        read(TABLE.drop(columns="sample")),
        read(TABLE.sort_values(["model", "question", "answer"])),
        read(TABLE.assign(correct=TABLE.answer == TABLE.gold, tokens=TABLE.index % 7)),
        read(wide, samples=True),
        read(sorted(tmp_path.iterdir()), samples=True),
    ):
        assert other.names == p.names
        assert np.array_equal(other.samples, p.samples)
        assert np.array_equal(other.labels, p.labels)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.rename(columns={"sample": "prompt"}).query("prompt < 3"), "samples=True"),
        (pd.concat([TABLE, TABLE.head(1)]), "Remove the copies"),
        (pd.concat([TABLE.query("sample == 0"), TABLE.head(1)]).drop(columns="sample"), "only once.*samples=True"),
    ],
    ids=["different prompts", "a copied sample", "a copied answer"],
)
def test_repeats_that_may_not_be_samples_are_refused(table, message):
    with pytest.raises(McsxError, match=message):
        read(table)


def test_repeated_classes_are_samples_only_if_the_user_says_so():
    table = simulate({"a": (0.6, 5), "b": (0.6, 5)}, n_answers=4)
    with pytest.raises(McsxError, match="samples=True"):
        mcsx.read_predictions(table)
    audit = quick_audit(mcsx.read_predictions(table, samples=True))
    assert audit.held_out["recommended"] > max(audit.held_out["best_single"], audit.held_out["vote_of_all"])
    # The new rows lack a class, so their codes must be aligned with the rule's.
    new = mcsx.read_predictions(table[(table.gold > 0) & (table.answer > 0)], samples=True)
    assert np.mean(audit.recommendation.predict(new) == new.y) > 0.9


def test_many_samples_do_not_outvote_better_models_and_the_rule_takes_any_number(tmp_path):
    table = simulate({"good": (0.8, 2), "fair": (0.7, 2), "stubborn": (0.0, 20)}, 200)
    table.loc[table.model == "stubborn", "answer"] = table.gold + 1
    quick_audit(read(table)).recommendation.save(tmp_path / "rule.json")
    assert json.loads((tmp_path / "rule.json").read_text())["format"] == 3
    rule = mcsx.Recommendation.load(tmp_path / "rule.json")
    assert set(rule.members) == {"good", "fair"}
    for n_samples, least in (1, 0.7), (9, 0.98):
        new = simulate({"good": (0.8, n_samples), "fair": (0.7, n_samples)}, seed=1)
        with pytest.warns(McsxWarning, match="number of samples of good, fair"):
            answers = rule.predict(new.drop(columns="gold"))
        assert np.mean(answers == read(new).y) > least


def test_a_model_costs_as_much_as_all_its_samples():
    p = read(TABLE.assign(cost=TABLE["sample"] + 1), cost_column="cost")
    assert p.costs.tolist() == [[15, 6]] * 120


@pytest.mark.parametrize("option", ["samples", "open"])
def test_a_consensus_gives_each_model_one_vote(option):
    table = simulate({"a": (0.9, 2), "b": (0.9, 2), "c": (0.9, 1), "noisy": (0.0, 20)}, n_answers=10)
    unlabelled = table.drop(columns="gold")
    rule = mcsx.consensus(unlabelled, **{option: True}).recommendation
    assert rule.members == ("a", "b", "c", "noisy")
    assert np.mean(rule.predict(unlabelled).astype(int) == table.groupby("question").gold.first()) > 0.9


def test_a_saved_rule_for_samples_still_opens():
    rule = mcsx.Recommendation.load(ROOT / "tests/formats/3/samples")
    assert rule.n_samples.tolist() == [[5, 5], [3, 3]]
    lines = {"question": [1] * 8, "model": [*"aaaaabbb"], "answer": [7, 7, 7, 8, 8, 8, 8, 9]}
    assert rule.predict(pd.DataFrame(lines)).tolist() == ["8"]


def test_a_guarantee_defers_rows_with_another_number_of_samples():
    table = simulate({"a": (0.7, 5), "b": (0.7, 5)}, 300)
    rule = quick_audit(read(table), max_error=0.1).recommendation
    assert rule.accepts(table).mean() > 0.8
    assert not rule.accepts(table.query("sample < 2")).any()


def test_a_consensus_defers_rows_with_another_number_of_samples(cli, tmp_path):
    table = simulate({"a": (0.7, 5), "b": (0.7, 5), "c": (0.7, 3)}, 300)
    consensus = mcsx.consensus(table, open=True, max_error=0.1)
    assert not any("number of samples" in note for note in consensus.notes)
    rule = consensus.recommendation
    rule.save(tmp_path / "rule.json")
    assert rule.accepts(table).mean() > 0.8
    assert rule.baseline.observations.deferred.mean() < 0.2
    fewer = table.query("sample < 2 or question >= 100")[::-1]
    with pytest.warns(McsxWarning, match="number of samples of a, b, c"):
        rule.predict(fewer, warn_deferred=False)
    assert not rule.accepts(table.query("sample < 2")).any()
    fewer.to_csv(tmp_path / "new.csv", index=False)
    cli("apply", *(str(tmp_path / name) for name in ("rule.json", "new.csv")), "--out", str(tmp_path / "out.csv"))
    deferred = pd.read_csv(tmp_path / "out.csv", index_col="id").deferred.sort_index()
    assert deferred[:100].all()
    assert deferred[100:].mean() < 0.2


def test_the_figure_of_members_shows_the_scores_of_their_table():
    audit = quick_audit(read(simulate({"a": (0.4, 2), "b": (0.4, 4)})))
    assert sorted(_member_scores_figure(audit).panels[0].values) == sorted(member["score"] for member in audit.members)


def test_a_single_model_is_scored_as_on_every_subset_of_its_samples(tmp_path):
    table = simulate({"a": (0.6, 7)}).drop(columns="model")
    p = read(table.drop(columns="sample"))
    audit = mcsx.audit(p, out=tmp_path)
    accuracy = pd.read_csv(tmp_path / "by_samples.csv").set_index("samples").accuracy

    def chance_of_winning(subset, truth):
        counts = np.bincount(subset, minlength=p.n_classes)
        return (counts[truth] == counts.max()) / np.sum(counts == counts.max())

    for size in 1, 3, 7:
        rows = zip(p.samples[:, 0], p.truth, strict=True)
        exact = np.mean([chance_of_winning(subset, truth) for row, truth in rows for subset in combinations(row, size)])
        assert accuracy[size] == pytest.approx(exact, abs=0.02)
    assert "Using 5 samples instead changes it by -" in repr(audit)
    assert len(audit.recommendation.predict(table.query("sample == 0").drop(columns="gold").head(2))) == 2


def test_identical_samples_are_reported_to_be_worth_nothing():
    table = simulate({"a": (0.7, 1), "b": (0.7, 1), "c": (0.7, 1)})
    text = repr(quick_audit(read(pd.concat(table.assign(sample=index) for index in range(10)))))
    assert "Using 1 sample per model instead changes it by +0.00 points" in text
    assert "which saves 60%. The accuracy would change by +0.00 points" in text


def test_the_replay_stops_where_self_consistency_does():
    rng = np.random.default_rng(0)
    samples = rng.choice([-1, 0, 1, 2], (200, 20), p=[0.1, 0.2, 0.5, 0.2])
    lengths = rng.integers(1, 21, 200)
    n_drawn, answers, _ = replay_early_stopping(np.where(np.arange(20) < lengths[:, None], samples, -2))
    for row, length, *replayed in zip(samples, lengths, n_drawn, answers, strict=True):
        s = mcsx.self_consistency(partial(next, (None if code < 0 else code for code in row)), length)
        assert [s.n_samples, -1 if s.answer is None else s.answer] == replayed
