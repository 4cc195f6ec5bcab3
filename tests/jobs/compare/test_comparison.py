from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up_runs import result
from scipy import stats
from support import SMALL, UNTRACKED

import mcsx
from mcsx import McsxError
from mcsx.jobs.compare.comparison import Comparison
from mcsx.jobs.compare.ranking import ranked_measures
from mcsx.maths.stats import significance


def test_the_corrected_t_test_widens_the_paired_one():
    differences = np.random.default_rng(0).normal(0.02, 0.02, 20)
    t = stats.ttest_1samp(differences, 0).statistic / np.sqrt(1 + 20 * 0.1 / 0.9)
    assert significance.corrected_t(differences, 0.1) == pytest.approx(2 * stats.t.sf(t, 19))
    assert significance.corrected_t(np.zeros(5), 0.5) == 1
    assert significance.corrected_t(np.full(20, 0.1 + 0.2 - 0.3), 0.5) == 1


def test_holm():
    assert significance.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_the_critical_difference_matches_demsar_for_four_methods_on_fourteen_sets():
    scores = np.random.default_rng(0).random((14, 4)) + np.arange(4) / 3
    tests = significance.across_data_sets(list("abcd"), scores, 0.05)
    assert tests.critical_difference == pytest.approx(1.25, abs=0.005)
    assert tests.p == pytest.approx(stats.friedmanchisquare(*scores.T).pvalue)
    for pair in tests.pairs:
        assert (pair["p_nemenyi"] < 0.05) == (
            tests.ranks[pair["second"]] - tests.ranks[pair["first"]] > tests.critical_difference
        )


@pytest.mark.parametrize(
    ("methods", "sets", "test"), [(2, 1, "corrected"), (3, 1, "corrected"), (2, 7, "Wilcoxon"), (3, 7, "Friedman")]
)
@pytest.mark.parametrize(("direction", "best"), [("lower", "m0"), ("higher", "m{}")])
def test_the_right_test_is_chosen_and_the_direction_respected(methods, sets, test, direction, best):
    rng = np.random.default_rng(0)
    runs = [
        result(f"m{m}", f"d{d}", m + rng.random(10) / 9, direction=direction)
        for m in range(methods)
        for d in range(sets)
    ]
    comparison = Comparison(runs)
    assert test in comparison.tests.name
    assert comparison.findings()[0].startswith(best.format(methods - 1))
    worst = "m0" if direction == "higher" else f"m{methods - 1}"
    assert f"{worst} (p = " in comparison.findings()[0]


def test_methods_that_tie_everywhere_do_not_differ():
    for methods in ("ab", "abc"):
        assert Comparison([result(m, d, [0.1, 0.2]) for m in methods for d in "xyz"]).tests.p == 1


def test_runs_that_are_missing_or_not_comparable_get_a_note():
    runs = [result(m, d, [0.1, 0.2]) for m in "ab" for d in "xy"]
    comparison = Comparison(
        [*runs, result("c", "x", [0, 0], splits="other"), result("a", "y", [0, 0], content="edited")]
    )
    assert comparison.methods == ["a", "b"]
    assert len(comparison.complete) == 2
    for words in ("'y'", "c (kfold", "b on y (edited)"):
        assert any(words in note for note in comparison.notes)


def test_seeds_are_pooled_and_a_repeated_run_counts_once():
    runs = [result(m, "x", [v, v], splits=s) for m in "ab" for s, v in (("one", 9), ("one", 0.1), ("two", 0.3))]
    assert Comparison(runs).trials("x", "a").tolist() == [0.1, 0.1, 0.3, 0.3]


def test_a_metric_without_a_direction_or_a_value_gets_a_message():
    runs = [result("a", "x", [1, 2], metric="test/q", direction="none")]
    with pytest.raises(McsxError, match="--direction"):
        Comparison(runs, "test/q")
    with pytest.raises(McsxError, match="Did you mean 'test/q'"):
        Comparison(runs, "q/test/q")


def test_diversity_is_correlated_with_the_gain():
    runs = [
        result(f"m{n}", "x", [0.1, 0.1], member_error=0.1 + n / 10, q=-n, kappa=[1, 3, 2, 4, 5][n], ita=1)
        for n in range(5)
    ]
    assert Comparison(runs).diversity_against_gain() == pytest.approx({"q": -1, "kappa": 0.9})


