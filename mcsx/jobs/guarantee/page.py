"""The sentences, figure and files that present a guarantee."""

from collections.abc import Iterator
from typing import Literal

from mcsx.components import Meaning
from mcsx.jobs.guarantee.calibration import Calibrated, GuaranteeOutcome
from mcsx.results.files import Files, json_text, records_text
from mcsx.results.html.charts import Block, Figure, Line, Lines

_CURVE_FILE = "guarantee.csv"
_LABELS = {"recommended": "saved rule", "best_single": "best single member"}
_BETTER: dict[str, Literal["higher", "lower"]] = {"error": "lower", "flagged": "lower"}


def _percent(share: float) -> str:
    """Format a share that the user gave, without rounding it."""
    return f"{100 * share:g}%"


def findings(outcome: GuaranteeOutcome | None) -> Iterator[str]:
    """Yield what is guaranteed, what that achieves, and what it assumes."""
    if outcome is None:
        return
    if outcome.recommended.threshold is None:
        yield _describe_failure(outcome) + _describe_single(outcome)
        return
    yield _describe_promise(outcome)
    yield _describe_measured(outcome) + _describe_single(outcome)
    yield _describe_assumptions(outcome)


def _limit_text(outcome: GuaranteeOutcome) -> str:
    promise = outcome.promise
    if promise.positive is None:
        return f"at most {_percent(promise.limit)} error"
    return f"at least {_percent(promise.limit)} recall of '{outcome.recommended.rule.classes[promise.positive]}'"


def _describe_promise(outcome: GuaranteeOutcome) -> str:
    rule = outcome.recommended
    text = f"With {_percent(outcome.promise.confidence)} confidence, the saved rule has {_limit_text(outcome)}"
    if outcome.promise.positive is not None:
        among = "" if len(rule.rule.classes) == 2 else ", relative to the most probable other class,"
        text += " on the rows that it decides" if rule.measured["automated"] < 1 else ""
        return f"{text}. It predicts that class if its probability{among} is at least {rule.threshold:.3g}."
    if not rule.threshold:
        return f"{text}. It does not need to defer a row for being unsure."
    return (
        f"{text} on the rows that it decides. It decides a row if its prediction has a probability of at least "
        f"{rule.threshold:.4g}, and defers the other rows to a person."
    )


def _describe_measured(outcome: GuaranteeOutcome) -> str:
    measured, rows = outcome.recommended.measured, f"{outcome.n_calibration:,} calibration rows"
    if outcome.promise.positive is None:
        text = f"The rule automates {measured['automated']:.1%} of the {rows}, with {measured['error']:.2%} error."
    else:
        text = f"On the {rows}, its precision is {measured['precision']:.1%} and its recall {measured['recall']:.1%}."
        if measured["flagged"] == 1:
            text += " To reach that recall, it predicts the positive class for every row, so it is of no practical use."
        if measured["automated"] < 1:
            text += f" It defers {1 - measured['automated']:.1%} of them, because answers are missing."
    return f"{text} These rows set the threshold, so the figures may be a little better than on new rows."


def _describe_single(outcome: GuaranteeOutcome) -> str:
    single = outcome.single
    if single is None or single.rule.members == outcome.recommended.rule.members:
        return ""
    subject = f" Under the same guarantee, the best single member ({single.rule.members[0]})"
    if single.threshold is None:
        return f"{subject} could decide no row."
    if outcome.promise.positive is None:
        return f"{subject} automates {single.measured['automated']:.1%}."
    return f"{subject} has {single.measured['precision']:.1%} precision."


def _describe_assumptions(outcome: GuaranteeOutcome) -> str:
    text = "The guarantee assumes that new rows are drawn like these, and that the members do not change."
    if outcome.promise.positive is None:
        text += " It is about all the decided rows together, so one kind of row may have more errors."
    else:
        text += " It is about all the positive rows together, so one slice may have a lower recall."
    if outcome.n_groups:
        rows = "rows" if outcome.promise.positive is None else "positive rows"
        text += (
            f" It treats the {outcome.n_groups:,} calibration groups as independent, but not the rows within a group. "
            f"A group with more than {outcome.group_size:,} {rows} counts as only that many."
        )
    return f"{text} The rule was chosen and fitted on {outcome.n_fitting:,} other rows."


def _describe_failure(outcome: GuaranteeOutcome) -> str:
    n_rows = outcome.n_fitting + outcome.n_calibration
    text = (
        f"The saved rule defers every row, because no threshold is shown to give {_limit_text(outcome)} with "
        f"{_percent(outcome.promise.confidence)} confidence."
    )
    if outcome.rows_needed:
        how_many = "at least" if outcome.fewest_rows else "roughly"
        return (
            f"{text} That takes {how_many} {outcome.rows_needed:,} labelled random rows, and there are {n_rows:,}. "
            "Label more rows, or loosen the limit."
        )
    return (
        f"{text} On the {outcome.n_calibration:,} calibration rows, no useful threshold is clearly within the limit, "
        "so more rows may not help. Loosen the limit, or add better members."
    )


def blocks(outcome: GuaranteeOutcome | None) -> Iterator[Block]:
    """Yield the figure of what each threshold achieves."""
    if outcome is None or not outcome.recommended.curve:
        return
    limit = outcome.promise.limit
    if outcome.promise.positive is None:
        title, x, y = "How much can be automated at each error", "automated", "error"
        axes = ("share of the rows that is automated", "error on the automated rows")
        reference = Line("limit", [0, 1], [limit, limit], reference=True)
    else:
        title, x, y = "The precision at each recall", "recall", "precision"
        axes = (x, y)
        reference = Line("limit", [limit, limit], [0, 1], reference=True)

    def lines(label: str, rule: Calibrated) -> Iterator[Line]:
        yield Line(label, [point[x] for point in rule.curve], [point[y] for point in rule.curve])
        if rule.threshold is not None:
            yield Line(label, [rule.measured[x]], [rule.measured[y]], joined=False)

    drawn = [line for name, rule in outcome.rules.items() for line in lines(_LABELS[name], rule)]
    caption = f"Each line shows a rule at every threshold, on the {outcome.n_calibration:,} calibration rows."
    if any(rule.threshold is not None for rule in outcome.rules.values()):
        caption += " A large dot marks the threshold that is guaranteed."
    caption += (
        " To allow for sampling error, a guarantee needs a threshold that is clearly within the limit. More labelled "
        "rows make that margin smaller."
    )
    yield Figure("guarantee", title, caption, [Lines([*drawn, reference], *axes)], _CURVE_FILE)


def metrics(outcome: GuaranteeOutcome | None) -> dict[str, tuple[float, Meaning]]:
    """Return what each rule achieves on the calibration rows, as metrics to save and log."""
    return {
        f"guarantee/{name}/{measure}": (value, Meaning("share of rows", _BETTER.get(measure, "higher")))
        for name, rule in (outcome.rules if outcome else {}).items()
        for measure, value in rule.measured.items()
    }


def files(outcome: GuaranteeOutcome | None) -> Files:
    if outcome is None:
        return {}
    points = [{"rule": name, **point} for name, rule in outcome.rules.items() for point in rule.curve]
    columns = list(points[0]) if points else ["rule", "threshold"]
    return {"guarantee.json": json_text(outcome.as_dict()), _CURVE_FILE: records_text(points, columns=columns)}
