"""Tests of `Predictions.from_answers` and of the normalising of open answers."""

import numpy as np
import pandas as pd
import pytest

import mcsx
from mcsx import McsxError, McsxWarning, Predictions
from mcsx.predictions.normalising import normalise_answer

SPELLINGS = {
    "18": ["18.0", "$18", r"\$18.00", r"\boxed{18}", r"$\boxed{ 18 }$.", " 18. ", "+18", "**18**", r"\(18\)"],
    "1000": ["1,000", "$1,000.00"],
    "-0.5": ["-.50", "\u22120.5", "-$0.50", "- 0.5"],
    "0": ["-0", "0.0"],
    "x+1": ["x + 1"],
    "(1,2)": ["(1, 2)"],
    r"\frac{1}{2}": [r"\boxed{\frac{1}{2}}"],
    "New York": ["New  York.", "New\u00a0York"],
}
UNCHANGED = [
    *("007", "1,00", "1, 234", "0,125", "1 2", "1/2", "50%", "1e3", "0.333...", "12345678901234567890123", "5!", "$"),
    *("0.10000000000000000001", "Paris, France", r"\boxed{1}+\boxed{2}", "$a$ or $b$", "None", "NA", "9**9**9", "."),
]


@pytest.mark.parametrize("plain", SPELLINGS)
def test_spellings_of_one_answer_are_merged(plain):
    assert {normalise_answer(text) for text in [plain, *SPELLINGS[plain]]} == {plain}


def test_whatever_could_mean_something_else_is_unchanged():
    assert list(map(normalise_answer, UNCHANGED)) == UNCHANGED


def test_only_empty_cells_are_missing_and_long_numbers_keep_their_digits():
    p = Predictions.from_answers([["None", "NA", "", None, np.nan, pd.NA, 2**64 + 1, 3.0]])
    assert p.labels.tolist() == [["None", "NA", None, None, None, None, str(2**64 + 1), "3"]]
    assert Predictions.from_answers({"a": [2**60 + 1, 0.5]}).labels[0, 0] == str(2**60 + 1)


def test_codes_do_not_depend_on_the_true_answers_and_distinct_answers_have_no_limit():
    answers = np.random.default_rng(0).integers(3, size=(3000, 4)) + 3 * np.arange(3000)[:, None]
    p, unlabelled = Predictions.from_answers(answers, answers[:, 0] + 1), Predictions.from_answers(answers)
    assert np.array_equal(p.codes, unlabelled.codes)
    assert p.n_classes == unlabelled.n_classes == 4
    assert np.array_equal(p.correct, answers == answers[:, :1] + 1)
    assert p.take_rows([5, 2]).y.tolist() == [str(answers[row, 0] + 1) for row in (5, 2)]


def test_merged_spellings_are_reported_and_the_user_can_replace_the_normaliser():
    answers = [["18.0", "18", "Yes"], ["yes", "YES", "skip"]]
    with pytest.warns(McsxWarning, match="in 1 row: '18.0' as '18'"):
        Predictions.from_answers(answers)
    assert Predictions.from_answers(answers, normalise="none").labels.tolist() == answers
    with pytest.warns(McsxWarning, match="'YES' as 'yes'"):
        p = Predictions.from_answers(answers, ["18", "Yes"], normalise=str.lower, abstain="Skip")
    assert p.labels[1].tolist() == ["yes", "yes", None]
    assert p.correct.tolist() == [[False, True, False], [True, True, False]]
    with pytest.raises(McsxError, match="failed on the answer 'Yes'"):
        Predictions.from_answers(answers, normalise=float)


@pytest.mark.parametrize("analysis", [mcsx.decompose, mcsx.estimate_information, mcsx.uncertainty, mcsx.stress])
def test_an_analysis_of_classes_refuses_open_answers(analysis):
    with pytest.raises(McsxError, match="classes that all rows share"):
        analysis(Predictions.from_answers([["1", "2"]] * 40, ["1"] * 40))
