"""Turn a comparison's significance tests into sentences: the verdict first, and then the evidence for it."""

import math
from collections import defaultdict

from mcsx.errors import counted, listing
from mcsx.jobs.compare.rare_classes import rare_class_warnings
from mcsx.jobs.compare.table import MethodTable
from mcsx.maths.stats.significance import Tests, smallest_p

# The most sentences that name significant differences. The report's tables have the rest.
_MAX_WINNERS = 4


def findings(table: MethodTable) -> list[str]:
    return [*conclusions(table), *evidence(table)]


def conclusions(table: MethodTable) -> list[str]:
    """Return the verdict on which methods are significantly better, the leading method, and any warning about it."""
    return [*_verdict_and_leader(table), *rare_class_warnings(table)]


def _verdict_and_leader(table: MethodTable) -> list[str]:
    if len(table.methods) < 2:
        return ["There is only one method, so there is no difference to test."]
    if not table.tests:
        leaders = [f"{listing(table.best(title), 2)} on {title}" for title in list(table.cells)[:4]]
        return [
            "No significance test is possible. A test needs every method's results on several data sets, or on one "
            "data set in several trials with different test rows.",
            f"The best mean {table.metric} comes from {'; '.join(leaders)}.",
        ]
    # Accuracies and error rates look alike in a table, so the verdict itself must show which they were taken for.
    assumption = "This verdict assumes that higher scores are better. " if table._direction_is_assumed else ""
    return [assumption + _verdict(table, table.tests), *_leader(table, table.tests)]


def _verdict(table: MethodTable, tests: Tests) -> str:
    across = f"across the {len(table.complete)} data sets"
    beaten = defaultdict(list)
    for difference in table.differences:
        where = across if difference.data is None else f"on {difference.data}"
        beaten[difference.better, where].append(f"{difference.worse} (p = {difference.p:.3g})")
    if not beaten:
        rival = "better than another" if table.control is None else f"better or worse than {table.control}"
        if tests.rejects:
            return f"The methods are not all equally good, but the tests cannot name one that is {rival}."
        return f"No method is significantly {rival}."

    def prominence(entry: tuple[tuple[str, str], list[str]]) -> tuple[bool, int]:
        (_, where), worse = entry
        return where != across, -len(worse)

    sentences = [
        f"{better} is significantly better than {listing(worse, 4)} {where}."
        for (better, where), worse in sorted(beaten.items(), key=prominence)
    ]
    if len(sentences) > _MAX_WINNERS:
        sentences[_MAX_WINNERS:] = [f"The report's tables list all {len(table.differences)} significant differences."]
    return " ".join(sentences)


def _leader(table: MethodTable, tests: Tests) -> list[str]:
    """Name the method with the best mean rank over the data sets, or with the best mean if there is one data set."""
    if tests.ranks:
        best_rank = min(tests.ranks.values())
        leader, *tied = [method for method, rank in tests.ranks.items() if rank == best_rank]
        lead = (
            f"the best mean rank over {len(table.complete)} data sets, {best_rank:.2f} among "
            f"{len(table.methods)} methods"
        )
    else:
        title = table.complete[0]
        leader, *tied = table.best(title)
        lead = f"the best mean on {title}, {table.cell(title, leader)[0]:.4f}"
    # Ranks count wins, whereas Wilcoxon's test also weighs their sizes. If the two disagree, the test decides.
    if any(difference.worse in (leader, *tied) for difference in tests.differences):
        return []
    if tied:
        lead += f", jointly with {listing(tied, 3)}"
    return [f"{leader} has {lead} ({table.direction} {table.metric} is better)."]


def evidence(table: MethodTable) -> list[str]:
    """Say which tests the verdict rests on, and what they cannot show."""
    sentences = []
    if table.tests and table.tests.ranks:
        sentences.append(_across_data_sets(table, table.tests))
    if tests := table._data_set_tests:
        titles = dict.fromkeys(pair["data"] for pair in tests.pairs)
        correction = f", with Holm's correction for {len(tests.pairs)} tests" if len(tests.pairs) > 1 else ""
        sentences.append(
            f"The methods are compared on {listing(titles)} by {tests.name} at the {tests.alpha:.3g} level{correction}."
        )
        if tests.alpha < table.alpha:
            sentences[-1] += " This level is stricter because these tests come on top of the test across data sets."
    if table.tests and not (table.differences or table.tests.rejects):
        remedy = "More data sets or more folds" if table._data_set_tests else "More data sets"
        sentences.append(
            f"Finding no significant difference does not show that the methods are equally good. {remedy} may reveal "
            "one."
        )
    return sentences


def _across_data_sets(table: MethodTable, tests: Tests) -> str:
    n_sets, n_methods = len(table.complete), len(table.methods)
    level = f"at the {tests.alpha:.3g} level"
    if not table._can_test_across:
        needed = n_sets
        while smallest_p(needed, n_methods) >= tests.alpha:
            needed += 1
        return (
            f"With {counted(n_sets, 'data set')}, the p-value of {tests.name} cannot fall below "
            f"{smallest_p(n_sets, n_methods):.3g}. You need at least {needed} data sets to show {level} that a method "
            "is better across data sets."
        )
    outcome = f"Across the data sets, {tests.name} is {'significant' if tests.rejects else 'not significant'} {level}"
    if not tests.overall:
        return f"{outcome} (p = {tests.p:.3g})."
    friedman, _, iman_davenport = tests.overall
    outcome += f" (χ² = {friedman['statistic']:.2f}, p = {tests.p:.3g}; the Iman-Davenport statistic is "
    if math.isinf(iman_davenport["statistic"]):
        outcome += "infinite, because every data set ranks the methods in the same order)."
    else:
        outcome += f"F = {iman_davenport['statistic']:.2f})."
    return f"{outcome} Pairs are then compared by {pair_test_name(table)}." if tests.rejects else outcome


def pair_test_name(table: MethodTable) -> str:
    """Name the test that compares pairs of methods after Friedman's test."""
    return "Nemenyi's test" if table.control is None else f"Holm's test against {table.control}"
