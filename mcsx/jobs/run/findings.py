"""What a run found, in sentences: how good the ensemble is, and then why."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from mcsx.components import Combiner
from mcsx.components.registry import registry
from mcsx.results.result import Result

_HALF_A_POINT = 0.005
_DIVERSITY = "diversity (what a pair tells about the truth, less what its two members tell singly)"
_RELEVANCY = "Relevancy (what one member tells)"


def answer(result: Result) -> str:
    """Against one model, which is what would be used instead. The average member may be weak by design."""
    error, members = result.metrics["test/error"], result.curves["test/member_error"]
    if result.data.get("stages"):
        alone, rival = members.mean[0], "its first stage"
    elif "learner" in result.config and "selector" not in result.config:
        alone, rival = members.mean[0], f"its first member alone ({result.config['learner']['name']})"
    elif "test/best_member_error" in result.metrics:
        alone, rival = result.metrics["test/best_member_error"], "its best member (chosen on the training rows)"
    else:
        alone, rival = members.mean[0], "its first member"
    gain = alone - error
    verdict = (
        "makes no difference"
        if abs(gain) < 5e-4
        else f"{'gains' if gain > 0 else 'loses'} {100 * abs(gain):.1f} points"
    )
    return f"The ensemble errs on {error:.1%} of test rows, and {rival} on {alone:.1%}: combining {verdict}."


def promise(result: Result) -> Iterator[str]:
    if "bound/tandem" in result.metrics:
        first, tandem = (result.metrics[f"bound/{name}"] for name in ("first_order", "tandem"))
        confidence = 1 - result.config["metrics"]["vote_bounds"]["delta"]
        like = (
            "as noisy as the training rows"
            if result.config["protocol"].get("label_noise")
            else "like the training rows"
        )
        yield (
            f"Without any test row, the vote is certified to err on at most {first:.1%} of rows {like} (first-order "
            f"bound), or {tandem:.1%} (tandem bound), each with {100 * confidence:g}% confidence."
        )
    if noise := result.config["protocol"].get("label_noise"):
        yield (
            f"{100 * noise:g}% of the training labels were changed. Training curves are measured against those, and "
            "test curves against the true labels."
        )


def _direction(first: float, last: float) -> int:
    return 0 if abs(last - first) < max(0.01, 0.1 * abs(first)) else 1 if last > first else -1


def _change(first: float, last: float) -> str:
    if not (direction := _direction(first, last)):
        return f"stays near {last:z.3f} bits"
    return f"{'rises' if direction > 0 else 'falls'} from {first:z.3f} to {last:z.3f} bits"


def _scale(diversity: float) -> str:
    if diversity < 0:
        return "It is negative while members repeat one another, so nearer zero is better."
    return "Above zero, a pair tells more together than apart."


def why(result: Result) -> Iterator[str]:
    diversity = result.curves.get("train/diversity")
    if not diversity or not diversity.n.any():
        return
    differ, knows = diversity.mean[diversity.n > 0][[0, -1]], result.curves["train/relevancy"].mean[[0, -1]]
    if "dataset" not in result.config:
        yield (
            f"The members' {_DIVERSITY} is {differ[-1]:z.3f} bits. {_scale(differ[-1])} {_RELEVANCY} is "
            f"{knows[-1]:.3f} bits. Rounds follow the order in which the members were given, so a curve's shape "
            "explains nothing."
        )
    else:
        yield f"As members join, {_DIVERSITY} {_change(*differ)}. {_scale(differ[-1])} {_RELEVANCY} {_change(*knows)}."
        yield _cause(result, differ, knows)
    third = result.metrics.get("train/diversity_order3", math.nan)
    if third > 0.05 + abs(differ[-1]):
        yield f"Three members together tell {third:.3f} bits that no pair shows. A trained combiner may use that."


def _cause(result: Result, differ: np.ndarray, knows: np.ndarray) -> str:
    errors = result.curves["test/error"].mean
    if result.data.get("stages"):
        return (
            "These members are stages: each corrects the sum of those before it, and may be worse than chance alone. "
            "Falling relevancy means that later stages work on what is left over, not that they are of no use."
        )
    if errors[-1] > errors[0] + _HALF_A_POINT:
        return f"The error rises as members join, from {errors[0]:.1%}: this combiner does not suit them."
    if errors[-1] > errors[0] - _HALF_A_POINT:
        return "The error does not fall, so the later members bring nothing that this combiner can use."
    if _direction(*differ) > 0 and _direction(*knows) < 0:
        return "That trade is why the error falls: each member knows less, but adds more to what the others know."
    if _direction(*knows) > 0:
        return "The error falls as members join that know more."
    if _direction(*differ) > 0:
        return "The error falls as the members come to add more to one another, and know no less."
    return "The error falls with no such trade of relevancy for diversity: the later members are much like the first."


def details(result: Result) -> Iterator[str]:
    values, errors = result.metrics, result.curves["test/error"]
    enough = int(errors.x[np.flatnonzero(errors.mean > errors.mean[-1] + _HALF_A_POINT).max(initial=-1) + 1])
    if enough <= errors.x[-1] / 2:
        yield (
            f"The first {enough} of the {errors.x[-1]} members would do: from there on, the test error is never over "
            "half a point above its final value."
        )
    yield (
        f"The average member errs on {values['test/member_error']:.1%} of test rows, and all members at once on "
        f"{values['test/oracle_error']:.1%}."
    )
    is_vote = registry().declares(Combiner, result.config["combiner"]["name"], "is_vote")
    if "test/members_asked" in values and is_vote:
        yield (
            f"Stopped as soon as the rest cannot change it, the vote asks {values['test/members_asked']:.1f} of the "
            f"{errors.x[-1]} members on average."
        )
    third = values.get("train/diversity_order3", math.nan)
    if third > 0.01 and values.get("train/diversity", 0) < -third:
        yield (
            f"A triple's diversity is {third:+.3f} bits. That is no hidden diversity: where members repeat one "
            "another, it gives back what the pairs took off more than once."
        )
    if "test/information" in values:
        yield (
            f"The members' labels carry at least about {values['test/information']:.3f} bits on the truth, enough for "
            f"an error of {values['test/best_error_at_most']:.1%} or less. The combiner leaves "
            f"{values['test/combination_loss']:.3f} bits undecoded; even the best leaves some."
        )
    if values["test/tie_share"] > _HALF_A_POINT:
        yield f"{values['test/tie_share']:.1%} of test rows are ties, so the rule that breaks them matters."
