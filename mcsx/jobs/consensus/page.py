"""Write the findings of a consensus as sentences, and build the figures and tables of its report."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx.errors import counted, listing
from mcsx.jobs.consensus import rates_page
from mcsx.jobs.consensus.outcome import ConsensusOutcome
from mcsx.jobs.consensus.review import MIN_CLEAR_ROWS
from mcsx.jobs.guarantee import page as guarantee_page
from mcsx.jobs.label_lists import TARGET_SAMPLE_SIZE
from mcsx.maths.pooling.consensus import MIN_LABELLED_ROWS
from mcsx.results.html.charts import Advice, Bars, Block, Figure, Listing

_MODEL_DESCRIPTIONS = {
    "vote": "a majority vote",
    "one_coin": "a vote weighted by how often each member agrees with the others",
    "dawid_skene": "the Dawid-Skene model, which estimates how often each member confuses each pair of classes",
    "by_accuracy": "a vote weighted by each member's accuracy on the labelled rows",
    "learned_vote": "a vote whose weights are fitted jointly to the labelled rows",
    "best_members": "a vote of the members that are most accurate on the labelled rows",
    "chance": "a guess that ignores the answers, because the labelled rows do not prove them useful",
}
# The maximum number of members in the report's bar chart.
_MAX_BARS = 30
# The findings name a pair of members only if the correlation of their errors is above this value.
_NOTABLE_CORRELATION = 0.3
# The findings say that members share mistakes only if a row's answers are worth less than this share of their number.
_NOTABLE_DEPENDENCE = 0.8
# A member with fewer answers than this comes last in a ranking, because its accuracy may be luck.
_MIN_RANKED_ANSWERS = TARGET_SAMPLE_SIZE // 2
_MIN_MEMBERS_TO_NAME_WEAKEST = 10
_CHANCE = "The chance level is what the member would score by giving the same answers to rows picked at random."


@dataclass(frozen=True)
class Commands:
    """The shell commands that a report offers. They are empty if the consensus was not run from the command line."""

    add_labels: str = ""
    apply: str = ""


def _measures_accuracy(outcome: ConsensusOutcome) -> bool:
    """Return whether true labels support the members' scores. Otherwise they are only agreement with the consensus."""
    return outcome.n_random >= min(MIN_LABELLED_ROWS, len(outcome.labels))


def _score_name(outcome: ConsensusOutcome) -> str:
    return "accuracy" if _measures_accuracy(outcome) else "agreement"


def guarantee_findings(outcome: ConsensusOutcome) -> Iterator[str]:
    """Yield the findings about the guarantee, if one was asked for."""
    yield from guarantee_page.findings(outcome.guarantee)
    if outcome.is_deferred is None or not outcome.guarantee or outcome.guarantee.recommended.threshold is None:
        return
    if n_unlabelled := int(np.count_nonzero(~outcome.is_known)):
        yield (
            f"In labels.csv, the saved rule labels {n_unlabelled - outcome.is_deferred.sum():,} of the "
            f"{counted(n_unlabelled, 'unlabelled row')}. The column 'deferred' marks any others, whose labels are "
            "only the best guess."
        )
    if n_chosen := outcome.is_known.sum() - outcome.n_random:
        yield (
            f"The guarantee uses none of the {counted(n_chosen, 'labelled row')} that were picked for a reason. If the "
            "random rows were drawn only from the others, it does not cover new rows like the picked ones."
        )
    yield "The rest of this report is about the consensus that is fitted to all the rows, with none deferred."


def sentences(outcome: ConsensusOutcome) -> Iterator[str]:
    """Yield the findings of a consensus, starting with how accurate its labels are, or with how to find that out."""
    if not _measures_accuracy(outcome):
        yield _describe_what_labels_would_settle(outcome)
    # A user who gave ratings or slices came for their estimates.
    rates_lead = bool(outcome._measured.mean or outcome._measured.n_slices)
    if rates_lead:
        yield from rates_page.sentences(outcome._measured)
    if outcome.is_calibrated:
        yield from _describe_supervised(outcome)
    else:
        yield from _describe_unsupervised(outcome)
    if not rates_lead:
        yield from rates_page.sentences(outcome._measured)
    if _members_near_chance(outcome):
        yield _describe_members_near_chance(outcome)
    if _measures_accuracy(outcome) and not outcome._measured.judges:
        yield from _describe_weakest_members(outcome)
    yield _describe_dependence(outcome)
    yield from rates_page.describe_agreement(outcome._measured)
    if outcome.duplicates:
        groups = listing((" = ".join(group) for group in outcome.duplicates), 4)
        yield f"Some members give identical answers, so each of these groups counts as one member: {groups}."
    if outcome.families:
        groups = listing((f"({listing(family)})" for family in outcome.families), 4)
        yield (
            "Some members are near-copies of one another, and seem less accurate than the rest. So that they cannot "
            f"outvote the rest, each of these families shares one vote: {groups}."
        )
    if outcome.disputed:
        yield _describe_disputed(outcome)
    if outcome.to_label:
        yield _describe_rows_to_label(outcome)


