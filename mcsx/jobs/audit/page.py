"""Build an audit's report: its sentences, tables and figures."""

from collections.abc import Iterator
from typing import Any

from mcsx.errors import listing
from mcsx.jobs.audit import cost_page
from mcsx.jobs.audit.formatting import (
    axis_title,
    cost_text,
    difference_text,
    gain_text,
    interval_text,
    printed,
    score_text,
)
from mcsx.jobs.audit.outcome import AuditOutcome
from mcsx.results.html.charts import Advice, Bars, Block, Figure, Line, Lines, Listing, clustered_map


def decision(found: AuditOutcome) -> list[str]:
    if found.pricing:
        return cost_page.decision(found, found.pricing)
    return [sentence for part in (_advice, _scores, _certainty, _room, _method) if (sentence := part(found))]


def _method(found: AuditOutcome) -> str:
    if not found.use_ensemble:
        return ""

    def explained(title: str) -> str:
        text = found.descriptions.get(title, "").rstrip(".")
        return f"'{title}' ({text[0].lower()}{text[1:]})" if text else f"'{title}'"

    return f"The members were chosen by {explained(found.selector)}, and are combined by {explained(found.combiner)}."


def _most_alike(found: AuditOutcome) -> str:
    pairs = [f"{pair['first']} and {pair['second']} ({_likeness(pair)})" for pair in found.alike[:3]]
    return f"The most alike are {'; '.join(pairs)}."


def _likeness(pair: dict[str, Any]) -> str:
    correlation = f"correlation {pair['correlation']:.3f}, " if "correlation" in pair else ""
    return f"{correlation}same answer on {pair['same_answer']:.1%} of rows"


def _advice(found: AuditOutcome) -> str:
    tuned = " Its thresholds are tuned for " + found.goal.heading() + "."
    tuned *= found.recommendation.gains is not None
    if found.use_ensemble:
        return (
            f"Keep {len(found.selected)} of the {len(found.members)} members: {listing(found.selected, 12)}. The "
            f"saved recommendation combines them by the combiner '{found.combiner}'.{tuned}"
        )
    if len(found.best_ensemble) == 1:
        why = "no other member adds to it"
    else:
        how = "shown" if found.verdict == "likely" else "expected"
        why = f"the best ensemble found ({listing(found.best_ensemble, 6)}) is not {how} to beat it"
    return f"Use the single model {found.best_single}: {why}. The saved recommendation calibrates it.{tuned}"


def _scores(found: AuditOutcome) -> str:
    goal = found.goal
    score = {name: score_text(goal, value) for name, value in found.scores.items()}
    in_nats = " nats" * (goal.unit == "bits")
    # The shares of a vote are no probabilities.
    vote = f", and {score['vote_of_all']} for the vote of all" * (goal.reads == "decisions")
    later = f" The earliest {found.n_rows - found.n_scored:,} rows are only learned from."
    return (
        f"On rows that played no part in the choice, {goal.heading()} is {score['recommended']}{in_nats} for an "
        f"ensemble chosen in this way, against {score['best_single']} for the best single member with the same "
        f"tuning{vote}.{later * (found.n_scored < found.n_rows)}"
    )


def _certainty(found: AuditOutcome) -> str:
    gain = gain_text(found.goal, found.gain)
    if found.verdict == "shown":
        return f"The gain over that member is shown: {gain}."
    if found.verdict == "none":
        return f"No gain is found: the difference is {gain}."
    if found.gain["mean"] > 0:
        return f"A gain is likely, but these rows do not show it beyond doubt: {gain}."
    return f"These rows show {gain}, which is within noise. A gain is still likely: by log-loss the ensemble leads."


def _room(found: AuditOutcome) -> str:
    most = max(found.by_size)
    if most <= found.keep or len(found.best_ensemble) < found.keep:
        return ""
    return (
        f"A ceiling of {most} members, in place of {found.keep}, would add {gain_text(found.goal, found.more_members)}."
    )


def background(found: AuditOutcome) -> list[str]:
    information, bounds = found.information, found.information.error_bounds
    least, most = found.combiners[0], found.combiners[-1]
    copies = listing((" = ".join(group[:6]) + " = …" * (len(group) > 6) for group in found.duplicates), 4)
    loose = ", though the audit already does better" if bounds.upper > 1 - max(found.held_out.values()) else ""
    rest = "" if least is most else f", the least, and {most['combiner']} the most, {most['loss_bits']:.3f}"
    caution = (
        "a loss is negative where the estimate errs low"
        if least["loss_bits"] < 0
        else "a label discards confidence, so even the best loses some"
    )
    duplicates = (
        f"Duplicates, with the same answer on every row: {copies}." if copies else "No member duplicates another."
    )
    return [
        f"{duplicates} {_most_alike(found)}" if found.alike else duplicates,
        f"All members' answers together carry at least about {information.bits:.3f} of the truth's "
        f"{information.entropy:.3f} bits, a bit being one yes-or-no answer (95% interval {information.low:.3f} to "
        f"{information.high:.3f}). So the best possible "
        f"combiner errs on at most {bounds.upper:.1%} of rows{loose}. It may not get below {bounds.lower:.1%}, but "
        "that is no guarantee, since the estimate errs low.",
        f"Given all members, {least['combiner']} loses {least['loss_bits']:.3f} bits of that information{rest}. "
        f"Compare combiners with each other, not with zero: {caution}.",
    ]


