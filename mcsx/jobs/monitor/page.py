"""The sentences, tables and figures of the monitor's report."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mcsx.errors import counted, listing
from mcsx.jobs.monitor.changes import ALL_MEMBERS, THE_RULE
from mcsx.jobs.monitor.labelled import ACCURACY, GUARANTEE, MIN_ROWS_FOR_NEW_MODEL
from mcsx.jobs.monitor.outcome import MonitorOutcome
from mcsx.jobs.monitor.signals import ABSTENTION, DISAGREEMENT
from mcsx.results.html.charts import Advice, Bars, Block, Figure, Line, Lines, Listing

_MAX_DRAWN_MEMBERS = 30
# A trend is drawn only for the proportions that changed most clearly.
_MAX_LINES = 4
_STATUSES = {
    "holds": "holds on these rows",
    "unknown": "is neither confirmed nor refuted",
    "doubtful": "probably no longer holds, though the evidence is too weak for an alarm",
    "broken": "no longer holds",
}
_OBSTACLES = {
    "few members": "That takes at least three members, so that one can stand out from the others.",
    "cascade": "The cascade's later members answered only the rows that reached them, and a change in an earlier "
    "member changes which rows those are. To find out, call every member on a random sample of rows, and monitor that.",
    "weak evidence": "No member stands out clearly from the others, and the others have not clearly moved. More rows "
    "may settle it.",
}


def sentences(found: MonitorOutcome) -> Iterator[str]:
    """Yield the findings, with the verdict first."""
    yield _verdict(found)
    if workload := _workload(found):
        yield workload
    yield _accuracy(found)
    if found.guarantee:
        yield _guarantee(found)
    yield from (_new_model(record) for record in found.new_models)


def _example(found: MonitorOutcome, *subjects: str) -> str:
    """Describe the clearest change in the answers, in one of `subjects` if they have any."""
    alarms = [check for check in found.checks if check["alarm"] and check["signal"] not in (ACCURACY, GUARANTEE)]
    check = next((check for check in alarms if check["subject"] in subjects), alarms[0])
    return (
        f"{_subject(check)} {check['signal']} in {check['new']:.1%} of cases, against {check['baseline']:.1%} in the "
        "baseline"
    )


def _subject(check: dict[str, Any]) -> str:
    return "the average member" if check["subject"] == ALL_MEMBERS else check["subject"]


def _verdict(found: MonitorOutcome) -> str:
    if found.cause == "none":
        return f"No alarm: the answers on these {counted(found.n_rows, 'row')} do not differ clearly from the baseline."
    if found._obstacle == "labels only":
        return (
            "Alarm: the labelled rows show more errors than expected, although the members' answers look as before. "
            "The rows, or the way in which they are labelled, may have changed."
        )
    if found._obstacle:
        return (
            f"Alarm: the answers have changed. Most clearly, {_example(found)}. mcsx cannot tell whether a member or "
            f"the rows changed. {_OBSTACLES[found._obstacle]}"
        )
    if found.cause == "rows":
        return (
            "Alarm: the rows have probably changed. Several members moved together, and none stands out: "
            f"{_example(found, ALL_MEMBERS)}. A change that reaches most members, such as new preprocessing or "
            "an outage, would look the same."
        )
    evidence = "; ".join(_example(found, name) for name in found.changed[:3])
    verb, pronoun = ("has", "it") if len(found.changed) == 1 else ("have", "them")
    others = f"Apart from their disagreement with {pronoun}, the other members show no clear change."
    if found.cause == "members and rows":
        others = "The other members moved too, though far less, so the rows have probably changed as well."
    return (
        f"Alarm: {listing(found.changed)} {verb} changed. On the new rows, {evidence}. {others} Check whether a model, "
        "its prompt or its input was replaced."
    )


def _workload(found: MonitorOutcome) -> str:
    parts = []
    if any((deferred := found.deferred).values()):
        parts.append(
            f"The rule defers {deferred['new']:.1%} of the rows to a person, against {deferred['baseline']:.1%} in the "
            "baseline."
        )
    if cost := found.cost:
        prices = "the new rows' own costs" if found._has_own_costs else "the audit's prices"
        parts.append(
            f"At {prices}, the members cost {cost['new']:.3g} per row, against {cost['baseline']:.3g} in the baseline."
        )
    return " ".join(parts)


def _estimate_text(measured: dict[str, Any]) -> str:
    return f"{measured['estimate']:.1%} (95% interval {measured['low']:.1%} to {measured['high']:.1%})"


def _accuracy(found: MonitorOutcome) -> str:
    if not found.accuracy:
        return (
            "The accuracy on these rows is unknown, because it can fall even while the answers look the same. To "
            f"measure it, label the {counted(len(found.to_label), 'random row')} in to_label.csv."
        )
    text = (
        f"The rule's accuracy{', including the deferred rows,' if found.deferred.get('new') else ''} is "
        f"{_estimate_text(found.accuracy)}, from {counted(found.n_random, 'labelled row')}."
    )
    for check in found.checks:
        if check["signal"] == ACCURACY:
            relation = "clearly below" if check["alarm"] else "not clearly below"
            text += f" That is {relation} the {check['baseline']:.1%} that was measured when the rule was made."
    return text


def _guarantee(found: MonitorOutcome) -> str:
    promised, measured = found.recommendation.guarantee, found.guarantee
    assert promised is not None
    quantity, bound = ("error", "at most") if promised.positive is None else ("recall", "at least")
    promise = f"The guarantee of {bound} {100 * promised.limit:g}% {quantity}"
    if not found.n_random:
        return f"{promise} assumes rows and members like the audited ones. Only labels can show that it still holds."
    if not measured["rows"]:
        return f"{promise} cannot be checked, because it covers none of the labelled rows."
    advice = ""
    if measured["status"] == "broken":
        advice = " Audit again on recent labelled rows."
    elif measured["status"] != "holds" and found.to_label:
        advice = f" To narrow the interval, label the {counted(len(found.to_label), 'row')} in to_label.csv."
    rows = counted(measured["rows"], "labelled row" if promised.positive is None else "labelled positive row")
    return (
        f"{promise} {_STATUSES[measured['status']]}: on the {rows} that it covers, the {quantity} is "
        f"{_estimate_text(measured)}.{advice}"
    )


def _new_model(record: dict[str, Any]) -> str:
    name = record["model"]
    if record["verdict"] == "unknown":
        return (
            f"{name} is a new model. To test whether it would help, mcsx needs at least {MIN_ROWS_FOR_NEW_MODEL} "
            "random labelled rows, from at least ten groups if the rows have groups."
        )
    gain, low, high = (f"{100 * record[key]:+.1f}" for key in ("gain", "low", "high"))
    effect = f"changes the accuracy by {gain} points in cross-validation (95% interval {low} to {high})"
    if record["verdict"] == "shown":
        return f"Adding the new model {name} would beat the deployed rule: it {effect}. Audit again with it."
    doubt = ", but refitting the rule without it may gain as much" if record["low"] > 0 else ""
    return f"Adding the new model {name} is not shown to help: it {effect}{doubt}."


def check_rows(checks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Format the checks for a table."""
    return [
        {
            "who": _subject(check),
            "how often it": check["signal"],
            "baseline": f"{check['baseline']:.1%}" + (" (limit)" if check["signal"] == GUARANTEE else ""),
            "new rows": f"{check['new']:.1%}",
            "alarm": "yes" if check["alarm"] else "",
        }
        for check in checks
        if check["baseline"] + check["new"] > 0
    ]