def _describe_what_labels_would_settle(outcome: ConsensusOutcome) -> str:
    n_to_label = sum(row["kind"] == "random" for row in outcome.to_label)
    if not n_to_label:
        advice = "To measure how accurate the consensus is, mcsx needs true labels for rows that were picked at random."
    elif outcome.n_random + n_to_label < TARGET_SAMPLE_SIZE:
        advice = f"Label {counted(n_to_label, 'random row')} to get an idea of how accurate the consensus is."
    else:
        advice = (
            f"Label {counted(n_to_label, 'random row')}. They will show which members to trust, and measure the "
            "accuracy of the consensus to within about ten percentage points."
        )
    return f"{advice} Until then, the members' scores show only agreement, and members can agree and still be wrong."


def _members_near_chance(outcome: ConsensusOutcome) -> list[dict[str, Any]]:
    """Return the members that do little better than guessing, starting with those that gave the most answers."""
    if outcome._measured.judges:
        return []  # A judge may order the rows well, and yet seldom match a rating exactly.
    return sorted((record for record in outcome.members if record["near_chance"]), key=lambda r: -r["answers"])


def _list_with_chance(records: list[dict[str, Any]]) -> str:
    return listing((f"{r['member']} ({r['accuracy']:.0%}, chance {r['chance']:.0%})" for r in records), 5)


def _describe_weakest_members(outcome: ConsensusOutcome) -> Iterator[str]:
    """Name the least accurate members that are not near chance, unless the table is short enough to show them."""
    ranked = [r for r in _ordered_members(outcome) if r["answers"] >= _MIN_RANKED_ANSWERS and not r["near_chance"]]
    if len(ranked) >= _MIN_MEMBERS_TO_NAME_WEAKEST:
        yield (
            f"Of the members that gave at least {_MIN_RANKED_ANSWERS} answers and are not clearly near chance, the "
            f"least accurate seem to be {_list_with_chance(ranked[::-1][:3])}."
        )


def _describe_members_near_chance(outcome: ConsensusOutcome) -> str:
    records = _members_near_chance(outcome)
    names = _list_with_chance(records)
    members = counted(len(records), "member")
    if _measures_accuracy(outcome):
        return f"For {members}, accuracy is near or below chance: {names}."
    return (
        f"For {members}, agreement with the consensus is near or below chance: {names}. Such a member may be guessing, "
        "or may be right where most others are wrong. Check its answers before you drop it."
    )


def _describe_disputed(outcome: ConsensusOutcome) -> str:
    rows = listing((f"{row['id']} ({row['probability_of_known']:.1%})" for row in outcome.disputed), 5)
    text = (
        f"The consensus prefers another label for {len(outcome.disputed):,} of the "
        f"{counted(int(outcome.is_known.sum()), 'true label')} that you gave. Your labels are kept, because the "
        "consensus makes mistakes too. Check these ids first (in brackets is the probability that the consensus gives "
        f"to your label): {rows}."
    )
    if outcome.panel.open:
        return text
    most_common_share = np.bincount(outcome.panel.truth[outcome.is_known]).max() / outcome.is_known.sum()
    if outcome.held_out and outcome.held_out["low"] <= most_common_share:
        text += " This is weak evidence: the consensus is not clearly better than always giving the most common class."
    return text


def _describe_accuracy(outcome: ConsensusOutcome) -> str:
    scores = outcome.held_out
    return (
        f"The consensus is {scores['consensus']:.1%} accurate (95% interval {scores['low']:.1%} to "
        f"{scores['high']:.1%}), and a plain majority vote is {scores['vote']:.1%} accurate. Both were measured on a "
        f"random sample of {counted(outcome.n_random, 'labelled row')}, each predicted without using its true label."
    )


