import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import CLASSES, knowing, long_table, panel
from support import shared, statuses

import mcsx
from mcsx import McsxError, McsxWarning, Predictions


def accuracy(labels, p):
    return np.mean(labels == p.y)


def test_without_labels_independent_members_are_weighted_and_the_assumptions_are_stated():
    p = panel()
    consensus = mcsx.consensus(knowing(p, []))
    assert accuracy(consensus.labels, p) > accuracy(mcsx.combine(p, "vote"), p) + 0.05
    assert [member["accuracy"] for member in consensus.members] == pytest.approx(p.correct.mean(axis=0), abs=0.04)
    assert consensus.independent_members > 5.5
    assert not consensus.held_out
    assert np.isnan(consensus.members[0]["low"])
    assert all(fact in repr(consensus) for fact in ("no true labels", "independent", "agreement", "100 random"))


def test_near_copies_lose_weight_with_or_without_labelled_rows():
    p = panel([0.75] * 7, copies=4)
    unsupervised, supervised = mcsx.consensus(knowing(p, [])), mcsx.consensus(knowing(p, range(100)))
    assert accuracy(supervised.labels, p) > 0.88 > 0.6 > accuracy(mcsx.combine(p, "dawid_skene"), p)
    assert supervised.independent_members < 7
    assert all(int(pair["first"][1:]) > 7 for pair in supervised.pairs[:6])
    assert supervised.held_out["low"] < accuracy(supervised.labels, p) < supervised.held_out["high"]
    assert accuracy(unsupervised.labels, p) > 0.9 > 0.8 > accuracy(mcsx.combine(p, "vote"), p)


def test_a_tied_vote_does_not_go_to_the_first_class():
    p = panel((0.9, 0.85, 0.6, 0.6))
    consensus = mcsx.consensus(knowing(p, []))
    assert list(consensus.trust) == ["vote"]
    assert "tied" in repr(consensus)
    assert np.mean(consensus.labels == "no") == pytest.approx(0.5, abs=0.04)


def test_the_probabilities_are_calibrated():
    p = panel((0.8, 0.7, 0.6), rows=6000, copies=4)
    consensus = mcsx.consensus(knowing(p, range(400)))
    claimed, is_right = consensus.probabilities[400:].max(axis=1), (consensus.labels == p.y)[400:]
    for half in np.array_split(claimed.argsort(), 2):
        assert claimed[half].mean() == pytest.approx(is_right[half].mean(), abs=0.04)


def test_random_members_give_low_probabilities():
    p = panel([0.5] * 8)
    consensus = mcsx.consensus(knowing(p, range(200)))
    assert consensus.held_out["low"] < 0.5
    assert consensus.probabilities[200:].max(axis=1).mean() < 0.6
    assert "weak evidence" in repr(consensus)
    for noise in (p, panel([0.5] * 100, silent=0.95)):
        unsupervised = mcsx.consensus(knowing(noise, []))
        assert "by chance" in unsupervised.doubt
        assert unsupervised.probabilities.max(axis=1).mean() < 0.62


def test_without_labels_a_sparse_crowd_gets_lower_probabilities_than_plain_dawid_skene_gives():
    p = panel(np.linspace(0.55, 0.85, 200), rows=1000, silent=0.975)
    consensus = mcsx.consensus(knowing(p, []))
    unscaled = mcsx.toolkit.build(mcsx.Combiner, "dawid_skene").fitted(p).probabilities(p).max(axis=1).mean()
    claimed = consensus.probabilities.max(axis=1).mean()
    assert claimed == pytest.approx(accuracy(consensus.labels, p), abs=0.03)
    assert claimed < unscaled - 0.07


def test_members_with_a_few_answers_each_are_not_overfitted():
    p = panel(np.linspace(0.55, 0.9, 800), rows=1000, silent=0.995)
    vote, plain = (accuracy(mcsx.combine(p, name), p) for name in ("vote", "dawid_skene"))
    assert plain + 0.03 < accuracy(mcsx.consensus(knowing(p, [])).labels, p) > vote - 0.01


