"""The base classes of ensembles: generators that create members, and pools of predictions that already exist."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mcsx.components.base import Component
from mcsx.components.dataset import Data
from mcsx.components.learner import Learner, set_random_states, weight_argument
from mcsx.errors import McsxError
from mcsx.maths.pooling.voting import softmax
from mcsx.maths.stats.reproducibility import derive_seed
from mcsx.predictions import Predictions


@dataclass
class ScoreModel:
    """A classifier made of regressors that predict class scores, which a softmax turns into probabilities.

    There is one regressor per class. For two classes there may instead be a single regressor of the log-odds.
    """

    regressors: list[Any]

    def scores(self, X: np.ndarray) -> np.ndarray:
        columns = np.column_stack([regressor.predict(X) for regressor in self.regressors])
        return columns if len(self.regressors) > 1 else columns[:, 0]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        scores = self.scores(X)
        if scores.ndim != 2:
            scores = np.column_stack([np.zeros_like(scores), scores])
        return softmax(scores)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class Targets:
    """A member's training targets, when they are not the true labels.

    At most one of three fields is set. `labels` holds other class labels. `scores` holds real numbers, such as
    residuals, for `regressor` to fit. `model` is already fitted, and so needs no targets.
    """

    labels: np.ndarray | None = None
    scores: np.ndarray | None = None
    regressor: Any = None
    model: Any = None

    @classmethod
    def validated(
        cls, y: np.ndarray, n_classes: int, labels: Any, scores: Any, regressor: Any, model: Any
    ) -> "Targets":
        """Validate the arguments of `Training.member`, and build the targets from them.

        The arrays are copied, because the member is fitted later and the generator may change them before then.
        """
        if sum(given is not None for given in (labels, scores, model)) > 1:
            raise McsxError("Pass at most one of labels=, scores= and model= to training.member.")
        if regressor is not None and scores is None:
            raise McsxError(
                "training.member was given regressor= without scores=. Pass scores=, the real numbers that the "
                "regressor should learn to predict."
            )
        if labels is not None:
            labels = np.array(labels)
            if labels.shape != y.shape or not np.isin(labels, np.arange(n_classes)).all():
                raise McsxError(
                    f"labels= in training.member must hold a class index from 0 to {n_classes - 1} for each of the "
                    f"{len(y)} training rows. To fit real numbers, pass scores= instead."
                )
            labels = labels.astype(y.dtype)
        if scores is not None:
            scores = np.array(scores, dtype=float)
            shapes: list[tuple[int, ...]] = [(len(y), n_classes)]
            if n_classes == 2:
                shapes.append(y.shape)
            if not np.isfinite(scores).all():
                raise McsxError("A member's scores= contain NaN or infinity. Pass finite numbers.")
            if scores.shape not in shapes:
                wanted = " or ".join(map(str, shapes))
                raise McsxError(f"A member's scores= must have the shape {wanted}, not {scores.shape}.")
        return cls(labels, scores, regressor, model)

    @property
    def values(self) -> np.ndarray | None:
        return self.scores if self.labels is None else self.labels

    def on_rows(self, rows: np.ndarray) -> "Targets":
        labels = None if self.labels is None else self.labels[rows]
        scores = None if self.scores is None else self.scores[rows]
        return replace(self, labels=labels, scores=scores)

    def fit_regressors(self, X: np.ndarray, weights: np.ndarray | None, seed: int) -> ScoreModel:
        from sklearn.base import clone
        from sklearn.tree import DecisionTreeRegressor

        assert self.scores is not None
        columns = self.scores.reshape(len(X), -1)
        template = DecisionTreeRegressor(max_depth=3) if self.regressor is None else clone(self.regressor)
        set_random_states(template, seed)
        if weights is None:
            return ScoreModel([clone(template).fit(X, column) for column in columns.T])
        argument = weight_argument(template)
        if not argument:
            raise McsxError(
                f"The regressor {type(template).__name__} does not accept row weights. Pass another regressor, or "
                "leave out regressor= to use the default."
            )
        weights = np.broadcast_to(weights.reshape(len(X), -1), columns.shape)
        regressors = []
        for column, column_weights in zip(columns.T, weights.T, strict=True):
            used = column_weights > 0
            regressors.append(clone(template).fit(X[used], column[used], **{argument: column_weights[used]}))
        return ScoreModel(regressors)


# The targets of a member that fits the true labels. Sharing one object saves time when members are quick to fit.
_TRUE_LABELS = Targets()

View = Callable[[np.ndarray], np.ndarray] | np.ndarray | None


def apply_view(view: View, features: np.ndarray) -> np.ndarray:
    """Return the features that a member sees: all of them, a subset of the columns, or a function of them."""
    if view is None:
        return features
    return view(features) if callable(view) else features[:, view]


@dataclass
class Training:
    """The input of an ensemble generator such as bagging: one split's training rows, and methods that create members.

    Parameters
    ----------
    features : ndarray of shape (rows, features)
        The features, encoded as numbers and with no missing values.
    y : ndarray of shape (rows,)
        The true labels, as class codes.
    n_classes : int
        The number of classes.
    learner : Learner
        The learner that was chosen for the run.
    seed : int
        The trial's random seed.
    columns : sequence of str
        For each feature, the name of the data column that it came from. One text column can give several features.
    views : dict of str to list of str
        The data set's named sets of columns.
    known_codes : ndarray of shape (rows, members), optional
        The members' answers on these rows from an earlier fit. With them, a generator can run again without refitting
        the members.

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
        """Return a random number generator for drawing the rows or columns of member `index`, counted from 0."""
        return np.random.default_rng(derive_seed(self.seed, draw=index))

    def bootstrap(self, index: int, share: float = 1.0, probabilities: np.ndarray | None = None) -> np.ndarray:
        """Draw a bootstrap sample for one member, and return how many times each row was drawn.

        Parameters
        ----------
        index : int
            The member's index, counted from 0.
        share : float, default 1
            The size of the sample, as a fraction of the number of rows.
        probabilities : ndarray of shape (rows,), optional
            The probability of drawing each row. By default all rows are equally likely.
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
        """Create a member for the generator to yield. The member is fitted when its model is first needed.

        A member is fitted to the true labels, unless you pass one of `labels`, `scores` and `model`.

        Parameters
        ----------
        index : int
            The member's index, counted from 0.
        row_weights : ndarray of shape (rows,), optional
            The weight of each training row. If the learner takes no weights, they must be whole numbers, and each row
            is repeated that many times. With `scores`, the weights may have the same shape as the scores.
        view : ndarray or callable, optional
            The columns that the member sees, or a function that transforms the features.
        learner : Learner, optional
            The member's learner. By default it is the run's learner.
        name : str, optional
            The member's name. By default members are named m1, m2 and so on.
        labels : ndarray of shape (rows,), optional
            Class codes for the learner to fit instead of the true labels.
        scores : ndarray of shape (rows, classes), optional
            Real numbers to fit by regression, such as residuals. For two classes, a vector of log-odds is also
            accepted. The member's probabilities are the softmax of its predicted scores.
        regressor : scikit-learn regressor, optional
            The regressor to fit to each column of `scores`. By default it is a tree of depth 3.
        model : optional
            A model that the generator has already fitted, with the same methods as a model from `Learner.fit`. Use it
            for members that are trained together.

        Returns
        -------
        Member
            The member's specification.
        """
        if labels is None and scores is None and regressor is None and model is None:
            targets = _TRUE_LABELS
        else:
            targets = Targets.validated(self.y, self.n_classes, labels, scores, regressor, model)
        name = name or f"m{index + 1}"
        return Member(self, index, learner or self.learner, row_weights, view, name, targets=targets)

    def prepared(self, learner: Learner) -> Any:
        """Call `learner.prepare` on the training rows, and cache the result for all the members of that learner."""
        if id(learner) not in self._prepared:
            self._prepared[id(learner)] = learner, learner.prepare(self.features, self.y, self.n_classes)
        return self._prepared[id(learner)][1]


@dataclass
class Member:
    """The specification of one member of an ensemble, as `Training.member` returns it.

    Attributes
    ----------
    training : Training
        The rows that the member is fitted on.
    index, learner, row_weights, view, name
        The arguments of `Training.member`, with their defaults filled in.
    weight : float
        The member's voting weight. A generator may set it.
    targets
        The `labels`, `scores` or `model` that were passed to `Training.member`, if any.
    bag : ndarray of bool, optional
        The rows that do not count as out of bag. By default they are the rows with a positive weight. A generator that
        drops rows by their class must set it, so that the out-of-bag rows remain a random sample of all rows.
    """

    training: Training
    index: int
    learner: Learner
    row_weights: np.ndarray | None
    view: View
    name: str
    weight: float = 1.0
    targets: Targets = _TRUE_LABELS
    bag: np.ndarray | None = None

    @cached_property
    def model(self) -> Any:
        """The fitted classifier. It is fitted on first use."""
        training, learner, weights = self.training, self.learner, self.row_weights
        seed = derive_seed(training.seed, member=self.index)
        if self.targets.model is not None:
            return self.targets.model
        if self.targets.scores is not None:
            return self.targets.fit_regressors(apply_view(self.view, training.features), weights, seed)
        y = training.y if self.targets.labels is None else self.targets.labels
        rows: Any = slice(None)
        if weights is not None and not learner.takes_weights:
            if (weights % 1).any():
                raise McsxError(
                    f"The learner '{learner.name}' takes no weights, so row_weights must be whole numbers that say "
                    "how often to repeat each row."
                )
            rows = np.repeat(np.arange(len(weights)), weights.astype(int))
            weights = None
        # Members that see all the rows, all the features and the true labels share one call of `prepare`.
        if self.view is None and isinstance(rows, slice) and y is training.y:
            prepared = training.prepared(learner)
        else:
            prepared = learner.prepare(apply_view(self.view, training.features[rows]), y[rows], training.n_classes)
        weights = None if weights is None else weights.astype(float)
        return learner.fit(prepared, weights, seed)

    @cached_property
    def training_codes(self) -> np.ndarray:
        """The class code that the member predicts for each training row."""
        known = self.training.known_codes
        if known is not None and self.index < known.shape[1]:
            return known[:, self.index]
        return self.model.predict(apply_view(self.view, self.training.features))

    @property
    def training_scores(self) -> np.ndarray:
        """A regression member's predictions on the training rows, shaped like the `scores` that it was fitted to."""
        return self.model.scores(apply_view(self.view, self.training.features))

    @property
    def in_bag(self) -> np.ndarray:
        """A mask of the training rows that the member is fitted on, or `bag` if it is set."""
        if self.bag is not None:
            return self.bag
        if self.row_weights is None or self.targets.model is not None:
            return np.ones(len(self.training.y), dtype=bool)
        return self.row_weights.reshape(len(self.training.y), -1).max(axis=1) > 0

    def on_rows(self, training: Training, rows: np.ndarray) -> "Member":
        """Return an unfitted copy of this member that will be fitted on a subset of the training rows.

        Parameters
        ----------
        training : Training
            The training data of the subset.
        rows : ndarray of int
            The indices of the subset among this member's training rows.
        """
        weights = None if self.row_weights is None else self.row_weights[rows]
        if weights is not None and not weights.any():
            weights = None
        bag = None if self.bag is None else self.bag[rows]
        return replace(self, training=training, row_weights=weights, targets=self.targets.on_rows(rows), bag=bag)


