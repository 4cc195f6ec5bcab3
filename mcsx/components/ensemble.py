"""Define ensembles: generators that fit members, and pools of predictions that already exist."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mcsx.components.base import Component
from mcsx.components.dataset import Data
from mcsx.components.learner import Learner, seeded, weight_argument
from mcsx.errors import McsxError
from mcsx.maths.pooling.voting import softmax
from mcsx.maths.stats.reproducibility import derive_seed
from mcsx.predictions import Predictions


@dataclass
class ScoreModel:
    """A regressor for each class's score, or one for the log-odds of two."""

    regressors: list[Any]

    def scores(self, X: np.ndarray) -> np.ndarray:
        columns = np.column_stack([regressor.predict(X) for regressor in self.regressors])
        return columns if len(self.regressors) > 1 else columns[:, 0]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        scores = self.scores(X)
        return softmax(scores if scores.ndim == 2 else np.column_stack([np.zeros_like(scores), scores]))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class Targets:
    """At most one of `labels`, `scores` and `model`. With none, a member fits the true labels."""

    labels: np.ndarray | None = None
    scores: np.ndarray | None = None
    regressor: Any = None
    model: Any = None

    @classmethod
    def checked(cls, y: np.ndarray, n_classes: int, labels: Any, scores: Any, regressor: Any, model: Any) -> "Targets":
        """Arrays are copied, since a member is fitted later and a generator may write into them meanwhile."""
        if sum(given is not None for given in (labels, scores, model)) > 1:
            raise McsxError("Give a member one of labels=, scores= and model=, not several.")
        if regressor is not None and scores is None:
            raise McsxError("A member's regressor= fits its scores=. Give those too.")
        if labels is not None:
            labels = np.array(labels)
            if labels.shape != y.shape or not np.isin(labels, np.arange(n_classes)).all():
                raise McsxError(
                    f"A member's labels= must be a class code from 0 to {n_classes - 1} for each of the {len(y)} "
                    "training rows. For real numbers, give scores=."
                )
            labels = labels.astype(y.dtype)
        if scores is not None:
            scores = np.array(scores, dtype=float)
            shapes = [(len(y), n_classes), *[y.shape] * (n_classes == 2)]
            if not np.isfinite(scores).all():
                raise McsxError("A member's scores= hold NaN or infinity. Give finite numbers.")
            if scores.shape not in shapes:
                wanted = " or ".join(map(str, shapes))
                raise McsxError(f"A member's scores= must have the shape {wanted}, not {scores.shape}.")
        return cls(labels, scores, regressor, model)

    @property
    def values(self) -> np.ndarray | None:
        return self.scores if self.labels is None else self.labels

    def on_rows(self, rows: np.ndarray) -> "Targets":
        labels, scores = (None if values is None else values[rows] for values in (self.labels, self.scores))
        return replace(self, labels=labels, scores=scores)

    def regressed(self, X: np.ndarray, weights: np.ndarray | None, seed: int) -> ScoreModel:
        from sklearn.base import clone
        from sklearn.tree import DecisionTreeRegressor

        assert self.scores is not None
        columns = self.scores.reshape(len(X), -1)
        by_column = None if weights is None else np.broadcast_to(weights.reshape(len(X), -1), columns.shape)
        template = seeded(DecisionTreeRegressor(max_depth=3) if self.regressor is None else clone(self.regressor), seed)
        regressors = []
        for place, column in enumerate(columns.T):
            if by_column is None:
                regressors.append(clone(template).fit(X, column))
                continue
            if not (argument := weight_argument(template)):
                raise McsxError(f"{type(template).__name__} takes no row weights. Give another regressor, or none.")
            used = by_column[:, place] > 0
            regressors.append(clone(template).fit(X[used], column[used], **{argument: by_column[used, place]}))
        return ScoreModel(regressors)


# The usual case. Members share it, which saves time when each one is as quick to fit as a stump.
_TRUE_LABELS = Targets()

View = Callable[[np.ndarray], np.ndarray] | np.ndarray | None


def seen_through(view: View, features: np.ndarray) -> np.ndarray:
    if view is None:
        return features
    return view(features) if callable(view) else features[:, view]


