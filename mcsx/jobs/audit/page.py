"""The sentences, tables and figures of an audit's report."""

import math
from collections.abc import Iterator
from typing import Any

from mcsx.errors import counted, listing
from mcsx.fitting.thresholds import has_thresholds
from mcsx.jobs.audit import cost_page, sampling_page
from mcsx.jobs.audit.diagnosis import clear_slices
from mcsx.jobs.audit.formatting import (
    axis_title,
    cost_text,
    difference_text,
    display_value,
    gain_text,
    interval_text,
    score_text,
)
from mcsx.jobs.audit.outcome import AuditOutcome
from mcsx.jobs.audit.settings import OBJECTIVE_FOR_GUARANTEE
from mcsx.jobs.guarantee import page as guarantee_page
from mcsx.results.html.charts import Advice, Bars, Block, Figure, Line, Lines, Listing, clustered_map

# The bar chart of members' scores shows at most this many members.
_MAX_BARS = 30
# The predictors that the ensemble is compared with: each one's key in `Audit.scores`, and its label in figures.
_BASELINES = {"best_single": "best single member", "vote_of_all": "vote of all members"}
# A smaller ensemble does about as well if it loses at most this share of the gain over the best single member.
_NEGLIGIBLE_SHARE = 0.1


def main_findings(audit: AuditOutcome) -> list[str]:
    """Return the report's opening paragraphs: any guarantee, what to use, its score, and how sure the gain is."""
    if not audit.guarantee:
        return [*_describe_choice(audit), *sampling_page.findings(audit)]
    scope = f"The rest of this report is about the {audit.n_rows:,} rows that chose the rule, with none deferred."
    if audit.goal.name == OBJECTIVE_FOR_GUARANTEE[audit.guarantee.promise.kind]:
        scope += (
            f" The objective is {audit.goal.name} in place of accuracy, because a guarantee needs a rule that knows "
            "which rows it is sure of, and accuracy does not measure that."
        )
    return [*guarantee_page.findings(audit.guarantee), scope, *_describe_choice(audit), *sampling_page.findings(audit)]


def _describe_choice(audit: AuditOutcome) -> list[str]:
    if audit.pricing:
        return [*cost_page.main_findings(audit, audit.pricing), *_describe_slices(audit)]
    findings = [_describe_recommendation(audit)]
    if len(audit.members) == 1:
        return [*findings, *_describe_slices(audit)]
    if audit.keep == 1:
        findings.append(_describe_single_score(audit))
    else:
        findings += [_describe_scores(audit), _describe_verdict(audit)]
    findings += [*_describe_fewer_members(audit), *_describe_more_members(audit), *_describe_slices(audit)]
    if audit.use_ensemble:
        findings.append(
            f"The selector '{audit.selector}' chose the members{_describe_component(audit, audit.selector)} The "
            f"combiner '{audit.combiner}' merges their answers{_describe_component(audit, audit.combiner)}"
        )
    return findings


def _describe_recommendation(audit: AuditOutcome) -> str:
    if len(audit.members) == 1:
        text = (
            f"There is only one member, '{audit.best_single}'. The saved recommendation takes the vote of its samples."
        )
    elif audit.use_ensemble:
        text = (
            f"Keep {len(audit.selected)} of the {len(audit.members)} members: {listing(audit.selected, 12)}. The "
            "saved recommendation combines their answers into one prediction."
        )
    else:
        member_names = listing(audit.best_ensemble, 6)
        if audit.keep == 1 and max(audit.by_size) > 1:
            reason = "It is the best single member, and --keep 1 allows no more."
        elif len(audit.best_ensemble) == 1:
            reason = "It is the best single member, and the audit found no other member worth adding."
        elif audit.verdict == "likely":
            reason = (
                f"The best ensemble found ({member_names}) may be better, but --cautious recommends it only if the "
                "whole 95% interval of its gain is above zero."
            )
        else:
            reason = f"The best ensemble found ({member_names}) is not expected to beat this best single member."
        text = f"Use {audit.best_single} alone. {reason} The saved recommendation calibrates {audit.best_single}."
    if audit.recommendation.gains is not None and has_thresholds(audit.goal):
        text += f" Its decision thresholds are tuned for {audit.goal.heading()}."
    return text