def _describe_supervised(outcome: ConsensusOutcome) -> Iterator[str]:
    """Yield sentences on how accurate the estimated labels are, when some rows' true labels were given.

    The labels come from a weighted mixture of methods, such as the majority vote, so the sentences name those too.
    """
    if outcome.held_out:
        yield _describe_accuracy(outcome)
    else:
        yield (
            "Every row now has a label, but the accuracy of these labels is unknown, because the rows that you "
            "labelled do not seem to be a random sample. To measure it, label some rows picked at random."
        )
    n_labelled = outcome.is_known.sum()
    n_chosen = n_labelled - outcome.n_random
    if n_chosen and outcome.n_random:
        training_sentence = (
            f"The consensus learned from the {n_labelled:,} labelled rows. You or mcsx picked {n_chosen:,} of them for "
            "a reason and not at random, so those are not used to measure accuracy: they could bias it."
        )
    else:
        training_sentence = f"The consensus learned from the {n_labelled:,} labelled rows."
    main_models = sorted(((weight, name) for name, weight in outcome.trust.items() if weight >= 0.05), reverse=True)
    models = "; ".join(f"{weight:.0%} for {_describe_model(name)}" for weight, name in main_models)
    yield f"{training_sentence} It is a weighted mixture of models, and the largest weights are: {models}."
    for name, weight in outcome.trust.items():
        if name not in _MODEL_DESCRIPTIONS:
            yield (
                f"The mixture includes {_describe_model(name)}, with a weight of {weight:.0%}. To apply the saved "
                "rule, you need that plugin installed."
            )


def _describe_model(name: str) -> str:
    return _MODEL_DESCRIPTIONS.get(name, f"the combiner '{name.removeprefix('plugin:')}' from a plugin")


def _describe_unsupervised(outcome: ConsensusOutcome) -> Iterator[str]:
    """Yield the findings when there are too few true labels: the model used, its accuracy and its assumptions."""
    n_labelled = int(outcome.is_known.sum())
    (model,) = outcome.trust
    model_description = _MODEL_DESCRIPTIONS[model]
    if n_labelled >= MIN_LABELLED_ROWS:
        text = (
            f"All or nearly all of the {n_labelled:,} true labels have the same class, so mcsx cannot learn from them. "
            f"The rows were labelled by {model_description}."
        )
    elif n_labelled:
        text = (
            f"Learning which members to trust needs at least {MIN_LABELLED_ROWS} true labels and the data has only "
            f"{n_labelled}, so the rows were labelled by {model_description}."
        )
    else:
        text = f"There are no true labels, so the rows were labelled by {model_description}."
    if outcome.doubt:
        text += f" A vote is the safer choice here, because {outcome.doubt}."
        text += " In a tie, the members that usually agree with the others win."
    yield text

    if outcome.held_out:
        text = _describe_accuracy(outcome)
        if outcome.held_out["high"] < float(outcome.panel.eligible(outcome.probabilities, 0).max(axis=1).mean()):
            text += " The consensus is less accurate than its probabilities claim, so do not trust it yet."
        yield text

    if outcome.doubt:
        assumption_sentence = "The consensus assumes that the members are right more often than chance."
    else:
        assumption_sentence = (
            "The consensus assumes that the members are right more often than chance, and that they make their errors "
            "independently."
        )
    yield (
        f"{assumption_sentence} It cannot detect a mistake that most members share, so its probabilities show how "
        "strongly the members agree, and can be far higher than its accuracy."
    )

    best_two = np.sort(outcome.panel.eligible(outcome.probabilities, 0), axis=1)[:, -2:]
    tied_fraction = np.mean(best_two[:, 1] - best_two[:, 0] < 0.01)
    if tied_fraction >= 0.01:
        yield f"On {tied_fraction:.0%} of the rows, the top labels are tied and the label is little more than a guess."


def _describe_dependence(outcome: ConsensusOutcome) -> str:
    # Without true labels, errors that most members share are invisible, so the estimate is only an upper bound.
    qualifier = "about" if outcome.is_calibrated else "at most"
    text = (
        f"A row has {outcome.answers_per_row:.1f} answers on average. They are worth {qualifier} "
        f"{outcome.independent_members:.1f} independent answers"
    )
    is_dependent = outcome.independent_members < _NOTABLE_DEPENDENCE * outcome.answers_per_row
    text += ", because members tend to make the same mistakes." if is_dependent else "."
    pairs = [
        f"{pair['first']} and {pair['second']} (correlation {pair['error_correlation']:.2f} on "
        f"{pair['shared_rows']:,} rows)"
        for pair in outcome.pairs[:3]
        if pair["clear"] and pair["error_correlation"] > _NOTABLE_CORRELATION
    ]
    if pairs:
        habit = (
            "have the most similar errors"
            if outcome.is_calibrated
            else "tend to disagree with the consensus on the same rows"
        )
        text += f" These members {habit}: {'; '.join(pairs)}."
    return text


