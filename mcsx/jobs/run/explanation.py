"""The sentences that explain a run: how good the ensemble is, why, and what to try next.

Each sentence compares the ensemble with a baseline on the test rows. A gain, a loss or a cause is stated only if the
difference exceeds the noise.
"""

from collections.abc import Iterator

from mcsx.jobs.run.baselines import HALF_A_POINT, MIN_DIFFERENCE, Baseline, Baselines, MemberBaselines, enough_members
from mcsx.jobs.run.class_errors import hidden_failure, hidden_success
from mcsx.results.result import Result

# If a lead over guessing is this large and still within the noise, the test rows are too few to say anything.
_LARGE_LEAD = 0.1
# More varied members are suggested only if shared errors cost at least this share of the possible gain.
_LARGE_COST = 1 / 3


def explain(result: Result) -> list[str]:
    """Return the sentences that explain a run's test error, starting with the verdict."""
    error = result.metrics["test/error"]
    if result.data.get("memorised"):
        return [
            f"The ensemble has {error:.1%} error on the rows that it was trained on. This says little about new rows, "
            "so mcsx does not analyse it. To test on held-out rows, use protocol=kfold."
        ]
    baselines = Baselines.of(result)
    if baselines is None:
        return [f"The ensemble has {error:.1%} error on the test rows."]
    verdict, *reasons = _verdict_and_reasons(result, baselines)
    return [verdict, *_what_the_error_hides(result, baselines), *reasons, *_next_step(result, baselines)]


def _verdict_and_reasons(result: Result, baselines: Baselines) -> list[str]:
    error, guess, members = result.metrics["test/error"], baselines.guess, baselines.members
    against_guessing = f"{error:.1%} error on the test rows, against {_guessing(guess)}."
    if not guess.is_clearly_worse:
        noise = f" {_within_noise(guess)}" if guess.difference > MIN_DIFFERENCE else ""
        if guess.difference > _LARGE_LEAD:
            return [f"There are too few test rows to judge the ensemble. It has {against_guessing}{noise}"]
        return [f"The ensemble's error is no better than guessing. It has {against_guessing}{noise}"]
    if members is None:
        return [
            f"The ensemble has {against_guessing}",
            "The members are the stages of one boosted model. Each only corrects the earlier ones, so they are not "
            "scored separately.",
        ]
    if result.data["most_members"] == 1:
        return [f"There is only one member, so nothing is combined. It has {against_guessing}"]
    return [_gain(error, members), _member_quality(result, members, baselines), _shared_errors(error, members)]


def _points(difference: float) -> str:
    return f"{100 * abs(difference):.1f}"


def _guessing(guess: Baseline) -> str:
    return f"{guess.error:.1%} for always guessing the most common class"


def _within_noise(baseline: Baseline) -> str:
    return f"The difference is within the noise (±{_points(baseline.noise)} percentage points)."


def _what_the_error_hides(result: Result, baselines: Baselines) -> Iterator[str]:
    if (abstentions := result.metrics.get("test/abstention_share", 0)) > HALF_A_POINT:
        yield (
            f"A missing answer counts as an error here. The average member gives no answer on {abstentions:.1%} of the "
            f"test rows, and {result.metrics['test/unanswered_share']:.1%} of the rows get no answer from any member."
        )
    if rare := hidden_failure(result):
        yield (
            f"The classes are imbalanced, and the overall error hides a failure. The class '{rare.label}' has "
            f"{rare.share_of_rows:.1%} of the rows, and the ensemble is wrong on {rare.error:.0%} of them."
        )
    if not baselines.guess.is_clearly_worse and (balanced := hidden_success(result)):
        yield (
            "The ensemble does tell the imbalanced classes apart. If every class counts equally, its error is "
            f"{balanced[0]:.1%}, against {balanced[1]:.1%} for guessing."
        )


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
        f"The ensemble has {error:.1%} error on the test rows, against {single.error:.1%} for {members.single_name}. "
        f"{conclusion}"
    )


