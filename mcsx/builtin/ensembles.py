"""Define the built-in ensemble generators: boosting, bagging, forests, seeds, and mixes of learners or views."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, ClassVar, Literal

import numpy as np

from mcsx import Data, Ensemble, Learner, McsxError, Member, Training, option
from mcsx.toolkit import build, softmax, suggestion, unique_names, warn

# The minimum second derivative of the log-loss. It limits the Newton step for a row that is confidently wrong.
_MIN_CURVATURE = 0.01


@dataclass
class AdaBoost(Ensemble):
    """Multi-class AdaBoost (SAMME). If the learner does not accept row weights, the rows are resampled instead."""

    name = "adaboost"
    sequential = True
    size: int = option(100, "The number of boosting rounds. Each round adds one member.", minimum=1)
    learning_rate: float = option(1.0, "The factor that multiplies every member's voting weight α.", above=0)

    def generate(self, training: Training) -> Iterator[Member]:
        n_rows, n_classes = len(training.y), len(np.unique(training.y))
        distribution = np.full(n_rows, 1 / n_rows)
        for index in range(self.size):
            if training.learner.takes_weights:
                # Scale the weights to a mean of 1, so that they do not change the learner's regularisation strength.
                weights = distribution * n_rows
            else:
                weights = training.bootstrap(index, probabilities=distribution)
            member = training.member(index, row_weights=weights)
            wrong = member.training_codes != training.y
            error = float((distribution * wrong).sum())
            if error == 0:
                if index + 1 < self.size:
                    warn(
                        "Boosting stopped early: a member made no training error. Use a weaker learner, such as stump."
                    )
                yield member  # A perfect member keeps the voting weight 1, as in scikit-learn.
                return
            if error >= 1 - 1 / n_classes - 1e-12:
                warn("Boosting stopped early: a member was no better than chance on the reweighted rows.")
                if index == 0:
                    yield member
                return
            member.weight = self.learning_rate * math.log((1 - error) / error * (n_classes - 1))
            yield member
            # Lowering the correct rows' weights is equivalent to raising the wrong rows' weights, and cannot overflow.
            distribution = np.where(wrong, distribution, distribution * math.exp(-member.weight))
            distribution = np.maximum(distribution / distribution.sum(), np.finfo(float).eps)


@dataclass
class GradientBoosting(Ensemble):
    """Gradient-boosted trees with Newton steps on the log-loss. Use it with combiner=product.

    Each member holds the trees of one boosting round. The normalised product of the members' probabilities is the
    boosted model.
    """

    name = "gradient_boosting"
    uses_learner = False
    gives_stages = True
    sequential = True
    size: int = option(100, "The number of boosting stages.", minimum=1)
    learning_rate: float = option(
        0.1, "The factor that shrinks the contribution of each boosting round.", above=0, maximum=1
    )
    max_depth: int = option(
        3, "The maximum depth of the trees. It defaults to learner.max_depth if that is set.", minimum=1
    )

    def member_learners(self, learner: Learner) -> list[Learner]:
        return []

    def generate(self, training: Training) -> Iterator[Member]:
        from sklearn.tree import DecisionTreeRegressor

        n_classes = training.n_classes
        one_hot = np.eye(n_classes)[training.y]
        if n_classes == 2:
            # Two classes need only one score: the log-odds of the second class.
            fitted_classes = slice(1, None)
            rate = self.learning_rate
        else:
            # All the classes' scores move at once, so each takes a shorter step (Friedman 2001).
            fitted_classes = slice(None)
            rate = self.learning_rate * ((n_classes - 1) / n_classes)
        log_counts = np.log(np.maximum(one_hot.sum(axis=0), 1e-3))
        initial_scores = log_counts - log_counts[0]
        tree = DecisionTreeRegressor(max_depth=self.max_depth)
        scores = np.zeros_like(one_hot)
        for index in range(self.size):
            # The first stage also learns the initial scores, so that the stages alone add up to the whole model.
            offset = initial_scores if index == 0 else 0.0
            probabilities = softmax(scores + offset)
            curvature = np.maximum(probabilities * (1 - probabilities), _MIN_CURVATURE)
            steps = (offset + rate * (one_hot - probabilities) / curvature)[:, fitted_classes]
            weights = curvature[:, fitted_classes]
            member = training.member(index, scores=steps.squeeze(), row_weights=weights.squeeze(), regressor=tree)
            yield member
            scores[:, fitted_classes] += member.training_scores.reshape(steps.shape)


@dataclass
class _Sized(Ensemble):
    size: int = option(100, "The number of members.", minimum=1)


@dataclass
class Bagging(_Sized):
    """Bagging: each member is fitted on a bootstrap sample of the training rows."""

    name = "bagging"
    sample: float = option(
        1.0, "The size of each member's bootstrap sample, as a fraction of the training rows.", above=0, maximum=10
    )
    undersample: bool = option(
        False, "Whether to balance each bootstrap sample, by cutting every class down to the size of the smallest one."
    )

    def generate(self, training: Training) -> Iterator[Member]:
        for index in range(self.size):
            counts = training.bootstrap(index, self.sample)
            member = training.member(index, row_weights=counts)
            if self.undersample:
                member.row_weights = _undersampled(counts, training.y, training.rng(index).spawn(1)[0])
                # The dropped rows are mostly of the large classes. Counting them as out of bag would bias the bounds.
                member.bag = counts > 0
            yield member


def _undersampled(counts: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Drop random draws from a sample until its classes are equally large. `counts` holds each row's draws."""
    drawn = np.repeat(np.arange(len(y)), counts)
    by_class = [drawn[y[drawn] == code] for code in np.unique(y[drawn])]
    smallest = min(map(len, by_class))
    kept = np.concatenate([rng.choice(rows, smallest, replace=False) for rows in by_class])
    return np.bincount(kept, minlength=len(y))


