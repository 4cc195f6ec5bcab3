"""Tests of audits of open answers, and of the recommendations that they save."""

import asyncio
import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.optimize import minimize

import mcsx
from mcsx import McsxError, Predictions, Recommendation
from mcsx.toolkit import LogLinearPool

pytestmark = pytest.mark.filterwarnings("ignore::mcsx.McsxWarning")
ACCURACIES = (0.8, 0.7, 0.6, 0.5)


def planted(n_rows, seed=0, accuracies=ACCURACIES):
    """Return independent members' answers by name, and the true answers. Wrong answers sometimes coincide."""
    rng = np.random.default_rng(seed)
    y = rng.integers(100, 10**6, n_rows)
    wrong = y + rng.choice([-1, 1], (len(accuracies), n_rows)) * rng.integers(1, 9, (len(accuracies), n_rows))
    answers = np.where(rng.random(wrong.shape) < np.array(accuracies)[:, None], y, wrong).astype(str)
    return dict(zip("abcdefgh", answers.tolist(), strict=False)), y.astype(str)


@pytest.fixture(scope="module")
def audit():
    return mcsx.audit(Predictions.from_answers(*planted(400)))


@pytest.fixture(scope="module")
def cascade():
    p = Predictions.from_answers(*planted(400, accuracies=(0.9, 0.75, 0.75)))
    return mcsx.audit(p, costs={"a": 20, "b": 1, "c": 1}, folds=2)


def test_the_pool_maximises_the_likelihood_of_the_given_answers_and_of_nobody():
    answers, y = planted(150)

    def loss(parameters):
        total = parameters @ parameters / 2
        for *given, true in zip(answers["b"], answers["d"], y, strict=True):
            scores = {text: parameters[:2] @ (np.array(given) == text) for text in given}
            total += np.logaddexp.reduce([parameters[2], *scores.values()]) - scores.get(true, parameters[2])
        return total

    fit = LogLinearPool(Predictions.from_answers(answers, y)).fit([1, 3])
    expected = minimize(loss, np.ones(3), bounds=[(0, None), (0, None), (None, None)]).x
    assert [*fit.weights[:, 0], *fit.offsets] == pytest.approx(expected, abs=0.05)


def test_a_saved_rule_answers_new_questions_with_a_calibrated_confidence(audit, tmp_path):
    audit.save(tmp_path)
    rule = Recommendation.load(tmp_path)
    answers, y = planted(3000, seed=1)
    is_right = rule.predict(answers) == y
    assert audit.verdict == "shown"
    assert is_right.mean() > 0.87
    assert rule.confidence(Predictions.from_answers(answers)).mean() == pytest.approx(is_right.mean(), abs=0.04)
    assert json.loads(rule.to_json())["format"] == 3


def test_nobody_is_never_predicted_but_lowers_the_confidence():
    answers, y = planted(300, accuracies=(0.2, 0.2))
    rule = mcsx.audit(Predictions.from_answers(answers, y), folds=2).recommendation
    new = {"a": ["7", None], "b": ["8", None]}
    first, second = rule.predict(new)
    assert (first in ("7", "8"), second) == (True, None)
    assert rule.confidence(new)[0] < 0.35


def test_nothing_is_learned_from_the_order_of_the_answers():
    answers, y = planted(200)
    # Here the true answer always sorts first, so a rule that learned about codes would be right whenever anyone is.
    marked = {name: np.char.add(np.where(np.array(column) == y, "A", "B"), column) for name, column in answers.items()}
    fits = [
        LogLinearPool(Predictions.from_answers(*data)).fit(range(4))
        for data in ((answers, y), (marked, np.char.add("A", y)))
    ]
    assert fits[0].weights == pytest.approx(fits[1].weights, abs=1e-3)


@pytest.mark.parametrize("n_values", [4, 1000])
def test_no_gain_is_claimed_for_one_real_member_and_noise(n_values):
    rng = np.random.default_rng(0)
    y, *noise = rng.integers(n_values, size=(6, 300))
    real = np.where(rng.random(300) < 0.6, y, noise.pop())
    audit = mcsx.audit(Predictions.from_answers(np.column_stack([*noise, real]), y), folds=3)
    assert (audit.verdict, audit.selected) == ("none", ["m5"])


def test_the_report_says_nothing_about_classes_or_bits(audit):
    text = " ".join(audit.findings()) + audit.files()["members.csv"]
    assert "class" not in text
    assert "bits" not in text
    answers, y = planted(400)
    assert f"On {np.mean((np.array([*answers.values()]) != y).all(axis=0)):.1%} of the rows, no member" in text


