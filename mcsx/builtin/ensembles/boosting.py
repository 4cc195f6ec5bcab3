"""Boosting: by reweighting the rows, and by fitting what the scores so far leave over."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcsx import Ensemble, Learner, Member, Training, option
from mcsx.toolkit import softmax, warn

# Bounds a Newton step where a row is confidently wrong.
_LEAST_CURVATURE = 0.01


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


@dataclass
class GradientBoosting(Ensemble):
    """Regression trees that take Newton steps on the log-loss. Its members are stages: use combiner=product."""

    name = "gradient_boosting"
    uses_learner = False
    gives_stages = True
    size: int = option(100, "The number of stages.", minimum=1)
    learning_rate: float = option(0.1, "The factor on every step.", above=0, maximum=1)
    max_depth: int = option(3, "The trees' depth limit; by default learner.max_depth, if that is set.", minimum=1)

    def member_learners(self, learner: Learner) -> list[Learner]:
        return []

    def generate(self, training: Training) -> Iterator[Member]:
        from sklearn.tree import DecisionTreeRegressor

        truth, n_classes = np.eye(training.n_classes)[training.y], training.n_classes
        # Two classes need one score, their log-odds. More each step at once, so each goes less far (Friedman 2001).
        free = slice(1, None) if n_classes == 2 else slice(None)
        rate = self.learning_rate * (1 if n_classes == 2 else (n_classes - 1) / n_classes)
        prior = np.log(np.maximum(truth.sum(axis=0), 1e-3))
        start, tree = prior - prior[0], DecisionTreeRegressor(max_depth=self.max_depth)
        scores = np.zeros_like(truth)
        for index in range(self.size):
            added = start * (index == 0)
            shares = softmax(scores + added)
            curvature = np.maximum(shares * (1 - shares), _LEAST_CURVATURE)
            steps, weights = ((added + rate * (truth - shares) / curvature)[:, free], curvature[:, free])
            member = training.member(index, scores=steps.squeeze(), row_weights=weights.squeeze(), regressor=tree)
            yield member
            scores[:, free] += member.training_scores.reshape(steps.shape)
