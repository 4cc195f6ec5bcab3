"""Each sentence of a comparison appears where it is true, and equal methods are rarely said to differ."""

import numpy as np
import pytest
from made_up_runs import result
from scipy import stats

import mcsx
from mcsx.jobs.compare.page import ranking_findings
from mcsx.jobs.compare.ranking import MEASURES
from mcsx.maths.stats import significance
from mcsx.results.html.charts import Listing


def planted(errors, trials=10, spread=0.01, seed=0):
    """Build runs whose true errors are `errors[data set][method]`. The methods are called a, b, c and so on."""
    rng = np.random.default_rng(seed)
    return [
        result(method, f"d{number}", rng.normal(error, spread, trials))
        for number, row in enumerate(errors)
        for method, error in zip("abcdefgh", row, strict=False)
    ]


def at_level(runs, noise):
    for run in runs:
        run.config["protocol"]["label_noise"] = noise
    return runs


def shown_winners(comparison):
    tables = [block for block in comparison._page().blocks if isinstance(block, Listing) and "Pairs" in block.title]
    rows = [row for table in tables for row in table.rows if row["better"] != "neither"]
    return [row[row["better"]] for row in rows]


def has_diagram(comparison):
    return any(getattr(block, "name", "") == "critical_difference" for block in comparison._page().blocks)


def test_one_method_has_nothing_to_test():
    (finding,) = mcsx.compare(planted([[0.1]] * 3)).findings()
    assert "one method" in finding


def test_one_trial_on_one_data_set_allows_no_test():
    verdict, leader = mcsx.compare(planted([[0.3, 0.1]], trials=1)).findings()
    assert "No significance test" in verdict
    assert "b on d0" in leader


def test_three_data_sets_are_too_few_for_wilcoxon_and_are_tested_one_by_one():
    comparison = mcsx.compare(planted([[0.1, 0.3], [0.2, 0.2], [0.3, 0.1]]))
    verdict, _, too_few, each = comparison.findings()
    assert [(d.better, d.data) for d in comparison.differences] == [("a", "d0"), ("b", "d2")]
    assert "a is significantly better than b" in verdict
    assert "d1" not in verdict
    assert "below 0.25" in too_few
    assert "at least 6" in too_few
    assert stats.wilcoxon([1, 2, 3]).pvalue == 0.25
    assert stats.wilcoxon(range(1, 7)).pvalue < 0.05 < stats.wilcoxon(range(1, 6)).pvalue
    assert "d0, d1, d2" in each
    assert "3 tests" in each
    assert sorted(shown_winners(comparison)) == ["a", "b"]


@pytest.mark.parametrize(("sets", "methods"), [(2, 2), (5, 2), (2, 3), (3, 4)])
def test_the_smallest_p_is_that_of_a_unanimous_ranking(sets, methods):
    losses = np.outer(np.arange(1, sets + 1), np.arange(methods))
    tests = significance.across_data_sets(list("abcd")[:methods], losses, 0.05)
    assert tests.p == pytest.approx(significance.smallest_p(sets, methods))


def test_data_sets_with_tied_scores_add_no_evidence():
    losses = np.array([[0, 0]] * 20 + [[0, 1]] * 4)
    assert significance.across_data_sets(["a", "b"], losses, 0.05).p == pytest.approx(0.125)


def test_nothing_on_the_page_shows_a_difference_that_the_verdict_denies():
    # Friedman's p is just above 0.05 here, but Nemenyi's and Holm's are below it for the first and third methods.
    errors = [[0.1, 0.2, 0.4, 0.3], [0.1, 0.1, 0.4, 0.3], [0.1, 0.3, 0.4, 0.2]]
    comparison = mcsx.compare(planted(errors, trials=1, spread=0))
    assert min(pair["p_nemenyi"] for pair in comparison.tests.pairs) < 0.05 < comparison.tests.p
    verdict, _, friedman, caveat = comparison.findings()
    assert verdict.startswith("No method")
    assert "not significant" in friedman
    assert "equally good" in caveat
    assert not has_diagram(comparison)
    assert not shown_winners(comparison)


@pytest.mark.parametrize("control", [None, "a", "c"])
@pytest.mark.parametrize("seed", range(4))
def test_the_verdict_the_diagram_and_the_table_agree(control, seed):
    comparison = mcsx.compare(planted([[0.1, 0.11, 0.12, 0.13, 0.14]] * 12, 1, 0.015, seed), control=control)
    tests = comparison.tests
    pairs = [(pair["first"], pair["second"]) for pair in tests.pairs]
    apart = [(one, other) for one, other in pairs if tests.ranks[other] - tests.ranks[one] > tests.critical_difference]
    assert apart == [(d.better, d.worse) for d in comparison.differences]
    assert all(better < worse for better, worse in apart)
    assert sorted(shown_winners(comparison)) == sorted(better for better, _ in apart)
    assert has_diagram(comparison)


