"""Readers for the input of `mcsx consensus`: the members' answers, and lists of rows that the user has labelled.

`mcsx consensus` infers each row's label from the members' answers. It also writes a list of rows to label, with the
columns id, kind and label. The kind is "random" for a row that was sampled at random, and "chosen" for a row that was
picked on purpose. The user fills in the labels and passes the list back.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mcsx.errors import McsxError, counted, listing, warn
from mcsx.predictions.labels import Key, Vocabulary, label_key
from mcsx.predictions.open_answers import normalise_cells
from mcsx.predictions.panel import Panel, row_ids
from mcsx.predictions.ratings import Ratings
from mcsx.readers.answers import build_panel, describe_guesses, values_by_row
from mcsx.readers.description import describe
from mcsx.readers.open_answers import normalise_option
from mcsx.readers.schema import Schema, infer_schema
from mcsx.readers.settings import TARGET_NAMES, PanelSettings, PredictionArguments
from mcsx.readers.sheet import Column, Sheet, columns_named

LIST_COLUMNS = ("id", "kind", "label")
# The other columns of a list help the person who labels: the input's columns of text, and the members' answers.
TEXT_PREFIX, ANSWERS_COLUMN = "text:", "answers"
_MAX_TEXT_COLUMNS = 5


def is_written_by_mcsx(name: str) -> bool:
    """Return whether mcsx fills in the named column of to_label.csv. Any other column is the user's."""
    return name.casefold() in ("id", "kind", ANSWERS_COLUMN) or name.startswith(TEXT_PREFIX)


@dataclass(frozen=True)
class FilledList:
    """A to_label.csv file (the rows that `mcsx consensus` asks the user to label), as the user filled it in.

    Three arrays have one entry per row of the file. `rows` is that row's index in the table of members' answers.
    `codes` is the index of the class that the user wrote, or -1 if none. `is_random` marks randomly sampled rows.
    """

    sheet: Sheet
    rows: np.ndarray
    codes: np.ndarray
    is_random: np.ndarray
    # For open answers, the normalised text of each label.
    texts: np.ndarray | None = None

    @classmethod
    def of(cls, panel: Panel, sheet: Sheet) -> "FilledList":
        rows, is_random = _panel_rows(panel, sheet), _kinds(sheet) == "random"
        if panel.answers is None:
            return cls(sheet, rows, _label_codes(panel, sheet), is_random)
        column, settings = _label_column(sheet), sheet.settings
        cells = column.answers() if column else np.full(sheet.n_rows, None)
        texts = normalise_cells(cells, normalise_option(settings), getattr(settings, "abstain", None))
        # If no answer matches, the first code is that of "nobody is right".
        codes = (panel.answers[rows] == texts[:, None]).argmax(axis=1)
        return cls(sheet, rows, np.where(texts.astype(bool), codes, -1), is_random, texts)


def read_label_list(path: Path, classes: Iterable[object] = ()) -> Sheet:
    return Sheet.read(path, PredictionArguments(path=path, header=True, classes=[str(label) for label in classes]))


def is_label_list(sheet: Sheet) -> bool:
    return bool(sheet.find("id") and sheet.find("kind") and set(_kinds(sheet)) <= {"random", "chosen"})


def find_label_lists(sheets: list[Sheet]) -> list[Sheet]:
    """Return the input tables that are lists of rows to label. Raise an error if there are no others."""
    list_sheets = [sheet for sheet in sheets if is_label_list(sheet)]
    if len(list_sheets) == len(sheets):
        raise McsxError(
            f"'{list_sheets[0].path}' is only a list of rows to label. Give the file of the members' answers as well."
        )
    return list_sheets


def _kinds(sheet: Sheet) -> np.ndarray:
    """Return the column "kind" of to_label.csv ("random" or "chosen") in lower case, or empty strings if absent."""
    kind = sheet.find("kind")
    return np.array([str(text).casefold() for text in kind.texts()] if kind else [""] * sheet.n_rows)


def chosen_ids(panel: Panel, sheet: Sheet) -> list[Any]:
    """Return the ids in a list of rows to label (to_label.csv), except those of the randomly sampled rows."""
    chosen_rows = _panel_rows(panel, sheet)[_kinds(sheet) != "random"]
    return row_ids(panel)[chosen_rows].tolist()


