"""Read a panel's answers, with few true labels or none. A long table is never spread out into rows × members."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions.panel import Panel
from mcsx.readers import label_lists
from mcsx.readers.answers import guesses, panel_of
from mcsx.readers.schema import infer_schema
from mcsx.readers.settings import PredictionArguments, PredictionSettings
from mcsx.readers.sheet import Sheet


@dataclass(kw_only=True)
class PanelArguments(PredictionArguments):
    may_lack_truth = True


class PanelReading(NamedTuple):
    """`lines` are for its user to check. `lists` are those of rows to label, whose labels the panel has."""

    panel: Panel
    lines: list[str]
    lists: list[label_lists.FilledList]


def read_panel(sheets: list[Sheet], settings: PredictionSettings, index: np.ndarray | None = None) -> PanelReading:
    """A data frame's `index` names the rows if no column does."""
    lists = [sheet for sheet in sheets if label_lists.is_list(sheet)]
    if len(lists) == len(sheets):
        raise McsxError(f"'{lists[0].path}' is a list of rows to label. Give the members' answers with it.")
    unaided, lines = _answers([sheet for sheet in sheets if sheet not in lists], settings)
    if unaided.ids is None and index is not None and len(index) == len(unaided.truth):
        unaided = replace(unaided, ids=index)
    if not lists:
        return PanelReading(unaided, lines, [])
    read = [label_lists.FilledList.of(unaided, sheet) for sheet in lists]
    panel = label_lists.with_labels(unaided, read)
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