def _describe_rows_to_label(outcome: ConsensusOutcome) -> str:
    n_random = sum(row["kind"] == "random" for row in outcome.to_label)
    n_uncertain = len(outcome.to_label) - n_random
    sentences = ["Next, label the rows listed in to_label.csv (in Python, .to_label)."]
    if n_random:
        purpose = "make the measured accuracy more precise" if outcome.n_random else "measure accuracy"
        sentences.append(
            f"The list {'starts with' if n_uncertain else 'has'} {counted(n_random, 'random row')}, to {purpose}."
        )
    if n_uncertain:
        sentences.append(
            f"It {'ends with' if n_random else 'has'} the {counted(n_uncertain, 'row')} where the consensus is "
            "least certain. Their labels improve the consensus, but are not used to measure accuracy, because these "
            "rows are harder than average."
        )
    if outcome.n_random and not n_random and not outcome.panel.open:
        sentences.append(
            "To narrow the intervals, you need random rows instead. Add a line to the file for each, with its id, the "
            "kind 'random' and its label."
        )
    if outcome.panel.ids is None:
        sentences.append("Your rows have no ids, so they are numbered from 0.")
    return " ".join(sentences)


def member_rows(outcome: ConsensusOutcome) -> list[dict[str, Any]]:
    """Return the formatted table of the members' scores, for the terminal and the report."""
    return [_member_row(outcome, record) for record in _ordered_members(outcome)]


def _member_row(outcome: ConsensusOutcome, record: dict[str, Any]) -> dict[str, Any]:
    row = {
        "member": record["member"],
        "answers": record["answers"],
        _score_name(outcome): f"{record['accuracy']:.1%}",
        "chance": f"{record['chance']:.1%}",
    }
    if outcome.n_random:
        row["95% interval of accuracy"] = f"{record['low']:.1%} to {record['high']:.1%}"
    return row


def _ordered_members(outcome: ConsensusOutcome) -> list[dict[str, Any]]:
    """Sort the members that gave answers, as `describe_member_order` says."""
    answering = [record for record in outcome.members if not math.isnan(record["accuracy"])]
    if _measures_accuracy(outcome):
        return sorted(answering, key=lambda record: (record["answers"] < _MIN_RANKED_ANSWERS, -record["accuracy"]))
    return sorted(answering, key=lambda record: -record["answers"])


def describe_member_order(outcome: ConsensusOutcome) -> str:
    if _measures_accuracy(outcome):
        return f"Members are sorted by accuracy, but those with fewer than {_MIN_RANKED_ANSWERS} answers come last."
    return (
        "Members are sorted by their number of answers. They are not ranked, because the member that agrees most with "
        "the consensus may not be the most accurate."
    )


