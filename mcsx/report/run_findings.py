"""What a run found, in sentences: how good the ensemble is, and then why."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from mcsx.files.results import Result

_HALF_A_POINT = 0.005


def answer(result: Result) -> str:
    """Against one model, which is what would be used instead. The average member may be weak by design."""
    error, members = result.metrics["test/error"], result.curves["test/member_error"]
    if "learner" in result.config and "selector" not in result.config:
        alone, rival = members.mean[0], f"one {result.config['learner']['name']} alone (its first member)"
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


def _direction(first: float, last: float) -> int:
    return 0 if abs(last - first) < max(0.01, 0.1 * abs(first)) else 1 if last > first else -1


def _change(first: float, last: float) -> str:
    if not (direction := _direction(first, last)):
        return f"stays near {last:z.3f} bits"
    return f"{'rises' if direction > 0 else 'falls'} from {first:z.3f} to {last:z.3f} bits"


def why(result: Result) -> Iterator[str]:
    diversity = result.curves.get("train/diversity")
    if not diversity or np.count_nonzero(diversity.n) < 2:
        return
    differ, knows = diversity.mean[diversity.n > 0][[0, -1]], result.curves["train/relevancy"].mean[[0, -1]]
    scale = (
        "It is negative while members repeat one another, so nearer zero is better."
        if differ[-1] < 0
        else "Above zero, a pair tells more together than apart."
    )
    yield (
        f"As members join, diversity (what a pair tells about the truth, less what its two members tell singly) "
        f"{_change(*differ)}. {scale} Relevancy (what one member tells) {_change(*knows)}."
    )
    errors = result.curves["test/error"].mean
    if errors[-1] > errors[0] - _HALF_A_POINT:
        yield "The error does not fall, so the later members bring nothing that this combiner can use."
    elif _direction(*differ) > 0 and _direction(*knows) < 0:
        yield "That trade is why the error falls: each member knows less, but repeats less of what the others know."
    elif _direction(*knows) > 0:
        yield "The error falls as members join that know more."
    elif _direction(*differ) > 0:
        yield "The error falls because the members come to repeat one another less, and know no less."
    else:
        yield "No relevancy is traded for diversity: the error falls by averaging members of one kind."


def details(result: Result) -> Iterator[str]:
    values, errors = result.metrics, result.curves["test/error"]
    enough = int(errors.x[np.flatnonzero(errors.mean > errors.mean[-1] + _HALF_A_POINT).max(initial=-1) + 1])
    if enough <= errors.x[-1] / 2:
        yield (
            f"{enough} of the {errors.x[-1]} members would do: from there on, the test error is never over half a "
            "point above its final value."
        )
    yield (
        f"The average member errs on {values['test/member_error']:.1%} of test rows, and on "
        f"{values['test/oracle_error']:.1%} no member is right."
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
