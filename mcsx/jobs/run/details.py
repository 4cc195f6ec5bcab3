"""The secondary findings of a run, which follow the explanation of its error."""

from collections.abc import Iterator

import numpy as np

from mcsx.components import Combiner
from mcsx.components.registry import registry
from mcsx.jobs.run.baselines import Baselines
from mcsx.results.result import Result

# An error rate or a share of rows must change by more than this (half a percentage point) to be worth a sentence.
_HALF_A_POINT = 0.005


def bounds_and_label_noise(result: Result) -> Iterator[str]:
    noise = result.config["protocol"].get("label_noise")
    if "bound/tandem" in result.metrics:
        confidence = 1 - result.config["metrics"]["vote_bounds"]["delta"]
        new_rows = "new rows as noisy as the training rows" if noise else "new rows like the training rows"
        yield (
            f"On {new_rows}, the vote's error is at most "
            f"{result.metrics['bound/first_order']:.1%} by the first-order bound, which uses single members' errors, "
            "and at most "
            f"{result.metrics['bound/tandem']:.1%} by the tandem bound, which uses how often two members are wrong "
            "together. Each bound holds "
            f"with {100 * confidence:g}% confidence, and is computed without any test row."
        )
    if noise:
        yield (
            f"{100 * noise:g}% of the training labels were changed on purpose. Training curves are measured against "
            "these noisy labels, and test curves against the true labels."
        )


def _enough_members(result: Result) -> Iterator[str]:
    """Say if the error stops falling early, for an ensemble that works and whose members have a natural order."""
    baselines = Baselines.of(result)
    works = baselines and baselines.guess.is_clearly_worse and not baselines.better_combiner
    if not works or "size" not in result.config["ensemble"] or result.data.get("memorised"):
        return
    errors = result.curves["test/error"]
    size = errors.x[-1]
    last_worse_index = np.flatnonzero(errors.mean > errors.mean[-1] + _HALF_A_POINT).max(initial=-1)
    enough = int(errors.x[last_worse_index + 1])
    if enough <= size / 2:
        yield (
            f"A smaller ensemble may be enough. With {enough} or more of the {size} members, the test error is at most "
            "half a percentage point above its final value."
        )


def _brown_terms(result: Result) -> Iterator[str]:
    metrics = result.metrics
    if result.data.get("stages") or np.isnan(metrics.get("test/diversity_independent", np.nan)):
        return
    yield (
        f"On the test rows, the average member tells {metrics['test/relevancy']:.3f} bits about the true label (its "
        "relevancy). Diversity is what two members tell together, minus what they tell separately. It is "
        f"{metrics['test/diversity']:z.3f} bits, and would be {metrics['test/diversity_independent']:z.3f} bits if "
        "the members made their errors independently."
    )


def details(result: Result) -> Iterator[str]:
    """Yield the findings that the report shows and the terminal leaves out."""
    metrics, size = result.metrics, result.curves["test/error"].x[-1]
    yield from _enough_members(result)
    yield from _brown_terms(result)
    if size > 1 and metrics["test/oracle_error"] > _HALF_A_POINT and not result.data.get("stages"):
        yield f"On {metrics['test/oracle_error']:.1%} of the test rows, no member is right."
    is_vote = registry().declares(Combiner, result.config["combiner"]["name"], "is_vote")
    if "test/members_asked" in metrics and is_vote and size > 1:
        yield (
            "If voting stops as soon as the remaining members cannot change the result, it asks "
            f"{metrics['test/members_asked']:.1f} of the {size} members on average."
        )
    if "test/information" in metrics:
        yield (
            f"Together, the members' answers hold an estimated {metrics['test/information']:.3f} bits of "
            "information about the true label, or more. That is enough for an error of "
            f"{metrics['test/best_error_at_most']:.1%} or less. The combiner's decisions lose "
            f"{metrics['test/combination_loss']:.3f} of these bits; even the best combiner loses some."
        )
    if metrics["test/tie_share"] > _HALF_A_POINT:
        yield (
            f"{metrics['test/tie_share']:.1%} of the test rows are ties between classes, so the rule for breaking "
            "ties matters."
        )
