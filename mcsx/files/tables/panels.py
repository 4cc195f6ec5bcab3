"""Read a panel's answers, with few true labels or none. A long table is never spread out into rows × members."""

from dataclasses import dataclass

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.files.tables import arrays
from mcsx.files.tables.answers import guesses, predictions_of, survey_of
from mcsx.files.tables.long import Long, long_layout, named_like_members
from mcsx.files.tables.reading import PredictionArguments, PredictionSettings
from mcsx.files.tables.roles import ANSWER, without_abstentions
from mcsx.files.tables.sheet import TARGET_NAMES, Column, Sheet, columns_named
from mcsx.measures.panels import Panel
from mcsx.predictions import ABSTAIN
from mcsx.predictions.labels import Vocabulary, label_key


@dataclass(kw_only=True)
class PanelArguments(PredictionArguments):
    may_lack_truth = True


def read_panel(settings: PredictionSettings) -> tuple[Panel, list[str]]:
    """Also returns the reading, in lines for its user to check."""
    if (
        len(settings.paths) == 1
        and settings.paths[0].suffix.lower() not in arrays.SUFFIXES
        and settings.member != "none"
    ):
        sheet = Sheet.read(settings.paths[0], settings)
        if found := _long_panel(sheet, settings):
            return found
    survey = survey_of(settings)
    for sentence in guesses(survey):
        warn(sentence)
    return Panel.of(predictions_of(survey)), survey.lines()


def _item_truth(column: Column, item: Column) -> tuple[np.ndarray, np.ndarray]:
    """Each item's label, from whichever of its lines gives one; and the lines that give another."""
    labels = column.true_labels()
    given = np.flatnonzero(np.not_equal(labels, None))  # type: ignore[call-overload]
    truth = np.full(len(item.distinct), None)
    truth[item.positions[given]] = labels[given]
    return truth, given[truth[item.positions[given]] != labels[given]]


def _truth_and_answers(layout: Long, settings: PredictionSettings) -> tuple[Column | None, list[Column]]:
    """A column called label is the truth only beside another that can be the answers."""
    sheet = layout.item.sheet
    dropped = [column for name in settings.listed("drop") for column in columns_named([sheet], name)]
    free = [column for column in sheet.columns.values() if column not in (layout.item, layout.member, *dropped)]
    if settings.target:
        truths = [] if settings.target == "none" else columns_named([sheet], settings.target)
    else:
        truths = [c for c in free if c.name.casefold() in TARGET_NAMES and c.name not in settings.forced()]
        is_another_named = any(ANSWER.fullmatch(c.name) and c.name.casefold() != "label" for c in free)
        truths = [
            column for column in truths if column.name.casefold() != "label" or (is_another_named and len(truths) == 1)
        ]
    if len(truths) > 1:
        raise McsxError(
            f"Which of {listing(c.name for c in truths)} is the truth? Give {settings.spell('target', 'COLUMN')}."
        )
    others = [column for column in free if column not in truths and not column.fractions]
    named = [c for c in others if c.name in settings.forced()] or [c for c in others if ANSWER.fullmatch(c.name)]
    return next(iter(truths), None), named or others


def _long_panel(sheet: Sheet, settings: PredictionSettings) -> tuple[Panel, list[str]] | None:
    """None for any other table, which the general reader then takes."""
    layouts = long_layout(list(sheet.columns.values()), settings, lambda item: not ANSWER.fullmatch(item.name))
    layout = next((found for found in layouts if settings.member or named_like_members(found.member)), None)
    if layout is None:
        return None
    target, answers = _truth_and_answers(layout, settings)
    if len(answers) > 1:
        names, mend = listing(column.name for column in answers), settings.spell("as_labels", ["COLUMN"])
        raise McsxError(f"Which of {names} holds the answers? Give {mend}.")
    return _assembled(layout, target, answers[0], settings) if answers else None


def _assembled(
    layout: Long, target: Column | None, answer: Column, settings: PredictionSettings
) -> tuple[Panel, list[str]]:
    item, member = layout.item, layout.member
    layout.check_answers_once()
    truth, others = _item_truth(target, item) if target else (np.full(len(item.distinct), None), [])
    if len(others):
        raise McsxError(
            f"{item.sheet.place(others[0])} has another true label than a later row of that '{item.name}'. Mend it."
        )
    declared = [*map(label_key, settings.listed("classes"))]
    vocabulary = Vocabulary(declared or Vocabulary.of_target(truth, gaps=True).classes)
    if not declared:
        answered = without_abstentions(Vocabulary(answer.distinct_labels), vocabulary, settings)
        vocabulary = Vocabulary([*vocabulary.classes, *(label for label in answered if vocabulary.find(label) is None)])
    if len(vocabulary.keys) < 2:
        raise McsxError(f"Which are the classes? Name them, as in {settings.spell('classes', ['no', 'yes'])}.")
    answer.point_out_misspellings()
    codes = vocabulary.codes_of(map(vocabulary.find, answer.distinct_labels))[answer.positions].astype(np.intp)
    if unread := np.count_nonzero((codes == ABSTAIN) & (answer.positions >= 0)):
        warn(f"{unread:,} answers are none of the classes, and count as abstentions.")
    given, names = codes != ABSTAIN, tuple(map(str, member.distinct_labels))
    ids, known = np.array(item.distinct_labels, dtype=object), vocabulary.encode(truth, "The truth")
    panel = Panel(item.positions[given], member.positions[given], codes[given], known, vocabulary.classes, names, ids)
    lines = [
        f"rows     {len(ids):,}, named by '{item.name}'; a line for each '{member.name}'",
        f"truth    {f'{target.name!r}' if target else 'none'}; the classes are {listing(vocabulary.keys, 12)}",
        f"labels   '{answer.name}', of {len(names):,} members: {listing(names, 8)}",
    ]
    return panel, lines
