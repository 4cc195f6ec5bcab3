"""The standard objectives, such as accuracy, log-loss and F1.

They follow scikit-learn's definitions, but skip its input checks, which take far longer than the scores themselves.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcsx import McsxError, Objective, Outcomes, option
from mcsx.components.objective import COST_UNIT
from mcsx.components.options import T, plain
from mcsx.errors import listing
from mcsx.maths.stats.losses import area_under_roc, average_precision, brier_scores, log_losses, ranked_counts_by_class
from mcsx.predictions.labels import Vocabulary


def _class_totals(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count, for each class, the rows that belong to it, the rows predicted as it, and the rows that are both.

    Each row counts by its weight.
    """
    truth, decisions, weights = outcomes.truth, outcomes.decisions, outcomes.weights
    n_classes = len(outcomes.classes)
    actual = np.bincount(truth, weights, n_classes)
    # An undecided row has the code -1. Shift the codes up by one, and drop the count of such rows.
    predicted = np.bincount(decisions + 1, weights, n_classes + 1)[1:]
    correct = np.bincount(truth, weights * (decisions == truth), n_classes)
    return actual, predicted, correct


@dataclass
class Accuracy(Objective):
    """The proportion of rows that are predicted correctly."""

    name = "accuracy"
    needs_classes = False
    tunes_thresholds = False
    unit = "share of rows"

    def row_scores(self, outcomes: Outcomes) -> np.ndarray:
        return outcomes.decisions == outcomes.truth


@dataclass
class BalancedAccuracy(Objective):
    """The recall of each class, averaged over the classes."""

    name = "balanced_accuracy"
    unit = "share of rows"

    def row_scores(self, outcomes: Outcomes) -> np.ndarray:
        return (outcomes.decisions == outcomes.truth) * self.gains(outcomes)[outcomes.truth]

    def gains(self, outcomes: Outcomes) -> np.ndarray:
        actual = np.bincount(outcomes.truth, outcomes.weights, len(outcomes.classes))
        return np.divide(actual.sum() / np.count_nonzero(actual), actual, out=np.zeros(len(actual)), where=actual > 0)


@dataclass
class LogLoss(Objective):
    """The mean negative log-probability of the true class. It is printed in nats, and stored in bits."""

    name = "log_loss"
    direction, reads, unit = "lower", "probabilities", "bits"

    def heading(self) -> str:
        return "log-loss"

    def row_scores(self, outcomes: Outcomes) -> np.ndarray:
        return log_losses(outcomes.probabilities, outcomes.truth)


@dataclass
class Brier(Objective):
    """The squared error of the probabilities, summed over the classes. With two classes, only one class is counted."""

    name = "brier"
    direction, reads = "lower", "probabilities"

    def heading(self) -> str:
        return "Brier score"

    def row_scores(self, outcomes: Outcomes) -> np.ndarray:
        return brier_scores(outcomes.probabilities, outcomes.truth) / (2 if len(outcomes.classes) == 2 else 1)


@dataclass
class RocAuc(Objective):
    """The area under the ROC curve. With more than two classes, it is the mean one-versus-rest area."""

    name = "roc_auc"
    reads = "probabilities"

    def heading(self) -> str:
        return "ROC AUC"

    def score(self, outcomes: Outcomes) -> float:
        return area_under_roc(outcomes.probabilities, outcomes.truth, outcomes.weights)


@dataclass
class PositiveClassObjective(Objective):
    """The base class of objectives that treat one class as the positive class."""

    positive: str | None = option(
        None, "The positive class. With two classes, the default is the second in sorted order."
    )

    def _positive_index(self, classes: np.ndarray) -> int:
        if self.positive is None:
            return 1
        vocabulary = Vocabulary(classes)
        key = vocabulary.find(self.positive)
        if key is None:
            raise McsxError(f"The positive class '{self.positive}' is not one of the classes: {listing(classes)}.")
        return vocabulary.keys.index(key)

    def _heading_with_class(self, heading: str) -> str:
        return heading if self.positive is None else f"{heading} for '{self.positive}'"


@dataclass
class AveragePrecision(PositiveClassObjective):
    """The area under the precision-recall curve. With more than two classes, it is the mean one-versus-rest area."""

    name = "average_precision"
    reads = "probabilities"

    def heading(self) -> str:
        return self._heading_with_class("average precision")

    def score(self, outcomes: Outcomes) -> float:
        every_class = len(outcomes.classes) > 2 and self.positive is None
        classes = np.unique(outcomes.truth) if every_class else [self._positive_index(outcomes.classes)]
        return average_precision(outcomes.probabilities, outcomes.truth, classes, outcomes.weights)


