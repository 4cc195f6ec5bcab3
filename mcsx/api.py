"""The public functions that need no run: they write no file and touch no store."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Combiner
from mcsx.display import Tabular
from mcsx.errors import warn
from mcsx.measures.classical import diversity_by_round, right_counts, undefined_pairs
from mcsx.measures.pairs import count_pairs
from mcsx.options import with_options
from mcsx.predictions import Predictions, checked
from mcsx.registry import Spec, build
from mcsx.tables import pools
from mcsx.tables.members import PredictionArguments

if TYPE_CHECKING:
    import pandas as pd


class PairMatrices(dict[str, np.ndarray], Tabular):
    """Name → members × members. NaN marks a pair for which the measure is 0/0."""

    names: tuple[str, ...] = ()

    def to_frame(self) -> "pd.DataFrame":
        """A row for each pair."""
        import pandas as pd

        first, second = np.triu_indices(len(self.names), 1)
        names = np.array(self.names, dtype=object)
        index = pd.MultiIndex.from_arrays([names[first], names[second]], names=["first", "second"])
        return pd.DataFrame({name: matrix[first, second] for name, matrix in self.items()}, index=index)

    def _caption(self) -> str:
        return f"Every pair of {len(self.names)} members; information is in bits."


class DiversityMeasures(dict[str, float], Tabular):
    """Name → value. `undefined_pairs` tells how many pairs each mean left out."""

    undefined_pairs: dict[str, int] = {}

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({"value": dict(self)}).rename_axis("measure")

    def _caption(self) -> str:
        return "Diversity measures; the pairwise ones are means over the pairs."


def pairwise(p: Predictions) -> PairMatrices:
    """Mutual and conditional mutual information, Q, ρ, disagreement, double fault, label disagreement and κ."""
    matrices = PairMatrices(count_pairs(checked(p)).measures)
    matrices.names = p.names
    return matrices


def diversity(p: Predictions) -> DiversityMeasures:
    """Every classical diversity measure of the whole ensemble; NaN where one is undefined."""
    pairs = count_pairs(checked(p))
    measures = DiversityMeasures({name: float(v[-1]) for name, v in diversity_by_round(pairs, right_counts(p)).items()})
    measures.undefined_pairs = undefined_pairs(pairs)
    if measures.undefined_pairs:
        counts = ", ".join(f"{count} for {name}" for name, count in measures.undefined_pairs.items())
        warn(f"Pairs on which a measure is 0/0 are left out of its mean: {counts}.")
    return measures


def combine(p: Predictions, combiner: Spec = "vote", *, train: Predictions | None = None, **options: Any) -> np.ndarray:
    """The combiner's label for each row, as the user spelt it. `options` are the combiner's.

    A trained combiner learns from `train`. Without it, each row is decided by one that learned from the other folds.
    """
    rule = build(Combiner, combiner, **options)
    if train is None:
        return checked(p).decode(rule.cross_fitted(p, seed=0))
    return train.decode(rule.fitted(checked(train)).decide(checked(p).aligned(train.names, train.classes)))


def read_predictions(path: str | Path | Sequence[str | Path], target: str | None = None, **options: Any) -> Predictions:
    """Predictions from any file or files that `mcsx audit` reads. `options` are its flags, such as drop and groups."""
    return pools.read_predictions(with_options(PredictionArguments, path=path, target=target, **options))
