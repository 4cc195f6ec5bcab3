"""Tests of `mcsx -m` that run the jobs in this process."""

from pathlib import Path

import pytest
from support import SMALL, UNTRACKED, labelled, statuses

SWEEP = ("-m", *SMALL, "ensemble=adaboost,bagging")


def job_folders():
    return sorted(path.parent.name for path in Path("out").glob("*/summary.json"))


def test_finished_jobs_are_skipped_unless_something_changed(cli):
    cli(*SWEEP, "out=out")
    assert cli(*SWEEP, "out=out").err.count("finished earlier") == 2
    assert statuses() == {"FINISHED": 2}
    assert "finished earlier" not in cli(*SWEEP, "seed=1", "out=out").err


def test_a_job_is_not_skipped_once_the_slices_in_its_file_change(cli):
    p, arguments = labelled(60), ("ensemble=predictions", "ensemble.path=p.csv", "ensemble.slices=kind", "out=out")
    for period, skipped in ((2, False), (2, True), (3, False)):
        p.to_frame().assign(y=p.y, kind=[row % period for row in range(60)]).to_csv("p.csv", index=False)
        output = cli("-m", *arguments, "protocol.repeats=1", "metrics=error", UNTRACKED).err
        assert ("finished earlier" in output) == skipped


def test_an_option_goes_only_to_the_components_that_accept_it(cli):
    cli("-m", *SMALL, UNTRACKED, "learner=knn,stump", "learner.n_neighbors=1,3", "out=out")
    assert job_folders() == [
        "0-adaboost-vote-knn-n_neighbors=1",
        "1-adaboost-vote-knn-n_neighbors=3",
        "2-adaboost-vote-stump",
    ]


def test_jobs_keep_their_numbers_across_batches(cli):
    cli("-m", *SMALL, UNTRACKED, "seed=0,1,2", "hydra.sweeper.max_batch_size=2", "out=out")
    assert job_folders() == [f"{number}-adaboost-vote-seed={number}" for number in range(3)]


def test_an_interval_is_refused_by_the_grid_sweeper(cli):
    assert "interval" in cli("-m", *SMALL, UNTRACKED, "protocol.label_noise=interval(0,0.2)", status=2).err


@pytest.mark.parametrize("in_study_file", [False, True])
def test_a_sweeper_that_the_user_chose_is_kept(cli, in_study_file):
    Path("conf/hydra/sweeper").mkdir(parents=True)
    Path("conf/hydra/sweeper/other.yaml").write_text("defaults: [basic]\n")
    Path("conf/experiment").mkdir()
    Path("conf/experiment/mine.yaml").write_text("# @package _global_\ndefaults:\n  - override /hydra/sweeper: other\n")
    choice = "experiment=mine" if in_study_file else "hydra/sweeper=other"
    ended = cli(*SWEEP, UNTRACKED, "--config-dir", "conf", choice, "out=out")
    assert "Starting 2 jobs" not in ended.err
    assert len(job_folders()) == 2
    assert not Path("out/multirun.yaml").exists()
