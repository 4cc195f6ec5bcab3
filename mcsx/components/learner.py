"""The base classes of learners, which fit one member of an ensemble."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mcsx.components.base import Component
from mcsx.components.wrapped import GivenEstimator, check_classifier, make_quiet
from mcsx.errors import McsxError


class Learner(Component):
    """The base class of learners, which fit one member of an ensemble.

    Implement `fit`. To wrap a scikit-learn classifier, extend `SklearnLearner` instead.

    Attributes
    ----------
    is_decision_tree : bool, default False
        Whether the learner fits one ordinary decision tree. Ensemble methods such as `random_forest` build their own
        trees, and take only `max_depth` from such a learner. They warn if the user chose another kind of learner, or
        set any other option on it.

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
        """Whether `fit` uses row weights. If it does not, mcsx repeats rows instead of weighting them."""
        return False

    @property
    def gives_probabilities(self) -> bool:
        """Whether the model that `fit` returns has `predict_proba`."""
        return False

    def prepare(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> Any:
        """Do the work that all members fitted on the same rows can share, and return the result for `fit`.

        By default, return the tuple `(X, y, n_classes)`.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            The features of the training rows.
        y : ndarray of shape (rows,)
            The labels to fit, as class codes.
        n_classes : int
            The number of classes.
        """
        return X, y, n_classes

    def fit(self, prepared: Any, weights: np.ndarray | None, seed: int) -> Any:
        """Fit one model and return it.

        Parameters
        ----------
        prepared : any
            The value that `prepare` returned.
        weights : ndarray of shape (rows,) or None
            The row weights. They are always None unless `takes_weights` is True. A row of weight zero must have no
            effect on the model.
        seed : int
            The seed for any random numbers that the learner needs.

        Returns
        -------
        model
            An object whose `predict(X)` returns class codes. If `gives_probabilities` is True, it also needs
            `predict_proba(X)`, with a column for every class.
        """
        raise NotImplementedError


class SklearnLearner(Learner):
    """The base class of learners that wrap a scikit-learn classifier or pipeline. Implement `estimator`.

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
        """Return a new, unfitted classifier. mcsx sets its `random_state` to the member's seed, even if it was set."""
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
            X, y = X[used], y[used]
            arguments = {str(weight_argument(estimator)): weights[used]}
        # Renumber the classes, because some libraries require 0, 1, 2, … and a sample may lack a class.
        seen, y = np.unique(y, return_inverse=True)
        if len(seen) == 1:
            from sklearn.dummy import DummyClassifier

            return _Aligned(DummyClassifier().fit(X, y), seen, n_classes)
        try:
            make_quiet(estimator)
            set_random_states(estimator, seed)
            estimator.fit(X, y, **arguments)
            estimator.predict(X[:1])  # Some bad options raise an error only at prediction time.
        except (ValueError, TypeError) as error:
            raise McsxError(f"The learner '{self.name}' could not be fitted; check its options. {error}") from None
        return _Aligned(estimator, seen, n_classes)


def set_random_states(estimator: Any, seed: int) -> None:
    """Set every random seed of the estimator, and of the estimators inside it, to `seed`, in place.

    A seed that the user fixed is replaced too, as in scikit-learn's ensembles. Otherwise members that differ only in
    their random choices would be identical.
    """
    for name, value in estimator.get_params().items():
        # LightGBM, XGBoost and CatBoost accept other names for the seed, which may override `random_state`.
        is_alias = name.rpartition("__")[2] in ("seed", "random_seed") and value is not None
        if name.endswith("random_state") or is_alias:
            estimator.set_params(**{name: seed})


def weight_argument(estimator: Any) -> str | None:
    """Return the keyword that passes row weights to the estimator's `fit`, or None if it accepts no weights."""
    from sklearn.utils.validation import has_fit_parameter

    step, final = estimator.steps[-1] if hasattr(estimator, "steps") else (None, estimator)
    if not has_fit_parameter(final, "sample_weight"):
        return None
    return f"{step}__sample_weight" if step else "sample_weight"


@dataclass
class _Aligned:
    """A wrapper that gives an estimator's output for every class, even if some were missing from its training rows."""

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
class _Given(GivenEstimator, SklearnLearner):
    """A learner that was given as a scikit-learn classifier."""


def learner_spec(given: Any) -> Any:
    """Wrap a scikit-learn classifier as a learner. Return a name, a dict or a component unchanged."""
    if not hasattr(given, "get_params") or isinstance(given, Component):
        return given
    check_classifier(given, "learner")
    return _Given(given)