def _describe_scores(audit: AuditOutcome) -> str:
    objective = audit.goal
    scores = {name: score_text(objective, value) for name, value in audit.scores.items()}
    baselines = f"{scores['best_single']} for the best single member ({audit.best_single})"
    # A vote gives counts rather than probabilities, so it is a baseline only for objectives that score decisions.
    if objective.reads == "decisions":
        baselines += f" and {scores['vote_of_all']} for a majority vote of all members"
    text = (
        f"On held-out rows, the ensemble's {objective.heading()} is "
        f"{_score_with_unit(audit, audit.scores['recommended'])}, against "
        f"{baselines}. In each cross-validation fold, the audit chose and tuned both the ensemble and the single "
        "member in the same way, without seeing the held-out rows."
    )
    return text + _describe_unscored_rows(audit)


def _score_with_unit(audit: AuditOutcome, score: float) -> str:
    return score_text(audit.goal, score) + (" nats" if audit.goal.unit == "bits" else "")


def _describe_single_score(audit: AuditOutcome) -> str:
    return (
        f"On held-out rows, the best single member's {audit.goal.heading()} is "
        f"{_score_with_unit(audit, audit.scores['best_single'])}. In each cross-validation fold, the audit chose "
        f"and tuned that member without seeing the held-out rows.{_describe_unscored_rows(audit)}"
    )


def _describe_unscored_rows(audit: AuditOutcome) -> str:
    if audit.n_scored == audit.n_rows:
        return ""
    return f" The audit used the earliest {counted(audit.n_rows - audit.n_scored, 'row')} only for training."


def _describe_fewer_members(audit: AuditOutcome) -> Iterator[str]:
    """Name the smallest ensemble that keeps nearly all of the gain, or else say what the next smaller one loses."""
    negligible = _NEGLIGIBLE_SHARE * max(0, audit.gain["mean"])
    smaller = {size: gain for size, gain in audit.size_gains.items() if 1 < size < len(audit.selected)}
    for size, gain in smaller.items():
        if gain["mean"] >= -negligible:
            comparison = "nearly as well as" if gain["mean"] < 0 else "at least as well as"
            yield (
                f"{size} members do {comparison} {len(audit.selected)}. Their held-out {audit.goal.heading()} is "
                f"{_score_with_unit(audit, audit.by_size[size])}, a difference of {gain_text(audit.goal, gain)}. "
                f"To get the smaller ensemble, run the audit again with --keep {size}."
            )
            return
    if smaller:
        size = max(smaller)
        ending = "." if smaller[size]["high"] < 0 else ", which could be chance."
        yield (
            f"Fewer members scored worse. With {size} instead of {len(audit.selected)} (--keep {size}), the difference "
            f"is {gain_text(audit.goal, smaller[size])}{ending}"
        )


def _describe_more_members(audit: AuditOutcome) -> Iterator[str]:
    largest_size = max(audit.by_size)
    if largest_size <= audit.keep or len(audit.best_ensemble) < audit.keep:
        return
    change = f"Allowing up to {largest_size} members instead of {audit.keep} (with --keep {largest_size})"
    gain = gain_text(audit.goal, audit.more_members)
    if audit.more_members["low"] > 0:
        yield f"{change} would add {gain}."
    else:
        yield f"{change} brings no clear gain. The difference is {gain}."


