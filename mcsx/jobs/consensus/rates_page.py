"""Present the rates of a consensus, the differences between slices, and the judges' biases."""

import math
from collections.abc import Iterator

from mcsx.components import Meaning
from mcsx.errors import counted, listing
from mcsx.jobs.consensus.rates import MeasuredRates, Record
from mcsx.maths.stats.prediction_powered import MIN_SAMPLED_GROUPS
from mcsx.results.files import Files, records_text
from mcsx.results.html.charts import Bars, Block, Figure, Listing

# The rates of up to this many classes are given in a sentence, and otherwise in a table.
_MAX_CLASSES_IN_TEXT = 3
_MAX_NAMED_DIFFERENCES = 3


def _is_known(record: Record) -> bool:
    return not math.isnan(record["estimate"])


def _quantity(record: Record) -> str:
    return "mean rating" if record["class"] is None else f"rate of '{record['class']}'"


def _number(record: Record, key: str) -> str:
    """Format a rating as a number, a rate as a percentage, and a difference of rates in percentage points."""
    if record["class"] is None:
        return f"{record[key]:z.2f}"
    return f"{100 * record[key]:z.1f}" if "first" in record else f"{record[key]:.1%}"


def _limits(record: Record) -> str:
    return f"{_number(record, 'low')} to {_number(record, 'high')}"


def _roughly(count: int) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"


def _slice_records(measured: MeasuredRates) -> list[Record]:
    """Return the slices' estimates, with the highest of each class first and the unknown ones last."""
    records = [record for record in measured.estimates if record["slice"] is not None]
    return sorted(records, key=lambda r: (str(r["class"]), -r["estimate"] if _is_known(r) else math.inf))


def sentences(measured: MeasuredRates) -> Iterator[str]:
    """Yield the findings about the rates or the mean rating, and about the differences between slices."""
    if not measured.estimates:
        return
    records = [measured.overall[None]] if measured.mean else list(measured.overall.values())
    if _is_known(records[0]):
        yield _describe_overall(records, measured)
    else:
        yield _describe_why_unknown(records[0], measured)
    if any(map(_is_known, measured.estimates)):
        yield from _describe_slices(measured)
    if measured.judges:
        yield from _describe_judges(measured)


def _describe_why_unknown(record: Record, measured: MeasuredRates) -> str:
    subject = "The mean rating" if measured.mean else "The rate of each class"
    if measured.is_uneven:
        return (
            f"{subject} is not given for all rows together, because some slices have far more than their share of the "
            "labels. A slice's own estimate holds if its rows were picked at random within the slice."
        )
    unit = "rows" if measured.n_groups is None else "rows from different groups"
    shortcut = "Averaging the members' ratings" if measured.mean else "Counting the consensus's labels"
    return (
        f"{subject} is unknown, and has no interval, because that needs true labels for at least {MIN_SAMPLED_GROUPS} "
        f"random {unit}. {shortcut} would mislead: the members may all be too lenient or too strict, and only true "
        "labels can show by how much."
    )


def _describe_overall(records: list[Record], measured: MeasuredRates) -> str:
    widest = max(records, key=lambda record: record["high"] - record["low"])
    shown = sorted(records, key=lambda record: -record["estimate"])[:_MAX_CLASSES_IN_TEXT]
    text = " ".join(f"The {_quantity(r)} is {_number(r, 'estimate')} (95% interval {_limits(r)})." for r in shown)
    if len(shown) < len(records):
        text += " rates.csv has the rarer classes."
    text += (
        f" The estimate uses the members' answers on all {widest['rows']:,} rows, and corrects their bias with the "
        f"{widest['random_labels']:,} random true labels."
    )
    if measured.n_groups:
        text += f" The rows count as {counted(measured.n_groups, 'independent group')}."
    interval = "the widest interval" if len(records) > 2 else "the interval"
    if widest["more_labels"] is None:
        units = "groups" if measured.n_groups else "rows"
        return f"{text} Even labelling every row would not halve {interval}. For that, you also need more {units}."
    return f"{text} About {_roughly(widest['more_labels'])} more random labels would halve {interval}."