@dataclass
class RandomSubspace(_Sized):
    """The random subspace method: each member is fitted on a random subset of the features."""

    name = "random_subspace"
    features: float = option(0.5, "The fraction of the features that each member uses.", above=0, maximum=1)

    def generate(self, training: Training) -> Iterator[Member]:
        n_features = training.features.shape[1]
        n_chosen = max(1, round(self.features * n_features))
        for index in range(self.size):
            columns = training.rng(index).choice(n_features, n_chosen, replace=False)
            yield training.member(index, view=np.sort(columns))


@dataclass
class _Forest(_Sized):
    uses_learner = False
    max_depth: int | None = option(
        None, "The maximum depth of the trees. It defaults to learner.max_depth, or to no limit.", minimum=1
    )


@dataclass
class RandomForest(_Forest):
    """A random forest: bagged decision trees that consider a random subset of the features at each split."""

    name = "random_forest"
    splitter: ClassVar[Literal["best", "random"]] = "best"
    max_features: Literal["sqrt", "log2"] | int | float = option(
        "sqrt", "How many features each split considers: a count, a fraction, sqrt or log2.", above=0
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
    """Extremely randomised trees: each tree uses all the rows, and tries random thresholds on random features."""

    name = "extra_trees"
    splitter = "random"


@dataclass
class Rotation:
    """The feature transform of one rotation forest member. Each block holds a group of columns and their PCA axes."""

    centre: np.ndarray
    blocks: list[tuple[np.ndarray, np.ndarray]]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        centred = features - self.centre
        return np.hstack([centred[:, columns] @ axes for columns, axes in self.blocks])


@dataclass
class RotationForest(_Forest):
    """A rotation forest (Rodríguez et al. 2006): trees fitted after PCA on random groups of standardised features."""

    name = "rotation_forest"
    group_size: int = option(3, "How many features are rotated together.", minimum=1)
    sample: float = option(
        0.75,
        "The size of the bootstrap sample on which each PCA is fitted. mcsx picks some classes at random, and draws "
        "this fraction of their rows.",
        above=0,
        maximum=1,
    )

    def member_learners(self, learner: Learner) -> list[Learner]:
        return [build(Learner, "tree", max_depth=self.max_depth)]

    def generate(self, training: Training) -> Iterator[Member]:
        (tree,) = self.member_learners(training.learner)
        X = training.features
        centre = X.mean(axis=0)
        scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
        standardised = (X - centre) / scale
        classes = np.unique(training.y)
        n_groups = math.ceil(X.shape[1] / self.group_size)
        for index in range(self.size):
            rng = training.rng(index)
            blocks = []
            for columns in np.array_split(rng.permutation(X.shape[1]), n_groups):
                class_subset = rng.choice(classes, rng.integers(1, len(classes) + 1), replace=False)
                rows = np.flatnonzero(np.isin(training.y, class_subset))
                drawn_rows = rng.choice(rows, max(1, round(self.sample * len(rows))))
                sample = standardised[np.ix_(drawn_rows, columns)]
                sample -= sample.mean(axis=0)
                _, axes = np.linalg.eigh(sample.T @ sample)
                blocks.append((columns, axes / scale[columns, None]))
            yield training.member(index, view=Rotation(centre, blocks), learner=tree)


@dataclass
class Seeds(Ensemble):
    """One learner fitted on all the rows with a different seed for each member, as in a deep ensemble.

    Choose a learner that makes random choices, such as learner=mlp. The default learner, stump, makes none.
    """

    name = "seeds"
    size: int = option(10, "The number of members.", minimum=1)

    def generate(self, training: Training) -> Iterator[Member]:
        members = [training.member(index) for index in range(self.size)]
        if self.size > 1 and _are_copies(members, training):
            warn(
                f"learner={training.learner.title()} gave the same predictions with every seed, so the members of "
                "ensemble=seeds are copies of one model. Use a learner that makes random choices, such as learner=mlp, "
                "or vary the rows with ensemble=bagging."
            )
        yield from members


def _are_copies(members: list[Member], training: Training) -> bool:
    # Different models can all be right on every training row, so compare them on new rows, made by shuffling each
    # column separately.
    rows = training.rng(0).permuted(training.features, axis=0)
    has_probabilities = training.learner.gives_probabilities
    outputs = ((member.model.predict_proba if has_probabilities else member.model.predict)(rows) for member in members)
    first = next(outputs)
    return all(np.allclose(output, first, equal_nan=True) for output in outputs)


@dataclass
class Heterogeneous(Ensemble):
    """An ensemble of different algorithms, with one member for each learner in a list."""

    name = "heterogeneous"
    uses_learner = False
    learners: list[Learner | str | dict[str, Any]] = option(
        ["tree", "logistic", "naive_bayes", "knn"],
        "The learners, each as a name or as a name with options, such as [tree,{name:knn,n_neighbors:3}].",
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
    """An ensemble with one member per view. A view is a group of columns, or one of several files of the same rows."""

    name = "multiview"
    example = {"views": {"left": ["x0", "x1"], "right": "x[234]"}}
    views: dict[str, list[str] | str] = option(
        {},
        "Named groups of columns. One member is fitted on each group. Give the columns by name or glob pattern, such "
        "as {size:[mean*],shape:[a,b]}. By default, each data file is one group.",
    )

    def _columns(self, names: Sequence[str], data_views: dict[str, list[str]]) -> dict[str, np.ndarray]:
        """Return the column indices of each view (a group of feature columns on which one member is fitted).

        The groups come from the `views` option if it is set, and otherwise from `data_views`.
        """
        if not self.views and len(data_views) < 2:
            raise McsxError(
                "ensemble=multiview fits one member per group of columns (view), but no views were given. Give "
                "several files, as in dataset.path=[a.csv,b.csv], or name the groups, as in "
                "ensemble.views={left:[a,b],right:[c*]}."
            )
        if not self.views:
            return {title: np.flatnonzero(np.isin(names, columns)) for title, columns in data_views.items()}
        views = {}
        for title, patterns in self.views.items():
            chosen = np.zeros(len(names), dtype=bool)
            if isinstance(patterns, str):
                patterns = [patterns]
            for pattern in patterns:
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
            raise McsxError(f"The view '{empty[0]}' has no feature columns. Add columns to it, or remove the view.")
        return len(views)

    def generate(self, training: Training) -> Iterator[Member]:
        for index, (title, columns) in enumerate(self._columns(training.columns, training.views).items()):
            yield training.member(index, view=columns, name=title)
