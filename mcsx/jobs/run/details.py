"""The secondary findings of a run, which follow the explanation of its error."""

import math
from collections.abc import Iterator

from mcsx.components import Combiner
from mcsx.components.registry import registry
from mcsx.jobs.run.baselines import HALF_A_POINT, Baselines, enough_members
from mcsx.results.result import Result


def bounds_and_label_noise(result: Result) -> Iterator[str]:
    noise = result.config["protocol"].get("label_noise")
    if "bound/tandem" in result.metrics:
        confidence = 1 - result.config["metrics"]["vote_bounds"]["delta"]
        new_rows = "new rows as noisy as the training rows" if noise else "new rows like the training rows"
        yield (
            f"On {new_rows}, the vote's error is at most {result.metrics['bound/first_order']:.1%} by the first-order "
            f"bound, and at most {result.metrics['bound/tandem']:.1%} by the tandem bound. The first uses each "
            "member's error rate, and the second uses how often two members are wrong together. Each bound holds with "
            f"{100 * confidence:g}% confidence, and is computed without any test row."
        )
    if noise:
        yield (
            f"{100 * noise:g}% of the training labels were changed on purpose. Training curves are measured against "
            "these noisy labels, and test curves against the true labels."
        )


_SEQUENTIAL_BASES = {
    "declared": "declared by the generator",
    "detected": "detected by running the generator on shuffled data",
    "assumed": "assumed, because the generator fits its own models and does not declare it",
}


def sequential_text(result: Result) -> str:
    """Say whether each member depends on the earlier ones, and how that is known. Existing predictions give ""."""
    if "sequential" not in result.data or result.data["most_members"] == 1:
        return ""
    kind = "sequential" if result.data["sequential"] else "not sequential"
    return f"The members are {kind} ({_SEQUENTIAL_BASES[result.data['sequential_basis']]})."


def _savings(result: Result, size: int) -> Iterator[str]:
    """Say how an ensemble that works could use fewer members."""
    baselines = Baselines.of(result)
    if not baselines or not baselines.guess.is_clearly_worse or baselines.better_combiner:
        return
    if enough := enough_members(result):
        yield (
            f"A smaller ensemble may be enough. After the first {enough} of the {size} members, the test error is "
            "never more than 0.5 percentage points above that of the full ensemble."
        )
    is_vote = registry().declares(Combiner, result.config["combiner"]["name"], "is_vote")
    if "test/members_asked" in result.metrics and is_vote and not result.data.get("soft_voting"):
        yield (
            "You can stop calling members once the remaining ones cannot change the vote. On average, a row then needs "
            f"{result.metrics['test/members_asked']:.1f} of the {size} members."
        )


def _members(result: Result) -> Iterator[str]:
    metrics = result.metrics
    if not math.isnan(metrics.get("test/diversity_independent", math.nan)):
        yield (
            f"The average member tells {metrics['test/relevancy']:.3f} bits about the true label (its relevancy). The "
            f"diversity of a pair is {metrics['test/diversity']:z.3f} bits, and would be "
            f"{metrics['test/diversity_independent']:z.3f} bits for independent members. The further it is below "
            "that value, the more the members repeat each other."
        )
    if metrics["test/oracle_error"] > HALF_A_POINT:
        yield f"On {metrics['test/oracle_error']:.1%} of the test rows, no member is right."


def details(result: Result) -> Iterator[str]:
    """Yield the findings that the report shows and the terminal leaves out."""
    if result.data.get("memorised"):
        return
    metrics = result.metrics
    size = result.data.get("most_members", result.curves["test/error"].x[-1])
    if size > 1:
        yield from _savings(result, size)
    if size > 1 and not result.data.get("stages"):
        yield from _members(result)
    if "test/information" in metrics:
        yield (
            f"Together, the members' answers hold an estimated {metrics['test/information']:.3f} bits of "
            "information about the true label, or more. So the best possible combiner would have at most "
            f"{metrics['test/best_error_at_most']:.1%} error. This combiner's decisions lose "
            f"{metrics['test/combination_loss']:.3f} of these bits; even the best combiner loses some."
        )
    if metrics["test/tie_share"] > HALF_A_POINT:
        yield (
            f"{metrics['test/tie_share']:.1%} of the test rows are ties between classes, so the rule for breaking "
            "ties matters."
        )
    if "test/guess_error" not in metrics:
        yield "To learn why the ensemble has this error, add 'default' to the list of metrics."
