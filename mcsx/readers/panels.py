"""Read a panel's answers, with few true labels or none. A long table is never spread out into rows × members."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions import ABSTAIN
from mcsx.predictions.labels import Vocabulary, label_key
from mcsx.predictions.panel import Panel
from mcsx.readers import label_lists
from mcsx.readers.answers import guesses, predictions_of
from mcsx.readers.long import Long, determines, long_layout, named_like_members
from mcsx.readers.member_columns import Expected
from mcsx.readers.roles import ANSWER, without_abstentions
from mcsx.readers.schema import surveyed
from mcsx.readers.settings import PredictionArguments, PredictionSettings
from mcsx.readers.sheet import TARGET_NAMES, Column, Sheet, columns_named, target_columns

# In fewer, two members' answers may tell the rows apart by chance.
_FEWEST_LINES = 30


@dataclass(kw_only=True)
class PanelArguments(PredictionArguments):
    may_lack_truth = True


class Reading(NamedTuple):
    """`lines` are for its user to check. `lists` are those of rows to label, whose labels the panel has."""

    panel: Panel
    lines: list[str]
    lists: list[label_lists.FilledList]


def read_panel(sheets: list[Sheet], settings: PredictionSettings, index: np.ndarray | None = None) -> Reading:
    """A data frame's `index` names the rows if no column does."""
    lists = [sheet for sheet in sheets if label_lists.is_list(sheet)]
    if len(lists) == len(sheets):
        raise McsxError(f"'{lists[0].path}' is a list of rows to label. Give the members' answers with it.")
    unaided, lines = _answers([sheet for sheet in sheets if sheet not in lists], settings)
    if unaided.ids is None and index is not None and len(index) == len(unaided.truth):
        unaided = replace(unaided, ids=index)
    if not lists:
        return Reading(unaided, lines, [])
    read = [label_lists.FilledList.of(unaided, sheet) for sheet in lists]
    panel = label_lists.with_labels(unaided, read)
    added = np.count_nonzero(panel.truth != unaided.truth)
    return Reading(panel, [*lines, f"added   {added:,} true labels, from {listing(s.path for s in lists)}"], read)


def _answers(sheets: list[Sheet], settings: PredictionSettings) -> tuple[Panel, list[str]]:
    if table := LongTable.among(sheets, settings):
        truth = table.truth()
        panel = table.panel(table.classes(truth), truth)
        return panel, table.lines(panel)
    survey = surveyed(sheets, settings, None, labelled=True)
    for sentence in guesses(survey):
        warn(sentence)
    p = predictions_of(survey)
    shares = p.answered.mean(axis=0)
    if survey.y is None and p.n_members > 2 and shares.min() < 0.5 < 0.9 < np.sort(shares)[1]:
        name = p.names[int(shares.argmin())]
        warn(f"'{name}' is read as a member. If it is the truth, give {settings.spell('target', name)}.")
    return Panel.of(p), survey.lines()


def read_new_panel(sheets: list[Sheet], settings: PredictionSettings, expected: Expected) -> Panel:
    """New rows, with the members and classes of an earlier consensus."""
    if not (table := LongTable.among(sheets, settings)):
        return Panel.of(predictions_of(surveyed(sheets, settings, expected, labelled=False)))
    panel = table.panel(Vocabulary(expected.classes), np.full(len(table.item.distinct), None))
    places = {name: place for place, name in enumerate(expected.members)}
    members = np.array([places.get(name, -1) for name in panel.names])[panel.members]
    if not (is_known := members >= 0).any():
        raise McsxError(f"None of {listing(panel.names, 4)} is among the members, who are {listing(places, 4)}.")
    if strangers := [name for name in panel.names if name not in places]:
        warn(
            f"The answers of {listing(strangers, 4)} are not used. To use them, make the consensus again, of all rows."
        )
    answers = panel.rows[is_known], members[is_known], panel.codes[is_known]
    return Panel(*answers, panel.truth, panel.classes, tuple(places), panel.ids)


