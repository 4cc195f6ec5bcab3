"""Any registered generator, learner, selector and combiner as one scikit-learn classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mcsx.components import Combiner, Data, Ensemble, Learner, Plan, Pool, Selection, Selector, Training
from mcsx.components.learner import learner_spec
from mcsx.components.registry import Spec, build, with_defaults
from mcsx.errors import McsxError
from mcsx.fitting.combination import Combination, check_combination
from mcsx.fitting.encoding import Encoder
from mcsx.fitting.members import (
    FittedMembers,
    following_depth,
    generate,
    in_bag,
    kept_members,
    predictions_to_learn_from,
)
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.labels import as_vector
from mcsx.predictions.validation import by_row


class EnsembleClassifier(ClassifierMixin, BaseEstimator):
    """Any generator, learner, selector and combiner as one scikit-learn classifier.

    A component is a registered name, a dict such as {"name": "tree", "max_depth": 3}, or an instance. Features are
    numeric, and a NaN is given the training median.

    Parameters
    ----------
    ensemble : component, default "adaboost"
        The generator.
    combiner : component, default "vote"
        A trained one learns from inner-fold predictions, or from boosted members' training answers.
    size : int, default 100
        Goes to a generator that has that option, unless its dict or instance sets it.
    learner : component or scikit-learn classifier, default "stump"
        How a member is fitted.
    selector : component, optional
        Which members are kept; by default all.
    keep : int, default 5
        Goes to the selector, as `size` does to the generator.
    random_state : int, RandomState or None
        Decides every draw.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    combiner_ : Combiner
        The fitted combiner.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = mcsx.EnsembleClassifier("bagging", "stacking", size=10, learner="tree", random_state=0)
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    def __init__(
        self,
        ensemble: Spec = "adaboost",
        combiner: Spec = "vote",
        size: int = 100,
        *,
        learner: Any = "stump",
        selector: Spec | None = None,
        keep: int = 5,
        random_state: Any = None,
    ) -> None:
        self.ensemble = ensemble
        self.combiner = combiner
        self.size = size
        self.learner = learner
        self.selector = selector
        self.keep = keep
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the members, then select and combine them.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            The features.
        y : array-like of shape (rows,)
            The true labels.
        groups : array-like of shape (rows,), optional
            Rows with equal values stay in one of the inner folds.
        """
        X, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        groups = by_row(groups, "groups", len(y))
        self.classes_, truth = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise McsxError("The target holds only one class. Give at least two.")
        ensemble = with_defaults(Ensemble, self.ensemble, size=self.size)
        if isinstance(ensemble, Pool):
            raise McsxError(f"The ensemble '{ensemble.name}' fits no members. For given predictions use mcsx.audit.")
        learner = build(Learner, learner_spec(self.learner))
        ensemble = following_depth(ensemble, learner)
        rule = build(Combiner, self.combiner)
        selector = with_defaults(Selector, self.selector, keep=self.keep) if self.selector else None
        table, learners = self._table(X), ensemble.member_learners(learner)
        soft = all(learner.gives_probabilities for learner in learners)
        plan = Plan(ensemble.n_members(Data(table, y)), len(X), len(self.classes_), soft, features=True)
        plan = replace(plan, out_of_bag=True, stages=ensemble.gives_stages)
        for component in (ensemble, *learners):
            component.check(plan)
        check_combination(selector, rule, plan)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.encoder_ = Encoder(table)
        features = self.encoder_(table)
        training = Training(features, truth, len(self.classes_), learner, seed, self.encoder_.columns)
        members = generate(ensemble, training)
        combination = Combination(Selection(range(len(members))), rule)
        if "out_of_bag" in rule.needs:
            own = FittedMembers.of(members, self.classes_, soft).predict(features, truth)
            combination = Combination.learn(replace(own, in_bag=in_bag(ensemble, members)), None, rule, seed)
        elif selector or rule.trained:
            held_out = predictions_to_learn_from(ensemble, members, self.classes_, soft, groups)
            combination = Combination.learn(held_out, selector, rule, seed)
        kept = kept_members(members, combination.selection)
        self.members_ = FittedMembers.of(kept, self.classes_, soft, ensemble.gives_stages)
        self.combiner_ = combination.combiner
        return self

    def _table(self, X: np.ndarray) -> Any:
        import pandas as pd

        return pd.DataFrame(X, columns=getattr(self, "feature_names_in_", [f"x{place}" for place in range(X.shape[1])]))

    def _predictions(self, X: Any) -> Predictions:
        check_is_fitted(self)
        features = self.encoder_(self._table(validate_data(self, X, reset=False, ensure_all_finite="allow-nan")))
        return replace(self.members_.predict(features, np.full(len(features), ABSTAIN)), features=features)

    def member_predictions(self, X: Any, y: Any) -> Predictions:
        """The members' answers, for `mcsx.decompose` and the rest. `Predictions.from_estimator` calls this.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            The features.
        y : array-like of shape (rows,) or None
            The true labels.
        """
        p = self._predictions(X)
        labels = {
            "y": y,
            "classes": self.classes_,
            "names": p.names,
            "weights": p.weights,
            "features": p.features,
        }
        if p.probabilities is None:
            return Predictions.from_labels(p.labels, **labels)
        return replace(Predictions.from_probabilities(p.probabilities, **labels), stages=p.stages)

    def predict(self, X: Any) -> np.ndarray:
        """Predict a label for each row of the features `X`. The label is None if every member abstains."""
        p = self._predictions(X)
        return p.decode(self.combiner_.decide(p))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. A row on which every member abstains is wrong.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            The features.
        y : array-like of shape (rows,)
            The true labels.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.
        """
        right = self.predict(X) == as_vector(y, "y", len(X) if hasattr(X, "__len__") else None)
        return float(np.average(right, weights=sample_weight))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities for the features `X`: the combiner's class scores, scaled to sum to 1 per row."""
        p = self._predictions(X)
        return self.combiner_.probabilities(p)