def blocks(found: MonitorOutcome, add_labels_command: str) -> Iterator[Block]:
    if panels := [*_member_bars(found, DISAGREEMENT.name), *_member_bars(found, ABSTENTION.name)]:
        reading = (
            "Each bar shows the new rows, and its diamond shows the baseline. If one bar has moved much further than "
            "the others, that member has changed. If all have moved about equally, the rows have changed."
        )
        yield Figure("members", "How each member has moved", reading, panels, "checks.csv")
    if rule_checks := [c for c in _rule_checks(found) if c["baseline"] + c["new"] > 0]:
        rule_checks.sort(key=lambda check: check["signal"])
        names, new, baseline = ([check[key] for check in rule_checks] for key in ("signal", "new", "baseline"))
        moved = [check["signal"] for check in rule_checks if check["alarm"]]
        bars = Bars(names, new, "share of rows", moved, kept_suffix=" (changed)", baselines=baseline)
        reading = "Each bar shows the new rows, and its diamond shows the baseline."
        yield Figure("rule", "What the rule does", reading, [bars], "checks.csv")
    if found.trends:
        reading = (
            "The periods have about equal numbers of rows. The curves are those that changed most, and show when a "
            "change began. They are not tested, so small movements may be chance."
        )
        yield Figure("trends", "Trends over time", reading, list(_trend_panels(found)), "trends.csv")
    reading = (
        "The clearest changes come first. If nothing has changed, the probability that any of these checks raises an "
        f"alarm is at most {100 * found.alpha:g}%. One changed member also moves the others' disagreement, so an alarm "
        "in a member's row does not by itself mean that this member changed."
    )
    yield Listing("All the checks", reading, check_rows(found.checks), "checks.csv")
    if found.to_label and add_labels_command:
        reading = "Fill in the column 'label' of to_label.csv, for every row of it, and then run this command."
        yield Advice("Measure the accuracy", reading, add_labels_command)


def _rule_checks(found: MonitorOutcome) -> list[dict[str, Any]]:
    """Return the checks of the rule that need no labels, with the clearest change first."""
    return [c for c in found.checks if c["subject"] == THE_RULE and c["signal"] not in (ACCURACY, GUARANTEE)]


def _member_checks(found: MonitorOutcome, signal: str) -> list[dict[str, Any]]:
    """Return the members' checks of one signal, with the clearest change first."""
    return [c for c in found.checks if c["signal"] == signal and c["subject"] in found.recommendation.members]


def _member_bars(found: MonitorOutcome, signal: str) -> Iterator[Bars]:
    checks = _member_checks(found, signal)[:_MAX_DRAWN_MEMBERS]
    names, new, baseline = ([check[key] for check in checks] for key in ("subject", "new", "baseline"))
    if any(new) or any(baseline):
        yield Bars(names, new, f"how often it {signal}", found.changed, kept_suffix=" (changed)", baselines=baseline)


def _trend_panels(found: MonitorOutcome) -> Iterator[Lines]:
    starts = list(dict.fromkeys(record["start"] for record in found.trends))
    curves: dict[tuple[str, str], list[float]] = {}
    for record in found.trends:
        curves.setdefault((record["subject"], record["signal"]), []).append(record["value"])
    groups = {
        f"how often a member {signal}": {c["subject"]: (c["subject"], signal) for c in _member_checks(found, signal)}
        for signal in (DISAGREEMENT.name, ABSTENTION.name)
    }
    groups["what the rule does"] = {c["signal"]: (THE_RULE, c["signal"]) for c in _rule_checks(found)}
    for title, keys in groups.items():
        lines = [
            Line(label, np.arange(len(starts)), curves[key])
            for label, key in keys.items()
            if np.nansum(curves.get(key, 0)) > 0
        ]
        if lines:
            yield Lines(lines[:_MAX_LINES], "start of the period", "share", title, starts)
