"""The usual scores. They follow scikit-learn's definitions, without its checks of input, which cost far more."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcsx import McsxError, Objective, Outcomes, option
from mcsx.components.objective import COST_UNIT
from mcsx.components.options import T, plain
from mcsx.errors import listing
from mcsx.maths.stats.losses import area_under_roc, brier_scores, log_losses, ranked_counts_by_class
from mcsx.predictions.labels import Vocabulary


def _by_class(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each class, the weight of the rows that are of it, that are said to be, and both."""
    truth, decisions, weights, size = outcomes.truth, outcomes.decisions, outcomes.weights, len(outcomes.classes)
    said = np.bincount(decisions + 1, weights, size + 1)[1:]
    return np.bincount(truth, weights, size), said, np.bincount(truth, weights * (decisions == truth), size)


@dataclass
class Accuracy(Objective):
    """The share of rows that are decided rightly."""

    name = "accuracy"
    tunes_thresholds = False
    unit = "share of rows"

    def row_scores(self, outcomes: Outcomes) -> np.ndarray:
        return outcomes.decisions == outcomes.truth


@dataclass
class BalancedAccuracy(Objective):
    """The mean of the classes' recalls."""

    name = "balanced_accuracy"
    unit = "share of rows"

    def row_scores(self, outcomes: Outcomes) -> np.ndarray:
        return (outcomes.decisions == outcomes.truth) * self.gains(outcomes)[outcomes.truth]

    def gains(self, outcomes: Outcomes) -> np.ndarray:
        actual = np.bincount(outcomes.truth, outcomes.weights, len(outcomes.classes))
        return np.divide(actual.sum() / np.count_nonzero(actual), actual, out=np.zeros(len(actual)), where=actual > 0)


@dataclass
class LogLoss(Objective):
    """The mean of minus the logarithm of the true class's probability: printed in nats, stored in bits."""

    name = "log_loss"
    direction, reads, unit = "lower", "probabilities", "bits"

    def heading(self) -> str:
        return "log-loss"

    def row_scores(self, outcomes: Outcomes) -> np.ndarray:
        return log_losses(outcomes.probabilities, outcomes.truth)


@dataclass
class Brier(Objective):
    """The squared error of the probabilities, summed over the classes; with two classes, that of one."""

    name = "brier"
    direction, reads = "lower", "probabilities"

    def heading(self) -> str:
        return "Brier score"

    def row_scores(self, outcomes: Outcomes) -> np.ndarray:
        return brier_scores(outcomes.probabilities, outcomes.truth) / (2 if len(outcomes.classes) == 2 else 1)


@dataclass
class RocAuc(Objective):
    """The area under the ROC curve; with more than two classes, the mean of each against the rest."""

    name = "roc_auc"
    reads = "probabilities"

    def heading(self) -> str:
        return "ROC AUC"

    def score(self, outcomes: Outcomes) -> float:
        return area_under_roc(outcomes.probabilities, outcomes.truth, outcomes.weights)


@dataclass
class OfOneClass(Objective):
    positive: str | None = option(None, "Of two classes, the one that is looked for; by default the second, sorted.")

    def _positive(self, classes: np.ndarray) -> int:
        if self.positive is None:
            return 1
        vocabulary = Vocabulary(classes)
        if (key := vocabulary.find(self.positive)) is None:
            raise McsxError(f"The positive class '{self.positive}' is not one of {listing(classes)}.")
        return vocabulary.keys.index(key)

    def _of_class(self, words: str) -> str:
        return words if self.positive is None else f"{words} for '{self.positive}'"


@dataclass
class AveragePrecision(OfOneClass):
    """The area under the precision-recall curve; with more than two classes, the mean of each against the rest."""

    name = "average_precision"
    reads = "probabilities"

    def heading(self) -> str:
        return self._of_class("average precision")

    def score(self, outcomes: Outcomes) -> float:
        every_class = len(outcomes.classes) > 2 and self.positive is None
        classes = np.unique(outcomes.truth) if every_class else [self._positive(outcomes.classes)]
        areas = []
        for hits, misses in ranked_counts_by_class(outcomes.probabilities, outcomes.truth, outcomes.weights, classes):
            precision = hits.cumsum() / np.maximum((hits + misses).cumsum(), 1e-300)
            areas.append(hits @ precision / hits.sum())
        return float(np.mean(areas)) if areas else np.nan