def _describe_difference(record: Record) -> str:
    unit = "" if record["class"] is None else " percentage points"
    return (
        f"'{record['first']}' is above '{record['second']}' in the {_quantity(record)} by "
        f"{_number(record, 'estimate')}{unit} (interval {_limits(record)})"
    )


def _describe_slices(measured: MeasuredRates) -> Iterator[str]:
    if unknown := dict.fromkeys(f"'{r['slice']}'" for r in _slice_records(measured) if not _is_known(r)):
        where = "" if measured.n_groups is None else " in different groups"
        yield (
            f"A slice needs at least {MIN_SAMPLED_GROUPS} random labels of its own{where}, because the members may "
            f"favour one slice. So there is no estimate for {listing(unknown, 5)}."
        )
    differences = measured.differences
    if not differences:
        return
    if clear := [record for record in differences if record["clear"]]:
        text = "; ".join(map(_describe_difference, clear[:_MAX_NAMED_DIFFERENCES])) + "."
        if len(differences) > 1:
            opening = ", such as these" if len(clear) > _MAX_NAMED_DIFFERENCES else ""
            text = f"The difference is clear in {len(clear):,} of the {len(differences):,} comparisons{opening}: {text}"
    else:
        closest = differences[0]
        text = (
            "The labels show no clear difference between the slices, which does not mean that they are equal. For "
            f"'{closest['first']}' minus '{closest['second']}', the difference in the {_quantity(closest)} may be "
            f"anywhere from {_limits(closest)}{'' if closest['class'] is None else ' percentage points'}."
        )
    if len(differences) > 1:
        text += f" The intervals are widened, so that with 95% confidence all {len(differences):,} of them are right."
    else:
        text += " This is a 95% interval."
    if any(record["shared_groups"] for record in differences):
        text += " Rows of the same group are compared in pairs."
    elif measured.n_groups is None:
        text += " If rows share items, such as prompts, name that column with --groups (in Python, groups=)."
    yield text


def _describe_judges(measured: MeasuredRates) -> Iterator[str]:
    judges = sorted((judge for judge in measured.judges if not math.isnan(judge["bias"])), key=lambda j: j["bias"])
    if judges:
        is_true = judges[0]["against"] == "truth"
        reference = "the true ratings of the random rows" if is_true else "the other members, and not with the truth"
        text = (
            f"Compared with {reference}, the members' estimated biases run from {judges[0]['bias']:+z.2f} "
            f"({judges[0]['member']}) to {judges[-1]['bias']:+z.2f} ({judges[-1]['member']})."
        )
        if correlations := [j["rank_correlation"] for j in judges if not math.isnan(j["rank_correlation"])]:
            text += f" Their rank correlations run from {min(correlations):z.2f} to {max(correlations):z.2f}."
        yield f"{text} Each row's label is a rounded rating, and accuracy counts only exact matches."


def describe_agreement(measured: MeasuredRates) -> Iterator[str]:
    if not math.isnan(measured.alpha):
        yield (
            f"Krippendorff's alpha ({'ordinal' if measured.mean else 'nominal'}) is {measured.alpha:z.2f}, where 1 "
            "means that the members always agree, and 0 that they agree only by chance."
        )


def _estimate_row(record: Record) -> Record:
    is_known = _is_known(record)
    to_halve = _roughly(record["more_labels"]) if record["more_labels"] else "needs more rows"
    return {
        **({} if record["slice"] is None else {"slice": record["slice"]}),
        **({} if record["class"] is None else {"class": record["class"]}),
        "mean rating" if record["class"] is None else "rate": _number(record, "estimate") if is_known else "unknown",
        "95% interval": _limits(record) if is_known else "",
        "random labels": record["random_labels"],
        "more labels to halve it": to_halve if is_known else "",
    }