@dataclass
class Training:
    """One trial's training rows, as a generator is given them.

    Parameters
    ----------
    features : ndarray of shape (rows, features)
        Numbers, without gaps.
    y : ndarray of shape (rows,)
        Class codes.
    n_classes : int
        The number of classes.
    learner : Learner
        The run's.
    seed : int
        The trial's.
    columns : sequence of str
        The data's column behind each feature; a text column has several.
    views : dict of str to list of str
        The data's groups of columns.
    known_codes : ndarray of shape (rows, members), optional
        The members' answers where an earlier fit left them, so that a generator replays without refitting.

    Examples
    --------
    >>> training = mcsx.Training(np.arange(6.0)[:, None], np.arange(6) // 3, 2, toolkit.build(mcsx.Learner, "stump"), 0)
    >>> int(training.bootstrap(0).sum())
    6
    """

    features: np.ndarray
    y: np.ndarray
    n_classes: int
    learner: Learner
    seed: int
    columns: Sequence[str] = ()
    views: dict[str, list[str]] = field(default_factory=dict)
    known_codes: np.ndarray | None = None
    _prepared: dict[int, tuple[Learner, Any]] = field(default_factory=dict, init=False, repr=False)

    def rng(self, index: int) -> np.random.Generator:
        """The random numbers for one member's draw of rows or columns.

        `index`: The member's place, counted from 0.
        """
        return np.random.default_rng(derive_seed(self.seed, draw=index))

    def bootstrap(self, index: int, share: float = 1.0, probabilities: np.ndarray | None = None) -> np.ndarray:
        """How often each row is drawn, with replacement, for one member.

        Parameters
        ----------
        index : int
            The member's place, counted from 0.
        share : float, default 1
            The number of draws, as a share of the rows.
        probabilities : ndarray of shape (rows,), optional
            Each row's chance; by default equal.
        """
        rows, draws = len(self.y), max(1, round(share * len(self.y)))
        rng = self.rng(index)
        drawn = rng.integers(rows, size=draws) if probabilities is None else rng.choice(rows, draws, p=probabilities)
        return np.bincount(drawn, minlength=rows)

    def member(
        self,
        index: int,
        *,
        row_weights: np.ndarray | None = None,
        view: View = None,
        learner: Learner | None = None,
        name: str | None = None,
        labels: np.ndarray | None = None,
        scores: np.ndarray | None = None,
        regressor: Any = None,
        model: Any = None,
    ) -> "Member":
        """A member, which is fitted when first needed.

        Parameters
        ----------
        index : int
            The member's place, counted from 0.
        row_weights : ndarray of shape (rows,), optional
            Whole counts, for a learner that takes no weights. With `scores`, they may have its shape.
        view : ndarray or callable, optional
            The member's columns, or a function of the features.
        learner : Learner, optional
            By default the run's.
        name : str, optional
            By default m1, m2, …
        labels : ndarray of shape (rows,), optional
            Class codes for the learner to fit, in place of the true ones.
        scores : ndarray of shape (rows, classes), optional
            Real numbers to fit, such as residuals; for two classes, a vector of log-odds will do. The member's
            probabilities are the softmax of what it predicts.
        regressor : scikit-learn regressor, optional
            Fits each column of `scores`; by default a tree of depth 3.
        model : optional
            A model that the generator has fitted itself, as a `Learner.fit` would return it: for members that are
            trained together.

        Returns
        -------
        Member
            For the generator to yield.
        """
        if labels is None and scores is None and regressor is None and model is None:
            targets = _TRUE_LABELS
        else:
            targets = Targets.checked(self.y, self.n_classes, labels, scores, regressor, model)
        name = name or f"m{index + 1}"
        return Member(self, index, learner or self.learner, row_weights, view, name, targets=targets)

    def prepared(self, learner: Learner) -> Any:
        """What a learner's `prepare` gives for these rows, computed once."""
        if id(learner) not in self._prepared:
            self._prepared[id(learner)] = learner, learner.prepare(self.features, self.y, self.n_classes)
        return self._prepared[id(learner)][1]