@dataclass
class LongTable:
    """The columns of a table with a line for each answer. The truth's may be in a sheet of its own."""

    item: Column
    member: Column
    answer: Column
    target: Column | None
    settings: PredictionSettings

    @classmethod
    def among(cls, sheets: list[Sheet], settings: PredictionSettings) -> "LongTable | None":
        """None for any other layout, which the general reader then takes."""
        sheet, *others = sorted(sheets, key=lambda own: -own.n_rows)
        if len(others) > 1 or settings.member == "none" or not (layout := _layout(sheet, settings)):
            return None
        if not all(other.find(layout.item.name) and not other.find(layout.member.name) for other in others):
            return None
        dropped = [column for name in settings.listed("drop") for column in columns_named(sheets, name)]
        free = [column for column in sheet.columns.values() if column not in (layout.item, layout.member, *dropped)]
        truths = target_columns(others, settings) if others else _truths(free, layout.item, settings)
        if len(truths) > 1 or (others and not truths):
            names = listing(column.name for column in truths or others[0].columns.values())
            raise McsxError(f"Which of {names} is the truth? Give {settings.spell('target', 'COLUMN')}.")
        whole = [column for column in free if column not in truths and not column.fractions]
        answers = [c for c in whole if c.name in settings.forced()] or [c for c in whole if ANSWER.fullmatch(c.name)]
        if len(answers := answers or whole) > 1:
            raise McsxError(
                f"'{sheet.path}' has a line for each '{layout.member.name}', but which of "
                f"{listing(c.name for c in answers)} holds the answers? Give "
                f"{settings.spell('as_labels', ['COLUMN'])}; if each is a member, {settings.spell('member', 'none')}."
            )
        layout.check_answers_once()
        return cls(layout.item, layout.member, answers[0], next(iter(truths), None), settings) if answers else None

    def truth(self) -> np.ndarray:
        """Each item's label, from whichever line gives one; None if none does."""
        truth = np.full(len(self.item.distinct), None)
        if not self.target:
            return truth
        labels, (own,) = self.target.true_labels(), columns_named([self.target.sheet], self.item.name)
        places = {key: place for place, key in enumerate(self.item.distinct_labels)}
        items = np.array([*(places.get(key, -1) for key in own.distinct_labels), -1])[own.positions]
        is_given = np.not_equal(labels, None)  # type: ignore[call-overload]
        if strays := np.count_nonzero(is_given & (items < 0)):
            warn(f"{strays:,} true labels in '{own.sheet.path.name}' are for rows that no member answered.")
        lines = np.flatnonzero(is_given & (items >= 0))
        truth[items[lines]] = labels[lines]
        if len(others := lines[truth[items[lines]] != labels[lines]]):
            raise McsxError(
                f"{own.sheet.place(others[0])} has another true label than a later row of its item. Mend it."
            )
        return truth

    def classes(self, truth: np.ndarray) -> Vocabulary:
        if declared := [*map(label_key, self.settings.listed("classes"))]:
            return Vocabulary(declared)
        known = Vocabulary.of_target(truth, gaps=True)
        commonest = [self.answer.distinct_labels[place] for place in np.argsort(-self.answer.counts, kind="stable")]
        answered = without_abstentions(commonest, known, self.settings)
        return Vocabulary([*known.classes, *(label for label in answered if known.find(label) is None)])

    def panel(self, vocabulary: Vocabulary, truth: np.ndarray) -> Panel:
        item, member, answer = self.item, self.member, self.answer
        if len(vocabulary.keys) < 2:
            raise McsxError(f"Which are the classes? Name them, as in {self.settings.spell('classes', ['no', 'yes'])}.")
        codes = vocabulary.codes_of(map(vocabulary.find, answer.distinct_labels))[answer.positions].astype(np.intp)
        given = codes != ABSTAIN
        if (unread := ~given & (answer.positions >= 0)).any():
            first = answer.cell(answer.positions[unread.argmax()])
            warn(f"{first}, which is no class. Such cells ({unread.sum():,}) count as abstentions.")
        names, ids = tuple(map(str, member.distinct_labels)), np.array(item.distinct_labels, dtype=object)
        known = vocabulary.encode(truth, "The truth")
        return Panel(
            item.positions[given], member.positions[given], codes[given], known, vocabulary.classes, names, ids
        )

    def lines(self, panel: Panel) -> list[str]:
        truth = f"'{self.target.name}', known for {np.sum(panel.truth >= 0):,}" if self.target else "none"
        return [
            f"rows    {len(panel.truth):,}, named by '{self.item.name}'; a line for each '{self.member.name}'",
            f"truth   {truth}; the classes are {listing(panel.classes, 12)}",
            f"labels  '{self.answer.name}', of {len(panel.names):,} members: {listing(panel.names, 8)}",
        ]


def _layout(sheet: Sheet, settings: PredictionSettings) -> Long | None:
    if settings.member and not sheet.find(settings.member):
        return None
    layouts = list(long_layout(list(sheet.columns.values()), settings, lambda item: not ANSWER.fullmatch(item.name)))
    named = [layout for layout in layouts if settings.member or named_like_members(layout.member)]
    if layouts and not named and len(sheet.columns) <= 4 and sheet.n_rows >= _FEWEST_LINES:
        one, other = layouts[0].item.name, layouts[0].member.name
        raise McsxError(
            f"'{sheet.path}' seems to have a line for each answer, but does '{one}' or '{other}' name who gave it? "
            f"Say so, as in {settings.spell('member', other)}; or give {settings.spell('member', 'none')}."
        )
    return named[0] if named else None


def _truths(columns: list[Column], item: Column, settings: PredictionSettings) -> list[Column]:
    """A column called label is the truth only if each item has one, and another column can be the answers."""
    if settings.target:
        return [] if settings.target == "none" else columns_named([item.sheet], settings.target)
    named = [c for c in columns if c.name.casefold() in TARGET_NAMES and c.name not in settings.forced()]
    if plain := [column for column in named if not ANSWER.fullmatch(column.name)]:
        return plain
    is_another_named = any(ANSWER.fullmatch(column.name) for column in columns if column not in named)
    return [column for column in named if is_another_named or (len(columns) > 1 and determines(item, column))]