def member_rows(found: AuditOutcome) -> list[dict[str, str]]:
    goal = found.goal
    return [
        {
            "member": record["member"],
            "kept": record["kept"],
            **({"price": cost_text(found.pricing.costs[record["member"]])} if found.pricing else {}),
            goal.heading(): score_text(goal, record["score"]),
            "tuned": score_text(goal, record["tuned_score"]),
            "why": record["reason"],
        }
        for record in found.members
    ]


def pair_rows(found: AuditOutcome) -> list[dict[str, str]]:
    return [
        {
            "pair": f"{pair['first']} and {pair['second']}",
            **({"correlation": f"{pair['correlation']:.3f}"} if "correlation" in pair else {}),
            "same answer": f"{pair['same_answer']:.1%}",
            "shared bits": f"{pair['shared_bits']:.3f}",
        }
        for pair in found.alike
    ]


def slice_rows(found: AuditOutcome) -> list[dict[str, str]]:
    goal = found.goal
    return [
        {
            "slice": record["slice"] or "(none)",
            "rows": f"{record['rows']:,}",
            "single": score_text(goal, record["best_single"]),
            "ensemble": score_text(goal, record["recommended"]),
            "gain": difference_text(goal, record["gain"]),
            "95% interval": interval_text(goal, record["low"], record["high"]),
        }
        for record in found.slices
    ]


_MOST_BARS = 30
_RIVALS = [("best single member", "best_single"), ("vote of all", "vote_of_all")]


def blocks(found: AuditOutcome) -> Iterator[Block]:
    if found.pricing:
        yield from cost_page.blocks(found, found.pricing)
    yield Advice(
        "Use it",
        "The recommendation is saved beside this page. Give it new predictions by the members kept, and it writes a "
        "label for each row. In Python: audit.recommendation.predict(new)."
        + " To call each member only where it is needed: recommendation.ask(members, X)."
        * bool(found.pricing),
        "mcsx apply recommendation.json NEW_FILE --out labels.csv",
    )
    yield Listing(
        "Why each member is kept or left out",
        "Each member's score as it is given, and once it is calibrated and has its thresholds. What it adds is "
        "measured on held-out rows, beside those kept; plus is better.",
        member_rows(found),
        "members.csv",
    )
    if found.slices:
        yield Listing(
            "Each slice", f"Held-out {axis_title(found.goal)} within each slice.", slice_rows(found), "slices.csv"
        )
    if not found.pricing:
        yield _by_size(found)
    yield _members(found)
    yield from _background(found)


def _by_size(found: AuditOutcome) -> Figure:
    goal, sizes = found.goal, list(found.by_size)
    lines = [Line("ensemble", sizes, [printed(goal, score) for score in found.by_size.values()])]
    for label, key in _RIVALS if goal.reads == "decisions" else _RIVALS[:1]:
        lines.append(Line(label, [sizes[0], sizes[-1]], [printed(goal, found.scores[key])] * 2, dashed=True))
    return Figure(
        "members_kept",
        "What each further member is worth",
        "The ensemble chosen within each fold under a lower or a higher ceiling, on rows that played no part in the "
        "choice. Where the curve levels off, more members cost without gain.",
        [Lines(lines, "most members kept", f"held-out {axis_title(goal)}")],
        "audit.json",
    )


def _members(found: AuditOutcome) -> Figure:
    goal = found.goal
    shown = sorted(found.members[:_MOST_BARS], key=lambda record: -goal.sign * record["tuned_score"])
    scores = [printed(goal, record["tuned_score"]) for record in shown]
    return Figure(
        "members",
        "The members" if len(shown) == len(found.members) else "The members kept, and the best of the rest",
        f"Each alone, tuned, on all rows; {goal.direction} is better. Those kept are orange.",
        [Bars([record["member"] for record in shown], scores, axis_title(goal), found.selected)],
        "members.csv",
    )


def _background(found: AuditOutcome) -> Iterator[Block]:
    if found.alike:
        reading = "Of two near copies, one may do. Shared bits are what one's answer tells about the other's."
        yield Listing("The most alike pairs", reading, pair_rows(found), "pairs.csv")
    if len(found.members) > 2:
        yield clustered_map(*found.redundancy, "redundancy.csv")
    names = [record["combiner"] for record in found.combiners]
    yield Figure(
        "combination_loss",
        "What each combiner loses",
        "With all members, held out. The loss is the information in the members' answers less that in the "
        "combiner's decision; shorter is better. It can be negative, since the estimate errs low.",
        [
            Bars(names, [record["loss_bits"] for record in found.combiners], "combination loss (bits)"),
            Bars(names, [record["accuracy"] for record in found.combiners], "accuracy (share of rows)"),
        ],
        "audit.json",
    )
    rows = [{"combiner": name, "how it decides": found.descriptions.get(name, "")} for name in names]
    yield Listing("The combiners", "mcsx plugins NAME shows each one's options.", rows)
    bounds = found.information.error_bounds
    errors = {
        "floor (indicative)": bounds.lower,
        **{label: 1 - found.held_out[key] for label, key in [("ensemble", "recommended"), *_RIVALS]},
        "ceiling for the best combiner": bounds.upper,
    }
    yield Figure(
        "bounds",
        "The bounds against the error reached",
        "The best possible combiner of all the answers errs no more than the ceiling (Hellman-Raviv), which is "
        "loose for many classes. The floor (Fano) rests on an estimate that errs low, so it is no guarantee.",
        [Bars(list(errors), list(errors.values()), "error (share of rows)")],
        "audit.json",
    )