def test_diversity_is_correlated_within_data_sets_and_on_the_same_runs():
    runs = [
        result(f"m{n}", f"d{d}", [0.1], member_error=d + n / 10, double_fault=d - n / 10, disagreement=n % 4, **partly)
        for d in range(4)
        for n in range(7)
        for partly in [{"kohavi_wolpert": n % 4 / 2} if n else {}]
    ]
    found = {record["measure"]: record for record in Comparison(runs).diversity_ranking}
    assert found["double_fault"]["spearman"] == pytest.approx(-1)
    assert found["double_fault"]["runs"] == 24
    expected = stats.spearmanr(range(1, 7), np.arange(1, 7) % 4).statistic
    assert found["disagreement"]["spearman"] == found["kohavi_wolpert"]["spearman"] == pytest.approx(expected)


@pytest.mark.parametrize(("sets", "methods"), [(1, 10), (2, 5), (6, 8)])
def test_the_interval_of_a_random_measure_contains_zero(sets, methods):
    rng = np.random.default_rng(0)

    def noise():
        return [result("m", "d", [0.1], member_error=rng.random(), q=rng.random()) for _ in range(methods)]

    found = [ranked_measures(noise() for _ in range(sets))[0] for _ in range(300)]
    assert np.mean([record["low"] < 0 < record["high"] for record in found]) > 0.93


def test_data_sets_of_one_name_are_told_apart_by_their_options():
    runs = [result(m, "noisy", [0.1, 0.2], content=str(level)) for m in "ab" for level in (0, 0.2)]
    for run in runs:
        run.config["dataset"] = {"name": "noisy", "noise": run.data["fingerprint"]}
    assert list(Comparison(runs).cells) == ["noisy (noise=0)", "noisy (noise=0.2)"]
    assert [list(level.cells) for level in mcsx.compare(runs, by="dataset.noise").levels.values()] == [["noisy"]] * 2


def test_a_table_with_no_rows_has_the_header_of_a_full_one():
    runs = [
        result(method, "d", [0.1 * place, 0.3], member_error=0.5 + place**2, q=place)
        for place, method in enumerate("abcd")
    ]
    runs[-1].notes = ["A warning."]
    Comparison(runs).save("full")
    mcsx.compare(runs[:1], by="protocol.label_noise").save("by")
    Comparison(runs[:1]).save("empty")
    for name in "tests.csv", "tests_by_data_set.csv", "notes.csv", "diversity_against_gain.csv":
        full, empty = pd.read_csv(Path("full", name)), pd.read_csv(Path("empty", name))
        assert list(empty) == list(full)
        assert list(pd.read_csv(Path("by", name))) == ["protocol.label_noise", *full]
        assert len(empty) == 0 < len(full)


def test_names_stay_text_in_every_export():
    comparison = Comparison([result(m, "=a_b|50% <b>", [v, v]) for m, v in (("\\input{x}", 0.25), ("*two*", 0.5))])
    comparison.save("out")
    assert r"\textbackslash{}input\{x\} & \textbf{0.2500 $\pm$ 0.0000} \\" in comparison.to_latex()
    assert r"=a\_b\textbar{}50\% \textless{}b\textgreater{}" in comparison.to_latex()
    assert r"| method | =a\_b\|50% \<b\> |" in comparison.to_markdown()
    assert r"| \*two\* | 0.5" in comparison.to_markdown()
    assert set(pd.read_csv("out/comparison.csv").data) == {"'=a_b|50% <b>"}
    assert "50% <b>" not in Path("out/report.html").read_text()


def test_compare_reads_back_from_mlflow_what_the_sweep_found(cli):
    cli("-m", *SMALL[1:], "dataset=iris,wine", "combiner=vote,sum,product", "out=sweep")
    assert "Friedman" in cli("compare", "--out", "again").out
    assert sorted(Path("again/comparison.csv").read_text().splitlines()) == sorted(
        Path("sweep/comparison.csv").read_text().splitlines()
    )
    assert "Wilcoxon" in cli("compare", "--filter", "params.combiner != 'sum'").out
    assert "params.combiner" in cli("compare", "--filter", "combiner = sum", status=2).err
    cli("compare", "--filter", "params.combiner = 'sum' and tags.data = 'iris'")
    assert "'other'" in cli("compare", "--experiment", "other", status=2).err


def test_the_terminal_gives_the_answer_before_the_table(cli):
    run = cli(*SMALL, UNTRACKED).out
    assert "%" in run.splitlines()[0]
    assert run.index("%") < run.index("test/error")
    sweep = cli("-m", *SMALL, UNTRACKED, "ensemble=adaboost,bagging").out
    assert "significantly better" in sweep.splitlines()[0]
    assert sweep.index("t-test") < sweep.index("±")