def _member_quality(result: Result, members: MemberBaselines, baselines: Baselines) -> str:
    quality = f"The average member has {members.average.error:.1%} error, against {_guessing(baselines.guess)}."
    # A trained combiner can gain in other ways: by decoding the answers, or by correcting a bias that members share.
    averaging_works = members.possible_gain > MIN_DIFFERENCE and baselines.beats_guessing(members.independent)
    some_member_is_right = result.metrics["test/oracle_error"] <= result.metrics["test/error"]
    if members.combining_gains and averaging_works and some_member_is_right:
        return f"{quality} Combining works because the members often fail on different rows."
    return quality


def _shared_errors(error: float, members: MemberBaselines) -> str:
    """Say what the members' shared errors cost, by comparing the ensemble with the same members made independent."""
    independent = members.independent
    independence_hurts = members.possible_gain < -independent.noise
    if members.lost_share:
        share = f"{members.lost_share:.0%}" if members.lost_share < 0.995 else "all"
        conclusion = (
            f"So their shared errors cost {_points(independent.difference)} percentage points, and cancel {share} of "
            "what combining could gain over the average member."
        )
    elif independent.is_clearly_worse and members.combining_gains and not independence_hurts:
        conclusion = f"The real ensemble has only {error:.1%}, so the members complement each other."
    elif independent.is_clearly_better or independence_hurts:
        conclusion = "The average member does as well or better, so this combiner would not gain from more diversity."
    elif independent.is_clearly_worse:
        conclusion = f"The real ensemble has {error:.1%}, so shared errors cost nothing with this combiner."
    else:
        conclusion = f"The real ensemble has {error:.1%}, so shared errors have no clear cost with this combiner."
    return (
        f"If these members made their errors independently, the ensemble would have {independent.error:.1%} error. "
        f"{conclusion}"
    )


def _next_step(result: Result, baselines: Baselines) -> Iterator[str]:
    """Suggest a change that was measured to be better, or else say where to look for one."""
    error, members, combiner = result.metrics["test/error"], baselines.members, baselines.better_combiner
    error_to_match = combiner.error if combiner else error
    is_combined = result.data["most_members"] > 1
    # One model is cheaper than an ensemble, so it is worth a try if it is merely as good.
    if (
        members
        and is_combined
        and members.single.error < error_to_match + MIN_DIFFERENCE
        and baselines.beats_guessing(members.single)
    ):
        yield f"Next, try {members.single_name}, which has {members.single.error:.1%} error and is cheaper."
    elif combiner:
        yield f"Next, try combiner={combiner.name}. With the same members, it has {combiner.error:.1%} error."
    elif result.metrics.get("test/unanswered_share", 0) > error / 2:
        yield "Next, add members that answer the rows which now get no answer. Those rows cause most of the error."
    elif not baselines.guess.is_clearly_worse:
        yield _after_guessing(result, baselines.guess)
    elif members and members.lost_share > _LARGE_COST:
        yield (
            "Next, try more accurate members, or members that differ more in their features or algorithms. Some shared "
            "errors cannot be avoided, because all members fail on noisy or ambiguous rows."
        )
    elif is_combined and error > HALF_A_POINT:
        changes = "more accurate members" if enough_members(result) else "more members, or more accurate ones"
        yield f"To lower the error further, try {changes}."


def _after_guessing(result: Result, guess: Baseline) -> str:
    """Suggest the next step for an ensemble whose error is not clearly below that of guessing."""
    if guess.difference > _LARGE_LEAD:
        return "Next, test on more rows, for example with protocol=kfold or with more data."
    if hidden_success(result):
        return "Next, judge the ensemble by its balanced accuracy or its AUC, with metrics=[default,scores]."
    if hidden_failure(result):
        return "Next, give the rare class more weight, for example with combiner=stacking combiner.balanced=true."
    return "Next, try more accurate members. If none beats guessing, check that the true labels match the rows."
