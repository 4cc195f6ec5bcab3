"""AdaBoost, in its SAMME form for any number of classes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcsx import Ensemble, Member, Training, option
from mcsx.toolkit import warn


@dataclass
class AdaBoost(Ensemble):
    """SAMME boosting; by resampling for a learner that takes no weights."""

    name = "adaboost"
    size: int = option(100, "The number of rounds.", minimum=1)
    learning_rate: float = option(1.0, "The factor on every member's weight α.", above=0)

    def generate(self, training: Training) -> Iterator[Member]:
        rows, n_classes = len(training.y), len(np.unique(training.y))
        reweights = training.learner.takes_weights
        shares = np.full(rows, 1 / rows)
        for index in range(self.size):
            # Weights of mean one leave a learner's regularisation as strong as it is without them.
            weights = shares * rows if reweights else training.bootstrap(index, probabilities=shares)
            member = training.member(index, row_weights=weights)
            wrong = member.training_codes != training.y
            error = float((shares * wrong).sum())
            if error == 0:
                if index + 1 < self.size:
                    warn("Boosting stopped early: a member made no training error.")
                yield member  # With weight 1, as in scikit-learn.
                return
            if error >= 1 - 1 / n_classes - 1e-12:
                warn("Boosting stopped early: a member was no better than chance on the reweighted rows.")
                if index == 0:
                    yield member
                return
            member.weight = self.learning_rate * math.log((1 - error) / error * (n_classes - 1))
            yield member
            # Shrinking the right rows equals growing the wrong ones, and cannot overflow.
            shares = np.where(wrong, shares, shares * math.exp(-member.weight))
            shares = np.maximum(shares / shares.sum(), np.finfo(float).eps)