@dataclass
class F1(PositiveClassObjective):
    """The harmonic mean of the positive class's precision and recall."""

    name = "f1"
    example = {"positive": "1"}

    def heading(self) -> str:
        return self._heading_with_class("F1")

    def _positive_index(self, classes: np.ndarray) -> int:
        if self.positive is None and len(classes) > 2:
            raise McsxError(
                f"F1 scores one positive class, but there are {len(classes)} classes. Name the positive class, or use "
                "macro_f1 to average over all the classes."
            )
        return super()._positive_index(classes)

    def score(self, outcomes: Outcomes) -> float:
        positive = self._positive_index(outcomes.classes)
        actual, predicted, correct = (counts[positive] for counts in _class_totals(outcomes))
        return 2 * correct / (actual + predicted) if correct else 0.0

    def gains(self, outcomes: Outcomes) -> np.ndarray | None:
        """Return class weights such that predicting the class with the largest weight × probability maximises F1.

        For calibrated probabilities, the best threshold t on the positive class's probability is half of the best
        achievable F1 (Lipton et al. 2014). The positive class gets the weight 1 - t, and the other class gets t. Return
        None if there are more than two classes.
        """
        positive = self._positive_index(outcomes.classes)
        for positives, negatives in ranked_counts_by_class(
            outcomes.probabilities, outcomes.truth, outcomes.weights, [positive]
        ):
            threshold = np.max(positives.cumsum() / ((positives + negatives).cumsum() + positives.sum()))
            if len(outcomes.classes) == 2:
                return np.where(np.arange(2) == positive, 1 - threshold, threshold)
        return None


@dataclass
class MacroF1(Objective):
    """The F1 score of each class, averaged over the classes."""

    name = "macro_f1"

    def heading(self) -> str:
        return "macro F1"

    def score(self, outcomes: Outcomes) -> float:
        actual, predicted, correct = _class_totals(outcomes)
        occurs = actual + predicted > 0
        return float(np.mean(2 * correct[occurs] / (actual + predicted)[occurs]))


@dataclass
class Mcc(Objective):
    """The Matthews correlation coefficient between the predicted labels and the true labels."""

    name = "mcc"

    def heading(self) -> str:
        return "MCC"

    def score(self, outcomes: Outcomes) -> float:
        actual, predicted, correct = (counts / outcomes.weights.sum() for counts in _class_totals(outcomes))
        undecided = 1 - predicted.sum()
        variance_product = (1 - actual @ actual) * (1 - predicted @ predicted - undecided**2)
        covariance = correct.sum() - actual @ predicted
        return float(covariance / np.sqrt(variance_product)) if variance_product > 1e-14 else 0.0


@dataclass
class Cost(Objective):
    """The mean cost of the predictions, from a cost matrix. A row with no prediction gets its highest cost."""

    name = "cost"
    direction, unit = "lower", COST_UNIT
    example = {"matrix": [[0, 1, 1], [5, 0, 1], [5, 1, 0]]}
    matrix: dict[str, dict[str, float]] | list[list[float]] | Path = option(
        help="The cost of each predicted class (column) for each true class (row). Give a file with a table, a dict of "
        "dicts, or a list of lists in the order of the classes."
    )

    def __post_init__(self) -> None:
        if hasattr(self.matrix, "to_dict"):
            self.matrix = self.matrix.to_dict("index")
        self.matrix = plain(self.matrix)
        super().__post_init__()
        if isinstance(self.matrix, Path):
            from mcsx.readers.costs import read_cost_matrix

            self.matrix = read_cost_matrix(self.matrix)

    def _costs(self, classes: np.ndarray) -> np.ndarray:
        """Return the cost matrix as an array, with its rows and columns in the order of `classes`."""
        rows = self.matrix
        if isinstance(rows, dict):
            rows = [_in_class_order(row, classes) for row in _in_class_order(rows, classes)]
        assert isinstance(rows, list)
        if {len(rows), *map(len, rows)} != {len(classes)}:
            raise McsxError(f"The cost matrix needs a row and a column for each class: {listing(classes)}.")
        return np.array(rows, dtype=float)

    def row_scores(self, outcomes: Outcomes) -> np.ndarray:
        costs = self._costs(outcomes.classes)
        # An undecided row has the code -1, which selects the extra last column: the worst cost for its true class.
        return np.column_stack([costs, costs.max(axis=1)])[outcomes.truth, outcomes.decisions]

    def gains(self, outcomes: Outcomes) -> np.ndarray:
        return -self._costs(outcomes.classes)


def _in_class_order(by_label: dict[str, T], classes: np.ndarray) -> list[T]:
    vocabulary = Vocabulary(classes)
    by_key = {vocabulary.find(label): value for label, value in by_label.items()}
    missing = [key for key in vocabulary.keys if key not in by_key]
    if missing:
        raise McsxError(
            f"The cost matrix has entries for {listing(by_label)}, but not for {listing(missing)}. Give it a row for "
            "each true class and a column for each predicted class."
        )
    return [by_key[key] for key in vocabulary.keys]