@dataclass
class F1(OfOneClass):
    """The harmonic mean of one class's precision and recall."""

    name = "f1"
    example = {"positive": "1"}

    def heading(self) -> str:
        return self._of_class("F1")

    def _positive(self, classes: np.ndarray) -> int:
        if self.positive is None and len(classes) > 2:
            raise McsxError(
                f"F1 is of one class, and there are {len(classes)}. Name the positive one, or use macro_f1."
            )
        return super()._positive(classes)

    def score(self, outcomes: Outcomes) -> float:
        actual, said, both = (counts[self._positive(outcomes.classes)] for counts in _by_class(outcomes))
        return 2 * both / (actual + said) if both else 0.0

    def gains(self, outcomes: Outcomes) -> np.ndarray | None:
        """The best threshold on a calibrated probability is half the best F1 (Lipton et al. 2014)."""
        positive = self._positive(outcomes.classes)
        for hits, misses in ranked_counts_by_class(
            outcomes.probabilities, outcomes.truth, outcomes.weights, [positive]
        ):
            threshold = np.max(hits.cumsum() / ((hits + misses).cumsum() + hits.sum()))
            if len(outcomes.classes) == 2:
                return np.where(np.arange(2) == positive, 1 - threshold, threshold)
        return None


@dataclass
class MacroF1(Objective):
    """The mean of the classes' F1."""

    name = "macro_f1"

    def heading(self) -> str:
        return "macro F1"

    def score(self, outcomes: Outcomes) -> float:
        actual, said, both = _by_class(outcomes)
        occurs = actual + said > 0
        return float(np.mean(2 * both[occurs] / (actual + said)[occurs]))


@dataclass
class Mcc(Objective):
    """Matthews's correlation between the decisions and the truth."""

    name = "mcc"

    def heading(self) -> str:
        return "MCC"

    def score(self, outcomes: Outcomes) -> float:
        actual, said, both = (counts / outcomes.weights.sum() for counts in _by_class(outcomes))
        undecided = 1 - said.sum()
        spreads = (1 - actual @ actual) * (1 - said @ said - undecided**2)
        return float((both.sum() - actual @ said) / np.sqrt(spreads)) if spreads > 1e-14 else 0.0


@dataclass
class Cost(Objective):
    """The mean cost of the decisions. A row that is left undecided costs what its worst decision would."""

    name = "cost"
    direction, unit = "lower", COST_UNIT
    example = {"matrix": [[0, 1, 1], [5, 0, 1], [5, 1, 0]]}
    matrix: dict[str, dict[str, float]] | list[list[float]] | Path = option(
        help="By true class, then by decision: a table in a file, a dict of dicts, or lists in the classes' order."
    )

    def __post_init__(self) -> None:
        if hasattr(self.matrix, "to_dict"):
            self.matrix = self.matrix.to_dict("index")
        self.matrix = plain(self.matrix)
        super().__post_init__()
        if isinstance(self.matrix, Path):
            from mcsx.readers.costs import read_matrix

            self.matrix = read_matrix(self.matrix)

    def _costs(self, classes: np.ndarray) -> np.ndarray:
        rows = self.matrix
        if isinstance(rows, dict):
            rows = [_in_order(row, classes) for row in _in_order(rows, classes)]
        assert isinstance(rows, list)
        if {len(rows), *map(len, rows)} != {len(classes)}:
            raise McsxError(f"The matrix of costs needs a row and a column for each of {listing(classes)}.")
        return np.array(rows, dtype=float)

    def row_scores(self, outcomes: Outcomes) -> np.ndarray:
        costs = self._costs(outcomes.classes)
        return np.column_stack([costs, costs.max(axis=1)])[outcomes.truth, outcomes.decisions]

    def gains(self, outcomes: Outcomes) -> np.ndarray:
        return -self._costs(outcomes.classes)


def _in_order(by_label: dict[str, T], classes: np.ndarray) -> list[T]:
    vocabulary = Vocabulary(classes)
    by_key = {vocabulary.find(label): value for label, value in by_label.items()}
    if lacking := [key for key in vocabulary.keys if key not in by_key]:
        raise McsxError(
            f"The matrix of costs names {listing(by_label)}, and lacks {listing(lacking)}. Give it a row for each "
            "true class and a column for each decision."
        )
    return [by_key[key] for key in vocabulary.keys]