def _describe_slices(audit: AuditOutcome) -> Iterator[str]:
    """Say where the recommendation gains and loses, where it scores worst, and whether it uses the slices."""
    objective = audit.goal
    scored = [record for record in audit.slices if math.isfinite(record["recommended"])]
    if len(scored) < 2:
        return
    is_ensemble = audit.use_ensemble or audit.pricing is not None
    subject = "the plan" if audit.pricing else "the ensemble" if is_ensemble else "the best single member"
    key = "recommended" if is_ensemble else "best_single"
    worst, *_, best = sorted(scored, key=lambda record: objective.sign * record[key])
    text = (
        f"Across {len(scored)} slices, {subject}'s {objective.heading()} ranges from "
        f"{_score_with_unit(audit, worst[key])} in {_slice_name(worst)} to {_score_with_unit(audit, best[key])} in "
        f"{_slice_name(best)}."
    )
    if is_ensemble:
        text += f" {_describe_clear_slices(audit, scored)}"
    if _needs_slices(audit):
        yield f"{text} The members' weights differ by slice, so new rows need {_slice_column(audit)}."
    else:
        yield f"{text} The recommendation treats all slices alike."


def _describe_clear_slices(audit: AuditOutcome, records: list[dict[str, Any]]) -> str:
    better, worse = (_slice_gains_text(audit, clear) for clear in clear_slices(records))
    if not better and not worse:
        return "In every slice, its difference from the best single member could be chance."
    if not worse:
        return f"It clearly beats the best single member in {better}, and is not clearly worse in any slice."
    if not better:
        return f"It is clearly worse than the best single member in {worse}, and not clearly better in any slice."
    return f"It clearly beats the best single member in {better}, but is clearly worse in {worse}."


def _slice_name(record: dict[str, Any]) -> str:
    return f"'{record['slice']}'" if record["slice"] else "(none)"


def _slice_gains_text(audit: AuditOutcome, records: list[dict[str, Any]]) -> str:
    gains = [f"{_slice_name(record)} ({difference_text(audit.goal, record['gain'])})" for record in records]
    return listing(gains, 4)


def _needs_slices(audit: AuditOutcome) -> bool:
    return "slices" in audit.recommendation.combiner.needs


def _slice_column(audit: AuditOutcome) -> str:
    column = audit.recommendation.slices
    return f"the column '{column}'" if column else "a column with their slice"


def _describe_verdict(audit: AuditOutcome) -> str:
    gain = gain_text(audit.goal, audit.gain)
    if audit.verdict == "shown":
        return (
            f"The ensemble beats the best single member by {gain}. The whole interval is above zero, so the verdict "
            "is 'shown'."
        )
    if audit.verdict == "none":
        return f"No gain over the best single member was found, so the verdict is 'none'. The difference is {gain}."
    if audit.gain["mean"] > 0:
        return (
            f"The ensemble leads the best single member by {gain}. The gain is probably real but could be chance, so "
            "the verdict is 'likely'."
        )
    return (
        f"The ensemble differs from the best single member by {gain}, which could be chance. The ensemble's log-loss "
        "is better, so a gain is still probable and the verdict is 'likely'."
    )


def _describe_component(audit: AuditOutcome, title: str) -> str:
    """Return the end of a sentence that names a component: a colon and its description, or only a full stop."""
    description = audit.descriptions.get(title, "").rstrip(".")
    if not description:
        return "."
    return f": {description[0].lower()}{description[1:]}."


def background_findings(audit: AuditOutcome) -> list[str]:
    """Return the report's closing paragraphs: similar members, the information available, and what combiners lose."""
    if len(audit.members) == 1:
        return []
    if audit.information is None:
        return [_describe_similarity(audit), _describe_accuracy_limit(audit)]
    return [_describe_similarity(audit), _describe_information(audit), _describe_combination_loss(audit)]


def _describe_accuracy_limit(audit: AuditOutcome) -> str:
    if not audit.nobody_right:
        return "On every row, at least one member gave the true answer."
    return (
        f"On {audit.nobody_right:.1%} of the rows, no member gave the true answer. A combiner can only choose among "
        f"the members' answers, so none can score above {1 - audit.nobody_right:.1%} here. If some of those answers "
        "are right but are written differently, give your own function with the option normalise."
    )


