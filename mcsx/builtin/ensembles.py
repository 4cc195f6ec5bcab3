"""Define the built-in ensemble generators: boosting, bagging and forests, and mixes of learners or views."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, ClassVar, Literal

import numpy as np

from mcsx import Data, Ensemble, Learner, McsxError, Member, Training, option
from mcsx.toolkit import build, softmax, suggestion, unique_names, warn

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


@dataclass
class _Sized(Ensemble):
    size: int = option(100, "The number of members.", minimum=1)


@dataclass
class Bagging(_Sized):
    """Each member learns from a bootstrap sample of the rows."""

    name = "bagging"
    sample: float = option(1.0, "The sample's size, as a share of the training rows.", above=0, maximum=10)

    def generate(self, training: Training) -> Iterator[Member]:
        for index in range(self.size):
            yield training.member(index, row_weights=training.bootstrap(index, self.sample))


@dataclass
class RandomSubspace(_Sized):
    """Each member learns from a random share of the features."""

    name = "random_subspace"
    features: float = option(0.5, "The share of the features that a member sees.", above=0, maximum=1)

    def generate(self, training: Training) -> Iterator[Member]:
        width = training.features.shape[1]
        for index in range(self.size):
            columns = training.rng(index).choice(width, max(1, round(self.features * width)), replace=False)
            yield training.member(index, view=np.sort(columns))


@dataclass
class _Forest(_Sized):
    uses_learner = False
    max_depth: int | None = option(None, "The trees' depth limit; by default learner.max_depth, or none.", minimum=1)


@dataclass
class RandomForest(_Forest):
    """Bagged trees that try a random few features at each split."""

    name = "random_forest"
    splitter: ClassVar[Literal["best", "random"]] = "best"
    max_features: Literal["sqrt", "log2"] | int | float = option(
        "sqrt", "Features tried at each split: a number, a share, sqrt or log2.", above=0
    )

    def member_learners(self, learner: Learner) -> list[Learner]:
        return [
            build(Learner, "tree", max_depth=self.max_depth, max_features=self.max_features, splitter=self.splitter)
        ]

    def generate(self, training: Training) -> Iterator[Member]:
        (tree,) = self.member_learners(training.learner)
        for index in range(self.size):
            rows = training.bootstrap(index) if self.splitter == "best" else None
            yield training.member(index, row_weights=rows, learner=tree)


@dataclass
class ExtraTrees(RandomForest):
    """Trees on all rows, with random thresholds on a random few features."""

    name = "extra_trees"
    splitter = "random"


@dataclass
class Rotation:
    centre: np.ndarray
    blocks: list[tuple[np.ndarray, np.ndarray]]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        centred = features - self.centre
        return np.hstack([centred[:, columns] @ axes for columns, axes in self.blocks])


@dataclass
class RotationForest(_Forest):
    """Trees on the principal axes of random groups of standardised features (Rodríguez et al. 2006)."""

    name = "rotation_forest"
    group_size: int = option(3, "How many features are rotated together.", minimum=1)
    sample: float = option(
        0.75, "The bootstrap share of a random subset of classes that gives the axes.", above=0, maximum=1
    )

    def member_learners(self, learner: Learner) -> list[Learner]:
        return [build(Learner, "tree", max_depth=self.max_depth)]

    def generate(self, training: Training) -> Iterator[Member]:
        (tree,) = self.member_learners(training.learner)
        X = training.features
        centre, scale = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
        standard, classes = (X - centre) / scale, np.unique(training.y)
        for index in range(self.size):
            rng, blocks = training.rng(index), []
            for columns in np.array_split(rng.permutation(X.shape[1]), -(-X.shape[1] // self.group_size)):
                some = rng.choice(classes, rng.integers(1, len(classes) + 1), replace=False)
                rows = np.flatnonzero(np.isin(training.y, some))
                drawn = standard[np.ix_(rng.choice(rows, max(1, round(self.sample * len(rows)))), columns)]
                drawn -= drawn.mean(axis=0)
                blocks.append((columns, np.linalg.eigh(drawn.T @ drawn)[1] / scale[columns, None]))
            yield training.member(index, view=Rotation(centre, blocks), learner=tree)


@dataclass
class Heterogeneous(Ensemble):
    """One member for each learner in a list."""

    name = "heterogeneous"
    uses_learner = False
    learners: list[Learner | str | dict[str, Any]] = option(
        ["tree", "logistic", "naive_bayes", "knn"],
        "Names, or names with options: [tree,{name:knn,n_neighbors:3}].",
    )

    def n_members(self, data: Data) -> int:
        return len(self.learners)

    def member_learners(self, learner: Learner) -> list[Learner]:
        return [build(Learner, spec) for spec in self.learners]

    def generate(self, training: Training) -> Iterator[Member]:
        learners = self.member_learners(training.learner)
        for index, name in enumerate(unique_names([learner.name for learner in learners])):
            yield training.member(index, learner=learners[index], name=name)


@dataclass
class Multiview(Ensemble):
    """One member for each group of columns, or for each of several row-aligned files."""

    name = "multiview"
    example = {"views": {"left": ["x0", "x1"], "right": "x[234]"}}
    views: dict[str, list[str] | str] = option(
        {},
        "Each view's columns, by name or glob pattern: {size:[mean*],shape:[a,b]}. By default the data's files.",
    )

    def _columns(self, names: Sequence[str], of_data: dict[str, list[str]]) -> dict[str, np.ndarray]:
        if not self.views and len(of_data) < 2:
            raise McsxError(
                "ensemble=multiview needs views. Give several files, as in dataset.path=[a.csv,b.csv], "
                "or groups of columns, as in ensemble.views={left:[a,b],right:[c*]}."
            )
        if not self.views:
            return {title: np.flatnonzero(np.isin(names, columns)) for title, columns in of_data.items()}
        views = {}
        for title, patterns in self.views.items():
            chosen = np.zeros(len(names), dtype=bool)
            for pattern in [patterns] if isinstance(patterns, str) else patterns:
                matches = [name == pattern or fnmatchcase(name, pattern) for name in names]
                if not any(matches):
                    raise McsxError(
                        f"No column matches '{pattern}' of the view '{title}'. {suggestion(pattern, names)}"
                    )
                chosen |= matches
            views[title] = np.flatnonzero(chosen)
        return views

    def n_members(self, data: Data) -> int:
        views = self._columns(list(data.features.columns), data.views)
        if empty := [title for title, columns in views.items() if not len(columns)]:
            raise McsxError(f"The view '{empty[0]}' has no feature columns. Give it some, or leave it out.")
        return len(views)

    def generate(self, training: Training) -> Iterator[Member]:
        for index, (title, columns) in enumerate(self._columns(training.columns, training.views).items()):
            yield training.member(index, view=columns, name=title)