class Ensemble(Component):
    """The base class of generators: methods, such as bagging, that create an ensemble's members.

    Give the subclass an option `size`, and implement `generate`.

    Attributes
    ----------
    uses_learner : bool, default True
        Set it to False if the generator ignores the base classifier that the user chose with `learner=`. If the user
        then sets `learner.max_depth` but not the generator's own `max_depth`, the generator gets the learner's value.
    gives_stages : bool, default False
        Set it to True if each member adds scores to those of the earlier members, as in gradient boosting. Multiplying
        the members' probabilities, and normalising, then gives the boosted model's probabilities.
    sequential : bool, optional
        Whether each member depends on the earlier ones, as in boosting. If so, selectors and trained combiners learn
        from the members' training predictions instead of from inner folds, and no row is out of bag. By default mcsx
        detects this, by running the generator again on shuffled data.
    soft_voting : bool, default False
        Set it to True if the method's standard rule is the mean of the members' probabilities. `combiner=usual` then
        uses that mean instead of the vote.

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
    sequential: ClassVar[bool | None] = None
    soft_voting: ClassVar[bool] = False

    def generate(self, training: Training) -> Iterator[Member]:
        """Yield the ensemble's members, by calling `training.member(index, ...)` for index 0, 1, 2 and so on."""
        raise NotImplementedError

    def n_members(self, data: Data) -> int:
        """Return the most members that `generate` will create for this data. By default it is the option `size`."""
        if not hasattr(self, "size"):
            raise McsxError(f"The ensemble '{self.name}' must have an option 'size' or implement n_members.")
        return self.size

    def member_learners(self, learner: Learner) -> list[Learner]:
        """Return the learners that the members use, given the learner that was chosen for the run."""
        return [learner]

    def gives_probabilities(self, learner: Learner) -> bool:
        """Return whether the members give probabilities. By default they do if all of `member_learners` do."""
        return all(learner.gives_probabilities for learner in self.member_learners(learner))

    def check_inner_folds(self) -> None:
        """Raise `McsxError` if the members cannot be refitted on inner folds, for a selector or a trained combiner."""


class Pool(Ensemble):
    """The base class of ensembles that load existing predictions, such as from a file, and train no members.

    Implement `load` to return the members' held-out predictions. A run then needs no data set and no learner.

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
        """Read the members' predictions on all rows, with the true labels, and return them as `Predictions`."""
        raise NotImplementedError

    def load_test(self, paths: list[Path], like: Predictions) -> Predictions:
        """Read the test rows for `protocol=test_file`.

        Parameters
        ----------
        paths : list of Path
            The test files.
        like : Predictions
            The predictions that `load` returned. The test rows must have the same members and classes.
        """
        raise McsxError(f"The ensemble '{self.name}' cannot read a test file. Use another protocol.")

    def label(self) -> str:
        """Return a name for these predictions. Results and tables show it in place of a data set's name."""
        return self.name
