"""Tests that saving into a used folder, an interrupt or a failure to draw loses nothing and mixes nothing."""

import csv
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from panels import panel
from support import ROOT, SMALL, UNTRACKED, labelled

import mcsx
from mcsx import McsxError
from mcsx.results.files import csv_text, read_records
from mcsx.results.folders import write_result

QUICK_AUDIT = {"selectors": "top_k", "combiners": "vote", "folds": 2}
QUICK_RUN = {"dataset": "iris", "ensemble": {"size": 3}, "protocol": {"repeats": 1}, "metrics": "error"}
NAMES = ("summary.json", "recommendation.json", "report.html", "members.csv", "tables/a.csv")


def contents(folder="out"):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in Path(folder).rglob("*") if path.is_file()}


def visible(folder="out"):
    return {name: text for name, text in contents(folder).items() if not Path(name).name.startswith(".")}


def stop_at_rename(patch, number, error):
    calls, rename = iter(range(100)), Path.replace

    def replace(draft, path):
        if next(calls) == number:
            raise error
        return rename(draft, path)

    patch.setattr(Path, "replace", replace)


@pytest.mark.parametrize("number", range(len(NAMES) + 1))
def test_an_interrupt_among_the_renames_lets_the_save_finish(monkeypatch, number):
    write_result(Path("out"), "audit", dict.fromkeys([*NAMES, "frontier.csv"], "old"))
    stop_at_rename(monkeypatch, number, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        write_result(Path("out"), "audit", dict.fromkeys(NAMES, "new"))
    assert visible() == dict.fromkeys(NAMES, "new")
    assert not list(Path("out").rglob("*.draft"))


@pytest.mark.parametrize("number", range(len(NAMES) + 1))
def test_a_process_that_dies_among_the_renames_leaves_no_mix_that_can_be_opened(monkeypatch, number):
    write_result(Path("out"), "audit", dict.fromkeys(NAMES, "old"))
    stop_at_rename(monkeypatch, number, SystemExit)
    with pytest.raises(SystemExit):
        write_result(Path("out"), "audit", dict.fromkeys(NAMES, "new"))
    left = visible()
    assert "summary.json" not in left
    assert set(left.values()) == {"new"} or not {"recommendation.json", "report.html"} & set(left)


def test_an_earlier_audits_files_and_drafts_go_and_the_users_files_stay():
    p = labelled(members=3)
    mcsx.audit(p.with_rows(slices=[0, 1] * 100), costs=[1, 2, 3], folds=2, out="out")
    assert {"frontier.csv", "slices.csv"} <= set(contents())
    mine = dict.fromkeys(["slices.csv", "notes.txt", ".mine.draft"], "mine")
    for name in (*mine, f".{'0' * 32}.draft"):
        Path("out", name).write_text("mine")
    result = mcsx.audit(p, **QUICK_AUDIT, out="out").result
    assert set(contents()) == {*result.files, *mine, ".mcsx-audit-files"}
    assert mine.items() <= contents().items()


def test_a_run_removes_its_earlier_trials_but_nothing_of_another_kind_of_result():
    mcsx.run(**QUICK_RUN, report={"trials": True}, out="out")
    result = mcsx.run(**QUICK_RUN, out="out")
    assert not Path("out/trials").exists()
    mcsx.compare("out").save("out")
    assert set(result.files) <= set(contents())


def test_neither_an_input_nor_a_file_outside_the_folder_is_removed():
    write_result(Path("out"), "run", {"a.csv": "old", "../b.csv": "old"})
    write_result(Path("out"), "run", {"c.csv": "new"}, inputs=[Path("out/a.csv")])
    assert Path("out/a.csv").exists()
    assert Path("b.csv").exists()


def test_no_command_writes_over_a_file_that_an_option_names(cli):
    p = labelled(members=3)
    p.to_frame().assign(y=p.y).to_csv("curves.csv", index=False)
    run = ("dataset=file", "dataset.path=curves.csv", *SMALL[1:], UNTRACKED, "out=.")
    assert "overwrite its input" in cli(*run, status=2).err
    Path("members.csv").write_text("member,cost\nm1,1\nm2,2\nm3,3\n")
    with pytest.raises(McsxError, match="overwrite its input"):
        mcsx.audit(p, costs="members.csv", folds=2, out=".")
    Path("disputed.csv").write_text("id\n1\n")
    with pytest.raises(McsxError, match="overwrite its input"):
        mcsx.consensus(p, chosen="disputed.csv", out=".")


def test_labels_that_are_saved_while_a_consensus_is_computed_are_kept(install):
    p, filled = panel(rows=100), "id,kind,label\nr1,random,yes\n"
    mcsx.consensus(p, out="out")
    before = contents()
    install(mcsx_run_started=lambda run: Path("out/to_label.csv").write_text(filled))
    with pytest.raises(McsxError, match=r"to_label\.csv"):
        mcsx.consensus(p, seed=1, out="out")
    assert contents() == before | {"to_label.csv": filled}


def test_a_smaller_sweep_sets_the_other_jobs_aside_and_deletes_nothing():
    mcsx.sweep(**QUICK_RUN, seed=[0, 1, 2], out="out")
    mcsx.run(**QUICK_RUN, seed=7, out="out/2-mine")
    (dropped,) = Path("out").glob("2-*seed=2")
    (dropped / "notes.txt").write_text("mine")
    before = contents(dropped)
    with pytest.warns(mcsx.McsxWarning, match="1 job .*earlier_jobs"):
        mcsx.sweep(**QUICK_RUN, seed=[0, 1], out="out")
    (moved,) = Path("out/earlier_jobs").glob("*/*")
    assert contents(moved) == before
    assert not dropped.exists()
    trials = len(mcsx.Result.load(moved).trials["test/error"])
    assert mcsx.compare("out").to_frame().n.sum() == 3 * trials
    assert mcsx.compare(["out", "out/earlier_jobs"]).to_frame().n.sum() == 4 * trials


def test_awkward_text_stays_in_its_cell_and_is_read_back():
    texts = ["=1", "'=1", "'", "''", "'tis", "a\r=1", "a\r\nb", "1"]
    Path("table.csv").write_bytes(csv_text([["text"], *zip(texts)], typed=True).encode())
    assert [row["text"] for row in read_records(Path("table.csv"), typed=True)] == texts
    rows = list(csv.reader(io.StringIO(csv_text(zip(texts)), newline="")))
    assert len(rows) == len(texts)
    assert not any(cell.startswith("=") for (cell,) in rows)


def test_a_bug_in_a_page_is_reported_and_the_result_is_saved(cli, monkeypatch):
    monkeypatch.setattr("mcsx.jobs.run.job.run_page", lambda result: 1 / 0)
    ended = cli(*SMALL, UNTRACKED, "out=out", status=1)
    assert "ZeroDivisionError" in ended.err
    assert "'out'" in ended.err
    assert "test/error" in mcsx.Result.load("out").metrics


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce ulimit -v")
def test_a_first_run_with_limited_address_space_saves_its_result_and_a_readable_report():
    # A copy of the package has no cached chart script, and the user's cache folder is this test's own.
    for name in ("mcsx", "conf", "hydra_plugins"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("vega-*"))
    command = [sys.executable, "-m", "mcsx", *SMALL, UNTRACKED, "report.figures=[png]", "out=out"]
    limited = ["sh", "-c", 'ulimit -v 8000000 && exec "$@"', "sh", *command]
    environment = os.environ | {"PYTHONPATH": os.getcwd(), "OMP_NUM_THREADS": "1"}
    ended = subprocess.run(limited, env=environment, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    assert ended.stderr.count("ulimit -v") == 2
    result, page = mcsx.Result.load("out"), Path("out/report.html").read_text()
    assert set(result.files) == set(visible())
    assert "ulimit -v" in page
    assert "<table" in page
    assert "<script" not in page
