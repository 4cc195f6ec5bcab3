"""Competitions' sample submission files, which set the columns, the ids and the row order of the output."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions.alignment import class_named_by
from mcsx.predictions.labels import Vocabulary
from mcsx.readers.joining import add_combined_id
from mcsx.readers.settings import PredictionSettings
from mcsx.readers.sheet import Column, Sheet


@dataclass
class Sample:
    """A competition's sample submission file.

    Its first column holds the `ids`, unless it is the only column, or the ids consist of several of its columns. The
    other columns are the `answers`.
    """

    sheet: Sheet
    columns: list[Column]
    ids: Column | None
    answers: list[Column]

    @classmethod
    def read(cls, path: Path, settings: PredictionSettings, id_name: str) -> "Sample":
        """Read a sample. `id_name` names the id column of the predictions, or several as in "question,turn"."""
        sheet = Sheet.read(path.expanduser(), replace(settings, header=True, sheet=None))
        columns = list(sheet.columns.values())
        if sheet.index:
            columns.insert(0, sheet.index)
        has_id_parts = all(map(sheet.find, id_name.split(",")))
        if has_id_parts and (parts := add_combined_id([sheet], id_name)):
            return cls(sheet, columns, sheet.columns[id_name], [column for column in columns if column not in parts])
        first, *rest = columns
        return cls(sheet, columns, first, rest) if rest else cls(sheet, columns, None, [first])

    @property
    def shows_probabilities(self) -> bool:
        """Whether the sample submission asks for probabilities: it holds fractions or has several answer columns."""
        return bool(self.answers[0].fractions) or len(self.answers) > 1

    def probability_columns(self, probabilities: np.ndarray, classes: np.ndarray, positive: str | None) -> np.ndarray:
        """Select the columns of `probabilities` (rows × classes) that the sample submission asks for, in its order."""
        vocabulary = Vocabulary(classes)
        if len(self.answers) == 1 and len(classes) == 2:
            key = class_named_by(self.answers[0].name, vocabulary) if positive is None else vocabulary.find(positive)
            keys = [vocabulary.positive_key if key is None else key]
        else:
            keys = [class_named_by(column.name, vocabulary) for column in self.answers]
        if None in keys or len(set(keys)) < len(keys):
            raise McsxError(
                f"The column names in '{self.sheet.path}' ({listing(column.name for column in self.answers)}) do not "
                f"say which class's probability each column should hold. Name each column after one of the classes "
                f"({listing(classes)}). With two classes and one column, you can give the class with --positive."
            )
        return probabilities[:, vocabulary.codes_of(keys)[:-1]]

    def filled(self, ids: np.ndarray | None, answers: np.ndarray) -> list[list[Any]]:
        """Return the submission's header and rows, with `answers` filled in, in the row order of the sample submission.

        `answers` has a row for each of `ids`, and a column for each of the sample's answer columns.
        """
        answer_cells = dict(zip(self.answers, answers[self._matching_rows(ids, len(answers))].T, strict=True))
        # Copy the ids' raw cells, because reading an id may change its spaces, its accents or an apostrophe.
        columns = [answer_cells.get(column, column.cells) for column in self.columns]
        return [self.sheet.cells.names, *map(list, zip(*columns, strict=True))]

    def _matching_rows(self, ids: np.ndarray | None, n_rows: int) -> list[int]:
        """Return the row of the predictions for each row of the sample submission."""
        if self.ids is None or ids is None:
            if n_rows != self.sheet.n_rows:
                raise McsxError(
                    f"'{self.sheet.path}' has {self.sheet.n_rows:,} rows, but the predictions have {n_rows:,}, and "
                    "there is no id column to match them on. Give the same rows in the same order."
                )
            if self.ids is not None:
                warn(
                    f"No id column was found in the predictions, so their rows are matched with '{self.sheet.path}' by "
                    "position. If they do have an id column, name it with --id COLUMN."
                )
            return list(range(n_rows))
        sample_ids = self.ids.complete_labels("id")
        if list(sample_ids) == list(ids):
            return list(range(n_rows))
        row_by_id = {key: row for row, key in enumerate(ids)}
        if missing := [key for key in sample_ids if key not in row_by_id]:
            raise McsxError(
                f"The predictions lack {len(missing):,} of the ids in '{self.sheet.path}', such as "
                f"{listing(missing, 3)}. Give the models' predictions for the test rows."
            )
        counts = Counter(ids)
        if repeated := [key for key in sample_ids if counts[key] > 1]:
            raise McsxError(
                f"The predictions have several rows with the id '{repeated[0]}', so they cannot be matched with "
                f"'{self.sheet.path}'. Keep one row for each id. If several columns identify a row together, list them "
                "all, as in --id A,B."
            )
        return [row_by_id[key] for key in sample_ids]
