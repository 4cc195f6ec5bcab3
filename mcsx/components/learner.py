"""Learners: how one member is fitted."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mcsx.components.base import Component
from mcsx.errors import McsxError


class Learner(Component):
    """Fits one member. Implement `fit`, or extend `SklearnLearner`.

    Attributes
    ----------
    is_decision_tree : bool, default False
        Whether it fits one ordinary decision tree. A forest that brings its own trees then takes the learner's
        `max_depth` without a note that the learner is ignored.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> @dataclass
    ... class Commonest(mcsx.Learner):
    ...     name = "commonest"
    ...     def fit(self, prepared, weights, seed):
    ...         X, y, n_classes = prepared
    ...         return DummyClassifier().fit(X, y)
    >>> mcsx.EnsembleClassifier(size=1, learner=Commonest()).fit([[0]] * 9, [0] + [1] * 8).predict([[0]]).tolist()
    [1]
    """

    kind = "learner"
    is_decision_tree: ClassVar[bool] = False

    @property
    def takes_weights(self) -> bool:
        """Whether `fit` heeds row weights; if not, rows are repeated for it."""
        return False

    @property
    def gives_probabilities(self) -> bool:
        """Whether the model has `predict_proba`."""
        return False

    def prepare(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> Any:
        """Work that every member fitted on these rows can share. By default it returns its arguments.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            The features.
        y : ndarray of shape (rows,)
            Class codes.
        n_classes : int
            The number of classes.
        """
        return X, y, n_classes

    def fit(self, prepared: Any, weights: np.ndarray | None, seed: int) -> Any:
        """Fit one model.

        Parameters
        ----------
        prepared : any
            What `prepare` returned.
        weights : ndarray of shape (rows,) or None
            None unless `takes_weights`. A row of weight zero must have no effect.
        seed : int
            For any draw.

        Returns
        -------
        model
            With `predict(X)`, giving class codes, and perhaps `predict_proba(X)`, with a column for every class.
        """
        raise NotImplementedError


class SklearnLearner(Learner):
    """A learner made from a scikit-learn classifier or pipeline. Implement `estimator`.

    Examples
    --------
    >>> from sklearn.linear_model import RidgeClassifier
    >>> @dataclass
    ... class Ridge(mcsx.SklearnLearner):
    ...     name = "ridge"
    ...     def estimator(self):
    ...         return RidgeClassifier()
    >>> Ridge().takes_weights, Ridge().gives_probabilities
    (True, False)
    """

    def estimator(self) -> Any:
        """A new, unfitted classifier. A `random_state` left at None is given the member's seed."""
        raise NotImplementedError

    @property
    def takes_weights(self) -> bool:
        return weight_argument(self.estimator()) is not None

    @property
    def gives_probabilities(self) -> bool:
        return hasattr(self.estimator(), "predict_proba")

    def fit(self, prepared: Any, weights: np.ndarray | None, seed: int) -> Any:
        X, y, n_classes = prepared
        estimator = self.estimator()
        arguments = {}
        if weights is not None:
            used = weights > 0
            X, y, arguments = X[used], y[used], {str(weight_argument(estimator)): weights[used]}
        # Some libraries insist on classes 0, 1, 2, … with none missing.
        seen, y = np.unique(y, return_inverse=True)
        if len(seen) == 1:
            from sklearn.dummy import DummyClassifier

            return _Aligned(DummyClassifier().fit(X, y), seen, n_classes)
        try:
            seeded(estimator, seed).fit(X, y, **arguments)
            estimator.predict(X[:1])
        except (ValueError, TypeError) as error:
            raise McsxError(f"The learner '{self.name}' could not be fitted; check its options. {error}") from None
        return _Aligned(estimator, seen, n_classes)


def seeded(estimator: Any, seed: int) -> Any:
    """With every `random_state` that was left at None set."""
    unset = [name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None]
    estimator.set_params(**dict.fromkeys(unset, seed))
    return estimator


def weight_argument(estimator: Any) -> str | None:
    from sklearn.utils.validation import has_fit_parameter

    step, final = estimator.steps[-1] if hasattr(estimator, "steps") else (None, estimator)
    if not has_fit_parameter(final, "sample_weight"):
        return None
    return f"{step}__sample_weight" if step else "sample_weight"


@dataclass
class _Aligned:
    """An estimator that may have seen only some classes, answering in terms of all."""

    estimator: Any
    seen: np.ndarray
    n_classes: int

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.seen[np.ravel(self.estimator.predict(X)).astype(int)]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        aligned = np.zeros((len(X), self.n_classes))
        aligned[:, self.seen] = self.estimator.predict_proba(X)
        return aligned


@dataclass
class _Given(SklearnLearner):
    name = "given"
    model: Any

    def estimator(self) -> Any:
        from sklearn.base import clone

        return clone(self.model)


def learner_spec(given: Any) -> Any:
    """A scikit-learn classifier as a learner; anything else as it is."""
    if not hasattr(given, "get_params") or isinstance(given, Component):
        return given
    if isinstance(given, type):
        raise McsxError(f"Give an instance of the learner, {given.__name__}(), not its class.")
    from sklearn.base import is_regressor

    if not hasattr(given, "predict") or (hasattr(given, "__sklearn_tags__") and is_regressor(given)):
        raise McsxError(f"The learner {given!r} is no classifier. Give one, or a pipeline that ends in one.")
    return _Given(given)