def _describe_similarity(audit: AuditOutcome) -> str:
    if audit.duplicates:
        groups = [" = ".join(group if len(group) <= 6 else [*group[:6], "…"]) for group in audit.duplicates]
        text = f"These members are duplicates, with the same answer on every row: {listing(groups, 4)}."
    else:
        text = "No member duplicates another."
    if audit.alike:
        text += f" The most similar members are {'; '.join(_pair_text(pair) for pair in audit.alike[:3])}."
    return text


def _pair_text(pair: dict[str, Any]) -> str:
    correlation = f"correlation {pair['correlation']:.3f}, " if "correlation" in pair else ""
    return f"{pair['first']} and {pair['second']} ({correlation}same answer on {pair['same_answer']:.1%} of rows)"


def _describe_information(audit: AuditOutcome) -> str:
    information = audit.information
    assert information is not None
    bounds = information.error_bounds
    lowest_error = 1 - max(audit.held_out.values())
    loose_bound_note = " (a loose bound: the held-out error above is lower)" if bounds.upper > lowest_error else ""
    if bounds.lower > lowest_error:
        floor = (
            f"The estimate of the bits is probably too low: it implies at least {bounds.lower:.1%} error, but the "
            "held-out error is lower."
        )
    else:
        floor = (
            f"Probably no combiner can get below {bounds.lower:.1%} error, but this is not certain, because the "
            "estimate of the bits tends to be too low."
        )
    return (
        f"Knowing a row's true label takes {information.entropy:.3f} bits of information, where one bit is one "
        f"yes-or-no answer. Together, the members' answers give an estimated {information.bits:.3f} of these bits (95% "
        f"interval {information.low:.3f} to {information.high:.3f}). With that much information, the best possible "
        f"combiner has at most {bounds.upper:.1%} error{loose_bound_note}. {floor}"
    )


def _describe_combination_loss(audit: AuditOutcome) -> str:
    best, worst = audit.combiners[0], audit.combiners[-1]
    if best is worst:
        loss_sentence = (
            f"Using all the members, the combiner '{best['combiner']}' loses {best['loss_bits']:.3f} bits of the "
            "members' information about the true label."
        )
    else:
        loss_sentence = (
            f"Using all the members, the combiner '{best['combiner']}' loses the least of the members' information "
            f"about the true label ({best['loss_bits']:.3f} bits), and '{worst['combiner']}' loses the most "
            f"({worst['loss_bits']:.3f} bits)."
        )
    if best["loss_bits"] < 0:
        return (
            f"{loss_sentence} Compare these information losses with each other, not with zero: a loss can be negative "
            "when the estimate of the members' information is too low."
        )
    return (
        f"{loss_sentence} Compare these information losses with each other, not with zero: a predicted label does not "
        "say how confident it is, so even the best combiner loses some information."
    )


def members_caption(audit: AuditOutcome) -> str:
    text = (
        "The table scores each member alone, first on its original predictions and then after tuning. Tuning "
        "calibrates the member, and sets decision thresholds if the objective uses them."
    )
    if audit.recommendation.open:
        text = "The table scores each member alone."
    if audit.use_ensemble:
        text += " A kept member's weight is its share of the influence on the combined probabilities."
    if audit.pricing:
        return f"{text} A weak member can be in the plan because it is cheap, and a strong one can be too expensive."
    return f"{text} A member that is weak alone can still be chosen, if it is right where the others are wrong."


def member_rows(audit: AuditOutcome) -> list[dict[str, str]]:
    rows = []
    for record in audit.members:
        row = {"member": record["member"], "kept": record["kept"]}
        if audit.pricing:
            row["price"] = cost_text(audit.pricing.costs[record["member"]])
        row[audit.goal.heading()] = score_text(audit.goal, record["score"])
        if not audit.recommendation.open:
            row["tuned"] = score_text(audit.goal, record["tuned_score"])
        if audit.use_ensemble:
            row["weight"] = f"{record['weight']:.0%}" if record["kept"] == "yes" and record["weight"] >= 0 else ""
        row["why"] = record["reason"]
        rows.append(row)
    return rows


