"""Define the built-in learners: a fast decision stump, and scikit-learn's classifiers."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mcsx.components import Learner, SklearnLearner
from mcsx.components.options import option
from mcsx.components.wrapped import ImportedEstimator
from mcsx.maths.pooling.models import logistic_regression


@dataclass
class Split:
    """A fitted decision stump. `shares` holds the class proportions on each side of the threshold."""

    feature: int
    threshold: float
    shares: np.ndarray

    def _side(self, X: np.ndarray) -> np.ndarray:
        # Compare single-precision values with a double-precision threshold, to get the same sides as scikit-learn.
        return (X[:, self.feature].astype(np.float32) > np.float64(self.threshold)).view(np.uint8)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.shares.argmax(axis=1).take(self._side(X))

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.shares.take(self._side(X), axis=0)


@dataclass
class Stump(Learner):
    """A decision stump with one Gini split. It is much faster than scikit-learn's tree of depth 1.

    It chooses the same split as scikit-learn does, unless several splits are exactly tied.
    """

    name = "stump"
    takes_weights = True
    gives_probabilities = True

    def prepare(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> Any:
        values = np.ascontiguousarray(X.T, dtype=np.float32)
        order = np.argsort(values, axis=1)
        return (
            np.take_along_axis(values, order, axis=1),
            order.astype(np.uint32),
            y.astype(np.uint16),
            n_classes,
        )

    def fit(self, prepared: Any, weights: np.ndarray | None, seed: int) -> Split:
        from mcsx.maths.kernels import best_split

        values, order, truth, n_classes = prepared
        if weights is None:
            weights = np.ones(len(truth))
        return Split(*best_split(values, order, truth, weights, n_classes))


def _standardised(estimator: Any) -> Any:
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), estimator)


@dataclass
class Tree(SklearnLearner):
    """A CART decision tree."""

    name = "tree"
    is_decision_tree = True
    max_depth: int | None = option(None, "The maximum depth of the tree. By default there is no limit.", minimum=1)
    min_samples_leaf: int = option(1, "The minimum number of rows in a leaf.", minimum=1)
    max_features: Literal["sqrt", "log2"] | int | float | None = option(
        None, "How many features each split considers: a count, a fraction, sqrt or log2. By default, all.", above=0
    )
    splitter: Literal["best", "random"] = option("best", "Whether each split uses the best threshold or a random one.")

    def estimator(self) -> Any:
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(**vars(self))


@dataclass
class Logistic(SklearnLearner):
    """Logistic regression on standardised features."""

    name = "logistic"
    C: float = option(1.0, "The inverse strength of the L2 penalty. Smaller values regularise more.", above=0)
    max_iter: int = option(1000, "The maximum number of solver iterations.", minimum=1)

    def estimator(self) -> Any:
        return _standardised(logistic_regression(self.C, self.max_iter))


@dataclass
class NaiveBayes(SklearnLearner):
    """Gaussian naive Bayes."""

    name = "naive_bayes"
    var_smoothing: float = option(
        1e-9,
        "The fraction of the largest feature variance that is added to every variance, for numerical stability.",
        minimum=0,
    )

    def estimator(self) -> Any:
        from sklearn.naive_bayes import GaussianNB

        return GaussianNB(**vars(self))


@dataclass
class Neighbours(SklearnLearner):
    """k-nearest neighbours on standardised features. It accepts no row weights, so the rows are resampled instead."""

    name = "knn"
    n_neighbors: int = option(5, "How many neighbours vote.", minimum=1)

    def estimator(self) -> Any:
        from sklearn.neighbors import KNeighborsClassifier

        return _standardised(KNeighborsClassifier(**vars(self)))


@dataclass
class NeuralNetwork(SklearnLearner):
    """A small neural network (multi-layer perceptron) on standardised features, trained with Adam."""

    name = "mlp"
    width: int = option(32, "The number of ReLU units in each hidden layer.", minimum=1)
    layers: int = option(1, "The number of hidden layers.", minimum=1)
    alpha: float = option(1e-4, "The strength of the L2 penalty. Larger values regularise more.", minimum=0)
    learning_rate: float = option(0.01, "Adam's step size.", above=0)
    max_iter: int = option(1000, "The maximum number of epochs. Training stops when the loss levels off.", minimum=1)

    def estimator(self) -> Any:
        from sklearn.neural_network import MLPClassifier

        network = MLPClassifier(
            (self.width,) * self.layers, alpha=self.alpha, learning_rate_init=self.learning_rate, max_iter=self.max_iter
        )
        return _standardised(network)


@dataclass
class Imported(ImportedEstimator, SklearnLearner):
    """Any scikit-learn classifier, by import path."""

    name = "sklearn"
    example = {"path": "sklearn.linear_model.RidgeClassifier", "params": {"alpha": 2.0}}
    path: str = option(help="The classifier's import path, such as sklearn.svm.SVC.")
    params: dict[str, Any] = option({}, "The classifier's parameters, such as {C:10,kernel:rbf}.")
    standardise: bool = option(False, "Whether to scale the features to zero mean and unit variance before fitting.")

    def estimator(self) -> Any:
        estimator = super().estimator()
        return _standardised(estimator) if self.standardise else estimator
