"""Tests of label noise and training share, of comparisons by an option's values, and of saved trials."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from support import ROOT, UNTRACKED, soft

import mcsx
from mcsx import McsxError
from mcsx.jobs.compare.naming import MethodName

TINY = {"ensemble.size": 4, "metrics": "error"}
TRUTH = load_wine().target


def first_trial(out, ensemble="bagging", **protocol):
    mcsx.run(
        ensemble=ensemble, dataset="wine", protocol={"repeats": 1, **protocol}, out=out, report={"trials": True}, **TINY
    )
    return mcsx.load_trials(out)[0]


def test_label_noise_changes_that_share_of_training_labels_identically_for_every_method():
    one, other, less = (
        first_trial("a", label_noise=0.2),
        first_trial("b", "adaboost", label_noise=0.2),
        first_trial("c", label_noise=0.1),
    )
    changed, fewer = (trial.train.truth != TRUTH[trial.train.ids] for trial in (one, less))
    assert changed.sum() == round(0.2 * 89)
    assert changed[fewer].all()
    assert np.array_equal(one.train.truth, other.train.truth)
    assert np.array_equal(one.test.truth, TRUTH[one.test.ids])
    assert one.curves["train/error"].y[-1] == np.mean(mcsx.combine(one.train) != one.train.y)


def test_the_cache_tells_noisy_labels_from_clean_ones():
    options = {"dataset": "wine", "cache": True, **TINY}
    clean, noisy = (mcsx.run(protocol={"repeats": 1, "label_noise": share}, **options) for share in (0, 1))
    assert clean.metrics["test/error"] < 0.3
    assert noisy.metrics["test/error"] > 0.6


def test_a_share_of_the_training_rows_keeps_the_classes_and_the_test_rows():
    small, large, whole = (first_trial(str(share), train_share=share) for share in (0.2, 0.5, 1))
    assert set(small.train.ids) < set(large.train.ids) < set(whole.train.ids)
    assert np.bincount(small.train.truth).tolist() == np.round(0.2 * np.bincount(whole.train.truth)).tolist()
    assert np.array_equal(small.test.ids, whole.test.ids)


def test_saved_trials_give_the_run_s_numbers_and_every_detail_of_the_predictions():
    p = soft(names=list("=abcd"), ids=[f"r{row}" if row % 2 else row for row in range(200)], slices=np.arange(200) % 2)
    result = mcsx.run(ensemble=p, protocol="resubstitution", out="out", report={"trials": True})
    (trial,) = mcsx.load_trials("out")
    assert all(
        np.array_equal(getattr(trial.test, name), getattr(p, name))
        for name in ("codes", "probabilities", "ids", "slices")
    )
    assert trial.test.names == p.names
    np.testing.assert_array_equal(trial.curves["test/diversity"].y, result.curves["test/diversity"].mean)
    Path("out/trials/0-test.npz").write_text("cut short")
    with pytest.raises(McsxError, match="damaged"):
        repr(trial.test)
    mcsx.run(ensemble=p, protocol="resubstitution", out="out")
    with pytest.raises(McsxError, match="report.trials=true"):
        mcsx.load_trials("out")


def test_trials_saved_in_format_1_still_load():
    folder = ROOT / "tests/formats/1/trials"
    (trial,) = mcsx.load_trials(folder)
    assert np.mean(mcsx.combine(trial.test) != trial.test.y) == mcsx.Result.load(folder).metrics["test/error"]
    assert trial.train.in_bag.shape == (105, 3)
    assert trial.curves["test/error"].x.tolist() == [1, 2, 3]


@pytest.fixture(scope="module")
def study():
    return mcsx.sweep(
        ensemble=["adaboost", "random_forest", "gradient_boosting"],
        learner={"name": "tree", "max_depth": [1, 2]},
        combiner="usual",
        dataset=["iris", "wine"],
        protocol={"repeats": 1, "label_noise": [0, 0.3]},
        **TINY,
    )


def test_one_depth_option_reaches_every_generator_of_trees(study):
    assert {run.method for run in study if "=2" in run.method} == {
        "adaboost(size=4)/tree(max_depth=2)/usual",
        "random_forest(size=4, max_depth=2)/usual",
        "gradient_boosting(size=4, max_depth=2)/usual",
    }
    assert not any("ignored" in note for run in study for note in run.notes)


def test_methods_are_tested_within_each_level(study):
    comparison = mcsx.compare(study, by="learner.max_depth", names={"adaboost": "SAMME", "iris": "Iris"})
    assert comparison.by == ["learner.max_depth", "protocol.label_noise"]
    assert len(comparison.levels) == 4
    alone = mcsx.compare([run for run in study if "=2" in run.method and run.config["protocol"]["label_noise"]])
    level = comparison.levels["2", "0.3"]
    assert level.methods == ["SAMME", "gradient_boosting(size=4)/usual", "random_forest(size=4)/usual"]
    assert list(level.cells) == ["Iris", "wine"]
    assert level.tests.p == alone.tests.p
    comparison.save("out", ["svg"])
    assert len(pd.read_csv("out/comparison.csv").groupby(comparison.by)) == 4
    assert r"2 & 0.3 & SAMME & " in comparison.to_latex()
    assert "max depth" in Path("out/figures/test_error_by_max_depth.svg").read_text()


def test_a_figure_by_factor_has_the_same_std_as_the_table(study):
    comparison = mcsx.compare([run for run in study if "=2" in run.method and run.data["name"] == "wine"])
    comparison.save("out")
    drawn = pd.read_csv("out/comparison_curves.csv").query("figure == 'test_error_by_label_noise'")
    assert sorted(drawn["std"]) == pytest.approx(sorted(comparison.to_frame()["std"]))
    assert len(drawn) == 6


def test_the_headline_does_not_average_over_a_second_factor(study):
    findings = mcsx.compare(study, by="learner.max_depth").findings()
    clean, noisy = [text for text in findings if "mean test/error goes" in text]
    forest = [run for run in study if run.method == "random_forest(size=4, max_depth=2)/usual"]
    errors = [run.metrics["test/error"] for run in forest if run.config["protocol"]["label_noise"]]
    assert f"to {np.mean(errors):.3f} for random_forest" in noisy
    assert "label_noise=0.0" in clean
    assert "label_noise=0.3" in noisy


def test_the_levels_are_those_swept_whatever_depth_a_generator_takes():
    ensembles = ["bagging", "gradient_boosting", {"name": "random_forest", "max_depth": 2}]
    depths = {"name": "tree", "max_depth": [1, None]}
    runs = mcsx.sweep(ensemble=ensembles, learner=depths, dataset="iris", protocol="holdout", **TINY)
    levels = mcsx.compare(runs, by="learner.max_depth").levels
    assert list(levels) == [("1",), ("None",)]
    assert levels["1",].methods == levels["None",].methods


def test_a_renamed_generator_keeps_only_what_tells_its_methods_apart(study):
    comparison = mcsx.compare(study, names={"adaboost": "SAMME"}).levels["0.0",]
    assert comparison.methods[:2] == ["SAMME (max_depth=1)", "SAMME (max_depth=2)"]


def test_an_option_that_varies_is_suggested_as_a_factor(study):
    assert "--by learner.max_depth " in mcsx.compare(study).notes[0]
    assert not any("--by" in note for note in mcsx.compare(study, by="learner.max_depth").notes)
    assert not any("--by" in note for note in mcsx.compare([run for run in study if "=2" in run.method]).notes)


def test_the_control_is_found_at_every_level_by_any_of_its_names(study):
    for control in "SAMME", "adaboost", "adaboost(size=4)/tree/usual":
        comparison = mcsx.compare(study, by="learner.max_depth", names={"adaboost": "SAMME"}, control=control)
        assert {level.control for level in comparison.levels.values()} == {"SAMME"}
    with pytest.raises(McsxError, match="Several"):
        mcsx.compare(study, control="adaboost")
    partial = [run for run in study if not run.method.startswith("adaboost(size=4)/tree(max_depth=2)")]
    with pytest.raises(McsxError, match="max_depth=2"):
        mcsx.compare(partial, by="learner.max_depth", control="adaboost")


def test_noise_levels_are_never_treated_as_data_sets(study):
    assert list(mcsx.compare(study).levels) == [("0.0",), ("0.3",)]


def test_unknown_keys_and_names_get_a_message(study):
    with pytest.raises(McsxError, match="Did you mean 'protocol.label_noise'"):
        mcsx.compare(study, by="protocol.noise")
    with pytest.raises(McsxError, match="Did you mean 'adaboost'"):
        mcsx.compare(study, names={"adabost": "x"})
    with pytest.raises(McsxError, match="'wine'"):
        mcsx.compare(study, names={"iris": "wine"})


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("ensemble.size", "bagging(sample=0.5)/tree(max_depth=3)/sum"),
        ("ensemble.sample", "bagging(size=3)/tree(max_depth=3)/sum"),
        ("learner.max_depth", "bagging(size=3, sample=0.5)/tree/sum"),
        ("ensemble", "tree(max_depth=3)/sum"),
        ("combiner", "bagging(size=3, sample=0.5)/tree(max_depth=3)"),
    ],
)
def test_a_method_s_name_loses_the_factor(key, name):
    parts = {"ensemble": {"name": "bagging", "size": 3, "sample": 0.5}, "learner": {"name": "tree", "max_depth": 3}}
    run = mcsx.run(**parts, combiner="sum", dataset="iris", protocol="holdout", metrics="error")
    assert str(MethodName.of(run).without([key])) == name


def test_an_option_goes_to_the_methods_that_have_it(cli):
    small = ("dataset=iris", "protocol.repeats=1", "metrics=error", "ensemble.size=3", UNTRACKED, "out=out")
    cli("-m", "ensemble=adaboost,bagging,heterogeneous", "ensemble.learning_rate=0.5,2", "ensemble.sample=0.5", *small)
    results = mcsx.sweep(
        ensemble={
            "name": ["adaboost", "bagging", "heterogeneous"],
            "size": 3,
            "learning_rate": [0.5, 2],
            "sample": 0.5,
        },
        dataset="iris",
        protocol="holdout",
    )
    methods = [mcsx.Result.load(folder).method for folder in sorted(Path("out").glob("?-*"))]
    assert methods == [run.method for run in results]
    assert len(methods) == 4
    assert methods[2:] == ["bagging(size=3, sample=0.5)/stump/vote", "heterogeneous/vote"]
    assert mcsx.Result.load(next(Path("out").glob("2-*"))).command.count("learning_rate") == 0
    assert "has no option" in cli("-m", "ensemble=adaboost,bagging", "ensemble.features=0.5", *small, status=2).err


def test_the_command_compares_by_a_factor_and_saves_its_figures(cli):
    cli(
        "experiment=dietterich2000",
        "dataset=iris,wine",
        "ensemble.size=3",
        "protocol.label_noise=0,0.2",
        "report.figures=[]",
    )
    output = cli("compare", "--name", "bagging=B & B", "--figures", "pdf", "--out", "out").out
    assert "label_noise=0.2" in output
    assert r"B \& B" in Path("out/comparison.tex").read_text()
    assert Path("out/figures/test_kappa_by_label_noise.pdf").exists()
    assert "OLD=NEW" in cli("compare", "--name", "bagging", status=2).err


def test_comparing_by_a_factor_keeps_the_names_of_unregistered_and_renamed_methods():
    @dataclass
    class Mine(mcsx.Combiner):
        name = "mine"
        member: int = 0

        def predict(self, p):
            return p.codes[:, self.member % p.n_members]

    small = {"dataset": "iris", "protocol": "holdout", "metrics": "error", "ensemble": {"size": 2}}
    runs = [mcsx.run(**small, combiner=Mine(member)) for member in (0, 1)]
    by_member = mcsx.compare(runs, by="combiner.member")
    assert [level.methods for level in by_member.levels.values()] == [["adaboost(size=2)/stump/mine"]] * 2
    renamed = mcsx.compare([replace(run, method="Ours") for run in runs], by="combiner.member")
    assert [level.methods for level in renamed.levels.values()] == [["Ours"]] * 2