def _difference_row(record: Record) -> Record:
    return {
        "first": record["first"],
        "second": record["second"],
        **({} if record["class"] is None else {"class": record["class"]}),
        "difference" if record["class"] is None else "difference (points)": _number(record, "estimate"),
        "interval": _limits(record),
        "evidence": "clear" if record["clear"] else "may be chance",
    }


def _judge_row(judge: Record) -> Record:
    has_bias, correlation = not math.isnan(judge["bias"]), judge["rank_correlation"]
    return {
        "member": judge["member"],
        "mean rating": f"{judge['mean']:z.2f}",
        "bias": f"{judge['bias']:+z.2f}" if has_bias else "",
        "95% interval of bias": f"{judge['low']:+z.2f} to {judge['high']:+z.2f}" if has_bias else "",
        "rank correlation": "" if math.isnan(correlation) else f"{correlation:z.2f}",
    }


def tables(measured: MeasuredRates) -> Iterator[Listing]:
    """Yield the tables that say more than the findings, for the terminal and the report."""
    caption = (
        "The last column says about how many more random labels would halve the interval. If it says 'needs more "
        "rows', even labelling every row would not be enough."
    )
    slices = _slice_records(measured)
    if any(map(_is_known, slices)):
        advice = f"{caption} To compare two slices, use their difference, and not the overlap of these intervals."
        yield Listing("Each slice", advice, list(map(_estimate_row, slices)), "rates.csv")
    if len(measured.differences) > 1:
        advice = (
            "The first slice minus the second. The intervals are widened for the number of comparisons. So if the "
            "slices are all equal, the chance that any difference is called clear is at most about 5%."
        )
        rows = list(map(_difference_row, measured.differences))
        yield Listing("Differences between slices", advice, rows, "differences.csv")
    rates = [record for label, record in measured.overall.items() if label is not None and _is_known(record)]
    if len(rates) > _MAX_CLASSES_IN_TEXT and not measured.mean:
        yield Listing("Rate of each class", caption, list(map(_estimate_row, rates)), "rates.csv")
    if measured.judges:
        reference = "true ratings" if measured.judges[0]["against"] == "truth" else "other members' mean"
        advice = (
            "A positive bias means that the member rates too high. The rank correlation (Spearman's) is 1 if the "
            "member puts the rows in the same order, whatever its bias."
        )
        rows = list(map(_judge_row, measured.judges))
        yield Listing(f"Each member's ratings, against the {reference}", advice, rows, "judges.csv")


def blocks(measured: MeasuredRates) -> Iterator[Block]:
    slices = list(filter(_is_known, _slice_records(measured)))
    charts = []
    for label in dict.fromkeys(record["class"] for record in slices):
        shown = [record for record in slices if record["class"] == label]
        names, values = [record["slice"] for record in shown], [record["estimate"] for record in shown]
        charts.append(Bars(names, values, _quantity(shown[0]), intervals=[(r["low"], r["high"]) for r in shown]))
    if charts:
        title = "Mean rating of each slice" if measured.mean else "Rates of each slice"
        caption = "Each estimate is corrected by that slice's own random labels. The lines are 95% intervals."
        yield Figure("slices", title, caption, charts, "rates.csv")
    yield from tables(measured)


def files(measured: MeasuredRates) -> Files:
    records = {"rates.csv": measured.estimates, "differences.csv": measured.differences, "judges.csv": measured.judges}
    return {name: records_text(list(rows)) for name, rows in records.items() if rows}


def metrics(measured: MeasuredRates) -> dict[str, tuple[float, Meaning]]:
    """Return alpha and the mean rating. The rates are left out, because a class may not be a valid metric name."""
    found = {"panel/alpha": (measured.alpha, Meaning("agreement", "higher"))}
    found |= {f"mean_rating/{key}": (value, Meaning("rating")) for key, value in (measured.mean or {}).items()}
    return {name: metric for name, metric in found.items() if not math.isnan(metric[0])}