def labelled_rows(panel: Panel, lists: list[FilledList]) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks of the rows that the user labelled: those sampled at random, and those picked on purpose."""
    is_random, is_labelled = np.zeros((2, len(panel.truth)), dtype=bool)
    for filled in lists:
        has_label = filled.codes >= 0
        is_labelled[filled.rows[has_label]] = True
        is_random[filled.rows[has_label & filled.is_random]] = True
    return is_random, is_labelled & ~is_random


def add_true_labels(panel: Panel, lists: list[FilledList]) -> Panel:
    """Return a copy of `panel` with the true labels that the user wrote in `lists`. Raise an error if two conflict."""
    panel = replace(panel, truth=panel.truth.copy(), answers=None if panel.answers is None else panel.answers.copy())
    truth = panel.truth
    for filled in lists:
        for line, (row, code) in enumerate(zip(filled.rows, filled.codes, strict=True)):
            if code < 0:
                continue
            labels = panel.row_labels(row)
            label = labels[code] if filled.texts is None else filled.texts[line]
            if truth[row] >= 0 and labels[truth[row]] != label:
                raise McsxError(
                    f"{filled.sheet.describe_row(line)} has the label '{label}', but the row "
                    f"'{row_ids(panel)[row]}' already has the true label '{labels[truth[row]]}', from the file "
                    "of answers or an earlier list of labels. Fix one of the two labels."
                )
            truth[row] = code
            if panel.open:
                labels[code] = label
    return panel


def _panel_rows(panel: Panel, sheet: Sheet) -> np.ndarray:
    """Look up each id of the table `sheet` in `panel` (the members' answers), and return the row indices."""
    (ids,) = columns_named([sheet], "id")
    row_by_id = {label_key(key): row for row, key in enumerate(row_ids(panel))}
    rows = [row_by_id.get(key, row_by_id.get(_without_apostrophe(key), -1)) for key in ids.complete_labels("id")]
    if -1 in rows:
        raise McsxError(
            f"{ids.describe_cell(ids.positions[rows.index(-1)])}, but the members' answers have no row with that id. "
            "Give the to_label.csv that mcsx wrote for these answers, and keep its ids unchanged, including "
            "any leading zeros."
        )
    return np.array(rows)


def _without_apostrophe(key: object) -> Key | None:
    """Remove an id's leading apostrophe. mcsx writes =1 as '=1 so that spreadsheets do not run it as a formula."""
    return label_key(key.removeprefix("'") if isinstance(key, str) else key)


def _label_column(sheet: Sheet) -> Column | None:
    """Return the column of to_label.csv in which the user wrote labels, or None if nothing has been filled in."""
    filled = [c for c in sheet.columns.values() if not is_written_by_mcsx(c.name) and len(c.distinct)]
    if not filled:
        warn(f"'{sheet.path}' has no labels yet. Fill in its column 'label'.")
        return None
    candidates = [c for c in filled if c.name.casefold() in TARGET_NAMES or c.name == sheet.settings.target]
    if len(candidates) != 1:
        raise McsxError(
            f"It is not clear which column of '{sheet.path}' holds your labels. Put them only in its column 'label'."
        )
    return candidates[0]


def _label_codes(panel: Panel, sheet: Sheet) -> np.ndarray:
    if not (column := _label_column(sheet)):
        return np.full(sheet.n_rows, -1)
    vocabulary = Vocabulary(panel.classes)
    marks = vocabulary.abstention_marks(getattr(sheet.settings, "abstain", None))
    keys = [vocabulary.find(label) for label in column.distinct_labels]
    for index, (label, key) in enumerate(zip(column.distinct_labels, keys, strict=True)):
        if key is None and not vocabulary.is_abstention(label, marks):
            raise McsxError(
                f"{column.describe_cell(index)}, but the classes are {listing(panel.classes)}. Fix or empty the cell. "
                "If the cell's value is a real class, list all the classes, as in "
                f"{sheet.settings.spell('classes', ['A', 'B'])}."
            )
    vocabulary.report_spellings({f"'{sheet.path}'": column.distinct_labels})
    return vocabulary.codes_of(keys)[column.positions]


@dataclass(kw_only=True)
class PanelArguments(PredictionArguments, PanelSettings):
    """The options for reading the input of `mcsx.consensus`, given as keyword arguments in Python."""


class PanelReading(NamedTuple):
    """The members' answers as a sparse `Panel`, with details of the files that they were read from.

    `lines` is text that tells the user how the files were read. `lists` holds the to_label.csv files, in which the
    user wrote true labels for some rows. Those labels have already been copied into the `Panel`. `layout` holds the
    names of the columns that a saved rule remembers. `texts` holds each row's text, by the name of its column.
    `truth_paths` names the files that hold no member's answers, such as a file of true labels. `categories` holds
    each row's value of "groups" and of "slices", if those columns were named. `ratings` is None unless the answers are
    ordinal.
    """

    panel: Panel
    lines: list[str]
    lists: list[FilledList]
    layout: dict[str, list[str]] | None
    texts: dict[str, np.ndarray]
    truth_paths: set[Path]
    categories: dict[str, np.ndarray]
    ratings: Ratings | None


def read_panel(sheets: list[Sheet], settings: PanelSettings, index: np.ndarray | None = None) -> PanelReading:
    """Read the members' answers, and add the true labels from any of the tables that is a filled-in to_label.csv.

    `index` is a data frame's index, which supplies the row ids if no column does.
    """
    list_sheets = find_label_lists(sheets)
    tables = [sheet for sheet in sheets if sheet not in list_sheets]
    try:
        schema = infer_schema(tables, settings, None, labelled=True)
        panel = _read_answers(schema)
    except McsxError as error:
        if settings.ordinal or settings.is_open or not any(map(_has_fractional_ratings, tables)):
            raise
        advice = f"If the numbers are ratings, such as 1 to 5, give {settings.spell('ordinal', True)}."
        raise McsxError(f"{error}\n{advice}") from None
    lines = describe(schema)
    if panel.ids is None and index is not None and len(index) == len(panel.truth):
        panel = replace(panel, ids=index)
    truth_paths = {sheet.path for sheet in [*schema.sheets, *list_sheets]}
    truth_paths -= {member.columns[0].sheet.path for member in schema.members}
    lists = [FilledList.of(panel, sheet) for sheet in list_sheets]
    labelled = add_true_labels(panel, lists)
    if lists:
        n_added = int(np.count_nonzero(labelled.truth != panel.truth))
        lines.append(f"Added {counted(n_added, 'true label')} from {listing(sheet.path for sheet in list_sheets)}.")
    roles = schema.row_columns.keys() & {"groups", "slices"}
    categories = {role: values_by_row(role, schema.row_columns[role], schema) for role in roles}
    ratings = _read_ratings(schema, labelled, lists) if settings.ordinal else None
    layout = schema.layout or None
    return PanelReading(labelled, lines, lists, layout, row_texts(schema), truth_paths, categories, ratings)


def _has_fractional_ratings(sheet: Sheet) -> bool:
    """Return whether some column holds fractions that are too large to be probabilities."""
    return any(c.fractions and c.is_numeric and np.nanmax(c.numbers()) > 1 for c in sheet.columns.values())


def _read_ratings(schema: Schema, panel: Panel, lists: list[FilledList]) -> Ratings:
    """Read the exact number behind each answer and true label of `panel`, whose classes are rounded."""
    from scipy.sparse import csr_array

    ratings = Ratings.of(panel, schema.settings.listed("classes"))
    if not all(isinstance(key, int) for key in schema.vocabulary.keys):
        return ratings
    numbers = {column: column.ratings() for column in {member.columns[0] for member in schema.members}}
    values = np.concatenate([numbers[member.columns[0]][member.lines] for member in schema.members])
    rows = np.concatenate([member.rows for member in schema.members])
    members = np.repeat(np.arange(len(schema.members)), [len(member.rows) for member in schema.members])
    answers = csr_array((values, (rows, members)))[panel.rows, panel.members]

    truth = np.full(schema.n_rows, np.nan)
    for column in map(schema.joined_column, schema.targets):
        truth = np.where(np.isnan(truth), schema.joined.take(column, column.ratings()), truth)
    for filled in lists:
        if np.any(is_filled := filled.codes >= 0) and (label_column := _label_column(filled.sheet)):
            truth[filled.rows[is_filled]] = label_column.ratings()[is_filled]
    return ratings.with_exact(answers, truth)


def row_texts(schema: Schema) -> dict[str, np.ndarray]:
    """Return the first few unused columns of text that describe the rows, such as a question, with a value per row."""
    texts: dict[str, np.ndarray] = {}
    for column in schema.skipped:
        if len(texts) == _MAX_TEXT_COLUMNS:
            break
        if column.is_numeric or len(column.distinct) < 2:
            continue
        positions = column.positions
        if layout := schema.long_layouts.get(column.sheet):
            positions = np.full(len(layout.item.distinct), -1)
            np.maximum.at(positions, layout.item.positions, column.positions)
            # A column that varies within an item, such as a worker's comment, describes an answer and not the row.
            if np.any((column.positions >= 0) & (column.positions != positions[layout.item.positions])):
                continue
        rows = schema.joined.rows[schema.item_sheets[column.sheet]]
        values = np.array([*map(str, column.distinct), None], dtype=object)
        texts.setdefault(column.name, values[np.append(positions, -1)[rows]])
    return texts


def _read_answers(schema: Schema) -> Panel:
    for sentence in describe_guesses(schema):
        warn(sentence)
    panel = build_panel(schema)
    n_rows, n_members, _ = panel.shape
    if schema.y is None and not schema.long_layouts and n_members > 2:
        # A single mostly empty column among full ones may be the true labels under an unusual name.
        answer_rates = np.bincount(panel.members, minlength=n_members) / n_rows
        if answer_rates.min() < 0.5 and np.sort(answer_rates)[1] > 0.9:
            name = panel.names[int(answer_rates.argmin())]
            warn(
                f"'{name}' is read as a member, although it is mostly empty. If it holds the true labels, give "
                f"{schema.settings.spell('target', name)}."
            )
    return panel
