"""Read the input of a consensus: the members' answers, and the filled-in lists of rows to label."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions.labels import Key, Vocabulary, label_key
from mcsx.predictions.panel import Panel, row_ids
from mcsx.readers.answers import guesses, panel_of
from mcsx.readers.schema import infer_schema
from mcsx.readers.settings import TARGET_NAMES, PredictionArguments, PredictionSettings
from mcsx.readers.sheet import Column, Sheet, columns_named

LIST_COLUMNS = ("id", "kind", "label")


@dataclass(frozen=True)
class FilledList:
    """For each line: the panel's row, its label's code or -1, and whether it is called random."""

    sheet: Sheet
    rows: np.ndarray
    codes: np.ndarray
    is_random: np.ndarray

    @classmethod
    def of(cls, panel: Panel, sheet: Sheet) -> "FilledList":
        return cls(sheet, _rows(panel, sheet), _codes(panel, sheet), _kinds(sheet) == "random")


def read_list(path: Path) -> Sheet:
    return Sheet.read(path, PredictionArguments(path=path, header=True))


def is_list(sheet: Sheet) -> bool:
    return bool(sheet.find("id") and sheet.find("kind") and set(_kinds(sheet)) <= {"random", "chosen"})


def _kinds(sheet: Sheet) -> np.ndarray:
    kind = sheet.find("kind")
    return np.array([str(text).casefold() for text in kind.texts()] if kind else [""] * sheet.n_rows)


def chosen_ids(panel: Panel, sheet: Sheet) -> list[Any]:
    """All its ids, but for those that it calls random."""
    return row_ids(panel)[_rows(panel, sheet)[_kinds(sheet) != "random"]].tolist()


def labelled_rows(panel: Panel, lists: list[FilledList]) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the rows that were labelled as random ones, and of the others that were labelled."""
    is_random, is_labelled = np.zeros((2, len(panel.truth)), dtype=bool)
    for listed in lists:
        has_label = listed.codes >= 0
        is_labelled[listed.rows[has_label]] = True
        is_random[listed.rows[has_label & listed.is_random]] = True
    return is_random, is_labelled & ~is_random


def with_labels(panel: Panel, lists: list[FilledList]) -> Panel:
    truth = panel.truth.copy()
    for listed in lists:
        for line, (row, code) in enumerate(zip(listed.rows, listed.codes, strict=True)):
            if code >= 0 and truth[row] not in (-1, code):
                raise McsxError(
                    f"{listed.sheet.place(line)} has the label '{panel.classes[code]}', but the row "
                    f"'{row_ids(panel)[row]}' is already known as '{panel.classes[truth[row]]}', from the answers' "
                    "file or an earlier list. Mend one of them."
                )
            truth[row] = max(truth[row], code)
    return replace(panel, truth=truth)


def _rows(panel: Panel, sheet: Sheet) -> np.ndarray:
    (ids,), places = columns_named([sheet], "id"), {label_key(key): row for row, key in enumerate(row_ids(panel))}
    rows = [places.get(key, places.get(_without_apostrophe(key), -1)) for key in ids.complete_labels("id")]
    if -1 in rows:
        raise McsxError(
            f"{ids.cell(ids.positions[rows.index(-1)])}, which is no row of the panel. Give the list that was made "
            "for this panel, with its ids unchanged, leading zeros too."
        )
    return np.array(rows)


def _without_apostrophe(key: object) -> Key | None:
    """Remove the apostrophe that keeps a spreadsheet from running an id such as "=1" as a formula."""
    return label_key(key.removeprefix("'") if isinstance(key, str) else key)


def _labels(sheet: Sheet) -> Column | None:
    added = [c for c in sheet.columns.values() if c.name.casefold() not in LIST_COLUMNS[:2] and len(c.distinct)]
    named = [c for c in added if c.name.casefold() in TARGET_NAMES or c.name == sheet.settings.target]
    if added and len(named) != 1:
        raise McsxError(f"Put the labels of '{sheet.path}' in its column 'label', and in no other.")
    if not added:
        warn(f"'{sheet.path}' has no labels yet. Fill in its column 'label'.")
    return next(iter(named), None)


def _codes(panel: Panel, sheet: Sheet) -> np.ndarray:
    if not (column := _labels(sheet)):
        return np.full(sheet.n_rows, -1)
    vocabulary = Vocabulary(panel.classes)
    marks = vocabulary.abstention_marks(getattr(sheet.settings, "abstain", None))
    keys = [vocabulary.find(label) for label in column.distinct_labels]
    for place, (label, key) in enumerate(zip(column.distinct_labels, keys, strict=True)):
        if key is None and label not in marks:
            raise McsxError(
                f"{column.cell(place)}, but the classes are {listing(panel.classes)}. Mend or empty the cell, or name "
                f"every class, as in {sheet.settings.spell('classes', ['A', 'B'])}."
            )
    return vocabulary.codes_of(keys)[column.positions]


@dataclass(kw_only=True)
class PanelArguments(PredictionArguments):
    may_lack_truth = True


class PanelReading(NamedTuple):
    """`lines` are for its user to check. `lists` are those of rows to label, whose labels the panel has."""

    panel: Panel
    lines: list[str]
    lists: list[FilledList]


def read_panel(sheets: list[Sheet], settings: PredictionSettings, index: np.ndarray | None = None) -> PanelReading:
    """A data frame's `index` names the rows if no column does."""
    lists = [sheet for sheet in sheets if is_list(sheet)]
    if len(lists) == len(sheets):
        raise McsxError(f"'{lists[0].path}' is a list of rows to label. Give the members' answers with it.")
    unaided, lines = _answers([sheet for sheet in sheets if sheet not in lists], settings)
    if unaided.ids is None and index is not None and len(index) == len(unaided.truth):
        unaided = replace(unaided, ids=index)
    if not lists:
        return PanelReading(unaided, lines, [])
    read = [FilledList.of(unaided, sheet) for sheet in lists]
    panel = with_labels(unaided, read)
    added = np.count_nonzero(panel.truth != unaided.truth)
    return PanelReading(panel, [*lines, f"added   {added:,} true labels, from {listing(s.path for s in lists)}"], read)


def _answers(sheets: list[Sheet], settings: PredictionSettings) -> tuple[Panel, list[str]]:
    schema = infer_schema(sheets, settings, None, labelled=True)
    for sentence in guesses(schema):
        warn(sentence)
    panel = panel_of(schema)
    n_rows, n_members, _ = panel.shape
    if schema.y is None and not schema.long and n_members > 2:
        # One sparse column among full ones may be the true labels under an unusual name.
        answered = np.bincount(panel.members, minlength=n_members) / n_rows
        if answered.min() < 0.5 and np.sort(answered)[1] > 0.9:
            name = panel.names[int(answered.argmin())]
            warn(f"'{name}' is read as a member. If it is the truth, give {settings.spell('target', name)}.")
    return panel, schema.lines()