def test_a_long_verdict_starts_with_the_best_method_and_counts_the_rest():
    comparison = mcsx.compare(planted([np.linspace(0.9, 0.1, 6)]))
    assert comparison.findings()[0].startswith("f is")
    assert "all 15 " in comparison.findings()[0]
    assert len(shown_winners(comparison)) == 15


def test_tied_leaders_are_named_together():
    verdict, leader, *_ = mcsx.compare(planted([[0.1, 0.1]] * 8, spread=0), control="b").findings()
    assert "better or worse than b" in verdict
    assert "jointly with b" in leader


def test_many_small_wins_do_not_make_a_leader_of_a_method_that_is_significantly_worse():
    comparison = mcsx.compare(planted([[0.2, 0.201]] * 51 + [[0.4, 0.2]] * 49, trials=1, spread=0))
    assert comparison.tests.ranks["a"] < comparison.tests.ranks["b"]
    assert comparison.findings()[0].startswith("b is significantly better")
    assert not any("best" in finding for finding in comparison.findings())


def test_each_level_has_one_leader_even_if_the_mean_error_favours_another():
    close = at_level(planted([[0.10, 0.15], [0.10, 0.15], [0.9, 0.1]], trials=1, spread=0), 0)
    findings = mcsx.compare(close + at_level(planted([[0.5, 0.1]] * 3), 0.2)).findings()
    clean, noisy = [finding for finding in findings if "best" in finding]
    assert "No method" in clean
    assert "a has the best" in clean
    assert "b is significantly better" in noisy
    assert "b has the best" in noisy
    assert sum("0.25" in finding and "0.025 level" in finding for finding in findings) == 1
    assert "2 comparisons" in findings[-1]


def test_the_trend_gives_each_method_s_mean_kappa():
    runs = [
        at_level([result("a", data, [0.1], kappa=kappa - noise)], noise)[0]
        for data, kappa in (("x", 0.5), ("y", 0.7))
        for noise in (0, 0.2)
    ]
    assert "0.600 to 0.400 for a" in mcsx.compare(runs).findings()[-1]


@pytest.mark.parametrize(
    ("sets", "methods", "levels", "control"),
    [(1, 4, 1, None), (3, 2, 3, None), (8, 2, 1, None), (4, 4, 1, "a"), (10, 3, 1, "a")],
)
def test_equal_methods_are_said_to_differ_in_about_five_percent_of_comparisons(sets, methods, levels, control):
    def claims(seed):
        runs = []
        for level in range(levels):
            runs += at_level(planted([[0.2] * methods] * sets, trials=4, seed=[seed, level]), level / 10)
        for run in runs:
            # These trials are independent, so the t-test gets no correction that would make it conservative.
            run.data["test_share"] = 0
        text = " ".join(mcsx.compare(runs, control=control).findings())
        return "is significantly better than" in text.replace("No method is", "") or "not all equally" in text

    assert sum(map(claims, range(200))) <= stats.binom.ppf(0.99, 200, 0.05)


def diversity_finding(measure_of, sets=3, methods=6, seed=0):
    rng = np.random.default_rng(seed)
    runs = [
        result(f"m{method}", f"d{data}", [0.1], member_error=0.1 + gain, **measure_of(gain, rng))
        for data in range(sets)
        for method, gain in enumerate(rng.random(methods))
    ]
    (finding,) = ranking_findings(mcsx.compare(runs))
    return finding


def unrelated_measures(gain, rng):
    return dict(zip(MEASURES, rng.random(len(MEASURES)), strict=True))


def test_a_diversity_measure_that_follows_the_gain_is_named_with_its_equals():
    finding = diversity_finding(lambda gain, rng: unrelated_measures(gain, rng) | {"q": -gain, "entropy": gain})
    assert "correlates best" in finding
    assert "'q'" in finding
    assert finding.endswith(": entropy.")


@pytest.mark.parametrize(("sets", "methods"), [(1, 4), (1, 6), (1, 12), (3, 4), (2, 8)])
def test_the_best_of_many_unrelated_diversity_measures_is_rarely_named(sets, methods):
    findings = [diversity_finding(unrelated_measures, sets, methods, seed) for seed in range(100)]
    assert sum(not finding.startswith("No diversity measure") for finding in findings) <= 8


def test_a_stricter_level_on_each_data_set_is_explained():
    assert "stricter" in mcsx.compare(planted([[0.1, 0.2, 0.3, 0.4]] * 3)).findings()[-1]
    assert "stricter" not in " ".join(mcsx.compare(planted([[0.1, 0.2]] * 3)).findings())