def _members_figure(outcome: ConsensusOutcome) -> Figure:
    ordered = _ordered_members(outcome)
    near_chance = [record["member"] for record in _members_near_chance(outcome)]
    # Members near chance get up to half of the bars, wherever they are in the order.
    wanted = dict.fromkeys([*near_chance[: _MAX_BARS // 2], *(record["member"] for record in ordered)])
    names = set(list(wanted)[:_MAX_BARS])
    shown = [record for record in ordered if record["member"] in names]
    if _measures_accuracy(outcome):
        title = "Accuracy of the members"
        caption = (
            "Each member's estimated accuracy on the rows that it answered. The 95% intervals come from your true "
            "labels for randomly picked rows, so they are valid even if the consensus is wrong."
        )
        intervals = [(record["low"], record["high"]) for record in shown]
    else:
        title = "Agreement of the members with the consensus"
        caption = "The mean probability that the consensus gives to each member's answers. This is not accuracy."
        intervals = []
    caption += f" A diamond marks the chance level. {describe_member_order(outcome)}"
    if len(shown) < len(ordered):
        caption += f" The chart shows {len(shown)} of the {len(ordered):,} members."
    bars = Bars(
        [record["member"] for record in shown],
        [record["accuracy"] for record in shown],
        f"{_score_name(outcome)} (share of rows)",
        kept=near_chance,
        kept_suffix=" (near chance)",
        intervals=intervals,
        baselines=[record["chance"] for record in shown],
    )
    return Figure("members", title, caption, [bars], "members.csv")


def _table_rows(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{key.replace("_", " "): cell for key, cell in record.items()} for record in records]


def _pairs_table(outcome: ConsensusOutcome) -> Listing:
    among = "" if outcome.panel.open else ", among rows of the same class"
    caption = (
        f"The correlation of two members' errors{among}. It is 0 for independent members, and 1 "
        "for members that are always wrong on the same rows. On a row with no true label, an error is only a "
        "disagreement with the consensus. Among many pairs, some have a high correlation by chance. So the evidence "
        f"is called clear only if the pair shares at least {MIN_CLEAR_ROWS} rows, and the correlation is statistically "
        "significant after a correction for the number of pairs."
    )
    rows = [
        {
            "first": pair["first"],
            "second": pair["second"],
            "error correlation": f"{pair['error_correlation']:z.2f}",
            "shared rows": pair["shared_rows"],
            "evidence": "clear" if pair["clear"] else "may be chance",
        }
        for pair in outcome.pairs
    ]
    return Listing("Members that make the same errors", caption, rows, "pairs.csv")


def _labelling_advice(outcome: ConsensusOutcome, commands: Commands) -> Advice:
    text = "Fill in the 'label' column of to_label.csv. "
    if any(row["kind"] == "random" for row in outcome.to_label):
        text += "Take the random rows in the order shown, and do not skip the hard ones. "
    text += (
        "Decide each label before you read the members' answers: if you copy them, the consensus will look better "
        "than it is. "
    )
    if commands.add_labels:
        text += "Then run this command, in the folder where you ran mcsx consensus:"
    else:
        text += "Then call mcsx.consensus again with a list of two tables: your answers, and the filled-in rows."
    return Advice("Add true labels", text, commands.add_labels)


def _applying_advice(outcome: ConsensusOutcome, commands: Commands) -> Advice:
    text = (
        f"labels.csv has every row's label and {'its probability' if outcome.panel.open else 'class probabilities'}. "
    )
    if commands.apply:
        text += (
            "To label new rows that the same members have answered, put their file in place of your input in this "
            "command. Run it in the folder where you ran mcsx consensus:"
        )
    else:
        text += "To label new rows that the same members have answered, call the result's recommendation.predict."
    return Advice("Use the labels", text, commands.apply)


def blocks(outcome: ConsensusOutcome, commands: Commands) -> Iterator[Block]:
    yield from rates_page.blocks(outcome._measured)
    if outcome.to_label:
        yield _labelling_advice(outcome, commands)
    yield _applying_advice(outcome, commands)
    if near_chance := _members_near_chance(outcome):
        yield Listing(
            "Members near chance",
            f"These members score little better than guessing, or worse. {_CHANCE} A member is listed if its "
            f"{_score_name(outcome)} is less than a quarter of the way from chance to 100%, and its 95% interval ends "
            "below halfway. For example, if chance is 50%, these limits are 62.5% and 75%.",
            [_member_row(outcome, record) for record in near_chance],
            "members.csv",
        )
    yield _members_figure(outcome)
    confusions = "" if outcome.panel.open else " confusion.csv shows which classes each member confuses."
    yield Listing(
        "Each member",
        f"{describe_member_order(outcome)} {_CHANCE}{confusions}",
        member_rows(outcome),
        "members.csv",
    )
    if outcome.families:
        yield Listing(
            "Families of near-copies",
            "The members of a family nearly always agree, although they seem less accurate than the other members. "
            "They share one vote, so that they cannot outvote better members.",
            [{"members": ", ".join(family), "size": len(family)} for family in outcome.families],
        )
    if outcome.pairs:
        yield _pairs_table(outcome)
    if outcome.disputed:
        yield Listing(
            "Disputed labels",
            "On these rows, the label that the consensus prefers (column 'panel') differs from your label (column "
            "'known'). The consensus did not see your label when it predicted the row. Check from the top, where your "
            "label is most doubtful. If it is wrong, correct it in the file where you gave it, and run the consensus "
            "again.",
            _table_rows(outcome.disputed),
            "disputed.csv",
        )
    if outcome.to_label:
        caption = "Random rows measure accuracy. Chosen rows are those where the consensus is least certain."
        yield Listing("Rows to label next", caption, _table_rows(outcome.to_label), "to_label.csv")
