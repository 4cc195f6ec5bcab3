"""Tests of the reports' findings, and of their figures as files."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import SMALL, UNTRACKED, labelled, soft

import mcsx
from mcsx.builtin.attacks import liar_counts
from mcsx.jobs.run import page
from mcsx.jobs.stress.summary import Attacked, StressSummary
from mcsx.results.html.charts import Bars, Figure, Line, Lines
from mcsx.results.html.drawing import render
from mcsx.results.html.marks import styles


def run(ensemble, **more):
    return mcsx.run(ensemble={"name": ensemble, "size": 30}, protocol={"repeats": 1}, **more)


def test_the_line_for_copies_is_what_copies_give():
    one = labelled(members=1)
    copies = mcsx.Predictions.from_labels(np.repeat(one.labels, 5, axis=1), one.y)
    result = mcsx.run(ensemble=copies, protocol="resubstitution", **{"metrics.orders.max_order": 5})
    measured, reference = page.by_order(result).lines
    assert measured.y == pytest.approx(reference.y)
    assert len(reference.y) == 4


def test_best_member_error_is_that_of_the_member_that_is_best_on_the_training_rows():
    p = labelled(2000)
    result = mcsx.run(ensemble=p, protocol="resubstitution", metrics="error")
    assert result.metrics["test/best_member_error"] == pytest.approx(1 - p.correct.mean(axis=0).max())


def test_bounds_are_drawn_only_until_they_saturate():
    result = run("adaboost")
    last = page.bounds(result).lines[0].x[-1]
    patterns = result.curves["test/pattern_share"].mean
    assert patterns[last - 1] <= 0.1 < patterns[last]


def stress_summary(**errors_by_attack):
    def attacked(rule, errors):
        return Attacked(Line(rule, np.array([0, 1, 10, 50]), np.array(errors)), "liars", False)

    curves = {}
    for attack, by_rule in errors_by_attack.items():
        curves[attack] = {rule: attacked(rule, errors) for rule, errors in by_rule.items()}
    return StressSummary(curves)


def test_rules_are_ranked_by_where_they_break_and_not_by_their_mean():
    found = stress_summary(
        liars={"product": [0.05, 0.09, 1, 1], "min": [0.05, 0.73, 0.8, 0.8], "vote": [0.05, 0.05, 0.1, 0.14]},
        dropout={"product": [0.05, 0.06, 0.07, 0.1], "min": [0.05] * 4, "vote": [0.05] * 4},
        mixed={"product": [0.05, 0.3, 1, 1], "min": [0.05, 0.33, 1, 1], "vote": [0.05, 0.29, 1, 1]},
        converging={"product": [0.05, 0.06, 0.1, 0.18], "min": [0.12, 0.13, 0.15, 0.18]},
    )
    assert found.findings()[0].startswith("min ")
    assert "one attack" in found.findings()[0]
    liars, dropout, mixed, converging = found.rows()
    assert re.match(r"min\b.* 1 .*73%", liars["breaks first"])
    assert re.match(r"vote\b.*never", liars["most robust"])
    assert dropout["breaks first"].startswith("none")
    assert re.fullmatch(r"no .* 1\)", mixed["breaks first"])
    assert re.fullmatch(r"no .* 50\)", converging["breaks first"])
    assert dropout["most robust"] == mixed["most robust"] == converging["most robust"] == ""


def test_spaced_liar_counts_skip_exactly_half():
    assert liar_counts(100)[-4:] == [30, 39, 49, 51]
    assert liar_counts(6) == [1, 2, 3, 4]


def test_a_stress_run_attacks_the_usual_rules_as_they_would_be_attacked_alone():
    options = {"ensemble": soft(), "protocol": {"repeats": 1}, "metrics": {"name": "attacks", "attacks": ["noise"]}}
    together, alone = mcsx.run(combiner="sum", **options), mcsx.run(combiner="min", **options)
    together.save("out")
    found = StressSummary.of_run(mcsx.Result.load("out"))
    assert found.rules == ["sum", "vote", "product", "min", "median"]
    assert found.curves["noise"]["min"].line.y == pytest.approx(alone.curves["stress/noise"].mean)


def test_an_audit_names_its_most_alike_pair_and_explains_its_method():
    p = soft(400, 4)
    near_copy = 0.9 * p.probabilities[:, [2]] + 0.1 * p.probabilities[:, [0]]
    p = mcsx.Predictions.from_probabilities(np.hstack([p.probabilities, near_copy]), p.y, p.classes)
    found = mcsx.audit(p, 3, selectors="jmi", combiners="stacking", out="out")
    correlation = np.corrcoef(*((q - q.mean(axis=0)).ravel() for q in (p.probabilities[:, 2], near_copy[:, 0])))[0, 1]
    page = Path("out/report.html").read_text()
    assert f"m3 and m5 (correlation {correlation:.3f}" in page
    assert "mcsx apply" in page
    assert re.search(r"'jmi' chose the members: [^.]*information", repr(found))
    assert re.search(r"'stacking' merges their answers: [^.]*logistic regression", repr(found))


def test_no_two_lines_share_a_colour():
    lines = [Line(f"method {number}", [1, 2], [0, 1]) for number in range(60)]
    assert len({style.colour for style in styles(Figure("f", "", "", [Lines(lines, "x", "y")]))}) == 60


def test_a_figure_s_files_keep_odd_names_as_text():
    name = "<b>\"&'] $x^2$ datum.y\\"
    figure = Figure("f", "", "", [Lines([Line(f"{name}\x07", [1, 2], [0, 1])], name, name, name)])
    files = render([figure], ["svg", "pdf", "png"])
    texts = [element.text for element in ElementTree.fromstring(files["f.svg"]).iter() if element.text]
    assert [text.strip() for text in texts].count(name) == 4
    assert files["f.pdf"].startswith(b"%PDF")
    assert files["f.png"].startswith(b"\x89PNG")


def test_the_names_of_bars_are_whole_in_a_figure_s_files():
    bars = Bars(["the first member", "the second member"], [1, 2], "error")
    svg = render([Figure("f", "", "", [bars, bars])], ["svg"])["f.svg"].decode()
    assert svg.count("the second member</text>") == 2


def test_brown_s_preset_draws_figures_2_to_5(cli):
    cli("experiment=brown2009", *SMALL[:3], UNTRACKED, "report.figures=[svg]", "out=out")
    assert {f"figure{number}.svg" for number in range(2, 6)} <= {path.name for path in Path("out/figures").iterdir()}
