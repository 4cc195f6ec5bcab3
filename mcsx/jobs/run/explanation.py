"""The sentences that explain a run: how good the ensemble is, why, and what to try next.

Each sentence compares the ensemble with a baseline on the test rows. A gain, a loss or a cause is stated only if the
difference exceeds the noise.
"""

import math
from collections.abc import Iterator

from mcsx.jobs.run.baselines import MIN_DIFFERENCE, Baseline, Baselines, MemberBaselines, tested_share
from mcsx.results.result import Result

# A class is rare if the most common class has at least this many times as many rows.
_RARE_RATIO = 2
# A rare class is pointed out if its error is at least this much higher than the error on all rows.
_HIDDEN_ERROR = 0.15


def explain(result: Result) -> list[str]:
    """Return the sentences that explain a run's test error, starting with the verdict."""
    error = result.metrics["test/error"]
    if result.data.get("memorised"):
        return [
            f"The ensemble has {error:.1%} error on the rows that it was trained on. This says little about new rows, "
            "so it is not explained. To test on held-out rows, use protocol=kfold."
        ]
    baselines = Baselines.of(result)
    if baselines is None:
        return [f"The ensemble has {error:.1%} error on the test rows. To find out why, run with metrics=default."]
    verdict, *reasons = _verdict_and_reasons(result, baselines)
    return [verdict, *_hidden_class(result), *reasons, *_next_step(result, baselines)]


def _verdict_and_reasons(result: Result, baselines: Baselines) -> list[str]:
    error, guess, members = result.metrics["test/error"], baselines.guess, baselines.members
    if not guess.is_clearly_worse:
        return [_no_better_than_guessing(error, guess)]
    if members is None:
        return [
            f"The ensemble has {error:.1%} error on the test rows, and {_guessing(guess)}.",
            "The members are the stages of one boosted model. Each stage corrects the earlier ones, so the stages are "
            "not scored separately.",
        ]
    if result.curves["test/error"].x[-1] == 1:
        return [f"The only member has {error:.1%} error on the test rows, and {_guessing(guess)}."]
    return [_gain(error, members), _member_quality(result, members, baselines), _shared_errors(error, members)]


def _points(difference: float) -> str:
    return f"{100 * abs(difference):.1f}"


def _guessing(guess: Baseline) -> str:
    return f"always guessing the most common class has {guess.error:.1%}"


def _within_noise(baseline: Baseline) -> str:
    return f"The difference is within the noise (±{_points(baseline.noise)} percentage points)."


def _no_better_than_guessing(error: float, guess: Baseline) -> str:
    verdict = (
        f"On the test rows, the ensemble is no better than guessing: it has {error:.1%} error, and {_guessing(guess)}."
    )
    if guess.difference < MIN_DIFFERENCE:
        return verdict
    return f"{verdict} {_within_noise(guess)}"


def _gain(error: float, members: MemberBaselines) -> str:
    single = members.single
    size = f"{_points(single.difference)} ± {_points(single.noise)} percentage points"
    if single.is_clearly_worse:
        conclusion = f"Combining gains {size}."
    elif single.is_clearly_better:
        conclusion = f"Combining loses {size}."
    elif abs(single.difference) < MIN_DIFFERENCE:
        conclusion = "Combining makes no difference."
    else:
        conclusion = _within_noise(single)
    return (
        f"The ensemble has {error:.1%} error on the test rows, against {single.error:.1%} for its "
        f"{members.single_name} alone. {conclusion}"
    )


def _hidden_class(result: Result) -> Iterator[str]:
    """Name the rare class with the highest error, if the error on all rows hides that error."""
    classes = result.tables["test/classes"]
    largest_share = max(row["share_of_rows"] for row in classes)
    tested_rows = result.data["rows"] * tested_share(result)

    def is_hidden(row: dict) -> bool:
        threshold = result.metrics["test/error"] + _HIDDEN_ERROR
        # Three standard errors, because every class is tested.
        noise = 3 * math.sqrt(max(threshold * (1 - threshold), 0) / (row["share_of_rows"] * tested_rows))
        is_rare = row["share_of_rows"] * _RARE_RATIO <= largest_share
        return is_rare and row["error"] > max(threshold, result.metrics["test/error"] + noise)

    if hidden := list(filter(is_hidden, classes)):
        worst = max(hidden, key=lambda row: row["error"])
        yield (
            f"The classes are imbalanced, and the overall error hides a failure: the class '{worst['class']}' has "
            f"{worst['share_of_rows']:.1%} of the rows, and the ensemble is wrong on {worst['error']:.0%} of them."
        )


def _member_quality(result: Result, members: MemberBaselines, baselines: Baselines) -> str:
    quality = f"The average member has {members.average.error:.1%} error, and {_guessing(baselines.guess)}."
    # A trained combiner can gain in other ways: by decoding the answers, or by correcting a bias that members share.
    averaging_works = members.possible_gain > MIN_DIFFERENCE and baselines.beats_guessing(members.independent)
    some_member_is_right = result.metrics["test/oracle_error"] <= result.metrics["test/error"]
    if members.combining_gains and averaging_works and some_member_is_right:
        return f"{quality} Combining works because the members are often wrong on different rows."
    return quality


def _shared_errors(error: float, members: MemberBaselines) -> str:
    """Say what the members' shared errors cost, by comparing the ensemble with the same members made independent."""
    independent = members.independent
    independence_hurts = members.possible_gain < -independent.noise
    if members.shared_errors_matter:
        cost = -independent.difference
        share = f"{cost / members.possible_gain:.0%}" if cost < members.possible_gain - MIN_DIFFERENCE else "all"
        conclusion = (
            f"Their shared errors cost {_points(cost)} percentage points, which is {share} of the possible gain over "
            "the average member."
        )
    elif independent.is_clearly_worse and members.combining_gains and not independence_hurts:
        conclusion = "The real ensemble does better than that, so the members complement each other."
    elif independent.is_clearly_better or independence_hurts:
        conclusion = "That is worse than the average member, so independent errors are not enough for this combiner."
    elif independent.is_clearly_worse:
        conclusion = f"The real ensemble has {error:.1%}, so shared errors cost it nothing."
    else:
        conclusion = f"The real ensemble's {error:.1%} is within the noise of that, so no cost of shared errors shows."
    return (
        f"If these members made their errors independently, the ensemble would have {independent.error:.1%} error. "
        f"{conclusion}"
    )


def _next_step(result: Result, baselines: Baselines) -> Iterator[str]:
    """Suggest a change that was measured to be better, or else say where to look for one."""
    members, combiner = baselines.members, baselines.better_combiner
    error_to_beat = combiner.error if combiner else result.metrics["test/error"]
    # One model is cheaper than an ensemble, so it need not be clearly better to be worth a try.
    if members and members.single.error < error_to_beat - MIN_DIFFERENCE and baselines.beats_guessing(members.single):
        yield f"Next, try the {members.single_name} alone, which has {members.single.error:.1%} error."
    elif combiner:
        yield f"Next, try combiner={combiner.name}. With the same members, it has {combiner.error:.1%} error."
    elif not baselines.guess.is_clearly_worse:
        yield "Next, check that the true labels are right and match the rows. If they do, try more accurate members."
    elif members and members.shared_errors_matter:
        yield (
            "Next, try members that differ more, for example in their features or their learning algorithm. Expect to "
            "recover only a part of the cost, because all members tend to fail on noisy or ambiguous rows."
        )
    elif members and result.metrics["test/error"] > MIN_DIFFERENCE:
        yield "To lower the error further, try more accurate members."