def test_a_later_run_with_other_metrics_keeps_the_earlier_metrics():
    options = {"ensemble": {"size": 5}, "dataset": "iris", "protocol": {"repeats": 1}}
    runs = [mcsx.run(**options), mcsx.run(metrics={"name": "attacks", "attacks": ["dropout"]}, **options)]
    ((run,),) = mcsx.compare(runs).cells["iris"].values()
    assert {"test/diversity", "stress/dropout"} <= set(run.curves)
    assert "stress/dropout" not in runs[0].curves


def test_each_warning_is_shown_with_its_method_and_data_set(cli):
    sweep = ("ensemble=adaboost,bagging", "dataset=iris,wine", "learner=tree", "learner.max_depth=3", "out=sweep")
    printed = cli("-m", *SMALL[1:], *sweep).out
    again = cli("compare", "--out", "again").out
    for text in printed, again, Path("again/report.html").read_text():
        lines = [line for line in text.splitlines() if "trials stopped early" in line]
        assert all("adaboost" in line and "bagging" not in line for line in lines)
        assert any("wine" in line for line in lines)
    saved = {(row.method, row.data, row.note) for row in pd.read_csv("again/notes.csv").itertuples()}
    runs = [mcsx.Result.load(folder) for folder in Path("sweep").glob("?-*")]
    assert saved == {(run.method, run.data["name"], note) for run in runs for note in run.notes}


def test_curves_are_pooled_over_the_seeds_like_the_table():
    options = {"ensemble": {"name": "bagging", "size": 4}, "dataset": "wine", "metrics": "error"}
    for protocol in "holdout", {"repeats": 1}:
        comparison = mcsx.compare(mcsx.sweep(seed=[0, 1, 2], protocol=protocol, **options))
        comparison.save("out")
        last = pd.read_csv("out/comparison_curves.csv").iloc[-1]
        trials = comparison.trials("wine", comparison.methods[0])
        assert (last["mean"], last["std"]) == pytest.approx((trials.mean(), trials.std(ddof=1)))


def members_with_error(error, seed=0):
    truth = np.random.default_rng(seed).integers(2, size=(200, 1))
    is_wrong = np.random.default_rng([seed, int(100 * error)]).random((200, 3)) < error
    return mcsx.Predictions.from_labels(truth ^ is_wrong, truth[:, 0])


def test_predictions_for_the_same_rows_are_compared_as_methods():
    runs = mcsx.sweep(ensemble=[members_with_error(0.4), members_with_error(0.1)], metrics="error")
    for given in runs, runs[::-1]:
        ((better, worse, _, data),) = mcsx.compare(given).differences
        assert (better, worse, data) == ("predictions 2/vote", "predictions 1/vote", "predictions")
    assert "same true labels" in mcsx.compare(runs).notes[0]
    (level,) = mcsx.compare(runs, by="combiner", names={"predictions 2": "ours"}).levels.values()
    assert level.differences[0].better == "ours"


def test_predictions_for_other_rows_stay_separate_data_sets():
    runs = mcsx.sweep(ensemble=[members_with_error(0.1, seed) for seed in (0, 1)], metrics="error")
    assert len(mcsx.compare(runs).cells) == 2


@pytest.mark.parametrize("paths", [("good.csv", "bad.csv"), ("good/oof.csv", "bad/oof.csv")])
def test_files_of_predictions_for_the_same_rows_name_their_methods(paths):
    for path, p in zip(map(Path, paths), map(members_with_error, (0.1, 0.4)), strict=True):
        path.parent.mkdir(exist_ok=True)
        pd.DataFrame(p.labels, columns=list("abc")).assign(y=p.y).to_csv(path, index=False)
    runs = mcsx.sweep(ensemble={"name": "predictions", "path": list(paths)}, metrics="error")
    assert mcsx.compare(runs).differences[0][:2] == ("good/vote", "bad/vote")


def test_the_command_compares_folders_and_explains_one_without_results(cli):
    for rule in "vote", "sum":
        cli(*SMALL, UNTRACKED, f"combiner={rule}", f"out={rule}")
    assert "t-test" in cli("compare", "vote", "--out", "out", "sum").out
    assert "no finished run" in cli("compare", "out", status=2).err
    assert "does not exist" in cli("compare", "absent", status=2).err
    assert "is a file" in cli("compare", "vote", "out/comparison.csv", status=2).err
    assert "--decimal" in cli("compare", "vote", "--decimal", "comma", status=2).err
