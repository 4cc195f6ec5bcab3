"""`EnsembleClassifier`, which wraps any mcsx ensemble method and combiner as a scikit-learn classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mcsx.components import Combiner, Data, Ensemble, Plan, Pool, Selection, Selector, Training
from mcsx.components.learner import learner_spec
from mcsx.components.registry import Spec, build, build_with_defaults
from mcsx.errors import McsxError
from mcsx.fitting.combination import Combination, check_combination
from mcsx.fitting.encoding import Encoder
from mcsx.fitting.estimator_ensemble import ensemble_spec
from mcsx.fitting.members import (
    FittedMembers,
    build_learner,
    generate,
    in_bag,
    inherit_max_depth,
    is_sequential,
    kept_members,
    predictions_to_learn_from,
)
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.labels import as_vector
from mcsx.predictions.validation import optional_row_vector
from mcsx.recommendation.serving import decision_frame
from mcsx.results.mlflow.process import autologging_paused


class EnsembleClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that is built from any mcsx generator, learner, selector and combiner.

    Give each component as a registered name, as a dict such as {"name": "tree", "max_depth": 3}, or as an instance.
    The features must be numeric. A NaN is replaced with its column's median in the training data.

    Parameters
    ----------
    ensemble : component or scikit-learn ensemble, default "adaboost"
        The generator, which is the method that creates the members.
    combiner : component, default "vote"
        The rule that turns the members' answers into one decision. A trained combiner is fitted on cross-validated
        predictions of the training rows. With boosting, it is fitted on the members' training predictions instead.
    size : int, default 100
        The number of members. It is ignored if the generator has no `size` option, or if `ensemble` is an instance or
        a dict that sets `size`.
    learner : component or scikit-learn classifier, default "stump"
        The algorithm that fits each member.
    selector : component, optional
        The method that chooses which members to keep. By default, all members are kept.
    keep : int, default 5
        The maximum number of members that the selector keeps. It is ignored if `selector` is an instance or a dict that
        sets `keep`.
    random_state : int, RandomState or None
        The seed for all random choices.

    Attributes
    ----------
    classes_ : ndarray
        The class labels, in sorted order.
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

    @autologging_paused()
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the members, then select and combine them.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            The features.
        y : array-like of shape (rows,)
            The true labels.
        groups : array-like of shape (rows,), optional
            Each row's group, such as a patient id. The cross-validation that fits the selector and the combiner keeps
            the rows of a group in the same fold.
        """
        X, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        groups = optional_row_vector(groups, "groups", len(y))
        self.classes_, truth = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise McsxError("The target holds only one class. Give at least two.")
        ensemble = build_with_defaults(Ensemble, ensemble_spec(self.ensemble), size=self.size)
        if isinstance(ensemble, Pool):
            raise McsxError(
                f"The ensemble '{ensemble.name}' fits no members, because it reads existing predictions. To combine "
                "existing predictions, use mcsx.audit."
            )
        learner = build_learner(learner_spec(self.learner), ensemble)
        ensemble = inherit_max_depth(ensemble, learner)
        rule = build(Combiner, self.combiner)
        selector = build_with_defaults(Selector, self.selector, keep=self.keep) if self.selector else None
        table = self._table(X)
        learners = ensemble.member_learners(learner)
        has_probabilities = ensemble.gives_probabilities(learner)
        plan = Plan(ensemble.n_members(Data(table, y)), len(X), len(self.classes_), has_probabilities, features=True)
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
            on_training = FittedMembers.of(members, self.classes_, has_probabilities).predict(features, truth)
            on_training = replace(on_training, in_bag=in_bag(members, is_sequential(ensemble, members)))
            combination = Combination.learn(on_training, None, rule, seed)
        elif selector or rule.trained:
            held_out = predictions_to_learn_from(ensemble, members, self.classes_, has_probabilities, groups)
            combination = Combination.learn(held_out, selector, rule, seed)
        kept = kept_members(members, combination.selection)
        self.members_ = FittedMembers.of(kept, self.classes_, has_probabilities, ensemble)
        self.combiner_ = combination.combiner
        return self

    def _table(self, X: np.ndarray) -> Any:
        import pandas as pd

        return pd.DataFrame(X, columns=getattr(self, "feature_names_in_", [f"x{index}" for index in range(X.shape[1])]))

    def _predictions(self, X: Any) -> Predictions:
        check_is_fitted(self)
        features = self.encoder_(self._table(validate_data(self, X, reset=False, ensure_all_finite="allow-nan")))
        return replace(self.members_.predict(features, np.full(len(features), ABSTAIN)), features=features)

    def member_predictions(self, X: Any, y: Any) -> Predictions:
        """Return each member's predictions, for analysis with functions such as `mcsx.decompose`.

        `Predictions.from_estimator` calls this method.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            The features.
        y : array-like of shape (rows,) or None
            The true labels.
        """
        p = self._predictions(X)
        arguments = {
            "y": y,
            "classes": self.classes_,
            "names": p.names,
            "weights": p.weights,
            "features": p.features,
        }
        if p.probabilities is None:
            return Predictions.from_labels(p.labels, **arguments)
        return replace(
            Predictions.from_probabilities(p.probabilities, **arguments), stages=p.stages, soft_voting=p.soft_voting
        )

    def member_votes(self, X: Any) -> Any:
        """Return the members that a dynamic selection combiner chooses for each row of the features `X`.

        Returns
        -------
        DataFrame of shape (rows, members)
            Each member's number of votes, which is 0 if it is not chosen. If `X` is a DataFrame, its index is kept.
        """
        import pandas as pd

        p = self._predictions(X)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(self.combiner_.member_votes(p), index=index, columns=list(p.names))

    def predict(self, X: Any) -> np.ndarray:
        """Predict a label for each row of the features `X`. The label is None if every member abstains."""
        p = self._predictions(X)
        return p.decode(self.combiner_.decide(p))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the given rows. A row on which every member abstains counts as wrong.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            The features.
        y : array-like of shape (rows,)
            The true labels.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.
        """
        n_rows = len(X) if hasattr(X, "__len__") else None
        correct = self.predict(X) == as_vector(y, "y", n_rows)
        return float(np.average(correct, weights=sample_weight))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities for the features `X`: the combiner's class scores, scaled to sum to 1 per row."""
        p = self._predictions(X)
        return self.combiner_.probabilities(p)

    def predict_frame(self, X: Any) -> Any:
        """Predict a label and class probabilities for each row of the features `X`, in a table that suits a server.

        A model that `mcsx.log_model` logged returns this table.

        Returns
        -------
        DataFrame
            The column "prediction", and a column "probability:LABEL" for each class.
        """
        p = self._predictions(X)
        return decision_frame(X, p.decode(self.combiner_.decide(p)), self.combiner_.probabilities(p), self.classes_)
