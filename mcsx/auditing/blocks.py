"""The figures and tables of an audit's page."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mcsx.auditing import plan_findings
from mcsx.auditing.findings import member_rows, pair_rows, slice_rows
from mcsx.auditing.numbers import axis_title, printed
from mcsx.report.charts import Advice, Bars, Block, Figure, Line, Lines, Listing, clustered_map

if TYPE_CHECKING:
    from mcsx.auditing.outcome import Audit

_MOST_BARS = 30
_RIVALS = [("best single member", "best_single"), ("vote of all", "vote_of_all")]


def blocks(found: "Audit") -> Iterator[Block]:
    if found.pricing:
        yield from plan_findings.blocks(found, found.pricing)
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


def _by_size(found: "Audit") -> Figure:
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


def _members(found: "Audit") -> Figure:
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


def _background(found: "Audit") -> Iterator[Block]:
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