def test_a_known_label_is_kept_and_one_that_the_panel_disputes_is_listed():
    p = panel([0.9] * 7)
    row = int(p.correct[:100].sum(axis=1).argmax())
    truth = knowing(p, range(100)).truth.copy()
    truth[row] = 1 - truth[row]
    consensus = mcsx.consensus(replace(p, truth=truth))
    assert consensus.labels[:100].tolist() == CLASSES[truth[:100]].tolist()
    assert consensus.disputed[0]["id"] == f"r{row}"
    assert consensus.confusion("m1").to_numpy().sum() == pytest.approx(p.n_rows)


def test_rows_chosen_for_their_uncertainty_are_not_a_random_sample():
    p = panel((0.8, 0.8, 0.7, 0.7, 0.7, 0.6, 0.6, 0.6))
    first = mcsx.consensus(knowing(p, range(60)), out="first")
    kinds = pd.DataFrame(first.to_label).groupby("kind").id.apply(list)
    assert len(kinds["random"]) == 40
    assert first.chosen == kinds["chosen"]
    more = knowing(p, [*range(60), *(int(row["id"][1:]) for row in first.to_label)])
    assert (
        mcsx.consensus(more, chosen=first).n_random
        == mcsx.consensus(more, chosen="first/consensus.json").n_random
        == 100
    )
    without_history = mcsx.consensus(more)
    assert not without_history.held_out
    assert "--chosen" in without_history.notes[0]


def test_labelled_rows_that_are_mostly_of_one_class_are_not_a_random_sample():
    p = panel()
    consensus = mcsx.consensus(knowing(p, [*np.flatnonzero(p.truth)[:90], *np.flatnonzero(p.truth == 0)[:10]]))
    assert consensus.n_random == 0
    assert np.isnan(consensus.members[0]["low"])
    assert "--chosen" in consensus.notes[0]


@pytest.mark.parametrize("gap", [None, np.nan, "", pd.NA])
def test_a_missing_label_is_not_a_class(gap):
    p = Predictions.from_labels([[0, 1], [1, 1], [0, 0]], [0, gap, 1])
    assert repr(p.classes.tolist()) == "[0, 1]"
    assert p.truth.tolist() == [0, -1, 1]


@pytest.mark.parametrize("mark", [-1, "unknown"])
def test_a_placeholder_for_an_unknown_label_is_an_error(mark):
    p = panel(rows=200)
    y = np.where(np.arange(200) < 50, p.truth.astype(object), mark)
    with pytest.raises(McsxError, match=f"75% .*--abstain={mark}"):
        mcsx.consensus(Predictions.from_labels(p.codes, y))
    assert mcsx.consensus(Predictions.from_labels(p.codes, y, abstain=mark)).is_known.sum() == 50


def test_diversity_measures_use_all_rows_unless_they_need_true_labels():
    p = panel(rows=300)
    with pytest.warns(McsxWarning, match=r"\b100 "):
        some = mcsx.pairwise(knowing(p, range(100)))
    np.testing.assert_allclose(some["kappa"], mcsx.pairwise(p)["kappa"])
    np.testing.assert_allclose(some["q"], mcsx.pairwise(p.take_rows(range(100)))["q"])
    with pytest.warns(McsxWarning, match="left out"):
        none = mcsx.diversity(knowing(p, []))
    assert "q" not in none
    assert none["label_disagreement"] == mcsx.diversity(p)["label_disagreement"]


@pytest.mark.parametrize("work", [mcsx.audit, mcsx.decompose, mcsx.estimate_information, mcsx.toolkit.member_scores])
def test_functions_that_need_every_true_label_refuse_missing_labels(work):
    with pytest.raises(McsxError, match="missing in 200 rows"):
        work(knowing(panel(rows=300), range(100)))


def write_wide(p, truth):
    p.to_frame().reset_index(drop=True).assign(id=p.ids, gold=truth).to_csv("a.csv", index=False)
    return ["a.csv"]


def write_long(p, truth):
    table = long_table(p)
    # People often write an item's true label on only one of the item's lines.
    gold = table.task.map(dict(zip(p.ids, truth, strict=True))).where(~table.task.duplicated())
    table.assign(gold=gold).to_csv("a.csv", index=False)
    return ["a.csv"]


def write_apart(p, truth):
    long_table(p).to_csv("a.csv", index=False)
    pd.DataFrame({"task": p.ids, "label": truth}).dropna()[::-1].to_csv("gold.csv", index=False)
    return ["gold.csv", "a.csv"]


