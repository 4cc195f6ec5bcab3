"""Write the findings of a consensus as sentences, and build the figures and tables of its report."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcsx.errors import counted, listing
from mcsx.jobs.consensus.labelling import TARGET_SAMPLE_SIZE
from mcsx.jobs.consensus.outcome import ConsensusOutcome
from mcsx.maths.pooling.consensus import MIN_LABELLED_ROWS
from mcsx.results.html.charts import Advice, Bars, Block, Figure, Listing

_MODEL_DESCRIPTIONS = {
    "vote": "a majority vote",
    "one_coin": "a vote weighted by how often each member agrees with the others",
    "dawid_skene": "the Dawid-Skene model, which estimates how often each member confuses each pair of classes",
    "by_accuracy": "a vote weighted by each member's accuracy on the labelled rows",
    "learned_vote": "a vote whose weights are fitted jointly to the labelled rows",
}
# The maximum number of members in the report's bar chart.
MEMBER_ORDER = f"Members are sorted by accuracy, but those with fewer than {TARGET_SAMPLE_SIZE // 2} answers come last."
_MAX_BARS = 30
# The findings name a pair of members only if the correlation of their errors is above this value.
_NOTABLE_CORRELATION = 0.3
# The title and caption of the report's table for each of these fields of the outcome.
_TABLES = {
    "pairs": (
        "Members that make the same errors",
        "The correlation of two members' errors, among rows of the same true class. It is 0 for independent members, "
        "and 1 for members that are always wrong on the same rows.",
    ),
    "disputed": (
        "Disputed labels",
        "On these rows, the members' answers strongly suggest a class (column 'panel') that differs from the label "
        "that you gave (column 'known'). The consensus did not see your label when it predicted the row. Check each "
        "row: either your label is wrong, or the members share a mistake.",
    ),
    "to_label": (
        "Rows to label next",
        "Fill in the 'label' column of to_label.csv, taking the random rows in the order shown. Then run mcsx "
        "consensus again with two input files: first your file of answers, then to_label.csv. Use a different --out "
        "folder.",
    ),
}


def sentences(outcome: ConsensusOutcome) -> Iterator[str]:
    """Yield the findings of a consensus, starting with how its rows were labelled or how accurate the labels are."""
    if outcome.is_calibrated:
        yield from _describe_supervised(outcome)
    else:
        yield from _describe_unsupervised(outcome)
    yield _describe_dependence(outcome)
    if outcome.duplicates:
        groups = listing((" = ".join(group) for group in outcome.duplicates), 4)
        yield f"Some members give identical answers, so each of these groups counts as one member: {groups}."
    if outcome.disputed:
        ids = listing((row["id"] for row in outcome.disputed), 6)
        yield (
            f"The consensus strongly disagrees with {len(outcome.disputed)} of the true labels that you gave (row ids: "
            f"{ids}). Your labels are kept."
        )
    if outcome.to_label:
        yield _describe_rows_to_label(outcome)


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
    models = "; ".join(f"{weight:.0%} from {_MODEL_DESCRIPTIONS[name]}" for weight, name in main_models)
    yield f"{training_sentence} It mixes several models: {models}."


def _describe_unsupervised(outcome: ConsensusOutcome) -> Iterator[str]:
    """Yield the findings when there are too few true labels: the model used, its accuracy and its assumptions."""
    n_labelled = int(outcome.is_known.sum())
    (model,) = outcome.trust
    model_description = _MODEL_DESCRIPTIONS[model]
    if n_labelled >= MIN_LABELLED_ROWS:
        text = (
            f"The {n_labelled:,} true labels all have the same class, which is not enough to learn from, so the rows "
            f"were labelled by {model_description}."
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
        if outcome.held_out["high"] < float(outcome.probabilities.max(axis=1).mean()):
            text += " The consensus is less accurate than its probabilities claim, so do not trust it yet."
        yield text
    else:
        yield "The accuracy of the consensus labels is unknown."

    if outcome.doubt:
        assumption_sentence = "The consensus assumes that the members are right more often than chance."
    else:
        assumption_sentence = (
            "The consensus assumes that the members are right more often than chance, and that they make their errors "
            "independently."
        )
    yield (
        f"{assumption_sentence} It cannot detect a mistake that most members share, so its probabilities and its "
        "estimates of the members' accuracies may be too high."
    )

    best_two = np.sort(outcome.probabilities, axis=1)[:, -2:]
    tied_fraction = np.mean(best_two[:, 1] - best_two[:, 0] < 0.01)
    if tied_fraction >= 0.01:
        yield f"On {tied_fraction:.0%} of the rows, the top classes are tied and the label is little more than a guess."


def _describe_dependence(outcome: ConsensusOutcome) -> str:
    # Without true labels, errors that most members share are invisible, so the estimate is only an upper bound.
    independent_count = f"about {outcome.independent_members:.1f}"
    if not outcome.is_calibrated:
        independent_count = f"at most {independent_count}"
    text = (
        f"A row has {outcome.answers_per_row:.1f} answers on average. Because members tend to make the same "
        f"mistakes, these answers tell as much as {independent_count} independent answers would."
    )
    pairs = [
        f"{pair['first']} and {pair['second']} (correlation {pair['error_correlation']:.2f})"
        for pair in outcome.pairs[:3]
        if pair["error_correlation"] > _NOTABLE_CORRELATION
    ]
    if pairs:
        text += f" The members with the most similar errors are {'; '.join(pairs)}."
    return text


def _describe_rows_to_label(outcome: ConsensusOutcome) -> str:
    n_random = sum(row["kind"] == "random" for row in outcome.to_label)
    n_uncertain = len(outcome.to_label) - n_random
    sentences = ["Next, label the rows listed in to_label.csv (in Python, .to_label)."]
    if n_random:
        random_rows = counted(n_random, "random row")
        if outcome.n_random:
            sentences.append(
                f"The list has {random_rows}. Labelling more random rows makes the measured accuracy more precise."
            )
        else:
            sentences.append(
                f"The list has {random_rows}, to measure the accuracy to within ten percentage points and learn which "
                "members to trust."
            )
    if n_uncertain:
        sentences.append(
            f"It ends with the {counted(n_uncertain, 'row')} where the consensus is least certain. Their labels "
            "improve the consensus, but are not used to measure accuracy, because these rows are harder than average."
        )
    if outcome.panel.ids is None:
        sentences.append("Your rows have no ids, so they are numbered from 0.")
    return " ".join(sentences)


def member_rows(outcome: ConsensusOutcome) -> list[dict[str, Any]]:
    """Return the formatted table of the members' accuracies, for the terminal and the report."""
    rows = []
    for record in _ranked_members(outcome):
        row = {"member": record["member"], "answers": record["answers"], "accuracy": f"{record['accuracy']:.1%}"}
        if outcome.n_random:
            row["95% interval"] = f"{record['low']:.1%} to {record['high']:.1%}"
        rows.append(row)
    return rows


