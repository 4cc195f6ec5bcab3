"""The sentences that report a run: how good the ensemble is, and why."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from mcsx.components import Combiner
from mcsx.components.registry import registry
from mcsx.results.result import Result

# An error rate or a share of rows must change by more than this (half a percentage point) to be worth a sentence.
_HALF_A_POINT = 0.005
# A smaller change in an error rate would print as 0.0 percentage points.
_MIN_PRINTED_GAIN = 5e-4


def gain_over_one_model(result: Result) -> str:
    """Compare the ensemble's test error with that of the single model that a user would otherwise choose.

    The average member is not the baseline, because a method such as boosting makes weak members on purpose.
    """
    error = result.metrics["test/error"]
    baseline, baseline_error = _single_model_baseline(result)
    gain = baseline_error - error
    if abs(gain) < _MIN_PRINTED_GAIN:
        gain_sentence = "Combining makes no difference."
    elif gain > 0:
        gain_sentence = f"Combining gains {100 * gain:.1f} percentage points."
    else:
        gain_sentence = f"Combining loses {-100 * gain:.1f} percentage points."
    return (
        f"The ensemble has {error:.1%} error on the test rows, against {baseline_error:.1%} for {baseline}. "
        f"{gain_sentence}"
    )


def _single_model_baseline(result: Result) -> tuple[str, float]:
    """Return the description and the test error of the single model that the ensemble is compared with."""
    first_member_error = result.curves["test/member_error"].mean[0]
    if result.data.get("stages"):
        return "its first stage", first_member_error
    if "learner" in result.config and "selector" not in result.config:
        return f"its first member alone ({result.config['learner']['name']})", first_member_error
    if "test/best_member_error" in result.metrics:
        return "its best member (chosen on the training rows)", result.metrics["test/best_member_error"]
    return "its first member", first_member_error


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


def explanation(result: Result) -> Iterator[str]:
    """Yield sentences that explain the ensemble's error by two measures taken on the training rows.

    Relevancy is how much one member tells about the true label. Diversity is what two members tell together, minus
    what they tell separately.
    """
    curve = result.curves.get("train/diversity")
    if not curve or not curve.n.any():
        return
    # Each of these holds the first and the last value of its curve.
    diversity = curve.mean[curve.n > 0][[0, -1]]
    relevancy = result.curves["train/relevancy"].mean[[0, -1]]
    definitions = _definitions(diversity[-1])
    if "dataset" in result.config:
        relevancy_trend = _describe_change("relevancy", *relevancy)
        diversity_trend = _describe_change("diversity", *diversity)
        yield f"As members are added, {relevancy_trend}, and {diversity_trend}. {definitions}"
        yield _explain_error_curve(result, diversity, relevancy)
    else:
        yield (
            f"The members' relevancy is {relevancy[-1]:.3f} bits, and their diversity is {diversity[-1]:z.3f} bits. "
            f"{definitions} The charts add the members one by one in the order that you gave them. That order is "
            "arbitrary, so the shape of a curve explains nothing."
        )
    triple_diversity = result.metrics.get("train/diversity_order3", math.nan)
    if triple_diversity > 0.05 + abs(diversity[-1]):
        yield (
            f"Three members together give {triple_diversity:.3f} bits of information about the true label that no "
            "pair shows. A trained combiner may be able to use this information."
        )


def _definitions(diversity: float) -> str:
    if diversity < 0:
        sign_sentence = "Diversity is negative when members repeat each other, so nearer zero is better."
    else:
        sign_sentence = "Diversity is above zero when two members tell more together than separately."
    return (
        "Relevancy is how much one member tells about the true label (1 bit decides between two equally common "
        f"classes). Diversity is what two members tell together, minus what they tell separately. {sign_sentence}"
    )


def _trend(first: float, last: float) -> int:
    """Return 1 for a rise, -1 for a fall, and 0 for a change of less than 0.01 bits or less than 10%."""
    if abs(last - first) < max(0.01, 0.1 * abs(first)):
        return 0
    return 1 if last > first else -1


def _describe_change(measure: str, first: float, last: float) -> str:
    """Describe how a measure changes, as in "relevancy falls from 0.604 to 0.246 bits"."""
    trend = _trend(first, last)
    if trend == 0:
        return f"{measure} stays near {last:z.3f} bits"
    if trend > 0:
        return f"{measure} rises from {first:z.3f} to {last:z.3f} bits"
    return f"{measure} falls from {first:z.3f} to {last:z.3f} bits"


def _explain_error_curve(result: Result, diversity: np.ndarray, relevancy: np.ndarray) -> str:
    """Return a sentence on why the test error changes as members are added.

    `diversity` and `relevancy` each hold two values, for the smallest and the largest ensemble.
    """
    errors = result.curves["test/error"].mean
    if result.data.get("stages"):
        return (
            "These members are stages of a boosted model: each stage corrects the sum of the earlier stages, and on "
            "its own may be worse than chance. Falling relevancy (what one member tells about the true label) means "
            "that later stages work on the remaining errors, not that they are useless."
        )
    if errors[-1] > errors[0] + _HALF_A_POINT:
        return f"The error rises from {errors[0]:.1%} as members are added: this combiner does not suit these members."
    if errors[-1] > errors[0] - _HALF_A_POINT:
        return "The error does not fall as members are added, so the later members do not help this combiner."
    if _trend(*diversity) > 0 and _trend(*relevancy) < 0:
        return (
            "The error falls because the ensemble trades relevancy for diversity: each member tells less about the "
            "true label, but adds more to what the other members tell."
        )
    if _trend(*relevancy) > 0:
        return "The error falls as better members are added: the later members tell more about the true label."
    if _trend(*diversity) > 0:
        return "The error falls as diversity rises, and the later members are no worse than the first ones."
    return (
        "The error falls although diversity does not rise and the members get no better: the later members are much "
        "like the first ones."
    )


def details(result: Result) -> Iterator[str]:
    """Yield the secondary findings, which the report shows and the terminal leaves out."""
    metrics, errors = result.metrics, result.curves["test/error"]
    size = errors.x[-1]
    last_worse_index = np.flatnonzero(errors.mean > errors.mean[-1] + _HALF_A_POINT).max(initial=-1)
    enough = int(errors.x[last_worse_index + 1])
    if enough <= size / 2:
        yield (
            f"The first {enough} of the {size} members would be enough: from that size on, the test error is never "
            "more than half a percentage point above its final value."
        )
    yield (
        f"The average member has {metrics['test/member_error']:.1%} error on the test rows. On "
        f"{metrics['test/oracle_error']:.1%} of the test rows, no member is right."
    )
    is_vote = registry().declares(Combiner, result.config["combiner"]["name"], "is_vote")
    if "test/members_asked" in metrics and is_vote:
        yield (
            "If voting stops as soon as the remaining members cannot change the result, it asks "
            f"{metrics['test/members_asked']:.1f} of the {size} members on average."
        )
    triple_diversity = metrics.get("train/diversity_order3", math.nan)
    if triple_diversity > 0.01 and metrics.get("train/diversity", 0) < -triple_diversity:
        yield (
            f"The diversity of three members at a time is {triple_diversity:+.3f} bits. This positive value is not "
            "hidden diversity: it does not mean that three members reveal something new. When members repeat each "
            "other, the terms for pairs subtract the same information more than once, and the term for triples adds it "
            "back."
        )
    if "test/information" in metrics:
        yield (
            f"Together, the members' answers hold at least about {metrics['test/information']:.3f} bits of "
            f"information about the true label, enough for an error of {metrics['test/best_error_at_most']:.1%} or "
            f"less. The combiner's decisions lose {metrics['test/combination_loss']:.3f} of these bits; even the best "
            "combiner loses some."
        )
    if metrics["test/tie_share"] > _HALF_A_POINT:
        yield (
            f"{metrics['test/tie_share']:.1%} of the test rows are ties between classes, so the rule for breaking "
            "ties matters."
        )