def _pair_rows(audit: AuditOutcome) -> list[dict[str, str]]:
    rows = []
    for pair in audit.alike:
        row = {"pair": f"{pair['first']} and {pair['second']}"}
        if "correlation" in pair:
            row["correlation"] = f"{pair['correlation']:.3f}"
        row["same answer"] = f"{pair['same_answer']:.1%}"
        if "shared_bits" in pair:
            row["shared bits"] = f"{pair['shared_bits']:.3f}"
        rows.append(row)
    return rows


def _combined_name(audit: AuditOutcome) -> str:
    return "plan" if audit.pricing else "ensemble"


def slice_rows(audit: AuditOutcome) -> list[dict[str, str]]:
    objective = audit.goal
    return [
        {
            "slice": record["slice"] or "(none)",
            "rows": f"{record['rows']:,}",
            "best single": score_text(objective, record["best_single"]),
            _combined_name(audit): score_text(objective, record["recommended"]),
            "gain": difference_text(objective, record["gain"]),
            "95% interval": interval_text(objective, record["low"], record["high"]),
        }
        for record in audit.slices
    ]


def page_blocks(audit: AuditOutcome) -> Iterator[Block]:
    """Yield the report's tables and figures, in the order in which the page shows them."""
    yield _usage_advice(audit)
    yield from sampling_page.blocks(audit)
    yield Listing("Why each member is kept or left out", members_caption(audit), member_rows(audit), "members.csv")
    if audit.slices:
        caption = (
            f"The {axis_title(audit.goal)} on the held-out rows of each slice (subgroup of the rows). Among many "
            "slices, a 95% interval can exclude zero by chance. So the findings above call a difference clear only if "
            "it passes a stricter test."
        )
        yield Listing("Scores by slice", caption, slice_rows(audit), "slices.csv")
    if not audit.pricing:
        yield _ensemble_size_figure(audit)
    yield _member_scores_figure(audit)
    if audit.alike:
        caption = "If two members are near copies, one of them may be enough."
        if audit.information:
            caption += (
                " Shared bits is the mutual information of the pair: how much one member's answer tells about the "
                "other's."
            )
        yield Listing("The most similar pairs of members", caption, _pair_rows(audit), "pairs.csv")
    if audit.information is None:
        yield _combiner_accuracy_listing(audit)
        return
    if len(audit.members) > 2:
        yield clustered_map(*audit.redundancy, "redundancy.csv")
    yield from _combiner_blocks(audit)
    yield _error_bounds_figure(audit)


def describe_new_files(audit: AuditOutcome) -> str:
    """Say what the files that are given to `mcsx apply` must hold."""
    slices = f" and {_slice_column(audit)}" if _needs_slices(audit) else ""
    return f"New rows need the kept members' predictions{slices}, but no true labels."


def _usage_advice(audit: AuditOutcome) -> Advice:
    command = audit.apply_command
    if command:
        text = (
            "Run this command in the folder where you ran the audit. As printed, it writes a label for each audited "
            "row. To label new rows, put their files in place of the audited ones."
        )
    else:
        command = "mcsx apply recommendation.json NEW_FILE --out labels.csv"
        text = "Run this command in the folder of the saved audit, with your file of new rows in place of NEW_FILE."
        if _needs_slices(audit) and not audit.recommendation.slices:
            command += " --slices slice"
            text += " Name the column of slices 'slice'."
    text += f" {describe_new_files(audit)} In Python, call audit.recommendation.predict(new)."
    if audit.guarantee:
        text += " The column 'deferred' marks the rows for a person. In Python, accepts(new) is False for them."
    if audit.pricing:
        text += " To call each member only on the rows that need it, use audit.recommendation.ask(members, X)."
    return Advice("Use the recommendation", text, command)


