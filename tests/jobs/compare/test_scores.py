"""Comparing a plain table of scores, checked against Demšar's (2006) worked example."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcsx
from mcsx import McsxError

# Table 6 of Demšar (2006), JMLR 7. On "voting" the paper prints 0.975 twice but ranks C4.5+cf higher, so it is 0.9751.
TABLE = """\
data set,C4.5,C4.5+m,C4.5+cf,C4.5+m+cf
adult (sample),0.763,0.768,0.771,0.798
breast cancer,0.599,0.591,0.590,0.569
breast cancer wisconsin,0.954,0.971,0.968,0.967
cmc,0.628,0.661,0.654,0.657
ionosphere,0.882,0.888,0.886,0.898
iris,0.936,0.931,0.916,0.931
liver disorders,0.661,0.668,0.609,0.685
lung cancer,0.583,0.583,0.563,0.625
lymphography,0.775,0.838,0.866,0.875
mushroom,1.000,1.000,1.000,1.000
primary tumor,0.940,0.962,0.965,0.962
rheum,0.619,0.666,0.614,0.669
voting,0.972,0.981,0.9751,0.975
wine,0.957,0.978,0.946,0.970
"""
RANKS = {"C4.5": 3.143, "C4.5+m": 2.000, "C4.5+cf": 2.893, "C4.5+m+cf": 1.964}


@pytest.fixture
def frame():
    return pd.read_csv(io.StringIO(TABLE), index_col=0)


def compare_text(text, **options):
    Path("scores.csv").write_text(text)
    return mcsx.compare("scores.csv", direction="higher", **options)


def test_friedman_iman_davenport_and_nemenyi_match_the_paper(frame):
    comparison = mcsx.compare(frame, direction="higher")
    with_ties, friedman, iman_davenport = comparison.tests.overall
    assert comparison.tests.ranks == pytest.approx(RANKS, abs=5e-4)
    assert (friedman["statistic"], iman_davenport["statistic"]) == pytest.approx((9.28, 3.69), abs=5e-3)
    assert (iman_davenport["df"], iman_davenport["df_error"]) == (3, 39)
    assert (with_ties["statistic"], with_ties["p"]) == pytest.approx(
        tuple(stats.friedmanchisquare(*frame.to_numpy().T))
    )
    assert comparison.tests.critical_difference == pytest.approx(1.25, abs=5e-3)
    assert not comparison.differences
    assert "not all equally good" in comparison.findings()[0]
    assert "F = 3.69" in comparison.findings()[2]
    lenient = mcsx.compare(frame, direction="higher", alpha=0.1)
    assert {(d.better, d.worse) for d in lenient.differences} == {("C4.5+m+cf", "C4.5"), ("C4.5+m", "C4.5")}


def test_iman_davenport_is_the_analysis_of_variance_of_the_ranks():
    scores = np.random.default_rng(0).random((9, 4))
    # One-way ANOVA of the ranks has the same sums of squares, but 4 × 8 degrees of freedom instead of 3 × 8.
    expected = stats.f_oneway(*stats.rankdata(scores, axis=1).T).statistic * 3 / 4
    iman_davenport = mcsx.compare(pd.DataFrame(scores), direction="higher").tests.overall[2]
    assert (iman_davenport["statistic"], iman_davenport["p"]) == pytest.approx((expected, stats.f.sf(expected, 3, 24)))


def test_holm_s_tests_against_a_control_match_the_paper(frame):
    comparison = mcsx.compare(frame, direction="higher", control="C4.5")
    p_values = {pair["first"]: pair["p"] for pair in comparison.tests.pairs}
    # The paper computes these from ranks that it has rounded.
    assert p_values == pytest.approx({"C4.5+m+cf": 0.016, "C4.5+m": 0.019, "C4.5+cf": 0.607}, abs=2e-3)
    assert [d.better for d in comparison.differences] == ["C4.5+m+cf", "C4.5+m"]
    assert "Holm's test against C4.5" in comparison.findings()[2]
    assert {d.better for d in mcsx.compare(frame, direction="lower", control="C4.5").differences} == {"C4.5"}


def test_the_command_tests_a_table(cli):
    Path("scores.csv").write_text(TABLE)
    printed = cli("compare", "scores.csv", "--direction", "higher", "--control", "C4.5", "--out", "out").out
    assert printed.startswith("C4.5+m+cf is significantly better than C4.5 ")
    assert pd.read_csv("out/overall_tests.csv").statistic.round(2).tolist() == [10.23, 9.28, 3.69]
    assert "Did you mean 'C4.5'" in cli("compare", "scores.csv", "--direction=higher", "--control", "c45", status=2).err


def test_the_table_is_never_overwritten(cli):
    Path("comparison.csv").write_text(TABLE)
    assert "overwrite" in cli("compare", "comparison.csv", "--direction=higher", "--out", ".", status=2).err


@pytest.mark.parametrize(
    "write",
    [
        lambda frame: frame.to_csv(sep=";", decimal=","),
        lambda frame: frame.rename_axis(None).to_csv(),
        lambda frame: frame.reset_index().to_csv(),
        lambda frame: frame.to_csv(index=False),
        lambda frame: frame.assign(Dataset=frame.index).to_csv(index=False),
        lambda frame: frame.set_axis(range(40, 54)).rename_axis("task_id").to_csv(),
        lambda frame: frame.map("{:.2%}".format).to_csv(),
        lambda frame: frame.T.rename_axis("Method").to_csv(),
        lambda frame: frame.T.assign(Mean=frame.mean()).rename_axis("model").to_csv(),
        lambda frame: frame.to_csv() + "Average rank,3.1,2,2.9,1.9\nwins,1/2,3/4,5/6,7/8\n",
    ],
)
def test_other_layouts_give_the_same_ranks(frame, write):
    assert compare_text(write(frame)).tests.ranks == pytest.approx(RANKS, abs=5e-4)


def test_other_frames_give_the_same_ranks(frame):
    for given in frame.reset_index(), frame.rename_axis(None), frame.to_dict("list"), frame.astype("Float64"):
        assert mcsx.compare(given, direction="higher").tests.ranks == pytest.approx(RANKS, abs=5e-4)
    assert "wine" in mcsx.compare(frame, direction="higher").cells


def test_a_data_set_with_a_missing_score_is_left_out_of_the_tests():
    comparison = compare_text(TABLE.replace("0.628", "-"), missing=["-"])
    assert len(comparison.complete) == 13
    assert any("C4.5 on cmc" in note for note in comparison.notes)


def test_doubtful_columns_get_a_note(frame):
    for name, values in ("openml", range(14)), ("Average", 0.5), ("empty", np.nan):
        doubtful = frame.reset_index(drop=True)
        doubtful.insert(0, name, values)
        notes = mcsx.compare(doubtful, direction="higher").notes
        assert any(name in note for note in notes)
        assert len(mcsx.compare(doubtful, drop=name, direction="higher").methods) == 4


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        (TABLE.replace("0.628", "0.628 ± 0.01"), "Line 5 .*C4.5"),
        (TABLE.replace("cmc", "iris"), "several rows for 'iris'"),
        (TABLE.replace("cmc", ""), "Line 5"),
        (TABLE.replace(",C4.5+m,", ",,"), "no name"),
        ("data,a\nx,0.5\ny,0.25\n", "two columns"),
        ("data,a,b\nmean,0.5,0.25\n", "no scores"),
    ],
)
def test_a_bad_table_gets_an_error_that_names_the_cause(text, fact):
    with pytest.raises(McsxError, match=fact):
        compare_text(text)


def test_arguments_that_do_not_apply_are_refused(frame):
    with pytest.raises(McsxError, match="--by"):
        mcsx.compare(frame, by="seed")
    with pytest.raises(McsxError, match="Did you mean 'control'"):
        mcsx.compare(frame, contrl="C4.5")
    with pytest.raises(McsxError, match="table of scores"):
        mcsx.compare([], decimal="comma")


def test_an_assumed_direction_is_stated_in_the_verdict(cli, frame):
    (1 - frame).to_csv("errors.csv")
    printed = cli("compare", "errors.csv", "--control", "C4.5")
    assert "--direction lower" in printed.out + printed.err
    assert "assumes that higher" in mcsx.compare(1 - frame).findings()[0]
    assert "assumes" not in mcsx.compare(frame, direction="higher").findings()[0]
    assert mcsx.compare(1 - frame, direction="lower").tests.ranks == pytest.approx(RANKS, abs=5e-4)


def test_a_note_says_how_the_rows_are_read_if_the_header_does_not(frame):
    for comparison in (
        mcsx.compare(frame.T, direction="higher"),
        compare_text(frame.T.to_csv()),
        compare_text(frame.T.rename_axis("Approach").to_csv()),
    ):
        assert any("C4.5+m" in note and "'method'" in note for note in comparison.notes)
    assert not mcsx.compare(frame, direction="higher").notes


def test_counts_beside_the_scores_get_a_note(frame):
    notes = compare_text(frame.assign(rows=range(100, 114), classes=2).to_csv()).notes
    assert [note.split("'")[1] for note in notes] == ["rows", "classes"]
    assert not compare_text((100 * frame).round().to_csv()).notes


def test_a_unanimous_ranking_is_explained():
    evidence = compare_text("data,a,b,c\n" + "".join(f"{name},1,2,3\n" for name in "uvwxyz")).findings()[2]
    assert "infinite" in evidence
    assert "= inf" not in evidence


def test_more_folds_are_not_suggested_for_a_table():
    advice = compare_text("data,a,b\nx,1,2\ny,2,1\n").findings()[-1]
    assert "data sets" in advice
    assert "folds" not in advice
