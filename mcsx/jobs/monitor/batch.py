"""Read the new rows: the kept members' answers, any true labels, and the answers of any new models."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, collecting_notes, listing, warn
from mcsx.jobs.label_lists import with_context
from mcsx.predictions import Predictions
from mcsx.predictions.frames import index_ids
from mcsx.predictions.panel import Panel, row_ids
from mcsx.readers import panels
from mcsx.readers.answers import build_panel, build_predictions, read_sheets
from mcsx.readers.costs import with_costs
from mcsx.readers.schema import Schema, infer_schema
from mcsx.readers.settings import PredictionSettings
from mcsx.recommendation.observing import is_crowd
from mcsx.recommendation.rule import DecisionRule


@dataclass(frozen=True)
class Batch:
    """The new rows.

    `panel` holds the ids, the true labels and the answers of the rule's members, in the rule's order. `predictions`
    adds the probabilities, groups and times. It is None for a crowd, whose full table may be too large.
    """

    panel: Panel
    predictions: Predictions | None
    new_models: dict[str, Predictions] = field(default_factory=dict)
    lists: list[panels.FilledList] = field(default_factory=list)
    texts: dict[str, np.ndarray] = field(default_factory=dict)
    files: PredictionSettings | None = None
    notes: list[str] = field(default_factory=list)
    # What the rule's members cost, as rows × members, if the new rows come with costs.
    costs: np.ndarray | None = None

    @classmethod
    def of(cls, rule: DecisionRule, given: Predictions) -> "Batch":
        rule._check_kind(given)
        p = given.aligned(rule.members, rule.classes)
        new_names = [name for name in given.names if not rule.expected.knows(name)]
        new_models = {name: given.aligned([name], rule.classes) for name in new_names}
        return cls(Panel.of(p), None if is_crowd(rule) else given, new_models)

    def priced(self, rule: DecisionRule, given: Any) -> "Batch":
        """Add the costs that the user gave, in any form that an audit accepts, or else those in the predictions."""
        if rule.baseline is None or rule.baseline.costs is None or self.predictions is None:
            if given is not None:
                raise McsxError("This recommendation was made without costs, so leave them out, or audit with them.")
            return self
        p = replace(self.predictions.aligned(rule.members, rule.classes), ids=self.panel.ids)
        with collecting_notes(self.notes):
            p, prices = with_costs(p, given, [*rule.left_out, *rule.expected.members, *self.new_models])
        return replace(self, costs=p.costs if prices is None else np.broadcast_to(prices, p.codes.shape))


def read_batch(rule: DecisionRule, files: PredictionSettings, frames: Mapping[Path, Any] | None = None) -> Batch:
    """Read the files as `mcsx apply` does, and add the true labels from a column or from filled-in lists."""
    rule._check_files(files)
    expected = replace(rule.expected, dense=not is_crowd(rule))
    with collecting_notes() as notes:
        sheets = read_sheets(files, expected, frames)
        list_sheets = panels.find_label_lists(sheets)
        schema = infer_schema([sheet for sheet in sheets if sheet not in list_sheets], files, expected, labelled=True)
        _check_true_classes(schema, rule)
        p = build_predictions(schema) if expected.dense else None
        panel = build_panel(schema) if p is None else Panel.of(p.aligned(rule.members, rule.classes))
        index = index_ids((frames or {}).get(schema.sheets[0].path))
        if panel.ids is None and index is not None and len(index) == len(panel.truth):
            panel = replace(panel, ids=index)
        lists = [panels.FilledList.of(panel, sheet) for sheet in list_sheets]
        for filled in lists:
            _check_list_is_for_these_rows(panel, filled)
        if p is None and (files.groups or files.row_columns().get("times")):
            warn("Groups and times are not used when each row is answered by only a few of many annotators.")
        new_models = _read_new_models(schema, rule)
    labelled = panels.add_true_labels(panel, lists)
    return Batch(labelled, p, new_models, lists, panels.row_texts(schema), files, notes)


def _check_true_classes(schema: Schema, rule: DecisionRule) -> None:
    if len(schema.vocabulary.keys) > len(rule.classes):
        unknown = [label for label in schema.vocabulary.classes.tolist() if label not in rule.classes.tolist()]
        raise McsxError(
            f"The true labels include {listing(unknown)}, but the recommendation's classes are "
            f"{listing(rule.classes)}. Correct any typo. If there is a new class, the recommendation gets all its rows "
            f"wrong, so make a new one. To monitor without labels, give {schema.settings.spell('target', 'none')}."
        )


def _read_new_models(schema: Schema, rule: DecisionRule) -> dict[str, Predictions]:
    """Read each new model on its own, so that it cannot affect how the rule's members are read."""
    models = {}
    for member in {member.name: member for member in schema.new_members}.values():
        alone = copy(schema)
        alone.members = [replace(other, cost=None) for other in schema.new_members if other.name == member.name]
        alone.expected = replace(rule.expected, members=[member.name], dense=True)
        try:
            models[member.name] = build_predictions(alone)
        except McsxError as error:
            warn(f"'{member.name}' was not assessed as a new model. {error}")
    return models


def _check_list_is_for_these_rows(panel: Panel, filled: panels.FilledList) -> None:
    """Refuse a list from another batch. Its ids may fit by accident, since rows without ids are numbered from 0."""
    written = filled.sheet.find(panels.ANSWERS_COLUMN)
    if written is None:
        return
    ids = row_ids(panel)[filled.rows].tolist()
    records = with_context([{"id": key} for key in dict.fromkeys(ids)], panel, {})
    current = {record["id"]: record[panels.ANSWERS_COLUMN] for record in records}
    for line, (key, text) in enumerate(zip(ids, written.texts(), strict=True)):
        if text and str(text).split() != current[key].split():
            raise McsxError(
                f"{filled.sheet.describe_row(line)} shows other answers than the row '{key}' has now, so the list was "
                "probably written for other rows. Give it with the predictions for which it was written. If the rows "
                f"are the same, delete the list's column '{panels.ANSWERS_COLUMN}'."
            )
