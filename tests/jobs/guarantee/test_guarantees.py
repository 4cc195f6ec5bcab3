"""An audit or a consensus that is asked for a guarantee saves a rule that keeps it, and says what it achieves."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import ROOT, labelled

import mcsx
from mcsx.jobs.guarantee.calibration import split_rows


def draw(n_rows, seed=0, signal=6):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-1, signal, n_rows)
    y = (rng.random(n_rows) < expit(log_odds)).astype(int)
    return mcsx.Predictions.from_probabilities(expit(log_odds[:, None] + rng.normal(0, 3, (n_rows, 4))), y)


def audit(p, **options):
    return mcsx.audit(p, 4, folds=2, combiners=None if "costs" in options else "log_pool", **options)


def panel(n_rows, n_labelled):
    p = draw(n_rows)
    y = [label if row < n_labelled else None for row, label in enumerate(p.y)]
    return mcsx.Predictions.from_labels(p.labels, y, classes=[0, 1]), p.y


P, NEW = draw(1200), draw(20_000, seed=1)
_, HELD_BACK = split_rows(np.arange(P.n_rows), seed=0)


@pytest.mark.slow
def test_the_report_describes_the_saved_rule_and_the_limit_holds_on_new_rows():
    result = audit(P, max_error=0.05, out="audit")
    rule, held_back = mcsx.Recommendation.load("audit"), P.take_rows(HELD_BACK)
    is_accepted, stored = rule.accepts(held_back), json.loads(Path("audit/guarantee.json").read_text())
    error = np.mean((rule.predict(held_back) != held_back.y)[is_accepted])
    assert f"automates {is_accepted.mean():.1%} of the 800 calibration rows, with {error:.2%}" in result.findings()[1]
    assert stored["recommended"]["automated"] == is_accepted.mean() > stored["best_single"]["automated"]
    assert result.result.metrics["guarantee/recommended/error"] == error
    assert 0.02 < np.mean((rule.predict(NEW) != NEW.y)[rule.accepts(NEW)]) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("job", [audit, mcsx.consensus])
def test_the_calibration_rows_change_nothing_but_the_threshold(job):
    is_held_back = np.isin(np.arange(P.n_rows), HELD_BACK)
    other = draw(P.n_rows, seed=2, signal=4)
    mixed = mcsx.Predictions.from_probabilities(
        np.where(is_held_back[:, None, None], other.probabilities, P.probabilities),
        np.where(is_held_back, other.y, P.y),
    )
    first, second = (json.loads(job(p, max_error=0.05).recommendation.to_json()) for p in (P, mixed))
    assert {key for key in first if first[key] != second[key]} <= {"guarantee", "baseline", "checksum"}


def test_on_noise_every_row_is_deferred():
    result = audit(draw(600, signal=0.01), max_error=0.05)
    assert result.findings()[0].startswith("The saved rule defers every row")
    assert "more rows may not help" in result.findings()[0]
    assert "The objective is log_loss in place of accuracy" in result.findings()[1]
    assert not result.recommendation.accepts(NEW).any()


@pytest.mark.slow
@pytest.mark.parametrize("command", [["audit", "--folds", "2", "--combiners", "log_pool"], ["consensus"]])
def test_a_command_whose_rule_defers_every_row_saves_it_and_exits_with_3(command, cli):
    p = draw(300, signal=0.01)
    p.to_frame().assign(**{"class": p.y}).to_csv("noise.csv", index=False)
    ended = cli(*command, "noise.csv", "--max-error", "0.05", "--out", "out", "--no-tracking", status=3)
    assert "defers every row" in ended.err
    assert "defers every row" in cli("apply", "out", "noise.csv").err


def test_a_limit_out_of_range_is_named_by_its_flag(cli):
    assert "--max-error=2 is not valid" in cli("audit", "any.csv", "--max-error", "2", status=2).err


def test_a_combiner_whose_probabilities_depend_on_the_batch_is_refused(install):
    @dataclass
    class Logits(mcsx.Combiner):
        name = "logits"

        def support(self, p):
            return np.log(p.probabilities).mean(axis=1) + 2

    install(Logits)
    with pytest.raises(mcsx.McsxError, match="depend on its batch"):
        mcsx.audit(P, folds=2, combiners="logits", max_error=0.05)


@pytest.mark.parametrize("positive", [0, 1])
def test_the_recall_is_guaranteed_for_the_named_class(positive):
    result = audit(P, min_recall=0.95, objective={"name": "average_precision", "positive": str(positive)})
    rule, held_back = result.recommendation, P.take_rows(HELD_BACK)
    recall = np.mean(rule.predict(held_back)[held_back.y == positive] == positive)
    assert result.guarantee.as_dict()["recommended"]["recall"] == recall
    assert 0.95 < np.mean(rule.predict(NEW)[NEW.y == positive] == positive) < 0.99
    assert rule.accepts(NEW).all()
    assert "no practical use" not in repr(result)


def test_a_recall_that_needs_every_row_to_be_flagged_is_called_useless():
    assert "no practical use" in audit(labelled(300, 2, classes=2), min_recall=0.96).findings()[1]


@pytest.mark.slow
def test_a_cascade_seldom_defers_a_row_before_it_has_asked_every_member():
    result = audit(P, max_error=0.05, costs=[1, 1, 1, 1], budget=2.5)
    rule = result.recommendation
    stops_early, is_accepted = rule.consulted(NEW).sum(axis=1) < len(rule.members), rule.accepts(NEW)
    assert stops_early.mean() > 0.2
    assert is_accepted[stops_early].mean() > 0.85
    assert np.mean((rule.predict(NEW) != NEW.y)[is_accepted]) < 0.05
    assert "Last, ask a person" in repr(result)


def test_an_answer_without_the_confidence_that_the_rule_uses_is_deferred():
    def with_confidences(p, confidences):
        return mcsx.Predictions.from_labels(p.labels, p.y, confidences=confidences)

    p = with_confidences(P, P.probabilities.max(axis=2))
    rule = mcsx.audit(p, folds=2, combiners="confidence_pool", max_error=0.05).recommendation
    assert rule.accepts(p).mean() > 0.5
    with pytest.warns(mcsx.McsxWarning, match="confidences"):
        assert not rule.accepts(with_confidences(P, None)).any()


def test_groups_stay_together_and_need_more_rows():
    groups = np.arange(P.n_rows) // 3
    fitting, held_back = split_rows(groups, seed=0)
    assert not set(groups[fitting]) & set(groups[held_back])
    assert "267 calibration groups" in audit(replace(P, groups=groups), max_error=0.1).findings()[2]
    with pytest.raises(mcsx.McsxError, match="at least [0-9,]+ labelled rows in groups of up to 60 rows"):
        audit(replace(P, groups=groups // 20), max_error=0.1)


def test_the_number_of_rows_that_is_asked_for_suffices_for_a_faultless_rule():
    def faultless(n_rows):
        y = np.arange(n_rows) % 2
        return mcsx.Predictions.from_labels(np.column_stack([y, np.arange(n_rows) // 2 % 2]), y)

    with pytest.raises(mcsx.McsxError, match="needs at least") as raised:
        audit(faultless(100), max_error=0.02)
    p = faultless(int(re.search(r"at least (\d+)", str(raised.value))[1]))
    assert audit(p, max_error=0.02).recommendation.accepts(p).all()


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        (replace(P, row_weights=1.0 + P.y), {"max_error": 0.05}, "row weights.*random sample"),
        (replace(P, times=np.arange(P.n_rows)), {"min_recall": 0.9}, "--time.*earlier rows guarantee nothing"),
        (P, {"max_error": 0.05, "min_recall": 0.9}, "Give only one"),
        (P, {"min_recall": 0.9, "objective": "f1"}, "both set the decision threshold"),
        (P, {"confidence": 0.99}, "Give --max-error or --min-recall"),
        (P, {"max_error": 2}, "max_error"),
        (labelled(), {"min_recall": 0.9}, "Name it with --positive"),
    ],
)
def test_options_for_which_there_is_no_guarantee_are_refused(p, options, message):
    with pytest.raises(mcsx.McsxError, match=message):
        audit(p, **options)


@pytest.mark.slow
def test_a_consensus_covers_its_unlabelled_rows_and_apply_marks_the_same_ones(cli):
    p, y = panel(3000, 900)
    p.to_frame().assign(**{"class": p.y}).to_csv("answers.csv", index=False)
    cli("consensus", "answers.csv", "--max-error", "0.06", "--out", "out", "--no-tracking")
    cli("apply", "out", "answers.csv", "--out", "applied.csv")
    labels, applied = pd.read_csv("out/labels.csv"), pd.read_csv("applied.csv")
    is_automated = (labels.known == 0) & (labels.deferred == 0)
    assert 500 < is_automated.sum() < 2100
    assert np.mean((labels.label != y)[is_automated]) < 0.06
    assert applied.deferred[900:].tolist() == labels.deferred[900:].tolist()
    assert mcsx.Recommendation.load("out").accepts(p).tolist() == (applied.deferred == 0).tolist()


def test_a_consensus_does_not_count_chosen_labels_and_asks_for_random_ones():
    result = mcsx.consensus(panel(1000, 400)[0], chosen=range(300), max_error=0.02)
    assert "at least 180 labelled random rows, and there are 100" in result.findings()[0]
    assert sum(row["kind"] == "random" for row in result.to_label) == 80
    assert result.is_deferred[400:].all()


def test_a_consensus_refuses_a_guarantee_for_grouped_rows():
    with pytest.raises(mcsx.McsxError, match="treats its rows as independent"):
        mcsx.consensus(replace(P, groups=np.arange(P.n_rows) // 3), max_error=0.05)


@pytest.mark.parametrize("kind", ["max_error", "min_recall"])
def test_a_stored_rule_of_format_3_decides_and_defers_as_it_did(kind, cli):
    folder = ROOT / "tests" / "formats" / "3" / kind
    cli("apply", str(folder), str(folder / "new.csv"), "--out", "applied.csv")
    assert Path("applied.csv").read_text() == (folder / "applied.csv").read_text()