@pytest.mark.parametrize("write", [write_wide, write_long, write_apart])
def test_the_command_labels_each_layout_alike_and_its_result_applies_to_new_rows(cli, write):
    p = knowing(panel(rows=300, silent=0.1), range(60))
    output = cli("consensus", *write(p, p.y), "--out", "out", "--no-tracking").out
    labels = pd.read_csv("out/labels.csv", index_col="id").loc[p.ids]
    assert "60 labelled rows" in output
    assert labels.known.sum() == 60
    assert np.mean(labels.label == mcsx.consensus(p).labels) > 0.97
    long_table(p.take_rows(range(200, 300))).to_csv("new.csv", index=False)
    cli("apply", "out", "new.csv", "--probabilities", "--out", "new_labels.csv")
    new = pd.read_csv("new_labels.csv", index_col="id")
    assert new["probability:yes"].tolist() == pytest.approx(labels.loc[new.index, "probability:yes"].tolist())


def test_a_table_without_truth_is_tracked_and_an_audit_points_to_consensus(cli):
    p = panel(rows=200)
    p.to_frame()[list(p.names)].to_csv("a.csv", index=False)
    assert "no true labels" in cli("consensus", "a.csv", "--out", "out").out
    assert statuses() == {"FINISHED": 1}
    assert "error correlation" in Path("out/report.html").read_text()
    assert mcsx.Result.load("out").metrics["panel/known_rows"] == 0
    assert "mcsx consensus" in cli("audit", *write_wide(p, knowing(p, range(50)).y), status=2).err


def test_a_long_table_without_a_recognisable_member_column_is_an_error():
    table = long_table(panel(rows=50)).set_axis(["a", "b", "c"], axis=1)
    with pytest.raises(McsxError, match="who answered.*member="):
        mcsx.consensus(table)
    assert len(mcsx.consensus(table, member="b").members) == 6