@dataclass
class Member:
    """A recipe for one classifier, as `Training.member` returns it.

    Attributes
    ----------
    training, index, learner, row_weights, view, name, targets
        The recipe.
    weight : float
        Its voting weight, which a generator may set.
    """

    training: Training
    index: int
    learner: Learner
    row_weights: np.ndarray | None
    view: View
    name: str
    weight: float = 1.0
    targets: Targets = _TRUE_LABELS

    @cached_property
    def model(self) -> Any:
        """The fitted classifier."""
        training, learner, weights = self.training, self.learner, self.row_weights
        seed = derive_seed(training.seed, member=self.index)
        if self.targets.model is not None:
            return self.targets.model
        if self.targets.scores is not None:
            return self.targets.regressed(seen_through(self.view, training.features), weights, seed)
        y = training.y if self.targets.labels is None else self.targets.labels
        rows: Any = slice(None)
        if weights is not None and not learner.takes_weights:
            if (weights % 1).any():
                raise McsxError(f"The learner '{learner.name}' takes no weights: give it whole counts of rows.")
            rows, weights = np.repeat(np.arange(len(weights)), weights.astype(int)), None
        if self.view is None and isinstance(rows, slice) and y is training.y:
            prepared = training.prepared(learner)
        else:
            prepared = learner.prepare(seen_through(self.view, training.features[rows]), y[rows], training.n_classes)
        weights = None if weights is None else weights.astype(float)
        return learner.fit(prepared, weights, seed)

    @cached_property
    def training_codes(self) -> np.ndarray:
        """The member's answer for each training row."""
        known = self.training.known_codes
        if known is not None and self.index < known.shape[1]:
            return known[:, self.index]
        return self.model.predict(seen_through(self.view, self.training.features))

    @property
    def training_scores(self) -> np.ndarray:
        """What a member that was given `scores` predicts for each training row, in their shape."""
        return self.model.scores(seen_through(self.view, self.training.features))

    @property
    def in_bag(self) -> np.ndarray:
        """For each training row, whether the member is fitted on it."""
        if self.row_weights is None or self.targets.model is not None:
            return np.ones(len(self.training.y), dtype=bool)
        return self.row_weights.reshape(len(self.training.y), -1).max(axis=1) > 0

    def on_rows(self, training: Training, rows: np.ndarray) -> "Member":
        """The same recipe for fewer rows.

        Parameters
        ----------
        training : Training
            Holds only those rows.
        rows : ndarray of int
            Their places among this member's training rows.
        """
        weights = None if self.row_weights is None else self.row_weights[rows]
        weights = weights if weights is None or weights.any() else None
        return replace(self, training=training, row_weights=weights, targets=self.targets.on_rows(rows))


class Ensemble(Component):
    """A generator of members. Give it an option `size`, and implement `generate`.

    Attributes
    ----------
    uses_learner : bool, default True
        False for a generator that brings its own learners and ignores the run's. If it has an option `max_depth`, that
        follows `learner.max_depth` unless it is set.
    gives_stages : bool, default False
        True if each member adds scores to those before it, so that their product is the model.

    Examples
    --------
    >>> @dataclass
    ... class Halved(mcsx.Ensemble):
    ...     name = "halved"
    ...     size: int = 5
    ...     def generate(self, training):
    ...         for index in range(self.size):
    ...             yield training.member(index, row_weights=training.bootstrap(index, share=0.5))
    >>> mcsx.run(ensemble=Halved(), dataset="iris", protocol={"repeats": 1}, metrics="error").method
    'halved/stump/vote'
    """

    kind = "ensemble"
    uses_learner: ClassVar[bool] = True
    gives_stages: ClassVar[bool] = False

    def generate(self, training: Training) -> Iterator[Member]:
        """Yield `training.member(index, ...)` for index 0, 1, 2, …"""
        raise NotImplementedError

    def n_members(self, data: Data) -> int:
        """How many members a trial has unless it stops early; by default `size`."""
        if not hasattr(self, "size"):
            raise McsxError(f"The ensemble '{self.name}' must have an option 'size' or implement n_members.")
        return self.size

    def member_learners(self, learner: Learner) -> list[Learner]:
        """The learners that the members use."""
        return [learner]


class Pool(Ensemble):
    """Members whose held-out predictions exist already. Implement `load`; dataset and learner play no part.

    Examples
    --------
    >>> @dataclass
    ... class Two(mcsx.Pool):
    ...     name = "two"
    ...     def load(self):
    ...         return mcsx.Predictions.from_labels([[0, 0], [1, 0], [1, 1], [0, 0]], [0, 1, 1, 0])
    >>> mcsx.run(ensemble=Two(), protocol="resubstitution", metrics="error").metrics["test/error"]
    0.25
    """

    uses_learner = False

    def load(self) -> Predictions:
        """Read the predictions.

        Returns
        -------
        Predictions
            All rows, with their truth.
        """
        raise NotImplementedError

    def load_test(self, paths: list[Path], like: Predictions) -> Predictions:
        """Further rows, for `protocol=test_file`.

        Parameters
        ----------
        paths : list of Path
            The test files.
        like : Predictions
            What `load` returned, whose members and classes the rows must have.
        """
        raise McsxError(f"The ensemble '{self.name}' cannot read a test file. Use another protocol.")

    def label(self) -> str:
        """What runs and tables call this data."""
        return self.name
