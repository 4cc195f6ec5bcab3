"""Any registered generator, learner, selector and combiner as one scikit-learn classifier."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mcsx.components import Combiner, Data, Ensemble, Learner, Plan, Pool, Selector, SklearnLearner, Training
from mcsx.errors import McsxError
from mcsx.experiment.encoding import Encoder
from mcsx.experiment.fitting import FittedMembers, generate, inner_fold_predictions
from mcsx.labels import ABSTAIN
from mcsx.options import options_of
from mcsx.predictions import Predictions
from mcsx.registry import Spec, build


@dataclass
class _Given(SklearnLearner):
    name = "given"
    model: Any

    def estimator(self) -> Any:
        return clone(self.model)


class EnsembleClassifier(ClassifierMixin, BaseEstimator):
    """Each component is a registered name, or a dict such as {"name": "tree", "max_depth": 3}.

    `learner` may also be a scikit-learn classifier.
    `size` goes to a generator that has that option, unless its dict sets it; `keep` goes to the selector.
    Features are numeric, and a NaN is given the training median.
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

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        self.classes_, truth = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise McsxError("The target holds only one class. Give at least two.")
        ensemble = _with_default(Ensemble, self.ensemble, size=self.size)
        if isinstance(ensemble, Pool):
            raise McsxError(f"The ensemble '{ensemble.name}' fits no members. For given predictions use mcsx.audit.")
        learner = _Given(self.learner) if isinstance(self.learner, BaseEstimator) else build(Learner, self.learner)
        rule = build(Combiner, self.combiner)
        selector = _with_default(Selector, self.selector, keep=self.keep) if self.selector else None
        table, learners = self._table(X), ensemble.member_learners(learner)
        soft = all(learner.gives_probabilities for learner in learners)
        plan = Plan(ensemble.n_members(Data(table, y)), len(X), len(self.classes_), soft, features=True)
        for component in filter(None, (ensemble, *learners, selector, rule)):
            component.check(plan)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.encoder_ = Encoder(table)
        features = self.encoder_(table)
        members = generate(
            ensemble, Training(features, truth, len(self.classes_), learner, seed, self.encoder_.columns)
        )
        if selector or rule.trained:
            held_out = replace(inner_fold_predictions(members, self.classes_, soft, None), features=features)
            if selector:
                selection = selector.choose(held_out, seed)
                held_out = selection.apply(held_out)
                members = [members[index] for index in selection.members]
                for member, weight in zip(members, held_out.weights, strict=True):
                    member.weight = weight
            rule = rule.fitted(held_out)
        self.members_, self.combiner_ = FittedMembers.of(members, self.classes_, soft), rule
        return self

    def _table(self, X: np.ndarray) -> Any:
        import pandas as pd

        return pd.DataFrame(X, columns=getattr(self, "feature_names_in_", [f"x{place}" for place in range(X.shape[1])]))

    def _predictions(self, X: Any) -> Predictions:
        check_is_fitted(self)
        features = self.encoder_(self._table(validate_data(self, X, reset=False, ensure_all_finite="allow-nan")))
        return replace(self.members_.predict(features, np.full(len(features), ABSTAIN)), features=features)

    def member_predictions(self, X: Any, y: Any) -> Predictions:
        """The members' answers, for `mcsx.decompose` and the rest. `Predictions.from_estimator` calls this."""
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
        return Predictions.from_probabilities(p.probabilities, **labels)

    def predict(self, X: Any) -> np.ndarray:
        p = self._predictions(X)
        return self.classes_[self.combiner_.decide(p)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The combiner's support, as shares of each row's total."""
        p = self._predictions(X)
        return self.combiner_.probabilities(p)


def _with_default(base: Any, spec: Spec, **defaults: int) -> Any:
    component = build(base, spec)
    if not isinstance(spec, str | dict):
        return component
    given = {} if isinstance(spec, str) else spec
    return build(
        base, component, **{k: v for k, v in defaults.items() if k in options_of(component) and k not in given}
    )
