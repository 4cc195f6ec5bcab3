"""Competitions' sample submission files, which set the columns, the ids and the row order of the output."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing
from mcsx.predictions.alignment import class_named_by
from mcsx.predictions.labels import Vocabulary
from mcsx.readers.settings import PredictionSettings
from mcsx.readers.sheet import Column, Sheet


@dataclass
class Sample:
    """A competition's sample submission file.

    Its first column holds the `ids`, unless it is the only column. The other columns are the `answers`.
    """

    sheet: Sheet
    ids: Column | None
    answers: list[Column]

    @classmethod
    def read(cls, path: Path, settings: PredictionSettings) -> "Sample":
        sheet = Sheet.read(path.expanduser(), replace(settings, header=True, sheet=None))
        columns = list(sheet.columns.values())
        if sheet.index:
            columns.insert(0, sheet.index)
        first, *rest = columns
        return cls(sheet, first, rest) if rest else cls(sheet, None, [first])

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
        header = self.sheet.cells.names
        if self.ids is not None and ids is not None:
            row_by_id = {key: row for row, key in enumerate(ids)}
            sample_ids = self.ids.complete_labels("id")
            if missing := [key for key in sample_ids if key not in row_by_id]:
                raise McsxError(
                    f"The predictions lack {len(missing):,} of the ids in '{self.sheet.path}', such as "
                    f"{listing(missing, 3)}. Give the models' predictions for the test rows."
                )
            answers = answers[[row_by_id[key] for key in sample_ids]]
        elif len(answers) != self.sheet.n_rows:
            raise McsxError(
                f"'{self.sheet.path}' has {self.sheet.n_rows:,} rows, but the predictions have {len(answers):,}, and "
                "there is no id column to match them on. Give the same rows in the same order."
            )
        columns = list(answers.T)
        if self.ids is not None:
            # Copy the raw cells, because reading an id may change its spaces, its accents or an apostrophe.
            columns.insert(0, self.ids.cells)
        return [header, *map(list, zip(*columns, strict=True))]
