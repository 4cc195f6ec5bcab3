"""Trigger each sentence of the page of Brown's experiment on a case whose answer is known."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mcsx
from mcsx.jobs.sweep import papers
from mcsx.results.result import Band


def brown_page(results):
    return papers.page_for_paper("brown2009", mcsx.compare(list(results)), list(results))


def run(ensemble="adaboost", size=30, **options):
    options = {"protocol": {"repeats": 3}, **options}
    return mcsx.run(ensemble={"name": ensemble, "size": size}, **options)


@pytest.fixture(scope="module")
def runs():
    return [run(ensemble, cache=False) for ensemble in ("adaboost", "bagging")]


def planted(result, **ends):
    """Return a copy of the result whose only curves on training rows go between the given ends, with little noise."""
    x = np.array([1, 2])
    curves = {
        f"train/{name}": Band("round", x, np.array(y), np.full(2, 0.01), np.full(2, 6)) for name, y in ends.items()
    }
    return replace(result, curves={"test/error": result.curves["test/error"], **curves})


def test_the_page_names_the_paper_and_gives_the_runs_own_numbers(runs):
    page = brown_page(runs)
    assert "Brown (2009)" in page.title
    _, boosting, bagging, *_ = page.findings
    relevancy = runs[0].curves["train/relevancy"].mean
    assert f"relevancy falls from {relevancy[0]:.3f} bits to {relevancy[-1]:.3f} bits" in boosting
    assert "diversity rises" in boosting
    assert "test error falls" in boosting
    assert "bagging" in bagging
    assert not re.search("rises|falls", bagging)
    assert not page.notes


def test_runs_that_behave_as_in_the_paper_match_it(runs):
    level = [0.3, 0.305]
    boosting = planted(
        runs[0], relevancy=[0.6, 0.2], diversity=[-0.4, -0.1], redundancy=[0.7, 0.4], conditional_redundancy=level
    )
    bagging = planted(runs[1], relevancy=level, diversity=level, redundancy=level, conditional_redundancy=level)
    page = brown_page([boosting, bagging])
    assert "8 of 8" in page.findings[0]
    assert "differ" not in page.findings[0]
    assert all(row["in this run"] == row["in the paper"] for row in page.blocks[0].rows if row["in the paper"])


def test_runs_that_contradict_the_paper_say_where(runs):
    boosting = planted(runs[0], relevancy=[0.2, 0.6], diversity=[-0.4, -0.1])
    bagging = planted(runs[1], redundancy=[0.7, 0.4])
    agreement, of_boosting, of_bagging, *_ = brown_page([boosting, bagging]).findings
    assert re.search("1 of 3 .*relevancy of adaboost.*redundancy of bagging", agreement)
    assert "relevancy rises from 0.200 bits to 0.600" in of_boosting
    assert "redundancy falls from 0.700 bits to 0.400" in of_bagging


def test_a_method_that_the_paper_lacks_is_described_but_not_matched():
    page = brown_page([run("random_subspace", size=5)])
    assert "paper" not in " ".join(page.findings)
    assert "subspace" in page.findings[0]
    assert {row["in the paper"] for row in page.blocks[0].rows} == {None}


def test_on_noise_a_change_in_test_error_is_seldom_claimed():
    claims = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        p = mcsx.Predictions.from_labels(rng.integers(2, size=(100, 5)), rng.integers(2, size=100))
        (trend,) = papers._trends(mcsx.run(ensemble=p, protocol={"repeats": 3}, metrics="error"))
        claims += trend.direction != papers._LEVEL
    assert claims <= 2


@pytest.mark.parametrize("options", [{"size": 1}, {"protocol": "resubstitution"}])
def test_no_trend_is_claimed_without_a_way_to_measure_noise(options):
    result = run(**{"size": 3, **options})
    page = brown_page([result])
    assert page.findings == mcsx.compare([result])._page().findings
    assert any("trend" in note and result.method in note for note in page.notes)


def test_runs_of_one_method_get_different_titles_and_those_not_drawn_are_counted(runs):
    many = [replace(runs[0], config={**runs[0].config, "seed": seed}) for seed in range(7)]
    page = brown_page(many)
    figure = next(block for block in page.blocks if getattr(block, "name", "") == "figure4")
    assert [panel.title for panel in figure.panels] == [f"{runs[0].method} (seed={seed})" for seed in range(6)]
    assert len({row["run"] for row in page.blocks[0].rows}) == 7
    assert any("first 6" in note for note in page.notes)


def test_the_captions_hold_for_the_lines_that_are_drawn(runs):
    figures = {block.name: block for block in brown_page(runs).blocks if hasattr(block, "name")}
    upper, lower = (np.interp(0.4, line.x, line.y) for line in figures["figure2"].panels[0].lines)
    assert f"{lower:.3f} and {upper:.1f}" in figures["figure2"].reading
    for trade_off, components in zip(figures["figure4"].panels, figures["figure5"].panels, strict=True):
        drawn = {line.label.partition(" (")[0]: np.asarray(line.y) for line in (*trade_off.lines, *components.lines)}
        np.testing.assert_allclose(drawn["diversity"], drawn["conditional redundancy"] - drawn["redundancy"], atol=1e-9)


def test_a_change_that_is_not_significant_does_not_count_against_the_paper(runs):
    agreement = brown_page([planted(runs[0], relevancy=[0.6, 0.2], diversity=[-0.31, -0.3])]).findings[0]
    assert re.search("1 of 2 .*diversity of adaboost", agreement)
    assert "differ" not in agreement


def test_the_terminal_says_what_the_page_says(cli):
    small = "ensemble.size=5", "protocol.repeats=1", "tracking.enabled=false"
    printed = " ".join(cli("experiment=brown2009", *small, "out=out").out.split())
    results = [mcsx.Result.load(folder) for folder in sorted(Path("out").glob("[01]-*"))]
    assert len(results) == 2
    assert all(finding in printed for finding in brown_page(results).findings)
