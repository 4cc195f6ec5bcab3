"""Define the built-in pools: ensembles whose predictions already exist, so that no member is fitted."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mcsx.builtin.datasets import OptionsAsOverrides
from mcsx.components import Pool
from mcsx.jobs.stress.densities import from_scores
from mcsx.predictions import Predictions
from mcsx.readers.answers import read_answers
from mcsx.readers.member_columns import Expected
from mcsx.readers.settings import PredictionSettings, TableSettings


@dataclass(kw_only=True)
class PredictionFiles(OptionsAsOverrides, PredictionSettings, Pool):
    """The members' held-out predictions, read from files in any format that the command `mcsx audit` accepts."""

    name = "predictions"
    label = TableSettings.label

    def load(self) -> Predictions:
        return read_answers(self)

    def load_test(self, paths: list[Path], like: Predictions) -> Predictions:
        return read_answers(
            replace(self, path=paths, abstain=like.reading.get("abstain")),
            Expected(like.names, like.classes, like.probabilities is not None),
        )


@dataclass
class HuDamperExample(Pool):
    """The worked example of Hu and Damper (2006): two classifiers' scores on four training points."""

    name = "hu_damper2006"

    def load(self) -> Predictions:
        scores = np.array([[1.0, 2], [2, 1], [-1, -2], [-2, -1]])
        truth = np.array([0, 0, 1, 1])
        template = Predictions.from_labels(np.column_stack([truth, truth]) + 1, truth + 1)
        return from_scores(scores, truth, template)