def _ranked_members(outcome: ConsensusOutcome) -> list[dict[str, Any]]:
    """Sort the members by accuracy, but put members with few answers last, because their accuracy may be luck."""
    answering = [record for record in outcome.members if not math.isnan(record["accuracy"])]
    return sorted(answering, key=lambda record: (record["answers"] < TARGET_SAMPLE_SIZE / 2, -record["accuracy"]))


def _members_figure(outcome: ConsensusOutcome) -> Figure:
    shown = _ranked_members(outcome)[:_MAX_BARS]
    caption = "Each member's estimated accuracy on the rows that it answered. "
    if outcome.n_random:
        caption += (
            "The 95% intervals come from your true labels for randomly picked rows, so they are valid even if the "
            "consensus is wrong."
        )
        intervals = [(record["low"], record["high"]) for record in shown]
    else:
        caption += (
            "There is no random sample of labelled rows, so this shows only how often each member agrees with the "
            "consensus."
        )
        intervals = []
    names = [record["member"] for record in shown]
    accuracies = [record["accuracy"] for record in shown]
    bars = Bars(names, accuracies, "accuracy (share of rows)", intervals=intervals)
    title = "Accuracy of the members" if len(shown) == len(outcome.members) else "Accuracy of the best members"
    return Figure("members", title, caption, [bars], "members.csv")


def blocks(outcome: ConsensusOutcome) -> Iterator[Block]:
    yield Advice(
        "Use the labels",
        "labels.csv, in the same folder as this report, has every row's label and class probabilities. To label new "
        "rows that the same members have answered, run:",
        "mcsx apply recommendation.json NEW_FILE --probabilities",
    )
    yield _members_figure(outcome)
    yield Listing(
        "Each member",
        f"{MEMBER_ORDER} confusion.csv shows which classes each member confuses.",
        member_rows(outcome),
        "members.csv",
    )
    for name, (title, caption) in _TABLES.items():
        rows = [{key.replace("_", " "): cell for key, cell in row.items()} for row in getattr(outcome, name)]
        if rows:
            yield Listing(title, caption, rows, f"{name}.csv")
