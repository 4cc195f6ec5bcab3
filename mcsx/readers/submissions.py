"""Predictions in the shape of a sample submission: its columns, its ids and their order."""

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
    """`ids` is its first column, unless it has only one."""

    sheet: Sheet
    ids: Column | None
    answers: list[Column]

    @classmethod
    def read(cls, path: Path, settings: PredictionSettings) -> "Sample":
        sheet = Sheet.read(path.expanduser(), replace(settings, header=True, sheet=None))
        first, *rest = [*([sheet.index] if sheet.index else []), *sheet.columns.values()]
        return cls(sheet, first, rest) if rest else cls(sheet, None, [first])

    @property
    def shows_probabilities(self) -> bool:
        return bool(self.answers[0].fractions) or len(self.answers) > 1

    def probability_columns(self, probabilities: np.ndarray, classes: np.ndarray, positive: str | None) -> np.ndarray:
        vocabulary = Vocabulary(classes)
        if len(self.answers) == 1 and len(classes) == 2:
            named = class_named_by(self.answers[0].name, vocabulary) if positive is None else vocabulary.find(positive)
            keys = [vocabulary.positive_key if named is None else named]
        else:
            keys = [class_named_by(column.name, vocabulary) for column in self.answers]
        if None in keys or len(set(keys)) < len(keys):
            raise McsxError(
                f"'{self.sheet.path}' has the columns {listing(column.name for column in self.answers)}, which do not "
                f"say whose probabilities they hold. Name each after one of {listing(classes)}; of two classes, name "
                "one with --positive."
            )
        return probabilities[:, vocabulary.codes_of(keys)[:-1]]

    def filled(self, ids: np.ndarray | None, answers: np.ndarray) -> list[list[Any]]:
        """The header and the rows. `answers` has a row for each of `ids`, and a column for each of the sample's."""
        header = self.sheet.cells.names
        if self.ids is not None and ids is not None:
            places, wanted = {key: place for place, key in enumerate(ids)}, self.ids.complete_labels("id")
            if lacking := [key for key in wanted if key not in places]:
                raise McsxError(
                    f"The predictions lack {len(lacking):,} of the ids in '{self.sheet.path}', such as "
                    f"{listing(lacking, 3)}. Give the models' predictions for the test rows."
                )
            answers = answers[[places[key] for key in wanted]]
        elif len(answers) != self.sheet.n_rows:
            raise McsxError(
                f"'{self.sheet.path}' has {self.sheet.n_rows:,} rows and the predictions {len(answers):,}, and no id "
                "joins them. Give the same rows in the same order."
            )
        leading = [] if self.ids is None else [self.ids.texts()]
        return [header, *map(list, zip(*leading, *answers.T, strict=True))]