def _ensemble_size_figure(audit: AuditOutcome) -> Figure:
    objective, sizes = audit.goal, list(audit.by_size)
    lines = [Line("ensemble", sizes, [display_value(objective, score) for score in audit.by_size.values()])]
    for key, label in _BASELINES.items():
        if key == "best_single" or objective.reads == "decisions":
            score = display_value(objective, audit.scores[key])
            lines.append(Line(label, [sizes[0], sizes[-1]], [score, score], dashed=True))
    return Figure(
        "members_kept",
        "What each further member is worth",
        "The ensemble's score on held-out rows, for smaller and larger limits on its size. The ensemble is chosen "
        "again in each cross-validation fold. Where the curve levels off, more members add cost but no gain.",
        [Lines(lines, "maximum ensemble size", f"held-out {axis_title(objective)}")],
        "audit.json",
    )


def _member_scores_figure(audit: AuditOutcome) -> Figure:
    objective = audit.goal
    # Open answers are not tuned, so their figure shows the same scores as the table of members.
    key, tuning = (
        ("score", "") if audit.recommendation.open else ("tuned_score", ", after calibration and threshold tuning")
    )
    records = sorted(audit.members[:_MAX_BARS], key=lambda record: -objective.sign * record[key])
    scores = [display_value(objective, record[key]) for record in records]
    shows_all = len(records) == len(audit.members)
    return Figure(
        "members",
        "Each member's score" if shows_all else "Scores of the kept members and the best of the rest",
        f"The score of each member alone on all rows{tuning}; {objective.direction} is "
        "better. The kept members are orange.",
        [Bars([record["member"] for record in records], scores, axis_title(objective), audit.selected)],
        "members.csv",
    )


def _combiner_blocks(audit: AuditOutcome) -> Iterator[Block]:
    names = [record["combiner"] for record in audit.combiners]
    yield Figure(
        "combination_loss",
        "How much information each combiner loses",
        "Each combiner uses all the members, and is scored on held-out rows. Its loss is the information about the "
        "true label in the members' answers, minus the information in the combiner's prediction. A smaller loss is "
        "better. A loss can be negative, because the estimate of the members' information tends to be too low.",
        [
            Bars(names, [record["loss_bits"] for record in audit.combiners], "combination loss (bits)"),
            Bars(names, [record["accuracy"] for record in audit.combiners], "accuracy (share of rows)"),
        ],
        "audit.json",
    )
    rows = [{"combiner": name, "how it decides": audit.descriptions.get(name, "")} for name in names]
    yield Listing("The combiners", "To see a combiner's options, give its name as in: mcsx plugins vote", rows)


def _combiner_accuracy_listing(audit: AuditOutcome) -> Listing:
    rows = [
        {
            "combiner": record["combiner"],
            "accuracy": f"{record['accuracy']:.1%}",
            "how it decides": audit.descriptions.get(record["combiner"], ""),
        }
        for record in audit.combiners
    ]
    caption = (
        "Each combiner uses all the members, and is scored on held-out rows. Combiners that need classes, such as "
        "stacking, cannot be used with open answers."
    )
    return Listing("The combiners", caption, rows)


def _error_bounds_figure(audit: AuditOutcome) -> Figure:
    assert audit.information is not None
    bounds = audit.information.error_bounds
    errors = {"lower bound (not guaranteed)": bounds.lower, _combined_name(audit): 1 - audit.held_out["recommended"]}
    for key, label in _BASELINES.items():
        errors[label] = 1 - audit.held_out[key]
    errors["upper bound for the best combiner"] = bounds.upper
    return Figure(
        "bounds",
        "The errors reached, and their theoretical bounds",
        "The two bounds show how low the error could be with the best possible combiner of all the members. Its error "
        "is at most the upper bound (Hellman-Raviv), and may be far less if there are many classes. It may even be "
        "below the lower bound (Fano), because mcsx tends to underestimate the information in the members' answers.",
        [Bars(list(errors), list(errors.values()), "error (share of rows)")],
        "audit.json",
    )