def test_memory_is_proportional_to_the_number_of_answers():
    rng = np.random.default_rng(0)
    tasks = np.repeat(np.arange(20_000), 3)
    workers = (np.repeat(rng.integers(12_000, size=20_000), 3) + np.tile([0, 1, 2], 20_000)) % 12_000
    table = pd.DataFrame({"task": tasks, "worker": workers, "label": (tasks + (rng.random(len(tasks)) < 0.2)) % 2})
    mcsx.consensus(table[:300])
    tracemalloc.start()
    consensus = mcsx.consensus(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 12_000 / 5
    assert np.mean(consensus.labels == consensus.ids % 2) > 0.8


def test_a_hundred_labels_give_an_accurate_consensus_of_real_judges():
    p = mcsx.read_predictions(shared("panels/judge-llmbar.csv.gz"))
    consensus = mcsx.consensus(knowing(p, np.random.default_rng(0).permutation(p.n_rows)[:100]))
    assert np.mean((consensus.labels == p.y)[~consensus.is_known]) > 0.84
    assert consensus.independent_members < 10


def test_rows_that_no_member_answered_keep_their_places(cli):
    p = panel(rows=200, silent=0.7)
    p.to_frame()[list(p.names)].to_csv("a.csv", index=False)
    cli("consensus", "a.csv", "--out", "out", "--no-tracking")
    cli("apply", "out", "a.csv", "--out", "new.csv")
    labels, applied = pd.read_csv("out/labels.csv"), pd.read_csv("new.csv", skip_blank_lines=False).prediction
    assert labels.label.tolist() == mcsx.consensus(knowing(p, [])).labels.tolist()
    assert labels.id[0] == 0
    assert applied.isna().tolist() == p.unanswered.tolist()
    assert p.unanswered.any()


@pytest.mark.parametrize("silence", [None, -1])
def test_a_class_may_have_a_single_rule(silence):
    y, rng = np.arange(300) % 3, np.random.default_rng(0)
    rules = {f"lf{n}": np.where((y == k) & (rng.random(300) < 0.9), k, silence) for n, k in enumerate([0, 0, 1, 1, 2])}
    consensus = mcsx.consensus(pd.DataFrame(rules, index=np.arange(300)[::-1]), abstain=-1)
    assert np.mean(consensus.labels == y) > 0.93
    assert consensus.to_frame().index[0] == 299


def test_the_flag_that_the_placeholder_error_suggests_fixes_the_error(cli):
    p = panel(rows=200)
    write_wide(p, np.where(np.arange(200) < 50, p.y, "unknown"))
    assert "--abstain=unknown" in cli("consensus", "a.csv", "--no-tracking", status=2).err
    assert "50 labelled rows" in cli("consensus", "a.csv", "--no-tracking", "--abstain=unknown").out


def test_members_keep_their_names_beside_a_file_of_true_labels(cli):
    p = panel(rows=100)
    pd.read_csv(*write_wide(p, None)).drop(columns="gold").to_csv("a.csv", index=False)
    pd.DataFrame({"id": p.ids, "label": p.y, "remark": ["unsure", None] * 50})[:30].to_csv("gold.csv", index=False)
    assert "6 members: m1, m2" in cli("read", "a.csv", "gold.csv", "--consensus").out


def test_duplicates_count_once():
    p = panel([0.6, 0.8, 0.8, 0.8])
    consensus = mcsx.consensus(Predictions.from_labels(p.labels[:, [0, 0, 0, 0, 1, 2, 3]], None, classes=CLASSES))
    assert consensus.duplicates == [["m1", "m2", "m3", "m4"]]
    assert consensus.independent_members <= 4
    assert consensus.labels.tolist() == mcsx.consensus(knowing(p, [])).labels.tolist()


def test_a_word_for_an_abstention_is_not_a_class():
    table = panel(rows=100, silent=0.3).to_frame().filter(like="m").fillna("ABSTAIN")
    with pytest.raises(McsxError, match="--abstain=ABSTAIN"):
        mcsx.consensus(table)
    assert mcsx.consensus(table, abstain="ABSTAIN").classes.tolist() == ["no", "yes"]


def test_a_few_labels_that_contradict_the_panel_cause_a_warning():
    consensus = mcsx.consensus(knowing(panel([0.1, 0.1, 0.1, 0.1, 0.8]), range(15)))
    assert "do not trust" in repr(consensus)
    assert consensus.members[0]["accuracy"] < 0.4


def test_a_member_with_few_answers_is_scored_on_those_that_are_known():
    p = panel(np.linspace(0.55, 0.9, 60), rows=200, silent=0.9)
    right = p.correct.sum(axis=0) / p.answered.sum(axis=0)
    assert [member["accuracy"] for member in mcsx.consensus(p).members] == pytest.approx(right)


def test_a_typo_in_a_true_label_is_a_note_or_with_declared_classes_an_error():
    p = knowing(panel(rows=200), range(60))
    table = p.to_frame().assign(gold=p.y)
    table.iloc[0, -1] = "yess"
    assert any("'yess'" in note and "true label" in note for note in mcsx.consensus(table).notes)
    with pytest.raises(McsxError, match="holds yess, but the classes are no, yes"):
        mcsx.consensus(table, classes=["no", "yes"])
    table.iloc[0, -1] = "Yes"
    consensus = mcsx.consensus(table, classes=["no", "yes"])
    assert consensus.classes.tolist() == ["no", "yes"]
    assert consensus.labels[0] == "yes"


def test_a_class_has_its_commonest_spelling():
    table = panel(rows=200).to_frame().filter(like="m").reset_index(drop=True)
    table.iloc[0] = "Yes"
    assert mcsx.consensus(table).classes.tolist() == ["no", "yes"]


def test_a_negative_seed_gets_a_message():
    with pytest.raises(McsxError, match="seed.*-1"):
        mcsx.consensus(panel(rows=50), seed=-1)


def test_new_rows_of_a_crowd_may_have_true_labels_and_new_members(cli):
    p = panel(rows=100)
    table = long_table(p).set_axis(["task", "worker", "label"], axis=1)
    consensus = mcsx.consensus(table, out="out")
    newcomer = table[table.worker == "m1"].assign(worker="newcomer")
    pd.concat([table, newcomer]).assign(gold="no").to_csv("new.csv", index=False)
    ended = cli("apply", "out", "new.csv", "--out", "new_labels.csv")
    assert "newcomer are not used" in ended.out + ended.err
    assert pd.read_csv("new_labels.csv").prediction.tolist() == consensus.labels.tolist()