@pytest.mark.parametrize(
    "options", [{"combiners": "stacking"}, {"selectors": "jmi"}, {"objective": "macro_f1"}, {"min_recall": 0.9}]
)
def test_what_needs_classes_is_refused_with_the_reason(options):
    with pytest.raises(McsxError, match="open answers"):
        mcsx.audit(Predictions.from_answers(*planted(60)), **options)


def test_a_combiner_that_knows_nothing_of_open_answers_is_refused_even_with_its_own_check():
    @dataclass
    class First(mcsx.Combiner):
        name = "first"

        def check(self, plan):
            pass

    with pytest.raises(McsxError, match="'first' needs classes"):
        mcsx.combine(Predictions.from_answers(*planted(60)), First())


def test_a_cascade_calls_the_costly_member_only_where_the_cheap_ones_disagree(cascade):
    answers, y = planted(500, seed=1, accuracies=(0.9, 0.75, 0.75))
    called = {}

    def member(name):
        def answer(rows):
            called[name] = rows
            return [rf"\boxed{{{answers[name][row]}}}" for row in rows]

        return answer

    rule, members = cascade.recommendation, {name: member(name) for name in answers}
    asked = rule.ask(members, list(range(500)))
    assert called["a"] == np.flatnonzero(np.array(answers["b"]) != answers["c"]).tolist()
    assert rule.predict(asked).tolist() == rule.predict(answers).tolist()
    assert np.mean(rule.predict(asked) == y) > 0.9
    assert asyncio.run(rule.ask_async(members, list(range(500)))).labels.tolist() == asked.labels.tolist()


def test_an_unreadable_answer_degrades_only_its_row(audit):
    members = dict.fromkeys("bcd", lambda X: ["5", ("NA", 0.5)]) | {"a": lambda X: [{"error": 429}, "NA"]}
    asked = audit.recommendation.ask(members, ["first", "second"])
    assert audit.recommendation.predict(asked).tolist() == ["5", "NA"]
    assert audit.recommendation.degraded(asked).tolist() == [True, False]
    frame = audit.recommendation.to_classifier(members).predict_frame(["first", "second"])
    assert (frame.prediction.tolist(), list(frame)[-1]) == (["5", "NA"], "confidence")


def test_a_guarantee_holds_on_new_questions():
    rule = mcsx.audit(Predictions.from_answers(*planted(900)), max_error=0.05, folds=2).recommendation
    answers, y = planted(3000, seed=1)
    is_accepted = rule.accepts(answers)
    assert is_accepted.mean() > 0.6
    assert np.mean((rule.predict(answers) != y)[is_accepted]) <= 0.05


def test_a_saved_rule_asks_for_the_users_function_again(audit, tmp_path):
    replace(audit.recommendation, normalise=str.lower).save(tmp_path / "rule.json")
    new = {"a": ["x"], "b": ["Yes"], "c": ["YES"], "d": ["yes"]}
    with pytest.raises(McsxError, match="Give it again"):
        Recommendation.load(tmp_path / "rule.json").predict(new)
    rule = Recommendation.load(tmp_path / "rule.json", normalise=str.lower)
    assert rule.predict(new).tolist() == ["yes"]
    with pytest.raises(McsxError, match="same option or function"):
        rule.predict(Predictions.from_answers(new))
    with pytest.raises(McsxError, match="is for open answers"):
        rule.predict(Predictions.from_labels(new, None, classes=["x", "yes"]))


def test_confidences_slices_and_groups_are_used():
    answers, y = planted(200, accuracies=(0.6, 0.6))
    confidences = {name: np.array(column) == y for name, column in answers.items()}
    rows = np.arange(200)
    p = Predictions.from_answers(answers, y, confidences=confidences, slices=rows % 2, groups=rows // 4)
    audit = mcsx.audit(p, folds=2)
    assert audit.held_out["recommended"] == pytest.approx(1 - audit.nobody_right)
    assert np.mean(mcsx.combine(p, "sliced_pool") == y) > 0.5


def test_diversity_keeps_only_the_measures_that_need_no_classes():
    answers, y = planted(50)
    p, as_classes = Predictions.from_answers(answers, y), Predictions.from_labels(answers, y)
    measures, expected = mcsx.diversity(p), mcsx.diversity(as_classes)
    assert set(expected) - set(measures) == {"kappa", "ita", "itd", "its"}
    assert measures == pytest.approx({name: expected[name] for name in measures})
    assert set(mcsx.pairwise(Predictions.from_answers(answers))) == {"label_disagreement"}
